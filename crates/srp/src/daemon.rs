//! Keeping one local port's targets connected, as they and the subnet change.

mod schedule;

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, join_all, select};
use ibscope_fabric::{Client, Engine};
use ibscope_wire::Gid;
use ibscope_wire::mad::{Class, Method};
use ibscope_wire::sa::{Notice, Trap};
use ibscope_wire::smp::PortCapabilities;
use schedule::{Schedule, Task};

use crate::connect::connect_one;
use crate::sa_client::SaClient;
use crate::scan::scan_if_storage;
use crate::{
    Attachment, Initiator, Link, LoginState, Outcome, Place, Policy, Problem, Rules, Scan, Target,
    scan, subscription,
};

/// How often the daemon asks its caller for commands.
const COMMAND_POLL_INTERVAL: Duration = Duration::from_millis(100);
const LINK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long the daemon waits for the SA to confirm the end of its subscriptions.
const UNSUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

/// The daemon's settings. By default it connects every target, and scans again every minute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Daemon {
    /// Which targets to connect, and how.
    pub policy: Policy,
    /// Which ports to scan.
    pub place: Place,
    /// The time between two full scans. A trap or a change of the link can start a scan sooner.
    pub rescan: Option<Duration>,
    /// The delay before a second scan of a target that a trap announces and that seems connected.
    /// The target may have restarted, and the kernel may not have removed the dead session yet.
    pub recheck: Option<Duration>,
}

impl Default for Daemon {
    fn default() -> Self {
        let rescan = Some(Duration::from_secs(60));
        let recheck = Some(Duration::from_secs(20));
        Self { policy: Policy::default(), place: Place::Subnet, rescan, recheck }
    }
}

/// The caller's side of a running daemon: it supplies commands and receives events.
pub trait Operator {
    /// The next command, if there is one. The daemon calls this ten times a second, except during a
    /// login.
    fn order(&mut self, now: Duration) -> Option<Order>;

    /// Receives an event from the daemon.
    fn notify(&mut self, now: Duration, event: Event<'_>);
}

/// A command to a running daemon.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Order {
    /// Use these rules from now on, and start a full scan.
    Reload(Rules),
    /// Unsubscribe and return.
    Stop,
}

/// An event in a running daemon. A lasting state is reported only once.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The local port is now in this state.
    Link(Link),
    /// The daemon has subscribed to traps.
    Subscribed,
    /// The daemon cannot receive traps, for this reason.
    NoTraps(&'a str),
    /// The subscriptions were ended.
    Unsubscribed,
    /// A scan finished, with this result.
    Scanned(&'a Scan),
    /// Something could not be read.
    Problem(&'a Problem),
    /// The outcome for one target. Each scan gives one for every target, except the targets that
    /// are waiting for a retry.
    Decided(&'a Target, &'a Outcome),
    /// A port that had targets has left the subnet. The kernel ends its sessions in time.
    Left(Gid),
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Link(Link { is_active: false, .. }) => f.write_str("not active; waiting"),
            Self::Link(Link { lid: Some(lid), manager: Some((manager, _)), .. }) => {
                write!(f, "active at LID {lid}, with the subnet manager at LID {manager}")
            }
            Self::Link(_) => f.write_str("active"),
            Self::Subscribed => f.write_str("subscribed to traps 64, 65 and 144"),
            Self::NoTraps(why) => write!(
                f,
                "cannot receive traps ({why}), so new targets are found only by the periodic scan"
            ),
            Self::Unsubscribed => f.write_str("unsubscribed"),
            Self::Scanned(scan) => write!(f, "targets seen: {}", scan.targets().len()),
            Self::Problem(problem) => problem.fmt(f),
            Self::Decided(target, outcome) => write!(f, "{target}: {outcome}"),
            Self::Left(gid) => write!(f, "the storage port {gid} has left the subnet"),
        }
    }
}

