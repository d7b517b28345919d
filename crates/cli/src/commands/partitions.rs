//! `ibscope partitions`.

use anyhow::{Result, ensure};
use clap::Args;
use ibscope_core::CollectOptions;
use ibscope_fabric::Target;
use ibscope_output::partitions::{Pair, Table};

use crate::options::{FabricOptions, FormatOptions, TableFormat};
use crate::outcome::Outcome;
use crate::{stderr, stdout};

/// List the partitions and their hosts, or say whether two hosts can talk
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope partitions
  ibscope partitions gpu01          only the partitions that gpu01 is in
  ibscope partitions gpu01 gpu42    exit status 1 if the two hosts cannot talk")]
pub(super) struct Partitions {
    /// Only the partitions of one host or port
    #[arg(conflicts_with = "hosts")]
    target: Option<Target>,

    /// A second host or port. The command then says whether the two can talk
    other: Option<Target>,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Partitions {
    pub(super) fn run(self) -> Result<Outcome> {
        let collection = self.fabric.collect(CollectOptions {
            target: self.target.clone().filter(|_| self.other.is_none()),
            link_states: true,
            partitions: true,
            virtual_ports: self.other.is_some(),
            ..CollectOptions::topology_only()
        })?;
        let snapshot = &collection.snapshot;
        ensure!(
            self.fabric.from.is_empty()
                || snapshot.ports().any(|(_, port)| port.partitions.is_some()),
            "the file has no P_Key tables; `ibscope snapshot --audit` saves them"
        );
        let Some((first, second)) = self.target.as_ref().zip(self.other.as_ref()) else {
            if let Some(target) = self.target.as_ref().filter(|it| it.is_virtual(snapshot)) {
                stderr::note(format_args!(
                    "{target} is a virtual port, whose partitions are not read; these are the partitions of its physical port"
                ));
            }
            let table = Table::of(snapshot);
            self.format.note_scope_of_csv(&snapshot.scope);
            stdout::print(|out| match self.format.get() {
                TableFormat::Text => table.text(out),
                TableFormat::Json => table.json(out, stdout::json_style()),
                TableFormat::Csv => table.csv(out),
            })?;
            return Ok(Outcome::Fine);
        };
        let reach = &snapshot.reach(first, second)?;
        let pair = Pair { snapshot, targets: [first, second], reach };
        stdout::print(|out| match self.format.get() {
            TableFormat::Text => pair.text(out),
            TableFormat::Json => pair.json(out, stdout::json_style()),
            TableFormat::Csv => pair.csv(out),
        })?;
        Ok(match reach.can_talk() {
            Some(true) => Outcome::Fine,
            Some(false) => Outcome::BadNews,
            None => Outcome::Status(3),
        })
    }
}
