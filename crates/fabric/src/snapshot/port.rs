//! One port: its link, its state and its counters.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use ibscope_wire::smp::{
    FecMode, MlnxExtPortInfo, PhysicalState, PortInfo, PortInfoExtended, PortState,
};
use ibscope_wire::{Counter, Guid, Lid, Rate, Speed, Width};
use serde::{Deserialize, Serialize};

use super::{Membership, PortId, ReadError, VirtualPort};
use crate::sources::readings::AnyReadings;
use crate::{FecSample, Phy, PhyCounters, Readings, Sample, printable};

/// How many data sources a port has.
pub(crate) const SOURCES: usize = 3;

/// A port. `None` means unknown. See [`PortDetails`] for its other fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Port {
    pub(crate) number: u8,
    /// The port GUID. Of a switch's ports, only port 0 has one.
    pub guid: Option<Guid>,
    /// Its name on the front panel. Few ports have one, and a `String` would make each a third larger.
    pub label: Option<arcstr::ArcStr>,
    /// Its first LID. Of a switch's ports, only port 0 has one.
    pub lid: Option<Lid>,
    /// It answers to 2^LMC LIDs.
    pub lmc: Option<u8>,
    pub(crate) peer: Option<PortId>,
    /// Why the node at the other end of a link that is up could not be identified.
    pub peer_unread: Option<ReadError>,
    /// The width in use.
    pub width: Option<Width>,
    /// The speed in use.
    pub speed: Option<Speed>,
    /// Why there is no PortInfo.
    pub unread: Option<ReadError>,
    pub(crate) details: Option<Box<PortDetails>>,
}

/// What was read from a port, beyond its place in the topology. These fields, and those of
/// [`PortAttributes`], are used as if they were the [`Port`]'s own. They are kept apart so that a
/// topology, of which a monitor holds several, takes a quarter of the memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PortDetails {
    /// Its standard counters. If only the 64-bit counters could not be read, there is both a value
    /// and an error.
    pub counters: Readings<Sample>,
    /// Its standard FEC counters. The error may also be that of reading the FEC mode.
    pub fec: Readings<FecSample>,
    /// The counters in its PHY registers.
    pub phy_counters: Readings<PhyCounters>,
    pub(crate) attributes: Option<Arc<PortAttributes>>,
}

/// What seldom changes of a port. Copies of a snapshot share it, and so can ports that are alike.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PortAttributes {
    /// Its PortInfo, without the key.
    pub info: Option<PortInfo>,
    /// Mellanox's extended port info, read only where the link seems to be QDR.
    pub vendor_info: Option<MlnxExtPortInfo>,
    /// Its PortInfoExtended, read where it is advertised and the link is FDR or faster.
    pub fec_info: Option<PortInfoExtended>,
    /// What its PHY registers say of its link and its module, if they were read.
    pub phy: Option<Box<Phy>>,
    /// The entries of its P_Key table, if that was read.
    pub partitions: Option<Vec<Membership>>,
    /// The virtual ports that are known to be on it.
    pub virtual_ports: Vec<VirtualPort>,
    /// Its other tables, if they were asked for.
    pub settings: Option<Box<super::PortSettings>>,
}

impl Deref for Port {
    type Target = PortDetails;

    #[inline]
    fn deref(&self) -> &PortDetails {
        static NONE: PortDetails = PortDetails {
            counters: Readings::NONE,
            fec: Readings::NONE,
            phy_counters: Readings::NONE,
            attributes: None,
        };
        self.details.as_deref().unwrap_or(&NONE)
    }
}

impl DerefMut for Port {
    fn deref_mut(&mut self) -> &mut PortDetails {
        self.details.get_or_insert_default()
    }
}

impl Deref for PortDetails {
    type Target = PortAttributes;

    #[inline]
    fn deref(&self) -> &PortAttributes {
        static NONE: PortAttributes = PortAttributes {
            info: None,
            vendor_info: None,
            fec_info: None,
            phy: None,
            partitions: None,
            virtual_ports: Vec::new(),
            settings: None,
        };
        self.attributes.as_deref().unwrap_or(&NONE)
    }
}

impl DerefMut for PortDetails {
    fn deref_mut(&mut self) -> &mut PortAttributes {
        Arc::make_mut(self.attributes.get_or_insert_default())
    }
}

/// Attributes that are absent equal attributes that are empty.
impl PartialEq for PortDetails {
    fn eq(&self, other: &Self) -> bool {
        let Self { counters, fec, phy_counters, attributes: _ } = self;
        (counters, fec, phy_counters) == (&other.counters, &other.fec, &other.phy_counters)
            && **self == **other
    }
}

