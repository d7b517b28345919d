//! The state of a simulated fabric, and how a MAD finds its way through it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ibscope_fabric::{Address, NodeId, Planes, PortId, Snapshot};
use ibscope_wire::mad::{Class, MadHeader};
use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::smp::{DirectedHeader, MlnxExtPortInfo, NodeInfo, PortInfo, PortState, SmInfo};
use ibscope_wire::{Key, Lid, Record, Route};

use crate::counters::Counters;
use crate::events::Event;
use crate::fec::{Fec, FecDefaults};
use crate::manager::Sweeps;
use crate::optics::Optics;
use crate::routing::{Routing, RoutingOptions};
use crate::scenario::Network;
use crate::storage::Storage;

/// When every simulated fabric was switched on: the start of 2026.
const POWER_ON: Duration = Duration::from_secs(1_767_225_600);

/// A simulated fabric: its nodes, their agents, and the faults injected into them.
pub struct Fabric {
    /// The cabling and the node names.
    pub(crate) topology: Snapshot,
    pub(crate) planes: Planes,
    pub(crate) answers_lid_routed_smps: bool,
    /// The only service level that carries packets other than SMPs, if not all do.
    pub(crate) service_level: Option<u8>,
    pub(crate) nodes: Vec<SimNode>,
    /// The far end of each cable whose link has gone down. Its modules are still plugged in.
    pub(crate) idle_cables: HashMap<PortId, PortId>,
    /// The ends of the idle cables that are broken, so that enabling a port does not help.
    pub(crate) broken: HashSet<PortId>,
    /// The port at which MADs enter.
    pub(crate) local: PortId,
    /// The port that answers at each LID.
    pub(crate) owners: HashMap<Lid, PortId>,
    /// The highest LID that the built-in subnet manager has routed.
    pub(crate) routed_top: Lid,
    /// Tables that a Set has replaced, by agent, attribute and modifier.
    pub(crate) written: HashMap<(PortId, u16, u32), Vec<u8>>,
    /// A scenario's fixed replies. The key is the node, whether the request is an SMP, and the
    /// attribute.
    pub(crate) fixed_replies: HashMap<(NodeId, bool, u16), Vec<u8>>,
    /// A scenario's fixed SA tables, by attribute.
    pub(crate) fixed_records: HashMap<u16, Vec<Vec<u8>>>,
    pub(crate) fec: FecDefaults,
    pub(crate) optics: Optics,
    pub(crate) routing: Option<Routing>,
    pub(crate) routing_options: RoutingOptions,
    /// Switches that refuse to show their forwarding tables.
    pub(crate) hidden_tables: HashSet<NodeId>,
    /// Nodes that refuse every Set of the subnet management class.
    pub(crate) read_only: HashSet<NodeId>,
    /// The pending events, each with its time since the start. The latest is first.
    pub(crate) events: Vec<(Duration, Event)>,
    pub(crate) network: Network,
    pub(crate) sweeps: Sweeps,
    pub(crate) storage: Storage,
    /// How long the fabric has run when the simulation starts.
    pub(crate) uptime: Duration,
    /// For each switch, the number of its connected component over active links. It is computed
    /// again after any link changes.
    components: Option<Vec<usize>>,
}

pub(crate) struct SimNode {
    pub(crate) info: NodeInfo,
    /// By number. An adapter's entry 0 is unused.
    pub(crate) ports: Vec<SimPort>,
    pub(crate) offered: PmaCapabilities,
    /// A switch's PortStateChange flag.
    pub(crate) state_change: bool,
    pub(crate) is_silent: bool,
    pub(crate) pma_is_silent: bool,
    /// The queue pair to which its PMA redirects.
    pub(crate) pma_qp: u32,
    /// The Q_Key of that queue pair, if it is not the usual one.
    pub(crate) pma_q_key: Option<u32>,
    /// How much longer than other agents its PMA takes to answer.
    pub(crate) pma_delay: Duration,
    pub(crate) vendor_key: Key,
}

#[derive(Default)]
pub(crate) struct SimPort {
    pub(crate) info: PortInfo,
    pub(crate) vendor_info: MlnxExtPortInfo,
    pub(crate) counters: Counters,
    pub(crate) manager: Option<Box<SmInfo>>,
    pub(crate) fec: Option<Box<Fec>>,
    /// Its link is up, but nothing that is sent to it arrives.
    pub(crate) drops_packets: bool,
    /// How fast its count of P_Key violations rises.
    pub(crate) violations_per_second: f64,
}

impl SimPort {
    pub(crate) fn fec(&self) -> Cow<'_, Fec> {
        self.fec.as_deref().map_or_else(Cow::default, Cow::Borrowed)
    }
}

impl Fabric {
    pub(crate) fn new(topology: Snapshot, nodes: Vec<SimNode>, local: PortId) -> Self {
        let has_planes = topology.ports().any(|(id, _)| topology.first_plane(id) != id);
        Self {
            planes: Planes::of(&topology),
            answers_lid_routed_smps: !has_planes,
            service_level: None,
            topology,
            nodes,
            idle_cables: HashMap::new(),
            broken: HashSet::new(),
            local,
            owners: HashMap::new(),
            routed_top: Lid::default(),
            written: HashMap::new(),
            fixed_replies: HashMap::new(),
            fixed_records: HashMap::new(),
            fec: FecDefaults::default(),
            routing: None,
            routing_options: RoutingOptions::default(),
            optics: Optics::default(),
            hidden_tables: HashSet::new(),
            read_only: HashSet::new(),
            events: Vec::new(),
            network: Network::default(),
            sweeps: Sweeps::default(),
            storage: Storage::default(),
            uptime: Duration::ZERO,
            components: None,
        }
    }

