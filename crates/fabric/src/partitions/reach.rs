//! Whether the partitions let two hosts talk.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Planes, PortId, SelectError, Snapshot, Target};

/// Whether the partitions let two sets of ports talk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reach {
    /// The P_Keys with which some port of one set can talk to some port of the other, on every
    /// plane that is up.
    pub usable: BTreeSet<u16>,
    /// The other P_Keys that both sets have, but only as limited members.
    pub both_limited: BTreeSet<u16>,
    /// The other P_Keys that both sets have. Each obstacle has the numbers of the planes that it
    /// is on, or none if its port has no planes.
    pub blocked: BTreeMap<u16, BTreeMap<Obstacle, BTreeSet<u8>>>,
    /// The P_Keys of each set, and whether some port of the set is a full member.
    pub memberships: [BTreeMap<u16, bool>; 2],
    /// The ports whose table is unknown.
    pub unknown: Vec<PortId>,
    /// The targets that are virtual ports, whose tables are not read.
    pub virtual_ports: Vec<Target>,
}

/// Why a P_Key that two ports have does not work. Each port stands for all of its planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// This switch port drops the key.
    Dropped(PortId),
    /// Some planes of this end port lack the key.
    Missing(PortId),
    /// On some planes, both ports are limited members.
    BothLimited,
}

impl Reach {
    /// Returns `None` if an unknown table could change the answer.
    pub fn can_talk(&self) -> Option<bool> {
        let can_talk = !self.usable.is_empty();
        (can_talk || (self.unknown.is_empty() && self.virtual_ports.is_empty())).then_some(can_talk)
    }

    fn compare(&mut self, a: &EndPort, b: &EndPort) {
        let shared = a.keys.iter().filter_map(|(key, full)| Some((*key, full | b.keys.get(key)?)));
        for (pkey, has_a_full_member) in shared {
            let is_known = a.is_known && b.is_known;
            if !has_a_full_member {
                self.both_limited.extend(is_known.then_some(pkey));
                continue;
            }
            let obstacles = obstacles(a, b, pkey);
            self.usable.extend((is_known && obstacles.is_empty()).then_some(pkey));
            for (obstacle, plane) in obstacles {
                self.blocked.entry(pkey).or_default().entry(obstacle).or_default().extend(plane);
            }
        }
    }
}

/// An end port, with those of its planes that are up and whose table is known.
struct EndPort {
    port: PortId,
    planes: Vec<Plane>,
    /// The P_Keys of all planes, and whether some plane is a full member.
    keys: BTreeMap<u16, bool>,
    /// Whether the table of every plane is known.
    is_known: bool,
}

/// A port that has no planes is its own only plane, and has no number.
struct Plane {
    number: Option<u8>,
    keys: BTreeMap<u16, bool>,
    /// The switch port in front of the plane, and the P_Keys that it drops.
    filter: Option<(PortId, BTreeSet<u16>)>,
}

/// What keeps `pkey` from working between `a` and `b`, and on which plane.
fn obstacles(a: &EndPort, b: &EndPort, pkey: u16) -> Vec<(Obstacle, Option<u8>)> {
    let mut found = Vec::new();
    for end in [a, b] {
        for Plane { number, keys, filter } in &end.planes {
            let filter = filter.as_ref().filter(|(_, dropped)| dropped.contains(&pkey));
            found.extend(filter.map(|&(port, _)| (Obstacle::Dropped(port), *number)));
            if !keys.contains_key(&pkey) {
                found.push((Obstacle::Missing(end.port), *number));
            }
        }
    }
    let is_limited = |plane: &&Plane| plane.keys.get(&pkey) == Some(&false);
    for ours in a.planes.iter().filter(is_limited) {
        for theirs in b.planes.iter().filter(is_limited) {
            // Traffic stays in its plane.
            if ours.number.zip(theirs.number).is_none_or(|(ours, theirs)| ours == theirs) {
                found.push((Obstacle::BothLimited, ours.number.or(theirs.number)));
            }
        }
    }
    found
}

fn all_keys<'a>(tables: impl Iterator<Item = &'a BTreeMap<u16, bool>>) -> BTreeMap<u16, bool> {
    let mut all = BTreeMap::new();
    for (&pkey, &is_full) in tables.flatten() {
        *all.entry(pkey).or_default() |= is_full;
    }
    all
}

impl Snapshot {
    /// Whether any end port of `first` can talk to any end port of `second`.
    pub fn reach(&self, first: &Target, second: &Target) -> Result<Reach, SelectError> {
        let planes = Planes::of(self);
        let mut reach = Reach::default();
        let mut unknown = BTreeSet::<PortId>::new();
        let mut sets = [Vec::new(), Vec::new()];
        for (target, set) in [first, second].into_iter().zip(&mut sets) {
            if target.is_virtual(self) {
                reach.virtual_ports.push(target.clone());
                continue;
            }
            let named = target.resolve_all(self)?.into_iter().flat_map(|it| it.ports(self));
            let mut ports = BTreeMap::<PortId, BTreeSet<PortId>>::new();
            for port in named.map(|port| self.agent_port(port)) {
                let up = self.planes_of(port).filter(|&it| it == port || self[it].is_cabled());
                ports.entry(self.first_plane(port)).or_default().extend(up);
            }
            unknown.extend(ports.values().flatten().filter(|&&it| self[it].partitions.is_none()));
            set.extend(ports.iter().map(|(&port, up)| self.end_port(&planes, port, up)));
        }
        reach.unknown.extend(unknown);
        for a in &sets[0] {
            sets[1].iter().for_each(|b| reach.compare(a, b));
        }
        reach.memberships = sets.map(|set| all_keys(set.iter().map(|port| &port.keys)));
        reach.blocked.retain(|pkey, _| !reach.usable.contains(pkey));
        reach.both_limited.retain(|pkey| !reach.usable.contains(pkey));
        Ok(reach)
    }

    fn end_port(&self, planes: &Planes, port: PortId, up: &BTreeSet<PortId>) -> EndPort {
        let plane = |&id: &PortId| Plane {
            number: planes.plane_number(self, id).filter(|_| !self[id.node].is_switch()),
            keys: self.memberships(id),
            filter: (self[id].peer())
                .map(|peer| (planes.aggregated_port(self, peer), self.dropped_keys(id))),
        };
        let known: Vec<_> =
            up.iter().filter(|&&id| self[id].partitions.is_some()).map(plane).collect();
        EndPort {
            port,
            keys: all_keys(known.iter().map(|plane| &plane.keys)),
            is_known: known.len() == up.len(),
            planes: known,
        }
    }
}
