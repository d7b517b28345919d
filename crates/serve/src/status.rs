//! Whether sweeps succeed, and how long they take.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use ibscope_output::metrics::{Labels, family, single};

/// A sweep is too old to be served after three intervals plus this time.
const GRACE: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub(crate) struct Status {
    sweeps: u64,
    failures: u64,
    /// When the last good sweep ended, and how long it took.
    last_good: Option<(Instant, Duration)>,
    /// Why the last sweep failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) discoveries: Option<u64>,
}

impl Status {
    pub(crate) fn record_sweep(&mut self, began: Instant, failure: Option<String>) {
        self.sweeps += 1;
        match failure {
            Some(_) => self.failures += 1,
            None => self.last_good = Some((Instant::now(), began.elapsed())),
        }
        self.failure = failure;
    }

    /// The time since the last good sweep ended.
    pub(super) fn sweep_age(&self) -> Option<Duration> {
        self.last_good.map(|(ended, _)| ended.elapsed())
    }

    /// Why there is nothing fresh to serve.
    pub(super) fn why_not_fresh(&self, interval: Duration) -> Option<String> {
        self.failure.clone().or_else(|| match self.last_good {
            None => Some("the first sweep has not ended yet; try again in a moment".into()),
            Some((ended, took)) => (ended.elapsed() > 3 * interval.max(took) + GRACE)
                .then(|| format!("no sweep has ended for {} s", ended.elapsed().as_secs())),
        })
    }

    pub(super) fn write_metrics(&self, out: &mut dyn Write, interval: Duration) -> io::Result<()> {
        let seconds = |span: Duration| span.as_micros() as f64 / 1e6;
        let gauges = [
            (
                "up",
                "1 if the last sweep succeeded and is fresh.",
                Some(f64::from(self.why_not_fresh(interval).is_none())),
            ),
            (
                "sweep_age_seconds",
                "The time since the last good sweep ended.",
                self.sweep_age().map(seconds),
            ),
            (
                "sweep_duration_seconds",
                "How long the last good sweep took, including the check and any discovery.",
                self.last_good.map(|(_, took)| seconds(took)),
            ),
            (
                "sweep_interval_seconds",
                "The time from the start of one sweep to the next.",
                Some(seconds(interval)),
            ),
            ("sweeps_total", "The sweeps that have ended.", Some(self.sweeps as f64)),
            ("sweep_failures_total", "The sweeps that read nothing.", Some(self.failures as f64)),
            (
                "discoveries_total",
                "The sweeps that discovered the fabric again.",
                self.discoveries.map(|count| count as f64),
            ),
        ];
        for (name, help, value) in gauges {
            single(out, &format!("ibscope_{name}"), help, value)?;
        }
        let version = Labels::of("version", env!("CARGO_PKG_VERSION"));
        family(out, "ibscope_build_info", "The release of ibscope.", [(version, 1)])
    }
}
