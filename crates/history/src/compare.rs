//! Comparing a run with the stored state. This gives the next state, the events, and what the
//! rules need to know. It does no I/O.

mod counts;
mod hardware;
mod link_events;
pub(crate) mod links;
mod nodes;
pub(crate) mod repairs;

use std::sync::Arc;
use std::time::Duration;

use ibscope_fabric::{PortId, ReadingSet, Snapshot};
use ibscope_health::{DailyBer, Memory, Outage};

use crate::event::{Event, Period};
use crate::run::Run;
use crate::state::State;
use crate::store::days::PortDay;
use crate::time::Time;

/// Plugging a cable in, or booting a host, may take the link down this often.
pub(crate) const LINK_DOWNS_OF_A_REPAIR: u64 = 3;

/// The result of comparing one run with the history.
pub struct Comparison {
    /// The state after this run.
    pub(crate) next: State,
    pub(crate) events: Vec<Event>,
    /// Whether an event should not wait for a monitor's next regular save.
    pub(crate) is_urgent: bool,
    /// What the ports counted, for the daily trend.
    pub(crate) counts: Vec<PortDay>,
    /// Whether the run starts a new day of bit error rates.
    pub(crate) starts_day: bool,
    /// Whether `next` may be stored.
    pub(crate) is_recordable: bool,
    /// Whether another run has seen the nodes and links change since this run read them.
    pub(crate) is_outdated: bool,
    pub(crate) period: Period,
    window: Duration,
    /// The readings at the start of the window, and those of the run before.
    window_start: Arc<ReadingSet>,
    pub(crate) previous: Arc<ReadingSet>,
    /// Both ends of the links that came up since the run before.
    came_up: Vec<PortId>,
    /// The switch ports whose probation starts with this run.
    new_probations: Vec<PortId>,
}

impl Comparison {
    pub(crate) fn new(
        state: &State,
        window_start: Arc<ReadingSet>,
        window: Duration,
        run: &Run<'_>,
    ) -> Self {
        let is_outdated = state.notes.topology_changed > run.discovered.into();
        let mut comparison = Self {
            next: State { time: Some(run.now()), ..state.clone() },
            events: Vec::new(),
            is_urgent: false,
            counts: Vec::new(),
            starts_day: false,
            is_recordable: run.is_whole_fabric && !is_outdated && state.time <= Some(run.now()),
            is_outdated,
            period: Period { after: state.time, time: run.now() },
            window,
            window_start,
            previous: state.latest.clone(),
            came_up: Vec::new(),
            new_probations: Vec::new(),
        };
        let snapshot = run.snapshot;
        let changes = links::compare(&mut comparison, state, snapshot);
        nodes::compare(&mut comparison, state, snapshot, &changes);
        hardware::compare_managers(&mut comparison, snapshot);
        if !comparison.events.is_empty() {
            comparison.next.notes.topology_changed = run.discovered.into();
        }
        hardware::compare_firmware(&mut comparison, snapshot);
        counts::compare(&mut comparison, state, snapshot, &changes);
        repairs::compare(&mut comparison, run);
        comparison.note_modules(snapshot);
        if state.time.is_none() {
            comparison.events.clear();
        }
        comparison
    }

    /// The links that should be there.
    pub fn known_links(&self) -> &Arc<Snapshot> {
        &self.next.known
    }

    /// Whether another run has seen the nodes or links change since this run read them. A monitor
    /// should then discover the fabric again.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    /// The ports whose link came up since the run before. Their cable may be new, so their modules
    /// are worth reading.
    pub fn ports_that_came_up(&self) -> &[PortId] {
        &self.came_up
    }

    /// Compares the serial numbers. Call this again after more modules have been read.
    pub fn note_modules(&mut self, snapshot: &Snapshot) {
        hardware::compare_serials(self, snapshot);
    }

    /// What the rules need to know.
    pub fn memory(&self) -> Memory {
        let notes = &self.next.notes;
        let window_began = self.period.time - self.window;
        let mut onsets = self.next.onsets.clone();
        if onsets.values().any(|onset| onset.taken() < window_began.since_epoch()) {
            Arc::make_mut(&mut onsets).retain(|it| it.taken() >= window_began.since_epoch());
        }
        let outages = notes.returned.iter().filter(|(_, it)| it.is_outage && it.up > window_began);
        let days =
            |days: &[(u32, f64)]| days.iter().map(|&(day, ber)| DailyBer { day, ber }).collect();

        let mut memory = Memory::default();
        memory.window = self.window;
        memory.readings =
            vec![self.restarted(&self.window_start), onsets, self.restarted(&self.previous)];
        memory.lost_since = Some(notes.lost.iter().map(|(&port, &at)| (port, at.into())).collect());
        memory.retired_ports = notes.retired.keys().copied().collect();
        memory.retired_hosts = notes.retired.values().flatten().cloned().collect();
        memory.set_aside = notes.set_aside.iter().copied().collect();
        memory.repairs.clone_from(&self.next.repairs);
        memory.outages = outages
            .map(|(&port, it)| (port, Outage { down: it.down.into(), up: it.up.into() }))
            .collect();
        memory.daily_ber = notes.rising_ber.iter().map(|(&port, it)| (port, days(it))).collect();
        memory
    }

    /// `set`, with the readings of the ports whose window starts later.
    fn restarted(&self, set: &Arc<ReadingSet>) -> Arc<ReadingSet> {
        let mut set = set.clone();
        for (port, restart) in self.next.restarts.iter() {
            if set.get(&port).is_none_or(|readings| readings.taken() <= restart.taken()) {
                Arc::make_mut(&mut set).entry(port).take_newer(restart);
            }
        }
        set
    }

    fn now(&self) -> Time {
        self.period.time
    }

    fn add(&mut self, event: Event) {
        self.events.push(event);
        self.is_urgent = true;
    }
}
