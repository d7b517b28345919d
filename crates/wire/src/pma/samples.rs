//! The sampling mechanism's control attribute.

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
        counter_select0: u16 = 304:16 "CounterSelect0" as Hex;
        counter_select1: u16 = 320:16 "CounterSelect1" as Hex;
        counter_select2: u16 = 336:16 "CounterSelect2" as Hex;
        counter_select3: u16 = 352:16 "CounterSelect3" as Hex;
        counter_select4: u16 = 368:16 "CounterSelect4" as Hex;
        counter_select5: u16 = 384:16 "CounterSelect5" as Hex;
        counter_select6: u16 = 400:16 "CounterSelect6" as Hex;
        counter_select7: u16 = 416:16 "CounterSelect7" as Hex;
        counter_select8: u16 = 432:16 "CounterSelect8" as Hex;
        counter_select9: u16 = 448:16 "CounterSelect9" as Hex;
        counter_select10: u16 = 464:16 "CounterSelect10" as Hex;
        counter_select11: u16 = 480:16 "CounterSelect11" as Hex;
        counter_select12: u16 = 496:16 "CounterSelect12" as Hex;
        counter_select13: u16 = 512:16 "CounterSelect13" as Hex;
        counter_select14: u16 = 528:16 "CounterSelect14" as Hex;
        samples_only_option_mask: u64 = 576:64 "SamplesOnlyOptionMask" as Hex;
    }
}
