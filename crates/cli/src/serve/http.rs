//! The HTTP server. It only reads, and no client can hold it for long.

use std::convert::Infallible;
use std::io::{self, Read};
use std::net::TcpListener;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::Duration;

use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;

use super::packed::Packed;

/// Further clients wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 64;
const LONGEST_HEAD: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: Duration = Duration::from_secs(60);
/// The most bytes of a request's head, and about as many of a reply are held for each client.
const BUFFER: usize = 1 << 16;

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) content_type: &'static str,
    pub(crate) body: Packed,
}

impl Reply {
    pub(crate) fn text(status: StatusCode, text: &str) -> Self {
        let body = Packed::default().followed_by(format!("{text}\n").as_bytes());
        Self { status, content_type: "text/plain; charset=utf-8", body }
    }
}

/// Answers each request from its path alone. It may take its time.
type Routes = Arc<dyn Fn(&str) -> Reply + Send + Sync>;

/// Serves on threads of its own until the process ends.
pub(crate) fn spawn(
    listener: TcpListener,
    routes: impl Fn(&str) -> Reply + Send + Sync + 'static,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    // Each thread that renders keeps an arena of freed memory.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(2)
        .enable_all()
        .build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    thread::Builder::new().spawn(move || runtime.block_on(accept(listener, Arc::new(routes))))?;
    Ok(())
}

async fn accept(listener: tokio::net::TcpListener, routes: Routes) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, or the client has gone already.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let routes = routes.clone();
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(BUFFER)
            .timer(TokioTimer::new())
            .header_read_timeout(LONGEST_HEAD)
            .serve_connection(
                TokioIo::new(stream),
                service_fn(move |request| answer(request, routes.clone())),
            );
        tokio::spawn(async move {
            _ = tokio::time::timeout(LONGEST_REQUEST, connection).await;
            drop(slot);
        });
    }
}

async fn answer(
    request: Request<Incoming>,
    routes: Routes,
) -> Result<Response<Stream>, Infallible> {
    let path = request.uri().path().to_owned();
    let reply = match *request.method() {
        Method::GET | Method::HEAD => tokio::task::spawn_blocking(move || routes(&path))
            .await
            .unwrap_or_else(|_| Reply::text(StatusCode::INTERNAL_SERVER_ERROR, "internal error")),
        _ => Reply::text(StatusCode::METHOD_NOT_ALLOWED, "everything here is read-only"),
    };
    let is_packed = accepts_gzip(request.headers());
    let (length, reader) = if is_packed { reply.body.gzip() } else { reply.body.plain() };
    let mut response = Response::new(Stream(reader));
    *response.status_mut() = reply.status;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_LENGTH, length.into());
    let fixed = [
        (header::CONTENT_TYPE, reply.content_type),
        (header::ALLOW, "GET, HEAD"),
        (header::CACHE_CONTROL, "no-store"),
        (header::VARY, "Accept-Encoding"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    for (name, value) in
        fixed.into_iter().chain(is_packed.then_some((header::CONTENT_ENCODING, "gzip")))
    {
        headers.insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let lists =
        headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|offer| {
        let mut parts = offer.split([';', '=']).map(str::trim);
        parts.next().is_some_and(|coding| coding.eq_ignore_ascii_case("gzip"))
            && parts.nth(1).is_none_or(|weight| weight.parse() != Ok(0.0))
    })
}

/// A body that is produced as the client takes it.
struct Stream(Box<dyn Read + Send>);

impl Body for Stream {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut chunk = Vec::with_capacity(BUFFER);
        Poll::Ready(match self.0.by_ref().take(BUFFER as u64).read_to_end(&mut chunk) {
            Ok(0) => None,
            outcome => Some(outcome.map(|_| Frame::data(chunk.into()))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_is_used_only_where_it_is_offered() {
        let accepts = |list| {
            accepts_gzip(&HeaderMap::from_iter([(
                header::ACCEPT_ENCODING,
                HeaderValue::from_static(list),
            )]))
        };
        assert!(["gzip", "br, GZip;q=0.5", "deflate,gzip"].into_iter().all(accepts));
        assert!(!["identity", "gzip; q=0", "gzip;q=0.0, br", "x-gzip2"].into_iter().any(accepts));
    }
}
