//! `link-flapping`: a link went down between two readings, and came back.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ibscope_fabric::{Change, ChangeKind, PortId};
use ibscope_wire::Counter;

use super::outliers::MIN_LINK_DOWNS_WITH_REBOOTS;
use super::rising_drops;
use crate::context::{Cable, Context, Unit};
use crate::draft::{Component, Draft};
use crate::error_rate::{MIN_NEW_ERRORS, physical_counters};
use crate::{Code, PossibleCause, Severity, words};

/// Firmware, network boot and the driver may each restart a link during one reboot.
const LINK_DOWNS_PER_REBOOT: u64 = 3;
/// In a long span, a host may be rebooted once in each of these periods, up to `MAX_REBOOTS` times.
const REBOOT_PERIOD: Duration = Duration::from_secs(4 * 3600);
const MAX_REBOOTS: u64 = 4;
/// No host reboots faster than this.
const SHORTEST_REBOOT: Duration = Duration::from_secs(5);
/// A host may restart its links for this long after its adapter has started.
const LONGEST_BOOT: Duration = Duration::from_secs(900);
/// The readings of one sweep are at most this much further apart than those of another sweep.
const SWEEP_JITTER: Duration = Duration::from_secs(1);
/// Link-downs that are further apart than this are a warning and not an error.
pub(super) const RARE: Duration = Duration::from_secs(86_400);

/// The end that counted more link-downs between two readings, and its count.
pub(super) fn downs(context: &Context<'_>, cable: Cable<'_>) -> Option<(PortId, Change)> {
    let rises = cable.ends().filter_map(|end| Some((end, context.rise(end, Counter::LinkDowned)?)));
    rises.min_by_key(|(_, change)| (Reverse(change.amount), change.kind != ChangeKind::Exact))
}

/// A line for each end that counted link-downs between two readings.
pub(super) fn evidence(context: &Context<'_>, cable: Cable<'_>) -> Vec<String> {
    let line = |end| {
        let change = words::change(Counter::LinkDowned, context.rise(end, Counter::LinkDowned)?);
        Some(format!("{}: {change}", context.name(end)))
    };
    cable.ends().filter_map(line).collect()
}

/// `drafts` are those of the other rules. Errors that a reboot caused are lowered to warnings there.
pub(super) fn check(context: &Context<'_>, drafts: &mut [Draft]) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let least = context.thresholds.rising_link_downs.unwrap_or(1);
    let has_flapped = |&cable: &Cable<'_>| {
        downs(context, cable).is_some_and(|(_, change)| change.amount >= least)
            && !cable
                .ends()
                .any(|end| snapshot[end].is_down() || context.departed.contains_key(&end.node))
    };
    let flapping: Vec<_> =
        context.cables_counting([Counter::LinkDowned]).filter(has_flapped).collect();
    if flapping.is_empty() {
        return Vec::new();
    }
    let is_unknown =
        |cable: Cable<'_>| cable.ends().all(|end| snapshot[end].counters.error().is_some());
    let (mut units, others) = context.by_whole_unit(flapping, is_unknown);
    let link_counts = links_of_hosts(context);
    let mut found = Vec::new();
    for cable in others {
        let host_end =
            cable.ends().find(|end| link_counts.get(&Unit::of(snapshot, end.node)) == Some(&1));
        let may_be_a_reboot = |end| {
            downs(context, cable).is_some_and(|(_, change)| {
                let are_few = change.amount <= link_downs_of_reboots(change);
                change.elapsed >= SHORTEST_REBOOT
                    && (change.amount == 1 || (are_few && has_restarted(context, end, change)))
            })
        };
        match host_end.filter(|&end| may_be_a_reboot(end) && !goes_down_often(context, end)) {
            Some(end) => {
                units.entry(Unit::of(snapshot, end.node)).or_default().push(cable.from(end))
            }
            None => found.extend(one_link(context, cable)),
        }
    }
    let mut rebooted = HashSet::new();
    for (unit, cables) in units {
        if matches!(unit, Unit::Node(node) if snapshot[node].is_switch()) {
            found.extend(whole_switch(context, unit, &cables));
            continue;
        }
        let amount =
            |cable: &Cable<'_>| downs(context, *cable).map_or(0, |(_, change)| change.amount);
        let fewest = cables.iter().map(amount).min().unwrap_or(0);
        let (together, flapping): (Vec<_>, Vec<_>) =
            cables.into_iter().partition(|cable| amount(cable) <= fewest + 1);
        found.extend(flapping.into_iter().filter_map(|cable| one_link(context, cable)));
        let mut changes = together.iter().filter_map(|&cable| downs(context, cable));
        if changes.any(|(_, change)| change.amount <= link_downs_of_reboots(change)) {
            let quiet = together.iter().filter(|&&cable| !errors_continue(context, cable));
            rebooted.extend(quiet.map(|cable| Component::Cable(cable.key())));
        }
        found.extend(whole_host(context, unit, &together));
    }
    // A link that goes down damages the bits that are on their way.
    let is_of_a_reboot = |draft: &&mut Draft| {
        matches!(draft.finding.code, Code::LinkErrors | Code::FecUncorrectable)
            && draft.components.iter().any(|component| rebooted.contains(component))
    };
    for draft in drafts.iter_mut().filter(is_of_a_reboot) {
        draft.finding.severity = draft.finding.severity.max(Severity::Warning);
        draft.finding.possible_cause = Some(PossibleCause::Reboot);
    }
    found
}

