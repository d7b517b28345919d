//! The options that mean the same in every command.

mod access;
mod change;
mod duration;
mod format;
mod scheduler;
mod state;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use ibscope_core::{CollectOptions, Collection, Collector, ConfigFiles, Registers, Source};
use ibscope_core::{ColumnMap, SheetOptions, files, slurm};
use ibscope_fabric::HostList;
use ibscope_health::{ExpectedRate, Report};
use ibscope_jobs::Job;

pub(crate) use self::access::{AccessOptions, key};
pub(crate) use self::change::{Confirmation, PortChangeOptions};
pub(crate) use self::duration::{interval, timeout, window};
pub(crate) use self::format::{CheckFormat, DumpFormat, Format, FormatOptions, TableFormat};
pub(crate) use self::scheduler::SchedulerOptions;
pub(crate) use self::state::{HistoryWindow, StateOptions};
use crate::stderr::warn;

/// Where the fabric comes from, and which part of it is meant.
#[derive(Args, Default)]
#[group(skip)]
#[command(next_help_heading = "Fabric")]
pub(crate) struct FabricOptions {
    /// Only the links that traffic between these hosts can cross, such as 'gpu[01-64]'
    #[arg(long = "hosts", value_name = "RANGE", group = "hosts")]
    pub(crate) host_list: Option<HostList>,

    /// The same as --hosts, for the hosts of this Slurm job
    #[arg(long, value_name = "ID", group = "hosts", value_parser = slurm::job)]
    pub(crate) job: Option<Job>,

    /// Read saved files instead of the fabric: a snapshot, an ibdiagnet2 dump, the output of
    /// ibnetdiscover, iblinkinfo, ibqueryerrors or dump_fts, or a folder of such files.
    /// Repeat the option to merge several files
    #[arg(long, value_name = "PATH", conflicts_with_all = ["sim", "topology", "device", "port", "trace", "replay"])]
    pub(crate) from: Vec<PathBuf>,

    /// Read the live fabric, but take the nodes and LIDs from this topology file or snapshot
    #[arg(long, value_name = "FILE")]
    pub(crate) topology: Option<PathBuf>,

    /// A file of names for nodes, with a GUID and a quoted name on each line
    #[arg(long, value_name = "FILE")]
    pub(crate) node_name_map: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) access: AccessOptions,
}

impl FabricOptions {
    pub(crate) fn source(&self) -> Result<Source> {
        if self.from.is_empty() {
            self.access.source()
        } else {
            self.access.configure(Source::files(&self.from))
        }
    }

    /// The hosts of `--hosts` or `--job`.
    pub(crate) fn hosts(&self) -> Option<HostList> {
        self.job.as_ref().map(|job| &job.hosts).or(self.host_list.as_ref()).cloned()
    }

    /// `options`, for the part of the fabric that the command line names.
    pub(crate) fn narrow(&self, options: CollectOptions) -> CollectOptions {
        CollectOptions {
            hosts: self.hosts(),
            topology: self.topology.clone(),
            node_name_map: self.node_name_map.clone(),
            ..options
        }
    }

    pub(crate) fn collector(&self, options: CollectOptions) -> Result<Collector> {
        Ok(Collector::open(&self.source()?, self.narrow(options))?)
    }

    /// Reads the fabric, and warns about the parts of it that did not answer.
    pub(crate) fn collect(&self, options: CollectOptions) -> Result<Collection> {
        let collection = self.source()?.collect(self.narrow(options))?;
        collection.gaps().iter().for_each(warn);
        Ok(collection)
    }
}

/// The options that make no sense with `--local`.
pub(crate) const FABRIC_ONLY: [&str; 6] = ["sim", "replay", "trace", "from", "topology", "hosts"];

/// For a command that can read this host instead of the fabric.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct LocalOptions {
    /// Read this host's own ports instead of the fabric. This needs no root, and works on RoCE
    #[arg(long, conflicts_with_all = FABRIC_ONLY)]
    pub(crate) local: bool,

    /// With --local, ignore these ports. A name is a device, DEVICE:PORT or a PCI address, and may
    /// have * and ?. Separate the names with commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "local")]
    #[arg(conflicts_with_all = FABRIC_ONLY)]
    exclude: Vec<String>,
}

