//! Everything that is known of a fabric at one time.

mod baseline;
mod checkpoint;
mod id;
mod inventory;
pub(crate) mod label;
mod link;
mod membership;
mod node;
pub(crate) mod planes;
mod port;
mod read_error;
mod settings;

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::time::SystemTime;

pub use baseline::Baseline;
pub use checkpoint::Checkpoint;
use foldhash::HashMapExt;
use ibscope_wire::smp::{Destination, NodeKind, SmInfo};
use ibscope_wire::{Guid, Lid, Speed};
pub use id::{NodeId, PortId, PortKey};
pub use inventory::{Fan, Inventory, PowerSupply};
pub use link::Link;
pub use membership::{Membership, VirtualPort};
pub use node::Node;
pub use planes::{AggregatedLink, Planes};
pub(crate) use port::SOURCES;
pub use port::{Port, PortAttributes, PortDetails, PortName};
pub use read_error::ReadError;
use serde::Serialize;
pub use settings::{
    IpoibGroup, PortSettings, SwitchSettings, adaptive_words, bit_ranges, set_bits,
};

/// The most nodes in a snapshot: four times the LIDs of a subnet.
pub const MAX_NODES: usize = 200_000;

/// A port that advertises a subnet manager, and that subnet manager's answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubnetManager {
    /// The port.
    pub port: PortId,
    /// Its SMInfo, without the key.
    pub info: Option<SmInfo>,
    /// Why there is no SMInfo.
    pub unread: Option<ReadError>,
}

impl SubnetManager {
    /// The subnet manager at `port` that answered `info`.
    pub fn new(port: PortId, info: SmInfo) -> Self {
        Self { port, info: Some(info), unread: None }
    }
}

/// How many of each thing a fabric has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// Switches. The chips of a Q3400 are one switch.
    pub switches: usize,
    /// Channel adapters, the aggregation nodes inside switches included.
    pub adapters: usize,
    /// Routers.
    pub routers: usize,
    /// Links, each counted once. The planes of a cable are one link.
    pub links: usize,
}

/// A fabric's nodes, links and counters. What could not be read is marked with the reason.
///
/// Indexing panics if the [`NodeId`] or [`PortId`] is not from this snapshot.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// When the reading began. A topology file does not say.
    pub taken: Option<SystemTime>,
    /// The other tool whose dump this was imported from, as in `ibdiagnet 2.10.0`.
    pub dumped_by: Option<String>,
    /// The local port from which the fabric was seen.
    pub origin: Option<PortId>,
    /// The subnet managers, if they were looked for.
    pub managers: Option<Vec<SubnetManager>>,
    /// The ports whose counters were asked for, and a description of them.
    pub scope: crate::Scope,
    /// The MADs that were lost during the reading, if any were.
    pub loss: Option<crate::MadLoss>,
    /// With this, a later run can [verify](crate::survey::verify) the nodes and links.
    pub checkpoint: Option<Checkpoint>,
    /// The IPoIB broadcast group of each partition, if the SA was asked.
    pub ipoib_groups: Option<Vec<IpoibGroup>>,
    pub(crate) nodes: Vec<Node>,
}

impl Snapshot {
    /// Whether subnet managers were looked for, and none answered as the master.
    pub fn lacks_master(&self) -> bool {
        self.managers.as_ref().is_some_and(|managers| {
            let mut answers = managers.iter().filter_map(|manager| manager.info.as_ref());
            !answers.any(|info| info.state() == ibscope_wire::smp::SmState::Master)
        })
    }

