//! The readings of many ports, kept apart from a snapshot, to compare later snapshots with.

use std::time::Duration;

use foldhash::HashMap;

use crate::{FecSample, PhyCounters, Port, PortMap, Readings, Sample, Snapshot};

/// One value of each data source of one port. The values may be from different times.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortReadings {
    /// The port counters.
    pub counters: Option<Sample>,
    /// The standard FEC counters.
    pub fec: Option<FecSample>,
    /// The counters in the PHY registers.
    pub phy: Option<PhyCounters>,
}

impl PortReadings {
    /// The current values of `port`. Counters from another tool's listing have no time, and are
    /// left out.
    pub fn of(port: &Port) -> Self {
        let counters = port.counters.current().filter(|sample| !sample.is_from_listing());
        Self {
            counters: counters.cloned(),
            fec: port.fec.current().cloned(),
            phy: port.phy_counters.current().cloned(),
        }
    }

    /// Whether it has no value.
    pub fn is_empty(&self) -> bool {
        self.counters.is_none() && self.fec.is_none() && self.phy.is_none()
    }

    /// When the newest value was read, since the Unix epoch.
    pub fn taken(&self) -> Duration {
        let times = [
            self.counters.as_ref().map(|value| value.taken()),
            self.fec.as_ref().map(|value| value.taken()),
            self.phy.as_ref().map(|value| value.taken()),
        ];
        times.into_iter().flatten().max().unwrap_or_default()
    }

    /// Drops the values that were read before `time`.
    pub fn drop_before(&mut self, time: Duration) {
        self.counters.take_if(|value| value.taken() < time);
        self.fec.take_if(|value| value.taken() < time);
        self.phy.take_if(|value| value.taken() < time);
    }

    /// Takes the values of `other` for the sources that have none.
    pub fn fill_from(&mut self, other: &Self) {
        self.counters = self.counters.take().or_else(|| other.counters.clone());
        self.fec = self.fec.take().or_else(|| other.fec.clone());
        self.phy = self.phy.take().or_else(|| other.phy.clone());
    }

    /// Takes each value of `other` that is at least as new as its own value.
    pub fn take_newer(&mut self, other: &Self) {
        fn newer<T: Clone>(own: &mut Option<T>, other: &Option<T>, taken: fn(&T) -> Duration) {
            if other.as_ref().map(taken) >= own.as_ref().map(taken) {
                own.clone_from(other);
            }
        }
        newer(&mut self.counters, &other.counters, Sample::taken);
        newer(&mut self.fec, &other.fec, FecSample::taken);
        newer(&mut self.phy, &other.phy, PhyCounters::taken);
    }
}

/// The readings of many ports, by node GUID and port number.
pub type ReadingSet = PortMap<PortReadings>;

impl Snapshot {
    /// The current values of every port. Nodes that share a GUID are left out, because a later
    /// snapshot could not tell them apart.
    pub fn readings(&self) -> ReadingSet {
        let mut nodes_per_guid = HashMap::<_, usize>::default();
        self.nodes().for_each(|(_, node)| *nodes_per_guid.entry(node.guid).or_default() += 1);
        let mut set = ReadingSet::default();
        for node in self.nodes.iter().filter(|node| nodes_per_guid[&node.guid] == 1) {
            // With the last port first, each node's room is allocated once.
            let all = node.ports.iter().rev();
            let all = all.map(|port| ((node.guid, port.number()), PortReadings::of(port)));
            set.extend(all.filter(|(_, readings)| !readings.is_empty()));
        }
        set
    }

    /// Makes the values in `set` the current values of their ports. Values from before the snapshot
    /// was taken are left out.
    pub fn set_readings(&mut self, set: &ReadingSet) {
        let taken = self.taken.and_then(|taken| taken.duration_since(std::time::UNIX_EPOCH).ok());
        for node in &mut self.nodes {
            for port in &mut node.ports {
                let Some(mut values) = set.get(&(node.guid, port.number())).cloned() else {
                    continue;
                };
                values.drop_before(taken.unwrap_or_default().saturating_sub(CLOCK_ROUNDING));
                port.counters = Readings::new(values.counters, None, port.counters.error());
                port.fec = Readings::new(values.fec, None, port.fec.error());
                port.phy_counters = Readings::new(values.phy, None, port.phy_counters.error());
            }
        }
    }
}

/// A reading's time is rounded down, so it can seem to be from just before its snapshot.
const CLOCK_ROUNDING: Duration = Duration::from_millis(1);
