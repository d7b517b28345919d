//! The technicians' work list: one item for each cable.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use ibscope_fabric::cabling::{Comparison, Move};
use ibscope_fabric::{NodeId, Planes, PortId, PortKey, PortName, Snapshot, printable};
use ibscope_health::{Code, Finding, Repair, RepairState, Severity, SubjectKind, twin_warning};
use ibscope_wire::Guid;
use serde::Serialize;

use super::location::{self, Remarks};
use crate::check::Checked;
use crate::config::CheckConfig;

/// The cables that need work or are under repair. All text is safe to print.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WorkList {
    /// The cables, worst first.
    pub items: Vec<WorkItem>,
    /// How many errors and warnings are not about a cable, and so are not listed.
    pub other_findings: usize,
}

/// One cable.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WorkItem {
    /// How urgent the work is.
    pub severity: Severity,
    /// The code of the finding.
    pub code: Code,
    /// The ID of the finding.
    pub finding: String,
    /// `open`, or the name of a [`RepairState`].
    pub state: &'static str,
    /// The rack in which the work starts, if the plan gives one.
    pub rack: Option<String>,
    /// The cable's ID in the plan.
    pub cable_id: Option<String>,
    /// The ends of the cable. The far end is missing if it is unknown.
    pub ends: Vec<CableEnd>,
    /// What is wrong.
    pub fault: String,
    /// The one thing to do.
    pub action: String,
    /// Which working links drop if a module of this cable is pulled.
    pub warning: Option<String>,
    /// The plan's other cells for this cable, each with its heading.
    pub plan: Vec<String>,
}

/// One end of a cable.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CableEnd {
    /// The port.
    #[serde(flatten)]
    pub name: PortName,
    /// The device's rack in the plan.
    pub rack: Option<String>,
    /// The device's height in its rack.
    pub unit: Option<String>,
    /// The module's part number.
    pub part_number: Option<String>,
    /// The module's serial number.
    pub serial: Option<String>,
    /// The cable's length.
    pub metres: Option<f64>,
    #[serde(skip)]
    place: String,
}

impl CableEnd {
    /// The device and the port, as they are printed on the equipment.
    pub fn place(&self) -> String {
        self.place.clone()
    }
}

fn place(port: &PortName) -> String {
    let label =
        port.label.as_deref().map_or(port.port.to_string(), |it| printable(it).into_owned());
    format!("{} port {label}", port.name)
}

impl WorkList {
    /// The work that the findings of `checked` call for. `config` is that of the check.
    pub fn of(checked: &Checked, config: &CheckConfig) -> Self {
        let snapshot = &checked.collection.snapshot;
        let plan = config.plan.as_ref().map(|plan| plan.compare(snapshot));
        let lookup = Lookup::new(checked, plan.as_ref());
        let mut list = Self::default();
        let mut listed = HashSet::new();
        for finding in &checked.report.findings {
            let cables = lookup.cables(finding);
            list.other_findings +=
                usize::from(cables.is_empty() && finding.severity < Severity::Notice);
            for ends in cables {
                let mut key: Vec<_> = ends.iter().map(|end| lookup.whole_name(end)).collect();
                key.sort();
                if listed.insert(key) {
                    list.items.push(lookup.item(finding, &ends));
                }
            }
        }
        // A cable that waits for a technician comes before a cable that only needs watching.
        // Of the links that are out of service, those that had faults come first.
        list.items.sort_by_cached_key(|item| {
            let is_notice = |code: Code| item.code == code && item.severity == Severity::Notice;
            let had_faults = lookup.repairs.iter().any(|repair| {
                !repair.codes.is_empty()
                    && item.ends.iter().any(|it| repair.has_port((it.name.node_guid, it.name.port)))
            });
            (is_notice(Code::OnProbation), is_notice(Code::OutOfService) && !had_faults)
        });
        list
    }

