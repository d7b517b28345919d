//! `out-of-service`, `on-probation` and `repair-closed`: the links that are under repair.

use std::time::Duration;

use humantime::format_rfc3339_seconds as time;
use ibscope_fabric::{PortId, PortName, Snapshot};
use ibscope_wire::smp::PortState;

use crate::context::{Cable, Context};
use crate::draft::Draft;
use crate::repair::{Repair, RepairState};
use crate::{Code, Finding, Severity, SubjectKind, words};

const REPLACE: &str = "Replace the cable.";

impl Repair {
    /// Whether a serial number of the link has changed since its port was disabled.
    pub fn has_new_cable(&self, snapshot: &Snapshot) -> bool {
        let now = self.port_in(snapshot).map(|port| Self::serials_at(snapshot, port));
        let mut serials = self.serials.iter().zip(now.iter().flatten());
        serials.any(|(before, now)| before.is_some() && now.is_some() && before != now)
    }

    /// The step that is due once the fault has come back.
    pub fn step_after_failure(&self, snapshot: &Snapshot) -> &'static str {
        if self.has_new_cable(snapshot) {
            "Try another switch port: a new cable did not help."
        } else if came_up_by_itself(self) {
            "Disable the link again, then clean and reseat both ends, or replace the cable if that was done."
        } else {
            REPLACE
        }
    }
}

fn came_up_by_itself(repair: &Repair) -> bool {
    repair.state != RepairState::OutOfService && repair.enabled_by.is_none()
}

fn repairs<'a>(context: &Context<'a>) -> &'a [Repair] {
    context.memory.map_or(&[], |memory| &memory.repairs)
}

/// Whether `port` is an end of a link or plane that was disabled with `ibscope disable`.
pub(super) fn is_out_of_service(context: &Context<'_>, port: PortId) -> bool {
    let key = context.snapshot.key_of(port);
    repairs(context).iter().any(|it| it.state == RepairState::OutOfService && it.has_end(key))
}

/// The name of `port`, which is an end of the link of `repair`.
fn name(context: &Context<'_>, repair: &Repair, port: PortId) -> PortName {
    if repair.planes.is_empty() { context.name(port) } else { context.whole_name(port) }
}

fn names_the_link(repair: &Repair, ports: &[PortName]) -> bool {
    ports.iter().any(|port| repair.has_port((port.node_guid, port.port)))
}

fn is_a_fault_of(repair: &Repair, finding: &Finding) -> bool {
    finding.code.is_cable_fault()
        && finding.severity < Severity::Notice
        && finding.is_on_cables()
        && names_the_link(repair, &finding.ports)
}

fn age(context: &Context<'_>, since: std::time::SystemTime) -> Duration {
    context.snapshot.taken.and_then(|now| now.duration_since(since).ok()).unwrap_or_default()
}

/// Adds a draft for each repair, and removes the `drafts` that a repair explains.
pub(super) fn check(context: &Context<'_>, drafts: &mut Vec<Draft>) {
    let snapshot = context.snapshot;
    let found = repairs(context).iter().filter_map(|it| Some((it, it.port_in(snapshot)?)));
    let (out, back): (Vec<_>, Vec<_>) = found.partition(|&(repair, port)| {
        let is_disabled = repair.planes_in(snapshot).iter().any(|&it| snapshot[it].is_disabled());
        repair.state == RepairState::OutOfService && (snapshot[port].is_down() || is_disabled)
    });
    let explained = drafts.extract_if(.., |draft| {
        let finding = &draft.finding;
        let is_out = |ports: &[PortName]| {
            out.iter().any(|(repair, _)| match finding.code {
                // The far end may still say that its link is up.
                Code::NodeUnresponsive | Code::Congestion => {
                    ports.iter().all(|port| repair.has_end((port.node_guid, port.port)))
                }
                // A switch that is cut off stays an error, even if that was done on purpose.
                _ if finding.subject.kind == SubjectKind::Node => false,
                code => code.is_lost_link() && names_the_link(repair, ports),
            })
        };
        !finding.ports.is_empty() && draft.places().all(is_out)
    });
    let explained: Vec<_> = explained.flat_map(|draft| draft.finding.ports).collect();
    let is_in_scope =
        |repair: &Repair| repair.planes_in(snapshot).iter().any(|&it| context.scope.contains(it));
    for (repair, port) in out {
        if is_in_scope(repair) || names_the_link(repair, &explained) {
            drafts.push(out_of_service(context, repair, port));
        }
    }
    for (repair, port) in back {
        let is_up = snapshot[port].peer().is_some() && !snapshot[port].is_down();
        if is_up && is_in_scope(repair) {
            let draft = probation(context, repair, Cable::on(snapshot, port), drafts);
            drafts.push(draft);
        }
    }
}

