//! The data sources of a port. Each source is one module, with its value type, the code that reads
//! it from the fabric and its form in a snapshot file.
//!
//! To add a source:
//!
//! 1. Write its module, and implement `PortSource` for its value, which wraps a `Packed`.
//! 2. Give [`PortDetails`](crate::PortDetails) a field of type [`Readings`]. The crate then fails
//!    to compile until that field is listed in `Port::sources_mut` and saved in the snapshot
//!    file.
//! 3. Call its reader from the collector in `ibscope-core`.

pub(crate) mod counters;
mod estimate;
pub(crate) mod fec;
pub(crate) mod identity;
pub(crate) mod packed;
pub(crate) mod phy;
mod port_map;
mod quality;
mod reading_set;
pub(crate) mod readings;
pub(crate) mod round;
mod window;

pub use counters::sample::{Change, ChangeKind, Reading, Sample, Source};
pub use estimate::{Estimate, NoRate};
pub use fec::sample::{FecCounters, FecSample};
pub use phy::pages::{Phy, PhyCounters, Power};
pub use phy::quality::PhyQuality;
pub use port_map::PortMap;
pub use quality::Quality;
pub use reading_set::{PortReadings, ReadingSet};
pub use readings::Readings;
pub use window::SlidingWindow;
