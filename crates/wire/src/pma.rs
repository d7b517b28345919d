//! Performance management: the attributes that hold a port's counters.

mod congestion;
mod counters;
mod details;
mod fec;
mod samples;

pub use congestion::*;
pub use counters::{PortCounters, PortCountersExtended};
pub use details::*;
pub use fec::{FecLayout, PortExtendedSpeedsCounters, PortExtendedSpeedsCountersRs};
pub use samples::{PortSamplesControl, PortSamplesResult};

use crate::mad::{Class, ClassPortInfo, DATA_OFFSET, MadHeader, Method};
use crate::{Attribute, Field};

/// An attribute that a performance management agent (PMA) answers.
pub trait PmaAttribute: crate::Attribute {}

class_attributes! {
    Performance, PmaAttribute:
    ClassPortInfo "cpi",
    PortSamplesControl "smplctl",
    PortSamplesResult,
    PortCounters "pc",
    PortRcvErrorDetails "rcverr",
    PortXmitDiscardDetails "xmtdisc",
    PortOpRcvCounters "oprcvcounters",
    PortFlowCtlCounters "flowctlcounters",
    PortVlOpPackets "vloppackets",
    PortVlOpData "vlopdata",
    PortVlXmitFlowCtlUpdateErrors "vlxmitflowctlerrors",
    PortVlXmitWaitCounters "vlxmitcounters",
    PortCountersExtended "extended" "pce",
    PortExtendedSpeedsCounters "extended_speeds" "pesc",
    PortExtendedSpeedsCountersRs,
    SwPortVlCongestion "swportvlcong",
    PortRcvConCtrl "rcvcc",
    PortSlRcvFecn "slrcvfecn",
    PortSlRcvBecn "slrcvbecn",
    PortXmitConCtrl "xmitcc",
    PortVlXmitTimeCong "vlxmittimecc",
    PortXmitDataSl "xmtsl",
    PortRcvDataSl "rcvsl",
}

/// The field that names the port, in the same place in every attribute that has one.
pub const PORT_SELECT: Field = PortCounters::PORT_SELECT;

/// Whether the attribute with this ID has a [`PORT_SELECT`].
pub fn selects_a_port(attribute_id: u16) -> bool {
    ![ClassPortInfo::ID, PortSamplesResult::ID].contains(&attribute_id)
}

/// The PortSelect that means every port, where the agent offers `AllPortSelect`.
pub const ALL_PORTS: u8 = 255;

flags! {
    /// What a PMA offers: CapabilityMask, with CapabilityMask2 above it from bit 16.
    PmaCapabilities(u64) {
        ALL_PORT_SELECT = 8 "AllPortSelect",
        EXTENDED = 9 "IsExtendedWidthSupported",
        EXTENDED_NO_IETF = 10 "IsExtendedWidthSupportedNoIETF",
        SAMPLES_ONLY = 11 "SamplesOnlySupported",
        XMIT_WAIT = 12 "PortCountersXmitWaitSupported",
        RS_FEC_COUNTERS = 14 "IsRSFECCountersSupported",
        QP1_DROPPED = 15 "IsQP1DropSupported",
        EXTENDED_ERRORS = 17 "IsAdditionalPortCountersExtendedSupported",
    }
}

impl PmaCapabilities {
    /// The capabilities in a PMA's ClassPortInfo.
    pub fn of(info: &ClassPortInfo) -> Self {
        Self(u64::from(info.capabilities()) | u64::from(info.capabilities2()) << 16)
    }

    /// Whether the agent answers PortCountersExtended.
    pub const fn has_extended(self) -> bool {
        self.has(Self::EXTENDED) || self.has(Self::EXTENDED_NO_IETF)
    }
}

/// Builds a performance MAD, with no transaction ID yet.
pub fn request(method: Method, attribute_id: u16, data: &[u8]) -> Vec<u8> {
    MadHeader::request(Class::Performance, method, attribute_id, 0).into_mad(DATA_OFFSET, data)
}
