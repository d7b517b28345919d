//! The options that choose a local port or a simulator, and say how MADs are sent.

use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use ibscope_core::{Connection, LimitOverrides, Source, files, trace};
use ibscope_fabric::KeyFile;
use ibscope_fabric::file::FileError;
use ibscope_fabric::local::Need;
use ibscope_output::mads;
use ibscope_wire::Key;

use super::duration::timeout;
use crate::stderr::StderrObserver;

/// How MADs reach a fabric.
#[derive(Args, Clone, Default)]
#[group(skip)]
#[command(next_help_heading = "Access")]
pub(crate) struct AccessOptions {
    /// The local device, such as mlx5_0 [default: the first device with an active port, or else
    /// with a link that is up]
    #[arg(short = 'C', long, value_name = "NAME")]
    pub(crate) device: Option<String>,

    /// The number of the local port
    #[arg(short = 'P', long, value_name = "N")]
    pub(crate) port: Option<u8>,

    /// Use a simulated fabric: 'demo', a scenario or a topology file
    #[arg(long, value_name = "demo|FILE", conflicts_with_all = ["device", "port"])]
    pub(crate) sim: Option<PathBuf>,

    /// Repeat a run that --trace recorded, without the fabric. Give the same command and options
    #[arg(long, value_name = "FILE", conflicts_with = "sim")]
    pub(crate) replay: Option<PathBuf>,

    /// Record every MAD in this file, for Wireshark, `decode` and --replay. Keys are left out. With
    /// '-', list the MADs on standard error
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,

    /// Record nothing until SIGUSR1, which switches tracing on and off
    #[arg(long, requires = "trace")]
    pub(crate) trace_paused: bool,

    /// Read this directory instead of /sys
    #[arg(long, value_name = "DIR")]
    pub(crate) sysfs: Option<PathBuf>,

    /// How long to wait for each reply. A number without a unit means milliseconds [default: 500ms]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,

    /// How many times to repeat a request that gets no reply [default: 3, or more if MADs are lost]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=100))]
    pub(crate) retries: Option<u32>,

    /// How many SMPs may wait for a reply at the same time [default: 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub(crate) smp_window: Option<u16>,

    /// How many other MADs may wait for a reply at the same time [default: 128]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=4096))]
    gmp_window: Option<u16>,

    /// Send at most this many MADs in a second
    #[arg(long, value_name = "N")]
    max_rate: Option<NonZeroU32>,

    /// The fabric's M_Key. Other users can see your command line, so prefer --m-key-file or the
    /// environment variable
    #[arg(long, value_name = "KEY", env = "IBSCOPE_M_KEY", hide_env_values = true)]
    pub(crate) m_key: Option<String>,

    /// A file that holds the M_Key
    #[arg(long, value_name = "FILE")]
    m_key_file: Option<PathBuf>,

    /// A folder with OpenSM's guid2mkey or guid2vskey, for a key on each port [default: /var/cache/opensm]
    #[arg(long, value_name = "DIR", env = "IBSCOPE_KEY_DIR")]
    key_dir: Option<PathBuf>,

    /// The local P_Key table entry to send with [default: the entry that holds 0xffff]
    #[arg(long, value_name = "N")]
    pub(crate) pkey_index: Option<u16>,

    /// Say on standard error how many MADs were sent, lost and repeated
    #[arg(short, long)]
    pub(crate) verbose: bool,

    /// Set by commands that run until they are stopped, so that SIGUSR1 can start a trace.
    #[arg(skip)]
    pub(crate) is_long_running: bool,

    /// Set by `top`, whose screen a note would spoil.
    #[arg(skip)]
    pub(crate) hides_notes: bool,
}

impl AccessOptions {
    /// The fabric that the options name. Call this only once, because it starts the trace.
    pub(crate) fn source(&self) -> Result<Source> {
        self.configure(match (&self.sim, &self.replay) {
            (Some(scenario), _) => Source::simulated(scenario),
            (None, Some(trace)) => Source::replay(trace),
            (None, None) => Source::live(),
        })
    }

    pub(crate) fn connect(&self, need: Need) -> Result<Connection> {
        Ok(Connection::open(&self.source()?, need)?)
    }

    pub(crate) fn configure(&self, mut source: Source) -> Result<Source> {
        let mut observer = StderrObserver::default();
        observer.prints_notes = !self.hides_notes;
        observer.prints_mad_counts = self.verbose;
        source.observer = Arc::new(observer);
        source.device.clone_from(&self.device);
        source.port = self.port;
        source.sysfs.clone_from(&self.sysfs);
        source.pkey_index = self.pkey_index;
        self.add_keys(&mut source)?;
        source.limits = LimitOverrides {
            timeout: self.timeout,
            retries: self.retries,
            smp_window: self.smp_window,
            gmp_window: self.gmp_window,
            max_rate: self.max_rate,
        };
        if self.trace.is_some() || self.is_long_running {
            source.tracer = Some(self.tracer(&source)?);
        }
        Ok(source)
    }

    fn add_keys(&self, source: &mut Source) -> Result<()> {
        let file = self.m_key_file.as_deref();
        let table = file.filter(|path| path.ends_with(KeyFile::MKeys.name()));
        source.m_key = key("M_Key", file.filter(|_| table.is_none()), self.m_key.as_deref())?;
        source.key_folder = self.key_dir.clone().or(table.map(|path| path.with_file_name(".")));
        if source.key_folder.is_none() && file.is_none() && self.m_key.is_none() {
            source.key_folder = source.default_key_folder();
        }
        Ok(())
    }

    pub(crate) fn traces_to_stderr(&self) -> bool {
        self.trace.as_deref() == Some(Path::new("-"))
    }

    fn tracer(&self, source: &Source) -> Result<trace::Tracer> {
        let tracer = match self.trace.as_deref().filter(|_| !self.traces_to_stderr()) {
            Some(path) => trace::to_file(path, source.observer.clone())?,
            None => mads::tracer(io::stderr()),
        };
        tracer.switch(self.trace.is_some() && !self.trace_paused);
        trace::switch_on_sigusr1(tracer.clone(), source.observer.clone())?;
        Ok(tracer)
    }
}

/// Reads a key. The argument parser must not do this, because it would print a mistyped key.
pub(crate) fn key(name: &str, file: Option<&Path>, text: Option<&str>) -> Result<Key> {
    match (file, text) {
        (Some(path), _) => {
            Ok(files::read(path, |text| text.trim().parse().map_err(FileError::new))?)
        }
        (None, Some(text)) => text.trim().parse().with_context(|| format!("the {name}")),
        (None, None) => Ok(Key::default()),
    }
}
