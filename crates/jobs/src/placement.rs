//! Groups the hosts that are near each other in the fabric, for a scheduler.
//!
//! A scheduler wants a tree in which each host has one place. A fabric is not a tree: a host has
//! several rails, and a leaf has several spines. So the switches that serve the same hosts become
//! one group.

mod adapters;
mod grouping;
mod names;

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{NodeId, Planes, Scope, Snapshot, Tiers};
use ibscope_wire::smp::NodeKind;

pub use self::adapters::AdapterNames;
use self::grouping::{Uplinks, group};
use self::names::Names;
pub use self::names::host_name;

/// The switches of one tier that serve the same hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// The name of its first switch. It is unique, and valid in Slurm and as a Kubernetes label.
    pub name: String,
    /// 0 for leaves, 1 for spines, and so on.
    pub tier: usize,
    /// The hosts, if the tier is 0.
    pub hosts: Vec<String>,
    /// The groups below it, if the tier is above 0.
    pub children: Vec<Group>,
    switches: BTreeSet<NodeId>,
}

/// Each host's place in the fabric.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The groups that have no switch above them. A fat tree has one.
    pub tops: Vec<Group>,
    /// A name that no group has, for a root above several tops.
    pub root_name: String,
    /// The adapters that are left out, because their descriptions give no usable host name.
    pub unnamed: BTreeSet<NodeId>,
    /// The hosts that are left out, because none of their adapters was chosen.
    pub unchosen: BTreeSet<String>,
    /// The hosts that also have an adapter on a leaf outside their group.
    pub divided: BTreeSet<String>,
}

impl Placement {
    /// Places the hosts whose adapter ports are in `scope`. With `adapters`, only those count.
    pub fn of(snapshot: &Snapshot, scope: &Scope, adapters: Option<&AdapterNames>) -> Self {
        let mut placement = Self::default();
        let planes = Planes::of(snapshot);
        let mut leaves = BTreeMap::<&str, Uplinks>::new();
        for link in snapshot.links().filter(|link| !link.is_internal()) {
            let [switch, adapter] = link.nodes();
            let [near, far] = link.ends();
            if !switch.is_switch() || adapter.kind != NodeKind::Adapter || !scope.contains(far) {
                continue;
            }
            match host_name(adapter) {
                None => _ = placement.unnamed.insert(far.node),
                Some(host) if adapters.is_none_or(|names| names.matches(adapter)) => {
                    let uplinks = leaves.entry(host).or_default();
                    *uplinks.entry(planes.first_chip(near.node)).or_default() += 1;
                }
                Some(host) => _ = placement.unchosen.insert(host.to_owned()),
            }
        }
        placement.unchosen.retain(|host| !leaves.contains_key(host.as_str()));

        let tiers = Tiers::of(snapshot);
        let mut names = Names::of(snapshot);
        let (hosts, leaves): (Vec<_>, Vec<_>) = leaves.into_iter().unzip();
        for found in group(&leaves) {
            let is_divided =
                |&&host: &&usize| leaves[host].keys().any(|leaf| !found.switches.contains(leaf));
            let divided = found.members.iter().filter(is_divided);
            placement.divided.extend(divided.map(|&host| hosts[host].to_owned()));
            // A spine with hosts is also in a group of spines, which takes the spine's own name.
            let is_leaf = found.main_switches.iter().all(|&switch| tiers.tier(switch) <= 1);
            placement.tops.push(Group {
                name: names.take(&found.main_switches, if is_leaf { "" } else { "-hosts" }),
                tier: 0,
                hosts: found.members.iter().map(|&host| hosts[host].to_owned()).collect(),
                children: Vec::new(),
                switches: found.switches,
            });
        }
        for tier in 1..tiers.top() {
            let is_in_tier = |switch: NodeId| tiers.tier(switch) == tier + 1;
            let uplinks = placement.tops.iter();
            let uplinks: Vec<_> =
                uplinks.map(|top| top.uplinks(snapshot, &planes, is_in_tier)).collect();
            placement.add_tier(tier, &uplinks, &mut names);
        }
        placement.tops.sort_by(|a, b| a.name.cmp(&b.name));
        placement.root_name = names.take_unused("fabric".into());
        placement
    }

    /// Puts the tops below the groups that their `uplinks` lead to. A top without uplinks stays.
    fn add_tier(&mut self, tier: usize, uplinks: &[Uplinks], names: &mut Names<'_>) {
        let mut below: Vec<_> = self.tops.drain(..).map(Some).collect();
        for found in group(uplinks) {
            let children = found.members.iter().filter_map(|&child| below[child].take());
            let mut children: Vec<_> = children.collect();
            children.sort_by(|a, b| a.name.cmp(&b.name));
            let name = names.take(&found.main_switches, "");
            let switches = found.switches;
            self.tops.push(Group { name, tier, hosts: Vec::new(), children, switches });
        }
        self.tops.extend(below.into_iter().flatten());
    }

    /// Every group, the leaves first. Within a tier, groups with the same parent are neighbours.
    pub fn groups(&self) -> Vec<&Group> {
        let mut groups = Vec::new();
        let mut pending: Vec<_> = self.tops.iter().rev().collect();
        while let Some(group) = pending.pop() {
            groups.push(group);
            pending.extend(group.children.iter().rev());
        }
        groups.sort_by_key(|group| group.tier);
        groups
    }

    /// The groups that have hosts.
    pub fn leaves(&self) -> Vec<&Group> {
        self.groups().into_iter().take_while(|group| group.tier == 0).collect()
    }
}

impl Group {
    /// The links from this group to the switches of the next tier. A spine that has hosts counts as
    /// its hosts' uplink.
    fn uplinks(
        &self,
        snapshot: &Snapshot,
        planes: &Planes,
        is_in_tier: impl Fn(NodeId) -> bool,
    ) -> Uplinks {
        let mut uplinks = Uplinks::new();
        for &switch in &self.switches {
            let chips = planes.chips(switch).iter().skip(1).chain([&switch]);
            let peers = chips.flat_map(|&chip| snapshot[chip].ports()).filter_map(|it| it.peer());
            let above: Vec<_> = if is_in_tier(switch) {
                vec![switch]
            } else {
                peers.map(|peer| peer.node).filter(|&peer| is_in_tier(peer)).collect()
            };
            for switch in above {
                *uplinks.entry(planes.first_chip(switch)).or_default() += 1;
            }
        }
        uplinks
    }
}
