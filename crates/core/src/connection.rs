//! A request engine on a local port, a simulated fabric or a replay.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ibscope_capture::{Channel, Misses};
use ibscope_fabric::local::{Need, Wanted};
use ibscope_fabric::{Client, Engine, KeyFile, Limits, Snapshot, Stats, Transport, count, survey};
use ibscope_host::SrpInitiator;
use ibscope_sim::{SimulatedInitiator, Simulator};
use ibscope_wire::{Guid, Key, Lid};

use crate::error::{Error, Result};
use crate::key_folder::KeyFolder;
use crate::observer::Observer;
use crate::simulation::load_simulation;
use crate::source::{Origin, Source};
use crate::stop::Stop;
use crate::storage::initiator::PortInitiator;
use crate::{files, local_link};

/// An open source, for single questions. A [`Collector`](crate::Collector) reads whole fabrics.
pub struct Connection {
    engine: Engine,
    key_folder: Option<KeyFolder>,
    has_m_key: bool,
    observer: Arc<dyn Observer>,
    /// The step that is under way, for the observer.
    step: Rc<Cell<&'static str>>,
    /// In a replay, the requests that the trace has no reply to.
    misses: Option<Misses>,
    misses_reported: u64,
    /// What [`confirm_local_link`](Self::confirm_local_link) found wrong.
    link_drop: Option<&'static str>,
    /// Whether a replayed trace ended without the requests that confirm the local link.
    lacks_confirmation: bool,
    /// Whether this is the replay of a trace that has no replies for a collector's follow-up reads.
    pub(crate) lacks_follow_up: bool,
    /// Whether the MADs are recorded or replayed. What is sent must then not depend on earlier runs.
    pub(crate) is_traced: bool,
    /// The port's SRP initiator. A replay has none if its trace was not made by an SRP command.
    pub(crate) initiator: Option<PortInitiator>,
    /// Which fabric this is, as in "from mlx5_0 port 1".
    pub description: String,
    /// The local device and port, if the fabric is real.
    pub port: Option<(String, u8)>,
    /// The subnet manager's LID and service level, as the kernel knows them.
    pub manager: Option<(Lid, u8)>,
}

/// A transport that has been opened, and what is known about it.
struct Opened {
    transport: Box<dyn Transport>,
    channel: Channel,
    description: String,
    initiator: Option<PortInitiator>,
    misses: Option<Misses>,
    port: Option<(String, u8)>,
    port_guid: Option<Guid>,
}

impl Opened {
    fn open(source: &Source, need: Need) -> Result<Self> {
        let mut wanted = Wanted::default();
        wanted.device.clone_from(&source.device);
        wanted.port = source.port;
        wanted.need = need;
        let limits = source.limits.apply(Limits::default());
        match &source.origin {
            Origin::Live => {
                let umad = ibscope_host::connect(&source.sysfs(), &wanted).map_err(|why| {
                    let hint = "To try ibscope without a fabric, run `ibscope demo`.";
                    Error::Unreachable(format!("{why}\n{hint}"))
                })?;
                let port = umad.port();
                let mut channel = Channel::new(&port.to_string(), limits);
                channel.manager = port.manager;
                let initiator = SrpInitiator::new(&source.sysfs(), port);
                Ok(Self {
                    description: format!("from {port}"),
                    initiator: Some(PortInitiator::Kernel(initiator.into())),
                    misses: None,
                    port: Some((port.device.clone(), port.number)),
                    port_guid: port.guid,
                    channel,
                    transport: Box::new(umad),
                })
            }
            Origin::Simulated(path) => {
                let fabric = load_simulation(path, &*source.observer)?;
                Ok(Self {
                    description: format!("in the simulated fabric {}", files::shown(path)),
                    initiator: Some(PortInitiator::Simulated(fabric.initiator())),
                    misses: None,
                    port: None,
                    port_guid: Some(fabric.local_guid()),
                    channel: Channel::new("simulator", limits),
                    transport: Box::new(Simulator::new(fabric)),
                })
            }
            Origin::Replay(recording) => {
                let replay = recording.take(&wanted, &*source.observer)?;
                let mut channel = replay.channel().clone();
                channel.limits = source.limits.apply(channel.limits);
                let attachment = channel.attachment.as_deref().and_then(|word| word.parse().ok());
                Ok(Self {
                    description: format!("in the trace {}", files::shown(&recording.path)),
                    initiator: attachment.map(SimulatedInitiator::at).map(PortInitiator::Simulated),
                    misses: Some(replay.misses()),
                    port_guid: None,
                    port: None,
                    channel,
                    transport: Box::new(replay),
                })
            }
            Origin::File(_) | Origin::ThisHost => Err(Error::invalid("there is no fabric to ask")),
        }
    }
}

