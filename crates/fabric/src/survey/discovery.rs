//! Discovery by directed route, which needs no subnet manager.
//!
//! A cable is followed from one end only. That believes a switch's GUID, so whatever hints that
//! two switches share one starts a second pass, in which each cable is confirmed from both ends.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::time::UNIX_EPOCH;

use futures_util::future::{AbortHandle, LocalBoxFuture, OptionFuture, abortable, pending, select};
use futures_util::{FutureExt, join};
use ibscope_wire::smp::{Destination, NodeDescription, NodeInfo, NodeKind, PortInfo, SwitchInfo};
use ibscope_wire::{Guid, Route};

use super::counters::{self, Agent};
use super::ports::{self, Capabilities};
use super::{detours, gather, identity};
use crate::snapshot::MAX_NODES;
use crate::{Client, Error, Node, NodeId, PortId, Snapshot, Unread};

/// Finds every node, link and subnet manager. It fails only if the local node does not answer.
pub async fn discover(client: &Client) -> Result<Snapshot, Error> {
    run(client, false).await
}

/// Does what [`discover`] does, and reads the counters of each node as soon as it is found.
pub async fn discover_with_counters(client: &Client) -> Result<Snapshot, Error> {
    // Discovery does not wait for a manager that is gone.
    let before = Cell::new(None);
    let ask = pin!(async {
        before.set(identity::ask_manager(client).await);
        pending().await
    });
    let mut snapshot = select(ask, pin!(run(client, true))).await.factor_first().0?;
    counters::discard_ambiguous(&mut snapshot);
    if identity::master(&snapshot).is_some() {
        identity::drop_moved(client, &mut snapshot, before.take()).await;
    }
    Ok(snapshot)
}

/// Finds the node at `start` and what lies within `hops` cables of it. The snapshot's origin is
/// the port at which `start` ends. It fails only if that node does not answer.
pub async fn discover_around(client: &Client, start: &Route, hops: u8) -> Result<Snapshot, Error> {
    let taken = UNIX_EPOCH + client.now();
    let first: NodeInfo = client.smp_get(&Destination::Route(start.clone()), 0).await?;
    // The way on from a remote adapter is a step back, which shortens the route.
    let steps_back = first.kind() != NodeKind::Switch && !start.ports().is_empty();
    let longest_route =
        (start.ports().len() + usize::from(hops)).saturating_sub(2 * usize::from(steps_back));
    let walk = Walk { longest_route, ..Walk::new(client, false, false, HashMap::new()) };
    let origin = walk.start(&first, start).await;
    if let [before @ .., exit] = start.ports()
        && let Some(before) = Route::new(before).filter(|_| steps_back && hops > 0)
    {
        let arrived = async {
            let info: NodeInfo = client.smp_get(&Destination::Route(before.clone()), 0).await?;
            walk.arrive(origin, info.with_local_port(*exit), before).await
        };
        let unread = arrived.await.err();
        walk.snapshot.borrow_mut()[origin].peer_unread = unread;
    }
    let mut snapshot = walk.snapshot.into_inner();
    (snapshot.taken, snapshot.managers) = (Some(taken), None);
    snapshot.settle();
    Ok(snapshot)
}

async fn run(client: &Client, with_counters: bool) -> Result<Snapshot, Error> {
    let taken = UNIX_EPOCH + client.now();
    let local: NodeInfo = client.smp_get(&Destination::Route(Route::default()), 0).await?;
    let (recovered, walk) = (client.recovered(), |careful, detours| {
        Walk::new(client, with_counters, careful, detours).run(&local)
    });
    let (mut snapshot, contradicted) = walk(false, HashMap::new()).await;
    if contradicted {
        drop(snapshot);
        (snapshot, _) = walk(true, HashMap::new()).await;
    } else if client.recovered() > recovered
        && let Some(detours) = detours::around_gaps(&snapshot)
    {
        // Packets were lost on the way to nodes that work, so the gaps may be the route's fault.
        let (second, contradicted) = walk(false, detours).await;
        if !contradicted && detours::is_fuller(&second, &snapshot) {
            snapshot = second;
        }
    }
    snapshot.taken = Some(taken);
    snapshot.settle();
    snapshot.managers.iter_mut().for_each(|managers| managers.sort_by_key(|manager| manager.port));
    Ok(snapshot)
}

