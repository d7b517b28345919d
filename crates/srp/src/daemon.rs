//! Keeping one local port's targets connected, as they and the subnet change.

mod agenda;

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::pin::pin;
use std::time::Duration;

use agenda::{Agenda, Task};
use futures_util::future::{Either, join_all, select};
use ibscope_fabric::{Client, Engine};
use ibscope_wire::Gid;
use ibscope_wire::mad::{Class, Method};
use ibscope_wire::sa::{Notice, Trap};
use ibscope_wire::smp::PortCapabilities;

use crate::connect::connect_one;
use crate::paths::Administrator;
use crate::scan::scan_if_storage;
use crate::{
    Attachment, Initiator, Link, Outcome, Place, Policy, Problem, Rules, Scan, Standing, Target,
    scan, subscription,
};

/// How often orders are taken.
const BEAT: Duration = Duration::from_millis(100);
const LINK_CHECK: Duration = Duration::from_secs(1);
/// How long a silent subnet administrator may hold up the stop.
const FAREWELL: Duration = Duration::from_secs(2);

/// What a daemon does. By default it connects everything, and looks again every minute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Daemon {
    /// Which targets to connect, and how.
    pub policy: Policy,
    /// Where to look.
    pub place: Place,
    /// The time between two looks at all of it, if no trap or change comes first.
    pub rescan: Option<Duration>,
    /// When to look again at a target that a trap announces and that seems connected: the session
    /// may be a dead one from before its restart, which the kernel has yet to remove.
    pub recheck: Option<Duration>,
}

impl Default for Daemon {
    fn default() -> Self {
        let [rescan, recheck] = [60, 20].map(|seconds| Some(Duration::from_secs(seconds)));
        Self { policy: Policy::default(), place: Place::Subnet, rescan, recheck }
    }
}

/// Whoever runs a daemon.
pub trait Operator {
    /// Anything that the daemon should do. It asks ten times a second, but not during a login.
    fn order(&mut self, now: Duration) -> Option<Order>;

    /// Hears what has happened.
    fn notify(&mut self, now: Duration, event: Event<'_>);
}

/// What an operator can ask for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Order {
    /// Use these rules from now on, and look at everything again.
    Reload(Rules),
    /// Unsubscribe and return.
    Stop,
}

/// What happens in a daemon. A state that lasts is told once.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The local port is now in this state.
    Link(Link),
    /// Traps will come.
    Subscribed,
    /// Traps will not come, for this reason.
    NoTraps(&'a str),
    /// The subscriptions were ended.
    Unsubscribed,
    /// This was read. Each look gives one.
    Scanned(&'a Scan),
    /// This could not be read.
    Problem(&'a Problem),
    /// This was done about a target. Each look gives one for every target that is not held back.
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
                "cannot receive traps ({why}), so new targets are found only by the timer"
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
        let deaf = engine
            .listen(Class::Administration, &[Method::Report])
            .err()
            .map(|error| error.to_string());
        let desk = RefCell::new(Desk {
            operator,
            agenda: Agenda::default(),
            rules: None,
            stops: false,
            storage: HashSet::new(),
        });
        let mut state = State {
            daemon: self,
            initiator,
            deaf,
            link: None,
            traps: None,
            may_be_subscribed: false,
            told: HashSet::new(),
        };
        // Each turn is a job of its own, because the engine gives up on a silent agent for a job.
        while !desk.borrow().stops && engine.failure().is_none() {
            engine.run(async |client| {
                select(pin!(attend(client, &desk)), pin!(state.turn(client, &desk))).await;
            });
        }
        engine.run(async |client| {
            if state.unsubscribe(client).await {
                desk.borrow_mut().operator.notify(client.now(), Event::Unsubscribed);
            }
        });
    }
}

/// What comes in from outside, even in the middle of a look.
struct Desk<'a> {
    operator: &'a mut dyn Operator,
    agenda: Agenda,
    /// New rules that are not in force yet.
    rules: Option<Rules>,
    stops: bool,
    /// The ports on which storage has been seen.
    storage: HashSet<Gid>,
}

impl Desk<'_> {
    fn take_orders(&mut self, now: Duration) {
        match self.operator.order(now) {
            Some(Order::Reload(rules)) => self.rules = Some(rules),
            Some(Order::Stop) => self.stops = true,
            None => {}
        }
    }

    /// Anyone can send a notice, so it only says where to look.
    fn note(&mut self, now: Duration, notice: &Notice) {
        match (notice.trap(), notice.gid(), notice.capabilities()) {
            (Trap::GidInService, Some(gid), _) => self.agenda.hint(Place::Gid(gid)),
            (Trap::GidOutOfService, Some(gid), _) if self.storage.remove(&gid) => {
                self.operator.notify(now, Event::Left(gid))
            }
            (_, _, Some((lid, has)))
                if lid.is_unicast() && has.has(PortCapabilities::DEVICE_MANAGEMENT) =>
            {
                self.agenda.hint(Place::Lid(lid));
            }
            _ => {}
        }
    }
}

/// Takes reports and orders until one of them, or the engine, says stop.
async fn attend(client: &Client, desk: &RefCell<Desk<'_>>) {
    while !desk.borrow().stops {
        match select(pin!(client.unsolicited()), pin!(client.sleep(BEAT))).await {
            Either::Left((None, _)) => return,
            Either::Left((Some(report), _)) => {
                subscription::acknowledge(client, report)
                    .inspect(|notice| desk.borrow_mut().note(client.now(), notice));
            }
            Either::Right(_) => {}
        }
        desk.borrow_mut().take_orders(client.now());
    }
}