    /// Every node.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (NodeId, &Node)> + Clone {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u32), node))
    }

    /// Every port of which anything is known.
    pub fn ports(&self) -> impl Iterator<Item = (PortId, &Port)> + Clone {
        self.nodes().flat_map(|(id, node)| {
            node.ports().iter().map(move |port| (id.port(port.number()), port))
        })
    }

    pub(crate) fn ports_mut(&mut self) -> impl Iterator<Item = &mut Port> {
        self.nodes.iter_mut().flat_map(|node| &mut node.ports)
    }

    /// Frees memory, and changes nothing else. Neighbouring ports of a switch mostly have equal
    /// attributes, and then need only one copy.
    pub fn compact(&mut self) {
        for ports in self.nodes.iter_mut().map(|node| &mut node.ports) {
            for index in 1..ports.len() {
                let (before, rest) = ports.split_at_mut(index);
                rest[0].share_attributes(&before[index - 1]);
            }
        }
    }

    /// What identifies `port` in other snapshots of this fabric.
    pub fn key_of(&self, port: PortId) -> PortKey {
        (self[port.node].guid, port.number)
    }

    /// Every link, once.
    pub fn links(&self) -> impl Iterator<Item = Link<'_>> {
        self.ports()
            .filter(|(id, port)| port.peer().is_some_and(|peer| *id <= peer))
            .filter_map(|(id, _)| self.link(id))
    }

    /// The link on `port`, if it has one.
    pub fn link(&self, port: PortId) -> Option<Link<'_>> {
        let peer = self.port(port)?.peer()?;
        Some(Link::new(self, [port.min(peer), port.max(peer)]))
    }

    /// The port, if anything is known of it.
    pub fn port(&self, id: PortId) -> Option<&Port> {
        self.nodes.get(id.node.index())?.port(id.number)
    }

    /// Adds a node, with no links yet.
    pub fn add(&mut self, mut node: Node) -> NodeId {
        node.ports.iter_mut().for_each(|port| port.peer = None);
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    /// Cables two ports together, unplugging whatever they had.
    pub fn connect(&mut self, a: PortId, b: PortId) {
        self.disconnect(a);
        self.disconnect(b);
        self[a].peer = Some(b);
        self[b].peer = Some(a);
    }

    /// Removes the link on `port`.
    pub fn disconnect(&mut self, port: PortId) {
        if let Some(peer) = self[port].peer.take() {
            self[peer].peer = None;
        }
    }

    /// The nodes, links, rates and LIDs alone, as a topology file would have them.
    #[must_use]
    pub fn into_topology(self) -> Self {
        self.topology()
    }

    /// Like [`into_topology`](Self::into_topology), without first copying the readings.
    #[must_use]
    pub fn topology(&self) -> Self {
        let nodes = self.nodes.iter().map(Node::topology).collect();
        Self { origin: self.origin, nodes, ..Self::default() }
    }

    /// Counts the nodes and links.
    pub fn summary(&self) -> Summary {
        self.summary_of(&crate::Scope::everything())
    }

    /// Counts the nodes and links in `scope`.
    pub fn summary_of(&self, scope: &crate::Scope) -> Summary {
        let count = |kind| scope.nodes(self).filter(|(_, node)| node.kind == kind).count();
        let planes = Planes::of(self);
        let switches = scope.nodes(self).filter(|(_, node)| node.is_switch());
        let switches: foldhash::HashSet<_> =
            switches.map(|(id, _)| planes.first_chip(id)).collect();
        Summary {
            switches: switches.len(),
            adapters: count(NodeKind::Adapter),
            routers: count(NodeKind::Router),
            links: planes.by_cable(self, scope.links(self).filter(|it| !it.joins_chips())).len(),
        }
    }

    /// The port that holds the LID and the agents for `port`: itself, or port 0 of a switch.
    pub fn agent_port(&self, port: PortId) -> PortId {
        if self[port.node].is_switch() { port.node.port(0) } else { port }
    }

    /// The LID at which `port` is reached, if it has one.
    pub fn lid(&self, port: PortId) -> Option<Lid> {
        self.port(self.agent_port(port))?.lid
    }

    /// How an SMP reaches `port`: by the route that discovery found, or else by LID.
    pub fn destination(&self, port: PortId) -> Option<Destination> {
        let node = &self[port.node];
        let enters_there = node.is_switch()
            || node.info.as_ref().is_some_and(|info| info.local_port() == port.number);
        let through_peer = || {
            let peer = self[port].peer.filter(|peer| self[peer.node].is_switch())?;
            self[peer.node].route.as_ref()?.then(peer.number)
        };
        let route = node.route.clone().filter(|_| enters_there).or_else(through_peer);
        route.map(Destination::Route).or_else(|| self.lid(port).map(Destination::Lid))
    }

    /// The speeds that are enabled on `port`, slowest first. The list is empty if they are unknown.
    pub fn enabled_speeds(&self, port: PortId) -> Vec<Speed> {
        let speeds = || {
            let valid = self.port(self.agent_port(port))?.info.as_ref()?.speed_capabilities();
            let port = self.port(port)?;
            Some(port.info.as_ref()?.enabled_speeds(valid, port.vendor_info.as_ref()))
        };
        speeds().unwrap_or_default()
    }

    /// Each set of ports that answer to one LID, with the lowest LID that they share.
    pub fn duplicate_lids(&self) -> Vec<(Lid, Vec<PortId>)> {
        let owners = self.ports().flat_map(|(id, port)| port.lids().map(move |lid| (lid, id)));
        let mut owners: Vec<_> = owners.collect();
        owners.sort_unstable();
        // The planes of a multi-plane port are one port, with one GUID and one LID.
        let identity = |&(_, port): &(Lid, PortId)| (port.node, self[port].guid);
        let mut shared: Vec<(Lid, Vec<PortId>)> = owners
            .chunk_by(|a, b| a.0 == b.0)
            .filter(|owners| {
                owners[1..].iter().any(|other| identity(other) != identity(&owners[0]))
            })
            .map(|owners| (owners[0].0, owners.iter().map(|&(_, port)| port).collect()))
            .collect();
        shared.dedup_by(|later, first| later.1 == first.1);
        shared
    }

    /// The name of `port` in output.
    pub fn name_of(&self, port: PortId) -> PortName {
        let node = &self[port.node];
        PortName {
            node_guid: node.guid,
            node: node.description.clone(),
            port: port.number,
            name: node.name(),
            chip: node.chip().filter(|_| !node.is_joined).map(|(_, number)| number),
            lid: self.lid(port),
            label: node.port_label(port.number).map(Into::into),
        }
    }

    /// The name of `port` without its chip. It stands for all planes of a switch's port.
    pub fn whole_name_of(&self, port: PortId) -> PortName {
        PortName { chip: None, ..self.name_of(port) }
    }

    /// Names nodes by the GUIDs in `names`, which may be node or port GUIDs.
    pub fn rename(&mut self, names: &HashMap<Guid, String>) {
        for node in &mut self.nodes {
            let alias = node.guids().find_map(|guid| names.get(&guid)).cloned();
            node.alias = alias.or(node.alias.take());
        }
        self.mark_shared_names();
    }

    /// Puts the nodes in their stable order: switches first, then by GUID.
    pub(crate) fn sort_nodes(&mut self) {
        let keys = self
            .nodes()
            .map(|(id, node)| (!node.is_switch(), node.guid, &node.description, &node.route, id));
        let mut order: Vec<_> = keys.collect();
        order.sort_unstable();
        let mut place = vec![NodeId(0); order.len()];
        for (new, (.., old)) in order.into_iter().enumerate() {
            place[old.index()] = NodeId(new as u32);
        }
        // Nodes are large, so each node is swapped directly into its final position.
        let mut destinations = place.clone();
        for at in 0..destinations.len() {
            while destinations[at].index() != at {
                let to = destinations[at].index();
                self.nodes.swap(at, to);
                destinations.swap(at, to);
            }
        }

        let peers = self
            .nodes
            .iter_mut()
            .flat_map(|node| &mut node.ports)
            .filter_map(|port| port.peer.as_mut());
        let managers = self.managers.iter_mut().flatten().map(|manager| &mut manager.port);
        for port in peers.chain(managers).chain(&mut self.origin) {
            port.node = place[port.node.index()];
        }
        self.mark_shared_names();
    }

    pub(crate) fn mark_shared_names(&mut self) {
        let mut first_users = foldhash::HashMap::with_capacity(self.nodes.len());
        let mut shared = vec![false; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            let first = *first_users.entry(node.short_name()).or_insert(index);
            if first != index {
                shared[first] = true;
                shared[index] = true;
            }
        }
        self.nodes.iter_mut().zip(shared).for_each(|(node, shared)| node.name_is_shared = shared);
        self.name_switches_of_chips();
    }
}

impl Index<NodeId> for Snapshot {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl IndexMut<NodeId> for Snapshot {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.index()]
    }
}

/// Indexing a port that the snapshot does not have gives an empty port.
impl Index<PortId> for Snapshot {
    type Output = Port;

    fn index(&self, id: PortId) -> &Port {
        static UNKNOWN: Port = Port::new(0);
        self[id.node].port(id.number).unwrap_or(&UNKNOWN)
    }
}

/// Mutably indexing a port that the snapshot does not have adds that port.
impl IndexMut<PortId> for Snapshot {
    fn index_mut(&mut self, id: PortId) -> &mut Port {
        self[id.node].port_mut(id.number)
    }
}
