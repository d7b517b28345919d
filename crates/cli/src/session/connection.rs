//! An engine on the local port or simulated fabric that the options name.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use ibscope_capture::{Channel, Misses};
use ibscope_fabric::file::FileError;
use ibscope_fabric::local::{Need, Wanted};
use ibscope_fabric::{Client, Engine, Limits, Snapshot, Stats, survey};
use ibscope_host::{SrpInitiator, Umad};
use ibscope_sim::{Fabric, SimulatedInitiator, Simulator};
use ibscope_wire::Lid;

use super::trace;
use crate::options::AccessOptions;
use crate::outcome::{Unreachable, tell, warn};
use crate::progress::Progress;
use crate::render::count;
use crate::storage::Logins;
use crate::{files, local};

pub(crate) struct Connection {
    engine: Engine,
    progress: Progress,
    verbose: bool,
    /// Of a replay, the requests that its trace lacked.
    misses: Option<Misses>,
    /// Which fabric this is, as in "from mlx5_0 port 1".
    pub(crate) source: String,
    /// The local device and port, if the fabric is real.
    pub(crate) port: Option<(String, u8)>,
    /// The subnet manager's LID and service level, as the kernel knows them.
    pub(crate) manager: Option<(Lid, u8)>,
    /// The port's SRP initiator, unless this is the replay of a trace that lacks its place.
    pub(crate) logins: Option<Logins>,
}

impl Connection {
    pub(crate) fn open(options: &AccessOptions, need: Need) -> Result<Self> {
        Self::open_until(options, need, None)
    }

    /// With `stop`, it is for a long-running command: it shows no progress, and fails once that is set.
    pub(crate) fn open_until(
        options: &AccessOptions,
        need: Need,
        stop: Option<Arc<AtomicBool>>,
    ) -> Result<Self> {
        let (m_key, mut misses, mut port) = (options.m_key()?, None, None);
        let mut channel = Channel::new("simulator", options.limits(Limits::default()));
        let logins;
        // Reading a port's tables takes long, and only storage's replays need them.
        let is_noted = options.trace.is_some() && matches!(need, Need::Administration | Need::Gids);
        let noted = |mut logins: Logins| {
            let attachment = is_noted.then(|| logins.initiator().attachment(Duration::ZERO));
            (Some(logins), attachment.map(|attachment| attachment.to_string()))
        };
        let (transport, source) = match (&options.replay, &options.sim) {
            (Some(path), _) => {
                let replay = trace::replay(options, path)?;
                (channel, misses) = (replay.channel().clone(), Some(replay.misses()));
                let attachment = channel.attachment.as_deref().and_then(|word| word.parse().ok());
                logins = attachment.map(SimulatedInitiator::at).map(Logins::Simulated);
                channel.limits = options.limits(channel.limits);
                let source = format!("in the trace {}", files::shown(path));
                (trace::wrap(options, replay, &channel)?, source)
            }
            (None, Some(path)) => {
                let fabric = simulated(path)?;
                (logins, channel.attachment) = noted(Logins::Simulated(fabric.initiator()));
                let source = format!("in the simulated fabric {}", files::shown(path));
                (trace::wrap(options, Simulator::new(fabric), &channel)?, source)
            }
            (None, None) => {
                let umad = local(options, need)?;
                let initiator =
                    SrpInitiator::new(&local::sysfs(options.sysfs.as_deref()), umad.port());
                (logins, channel.attachment) = noted(Logins::Kernel(initiator.into()));
                port = Some((umad.port().device.clone(), umad.port().number));
                (channel.name, channel.manager) = (umad.port().to_string(), umad.port().manager);
                (trace::wrap(options, umad, &channel)?, format!("from {}", channel.name))
            }
        };
        let progress = Progress::new();
        let mut engine = Engine::new(transport, channel.limits)
            .with_m_key(m_key)
            .with_pkey_index(options.pkey_index);
        if let Some(stop) = stop {
            engine = engine.with_observer(move |_| match stop.load(Ordering::Relaxed) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            });
        } else if !options.traces_to_stderr() {
            let observer = progress.clone();
            engine = engine.with_observer(move |stats| observer.observe(stats));
        }
        let (verbose, manager) = (options.verbose, channel.manager);
        Ok(Self { engine, progress, verbose, misses, source, port, manager, logins })
    }

    /// Runs `job`, showing `step` while it takes long.
    pub(crate) fn run<T>(&mut self, step: &'static str, job: impl AsyncFnOnce(&Client) -> T) -> T {
        self.progress.begin(step);
        let output = self.engine.run(job);
        self.progress.clear();
        output
    }

    pub(crate) fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    pub(crate) fn discover(&mut self, with_counters: bool) -> Result<Snapshot> {
        let found = match with_counters {
            true => self.run("discovering and reading counters", survey::discover_with_counters),
            false => self.run("discovering", survey::discover),
        };
        found.or_else(|error| {
            self.check()?;
            Err(Unreachable(format!("the local node does not answer ({error}); if the fabric uses an M_Key, pass --m-key")).into())
        })
    }

    pub(crate) fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// Fails if the transport has.
    pub(crate) fn check(&self) -> Result<()> {
        self.engine.failure().map_or(Ok(()), |error| {
            let what = if self.misses.is_some() { "the replay" } else { "the local port" };
            Err(Unreachable(format!("{what} failed: {error}")).into())
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(missed @ 1..) = self.misses.as_ref().map(Misses::count) {
            warn(format_args!(
                "the trace lacks {}, so the result is partial; replay the command and options that made it",
                count(missed as usize, "request")
            ));
        }
        if self.verbose {
            let stats = self.engine.stats();
            tell(format_args!(
                "{} MADs sent, {} of them retries; {} time-outs, {} malformed and {} stray replies; SMP window at least {}",
                stats.sent,
                stats.retries,
                stats.timeouts,
                stats.malformed,
                stats.strays,
                stats.lowest_smp_window
            ));
        }
    }
}

fn local(options: &AccessOptions, need: Need) -> Result<Umad, Unreachable> {
    let mut wanted = Wanted::default();
    (wanted.device, wanted.port, wanted.need) = (options.device.clone(), options.port, need);
    ibscope_host::connect(&local::sysfs(options.sysfs.as_deref()), &wanted).map_err(|why| {
        Unreachable(format!("{why}\nTo try ibscope without a fabric, run `ibscope demo`."))
    })
}

/// The fabric that `--sim` names. A scenario's topology file is looked for beside it.
pub(crate) fn simulated(path: &Path) -> Result<Fabric> {
    let load = |name: &str| {
        let topology = files::read_fabric(&path.parent().unwrap_or(path).join(name));
        topology.map_err(|error| FileError::new(format!("{error:#}")))
    };
    if path == Path::new("demo") {
        return Ok(Fabric::from_scenario(ibscope_sim::DEMO, load)?);
    }
    files::read(path, |text| {
        match path.extension().is_some_and(|extension| extension == "toml")
            || ibscope_sim::is_scenario(text)
        {
            true => Fabric::from_scenario(text, load),
            false => {
                Fabric::from_topology(files::parse_fabric(path, text)?).map_err(FileError::new)
            }
        }
    })
}
