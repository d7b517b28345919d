//! The simulated fabric as a transport, in virtual time.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use ibscope_fabric::{Address, Received, Transport};
use ibscope_wire::Record;
use ibscope_wire::mad::{Class, MadHeader, Method, Status};

use crate::Fabric;

/// When every simulated fabric was switched on: the start of 2026.
const POWER_ON: Duration = Duration::from_secs(1_767_225_600);

/// A [`Transport`] into a [`Fabric`]. Waiting costs nothing: time jumps to the next event.
pub struct Simulator {
    fabric: Fabric,
    elapsed: Duration,
    random: fastrand::Rng,
    /// When each node's agents finish what they have been given.
    busy_until: Vec<Duration>,
    /// Replies on their way, by arrival and then by the order of sending.
    replies: BTreeMap<(Duration, u64), Received>,
    sent: u64,
}

impl Simulator {
    /// Attaches to `fabric` at its local port.
    pub fn new(fabric: Fabric) -> Self {
        let (random, busy_until) = (
            fastrand::Rng::with_seed(fabric.network.seed),
            vec![Duration::ZERO; fabric.nodes.len()],
        );
        Self {
            fabric,
            elapsed: Duration::ZERO,
            random,
            busy_until,
            replies: BTreeMap::new(),
            sent: 0,
        }
    }

    fn happens(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.random.f64() < probability
    }

    /// Damages what a receiver can check. The link's CRCs protect the rest.
    fn damage(&mut self, mad: &mut Vec<u8>) {
        match self.random.u8(..4) {
            0 => mad.truncate(self.random.usize(..72)),
            1 => MadHeader::ATTRIBUTE_ID.set(mad, 0xfffe),
            2 => MadHeader::BASE_VERSION.set(mad, 0x80),
            _ => MadHeader::METHOD.set(mad, Method::ReportResponse.code().into()),
        }
    }

    fn post(&mut self, at: Duration, from: &Address, mad: Vec<u8>) {
        let at = at + self.fabric.network.jitter.mul_f64(self.random.f64());
        self.sent += 1;
        self.replies.insert((at, self.sent), Received::Mad(from.clone(), mad));
    }
}

impl Transport for Simulator {
    fn now(&self) -> Duration {
        POWER_ON + self.fabric.uptime + self.elapsed
    }

    fn send(&mut self, to: &Address, mad: &[u8], _timeout: Duration) -> io::Result<()> {
        let header = MadHeader::decode(mad)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let network = self.fabric.network;
        if self.happens(network.loss.0) {
            return Ok(());
        }
        let Some(mut answer) = self.fabric.answer(to, mad, self.elapsed) else { return Ok(()) };
        let done = &mut self.busy_until[answer.node.index()];
        *done = (*done).max(self.elapsed + network.delay / 2) + network.service;
        let arrival = *done + network.delay / 2;
        if self.happens(network.busy.0) {
            answer.mad = header
                .reply(Status::BUSY)
                .into_mad(MadHeader::LAYOUT.size, &mad[MadHeader::LAYOUT.size..]);
        }
        if self.happens(network.malformed.0) {
            self.damage(&mut answer.mad);
        }
        if self.happens(network.duplicate.0) {
            self.post(arrival, to, answer.mad.clone());
        }
        self.post(arrival, to, answer.mad);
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