/// One pass over the fabric.
struct Walk<'a> {
    client: &'a Client,
    with_counters: bool,
    careful: bool,
    /// No cable is followed from a node whose route is this long.
    longest_route: usize,
    /// Routes to read switches by, in place of those that find them.
    detours: HashMap<Guid, Route>,
    snapshot: RefCell<Snapshot>,
    by_guid: RefCell<HashMap<Guid, Vec<NodeId>>>,
    /// Probes still queued, to withdraw if the cable is found from its other end first.
    probes: RefCell<HashMap<PortId, AbortHandle>>,
    contradicted: Cell<bool>,
}

impl<'a> Walk<'a> {
    fn new(
        client: &'a Client,
        with_counters: bool,
        careful: bool,
        detours: HashMap<Guid, Route>,
    ) -> Self {
        let snapshot = RefCell::new(Snapshot { managers: Some(Vec::new()), ..Snapshot::default() });
        let (by_guid, probes, contradicted) = Default::default();
        let longest_route = usize::MAX;
        Self {
            client,
            with_counters,
            careful,
            longest_route,
            detours,
            snapshot,
            by_guid,
            probes,
            contradicted,
        }
    }

    async fn start(&self, first: &NodeInfo, route: &Route) -> PortId {
        let origin = self.add(first, route.clone()).port(first.local_port());
        self.snapshot.borrow_mut().origin = Some(origin);
        self.visit(origin, first.clone(), route.clone(), true).await;
        origin
    }

    async fn run(self, local: &NodeInfo) -> (Snapshot, bool) {
        self.start(local, &Route::default()).await;
        let snapshot = self.snapshot.into_inner();
        let cabled_yet_down = snapshot.ports().any(|(id, port)| {
            let is_down = port.info.as_ref().is_some_and(|info| !info.is_up());
            port.peer().is_some() && is_down && snapshot[id.node].is_switch()
        });
        (snapshot, self.contradicted.get() || cabled_yet_down)
    }

    fn add(&self, info: &NodeInfo, route: Route) -> NodeId {
        let id = self.snapshot.borrow_mut().add(Node::found(info, route));
        self.by_guid.borrow_mut().entry(info.node_guid()).or_default().push(id);
        id
    }

