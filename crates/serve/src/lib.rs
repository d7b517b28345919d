//! ibscope's HTTP server. It sweeps a fabric or this host at an interval, and serves the last sweep
//! as Prometheus metrics, findings, events, a snapshot and a map. Every route is read-only.

mod events;
mod http;
mod map;
mod site;
mod status;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use ibscope_core::{Monitor, Observer, ReloadingConfig};

use crate::site::{Site, Sweep};
use crate::status::Status;

/// Sweeps with `monitor` until the monitor is stopped, and answers requests on `listener` until
/// the process ends. `observer` is told when sweeps start to fail, and when they succeed again.
pub fn run(
    listener: TcpListener,
    mut monitor: Monitor,
    mut config: ReloadingConfig,
    observer: &dyn Observer,
) -> io::Result<()> {
    let site = Arc::new(Site::new(monitor.schedule().interval, monitor.history_folder()));
    http::spawn(listener, site.clone())?;
    let mut status = Status::default();
    loop {
        let began = Instant::now();
        let failure = monitor.sweep().err().map(|error| error.to_string());
        if monitor.is_stopped() {
            return Ok(());
        }
        let sweep = failure.is_none().then(|| {
            let report = monitor.check(config.current());
            Sweep::new(monitor.collection().clone(), report)
        });
        match &failure {
            same if *same == status.failure => {}
            Some(why) => observer.warning(&format!("sweeps fail, and will be tried again: {why}")),
            None => observer.note("Sweeps succeed again."),
        }
        status.discoveries = monitor.discoveries();
        status.record_sweep(began, failure);
        site.publish(status.clone(), sweep);
        monitor.wait();
    }
}
