//! Running a daemon on each port, as ports come and go, until a signal ends them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ibscope_host::SrpInitiator;
use ibscope_srp::{Daemon, Event, Operator, Order, Rules};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Port, Search, Way, joined};
use crate::outcome::{Unreachable, tell, warn};
use crate::session::trace;

const LOCKS: &str = "/run";
const GLANCE: Duration = Duration::from_millis(100);
/// How often ports that have no daemon yet, or whose daemon has failed, are tried.
const NEW_PORTS: Duration = Duration::from_secs(5);

/// What hears one port's events.
pub(crate) type Listener<'a> = Box<dyn FnMut(Event<'_>) + 'a>;

pub(crate) struct Keeper<'a> {
    pub(crate) search: &'a Search,
    pub(crate) daemon: Daemon,
    /// Reads the rules anew.
    pub(crate) rules: &'a dyn Fn() -> Result<Rules>,
    pub(crate) listener: &'a (dyn Fn(&Port) -> Listener<'a> + Sync),
}

struct Worker<'scope> {
    orders: Sender<Order>,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

impl Keeper<'_> {
    /// Fails if it cannot start on any port that is up. Ports that are down are waited for.
    pub(crate) fn run(mut self) -> Result<()> {
        let mut signals =
            Signals::new([SIGHUP, SIGINT, SIGTERM]).context("cannot handle signals")?;
        trace::toggle_on_sigusr1(&self.search.access)?;
        let (search, listener, has_served) = (self.search, self.listener, &AtomicBool::new(false));
        let mut complaints = Complaints::default();
        // Leaving this drops the senders, which stops the workers, and waits for them.
        thread::scope(|scope| {
            let (mut workers, mut next_look) = (HashMap::new(), Instant::now());
            loop {
                for signal in signals.pending() {
                    match signal {
                        SIGHUP => self.reload(workers.values()),
                        _ => return Ok(()),
                    }
                }
                let is_content = !workers.is_empty() && (search.uses_one_port || !search.is_real());
                if !is_content && Instant::now() >= next_look {
                    next_look = Instant::now() + NEW_PORTS;
                    for way in self.ways(has_served.load(Ordering::Relaxed), &mut complaints)? {
                        workers.entry(way.name()).or_insert_with(|| {
                            let ((orders, inbox), daemon) = (mpsc::channel(), self.daemon.clone());
                            let serve =
                                move || serve(search, way, daemon, inbox, listener, has_served);
                            Worker { orders, thread: scope.spawn(serve) }
                        });
                    }
                }
                thread::sleep(GLANCE);
                let mut left = workers.len();
                for (name, worker) in workers.extract_if(|_, worker| worker.thread.is_finished()) {
                    left -= 1;
                    let may_recover = search.is_real() && has_served.load(Ordering::Relaxed);
                    match joined(worker.thread) {
                        end if left == 0 && !may_recover => return end,
                        Err(why) => complaints.make(name, format!("{why:#}")),
                        Ok(()) => {}
                    }
                }
            }
        })
    }

    /// The ports that are ready; an error if waiting will bring none.
    fn ways(&self, has_served: bool, complaints: &mut Complaints) -> Result<Vec<Way>> {
        self.search.ways().or_else(|why| {
            let (wanted, ports) =
                (self.search.wanted(), self.search.sysfs().ports().unwrap_or_default());
            let mut named = ports.iter().filter(|port| wanted.names(port));
            let may_come = named
                .any(|port| !port.is_up() && port.has(wanted.need.capability()) != Some(false));
            if !(self.search.is_real() && (has_served || may_come)) {
                return Err(why);
            }
            complaints.make(None, format!("waiting, since {why}"));
            Ok(Vec::new())
        })
    }

    fn reload<'a>(&mut self, workers: impl Iterator<Item = &'a Worker<'a>>) {
        match (self.rules)() {
            Ok(rules) => {
                workers.for_each(|worker| _ = worker.orders.send(Order::Reload(rules.clone())));
                self.daemon.policy.rules = rules;
                tell("reloaded the rules");
            }
            Err(why) => warn(format_args!("keeping the old rules: {why:#}")),
        }
    }
}

/// What was last said of each port, so that a lasting fault is told once.
#[derive(Default)]
struct Complaints(HashMap<Option<String>, String>);

impl Complaints {
    fn make(&mut self, port: Option<String>, complaint: String) {
        if self.0.get(&port) != Some(&complaint) {
            warn(&complaint);
            self.0.insert(port, complaint);
        }
    }
}

fn serve<'a>(
    search: &Search,
    way: Way,
    mut daemon: Daemon,
    inbox: Receiver<Order>,
    listener: &dyn Fn(&Port) -> Listener<'a>,
    has_served: &AtomicBool,
) -> Result<()> {
    let lock = |port| {
        SrpInitiator::lock(port, Path::new(LOCKS))
            .map_err(|why| Unreachable(format!("{port}: {why}")))
    };
    let _lock = way.local.as_ref().map(lock).transpose()?;
    let mut port = search.open(way)?;
    port.check_can_log_in(&daemon.policy)?;
    has_served.store(true, Ordering::Relaxed);
    (daemon.policy, daemon.place) = (port.fitted(&daemon.policy), search.place);
    let pace = search.access.sim.is_some().then(|| (port.now(), Instant::now()));
    let mut operator = Desk { inbox, pace, listener: listener(&port) };
    daemon.run(port.connection.engine(), port.logins.initiator(), &mut operator);
    port.connection.check().context(port.name)
}

struct Desk<'a> {
    inbox: Receiver<Order>,
    /// A simulated fabric's first moment, on its clock and on the real one, to which it is held.
    pace: Option<(Duration, Instant)>,
    listener: Listener<'a>,
}

impl Operator for Desk<'_> {
    fn order(&mut self, now: Duration) -> Option<Order> {
        if let Some((simulated, real)) = self.pace {
            thread::sleep(now.saturating_sub(simulated).saturating_sub(real.elapsed()));
        }
        match self.inbox.try_recv() {
            Ok(order) => Some(order),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Order::Stop),
        }
    }

    fn notify(&mut self, _now: Duration, event: Event<'_>) {
        (self.listener)(event);
    }
}
