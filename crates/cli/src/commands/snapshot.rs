//! `ibscope snapshot`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use ibscope_fabric::Baseline;
use ibscope_fabric::file::{write_snapshot, write_snapshot_gzip};
use ibscope_fabric::local::write_host_snapshot;

use crate::options::{self, FABRIC_ONLY, FabricOptions, LocalOptions, PhyOptions};
use crate::outcome::Outcome;
use crate::stderr::{note, note_scope, warn};
use ibscope_core::{CollectOptions, Collector, Error, Registers, files};
use ibscope_fabric::count;

/// Save the fabric's nodes, links and counters in a file, to check or compare later
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope snapshot monday.json.gz
  ibscope check --from monday.json.gz      the same findings, without the fabric
  ibscope check --since monday.json.gz     what has got worse since the snapshot
  ibscope snapshot --routes all.json.gz    with the forwarding tables
  ibscope snapshot --local boot.json       this host, for check --local --since")]
pub(super) struct Snapshot {
    /// The JSON file to write. It is compressed if the name ends in .gz
    #[arg(value_name = "FILE")]
    output: PathBuf,

    /// Read the counters twice, with this time in between, and save both readings
    #[arg(long, value_name = "TIME", value_parser = options::interval, conflicts_with_all = ["from", "local"])]
    interval: Option<Duration>,

    /// Also save every switch's forwarding table, for `check --routes` and `route`
    #[arg(long, conflicts_with = "local")]
    routes: bool,

    /// Also save the configuration, for `check --audit` and `partitions`
    #[arg(long, conflicts_with = "local")]
    audit: bool,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    local: LocalOptions,

    /// With --local, read this saved log instead of the running kernel's log
    #[arg(long, value_name = "FILE", requires = "local", conflicts_with_all = FABRIC_ONLY)]
    kernel_log: Option<PathBuf>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Snapshot {
    fn is_compressed(&self) -> bool {
        self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
    }

    pub(super) fn run(self) -> Result<Outcome> {
        files::check_writable(&self.output)?;
        let options = CollectOptions {
            registers: self.phy.registers(),
            ticks: true,
            routes: self.routes,
            audit: self.audit,
            virtual_ports: self.phy.registers() != Registers::None,
            interval: self.interval,
            ..self.fabric.narrow(CollectOptions::default())
        };
        let mut source = self.local.source(&self.fabric)?;
        source.kernel_log.clone_from(&self.kernel_log);
        let mut collector = Collector::open(&source, options)?;
        let collection = collector.collect_partial()?;
        if let Some(host) = &collection.host {
            files::write(&self.output, |out| write_host_snapshot(host, self.is_compressed(), out))?;
            let ports = count(host.ports.len(), "port");
            note(format_args!("Saved {ports} of this host to {}.", files::shown(&self.output)));
            return Ok(Outcome::Fine);
        }
        let outcome = (collector.connection())
            .map_or(Ok(()), |connection| connection.check_sweep(&collection.snapshot));
        // What a failed sweep has read is saved, but it never replaces an earlier snapshot.
        if let Err(failure) = &outcome
            && files::would_replace(&self.output)
        {
            let kept = files::shown(&self.output);
            bail!(Error::Unreachable(format!("{failure}; {kept} was left as it is")));
        }
        files::write(&self.output, |out| {
            if self.is_compressed() {
                write_snapshot_gzip(&collection.snapshot, out)
            } else {
                write_snapshot(&collection.snapshot, out)
            }
        })?;

        collection.gaps().iter().for_each(warn);
        let lost = Baseline::new(&collection.snapshot, collection.known_links.as_deref())
            .lost_links()
            .count();
        if lost > 0 {
            warn(format_args!(
                "{} of the topology file are down and not saved; to see them, run ibscope check --from SNAPSHOT --since TOPOLOGY_FILE",
                count(lost, "link")
            ));
        }
        note_scope(&collection.snapshot.scope);
        note(format_args!(
            "Saved {} to {}.",
            ibscope_output::summary(collection.snapshot.summary()),
            files::shown(&self.output)
        ));
        outcome.map_err(|failure| {
            Error::Unreachable(format!("{failure}; the snapshot is incomplete"))
        })?;
        Ok(Outcome::Fine)
    }
}
