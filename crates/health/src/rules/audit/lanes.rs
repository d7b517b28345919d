//! `sl-unusable`: a port maps a service level to a virtual lane that cannot carry it.

use std::collections::BTreeMap;

use ibscope_fabric::{Port, PortId, Snapshot, bit_ranges, set_bits};

use super::{count_ports, some_ports};
use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity};

const MANAGEMENT_VL: u8 = 15;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    Vl15,
    NotOperational,
    NoWeight,
}

/// The SLs that have a problem on one port, and their VLs. Both have a bit for each.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Affected {
    sls: u16,
    vls: u16,
}

/// The number of data VLs for a code of VLCap or OperVLs.
fn data_lanes(code: u8) -> u8 {
    if (1..=4).contains(&code) { 1 << (code - 1) } else { MANAGEMENT_VL }
}

fn problems(port: &Port, in_use: u16) -> BTreeMap<Problem, Affected> {
    let mut found = BTreeMap::<_, Affected>::new();
    let Some((settings, info)) = port.settings.as_ref().zip(port.info.as_ref()) else {
        return found;
    };
    for (sl, vl) in settings.sl_to_vl.into_iter().flatten().enumerate() {
        // A table that was never set also names VLs that the hardware does not have.
        if vl >= data_lanes(info.vl_capacity()) && in_use >> sl & 1 == 0 && is_unset(port) {
            continue;
        }
        let problem = if vl >= MANAGEMENT_VL {
            Problem::Vl15
        } else if vl >= data_lanes(info.operational_vls()) {
            Problem::NotOperational
        } else if settings.vl_weights.is_some_and(|weights| weights[usize::from(vl)] == 0) {
            Problem::NoWeight
        } else {
            continue;
        };
        let affected = found.entry(problem).or_default();
        affected.sls |= 1 << sl;
        affected.vls |= 1 << vl.min(MANAGEMENT_VL);
    }
    found
}

pub(super) fn has_problem(port: &Port) -> bool {
    !problems(port, 1).is_empty()
}

pub(super) fn runs_too_few_vls(port: &Port) -> bool {
    problems(port, 1).contains_key(&Problem::NotOperational)
}

/// SL 0, the SLs of the subnet manager and those of the IPoIB groups. Jobs may use other SLs too.
fn sls_in_use(snapshot: &Snapshot) -> u16 {
    let end_ports = snapshot.ports().filter(|&(id, _)| snapshot.is_end_port(id));
    let manager = end_ports.filter_map(|(_, port)| Some(port.info.as_ref()?.sm_sl()));
    let groups = snapshot.ipoib_groups.iter().flatten().filter_map(|group| group.sl);
    manager.chain(groups).fold(1, |mask, sl| mask | 1 << (sl % 16))
}

/// Whether the table maps SL n to VL n, as it does if the subnet manager has not set it.
fn is_unset(port: &Port) -> bool {
    let table = port.settings.as_ref().and_then(|settings| settings.sl_to_vl);
    table.is_some_and(|table| (0..MANAGEMENT_VL).zip(table).all(|(sl, vl)| sl == vl))
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let in_use = sls_in_use(context.snapshot);
    let mut all = BTreeMap::<Problem, BTreeMap<Affected, Vec<PortId>>>::new();
    for (id, port) in context.snapshot.ports() {
        for (problem, affected) in problems(port, in_use) {
            all.entry(problem).or_default().entry(affected).or_default().push(id);
        }
    }
    all.into_iter().map(|(problem, groups)| draft(context, problem, &groups, in_use)).collect()
}

fn draft(
    context: &Context<'_>,
    problem: Problem,
    groups: &BTreeMap<Affected, Vec<PortId>>,
    in_use: u16,
) -> Draft {
    let (topic, fault, remedy) = match problem {
        Problem::Vl15 => ("vl15", "VL 15, which drops the packets", "Correct qos_sl2vl"),
        Problem::NotOperational => (
            "not-operational",
            "a virtual lane (VL) that the link does not run, so the packets are dropped",
            "Set qos TRUE, and match qos_sl2vl to max_op_vls",
        ),
        Problem::NoWeight => (
            "no-weight",
            "a virtual lane (VL) that has no weight, so the packets may never be sent",
            "Give the VL a weight in qos_vlarb_low or qos_vlarb_high",
        ),
    };
    let sls = groups.keys().fold(0, |all, affected| all | affected.sls);
    let ports = || groups.values().flatten().copied();
    // Sites map the SLs that they do not use to VL 15 on purpose.
    let may_be_meant =
        problem == Problem::Vl15 || ports().all(|id| is_unset(&context.snapshot[id]));
    let severity = if sls & in_use != 0 {
        Severity::Error
    } else if may_be_meant {
        Severity::Notice
    } else {
        Severity::Warning
    };
    let message = format!(
        "on {}, {} mapped to {fault}",
        count_ports(context, &Vec::from_iter(ports()), "port"),
        with_verb("service level", sls)
    );
    let usage = match sls & in_use {
        0 => "this does harm only if a job or a storage system uses such an SL".to_owned(),
        used => format!(
            "{} in use by default, by the subnet manager or by IPoIB",
            with_verb("SL", used)
        ),
    };
    let lines = groups.iter().map(|(Affected { sls, vls }, ports)| {
        let ports = some_ports(context, ports);
        format!("{} mapped to {} on {ports}", with_verb("SL", *sls), numbered("VL", *vls))
    });
    Draft::new(About::subnet(topic), Code::SlUnusable, severity, message)
        .ports(ports().map(|port| context.name(port)))
        .evidence([usage])
        .evidence(lines)
        .action(format!(
            "{remedy} in the subnet manager's configuration, and restart the subnet manager. If the configuration is right, look for a tool that changes these ports."
        ))
}

/// As in "SL 0" or "SLs 0, 4-6 and 8".
fn numbered(noun: &str, bits: u16) -> String {
    let ending = if set_bits(bits).count() == 1 { "" } else { "s" };
    let ranges = bit_ranges(bits);
    match ranges.rsplit_once(", ") {
        Some((others, last)) => format!("{noun}s {others} and {last}"),
        None => format!("{noun}{ending} {ranges}"),
    }
}

/// As in "SL 0 is" or "SLs 0 and 8 are".
fn with_verb(noun: &str, bits: u16) -> String {
    format!("{} {}", numbered(noun, bits), if set_bits(bits).count() == 1 { "is" } else { "are" })
}
