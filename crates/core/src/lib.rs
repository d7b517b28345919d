//! Reads, checks and monitors an InfiniBand fabric, or this host's own ports. The `ibscope`
//! command is built on this crate, so the default options give the verdict of `ibscope check`.
//!
//! ```
//! use ibscope_core::{CheckConfig, CollectOptions, Source};
//!
//! let source = Source::simulated("demo"); // Or Source::live(), as root.
//! let report = source.check(CollectOptions::default(), &CheckConfig::default())?.report;
//! for finding in &report.findings {
//!     println!("{} {}: {}", finding.severity, finding.code, finding.message);
//! }
//! assert!(report.has_errors());
//! # Ok::<(), ibscope_core::Error>(())
//! ```
//!
//! A [`Source`] says where the readings come from. A [`Collector`] reads the source into a
//! [`Collection`], and checking that collection gives a [`Report`]. A [`Monitor`] uses one
//! collector to read the source again and again.
//!
//! This crate prints nothing. Warnings are in the collection and the report, and an [`Observer`]
//! can also receive them as they arise. docs/library.md is the guide.

pub mod blame;
mod check;
mod collect;
mod config;
mod connection;
mod error;
pub mod files;
mod host;
mod host_recorder;
mod key_folder;
mod local_link;
mod monitor;
mod observer;
mod placement;
mod recorder;
pub mod repair;
mod replay;
mod simulation;
pub mod slurm;
mod source;
mod stop;
pub mod storage;
pub mod trace;

pub use check::Checked;
pub use collect::{
    CollectOptions, Collection, Collector, Registers, SecondReading, Sensors, register_error,
};
pub use config::{CheckConfig, ConfigFiles, ReloadingConfig};
pub use connection::Connection;
pub use error::{Error, Result};
pub use host::Host;
pub use ibscope_fabric as fabric;
pub use ibscope_health as health;
pub use ibscope_health::{Code, Finding, Report, Severity};
pub use ibscope_history as history;
pub use ibscope_import::plan::{ColumnMap, SheetOptions};
pub use ibscope_jobs as jobs;
pub use monitor::{Monitor, Schedule, with_lost_links};
pub use observer::Observer;
pub use placement::PlacementOptions;
pub use simulation::{load_simulation, simulation_inputs};
pub use source::{HistoryOptions, LimitOverrides, Source};
pub use stop::Stop;