    /// Reads a new node, or one more port of a known adapter, entered at `entry`.
    fn visit(
        &self,
        entry: PortId,
        info: NodeInfo,
        route: Route,
        is_new: bool,
    ) -> LocalBoxFuture<'_, ()> {
        async move {
            let at = Destination::Route(route.clone());
            let describe = OptionFuture::from(is_new.then(|| self.describe(entry.node, &at)));
            if info.kind() == NodeKind::Switch {
                join!(describe, Box::pin(self.visit_switch(entry, &info, &route, &at)));
            } else {
                join!(describe, self.visit_end_port(entry, &info, &route, &at));
            }
        }
        .boxed_local()
    }

    async fn describe(&self, node: NodeId, at: &Destination) {
        let answer = self.client.smp_get::<NodeDescription>(at, 0).await;
        let node = &mut self.snapshot.borrow_mut()[node];
        match answer {
            Ok(answer) => node.description = Some(answer.description()),
            Err(error) => node.unread = Some(error.into()),
        }
    }

    async fn visit_end_port(&self, port: PortId, node: &NodeInfo, route: &Route, at: &Destination) {
        self.snapshot.borrow_mut()[port].guid = Some(node.port_guid());
        let info = self.read_port(port, node, at, Capabilities::Own).await;
        // Only switches forward, so no adapter but the local one leads anywhere.
        let leads_on = route.ports().is_empty() && info.as_ref().is_some_and(PortInfo::is_up);
        let onward = OptionFuture::from(leads_on.then(|| Box::pin(self.follow(port, route))));
        join!(
            onward,
            self.read_manager(port, at, info.as_ref()),
            self.read_counters(port, vec![port.number])
        );
    }

    async fn visit_switch(&self, entry: PortId, node: &NodeInfo, route: &Route, at: &Destination) {
        let (id, port0) = (entry.node, entry.node.port(0));
        self.snapshot.borrow_mut()[port0].guid = Some(node.port_guid());
        let (info0, ()) = join!(
            self.read_port(port0, node, at, Capabilities::Own),
            self.read_switch_info(id, at)
        );
        let capabilities = Capabilities::OfSwitch(info0.as_ref());
        let mut up: Vec<u8> = gather((1..=node.port_count()).map(|number| async move {
            let info = self.read_port(id.port(number), node, at, capabilities).await;
            info.filter(PortInfo::is_up).map(|_| number)
        }))
        .await
        .into_iter()
        .flatten()
        .collect();
        up.sort_unstable();

        let explore = async {
            let followed = gather(up.iter().map(|&number| async move {
                (!self.follow(id.port(number), route).await).then_some(number)
            }));
            self.spot_check(entry, route, &followed.await.into_iter().flatten().collect()).await;
        };
        join!(
            explore,
            self.read_manager(port0, at, info0.as_ref()),
            self.read_counters(port0, up.clone())
        );
    }

    async fn read_switch_info(&self, node: NodeId, at: &Destination) {
        let answer = self.client.smp_get::<SwitchInfo>(at, 0).await;
        let node = &mut self.snapshot.borrow_mut()[node];
        match answer {
            Ok(info) => {
                (node.enhanced_port0, node.switch_info) = (Some(info.enhanced_port0()), Some(info))
            }
            Err(error) => node.unread = Some(error.into()),
        }
    }

    async fn read_port(
        &self,
        port: PortId,
        node: &NodeInfo,
        at: &Destination,
        capabilities: Capabilities<'_>,
    ) -> Option<PortInfo> {
        let status = ports::read_port(self.client, at, node, port.number, capabilities).await;
        let port = &mut self.snapshot.borrow_mut()[port];
        ports::record(port, status, matches!(capabilities, Capabilities::Own));
        port.info.clone()
    }

    async fn read_manager(&self, port: PortId, at: &Destination, info: Option<&PortInfo>) {
        let manager = ports::read_manager(self.client, at, port, info).await;
        self.snapshot.borrow_mut().managers.get_or_insert_default().extend(manager);
    }

    async fn read_counters(&self, agent: PortId, numbers: Vec<u8>) {
        if self.with_counters {
            let agent = Agent::new(&self.snapshot.borrow(), agent, numbers);
            let samples = Box::pin(agent.read(self.client)).await;
            counters::record(&mut self.snapshot.borrow_mut(), samples);
        }
    }

    /// Asks who is behind `port` of the node at `route`.
    async fn probe(&self, route: &Route, port: u8) -> Result<(NodeInfo, Route), Unread> {
        let route = route.then(port).ok_or(Unread::TooFar)?;
        let info: NodeInfo = self.client.smp_get(&Destination::Route(route.clone()), 0).await?;
        let entered_at_a_port = (1..=info.port_count()).contains(&info.local_port());
        entered_at_a_port.then_some((info, route)).ok_or(Unread::Malformed)
    }

    /// Follows the cable on `from`. Returns false if its other end had got here first.
    async fn follow(&self, from: PortId, route: &Route) -> bool {
        if route.ports().len() >= self.longest_route {
            return true;
        }
        if self.snapshot.borrow()[from].peer().is_some() {
            return false;
        }
        let (probe, handle) = abortable(self.probe(route, from.number));
        self.probes.borrow_mut().insert(from, handle);
        let Ok(answer) = probe.await else { return false };
        self.probes.borrow_mut().remove(&from);

        let arrived = match answer {
            Ok((info, route)) => Box::pin(self.arrive(from, info, route)).await,
            Err(why) => Err(why),
        };
        if let Err(why) = arrived {
            let port = &mut self.snapshot.borrow_mut()[from];
            port.peer_unread = port.peer().is_none().then_some(why);
        }
        true
    }

    /// Links `from` to the node that answered `info` at `route`, and visits what is new there.
    async fn arrive(&self, from: PortId, info: NodeInfo, route: Route) -> Result<(), Unread> {
        let known = self.recognise(from, &info, &route).await?;
        if known.is_none() && self.snapshot.borrow().nodes().len() >= MAX_NODES {
            return Err(Unread::TooFar);
        }
        let route = self.detours.get(&info.node_guid()).cloned().unwrap_or(route);
        let entry = known.unwrap_or_else(|| self.add(&info, route.clone())).port(info.local_port());
        {
            let mut snapshot = self.snapshot.borrow_mut();
            match (snapshot[from].peer(), snapshot[entry].peer()) {
                (None, None) => snapshot.connect(from, entry),
                (Some(peer), _) if peer == entry => return Ok(()),
                _ => {
                    self.contradicted.set(true);
                    return Err(Unread::Malformed);
                }
            }
            snapshot[entry].peer_unread = None;
        }
        if let Some(probe) = self.probes.borrow_mut().remove(&entry) {
            probe.abort();
        }
        if known.is_none() || info.kind() != NodeKind::Switch {
            self.visit(entry, info, route, known.is_none()).await;
        }
        Ok(())
    }

    /// Which known node answered `info`, if any. More may be added while one is being tested.
    async fn recognise(
        &self,
        from: PortId,
        info: &NodeInfo,
        route: &Route,
    ) -> Result<Option<NodeId>, Unread> {
        for index in 0.. {
            let candidate = self
                .by_guid
                .borrow()
                .get(&info.node_guid())
                .and_then(|ids| ids.get(index).copied());
            let Some(candidate) = candidate else { break };
            let entry = candidate.port(info.local_port());
            let (alike, peer) = {
                let snapshot = self.snapshot.borrow();
                let node = &snapshot[candidate];
                let shape = (node.kind, node.port_count, node.device_id);
                (
                    shape == (info.kind(), info.port_count(), Some(info.device_id())),
                    snapshot[entry].peer(),
                )
            };
            let is_same = match info.kind() {
                _ if !alike => false,
                NodeKind::Switch if candidate == from.node => {
                    Box::pin(self.is_looped_back(candidate, route)).await
                }
                NodeKind::Switch => {
                    !self.careful || Box::pin(self.leads_back(entry, from, route)).await?
                }
                _ => peer.is_none_or(|peer| peer == from),
            };
            if is_same {
                return Ok(Some(candidate));
            }
            if info.kind() == NodeKind::Switch {
                self.contradicted.set(true);
            }
        }
        Ok(None)
    }

    /// Whether the cable on `entry` ends at `from`, which has just reached its like by `route`.
    async fn leads_back(&self, entry: PortId, from: PortId, route: &Route) -> Result<bool, Unread> {
        let own_route = self.snapshot.borrow()[entry.node].route.clone().unwrap_or_default();
        if self.is_down(&own_route, entry.number).await {
            // That is no evidence of a twin unless the cable still works.
            self.client.smp_get::<NodeInfo>(&Destination::Route(route.clone()), 0).await?;
            return Ok(false);
        }
        Ok(!self.leads_elsewhere(&own_route, entry.number, from).await)
    }

    /// Whether `route`, which leaves `switch` and finds its GUID again, has come back to it. If
    /// so, the cable by which `switch` was first entered is there too.
    async fn is_looped_back(&self, switch: NodeId, route: &Route) -> bool {
        let known = {
            let snapshot = self.snapshot.borrow();
            let entry = snapshot[switch].info.as_ref().map(NodeInfo::local_port);
            entry.and_then(|number| Some((number, snapshot[switch.port(number)].peer()?)))
        };
        let Some((number, peer)) = known else { return true };
        !self.is_down(route, number).await && !self.leads_elsewhere(route, number, peer).await
    }

    /// Here and below, silence is evidence of nothing.
    async fn is_down(&self, route: &Route, port: u8) -> bool {
        let info =
            self.client.smp_get::<PortInfo>(&Destination::Route(route.clone()), port.into()).await;
        info.is_ok_and(|info| !info.is_up())
    }

    async fn leads_elsewhere(&self, route: &Route, port: u8, expected: PortId) -> bool {
        let answer = self.probe(route, port).await;
        let expected = (self.snapshot.borrow()[expected.node].guid, expected.number);
        answer.is_ok_and(|(info, _)| (info.node_guid(), info.local_port()) != expected)
    }

    /// Confirms the first and last of each run of ports that were only ever found from outside.
    /// A twin's cables could otherwise pass for ports that really lead to hosts.
    async fn spot_check(&self, entry: PortId, route: &Route, hearsay: &BTreeSet<u8>) {
        let is_edge = |number: u8| {
            !(hearsay.contains(&(number - 1)) && hearsay.contains(&number.saturating_add(1)))
        };
        let edges = hearsay
            .iter()
            .copied()
            .filter(|&number| !self.careful && number != entry.number && is_edge(number));
        gather(edges.map(|number| async move {
            let peer = self.snapshot.borrow()[entry.node.port(number)].peer();
            if let Some(peer) = peer
                && self.leads_elsewhere(route, number, peer).await
            {
                self.contradicted.set(true);
            }
        }))
        .await;
    }
}
