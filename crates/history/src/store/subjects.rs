//! The subnets and hosts that have a history, and their documents.

use ibscope_fabric::Snapshot;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::blob;
use crate::error::{Error, Result};
use crate::time::Time;

/// The most subnets and hosts in one history.
const MAX_SUBJECTS: u32 = 64;
const COLUMNS: &str = "id, name, first_run, last_run, revision";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Subnet,
    Host,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Subnet => "subnet",
            Self::Host => "host",
        }
    }
}

/// A subnet or a host.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(crate) id: i64,
    pub(crate) name: String,
    pub(crate) first_run: Time,
    pub(crate) last_run: Time,
    pub(crate) revision: i64,
}

impl Subject {
    fn of(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            name: row.get(1)?,
            first_run: row.get(2)?,
            last_run: row.get(3)?,
            revision: row.get(4)?,
        })
    }

    pub(crate) fn create(db: &Connection, kind: Kind, name: &str, now: Time) -> Result<Self> {
        let count: u32 = db.query_row("SELECT count(*) FROM subjects", [], |row| row.get(0))?;
        if count >= MAX_SUBJECTS {
            let why = format!("it already has the limit of {MAX_SUBJECTS} subnets and hosts");
            return Err(Error::Invalid(why));
        }
        let sql = format!(
            "INSERT INTO subjects VALUES (NULL, ?1, ?2, x'', ?3, ?3, 0) RETURNING {COLUMNS}"
        );
        Ok(db.query_row(&sql, params![kind.name(), name, now], Self::of)?)
    }

    /// Stores `name` and `last_run`, and raises the revision.
    pub(crate) fn update(&mut self, db: &Connection) -> Result<()> {
        self.revision += 1;
        db.execute(
            "UPDATE subjects SET name = ?, last_run = ?, revision = ? WHERE id = ?",
            params![self.name, self.last_run, self.revision, self.id],
        )?;
        Ok(())
    }

    pub(crate) fn set_members(&self, db: &Connection, known: &Snapshot) -> Result<()> {
        let bytes: Vec<u8> = members(known).into_iter().flatten().collect();
        db.execute("UPDATE subjects SET members = ? WHERE id = ?", params![bytes, self.id])?;
        Ok(())
    }

    pub(crate) fn document(&self, db: &Connection, name: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT rowid FROM documents WHERE subject = ? AND name = ?";
        let row = db.query_row(sql, params![self.id, name], |row| row.get(0)).optional()?;
        row.map(|row| blob::read(db, "documents", row)).transpose()
    }

    /// A document that every run stores.
    pub(crate) fn required_document(&self, db: &Connection, name: &str) -> Result<Vec<u8>> {
        self.document(db, name)?.ok_or_else(|| Error::damaged(format!("it lacks its {name}")))
    }

    pub(crate) fn set_document(
        &self,
        db: &Connection,
        name: &str,
        data: &impl blob::Data,
    ) -> Result<()> {
        let row = params![self.id, name, blob::room_for(data)?];
        db.execute("REPLACE INTO documents VALUES (?, ?, ?)", row)?;
        blob::fill(db, "documents", data)
    }
}

/// The subjects of one kind, with the one that was read last first.
pub(crate) fn all(db: &Connection, kind: Kind) -> Result<Vec<Subject>> {
    let sql = format!("SELECT {COLUMNS} FROM subjects WHERE kind = ? ORDER BY last_run DESC, id");
    Ok(db.prepare(&sql)?.query_map([kind.name()], Subject::of)?.collect::<Result<_, _>>()?)
}

/// The GUIDs of the switches and of the adapters' ports, sorted. An adapter's own GUID would not
/// do, because its two ports may be in two subnets.
fn members(snapshot: &Snapshot) -> Vec<[u8; 8]> {
    let switches = snapshot.nodes().filter(|(_, node)| node.is_switch()).map(|(_, node)| node.guid);
    let adapters = snapshot.ports().filter(|(id, _)| !snapshot[id.node].is_switch());
    let ports = adapters.filter_map(|(_, port)| port.guid);
    let mut guids: Vec<_> = switches.chain(ports).map(|guid| guid.0.to_be_bytes()).collect();
    guids.sort_unstable();
    guids.dedup();
    guids
}

/// The stored subnet that `snapshot` shows, whichever port read it. The two must share at least
/// half of the members of the smaller one.
pub(crate) fn subnet_of(db: &Connection, snapshot: &Snapshot) -> Result<Option<Subject>> {
    let own = members(snapshot);
    let mut query = db.prepare(&format!("SELECT {COLUMNS}, members FROM subjects ORDER BY id"))?;
    let mut rows = query.query([])?;
    let mut best = (0, None);
    while let Some(row) = rows.next()? {
        let bytes: Vec<u8> = row.get(5)?;
        let (stored, _) = bytes.as_chunks::<8>();
        let shared = own.iter().filter(|guid| stored.binary_search(guid).is_ok()).count();
        if shared > best.0 && shared * 2 >= own.len().min(stored.len()) {
            best = (shared, Some(Subject::of(row)?));
        }
    }
    Ok(best.1)
}
