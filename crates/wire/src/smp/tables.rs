//! Tables that are read a block at a time.

record! {
    /// A switch's exit ports for 64 LIDs. The modifier is the first LID divided by 64.
    LinearForwardingTable[64] = 0x0019 {
        /// 255 means no route.
        ports: [u8; 64] = 0:512 "LinearForwTbl";
    }
}