/// Whether the cable has counted errors since its last link-down. No reboot explains those.
fn errors_continue(context: &Context<'_>, cable: Cable<'_>) -> bool {
    let baseline = &context.baseline;
    let time_up = |end| {
        let changes = baseline.all_changes(end, Counter::LinkDowned);
        changes.filter(|change| change.amount == 0).map(|change| change.elapsed).max()
    };
    let Some(time_up) = cable.ends().map(time_up).min().flatten() else { return false };
    let is_recent = |span: Duration| span <= time_up + SWEEP_JITTER;
    let steady_rate = context.thresholds.rising_drops_per_second as f64;
    cable.ends().any(|end| {
        let changes = |counter| baseline.all_changes(end, counter);
        let mut errors = (physical_counters().flat_map(changes))
            .map(|change| (change.amount, change.elapsed))
            .chain(baseline.uncorrectable_blocks(end))
            .chain(baseline.lost_bits(end));
        let mut drops = rising_drops::COUNTERS.into_iter().flat_map(changes);
        errors.any(|(count, span)| is_recent(span) && count as f64 >= MIN_NEW_ERRORS)
            || drops
                .any(|it| is_recent(it.elapsed) && it.at_least_per_second() >= Some(steady_rate))
    })
}

/// The most link-downs that reboots explain in the span of `change`.
fn link_downs_of_reboots(change: Change) -> u64 {
    let reboots = 1 + change.elapsed.as_secs() / REBOOT_PERIOD.as_secs();
    LINK_DOWNS_PER_REBOOT * reboots.min(MAX_REBOOTS)
}

/// Whether the adapter's counters started again from zero in the span of `change`, as they do in a
/// reboot, or the link last went down while the host was booting.
fn has_restarted(context: &Context<'_>, host_end: PortId, change: Change) -> bool {
    let mut packets = context.baseline.all_changes(host_end, Counter::RcvPackets);
    let uptime = context.snapshot[host_end.node].firmware.as_ref().map(|info| info.uptime());
    let downs = (Cable::on(context.snapshot, host_end).ends())
        .flat_map(|end| context.baseline.all_changes(end, Counter::LinkDowned));
    let latest_down = downs.filter(|downs| downs.amount > 0).map(|downs| downs.elapsed).min();
    let span = change.elapsed.max(latest_down.unwrap_or_default() + LONGEST_BOOT);
    packets.any(|packets| packets.kind == ChangeKind::Reset)
        || uptime.is_some_and(|uptime| uptime > 0 && u64::from(uptime) < span.as_secs())
}

/// A reboot resets the adapter's own counter, so a high count there does not come from reboots.
fn goes_down_often(context: &Context<'_>, host_end: PortId) -> bool {
    context
        .reading(host_end, Counter::LinkDowned)
        .is_some_and(|downs| downs.value >= MIN_LINK_DOWNS_WITH_REBOOTS)
}

pub(super) fn links_of_hosts<'a>(context: &Context<'a>) -> HashMap<Unit<'a>, usize> {
    let mut counts = HashMap::new();
    for (id, node) in context
        .snapshot
        .nodes()
        .filter(|(_, node)| !node.is_switch() && !node.is_aggregation_node())
    {
        let cabled = node.ports().iter().filter(|port| port.is_cabled());
        let cabled: Vec<_> = cabled.map(|port| id.port(port.number())).collect();
        let links = context.planes.count_ports(context.snapshot, &cabled);
        *counts.entry(Unit::of(context.snapshot, id)).or_default() += links;
    }
    counts
}

