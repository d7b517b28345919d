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
    let mut owners = Vec::new();
    for (id, node) in snapshot.nodes() {
        owners.extend(node.guids().enumerate().map(|(index, guid)| ((index > 0, guid), id)));
    }
    owners.sort_unstable();
    owners.dedup();
    let shared = owners.chunk_by(|a, b| a.0 == b.0).filter(|owners| owners.len() > 1);
    let mut seen = BTreeSet::new();
    shared
        .map(|owners| (owners[0].0.1, owners.iter().map(|&(_, id)| id).collect::<BTreeSet<_>>()))
        .filter(|(_, nodes)| seen.insert(nodes.clone()))
        .collect()
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let draft = |(guid, nodes): (&Guid, &BTreeSet<NodeId>)| {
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
    context
        .twin_groups
        .iter()
        .filter(|(_, nodes)| nodes.iter().any(|&node| context.scope.touches(node)))
        .map(draft)
        .collect()
}