impl Connection {
    /// Opens a local port that can do what is needed, or the simulated fabric or the trace.
    pub fn open(source: &Source, need: Need) -> Result<Self> {
        Self::open_until(source, need, None)
    }

    /// With a `stop`, the connection is for long-running work. It reports no progress, and its
    /// requests fail once the stop is requested.
    pub(crate) fn open_until(source: &Source, need: Need, stop: Option<Stop>) -> Result<Self> {
        let Opened {
            mut transport,
            mut channel,
            description,
            mut initiator,
            misses,
            port,
            port_guid,
        } = Opened::open(source, need)?;
        // The key `max-retries` was added to traces together with the follow-up reads.
        let lacks_follow_up = source.is_replay() && channel.limits.max_retries.is_none();
        if let Some(tracer) = &source.tracer {
            // Reading a port's tables takes long, and only the replay of SRP commands needs them.
            if matches!(need, Need::Administration | Need::Gids) && !source.is_replay() {
                let attachment = initiator.as_mut().map(|it| it.get().attachment(Duration::ZERO));
                channel.attachment = attachment.map(|attachment| attachment.to_string());
            }
            transport = Box::new(tracer.wrap(transport, channel.clone()));
        }
        let step = Rc::new(Cell::new(""));
        let on_progress = {
            let observer = source.observer.clone();
            let step = step.clone();
            move |stats: &Stats| {
                match &stop {
                    Some(stop) if stop.is_requested() => return ControlFlow::Break(()),
                    Some(_) => {}
                    None => observer.progress(step.get(), stats),
                }
                ControlFlow::Continue(())
            }
        };
        let mut engine = Engine::new(transport, channel.limits)
            .with_m_key(source.m_key)
            .with_pkey_index(source.pkey_index)
            .with_fixed_addresses(lacks_follow_up)
            .with_observer(on_progress);
        let key_folder = (source.key_folder.as_deref())
            .map(|path| KeyFolder::open(path, port_guid, &mut engine, &*source.observer));
        Ok(Self {
            engine,
            key_folder: key_folder.transpose()?,
            has_m_key: source.m_key != Key::default(),
            observer: source.observer.clone(),
            step,
            misses,
            misses_reported: 0,
            link_drop: None,
            lacks_confirmation: false,
            lacks_follow_up,
            is_traced: source.tracer.is_some() || source.is_replay(),
            initiator,
            description,
            port,
            manager: channel.manager,
        })
    }

    /// Runs `job`. The observer knows it as `step`.
    pub fn run<T>(&mut self, step: &'static str, job: impl AsyncFnOnce(&Client) -> T) -> T {
        self.step.set(step);
        if let Some(folder) = &mut self.key_folder {
            folder.refresh(&mut self.engine, &*self.observer);
        }
        let output = self.engine.run(job);
        self.observer.step_ended();
        output
    }

    pub(crate) fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// The time since the Unix epoch, by the transport's clock.
    pub(crate) fn now(&mut self) -> Duration {
        self.engine.run(async |client| client.now())
    }

    /// Discovers the nodes and links.
    pub fn discover(&mut self) -> Result<Snapshot> {
        let found = self.run("discovering", survey::discover);
        self.explain_failure(found)
    }

