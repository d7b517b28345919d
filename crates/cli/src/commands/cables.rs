//! `ibscope cables`.

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Target;

use crate::options::{FabricOptions, FormatOptions, TableFormat};
use crate::outcome::Outcome;
use crate::render::cables::Table;
use crate::session::{Session, Wants};

/// List the cables and transceivers in NVIDIA devices: serial, temperature and optical power
#[derive(Args)]
#[command(after_help = "\
It queries the devices' registers, as --phy does. That only reads, but has not met hardware.

Examples:
  ibscope cables                             every port, those with an alarm first
  ibscope cables leaf07:12                   both ends of one link, in full
  ibscope cables --format csv > cables.csv   an inventory
  ibscope cables --from monday.json.gz       from `ibscope snapshot --phy`")]
pub(super) struct Cables {
    /// Only this node's or port's cables
    #[arg(conflicts_with = "hosts")]
    target: Option<Target>,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Cables {
    pub(super) fn run(self) -> Result<Outcome> {
        let target = self.target.as_ref();
        let wants = Wants { target, peers: true, link_states: true, phy: true, ..Wants::default() };
        let session = Session::read(&self.fabric, &wants)?;
        session.warn_if_partial();
        let table = Table::of(&session.snapshot, &session.scope);
        match self.format.get() {
            TableFormat::Text => table.text(),
            TableFormat::Json => table.json(),
            TableFormat::Csv => table.csv(),
        }?;
        Ok(Outcome::Fine)
    }
}