fn severity(context: &Context<'_>, cable: Cable<'_>) -> Severity {
    let mut changes =
        cable.ends().flat_map(|end| context.baseline.all_changes(end, Counter::LinkDowned));
    let is_frequent = changes
        .any(|change| change.amount > 0 && change.elapsed.div_f64(change.amount as f64) <= RARE);
    if is_frequent || context.thresholds.rising_link_downs.is_some() {
        Severity::Error
    } else {
        Severity::Warning
    }
}

fn went_down(change: Change) -> String {
    format!("went down {} in {}", words::count(change.amount, "time"), words::span(change.elapsed))
}

fn one_link(context: &Context<'_>, cable: Cable<'_>) -> Option<Draft> {
    let (end, change) = downs(context, cable)?;
    let cable = cable.from(end);
    let message = format!("the link {}", went_down(change));
    let action = "Reseat the cable at both ends. If the link goes down again, replace the cable. Each link-down interrupts traffic.";
    let draft = context.on_cable(cable, Code::LinkFlapping, severity(context, cable), message);
    Some(draft.evidence(evidence(context, cable)).action(action).weight(change.amount as f64))
}

fn whole_switch(context: &Context<'_>, unit: Unit<'_>, cables: &[Cable<'_>]) -> Option<Draft> {
    let snapshot = context.snapshot;
    let message = format!(
        "every link of {} went down and came back, so the switch probably restarted",
        unit.name(snapshot)
    );
    let first = *cables.first()?;
    let draft = Draft::new(unit.about(snapshot), Code::LinkFlapping, severity(context, first), message)
        .symptom_of(first.ends().take(1).map(|end| end.node.port(0)))
        .links(cables.iter().map(|&cable| context.names(cable)))
        .action("Unless the restart was planned, read the switch's log, and check its power and temperature.");
    Some(draft.weight(f64::INFINITY))
}

/// Each of `cables` has the host's end first.
fn whole_host(context: &Context<'_>, unit: Unit<'_>, cables: &[Cable<'_>]) -> Option<Draft> {
    const REBOOTED: &str = "the host probably rebooted";
    let snapshot = context.snapshot;
    let changes = cables.iter().filter_map(|&cable| Some(downs(context, cable)?.1));
    let change = changes.min_by_key(|change| change.amount)?;
    let first = *cables.first()?;
    let host = unit.name(snapshot);
    let was_reset = first.ends().take(1).any(|end| has_restarted(context, end, change));
    let host_ends: Vec<_> = cables.iter().filter_map(|cable| cable.ends().next()).collect();
    let is_one_link = context.planes.count_ports(snapshot, &host_ends) == 1;
    if is_one_link && change.amount == 1 && !was_reset {
        let message =
            format!("the link {}; either {host} rebooted or its cable is loose", went_down(change));
        let action = format!(
            "Check the uptime of {host}. If the host did not reboot, reseat the cable at both ends."
        );
        let draft = context.on_cable(first, Code::LinkFlapping, Severity::Warning, message);
        let draft = draft.possible_cause_if(true, PossibleCause::Reboot);
        return Some(draft.evidence(evidence(context, first)).action(action));
    }
    let (severity, cause) = match change.amount {
        _ if first.ends().take(1).any(|end| goes_down_often(context, end)) => {
            (severity(context, first), "its driver or firmware probably keeps restarting")
        }
        1 => (Severity::Notice, REBOOTED),
        downs if downs <= link_downs_of_reboots(change) => {
            let severity = if was_reset { Severity::Notice } else { Severity::Warning };
            (severity, REBOOTED)
        }
        _ => (severity(context, first), "the host or its driver keeps restarting"),
    };
    let message = format!("every link of {host} {}, so {cause}", went_down(change));
    let draft = Draft::new(unit.about(snapshot), Code::LinkFlapping, severity, message)
        .links(cables.iter().map(|&cable| context.names(cable)))
        .action("Unless the reboot was planned, read the host's kernel log.")
        .possible_cause_if(cause == REBOOTED, PossibleCause::Reboot);
    Some(draft.weight(change.amount as f64))
}
