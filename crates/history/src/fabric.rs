//! The history of the fabric that a check or a monitor reads.

use std::cell::LazyCell;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use ibscope_fabric::{PortName, ReadingSet, Snapshot};
use ibscope_health::{HistoryCoverage, Report};
use rusqlite::Connection;

use crate::compare::{self, Comparison};
use crate::error::{Error, Result};
use crate::event::{Event, Period};
use crate::findings::{self, Settings, Sight};
use crate::packing::{pack_snapshot, unpack_readings, unpack_snapshot};
use crate::run::Run;
use crate::state::State;
use crate::store::days::{self, PortDay};
use crate::store::subjects::{self, Kind, Subject};
use crate::store::{Store, events, readings, subnet};
use crate::time::Time;
use crate::trend;

/// Readings take megabytes, so a monitor stores them only this often, unless something happened.
const SAVE_INTERVAL: Duration = Duration::from_secs(300);
/// A run that is further behind the stored run than this did not just overlap with it.
const LONGEST_RUN: Duration = Duration::from_secs(600);

/// The history of whichever subnet the runs show.
pub struct FabricHistory {
    store: Store,
    window: Duration,
    subnet: Subnet,
}

/// One subnet, as far as it has been loaded.
#[derive(Default)]
struct Subnet {
    /// `None` for a subnet that has not been stored yet.
    subject: Option<Subject>,
    stored: State,
    /// The state after the last run, which a monitor may not have stored yet.
    current: State,
    unsaved_events: Vec<Event>,
    unsaved_counts: Vec<PortDay>,
    /// When the nodes and links of the stored snapshot were read, if this process stored it.
    saved_discovery: Option<SystemTime>,
}

impl Subnet {
    fn load(db: &Connection, subject: Option<Subject>) -> Result<Self> {
        let stored = subject.as_ref().map(|subject| subnet::load(db, subject)).transpose()?;
        let stored = stored.unwrap_or_default();
        Ok(Self { subject, current: stored.clone(), stored, ..Self::default() })
    }

    /// Loads the subnet of `run` if that is another one, or if another process has changed it.
    /// Returns whether it did.
    fn follow(&mut self, db: &Connection, run: &Run<'_>) -> Result<bool> {
        let subject = subjects::subnet_of(db, run.snapshot)?;
        let has_changed = subject != self.subject;
        if has_changed {
            // The old state is freed first, because it can be large.
            *self = Self::default();
            *self = Self::load(db, subject)?;
        }
        Ok(has_changed)
    }

    /// These readings are loaded for each run. Keeping them would raise a monitor's peak memory.
    fn window_start(
        &self,
        db: &Connection,
        now: Time,
        window: Duration,
    ) -> Result<Arc<ReadingSet>> {
        let Some(subject) = &self.subject else { return Ok(Arc::default()) };
        let Some(time) = readings::window_start(&readings::times(db, subject)?, now, window) else {
            return Ok(Arc::default());
        };
        if time == subject.last_run && Arc::ptr_eq(&self.stored.latest, &self.current.latest) {
            return Ok(self.stored.latest.clone());
        }
        Ok(Arc::new(unpack_readings(&readings::get(db, subject, time)?)?))
    }

    fn compare(&mut self, db: &Connection, window: Duration, run: &Run<'_>) -> Result<Comparison> {
        let now = run.now();
        if let Some(last_run) = self.current.time.filter(|&last_run| last_run > now) {
            if run.is_from_file {
                let why = format!("its last run was at {last_run}, and the file is from {now}");
                return Err(Error::Invalid(why));
            }
            if last_run.since(now) > LONGEST_RUN {
                self.current = self.current.after_clock_was_set_back(now);
            }
        }
        let start = self.window_start(db, now, window)?;
        let mut comparison = Comparison::new(&self.current, start, window, run);
        trend::close_day(db, self.subject.as_ref(), run, &mut comparison)?;
        Ok(comparison)
    }

