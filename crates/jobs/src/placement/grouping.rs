//! Joins the switches of one tier that serve the same members. The members of a leaf are hosts, and
//! the members of a spine are groups of leaves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::NodeId;

/// How many links one member has to each switch.
pub(super) type Uplinks = BTreeMap<NodeId, usize>;

/// Some switches, and the members that belong to them.
pub(super) struct Found {
    pub(super) switches: BTreeSet<NodeId>,
    /// The switches that serve most of the members, or else all switches.
    pub(super) main_switches: Vec<NodeId>,
    /// Indices into the list of uplinks.
    pub(super) members: Vec<usize>,
}

/// Puts each member that has an uplink into exactly one group.
///
/// Two switches are joined if most members of the smaller one are also on the other. So a link that
/// is down does not split a group, and a misplaced cable does not join two groups.
pub(super) fn group(uplinks: &[Uplinks]) -> Vec<Found> {
    let overlaps = Overlaps::of(uplinks);
    let switches = || overlaps.shared.keys().copied();
    let spanning: BTreeSet<_> = switches().filter(|&it| overlaps.spans_groups(it)).collect();

    // A group is known by its first switch.
    let mut first_of = BTreeMap::new();
    for first in switches() {
        let mut pending = vec![first];
        while let Some(switch) = pending.pop() {
            if first_of.contains_key(&switch) {
                continue;
            }
            first_of.insert(switch, first);
            pending.extend(overlaps.shared[&switch].keys().filter(|&&other| {
                spanning.contains(&switch) == spanning.contains(&other)
                    && (overlaps.is_mostly_on(switch, other)
                        || overlaps.is_mostly_on(other, switch))
            }));
        }
    }

    let mut members = BTreeMap::<NodeId, Vec<usize>>::new();
    for (member, uplinks) in uplinks.iter().enumerate() {
        let mut links_to_group = Uplinks::new();
        for (switch, links) in uplinks {
            *links_to_group.entry(first_of[switch]).or_default() += links;
        }
        let best = links_to_group.into_iter().min_by_key(|&(first, links)| {
            (spanning.contains(&first), Reverse(links), overlaps.size(first))
        });
        if let Some((first, _)) = best {
            members.entry(first).or_default().push(member);
        }
    }
    let mut switches = BTreeMap::<NodeId, BTreeSet<NodeId>>::new();
    for (switch, first) in first_of {
        switches.entry(first).or_default().insert(switch);
    }
    let found = members.into_iter().map(|(first, members)| {
        let switches = switches.remove(&first).unwrap_or_default();
        let is_main = |&switch: &NodeId| overlaps.size(switch) * 2 > members.len();
        let mut main_switches: Vec<_> = switches.iter().copied().filter(is_main).collect();
        if main_switches.is_empty() {
            main_switches.extend(&switches);
        }
        Found { switches, main_switches, members }
    });
    found.collect()
}

struct Overlaps<'a> {
    uplinks: &'a [Uplinks],
    members: BTreeMap<NodeId, Vec<usize>>,
    /// How many members each two switches have in common. Pairs with none are left out.
    shared: BTreeMap<NodeId, BTreeMap<NodeId, usize>>,
}

impl<'a> Overlaps<'a> {
    fn of(uplinks: &'a [Uplinks]) -> Self {
        let mut overlaps = Self { uplinks, members: BTreeMap::new(), shared: BTreeMap::new() };
        for (member, switches) in uplinks.iter().enumerate() {
            for &switch in switches.keys() {
                overlaps.members.entry(switch).or_default().push(member);
                let shared = overlaps.shared.entry(switch).or_default();
                switches.keys().for_each(|&other| *shared.entry(other).or_default() += 1);
            }
        }
        overlaps
    }

    fn size(&self, switch: NodeId) -> usize {
        self.members[&switch].len()
    }

    fn in_common(&self, switch: NodeId, other: NodeId) -> usize {
        self.shared[&switch].get(&other).copied().unwrap_or(0)
    }

    /// Whether more than half of the members of `switch` are also on `other`.
    fn is_mostly_on(&self, switch: NodeId, other: NodeId) -> bool {
        self.in_common(switch, other) * 2 > self.size(switch)
    }

    /// Whether `switch` serves the members of several smaller switches that have little in common,
    /// as a storage leaf serves the hosts of several compute leaves.
    fn spans_groups(&self, switch: NodeId) -> bool {
        let is_inside = |&other: &NodeId| {
            let is_smaller = (2..=self.size(switch) * 3 / 4).contains(&self.size(other));
            is_smaller && self.is_mostly_on(other, switch)
        };
        let inside: BTreeSet<_> = self.shared[&switch].keys().copied().filter(is_inside).collect();
        let Some(&largest) = inside.iter().max_by_key(|&&other| self.size(other)) else {
            return false;
        };
        let members = || self.members[&switch].iter().map(|&member| &self.uplinks[member]);
        let on_other_switches = members().filter(|uplinks| uplinks.len() > 1).count();
        let covered = members().filter(|uplinks| uplinks.keys().any(|it| inside.contains(it)));
        inside.iter().any(|&other| !self.is_mostly_on(other, largest))
            && covered.count() * 2 > on_other_switches
    }
}
