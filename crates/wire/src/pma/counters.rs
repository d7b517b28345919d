//! The two attributes that hold a port's standard counters.

record! {
    /// The counters that every port has. Each stops at all ones. A Set clears those selected.
    PortCounters[44] = 0x0012 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        symbol_errors: u16 = 32:16 "SymbolErrorCounter";
        link_error_recoveries: u8 = 48:8 "LinkErrorRecoveryCounter";
        link_downed: u8 = 56:8 "LinkDownedCounter";
        rcv_errors: u16 = 64:16 "PortRcvErrors";
        rcv_remote_physical_errors: u16 = 80:16 "PortRcvRemotePhysicalErrors";
        rcv_switch_relay_errors: u16 = 96:16 "PortRcvSwitchRelayErrors";
        xmit_discards: u16 = 112:16 "PortXmitDiscards";
        xmit_constraint_errors: u8 = 128:8 "PortXmitConstraintErrors";
        rcv_constraint_errors: u8 = 136:8 "PortRcvConstraintErrors";
        counter_select2: u8 = 144:8 "CounterSelect2" as Hex;
        link_integrity_errors: u8 = 152:4 "LocalLinkIntegrityErrors";
        buffer_overruns: u8 = 156:4 "ExcessiveBufferOverrunErrors";
        qp1_dropped: u16 = 160:16 "QP1Dropped";
        vl15_dropped: u16 = 176:16 "VL15Dropped";
        xmit_data: u32 = 192:32 "PortXmitData";
        rcv_data: u32 = 224:32 "PortRcvData";
        xmit_packets: u32 = 256:32 "PortXmitPkts";
        rcv_packets: u32 = 288:32 "PortRcvPkts";
        xmit_wait: u32 = 320:32 "PortXmitWait";
    }
}

record! {
    /// The 64-bit counters. Which are valid depends on the agent's capabilities.
    PortCountersExtended[184] = 0x001d {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        xmit_data: u64 = 64:64 "PortXmitData";
        rcv_data: u64 = 128:64 "PortRcvData";
        xmit_packets: u64 = 192:64 "PortXmitPkts";
        rcv_packets: u64 = 256:64 "PortRcvPkts";
        unicast_xmit_packets: u64 = 320:64 "PortUnicastXmitPkts";
        unicast_rcv_packets: u64 = 384:64 "PortUnicastRcvPkts";
        multicast_xmit_packets: u64 = 448:64 "PortMulticastXmitPkts";
        multicast_rcv_packets: u64 = 512:64 "PortMulticastRcvPkts";
        counter_select2: u32 = 32:32 "CounterSelect2" as Hex;
        symbol_errors: u64 = 576:64 "SymbolErrorCounter";
        link_error_recoveries: u64 = 640:64 "LinkErrorRecoveryCounter";
        link_downed: u64 = 704:64 "LinkDownedCounter";
        rcv_errors: u64 = 768:64 "PortRcvErrors";
        rcv_remote_physical_errors: u64 = 832:64 "PortRcvRemotePhysicalErrors";
        rcv_switch_relay_errors: u64 = 896:64 "PortRcvSwitchRelayErrors";
        xmit_discards: u64 = 960:64 "PortXmitDiscards";
        xmit_constraint_errors: u64 = 1024:64 "PortXmitConstraintErrors";
        rcv_constraint_errors: u64 = 1088:64 "PortRcvConstraintErrors";
        link_integrity_errors: u64 = 1152:64 "LocalLinkIntegrityErrors";
        buffer_overruns: u64 = 1216:64 "ExcessiveBufferOverrunErrors";
        vl15_dropped: u64 = 1280:64 "VL15Dropped";
        xmit_wait: u64 = 1344:64 "PortXmitWait";
        qp1_dropped: u64 = 1408:64 "QP1Dropped";
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

    #[test]
    fn qp1_dropped_is_not_vl15_dropped() {
        let mut bytes = [0; 44];
        bytes[19..24].copy_from_slice(&[0x3c, 0, 7, 0, 9]);
        let counters = PortCounters::decode(&bytes).unwrap();
        assert_eq!((counters.link_integrity_errors(), counters.buffer_overruns()), (3, 12));
        assert_eq!((counters.qp1_dropped(), counters.vl15_dropped()), (7, 9));
    }
}
