//! Deciding in each sweep whether the fabric must be discovered again.

use std::time::{Duration, UNIX_EPOCH};

use ibscope_fabric::{Baseline, Client, KeyFile, Scope, SlidingWindow, Snapshot, printable};
use ibscope_wire::smp::{Destination, NodeInfo, NodeKind, PortInfo, PortState, SmInfo, SmState};
use ibscope_wire::{Lid, Route};

use super::known_links::KnownLinks;
use super::schedule::Schedule;
use crate::collect::{Collection, Collector, FabricReader};
use crate::error::{Error, Result};
use crate::recorder;

/// After a discovery, the next one waits at least this many times as long as the discovery took.
const PAUSE_FACTOR: u32 = 4;

/// What a monitor remembers of a fabric between sweeps. Times are by the transport's clock.
pub(super) struct FabricState {
    schedule: Schedule,
    window: SlidingWindow,
    pub(super) known_links: KnownLinks,
    /// The ports whose counters are read: those in scope, and those that have lost their link.
    watched: Scope,
    local_port: Option<LocalPortState>,
    last_discovery: Option<Discovery>,
    /// Whether there are signs that the fabric has changed since the last discovery.
    is_outdated: bool,
    pub(super) next_sweep: Duration,
    pub(super) discoveries: u64,
    /// The registers that the last discovery could not read, in words.
    pub(super) register_gaps: Vec<String>,
}

#[derive(Clone, Copy)]
struct Discovery {
    began: Duration,
    ended: Duration,
    took: Duration,
}

/// What the local port says about the subnet.
#[derive(Clone, Copy, PartialEq)]
struct LocalPortState {
    state: PortState,
    lid: Lid,
    manager: Lid,
}

impl FabricState {
    pub(super) fn new(topology: Option<Snapshot>, schedule: Schedule) -> Self {
        Self {
            schedule,
            window: SlidingWindow::new(schedule.window),
            known_links: KnownLinks::starting_from(topology),
            watched: Scope::everything(),
            local_port: None,
            last_discovery: None,
            is_outdated: false,
            next_sweep: Duration::ZERO,
            discoveries: 0,
            register_gaps: Vec::new(),
        }
    }

    /// A connection whose transport has failed is closed, and the next sweep opens a new one.
    pub(super) fn sweep(&mut self, collector: &mut Collector, into: &mut Collection) -> Result<()> {
        let mut reader = collector.take_reader()?;
        into.source.clone_from(&reader.connection.description);
        let outcome = self.sweep_through(&mut reader, collector, into);
        if outcome.is_err() {
            self.last_discovery = None;
        }
        reader.connection.check()?;
        collector.reader = Some(reader);
        outcome
    }

    fn sweep_through(
        &mut self,
        reader: &mut FabricReader,
        collector: &Collector,
        into: &mut Collection,
    ) -> Result<()> {
        self.next_sweep = reader.connection.now() + self.schedule.interval;
        let earlier_loss = reader.connection.stats().loss;
        let key_advice = reader.connection.local_key_advice();
        let local_port = reader.connection.run("reading the local port", async |client| {
            read_local_port(client, &key_advice).await
        })?;
        into.has_port_keys = reader.connection.has_keys_from(KeyFile::MKeys);
        self.is_outdated |= reader.connection.run("asking the subnet manager", async |client| {
            into.snapshot.lacks_master() && is_master(client, local_port.manager).await
        });
        let is_as_before = self.local_port.replace(local_port) == Some(local_port);
        if is_as_before && !self.is_discovery_due(reader.connection.now()) {
            self.is_outdated |= reader.sweep(&mut into.snapshot, &self.watched);
        }
        if !is_as_before || self.is_discovery_due(reader.connection.now()) {
            self.discover(reader, collector, into)?;
        }
        reader.connection.check()?;
        into.snapshot.loss = reader.connection.stats().loss.since(&earlier_loss);
        let now = reader.connection.now();
        into.snapshot.compact();
        self.window.slide(&mut into.snapshot, now);
        if self.known_links.has_pending_replacements() {
            self.known_links.update(&into.snapshot, now, self.schedule.window);
        }
        into.known_links = Some(self.known_links.known().clone());
        Ok(())
    }

