//! The options that mean the same in every command.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};
use ibscope_fabric::file::FileError;
use ibscope_fabric::{HostList, Limits};
use ibscope_wire::Key;

use crate::files;

/// Where the fabric comes from, and which part of it is meant.
#[derive(Args, Default)]
#[group(skip)]
#[command(next_help_heading = "Fabric")]
pub(crate) struct FabricOptions {
    /// Only these hosts' links and their switches' uplinks, as in 'gpu[01-64]'
    #[arg(long, value_name = "RANGE")]
    pub(crate) hosts: Option<HostList>,

    /// No fabric: read a snapshot or topology file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["sim", "topology", "device", "port", "trace", "replay"])]
    pub(crate) from: Option<PathBuf>,

    /// Take nodes and LIDs from this file instead of discovering them
    #[arg(long, value_name = "FILE")]
    pub(crate) topology: Option<PathBuf>,

    /// Names for nodes: a GUID and a quoted name on each line
    #[arg(long, value_name = "FILE")]
    pub(crate) node_name_map: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) access: AccessOptions,
}

/// How MADs reach a fabric.
#[derive(Args, Clone, Default)]
#[group(skip)]
#[command(next_help_heading = "Access")]
pub(crate) struct AccessOptions {
    /// The local device [default: the first with an active port, else with a link up]
    #[arg(short = 'C', long, value_name = "NAME")]
    pub(crate) device: Option<String>,

    /// The local port
    #[arg(short = 'P', long, value_name = "N")]
    pub(crate) port: Option<u8>,

    /// A simulated fabric: 'demo', a scenario or a topology file
    #[arg(long, value_name = "demo|FILE", conflicts_with_all = ["device", "port"])]
    pub(crate) sim: Option<PathBuf>,

    /// No fabric: answer from a trace that --trace made of the same command
    #[arg(long, value_name = "FILE", conflicts_with = "sim")]
    pub(crate) replay: Option<PathBuf>,

    /// Record every MAD, without keys, for Wireshark, `decode` and --replay; '-' lists them on standard error
    #[arg(long, value_name = "FILE")]
    pub(crate) trace: Option<PathBuf>,

    /// Record nothing until SIGUSR1, which switches tracing on and off
    #[arg(long, requires = "trace")]
    pub(crate) trace_paused: bool,

    /// In place of /sys
    #[arg(long, value_name = "DIR")]
    pub(crate) sysfs: Option<PathBuf>,

    /// How long to wait for each reply; a bare number is milliseconds [default: 500ms]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,

    /// How often to send a request again [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=100))]
    pub(crate) retries: Option<u32>,

    /// SMPs in flight [default: 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub(crate) smp_window: Option<u16>,

    /// Other MADs in flight [default: 128]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=4096))]
    gmp_window: Option<u16>,

    /// The most MADs to send in a second
    #[arg(long, value_name = "N")]
    max_rate: Option<NonZeroU32>,

    /// The fabric's M_Key. Other users can see a command line; prefer the file or the variable
    #[arg(long, value_name = "KEY", env = "IBSCOPE_M_KEY", hide_env_values = true)]
    pub(crate) m_key: Option<String>,

    /// A file that holds the M_Key
    #[arg(long, value_name = "FILE")]
    m_key_file: Option<PathBuf>,

    /// The local P_Key table entry to send with [default: that of 0xffff]
    #[arg(long, value_name = "N")]
    pub(crate) pkey_index: Option<u16>,

    /// Say on standard error how many MADs were sent, lost and repeated
    #[arg(short, long)]
    pub(crate) verbose: bool,
}

impl AccessOptions {
    /// `limits`, but for those that the options set.
    pub(crate) fn limits(&self, mut limits: Limits) -> Limits {
        limits.timeout = self.timeout.unwrap_or(limits.timeout);
        limits.retries = self.retries.unwrap_or(limits.retries);
        limits.smp_window = self.smp_window.map_or(limits.smp_window, usize::from);
        limits.gmp_window = self.gmp_window.map_or(limits.gmp_window, usize::from);
        limits.max_rate = self.max_rate.or(limits.max_rate);
        limits
    }

    pub(crate) fn traces_to_stderr(&self) -> bool {
        self.trace.as_deref() == Some(Path::new("-"))
    }

    pub(crate) fn m_key(&self) -> Result<Key> {
        key("M_Key", self.m_key_file.as_deref(), self.m_key.as_deref())
    }
}

/// Parsed here, because the argument parser would repeat a mistyped key in its message.
pub(crate) fn key(name: &str, file: Option<&Path>, text: Option<&str>) -> Result<Key> {
    match (file, text) {
        (Some(path), _) => files::read(path, |text| text.trim().parse().map_err(FileError::new)),
        (None, Some(text)) => text.trim().parse().with_context(|| format!("the {name}")),
        (None, None) => Ok(Key::default()),
    }
}

/// How to tell new counts from old.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct TimeOptions {
    /// Read the counters twice, this long apart, as in 10s
    #[arg(long, value_name = "TIME", value_parser = interval, conflicts_with = "from")]
    pub(crate) interval: Option<Duration>,

    /// Compare with this earlier snapshot or topology file
    #[arg(long, value_name = "SNAPSHOT")]
    pub(crate) since: Option<PathBuf>,
}

/// `--format` and its shorthand, over the formats `F` that a command has.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct FormatOptions<F: Format> {
    /// The form of the output [default: text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<F>,

    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub(crate) trait Format: ValueEnum + Copy + Default + Send + Sync + 'static {
    const JSON: Self;
}

impl<F: Format> FormatOptions<F> {
    pub(crate) fn get(&self) -> F {
        if self.json { F::JSON } else { self.format.unwrap_or_default() }
    }
}

/// The formats of a command whose result is rows.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum TableFormat {
    #[default]
    Text,
    Json,
    Csv,
}

impl Format for TableFormat {
    const JSON: Self = Self::Json;
}

/// The formats of a command whose result is attributes.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum DumpFormat {
    #[default]
    Text,
    Json,
}

impl Format for DumpFormat {
    const JSON: Self = Self::Json;
}

pub(crate) fn timeout(text: &str) -> Result<Duration, String> {
    duration(text, "ms", "60s")
}

pub(crate) fn interval(text: &str) -> Result<Duration, String> {
    duration(text, "s", "24h")
}

fn duration(text: &str, bare_unit: &str, longest: &str) -> Result<Duration, String> {
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { bare_unit } else { "" };
    let parse = |text: &str| {
        humantime::parse_duration(text)
            .map_err(|error| format!("{error}; write it as 500ms, 10s or 2m"))
    };
    let span = parse(&format!("{text}{unit}"))?;
    (Duration::from_millis(1)..=parse(longest)?)
        .contains(&span)
        .then_some(span)
        .ok_or(format!("it must be from 1ms to {longest}"))
}
