//! `ibscope links`.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use ibscope_fabric::{AggregatedLink, Planes, Target};
use ibscope_health::ExpectedRate;
use ibscope_wire::smp::PortState;
use ibscope_wire::{Speed, Width};

use crate::options::{FabricOptions, FormatOptions, TableFormat};
use crate::outcome::Outcome;
use crate::stdout;
use ibscope_core::CollectOptions;
use ibscope_output::links::{self, Row};

/// List links with their rate and state
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope links leaf07
  ibscope links --below 4xHDR
  ibscope links --to switch --inactive
  ibscope links leaf07 --down")]
pub(super) struct Links {
    /// Only the links of one host, switch or port, such as gpu01 or leaf07:12
    #[arg(conflicts_with = "hosts")]
    target: Option<Target>,

    /// Only links of this width, such as 4x
    #[arg(long)]
    width: Option<Width>,

    /// Only links of this speed, such as HDR
    #[arg(long)]
    speed: Option<Speed>,

    /// Only links below this rate: 4xHDR, HDR, 4x, or a number of Gb/s such as 200
    #[arg(long, value_name = "RATE")]
    below: Option<ExpectedRate>,

    /// Only links that are up but not active
    #[arg(long)]
    inactive: bool,

    /// Only links between switches, or only those to hosts
    #[arg(long, value_enum, value_name = "KIND")]
    to: Option<Kind>,

    /// Instead of links, list the switch ports that have no link
    #[arg(long, conflicts_with_all = ["width", "speed", "below", "inactive", "to", "hosts"])]
    down: bool,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Switch,
    Host,
}

impl Links {
    pub(super) fn run(self) -> Result<Outcome> {
        let options = CollectOptions {
            target: self.target.clone(),
            peers: true,
            link_states: true,
            ..CollectOptions::topology_only()
        };
        let snapshot = &self.fabric.collect(options)?.snapshot;
        let scope = &snapshot.scope;
        let knows_states = snapshot.ports().any(|(_, port)| port.info.is_some());
        ensure!(
            knows_states || !(self.down || self.inactive),
            "a topology file does not record the state of ports; use a snapshot or the live fabric"
        );

        let rows: Vec<Row> = if self.down {
            Row::of_down_ports(snapshot)
        } else {
            let planes = Planes::of(snapshot);
            let links = planes.links(snapshot, scope.links(snapshot));
            links.filter(|link| self.matches(link)).map(|link| Row::of_planes(&link)).collect()
        };
        self.format.note_scope_of_csv(scope);
        stdout::print(|out| match self.format.get() {
            TableFormat::Text => links::text(out, rows, scope),
            TableFormat::Json => links::json(out, stdout::json_style(), rows, scope),
            TableFormat::Csv => links::csv(out, rows),
        })?;
        Ok(Outcome::Fine)
    }

    fn matches(&self, link: &AggregatedLink<'_>) -> bool {
        let first = link.first();
        let is_below = |least: ExpectedRate| {
            link.rate().is_some_and(|rate| least.finds_narrow(rate) || least.finds_slow(rate))
        };
        let is_kind = |kind| match kind {
            Kind::Switch => first.joins_switches(),
            Kind::Host => !first.joins_switches() && !first.is_internal(),
        };
        let mut states = link.planes().iter().filter_map(|plane| plane.state());
        self.width.is_none_or(|width| link.width() == Some(width))
            && self.speed.is_none_or(|speed| link.speed() == Some(speed))
            && self.below.is_none_or(is_below)
            && self.to.is_none_or(is_kind)
            && (!self.inactive || states.any(|state| state != PortState::Active))
    }
}
