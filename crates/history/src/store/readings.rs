//! The readings of earlier runs. They are thinned out as they age.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::blob;
use super::subjects::Subject;
use crate::error::Result;
use crate::run::LONGEST_WINDOW;
use crate::time::Time;

/// The gap between two stored readings may be this long, or a quarter of their age. A window is
/// therefore up to a quarter too long.
const SHORTEST_STEP: Duration = Duration::from_secs(15 * 60);

/// The times of the stored readings, oldest first.
pub(crate) fn times(db: &Connection, subject: &Subject) -> Result<Vec<Time>> {
    let mut query = db.prepare("SELECT time FROM readings WHERE subject = ? ORDER BY time")?;
    Ok(query.query_map([subject.id], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The reading at the start of the window: the newest one that is old enough, or else the oldest.
pub(crate) fn window_start(times: &[Time], now: Time, window: Duration) -> Option<Time> {
    let old_enough = times.iter().rfind(|&&time| now.since(time) >= window);
    old_enough.or(times.first().filter(|&&time| time <= now)).copied()
}

pub(crate) fn get(db: &Connection, subject: &Subject, time: Time) -> Result<Vec<u8>> {
    let sql = "SELECT rowid FROM readings WHERE subject = ? AND time = ?";
    blob::read(db, "readings", db.query_row(sql, params![subject.id, time], |row| row.get(0))?)
}

/// Stores the newest reading. Later readings are from before the clock was set back, and go.
pub(crate) fn add(
    db: &Connection,
    subject: &Subject,
    now: Time,
    data: &impl blob::Data,
) -> Result<()> {
    let mut times = times(db, subject)?;
    let later = times.split_off(times.partition_point(|&time| time < now));
    for time in needless(&times, now).into_iter().chain(later) {
        db.execute(
            "DELETE FROM readings WHERE subject = ? AND time = ?",
            params![subject.id, time],
        )?;
    }
    let row = params![subject.id, now, blob::room_for(data)?];
    db.execute("INSERT INTO readings VALUES (?, ?, ?)", row)?;
    blob::fill(db, "readings", data)
}

/// Those of the `earlier` readings that no window needs, once there is a reading from `now`.
fn needless(earlier: &[Time], now: Time) -> Vec<Time> {
    let mut needless = Vec::new();
    let mut kept: Option<Time> = None;
    for (index, &time) in earlier.iter().enumerate() {
        let next = earlier.get(index + 1).copied().unwrap_or(now);
        let step = SHORTEST_STEP.max(now.since(next) / 4);
        if now.since(next) >= LONGEST_WINDOW || kept.is_some_and(|kept| next.since(kept) <= step) {
            needless.push(time);
        } else {
            kept = Some(time);
        }
    }
    needless
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{DAY, HOUR};

    #[test]
    fn ninety_days_of_sweeps_leave_few_readings_and_every_window_has_a_close_start() {
        let mut times = Vec::new();
        for minute in (0..90 * 24 * 60).step_by(5) {
            let now = Time::from(Duration::from_secs(minute * 60));
            let needless = needless(&times, now);
            times.retain(|time| !needless.contains(time));
            times.push(now);
            assert!(times.len() <= 50, "{}", times.len());
            for window in [HOUR, DAY, LONGEST_WINDOW] {
                let span = now.since(window_start(&times, now, window).unwrap());
                assert!(span >= window.min(now.since_epoch()) && span <= window.mul_f64(1.25));
            }
        }
    }
}
