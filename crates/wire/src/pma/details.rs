//! Optional counters that break errors, discards and traffic down by cause, lane or service level.

record! {
    /// Why received packets were counted as errors.
    PortRcvErrorDetails[16] = 0x0015 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        local_physical_errors: u16 = 32:16 "PortLocalPhysicalErrors";
        malformed_packets: u16 = 48:16 "PortMalformedPktErrors";
        buffer_overruns: u16 = 64:16 "PortBufferOverrunErrors";
        dlid_mapping_errors: u16 = 80:16 "PortDLIDMappingErrors";
        vl_mapping_errors: u16 = 96:16 "PortVLMappingErrors";
        looping_errors: u16 = 112:16 "PortLoopingErrors";
    }
}

record! {
    /// Why outgoing packets were discarded.
    PortXmitDiscardDetails[12] = 0x0016 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        inactive: u16 = 32:16 "PortInactiveDiscards";
        neighbor_mtu: u16 = 48:16 "PortNeighborMTUDiscards";
        switch_lifetime: u16 = 64:16 "PortSwLifetimeLimitDiscards";
        head_of_queue_lifetime: u16 = 80:16 "PortSwHOQLifetimeLimitDiscards";
    }
}

record! {
    /// Received traffic that has the opcode chosen in PortSamplesControl.
    PortOpRcvCounters[12] = 0x0017 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        packets: u32 = 32:32 "PortOpRcvPkts";
        data: u32 = 64:32 "PortOpRcvData";
    }
}

record! {
    /// Flow control packets.
    PortFlowCtlCounters[12] = 0x0018 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        xmit_packets: u32 = 32:32 "PortXmitFlowPkts";
        rcv_packets: u32 = 64:32 "PortRcvFlowPkts";
    }
}

record! {
    /// Packets that have the chosen opcode, by virtual lane.
    PortVlOpPackets[36] = 0x0019 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        packets: [u16; 16] = 32:16 "PortVLOpPackets";
    }
}

record! {
    /// Data that has the chosen opcode, by virtual lane.
    PortVlOpData[68] = 0x001a {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        data: [u32; 16] = 32:32 "PortVLOpData";
    }
}

record! {
    /// Flow control updates that were missed, by virtual lane.
    PortVlXmitFlowCtlUpdateErrors[8] = 0x001b {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        errors: [u8; 16] = 32:2 "PortVLXmitFlowCtlUpdateErrors";
    }
}

record! {
    /// Ticks spent waiting to send, by virtual lane.
    PortVlXmitWaitCounters[36] = 0x001c {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        ticks: [u16; 16] = 32:16 "PortVLXmitWait";
    }
}

record! {
    /// Words sent, by service level.
    PortXmitDataSl[68] = 0x0036 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        data: [u32; 16] = 32:32 "XmtDataSL";
    }
}

record! {
    /// Words received, by service level.
    PortRcvDataSl[68] = 0x0037 {
        port_select: u8 = 8:8 "PortSelect";
        counter_select: u16 = 16:16 "CounterSelect" as Hex;
        data: [u32; 16] = 32:32 "RcvDataSL";
    }
}
