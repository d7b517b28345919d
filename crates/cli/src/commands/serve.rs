//! `ibscope serve`.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::Args;
use ibscope_fabric::printable;

use crate::local::{Host, LocalOptions};
use crate::options::{self, FabricOptions};
use crate::outcome::{Outcome, tell, warn};
use crate::serve::{Fabric, Found, Site, Status, http};
use crate::session::phy::PhyOptions;
use crate::session::trace;
use crate::standards::{StandardOptions, Standards};
use crate::watch::{Pace, Stop, Watcher, read_host};

/// Sweep the fabric again and again, and serve Prometheus metrics, findings and a map
#[derive(Args)]
#[command(mut_arg("from", |from| from.hide(true)))]
#[command(mut_arg("local", |local| local.conflicts_with_all(["window", "rediscover", "expect", "expect_rate", "phy"])))]
#[command(after_help = "\
Routes: /metrics, /healthz, /api/v1/findings, /api/v1/snapshot, and the map at /.

Examples:
  ibscope serve --sim demo --interval 2s    then open http://127.0.0.1:9315/
  ibscope serve --listen :9315              on every address, for a Prometheus elsewhere
  ibscope serve --config silences.toml      read again whenever it changes
  ibscope serve --local                     this host's ports alone, RoCE too")]
pub(super) struct Serve {
    /// The address and port to listen on; ':PORT' means every IPv4 address
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9315")]
    listen: String,

    /// The time from the start of one sweep to the next
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "30s")]
    interval: Duration,

    /// How far back findings and the map's rates look
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "5m")]
    window: Duration,

    /// The longest time between discoveries; a change in the fabric brings one sooner
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "10m")]
    rediscover: Duration,

    #[command(flatten)]
    local: LocalOptions,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    standards: StandardOptions,

    #[command(flatten)]
    fabric: FabricOptions,
}

/// Something that is read on an interval.
trait Source {
    fn sweep(&mut self, status: &mut Status) -> Result<Found>;
    fn wait_until(&mut self, deadline: Instant);
}

impl Serve {
    pub(super) fn run(self) -> Result<Outcome> {
        let stop = Stop::on_signals()?;
        let listener = listen(&self.listen)?;
        let pace =
            Pace { interval: self.interval, window: self.window, rediscover: self.rediscover };
        let mut source: Box<dyn Source> = if self.local.local {
            let host = self.local.host(&self.fabric.access);
            host.ports()?;
            Box::new(Local(host, stop.clone()))
        } else {
            trace::toggle_on_sigusr1(&self.fabric.access)?;
            Box::new(Judged {
                versions: self.standards.versions(),
                standards: self.standards.read(&self.fabric)?,
                options: self.standards,
                remarks: Vec::new(),
                watcher: Watcher::open(self.fabric, pace, stop.clone())?.with_phy(self.phy.phy),
            })
        };

        let site = Arc::new(Site::new(self.interval));
        let (address, served) = (listener.local_addr()?, site.clone());
        http::spawn(listener, move |path| served.answer(path))
            .context("cannot start the server")?;
        let every = humantime::format_duration(self.interval);
        tell(format_args!("Listening on http://{address}/, and sweeping every {every}."));

        let mut status = Status::default();
        loop {
            let began = Instant::now();
            let found = source.sweep(&mut status);
            if stop.is_requested() {
                return Ok(Outcome::Fine);
            }
            let failure = found.as_ref().err().map(|error| format!("{error:#}"));
            match &failure {
                same if *same == status.failure => {}
                Some(why) => warn(format_args!("sweeps fail, and will be tried again: {why}")),
                None => tell("Sweeps succeed again."),
            }
            status.note(began, failure);
            site.publish(status.clone(), found.ok());
            source.wait_until(began + self.interval);
        }
    }
}

fn listen(address: &str) -> Result<TcpListener> {
    ensure!(address.contains(':'), "--listen needs an address and a port, as in 127.0.0.1:9315");
    let any = if address.starts_with(':') { "0.0.0.0" } else { "" };
    TcpListener::bind(format!("{any}{address}"))
        .with_context(|| format!("cannot listen on {}", printable(address)))
}

struct Local(Host, Stop);

impl Source for Local {
    fn sweep(&mut self, _: &mut Status) -> Result<Found> {
        read_host(&self.0).map(Found::Host)
    }

    fn wait_until(&mut self, deadline: Instant) {
        self.1.wait_until(deadline);
    }
}

/// A fabric, and what it is held against.
struct Judged {
    watcher: Watcher,
    options: StandardOptions,
    standards: Standards,
    versions: Vec<Option<SystemTime>>,
    remarks: Vec<String>,
}

impl Judged {
    /// A restart would forget the lost links, so a new silence must not need one.
    fn reload(&mut self) {
        let versions = self.options.versions();
        if std::mem::replace(&mut self.versions, versions) != self.versions {
            match self.options.read(&self.watcher.options) {
                Ok(standards) => self.standards = standards,
                Err(error) => warn(format_args!("the old settings stay in force: {error:#}")),
            }
        }
    }
}

impl Source for Judged {
    fn sweep(&mut self, status: &mut Status) -> Result<Found> {
        self.reload();
        let outcome = self.watcher.sweep();
        status.discoveries = Some(self.watcher.discoveries);
        outcome?;

        let Watcher { snapshot, cabling, missing_hosts, source, .. } = &self.watcher;
        let mut check = self.standards.check(snapshot);
        check.since = Some(cabling.known());
        check.missing_hosts.clone_from(missing_hosts);
        let report = check.run();
        let remarks = [&report.remarks[..], &self.watcher.register_gaps].concat();
        remarks.iter().filter(|remark| !self.remarks.contains(remark)).for_each(warn);
        self.remarks = remarks;
        let (snapshot, known, source) = (snapshot.clone(), cabling.known().clone(), source.clone());
        Ok(Found::Fabric(Box::new(Fabric { snapshot, known, report, source })))
    }

    fn wait_until(&mut self, deadline: Instant) {
        self.watcher.wait_until(deadline);
    }
}
