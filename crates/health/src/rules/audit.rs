//! The rules of `check --audit`, which are about the configuration of the whole subnet.
//! See docs/audit.md.

mod coverage;
mod descriptions;
mod ipoib;
mod lanes;
mod managers;
mod multicast;
mod partitions;
mod similar_ports;
mod violations;

pub(crate) use coverage::unchecked;
use ibscope_fabric::{PortId, some_of};

use crate::context::Context;
use crate::draft::Draft;
use crate::words::count;

const RULES: &[fn(&Context<'_>) -> Vec<Draft>] = &[
    managers::check,
    partitions::check,
    violations::check,
    lanes::check,
    ipoib::check,
    multicast::check,
    descriptions::check,
    similar_ports::check,
];

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    RULES.iter().filter(|_| context.audit).flat_map(|rule| rule(context)).collect()
}

/// The first few of `ports`, for a line of evidence.
fn some_ports(context: &Context<'_>, ports: &[PortId]) -> String {
    let names: Vec<_> = ports.iter().map(|&port| context.name(port).to_string()).collect();
    some_of(&names, 4)
}

/// As in "2 ports". The planes of a port count once.
fn count_ports(context: &Context<'_>, ports: &[PortId], noun: &str) -> String {
    count(context.planes.count_ports(context.snapshot, ports), noun)
}
