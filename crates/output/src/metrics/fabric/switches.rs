//! The sensors of switches, under the names of the ibswinfo collector of treydock/infiniband_exporter.

use std::collections::HashSet;
use std::io::{self, Write};

use ibscope_fabric::{Inventory, PowerSupply};

use super::name;
use super::series::Ports;
use crate::metrics::family;
use crate::text::or;

/// A metric's name, its help, and the status of a supply.
type Status = (&'static str, &'static str, fn(&PowerSupply) -> Option<&str>);

const STATUSES: [Status; 3] = [
    ("status", "Whether the slot has a supply.", |supply| supply.present.map(word)),
    ("dc_power_status", "The state of the supply's DC output.", |supply| {
        supply.dc_state.as_deref()
    }),
    ("fan_status", "The state of the supply's fan.", |supply| supply.fan_state.as_deref()),
];

fn word(is_good: bool) -> &'static str {
    if is_good { PowerSupply::GOOD } else { PowerSupply::BAD }
}

/// Unknown if the switch has no fans, or has given neither their alarms nor their speeds.
fn are_fans_good(inventory: &Inventory) -> Option<bool> {
    let fans = inventory.fans.as_deref()?;
    let is_known = fans.iter().any(|fan| fan.too_slow.is_some() || fan.rpm > Some(0));
    let is_too_fast = fans.iter().any(|fan| fan.too_fast == Some(true));
    is_known.then(|| !is_too_fast && inventory.failed_fans().next().is_none())
}

pub(super) fn write(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    // Each chip of a Q3400 has its own temperature, and the first chip has the rest of the switch.
    let Ports { snapshot, planes, .. } = ports;
    let mut listed = HashSet::new();
    let first_chips =
        ports.by_guid().filter(|(it, _)| listed.insert(planes.first_chip(it.id.node)));
    let all: Vec<_> = first_chips
        .filter_map(|(first, _)| Some((first, planes.inventory(snapshot, first.id.node)?)))
        .collect();
    let switches = || all.iter().map(|(first, it)| (first.guid_label(), first.node, &**it));
    let hardware = switches().map(|(labels, node, inventory)| {
        let firmware = node.firmware.as_deref();
        let labels = (labels.and("firmware_version", or(firmware.and_then(|it| it.version()), "")))
            .and("part_number", or(inventory.part_number.as_ref(), ""))
            .and("psid", or(firmware.and_then(|it| it.board()), ""))
            .and("serial_number", or(inventory.serial.as_ref(), ""));
        (labels.and("switch", name(node)), 1)
    });
    family(
        out,
        "infiniband_switch_hardware_info",
        "The switch's model, serial number and firmware.",
        hardware,
    )?;
    let uptimes = switches().filter_map(|(labels, node, _)| {
        Some((labels, node.firmware.as_ref()?.uptime())).filter(|&(_, seconds)| seconds > 0)
    });
    family(out, "infiniband_switch_uptime_seconds", "The time since the switch started.", uptimes)?;
    let temperatures = ports
        .by_guid()
        .filter_map(|(chip, _)| Some((chip.guid_label(), chip.node.inventory.as_ref()?.celsius?)));
    family(
        out,
        "infiniband_switch_temperature_celsius",
        "The temperature of the switch's chip.",
        temperatures,
    )?;

    let states = switches()
        .filter_map(|(labels, _, it)| Some((labels.and("status", word(are_fans_good(it)?)), 1)));
    family(
        out,
        "infiniband_switch_fan_status_info",
        "Whether all fans are within their limits.",
        states,
    )?;
    let speeds = switches().flat_map(|(labels, _, it)| {
        it.fans
            .iter()
            .flatten()
            .filter_map(move |fan| Some((labels.and("fan", fan.index), fan.rpm?)))
    });
    family(out, "infiniband_switch_fan_rpm", "The speed of a fan.", speeds)?;

    let supplies = || {
        switches().flat_map(|(labels, _, it)| {
            it.supplies
                .iter()
                .flatten()
                .map(move |supply| (labels.and("psu", supply.index), supply))
        })
    };
    for (metric, help, status) in STATUSES {
        let samples = supplies()
            .filter_map(|(labels, supply)| Some((labels.and("status", status(supply)?), 1)));
        family(out, &format!("infiniband_switch_power_supply_{metric}_info"), help, samples)?;
    }
    let watts = supplies().filter_map(|(labels, supply)| Some((labels, supply.watts?)));
    family(out, "infiniband_switch_power_supply_watts", "The power that a supply gives.", watts)
}
