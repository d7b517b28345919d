//! The nodes that came, went or changed. If all chips of a switch do so, that is one difference.

use ibscope_fabric::{Node, NodeId, Port, PortId, printable};

use super::{Differ, DifferenceKind, agents};

fn peers(node: &Node) -> impl Iterator<Item = PortId> {
    node.ports().iter().filter_map(Port::peer)
}

/// The descriptions of two nodes. For two chips with one number, they are the switches' names.
fn descriptions(nodes: [&Node; 2]) -> Option<[String; 2]> {
    // A topology file has spaces in place of control characters.
    let plain = |text: &str| printable(text.replace(char::is_control, " ").trim()).into_owned();
    let texts = match nodes.map(Node::chip) {
        [Some(before), Some(now)] if before.1 == now.1 && before.0 != now.0 => [before.0, now.0],
        _ => [nodes[0].description.as_deref()?, nodes[1].description.as_deref()?],
    };
    Some(texts.map(plain))
}

impl Differ<'_> {
    fn has_same_guid(&self, then: NodeId, now: NodeId) -> bool {
        self.old[then].guids().any(|guid| self.new[now].guids().any(|own| own == guid))
    }

    /// An aggregation node comes and goes with its switch, so it is listed only if its switch stayed.
    pub(super) fn nodes(&mut self) {
        let Self { old, new, .. } = *self;
        let mut removed = Vec::new();
        let mut replaced = Vec::new();
        let mut renamed = Vec::new();
        for (id, node) in old.nodes() {
            let switch_stayed = |peer: PortId| {
                self.pair.node_now(peer.node).is_some_and(|now| self.has_same_guid(peer.node, now))
            };
            if node.is_aggregation_node() && !peers(node).any(switch_stayed) {
                continue;
            }
            match self.pair.node_now(id) {
                None if self.scope.is_everything()
                    || peers(node).any(|peer| self.was_in_scope(peer)) =>
                {
                    let is_silent = peers(node).any(|peer| {
                        self.pair.port_now(peer).is_some_and(|now| new[now].peer_unread.is_some())
                    });
                    removed.push((id, if is_silent { "does not answer" } else { "is gone" }));
                }
                Some(now) if self.scope.touches(now) && !self.has_same_guid(id, now) => {
                    replaced.push((id, ()));
                }
                Some(now) if self.scope.touches(now) => {
                    let texts = descriptions([node, &new[now]]).filter(|[a, b]| a != b);
                    renamed.extend(texts.map(|texts| (now, texts)));
                }
                _ => {}
            }
        }
        for (id, name, state) in self.old_planes.group_nodes(old, removed) {
            let message = format!("{} {name} ({}) {state}", old[id].kind, old[id].guid);
            self.add(DifferenceKind::NodeRemoved, agents(old, id), message);
        }
        for (id, name, ()) in self.old_planes.group_nodes(old, replaced) {
            let Some(now) = self.pair.node_now(id) else { continue };
            let guids = [old[id].guid, new[now].guid].map(|guid| guid.to_string());
            let subject = format!("{} {name}", old[id].kind);
            self.change(DifferenceKind::NodeReplaced, agents(new, now), subject, guids);
        }
        for (id, _, texts) in self.new_planes.group_nodes(new, renamed) {
            let then = self.pair.node_before(id).map_or(&new[id], |then| &old[then]);
            let subject = format!("{} {}", then.kind, then.guid);
            self.change(DifferenceKind::NodeRenamed, agents(new, id), subject, texts);
        }
        self.new_nodes();
    }

    fn new_nodes(&mut self) {
        let new = self.new;
        let switch_stayed = |peer: PortId| {
            self.pair.node_before(peer.node).is_some_and(|then| self.has_same_guid(then, peer.node))
        };
        let added = self.scope.nodes(new).filter(|&(id, node)| {
            self.pair.node_before(id).is_none()
                && (!node.is_aggregation_node() || peers(node).any(switch_stayed))
        });
        let added = added.map(|(id, _)| (id, ())).collect();
        for (id, name, ()) in self.new_planes.group_nodes(new, added) {
            let message = format!("{} {name} ({}) is new", new[id].kind, new[id].guid);
            self.add(DifferenceKind::NodeAdded, agents(new, id), message);
        }
    }

    pub(super) fn firmware(&mut self) {
        let version = |node: &Node| Some(node.firmware.as_ref()?.version()?.to_string());
        let changed = self.old.nodes().filter_map(|(id, node)| {
            let now = self.pair.node_now(id).filter(|&now| self.scope.touches(now))?;
            let versions = [version(node)?, version(&self.new[now])?];
            (versions[0] != versions[1]).then_some((now, versions))
        });
        for (id, name, versions) in self.new_planes.group_nodes(self.new, changed.collect()) {
            let subject = format!("the firmware of {name}");
            self.change(DifferenceKind::FirmwareChanged, agents(self.new, id), subject, versions);
        }
    }
}
