//! Input read by a thread of its own, so that the caller can notice when it has paused.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(super) const CHUNK: usize = 1 << 17;

pub(super) struct Chunks {
    filled: Receiver<(Vec<u8>, usize)>,
    emptied: Sender<Vec<u8>>,
    reader: JoinHandle<io::Result<()>>,
}

impl Chunks {
    pub(super) fn of(mut input: impl Read + Send + 'static) -> Self {
        let (full, filled) = mpsc::sync_channel(4);
        let (emptied, spares) = mpsc::channel::<Vec<u8>>();
        let reader = thread::spawn(move || {
            loop {
                let mut chunk = spares.try_recv().unwrap_or_else(|_| vec![0; CHUNK]);
                match input.read(&mut chunk) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(length @ 1..) if full.send((std::mem::take(&mut chunk), length)).is_ok() => {
                    }
                    end => return end.map(drop),
                }
            }
        });
        Self { filled, emptied, reader }
    }

    /// Gives `take` the next chunk, if one comes within `patience`.
    pub(super) fn next<T>(
        &self,
        patience: Duration,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, RecvTimeoutError> {
        let (chunk, length) = self.filled.recv_timeout(patience)?;
        let taken = take(&chunk[..length]);
        _ = self.emptied.send(chunk);
        Ok(taken)
    }

    /// How the input ended, once [`Self::next`] has said that it did.
    pub(super) fn end(self) -> io::Result<()> {
        self.reader.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    }
}