impl Daemon {
    /// Runs until `operator` stops it or the engine's transport fails. Its only Sets are those
    /// that subscribe and unsubscribe.
    pub fn run(
        self,
        engine: &mut Engine,
        initiator: &mut dyn Initiator,
        operator: &mut dyn Operator,
    ) {
        let listen_error = engine
            .listen(Class::Administration, &[Method::Report])
            .err()
            .map(|error| error.to_string());
        let pending = RefCell::new(PendingEvents {
            operator,
            schedule: Schedule::default(),
            rules: None,
            should_stop: false,
            storage_ports: HashSet::new(),
        });
        let mut worker = Worker {
            daemon: self,
            initiator,
            listen_error,
            link: None,
            subscription_result: None,
            may_be_subscribed: false,
            reported_problems: HashSet::new(),
        };
        // Run each step as a separate job. The engine stops asking a silent agent for the rest of a
        // job, and the next step must ask that agent again.
        while !pending.borrow().should_stop && engine.failure().is_none() {
            engine.run(async |client| {
                select(pin!(receive_events(client, &pending)), pin!(worker.step(client, &pending)))
                    .await;
            });
        }
        engine.run(async |client| {
            if worker.unsubscribe(client).await {
                pending.borrow_mut().operator.notify(client.now(), Event::Unsubscribed);
            }
        });
    }
}

/// The commands and traps that have arrived and are not handled yet. They can arrive during a scan.
struct PendingEvents<'a> {
    operator: &'a mut dyn Operator,
    schedule: Schedule,
    /// New rules that are not in force yet.
    rules: Option<Rules>,
    should_stop: bool,
    /// The ports on which storage has been seen.
    storage_ports: HashSet<Gid>,
}

impl PendingEvents<'_> {
    fn poll_commands(&mut self, now: Duration) {
        match self.operator.order(now) {
            Some(Order::Reload(rules)) => self.rules = Some(rules),
            Some(Order::Stop) => self.should_stop = true,
            None => {}
        }
    }

    /// Any host can send a notice, so its contents are not trusted. A notice only schedules a scan.
    fn handle_notice(&mut self, now: Duration, notice: &Notice) {
        match (notice.trap(), notice.gid(), notice.capabilities()) {
            (Trap::GidInService, Some(gid), _) => self.schedule.add_trap_port(Place::Gid(gid)),
            (Trap::GidOutOfService, Some(gid), _) if self.storage_ports.remove(&gid) => {
                self.operator.notify(now, Event::Left(gid))
            }
            (_, _, Some((lid, capabilities)))
                if lid.is_unicast() && capabilities.has(PortCapabilities::DEVICE_MANAGEMENT) =>
            {
                self.schedule.add_trap_port(Place::Lid(lid));
            }
            _ => {}
        }
    }
}

/// Receives SA reports and commands, until a stop command arrives or the transport fails.
async fn receive_events(client: &Client, pending: &RefCell<PendingEvents<'_>>) {
    while !pending.borrow().should_stop {
        match select(pin!(client.unsolicited()), pin!(client.sleep(COMMAND_POLL_INTERVAL))).await {
            Either::Left((None, _)) => return,
            Either::Left((Some(report), _)) => {
                subscription::acknowledge(client, report)
                    .inspect(|notice| pending.borrow_mut().handle_notice(client.now(), notice));
            }
            Either::Right(_) => {}
        }
        pending.borrow_mut().poll_commands(client.now());
    }
}

/// Scans for targets and logs in to them.
struct Worker<'a> {
    daemon: Daemon,
    initiator: &'a mut dyn Initiator,
    /// Why the transport delivers no reports.
    listen_error: Option<String>,
    link: Option<Link>,
    /// The result of the last attempt to subscribe.
    subscription_result: Option<Result<(), String>>,
    /// A subscription request was sent. The SA may have accepted it even if no reply arrived.
    may_be_subscribed: bool,
    /// The problems that have already been reported.
    reported_problems: HashSet<Problem>,
}

