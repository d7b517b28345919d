//! `ibscope fec`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Target;

use crate::options::{
    FabricOptions, FormatOptions, LocalOptions, PhyOptions, TableFormat, TimeOptions,
};
use crate::outcome::Outcome;
use crate::stdout;
use ibscope_core::{CollectOptions, SecondReading};
use ibscope_output::fec::Table;
use ibscope_output::local_links;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// Measure each link's bit error rate, worst first
#[derive(Args)]
#[command(after_help = "\
One reading of NVIDIA's PHY registers gives the average since the registers were cleared. The
standard FEC counters need two readings, so the command waits 10s if a port has only these counters.

Examples:
  ibscope fec
  ibscope fec --interval 60s               the present rate of every link, not its average
  ibscope fec --no-phy                     only the standard FEC counters; send no vendor MAD
  ibscope fec leaf07:12 --interval 60s     both directions of one link, lane by lane
  ibscope fec --local                      this host's Ethernet ports, from ethtool's counters")]
pub(super) struct Fec {
    /// Only the links of one host, switch or port, such as gpu01 or leaf07:12
    #[arg(conflicts_with_all = ["hosts", "local"])]
    target: Option<Target>,

    #[command(flatten)]
    time: TimeOptions,

    #[command(flatten)]
    phy: PhyOptions,

    /// List every link, not only the worst 50
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    local: LocalOptions,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Fec {
    pub(super) fn run(self) -> Result<Outcome> {
        if self.local.local {
            let options = self.time.apply(CollectOptions::default());
            let host = self.local.source(&self.fabric)?.collect(options)?.host.unwrap_or_default();
            return super::cables::print_local(
                &local_links::Table::of_fec(&host),
                self.format.get(),
            );
        }
        let collection = self.fabric.collect(CollectOptions {
            target: self.target,
            registers: self.phy.registers(),
            fec_everywhere: true,
            interval: self.time.interval.or(self.time.since.is_none().then_some(DEFAULT_INTERVAL)),
            second_reading: match self.time.interval {
                Some(_) => SecondReading::IfBitErrorsAreCounted,
                None => SecondReading::IfNeededForBitErrorRates,
            },
            since: self.time.since,
            ..CollectOptions::default()
        })?;
        let table = Table::of(&collection);
        self.format.note_scope_of_csv(&collection.snapshot.scope);
        stdout::print(|out| match self.format.get() {
            TableFormat::Text => table.text(out, self.all),
            TableFormat::Json => table.json(out, stdout::json_style()),
            TableFormat::Csv => table.csv(out),
        })?;
        Ok(Outcome::Fine)
    }
}