    /// Stores the current state, and returns the events that were waiting for that.
    fn save(&mut self, db: &Connection, run: &Run<'_>, starts_day: bool) -> Result<Vec<Event>> {
        let now = run.now();
        let mut subject = match self.subject.take() {
            Some(subject) => subject,
            None => Subject::create(db, Kind::Subnet, run.source, now)?,
        };
        subject.name = run.source.to_owned();
        let has_new_snapshot = self.saved_discovery != Some(run.discovered);
        let snapshot = thread::scope(|scope| {
            let packing = has_new_snapshot.then(|| scope.spawn(|| pack_snapshot(run.snapshot)));
            subnet::save(db, &mut subject, &self.stored, &self.current)?;
            packing.and_then(|packing| packing.join().ok()).transpose()
        })?;
        if let Some(snapshot) = snapshot {
            subject.set_document(db, subnet::SNAPSHOT, &snapshot)?;
        }
        if starts_day {
            subject.set_document(db, subnet::DAY_START, &*self.current.latest)?;
        }
        days::add(db, &subject, &std::mem::take(&mut self.unsaved_counts))?;
        days::delete_old(db, &subject, now)?;
        events::delete_old(db, &subject, now)?;
        self.subject = Some(subject);
        self.stored = self.current.clone();
        self.saved_discovery = Some(run.discovered);
        Ok(std::mem::take(&mut self.unsaved_events))
    }
}

impl FabricHistory {
    /// Opens the history in `folder`, and creates it if there is none. Rates and findings look
    /// back over `window`.
    pub fn open(folder: &Path, window: Duration) -> Result<Self> {
        Ok(Self { store: Store::open(folder)?, window, subnet: Subnet::default() })
    }

    /// Loads the subnet that a run at `source` will probably show: the one that was last read
    /// there, or else the one that was read last. Returns its known links and, if `wants_snapshot`,
    /// its last snapshot. The run may turn out to show another subnet.
    pub fn expect(
        &mut self,
        source: &str,
        wants_snapshot: bool,
    ) -> Result<Option<(Arc<Snapshot>, Option<Snapshot>)>> {
        let db = self.store.read()?;
        let all = subjects::all(&db, Kind::Subnet)?;
        let Some(subject) = all.iter().find(|it| it.name == source).or(all.first()) else {
            return Ok(None);
        };
        let packed = if wants_snapshot { subject.document(&db, subnet::SNAPSHOT)? } else { None };
        let mut snapshot = thread::scope(|scope| {
            let unpacking = packed.as_ref().map(|packed| scope.spawn(|| unpack_snapshot(packed)));
            self.subnet = Subnet::load(&db, Some(subject.clone()))?;
            unpacking.and_then(|unpacking| unpacking.join().ok()).transpose()
        })?;
        if let Some(snapshot) = &mut snapshot {
            snapshot.set_readings(&self.subnet.stored.latest);
        }
        Ok(Some((self.subnet.stored.known.clone(), snapshot)))
    }

    /// Closes the file. Another thread frees the readings, which takes long for a large fabric.
    pub fn close(self) {
        let Self { store, subnet, .. } = self;
        _ = thread::Builder::new().spawn(move || drop(subnet));
        drop(store);
    }

    /// Compares `run` with the history of its subnet. This changes nothing in the history.
    pub fn compare(&mut self, run: &Run<'_>) -> Result<Comparison> {
        let db = self.store.read()?;
        self.subnet.follow(&db, run)?;
        self.subnet.compare(&db, self.window, run)
    }

    /// Stores `run` and its findings in one transaction, sets `first_seen` in the report, and
    /// returns the new events. Without `settings`, no finding is opened or closed.
    pub fn record(
        &mut self,
        run: &Run<'_>,
        comparison: Comparison,
        report: Option<&mut Report>,
        settings: Option<&Settings>,
    ) -> Result<Vec<Event>> {
        let outcome = self.try_to_record(run, comparison, report, settings);
        if outcome.is_err() {
            // The transaction was rolled back, so the next run must start from what is stored.
            self.subnet = Subnet::default();
        }
        outcome
    }

