//! The adapters that a host's name stands for.

use std::collections::{HashMap, HashSet};

use crate::{Node, NodeId, Snapshot};

/// The adapters of the host `name`, ordered by their names: `mlx5_2` comes before `mlx5_10`. The
/// list is empty if no host has that name, or if several hosts have it.
pub(super) fn adapters_of(snapshot: &Snapshot, name: &str) -> Vec<NodeId> {
    let mut adapters: Vec<_> =
        snapshot.nodes().filter(|(_, node)| is_in_host(node, name)).map(|(id, _)| id).collect();
    let nodes: Vec<_> = adapters.iter().map(|&id| &snapshot[id]).collect();
    if !are_one_host(&nodes, name) {
        return Vec::new();
    }
    adapters.sort_by_key(|&id| snapshot[id].adapter_name().map(|name| (name.len(), name)));
    adapters
}

/// Whether `name` is the host name of one virtual machine, and of no physical adapter. Two machines
/// can be told apart by their domains, or because both have an adapter with the same name.
pub(super) fn is_virtual_machine(snapshot: &Snapshot, name: &str) -> bool {
    let mut hosts = HashSet::new();
    let mut adapters = HashMap::new();
    for (id, port) in snapshot.ports() {
        for entry in &port.virtual_ports {
            if entry.host_names().any(|host| host.eq_ignore_ascii_case(name)) {
                hosts.extend(entry.host_names().next().map(str::to_ascii_lowercase));
                if *adapters.entry(&entry.description).or_insert(id.node) != id.node {
                    return false;
                }
            }
        }
    }
    hosts.len() == 1
        && !snapshot.nodes().any(|(_, node)| node.is_called(name) || node.is_part_of(name))
}

fn is_in_host(node: &Node, name: &str) -> bool {
    node.host_names().any(|host| host.eq_ignore_ascii_case(name))
}

/// Adapters are in different hosts if their domains differ, or if two cards have the same adapter
/// name. Every host that was never given a name is `localhost`.
fn are_one_host(adapters: &[&Node], name: &str) -> bool {
    let mut domains = HashSet::new();
    let mut cards = HashMap::new();
    for node in adapters {
        let mut qualified = node.host_names().filter_map(|host| host.split_once('.'));
        let own = qualified.find(|(host, _)| host.eq_ignore_ascii_case(name));
        domains.extend(own.map(|(_, domain)| domain.to_ascii_lowercase()));

        let is_unnamed = is_in_host(node, "localhost");
        if let Some(adapter) = node.adapter_name().or(is_unnamed.then_some("")) {
            let card = node.system_guid.filter(|guid| guid.0 != 0).unwrap_or(node.guid);
            if *cards.entry(adapter).or_insert(card) != card {
                return false;
            }
        }
    }
    domains.len() <= 1
}
