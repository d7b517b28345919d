//! What the subnet manager has configured, beyond PortInfo and the unicast routes. The field names
//! are keys in snapshot files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Node, ReadError, Snapshot};

/// A port's tables. `None` means not read.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PortSettings {
    /// Why the P_Key table could not be read.
    pub partitions_unread: Option<ReadError>,
    /// The VL on which the port sends each SL. On a switch, this is for one entry port.
    pub sl_to_vl: Option<[u8; 16]>,
    /// Each VL's weights in the two arbitration tables, added up.
    pub vl_weights: Option<[u16; 16]>,
    /// Why one of those tables could not be read.
    pub lanes_unread: Option<ReadError>,
    /// Two readings of the M_Key, P_Key and Q_Key violations, if the port had counted any.
    pub violations: Option<[[u16; 3]; 2]>,
    /// Why the virtual ports could not all be read.
    pub virtual_ports_unread: Option<ReadError>,
}

/// A switch's settings. `None` means not read.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SwitchSettings {
    /// The SLs that the switch routes adaptively, with a bit for each.
    pub adaptive_sls: Option<u16>,
    /// Why that could not be read.
    pub adaptive_unread: Option<ReadError>,
    /// For each multicast LID, the ports that send a copy to another switch.
    pub multicast: Option<BTreeMap<u16, Vec<u8>>>,
    /// Why the multicast table could not be read.
    pub multicast_unread: Option<ReadError>,
}

/// The SA's answer about the IPoIB broadcast group of one partition. If the SA shows no such
/// group, only `pkey` is set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IpoibGroup {
    /// The partition's P_Key, without the membership bit.
    pub pkey: u16,
    /// The MTU that a member needs, in bytes.
    pub mtu: Option<u16>,
    /// The rate that a member needs.
    pub gbps: Option<f64>,
    /// The group's service level.
    pub sl: Option<u8>,
    /// Why the SA gave no answer.
    pub unread: Option<ReadError>,
}

impl Node {
    /// The SLs that this switch routes adaptively, with a bit for each, if that was read.
    pub fn adaptive_sls(&self) -> Option<u16> {
        self.settings.as_ref()?.adaptive_sls
    }
}

impl Snapshot {
    /// The SLs that any of the switches routes adaptively, with a bit for each. This is unknown if
    /// no switch says that it does, and some switch has not said that it does not.
    pub fn adaptive_sls(&self) -> Option<u16> {
        self.adaptive_sls_of(self.nodes().map(|(id, _)| id))
    }

    /// Like [`Self::adaptive_sls`], for the switches among `nodes`.
    pub fn adaptive_sls_of(&self, nodes: impl IntoIterator<Item = super::NodeId>) -> Option<u16> {
        let switches = nodes.into_iter().map(|id| &self[id]).filter(|node| node.is_switch());
        let each: Vec<_> = switches.map(Node::adaptive_sls).collect();
        let any = each.iter().flatten().fold(0, |all, sls| all | sls);
        (any != 0 || !each.is_empty() && !each.contains(&None)).then_some(any)
    }

    /// The SLs that every switch among `nodes` routes adaptively. This is unknown if a switch has
    /// not answered, unless the other switches have no such SL in common.
    pub fn shared_adaptive_sls(
        &self,
        nodes: impl IntoIterator<Item = super::NodeId>,
    ) -> Option<u16> {
        let switches = nodes.into_iter().map(|id| &self[id]).filter(|node| node.is_switch());
        let each: Vec<_> = switches.map(Node::adaptive_sls).collect();
        let shared = each.iter().flatten().copied().reduce(|shared, sls| shared & sls)?;
        (shared == 0 || !each.contains(&None)).then_some(shared)
    }
}

/// The numbers of the bits that are set in `mask`.
pub fn set_bits(mask: u16) -> impl Iterator<Item = u8> {
    (0..16).filter(move |bit| mask >> bit & 1 == 1)
}

/// The bits of `mask` as ranges, such as "0-3, 7".
pub fn bit_ranges(mask: u16) -> String {
    let bits: Vec<_> = set_bits(mask).collect();
    let ranges = bits.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(", ")
}

/// The state of adaptive routing: "off", "on", or as in "on for SL 1-3".
pub fn adaptive_words(sls: u16) -> String {
    match sls {
        0 => "off".into(),
        u16::MAX => "on".into(),
        _ => format!("on for SL {}", bit_ranges(sls)),
    }
}