    /// Groups the items by rack. Within a rack, the worst stays first. Items without a rack come last.
    pub fn sort_by_rack(&mut self) {
        // With numbers of equal length, R9 sorts before R10.
        let key = |rack: &str| -> Vec<String> {
            let parts = rack.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
            let parts = parts.map(|part| (part[0].is_ascii_digit(), String::from_utf8_lossy(part)));
            parts
                .map(
                    |(is_number, it)| {
                        if is_number { format!("{it:0>20}") } else { it.into_owned() }
                    },
                )
                .collect()
        };
        self.items.sort_by_cached_key(|item| (item.rack.is_none(), item.rack.as_deref().map(key)));
    }
}

/// Finds what is known about the ports that findings name.
struct Lookup<'a> {
    snapshot: &'a Snapshot,
    nodes: HashMap<Guid, NodeId>,
    planes: Planes,
    /// The snapshot with one link for each cable.
    joined: OnceCell<Cow<'a, Snapshot>>,
    repairs: &'a [Repair],
    plan: Option<&'a Comparison<'a>>,
    /// The planned nodes that are not in the fabric, by their names.
    absent: HashMap<String, NodeId>,
    /// The cables that are in the wrong port, by each port that they are in.
    moves: HashMap<PortId, Move>,
}

impl<'a> Lookup<'a> {
    fn new(checked: &'a Checked, plan: Option<&'a Comparison<'a>>) -> Self {
        let snapshot = &checked.collection.snapshot;
        let moves = plan.into_iter().flat_map(|plan| plan.rewiring().moved).flatten();
        let absent = plan.into_iter().flat_map(|plan| {
            let nodes = plan.before().nodes().filter(|(_, node)| !node.ports().is_empty());
            let nodes = nodes.filter(|&(id, _)| plan.node_now(id).is_none());
            nodes.map(|(id, node)| (node.name(), id))
        });
        Self {
            snapshot,
            nodes: snapshot.nodes().map(|(id, node)| (node.guid, id)).collect(),
            planes: Planes::of(snapshot),
            joined: OnceCell::new(),
            repairs: checked.collection.memory.as_ref().map_or(&[], |memory| &memory.repairs),
            plan,
            absent: absent.collect(),
            moves: moves.flat_map(|cable| cable.now.map(|end| (end, cable))).collect(),
        }
    }

    fn port(&self, name: &PortName) -> Option<PortId> {
        Some(self.nodes.get(&name.node_guid)?.port(name.port))
    }

    /// The planes of a cable are one item.
    fn whole_name(&self, name: &PortName) -> PortName {
        let port = self.port(name).filter(|_| !self.planes.is_empty());
        let port = port.map(|port| self.planes.aggregated_port(self.snapshot, port));
        port.map_or_else(|| name.clone(), |port| self.snapshot.whole_name_of(port))
    }

    /// The ends of the cable that most planes of the port `name` belong to.
    fn cable_at(&self, name: &PortName) -> Option<Vec<PortName>> {
        let joined = self.joined.get_or_init(|| self.planes.join(self.snapshot));
        let near = self.planes.aggregated_port(self.snapshot, self.port(name)?);
        let mut ends = [near, joined.port(near)?.peer()?];
        ends.sort_by_key(|&end| (self.snapshot[end.node].is_switch(), end));
        Some(ends.map(|end| self.snapshot.whole_name_of(end)).into())
    }

    /// Each plane of an adapter has a port number, but the cable is plugged into one port.
    fn place(&self, name: &PortName) -> String {
        let Self { snapshot, planes, .. } = self;
        let whole = self.port(name).filter(|it| !snapshot[it.node].is_switch()).and_then(|port| {
            // Discovery does not see a plane that is down, so the planes that are up tell.
            let all = snapshot[port.node].ports().iter().map(|it| port.node.port(it.number()));
            let up = all.filter(|&it| it == port || !snapshot[port].is_cabled());
            let up = up.filter(|&it| planes.plane_number(snapshot, it).is_some());
            up.map(|it| planes.aggregated_port(snapshot, it)).filter(|&it| it <= port).max()
        });
        whole.map_or_else(|| place(name), |port| place(&snapshot.name_of(port)))
    }

