//! One port: its link, its state and its counters.

use std::fmt;

use ibscope_wire::mad::Status;
use ibscope_wire::smp::{FecMode, MlnxExtPortInfo, PortInfo, PortInfoExtended, PortState};
use ibscope_wire::{Guid, Lid, Rate, Speed, Width};
use serde::{Deserialize, Serialize};
use serde_with::{serde_as, skip_serializing_none};

use super::{FecSample, Phy, PhyCounters, PortId, Sample, stored};
use crate::{Cause, printable};

/// A port. `None` means unknown.
#[serde_as]
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Port {
    #[serde(rename = "port")]
    number: u8,
    /// The port GUID. Of a switch's ports, only port 0 has one.
    pub guid: Option<Guid>,
    /// Its name on the front panel.
    pub label: Option<String>,
    /// Its first LID. Of a switch's ports, only port 0 has one.
    pub lid: Option<Lid>,
    /// It answers to 2^LMC LIDs.
    pub lmc: Option<u8>,
    pub(crate) peer: Option<PortId>,
    /// Why the node at the other end of a link that is up could not be identified.
    pub peer_unread: Option<Unread>,
    /// The width in use.
    pub width: Option<Width>,
    /// The speed in use.
    pub speed: Option<Speed>,
    /// Its PortInfo, without the key.
    #[serde_as(as = "Option<stored::Bytes>")]
    pub info: Option<PortInfo>,
    /// Mellanox's extended port info, read only where the link seems to be QDR.
    #[serde_as(as = "Option<stored::Bytes>")]
    pub vendor_info: Option<MlnxExtPortInfo>,
    /// Why there is no PortInfo.
    pub unread: Option<Unread>,
    /// Its counters.
    pub counters: Option<Box<Sample>>,
    /// Its counters at the start of the interval, if they were read twice.
    pub earlier_counters: Option<Box<Sample>>,
    /// Why its counters, or the 64-bit ones among them, could not be read.
    pub counters_unread: Option<Unread>,
    /// Its PortInfoExtended, read where it is advertised and the link is FDR or faster.
    #[serde_as(as = "Option<stored::Bytes>")]
    pub fec_info: Option<PortInfoExtended>,
    /// Its FEC counters.
    pub fec: Option<Box<FecSample>>,
    /// Its FEC counters at the start of the interval, if they were read twice.
    pub earlier_fec: Option<Box<FecSample>>,
    /// Why its FEC mode or counters could not be read, although it advertises them.
    pub fec_unread: Option<Unread>,
    /// What its registers say of its link and its module, if those were asked for.
    pub phy: Option<Box<Phy>>,
    /// The counters in its registers.
    pub phy_counters: Option<Box<PhyCounters>>,
    /// The same at the start of the interval, if they were read twice.
    pub earlier_phy_counters: Option<Box<PhyCounters>>,
}

impl Port {
    pub(super) const fn new(number: u8) -> Self {
        Self {
            number,
            guid: None,
            label: None,
            lid: None,
            lmc: None,
            peer: None,
            peer_unread: None,
            width: None,
            speed: None,
            info: None,
            vendor_info: None,
            unread: None,
            counters: None,
            earlier_counters: None,
            counters_unread: None,
            fec_info: None,
            fec: None,
            earlier_fec: None,
            fec_unread: None,
            phy: None,
            phy_counters: None,
            earlier_phy_counters: None,
        }
    }

    pub(super) fn keep_topology(&mut self) {
        let Self { number, guid, lid, lmc, peer, width, speed, .. } = *self;
        *self = Self {
            guid,
            label: self.label.take(),
            lid,
            lmc,
            peer,
            width,
            speed,
            ..Self::new(number)
        };
    }

    /// Its number on its node.
    pub fn number(&self) -> u8 {
        self.number
    }

    /// The other end of its link.
    pub fn peer(&self) -> Option<PortId> {
        self.peer
    }

    /// Whether it has a link, even if the other end is unknown.
    pub fn is_cabled(&self) -> bool {
        self.peer.is_some() || self.peer_unread.is_some()
    }

    /// Its logical state.
    pub fn state(&self) -> Option<PortState> {
        self.info.as_ref().map(PortInfo::state)
    }

    /// The error correction that it runs.
    pub fn fec_mode(&self) -> Option<FecMode> {
        self.fec_info.as_ref()?.mode()
    }

    /// Its width and speed.
    pub fn rate(&self) -> Option<Rate> {
        Some(Rate { width: self.width?, speed: self.speed? })
    }

    /// Every LID that it answers to.
    pub fn lids(&self) -> impl Iterator<Item = Lid> + use<> {
        let count = 1_u16 << self.lmc.unwrap_or(0).min(7);
        self.lid
            .into_iter()
            .flat_map(move |Lid(first)| (first..first.saturating_add(count)).map(Lid))
    }
}

/// Why something is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Unread {
    /// The agent did not answer.
    Silent,
    /// The agent stayed busy.
    Busy,
    /// The agent's answers made no sense.
    Malformed,
    /// The agent answered with this status.
    Refused(Status),
    /// The local port would not send the request, or has failed.
    NotSent,
    /// The port has no LID to ask at.
    NoLid,
    /// The port, or the local one, is not active, so only SMPs reach it.
    NotActive,
    /// Another port has the same LID, so an answer could be either's.
    DuplicateLid,
    /// Another node now answers at the LID that the topology file gives.
    LidMoved,
    /// The switch in front of it could not be read.
    Unreachable,
    /// It lies beyond 63 hops or 200,000 nodes.
    TooFar,
}

impl From<Cause> for Unread {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Silent => Self::Silent,
            Cause::Busy => Self::Busy,
            Cause::Malformed | Cause::Redirected => Self::Malformed,
            Cause::Refused(status) => Self::Refused(status),
            Cause::NotSent(_) | Cause::Stopped => Self::NotSent,
        }
    }
}

impl From<crate::Error> for Unread {
    fn from(error: crate::Error) -> Self {
        error.cause.into()
    }
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Silent => "no answer",
            Self::Busy => "the agent stayed busy",
            Self::Malformed => "malformed replies",
            Self::Refused(status) => return write!(f, "refused: {status}"),
            Self::NotSent => "the local port could not send the request",
            Self::NoLid => "it has no LID",
            Self::NotActive => "it cannot be reached until the links are active",
            Self::DuplicateLid => "another port has the same LID",
            Self::LidMoved => "another node now has its LID",
            Self::Unreachable => "the switch in front of it could not be read",
            Self::TooFar => "beyond the limit of 63 hops or 200,000 nodes",
        })
    }
}

/// How a port is called in output. It prints as a target that names the port, safely.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct PortName {
    /// The node's GUID.
    pub node_guid: Guid,
    /// The node's description, as it came.
    pub node: Option<String>,
    /// The port's number.
    pub port: u8,
    /// The node's name for people; see [`Node::name`](super::Node::name).
    pub name: String,
    /// The LID at which the port is reached.
    pub lid: Option<Lid>,
    /// The port's name on the front panel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

impl PortName {
    /// A target that names this port on a command line, and needs no quoting.
    pub fn target(&self) -> String {
        format!("{}:{}", self.node_guid, self.port)
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)?;
        match self.label.as_deref().filter(|label| **label != *self.port.to_string()) {
            Some(label) => write!(f, " [{}]", printable(label)),
            None => Ok(()),
        }
    }
}
