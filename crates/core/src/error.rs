//! Why something could not be read.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use ibscope_fabric::SelectError;
use ibscope_fabric::file::FileError;
use ibscope_fabric::printable;

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be read. The message is complete, and safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The fabric or the device could not be reached.
    #[error("{0}")]
    Unreachable(String),
    /// A file could not be read, or its content is wrong.
    #[error("{}: {cause}", printable(&path.to_string_lossy()))]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong, and on which line.
        cause: FileError,
    },
    /// The options contradict each other, or name something that does not exist.
    #[error("{0}")]
    Invalid(String),
    /// A change to the fabric would be unsafe, and was not made.
    #[error("{0}")]
    Refused(String),
    /// The operating system refused something.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was tried, as in "write monday.json".
        action: String,
        /// The system's error.
        cause: io::Error,
    },
}

impl Error {
    /// An [`Error::Unreachable`] with this message.
    pub fn unreachable(message: impl Display) -> Self {
        Self::Unreachable(message.to_string())
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::Invalid(message.to_string())
    }

    pub(crate) fn in_file(path: &Path, cause: FileError) -> Self {
        Self::File { path: path.to_owned(), cause }
    }

    pub(crate) fn in_signals(cause: io::Error) -> Self {
        Self::System { action: "handle signals".into(), cause }
    }

    pub(crate) fn local_node_is_silent(cause: impl Display, advice: &str) -> Self {
        Self::Unreachable(format!("the local node does not answer ({cause}); {advice}"))
    }
}

impl From<SelectError> for Error {
    fn from(error: SelectError) -> Self {
        Self::invalid(error)
    }
}
