//! The subnet management agent's answers to Gets.

use std::time::Duration;

use ibscope_fabric::PortId;
use ibscope_wire::mad::Status;
use ibscope_wire::smp::*;
use ibscope_wire::{Attribute, Guid, Lid};

use super::{Outcome, reply_with};
use crate::Fabric;

/// The entries of each P_Key table.
pub(crate) const PARTITIONS: u16 = 32;
/// The entries of each arbitration table, and the data lanes.
pub(crate) const DATA_VLS: u8 = 8;
const MULTICAST_LIDS: u16 = 1024;

/// The port that a modifier names. On an adapter, 0 means the port at which the request arrived.
pub(super) fn port_named(fabric: &Fabric, entry: PortId, modifier: u32) -> Result<PortId, Status> {
    let node = &fabric.topology[entry.node];
    // Bit 31 only says that the sender knows the extended speeds.
    match u8::try_from(modifier & 0x7fff_ffff) {
        Ok(0) if !node.is_switch() => Ok(entry),
        Ok(number) if number <= node.port_count => Ok(entry.node.port(number)),
        _ => Err(Status::INVALID_FIELD),
    }
}

/// The key under which a written table is stored. An adapter has separate tables for each port, and
/// ignores the port numbers in the modifier.
pub(crate) fn table_key(
    fabric: &Fabric,
    entry: PortId,
    id: u16,
    modifier: u32,
) -> (PortId, u16, u32) {
    let modifier = match id {
        _ if fabric.topology[entry.node].is_switch() => modifier,
        PKeyTable::ID => modifier & 0xffff,
        SlToVlTable::ID => 0,
        VlArbitrationTable::ID => modifier & !0xffff,
        _ => modifier,
    };
    (fabric.topology.agent_port(entry), id, modifier)
}

pub(crate) fn get(
    fabric: &mut Fabric,
    entry: PortId,
    id: u16,
    modifier: u32,
    elapsed: Duration,
) -> Outcome {
    if id == LinearForwardingTable::ID && fabric.hidden_tables.contains(&entry.node) {
        return Err(Status::INVALID_FIELD);
    }
    let node = &fabric.nodes[entry.node.index()];
    if let Some(table) = fabric.written.get(&table_key(fabric, entry, id, modifier)) {
        let mut table = table.clone();
        if id == SwitchInfo::ID {
            SwitchInfo::STATE_CHANGE.set(&mut table, node.state_change.into());
        }
        return Ok(table);
    }
    let known = &fabric.topology[entry.node];
    let port = |modifier| port_named(fabric, entry, modifier).map(|port| fabric.port(port));
    let only_if = |is_valid: bool| if is_valid { Ok(()) } else { Err(Status::INVALID_FIELD) };
    match id {
        NodeDescription::ID => reply_with(
            &NodeDescription::default()
                .with_description(known.description.clone().unwrap_or_default()),
        ),
        NodeInfo::ID => reply_with(
            &node
                .info
                .clone()
                .with_local_port(entry.number)
                .with_port_guid(fabric.port_guid(entry)),
        ),
        PortInfo::ID => {
            let port = port(modifier)?;
            let new = port.violations_per_second * (fabric.uptime + elapsed).as_secs_f64();
            let violations = port.info.p_key_violations().saturating_add(new as u16);
            reply_with(
                &port.info.clone().with_local_port(entry.number).with_p_key_violations(violations),
            )
        }
        PortInfoExtended::ID => {
            port(modifier).and_then(|port| reply_with(&port.fec().info(port.rate().speed, elapsed)))
        }
        MlnxExtPortInfo::ID if MlnxExtPortInfo::is_offered_by(&node.info) => {
            reply_with(&port(modifier)?.vendor_info)
        }
        SmInfo::ID => reply_with(
            fabric
                .port(fabric.topology.agent_port(entry))
                .manager
                .as_deref()
                .ok_or(Status::UNSUPPORTED_ATTRIBUTE)?,
        ),
        GuidInfo::ID => {
            only_if(modifier == 0)?;
            reply_with(&GuidInfo::default().with_guid(std::array::from_fn(|index| {
                if index == 0 { fabric.port_guid(entry) } else { Guid(0) }
            })))
        }
        PKeyTable::ID => {
            only_if(modifier & 0xffff == 0).and(port(modifier >> 16))?;
            reply_with(
                &PKeyTable::default()
                    .with_pkey(std::array::from_fn(|index| if index == 0 { 0xffff } else { 0 })),
            )
        }
        SlToVlTable::ID => {
            port(modifier & 0xff).and(port(modifier >> 8))?;
            reply_with(
                &SlToVlTable::default().with_vl(std::array::from_fn(|sl| sl as u8 % DATA_VLS)),
            )
        }
        VlArbitrationTable::ID => {
            only_if([1, 3].contains(&(modifier >> 16))).and(port(modifier & 0xffff))?;
            let used = |value: fn(u8) -> u8| {
                std::array::from_fn(
                    |index| if (index as u8) < DATA_VLS { value(index as u8) } else { 0 },
                )
            };
            reply_with(
                &VlArbitrationTable::default()
                    .with_vl(used(|index| index))
                    .with_weight(used(|_| 4)),
            )
        }
        SwitchInfo::ID if known.is_switch() => {
            let info = SwitchInfo::default()
                .with_linear_capacity(Lid::MAX_UNICAST.0 + 1)
                .with_linear_top(fabric.routed_top)
                .with_state_change(node.state_change);
            let info = info
                .with_multicast_capacity(MULTICAST_LIDS)
                .with_partition_enforcement_capacity(PARTITIONS);
            reply_with(&info.with_enhanced_port0(known.enhanced_port0.unwrap_or(false)))
        }
        SwitchPortStateTable::ID if known.is_switch() => {
            reply_with(&SwitchPortStateTable::default().with_states(std::array::from_fn(|index| {
                let port = node.ports.get((modifier & 1) as usize * 128 + index);
                port.map_or(0, |port| port.info.state().code())
            })))
        }
        LinearForwardingTable::ID if known.is_switch() => {
            only_if(modifier <= u32::from(Lid::MAX_UNICAST.0) / 64)?;
            reply_with(
                &LinearForwardingTable::default()
                    .with_ports(fabric.block(entry.node, modifier as u16)),
            )
        }
        MulticastForwardingTable::ID if known.is_switch() => {
            only_if(modifier & 0x0fff_ffff < u32::from(MULTICAST_LIDS) / 32)
                .and(port((modifier >> 28) * 16))?;
            reply_with(&MulticastForwardingTable::default())
        }
        _ => Err(Status::UNSUPPORTED_ATTRIBUTE),
    }
}
