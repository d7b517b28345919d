//! The `data` column of a row. It can have tens of megabytes, and SQLite would make two copies of a
//! value that passes through a statement.

use std::io::{BufWriter, Write};

use rusqlite::blob::ZeroBlob;
use rusqlite::{Connection, MAIN_DB};

use crate::error::{Error, Result};

/// What can be stored in the column.
pub(crate) trait Data {
    /// How many bytes [`Self::write_to`] writes.
    fn size(&self) -> Result<usize>;

    fn write_to(&self, out: &mut impl Write) -> Result<()>;
}

impl Data for Vec<u8> {
    fn size(&self) -> Result<usize> {
        Ok(self.len())
    }

    fn write_to(&self, out: &mut impl Write) -> Result<()> {
        Ok(out.write_all(self)?)
    }
}

pub(super) fn read(db: &Connection, table: &str, row: i64) -> Result<Vec<u8>> {
    let blob = db.blob_open(MAIN_DB, table, "data", row, true)?;
    let mut data = vec![0; blob.len()];
    blob.read_at_exact(&mut data, 0)?;
    Ok(data)
}

/// What a statement inserts in place of `data`, before [`fill`] is called.
pub(super) fn room_for(data: &impl Data) -> Result<ZeroBlob> {
    let too_large = |_| Error::Invalid("the fabric is too large to be stored".into());
    data.size()?.try_into().map(ZeroBlob).map_err(too_large)
}

/// Writes `data` to the row that was inserted last.
pub(super) fn fill(db: &Connection, table: &str, data: &impl Data) -> Result<()> {
    let mut blob = db.blob_open(MAIN_DB, table, "data", db.last_insert_rowid(), false)?;
    let mut out = BufWriter::with_capacity(256 << 10, &mut blob);
    data.write_to(&mut out)?;
    out.flush()?;
    drop(out);
    Ok(blob.close()?)
}
