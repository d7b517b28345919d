//! FEC counters in a snapshot file.

use std::time::Duration;

use ibscope_wire::pma::{PortExtendedSpeedsCounters, PortExtendedSpeedsCountersRs};
use ibscope_wire::smp::FecMode;
use serde::{Deserialize, Serialize};
use serde_with::serde_as;

use super::sample::{FecCounters, FecSample};
use crate::file::hex_record::Hex;

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredFec {
    mode: FecMode,
    counters: StoredLayout,
    /// Microseconds since the Unix epoch.
    at: u64,
}

#[serde_as]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StoredLayout {
    Lanes(#[serde_as(as = "Hex")] PortExtendedSpeedsCounters),
    ReedSolomon(#[serde_as(as = "Hex")] PortExtendedSpeedsCountersRs),
}

impl From<&FecSample> for StoredFec {
    fn from(sample: &FecSample) -> Self {
        let counters = match sample.counters() {
            FecCounters::Lanes(counters) => StoredLayout::Lanes(counters),
            FecCounters::ReedSolomon(counters) => StoredLayout::ReedSolomon(counters),
        };
        Self { mode: sample.mode(), counters, at: sample.taken().as_micros() as u64 }
    }
}

impl From<StoredFec> for FecSample {
    fn from(StoredFec { mode, counters, at }: StoredFec) -> Self {
        let counters = match counters {
            StoredLayout::Lanes(counters) => FecCounters::Lanes(counters),
            StoredLayout::ReedSolomon(counters) => FecCounters::ReedSolomon(counters),
        };
        Self::new(mode, counters, Duration::from_micros(at))
    }
}