/// Details that are absent equal details that are empty.
impl PartialEq for Port {
    fn eq(&self, other: &Self) -> bool {
        let outline = |port: &Self| {
            let Self {
                number,
                guid,
                lid,
                lmc,
                peer,
                peer_unread,
                width,
                speed,
                unread,
                label: _,
                details: _,
            } = *port;
            (number, guid, lid, lmc, peer, peer_unread, width, speed, unread)
        };
        outline(self) == outline(other) && self.label == other.label && **self == **other
    }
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
            unread: None,
            details: None,
        }
    }

    /// Replaces the details. Empty details take no memory.
    pub(crate) fn set_details(&mut self, details: PortDetails) {
        self.details = (details != PortDetails::default()).then(|| Box::new(details));
    }

    /// Uses the attributes of `other` if they are equal, which frees its own.
    pub(super) fn share_attributes(&mut self, other: &Self) {
        if self.attributes.is_some() && self.attributes == other.attributes {
            self.attributes.clone_from(&other.attributes);
        }
    }

    /// Every data source of this port. The pattern names every field, so that a new source does
    /// not compile until it is listed here.
    pub(crate) fn sources_mut(&mut self) -> [&mut dyn AnyReadings; SOURCES] {
        let PortDetails { counters, fec, phy_counters, attributes: _ } = &mut **self;
        [counters, fec, phy_counters]
    }

    /// Drops what every source read at this port's LID, because that LID may be another port's.
    pub(crate) fn invalidate(&mut self, why: ReadError) {
        self.sources_mut().into_iter().for_each(|source| source.invalidate(why));
        // A port that has only stopped answering keeps its module, which names the cable to repair.
        if why == ReadError::LidMoved {
            self.phy = None;
        }
    }

    /// Whether LinkDownedCounter differs between the previous and the current read.
    pub(crate) fn has_gone_down(&self) -> bool {
        let link_downs = |sample: Option<&Sample>| Some(sample?.get(Counter::LinkDowned)?.value);
        let both = link_downs(self.counters.previous()).zip(link_downs(self.counters.current()));
        both.is_some_and(|(previous, current)| previous != current)
    }

    pub(crate) fn topology(&self) -> Self {
        let Self { number, guid, lid, lmc, peer, width, speed, .. } = *self;
        Self { guid, label: self.label.clone(), lid, lmc, peer, width, speed, ..Self::new(number) }
    }

    /// Takes what `old` knew of its link, which is now lost.
    pub(crate) fn take_lost_link(&mut self, old: &Self) {
        self.width = old.width;
        self.speed = old.speed;
        self.guid = self.guid.or(old.guid);
    }

    /// Whether it is known to have no LID. A LID and its LMC are read together, so a port whose
    /// LID is only unknown has no LMC either.
    pub fn lacks_lid(&self) -> bool {
        self.lid.is_none() && self.lmc.is_some()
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

    /// Whether it is an external port that is known to have no link.
    pub fn is_down(&self) -> bool {
        self.number != 0 && self.info.as_ref().is_some_and(|info| !info.is_up())
    }

    /// Whether the port is down, and its counters show that it had a link earlier.
    pub fn has_lost_a_link(&self) -> bool {
        let has_counted = |counter| {
            let reading = self.counters.current().and_then(|sample| sample.get(counter));
            reading.is_some_and(|reading| reading.value > 0)
        };
        self.is_down()
            && !self.is_cabled()
            && [Counter::LinkDowned, Counter::RcvPackets].into_iter().any(has_counted)
    }

    /// Whether an administrator or the firmware has switched the port off.
    pub fn is_disabled(&self) -> bool {
        self.info.as_ref().is_some_and(|info| info.physical_state() == PhysicalState::Disabled)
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

/// The name of a port in output. It prints as a target that names the port, with unsafe characters
/// escaped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PortName {
    /// The node's GUID.
    pub node_guid: Guid,
    /// The node's description, unescaped.
    pub node: Option<String>,
    /// The port's number.
    pub port: u8,
    /// The node's name for people; see [`Node::name`](super::Node::name).
    pub name: String,
    /// The chip that has the port, if the switch is made of several chips.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chip: Option<u8>,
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

    /// Like [`Self::target`], but for a port on a chip it names only that plane.
    pub fn plane_target(&self) -> String {
        let chip = self.chip.map(|chip| format!("/U{chip}")).unwrap_or_default();
        format!("{}{chip}:{}", self.node_guid, self.port)
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.chip.iter().try_for_each(|chip| write!(f, "/U{chip}"))?;
        write!(f, ":{}", self.port)?;
        match self.label.as_deref().filter(|label| **label != *self.port.to_string()) {
            Some(label) => write!(f, " [{}]", printable(label)),
            None => Ok(()),
        }
    }
}
