//! `ibscope counters`.

use anyhow::{Result, bail};
use clap::Args;
use ibscope_core::repair::CounterReset;
use ibscope_core::{CollectOptions, Collection, Error};
use ibscope_fabric::{PortId, Target, count};
use ibscope_output::counters::Table;
use ibscope_output::local_counters;

use crate::options::{
    Confirmation, FabricOptions, FormatOptions, LocalOptions, StateOptions, TableFormat,
    TimeOptions,
};
use crate::outcome::Outcome;
use crate::stderr::{note, warn};
use crate::stdout;

/// Read the ports' counters, with rates over an interval
#[derive(Args)]
#[command(mut_arg("yes", |yes| yes.requires("reset")))]
#[command(mut_arg("dry_run", |dry_run| dry_run.requires("reset")))]
#[command(after_help = "\
Only --reset clears counters. It does not clear the counters in the PHY registers, which give the bit
error rates of NVIDIA devices.

Examples:
  ibscope counters --interval 5s           traffic, utilisation and new errors of every port
  ibscope counters leaf07:12               every counter of one port, with its meaning
  ibscope counters leaf07:12 --reset       show the counters, then clear them
  ibscope counters --reset                 ask, then clear the counters of the whole fabric
  ibscope counters --local --interval 1s   this host's ports, with the driver's counters
  ibscope counters --topology fabric.topo --json")]
pub(super) struct Counters {
    /// Only the counters of one host, switch or port, such as gpu01 or leaf07:12
    #[arg(conflicts_with_all = ["hosts", "local"])]
    target: Option<Target>,

    #[command(flatten)]
    time: TimeOptions,

    /// Clear the counters after showing them. Without a target, this asks for confirmation
    #[arg(long, conflicts_with_all = ["from", "interval", "local"])]
    reset: bool,

    #[command(flatten)]
    confirmation: Confirmation,

    #[command(flatten)]
    state: StateOptions,

    #[command(flatten)]
    local: LocalOptions,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Counters {
    pub(super) fn run(self) -> Result<Outcome> {
        let options = CollectOptions {
            target: self.target.clone(),
            counters: true,
            ..self.fabric.narrow(self.time.apply(CollectOptions::topology_only()))
        };
        let source = self.local.source(&self.fabric)?;
        if self.reset {
            let source = self.state.apply(source, None);
            return self.reset(CounterReset::prepare(&source, options, self.confirmation.dry_run)?);
        }
        let collection = source.collect(options)?;
        if let Some(host) = &collection.host {
            stdout::print(|out| match self.format.get() {
                TableFormat::Text => local_counters::text(out, host),
                TableFormat::Json => local_counters::json(out, stdout::json_style(), host),
                TableFormat::Csv => local_counters::csv(out, host),
            })?;
            return Ok(Outcome::Fine);
        }
        let snapshot = &collection.snapshot;
        let ports: Vec<_> = snapshot.scope.ports(snapshot).collect();
        self.show(&collection, &ports)?.into_iter().for_each(warn);
        Ok(Outcome::Fine)
    }

    /// Prints the counters of `ports`. If only some could be read, returns a message that says so.
    fn show(&self, collection: &Collection, ports: &[PortId]) -> Result<Option<String>> {
        collection.gaps().iter().for_each(warn);
        let snapshot = &collection.snapshot;
        let unread: Vec<_> = ports
            .iter()
            .filter_map(|&port| Some((port, snapshot[port].counters.error()?)))
            .collect();
        let has_any = ports.iter().any(|&port| snapshot[port].counters.is_read());
        if !has_any && unread.is_empty() {
            bail!("there are no counters of these ports {}", collection.source);
        }

        let table = Table::new(snapshot, collection.past.as_deref(), ports);
        self.format.note_scope_of_csv(&snapshot.scope);
        stdout::print(|out| match self.format.get() {
            TableFormat::Text => table.text(out),
            TableFormat::Json => table.json(out, stdout::json_style()),
            TableFormat::Csv => table.csv(out),
        })?;
        let Some(&(port, why)) = unread.first() else { return Ok(None) };
        let message = format!(
            "the counters of {} could not be read, such as {} ({why})",
            count(unread.len(), "port"),
            snapshot.name_of(port)
        );
        match (has_any, self.reset) {
            (true, false) => Ok(Some(message)),
            (true, true) if self.target.is_none() => Ok(Some(message)),
            (_, true) => bail!(Error::Unreachable(format!("nothing was reset, because {message}"))),
            (false, false) => bail!(Error::Unreachable(message)),
        }
    }

    fn reset(&self, reset: CounterReset) -> Result<Outcome> {
        let snapshot = &reset.collection.snapshot;
        let (mut ports, place) = match &self.target {
            // Clearing needs one node, so a host's name does not stand for all of its adapters.
            Some(target) => {
                let selection = target.resolve(snapshot)?;
                let chips = snapshot[selection.node].chip().map(|_| target.resolve_whole(snapshot));
                let selections = chips.transpose()?.unwrap_or(vec![selection]);
                let ports: Vec<_> = selections.iter().flat_map(|it| it.ports(snapshot)).collect();
                (ports, format!("of {}", snapshot[selection.node].name()))
            }
            None => {
                let place = snapshot.scope.description().unwrap_or("the whole fabric");
                (snapshot.scope.ports(snapshot).collect(), format!("in {place}"))
            }
        };
        let unread = self.show(&reset.collection, &ports)?;
        // A counter that nobody has seen is not cleared.
        ports.retain(|&port| snapshot[port].counters.error().is_none());
        let subject = |ports: usize| format!("the counters of {} {place}", count(ports, "port"));
        if self.confirmation.dry_run {
            note(format_args!("This would clear {}.", subject(ports.len())));
        }
        if self.confirmation.ends_here() {
            return Ok(Outcome::Fine);
        }
        if self.target.is_none() {
            self.confirmation.ask(&format!("Clear {}?", subject(ports.len())))?;
        }
        let outcome = reset.run(&ports)?;
        if outcome.cleared > 0 {
            note(format_args!("Cleared {}.", subject(outcome.cleared)));
            note(
                "The counters in the PHY registers were not cleared, so their bit errors still count.",
            );
        }
        let unread = unread.map(|why| format!("some ports were not reset, because {why}"));
        let failures =
            outcome.failures.into_iter().map(|it| format!("{:#}", anyhow::Error::from(it)));
        let mut failures: Vec<_> = unread.into_iter().chain(failures).collect();
        let Some(last) = failures.pop() else { return Ok(Outcome::Fine) };
        failures.iter().for_each(warn);
        bail!(Error::Unreachable(last))
    }
}
