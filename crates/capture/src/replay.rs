//! The transport that plays the fabric's part in a trace.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ibscope_fabric::file::FileError;
use ibscope_fabric::{Address, Received, Transport, printable};
use ibscope_wire::Record;
use ibscope_wire::mad::{Class, MadHeader, Method};

use crate::event::{Channel, Event, Kind, Note, Packet, Port, port};
use crate::rmpp::Reassembly;
use crate::{Part, class, keys};

/// A replay is held in memory, at about 400 bytes an event. Checking 5,000 nodes makes 175,000.
const MOST_EVENTS: usize = 10_000_000;
/// A trace counts nanoseconds in 64 bits. Later times are damage, and may have no date.
const LATEST: Duration = Duration::from_nanos(u64::MAX);
/// How long a job may wait beyond the last event.
const AFTERLIFE: Duration = Duration::from_secs(60);

/// How much later than asked a real wait may have ended.
const OVERSLEEP: Duration = Duration::from_millis(20);

/// What makes two requests the same.
#[derive(PartialEq, Eq, Hash)]
struct Question {
    to: Port,
    pkey_index: u16,
    mad: Box<[u8]>,
}

impl Question {
    fn new(to: &Address, mad: &[u8]) -> Self {
        let mut mad = mad.to_vec();
        keys::blank(&mut mad);
        MadHeader::TRANSACTION_ID.set(&mut mad, 0);
        let length = mad.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Self { to: port(to), pkey_index: to.pkey_index.unwrap_or(0), mad: mad[..length].into() }
    }
}

enum Step {
    /// With the steps that answer it.
    Sent(Vec<usize>),
    Refused(ErrorKind),
    Arrived(Received),
    Quiet,
    Idle,
    Failed(String),
    Done,
}

/// Counts the requests that a [`Replay`] did not find in its trace, while an engine owns it.
#[derive(Clone, Debug, Default)]
pub struct Misses(Arc<AtomicU64>);

impl Misses {
    /// How many there have been.
    pub fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A [`Transport`] that answers from a trace, in virtual time.
///
/// A job that asks what the traced one asked gets the same replies and time-outs, in the same
/// order and at the same times. Any other gets the replies to its own requests, in their recorded
/// order. A request that the trace lacks is refused, never left to time out, and each recorded
/// reply is given once. When the trace has no request left, the transport fails.
pub struct Replay {
    channel: Channel,
    steps: Vec<(Duration, Step)>,
    questions: HashMap<Question, VecDeque<usize>>,
    /// Arrivals that answer no request.
    unsolicited: VecDeque<usize>,
    deaf: Vec<Class>,
    /// Answers to requests that have been made, each with the transaction ID that it now needs.
    due: BTreeMap<usize, u32>,
    /// The first step that is not done.
    next: usize,
    last_sent: usize,
    unsent: usize,
    clock: Cell<Duration>,
    /// The next reading of the clock is that of the arrival.
    is_clock_held: Cell<bool>,
    misses: Misses,
}

impl Replay {
    /// One replay for each connection in a trace, in the order in which they were opened.
    pub fn all(events: impl IntoIterator<Item = Event>) -> Result<Vec<Self>, FileError> {
        let mut replays: Vec<(Self, HashMap<u32, usize>)> = Vec::new();
        let mut reassembly = Reassembly::default();
        for (count, Event(kind)) in events.into_iter().enumerate() {
            if count == MOST_EVENTS {
                return Err(FileError::new("it has more than the limit of 10,000,000 MADs"));
            }
            match kind {
                Kind::Opened(channel) => replays.push((Self::new(channel), HashMap::new())),
                Kind::Packet(packet) => {
                    let (part, message) = reassembly.push(&packet, 0);
                    let replay = packet.channel().and_then(|channel| replays.get_mut(channel));
                    if let (Part::Whole | Part::Joined(_), Some((replay, asked))) = (part, replay) {
                        replay.add_message(packet, message, asked);
                    }
                }
                Kind::Note { channel, clock, note } => {
                    if let Some((replay, asked)) = replays.get_mut(channel) {
                        replay.add_note(clock, note, asked);
                    }
                }
                Kind::Other => {}
            }
        }
        if replays.is_empty() {
            return Err(FileError::new(
                "it holds no trace that this release can replay; --trace makes one",
            ));
        }
        if replays.iter().flat_map(|(replay, _)| &replay.steps).any(|(clock, _)| *clock > LATEST) {
            return Err(FileError::new("it is damaged: it has times beyond the year 2554"));
        }
        Ok(replays.into_iter().map(|(replay, _)| replay).collect())
    }

