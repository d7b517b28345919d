//! One route, read from the live fabric hop by hop.
//!
//! Every node is queried by directed route, so the switches on a broken route still answer. If the
//! source is given by LID, it is first found by following the tables from the local port.

use std::collections::{HashMap, VecDeque};
use std::time::UNIX_EPOCH;

use futures_util::join;
use ibscope_wire::smp::{Destination, NodeDescription, NodeInfo, PortInfo, SwitchInfo};
use ibscope_wire::{Lid, Route};

use super::{End, Path, follow, multicast_lids, read_multicast, read_unicast, unicast_lids};
use crate::settings::read_virtual_ports;
use crate::survey::ports::{self, Capabilities};
use crate::{Client, Error, Node, NodeId, PortId, ReadError, Snapshot};

/// A route, and what was read to find it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// The nodes and links on the route, and on the way to its source. It has no counters, and a
    /// switch's table holds at most the one entry that was needed.
    pub snapshot: Snapshot,
    /// The route.
    pub path: Path,
}

/// Why a trace could not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// The local node does not answer.
    #[error(transparent)]
    Request(#[from] Error),
    /// The source cannot be reached from the local port.
    #[error("the source cannot be reached from the local port: {0}")]
    NoSource(String),
}

/// Follows the unicast route from `source` to `lid`, reading one table block at each switch.
pub async fn trace(client: &Client, source: &Destination, lid: Lid) -> Result<Trace, TraceError> {
    let (mut tracer, source) = Tracer::at(client, source).await?;
    let path = tracer.unicast(source, lid).await;
    Ok(tracer.finish(path))
}

/// Finds the way of a packet for the multicast LID `group` from `source` to the port that has the
/// LID `member`. If no copy gets there, the path has no exits and ends in [`End::NoEntry`] at the
/// source, or in [`End::Unknown`] if part of the group's tree could not be read.
pub async fn trace_multicast(
    client: &Client,
    source: &Destination,
    group: Lid,
    member: Lid,
) -> Result<Trace, TraceError> {
    let (mut tracer, source) = Tracer::at(client, source).await?;
    let (exits, end) = tracer.multicast(source, group, member).await;
    Ok(tracer.finish(Path { source, lid: group, exits, end }))
}

struct Tracer<'a> {
    client: &'a Client,
    snapshot: Snapshot,
}

impl<'a> Tracer<'a> {
    /// Finds `source`. Returns the tracer, and the port that answers at `source`.
    async fn at(client: &'a Client, source: &Destination) -> Result<(Self, PortId), TraceError> {
        let mut tracer = Self { client, snapshot: Snapshot::default() };
        tracer.snapshot.taken = Some(UNIX_EPOCH + client.now());
        let local = client.smp_get(&Destination::Route(Route::default()), 0).await?;
        let origin = tracer.enter(local, Route::default()).await;
        tracer.snapshot.origin = Some(origin);
        let found = match source {
            Destination::Route(route) => tracer.directed(origin, route).await,
            _ => match tracer.unicast(origin, source.lid()).await {
                Path { end: End::Arrived(port), .. } => Ok(port),
                path => Err(path.fault(&tracer.snapshot).unwrap_or_default()),
            },
        };
        let source = tracer.snapshot.agent_port(found.map_err(TraceError::NoSource)?);
        Ok((tracer, source))
    }

    fn finish(mut self, path: Path) -> Trace {
        self.snapshot.mark_shared_names();
        Trace { snapshot: self.snapshot, path }
    }

    async fn directed(&mut self, origin: PortId, route: &Route) -> Result<PortId, String> {
        let mut at = origin;
        for (hop, &number) in route.ports().iter().enumerate() {
            let node = &self.snapshot[at.node];
            let exit = at.node.port(number);
            let forwards = if node.is_switch() { number <= node.port_count } else { hop == 0 };
            if forwards {
                self.read_peer(exit).await;
            }
            at = self.snapshot[exit].peer().filter(|_| forwards).ok_or_else(|| {
                format!("route {route} finds no node behind {}", self.snapshot.name_of(exit))
            })?;
        }
        Ok(at)
    }

    /// Follows the route. Whenever a table entry or a peer is unknown, reads it and follows the
    /// route again.
    async fn unicast(&mut self, source: PortId, lid: Lid) -> Path {
        for node in &mut self.snapshot.nodes {
            node.routes = None;
            node.routes_unread = None;
        }
        loop {
            let path = follow(&self.snapshot, source, lid);
            match path.end {
                End::Unknown(port, None)
                    if port.number == 0 && self.snapshot[port.node].is_switch() =>
                {
                    self.read_entry(port.node, lid).await;
                }
                End::Unknown(port, None) => self.read_peer(port).await,
                // The LID may be that of a virtual port.
                End::Misdelivered(port) if !self.snapshot[port.node].is_switch() => {
                    read_virtual_ports(self.client, &mut self.snapshot).await;
                    return follow(&self.snapshot, source, lid);
                }
                _ => return path,
            }
        }
    }

    async fn read_entry(&mut self, switch: NodeId, lid: Lid) {
        let table = async {
            let (at, info) = self.switch(switch)?;
            let lids = lid..=lid.min(*unicast_lids(info).end());
            Ok::<_, ReadError>(read_unicast(self.client, &at, lids).await?)
        };
        let table = table.await;
        let node = &mut self.snapshot[switch];
        node.routes_unread = table.as_ref().err().copied();
        node.routes = table.ok();
    }

