//! Mellanox's vendor attribute, which alone tells FDR10 from QDR.

use super::NodeInfo;

record! {
    /// Mellanox extended port info. The modifier is the port. In the speeds, bit 0 is FDR10.
    MlnxExtPortInfo[16] = 0xff90 {
        state_change_enable: u8 = 24:8 "StateChangeEnable" as Hex;
        speed_supported: u8 = 56:8 "LinkSpeedSupported" as Hex;
        speed_enabled: u8 = 88:8 "LinkSpeedEnabled" as Hex;
        speed_active: u8 = 120:8 "LinkSpeedActive" as Hex;
    }
}

impl MlnxExtPortInfo {
    /// Whether this model answers the attribute. No capability bit says so, and other vendors
    /// may give its ID another meaning. The models are those that rdma-core asks.
    pub fn is_offered_by(node: &NodeInfo) -> bool {
        const BULL: u32 = 0x119f;
        match node.device_id() {
            0x1003..=0x101b
            | 0xa2d2
            | 0xc738..=0xc73b
            | 0xc839
            | 0xcb20
            | 0xcf08
            | 0xcf09
            | 0xd2f0 => true,
            0x1b02
            | 0x1b33
            | 0x1b40
            | 0x1b41
            | 0x1b50
            | 0x1b60
            | 0x1b61
            | 0x1b73
            | 0x1b83
            | 0x1b93
            | 0x1b94
            | 0x1ba0
            | 0x1bb4
            | 0x1bb5
            | 0x1bc4..=0x1bc6
            | 0x1bd0..=0x1bd5
            | 0x1bf0 => node.vendor_id() == BULL,
            _ => false,
        }
    }
}
