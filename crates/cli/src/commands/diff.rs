//! `ibscope diff`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use ibscope_fabric::{Scope, Snapshot, printable, some_of};

use crate::options::{FabricOptions, FormatOptions, TableFormat};
use crate::outcome::Outcome;
use crate::stderr::warn;
use crate::stdout;
use ibscope_core::{CollectOptions, Collection, Registers, Source};
use ibscope_health::Difference;
use ibscope_output::diff;

/// Compare two snapshots or topology files, or compare one with the live fabric
#[derive(Args)]
#[command(after_help = "\
The exit status is 1 if anything differs.

Examples:
  ibscope diff monday.json.gz                   what has changed since that snapshot
  ibscope diff monday.json.gz friday.json.gz
  ibscope diff old.topo new.topo --json
  ibscope diff gpu01.json gpu02.json            two host snapshots")]
pub(super) struct Diff {
    /// A snapshot, a topology file or a host snapshot
    #[arg(conflicts_with = "topology")]
    old: PathBuf,

    /// The file to compare OLD with [default: the live fabric, or this host]
    #[arg(conflicts_with_all = ["from", "sim", "device", "port", "trace", "replay"])]
    new: Option<PathBuf>,

    /// Show every difference, even if there are many of one kind
    #[arg(long)]
    all: bool,

    /// Send no vendor MAD, and so compare no serial numbers and no firmware of the live fabric
    #[arg(long)]
    no_phy: bool,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

fn has_counters(snapshot: &Snapshot) -> bool {
    snapshot.ports().any(|(_, port)| port.counters.is_read())
}

/// What must be read to have the serial numbers and firmware versions that `snapshot` has.
fn registers_of(snapshot: &Snapshot) -> Registers {
    if snapshot.ports().any(|(_, port)| port.module().is_some()) {
        Registers::All
    } else if snapshot.nodes().any(|(_, node)| node.firmware.is_some()) {
        Registers::ErrorRates
    } else {
        Registers::None
    }
}

impl Diff {
    pub(super) fn run(mut self) -> Result<Outcome> {
        let node_name_map = self.fabric.node_name_map.clone();
        let file = FabricOptions {
            from: vec![self.old.clone()],
            node_name_map,
            ..FabricOptions::default()
        };
        let old = file
            .collector(CollectOptions { host_snapshots: true, ..CollectOptions::topology_only() })?
            .collect()?;
        ensure!(
            old.fleet.is_empty(),
            "diff compares two hosts; for many, use ibscope check --from"
        );
        if let Some(host) = &old.host {
            let source = match &self.new {
                Some(path) => Source::file(path),
                None if self.fabric.from.is_empty() => Source::this_host(),
                None => Source::files(&self.fabric.from),
            };
            let options = CollectOptions { host_snapshots: true, ..CollectOptions::default() };
            let new = self.fabric.access.configure(source)?.collect(options)?;
            let now =
                new.host.as_ref().context("a host snapshot can be compared only with one host")?;
            return self.print(
                [&old, &new],
                &Scope::everything(),
                &ibscope_health::diff_hosts(host, now),
            );
        }
        // A host that is gone is only in the old snapshot, so both are read before hosts are chosen.
        let hosts = self.fabric.hosts();
        self.fabric.host_list = None;
        self.fabric.job = None;
        if let Some(new) = self.new.take() {
            self.fabric.from = vec![new];
        }
        let counters = has_counters(&old.snapshot);
        let is_live = self.fabric.from.is_empty();
        let new = self.fabric.collect(CollectOptions {
            link_states: true,
            counters,
            registers: if is_live && !self.no_phy {
                registers_of(&old.snapshot)
            } else {
                Registers::None
            },
            ..CollectOptions::topology_only()
        })?;

        let (scope, missing) = hosts.as_ref().map_or((Scope::everything(), Vec::new()), |hosts| {
            hosts.scope(&new.snapshot, Some(&old.snapshot))
        });
        if !missing.is_empty() {
            let names: Vec<_> =
                missing.into_iter().map(|name| printable(name).into_owned()).collect();
            bail!("neither fabric has a host called {}", some_of(&names, 5));
        }
        if counters && has_counters(&new.snapshot) && old.snapshot.taken > new.snapshot.taken {
            warn("the first snapshot is newer than the second, so counters are not compared");
        }
        let differences = ibscope_health::diff(&old.snapshot, &new.snapshot, &scope);
        self.print([&old, &new], &scope, &differences)
    }

    fn print(
        &self,
        sides: [&Collection; 2],
        scope: &Scope,
        differences: &[Difference],
    ) -> Result<Outcome> {
        self.format.note_scope_of_csv(scope);
        match self.format.get() {
            TableFormat::Text => {
                stdout::print_coloured(|out| diff::text(out, sides, scope, differences, self.all))
            }
            TableFormat::Json => stdout::print(|out| {
                diff::json(out, stdout::json_style(), sides, scope, differences)
            }),
            TableFormat::Csv => stdout::print(|out| diff::csv(out, differences)),
        }?;
        Ok(if differences.is_empty() { Outcome::Fine } else { Outcome::BadNews })
    }
}
