//! The simulated fabric as a transport, in virtual time.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use ibscope_fabric::{Address, Received, Transport};
use ibscope_wire::mad::{Class, Method};

use crate::Fabric;
use crate::network::Running;

/// When every simulated fabric was switched on: the start of 2026.
const POWER_ON: Duration = Duration::from_secs(1_767_225_600);

/// A [`Transport`] into a [`Fabric`]. Waiting costs nothing: time jumps to the next event.
pub struct Simulator {
    running: Running,
    elapsed: Duration,
    /// Replies on their way, by arrival and then by the order of sending.
    replies: BTreeMap<(Duration, u64), Received>,
    sent: u64,
}

impl Simulator {
    /// Attaches to `fabric` at its local port.
    pub fn new(fabric: Fabric) -> Self {
        Self {
            running: Running::new(fabric),
            elapsed: Duration::ZERO,
            replies: BTreeMap::new(),
            sent: 0,
        }
    }
}

impl Transport for Simulator {
    fn now(&self) -> Duration {
        POWER_ON + self.running.fabric.uptime + self.elapsed
    }

    fn send(&mut self, to: &Address, mad: &[u8], _timeout: Duration) -> io::Result<()> {
        if let Some(entry) = self.running.deliver(self.running.fabric.local, to, mad, self.elapsed)
        {
            for (arrival, reply) in self.running.replies(entry, to, mad, self.elapsed) {
                self.sent += 1;
                self.replies.insert((arrival, self.sent), Received::Mad(to.clone(), reply));
            }
        }
        Ok(())
    }

    fn receive(&mut self, until: Duration) -> io::Result<Option<Received>> {
        let until = self.elapsed + until.saturating_sub(self.now());
        let due = self.replies.first_entry().filter(|entry| entry.key().0 <= until);
        self.elapsed = due.as_ref().map_or(until, |entry| entry.key().0.max(self.elapsed));
        Ok(due.map(|entry| entry.remove()))
    }

    fn listen(&mut self, _class: Class, _methods: &[Method]) -> io::Result<()> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "the simulated fabric sends no unsolicited MADs",
        ))
    }
}
