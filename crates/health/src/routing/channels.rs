//! The switches and their exits, numbered densely for the sweep's inner loop.

use std::ops::Range;

use ibscope_fabric::routes::{End, UnicastTable};
use ibscope_fabric::{NodeId, PortId, Snapshot};
use ibscope_wire::Lid;

/// One direction of a link, by the position of the switch port that sends on it.
pub(crate) type Channel = usize;

/// What a packet that takes a channel meets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Far {
    /// The switch at this position.
    Switch(usize),
    /// An adapter's port, or the switch's own port 0.
    End(PortId),
    Down,
    Unknown,
}

pub(crate) struct Switch<'a> {
    pub(crate) id: NodeId,
    pub(crate) table: Option<&'a UnicastTable>,
    /// Port 0's is the first.
    pub(crate) channels: Range<Channel>,
}

impl Switch<'_> {
    /// The channel in the entry for `lid`, unless the switch has no such port.
    pub(super) fn exit(&self, lid: Lid) -> Option<Channel> {
        let channel = self.channels.start + usize::from(self.table?.exit(lid)?);
        self.channels.contains(&channel).then_some(channel)
    }
}

pub(crate) struct Channels<'a> {
    pub(crate) switches: Vec<Switch<'a>>,
    /// By node index: its position in `switches`.
    pub(super) positions: Vec<Option<usize>>,
    pub(crate) exits: Vec<PortId>,
    pub(crate) far: Vec<Far>,
}

impl<'a> Channels<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        let (mut switches, mut exits) = (Vec::new(), Vec::new());
        let mut positions = vec![None; snapshot.nodes().len()];
        for (id, node) in snapshot.nodes().filter(|(_, node)| node.is_switch()) {
            let first = exits.len();
            exits.extend((0..=node.port_count).map(|number| id.port(number)));
            positions[id.index()] = Some(switches.len());
            switches.push(Switch { id, table: node.routes.as_ref(), channels: first..exits.len() });
        }
        let far = |&exit: &PortId| match snapshot.crossing(exit) {
            _ if exit.number == 0 => Far::End(exit),
            Ok(entry) => positions[entry.node.index()].map_or(Far::End(entry), Far::Switch),
            Err(End::Down(_)) => Far::Down,
            Err(_) => Far::Unknown,
        };
        Self { far: exits.iter().map(far).collect(), switches, positions, exits }
    }
}
