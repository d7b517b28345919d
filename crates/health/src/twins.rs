//! Ports that share one module, as the two ports of an OSFP cage do.

use std::cell::LazyCell;
use std::collections::HashMap;

use ibscope_fabric::{NodeId, Planes, PortId, PortName, Snapshot};
use ibscope_wire::Guid;

use crate::{Code, Finding, Severity};

/// The switches of a snapshot, by their GUIDs.
struct Switches(HashMap<Guid, NodeId>);

impl Switches {
    fn of(snapshot: &Snapshot) -> Self {
        let switches = snapshot.nodes().filter(|(_, node)| node.is_switch());
        Self(switches.map(|(id, node)| (node.guid, id)).collect())
    }

    fn ports(&self, names: &[PortName]) -> Vec<PortId> {
        names.iter().filter_map(|name| Some(self.0.get(&name.node_guid)?.port(name.port))).collect()
    }
}

fn twins(snapshot: &Snapshot, port: PortId) -> Vec<PortId> {
    let numbers = snapshot[port.node].twin_ports(port.number);
    numbers.into_iter().map(|number| port.node.port(number)).collect()
}

/// Says which working links drop if the modules in `ports` are pulled.
pub fn twin_warning(snapshot: &Snapshot, ports: &[PortId]) -> Option<String> {
    let planes = LazyCell::new(|| Planes::of(snapshot));
    let mut sentences = Vec::new();
    for &port in ports {
        for twin in twins(snapshot, port).into_iter().filter(|twin| !ports.contains(twin)) {
            let Some(link) = snapshot.link(twin).filter(|link| !link.is_internal()) else {
                continue;
            };
            // All planes of a port are in one module.
            let [a, b] = planes.link(snapshot, link).names();
            let sentence = format!(
                "{} shares its module with port {}: pulling the module also drops {a} <-> {b}.",
                snapshot.whole_name_of(port),
                twin.number
            );
            sentences.extend((!sentences.contains(&sentence)).then_some(sentence));
        }
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Makes one finding of the lost links that share a module, and adds a [`twin_warning`] to all
/// advice to pull a cable.
pub(crate) fn apply(snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    if !findings.iter().any(|finding| finding.code.is_cable_fault() || finding.is_on_cables()) {
        return;
    }
    let switches = Switches::of(snapshot);
    merge_losses(snapshot, &switches, findings);
    for finding in findings.iter_mut().filter(|it| it.advises_reseating()) {
        let ports = switches.ports(&finding.ports);
        if let Some(warning) = twin_warning(snapshot, &ports).filter(|_| ports.len() <= 4) {
            finding.action = format!("{} {warning}", finding.action);
        }
    }
}

/// The switch ports of a finding about one lost cable.
fn lost_ports(snapshot: &Snapshot, switches: &Switches, finding: &Finding) -> Vec<PortId> {
    let is_one_loss = finding.code.is_lost_link()
        && finding.severity < Severity::Notice
        && (finding.is_on_cables()
            || matches!(finding.code, Code::PortsMissing | Code::UplinksFewer));
    let ports = if is_one_loss { switches.ports(&finding.ports) } else { Vec::new() };
    let is_lost = |&port: &PortId| snapshot[port].is_down() && !snapshot[port].is_disabled();
    if ports.len() <= 2 && ports.iter().all(is_lost) { ports } else { Vec::new() }
}

fn merge_losses(snapshot: &Snapshot, switches: &Switches, findings: &mut Vec<Finding>) {
    let lost: Vec<_> = findings.iter().map(|it| lost_ports(snapshot, switches, it)).collect();
    let owners: HashMap<PortId, usize> = (lost.iter().enumerate())
        .flat_map(|(index, ports)| ports.iter().map(move |&port| (port, index)))
        .collect();
    let mut is_taken = vec![false; findings.len()];
    let mut is_absorbed = is_taken.clone();
    for (lead, &port) in
        lost.iter().enumerate().flat_map(|(at, it)| it.iter().map(move |p| (at, p)))
    {
        let mut cage = twins(snapshot, port);
        let has_a_link = cage.iter().any(|&twin| snapshot[twin].is_cabled());
        cage.retain(|twin| owners.get(twin).is_some_and(|&other| !is_taken[other]));
        if is_taken[lead] || has_a_link || cage.is_empty() {
            continue;
        }
        cage.push(port);
        cage.sort_unstable();
        // If the links beside the cage are lost too, a rack or a switch is the likelier cause.
        let beside = [cage[0].number - 1, cage[cage.len() - 1].number.saturating_add(1)];
        if beside.iter().any(|&number| owners.contains_key(&port.node.port(number))) {
            continue;
        }
        is_taken[lead] = true;
        for other in cage.iter().map(|twin| owners[twin]) {
            if !std::mem::replace(&mut is_taken[other], true) {
                is_absorbed[other] = true;
                let other = findings[other].clone();
                absorb(&mut findings[lead], other);
            }
        }
        blame_the_module(snapshot, &mut findings[lead], &cage);
    }
    let mut is_absorbed = is_absorbed.into_iter();
    findings.retain(|_| is_absorbed.next() != Some(true));
}

fn absorb(lead: &mut Finding, other: Finding) {
    lead.ports.extend(other.ports);
    lead.evidence.push(other.message);
    lead.evidence.extend(other.evidence);
    for code in std::iter::once(other.code).chain(other.related) {
        if code != lead.code && !lead.related.contains(&code) {
            lead.related.push(code);
        }
    }
}

fn blame_the_module(snapshot: &Snapshot, finding: &mut Finding, cage: &[PortId]) {
    let names: Vec<_> = cage.iter().map(|&port| snapshot.whole_name_of(port).to_string()).collect();
    let message = format!("{} share one module, and have lost their links", names.join(" and "));
    finding.evidence.insert(0, std::mem::replace(&mut finding.message, message));
    finding.action = format!(
        "Check that the far ends have power, then reseat the module in {}. If the links stay down, replace the module.",
        names[0]
    );
}
