//! `ibscope switches`.

use anyhow::Result;
use clap::Args;
use ibscope_core::{CollectOptions, Sensors};
use ibscope_fabric::Target;
use ibscope_output::switches::Table;

use crate::options::{FabricOptions, FormatOptions, TableFormat};
use crate::outcome::Outcome;
use crate::stdout;

/// List the switches with their model, serial, firmware, temperature, fans and supplies
#[derive(Args)]
#[command(after_help = "\
This only reads. `ibscope check` reports a hot chip, and a failed fan or power supply.

Examples:
  ibscope switches
  ibscope switches leaf07         also each fan and each supply
  ibscope switches --format csv   an inventory for a spreadsheet")]
pub(super) struct Switches {
    /// Only this switch
    #[arg(conflicts_with = "hosts")]
    target: Option<Target>,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Switches {
    pub(super) fn run(self) -> Result<Outcome> {
        let collection = self.fabric.collect(CollectOptions {
            target: self.target,
            link_states: true,
            sensors: Sensors::Always,
            adaptive_routing: true,
            ..CollectOptions::topology_only()
        })?;
        let table = Table::of(&collection.snapshot);
        self.format.note_scope_of_csv(&collection.snapshot.scope);
        stdout::print(|out| match self.format.get() {
            TableFormat::Text => table.text(out),
            TableFormat::Json => table.json(out, stdout::json_style()),
            TableFormat::Csv => table.csv(out),
        })?;
        Ok(Outcome::Fine)
    }
}
