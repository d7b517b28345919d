//! Writing a reply on a thread of its own, only as fast as the client takes it.

use std::io::{self, BufWriter, Write};
use std::thread;
use std::time::{Duration, Instant};

use axum::body::Body;
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::timeout;

use crate::site::Reply;

const PIECE_BYTES: usize = 1 << 15;
/// A reply keeps its sweep in memory. So once there is a newer sweep, the reply is cut off if the
/// client has taken nothing for the first time, and in any case after the second.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_OUTDATED: Duration = Duration::from_secs(60);
/// How often a waiting thread looks at those limits.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// `None` ends a whole reply.
type Piece = io::Result<Option<Vec<u8>>>;

/// Fails if not even the first piece can be written. After a later failure the connection is closed
/// without the last chunk, so the client cannot take a part for the whole.
pub(crate) async fn body(reply: Reply) -> io::Result<Body> {
    let (pieces, mut receiver) = mpsc::channel(1);
    let runtime = Handle::current();
    thread::Builder::new().spawn(move || {
        let client = Client { reply: &reply, pieces, runtime };
        let mut out = BufWriter::with_capacity(PIECE_BYTES, client);
        let outcome = reply.write(&mut out).and_then(|()| out.flush());
        let (client, _) = out.into_parts();
        match outcome {
            Ok(()) => _ = client.send(None),
            Err(why) => _ = client.pieces.try_send(Err(why)),
        }
    })?;
    let Some(first) = next(&mut receiver).await? else { return Ok(Body::empty()) };
    let rest = stream::try_unfold(receiver, |mut receiver| async move {
        io::Result::Ok(next(&mut receiver).await?.map(|piece| (piece, receiver)))
    });
    Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest).fuse()))
}

async fn next(receiver: &mut Receiver<Piece>) -> Piece {
    receiver.recv().await.unwrap_or_else(|| Err(io::Error::other("the reply was cut off")))
}

struct Client<'a> {
    reply: &'a Reply,
    pieces: Sender<Piece>,
    runtime: Handle,
}

impl Client<'_> {
    fn send(&self, piece: Option<Vec<u8>>) -> io::Result<()> {
        let began = Instant::now();
        loop {
            let is_too_slow =
                |outdated| outdated > LONGEST_OUTDATED || began.elapsed() > LONGEST_PAUSE;
            if self.reply.outdated_for().is_some_and(is_too_slow) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let room = async { timeout(POLL_INTERVAL, self.pieces.reserve()).await };
            if let Ok(room) = self.runtime.block_on(room) {
                room.map_err(|_| io::ErrorKind::BrokenPipe)?.send(Ok(piece));
                return Ok(());
            }
        }
    }
}

impl Write for Client<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.send(Some(piece.to_vec())).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