    /// When the nodes and links were read, and whether they still seem right. A discovery that has
    /// just been made is trusted, or a fabric that changes all the time would never be recorded.
    pub(super) fn discovery(&self, has_just_discovered: bool) -> Option<recorder::Discovery> {
        Some(recorder::Discovery {
            time: UNIX_EPOCH + self.last_discovery?.began,
            is_outdated: self.is_outdated && !has_just_discovered,
        })
    }

    /// Makes the next sweep start with a discovery.
    pub(super) fn discover_next(&mut self) {
        self.last_discovery = None;
    }

    fn is_discovery_due(&self, now: Duration) -> bool {
        self.last_discovery.is_none_or(|Discovery { ended, took, .. }| {
            let age = now.saturating_sub(ended);
            age >= self.schedule.rediscover || (self.is_outdated && age >= took * PAUSE_FACTOR)
        })
    }

    fn discover(
        &mut self,
        reader: &mut FabricReader,
        collector: &Collector,
        into: &mut Collection,
    ) -> Result<()> {
        let began = reader.connection.now();
        // Holding two whole fabrics at once would set the peak of memory.
        into.snapshot = Snapshot::default();
        into.known_links = None;
        let is_usable =
            |topology: &Snapshot| !topology.is_xdr() || reader.connection.lacks_follow_up;
        let mut snapshot = match collector.topology.clone().filter(is_usable) {
            Some(mut topology) => {
                reader.read_ports(&mut topology, &Scope::everything());
                topology
            }
            None => collector.renamed(reader.connection.discover_with_checkpoint()?),
        };
        reader.connection.check()?;
        let ended = reader.connection.now();
        self.known_links.update(&snapshot, ended, self.schedule.window);
        if let Some(hosts) = &collector.options.hosts {
            let (scope, missing) = hosts.scope(&snapshot, Some(self.known_links.known()));
            into.missing_hosts = missing.into_iter().map(|name| printable(name).into()).collect();
            snapshot.scope = scope;
        }
        self.watched = ports_to_watch(&snapshot, self.known_links.known());

        self.is_outdated =
            reader.first_sweep(&mut snapshot, &self.watched, self.known_links.known());
        self.register_gaps = collector.register_gaps(&snapshot, &self.watched);
        let down_ports = snapshot.ports().filter(|(_, port)| port.has_lost_a_link());
        self.watched = Scope::of(self.watched.ports(&snapshot).chain(down_ports.map(|(id, _)| id)));
        into.snapshot = snapshot;
        self.last_discovery = Some(Discovery { began, ended, took: ended - began });
        self.discoveries += 1;
        Ok(())
    }
}

/// The ports in scope, and the switch ports that have lost a link, which may come back.
fn ports_to_watch(snapshot: &Snapshot, known: &Snapshot) -> Scope {
    let baseline = Baseline::new(snapshot, Some(known));
    let ports_that_lost_a_link = (baseline.lost_links().flat_map(|link| link.ends()))
        .flat_map(|end| baseline.nodes_now(end.node).iter().map(move |node| node.port(end.number)))
        .filter(|&port| {
            snapshot[port.node].is_switch()
                && snapshot.port(port).is_some()
                && snapshot.scope.contains(port)
        });
    Scope::of(snapshot.scope.ports(snapshot).chain(ports_that_lost_a_link))
}

/// This is asked first. With the local port down, every other request would wait out its retries.
async fn read_local_port(client: &Client, key_advice: &str) -> Result<LocalPortState> {
    let here = &Destination::Route(Route::default());
    let silent = |error| Error::local_node_is_silent(error, key_advice);
    let node: NodeInfo = client.smp_get(here, 0).await.map_err(silent)?;
    let port = client.smp_get::<PortInfo>(here, node.local_port().into()).await;
    let port = port.map_err(silent)?;
    if node.kind() != NodeKind::Switch && !port.is_up() {
        let state = port.physical_state();
        return Err(Error::Unreachable(format!("the local port is down ({state})")));
    }
    Ok(LocalPortState { state: port.state(), lid: port.lid(), manager: port.sm_lid() })
}

/// A subnet manager that restarts in its old place changes nothing else that a sweep would see.
async fn is_master(client: &Client, lid: Lid) -> bool {
    lid.is_unicast()
        && (client.smp_get::<SmInfo>(&Destination::Lid(lid), 0).await)
            .is_ok_and(|info| info.state() == SmState::Master)
}
