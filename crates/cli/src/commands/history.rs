//! `ibscope history`.

use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ibscope_fabric::Target;
use ibscope_history::{EventFilter, EventKind};
use ibscope_output::history;

use crate::options::{FormatOptions, StateOptions, TableFormat};
use crate::outcome::Outcome;
use crate::stdout;

/// List the events that earlier runs saw, such as links that went down
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope history --since 12h                what happened last night
  ibscope history leaf07:12                  one link's events, and its errors by day
  ibscope history gpu41 --kind link-down     when did this host's links go down, and how often?
  ibscope history --format csv               for a spreadsheet")]
pub(super) struct History {
    /// Only the events of one host, switch or link
    target: Option<Target>,

    /// Only events since this time. Give an age, such as 2h or 3d, or a time in UTC, such as
    /// 2026-03-14 or '2026-03-14 15:30'
    #[arg(long, value_name = "TIME", value_parser = EventFilter::parse_since)]
    since: Option<SystemTime>,

    /// Only events up to this time
    #[arg(long, value_name = "TIME", value_parser = EventFilter::parse_until)]
    until: Option<SystemTime>,

    /// Only these kinds of event; separate them with commas
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(EventKind::ALL.iter().map(|kind| kind.name()))
        .try_map(|name| name.parse::<EventKind>()))]
    kind: Vec<EventKind>,

    /// Only the latest N events
    #[arg(long, value_name = "N")]
    last: Option<usize>,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    state: StateOptions,
}

impl History {
    pub(super) fn run(self) -> Result<Outcome> {
        let filter =
            EventFilter { since: self.since, until: self.until, kinds: self.kind, last: self.last };
        let timeline = self.state.with_folder(|folder| {
            ibscope_history::History::open(folder)?.timeline(self.target.as_ref(), &filter)
        })?;
        stdout::print(|out| match self.format.get() {
            TableFormat::Text => history::text(out, &timeline),
            TableFormat::Json => history::json(out, stdout::json_style(), &timeline),
            TableFormat::Csv => history::csv(out, &timeline),
        })?;
        Ok(Outcome::Fine)
    }
}
