//! The file formats: snapshots, topology files and node-name maps.

mod error;
pub(crate) mod hex_record;
mod input;
pub(crate) mod json;
mod loaded;
mod name_map;
mod snapshot;
mod topology;

pub use error::FileError;
pub use input::{check_size, read_file, read_text, stream};
pub use loaded::Loaded;
pub use name_map::parse_name_map;
use serde::de::DeserializeOwned;
pub use snapshot::{write_snapshot, write_snapshot_gzip, write_snapshot_without_readings};
pub use topology::write_topology;

/// Parsed TOML needs about fifty times as much memory as its text.
const MAX_TOML_BYTES: usize = 8 << 20;

/// Parses a snapshot or any form of `ibnetdiscover`'s output. The format is detected.
pub fn parse_fabric(text: &str) -> Result<Loaded, FileError> {
    match json::without_banner(text) {
        Some(json) => Ok(Loaded { snapshot: snapshot::parse(&json)?, warnings: Vec::new() }),
        None => topology::parse(text),
    }
}

/// Whether `text` looks like a format that [`parse_fabric`] reads.
pub fn is_fabric(text: &str) -> bool {
    json::without_banner(text).is_some() || topology::is_listing(text)
}

/// Like [`is_fabric`], for the first part of a file. Other JSON than a snapshot does not count.
pub fn starts_like_a_fabric(head: &str) -> bool {
    match json::without_banner(head) {
        Some(json) => json.contains(&format!("\"{}\"", snapshot::FORMAT)),
        None => topology::is_listing(head),
    }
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
