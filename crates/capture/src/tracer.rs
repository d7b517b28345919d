//! The wrapper that records what a transport carries.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ibscope_fabric::{Address, Received, Transport};
use ibscope_wire::Lid;
use ibscope_wire::mad::{Class, MAD_SIZE, Method};

use crate::event::{Channel, Ends, Event, Kind, Note, Packet, Tracing};
use crate::{class, keys, rmpp};

type Sink = Box<dyn FnMut(&Event) -> io::Result<()> + Send>;

struct Output {
    /// `None` once it has failed.
    sink: Option<Sink>,
    channels: usize,
}

struct Shared {
    is_on: AtomicBool,
    switches: AtomicU32,
    output: Mutex<Output>,
}

/// Records any number of transports, on any threads, in one place. Its clones are the same tracer.
#[derive(Clone)]
pub struct Tracer(Arc<Shared>);

impl Tracer {
    /// A tracer that is on. If `sink` fails it gets nothing more, and the transports carry on.
    pub fn new(sink: impl FnMut(&Event) -> io::Result<()> + Send + 'static) -> Self {
        let output = Mutex::new(Output { sink: Some(Box::new(sink)), channels: 0 });
        Self(Arc::new(Shared { is_on: AtomicBool::new(true), switches: AtomicU32::new(0), output }))
    }

    /// Whether MADs are being recorded.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.is_on.load(Ordering::Relaxed)
    }

    /// Starts or stops the recording, for every transport at once.
    pub fn switch(&self, on: bool) {
        self.0.switches.fetch_add(1, Ordering::SeqCst);
        self.0.is_on.store(on, Ordering::SeqCst);
    }

    fn switches(&self) -> u32 {
        self.0.switches.load(Ordering::SeqCst)
    }

    /// `transport`, recorded whenever this tracer is on.
    pub fn wrap<T: Transport>(&self, transport: T, mut channel: Channel) -> Traced<T> {
        channel.opened = transport.now();
        let mut traced = Traced {
            clock: Cell::new(channel.opened),
            is_clock_held: Cell::new(false),
            switches: 0,
            inner: transport,
            tracer: self.clone(),
            channel,
            number: None,
            busy_until: Duration::ZERO,
            idle: None,
        };
        if self.is_on() {
            traced.emit(|_| Vec::new());
        }
        traced
    }

    fn output(&self) -> MutexGuard<'_, Output> {
        self.0.output.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A [`Transport`] that tells a [`Tracer`] all that passes. While that is off, each call costs the
/// test of one flag.
pub struct Traced<T> {
    inner: T,
    tracer: Tracer,
    channel: Channel,
    /// The channel's number, once it has been announced.
    number: Option<usize>,
    /// The time that the engine was last told. A replay tells it the same.
    clock: Cell<Duration>,
    /// The next reading is to be that of the arrival just recorded.
    is_clock_held: Cell<bool>,
    /// How often the tracer had been switched before that arrival.
    switches: u32,
    /// Until then a deadline may be running, so each empty wait may have decided something.
    busy_until: Duration,
    /// The end of a run of later ones. One note stands for them all.
    idle: Option<Duration>,
}

impl<T> Traced<T> {
    fn emit(&mut self, events: impl FnOnce(usize) -> Vec<Kind>) {
        let mut output = self.tracer.output();
        let opened = self.number.is_none().then(|| Kind::Opened(self.channel.clone()));
        let channel = *self.number.get_or_insert(output.channels);
        output.channels += usize::from(opened.is_some());
        let idle = self.idle.take().map(|clock| Kind::Note { channel, clock, note: Note::Idle });
        for kind in opened.into_iter().chain(idle).chain(events(channel)) {
            output.sink.take_if(|sink| sink(&Event(kind)).is_err());
        }
    }

    fn note(&mut self, note: Note) {
        let clock = self.clock.get();
        self.emit(|channel| vec![Kind::Note { channel, clock, note }]);
    }

