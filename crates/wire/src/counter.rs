//! The counter table: where each port counter lives, its unit, its names and its meaning.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::pma::{PmaCapabilities, PortCounters, PortCountersExtended};
use crate::{Field, ParseError};

/// What a counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Occurrences.
    Events,
    /// Packets.
    Packets,
    /// Words of four bytes, whatever the link's width.
    Words,
    /// Ticks, whose length depends on the device and the link.
    Ticks,
}

/// What a rise in a counter says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CounterKind {
    /// The cable on this port damages bits.
    Physical,
    /// The link went down.
    LinkDown,
    /// Packets were dropped or arrived damaged, for a reason other than this cable.
    Dropped,
    /// The port had to wait.
    Wait,
    /// The port carried traffic.
    Traffic,
}

/// A counter's field in one attribute, and the bit that selects it for a reset.
/// Bits from 16 are those of CounterSelect2.
type Place = (Field, u8);

struct Row {
    name: &'static str,
    metric: &'static str,
    kind: CounterKind,
    unit: Unit,
    narrow: Option<Place>,
    wide: Place,
    meaning: &'static str,
}

macro_rules! counters {
    (@narrow $field:ident) => { None };
    (@narrow $field:ident $bit:literal) => { Some((PortCounters::$field, $bit)) };
    ($(
        $variant:ident $name:literal $metric:literal $kind:ident $unit:ident,
        $field:ident $(narrow $narrow:literal)? wide $wide:literal, $meaning:literal;
    )*) => {
        /// One of a port's standard counters. Its name is that of its file in sysfs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
        #[non_exhaustive]
        pub enum Counter {
            $(#[doc = concat!("`", $name, "`: ", $meaning, ".")] $variant,)*
        }

        impl Counter {
            /// Every counter, errors first.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        const TABLE: &[Row] = &[$(Row {
            name: $name,
            metric: $metric,
            kind: CounterKind::$kind,
            unit: Unit::$unit,
            narrow: counters!(@narrow $field $($narrow)?),
            wide: (PortCountersExtended::$field, $wide),
            meaning: $meaning,
        }),*];
    };
}

counters! {
    SymbolError "symbol_error" "symbol_error" Physical Events,
        SYMBOL_ERRORS narrow 0 wide 16, "bit errors on a lane that were not corrected";
    LinkErrorRecovery "link_error_recovery" "link_error_recovery" Physical Events,
        LINK_ERROR_RECOVERIES narrow 1 wide 17, "times the link retrained and stayed up";
    LinkDowned "link_downed" "link_downed" LinkDown Events,
        LINK_DOWNED narrow 2 wide 18, "times the link went down";
    RcvErrors "port_rcv_errors" "receive_errors" Physical Packets,
        RCV_ERRORS narrow 3 wide 19, "packets that arrived damaged";
    RcvRemotePhysicalErrors "port_rcv_remote_physical_errors" "receive_remote_physical_errors"
        Dropped Packets, RCV_REMOTE_PHYSICAL_ERRORS narrow 4 wide 20,
        "packets marked as damaged by an earlier link";
    RcvSwitchRelayErrors "port_rcv_switch_relay_errors" "receive_switch_relay_errors"
        Dropped Packets, RCV_SWITCH_RELAY_ERRORS narrow 5 wide 21,
        "packets that the switch could not forward";
    XmitDiscards "port_xmit_discards" "transmit_discards" Dropped Packets,
        XMIT_DISCARDS narrow 6 wide 22,
        "outgoing packets dropped because the port was down or blocked";
    XmitConstraintErrors "port_xmit_constraint_errors" "transmit_constraint_errors" Dropped Packets,
        XMIT_CONSTRAINT_ERRORS narrow 7 wide 23,
        "outgoing packets refused by partition or raw-packet filters";
    RcvConstraintErrors "port_rcv_constraint_errors" "receive_constraint_errors" Dropped Packets,
        RCV_CONSTRAINT_ERRORS narrow 8 wide 24,
        "incoming packets refused by partition or raw-packet filters";
    LinkIntegrityErrors "local_link_integrity_errors" "local_link_integrity_errors" Physical Events,
        LINK_INTEGRITY_ERRORS narrow 9 wide 25, "times physical errors passed the port's limit";
    BufferOverruns "excessive_buffer_overrun_errors" "excessive_buffer_overrun_errors"
        Physical Events, BUFFER_OVERRUNS narrow 10 wide 26,
        "times the receive buffer kept overflowing despite flow control";
    Vl15Dropped "VL15_dropped" "vl15_dropped" Dropped Packets,
        VL15_DROPPED narrow 11 wide 27, "subnet management packets dropped for lack of room";
    Qp1Dropped "QP1_dropped" "qp1_dropped" Dropped Packets,
        QP1_DROPPED narrow 17 wide 29, "other management packets dropped for lack of room";
    XmitWait "port_xmit_wait" "transmit_wait" Wait Ticks,
        XMIT_WAIT narrow 16 wide 28, "ticks in which the port had data to send and could not";
    XmitData "port_xmit_data" "transmit_data_bytes" Traffic Words,
        XMIT_DATA narrow 12 wide 0, "four-byte words sent";
    RcvData "port_rcv_data" "receive_data_bytes" Traffic Words,
        RCV_DATA narrow 13 wide 1, "four-byte words received";
    XmitPackets "port_xmit_packets" "transmit_packets" Traffic Packets,
        XMIT_PACKETS narrow 14 wide 2, "packets sent";
    RcvPackets "port_rcv_packets" "receive_packets" Traffic Packets,
        RCV_PACKETS narrow 15 wide 3, "packets received";
    UnicastXmitPackets "unicast_xmit_packets" "unicast_transmit_packets" Traffic Packets,
        UNICAST_XMIT_PACKETS wide 4, "unicast packets sent";
    UnicastRcvPackets "unicast_rcv_packets" "unicast_receive_packets" Traffic Packets,
        UNICAST_RCV_PACKETS wide 5, "unicast packets received";
    MulticastXmitPackets "multicast_xmit_packets" "multicast_transmit_packets" Traffic Packets,
        MULTICAST_XMIT_PACKETS wide 6, "multicast packets sent";
    MulticastRcvPackets "multicast_rcv_packets" "multicast_receive_packets" Traffic Packets,
        MULTICAST_RCV_PACKETS wide 7, "multicast packets received";
}

