//! The sections PORTS and PORT_HIERARCHY_INFO.

use ibscope_fabric::Port;
use ibscope_fabric::file::FileError;
use ibscope_wire::smp::{FecMode, MlnxExtPortInfo, PortInfo, PortInfoExtended};
use ibscope_wire::vendor::{OperationInfo, PhyMode};
use ibscope_wire::{Field, Lid, Speed, SpeedField};

use super::builder::Builder;
use super::row::{Row, excerpt};

/// The M_Key is left out on purpose. The speeds need more than a copy.
const PORT_INFO: [(&str, Field); 37] = [
    ("GIDPrfx", PortInfo::GID_PREFIX),
    ("LID", PortInfo::LID),
    ("MSMLID", PortInfo::SM_LID),
    ("CapMsk", PortInfo::CAPABILITIES),
    ("CapMsk2", PortInfo::CAPABILITIES2),
    ("DiagCode", PortInfo::DIAGNOSTIC_CODE),
    ("M_KeyLeasePeriod", PortInfo::M_KEY_LEASE_PERIOD),
    ("MKeyProtBits", PortInfo::M_KEY_PROTECTION),
    ("LocalPortNum", PortInfo::LOCAL_PORT),
    ("LinkWidthEn", PortInfo::WIDTH_ENABLED),
    ("LinkWidthSup", PortInfo::WIDTH_SUPPORTED),
    ("LinkWidthActv", PortInfo::WIDTH_ACTIVE),
    ("PortState", PortInfo::STATE),
    ("PortPhyState", PortInfo::PHYSICAL_STATE),
    ("LinkDownDefState", PortInfo::LINK_DOWN_DEFAULT),
    ("LMC", PortInfo::LMC),
    ("NMTU", PortInfo::NEIGHBOR_MTU),
    ("MTUCap", PortInfo::MTU_CAPACITY),
    ("MSMSL", PortInfo::SM_SL),
    ("VLCap", PortInfo::VL_CAPACITY),
    ("OpVLs", PortInfo::OPERATIONAL_VLS),
    ("VLHighLimit", PortInfo::VL_HIGH_LIMIT),
    ("VLArbHighCap", PortInfo::VL_ARBITRATION_HIGH_CAPACITY),
    ("VLArbLowCap", PortInfo::VL_ARBITRATION_LOW_CAPACITY),
    ("VLStallCnt", PortInfo::VL_STALL_COUNT),
    ("HoQLife", PortInfo::HEAD_OF_QUEUE_LIFE),
    ("PartEnfInb", PortInfo::INBOUND_ENFORCEMENT),
    ("PartEnfOutb", PortInfo::OUTBOUND_ENFORCEMENT),
    ("MKeyViolations", PortInfo::M_KEY_VIOLATIONS),
    ("PKeyViolations", PortInfo::P_KEY_VIOLATIONS),
    ("QKeyViolations", PortInfo::Q_KEY_VIOLATIONS),
    ("GUIDCap", PortInfo::GUID_CAPACITY),
    ("SubnTmo", PortInfo::SUBNET_TIMEOUT),
    ("RespTimeValue", PortInfo::RESPONSE_TIME),
    ("LocalPhyError", PortInfo::LOCAL_PHYSICAL_ERROR_LIMIT),
    ("OverrunErrs", PortInfo::OVERRUN_ERROR_LIMIT),
    ("LinkRoundTripLatency", PortInfo::ROUND_TRIP),
];

/// A speed column, which packs four masks into one number.
#[derive(Clone, Copy)]
struct Speeds {
    base: u8,
    ext: u8,
    mellanox: u8,
    ext2: u8,
}

impl Speeds {
    fn read(row: &Row<'_>, column: &'static str) -> Result<Self, FileError> {
        let [base, ext, mellanox, ext2] = row.number::<u32>(column)?.unwrap_or(0).to_le_bytes();
        Ok(Self { base, ext, mellanox, ext2 })
    }

    /// The speed in use. An NDR port may also show the bit of QDR, so the newer mask wins.
    fn active(self) -> Option<Speed> {
        let masks = [
            (SpeedField::Ext2, self.ext2),
            (SpeedField::Ext, self.ext),
            (SpeedField::Mellanox, self.mellanox),
            (SpeedField::Base, self.base),
        ];
        let (field, code) = masks.into_iter().find(|&(_, code)| code != 0)?;
        Some(Speed::from_code(field, code))
    }
}

pub(super) fn read_port(builder: &mut Builder, row: &Row<'_>) -> Result<(), FileError> {
    let id = builder.port(row)?;
    if !builder.listed_ports.insert(id) {
        let guid = builder.snapshot[id.node].guid;
        return Err(row.error(format!("port {} of node {guid} is listed twice", id.number)));
    }
    let port = &mut builder.snapshot[id];
    port.guid = row.guid("PortGUID")?;
    port.lid = row.number("LID")?.map(Lid).filter(|lid| lid.is_unicast());
    port.lmc = row.number("LMC")?;

    let active = Speeds::read(row, "LinkSpeedActv")?;
    let supported = Speeds::read(row, "LinkSpeedSup")?;
    let enabled = Speeds::read(row, "LinkSpeedEn")?;
    let info = (row.record::<PortInfo>(&PORT_INFO)?)
        .with_speed_active(active.base)
        .with_speed_ext_active(active.ext)
        .with_speed_ext2_active(active.ext2)
        .with_speed_supported(supported.base)
        .with_speed_ext_supported(supported.ext)
        .with_speed_ext2_supported(supported.ext2)
        .with_speed_enabled(enabled.base)
        .with_speed_ext_enabled(enabled.ext)
        .with_speed_ext2_enabled(enabled.ext2);
    port.vendor_info = (supported.mellanox != 0).then(|| {
        MlnxExtPortInfo::default()
            .with_speed_active(active.mellanox)
            .with_speed_supported(supported.mellanox)
            .with_speed_enabled(enabled.mellanox)
    });

    // A PortInfo without its states would describe a port that is down.
    let has_states = row.text("PortState").is_some() && row.text("PortPhyState").is_some();
    if id.number != 0 && (info.is_up() || !has_states) {
        port.width = Some(info.width_active()).filter(|width| width.code() != 0);
        port.speed = active.active();
        row.number("FECActv")?.into_iter().for_each(|code| set_fec_mode(port, code));
    }
    port.info = has_states.then_some(info);
    Ok(())
}

/// Codes up to 4 are the standard codes. Two of the vendor's modes have a name in the registers.
fn set_fec_mode(port: &mut Port, code: u16) {
    let vendor_mode = match code {
        13 => Some(PhyMode::Rs544Plr),
        14 => Some(PhyMode::Rs271Plr),
        255 => return,
        _ => None,
    };
    let mode = vendor_mode.and_then(PhyMode::nearest_standard).unwrap_or(FecMode::from_code(code));
    port.fec_info = Some(PortInfoExtended::default().with_capabilities(1).with_mode_active(mode));
    if let Some(mode) = vendor_mode {
        port.phy.get_or_insert_default().operation = Some(OperationInfo::default().with_mode(mode));
    }
}

pub(super) fn read_label(builder: &mut Builder, row: &Row<'_>) -> Result<(), FileError> {
    if let Some(label) = row.text("Label") {
        let id = builder.port(row)?;
        builder.snapshot[id].label = Some(excerpt(label).into());
    }
    Ok(())
}
