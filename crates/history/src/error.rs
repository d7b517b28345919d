//! Why the history cannot be used.

use std::io;
use std::path::PathBuf;

use ibscope_fabric::printable;
use rusqlite::ErrorCode;

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the history cannot be used. The message is safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No run has stored a history in this folder.
    #[error("{} has no history yet; `ibscope check` starts one", printable(&.0.to_string_lossy()))]
    Missing(PathBuf),
    /// The file or its folder has no permission to write.
    #[error("it is read-only")]
    ReadOnly,
    /// The file is not a history, or its content is wrong.
    #[error("it is damaged ({}); move the folder away to start a new history", printable(.0))]
    Damaged(String),
    /// A later release has changed the tables.
    #[error(
        "it has version {found}, from a later release; this ibscope reads up to version {known}"
    )]
    Later {
        /// The file's version.
        found: u32,
        /// The highest version that this release knows.
        known: u32,
    },
    /// A target or a limit does not allow the request.
    #[error("{0}")]
    Invalid(String),
    /// SQLite or the operating system refused something, as with a full disk.
    #[error("{0}")]
    System(String),
}

impl Error {
    pub(crate) fn damaged(why: impl ToString) -> Self {
        Self::Damaged(why.to_string())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::ReadOnly) => Self::ReadOnly,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::damaged(error),
            Some(ErrorCode::SystemIoFailure) => {
                Self::System(format!("{error}; check whether the disk is full"))
            }
            Some(_) => Self::System(printable(&error.to_string()).into_owned()),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // Writing to a blob wraps SQLite's error.
        match error.downcast::<rusqlite::Error>() {
            Ok(error) => error.into(),
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Self::ReadOnly,
            Err(error) => Self::System(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::damaged(error)
    }
}
