//! Decides which request is sent when, and what each reply or time-out leads to.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::task::{Poll, Waker};
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use ibscope_wire::Record;
use ibscope_wire::mad::{Class, MadHeader};
use ibscope_wire::smp::DirectedHeader;
use slab::Slab;

use super::agent::{Agent, AgentKey};
use super::request::{ReplyCheck, Request, Try, Waiter};
use super::slow_agents::SlowAgents;
use super::window::RequestWindow;
use super::{Cause, Limits, Reply, Stats};
use crate::{Address, Received, Transport};

const MAX_REDIRECTS: u8 = 3;
/// Unsolicited MADs beyond this many are dropped; their senders retry.
const MAX_UNSOLICITED: usize = 4096;
/// Transports wait in whole milliseconds, so a paced sender may catch up by this much.
const PACING_SLACK: Duration = Duration::from_millis(2);

pub(super) type TimerKey = (Duration, u64);

pub(super) enum Timer {
    Wake(Waker),
    Retry(usize),
}

pub(super) struct Scheduler {
    pub(super) now: Duration,
    pub(super) stats: Stats,
    pub(super) stopped: bool,
    pub(super) min_sa_timeout: Duration,
    pub(super) timers: BTreeMap<TimerKey, Timer>,
    pub(super) unsolicited: VecDeque<Reply>,
    pub(super) listeners: Vec<Waker>,
    pub(super) responses: VecDeque<(Address, Vec<u8>)>,
    pub(super) limits: Limits,
    requests: Slab<Request>,
    agents: Vec<Agent>,
    agent_numbers: HashMap<AgentKey, usize>,
    smps: RequestWindow,
    gmps: RequestWindow,
    /// Each try in flight, by transaction ID: its request and deadline.
    in_flight: HashMap<u32, (usize, Duration)>,
    deadlines: BTreeSet<(Duration, u32)>,
    /// The request of each try that has timed out, by transaction ID.
    late: HashMap<u32, usize>,
    slow_agents: SlowAgents,
    last_transaction: u32,
    last_timer: u64,
    next_send: Duration,
}

impl Scheduler {
    pub(super) fn new(limits: Limits, now: Duration) -> Self {
        let smps = RequestWindow::new(limits.smp_window);
        Self {
            now,
            stats: Stats { lowest_smp_window: smps.size, ..Stats::default() },
            stopped: false,
            min_sa_timeout: Duration::ZERO,
            timers: BTreeMap::new(),
            unsolicited: VecDeque::new(),
            listeners: Vec::new(),
            responses: VecDeque::new(),
            requests: Slab::new(),
            agents: Vec::new(),
            agent_numbers: HashMap::new(),
            smps,
            gmps: RequestWindow::new(limits.gmp_window),
            in_flight: HashMap::new(),
            deadlines: BTreeSet::new(),
            late: HashMap::new(),
            slow_agents: SlowAgents::default(),
            last_transaction: 0,
            last_timer: 0,
            next_send: now,
            limits,
        }
    }

    /// Forgets what a job has learned about the agents, and frees the memory that it needed.
    pub(super) fn end_job(&mut self) {
        self.requests = Slab::new();
        self.late = HashMap::new();
        self.timers.clear();
        self.smps.ready.clear();
        self.gmps.ready.clear();
        self.agents = Vec::new();
        self.agent_numbers = HashMap::new();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.responses.is_empty()
    }

    pub(super) fn timer_key(&mut self, at: Duration) -> TimerKey {
        self.last_timer += 1;
        (at, self.last_timer)
    }

    pub(super) fn submit(&mut self, mut request: Request) -> Result<usize, Cause> {
        if self.stopped {
            return Err(Cause::Stopped);
        }
        let key = match request.header.class() {
            Class::DirectedSubnet => {
                let route =
                    DirectedHeader::decode(&request.mad).ok().and_then(|header| header.route());
                AgentKey::Routed(route.ok_or(Cause::NotSent(io::ErrorKind::InvalidInput))?)
            }
            class => {
                let Address { lid, sl, global, .. } = &request.address;
                AgentKey::Addressed(class, *lid, *sl, global.as_ref().map(|global| global.gid))
            }
        };
        let number = *self.agent_numbers.entry(key).or_insert_with(|| {
            self.agents.push(Agent::default());
            self.agents.len() - 1
        });
        request.agent = number;
        let id = self.requests.insert(request);
        let agent = &mut self.agents[number];
        if agent.admitted < self.limits.per_agent.max(1) {
            agent.admitted += 1;
            self.window_of(id).ready.push_back(id);
        } else {
            agent.waiting.push_back(id);
        }
        Ok(id)
    }