fn record_line(repair: &Repair) -> String {
    format!("{} disabled {} at {}", repair.user, repair.port, time(repair.disabled))
}

fn out_of_service(context: &Context<'_>, repair: &Repair, port: PortId) -> Draft {
    let snapshot = context.snapshot;
    let name = name(context, repair, port);
    let planes = repair.planes_in(snapshot);
    let up = planes.iter().filter(|&&plane| snapshot[plane].is_cabled()).count();
    if up > 0 && planes.len() > 1 {
        let message = format!(
            "the link should be out of service, but is still up in {up} of its {} planes: {}",
            planes.len(),
            repair.reason
        );
        let action = format!(
            "To take the whole cable out, run ibscope disable {0} --reason TEXT again. To return it, run ibscope enable {0}.",
            name.target()
        );
        let ends = std::iter::once(name).chain(repair.peer.clone());
        return Draft::on_link(ends, Code::OutOfService, Severity::Warning, message)
            .evidence([record_line(repair)])
            .action(action);
    }
    let leads_to_a_switch = repair.peer.as_ref().is_some_and(|peer| {
        snapshot.nodes().any(|(_, node)| node.guid == peer.node_guid && node.is_switch())
    });
    // Whoever asks about certain hosts needs to know that one of them lacks a link.
    let is_asked_about = context.memory.is_some_and(|memory| memory.hosts_are_named);
    let severity =
        if is_asked_about && !leads_to_a_switch { Severity::Warning } else { Severity::Notice };
    let message = format!(
        "the link has been out of service for {}: {}",
        words::span(age(context, repair.disabled)),
        repair.reason
    );
    let codes: Vec<_> = repair.codes.iter().map(|code| code.name()).collect();
    let faults = (!codes.is_empty()).then(|| format!("its faults were: {}", codes.join(", ")));
    let is_enabled = (!planes.iter().any(|&plane| snapshot[plane].is_disabled())).then(|| {
        format!("{name} is no longer disabled, as after a restart of its switch, so the link can come up")
    });
    let verb = if repair.failures > 0 { "Replace" } else { "Reseat or replace" };
    let action = format!("{verb} the cable, then run ibscope enable {}.", repair.target());
    let ends = std::iter::once(name).chain(repair.peer.clone());
    Draft::on_link(ends, Code::OutOfService, severity, message)
        .evidence([record_line(repair)].into_iter().chain(faults).chain(is_enabled))
        .action(action)
}

fn probation(
    context: &Context<'_>,
    repair: &Repair,
    cable: Cable<'_>,
    drafts: &mut Vec<Draft>,
) -> Draft {
    let snapshot = context.snapshot;
    let began = repair.since.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    // A monitor's own earlier reading may be from before the link trained.
    let planes = repair.planes_in(snapshot).into_iter().map(|plane| Cable::on(snapshot, plane));
    let planes: Vec<_> = planes.filter(|plane| plane.link.is_some()).collect();
    let names: Vec<_> = cable.ends().map(|end| name(context, repair, end)).collect();
    let sees_the_training = repair.state == RepairState::OnProbation
        && (planes.iter().flat_map(|plane| plane.ends()))
            .any(|end| snapshot[end].counters.previous().is_some_and(|it| it.taken() < began));
    if sees_the_training {
        let counted = [Code::LinkErrors, Code::LinkFlapping, Code::FecUncorrectable];
        drafts.retain(|it| {
            !(counted.contains(&it.finding.code) && is_a_fault_of(repair, &it.finding))
        });
    }
    let age = age(context, repair.since);
    let obstacle = if sees_the_training {
        Some("the readings still reach back to before the link came up")
    } else {
        planes.iter().find_map(|&plane| obstacle(context, repair, plane, drafts))
    };
    let span = words::span(age);
    let target = repair.target();
    let (code, severity, message, action) = match obstacle {
        None if age >= repair.probation && repair.state != RepairState::OutOfService => (
            Code::RepairClosed,
            Severity::Notice,
            if came_up_by_itself(repair) {
                format!(
                    "the probation is over: the link has had no fault for {span}; it came up without ibscope enable, and nobody recorded a repair"
                )
            } else {
                format!("the repair is closed: the link has had no fault for {span}")
            },
            "No action is needed.".to_owned(),
        ),
        _ if repair.enabled_by.is_none() => (
            Code::OnProbation,
            Severity::Warning,
            "the link is up again without ibscope enable, as after a restart of its switch; it is on probation".to_owned(),
            format!("If the cable was not repaired, run ibscope disable {target} --reason TEXT again. Otherwise run ibscope enable {target}."),
        ),
        _ => (
            Code::OnProbation,
            Severity::Notice,
            format!("the link is on probation, and has had no fault for {span}"),
            format!("A check from {} on closes the repair.", time(repair.since + repair.probation)),
        ),
    };
    let serials = cable.ends().next().map(|port| repair.describe_serials(snapshot, port));
    let obstacle = obstacle.map(|why| format!("this check cannot close the repair: {why}"));
    let record = format!("{}: {}", record_line(repair), repair.reason);
    Draft::on_link(names, code, severity, message)
        .evidence([record].into_iter().chain(serials).chain(obstacle))
        .action(action)
}

