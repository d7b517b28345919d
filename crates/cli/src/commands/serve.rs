//! `ibscope serve`.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use ibscope_fabric::printable;

use crate::options::{
    self, ConfigOptions, FABRIC_ONLY, FabricOptions, LocalOptions, PhyOptions, StateOptions,
};
use crate::outcome::Outcome;
use crate::stderr::note;
use ibscope_core::{CollectOptions, Monitor, ReloadingConfig, Schedule, Stop};
use ibscope_serve::WebConfig;

/// Sweep the fabric at an interval, and serve Prometheus metrics, findings and a map
#[derive(Args)]
#[command(mut_arg("from", |from| from.hide(true)))]
#[command(mut_arg("local", |local| local.conflicts_with_all(["rediscover", "expect"])))]
#[command(after_help = "\
Routes: /metrics, /healthz, /api/v1/findings, /api/v1/events, /api/v1/snapshot, and the map at /.

Examples:
  ibscope serve --sim demo --interval 2s    then open http://127.0.0.1:9315/
  ibscope serve --listen :9315              on every address, for a Prometheus elsewhere
  ibscope serve --config silences.toml      read again whenever it changes
  ibscope serve --local                     this host's ports alone, RoCE too")]
pub(super) struct Serve {
    /// The address and port to listen on; ':PORT' means every IPv4 address
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9315")]
    listen: String,

    /// Use TLS and passwords as this file says; it has the format that Prometheus's exporters use
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config: Option<PathBuf>,

    /// The time from the start of one sweep to the next
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "30s")]
    interval: Duration,

    /// How far back findings and the map's rates look [default: 5m; with a history, 24h for findings]
    #[arg(long, value_name = "TIME", value_parser = options::window)]
    window: Option<Duration>,

    #[command(flatten)]
    state: StateOptions,

    /// The longest time between discoveries; a change in the fabric brings one sooner
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "10m")]
    rediscover: Duration,

    #[command(flatten)]
    local: LocalOptions,

    /// With --local, how many rails must be active
    #[arg(long, value_name = "N", requires = "local", conflicts_with_all = FABRIC_ONLY)]
    expect_ports: Option<usize>,

    /// With --local, read this log file in every sweep instead of the kernel's log
    #[arg(long, value_name = "FILE", requires = "local", conflicts_with_all = FABRIC_ONLY)]
    kernel_log: Option<PathBuf>,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    config: ConfigOptions,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Serve {
    pub(super) fn run(mut self) -> Result<Outcome> {
        ibscope_host::allocator::keep_heap_small();
        let stop = Stop::on_signals()?;
        let listener = listen(&self.listen)?;
        self.fabric.access.is_long_running = true;
        let mut source = self.state.apply(self.local.source(&self.fabric)?, self.window);
        source.kernel_log = self.kernel_log;
        let open = |path| WebConfig::open(path, source.observer.clone());
        let web = self.web_config.as_deref().map(open).transpose()?;
        let files = self.config.files(&self.fabric, self.expect_ports);
        let config = ReloadingConfig::open(files, source.observer.clone())?;
        let options = self.fabric.narrow(CollectOptions {
            registers: self.phy.registers(),
            // The standard FEC counters have metrics of their own.
            fec_everywhere: true,
            ..CollectOptions::default()
        });
        let window = self.window.unwrap_or(Schedule::default().window);
        let schedule = Schedule { interval: self.interval, window, rediscover: self.rediscover };
        let monitor = Monitor::open(&source, options, schedule, stop)?;

        let (address, every) = (listener.local_addr()?, humantime::format_duration(self.interval));
        let scheme = if web.as_ref().is_some_and(WebConfig::has_tls) { "https" } else { "http" };
        note(format_args!("Listening on {scheme}://{address}/, and sweeping every {every}."));
        ibscope_serve::run(listener, web, monitor, config, &*source.observer)
            .context("cannot start the server")?;
        Ok(Outcome::Fine)
    }
}

fn listen(address: &str) -> Result<TcpListener> {
    ensure!(address.contains(':'), "--listen needs an address and a port, as in 127.0.0.1:9315");
    let any = if address.starts_with(':') { "0.0.0.0" } else { "" };
    TcpListener::bind(format!("{any}{address}"))
        .with_context(|| format!("cannot listen on {}", printable(address)))
}
