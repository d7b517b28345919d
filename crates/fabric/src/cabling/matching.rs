//! Which node of one snapshot is which of another.

use std::collections::VecDeque;
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};
use ibscope_wire::Guid;

use crate::{Node, NodeId, PortId, Snapshot};

pub(super) struct Matching {
    /// By the old node's index.
    pub(super) now: Vec<Option<NodeId>>,
    /// By the new node's index.
    pub(super) before: Vec<Option<NodeId>>,
    /// The new adapters' ports. The `-p` form may list those of one adapter as two nodes.
    ports: HashMap<Guid, Option<PortId>>,
}

/// Each key's value, or `None` where it has several.
fn unique<K: Hash + Eq, V: Copy + Eq>(
    pairs: impl Iterator<Item = (K, V)>,
) -> HashMap<K, Option<V>> {
    let mut map = HashMap::new();
    for (key, value) in pairs {
        let known = map.entry(key).or_insert(Some(value));
        *known = known.filter(|&known| known == value);
    }
    map
}

impl Matching {
    fn empty(old: &Snapshot, new: &Snapshot) -> Self {
        let (now, before) = (vec![None; old.nodes().len()], vec![None; new.nodes().len()]);
        Self { now, before, ports: HashMap::new() }
    }

    pub(super) fn between(old: &Snapshot, new: &Snapshot) -> Self {
        let mut matching = Self::empty(old, new);
        let name = |node: &Node| node.short_name().to_lowercase();
        matching.by_key(old, new, |node| vec![node.guid], true);
        matching.by_key(old, new, |node| node.guids().collect(), false);
        // Twins, which share a GUID.
        matching.by_key(old, new, |node| vec![(node.guid, name(node))], true);
        // Replaced hardware, unless all that it has is a name that its like would also have.
        let is_named = |node: &Node| node.host().is_some() || !node.has_factory_name();
        let names = |node: &Node| Vec::from_iter(is_named(node).then(|| name(node)));
        matching.by_key(old, new, names, true);
        matching.by_place(old, new);

        let guids = |snapshot: &Snapshot| {
            let ports = snapshot.ports().filter(|(id, _)| !snapshot[id.node].is_switch());
            unique(ports.filter_map(|(id, port)| Some((port.guid?, id))))
        };
        let old_ports = guids(old);
        matching.ports = guids(new);
        matching.ports.retain(|guid, _| old_ports.get(guid).is_some_and(Option::is_some));
        for (id, port) in new.ports() {
            let before = &mut matching.before[id.node.index()];
            *before = before.or_else(|| {
                let guid = port.guid.filter(|guid| matching.ports.get(guid) == Some(&Some(id)))?;
                Some(old_ports[&guid]?.node)
            });
        }
        matching
    }

    /// `known` has, for each old node, the new one if a sheet's name for it was found.
    pub(super) fn from_known(old: &Snapshot, new: &Snapshot, known: Vec<Option<NodeId>>) -> Self {
        let mut matching = Self::empty(old, new);
        for ((id, _), now) in old.nodes().zip(known) {
            now.into_iter().for_each(|now| matching.pair(id, now));
        }
        matching.by_place(old, new);
        matching
    }

    pub(super) fn port_now(&self, old: &Snapshot, port: PortId) -> Option<PortId> {
        let by_guid = (!old[port.node].is_switch()).then(|| *self.ports.get(&old[port].guid?)?);
        by_guid.flatten().or_else(|| Some(self.now[port.node.index()]?.port(port.number)))
    }

    fn pair(&mut self, old: NodeId, new: NodeId) {
        self.now[old.index()] = Some(new);
        self.before[new.index()].get_or_insert(old);
    }

    /// Pairs the nodes that alone have one of their keys, on both sides.
    fn by_key<K: Hash + Eq>(
        &mut self,
        old: &Snapshot,
        new: &Snapshot,
        keys: impl Fn(&Node) -> Vec<K>,
        only_if_free: bool,
    ) {
        if !self.now.contains(&None) {
            return;
        }
        let index = |snapshot: &Snapshot| {
            let keyed = |(id, node)| keys(node).into_iter().map(move |key| (key, id));
            unique(snapshot.nodes().flat_map(keyed))
        };
        let (olds, news) = (index(old), index(new));
        for (id, node) in old.nodes() {
            let mut own = keys(node).into_iter().filter(|key| olds[key].is_some());
            if let Some(now) = own.find_map(|key| *news.get(&key)?)
                && self.now[id.index()].is_none()
                && (!only_if_free || self.before[now.index()].is_none())
                && new[now].kind == node.kind
            {
                self.pair(id, now);
            }
        }
    }

    /// Pairs each node that is left with the one that has taken over its cables.
    fn by_place(&mut self, old: &Snapshot, new: &Snapshot) {
        let mut queue: VecDeque<NodeId> = old.nodes().map(|(id, _)| id).collect();
        while let Some(id) = queue.pop_front() {
            if self.now[id.index()].is_none()
                && let Some(now) = self.successor(old, new, id)
            {
                self.pair(id, now);
                queue.extend(old[id].ports().iter().filter_map(|port| Some(port.peer()?.node)));
            }
        }
    }

    fn successor(&self, old: &Snapshot, new: &Snapshot, id: NodeId) -> Option<NodeId> {
        // What is now at the far end of each cable that led to a node which is still there.
        let ends = old[id].ports().iter().filter_map(|port| {
            let peer = new[self.port_now(old, port.peer()?)?].peer();
            Some(peer.filter(|peer| peer.number == port.number()).map(|peer| peer.node))
        });
        let mut ends: Vec<_> = ends.collect();
        ends.sort_unstable();
        let now = (*ends.get(ends.len() / 2)?)?;
        let has_majority = ends.iter().filter(|&&end| end == Some(now)).count() * 2 > ends.len();
        // Another host on the cable is no replacement, but a change of cabling.
        let is_another_host = old[id].host().is_some() && new[now].host().is_some();
        let is_alike = old[id].kind == new[now].kind && !is_another_host;
        (has_majority && is_alike && self.before[now.index()].is_none()).then_some(now)
    }
}