    fn message(&mut self, remote: &Address, message: &[u8], time: Duration, is_outbound: bool) {
        self.busy_until = time.saturating_add(self.channel.limits.timeout);
        let mut message = message.to_vec();
        keys::blank(&mut message);
        let (class, length) = (class::header(&message).class(), message.len());
        let mut local =
            Address::smi(if remote.lid == Lid::PERMISSIVE { remote.lid } else { Lid(0) });
        local.qp = u32::from(!class.is_smp());
        let ends = match is_outbound {
            true => Ends { source: local, destination: remote.clone() },
            false => Ends { source: remote.clone(), destination: local },
        };
        let is_split = length > MAD_SIZE && class::has_rmpp(class);
        let mut rmpp = is_split.then(|| message[rmpp::HEADER].to_vec());
        let mut length = (length != MAD_SIZE).then_some(length);
        let mads = if is_split {
            rmpp::split(&message)
        } else {
            message.resize(MAD_SIZE, 0);
            vec![message]
        };
        let (clock, pkey_index) = (self.clock.get(), remote.pkey_index.unwrap_or(0));
        self.emit(|channel| {
            let packet = |mad| {
                let (length, rmpp) = (length.take(), rmpp.take());
                let traced =
                    Some(Tracing { channel, is_outbound, clock, pkey_index, length, rmpp });
                Kind::Packet(Packet { time: Some(time), ends: Some(ends.clone()), mad, traced })
            };
            mads.into_iter().map(packet).collect()
        });
    }
}

impl<T: Transport> Traced<T> {
    #[cold]
    #[inline(never)]
    fn traced_now(&self) -> Duration {
        let now = self.inner.now();
        // Tracing may have been off since the arrival, and time must not go back.
        if !self.is_clock_held.take() || self.switches != self.tracer.switches() {
            self.clock.set(now);
        }
        self.clock.get()
    }

    #[cold]
    #[inline(never)]
    fn traced_send(&mut self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        let time = self.inner.now();
        let outcome = self.inner.send(to, mad, timeout);
        match &outcome {
            Ok(()) => self.message(to, mad, time, true),
            Err(error) => self.note(match error.kind() {
                kind @ (ErrorKind::InvalidInput | ErrorKind::Unsupported) => Note::Refused(kind),
                _ => Note::Failed(error.to_string()),
            }),
        }
        outcome
    }

    #[cold]
    #[inline(never)]
    fn traced_receive(&mut self, until: Duration) -> io::Result<Option<Received>> {
        self.switches = self.tracer.switches();
        let was_busy = self.clock.get() <= self.busy_until;
        let outcome = self.inner.receive(until);
        let time = self.inner.now();
        self.clock.set(time);
        self.is_clock_held.set(outcome.is_ok() && self.tracer.is_on());
        match &outcome {
            Ok(Some(Received::Mad(from, mad))) => self.message(from, mad, time, false),
            Ok(Some(Received::TimedOut(transaction))) => self.note(Note::TimedOut(*transaction)),
            Ok(_) if was_busy => self.note(Note::Quiet),
            Ok(_) => self.idle = Some(time),
            Err(error) => self.note(Note::Failed(error.to_string())),
        }
        outcome
    }
}

impl<T: Transport> Transport for Traced<T> {
    fn now(&self) -> Duration {
        if self.tracer.is_on() { self.traced_now() } else { self.inner.now() }
    }

    fn send(&mut self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        match self.tracer.is_on() {
            true => self.traced_send(to, mad, timeout),
            false => self.inner.send(to, mad, timeout),
        }
    }

    fn receive(&mut self, until: Duration) -> io::Result<Option<Received>> {
        if self.tracer.is_on() { self.traced_receive(until) } else { self.inner.receive(until) }
    }

    fn listen(&mut self, class: Class, methods: &[Method]) -> io::Result<()> {
        let outcome = self.inner.listen(class, methods);
        if outcome.is_err() && self.tracer.is_on() {
            self.note(Note::Deaf(class));
        }
        outcome
    }
}

impl<T> Drop for Traced<T> {
    fn drop(&mut self) {
        if self.idle.is_some() {
            self.emit(|_| Vec::new());
        }
    }
}
