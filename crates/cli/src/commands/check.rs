//! `ibscope check`.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use clap::Args;
use ibscope_fabric::Target;
use ibscope_health::Coverage;

use crate::options::{
    CheckFormat, ConfigOptions, FABRIC_ONLY, FabricOptions, FormatOptions, HistoryWindow,
    LocalOptions, PhyOptions, TimeOptions,
};
use crate::outcome::Outcome;
use crate::stderr::note_scope;
use crate::stdout;
use ibscope_core::{Checked, CollectOptions, files};
use ibscope_output::{findings, metrics, verdict};

/// Find the bad links, and say what to do about each
#[derive(Args, Default)]
#[command(mut_arg("expect", |expect| expect.conflicts_with("local")))]
#[command(after_help = "\
Examples:
  ibscope check                           measure every link, and compare with earlier runs
  ibscope check --interval 60s            watch every link for a minute, to see rare errors
  ibscope check --since monday.json.gz    compare with that snapshot, and not with the history
  ibscope check --expect cables.csv       also find cables that are missing or in the wrong port
  ibscope check --routes                  also find routes that drop packets, loop or can deadlock
  ibscope check --audit                   also find mistakes in partitions, QoS and multicast
  ibscope check --phy                     also check every module's temperature and optical power
  ibscope check --no-phy                  send no vendor MAD
  ibscope check --hosts 'gpu[01-64]'      only the links that a job depends on
  ibscope check --local --expect-ports 8  check only this host, which must have 8 active rails
  ibscope check --local --format line     check only this host, and print one line
  ibscope check --from snapshots/         check many hosts' snapshots, and name hosts that differ")]
pub(super) struct Check {
    /// Only the links of one host, switch or port, such as gpu01 or leaf07:12
    #[arg(conflicts_with_all = ["hosts", "local"])]
    target: Option<Target>,

    #[command(flatten)]
    pub(super) time: TimeOptions,

    #[command(flatten)]
    history: HistoryWindow,

    /// Read every forwarding table, and check the routes between all adapters
    #[arg(long, conflicts_with = "local")]
    routes: bool,

    /// Also check the whole subnet's configuration: partitions, virtual lanes, multicast and
    /// subnet managers
    #[arg(long, conflicts_with_all = ["local", "expect_ports"])]
    audit: bool,

    #[command(flatten)]
    config: ConfigOptions,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    local: LocalOptions,

    /// With --local or host snapshots, how many rails (compute ports) must be active
    #[arg(long, value_name = "N", conflicts_with_all = ["sim", "replay", "trace", "topology"])]
    #[arg(conflicts_with_all = ["target", "routes", "expect"])]
    expect_ports: Option<usize>,

    /// With --local, read this saved log instead of the running kernel's log
    #[arg(long, value_name = "FILE", requires = "local", conflicts_with_all = FABRIC_ONLY)]
    kernel_log: Option<PathBuf>,

    /// Also write the findings as metrics, for node_exporter's textfile collector
    #[arg(long = "textfile", value_name = "FILE")]
    output: Option<PathBuf>,

    /// Show every finding in full, with all of its ports
    #[arg(long)]
    pub(super) all: bool,

    #[command(flatten)]
    pub(super) format: FormatOptions<CheckFormat>,

    #[command(flatten)]
    pub(super) fabric: FabricOptions,
}

impl Check {
    pub(super) fn run(self) -> Result<Outcome> {
        let format = self.format.get();
        let outcome = self.check();
        // The callers of these formats read only standard output.
        match (&outcome, format) {
            (Err(why), CheckFormat::Line) => {
                stdout::print(|out| verdict::line_of_failure(out, &format!("{why:#}")))?;
            }
            (Err(why), CheckFormat::Nagios) => {
                stdout::print(|out| verdict::nagios_of_failure(out, &format!("{why:#}")))?;
                return Ok(Outcome::Status(verdict::NAGIOS_UNKNOWN));
            }
            _ => {}
        }
        outcome
    }

    fn check(self) -> Result<Outcome> {
        const NEEDS_A_HOST: &str = "--expect-ports needs --local, or host snapshots in --from";
        let may_be_a_host = self.local.local || !self.fabric.from.is_empty();
        ensure!(self.expect_ports.is_none() || may_be_a_host, NEEDS_A_HOST);
        let config = self.config.files(&self.fabric, self.expect_ports).read()?;
        let options = CollectOptions {
            target: self.target.clone(),
            routes: self.routes,
            audit: self.audit,
            traffic: false,
            registers: self.phy.registers(),
            ..self.fabric.narrow(self.time.apply(CollectOptions::default()))
        };
        let mut source = self.history.apply(self.local.source(&self.fabric)?)?;
        source.kernel_log.clone_from(&self.kernel_log);
        let Checked { collection, report, .. } = source.check(options, &config)?;
        let is_of_hosts = matches!(report.coverage, Coverage::Host(_));
        ensure!(self.expect_ports.is_none() || is_of_hosts, NEEDS_A_HOST);
        self.config.refuse_unplaced_rows(&report)?;
        if let Some(path) = &self.output {
            files::write(path, |out| metrics::findings::textfile(out, &report, SystemTime::now()))?;
        }
        match self.format.get() {
            CheckFormat::Text => {
                stdout::print_coloured(|out| findings::text(out, &report, self.all))
            }
            CheckFormat::Json => {
                stdout::print(|out| findings::json(out, stdout::json_style(), &report))
            }
            CheckFormat::Csv => {
                note_scope(&collection.snapshot.scope);
                stdout::print(|out| findings::csv(out, &report))
            }
            CheckFormat::Line => stdout::print(|out| verdict::line(out, &report)),
            CheckFormat::Nagios => {
                stdout::print(|out| verdict::nagios(out, &report))?;
                return Ok(Outcome::Status(verdict::nagios_status(&report)));
            }
        }?;
        // The process ends now. Freeing a large fabric piece by piece would only delay that.
        std::mem::forget(collection);
        Ok(if report.has_errors() { Outcome::BadNews } else { Outcome::Fine })
    }
}
