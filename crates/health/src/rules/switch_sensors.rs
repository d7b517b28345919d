//! `switch-hot`, `supply-failed` and `fan-failed`: what a switch's own sensors say.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use ibscope_fabric::{Fan, Inventory, Node, NodeId, PowerSupply, ReadError, printable};
use ibscope_wire::vendor::Page;

use crate::context::Context;
use crate::draft::{About, Draft};
use crate::unchecked::registers::unanswered;
use crate::words::count;
use crate::{Code, Severity, Unchecked};

/// The limits of Quantum and Quantum-2 chips, for a source that gives none.
const ALARM_CELSIUS: f64 = 105.0;
const WARNING_CELSIUS: f64 = 95.0;

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    let mut reported = HashSet::new();
    for (id, inventory) in switches(context) {
        let Some(inventory) = inventory.as_deref() else { continue };
        let node = &context.snapshot[id];
        // Each chip of a chassis reports the same fans and supplies.
        let chassis = (
            node.system_guid.filter(|guid| guid.0 != 0).unwrap_or(node.guid),
            inventory.serial.clone(),
        );
        let shared = [supplies(node, inventory), fans(node, inventory)].into_iter().flatten();
        let shared = shared
            .filter(|draft| reported.insert((chassis.clone(), draft.finding.message.clone())));
        let chips = context.planes.chips(id).iter().map(|&chip| &context.snapshot[chip]);
        let temperatures = chips.filter_map(|chip| {
            Some(format!("{} is at {:.0} °C", chip.chip_name(), chip.inventory.as_ref()?.celsius?))
        });
        let heat = heat(node, inventory).map(|draft| draft.evidence(temperatures));
        for draft in heat.into_iter().chain(shared) {
            drafts
                .push(draft.place([context.whole_name(id.port(0))]).evidence(identity(inventory)));
        }
    }
    drafts
}

/// The switches in scope. The chips of a Q3400 are one switch.
fn switches<'a>(context: &Context<'a>) -> Vec<(NodeId, Option<Cow<'a, Inventory>>)> {
    let Context { snapshot, planes, scope, .. } = context;
    let switches = planes.switches_in(snapshot, scope);
    switches.into_iter().map(|id| (id, planes.inventory(snapshot, id))).collect()
}

fn identity(inventory: &Inventory) -> Option<String> {
    let serial = printable(inventory.serial.as_deref()?);
    let model = printable(inventory.part_number.as_deref().unwrap_or("unknown"));
    Some(format!("the switch is model {model}, serial {serial}"))
}

fn heat(node: &Node, inventory: &Inventory) -> Option<Draft> {
    let celsius = inventory.celsius?;
    let alarm = inventory.alarm_celsius.unwrap_or(ALARM_CELSIUS);
    let warning = inventory.warning_celsius.unwrap_or(WARNING_CELSIUS).min(alarm);
    if celsius < warning {
        return None;
    }
    let severity = if celsius >= alarm { Severity::Error } else { Severity::Warning };
    let message = format!("the switch's chip is at {celsius:.0} °C; its alarm is at {alarm:.0} °C");
    let draft = Draft::new(About::node(node), Code::SwitchHot, severity, message).weight(celsius);
    Some(draft.action("Check the switch's cooling now: its fans or coolant, the direction of its airflow, and the temperature of the rack. A switch that overheats shuts down."))
}

fn supplies(node: &Node, inventory: &Inventory) -> Option<Draft> {
    let failed = inventory.failed_supplies();
    let faults: Vec<_> = failed
        .filter_map(|it| Some(format!("power supply {} {}", it.index, it.fault()?)))
        .collect();
    if faults.is_empty() {
        return None;
    }
    let lines = inventory.supplies.iter().flatten().map(|supply| {
        let state = supply.fault().unwrap_or("is good");
        let watts = supply.watts.map(|watts| format!(", {watts} W")).unwrap_or_default();
        let serial = supply.serial.as_deref().map(|it| format!(", serial {}", printable(it)));
        format!("supply {} {state}{watts}{}", supply.index, serial.unwrap_or_default())
    });
    let draft =
        Draft::new(About::node(node), Code::SupplyFailed, Severity::Warning, faults.join(", and "));
    Some(draft.evidence(lines).action("Check the supply's power cord and its outlet, then reseat or replace the supply. Until then, the switch has no spare supply."))
}