    /// Searches the group's tree breadth first.
    async fn multicast(&mut self, source: PortId, group: Lid, member: Lid) -> (Vec<PortId>, End) {
        // The exit by which each port was first reached.
        let mut reached = HashMap::from([(source, None)]);
        let mut queue = VecDeque::from([source]);
        let mut end = End::NoEntry(source.node);
        while let Some(at) = queue.pop_front() {
            if self.snapshot[at].lids().any(|own| own == member) {
                let before = |exit: &PortId| reached[&self.snapshot.agent_port(*exit)];
                let mut exits: Vec<_> = std::iter::successors(reached[&at], before).collect();
                exits.reverse();
                return (exits, End::Arrived(at));
            }
            let multicast_exits = if self.snapshot[at.node].is_switch() {
                self.multicast_exits(at.node, group).await
            } else {
                Ok(Vec::from_iter((at == source).then_some(at.number)))
            };
            let multicast_exits =
                multicast_exits.inspect_err(|&why| end = End::Unknown(at, Some(why)));
            for exit in
                multicast_exits.unwrap_or_default().into_iter().map(|number| at.node.port(number))
            {
                self.read_peer(exit).await;
                match self.snapshot.crossing(exit).map(|entry| self.snapshot.agent_port(entry)) {
                    Ok(next) if !reached.contains_key(&next) => {
                        reached.insert(next, Some(exit));
                        queue.push_back(next);
                    }
                    Err(unknown @ End::Unknown(..)) => end = unknown,
                    _ => {}
                }
            }
        }
        (Vec::new(), end)
    }

    /// The external ports to which `switch` copies packets for `group`.
    async fn multicast_exits(&self, switch: NodeId, group: Lid) -> Result<Vec<u8>, ReadError> {
        let (at, info) = self.switch(switch)?;
        let count = self.snapshot[switch].port_count;
        let lids = group..=group.min(*multicast_lids(info).end());
        let table = read_multicast(self.client, &at, count, lids).await?;
        Ok(table.ports(group).filter(|port| (1..=count).contains(port)).collect())
    }

    fn switch(&self, id: NodeId) -> Result<(Destination, &SwitchInfo), ReadError> {
        let node = &self.snapshot[id];
        let info = node.switch_info.as_ref().ok_or(node.unread.unwrap_or(ReadError::Malformed))?;
        Ok((Destination::Route(node.route.clone().unwrap_or_default()), info))
    }

    /// Reads what is behind `exit`. Afterwards the port has a peer, a state that is not up, or a
    /// read error.
    async fn read_peer(&mut self, exit: PortId) {
        if self.snapshot[exit].is_cabled() {
            return;
        }
        let route = self.snapshot[exit.node].route.clone().unwrap_or_default();
        if self.snapshot[exit].info.is_none() {
            self.read_port(exit, &route).await;
        }
        if self.snapshot[exit].info.as_ref().is_some_and(PortInfo::is_up) {
            match self.probe(&route, exit.number).await {
                Ok(entry) => self.snapshot.connect(exit, entry),
                Err(why) => self.snapshot[exit].peer_unread = Some(why),
            }
        } else if self.snapshot[exit].unread.is_none()
            && self.snapshot.crossing(exit) == Err(End::Unknown(exit, None))
        {
            // The port claims to be active, but its link is not up.
            self.snapshot[exit].unread = Some(ReadError::Malformed);
        }
    }

    async fn probe(&mut self, route: &Route, port: u8) -> Result<PortId, ReadError> {
        let (info, route) = ports::probe_peer(self.client, route, port).await?;
        Ok(self.enter(info, route).await)
    }

    /// Reads the node that answered `info` at `route`, unless it is known, and its entry port.
    async fn enter(&mut self, info: NodeInfo, route: Route) -> PortId {
        // If the entry port already has a cable, this is a different node with the same GUID.
        let known = self.snapshot.nodes().find(|(id, node)| {
            (node.guid, node.kind) == (info.node_guid(), info.kind())
                && self.snapshot[id.port(info.local_port())].peer().is_none()
        });
        let entry = match known {
            Some((id, _)) => id,
            None => self.add(&info, &route).await,
        }
        .port(info.local_port());
        let agent = self.snapshot.agent_port(entry);
        self.snapshot[agent].guid = Some(info.port_guid());
        for port in [agent, entry] {
            if self.snapshot[port].info.is_none() {
                self.read_port(port, &route).await;
            }
        }
        entry
    }

    async fn add(&mut self, info: &NodeInfo, route: &Route) -> NodeId {
        let mut node = Node::found(info, route.clone());
        let at = Destination::Route(route.clone());
        let switch_info = async {
            if node.is_switch() {
                self.client.smp_get::<SwitchInfo>(&at, 0).await.map(Some)
            } else {
                Ok(None)
            }
        };
        let (description, switch_info) =
            join!(self.client.smp_get::<NodeDescription>(&at, 0), switch_info);
        node.unread = switch_info
            .as_ref()
            .err()
            .or(description.as_ref().err())
            .map(|error| error.cause.into());
        node.description = description.ok().map(|answer| answer.description());
        node.switch_info = switch_info.unwrap_or_default();
        node.enhanced_port0 = node.switch_info.as_ref().map(SwitchInfo::enhanced_port0);
        self.snapshot.add(node)
    }

    async fn read_port(&mut self, port: PortId, route: &Route) {
        let agent = self.snapshot.agent_port(port);
        let at = Destination::Route(route.clone());
        let capabilities = if port == agent {
            Capabilities::Own
        } else {
            Capabilities::OfSwitch(self.snapshot[agent].info.as_ref())
        };
        let node = self.snapshot[port.node].info.clone().unwrap_or_default();
        let status = ports::read_port(self.client, &at, &node, port.number, capabilities).await;
        ports::record(&mut self.snapshot[port], status, port == agent);
    }
}
