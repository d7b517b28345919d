//! What a port's registers say of its cable and its physical layer. See docs/optics.md.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_wire::vendor::{
    Histogram, HistogramBins, LaneMap, LinkDownInfo, ModuleInfo, OperationInfo, Page,
    PhyStatistics, Retransmissions, Troubleshooting,
};

use crate::ReadError;
use crate::sources::packed::{Packed, Words};

/// The pages of a port's registers. A page that is neither here nor in `unread` was not requested.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Phy {
    /// The link's operating mode.
    pub operation: Option<OperationInfo>,
    /// Why the link last went down.
    pub link_down: Option<LinkDownInfo>,
    /// Why the link does not come up. It is read only on a port that is down.
    pub troubleshooting: Option<Box<Troubleshooting>>,
    /// The cable or transceiver that is plugged in.
    pub module: Option<Box<ModuleInfo>>,
    /// Which of the module's lanes belong to the port. It is read only if the module has more lanes
    /// than the link.
    pub lane_map: Option<LaneMap>,
    /// The number of received blocks, by the number of bad symbols in a block.
    pub histogram: Option<Box<Histogram>>,
    /// What the histogram's bins stand for.
    pub histogram_bins: Option<Box<HistogramBins>>,
    /// Why a page is missing. See also [`Port::unread_pages`](crate::Port::unread_pages).
    pub unread: BTreeMap<Page, ReadError>,
}

impl Phy {
    pub(super) fn unless_empty(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

/// A port's physical-layer counters at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct PhyCounters(pub(in crate::sources) Packed);

impl PhyCounters {
    /// The word at which each part starts.
    const TIME: usize = 0;
    const RETRANSMITS: usize = 2;
    const STATISTICS: usize = 3;
    const RETRANSMISSIONS: usize = 36;

    /// The counters that a port gave at `at`, counted from the Unix epoch.
    pub fn new(
        statistics: &PhyStatistics,
        retransmissions: Option<&Retransmissions>,
        at: Duration,
    ) -> Self {
        let mut words = Words::ZERO;
        words.set_time(Self::TIME, at);
        words.set_record(Self::STATISTICS, statistics);
        if let Some(retransmissions) = retransmissions {
            words.0[Self::RETRANSMITS] = 1;
            words.set_record(Self::RETRANSMISSIONS, retransmissions);
        }
        Self(Packed::new(words))
    }

    /// The bits received, and the errors among them.
    pub fn statistics(&self) -> PhyStatistics {
        self.0.record(Self::STATISTICS)
    }

    /// The retransmission counters, on a link that retransmits.
    pub fn retransmissions(&self) -> Option<Retransmissions> {
        (self.0.word(Self::RETRANSMITS) != 0).then(|| self.0.record(Self::RETRANSMISSIONS))
    }

    /// When the counters were read, since the Unix epoch.
    pub fn taken(&self) -> Duration {
        self.0.time(Self::TIME)
    }
}

/// The optical power in one direction, on the lanes that a link uses.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Power {
    /// In dBm, by the link's lane. No light reads as -40.
    pub lanes: Vec<f64>,
    /// Below this, the module raises an alarm.
    pub low_alarm: f64,
}

impl Power {
    /// The lane with the lowest power, and that power.
    pub fn lowest(&self) -> Option<(usize, f64)> {
        self.lanes.iter().copied().enumerate().min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Whether a lane is below the module's threshold.
    pub fn is_low(&self) -> bool {
        self.lowest().is_some_and(|(_, power)| power < self.low_alarm)
    }
}