    pub(super) fn poll(&mut self, id: usize, waker: &Waker) -> Poll<Result<Reply, Cause>> {
        match std::mem::replace(&mut self.requests[id].waiter, Waiter::Waiting(waker.clone())) {
            Waiter::Finished(outcome) => {
                self.requests.remove(id);
                Poll::Ready(outcome)
            }
            _ => Poll::Pending,
        }
    }

    /// Nobody waits for this request any more. If it has not been sent, it never will be.
    pub(super) fn abandon(&mut self, id: usize) {
        if let Waiter::Finished(_) =
            std::mem::replace(&mut self.requests[id].waiter, Waiter::Abandoned)
        {
            self.requests.remove(id);
        }
    }

    /// Sends as many requests as the limits allow. Returns false if a request failed without being
    /// sent, because its job must then run before the engine waits.
    pub(super) fn dispatch(&mut self, transport: &mut dyn Transport) -> io::Result<bool> {
        while let Some((to, mad)) = self.responses.pop_front() {
            transport
                .send(&to, &mad, Duration::ZERO)
                .or_else(|error| classify_send_error(error).map(drop))?;
        }
        let mut all_sent = true;
        while self.next_send <= self.now {
            let window =
                [&mut self.smps, &mut self.gmps].into_iter().find(|window| window.can_send());
            let Some(id) = window.and_then(|window| window.ready.pop_front()) else { break };
            if let Err(cause) = self.send(id, transport)? {
                self.finish(id, Err(cause));
                all_sent = false;
            }
        }
        Ok(all_sent)
    }

    fn send(&mut self, id: usize, transport: &mut dyn Transport) -> io::Result<Result<(), Cause>> {
        let request = &mut self.requests[id];
        let agent = &self.agents[request.agent];
        if matches!(request.waiter, Waiter::Abandoned)
            || agent.is_silent_to(request.header.attribute_id())
        {
            return Ok(Err(Cause::Silent));
        }
        let to = match agent.redirect.as_deref() {
            Some(redirect) if !request.may_follow(redirect) => return Ok(Err(Cause::Redirected)),
            redirect => redirect.unwrap_or(&request.address),
        };
        // Each try gets a new transaction ID, because the kernel refuses an ID that is still
        // pending.
        self.last_transaction = self.last_transaction.wrapping_add(1);
        MadHeader::TRANSACTION_ID.set(&mut request.mad, self.last_transaction.into());
        let timeout = match request.header.class() {
            Class::Administration => self.limits.timeout.max(self.min_sa_timeout),
            _ => self.limits.timeout,
        };
        let timeout = timeout.max(self.slow_agents.wait(&self.limits, request, self.now));
        // The kernel drops a reply that comes after the time that it was given.
        let accepted_for = timeout.max(self.limits.max_timeout.unwrap_or_default());
        if let Err(error) = transport.send(to, &request.mad, accepted_for) {
            return classify_send_error(error).map(Err);
        }
        request.in_flight = Some(Try {
            transaction: self.last_transaction,
            sent: self.now,
            failed_before: request.failed_tries,
        });
        self.stats.sent += 1;
        self.stats.retries += u64::from(request.failed_tries > 0);
        let deadline = self.now.saturating_add(timeout);
        self.in_flight.insert(self.last_transaction, (id, deadline));
        self.deadlines.insert((deadline, self.last_transaction));
        self.window_of(id).in_flight += 1;
        if let Some(rate) = self.limits.max_rate {
            let gap = Duration::from_nanos(1_000_000_000_u64.div_ceil(rate.get().into()));
            self.next_send = self.next_send.max(self.now.saturating_sub(PACING_SLACK)) + gap;
        }
        Ok(Ok(()))
    }