    /// The connection that was traced.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// The count of requests that the trace lacked.
    pub fn misses(&self) -> Misses {
        self.misses.clone()
    }

    fn new(channel: Channel) -> Self {
        Self {
            clock: Cell::new(channel.opened),
            is_clock_held: Cell::new(false),
            channel,
            steps: Vec::new(),
            questions: HashMap::new(),
            unsolicited: VecDeque::new(),
            deaf: Vec::new(),
            due: BTreeMap::new(),
            next: 0,
            last_sent: 0,
            unsent: 0,
            misses: Misses::default(),
        }
    }

    fn add_message(&mut self, packet: Packet, mut mad: Vec<u8>, asked: &mut HashMap<u32, usize>) {
        let (Some(traced), Some(mut ends)) = (packet.traced, packet.ends) else { return };
        let header = class::header(&mad);
        let (transaction, is_response) =
            (header.transaction_id() as u32, header.method().is_response());
        if traced.is_outbound {
            ends.destination.pkey_index = Some(traced.pkey_index);
            let question = Question::new(&ends.destination, &mad);
            self.questions.entry(question).or_default().push_back(self.steps.len());
            if !is_response {
                asked.insert(transaction, self.steps.len());
            }
            self.unsent += 1;
            return self.steps.push((traced.clock, Step::Sent(Vec::new())));
        }
        let request =
            asked.get(&transaction).filter(|_| is_response && mad.len() >= MadHeader::LAYOUT.size);
        if is_response && request.is_none() {
            // A reply to something before the trace must not pass for one to a new request.
            MadHeader::TRANSACTION_ID.set(&mut mad, 0);
        }
        ends.source.pkey_index = Some(traced.pkey_index);
        self.add_arrival(traced.clock, Received::Mad(ends.source, mad), request.copied());
    }

    fn add_note(&mut self, clock: Duration, note: Note, asked: &HashMap<u32, usize>) {
        match note {
            Note::Quiet => self.steps.push((clock, Step::Quiet)),
            Note::Idle => self.steps.push((clock, Step::Idle)),
            Note::Failed(why) => self.steps.push((clock, Step::Failed(why))),
            Note::Deaf(class) => self.deaf.push(class),
            Note::Refused(kind) => self.steps.push((clock, Step::Refused(kind))),
            Note::TimedOut(transaction) => {
                self.add_arrival(clock, Received::TimedOut(0), asked.get(&transaction).copied());
            }
        }
    }

    fn add_arrival(&mut self, clock: Duration, received: Received, request: Option<usize>) {
        let index = self.steps.len();
        match request.map(|request| &mut self.steps[request].1) {
            Some(Step::Sent(answers)) => answers.push(index),
            _ => self.unsolicited.push_back(index),
        }
        self.steps.push((clock, Step::Arrived(received)));
    }

    fn advance_to(&self, time: Duration) {
        self.clock.set(self.clock.get().max(time));
    }

    fn take(&mut self, index: usize) -> Step {
        let step = std::mem::replace(&mut self.steps[index].1, Step::Done);
        while let Some((_, Step::Done)) = self.steps.get(self.next) {
            self.next += 1;
        }
        step
    }