    fn planned_port(&self, name: &PortName) -> Option<PortId> {
        let Some(port) = self.port(name) else {
            return Some(self.absent.get(&name.name)?.port(name.port));
        };
        let port = self.planes.aggregated_port(self.snapshot, port);
        Some(self.plan?.node_before(port.node)?.port(port.number))
    }

    /// The cables of `finding` that belong on the list, each by its known ends.
    fn cables(&self, finding: &Finding) -> Vec<Vec<PortName>> {
        let is_work = match finding.code {
            Code::OutOfService | Code::OnProbation | Code::LinkUnexpected => true,
            Code::NodeUnresponsive => needs_pulling(finding),
            code => code.is_cable_fault() && finding.severity < Severity::Notice,
        };
        let is_down =
            |ends: &&[PortName]| self.port(&ends[0]).is_some_and(|it| self.snapshot[it].is_down());
        match (finding.subject.kind, finding.code) {
            _ if !is_work => Vec::new(),
            (_, Code::PlaneMiswired) => {
                finding.ports.iter().filter_map(|it| self.cable_at(it)).collect()
            }
            (SubjectKind::Link, _) => finding.ports.chunks(2).map(Vec::from).collect(),
            (SubjectKind::Port, _) => finding.ports.chunks(1).map(Vec::from).collect(),
            (_, Code::UplinksFewer | Code::PortsMissing) => {
                finding.ports.chunks(1).filter(is_down).map(Vec::from).collect()
            }
            _ => Vec::new(),
        }
    }

    fn item(&self, finding: &Finding, names: &[PortName]) -> WorkItem {
        let keys: Vec<PortKey> = names.iter().map(|name| (name.node_guid, name.port)).collect();
        let repair =
            self.repairs.iter().find(|repair| keys.iter().any(|&key| repair.has_port(key)));
        let ports: Vec<_> = names.iter().filter_map(|name| self.port(name)).collect();
        let moved = ports
            .iter()
            .filter(|_| finding.code == Code::LinkMiswired)
            .find_map(|it| self.moves.get(it));
        let planned = match moved {
            Some(cable) => Some(cable.before[0]),
            None if finding.code == Code::LinkUnexpected => None,
            None => names.iter().find_map(|name| self.planned_port(name)),
        };
        let remarks = self.plan.zip(planned).and_then(|(plan, port)| Remarks::of(plan, port));
        let remarks = remarks.unwrap_or_default();
        let ends: Vec<_> = names.iter().map(|name| self.end(name)).collect();
        let state = match repair.map(|repair| repair.state) {
            Some(RepairState::OnProbation) if finding.related.contains(&Code::RepairFailed) => {
                RepairState::FaultIsBack.name()
            }
            Some(RepairState::FaultIsBack) if finding.code == Code::OnProbation => {
                RepairState::OnProbation.name()
            }
            state => state.map_or("open", RepairState::name),
        };
        let action = match self.plan.zip(moved) {
            Some((plan, cable)) => move_in_words(plan, cable),
            None => self.action(finding, repair, &ports),
        };
        let mut enabled = ports.iter().filter(|&&it| !self.snapshot[it].is_disabled());
        let reason = enabled.find_map(|&port| self.snapshot[port].down_reason());
        let is_out = finding.code == Code::OutOfService;
        // The far end of a disabled port only says that no signal arrives.
        let is_disabled = ports.iter().any(|&port| self.snapshot[port].is_disabled());
        let reason = reason.filter(|_| !(is_out && is_disabled));
        let mut fault = finding.message.clone();
        if let Some(repair) = repair.filter(|repair| is_out && !repair.codes.is_empty()) {
            let codes: Vec<_> = repair.codes.iter().map(|code| code.name()).collect();
            fault = format!("{fault}; its faults were: {}", codes.join(", "));
        }
        if let Some(why) = reason {
            fault = format!("{fault}; {why}");
        }
        let pulls_a_module = needs_pulling(finding) || finding.code == Code::LinkMiswired;
        WorkItem {
            severity: finding.severity,
            code: finding.code,
            finding: finding.id.clone(),
            state,
            rack: ends.iter().find_map(|end| end.rack.clone()).or(remarks.rack),
            cable_id: remarks.cable_id,
            ends,
            fault,
            action,
            warning: twin_warning(self.snapshot, &ports).filter(|_| pulls_a_module),
            plan: remarks.others,
        }
    }

