//! One route, followed through the tables in a snapshot.

use std::collections::HashSet;

use ibscope_wire::Lid;
use ibscope_wire::smp::PortState;

use crate::{NodeId, PortId, ReadError, Snapshot};

/// The path of a packet, as far as the packet gets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Path {
    /// The port that sends the packet. For a switch, this is port 0.
    pub source: PortId,
    /// The LID on the packet.
    pub lid: Lid,
    /// The port by which the packet leaves each node. It enters the next node at that port's peer.
    pub exits: Vec<PortId>,
    /// Where the packet ends up.
    pub end: End,
}

/// Where a packet ends up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// It reaches this port, which has the LID.
    Arrived(PortId),
    /// This switch has no entry for the LID, or the entry names a port that does not exist.
    NoEntry(NodeId),
    /// It is sent to this port, whose link is down or not active.
    Down(PortId),
    /// It reaches this port, which does not have the LID.
    Misdelivered(PortId),
    /// It is sent to this port, which has a management link to another chip of the switch.
    LeavesPlane(PortId),
    /// It comes back to this switch.
    Loop(NodeId),
    /// The peer of this port is unknown. For port 0, the switch's table is unknown. If there is no
    /// error, it was never read.
    Unknown(PortId, Option<ReadError>),
}

impl Path {
    /// This path as far as traffic between hosts gets. That traffic stays in its plane: the links
    /// between the chips of a switch carry only management packets.
    #[must_use]
    pub fn within_plane(mut self, snapshot: &Snapshot) -> Self {
        let is_host = |port: PortId| {
            !snapshot[port.node].is_switch() && !snapshot[port.node].is_aggregation_node()
        };
        let joins_chips = |&exit: &PortId| snapshot.link(exit).is_some_and(|it| it.joins_chips());
        if matches!(self.end, End::Arrived(port) if is_host(port) && is_host(self.source))
            && let Some(hop) = self.exits.iter().position(joins_chips)
        {
            self.end = End::LeavesPlane(self.exits[hop]);
            self.exits.truncate(hop);
        }
        self
    }

    /// Why the packet is not known to arrive, in words that are safe to print.
    pub fn fault(&self, snapshot: &Snapshot) -> Option<String> {
        let lid = self.lid;
        let name = |port| snapshot.name_of(port);
        let reason =
            |why: Option<ReadError>| why.map(|why| format!(" ({why})")).unwrap_or_default();
        Some(match self.end {
            End::Arrived(_) => return None,
            End::NoEntry(switch) => {
                format!("{} has no route to LID {lid}", snapshot[switch].name())
            }
            End::Down(port) => {
                format!("the route to LID {lid} leaves by {}, which has no active link", name(port))
            }
            End::Misdelivered(port) => {
                format!("the route ends at {}, which does not have LID {lid}", name(port))
            }
            End::LeavesPlane(port) => format!(
                "LID {lid} is not reached in this plane; the route leaves by {}, a management link to another chip",
                name(port)
            ),
            End::Loop(switch) => {
                format!("the route to LID {lid} comes back to {}", snapshot[switch].name())
            }
            End::Unknown(port, why) if port.number == 0 => {
                format!("the table of {} is unknown{}", snapshot[port.node].name(), reason(why))
            }
            End::Unknown(port, why) => {
                format!("what lies behind {} is unknown{}", name(port), reason(why))
            }
        })
    }
}

impl Snapshot {
    /// The port at which a data packet that is sent out of `exit` enters the next node.
    pub fn crossing(&self, exit: PortId) -> Result<PortId, End> {
        let port = &self[exit];
        let is_inactive = |end: PortId| self[end].state().is_some_and(|is| is != PortState::Active);
        match port.peer() {
            _ if is_inactive(exit) || port.peer().is_some_and(is_inactive) => Err(End::Down(exit)),
            Some(entry) => Ok(entry),
            None => Err(End::Unknown(exit, port.peer_unread.or(port.unread))),
        }
    }
}

/// The route from `source` to `lid`, by the tables in `snapshot`.
pub fn follow(snapshot: &Snapshot, source: PortId, lid: Lid) -> Path {
    let source = snapshot.agent_port(source);
    let owns = |port: PortId| {
        let mut virtual_ports = snapshot.planes_of(port).flat_map(|it| &snapshot[it].virtual_ports);
        snapshot[port].lids().any(|own| own == lid) || virtual_ports.any(|it| it.lid == Some(lid))
    };
    let mut exits = Vec::new();
    let mut seen = HashSet::new();
    let mut at = source;
    let end = loop {
        let node = &snapshot[at.node];
        let exit = match &node.routes {
            _ if !node.is_switch() && owns(at) => break End::Arrived(at),
            _ if !node.is_switch() && exits.is_empty() => at,
            _ if !node.is_switch() => break End::Misdelivered(at),
            _ if !seen.insert(at.node) => break End::Loop(at.node),
            None => break End::Unknown(at, node.routes_unread),
            Some(table) if table.unknown_lid() == Some(lid) => break End::Unknown(at, None),
            Some(table) => match table.exit(lid).filter(|&exit| exit <= node.port_count) {
                None => break End::NoEntry(at.node),
                Some(0) if owns(at) => break End::Arrived(at),
                Some(0) => break End::Misdelivered(at),
                Some(exit) => at.node.port(exit),
            },
        };
        match snapshot.crossing(exit) {
            Ok(entry) => at = snapshot.agent_port(entry),
            Err(end) => break end,
        }
        exits.push(exit);
    };
    Path { source, lid, exits, end }
}