impl Worker<'_> {
    /// Runs the scan and the logins that are due. If none is due, waits a second.
    async fn step(&mut self, client: &Client, pending: &RefCell<PendingEvents<'_>>) {
        let began = client.now();
        let Some(task) = self.next_task(began, &mut pending.borrow_mut()) else {
            return client.sleep(LINK_CHECK_INTERVAL).await;
        };
        let local = self.initiator.attachment(began);
        let found = match (&task.ports, self.daemon.place) {
            (Some(places), Place::Subnet) => Scan::merge(
                join_all(places.iter().map(|&place| scan_if_storage(client, &local, place))).await,
            ),
            (Some(_), place) => scan(client, &local, place).await,
            (None, place) => {
                // Subscribe before every full scan. A subnet manager that restarts at the same LID
                // forgets its subscribers, and there is no way to detect that.
                self.subscribe(client, &local, pending).await;
                scan(client, &local, place).await
            }
        };
        self.report_scan(client.now(), &found, task.ports.is_none(), &mut pending.borrow_mut());
        let mut failed = self.connect(client, &found, &task, began, pending).await;
        failed.extend(
            found.problems.iter().filter(|problem| problem.may_pass).map(|problem| problem.place),
        );
        pending.borrow_mut().schedule.record_scan(began, client.now(), &failed);
    }

    fn next_task(&mut self, now: Duration, pending: &mut PendingEvents<'_>) -> Option<Task> {
        let link = self.initiator.link(now);
        if self.link.replace(link) != Some(link) {
            pending.operator.notify(now, Event::Link(link));
            pending.schedule.reset();
            self.subscription_result = None;
        }
        if let Some(rules) = pending.rules.take() {
            self.daemon.policy.rules = rules;
            pending.schedule.reset();
        }
        link.is_active.then(|| pending.schedule.take(now, self.daemon.rescan)).flatten()
    }

    async fn subscribe(
        &mut self,
        client: &Client,
        local: &Attachment,
        pending: &RefCell<PendingEvents<'_>>,
    ) {
        let outcome = match (&self.listen_error, SaClient::for_link(client, local.link)) {
            (_, None) => Err("there is no subnet administrator".to_owned()),
            (Some(why), _) => Err(why.clone()),
            (None, Some(sa_client)) => {
                self.may_be_subscribed = true;
                subscription::set(&sa_client, true)
                    .await
                    .map_err(|cause| format!("subscribing: {cause}"))
            }
        };
        if self.subscription_result.as_ref() != Some(&outcome) {
            let event =
                outcome.as_ref().map_or_else(|why| Event::NoTraps(why), |()| Event::Subscribed);
            pending.borrow_mut().operator.notify(client.now(), event);
            self.subscription_result = Some(outcome);
        }
    }

    async fn unsubscribe(&mut self, client: &Client) -> bool {
        let sa_client = SaClient::for_link(client, self.initiator.link(client.now()));
        let Some(sa_client) = sa_client.filter(|_| self.may_be_subscribed) else {
            return false;
        };
        let request = pin!(subscription::set(&sa_client, false));
        let timeout = pin!(client.sleep(UNSUBSCRIBE_TIMEOUT));
        matches!(select(request, timeout).await, Either::Left((Ok(()), _)))
    }

    fn report_scan(
        &mut self,
        now: Duration,
        found: &Scan,
        is_full_scan: bool,
        pending: &mut PendingEvents<'_>,
    ) {
        pending.operator.notify(now, Event::Scanned(found));
        for problem in
            found.problems.iter().filter(|problem| !self.reported_problems.contains(problem))
        {
            pending.operator.notify(now, Event::Problem(problem));
        }
        if is_full_scan {
            self.reported_problems.clear();
            pending.storage_ports.clear();
        }
        self.reported_problems.extend(found.problems.iter().cloned());
        pending.storage_ports.extend(found.units.iter().map(|unit| unit.gid));
    }

    /// Logs in to the targets that were found. Returns the ports at which a login failed.
    async fn connect(
        &mut self,
        client: &Client,
        found: &Scan,
        task: &Task,
        began: Duration,
        pending: &RefCell<PendingEvents<'_>>,
    ) -> HashSet<Place> {
        let policy = &self.daemon.policy;
        let mut failed = HashSet::new();
        let mut sessions = self.initiator.sessions();
        let sessions_before = sessions.clone();
        for target in found.targets().iter().filter(|target| policy.concerns(target)) {
            let place = Place::of(target.lid, target.gid);
            // New rules may deny this target. They start another scan, which will decide.
            if pending.borrow().rules.is_some()
                || (!task.is_triggered_by_trap
                    && pending.borrow().schedule.is_backing_off(place, began))
            {
                continue;
            }
            let outcome = connect_one(self.initiator, client.now(), policy, target, &mut sessions);
            pending.borrow_mut().operator.notify(client.now(), Event::Decided(target, &outcome));
            match outcome {
                Outcome::Refused(..) => _ = failed.insert(place),
                Outcome::Skipped(_)
                    if task.is_triggered_by_trap
                        && LoginState::of(target, &sessions_before) == LoginState::Connected =>
                {
                    self.daemon.recheck.inspect(|&delay| {
                        pending.borrow_mut().schedule.recheck(place, client.now() + delay)
                    });
                }
                _ => {}
            }
            if matches!(outcome, Outcome::LoggedIn(_) | Outcome::Refused(..)) {
                // A login blocks the thread, so handle reports and commands between two logins.
                client.sleep(Duration::from_millis(1)).await;
                pending.borrow_mut().poll_commands(client.now());
            }
            if pending.borrow().should_stop {
                break;
            }
        }
        failed
    }
}