    /// The transport's time when the simulation starts.
    pub(crate) fn start(&self) -> Duration {
        POWER_ON + self.uptime
    }

    pub(crate) fn node_mut(&mut self, id: NodeId) -> &mut SimNode {
        &mut self.nodes[id.index()]
    }

    pub(crate) fn port(&self, id: PortId) -> &SimPort {
        &self.nodes[id.node.index()].ports[usize::from(id.number)]
    }

    pub(crate) fn port_mut(&mut self, id: PortId) -> &mut SimPort {
        &mut self.nodes[id.node.index()].ports[usize::from(id.number)]
    }

    pub(crate) fn edit(&mut self, id: PortId, change: impl FnOnce(PortInfo) -> PortInfo) {
        let info = &mut self.port_mut(id).info;
        *info = change(std::mem::take(info));
        self.components = None;
    }

    /// `port` and the other end of its cable, if it has one.
    pub(crate) fn both_ends(&self, port: PortId) -> impl Iterator<Item = PortId> + use<> {
        std::iter::once(port).chain(self.topology[port].peer().filter(|&peer| peer != port))
    }

    /// The ports that have a LID and agents of their own.
    pub(crate) fn agent_ports(&self) -> Vec<PortId> {
        let is_agent = |id: PortId| {
            if self.topology[id.node].is_switch() {
                id.number == 0
            } else {
                self.topology[id].peer().is_some() || id == self.local
            }
        };
        self.topology.ports().map(|(id, _)| id).filter(|&id| is_agent(id)).collect()
    }

    /// The port at which `mad` arrives, sent from `from` at `elapsed` after the start.
    pub(crate) fn route(
        &mut self,
        from: PortId,
        to: &Address,
        mad: &[u8],
        elapsed: Duration,
    ) -> Option<PortId> {
        self.apply_due_events(elapsed);
        let entry = match MadHeader::decode(mad).ok()?.class() {
            Class::DirectedSubnet => {
                // In a combined route, the directed part starts at the packet's destination LID.
                let from = if to.lid == Lid::PERMISSIVE { from } else { self.find(from, to.lid)? };
                self.follow(from, &DirectedHeader::decode(mad).ok()?.route()?)
            }
            Class::Subnet if !self.answers_lid_routed_smps => None,
            class if !class.is_smp() && self.service_level.is_some_and(|sl| sl != to.sl) => None,
            _ => self.find(from, to.lid),
        };
        entry.filter(|entry| !self.nodes[entry.node.index()].is_silent)
    }

    /// The port at which a directed route ends.
    fn follow(&self, from: PortId, route: &Route) -> Option<PortId> {
        route.ports().iter().enumerate().try_fold(from, |at, (hop, &exit)| {
            let forwards = self.topology[at.node].is_switch() || (hop == 0 && exit == at.number);
            let is_alive = !self.nodes[at.node.index()].is_silent;
            self.topology[at.node.port(exit)]
                .peer()
                .filter(|&peer| forwards && is_alive && !self.port(peer).drops_packets)
        })
    }

    /// The owner of `lid`, if active links lead there. The forwarding tables are not consulted.
    fn find(&mut self, from: PortId, lid: Lid) -> Option<PortId> {
        let from = self.topology.agent_port(from);
        let owner = *self.owners.get(&lid)?;
        if self.components.is_none() {
            self.components = Some(self.find_components());
        }
        let component = |agent: PortId| {
            let port = if agent.number == 0 { agent } else { self.active_peer(agent)? };
            Some(self.components.as_ref()?[port.node.index()])
                .filter(|_| self.topology[port.node].is_switch())
        };
        let is_joined = |from, owner| {
            owner == from
                || self.active_peer(from) == Some(owner)
                || component(from).is_some_and(|own| component(owner) == Some(own))
        };
        let senders = self.topology.planes_of(from);
        self.topology.planes_of(owner).find(|&to| senders.clone().any(|from| is_joined(from, to)))
    }

    fn active_peer(&self, port: PortId) -> Option<PortId> {
        self.topology[port].peer().filter(|&peer| {
            self.port(peer).info.state() == PortState::Active && !self.port(peer).drops_packets
        })
    }

    fn find_components(&self) -> Vec<usize> {
        let mut components = vec![usize::MAX; self.nodes.len()];
        for (first, _) in self.topology.nodes() {
            let mut frontier = vec![first];
            while let Some(id) = frontier.pop() {
                if self.topology[id].is_switch() && components[id.index()] == usize::MAX {
                    components[id.index()] = first.index();
                    frontier.extend(
                        self.topology[id].ports().iter().filter_map(|port| {
                            Some(self.active_peer(id.port(port.number()))?.node)
                        }),
                    );
                }
            }
        }
        components
    }
}
