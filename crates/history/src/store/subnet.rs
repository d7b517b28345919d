//! Loading and saving the [`State`] of a subnet.

use std::sync::Arc;

use ibscope_fabric::{ReadingSet, Snapshot};
use rusqlite::Connection;

use super::subjects::Subject;
use super::{readings, repairs};
use crate::error::Result;
use crate::packing::{gunzip, gzip, pack_snapshot, unpack_readings, unpack_snapshot};
use crate::state::{Notes, State};

/// The names of a subnet's documents.
pub(crate) const SNAPSHOT: &str = "snapshot";
pub(crate) const DAY_START: &str = "day-start";
const KNOWN_LINKS: &str = "known-links";
const NOTES: &str = "notes";
const RESTARTS: &str = "restarts";
const ONSETS: &str = "onsets";

pub(crate) fn load(db: &Connection, subject: &Subject) -> Result<State> {
    Ok(State {
        time: Some(subject.last_run),
        known: Arc::new(known_links(db, subject)?),
        latest: Arc::new(unpack_readings(&readings::get(db, subject, subject.last_run)?)?),
        restarts: Arc::new(reading_set(db, subject, RESTARTS)?),
        onsets: Arc::new(reading_set(db, subject, ONSETS)?),
        notes: notes(db, subject)?,
        repairs: repairs::load(db, subject)?,
    })
}

pub(crate) fn known_links(db: &Connection, subject: &Subject) -> Result<Snapshot> {
    unpack_snapshot(&subject.required_document(db, KNOWN_LINKS)?)
}

fn notes(db: &Connection, subject: &Subject) -> Result<Notes> {
    Ok(serde_json::from_str(&gunzip(&subject.required_document(db, NOTES)?)?)?)
}

/// A set that was never stored is empty.
pub(crate) fn reading_set(db: &Connection, subject: &Subject, name: &str) -> Result<ReadingSet> {
    subject.document(db, name)?.map_or(Ok(ReadingSet::default()), |data| unpack_readings(&data))
}

/// Stores the parts of `state` that differ from `stored`, and raises the subject's revision.
pub(crate) fn save(
    db: &Connection,
    subject: &mut Subject,
    stored: &State,
    state: &State,
) -> Result<()> {
    subject.last_run = state.time.unwrap_or(subject.last_run);
    if !Arc::ptr_eq(&stored.latest, &state.latest) {
        readings::add(db, subject, subject.last_run, &*state.latest)?;
    }
    if !Arc::ptr_eq(&stored.known, &state.known) || stored.time.is_none() {
        subject.set_document(db, KNOWN_LINKS, &pack_snapshot(&state.known)?)?;
        subject.set_members(db, &state.known)?;
    }
    let sets =
        [(RESTARTS, &stored.restarts, &state.restarts), (ONSETS, &stored.onsets, &state.onsets)];
    for (name, _, set) in sets.into_iter().filter(|(_, old, new)| !Arc::ptr_eq(old, new)) {
        subject.set_document(db, name, &**set)?;
    }
    if stored.repairs != state.repairs {
        repairs::save(db, subject, &state.repairs)?;
    }
    let notes = serde_json::to_vec(&state.notes)?;
    subject.set_document(db, NOTES, &gzip(|out| std::io::Write::write_all(out, &notes))?)?;
    subject.update(db)
}
