//! The daily counts and bit error rates of links.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use ibscope_fabric::{Baseline, PortId, PortKey, PortName, ReadingSet, Snapshot};
use rusqlite::Connection;
use serde::Serialize;

use crate::compare::Comparison;
use crate::error::Result;
use crate::packing::{unpack_snapshot, unpack_some_readings};
use crate::query::Swept;
use crate::run::Run;
use crate::store::days::{self, PortDay};
use crate::store::subjects::Subject;
use crate::store::{RETENTION, subnet};
use crate::time::{DAY, Time};

/// A rising bit error rate is looked for in this many days.
const RISING_DAYS: u32 = 30;
/// Fewer bit errors than this in a day say too little about a trend.
const ENOUGH_BIT_ERRORS: f64 = 100.0;
/// The rules are given a port's daily rates only if the last one is this many times the lowest.
const LEAST_RISE: f64 = 3.0;

/// What one end of a link received, day by day.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trend {
    /// The end.
    pub port: PortName,
    /// Every day from the first that the history has, up to that of the last run.
    pub days: Vec<Day>,
}

/// What a port counted on one day. Counts between two runs belong to the day of the later run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Day {
    /// The date in UTC, as in 2026-03-14.
    pub date: String,
    /// Physical errors.
    pub errors: u64,
    /// How often the link went down.
    pub link_downs: u64,
    /// The raw bit error rate, if it was measured. It is zero if there was no bit error.
    pub raw_ber: Option<f64>,
}

/// The bit errors of `ports` since the readings in `start`. They are counted for `day`.
fn bit_errors(
    snapshot: &Snapshot,
    known: &Snapshot,
    start: ReadingSet,
    day: u32,
    ports: impl Iterator<Item = PortId>,
) -> Vec<PortDay> {
    let start = [Arc::new(start)];
    let baseline = Baseline::new(snapshot, Some(known)).with_readings(&start);
    let counts = ports.filter_map(|id| {
        let (ber, _) = baseline.long_raw_ber(id)?;
        Some(PortDay {
            port: snapshot.key_of(id),
            day,
            bit_errors: ber.events as f64,
            bits: ber.trials,
            ..PortDay::default()
        })
    });
    counts.collect()
}

/// In the first run of a day that measures bit errors everywhere, adds the bit errors since the last
/// such run, and finds the ports on which their rate has risen.
pub(crate) fn close_day(
    db: &Connection,
    subject: Option<&Subject>,
    run: &Run<'_>,
    comparison: &mut Comparison,
) -> Result<()> {
    let (snapshot, now) = (run.snapshot, run.now());
    let last_run = comparison.period.after;
    let next = &mut comparison.next;
    if next.notes.day_started.is_some_and(|started| started.day() == now.day())
        || !comparison.is_recordable
        || !snapshot.scope.is_everything()
        || !snapshot.ports().any(|(_, port)| port.phy_counters.is_read() || port.fec.is_read())
    {
        return Ok(());
    }
    // With one run a day, the bit errors belong to the run that saw them, as the other counts do.
    let started = next.notes.day_started.replace(now);
    let day = started.filter(|_| started != last_run).unwrap_or(now).day();
    comparison.starts_day = true;
    let Some(subject) = subject else { return Ok(()) };
    let start = subnet::reading_set(db, subject, subnet::DAY_START)?;
    let cabled = snapshot.ports().filter(|(_, port)| port.is_cabled()).map(|(id, _)| id);
    let new_days = bit_errors(snapshot, &next.known, start, day, cabled);

    let visit_days = |visit: &mut dyn FnMut(PortKey, (u32, f64))| -> Result<()> {
        let mut note = |counts: &PortDay| {
            let restart = next.restarts.get(&counts.port).and_then(|it| it.phy.as_ref());
            let is_of_this_cable =
                restart.is_none_or(|it| Time::from(it.taken()).day() <= counts.day);
            if counts.bit_errors >= ENOUGH_BIT_ERRORS && is_of_this_cable {
                visit(counts.port, (counts.day, counts.bit_errors / counts.bits));
            }
        };
        days::visit_bit_errors(db, subject, now.day().saturating_sub(RISING_DAYS), &mut note)?;
        new_days.iter().for_each(note);
        Ok(())
    };
    // All days of all ports would take much memory, so a first pass keeps only each port's last day
    // and the lowest rate before it.
    let mut extremes = HashMap::<PortKey, ((u32, f64), f64)>::default();
    visit_days(&mut |port, day| {
        let (last, lowest) = extremes.entry(port).or_insert((day, f64::INFINITY));
        if last.0 < day.0 {
            *lowest = lowest.min(last.1);
        }
        *last = day;
    })?;
    let risen = extremes.into_iter().filter(|(_, (last, lowest))| lowest * LEAST_RISE <= last.1);
    let mut rising: BTreeMap<_, Vec<(u32, f64)>> =
        risen.map(|(port, _)| (port, Vec::new())).collect();
    if !rising.is_empty() {
        visit_days(&mut |port, day| {
            if let Some(days) = rising.get_mut(&port) {
                days.pop_if(|last| last.0 >= day.0);
                days.push(day);
            }
        })?;
    }
    next.notes.rising_ber = rising;
    comparison.counts.extend(new_days);
    Ok(())
}

