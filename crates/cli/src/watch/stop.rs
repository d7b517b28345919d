//! The request to end, from a signal or from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};

const GLANCE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Stop(Arc<AtomicBool>);

impl Stop {
    pub(crate) fn on_signals() -> Result<Self> {
        let flag = Arc::<AtomicBool>::default();
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, flag.clone()).context("cannot handle signals")?;
        }
        // It switches tracing, and must not kill a command that has nothing to trace.
        signal_hook::flag::register(SIGUSR1, Arc::default()).context("cannot handle signals")?;
        Ok(Self(flag))
    }

    pub(super) fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }

    pub(crate) fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Returns early if the stop is requested.
    pub(crate) fn wait_until(&self, deadline: Instant) {
        while !self.is_requested() && Instant::now() < deadline {
            thread::sleep(deadline.saturating_duration_since(Instant::now()).min(GLANCE));
        }
    }
}
