//! An engine on the local port or simulated fabric that the options name.

use std::path::Path;

use anyhow::Result;
use ibscope_fabric::file::FileError;
use ibscope_fabric::local::{Need, Wanted};
use ibscope_fabric::{Client, Engine, Snapshot, Transport, survey};
use ibscope_host::Sysfs;
use ibscope_sim::{Fabric, Simulator};
use ibscope_wire::Lid;

use crate::files;
use crate::options::AccessOptions;
use crate::outcome::{Unreachable, tell};
use crate::progress::Progress;

pub(crate) struct Connection {
    engine: Engine,
    progress: Progress,
    verbose: bool,
    /// Which fabric this is, as in "from mlx5_0 port 1".
    pub(crate) source: String,
    /// The subnet manager's LID and service level, as the kernel knows them.
    pub(crate) manager: Option<(Lid, u8)>,
}

impl Connection {
    pub(crate) fn open(options: &AccessOptions, need: Need) -> Result<Self> {
        let (m_key, mut manager) = (options.m_key()?, None);
        let (transport, source): (Box<dyn Transport>, _) = match &options.sim {
            Some(path) => (
                Box::new(Simulator::new(simulated(path)?)),
                format!("in the simulated fabric {}", files::shown(path)),
            ),
            None => {
                let mut wanted = Wanted::default();
                (wanted.device, wanted.port, wanted.need) =
                    (options.device.clone(), options.port, need);
                let umad = ibscope_host::connect(
                    &options.sysfs.clone().map(Sysfs::at).unwrap_or_default(),
                    &wanted,
                )
                .map_err(|why| {
                    Unreachable(format!(
                        "{why}\nTo try ibscope without a fabric, run `ibscope demo`."
                    ))
                })?;
                let source = format!("from {}", umad.port());
                manager = umad.port().manager;
                (Box::new(umad), source)
            }
        };
        let progress = Progress::new();
        let observer = progress.clone();
        let engine = Engine::new(transport, options.limits())
            .with_m_key(m_key)
            .with_pkey_index(options.pkey_index)
            .with_observer(move |stats| observer.observe(stats));
        Ok(Self { engine, progress, verbose: options.verbose, source, manager })
    }

    /// Runs `job`, showing `step` while it takes long.
    pub(crate) fn run<T>(&mut self, step: &'static str, job: impl AsyncFnOnce(&Client) -> T) -> T {
        self.progress.begin(step);
        let output = self.engine.run(job);
        self.progress.clear();
        output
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

    /// Fails if the transport has.
    pub(crate) fn check(&self) -> Result<()> {
        self.engine.failure().map_or(Ok(()), |error| {
            Err(Unreachable(format!("the local port failed: {error}")).into())
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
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
