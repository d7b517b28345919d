//! A spinner on the terminal while a long sweep runs.

use std::ops::ControlFlow;
use std::time::Duration;

use ibscope_fabric::Stats;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

/// Sweeps shorter than this show nothing.
const PATIENCE: Duration = Duration::from_millis(300);

/// Draws on standard error, and only if that is a terminal.
#[derive(Clone)]
pub(crate) struct Progress {
    bar: ProgressBar,
    step: std::rc::Rc<std::cell::Cell<&'static str>>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self {
            bar: ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear),
            step: Default::default(),
        }
    }

    pub(crate) fn begin(&self, step: &'static str) {
        self.step.set(step);
    }

    pub(crate) fn observe(&self, stats: &Stats) -> ControlFlow<()> {
        let elapsed = self.bar.elapsed();
        if elapsed >= PATIENCE && !self.bar.is_hidden() {
            let (step, sent, timeouts) =
                (self.step.get(), HumanCount(stats.sent), HumanCount(stats.timeouts));
            self.bar.set_message(format!(
                "{step}: {sent} MADs, {timeouts} time-outs, {} s",
                elapsed.as_secs()
            ));
        }
        ControlFlow::Continue(())
    }

    /// Takes the spinner off the screen until the next step draws it.
    pub(crate) fn clear(&self) {
        if !self.bar.message().is_empty() {
            self.bar.finish_and_clear();
            self.bar.reset();
        }
    }
}
