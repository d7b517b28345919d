//! `node-unresponsive` for a chip that does not answer, in a switch whose other chips do.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{NodeId, PortId, ReadError, some_of};

use super::planes::PLANES;
use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity};

/// Finds the silent chips, and removes the ports that face them from `silent`.
pub(super) fn take(context: &Context<'_>, silent: &mut Vec<PortId>) -> Vec<Draft> {
    let mut switches = BTreeMap::<NodeId, Vec<PortId>>::new();
    silent.retain(|&port| {
        let Some(switch) = switch_behind(context, port) else { return true };
        switches.entry(switch).or_default().push(port);
        false
    });
    switches.iter().map(|(&switch, ports)| draft(context, switch, ports)).collect()
}

/// The numbers of the chips that discovery did not find in `switch`.
fn absent_chips(context: &Context<'_>, switch: NodeId) -> BTreeSet<u8> {
    let chips = context.planes.chips(switch);
    let is_found = |number| {
        chips.iter().any(|&chip| context.snapshot[chip].chip().is_some_and(|it| it.1 == number))
    };
    (1..).take(PLANES).filter(|&number| !chips.is_empty() && !is_found(number)).collect()
}

/// The plane of `port`, unless it leads to another chip of its own switch.
fn plane(context: &Context<'_>, port: PortId) -> Option<u8> {
    let node = &context.snapshot[port.node];
    Some(node.chip().filter(|_| !node.is_inner_port(port.number))?.1)
}

/// The switch that `port` leads to, if that switch lacks the chip at the far end.
fn switch_behind(context: &Context<'_>, port: PortId) -> Option<NodeId> {
    let snapshot = context.snapshot;
    let chip = if snapshot[port.node].is_inner_port(port.number) {
        port.node
    } else {
        let others = context.planes.ports(snapshot, port);
        others.into_iter().find_map(|other| snapshot[other].peer())?.node
    };
    let absent = absent_chips(context, chip);
    let is_absent = plane(context, port).map_or(!absent.is_empty(), |it| absent.contains(&it));
    is_absent.then(|| context.planes.first_chip(chip))
}

fn draft(context: &Context<'_>, switch: NodeId, ports: &[PortId]) -> Draft {
    let snapshot = context.snapshot;
    let name = snapshot[switch].name();
    let mut numbers: BTreeSet<_> = ports.iter().filter_map(|&port| plane(context, port)).collect();
    if numbers.is_empty() {
        numbers = absent_chips(context, switch);
    }
    let chips: Vec<_> = numbers.iter().map(|number| format!("{name}/U{number}")).collect();
    let why = snapshot[ports[0]].peer_unread.unwrap_or(ReadError::Silent);
    let (noun, verb) = if chips.len() == 1 { ("chip", "does") } else { ("chips", "do") };
    let message = format!(
        "the {noun} {} {verb} not answer discovery ({why}), but the rest of the switch does",
        chips.join(" and ")
    );
    let outer = ports.iter().filter(|port| !snapshot[port.node].is_inner_port(port.number));
    let outer: Vec<_> = outer.map(|&port| context.name(port)).collect();
    let facing: Vec<_> = outer.iter().map(ToString::to_string).collect();
    let evidence = (!facing.is_empty())
        .then(|| format!("these ports lead there, and are up: {}", some_of(&facing, 4)));
    Draft::new(About::node(&snapshot[switch]), Code::NodeUnresponsive, Severity::Error, message)
        .place([context.whole_name(switch.port(0))].into_iter().chain(outer))
        .evidence(evidence)
        .action(format!("Read the log of {name}, and restart that switch. If the fabric uses M_Keys, first check that --m-key or --key-dir gives the M_Key of each chip."))
        .weight(ports.len() as f64)
}
