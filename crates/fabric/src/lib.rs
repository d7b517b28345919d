//! Reads an InfiniBand fabric through any [`Transport`], and stores the result as a [`Snapshot`].
//!
//! Data flows one way: a transport carries MADs, the [`Engine`] matches replies to requests, the
//! functions in [`survey`] build a snapshot from the replies, and [`file`](mod@file) stores the
//! snapshot. For single queries, use [`Client`], [`query`] and [`sa`].
//!
//! ```
//! use ibscope_fabric::{Engine, Limits, Transport, survey};
//!
//! fn count_links(transport: impl Transport + 'static) -> Result<usize, ibscope_fabric::Error> {
//!     let mut engine = Engine::new(transport, Limits::default());
//!     let snapshot = engine.run(survey::discover)?;
//!     Ok(snapshot.links().count())
//! }
//! ```

pub mod cabling;
pub mod configure;
mod engine;
pub mod file;
mod keys;
pub mod local;
pub mod partitions;
pub mod performance;
pub mod query;
pub mod routes;
pub mod sa;
mod select;
pub mod settings;
mod snapshot;
mod sources;
pub mod survey;
mod text;
mod tiers;
mod transport;

pub use engine::{Cause, Client, Engine, Error, Limits, MadLoss, Reply, Stats};
pub use keys::{KeyFile, PortKeys};
pub use select::compress as compress_hosts;
pub use select::{HostList, Scope, SelectError, Selection, Target, TargetIndex};
pub use snapshot::{AggregatedLink, Planes};
pub use snapshot::{
    Baseline, Checkpoint, Fan, Inventory, Link, MAX_NODES, Membership, Node, NodeId, Port,
    PortAttributes, PortDetails, PortId, PortKey, PortName, PowerSupply, ReadError, Snapshot,
    SubnetManager, Summary, VirtualPort,
};
pub use snapshot::{
    IpoibGroup, PortSettings, SwitchSettings, adaptive_words, bit_ranges, set_bits,
};
pub use sources::*;
pub use text::{count, printable, printable_json, some_of};
pub use tiers::Tiers;
pub use transport::{Address, GlobalRoute, Received, Transport};
