//! The file formats: snapshots, topology files, node-name maps and Slurm's topology.conf.

mod name_map;
mod slurm;
mod snapshot;
mod topology;

use std::fmt;
use std::io::{BufRead, Read};

pub use name_map::parse_name_map;
use serde::de::DeserializeOwned;
pub use slurm::{SlurmTopology, slurm_topology};
pub use snapshot::{write_snapshot, write_snapshot_gzip};
pub use topology::write_topology;

use crate::{Snapshot, printable};

/// The most bytes of a file, once unpacked. The snapshot of a full subnet takes about half.
const MAX_BYTES: u64 = 512 << 20;

/// What is wrong with a file, and where. It is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct FileError {
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// The cause.
    pub message: String,
}

impl FileError {
    /// A fault of the whole file.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { line: None, message: printable(&message.to_string()).into_owned() }
    }

    /// A fault in line `line`.
    pub fn at_line(line: usize, message: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::new(message) }
    }

    /// A fault at byte `offset` of `text`.
    pub fn at_offset(text: &str, offset: usize, message: impl fmt::Display) -> Self {
        Self::at_line(text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1, message)
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// A fabric read from a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The fabric.
    pub snapshot: Snapshot,
    /// Signs that the file is not the whole truth, which the user should see.
    pub warnings: Vec<FileError>,
}

/// Reads a whole file as text, unpacking gzip and honouring a byte order mark.
pub fn read_text(mut input: impl BufRead) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    if input.fill_buf().map_err(FileError::new)?.starts_with(&[0x1f, 0x8b]) {
        let unpacked =
            flate2::bufread::MultiGzDecoder::new(input).take(MAX_BYTES + 1).read_to_end(&mut bytes);
        unpacked
            .map_err(|error| FileError::new(format!("cannot unpack the gzip data: {error}")))?;
    } else {
        input.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(FileError::new)?;
    }
    if bytes.len() as u64 > MAX_BYTES {
        return Err(FileError::new("it is larger than the limit of 512 MiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Parses a snapshot or any form of `ibnetdiscover`'s output, whichever `text` is.
pub fn parse_fabric(text: &str) -> Result<Loaded, FileError> {
    match snapshot::start(text) {
        Some(start) => Ok(Loaded { snapshot: snapshot::parse(text, start)?, warnings: Vec::new() }),
        None => topology::parse(text),
    }
}

/// Whether `text` is meant as something that [`parse_fabric`] reads.
pub(crate) fn is_fabric(text: &str) -> bool {
    snapshot::start(text).is_some() || topology::is_listing(text)
}

/// Parses TOML, with the line in any error.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, FileError> {
    toml::from_str(text).map_err(|error| match error.span() {
        Some(span) => FileError::at_offset(text, span.start, error.message().trim_end()),
        None => FileError::new(error.message().trim_end()),
    })
}