impl LocalOptions {
    /// This host with `--local`, and otherwise the fabric.
    pub(crate) fn source(&self, fabric: &FabricOptions) -> Result<Source> {
        if !self.local {
            return fabric.source();
        }
        let mut source = fabric.access.configure(Source::this_host())?;
        source.exclude.clone_from(&self.exclude);
        Ok(source)
    }
}

/// The cabling plan.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct PlanOptions {
    /// Check the cabling against this plan: a snapshot, a topology file, or a sheet in CSV, xlsx or ods
    #[arg(long, value_name = "FILE", conflicts_with = "topology")]
    pub(crate) expect: Option<PathBuf>,

    /// Which columns of the plan to read, as DEVICE,PORT,DEVICE,PORT. Give each column's heading,
    /// letter or number
    #[arg(long, value_name = "COLUMNS", requires = "expect")]
    expect_columns: Option<ColumnMap>,

    /// Read only this sheet of the plan's workbook; may be repeated
    #[arg(long, value_name = "NAME", requires = "expect")]
    expect_sheet: Vec<String>,
}

impl PlanOptions {
    pub(crate) fn files(&self, fabric: &FabricOptions) -> ConfigFiles {
        ConfigFiles {
            plan: self.expect.clone(),
            plan_options: SheetOptions {
                columns: self.expect_columns.clone(),
                sheets: self.expect_sheet.clone(),
            },
            node_name_map: fabric.node_name_map.clone(),
            ..ConfigFiles::default()
        }
    }
}

/// What a check compares the fabric with.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct ConfigOptions {
    #[command(flatten)]
    pub(crate) plan: PlanOptions,

    /// The lowest acceptable link rate: 4xHDR, HDR, 4x, or a number of Gb/s such as 200
    #[arg(long, value_name = "RATE")]
    expect_rate: Option<ExpectedRate>,

    /// A TOML file with thresholds, silences and groups of ports
    #[arg(long, visible_alias = "thresholds", value_name = "FILE", env = "IBSCOPE_CONFIG")]
    config: Option<PathBuf>,
}

impl ConfigOptions {
    /// Fails if rows of the cabling plan name no port. Their cables would otherwise be reported as
    /// missing from the plan.
    pub(crate) fn refuse_unplaced_rows(&self, report: &Report) -> Result<()> {
        const SHOWN: usize = 20;
        let Some((plan, path)) = report.plan.as_ref().zip(self.plan.expect.as_deref()) else {
            return Ok(());
        };
        let faults = plan.unplaced.iter().take(SHOWN);
        let mut lines: Vec<_> =
            faults.map(|fault| format!("{}: {fault}", files::shown(path))).collect();
        if plan.unplaced.len() > SHOWN {
            lines.push(format!("and {} more", plan.unplaced.len() - SHOWN));
        }
        ensure!(lines.is_empty(), lines.join("\n"));
        Ok(())
    }

    pub(crate) fn files(
        &self,
        fabric: &FabricOptions,
        expected_ports: Option<usize>,
    ) -> ConfigFiles {
        ConfigFiles {
            policy: self.config.clone(),
            expected_rate: self.expect_rate,
            expected_ports,
            ..self.plan.files(fabric)
        }
    }
}

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct PhyOptions {
    /// Read every register page of every NVIDIA port, including each module's temperature and
    /// optical power [default: error counters, and the modules of suspect links]
    #[arg(long)]
    phy: bool,

    /// Send no vendor MAD, and take bit error rates from the standard FEC counters only
    #[arg(long, conflicts_with = "phy")]
    no_phy: bool,
}

impl PhyOptions {
    pub(crate) fn registers(self) -> Registers {
        match (self.phy, self.no_phy) {
            (true, _) => Registers::All,
            (_, true) => Registers::None,
            _ => Registers::ErrorRates,
        }
    }
}

/// How to tell new counts from old.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct TimeOptions {
    /// Read the counters twice, with this time in between, such as 10s
    #[arg(long, value_name = "TIME", value_parser = interval, conflicts_with = "from")]
    pub(crate) interval: Option<Duration>,

    /// Compare with this earlier snapshot or topology file
    #[arg(long, value_name = "SNAPSHOT")]
    pub(crate) since: Option<PathBuf>,
}

impl TimeOptions {
    pub(crate) fn apply(&self, options: CollectOptions) -> CollectOptions {
        CollectOptions { interval: self.interval, since: self.since.clone(), ..options }
    }
}
