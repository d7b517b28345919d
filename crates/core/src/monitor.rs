//! Reading a fabric or this host again and again.

mod fabric;
mod host;
mod known_links;
mod schedule;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use fabric::FabricState;
use host::HostWindow;
use ibscope_health::Report;
use ibscope_history::Event;
pub use known_links::with_lost_links;
pub use schedule::Schedule;

use crate::collect::{CollectOptions, Collection, Collector};
use crate::config::CheckConfig;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::host_recorder::HostRecorder;
use crate::observer::Observer;
use crate::recorder::Recorder;
use crate::source::{Origin, Source};
use crate::stop::Stop;

/// Keeps a [`Collection`] up to date. It remembers every link that it has seen, so a link that
/// dies is reported until it returns. With [`Source::history`], it remembers them across restarts,
/// and the observer receives each event as a note.
///
/// ```
/// use ibscope_core::{CheckConfig, CollectOptions, Monitor, Schedule, Source, Stop};
///
/// let source = Source::simulated("demo");
/// let mut monitor =
///     Monitor::open(&source, CollectOptions::default(), Schedule::default(), Stop::default())?;
/// monitor.sweep()?;
/// assert!(monitor.check(&CheckConfig::default()).has_errors());
/// # Ok::<(), ibscope_core::Error>(())
/// ```
pub struct Monitor {
    collector: Collector,
    recorder: Recorder,
    schedule: Schedule,
    stop: Stop,
    observer: Arc<dyn Observer>,
    state: State,
    collection: Arc<Collection>,
    sweep_began: Instant,
    /// Flaws in the files that were read at the start.
    file_warnings: Vec<String>,
    /// The warnings of the last check, which the observer has received.
    reported_warnings: HashSet<String>,
}

enum State {
    Fabric(Box<FabricState>),
    Host(HostWindow),
}

impl Monitor {
    /// Reads the files and opens the port. It sends no MAD yet.
    ///
    /// A monitor watches the whole fabric or [`CollectOptions::hosts`], and compares each sweep
    /// with its own earlier sweeps. So it refuses a target, an interval, an earlier snapshot and
    /// routes.
    pub fn open(
        source: &Source,
        options: CollectOptions,
        schedule: Schedule,
        stop: Stop,
    ) -> Result<Self> {
        if matches!(source.origin, Origin::File(_)) {
            let why = "a file cannot be watched; `ibscope report --from FILE map.html` shows one";
            return Err(Error::invalid(why));
        }
        let CollectOptions { target: None, interval: None, since: None, routes: false, .. } =
            options
        else {
            return Err(Error::invalid(
                "a monitor takes no target, interval, earlier snapshot or routes",
            ));
        };
        let mut collector = Collector::open(source, options)?;
        collector.stop = Some(stop.clone());
        let mut recorder = Recorder::open(&mut collector)?;
        recorder.own_window = schedule.window;
        collector.remembered = None;
        let mut collection =
            Collection { hosts: collector.options.hosts.clone(), ..Collection::default() };
        let state = if matches!(source.origin, Origin::ThisHost) {
            let host_recorder = HostRecorder::of(source, false);
            collector.expects_host_ports = host_recorder.is_some_and(|it| it.expects_ports());
            if !collector.expects_host_ports {
                Host::of(source).ports()?;
            }
            collection.source = "on this host".into();
            State::Host(HostWindow::default())
        } else {
            collector.reader = Some(collector.take_reader()?);
            let mut fabric = FabricState::new(collector.topology.clone(), schedule);
            if let Some(known) =
                collector.known_links.take().filter(|_| collector.topology.is_none())
            {
                fabric.known_links.replace(known);
            }
            State::Fabric(Box::new(fabric))
        };
        let file_warnings = collector.warnings.take();
        Ok(Self {
            collector,
            recorder,
            schedule,
            stop,
            observer: source.observer.clone(),
            state,
            collection: Arc::new(collection),
            sweep_began: Instant::now(),
            reported_warnings: file_warnings.iter().cloned().collect(),
            file_warnings,
        })
    }

