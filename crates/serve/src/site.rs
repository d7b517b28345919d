//! What the sweeping thread shares with the threads that answer requests.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use ibscope_core::Monitor;
use ibscope_history::Swept;
use ibscope_output::metrics::Collector;

use crate::events::Parameters;
use crate::status::Status;
use crate::sweep::{Document, Sweep};

/// Why a document cannot be served.
pub(crate) enum Unavailable {
    /// There is no fresh sweep, for this reason.
    NotFresh(String),
    /// The document shows a fabric, and this server reads a host.
    FabricOnly,
}

pub(crate) struct Site {
    interval: Duration,
    history_folder: Option<PathBuf>,
    is_of_host: bool,
    latest: Mutex<(Status, Option<Arc<Sweep>>)>,
}

impl Site {
    pub(crate) fn of(monitor: &Monitor) -> Self {
        Self {
            interval: monitor.schedule().interval,
            history_folder: monitor.history_folder().map(Path::to_owned),
            is_of_host: monitor.discoveries().is_none(),
            latest: Mutex::default(),
        }
    }

    pub(crate) fn collectors(&self) -> &'static [Collector] {
        if self.is_of_host { Collector::HOST } else { Collector::FABRIC }
    }

    /// Asks the history. This blocks, and needs no fresh sweep.
    pub(crate) fn events(&self, parameters: &Parameters) -> Result<Vec<u8>, (StatusCode, String)> {
        let Some(folder) = &self.history_folder else {
            let why = "this server keeps no history; start it with --state DIR";
            return Err((StatusCode::NOT_FOUND, why.into()));
        };
        let sweep = self.latest().1.clone().filter(|_| !self.is_of_host);
        let swept = sweep.as_ref().map(|sweep| {
            let snapshot = &sweep.collection.snapshot;
            Swept { snapshot, known: sweep.collection.baseline().unwrap_or(snapshot) }
        });
        parameters.answer(folder, swept)
    }

    fn latest(&self) -> MutexGuard<'_, (Status, Option<Arc<Sweep>>)> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the last sweep. After a failure `sweep` is `None`, so that old data is not served.
    /// Returns the replaced sweep, which lives as long as replies are written from it.
    pub(crate) fn publish(&self, status: Status, sweep: Option<Sweep>) -> Weak<Sweep> {
        let (_, previous) = std::mem::replace(&mut *self.latest(), (status, sweep.map(Arc::new)));
        // Freeing a large sweep takes time, so it is done after the lock has been released.
        previous.map_or_else(Weak::new, |previous| {
            previous.replaced.get_or_init(Instant::now);
            Arc::downgrade(&previous)
        })
    }

    pub(crate) fn sweep_age(&self) -> Option<Duration> {
        self.latest().0.sweep_age()
    }

    pub(crate) fn why_not_fresh(&self) -> Option<String> {
        self.latest().0.why_not_fresh(self.interval)
    }

    /// The metrics are served even without a fresh sweep, because `ibscope_up` must then say so.
    pub(crate) fn reply(&self, document: Document) -> Result<Reply, Unavailable> {
        if self.is_of_host && matches!(document, Document::Snapshot | Document::Map) {
            return Err(Unavailable::FabricOnly);
        }
        let (status, sweep) = self.latest().clone();
        let problem = status.why_not_fresh(self.interval);
        let sweep = sweep.filter(|_| problem.is_none());
        let mut ending = Vec::new();
        if matches!(document, Document::Metrics(_)) {
            // Writing to memory cannot fail.
            _ = status.write_metrics(&mut ending, self.interval);
        } else if sweep.is_none() {
            return Err(Unavailable::NotFresh(problem.unwrap_or_default()));
        }
        Ok(Reply { document, sweep, ending })
    }
}

/// A document of one sweep that is still to be written.
pub(crate) struct Reply {
    document: Document,
    sweep: Option<Arc<Sweep>>,
    ending: Vec<u8>,
}

impl Reply {
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(sweep) = &self.sweep {
            sweep.write(out, &self.document)?;
        }
        out.write_all(&self.ending)
    }

    /// For how long there has been a newer sweep than this reply's.
    pub(crate) fn outdated_for(&self) -> Option<Duration> {
        Some(self.sweep.as_ref()?.replaced.get()?.elapsed())
    }
}