impl Counter {
    fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    /// The name of its file in sysfs, and its key in JSON.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// Its part of a metric's name, as in `infiniband_switch_port_NAME_total`. The data counters'
    /// metrics are in bytes.
    pub fn metric_name(self) -> &'static str {
        self.row().metric
    }

    /// What a rise says.
    pub fn kind(self) -> CounterKind {
        self.row().kind
    }

    /// What it counts.
    pub fn unit(self) -> Unit {
        self.row().unit
    }

    /// A phrase that says what it counts.
    pub fn meaning(self) -> &'static str {
        self.row().meaning
    }

    /// Its field in PortCounters, if an agent that offers `offered` keeps it there.
    pub fn narrow_field(self, offered: PmaCapabilities) -> Option<&'static Field> {
        self.row().narrow.as_ref().filter(|_| self.is_kept(offered)).map(|(field, _)| field)
    }

    /// Its field in PortCountersExtended, if an agent that offers `offered` keeps it there.
    pub fn wide_field(self, offered: PmaCapabilities) -> Option<&'static Field> {
        let row = self.row();
        let valid = match (row.kind, row.narrow) {
            (CounterKind::Traffic, Some(_)) => offered.has_extended(),
            (CounterKind::Traffic, None) => offered.has(PmaCapabilities::EXTENDED),
            _ => offered.has_extended() && offered.has(PmaCapabilities::EXTENDED_ERRORS),
        };
        (valid && self.is_kept(offered)).then_some(&row.wide.0)
    }

    /// The bit that clears it in a Set of PortCounters: CounterSelect, then CounterSelect2 from
    /// bit 16. Zero if it is not there.
    pub fn narrow_select(self) -> u64 {
        self.row().narrow.map_or(0, |(_, bit)| 1 << bit)
    }

    /// The same for PortCountersExtended.
    pub fn wide_select(self) -> u64 {
        1 << self.row().wide.1
    }

    fn is_kept(self, offered: PmaCapabilities) -> bool {
        match self {
            Self::XmitWait => offered.has(PmaCapabilities::XMIT_WAIT),
            Self::Qp1Dropped => offered.has(PmaCapabilities::QP1_DROPPED),
            _ => true,
        }
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Counter {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let found = Self::ALL.iter().find(|counter| counter.name().eq_ignore_ascii_case(text));
        found
            .copied()
            .ok_or_else(|| ParseError::new(text, "a counter's name, such as symbol_error"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capabilities_decide_which_counters_exist() {
        let count = |mask| {
            let offered = PmaCapabilities(mask);
            let narrow = Counter::ALL.iter().filter_map(|c| c.narrow_field(offered)).count();
            (narrow, Counter::ALL.iter().filter_map(|c| c.wide_field(offered)).count())
        };
        assert_eq!(count(0), (16, 0));
        assert_eq!(count(0x1400), (17, 4));
        assert_eq!(count(0x1200), (17, 8));
        assert_eq!(count(0x2_9200), (18, 22));
        assert_eq!(count(0x2_0000), (16, 0));
    }

    #[test]
    fn each_counter_has_a_select_bit_of_its_own() {
        assert_eq!(Counter::ALL.iter().map(|c| c.narrow_select()).sum::<u64>(), 0x3_ffff);
        assert_eq!(Counter::ALL.iter().map(|c| c.wide_select()).sum::<u64>(), 0x3fff_00ff);
    }
}
