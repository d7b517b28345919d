//! What the counters say has happened since the run before, and where each port's window starts.

use std::sync::Arc;
use std::time::Duration;

use ibscope_fabric::{
    Change, ChangeKind, Link, PortKey, PortReadings, ReadingSet, Snapshot, count,
};
use ibscope_health::physical_errors;
use ibscope_wire::{Counter, CounterKind};

use super::link_events::{self, LinkEvent};
use super::links::LinkChanges;
use super::{Comparison, LINK_DOWNS_OF_A_REPAIR};
use crate::event::{EventKind, Period};
use crate::run::{DEFAULT_WINDOW, LONGEST_WINDOW};
use crate::state::{Burst, Return, State};
use crate::store::days::PortDay;
use crate::time::{HOUR, Time};

/// No window starts this long ago, so older readings of single ports are dropped.
const OLDEST_READING: Duration = LONGEST_WINDOW.saturating_mul(2);
/// A link that was down for longer than this is taken to have been repaired.
const LONGEST_OUTAGE: Duration = HOUR;
/// The fewest errors that make an event, and the time in which a port has at most one such event.
const BURST_ERRORS: u64 = 10;
const BURST_PERIOD: Duration = HOUR;
/// In choosing an onset, a link-down weighs as much as this many symbol errors.
const LINK_DOWN_WEIGHT: f64 = 120.0;

type Ends = [PortKey; 2];

pub(super) fn compare(
    comparison: &mut Comparison,
    state: &State,
    now: &Snapshot,
    changes: &LinkChanges,
) {
    update_latest(comparison, state, now);
    if state.time.is_none() {
        return;
    }
    let latest = comparison.next.latest.clone();
    let mut onsets = ReadingSet::default();
    let mut flaps = Vec::new();
    for link in now.links() {
        let ends = link.ends().map(|end| now.key_of(end));
        let first = link.ends()[0];
        let link_downs = link_downs(&state.latest, &latest, ends);
        let was_gone = link.nodes().iter().any(|node| state.notes.gone.contains(&node.guid));
        let is_added = changes.added.contains(&first);
        let lost_since = changes.returned.get(&first).copied();
        let is_back = lost_since.is_some() || was_gone;
        if is_added || is_back || link_downs > 0 {
            comparison.came_up.extend(link.ends());
        }
        if is_added || (is_back && note_return(comparison, state, link, ends, lost_since)) {
            ends.into_iter().for_each(|end| comparison.next.restart(end));
            continue;
        }
        if link_downs > 0 {
            flaps.push((link, LinkEvent::Flapped(link_downs)));
        }
        for at in 0..2 {
            count_errors(comparison, state, link, ends, at);
        }
        if let Some(set) = onset(comparison, state, ends) {
            onsets.extend(ends.iter().filter_map(|end| Some((*end, set.get(end)?.clone()))));
        }
    }
    link_events::add(comparison, now, flaps);
    for port in comparison.next.notes.lost.keys().filter(|it| !state.notes.lost.contains_key(it)) {
        let day = comparison.period.time.day();
        comparison.counts.push(PortDay { port: *port, day, link_downs: 1, ..PortDay::default() });
    }
    if !(onsets.is_empty() && state.onsets.is_empty()) {
        comparison.next.onsets = Arc::new(onsets);
    }
    let now = comparison.now();
    let notes = &mut comparison.next.notes;
    notes.returned.retain(|_, it| now.since(it.up) < LONGEST_WINDOW);
    notes.bursts.retain(|port, _| latest.contains_key(port));
}

/// Takes the new readings, and starts the window of the ports that are new or were cleared.
fn update_latest(comparison: &mut Comparison, state: &State, now: &Snapshot) {
    let oldest = (comparison.now() - OLDEST_READING).since_epoch();
    let next = &mut comparison.next;
    let mut latest = now.readings();
    for (port, readings) in latest.iter().filter(|_| state.time.is_some()) {
        let Some(before) = state.latest.get(&port) else {
            *Arc::make_mut(&mut next.restarts).entry(port) = readings.clone();
            continue;
        };
        let samples = before.counters.as_ref().zip(readings.counters.as_ref());
        if let Some(cleared) = samples.and_then(|(before, now)| before.cleared_before(now)) {
            let restart = Arc::make_mut(&mut next.restarts).entry(port);
            restart.counters = Some(cleared);
        }
    }
    for (port, before) in state.latest.iter() {
        let readings = latest.entry(port);
        readings.fill_from(before);
        readings.drop_before(oldest);
    }
    latest.retain(|readings| !readings.is_empty());
    next.latest = Arc::new(latest);
    if next.restarts.values().any(|restart| restart.taken() < oldest) {
        Arc::make_mut(&mut next.restarts).retain(|restart| restart.taken() >= oldest);
    }
}

fn change(
    earlier: &ReadingSet,
    later: &ReadingSet,
    port: PortKey,
    counter: Counter,
) -> Option<Change> {
    later.get(&port)?.counters.as_ref()?.since(earlier.get(&port)?.counters.as_ref()?, counter)
}