struct State<'a> {
    daemon: Daemon,
    initiator: &'a mut dyn Initiator,
    /// Why the transport delivers no reports.
    deaf: Option<String>,
    link: Option<Link>,
    /// How subscribing last went.
    traps: Option<Result<(), String>>,
    /// A request has been sent, which may have arrived even if its answer has not.
    may_be_subscribed: bool,
    /// The problems that the operator knows of.
    told: HashSet<Problem>,
}

impl State<'_> {
    /// Does what is due, or else waits a second.
    async fn turn(&mut self, client: &Client, desk: &RefCell<Desk<'_>>) {
        let began = client.now();
        let Some(task) = self.next_task(began, &mut desk.borrow_mut()) else {
            return client.sleep(LINK_CHECK).await;
        };
        let local = self.initiator.attachment(began);
        let found = match (&task.ports, self.daemon.place) {
            (Some(places), Place::Subnet) => Scan::joined(
                join_all(places.iter().map(|&place| scan_if_storage(client, &local, place))).await,
            ),
            (Some(_), place) => scan(client, &local, place).await,
            (None, place) => {
                // A manager that restarts at the same LID forgets its subscribers, and nothing shows it.
                self.subscribe(client, &local, desk).await;
                scan(client, &local, place).await
            }
        };
        self.tell(client.now(), &found, task.ports.is_none(), &mut desk.borrow_mut());
        let mut failed = self.connect(client, &found, &task, began, desk).await;
        failed.extend(
            found.problems.iter().filter(|problem| problem.may_pass).map(|problem| problem.place),
        );
        desk.borrow_mut().agenda.settle(began, client.now(), &failed);
    }

    fn next_task(&mut self, now: Duration, desk: &mut Desk<'_>) -> Option<Task> {
        let link = self.initiator.link(now);
        if self.link.replace(link) != Some(link) {
            desk.operator.notify(now, Event::Link(link));
            desk.agenda.start_over();
            self.traps = None;
        }
        if let Some(rules) = desk.rules.take() {
            self.daemon.policy.rules = rules;
            desk.agenda.start_over();
        }
        link.is_active.then(|| desk.agenda.take(now, self.daemon.rescan)).flatten()
    }

    async fn subscribe(&mut self, client: &Client, local: &Attachment, desk: &RefCell<Desk<'_>>) {
        let outcome = match (&self.deaf, Administrator::of(client, local.link)) {
            (_, None) => Err("there is no subnet administrator".to_owned()),
            (Some(why), _) => Err(why.clone()),
            (None, Some(administrator)) => {
                self.may_be_subscribed = true;
                subscription::set(&administrator, true)
                    .await
                    .map_err(|cause| format!("subscribing: {cause}"))
            }
        };
        if self.traps.as_ref() != Some(&outcome) {
            let event =
                outcome.as_ref().map_or_else(|why| Event::NoTraps(why), |()| Event::Subscribed);
            desk.borrow_mut().operator.notify(client.now(), event);
            self.traps = Some(outcome);
        }
    }

    async fn unsubscribe(&mut self, client: &Client) -> bool {
        let administrator = Administrator::of(client, self.initiator.link(client.now()));
        let Some(administrator) = administrator.filter(|_| self.may_be_subscribed) else {
            return false;
        };
        let (request, patience) =
            (pin!(subscription::set(&administrator, false)), pin!(client.sleep(FAREWELL)));
        matches!(select(request, patience).await, Either::Left((Ok(()), _)))
    }

    fn tell(&mut self, now: Duration, found: &Scan, is_whole: bool, desk: &mut Desk<'_>) {
        desk.operator.notify(now, Event::Scanned(found));
        for problem in found.problems.iter().filter(|problem| !self.told.contains(problem)) {
            desk.operator.notify(now, Event::Problem(problem));
        }
        if is_whole {
            self.told.clear();
            desk.storage.clear();
        }
        self.told.extend(found.problems.iter().cloned());
        desk.storage.extend(found.units.iter().map(|unit| unit.gid));
    }

    /// Returns the places at which a login failed.
    async fn connect(
        &mut self,
        client: &Client,
        found: &Scan,
        task: &Task,
        began: Duration,
        desk: &RefCell<Desk<'_>>,
    ) -> HashSet<Place> {
        let (policy, mut failed) = (&self.daemon.policy, HashSet::new());
        let mut sessions = self.initiator.sessions();
        let known = sessions.clone();
        for target in found.targets().iter().filter(|target| policy.concerns(target)) {
            let place = Place::of(target.lid, target.gid);
            // Rules that have just come may deny it, and the look that they start will decide.
            if desk.borrow().rules.is_some()
                || (!task.is_news && desk.borrow().agenda.holds_back(place, began))
            {
                continue;
            }
            let outcome = connect_one(self.initiator, client.now(), policy, target, &mut sessions);
            desk.borrow_mut().operator.notify(client.now(), Event::Decided(target, &outcome));
            match outcome {
                Outcome::Refused(..) => _ = failed.insert(place),
                Outcome::Skipped(_)
                    if task.is_news && Standing::of(target, &known) == Standing::Connected =>
                {
                    self.daemon.recheck.inspect(|&delay| {
                        desk.borrow_mut().agenda.recheck(place, client.now() + delay)
                    });
                }
                _ => {}
            }
            if matches!(outcome, Outcome::LoggedIn(_) | Outcome::Refused(..)) {
                // A login blocks, so reports and orders get their turn between two.
                client.sleep(Duration::from_millis(1)).await;
                desk.borrow_mut().take_orders(client.now());
            }
            if desk.borrow().stops {
                break;
            }
        }
        failed
    }
}
