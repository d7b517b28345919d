//! ibscope's HTTP server. It sweeps a fabric or this host at an interval, and serves the last sweep
//! as Prometheus metrics, findings, events, a snapshot and a map. Every route is read-only.

mod connection;
mod events;
mod http;
mod map;
mod selection;
mod site;
mod status;
mod stream;
mod sweep;
mod web;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ibscope_core::{Monitor, Observer, ReloadingConfig};

use crate::site::Site;
use crate::status::Status;
use crate::sweep::Sweep;
pub use crate::web::WebConfig;

/// Sweeps with `monitor` until the monitor is stopped, and answers requests on `listener` until
/// the process ends. `observer` is told when sweeps start to fail, and when they succeed again.
pub fn run(
    listener: TcpListener,
    web: Option<WebConfig>,
    mut monitor: Monitor,
    mut config: ReloadingConfig,
    observer: &dyn Observer,
) -> io::Result<()> {
    let site = Arc::new(Site::of(&monitor));
    http::spawn(listener, web, site.clone())?;
    let mut status = Status::default();
    loop {
        let began = Instant::now();
        let failure = monitor.sweep().err().map(|error| error.to_string());
        if monitor.is_stopped() {
            return Ok(());
        }
        let sweep = failure.is_none().then(|| {
            let report = monitor.check(config.current());
            Sweep::new(monitor.share_collection(), report, monitor.schedule().interval)
        });
        match &failure {
            same if *same == status.failure => {}
            Some(why) => observer.warning(&format!("sweeps fail, and will be tried again: {why}")),
            None => observer.note("Sweeps succeed again."),
        }
        status.discoveries = monitor.discoveries();
        status.record_sweep(began, failure);
        let replaced = site.publish(status.clone(), sweep);
        monitor.wait();
        // Starting now would put a third sweep in memory. `stream` limits how long this takes.
        while replaced.strong_count() > 0 && !monitor.is_stopped() {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