/// Why this check would not have seen the fault come back.
fn obstacle(
    context: &Context<'_>,
    repair: &Repair,
    cable: Cable<'_>,
    drafts: &[Draft],
) -> Option<&'static str> {
    let snapshot = context.snapshot;
    let had = |codes: &[Code]| repair.codes.iter().any(|code| codes.contains(code));
    let is_full = |draft: &Draft| {
        draft.finding.code == Code::CounterSaturated
            && draft.finding.is_on_cables()
            && names_the_link(repair, &draft.finding.ports)
    };
    if cable.link.and_then(|link| link.state()) != Some(PortState::Active) {
        Some("the link is not active")
    } else if cable.ends().any(|end| !snapshot[end].counters.is_read()) {
        Some("the counters of an end were not read")
    } else if drafts.iter().any(is_full) {
        Some("a counter is full, and shows no new errors")
    } else if had(&[Code::HighBer, Code::LaneDegraded, Code::BerRising, Code::FecUncorrectable])
        && cable.ends().any(|end| context.baseline.quality(end).is_err())
    {
        Some("the bit error rate was not measured")
    } else if had(&[Code::CableHot, Code::CableLowPower])
        && cable.ends().all(|end| snapshot[end].module().is_none())
    {
        Some("the modules were not read")
    } else {
        None
    }
}

/// Puts the step that is due in place of the advice to reseat the cable.
fn advise_next_step(snapshot: &Snapshot, repair: &Repair, finding: &mut Finding) {
    let is_empty = repair.port_in(snapshot).is_some_and(|port| {
        let module = snapshot[port].phy.as_ref().and_then(|phy| phy.module.as_deref());
        module.is_some_and(|module| !module.is_present())
    });
    let advice = finding.action.to_lowercase();
    let is_about_a_module = finding.code == Code::CableHot || advice.contains("replace the module");
    if is_empty || is_about_a_module || !advice.contains("reseat") {
        return;
    }
    let step = repair.step_after_failure(snapshot);
    // Such advice starts with something to rule out, such as a host without power.
    if step == REPLACE && advice.contains("reseat or replace") {
        finding.action = finding.action.replace("reseat or replace", "replace");
        return;
    }
    let is_kept = |sentence: &&str| {
        let sentence = sentence.to_lowercase();
        !sentence.contains("reseat") && !sentence.contains("replace the cable")
    };
    let rest: String = finding.action.split_inclusive(". ").filter(is_kept).collect();
    finding.action = format!("{step} {rest}").trim_end().to_owned();
}

/// Says in each fault of a repaired link that the fault is back. The link's probation is then no
/// longer reported. A silenced fault counts too.
pub(crate) fn mark_returned_faults<'a>(
    context: &Context<'_>,
    findings: &mut Vec<Finding>,
    silenced: impl Iterator<Item = &'a mut Finding>,
) {
    let mut failed = Vec::new();
    let mut mark = |finding: &mut Finding| {
        let is_back_in_service = |it: &&Repair| it.state != RepairState::OutOfService;
        let mut repairs = repairs(context).iter().filter(is_back_in_service);
        let Some(repair) = repairs.find(|repair| is_a_fault_of(repair, finding)) else { return };
        let preface = match repair.state {
            RepairState::Enabled => "the link has not come up after its repair",
            _ => "the fault is back after the repair",
        };
        finding.message = format!("{preface}: {}", finding.message);
        advise_next_step(context.snapshot, repair, finding);
        if came_up_by_itself(repair) {
            finding.message.push_str(
                "; the port came up without ibscope enable, so perhaps nobody repaired it",
            );
            finding.action = format!(
                "{} To disable the port again, run ibscope disable {} --reason TEXT.",
                finding.action,
                repair.target()
            );
        }
        finding.related.push(Code::RepairFailed);
        finding.evidence.push(format!("{}: {}", record_line(repair), repair.reason));
        let port = repair.port_in(context.snapshot);
        finding.evidence.extend(port.map(|port| repair.describe_serials(context.snapshot, port)));
        failed.push(repair);
    };
    findings.iter_mut().for_each(&mut mark);
    silenced.for_each(&mut mark);
    findings.retain(|finding| {
        !matches!(finding.code, Code::OnProbation | Code::RepairClosed)
            || !failed.iter().any(|repair| names_the_link(repair, &finding.ports))
    });
}