    fn try_to_record(
        &mut self,
        run: &Run<'_>,
        mut comparison: Comparison,
        report: Option<&mut Report>,
        settings: Option<&Settings>,
    ) -> Result<Vec<Event>> {
        let subnet = &mut self.subnet;
        let db = self.store.write()?;
        if subnet.follow(&db, run)? {
            comparison = subnet.compare(&db, self.window, run)?;
        }
        let coverage = HistoryCoverage {
            first_run: subnet.subject.as_ref().map(|subject| subject.first_run.to_string()),
            last_run: subnet.current.time.map(|time| time.to_string()),
        };
        let period = Period { after: subnet.current.time, time: run.now() };
        let known = comparison.known_links().clone();
        let mut new_events = Vec::new();
        if comparison.is_recordable {
            let verdict = report.as_deref().filter(|_| settings.is_some());
            compare::repairs::conclude(&mut comparison, run.snapshot, verdict);
            subnet.current = comparison.next;
            // The earlier readings are freed before saving takes more memory.
            subnet.stored.latest = Arc::default();
            drop(comparison.previous);
            subnet.unsaved_events.extend(comparison.events);
            subnet.unsaved_counts.extend(comparison.counts);
            let is_due = subnet.saved_discovery.is_none()
                || subnet.stored.time.is_none_or(|saved| run.now().since(saved) >= SAVE_INTERVAL);
            if is_due || comparison.is_urgent || comparison.starts_day {
                new_events = subnet.save(&db, run, comparison.starts_day)?;
            }
        }
        if let Some(report) = report {
            report.history = Some(coverage);
            let seen = LazyCell::new(|| SeenPorts::of(run.snapshot, &known));
            let sight = Sight {
                period,
                settings: settings.filter(|_| !comparison.is_outdated),
                is_unscoped: run.snapshot.scope.is_everything(),
                has_seen: &|port| seen.contains(port),
            };
            match &subnet.subject {
                Some(subject) => new_events.extend(findings::update(&db, subject, report, &sight)?),
                None => findings::date_all(report, run.now()),
            }
        }
        if let Some(subject) = &subnet.subject {
            events::add(&db, subject, &new_events)?;
        }
        db.commit()?;
        Ok(new_events)
    }
}

/// Tells at which ports a run would have seen a fault.
struct SeenPorts<'a> {
    snapshot: &'a Snapshot,
    nodes: HashMap<ibscope_wire::Guid, ibscope_fabric::NodeId>,
    known_nodes: HashSet<ibscope_wire::Guid>,
}

impl<'a> SeenPorts<'a> {
    fn of(snapshot: &'a Snapshot, known: &Snapshot) -> Self {
        Self {
            snapshot,
            nodes: snapshot.nodes().map(|(id, node)| (node.guid, id)).collect(),
            known_nodes: known.nodes().map(|(_, node)| node.guid).collect(),
        }
    }

    fn contains(&self, name: &PortName) -> bool {
        let scope = &self.snapshot.scope;
        let Some(node) = self.nodes.get(&name.node_guid) else {
            // A node that was retired or replaced can have no fault.
            return scope.is_everything() && !self.known_nodes.contains(&name.node_guid);
        };
        let id = node.port(name.port);
        let port = &self.snapshot[id];
        // The findings of a switch's sensors are at its port 0.
        let inventory = self.snapshot[*node].inventory.as_ref().filter(|_| name.port == 0);
        let mut errors = inventory.into_iter().flat_map(|inventory| inventory.unread.values());
        if errors.any(|why| !matches!(why, ibscope_fabric::ReadError::Refused(_))) {
            return false;
        }
        scope.contains(id) && port.unread.or(port.peer_unread).or(port.counters.error()).is_none()
    }
}
