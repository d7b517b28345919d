//! The last sweep, and the documents that are made from it.

use std::io::{self, BufWriter, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use ibscope_core::Collection;
use ibscope_fabric::file::write_snapshot;
use ibscope_health::Report;
use ibscope_output::map::Map;
use ibscope_output::{findings, metrics};

use crate::events::Parameters;
use crate::status::Status;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Document {
    Metrics,
    Snapshot,
    Findings,
    Map,
}

/// Why a document cannot be served.
pub(crate) enum Unavailable {
    /// There is no fresh sweep, for this reason.
    NotFresh(String),
    /// The document shows a fabric, and this server reads a host.
    FabricOnly,
    CannotRender(String),
}

/// What one sweep found.
pub(crate) struct Sweep {
    collection: Collection,
    report: Report,
    /// Each document is rendered when it is first requested. It is kept compressed, because the
    /// metrics of a large fabric take hundreds of megabytes as text.
    documents: [OnceLock<io::Result<Arc<[u8]>>>; 4],
}

impl Sweep {
    pub(crate) fn new(collection: Collection, report: Report) -> Self {
        Self { collection, report, documents: Default::default() }
    }

    fn read(
        &self,
        document: Document,
        interval: Duration,
    ) -> Result<impl Read + use<>, Unavailable> {
        if self.collection.host.is_some() && matches!(document, Document::Snapshot | Document::Map)
        {
            return Err(Unavailable::FabricOnly);
        }
        let compressed = self.documents[document as usize].get_or_init(|| {
            let mut out =
                BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::fast()));
            self.write(&mut out, document, interval)?;
            Ok(out.into_inner()?.finish()?.into())
        });
        let compressed =
            compressed.as_ref().map_err(|error| Unavailable::CannotRender(error.to_string()))?;
        Ok(GzDecoder::new(Cursor::new(compressed.clone())))
    }

    fn write(&self, out: &mut dyn Write, document: Document, interval: Duration) -> io::Result<()> {
        let Self { collection, report, .. } = self;
        let snapshot = &collection.snapshot;
        match document {
            Document::Metrics => {
                match &collection.host {
                    Some(host) => metrics::host::write(out, host)?,
                    None => metrics::fabric::write(out, snapshot)?,
                }
                metrics::findings::write(out, report)
            }
            Document::Snapshot => write_snapshot(snapshot, out),
            Document::Findings => {
                let taken =
                    collection.host.as_ref().map_or(snapshot.taken, |host| host.identity.taken);
                findings::json_of_sweep(out, report, taken)
            }
            Document::Map => {
                let (past, source) = (collection.baseline(), &collection.source);
                Map { snapshot, past, report, source, refresh: Some(interval) }.write(out)
            }
        }
    }
}

/// The state that the sweeping thread shares with the threads that answer requests.
pub(crate) struct Site {
    interval: Duration,
    history_folder: Option<PathBuf>,
    latest: Mutex<(Status, Option<Arc<Sweep>>)>,
}

impl Site {
    pub(crate) fn new(interval: Duration, history_folder: Option<&Path>) -> Self {
        let history_folder = history_folder.map(Path::to_owned);
        Self { interval, history_folder, latest: Mutex::default() }
    }

    /// Asks the history. This blocks, and needs no fresh sweep.
    pub(crate) fn events(&self, parameters: &Parameters) -> Result<Vec<u8>, (StatusCode, String)> {
        let Some(folder) = &self.history_folder else {
            let why = "this server keeps no history; start it with --state DIR";
            return Err((StatusCode::NOT_FOUND, why.into()));
        };
        let sweep = self.latest().1.clone().filter(|sweep| sweep.collection.host.is_none());
        parameters.answer(folder, sweep.as_ref().map(|sweep| &sweep.collection.snapshot))
    }

    fn latest(&self) -> MutexGuard<'_, (Status, Option<Arc<Sweep>>)> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the last sweep. After a failure `sweep` is `None`, so that old data is not served.
    pub(crate) fn publish(&self, status: Status, sweep: Option<Sweep>) {
        let previous = std::mem::replace(&mut *self.latest(), (status, sweep.map(Arc::new)));
        // Freeing a large sweep takes time, so it is done after the lock has been released.
        drop(previous);
    }

    pub(crate) fn sweep_age(&self) -> Option<Duration> {
        self.latest().0.sweep_age()
    }

    pub(crate) fn why_not_fresh(&self) -> Option<String> {
        self.latest().0.why_not_fresh(self.interval)
    }

    /// Opens a document. This blocks while the document is rendered. The metrics are served even
    /// without a fresh sweep, because `ibscope_up` must then say so.
    pub(crate) fn read(&self, document: Document) -> Result<Box<dyn Read + Send>, Unavailable> {
        let (status, sweep) = self.latest().clone();
        let problem = status.why_not_fresh(self.interval);
        let body: Box<dyn Read + Send> = match sweep.filter(|_| problem.is_none()) {
            Some(sweep) => Box::new(sweep.read(document, self.interval)?),
            None if document == Document::Metrics => Box::new(io::empty()),
            None => return Err(Unavailable::NotFresh(problem.unwrap_or_default())),
        };
        let mut status_metrics = Vec::new();
        if document == Document::Metrics {
            // Writing to memory cannot fail.
            _ = status.write_metrics(&mut status_metrics, self.interval);
        }
        Ok(Box::new(body.chain(Cursor::new(status_metrics))))
    }
}
