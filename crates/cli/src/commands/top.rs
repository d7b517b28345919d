//! `ibscope top`.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use ibscope_fabric::printable;

use crate::local::LocalOptions;
use crate::options::{self, FabricOptions};
use crate::outcome::Outcome;
use crate::session::trace;
use crate::top::sheet::Sheet;
use crate::top::{self, Order, State};
use crate::watch::{Pace, Stop, Watcher, read_host};

const REDISCOVER: Duration = Duration::from_secs(600);

/// Show the busiest, most congested and most erroring links, live
#[derive(Args)]
#[command(mut_arg("from", |from| from.hide(true)), after_help = "\
Keys: b, c, e and n sort; / filters by name; the arrows move; Enter shows a switch's ports, and
then follows a link; Esc goes back; p pauses; q quits.

Examples:
  ibscope top --sim demo                   needs no fabric
  ibscope top --sort errors
  ibscope top --local                      this host's ports, RoCE too
  ibscope top --hosts 'gpu[01-64]'         only the links that a job depends on")]
pub(super) struct Top {
    /// The time from the start of one sweep to the next
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "2s")]
    interval: Duration,

    /// What comes first
    #[arg(long, value_enum, ignore_case = true, default_value = "busy")]
    sort: Order,

    /// Only links that have each of these words in the name of an end
    #[arg(long, value_name = "WORDS")]
    filter: Option<String>,

    #[command(flatten)]
    local: LocalOptions,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Top {
    pub(super) fn run(self) -> Result<Outcome> {
        ensure!(
            io::stdout().is_terminal(),
            "top needs a terminal; `ibscope counters --interval 2s` gives the same rates as text"
        );
        let access = &self.fabric.access;
        ensure!(!access.traces_to_stderr(), "top needs the screen for itself; trace to a file");
        trace::toggle_silently();
        let state =
            State::new(self.sort, printable(self.filter.as_deref().unwrap_or_default()).into());
        let stop = Stop::on_signals()?;
        let ((sender, sheets), signal) = (mpsc::sync_channel(1), stop.clone());
        let sweeper = thread::spawn(move || match self.local.local {
            true => self.sweep_host(&sender, &signal),
            false => self.sweep_fabric(&sender, signal),
        });
        // An empty sheet says that the port is open. Until then, errors belong on the plain screen.
        let shown = sheets.recv().map_or(Ok(()), |_| top::show(state, &sheets, &stop));
        stop.request();
        drop(sheets);
        sweeper.join().map_err(|_| anyhow!("the sweeps ended unexpectedly"))??;
        shown.map(|()| Outcome::Fine)
    }

    fn sweep_host(self, sheets: &SyncSender<Result<Sheet>>, stop: &Stop) -> Result<()> {
        let host = self.local.host(&self.fabric.access);
        host.ports()?;
        _ = sheets.send(Ok(Sheet::default()));
        let mut before = Vec::new();
        while !stop.is_requested() {
            let began = Instant::now();
            let sheet = read_host(&host).map(|now| {
                let earlier = std::mem::replace(&mut before, now);
                Sheet::of_host(&before, &earlier)
            });
            _ = sheets.send(sheet);
            stop.wait_until(began + self.interval);
        }
        Ok(())
    }

    fn sweep_fabric(self, sheets: &SyncSender<Result<Sheet>>, stop: Stop) -> Result<()> {
        let pace = Pace { interval: self.interval, window: Duration::ZERO, rediscover: REDISCOVER };
        let mut watcher = Watcher::open(self.fabric, pace, stop.clone())?;
        _ = sheets.send(Ok(Sheet::default()));
        while !stop.is_requested() {
            let began = Instant::now();
            let sheet =
                watcher.sweep().map(|()| Sheet::of_fabric(&watcher.snapshot, &watcher.source));
            _ = sheets.send(sheet);
            watcher.wait_until(began + self.interval);
        }
        Ok(())
    }
}
