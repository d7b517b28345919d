//! The commands. Each turns its arguments into library calls, and prints the result.

mod blame;
mod cables;
mod check;
mod compat;
mod completions;
mod counters;
mod decode;
mod demo;
mod diff;
mod disable;
mod discover;
mod enable;
mod fec;
mod forget;
mod history;
mod impact;
mod links;
mod partitions;
mod ports;
mod probe;
mod query;
mod repairs;
mod report;
mod route;
mod sa;
mod serve;
mod sim;
mod snapshot;
mod srp;
mod switches;
mod top;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::outcome::Outcome;

/// Finds the bad cable in an InfiniBand fabric, and says what to do
#[derive(Parser)]
#[command(
    name = "ibscope",
    version,
    max_term_width = 100,
    after_help = "\
Start with `ibscope demo`, which needs no fabric. Then run `ibscope check` on your own fabric.

A TARGET is a LID (12), a GUID (0x0002c9...), a GID (fe80::...), a directed route (0,1,5) or a name, each with an optional :PORT. A host's name means all of its adapters.

Exit status:
  0  no error was found
  1  a finding is an error, a comparison found a difference, or a change was refused
  2  the command line or an input file is wrong
  3  the fabric could not be reached"
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Check(check::Check),
    Discover(discover::Discover),
    Links(links::Links),
    Counters(counters::Counters),
    Fec(fec::Fec),
    Cables(cables::Cables),
    Switches(switches::Switches),
    Partitions(partitions::Partitions),
    Query(query::Query),
    Sa(sa::Sa),
    Route(route::Route),
    Blame(blame::Blame),
    Impact(impact::ImpactCommand),
    Disable(disable::Disable),
    Repairs(repairs::Repairs),
    Enable(enable::Enable),
    Ports(ports::Ports),
    Probe(probe::Probe),
    #[command(subcommand)]
    Srp(srp::Srp),
    Snapshot(snapshot::Snapshot),
    Diff(diff::Diff),
    History(history::History),
    Forget(forget::Forget),
    Report(report::Report),
    Serve(serve::Serve),
    Top(top::Top),
    Decode(decode::Decode),
    #[command(subcommand)]
    Sim(sim::Sim),
    Compat(compat::Compat),
    Completions(completions::Completions),
    ManPages(completions::ManPages),
}

impl Cli {
    pub(crate) fn run(self) -> Result<Outcome> {
        match self.command {
            Command::Demo(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Discover(command) => command.run(),
            Command::Links(command) => command.run(),
            Command::Counters(command) => command.run(),
            Command::Fec(command) => command.run(),
            Command::Cables(command) => command.run(),
            Command::Switches(command) => command.run(),
            Command::Partitions(command) => command.run(),
            Command::Query(command) => command.run(),
            Command::Sa(command) => command.run(),
            Command::Route(command) => command.run(),
            Command::Blame(command) => command.run(),
            Command::Impact(command) => command.run(),
            Command::Disable(command) => command.run(),
            Command::Repairs(command) => command.run(),
            Command::Enable(command) => command.run(),
            Command::Ports(command) => command.run(),
            Command::Probe(command) => command.run(),
            Command::Srp(command) => command.run(),
            Command::Snapshot(command) => command.run(),
            Command::Diff(command) => command.run(),
            Command::History(command) => command.run(),
            Command::Forget(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Serve(command) => command.run(),
            Command::Top(command) => command.run(),
            Command::Decode(command) => command.run(),
            Command::Sim(command) => command.run(),
            Command::Compat(command) => command.run(),
            Command::Completions(command) => command.run(Self::command()),
            Command::ManPages(command) => command.run(Self::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_arguments_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
