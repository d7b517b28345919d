//! Opening the SQLite file safely. Each module below this one has the queries of its tables.

pub(crate) mod blob;
pub(crate) mod days;
pub(crate) mod events;
pub(crate) mod readings;
pub(crate) mod repairs;
pub(crate) mod subjects;
pub(crate) mod subnet;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use ibscope_wire::Guid;
use nix::fcntl::{Flock, FlockArg};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

use crate::error::{Error, Result};
use crate::location;
use crate::time::DAY;

/// The version of a file is the number of these that it has had. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("store/v1.sql"), include_str!("store/v2.sql")];
/// "ibsc", in the header of the file.
const APPLICATION_ID: u32 = 0x6962_7363;
/// How long to wait for another process that is writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long events and daily counts are kept.
pub(crate) const RETENTION: Duration = DAY.saturating_mul(90);

pub(crate) struct Store(Connection);

impl Store {
    /// Opens the history in `folder` for writing, and creates it if there is none. A file that is
    /// damaged, read-only or from a later release is not changed.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let path = location::file_in(folder);
        if is_read_only(folder) || is_read_only(&path) {
            return Err(Error::ReadOnly);
        }
        let _lock = lock(folder)?;
        // SQLite would create the file readable by everybody. Its other files copy this mode. An
        // existing file must not be opened here: closing it would drop this process's SQLite locks.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
            _ => {}
        }
        let (mut connection, version) = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        if connection.is_readonly(rusqlite::MAIN_DB)? {
            return Err(Error::ReadOnly);
        }
        if version == 0 {
            connection.pragma_update(None, "page_size", 16_384)?;
            connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        }
        connection.pragma_update(None, "journal_mode", "WAL")?;
        // SQLite sized its cache for pages of 4 KiB. This restores the default of 2,000 KiB.
        connection.pragma_update(None, "cache_size", -2000)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.pragma_update(None, "journal_size_limit", 64 << 20)?;
        connection.pragma_update(None, "foreign_keys", true)?;
        if version < MIGRATIONS.len() {
            let migrations = Migrations::from_iter(MIGRATIONS.iter().copied().map(M::up));
            migrations.to_latest(&mut connection).map_err(|error| match error {
                rusqlite_migration::Error::RusqliteError { err, .. } => err.into(),
                other => Error::damaged(other),
            })?;
        }
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        Ok(Self(connection))
    }

    /// Like [`Self::open`], but fails if there is no history.
    pub(crate) fn open_existing(folder: &Path) -> Result<Self> {
        existing_file(folder)?;
        Self::open(folder)
    }

    /// Opens an existing history for queries. A read-only history can be queried too.
    pub(crate) fn open_to_read(folder: &Path) -> Result<Self> {
        let path = existing_file(folder)?;
        match Self::open(folder) {
            Err(Error::ReadOnly) => {}
            opened => return opened,
        }
        // Without `immutable`, SQLite must create its log files even to read.
        let name = hex_escaped(&path);
        let options = if log_of(&path).exists() { "" } else { "?immutable=1" };
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Ok(Self(connect(Path::new(&format!("file:{name}{options}")), flags)?.0))
    }

    /// A consistent view for several queries.
    pub(crate) fn read(&self) -> Result<Transaction<'_>> {
        Ok(self.0.unchecked_transaction()?)
    }

    /// Waits until no other process is writing.
    pub(crate) fn write(&mut self) -> Result<Transaction<'_>> {
        Ok(self.0.transaction_with_behavior(TransactionBehavior::Immediate)?)
    }
}

/// Opens the file and returns its version, after checking that this release can use it.
fn connect(path: &Path, flags: OpenFlags) -> Result<(Connection, usize)> {
    let has_log = log_of(path).exists();
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // If the file is refused, closing it must not move an old log into it, or delete that log.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let (found, known) = (pragma("user_version")?, MIGRATIONS.len() as u32);
    let has_tables = connection.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
    if found > known {
        return Err(Error::Later { found, known });
    }
    if (has_tables || found > 0) && pragma("application_id")? != APPLICATION_ID {
        return Err(Error::damaged("it is another program's database"));
    }
    Ok((connection, found as usize))
}

fn existing_file(folder: &Path) -> Result<PathBuf> {
    let path = location::file_in(folder);
    if path.try_exists()? { Ok(path) } else { Err(Error::Missing(folder.to_owned())) }
}

fn log_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

/// `path` for a URI, with every byte escaped.
fn hex_escaped(path: &Path) -> String {
    path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect()
}

/// Root may write to any file, but a file without write permission is meant to stay as it is.
fn is_read_only(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.permissions().readonly())
}

/// Keeps other processes from creating or upgrading the tables at the same time. SQLite does not
/// wait for them while it switches to the write-ahead log. Some file systems have no such locks.
fn lock(folder: &Path) -> Result<Option<Flock<File>>> {
    Ok(wait_for_lock(folder, BUSY_TIMEOUT)?.ok())
}

/// Locks an existing file or folder. The inner error is `EWOULDBLOCK` if another process still has
/// the lock after `timeout`.
pub(crate) fn wait_for_lock(path: &Path, timeout: Duration) -> Result<nix::Result<Flock<File>>> {
    let deadline = Instant::now() + timeout;
    loop {
        match Flock::lock(File::open(path)?, FlockArg::LockExclusiveNonblock) {
            Err((_, nix::Error::EWOULDBLOCK)) if Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(5));
            }
            outcome => return Ok(outcome.map_err(|(_, error)| error)),
        }
    }
}

/// A GUID as SQLite stores it.
fn stored(guid: Guid) -> i64 {
    guid.0.cast_signed()
}

/// A count as SQLite stores it. The limit leaves room for sums.
fn stored_count(count: u64) -> i64 {
    count.min(1 << 61).cast_signed()
}