    /// Like [`discover`](Self::discover), for a snapshot that a later run may verify.
    pub(crate) fn discover_with_checkpoint(&mut self) -> Result<Snapshot> {
        if self.is_traced {
            return self.discover();
        }
        let found = self.run("discovering", survey::discover_with_checkpoint);
        self.explain_failure(found)
    }

    pub(crate) fn discover_with_counters(&mut self) -> Result<Snapshot> {
        let found = self.run("discovering and reading counters", survey::discover_with_counters);
        self.explain_failure(found)
    }

    fn explain_failure(&self, found: Result<Snapshot, ibscope_fabric::Error>) -> Result<Snapshot> {
        found.or_else(|error| {
            self.check()?;
            Err(Error::local_node_is_silent(error, &self.local_key_advice()))
        })
    }

    /// Whether `file` of the key folder gives any key.
    pub(crate) fn has_keys_from(&self, file: KeyFile) -> bool {
        self.key_folder.as_ref().is_some_and(|folder| folder.has_keys_from(file))
    }

    /// What to do if the local node is silent.
    pub(crate) fn local_key_advice(&self) -> String {
        match &self.key_folder {
            Some(folder) => folder.local_advice(),
            None if self.has_m_key => {
                "check the M_Key; if each port has its own key, pass --key-dir".into()
            }
            None => "if the fabric uses an M_Key, pass --m-key or --key-dir".into(),
        }
    }

    /// What to check in the key folder if an SMP gets no answer. `is_by_lid` tells whether the SMP
    /// went to a LID without a discovery.
    pub fn key_advice(&self, is_by_lid: bool) -> Option<String> {
        self.key_folder.as_ref()?.advice(is_by_lid)
    }

    /// How many MADs were sent, lost and repeated so far.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// Asks whether the local link stayed up while `snapshot` was read. If it did not,
    /// [`check`](Self::check) fails from now on, until the link is confirmed again.
    pub fn confirm_local_link(&mut self, snapshot: &Snapshot) {
        if self.engine.failure().is_some() {
            return;
        }
        self.report_misses();
        self.link_drop = self.run("confirming the local link", async |client| {
            local_link::find_drop(client, snapshot).await
        });
        // A trace of an earlier release lacks these requests, and is still complete.
        if let Some(misses) = &self.misses {
            self.misses_reported = misses.count();
            self.lacks_confirmation = self.engine.failure().is_some();
        }
    }

    /// Fails if the transport has failed, or the local link went down. What was read since then
    /// is incomplete.
    pub fn check(&self) -> Result<()> {
        if let Some(why) = self.link_drop {
            return Err(Error::Unreachable(format!("the local port failed: {why}")));
        }
        let Some(error) = self.engine.failure().filter(|_| !self.lacks_confirmation) else {
            return Ok(());
        };
        let what = if self.misses.is_some() { "the replay" } else { "the local port" };
        Err(Error::Unreachable(format!("{what} failed: {error}")))
    }

    /// Like [`check`](Self::check), for a `snapshot` that is to be saved. It also fails if the
    /// local link was down or silent from the start. The snapshot then has only the local node.
    pub fn check_sweep(&self, snapshot: &Snapshot) -> Result<()> {
        self.check()?;
        local_link::check_was_up(snapshot)?;
        let local = snapshot.origin.filter(|local| !snapshot[local.node].is_switch());
        if local.is_some_and(|local| snapshot[local].peer().is_none()) {
            return Err(Error::unreachable("no node beyond the local port answers"));
        }
        Ok(())
    }

    /// Warns if a replay has met more requests that its trace has no reply to.
    pub(crate) fn report_misses(&mut self) {
        let missed = self.misses.as_ref().map_or(0, Misses::count);
        if missed > std::mem::replace(&mut self.misses_reported, missed) {
            self.observer.warning(&format!(
                "the trace lacks {}, so the result is partial; replay the command and options that made it",
                count(missed, "request")
            ));
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.report_misses();
        self.observer.connection_closed(&self.engine.stats());
    }
}