    fn play(&mut self, index: usize) -> io::Result<Option<Received>> {
        self.advance_to(self.steps[index].0);
        if self.unsolicited.front() == Some(&index) {
            self.unsolicited.pop_front();
        }
        let transaction = self.due.remove(&index);
        match (self.take(index), transaction) {
            (Step::Arrived(Received::Mad(from, mut mad)), Some(transaction)) => {
                let upper = MadHeader::TRANSACTION_ID.get(&mad) & !u64::from(u32::MAX);
                MadHeader::TRANSACTION_ID.set(&mut mad, upper | u64::from(transaction));
                Ok(Some(Received::Mad(from, mad)))
            }
            (Step::Arrived(_), Some(transaction)) => Ok(Some(Received::TimedOut(transaction))),
            (Step::Arrived(received), None) => Ok(Some(received)),
            (Step::Failed(why), _) => Err(io::Error::other(printable(&why).into_owned())),
            _ => Ok(None),
        }
    }

    fn miss(&mut self) -> io::Error {
        match self.steps.get(self.next) {
            Some(&(_, Step::Refused(kind))) => {
                self.take(self.next);
                kind.into()
            }
            Some((_, Step::Failed(_))) => self.play(self.next).err().unwrap_or_else(ended),
            _ if self.unsent == 0 => ended(),
            _ => {
                self.misses.0.fetch_add(1, Ordering::Relaxed);
                io::Error::new(ErrorKind::InvalidInput, "the trace has no such request")
            }
        }
    }
}

fn ended() -> io::Error {
    io::Error::new(
        ErrorKind::UnexpectedEof,
        "the trace ends here; it was stopped early, or made by a command that asks less",
    )
}

impl Transport for Replay {
    fn now(&self) -> Duration {
        // The requests about to be made get the deadlines that they had.
        if !self.is_clock_held.take()
            && let Some((clock, Step::Sent(_))) = self.steps.get(self.next)
        {
            self.advance_to(*clock);
        }
        self.clock.get()
    }

    fn send(&mut self, to: &Address, mad: &[u8], _timeout: Duration) -> io::Result<()> {
        let recorded = self.questions.get_mut(&Question::new(to, mad));
        let Some(index) = recorded.and_then(VecDeque::pop_front) else { return Err(self.miss()) };
        if let Step::Sent(answers) = self.take(index) {
            let transaction = MadHeader::TRANSACTION_ID.get(mad) as u32;
            self.due.extend(answers.into_iter().map(|answer| (answer, transaction)));
        }
        (self.unsent, self.last_sent) = (self.unsent - 1, self.last_sent.max(index));
        Ok(())
    }

    fn receive(&mut self, until: Duration) -> io::Result<Option<Received>> {
        self.is_clock_held.set(true);
        // A wait that the job has overtaken would only make its requests time out.
        while self.next < self.last_sent
            && matches!(self.steps[self.next..].first(), Some((_, Step::Quiet | Step::Idle)))
        {
            self.take(self.next);
        }
        let index = match self.steps.get(self.next) {
            // The job has not asked what the traced one had by now.
            Some((_, Step::Sent(_) | Step::Refused(_))) => {
                let unsolicited =
                    self.unsolicited.front().filter(|&&index| self.steps[index].0 <= until);
                self.due.keys().next().into_iter().chain(unsolicited).min().copied()
            }
            // The job's own timers say which of these waits mattered.
            Some((end, Step::Idle)) if until.saturating_add(OVERSLEEP) < *end => None,
            Some(_) => Some(self.next),
            None if until
                > self
                    .steps
                    .last()
                    .map_or(self.channel.opened, |step| step.0)
                    .saturating_add(AFTERLIFE) =>
            {
                return Err(ended());
            }
            None => None,
        };
        match index {
            Some(index) => self.play(index),
            None => {
                self.advance_to(until);
                Ok(None)
            }
        }
    }

    fn listen(&mut self, class: Class, _methods: &[Method]) -> io::Result<()> {
        match self.deaf.contains(&class) {
            true => Err(io::Error::new(ErrorKind::Unsupported, "the traced port could not listen")),
            false => Ok(()),
        }
    }
}
