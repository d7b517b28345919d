//! `ibscope report`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::options::{ConfigOptions, FabricOptions, HistoryWindow, PhyOptions, TimeOptions};
use crate::outcome::Outcome;
use crate::stderr::{note, note_scope};
use ibscope_core::{Checked, CollectOptions, Registers, files};
use ibscope_fabric::count;
use ibscope_output::map::Map;

/// Write the findings and a map of the fabric as one HTML file
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope report fabric.html --interval 30s          with utilisation and error rates
  ibscope report demo.html --sim demo --interval 10s
  ibscope report monday.html --from monday.json.gz   from a snapshot or topology file")]
pub(super) struct Report {
    /// The file to write. It opens in a browser, and needs no network
    #[arg(value_name = "FILE.html")]
    output: PathBuf,

    #[command(flatten)]
    time: TimeOptions,

    #[command(flatten)]
    history: HistoryWindow,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    config: ConfigOptions,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Report {
    pub(super) fn run(self) -> Result<Outcome> {
        files::check_writable(&self.output)?;
        let config = self.config.files(&self.fabric, None).read()?;
        let registers = self.phy.registers();
        let options = self.time.apply(CollectOptions {
            registers,
            virtual_ports: registers != Registers::None,
            ..CollectOptions::default()
        });
        let Checked { collection, report, .. } = &self
            .history
            .apply(self.fabric.source()?)?
            .check(self.fabric.narrow(options), &config)?;
        let snapshot = &collection.snapshot;
        let map = Map {
            snapshot,
            past: collection.baseline(),
            report,
            source: &collection.source,
            refresh: None,
        };
        files::write(&self.output, |out| map.write(out))?;
        note_scope(&snapshot.scope);
        note(format_args!(
            "Wrote {} and a map of {} to {}.",
            count(report.findings.len(), "finding"),
            ibscope_output::summary(snapshot.summary()),
            files::shown(&self.output)
        ));
        Ok(Outcome::Fine)
    }
}