    /// The time of the next deadline, timer or paced send.
    pub(super) fn next_event(&self) -> Duration {
        let deadline = self.deadlines.first().map(|&(at, _)| at);
        let timer = self.timers.first_key_value().map(|(&(at, _), _)| at);
        let send = (self.smps.can_send() || self.gmps.can_send()).then_some(self.next_send);
        [deadline, timer, send].into_iter().flatten().min().unwrap_or(Duration::MAX)
    }

    pub(super) fn on_received(&mut self, received: Received) {
        let (from, mad) = match received {
            Received::TimedOut(transaction) => return self.on_timeout(transaction),
            Received::Mad(from, mad) => (from, mad),
        };
        let Ok(header) = MadHeader::decode(&mad) else {
            self.stats.malformed += 1;
            return;
        };
        if !header.method().is_response() {
            if self.unsolicited.len() < MAX_UNSOLICITED {
                self.unsolicited.push_back(Reply { from, mad });
                self.listeners.drain(..).for_each(Waker::wake);
            }
        } else if let Some(id) = self.remove_answered(header.transaction_id() as u32) {
            self.on_reply(id, &header, Reply { from, mad });
        } else {
            self.stats.strays += 1;
        }
    }

    /// Takes the request that a reply answers out of flight. A late reply stands in for the reply
    /// to the try that is in flight now.
    fn remove_answered(&mut self, transaction: u32) -> Option<usize> {
        if let Some(id) = self.remove_in_flight(transaction) {
            return Some(id);
        }
        let request = self.requests.get_mut(self.late.remove(&transaction)?)?;
        let answered = *request.late_tries.iter().find(|late| late.transaction == transaction)?;
        let current = request.in_flight?;
        // The tries since then were not lost.
        request.failed_tries = answered.failed_before;
        let took = self.now.saturating_sub(answered.sent);
        self.slow_agents.note_late_reply(&self.limits, request, took);
        self.remove_in_flight(current.transaction)
    }

    fn on_reply(&mut self, id: usize, header: &MadHeader, reply: Reply) {
        self.window_of(id).note_answer();
        let request = &mut self.requests[id];
        let agent = &mut self.agents[request.agent];
        agent.note_answer(request.header.attribute_id());
        let check = request.check_reply(header, &reply.mad);
        // Firmware may be slow to read a register, so those failures do not show loss.
        let is_final = matches!(check, ReplyCheck::Answered | ReplyCheck::Refused(_));
        if is_final && request.header.class() != Class::VendorA {
            let loss = &mut self.stats.loss;
            loss.answered += 1;
            if request.failed_tries > 0 {
                loss.lost += u64::from(request.failed_tries);
                loss.agents += u64::from(!std::mem::replace(&mut agent.has_lost_mads, true));
            }
        }
        match check {
            ReplyCheck::Answered => {
                self.stats.recovered += u64::from(request.failed_tries > 0);
                self.slow_agents.note_reply(&self.limits, request, &reply.mad);
                self.finish(id, Ok(reply));
            }
            ReplyCheck::Refused(status) => self.finish(id, Err(Cause::Refused(status))),
            ReplyCheck::Busy => self.retry(id, Cause::Busy),
            ReplyCheck::Malformed => {
                self.stats.malformed += 1;
                self.retry(id, Cause::Malformed);
            }
            ReplyCheck::Redirected(_) if request.redirects == MAX_REDIRECTS => {
                self.finish(id, Err(Cause::Redirected));
            }
            ReplyCheck::Redirected(to) => {
                request.redirects += 1;
                agent.redirect = Some(Box::new(to));
                self.window_of(id).ready.push_front(id);
            }
        }
    }

    pub(super) fn expire(&mut self) {
        while let Some(&(_, transaction)) = self.deadlines.first().filter(|(at, _)| *at <= self.now)
        {
            self.on_timeout(transaction);
        }
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(entry) = self.timers.first_entry().filter(|entry| entry.key().0 <= self.now)
        {
            match entry.remove() {
                Timer::Wake(waker) => waker.wake(),
                Timer::Retry(id) => self.window_of(id).ready.push_front(id),
            }
        }
    }

