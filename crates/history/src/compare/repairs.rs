//! How a run moves each repair on: first by the state of its port, and then by the findings.

use std::time::{Duration, SystemTime};

use ibscope_fabric::{Planes, PortId, Snapshot};
use ibscope_health::{Code, Finding, Repair, RepairState, Report};

use super::Comparison;
use crate::event::EventKind;
use crate::run::Run;

/// A repair is recorded before its Set is sent. For this long, the port may still be as it was.
const SET_DELAY: Duration = Duration::from_secs(60);

pub(super) fn compare(comparison: &mut Comparison, run: &Run<'_>) {
    let snapshot = run.snapshot;
    let now = SystemTime::from(comparison.now());
    let mut repairs = std::mem::take(&mut comparison.next.repairs);
    // The repair of a switch that was replaced or retired can never end.
    repairs.retain(|repair| repair.port_in(&comparison.next.known).is_some());
    repairs.retain_mut(|repair| {
        // A run that read the links before the record was made knows nothing about the repair.
        let age = run.discovered.duration_since(repair.since).ok();
        let Some((id, age)) = repair.port_in(snapshot).zip(age) else { return true };
        let port = &snapshot[id];
        let planes = repair.planes_in(snapshot);
        let is_disabled = |plane: &PortId| snapshot[*plane].is_disabled();
        // A cable of which only some planes could be disabled is still out of service.
        let is_up = port.peer().is_some()
            && port.info.is_some()
            && !port.is_down()
            && !planes.iter().any(is_disabled);
        match repair.state {
            RepairState::OutOfService | RepairState::Enabled if is_up => {
                repair.state = RepairState::OnProbation;
                repair.since = now;
                let peers: Vec<_> = planes.iter().filter_map(|&it| snapshot[it].peer()).collect();
                repair.peer = port.peer().map(|peer| snapshot.name_of(peer));
                if !repair.planes.is_empty() {
                    let whole = |peer| Planes::of(snapshot).aggregated_port(snapshot, peer);
                    repair.peer = port.peer().map(|peer| snapshot.whole_name_of(whole(peer)));
                    repair.peer_planes = peers.iter().map(|&it| snapshot.key_of(it)).collect();
                }
                for end in planes.into_iter().chain(peers) {
                    comparison.next.set_aside(snapshot.key_of(end));
                    if !comparison.came_up.contains(&end) {
                        comparison.came_up.push(end);
                    }
                }
                comparison.new_probations.push(id);
            }
            RepairState::OutOfService => {}
            _ if planes.iter().all(is_disabled) && age >= SET_DELAY => {
                repair.state = RepairState::OutOfService;
                repair.since = now;
                repair.enabled_by = None;
                let message = "the port is disabled again, and ibscope did not disable it";
                add(comparison, EventKind::Disabled, repair, message.to_owned());
            }
            // No link is expected on a port that never had one.
            RepairState::Enabled if repair.peer.is_none() && age >= SET_DELAY => return false,
            _ => {}
        }
        true
    });
    comparison.next.repairs = repairs;
}

/// Adds what is known only after the modules were read and the rules have run. `report` is `None`
/// if its findings must not open or close anything.
pub(crate) fn conclude(comparison: &mut Comparison, snapshot: &Snapshot, report: Option<&Report>) {
    let silenced = report.iter().flat_map(|it| &it.silenced).map(|it| &it.finding);
    let findings: Vec<&Finding> = (report.iter().flat_map(|it| &it.findings).chain(silenced))
        .filter(|it| it.code == Code::RepairClosed || it.related.contains(&Code::RepairFailed))
        .collect();
    let mut repairs = std::mem::take(&mut comparison.next.repairs);
    repairs.retain_mut(|repair| {
        let Some(port) = repair.port_in(snapshot) else { return true };
        let serials = repair.describe_serials(snapshot, port);
        if comparison.new_probations.contains(&port) {
            let rate = snapshot.link(port).and_then(|link| match repair.planes[..] {
                [] => link.rate().map(|rate| rate.to_string()),
                _ => Planes::of(snapshot).link(snapshot, link).rate_words(),
            });
            let rate = rate.map(|rate| format!(" at {rate}")).unwrap_or_default();
            let how = if repair.enabled_by.is_some() { "" } else { " without ibscope enable" };
            let message = format!("the link came up{rate}{how}, and is on probation; {serials}");
            add(comparison, EventKind::ProbationStarted, repair, message);
        }
        let is_about_it = |finding: &&Finding| {
            finding.ports.iter().any(|port| repair.has_port((port.node_guid, port.port)))
        };
        let own: Vec<_> = findings.iter().copied().filter(is_about_it).collect();
        let now = SystemTime::from(comparison.now());
        match (own.iter().find(|it| it.code != Code::RepairClosed), repair.state) {
            (Some(fault), RepairState::OnProbation) => {
                repair.state = RepairState::FaultIsBack;
                repair.since = now;
                // Without an enable, perhaps nobody has tried a repair.
                if repair.enabled_by.is_some() {
                    repair.failures = repair.failures.saturating_add(1);
                }
                let message = format!("{}: {}; {serials}", fault.code, fault.message);
                add(comparison, EventKind::RepairFailed, repair, message);
            }
            // The time without a fault starts again.
            (Some(_), RepairState::FaultIsBack) => repair.since = now,
            (None, _) if !own.is_empty() => {
                let message = format!("{}; {serials}", own[0].message);
                add(comparison, EventKind::RepairClosed, repair, message);
                return false;
            }
            _ => {}
        }
        true
    });
    comparison.next.repairs = repairs;
}

fn add(comparison: &mut Comparison, kind: EventKind, repair: &Repair, message: String) {
    comparison.add(comparison.period.event(kind, repair.ends().cloned(), message));
}
