//! The routes, and the limits on clients.

use std::future::{Ready, ready};
use std::io::{self, Read};
use std::net::TcpListener;
use std::pin::Pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum_server::accept::Accept;
use futures_util::stream;
use ibscope_output::metrics;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_io_timeout::TimeoutStream;
use tower_http::CompressionLevel;
use tower_http::add_extension::AddExtension;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::SizeAbove;

use crate::events::Parameters;
use crate::map::{age_header, let_browsers_wait};
use crate::site::{Document, Site, Unavailable};

/// Further connections are closed at once.
const MAX_CONNECTIONS: usize = 256;
/// How long a client may take to send its request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a client may go without reading any of the response.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// The largest request head, and the size of each piece of a response.
const BUFFER_BYTES: usize = 1 << 16;

/// Serves `site` on other threads until the process ends.
pub(crate) fn spawn(listener: TcpListener, site: Arc<Site>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    // Few threads may render, because the allocator keeps the memory that each has freed.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(2)
        .enable_all()
        .build()?;
    let mut server = runtime
        .block_on(async { axum_server::from_tcp(listener) })?
        .acceptor(ConnectionLimits(Arc::new(Semaphore::new(MAX_CONNECTIONS))))
        .first_request_timeout(REQUEST_TIMEOUT)
        .http1_only();
    server.http_builder().http1().keep_alive(false).max_buf_size(BUFFER_BYTES);
    let service = routes().with_state(site).into_make_service();
    thread::Builder::new().spawn(move || runtime.block_on(server.serve(service)))?;
    Ok(())
}

fn routes() -> Router<Arc<Site>> {
    let headers =
        [(ALLOW, "GET, HEAD"), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let map = document(Document::Map, "text/html; charset=utf-8");
    Router::new()
        .route("/", map.layer(map_response(let_browsers_wait)))
        .route("/metrics", document(Document::Metrics, metrics::CONTENT_TYPE))
        .route("/api/v1/findings", document(Document::Findings, "application/json"))
        .route("/api/v1/snapshot", document(Document::Snapshot, "application/json"))
        .route("/api/v1/events", get(events))
        .route("/healthz", get(health))
        .method_not_allowed_fallback(async || {
            text(StatusCode::METHOD_NOT_ALLOWED, "everything here is read-only")
        })
        .fallback(async || not_found())
        .layer(map_response(move |response: Response| ready((headers.clone(), response))))
        .layer(
            CompressionLayer::new()
                .quality(CompressionLevel::Fastest)
                .compress_when(SizeAbove::new(0)),
        )
}

async fn health(State(site): State<Arc<Site>>) -> Response {
    match site.why_not_fresh() {
        None => (site.sweep_age().map(age_header), text(StatusCode::OK, "ok")).into_response(),
        Some(why) => text(StatusCode::SERVICE_UNAVAILABLE, &why),
    }
}

async fn events(State(site): State<Arc<Site>>, Query(parameters): Query<Parameters>) -> Response {
    match tokio::task::spawn_blocking(move || site.events(&parameters)).await {
        Ok(Ok(json)) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(Err((status, why))) => text(status, &why),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}

fn document(document: Document, content_type: &'static str) -> MethodRouter<Arc<Site>> {
    get(move |State(site): State<Arc<Site>>| async move {
        let opened = tokio::task::spawn_blocking(move || site.read(document)).await;
        match opened.unwrap_or_else(|error| Err(Unavailable::CannotRender(error.to_string()))) {
            Ok(reader) => ([(CONTENT_TYPE, content_type)], streamed(reader)).into_response(),
            Err(Unavailable::NotFresh(why)) => text(StatusCode::SERVICE_UNAVAILABLE, &why),
            Err(Unavailable::FabricOnly) => not_found(),
            Err(Unavailable::CannotRender(why)) => text(StatusCode::INTERNAL_SERVER_ERROR, &why),
        }
    })
}

/// A body that is read only as fast as the client takes it.
fn streamed(mut reader: Box<dyn Read + Send>) -> Body {
    Body::from_stream(stream::iter(std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(BUFFER_BYTES);
        match reader.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut chunk) {
            Ok(0) => None,
            result => Some(result.map(|_| chunk)),
        }
    })))
}

fn not_found() -> Response {
    let routes = "the routes are /metrics, /healthz, /api/v1/findings and /api/v1/events, and for a fabric also / and /api/v1/snapshot";
    text(StatusCode::NOT_FOUND, routes)
}

fn text(status: StatusCode, message: &str) -> Response {
    (status, format!("{message}\n")).into_response()
}

/// Limits the number of connections, and closes those whose client has stopped reading.
#[derive(Clone)]
struct ConnectionLimits(Arc<Semaphore>);

impl<S> Accept<TcpStream, S> for ConnectionLimits {
    type Stream = Pin<Box<TimeoutStream<TcpStream>>>;
    /// The connection's service holds the permit, so the permit is released with the connection.
    type Service = AddExtension<S, Arc<OwnedSemaphorePermit>>;
    type Future = Ready<io::Result<(Self::Stream, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(WRITE_TIMEOUT));
        let permit = self.0.clone().try_acquire_owned().map_err(io::Error::other);
        ready(permit.map(|permit| (Box::pin(stream), AddExtension::new(service, Arc::new(permit)))))
    }
}