    fn on_timeout(&mut self, transaction: u32) {
        let Some(&(id, _)) = self.in_flight.get(&transaction) else { return };
        if self.limits.max_timeout.is_some() {
            let request = &mut self.requests[id];
            request.late_tries.extend(request.in_flight);
            self.late.insert(transaction, id);
        }
        self.remove_in_flight(transaction);
        self.stats.timeouts += 1;
        let request = &self.requests[id];
        // If a node has never answered, it is probably dead, so its time-out does not show
        // congestion.
        if request.is_smp() && self.agents[request.agent].has_answered {
            self.smps.note_timeout(request.agent);
            self.stats.lowest_smp_window = self.stats.lowest_smp_window.min(self.smps.size);
        }
        self.retry(id, Cause::Silent);
    }

    fn remove_in_flight(&mut self, transaction: u32) -> Option<usize> {
        let (id, deadline) = self.in_flight.remove(&transaction)?;
        self.deadlines.remove(&(deadline, transaction));
        self.requests[id].in_flight = None;
        self.window_of(id).in_flight -= 1;
        Some(id)
    }

    fn retry(&mut self, id: usize, cause: Cause) {
        let request = &mut self.requests[id];
        request.failed_tries += 1;
        let mut retries =
            self.stats.loss.retries(&self.limits, request.header.class() == Class::DirectedSubnet);
        self.stats.loss.tries = retries + 1;
        // Some devices ignore the vendor class. If the fabric loses nothing, two tries show that.
        let may_ignore_the_class =
            request.header.class() == Class::VendorA && !self.agents[request.agent].has_answered;
        if may_ignore_the_class
            && self.stats.loss.lost == 0
            && self.limits.max_retries > Some(retries)
        {
            retries = retries.min(1);
        }
        if request.failed_tries > retries {
            if cause == Cause::Silent {
                self.agents[request.agent].note_silence(request.header.attribute_id());
            }
            self.finish(id, Err(cause));
        } else if cause == Cause::Busy {
            let backoff = self.limits.timeout / 16 * (1 << request.failed_tries.min(4));
            let key = self.timer_key(self.now.saturating_add(backoff));
            self.timers.insert(key, Timer::Retry(id));
        } else {
            self.window_of(id).ready.push_front(id);
        }
    }

    fn finish(&mut self, id: usize, outcome: Result<Reply, Cause>) {
        for late in std::mem::take(&mut self.requests[id].late_tries) {
            self.late.remove(&late.transaction);
        }
        let agent = &mut self.agents[self.requests[id].agent];
        match agent.waiting.pop_front() {
            // Queue it at the front, so that nodes finish one after another and not all at the end.
            Some(next) => self.window_of(id).ready.push_front(next),
            None => agent.admitted -= 1,
        }
        self.deliver(id, outcome);
    }

    fn deliver(&mut self, id: usize, outcome: Result<Reply, Cause>) {
        match std::mem::replace(&mut self.requests[id].waiter, Waiter::Finished(outcome)) {
            Waiter::Waiting(waker) => waker.wake(),
            Waiter::Finished(first) => self.requests[id].waiter = Waiter::Finished(first),
            Waiter::Abandoned => drop(self.requests.remove(id)),
        }
    }

    /// Fails every request, now and from now on, and ends every wait.
    pub(super) fn stop(&mut self) {
        self.stopped = true;
        self.in_flight.clear();
        self.deadlines.clear();
        self.responses.clear();
        self.smps.ready.clear();
        self.gmps.ready.clear();
        for id in self.requests.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.deliver(id, Err(Cause::Stopped));
        }
        self.listeners.drain(..).for_each(Waker::wake);
        for timer in std::mem::take(&mut self.timers).into_values() {
            if let Timer::Wake(waker) = timer {
                waker.wake();
            }
        }
    }

    fn window_of(&mut self, id: usize) -> &mut RequestWindow {
        if self.requests[id].is_smp() { &mut self.smps } else { &mut self.gmps }
    }
}

/// Returns `Ok` if the transport refused only this MAD, and `Err` if the transport has failed.
fn classify_send_error(error: io::Error) -> io::Result<Cause> {
    match error.kind() {
        kind @ (io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => {
            Ok(Cause::NotSent(kind))
        }
        _ => Err(error),
    }
}
