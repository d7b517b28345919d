//! What a job sees of the engine: questions to await.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::task::{Poll, Waker};
use std::time::Duration;

use ibscope_wire::mad::{DATA_OFFSET, MadHeader, Method};
use ibscope_wire::pma::{self, PmaAttribute};
use ibscope_wire::smp::{self, Destination, SmpAttribute};
use ibscope_wire::{Key, Lid, Record};

use super::request::{Request, Waiter};
use super::scheduler::{Scheduler, Timer};
use super::{Cause, Error};
use crate::Address;

/// A MAD that has arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// Its sender.
    pub from: Address,
    /// Its bytes, headers included.
    pub mad: Vec<u8>,
}

/// Asks the fabric. Await many questions at once: the engine queues what its limits hold back.
/// A question that is dropped before its turn is never sent.
pub struct Client {
    pub(super) scheduler: RefCell<Scheduler>,
    pub(super) m_key: Key,
    pub(super) pkey_index: Option<u16>,
}

impl Client {
    /// The transport's time, since the Unix epoch.
    pub fn now(&self) -> Duration {
        self.scheduler.borrow().now
    }

    /// Reads a subnet management attribute.
    pub async fn smp_get<A: SmpAttribute>(
        &self,
        to: &Destination,
        modifier: u32,
    ) -> Result<A, Error> {
        let mad = smp::request(to, Method::Get, A::ID, modifier, self.m_key, &[]);
        let outcome = self.exchange_record(Address::smi(to.lid()), mad).await;
        outcome.map_err(|cause| Error {
            method: Method::Get,
            attribute: A::LAYOUT.name,
            destination: to.to_string(),
            cause,
        })
    }

    /// Reads a performance attribute of `port`, from the agent at `lid`.
    pub async fn pma_get<A: PmaAttribute>(&self, lid: Lid, port: u8) -> Result<A, Error> {
        let mut selection = [0; 2];
        pma::PORT_SELECT.set(&mut selection, port.into());
        self.pma(Method::Get, lid, &selection).await
    }

    /// Writes a performance attribute. For counters, that clears those selected.
    pub async fn pma_set<A: PmaAttribute>(&self, lid: Lid, attribute: &A) -> Result<A, Error> {
        self.pma(Method::Set, lid, attribute.as_bytes()).await
    }

    async fn pma<A: PmaAttribute>(
        &self,
        method: Method,
        lid: Lid,
        data: &[u8],
    ) -> Result<A, Error> {
        let outcome =
            self.exchange_record(Address::gsi(lid), pma::request(method, A::ID, data)).await;
        outcome.map_err(|cause| Error {
            method,
            attribute: A::LAYOUT.name,
            destination: format!("LID {lid}"),
            cause,
        })
    }

    async fn exchange_record<A: Record>(&self, to: Address, mad: Vec<u8>) -> Result<A, Cause> {
        let reply = self.request(to, mad, DATA_OFFSET + A::LAYOUT.size, None).await?;
        A::decode(&reply.mad[DATA_OFFSET..]).map_err(|_| Cause::Malformed)
    }

    /// Sends a request of any class, and returns its reply if the status is good.
    pub async fn exchange(&self, to: Address, mad: Vec<u8>) -> Result<Reply, Cause> {
        self.request(to, mad, MadHeader::LAYOUT.size, None).await
    }

    /// `timeout` can only lengthen the engine's own.
    pub(crate) async fn request(
        &self,
        mut address: Address,
        mad: Vec<u8>,
        min_reply: usize,
        timeout: Option<Duration>,
    ) -> Result<Reply, Cause> {
        let header =
            MadHeader::decode(&mad).map_err(|_| Cause::NotSent(io::ErrorKind::InvalidInput))?;
        address.pkey_index = address.pkey_index.or(self.pkey_index);
        let waiter = Waiter::Waiting(Waker::noop().clone());
        let request = Request {
            address,
            header,
            mad,
            min_reply,
            timeout,
            agent: 0,
            failed_tries: 0,
            redirects: 0,
            waiter,
        };
        let id = self.scheduler.borrow_mut().submit(request)?;
        let unserved = OnDrop(Some(|| self.scheduler.borrow_mut().abandon(id)));
        let outcome =
            poll_fn(|context| self.scheduler.borrow_mut().poll(id, context.waker())).await;
        unserved.defuse();
        outcome
    }

    /// Waits for `duration`, or until the engine stops.
    pub async fn sleep(&self, duration: Duration) {
        let end = self.now().saturating_add(duration);
        let key = self.scheduler.borrow_mut().timer_key(end);
        let _cancel = OnDrop(Some(|| drop(self.scheduler.borrow_mut().timers.remove(&key))));
        poll_fn(|context| {
            let mut scheduler = self.scheduler.borrow_mut();
            if scheduler.stopped || scheduler.now >= end {
                return Poll::Ready(());
            }
            scheduler.timers.insert(key, Timer::Wake(context.waker().clone()));
            Poll::Pending
        })
        .await;
    }

    /// The next MAD that is no reply, or `None` once the engine has stopped.
    /// See [`Engine::listen`](super::Engine::listen).
    pub async fn unsolicited(&self) -> Option<Reply> {
        poll_fn(|context| {
            let mut scheduler = self.scheduler.borrow_mut();
            if scheduler.stopped || !scheduler.unsolicited.is_empty() {
                return Poll::Ready(scheduler.unsolicited.pop_front());
            }
            if !scheduler.listeners.iter().any(|known| known.will_wake(context.waker())) {
                scheduler.listeners.push(context.waker().clone());
            }
            Poll::Pending
        })
        .await
    }

    /// Sends `mad` once, as it is, and awaits nothing: the answer to an unsolicited MAD.
    pub fn respond(&self, to: Address, mad: Vec<u8>) {
        let mut scheduler = self.scheduler.borrow_mut();
        if !scheduler.stopped {
            scheduler.responses.push_back((to, mad));
        }
    }
}

struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> OnDrop<F> {
    fn defuse(mut self) {
        self.0 = None;
    }
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
