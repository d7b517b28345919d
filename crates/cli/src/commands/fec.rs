//! `ibscope fec`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Target;

use crate::options::{FabricOptions, FormatOptions, TableFormat, TimeOptions};
use crate::outcome::Outcome;
use crate::render::fec::Table;
use crate::session::phy::PhyOptions;
use crate::session::{Session, Wants};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// Measure each link's bit error rate from its FEC counters, worst first
#[derive(Args)]
#[command(after_help = "\
Without --interval or --since, the interval is 10s. Registers need none: with --phy, it waits only if
some port has FEC counters and no registers.

Examples:
  ibscope fec
  ibscope fec --phy                        NVIDIA's own counts of bits, in its own FEC modes too
  ibscope fec leaf07:12 --interval 60s     both directions of one link, lane by lane")]
pub(super) struct Fec {
    /// Only this node's or port's links
    #[arg(conflicts_with = "hosts")]
    target: Option<Target>,

    #[command(flatten)]
    time: TimeOptions,

    #[command(flatten)]
    phy: PhyOptions,

    /// List every link, not only the worst 50
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Fec {
    pub(super) fn run(self) -> Result<Outcome> {
        let (target, since) = (self.target.as_ref(), self.time.since.as_deref());
        let interval = self.time.interval.or(since.is_none().then_some(DEFAULT_INTERVAL));
        let wants = Wants {
            target,
            peers: true,
            link_states: true,
            counters: true,
            fec: true,
            only_fec: true,
            phy: self.phy.phy,
            is_default_interval: self.time.interval.is_none(),
            ticks: false,
            routes: false,
            plan: None,
            interval,
            since,
        };
        let session = Session::read(&self.fabric, &wants)?;
        session.warn_if_partial();
        let table = Table::of(&session);
        match self.format.get() {
            TableFormat::Text => table.text(self.all),
            TableFormat::Json => table.json(),
            TableFormat::Csv => table.csv(),
        }?;
        Ok(Outcome::Fine)
    }
}