/// The trend of each of `ports`, from `since` on.
pub(crate) fn of_ports(
    db: &Connection,
    subject: &Subject,
    ports: &[PortName],
    since: Time,
    swept: Option<Swept<'_>>,
) -> Result<Vec<Trend>> {
    let last_day = subject.last_run.day();
    let first_day = since.max(subject.first_run).max(subject.last_run - RETENTION).day();
    let keys: Vec<_> = ports.iter().map(|port| (port.node_guid, port.port)).collect();
    let today = bit_errors_of_today(db, subject, &keys, swept)?;
    let trend = |(port, key): (&PortName, &PortKey)| {
        let mut totals = BTreeMap::<u32, PortDay>::new();
        let stored = days::of_port(db, subject, *key, first_day)?;
        totals.extend(stored.into_iter().map(|counts| (counts.day, counts)));
        for counts in today.iter().filter(|counts| counts.port == *key) {
            let total = totals.entry(counts.day).or_default();
            total.bit_errors += counts.bit_errors;
            total.bits += counts.bits;
        }
        let days = (first_day..=last_day).map(|day| {
            let counts = totals.get(&day).copied().unwrap_or_default();
            Day {
                date: Time::from(DAY * day).to_string().chars().take_while(|&c| c != 'T').collect(),
                errors: counts.errors,
                link_downs: counts.link_downs,
                raw_ber: (counts.bits > 0.0).then(|| counts.bit_errors / counts.bits),
            }
        });
        Ok(Trend { port: port.clone(), days: days.collect() })
    };
    ports.iter().zip(&keys).map(trend).collect()
}

/// The bit errors since the day started, which are not in the table yet.
fn bit_errors_of_today(
    db: &Connection,
    subject: &Subject,
    ports: &[PortKey],
    swept: Option<Swept<'_>>,
) -> Result<Vec<PortDay>> {
    let Some(start) = subject.document(db, subnet::DAY_START)? else { return Ok(Vec::new()) };
    let start = unpack_some_readings(&start, |port| ports.contains(&port))?;
    let count = |Swept { snapshot, known }: Swept<'_>| {
        let all = snapshot.ports().map(|(id, _)| id);
        let wanted = all.filter(|&id| ports.contains(&snapshot.key_of(id)));
        bit_errors(snapshot, known, start, subject.last_run.day(), wanted)
    };
    if let Some(swept) = swept {
        return Ok(count(swept));
    }
    let Some(snapshot) = subject.document(db, subnet::SNAPSHOT)? else { return Ok(Vec::new()) };
    let mut snapshot = unpack_snapshot(&snapshot)?;
    let state = subnet::load(db, subject)?;
    snapshot.set_readings(&state.latest);
    Ok(count(Swept { snapshot: &snapshot, known: &state.known }))
}
