//! `ibscope top`.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use ibscope_fabric::printable;

use crate::options::{self, FabricOptions, LocalOptions, StateOptions};
use crate::outcome::Outcome;
use crate::top::sheet::Sheet;
use crate::top::{self, Order, State};
use ibscope_core::{CollectOptions, Collection, Monitor, Registers, Schedule, Stop};

const REDISCOVER: Duration = Duration::from_secs(600);

/// Show the links with the most traffic, congestion or errors, live
#[derive(Args)]
#[command(mut_arg("from", |from| from.hide(true)), after_help = "\
Keys: b, c, e and n sort; / filters by name; the arrows move; Enter shows a switch's ports, and
then follows a link; Esc goes back; p pauses; q quits.

Examples:
  ibscope top --sim demo                   needs no fabric
  ibscope top --sort errors
  ibscope top --local                      this host's ports; also works on RoCE
  ibscope top --hosts 'gpu[01-64]'         only the links that a job depends on")]
pub(super) struct Top {
    /// The time from the start of one sweep to the next
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "2s")]
    interval: Duration,

    /// The sort order
    #[arg(long, value_enum, ignore_case = true, default_value = "busy")]
    sort: Order,

    /// Only links whose ends have all of these words in their names
    #[arg(long, value_name = "WORDS")]
    filter: Option<String>,

    #[command(flatten)]
    state: StateOptions,

    #[command(flatten)]
    local: LocalOptions,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Top {
    pub(super) fn run(mut self) -> Result<Outcome> {
        ensure!(
            io::stdout().is_terminal(),
            "top needs a terminal; `ibscope counters --interval 2s` gives the same rates as text"
        );
        let access = &mut self.fabric.access;
        ensure!(!access.traces_to_stderr(), "top needs the screen for itself; trace to a file");
        access.is_long_running = true;
        access.hides_notes = true;
        let state =
            State::new(self.sort, printable(self.filter.as_deref().unwrap_or_default()).into());
        let stop = Stop::on_signals()?;
        let ((sender, sheets), signal) = (mpsc::sync_channel(1), stop.clone());
        let sweeper = thread::spawn(move || self.sweep(&sender, signal));
        // An empty sheet says that the port is open. Until then, errors belong on the plain screen.
        let shown = sheets.recv().map_or(Ok(()), |_| top::show(state, &sheets, &stop));
        stop.request();
        drop(sheets);
        sweeper.join().map_err(|_| anyhow!("the sweeps ended unexpectedly"))??;
        shown.map(|()| Outcome::Fine)
    }

    fn sweep(self, sheets: &SyncSender<Result<Sheet>>, stop: Stop) -> Result<()> {
        let schedule =
            Schedule { interval: self.interval, window: Duration::ZERO, rediscover: REDISCOVER };
        let options = self.fabric.narrow(CollectOptions {
            registers: Registers::None,
            follow_up: false,
            ..CollectOptions::default()
        });
        let source = self.state.apply(self.local.source(&self.fabric)?, None);
        let mut monitor = Monitor::open(&source, options, schedule, stop)?;
        _ = sheets.send(Ok(Sheet::default()));
        while !monitor.is_stopped() {
            _ = sheets.send(monitor.sweep().map(sheet_of).map_err(Into::into));
            monitor.wait();
        }
        Ok(())
    }
}

fn sheet_of(collection: &Collection) -> Sheet {
    match &collection.host {
        Some(host) => Sheet::of_host(host),
        None => Sheet::of_fabric(&collection.snapshot, collection.baseline(), &collection.source),
    }
}
