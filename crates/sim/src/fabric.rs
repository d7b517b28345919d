//! The state of a simulated fabric, and how a MAD finds its way through it.

use std::collections::HashMap;
use std::time::Duration;

use ibscope_fabric::{Address, NodeId, PortId, Snapshot};
use ibscope_wire::mad::{Class, MadHeader};
use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::smp::{
    DirectedHeader, MlnxExtPortInfo, NodeInfo, PhysicalState, PortInfo, PortState, SmInfo,
};
use ibscope_wire::{Lid, Record, Route};

use crate::agent;
use crate::counters::Counters;
use crate::routing::Routing;
use crate::scenario::Network;

/// A simulated fabric: its nodes, their agents, and the faults planted in them.
pub struct Fabric {
    /// Who is cabled to whom, and what they are called.
    pub(crate) topology: Snapshot,
    pub(crate) nodes: Vec<SimNode>,
    /// The port at which MADs enter.
    pub(crate) local: PortId,
    /// Who answers at each LID.
    pub(crate) owners: HashMap<Lid, PortId>,
    pub(crate) top_lid: Lid,
    pub(crate) routing: Option<Routing>,
    /// Cables that are pulled at a time since the start, latest first.
    pub(crate) unplugs: Vec<(Duration, PortId)>,
    pub(crate) network: Network,
    /// How long the fabric has run when the simulation starts.
    pub(crate) uptime: Duration,
    /// Which nodes LID-routed packets reach; worked out again after any change of a link.
    reachable: Option<Vec<bool>>,
}

pub(crate) struct SimNode {
    pub(crate) info: NodeInfo,
    /// By number. An adapter's entry 0 is unused.
    pub(crate) ports: Vec<SimPort>,
    pub(crate) offered: PmaCapabilities,
    pub(crate) is_silent: bool,
    pub(crate) pma_is_silent: bool,
    /// The queue pair to which its PMA redirects.
    pub(crate) pma_qp: u32,
}

#[derive(Default)]
pub(crate) struct SimPort {
    pub(crate) info: PortInfo,
    pub(crate) vendor_info: MlnxExtPortInfo,
    pub(crate) counters: Counters,
    pub(crate) manager: Option<SmInfo>,
}

/// An agent's answer, and whose it is.
pub(crate) struct Answer {
    pub(crate) node: NodeId,
    pub(crate) mad: Vec<u8>,
}

impl Fabric {
    pub(crate) fn new(topology: Snapshot, nodes: Vec<SimNode>, local: PortId) -> Self {
        let (owners, top_lid, unplugs, network) = Default::default();
        Self {
            topology,
            nodes,
            local,
            owners,
            top_lid,
            routing: None,
            unplugs,
            network,
            uptime: Duration::ZERO,
            reachable: None,
        }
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
        self.reachable = None;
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

    pub(crate) fn unplug(&mut self, port: PortId) {
        for end in self.both_ends(port) {
            self.edit(end, |info| {
                info.with_state(PortState::Down).with_physical_state(PhysicalState::Polling)
            });
            self.port_mut(end).counters.add(ibscope_wire::Counter::LinkDowned, 1, 0.0);
        }
        self.topology.disconnect(port);
        self.routing = None;
    }

    /// Delivers `mad`, sent `elapsed` after the start. `None` if nobody answers.
    pub(crate) fn answer(&mut self, to: &Address, mad: &[u8], elapsed: Duration) -> Option<Answer> {
        while let Some((_, port)) = self.unplugs.pop_if(|(at, _)| *at <= elapsed) {
            self.unplug(port);
        }
        let header = MadHeader::decode(mad).ok().filter(|header| !header.method().is_response())?;
        let entry = match header.class() {
            Class::DirectedSubnet => self.follow(&DirectedHeader::decode(mad).ok()?.route()?)?,
            _ => self.find(to.lid)?,
        };
        if self.nodes[entry.node.index()].is_silent {
            return None;
        }
        let mad = agent::answer(self, entry, to, header, mad, elapsed)?;
        Some(Answer { node: entry.node, mad })
    }

    /// The port at which a directed route ends.
    fn follow(&self, route: &Route) -> Option<PortId> {
        route.ports().iter().enumerate().try_fold(self.local, |at, (hop, &exit)| {
            let forwards = self.topology[at.node].is_switch() || (hop == 0 && exit == at.number);
            self.topology[at.node.port(exit)]
                .peer()
                .filter(|_| forwards && !self.nodes[at.node.index()].is_silent)
        })
    }

    /// The owner of `lid`, if active links lead there.
    fn find(&mut self, lid: Lid) -> Option<PortId> {
        let owner = *self.owners.get(&lid)?;
        if owner == self.topology.agent_port(self.local) {
            return Some(owner);
        }
        if self.reachable.is_none() {
            self.reachable = Some(self.reachable_nodes());
        }
        let is_open = owner.number == 0 || self.port(owner).info.state() == PortState::Active;
        (is_open && self.reachable.as_ref()?[owner.node.index()]).then_some(owner)
    }

    fn reachable_nodes(&self) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        let mut frontier = vec![self.local.node];
        reached[self.local.node.index()] = true;
        while let Some(id) = frontier.pop() {
            let node = &self.topology[id];
            for port in node
                .ports()
                .iter()
                .filter(|port| node.is_switch() || id.port(port.number()) == self.local)
            {
                let Some(peer) = port.peer() else { continue };
                if self.port(peer).info.state() == PortState::Active
                    && !std::mem::replace(&mut reached[peer.node.index()], true)
                {
                    frontier.push(peer.node);
                }
            }
        }
        reached
    }
}
