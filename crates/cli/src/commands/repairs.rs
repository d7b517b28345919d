//! `ibscope repairs`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use ibscope_core::CollectOptions;
use ibscope_core::repair::WorkList;
use ibscope_fabric::Target;
use ibscope_output::repairs::Sheet;

use crate::options::{
    ConfigOptions, FabricOptions, Format, FormatOptions, HistoryWindow, PhyOptions, TimeOptions,
};
use crate::outcome::Outcome;
use crate::stderr::note_scope;
use crate::stdout;

/// List the cables to work on, with each cable's location and the next step
#[derive(Args)]
#[command(after_help = "\
This runs a check, and changes nothing on the fabric. Racks and cable IDs come from the cabling
plan in --expect.

Examples:
  ibscope repairs                                  worst first
  ibscope repairs --expect cables.csv --by-rack    with the plan's racks, and miswired cables
  ibscope repairs --format html > work.html        a page to print
  ibscope repairs --format csv > work.csv")]
pub(super) struct Repairs {
    /// Only the cables of one host, switch or port, such as gpu01 or leaf07:12
    #[arg(conflicts_with = "hosts")]
    target: Option<Target>,

    /// Group the cables by their rack in the plan
    #[arg(long)]
    by_rack: bool,

    #[command(flatten)]
    time: TimeOptions,

    #[command(flatten)]
    history: HistoryWindow,

    #[command(flatten)]
    config: ConfigOptions,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    format: FormatOptions<ListFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum ListFormat {
    #[default]
    Text,
    Json,
    Csv,
    Html,
}

impl Format for ListFormat {
    const JSON: Self = Self::Json;
}

impl Repairs {
    pub(super) fn run(self) -> Result<Outcome> {
        let config = self.config.files(&self.fabric, None).read()?;
        let options = CollectOptions {
            target: self.target,
            traffic: false,
            registers: self.phy.registers(),
            ..self.fabric.narrow(self.time.apply(CollectOptions::default()))
        };
        let checked = self.history.apply(self.fabric.source()?)?.check(options, &config)?;
        self.config.refuse_unplaced_rows(&checked.report)?;
        let mut list = WorkList::of(&checked, &config);
        if self.by_rack {
            list.sort_by_rack();
        }
        let snapshot = &checked.collection.snapshot;
        let sheet =
            Sheet { list: &list, snapshot, report: &checked.report, is_by_rack: self.by_rack };
        stdout::print(|out| match self.format.get() {
            ListFormat::Text => sheet.text(out),
            ListFormat::Json => sheet.json(out, stdout::json_style()),
            ListFormat::Html => sheet.html(out),
            ListFormat::Csv => {
                note_scope(&snapshot.scope);
                sheet.csv(out)
            }
        })?;
        Ok(Outcome::Fine)
    }
}
