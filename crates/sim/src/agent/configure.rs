//! The subnet management agent's answers to Sets: enough for a real subnet manager.

use ibscope_fabric::PortId;
use ibscope_wire::mad::Status;
use ibscope_wire::smp::*;
use ibscope_wire::{Attribute, Field, Record};

use super::subnet::{port_named, table_key};
use crate::Fabric;

const SETTINGS: [Field; 16] = [
    PortInfo::M_KEY,
    PortInfo::GID_PREFIX,
    PortInfo::SM_LID,
    PortInfo::M_KEY_LEASE_PERIOD,
    PortInfo::M_KEY_PROTECTION,
    PortInfo::SM_SL,
    PortInfo::VL_HIGH_LIMIT,
    PortInfo::VL_STALL_COUNT,
    PortInfo::HEAD_OF_QUEUE_LIFE,
    PortInfo::INBOUND_ENFORCEMENT,
    PortInfo::OUTBOUND_ENFORCEMENT,
    PortInfo::FILTER_RAW_INBOUND,
    PortInfo::FILTER_RAW_OUTBOUND,
    PortInfo::SUBNET_TIMEOUT,
    PortInfo::LOCAL_PHYSICAL_ERROR_LIMIT,
    PortInfo::OVERRUN_ERROR_LIMIT,
];
/// In these fields, zero means no change.
const OPTIONAL_SETTINGS: [Field; 3] =
    [PortInfo::LINK_DOWN_DEFAULT, PortInfo::NEIGHBOR_MTU, PortInfo::OPERATIONAL_VLS];
/// In the first field of each pair, zero means no change, and all ones means every value that the
/// second field supports.
const ENABLED: [(Field, Field); 4] = [
    (PortInfo::WIDTH_ENABLED, PortInfo::WIDTH_SUPPORTED),
    (PortInfo::SPEED_ENABLED, PortInfo::SPEED_SUPPORTED),
    (PortInfo::SPEED_EXT_ENABLED, PortInfo::SPEED_EXT_SUPPORTED),
    (PortInfo::SPEED_EXT2_ENABLED, PortInfo::SPEED_EXT2_SUPPORTED),
];

pub(super) fn set(
    fabric: &mut Fabric,
    entry: PortId,
    id: u16,
    modifier: u32,
    data: &[u8],
) -> Result<(), Status> {
    if fabric.read_only.contains(&entry.node) {
        return Err(Status::INVALID_FIELD);
    }
    let mut table = data.to_vec();
    match id {
        PortInfo::ID => {
            let wanted = PortInfo::decode(data).map_err(|_| Status::INVALID_FIELD)?;
            return set_port(fabric, port_named(fabric, entry, modifier)?, &wanted);
        }
        MlnxExtPortInfo::ID => {
            let port = fabric.port_mut(port_named(fabric, entry, modifier)?);
            port.vendor_info = port
                .vendor_info
                .clone()
                .with_speed_enabled(MlnxExtPortInfo::SPEED_ENABLED.get(data) as u8);
            return Ok(());
        }
        // Writing a one clears it.
        SwitchInfo::ID => {
            fabric.node_mut(entry.node).state_change &= SwitchInfo::STATE_CHANGE.get(data) == 0;
        }
        GuidInfo::ID => GuidInfo::GUID.element(0).set(&mut table, fabric.port_guid(entry).0),
        PKeyTable::ID
        | SlToVlTable::ID
        | VlArbitrationTable::ID
        | LinearForwardingTable::ID
        | MulticastForwardingTable::ID => {}
        _ => return Err(Status::UNSUPPORTED_ATTRIBUTE),
    }
    fabric.written.insert(table_key(fabric, entry, id, modifier), table);
    Ok(())
}

fn set_port(fabric: &mut Fabric, port: PortId, wanted: &PortInfo) -> Result<(), Status> {
    let state = fabric.port(port).info.state();
    match (wanted.state(), state) {
        (PortState::NoChange, _) | (PortState::Down, PortState::Down) => {}
        // The link trains again at once.
        (PortState::Down, _) => fabric.both_ends(port).for_each(|end| {
            fabric.edit(end, |info| info.with_state(PortState::Init));
            fabric.flag_state_change(end);
        }),
        (PortState::Armed, PortState::Init | PortState::Armed)
        | (PortState::Active, PortState::Armed | PortState::Active) => {
            fabric.edit(port, |info| info.with_state(wanted.state()));
        }
        _ => return Err(Status::INVALID_FIELD),
    }
    match wanted.physical_state() {
        PhysicalState::Disabled if port.number != 0 => fabric.disable(port),
        PhysicalState::Polling if fabric.is_disabled(port) => fabric.enable(port),
        _ => {}
    }
    if fabric.topology.agent_port(port) == port {
        fabric.give_lid(port, wanted.lid(), wanted.lmc());
    }
    let info = fabric.port_mut(port).info.as_bytes_mut();
    let wanted = wanted.as_bytes();
    let optional = OPTIONAL_SETTINGS
        .iter()
        .chain(ENABLED.iter().map(|(enabled, _)| enabled))
        .filter(|field| field.get(wanted) != 0);
    SETTINGS.iter().chain(optional).for_each(|field| field.set(info, field.get(wanted)));
    for (enabled, supported) in
        ENABLED.into_iter().filter(|(enabled, _)| enabled.get(wanted) == enabled.ceiling())
    {
        enabled.set(info, supported.get(info));
    }
    Ok(())
}
