//! Turning events into MADs, with each reply paired to its request.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use ibscope_wire::mad::{Class, MAD_SIZE, MadHeader, Method};
use ibscope_wire::{Attribute, Record, cm};

use crate::Mad;
use crate::event::{Event, Kind, Note, Packet, Port};
use crate::rmpp::Reassembly;

/// How long a request in another program's capture may wait, since its time-out is unknown.
const PATIENCE: Duration = Duration::from_secs(60);
/// Beyond this many requests without a reply, the oldest is given up.
const MOST_PENDING: usize = 1 << 16;

/// The connection manager sends everything with the method Send, so the attribute tells the role.
const CM_ASKS: [u16; 5] = [
    cm::ConnectRequest::ID,
    cm::ConnectReply::ID,
    cm::DisconnectRequest::ID,
    cm::ServiceIdResolutionRequest::ID,
    cm::LoadAlternatePath::ID,
];
const CM_ANSWERS: [u16; 7] = [
    cm::MessageReceiptAck::ID,
    cm::ConnectReject::ID,
    cm::ConnectReply::ID,
    cm::ReadyToUse::ID,
    cm::DisconnectReply::ID,
    cm::ServiceIdResolutionReply::ID,
    cm::AlternatePathResponse::ID,
];

/// What a [`Decoder`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Decoded {
    /// A packet that holds a MAD.
    Mad(Mad),
    /// A request that got no reply.
    Unanswered(Unanswered),
    /// The RMPP message that starts in this frame lacks segments.
    Unfinished(u64),
}

/// A request that got no reply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unanswered {
    /// The request.
    pub request: Mad,
    /// For how long it is known to have had none.
    pub waited: Option<Duration>,
    /// False if the capture merely ended first.
    pub timed_out: bool,
}

/// The trace's channel or else the requester and class, and the transaction ID.
type Key = (Option<usize>, Option<(Option<Port>, Class)>, u64);

struct Pending {
    key: Key,
    /// When its time-out began.
    sent: Option<Duration>,
    request: Mad,
}

/// Explains events, in their order and in bounded memory.
#[derive(Default)]
pub struct Decoder {
    frames: u64,
    time: Option<Duration>,
    /// Each channel's time-out.
    timeouts: Vec<Duration>,
    reassembly: Reassembly,
    /// Requests that await a reply, by channel and frame.
    pending: BTreeMap<(Option<usize>, u64), Pending>,
    frame_of: HashMap<Key, u64>,
    found: Vec<Decoded>,
}

impl Decoder {
    /// What `event` shows.
    pub fn push(&mut self, event: &Event) -> Vec<Decoded> {
        match &event.0 {
            Kind::Opened(channel) => self.timeouts.push(channel.limits.timeout),
            Kind::Other => self.frames += 1,
            Kind::Packet(packet) => self.packet(packet),
            &Kind::Note { channel, clock, ref note } => {
                self.time = Some(clock);
                match (note, self.timeouts.get(channel)) {
                    (Note::Quiet, Some(&timeout)) => self.expire(Some(channel), timeout),
                    (&Note::TimedOut(id), _) => {
                        self.give_up((Some(channel), None, id.into()), true)
                    }
                    _ => {}
                }
            }
        }
        std::mem::take(&mut self.found)
    }

    /// How many frames there have been, with or without a MAD.
    pub fn frames(&self) -> u64 {
        self.frames
    }

    /// What is left open at the end of the capture.
    pub fn finish(mut self) -> Vec<Decoded> {
        while let Some((_, &Pending { key, .. })) = self.pending.first_key_value() {
            self.give_up(key, false);
        }
        self.reassembly.abandon_all();
        self.found.extend(self.reassembly.take_abandoned().into_iter().map(Decoded::Unfinished));
        self.found
    }

    fn packet(&mut self, packet: &Packet) {
        self.frames += 1;
        self.time = packet.time;
        self.expire(None, PATIENCE);
        let (part, bytes) = self.reassembly.push(packet, self.frames);
        self.found.extend(self.reassembly.take_abandoned().into_iter().map(Decoded::Unfinished));
        let mut mad = Mad::new(self.frames, packet, part, bytes);
        if mad.is_message() && mad.bytes.len() >= MadHeader::LAYOUT.size {
            self.pair(packet, &mut mad);
        }
        self.found.push(Decoded::Mad(mad));
    }

    fn pair(&mut self, packet: &Packet, mad: &mut Mad) {
        let (class, method, id) =
            (mad.header.class(), mad.header.method(), mad.header.attribute_id());
        let is_cm = class == Class::Communication && method == Method::Send;
        let (answers, asks) = match is_cm {
            true => (CM_ANSWERS.contains(&id), CM_ASKS.contains(&id)),
            false => (method.is_response(), !method.is_response() && method != Method::Send),
        };
        // Above the kernel, a request lacks the upper half of the ID that its reply will have.
        let whole = mad.header.transaction_id();
        let lower = u64::from(whole as u32);
        let key = |requester: Option<Port>, is_own: bool| match (&packet.traced, requester) {
            (Some(traced), _) if is_own => (Some(traced.channel), None, lower),
            (_, None) => (None, Some((None, class)), lower),
            // A directed route's packets have the permissive LID on some hops and not on others.
            _ => (None, Some((requester.filter(|_| class != Class::DirectedSubnet), class)), whole),
        };
        let is_outbound = packet.traced.as_ref().is_some_and(|traced| traced.is_outbound);
        if answers {
            let key = key(packet.destination(), !is_outbound);
            let request =
                self.frame_of.get(&key).and_then(|&frame| self.pending.get(&(key.0, frame)));
            if let Some(Pending { request, .. }) = request {
                mad.answers = Some(request.frame);
                mad.latency =
                    mad.time.zip(request.time).and_then(|(now, then)| now.checked_sub(then));
            }
            // This one only asks for patience.
            if !(is_cm && id == cm::MessageReceiptAck::ID) {
                self.remove(key);
            }
        }
        if asks {
            let key = key(packet.source(), is_outbound);
            // The same ID again is a retry.
            self.give_up(key, true);
            if let Some((_, &Pending { key: oldest, .. })) =
                self.pending.first_key_value().filter(|_| self.pending.len() >= MOST_PENDING)
            {
                self.give_up(oldest, false);
            }
            let sent = packet.traced.as_ref().map(|traced| traced.clock).or(packet.time);
            self.frame_of.insert(key, mad.frame);
            let mut request = mad.clone();
            request.bytes.truncate(MAD_SIZE);
            request.bytes.shrink_to_fit();
            self.pending.insert((key.0, mad.frame), Pending { key, sent, request });
        }
    }

    fn expire(&mut self, channel: Option<usize>, timeout: Duration) {
        while let Some((_, &Pending { key, sent, .. })) =
            self.pending.range((channel, 0)..=(channel, u64::MAX)).next()
            && sent.zip(self.time).is_some_and(|(sent, now)| now.saturating_sub(sent) >= timeout)
        {
            self.give_up(key, true);
        }
    }

    fn remove(&mut self, key: Key) -> Option<Mad> {
        let frame = self.frame_of.remove(&key)?;
        self.pending.remove(&(key.0, frame)).map(|pending| pending.request)
    }

    fn give_up(&mut self, key: Key, timed_out: bool) {
        if let Some(request) = self.remove(key) {
            let waited = self.time.zip(request.time).map(|(now, then)| now.saturating_sub(then));
            self.found.push(Decoded::Unanswered(Unanswered { request, waited, timed_out }));
        }
    }
}