fn fans(node: &Node, inventory: &Inventory) -> Option<Draft> {
    let all = inventory.fans.as_deref().unwrap_or_default();
    let too_fast = all.iter().filter(|fan| fan.too_fast == Some(true));
    let failed: BTreeMap<u8, &Fan> =
        inventory.failed_fans().chain(too_fast).map(|fan| (fan.index, fan)).collect();
    if failed.is_empty() {
        return None;
    }
    // One line for each kind of failure, so that the model and the serial number stay in view.
    let mut kinds = BTreeMap::<[&str; 2], Vec<String>>::new();
    for fan in failed.values() {
        let verbs = match (fan.rpm, fan.too_fast) {
            (Some(0), _) => ["stands still", "stand still"],
            (_, Some(true)) => ["is too fast", "are too fast"],
            _ => ["is too slow", "are too slow"],
        };
        let speed = fan.rpm.filter(|&rpm| rpm > 0).map(|rpm| format!(" ({rpm} rpm)"));
        kinds.entry(verbs).or_default().push(format!("{}{}", fan.index, speed.unwrap_or_default()));
    }
    let lines = kinds.into_iter().map(|([one, many], fans)| match &fans[..] {
        [fan] => format!("fan {fan} {one}"),
        fans => format!("fans {} {many}", fans.join(", ")),
    });
    let verb = if failed.len() == 1 { "has" } else { "have" };
    let message =
        format!("{} of the switch's {} {verb} failed", failed.len(), count(all.len(), "fan"));
    let draft = Draft::new(About::node(node), Code::FanFailed, Severity::Warning, message);
    Some(draft.evidence(lines).action("Reseat or replace the fan module; its LED shows which one it is. Watch the temperature with ibscope switches."))
}

/// The sensors that switches refused or did not give.
pub(crate) fn unchecked(context: &Context<'_>) -> Vec<Unchecked> {
    let mut refused = BTreeMap::<&str, (usize, ReadError)>::new();
    let mut without_sensors = BTreeMap::<&str, usize>::new();
    let mut unknown_supplies = 0;
    for (id, inventory) in switches(context) {
        let inventory = inventory.as_deref();
        let was_asked =
            |it: &&Inventory| it.fans.is_some() || it.supplies.is_some() || !it.unread.is_empty();
        let Some(inventory) = inventory.filter(was_asked) else {
            let what = match inventory.and_then(|it| it.celsius) {
                Some(_) => "fans and supplies",
                None => "temperature, fans and supplies",
            };
            // A switch that did not answer is listed with the other silent devices.
            if unanswered(&context.snapshot[id]).is_none() {
                *without_sensors.entry(what).or_default() += 1;
            }
            continue;
        };
        let supplies = inventory.supplies.as_deref().unwrap_or_default();
        if !supplies.is_empty() && !supplies.iter().any(PowerSupply::gives_power) {
            unknown_supplies += 1;
        }
        let error = |page| inventory.unread.get(&page).copied();
        // The alarms or the speeds alone are enough to find a failed fan.
        let fans = error(Page::FanList).or(error(Page::FanAlarms).and(error(Page::FanSpeed)));
        for (what, why) in [
            ("temperature", error(Page::Temperature)),
            ("power supplies", error(Page::Supplies)),
            ("fans", fans),
        ] {
            if let Some(why) = why {
                refused.entry(what).or_insert((0, why)).0 += 1;
            }
        }
    }
    let gaps = refused.into_iter().map(|(what, (switches, why))| {
        Unchecked::gap(format!("the {what} of {}", count(switches, "switch")), why, None)
    });
    let unknown = (unknown_supplies > 0).then(|| {
        Unchecked::gap(
            format!("the power supplies of {}", count(unknown_supplies, "switch")),
            "no supply is reported as good, although there is power",
            Some("find them with ibscope switches, and look at their LEDs"),
        )
    });
    let absent = without_sensors.into_iter().map(|(what, switches)| {
        let what = format!("the {what} of {}", count(switches, "switch"));
        Unchecked::on_request(what, "these need NVIDIA's registers")
    });
    gaps.chain(unknown).chain(absent).collect()
}
