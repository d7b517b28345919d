//! The sampling mechanism.

record! {
    /// The sampling set-up of a port. Its tick is also the unit of PortXmitWait.
    PortSamplesControl[80] = 0x0010 {
        opcode: u8 = 0:8 "OpCode" as Hex;
        port_select: u8 = 8:8 "PortSelect";
        /// One less than the length of a tick, in symbol times.
        tick: u8 = 16:8 "Tick" as Hex;
        counter_width: u8 = 29:3 "CounterWidth";
        counter_mask0: u8 = 34:3 "CounterMask0" as Hex;
        counter_masks1to9: u32 = 37:27 "CounterMasks1to9" as Hex;
        counter_masks10to14: u16 = 65:15 "CounterMasks10to14" as Hex;
        sample_mechanisms: u8 = 80:8 "SampleMechanisms";
        sample_status: u8 = 94:2 "SampleStatus";
        option_mask: u64 = 96:64 "OptionMask" as Hex;
        vendor_mask: u64 = 160:64 "VendorMask" as Hex;
        sample_start: u32 = 224:32 "SampleStart";
        sample_interval: u32 = 256:32 "SampleInterval";
        tag: u16 = 288:16 "Tag" as Hex;
        counter_select: [u16; 15] = 304:16 "CounterSelect" as Hex;
        samples_only_option_mask: u64 = 576:64 "SamplesOnlyOptionMask" as Hex;
    }
}

record! {
    /// The outcome of the last sample.
    PortSamplesResult[64] = 0x0011 {
        tag: u16 = 0:16 "Tag" as Hex;
        sample_status: u8 = 30:2 "SampleStatus" as Hex;
        counter: [u32; 15] = 32:32 "Counter";
    }
}