    /// The planes of a port share one module, which may have been read through only one of them.
    fn plane_with_module(&self, port: PortId) -> PortId {
        let Self { snapshot, planes, .. } = self;
        let is_plane = |it| snapshot.link(it).is_some_and(|link| planes.is_plane(snapshot, link));
        let others = planes.ports(snapshot, port).into_iter();
        let others = others.filter(|&it| is_plane(port) && is_plane(it));
        [port].into_iter().chain(others).find(|&it| snapshot[it].module().is_some()).unwrap_or(port)
    }

    fn end(&self, name: &PortName) -> CableEnd {
        let port = self.port(name).map(|port| &self.snapshot[self.plane_with_module(port)]);
        let module = port.and_then(|port| port.module());
        let planned = self.plan.zip(self.planned_port(name));
        let (rack, unit) =
            planned.map(|(plan, port)| location::of_device(plan, port)).unwrap_or_default();
        CableEnd {
            name: name.clone(),
            place: self.place(name),
            rack,
            unit,
            part_number: module.and_then(|it| it.part()).map(|part| printable(&part).into_owned()),
            serial: port.and_then(|port| port.serial()),
            metres: module.and_then(|module| module.metres()),
        }
    }

    /// A finding's advice has several steps. This is the step that is due.
    fn action(&self, finding: &Finding, repair: Option<&Repair>, ports: &[PortId]) -> String {
        let has_failed = finding.related.contains(&Code::RepairFailed)
            || repair.is_some_and(|repair| repair.failures > 0);
        let is_a_new_cable = repair.is_some_and(|repair| repair.has_new_cable(self.snapshot));
        let is_empty = |&port: &PortId| {
            let module = self.snapshot[port].phy.as_ref().and_then(|phy| phy.module.as_deref());
            module.is_some_and(|module| !module.is_present())
        };
        let first_sentence =
            || finding.action.split_inclusive(". ").next().unwrap_or_default().trim_end();
        let action = match finding.code {
            Code::OnProbation if finding.severity == Severity::Notice => {
                "Nothing: leave the cable alone."
            }
            Code::OutOfService if is_a_new_cable => {
                "Nothing: the cable is new, and the operator can enable the link."
            }
            Code::LinkUnexpected => "Unplug the cable, unless it should be added to the plan.",
            Code::CableLowPower if finding.action.contains("Replace the module") => {
                return format!("Replace the module in {}.", self.place(&finding.ports[0]));
            }
            Code::CableHot => first_sentence(),
            Code::PlaneMiswired => {
                "Check the fibres, the patch panel and any splitter of this cable."
            }
            _ if !finding.advises_reseating() => first_sentence(),
            _ if ports.iter().any(is_empty) => "Plug the cable in.",
            _ if has_failed => {
                repair.map_or("Replace the cable.", |it| it.step_after_failure(self.snapshot))
            }
            _ if finding.action.contains("reseat the module") => "Reseat the module.",
            _ => "Clean and reseat both ends.",
        };
        action.to_owned()
    }
}

/// Whether somebody has to pull the cable of `finding`.
fn needs_pulling(finding: &Finding) -> bool {
    finding.advises_reseating() || finding.related.contains(&Code::RepairFailed)
}

fn move_in_words(plan: &Comparison<'_>, cable: &Move) -> String {
    let plugs = [1, 0].map(|end| (cable.now[end], cable.before[end]));
    let steps: Vec<_> = (plugs.into_iter())
        .filter(|&(now, before)| plan.port_now(before) != Some(now))
        .map(|(now, before)| {
            format!("from {} to {}", place(&plan.name_now(now)), place(&plan.name_before(before)))
        })
        .collect();
    format!("Move the cable {}.", steps.join(", and its other end "))
}