    /// Reads the counters, and discovers the fabric first if that is due. After an error the
    /// collection is out of date, and the next sweep starts with a discovery.
    pub fn sweep(&mut self) -> Result<&Collection> {
        self.record_unchecked_sweep();
        self.sweep_began = Instant::now();
        let mut warnings = self.file_warnings.clone();
        let collection = Arc::make_mut(&mut self.collection);
        let outcome = match &mut self.state {
            State::Fabric(fabric) => {
                let discoveries = fabric.discoveries;
                let outcome = fabric.sweep(&mut self.collector, collection);
                if outcome.is_ok() && !self.stop.is_requested() {
                    let discovery = fabric.discovery(fabric.discoveries > discoveries);
                    if self.recorder.compare(&mut self.collector, collection, discovery) {
                        fabric.discover_next();
                    }
                    if let Some(known) =
                        collection.known_links.clone().filter(|_| self.recorder.is_waiting())
                    {
                        fabric.known_links.replace(known);
                    }
                }
                warnings.extend_from_slice(&fabric.register_gaps);
                outcome
            }
            State::Host(window) => self.collector.read_host(false).map(|readings| {
                window.slide(collection.host.insert(readings), self.schedule.window);
            }),
        };
        let new_warnings = self.collector.warnings.take();
        self.reported_warnings.extend(new_warnings.iter().cloned());
        collection.warnings = [warnings, new_warnings].concat();
        outcome.map(|()| &*self.collection)
    }

    /// What the last sweep read. Its earlier counters are those at the start of the window.
    pub fn collection(&self) -> &Collection {
        &self.collection
    }

    /// The last sweep, for other threads to keep while the next sweep runs. Call this after
    /// [`Self::check`]: it frees [`Collection::memory`], which is large and serves only the check.
    pub fn share_collection(&mut self) -> Arc<Collection> {
        if self.collection.memory.is_some() {
            Arc::make_mut(&mut self.collection).memory = None;
        }
        self.collection.clone()
    }

    /// Checks the last sweep. The observer receives only the warnings that are new.
    pub fn check(&mut self, config: &CheckConfig) -> Report {
        let (mut report, mut events) = match HostRecorder::of(&self.collector.source, false) {
            Some(host_recorder) => host_recorder.check(&self.collection, config),
            None => (self.collection.check(config), Vec::new()),
        };
        events.extend(self.recorder.record(&self.collection, Some((&mut report, config))));
        self.log(&events);
        for warning in &report.warnings {
            if !self.reported_warnings.contains(warning) {
                self.observer.warning(warning);
            }
        }
        self.reported_warnings = report.warnings.iter().cloned().collect();
        report
    }

    /// Records a sweep that the caller did not check. It has no findings to record.
    fn record_unchecked_sweep(&mut self) {
        if self.recorder.is_waiting() {
            let events = self.recorder.record(&self.collection, None);
            self.log(&events);
        }
    }

    fn log(&self, events: &[Event]) {
        events.iter().for_each(|event| self.observer.note(&event.to_string()));
    }

    /// Where this monitor keeps its history, if it has one.
    pub fn history_folder(&self) -> Option<&Path> {
        self.collector.source.history.as_ref().map(|history| &*history.folder)
    }

    /// How often the fabric has been discovered. A monitor of this host discovers nothing.
    pub fn discoveries(&self) -> Option<u64> {
        match &self.state {
            State::Fabric(fabric) => Some(fabric.discoveries),
            State::Host(_) => None,
        }
    }

    /// How often this monitor reads.
    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// Whether the stop has been requested. A sweep that was under way then is incomplete.
    pub fn is_stopped(&self) -> bool {
        self.stop.is_requested()
    }

    /// Waits until the next sweep is due, or until the stop is requested.
    pub fn wait(&mut self) {
        self.record_unchecked_sweep();
        if let (State::Fabric(fabric), Some(connection)) =
            (&self.state, self.collector.connection())
        {
            // A simulator's clock moves on by one interval, however long the sweep really took.
            let span = fabric.next_sweep.saturating_sub(connection.now());
            connection.run("waiting", async |client| client.sleep(span).await);
        }
        self.stop.wait_until(self.sweep_began + self.schedule.interval);
    }
}
