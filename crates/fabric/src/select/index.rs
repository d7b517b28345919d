//! Looking up many targets in one snapshot.

use foldhash::{HashMap, HashMapExt};
use ibscope_wire::{Guid, Lid};

use super::target::{Form, Selection, Target};
use crate::{NodeId, Snapshot};

/// Finds targets in a snapshot without scanning the snapshot for each.
pub struct TargetIndex<'a> {
    snapshot: &'a Snapshot,
    /// The nodes that a target with this key may match, in order. The target decides which do.
    candidates: HashMap<Key, Vec<NodeId>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Lid(Lid),
    Guid(Guid),
    Name(String),
}

impl Key {
    fn of_name(name: &str) -> Self {
        Self::Name(name.trim().to_ascii_lowercase())
    }
}

impl<'a> TargetIndex<'a> {
    /// Indexes the LIDs, GUIDs and names in `snapshot`.
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut candidates: HashMap<Key, Vec<NodeId>> = HashMap::new();
        for (id, node) in snapshot.nodes() {
            let shown = node.name();
            let names = node.full_names().chain(node.unit_names()).chain([shown.as_str()]);
            let lids = node.ports().iter().flat_map(|port| port.lids()).map(Key::Lid);
            let virtual_ports = node.ports().iter().flat_map(|port| &port.virtual_ports);
            let virtual_keys = virtual_ports.flat_map(|port| {
                let guids = port.guid.into_iter().chain(port.node_guid).map(Key::Guid);
                guids.chain(port.lid.map(Key::Lid)).chain(port.names().map(Key::of_name))
            });
            let keys = names.map(Key::of_name).chain(lids).chain(node.guids().map(Key::Guid));
            let chip_keys = node.chip_names().map(|name| Key::of_name(&name));
            for key in keys.chain(virtual_keys).chain(chip_keys) {
                let nodes = candidates.entry(key).or_default();
                if nodes.last() != Some(&id) {
                    nodes.push(id);
                }
            }
        }
        Self { snapshot, candidates }
    }

    /// The snapshot that was indexed.
    pub fn snapshot(&self) -> &'a Snapshot {
        self.snapshot
    }

    /// The same as [`Target::matches`].
    pub fn matches(&self, target: &Target) -> Vec<Selection> {
        let key = match &target.node {
            Form::Lid(lid) => Some(Key::Lid(*lid)),
            Form::Guid(guid) => Some(Key::Guid(*guid)),
            Form::Gid(gid) => Some(Key::Guid(gid.guid())),
            Form::Name(name) => Some(Key::of_name(name)),
            Form::Route(_) => None,
        };
        let candidates = key.and_then(|key| self.candidates.get(&key));
        target.matches_among(self.snapshot, candidates.into_iter().flatten().copied())
    }
}
