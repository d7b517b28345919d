//! Which nodes arrived, left or were renamed.

use foldhash::{HashMap, HashSet};
use ibscope_fabric::{Node, NodeId, Planes, PortName, Snapshot, printable};

use super::Comparison;
use super::links::LinkChanges;
use crate::event::EventKind;
use crate::state::State;

/// The ports that stand for a node in an event: port 0 of a switch, or an adapter's ports.
pub(super) fn ports_of(snapshot: &Snapshot, node: NodeId) -> Vec<PortName> {
    if snapshot[node].is_switch() {
        return vec![snapshot.name_of(node.port(0))];
    }
    let ports = snapshot[node].ports().iter();
    let ports = ports.map(|port| node.port(port.number()));
    ports
        .filter(|&port| snapshot.first_plane(port) == port)
        .map(|it| snapshot.name_of(it))
        .collect()
}

pub(super) fn compare(
    comparison: &mut Comparison,
    state: &State,
    now: &Snapshot,
    changes: &LinkChanges,
) {
    let known = &*state.known;
    let add = |comparison: &mut Comparison, kind, snapshot: &Snapshot, nodes: Vec<(_, String)>| {
        if nodes.is_empty() || state.time.is_none() {
            return;
        }
        for (id, name, what) in Planes::of(snapshot).group_nodes(snapshot, nodes) {
            if !snapshot[id].is_aggregation_node() {
                let message = format!("{} {name} {what}", snapshot[id].kind);
                comparison.add(comparison.period.event(kind, ports_of(snapshot, id), message));
            }
        }
    };
    let mut arrived = Vec::new();
    let mut renamed = Vec::new();
    let mut left = Vec::new();
    // Several nodes may share a GUID.
    let mut descriptions = HashMap::<_, Vec<(&str, &Node)>>::default();
    for (_, node) in known.nodes() {
        descriptions
            .entry(node.guid)
            .or_default()
            .extend(node.description.as_deref().zip(Some(node)));
    }
    for (id, node) in now.nodes() {
        let Some(old_descriptions) = descriptions.get(&node.guid) else {
            arrived.push((id, "is new".into()));
            continue;
        };
        if comparison.next.notes.gone.remove(&node.guid) {
            arrived.push((id, "is back".into()));
        }
        if let (&[(old, old_node)], Some(new)) = (&old_descriptions[..], &node.description)
            && old.trim() != new.trim()
        {
            let old = old_node.chip().map_or(old.trim(), |(switch, _)| switch);
            renamed.push((id, format!("was called {}", printable(old))));
        }
    }

    let present: HashSet<_> = now.nodes().map(|(_, node)| node.guid).collect();
    for (id, node) in known.nodes() {
        if !present.contains(&node.guid)
            && !changes.hidden.contains(&id)
            && !comparison.is_outdated
            && comparison.next.notes.gone.insert(node.guid)
        {
            left.push((id, "left the fabric".into()));
        }
    }
    add(comparison, EventKind::NodeArrived, now, arrived);
    add(comparison, EventKind::NodeRenamed, now, renamed);
    add(comparison, EventKind::NodeLeft, known, left);

    let next = &mut comparison.next;
    let still_known: HashSet<_> = next.known.nodes().map(|(_, node)| node.guid).collect();
    next.notes.gone.retain(|guid| still_known.contains(guid));
    next.notes.firmware.retain(|guid, _| still_known.contains(guid));
    next.notes.serials.retain(|(guid, _), _| still_known.contains(guid));
    next.notes.set_aside.retain(|(guid, _)| still_known.contains(guid));
}
