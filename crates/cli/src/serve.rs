//! What `serve` publishes: the last sweep, as documents that are made when first asked for.

pub(crate) mod http;
mod packed;
mod status;

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use http::Reply;
use hyper::StatusCode;
use ibscope_fabric::Snapshot;
use ibscope_fabric::file::write_snapshot;
use ibscope_health::Report;
use packed::Packed;
pub(crate) use status::Status;

use crate::render::{self, map, metrics};
use crate::watch::HostPorts;

const JSON: &str = "application/json";

/// What one sweep found.
pub(crate) enum Found {
    Fabric(Box<Fabric>),
    Host(HostPorts),
}

pub(crate) struct Fabric {
    pub(crate) snapshot: Snapshot,
    /// The links that should be there.
    pub(crate) known: Arc<Snapshot>,
    pub(crate) report: Report,
    pub(crate) source: String,
}

#[derive(Clone, Copy)]
enum Document {
    Metrics,
    Snapshot,
    Findings,
    Map,
}

struct Sweep {
    found: Found,
    documents: [OnceLock<io::Result<Packed>>; 4],
}

/// Shared by the thread that sweeps and those that answer.
pub(crate) struct Site {
    interval: Duration,
    latest: Mutex<(Status, Option<Arc<Sweep>>)>,
}

impl Site {
    pub(crate) fn new(interval: Duration) -> Self {
        Self { interval, latest: Mutex::default() }
    }

    fn latest(&self) -> MutexGuard<'_, (Status, Option<Arc<Sweep>>)> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A sweep that failed found nothing, and takes the one before it away.
    pub(crate) fn publish(&self, status: Status, found: Option<Found>) {
        let sweep = found.map(|found| Arc::new(Sweep { found, documents: Default::default() }));
        let before = std::mem::replace(&mut *self.latest(), (status, sweep));
        drop(before);
    }

    pub(crate) fn answer(&self, path: &str) -> Reply {
        let (status, sweep) = self.latest().clone();
        let trouble = status.trouble(self.interval);
        let sweep = sweep.filter(|_| trouble.is_none());
        let (document, content_type) = match path {
            "/metrics" => (Document::Metrics, metrics::CONTENT_TYPE),
            "/api/v1/snapshot" => (Document::Snapshot, JSON),
            "/api/v1/findings" => (Document::Findings, JSON),
            "/" => (Document::Map, "text/html; charset=utf-8"),
            "/healthz" if trouble.is_none() => return Reply::text(StatusCode::OK, "ok"),
            "/healthz" => return unavailable(trouble),
            _ => return not_found(),
        };
        let body = match (sweep, document) {
            (Some(sweep), _) => match sweep.packed(document, self.interval) {
                Ok(body) => body.clone(),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return not_found(),
                Err(error) => {
                    return Reply::text(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string());
                }
            },
            (None, Document::Metrics) => Packed::default(),
            (None, _) => return unavailable(trouble),
        };
        let mut tail = Vec::new();
        if matches!(document, Document::Metrics) {
            // Writing to memory cannot fail.
            _ = status.write_metrics(&mut tail, self.interval);
        }
        Reply { status: StatusCode::OK, content_type, body: body.followed_by(&tail) }
    }
}

fn unavailable(trouble: Option<String>) -> Reply {
    Reply::text(StatusCode::SERVICE_UNAVAILABLE, &trouble.unwrap_or_default())
}

fn not_found() -> Reply {
    let routes = "there are /metrics and /healthz, and for a fabric /, /api/v1/findings and /api/v1/snapshot";
    Reply::text(StatusCode::NOT_FOUND, routes)
}

impl Sweep {
    fn packed(&self, document: Document, interval: Duration) -> &io::Result<Packed> {
        self.documents[document as usize].get_or_init(|| {
            Packed::of(|out| match (&self.found, document) {
                (Found::Fabric(fabric), _) => fabric.write(out, document, interval),
                (Found::Host(ports), Document::Metrics) => metrics::host::write(out, ports),
                (Found::Host(_), _) => Err(io::ErrorKind::NotFound.into()),
            })
        })
    }
}

impl Fabric {
    fn write(&self, out: &mut dyn Write, document: Document, interval: Duration) -> io::Result<()> {
        let Self { snapshot, known, report, source } = self;
        match document {
            Document::Metrics => {
                metrics::fabric::write(out, snapshot)?;
                metrics::findings::write(out, report)
            }
            Document::Snapshot => write_snapshot(snapshot, out),
            Document::Findings => render::findings::of_sweep(out, snapshot, report),
            Document::Map => {
                let refresh = Some(interval);
                map::Map { snapshot, past: Some(known), report, source, refresh }.write(out)
            }
        }
    }
}
