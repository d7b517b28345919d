//! PHY registers in a snapshot file.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_wire::vendor::{
    Histogram, HistogramBins, LaneMap, LinkDownInfo, ModuleInfo, OperationInfo, Page,
    PhyStatistics, Retransmissions, Troubleshooting,
};
use serde::{Deserialize, Serialize};
use serde_with::{serde_as, skip_serializing_none};

use super::pages::{Phy, PhyCounters};
use crate::ReadError;
use crate::file::hex_record::Hex;

#[serde_as]
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPhy {
    #[serde_as(as = "Option<Hex>")]
    operation: Option<OperationInfo>,
    #[serde_as(as = "Option<Hex>")]
    link_down: Option<LinkDownInfo>,
    #[serde_as(as = "Option<Box<Hex>>")]
    troubleshooting: Option<Box<Troubleshooting>>,
    #[serde_as(as = "Option<Box<Hex>>")]
    module: Option<Box<ModuleInfo>>,
    #[serde_as(as = "Option<Hex>")]
    lane_map: Option<LaneMap>,
    #[serde_as(as = "Option<Box<Hex>>")]
    histogram: Option<Box<Histogram>>,
    #[serde_as(as = "Option<Box<Hex>>")]
    histogram_bins: Option<Box<HistogramBins>>,
    /// The file has the read error of the PHY counters here too, as that of the statistics page.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    unread: BTreeMap<Page, ReadError>,
}

impl StoredPhy {
    pub(crate) fn new(phy: Option<&Phy>, counters_error: Option<ReadError>) -> Option<Box<Self>> {
        if phy.is_none() && counters_error.is_none() {
            return None;
        }
        let Phy {
            operation,
            link_down,
            troubleshooting,
            module,
            lane_map,
            histogram,
            histogram_bins,
            mut unread,
        } = phy.cloned().unwrap_or_default();
        unread.extend(counters_error.map(|error| (Page::Statistics, error)));
        let stored = Self {
            operation,
            link_down,
            troubleshooting,
            module,
            lane_map,
            histogram,
            histogram_bins,
            unread,
        };
        Some(Box::new(stored))
    }

    /// The pages, and the read error of the PHY counters.
    pub(crate) fn restore(self) -> (Option<Box<Phy>>, Option<ReadError>) {
        let Self {
            operation,
            link_down,
            troubleshooting,
            module,
            lane_map,
            histogram,
            histogram_bins,
            mut unread,
        } = self;
        let counters_error = unread.remove(&Page::Statistics);
        let phy = Phy {
            operation,
            link_down,
            troubleshooting,
            module,
            lane_map,
            histogram,
            histogram_bins,
            unread,
        };
        (phy.unless_empty(), counters_error)
    }
}

#[serde_as]
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPhyCounters {
    #[serde_as(as = "Hex")]
    statistics: PhyStatistics,
    #[serde_as(as = "Option<Hex>")]
    retransmissions: Option<Retransmissions>,
    /// Microseconds since the Unix epoch.
    at: u64,
}

impl From<&PhyCounters> for StoredPhyCounters {
    fn from(counters: &PhyCounters) -> Self {
        Self {
            statistics: counters.statistics(),
            retransmissions: counters.retransmissions(),
            at: counters.taken().as_micros() as u64,
        }
    }
}

impl From<StoredPhyCounters> for PhyCounters {
    fn from(StoredPhyCounters { statistics, retransmissions, at }: StoredPhyCounters) -> Self {
        Self::new(&statistics, retransmissions.as_ref(), Duration::from_micros(at))
    }
}
