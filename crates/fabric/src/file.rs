//! The file formats: snapshots, topology files, node-name maps and Slurm's topology.conf.

mod name_map;
mod slurm;
mod snapshot;
mod topology;

use std::fmt;
use std::io::{self, BufRead, Read};

pub use name_map::parse_name_map;
use serde::de::DeserializeOwned;
pub use slurm::{SlurmTopology, slurm_topology};
pub use snapshot::{write_snapshot, write_snapshot_gzip};
pub use topology::write_topology;

use crate::{Snapshot, printable};

/// The most bytes of a file, once unpacked. The snapshot of a full subnet takes about half.
const MAX_BYTES: u64 = 512 << 20;
/// Parsed, TOML takes some fifty times its size.
const MAX_TOML_BYTES: usize = 8 << 20;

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
    input.by_ref().take(MAX_BYTES).read_to_end(&mut bytes).map_err(FileError::new)?;
    check_size((bytes.len() + input.fill_buf().map_err(FileError::new)?.len()) as u64)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let packed = std::mem::take(&mut bytes);
        let unpacked = || flate2::bufread::MultiGzDecoder::new(&packed[..]).take(MAX_BYTES + 1);
        let damaged = |error| FileError::new(format!("cannot unpack the gzip data: {error}"));
        // Measured first, so that a small file cannot take half a gigabyte to refuse.
        check_size(io::copy(&mut unpacked(), &mut io::sink()).map_err(damaged)?)?;
        unpacked().read_to_end(&mut bytes).map_err(damaged)?;
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Fails if [`read_text`] would refuse a file of this many bytes.
pub fn check_size(bytes: u64) -> Result<(), FileError> {
    match bytes > MAX_BYTES {
        true => Err(FileError::new("it is larger than the limit of 512 MiB")),
        false => Ok(()),
    }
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
    if text.len() > MAX_TOML_BYTES {
        return Err(FileError::new("it is larger than the limit of 8 MiB for TOML"));
    }
    toml::from_str(text).map_err(|error| match error.span() {
        Some(span) => FileError::at_offset(text, span.start, error.message().trim_end()),
        None => FileError::new(error.message().trim_end()),
    })
}
