//! A fabric as it is cabled: one node for each switch, and one link for each cable.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::Planes;
use crate::{AggregatedLink, Node, NodeId, Port, PortId, Scope, Snapshot};

impl Planes {
    /// `snapshot` with one link for each cable, between the [aggregated ports](Self::aggregated_port).
    /// A cable is there as long as one of its planes is up. A plane that leads elsewhere than the
    /// other planes of its port is left out.
    ///
    /// Every node keeps its ID, so a switch's other chips stay as nodes without ports. Only a port
    /// without a link keeps its counters. A fabric without chips is returned as it is.
    pub fn join<'a>(&self, snapshot: &'a Snapshot) -> Cow<'a, Snapshot> {
        if self.is_empty() || snapshot.nodes.iter().any(|node| node.is_joined) {
            return Cow::Borrowed(snapshot);
        }
        let whole = |port| self.aggregated_port(snapshot, port);
        let mut joined = Snapshot {
            taken: snapshot.taken,
            origin: snapshot.origin.map(whole),
            managers: snapshot.managers.clone(),
            scope: self.join_scope(snapshot, &snapshot.scope),
            nodes: snapshot.nodes.iter().map(without_ports).collect(),
            ..Snapshot::default()
        };
        joined.managers.iter_mut().flatten().for_each(|it| it.port = whole(it.port));
        self.switches().for_each(|chips| joined[chips[0]].is_joined = true);
        self.add_ports_without_links(snapshot, &mut joined);
        self.add_cables(snapshot, &mut joined);
        Cow::Owned(joined)
    }

    /// The aggregated ports that have a plane in `scope`.
    pub fn join_scope(&self, snapshot: &Snapshot, scope: &Scope) -> Scope {
        let Some(words) = scope.description() else { return Scope::everything() };
        let ports = scope.ports(snapshot);
        let ports = ports.flat_map(|port| {
            let is_ordinary = snapshot.link(port).is_some_and(|it| !self.is_plane(snapshot, it));
            [Some(self.aggregated_port(snapshot, port)), is_ordinary.then_some(port)]
        });
        Scope::of(ports.flatten()).described_as(words)
    }

    /// Of the planes of such a port, the one that says the most stands for all.
    fn add_ports_without_links(&self, snapshot: &Snapshot, joined: &mut Snapshot) {
        let rank = |port: &Port| {
            (port.peer_unread.or(port.unread).is_some(), port.is_disabled(), port.has_lost_a_link())
        };
        for (id, port) in snapshot.ports().filter(|(_, port)| port.peer().is_none()) {
            let at = self.aggregated_port(snapshot, id);
            let is_inside =
                snapshot[id.node].is_inner_port(id.number) || (id.number == 0 && at != id);
            if !is_inside && joined.port(at).is_none_or(|other| rank(port) > rank(other)) {
                joined[at] = outline(port, at);
                joined[at].counters = port.counters.clone();
            }
        }
    }

    fn add_cables(&self, snapshot: &Snapshot, joined: &mut Snapshot) {
        let is_plane = |cable: &AggregatedLink<'_>| {
            cable.planes().len() > 1 || self.is_plane(snapshot, cable.first())
        };
        let outer = snapshot.links().filter(|link| {
            !(link.is_internal() && link.nodes().iter().any(|node| node.chip().is_some()))
        });
        let mut cables: Vec<_> = self.links(snapshot, outer).collect();
        cables.sort_by_cached_key(|cable| {
            (is_plane(cable), Reverse(cable.planes().len()), cable.ends() != cable.first().ends())
        });
        let mut kept_apart = HashSet::default();
        for cable in cables {
            let own = cable.first().ends();
            let mut ends = cable.ends();
            let is_taken = ends.map(|end| joined[end].peer().is_some());
            if is_taken.contains(&true) && is_plane(&cable) {
                continue;
            }
            for at in [0, 1] {
                // Two chips have an ordinary link on ports with one number.
                if is_taken[at] {
                    kept_apart.insert(ends[at].node);
                    ends[at] = own[at];
                }
                let port = outline(&snapshot[own[at]], ends[at]);
                joined[ends[at]] = Port { width: cable.width(), speed: cable.speed(), ..port };
                let is_adapter = !snapshot[own[at].node].is_switch();
                joined[ends[at].node].is_joined |= is_adapter && is_plane(&cable);
            }
            joined.connect(ends[0], ends[1]);
        }
        for link in snapshot.links().filter(|link| link.joins_chips()) {
            let [a, b] = link.ends();
            if kept_apart.contains(&self.first_chip(a.node)) {
                joined.connect(a, b);
            }
        }
    }

    /// Like [`Self::join`], for an `old` snapshot or a plan that is to be compared with `new`. If
    /// only one of the two has a switch's first chip, that switch still matches.
    pub fn join_to_match<'a>(old: &'a Snapshot, new: &Snapshot) -> Cow<'a, Snapshot> {
        let planes = Self::of(old);
        let mut joined = planes.join(old);
        let Cow::Owned(snapshot) = &mut joined else { return joined };
        let mut by_guid = HashMap::default();
        let mut by_name = HashMap::default();
        for chips in Self::of(new).switches() {
            by_guid.extend(chips.iter().map(|&chip| (new[chip].guid, chips[0])));
            by_name.insert(new[chips[0]].name(), chips[0]);
        }
        let number = |node: &Node| node.chip().map(|(_, number)| number);
        for chips in planes.switches() {
            let first = chips.iter().find_map(|&chip| by_guid.get(&old[chip].guid));
            let Some(&first) = first.or(by_name.get(&old[chips[0]].name())) else { continue };
            if number(&old[chips[0]]) == number(&new[first]) {
                continue;
            }
            match chips.iter().find(|&&chip| number(&old[chip]) == number(&new[first])) {
                Some(&same) => {
                    take_identity(snapshot, chips[0], &old[same]);
                    take_identity(snapshot, same, &old[chips[0]]);
                }
                None => take_identity(snapshot, chips[0], &new[first]),
            }
        }
        joined
    }
}

fn take_identity(snapshot: &mut Snapshot, id: NodeId, from: &Node) {
    let node = &mut snapshot[id];
    node.guid = from.guid;
    node.description.clone_from(&from.description);
    node.ports.iter_mut().for_each(|port| port.guid = port.guid.and(Some(from.guid)));
}

fn without_ports(node: &Node) -> Node {
    Node { system_guid: node.system_guid, ..node.identity() }
}

/// The state of `port`, for the port `at`.
fn outline(port: &Port, at: PortId) -> Port {
    let mut outline = Port {
        number: at.number,
        peer: None,
        peer_unread: port.peer_unread,
        unread: port.unread,
        ..port.topology()
    };
    outline.info.clone_from(&port.info);
    outline
}
