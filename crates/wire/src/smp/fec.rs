//! Forward error correction (FEC): its modes, and the attribute that reports them.

codes! {
    /// The error correction that a link runs. Vendors use further codes.
    FecMode(u16) {
        None = 0 "none",
        FireCode = 1 "Fire-code",
        Rs528 = 2 "RS(528,514)",
        Rs271 = 3 "RS(271,257)",
        Rs544 = 4 "RS(544,514)",
    }
}

impl FecMode {
    /// The bits in one block, if the mode has blocks and is known.
    pub const fn block_bits(self) -> Option<u16> {
        match self {
            Self::FireCode => Some(2112),
            Self::Rs528 => Some(5280),
            Self::Rs271 => Some(2710),
            Self::Rs544 => Some(5440),
            Self::None | Self::Unknown(_) => None,
        }
    }

    /// For a Reed-Solomon mode, how many ten-bit symbols of a block it can correct.
    pub const fn correctable_symbols(self) -> Option<u8> {
        match self {
            Self::Rs528 | Self::Rs271 => Some(7),
            Self::Rs544 => Some(15),
            _ => None,
        }
    }
}

flags! {
    /// A set of modes: bit *m* stands for mode *m*.
    FecModes(u16) {
        NONE = 0 "none",
        FIRE_CODE = 1 "Fire-code",
        RS528 = 2 "RS(528,514)",
        RS271 = 3 "RS(271,257)",
        RS544 = 4 "RS(544,514)",
    }
}

record! {
    /// A port's error correction. The modifier is the port. An agent offers it only if PortInfo
    /// has `IsPortInfoExtendedSupported`.
    PortInfoExtended[24] = 0x0033 {
        /// Bit 0 says that the other fields are valid.
        capabilities: u32 = 0:32 "CapMask" as Hex;
        mode_active: FecMode = 32:16 "FECModeActive";
        fdr_supported: FecModes = 48:16 "FDRFECModeSupported";
        fdr_enabled: FecModes = 64:16 "FDRFECModeEnabled";
        edr_supported: FecModes = 80:16 "EDRFECModeSupported";
        edr_enabled: FecModes = 96:16 "EDRFECModeEnabled";
        hdr_supported: FecModes = 112:16 "HDRFECModeSupported";
        hdr_enabled: FecModes = 128:16 "HDRFECModeEnabled";
        ndr_supported: FecModes = 144:16 "NDRFECModeSupported";
        ndr_enabled: FecModes = 160:16 "NDRFECModeEnabled";
    }
}

impl PortInfoExtended {
    /// The mode in use, if the port reports one.
    pub fn mode(&self) -> Option<FecMode> {
        (self.capabilities() & 1 != 0).then(|| self.mode_active())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

    /// libibmad reads the last four from bits 96, 144, 128 and 176.
    #[test]
    fn the_masks_follow_each_other_from_bit_48() {
        let bytes = [0, 0, 0, 1, 0, 14, 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8, 0, 9];
        let info = PortInfoExtended::decode(&bytes).unwrap();
        let masks = [
            info.edr_enabled(),
            info.hdr_supported(),
            info.hdr_enabled(),
            info.ndr_supported(),
            info.ndr_enabled(),
        ];
        assert_eq!(masks.map(|mask| mask.0), [4, 5, 6, 7, 8]);
        assert_eq!(info.mode().unwrap().to_string(), "unknown(14)");
        assert_eq!(
            PortInfoExtended::HDR_ENABLED.value(&bytes).to_string(),
            "0x0006 (Fire-code, RS(528,514))"
        );
        assert_eq!(info.with_capabilities(0).mode(), None);
    }
}
