//! `ibscope cables`.

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Target;

use crate::options::{FabricOptions, FormatOptions, LocalOptions, TableFormat};
use crate::outcome::Outcome;
use crate::stdout;
use ibscope_core::{CollectOptions, Registers};
use ibscope_output::cables::Table;
use ibscope_output::local_links;

/// List cables and transceivers, with serial number, temperature and optical power
#[derive(Args)]
#[command(after_help = "\
This reads the registers of NVIDIA devices, as `ibscope check --phy` does. It changes nothing, but
has not been tested on hardware.

Examples:
  ibscope cables                             every port; the ports with an alarm come first
  ibscope cables leaf07:12                   both ends of one link, in full
  ibscope cables --format csv > serials.csv  an inventory
  ibscope cables --from monday.json.gz       from `ibscope snapshot --phy`
  ibscope cables --local                     this host's Ethernet ports, as ethtool -m reads them")]
pub(super) struct Cables {
    /// Only the cables of one host, switch or port, such as gpu01 or leaf07:12
    #[arg(conflicts_with_all = ["hosts", "local"])]
    target: Option<Target>,

    #[command(flatten)]
    local: LocalOptions,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Cables {
    pub(super) fn run(self) -> Result<Outcome> {
        let options = CollectOptions {
            target: self.target,
            counters: false,
            fec: false,
            registers: Registers::All,
            follow_up: false,
            sensors: ibscope_core::Sensors::Never,
            ..CollectOptions::default()
        };
        if self.local.local {
            let options = CollectOptions { follow_up: true, ..options };
            let host = self.local.source(&self.fabric)?.collect(options)?.host.unwrap_or_default();
            return print_local(&local_links::Table::of_cables(&host), self.format.get());
        }
        let snapshot = self.fabric.collect(options)?.snapshot;
        let table = Table::of(&snapshot, &snapshot.scope);
        self.format.note_scope_of_csv(&snapshot.scope);
        stdout::print(|out| match self.format.get() {
            TableFormat::Text => table.text(out),
            TableFormat::Json => table.json(out, stdout::json_style()),
            TableFormat::Csv => table.csv(out),
        })?;
        Ok(Outcome::Fine)
    }
}

pub(super) fn print_local(table: &local_links::Table<'_>, format: TableFormat) -> Result<Outcome> {
    stdout::print(|out| match format {
        TableFormat::Text => table.text(out),
        TableFormat::Json => table.json(out, stdout::json_style()),
        TableFormat::Csv => table.csv(out),
    })?;
    Ok(Outcome::Fine)
}
