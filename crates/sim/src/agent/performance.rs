//! The performance management agent.

use std::time::Duration;

use ibscope_fabric::PortId;
use ibscope_wire::mad::{ClassPortInfo, MadHeader, Method, Status};
use ibscope_wire::pma::{
    ALL_PORTS, PORT_SELECT, PmaCapabilities, PortCounters, PortCountersExtended, PortSamplesControl,
};
use ibscope_wire::{Attribute, Counter, Field, Lid, Record};

use super::{Outcome, give};
use crate::Fabric;
use crate::counters::{BYTES_PER_TICK, Bank};

pub(super) fn redirection(lid: Lid, qp: u32) -> Vec<u8> {
    ClassPortInfo::default()
        .with_redirect_lid(lid)
        .with_redirect_qp(qp)
        .with_redirect_qkey(0x8001_0000)
        .as_bytes()
        .to_vec()
}

pub(super) fn answer(
    fabric: &mut Fabric,
    entry: PortId,
    header: &MadHeader,
    data: &[u8],
    elapsed: Duration,
) -> Outcome {
    let uptime = fabric.uptime + elapsed;
    let node = &mut fabric.nodes[entry.node.index()];
    let (offered, number) = (node.offered, PORT_SELECT.get(data) as u8);
    let selected = match number {
        ALL_PORTS if offered.has(PmaCapabilities::ALL_PORT_SELECT) => Some(&mut node.ports[..]),
        _ => node
            .ports
            .get_mut(usize::from(number)..=usize::from(number))
            .filter(|_| entry.number == 0 || number == entry.number),
    };
    let ports = selected.ok_or(Status::INVALID_FIELD);

    type FieldOf = fn(Counter, PmaCapabilities) -> Option<&'static Field>;
    let (bank, [select, select2], select_of, field_of): (_, _, fn(Counter) -> u64, FieldOf) =
        match (header.method(), header.attribute_id()) {
            (Method::Get, ClassPortInfo::ID) => {
                let info = ClassPortInfo::default()
                    .with_base_version(1)
                    .with_class_version(1)
                    .with_response_time(18);
                return give(
                    &info
                        .with_capabilities(offered.0 as u16)
                        .with_capabilities2((offered.0 >> 16) as u32),
                );
            }
            (Method::Get, PortSamplesControl::ID) => {
                return ports.and(give(
                    &PortSamplesControl::default()
                        .with_port_select(number)
                        .with_tick(BYTES_PER_TICK as u8 - 1),
                ));
            }
            (Method::Get | Method::Set, PortCounters::ID) => (
                Bank::Narrow,
                [PortCounters::COUNTER_SELECT, PortCounters::COUNTER_SELECT2],
                Counter::narrow_select,
                Counter::narrow_field,
            ),
            (Method::Get | Method::Set, PortCountersExtended::ID) if offered.has_extended() => (
                Bank::Wide,
                [PortCountersExtended::COUNTER_SELECT, PortCountersExtended::COUNTER_SELECT2],
                Counter::wide_select,
                Counter::wide_field,
            ),
            _ => return Err(Status::UNSUPPORTED_ATTRIBUTE),
        };
    let ports = ports?;
    if header.method() == Method::Set {
        let selected = select.get(data) | select2.get(data) << 16;
        ports.iter_mut().for_each(|port| {
            port.counters.clear(bank, uptime, |counter| selected & select_of(counter) != 0)
        });
    }
    let mut reply = vec![0; data.len()];
    for field in [PORT_SELECT, select, select2] {
        field.set(&mut reply, field.get(data));
    }
    for (counter, count) in ports.iter().flat_map(|port| port.counters.read(bank, uptime)) {
        if let Some(field) = field_of(counter, offered) {
            let sum = field.get(&reply).saturating_add(count);
            field.set(&mut reply, sum.min(field.ceiling()));
        }
    }
    Ok(reply)
}
