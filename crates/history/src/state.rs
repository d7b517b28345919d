//! What the history knows of one subnet after a run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ibscope_fabric::{PortKey, PortName, PortReadings, ReadingSet, Snapshot};
use ibscope_health::Repair;
use ibscope_wire::Guid;
use serde::{Deserialize, Serialize};
use serde_with::{Seq, serde_as};

use crate::time::Time;

/// A clone shares the large parts, so a part that a run has not changed need not be stored again.
#[derive(Clone, Default)]
pub(crate) struct State {
    /// When the run was. `None` before the first run.
    pub(crate) time: Option<Time>,
    /// The links that should be there: those that were up, those that are lost, and those that are
    /// hidden behind a lost link or a silent node.
    pub(crate) known: Arc<Snapshot>,
    /// The latest reading of each port. A port that was not read keeps an older reading.
    pub(crate) latest: Arc<ReadingSet>,
    /// The readings of the ports whose window starts late, because their link is new or repaired,
    /// or their counters were cleared.
    pub(crate) restarts: Arc<ReadingSet>,
    /// For each link that has counted errors in the window, the readings from before those errors.
    /// An average over the whole window would make a burst of errors look harmless.
    pub(crate) onsets: Arc<ReadingSet>,
    pub(crate) notes: Notes,
    /// The repairs that are not closed yet.
    pub(crate) repairs: Vec<Repair>,
}

/// The small parts of the state, which are stored as JSON. The field names are its keys.
#[serde_as]
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// When the nodes and links were read by the last run that found them changed.
    pub(crate) topology_changed: Time,
    /// When the readings for the current day's bit error rates were taken.
    pub(crate) day_started: Option<Time>,
    /// Both ends of each lost link, and when it was first seen to be down.
    #[serde_as(as = "Seq<(_, _)>")]
    pub(crate) lost: BTreeMap<PortKey, Time>,
    /// The known nodes that have left the fabric.
    pub(crate) gone: BTreeSet<Guid>,
    /// Both ends of each lost link that has come back recently.
    #[serde_as(as = "Seq<(_, _)>")]
    pub(crate) returned: BTreeMap<PortKey, Return>,
    /// The ends of the links that were retired, each with its host's name if it has one.
    #[serde_as(as = "Seq<(_, _)>")]
    pub(crate) retired: BTreeMap<PortKey, Option<String>>,
    /// The ports whose old counts are set aside.
    pub(crate) set_aside: BTreeSet<PortKey>,
    /// The errors that each port has counted recently.
    #[serde_as(as = "Seq<(_, _)>")]
    pub(crate) bursts: BTreeMap<PortKey, Burst>,
    /// The serial number of each module that has been read.
    #[serde_as(as = "Seq<(_, _)>")]
    pub(crate) serials: BTreeMap<PortKey, String>,
    pub(crate) firmware: BTreeMap<Guid, String>,
    /// The ports of the master subnet managers. `None` until they have been looked for.
    pub(crate) masters: Option<Vec<PortName>>,
    /// The days and raw bit error rates of the ports on which that rate has risen.
    #[serde_as(as = "Seq<(_, _)>")]
    pub(crate) rising_ber: BTreeMap<PortKey, Vec<(u32, f64)>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Return {
    pub(crate) down: Time,
    pub(crate) up: Time,
    /// Whether the link was down only briefly, and neither a reboot nor a repair explains it.
    pub(crate) is_outage: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Burst {
    /// The errors since this time are in no event yet.
    pub(crate) since: Time,
    pub(crate) errors: u64,
    /// Whether an event ended at `since`.
    pub(crate) is_reported: bool,
}

impl State {
    /// This state without the readings and times that now lie in the future.
    pub(crate) fn after_clock_was_set_back(&self, now: Time) -> Self {
        let mut notes = self.notes.clone();
        notes.topology_changed = Time::default();
        notes.day_started = None;
        notes.lost.values_mut().for_each(|since| *since = now.min(*since));
        notes.returned.clear();
        notes.bursts.clear();
        let mut repairs = self.repairs.clone();
        repairs.iter_mut().for_each(|repair| repair.since = repair.since.min(now.into()));
        Self { time: Some(now), known: self.known.clone(), notes, repairs, ..Self::default() }
    }

    /// Starts the window of `port` again at its latest reading.
    pub(crate) fn restart(&mut self, port: PortKey) {
        if let Some(readings) = self.latest.get(&port) {
            *Arc::make_mut(&mut self.restarts).entry(port) = readings.clone();
        }
        if self.onsets.contains_key(&port) {
            *Arc::make_mut(&mut self.onsets).entry(port) = PortReadings::default();
        }
        self.notes.rising_ber.remove(&port);
    }

    /// Like [`Self::restart`], and the port's old counts and its last outage no longer matter.
    pub(crate) fn set_aside(&mut self, port: PortKey) {
        self.restart(port);
        self.notes.set_aside.insert(port);
        self.notes.returned.remove(&port);
    }
}
