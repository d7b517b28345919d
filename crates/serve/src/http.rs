//! The routes.

use std::future::ready;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use ibscope_output::metrics;
use tokio::sync::Mutex;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::SizeAbove;

use crate::connection::{Acceptor, Connection, REQUEST_TIMEOUT};
use crate::events::Parameters;
use crate::map::{age_header, let_browsers_wait};
use crate::selection::select;
use crate::site::{Site, Unavailable};
use crate::stream;
use crate::sweep::Document;
use crate::web::{Logins, WebConfig};

/// The largest request head, and the most of a response that waits for the kernel.
const BUFFER_BYTES: usize = 1 << 16;

/// Serves `site` on other threads until the process ends.
pub(crate) fn spawn(
    listener: TcpListener,
    web: Option<WebConfig>,
    site: Arc<Site>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    // One thread asks the history, one checks a password, and the others read the web configuration.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(4)
        .enable_all()
        .build()?;
    let mut server = runtime
        .block_on(async { axum_server::from_tcp(listener) })?
        .acceptor(Acceptor::new(web))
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
        .route("/metrics", get(scrape))
        .route("/api/v1/findings", document(Document::Findings, "application/json"))
        .route("/api/v1/snapshot", document(Document::Snapshot, "application/json"))
        .route("/api/v1/events", get(events).layer(Extension(Arc::<Mutex<()>>::default())))
        .route("/healthz", get(health))
        .method_not_allowed_fallback(async || {
            text(StatusCode::METHOD_NOT_ALLOWED, "everything here is read-only")
        })
        .fallback(async || not_found())
        .layer(from_fn_with_state(Arc::<Logins>::default(), guard))
        .layer(map_response(move |response: Response| ready((headers.clone(), response))))
        .layer(
            CompressionLayer::new()
                .quality(CompressionLevel::Fastest)
                .compress_when(SizeAbove::new(0)),
        )
}

/// Applies the web configuration: asks for a password, and adds the headers.
async fn guard(
    State(logins): State<Arc<Logins>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let settings = &connection.settings;
    let response = if logins.allow(&settings.users, request.headers()).await {
        next.run(request).await
    } else {
        let why = text(StatusCode::UNAUTHORIZED, "this needs a user name and its password");
        ([(WWW_AUTHENTICATE, r#"Basic realm="ibscope""#)], why).into_response()
    };
    (settings.headers.clone(), response).into_response()
}

async fn health(State(site): State<Arc<Site>>) -> Response {
    match site.why_not_fresh() {
        None => (site.sweep_age().map(age_header), text(StatusCode::OK, "ok")).into_response(),
        Some(why) => text(StatusCode::SERVICE_UNAVAILABLE, &why),
    }
}

/// The history is asked one question at a time, because a question can take much memory.
async fn events(
    State(site): State<Arc<Site>>,
    Extension(turns): Extension<Arc<Mutex<()>>>,
    Query(parameters): Query<Parameters>,
) -> Response {
    let turn = turns.lock_owned().await;
    let ask = move || {
        let _turn = turn;
        site.events(&parameters)
    };
    match tokio::task::spawn_blocking(ask).await {
        Ok(Ok(json)) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(Err((status, why))) => text(status, &why),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}

async fn scrape(
    State(site): State<Arc<Site>>,
    Query(query): Query<Vec<(String, String)>>,
) -> Response {
    match select(site.collectors(), &query) {
        Ok(collectors) => send(&site, Document::Metrics(collectors), metrics::CONTENT_TYPE).await,
        Err(why) => text(StatusCode::BAD_REQUEST, &why),
    }
}

fn document(document: Document, content_type: &'static str) -> MethodRouter<Arc<Site>> {
    get(
        move |State(site): State<Arc<Site>>| async move { send(&site, document, content_type).await },
    )
}

async fn send(site: &Site, document: Document, content_type: &'static str) -> Response {
    match site.reply(document) {
        Ok(reply) => match stream::body(reply).await {
            Ok(body) => ([(CONTENT_TYPE, content_type)], body).into_response(),
            Err(why) => text(StatusCode::INTERNAL_SERVER_ERROR, &why.to_string()),
        },
        Err(Unavailable::NotFresh(why)) => text(StatusCode::SERVICE_UNAVAILABLE, &why),
        Err(Unavailable::FabricOnly) => not_found(),
    }
}

fn not_found() -> Response {
    let routes = "the routes are /metrics, /healthz, /api/v1/findings and /api/v1/events, and for a fabric also / and /api/v1/snapshot";
    text(StatusCode::NOT_FOUND, routes)
}

fn text(status: StatusCode, message: &str) -> Response {
    (status, format!("{message}\n")).into_response()
}
