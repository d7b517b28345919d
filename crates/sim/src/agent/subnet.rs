//! The subnet management agent.

use ibscope_fabric::PortId;
use ibscope_wire::mad::{MadHeader, Method, Status};
use ibscope_wire::smp::{
    LinearForwardingTable, MlnxExtPortInfo, NodeDescription, NodeInfo, PortInfo, SmInfo, SwitchInfo,
};
use ibscope_wire::{Attribute, Lid};

use super::{Outcome, give};
use crate::Fabric;

const NO_ROUTE: u8 = 255;

pub(super) fn answer(fabric: &mut Fabric, entry: PortId, header: &MadHeader) -> Outcome {
    if header.method() != Method::Get {
        return Err(Status::UNSUPPORTED_METHOD);
    }
    let (node, known) = (&fabric.nodes[entry.node.index()], &fabric.topology[entry.node]);
    let port = || {
        // Bit 31 only says that the asker knows the extended speeds.
        let number = match header.modifier() & 0x7fff_ffff {
            0 if !known.is_switch() => entry.number.into(),
            number => number as usize,
        };
        node.ports.get(number).ok_or(Status::INVALID_FIELD)
    };
    match header.attribute_id() {
        NodeDescription::ID => give(
            &NodeDescription::default().with_text(known.description.clone().unwrap_or_default()),
        ),
        NodeInfo::ID => give(
            &node
                .info
                .clone()
                .with_local_port(entry.number)
                .with_port_guid(fabric.port_guid(entry)),
        ),
        PortInfo::ID => give(&port()?.info.clone().with_local_port(entry.number)),
        MlnxExtPortInfo::ID if MlnxExtPortInfo::is_offered_by(&node.info) => {
            give(&port()?.vendor_info)
        }
        SmInfo::ID => give(
            fabric
                .port(fabric.topology.agent_port(entry))
                .manager
                .as_ref()
                .ok_or(Status::UNSUPPORTED_ATTRIBUTE)?,
        ),
        SwitchInfo::ID if known.is_switch() => {
            let info = SwitchInfo::default()
                .with_linear_capacity(Lid::MAX_UNICAST.0 + 1)
                .with_linear_top(fabric.top_lid);
            give(&info.with_enhanced_port0(known.enhanced_port0.unwrap_or(false)))
        }
        LinearForwardingTable::ID if known.is_switch() => {
            let first =
                header.modifier().checked_mul(64).and_then(|first| u16::try_from(first).ok());
            let first =
                first.filter(|&first| first <= Lid::MAX_UNICAST.0).ok_or(Status::INVALID_FIELD)?;
            let exit =
                |offset| fabric.exit(entry.node, Lid(first + offset as u16)).unwrap_or(NO_ROUTE);
            give(&LinearForwardingTable::default().with_ports(std::array::from_fn(exit)))
        }
        _ => Err(Status::UNSUPPORTED_ATTRIBUTE),
    }
}
