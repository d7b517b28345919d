//! Accepting a connection: the limits on clients, and TLS.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum_server::accept::Accept;
use futures_util::future::BoxFuture;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;
use tower_http::add_extension::AddExtension;

use crate::web::{Settings, WebConfig};

/// Further connections are closed at once.
const MAX_CONNECTIONS: usize = 256;
/// How long a client may take for the TLS handshake, and then to send its request.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a client may go without reading any of the response.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How much the kernel may hold that it cannot send yet. Without this limit, megabytes would be
/// written and compressed for each client that reads nothing.
const UNSENT_BYTES: u32 = 1 << 15;

/// What each request knows of its connection.
pub(crate) struct Connection {
    /// The web configuration when the connection was accepted. A connection has one request.
    pub(crate) settings: Settings,
    _permit: OwnedSemaphorePermit,
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

#[derive(Clone)]
pub(crate) struct Acceptor {
    connections: Arc<Semaphore>,
    web: Option<Arc<WebConfig>>,
}

impl Acceptor {
    pub(crate) fn new(web: Option<WebConfig>) -> Self {
        Self { connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)), web: web.map(Arc::new) }
    }
}

impl<S: Send + 'static> Accept<TcpStream, S> for Acceptor {
    type Stream = Pin<Box<dyn Stream>>;
    /// The connection's service holds the permit, so the permit is released with the connection.
    type Service = AddExtension<S, Arc<Connection>>;
    type Future = BoxFuture<'static, io::Result<(Self::Stream, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let Self { connections, web } = self.clone();
        Box::pin(async move {
            let permit = connections.try_acquire_owned().map_err(io::Error::other)?;
            let settings = match web {
                Some(web) => spawn_blocking(move || web.current()).await??,
                None => Settings::default(),
            };
            // Some sandboxes lack this option, and replies are right without it.
            _ = SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES);
            let mut stream = TimeoutStream::new(stream);
            stream.set_write_timeout(Some(WRITE_TIMEOUT));
            let stream = Box::pin(stream);
            let stream: Self::Stream = match &settings.tls {
                Some(tls) => Box::pin(timeout(REQUEST_TIMEOUT, tls.accept(stream)).await??),
                None => stream,
            };
            let connection = Connection { settings, _permit: permit };
            Ok((stream, AddExtension::new(service, Arc::new(connection))))
        })
    }
}
