//! The optional counters of congestion control.

record! {
    /// A switch's discards for congestion, by virtual lane.
    SwPortVlCongestion[36] = 0x0030 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        discards: [u16; 16] = 32:16 "SWPortVLCongestion";
    }
}

record! {
    /// Packets received with a forward or backward congestion notice.
    PortRcvConCtrl[12] = 0x0031 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        forward: u32 = 32:32 "PortPktRcvFECN";
        backward: u32 = 64:32 "PortPktRcvBECN";
    }
}

record! {
    /// Forward congestion notices received, by service level.
    PortSlRcvFecn[68] = 0x0032 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        packets: [u32; 16] = 32:32 "PortSLRcvFECN";
    }
}

record! {
    /// Backward congestion notices received, by service level.
    PortSlRcvBecn[68] = 0x0033 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        packets: [u32; 16] = 32:32 "PortSLRcvBECN";
    }
}

record! {
    /// The time that the port was congested.
    PortXmitConCtrl[8] = 0x0034 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        time: u32 = 32:32 "PortXmitTimeCong";
    }
}

record! {
    /// The time that each data lane was congested.
    PortVlXmitTimeCong[64] = 0x0035 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        time: [u32; 15] = 32:32 "PortVLXmitTimeCong";
    }
}
