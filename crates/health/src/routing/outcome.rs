//! What following all routes found.

use std::collections::BTreeMap;

use ibscope_fabric::{NodeId, PortId};
use ibscope_wire::Lid;
use serde::{Deserialize, Serialize};

use super::channels::Channels;
use super::cycle::Dependencies;

/// How much of the routing was checked. A path leads from one port to one LID of another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RouteSummary {
    /// The adapter and router ports whose pairs were checked.
    pub ports: usize,
    /// Those left out, for want of an active link or of a LID of their own.
    pub ports_left_out: usize,
    /// All paths between them.
    pub paths: u64,
    /// Those that do not arrive.
    pub broken: u64,
    /// Those that meet a table or a link that could not be read.
    pub unknown: u64,
    /// Those that arrive, by how many links they cross.
    pub hops: BTreeMap<usize, u64>,
    /// Whether any switch routes adaptively, if the switches have said so.
    pub adaptive: Option<bool>,
    /// Whether some switches route adaptively, and others have said that they do not.
    #[serde(skip)]
    pub is_partly_adaptive: bool,
}

/// Where a route stops.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Break {
    NoEntry(NodeId),
    /// This exit has no active link.
    Down(PortId),
    /// This exit leads to an adapter or a port 0 that does not have the LID.
    Misdelivered(PortId),
    /// This exit leads to another chip, although the destination has this chip's plane.
    LeavesPlane(PortId),
    /// The exits of the loop, from the lowest.
    Loop(Vec<PortId>),
}

/// What one break costs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Damage {
    pub(crate) paths: u64,
    /// Those with no aggregation node at either end.
    pub(crate) host_paths: u64,
    /// In rising order.
    pub(crate) lids: Vec<Lid>,
    /// The source and destination of one of the paths; hosts, if there are any.
    pub(crate) example: Option<(PortId, Lid)>,
}

pub(crate) struct Routing<'a> {
    pub(crate) summary: RouteSummary,
    pub(crate) channels: Channels<'a>,
    pub(crate) breaks: BTreeMap<Break, Damage>,
    /// Of the paths between hosts.
    pub(crate) host_dependencies: Dependencies,
    /// Of all paths, those of aggregation nodes included.
    pub(crate) dependencies: Dependencies,
    /// By channel: how many hosts' LIDs other hosts reach through it.
    pub(crate) load: Vec<u32>,
}