/// The link-downs at the end that counted more of them.
fn link_downs(earlier: &ReadingSet, later: &ReadingSet, ends: Ends) -> u64 {
    let changes =
        ends.into_iter().filter_map(|end| change(earlier, later, end, Counter::LinkDowned));
    changes.map(|change| change.amount).max().unwrap_or(0)
}

/// Notes that a link is back. Returns true if its window should start again, because the link was
/// repaired or its host was booted. A link that keeps going away is left to count its link-downs.
fn note_return(
    comparison: &mut Comparison,
    state: &State,
    link: Link<'_>,
    ends: Ends,
    lost_since: Option<Time>,
) -> bool {
    let (now, latest) = (comparison.now(), &comparison.next.latest);
    let has_rebooted = ends.into_iter().any(|end| {
        let packets = change(&state.latest, latest, end, Counter::RcvPackets);
        packets.is_some_and(|packets| packets.kind == ChangeKind::Reset)
    });
    let has_returned_before = (state.notes.returned.get(&ends[0]))
        .is_some_and(|earlier| now.since(earlier.up) < comparison.window);
    let was_a_switch_gone =
        link.nodes().iter().any(|node| node.is_switch() && state.notes.gone.contains(&node.guid));
    let down = lost_since.unwrap_or(now);
    let is_outage = now.since(down) < LONGEST_OUTAGE
        && !has_rebooted
        && !was_a_switch_gone
        && link_downs(&comparison.window_start, latest, ends) > 0;
    let is_repaired = link_downs(&state.latest, latest, ends) <= LINK_DOWNS_OF_A_REPAIR
        && (has_rebooted || !has_returned_before);
    comparison
        .next
        .notes
        .returned
        .extend(ends.map(|end| (end, Return { down, up: now, is_outage })));
    is_repaired
}

/// Adds the errors that arrived at end `at` of `link` to the trend and to the port's burst.
fn count_errors(comparison: &mut Comparison, state: &State, link: Link<'_>, ends: Ends, at: usize) {
    let (port, now) = (ends[at], comparison.now());
    let latest = &comparison.next.latest;
    let Some((before, readings)) = state.latest.get(&port).zip(latest.get(&port)) else { return };
    let (errors, _) = physical_errors(before, readings);
    let link_downs =
        change(&state.latest, latest, port, Counter::LinkDowned).map_or(0, |it| it.amount);
    if errors > 0 || link_downs > 0 {
        let counts = PortDay { port, day: now.day(), errors, link_downs, ..PortDay::default() };
        comparison.counts.push(counts);
    }

    let bursts = &mut comparison.next.notes.bursts;
    let fresh =
        (errors > 0).then(|| Burst { since: before.taken().into(), errors: 0, is_reported: false });
    let Some(mut burst) = bursts.remove(&port).or(fresh) else { return };
    burst.errors = burst.errors.saturating_add(errors);
    let is_over = now.since(burst.since) >= BURST_PERIOD;
    if burst.errors >= BURST_ERRORS && (is_over || !burst.is_reported) {
        bursts.insert(port, Burst { since: now, errors: 0, is_reported: true });
        let mut names = link.names();
        names.rotate_left(at);
        let message = format!("{} counted {}", names[0], count(burst.errors, "physical error"));
        let period = Period { after: Some(burst.since), time: now };
        comparison
            .events
            .push(period.event(EventKind::ErrorBurst, names, message).counting(burst.errors));
        comparison.is_urgent |= !burst.is_reported;
    } else if !is_over {
        bursts.insert(port, burst);
    }
}

/// The set that has the link's onset: the earlier readings since which its errors have the highest
/// rate. Errors and link-downs decide first, and then dropped packets.
fn onset<'a>(comparison: &Comparison, state: &'a State, ends: Ends) -> Option<&'a ReadingSet> {
    let latest = &comparison.next.latest;
    let oldest = (comparison.now() - comparison.window.max(DEFAULT_WINDOW)).since_epoch();
    let rates = |set: &ReadingSet| {
        let rates = ends.iter().filter_map(|end| {
            let earlier = set.get(end).filter(|earlier| earlier.taken() >= oldest)?;
            Some(rates_between(earlier, latest.get(end)?))
        });
        rates.fold((0.0, 0.0), |sum, rates| (sum.0 + rates.0, sum.1 + rates.1))
    };
    let (old, new) = (rates(&state.onsets), rates(&state.latest));
    if new > old { Some(&state.latest) } else { (old > (0.0, 0.0)).then_some(&*state.onsets) }
}

/// The weighted errors and the dropped packets in a second.
fn rates_between(earlier: &PortReadings, later: &PortReadings) -> (f64, f64) {
    let seconds = later.taken().saturating_sub(earlier.taken()).as_secs_f64().max(1.0);
    let amount = |counter| {
        let samples = later.counters.as_ref().zip(earlier.counters.as_ref());
        samples
            .and_then(|(later, earlier)| later.since(earlier, counter))
            .map_or(0.0, |it| it.amount as f64)
    };
    let drops = (Counter::ALL.iter().copied())
        .filter(|&it| it.kind() == CounterKind::Dropped && it != Counter::Vl15Dropped);
    let errors = physical_errors(earlier, later).1 + amount(Counter::LinkDowned) * LINK_DOWN_WEIGHT;
    (errors / seconds, drops.map(amount).sum::<f64>() / seconds)
}
