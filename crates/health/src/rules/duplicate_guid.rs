//! `duplicate-guid`: two nodes answer with one node or port GUID.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{NodeId, Snapshot};
use ibscope_wire::Guid;

use crate::context::{Cable, Context};
use crate::finding::Draft;
use crate::{Code, Severity};

/// Each set of nodes that share a GUID, under the first that they share.
pub(crate) fn groups(snapshot: &Snapshot) -> BTreeMap<Guid, BTreeSet<NodeId>> {
    // Node and port GUIDs are kept apart: one function's node GUID may be its sibling's port GUID.
    let mut owners: BTreeMap<(bool, Guid), BTreeSet<NodeId>> = BTreeMap::new();
    for (id, node) in snapshot.nodes() {
        for (index, guid) in node.guids().enumerate() {
            owners.entry((index > 0, guid)).or_default().insert(id);
        }
    }
    let mut seen = BTreeSet::new();
    let shared =
        owners.into_iter().filter(|(_, nodes)| nodes.len() > 1 && seen.insert(nodes.clone()));
    shared.map(|((_, guid), nodes)| (guid, nodes)).collect()
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let draft = |(guid, nodes): (Guid, BTreeSet<NodeId>)| {
        let first_cable = |&id: &NodeId| {
            let port = snapshot[id].ports().iter().find(|port| port.peer().is_some());
            context.names(Cable::on(snapshot, id.port(port.map_or(0, |port| port.number()))))
        };
        let places: Vec<_> = nodes.iter().map(first_cable).collect();
        let describe = |ends: &Vec<_>| {
            ends.iter().map(ToString::to_string).collect::<Vec<_>>().join(", cabled to ")
        };
        Draft::new(Code::DuplicateGuid, Severity::Error, format!("{} nodes have the GUID {guid}", nodes.len()))
            .evidence(places.iter().map(describe))
            .ports(places.into_iter().flatten())
            .action("Disconnect all but one, then burn or configure a unique GUID on the others. A subnet manager cannot tell them apart.")
    };
    groups(snapshot)
        .into_iter()
        .filter(|(_, nodes)| nodes.iter().any(|&node| context.scope.touches(node)))
        .map(draft)
        .collect()
}
