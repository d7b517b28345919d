//! The `data` column of a row. It can have tens of megabytes, and SQLite would make two copies of a
//! value that passes through a statement.

use rusqlite::blob::ZeroBlob;
use rusqlite::{Connection, MAIN_DB};

use crate::error::{Error, Result};

pub(super) fn read(db: &Connection, table: &str, row: i64) -> Result<Vec<u8>> {
    let blob = db.blob_open(MAIN_DB, table, "data", row, true)?;
    let mut data = vec![0; blob.len()];
    blob.read_at_exact(&mut data, 0)?;
    Ok(data)
}

/// What a statement inserts in place of `data`, before [`fill`] is called.
pub(super) fn room_for(data: &[u8]) -> Result<ZeroBlob> {
    let too_large = |_| Error::Invalid("the fabric is too large to be stored".into());
    data.len().try_into().map(ZeroBlob).map_err(too_large)
}

/// Writes `data` to the row that was inserted last.
pub(super) fn fill(db: &Connection, table: &str, data: &[u8]) -> Result<()> {
    let mut blob = db.blob_open(MAIN_DB, table, "data", db.last_insert_rowid(), false)?;
    blob.write_all_at(data, 0)?;
    Ok(blob.close()?)
}
