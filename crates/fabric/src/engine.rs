//! The request engine. It handles request windows, deadlines, retries and the matching of replies,
//! and runs the `async` code that makes the requests.

mod addressing;
mod agent;
mod client;
mod directory;
mod error;
mod gather;
mod limits;
mod loss;
mod request;
mod scheduler;
mod slow_agents;
mod stats;
mod window;

use std::cell::{Cell, RefCell};
use std::io;

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

pub use client::Client;
pub use error::{Cause, Error};
pub(crate) use gather::{AGENTS_AT_ONCE, gather, gather_from_one};
use ibscope_wire::mad::{Class, Method};
use ibscope_wire::{Guid, Key};
pub use limits::Limits;
pub use loss::MadLoss;
pub use request::Reply;
use scheduler::Scheduler;
pub use stats::Stats;

use crate::{PortKeys, Transport};

/// The longest time that the engine blocks in its transport. It is also the time between calls to
/// the observer.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Deadlines are normally checked only when no message is waiting, so that a stalled process does
/// not time out requests whose replies have already arrived. They are also checked after this many
/// messages.
const MESSAGES_BETWEEN_DEADLINES: u32 = 4096;

type Observer = Box<dyn FnMut(&Stats) -> ControlFlow<()>>;

/// Runs many requests at once over one [`Transport`], on the calling thread.
pub struct Engine {
    transport: Box<dyn Transport>,
    client: Client,
    observer: Option<Observer>,
    observed_at: Duration,
    messages: u32,
    failure: Option<io::Error>,
}

impl Engine {
    /// An engine that keeps within `limits`.
    pub fn new(transport: impl Transport + 'static, limits: Limits) -> Self {
        let now = transport.now();
        let scheduler = RefCell::new(Scheduler::new(limits, now));

        let client = Client {
            scheduler,
            directory: RefCell::default(),
            pkey_index: None,
            addressing: RefCell::default(),
            avoids_vendor_attributes: Cell::new(false),
        };
        let transport = Box::new(transport);
        Self { transport, client, observer: None, observed_at: now, messages: 0, failure: None }
    }

    /// Puts `m_key` in every SMP, unless [`Self::set_port_keys`] gives the port's own key.
    #[must_use]
    pub fn with_m_key(mut self, m_key: Key) -> Self {
        self.client.directory.get_mut().m_key = m_key;
        self
    }

    /// From now on, sends each port its own M_Key and vendor key. `local` is the GUID of the local
    /// port, where every directed route starts.
    pub fn set_port_keys(&mut self, keys: PortKeys, local: Option<Guid>) {
        let directory = self.client.directory.get_mut();
        directory.set_keys(keys);
        directory.local_guid = local;
    }

    /// If `is_fixed`, no directed route or service level is looked up for a LID. A trace that lacks
    /// those requests needs this.
    #[must_use]
    pub fn with_fixed_addresses(mut self, is_fixed: bool) -> Self {
        self.client.addressing.get_mut().is_fixed = is_fixed;
        self
    }

    /// Uses this P_Key table entry for every request whose address does not name an entry.
    #[must_use]
    pub fn with_pkey_index(mut self, index: Option<u16>) -> Self {
        self.client.pkey_index = index;
        self
    }

    /// Calls `observer` about twenty times a second. If it returns `Break`, the engine stops.
    #[must_use]
    pub fn with_observer(
        mut self,
        observer: impl FnMut(&Stats) -> ControlFlow<()> + 'static,
    ) -> Self {
        self.observer = Some(Box::new(observer));
        self
    }

    /// Asks for unsolicited MADs of `class` with one of `methods`. [`Client::unsolicited`] returns
    /// them.
    pub fn listen(&mut self, class: Class, methods: &[Method]) -> io::Result<()> {
        self.transport.listen(class, methods)
    }

    /// What the engine has done so far.
    pub fn stats(&self) -> Stats {
        self.client.scheduler.borrow().stats.clone()
    }

    /// Why the engine has stopped, if it has. From then on every request fails at once with
    /// [`Cause::Stopped`], so a job still ends, with what it had read.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    /// Runs `job` to its end. It may await only what its [`Client`] returns.
    ///
    /// Agents that did not answer in an earlier job are asked again.
    pub fn run<T>(&mut self, job: impl AsyncFnOnce(&Client) -> T) -> T {
        let Self { transport, client, observer, observed_at, messages, failure } = self;
        let client = &*client;
        client.scheduler.borrow_mut().now = transport.now();
        client.addressing.borrow_mut().begin_job();
        let mut step = || {
            let mut scheduler = client.scheduler.borrow_mut();
            let outcome = Self::step(&mut scheduler, transport.as_mut(), messages).and_then(|()| {
                let Some(observer) =
                    observer.as_mut().filter(|_| scheduler.now >= *observed_at + POLL_INTERVAL)
                else {
                    return Ok(());
                };
                *observed_at = scheduler.now;
                observer(&scheduler.stats).continue_value().ok_or(io::ErrorKind::Interrupted.into())
            });
            if let Err(error) = outcome {
                failure.get_or_insert(error);
                scheduler.stop();
            }
        };

        let woken = Arc::new(WakeFlag(AtomicBool::new(true)));
        let waker = Waker::from(woken.clone());
        let output = {
            let mut job = pin!(job(client));
            loop {
                if !woken.0.swap(false, Ordering::Relaxed) {
                    step();
                } else if let Poll::Ready(output) =
                    job.as_mut().poll(&mut Context::from_waker(&waker))
                {
                    break output;
                }
            }
        };
        // Replies to abandoned requests may still come, and must find the transport open.
        while !client.scheduler.borrow().is_idle() {
            step();
        }
        client.scheduler.borrow_mut().end_job();
        output
    }

    fn step(
        scheduler: &mut Scheduler,
        transport: &mut dyn Transport,
        messages: &mut u32,
    ) -> io::Result<()> {
        scheduler.now = transport.now();
        let may_wait = scheduler.dispatch(transport)?;
        let until = if may_wait {
            scheduler.next_event().min(scheduler.now + POLL_INTERVAL)
        } else {
            scheduler.now
        };
        let received = transport.receive(until)?;
        scheduler.now = transport.now();
        *messages += 1;
        if received.is_none() || *messages >= MESSAGES_BETWEEN_DEADLINES {
            *messages = 0;
            scheduler.expire();
        }
        if let Some(received) = received {
            scheduler.on_received(received);
            scheduler.fire_timers();
            // Refill the window before the job handles the reply.
            scheduler.dispatch(transport)?;
        } else {
            scheduler.fire_timers();
        }
        Ok(())
    }
}

struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
