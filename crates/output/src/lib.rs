//! ibscope's results as text, JSON, CSV, Prometheus metrics and a map. There is a module for each
//! kind of result, and each function writes to any [`Write`](std::io::Write).
//!
//! ```
//! use ibscope_core::{CheckConfig, CollectOptions, Source};
//!
//! let checked = Source::simulated("demo").check(CollectOptions::default(), &CheckConfig::default())?;
//! let mut csv = Vec::new();
//! ibscope_output::findings::csv(&mut csv, &checked.report)?;
//! assert!(csv.starts_with(b"severity,code,"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The text of [`findings`], [`blame`], [`diff`] and [`decoded`] has ANSI colours. Write it through
//! `anstream` to drop the colours where they are not wanted. Text that came from the fabric is
//! escaped for the format that it is written in.

pub mod attributes;
pub mod blame;
pub mod cables;
pub mod counters;
pub mod decoded;
pub mod diff;
pub mod dot;
pub mod fec;
pub mod findings;
pub mod history;
pub mod impact;
mod json;
pub mod links;
pub mod local_counters;
pub mod local_links;
pub mod mads;
pub mod map;
pub mod metrics;
mod overview;
pub mod partitions;
pub mod port_change;
pub mod port_groups;
pub mod ports;
pub mod probe;
pub mod repairs;
pub mod route;
pub mod schedulers;
pub mod srp;
pub mod style;
pub mod switches;
mod table;
mod text;
pub mod topology;
pub mod verdict;

pub use json::JsonStyle;
pub use text::{mad_counts, or, scaled, scope_line, summary};
