//! Aggregated ports, and switches that are made of several chips.
//!
//! An XDR port is up to four planes of one lane each. Each plane ends at another chip of the switch.
//! A snapshot has a node for each chip and a link for each plane, because that is how they answer
//! MADs. This module tells which of them belong together.

mod inventory;
mod join;
mod link;
mod names;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use ibscope_wire::{Guid, Speed, Width};
pub use link::AggregatedLink;

use super::node::{MELLANOX, managed_switch};
use super::{Link, Node, NodeId, Port, PortId, Snapshot};

/// The vendor and device IDs of a Quantum-3 chip.
pub(crate) const QUANTUM_3: (u32, u16) = (MELLANOX, 0xd2f4);
/// The vendor and device IDs of a ConnectX-8.
pub(crate) const CONNECTX_8: (u32, u16) = (MELLANOX, 0x1023);
/// A Q3400's chip has higher port numbers, but those are not on the front panel.
const FRONT_PORTS: u8 = 144;

impl Node {
    /// If this is one chip of a Q3400, the switch's name and the chip's number. The description of
    /// the second chip of `leaf1` is `MF0;leaf1:Q3400_RA/U2`.
    pub fn chip(&self) -> Option<(&str, u8)> {
        let description = self.description.as_deref().filter(|_| self.is_switch())?;
        let (name, slot) = managed_switch(description.trim())?;
        let (model, number) = slot.split_once("/U")?;
        Some((name, number.parse().ok().filter(|_| model.starts_with("Q34"))?))
    }

    /// Whether this is a chip, and its port `number` is not on the front panel.
    pub fn is_inner_port(&self, number: u8) -> bool {
        number > FRONT_PORTS && self.chip().is_some()
    }
}

impl Link<'_> {
    /// Whether this is a management link between two chips of one switch.
    pub fn joins_chips(self) -> bool {
        let [a, b] = self.nodes();
        let Some((first, second)) = a.chip().and_then(|first| Some((first, b.chip()?))) else {
            return false;
        };
        // Switches that were never named all have one name.
        let is_one_switch = !(a.name_is_shared || b.name_is_shared)
            || self.ends().iter().all(|end| end.number > FRONT_PORTS);
        first.0 == second.0 && first.1 != second.1 && is_one_switch
    }
}

impl Snapshot {
    /// The planes of the adapter port that `port` is one plane of. They have one GUID and one LID.
    /// Any other port is its own only plane.
    pub fn planes_of(&self, port: PortId) -> impl Iterator<Item = PortId> + Clone + '_ {
        let node = &self[port.node];
        let own = &self[port];
        let others = if node.is_switch() || own.guid.is_none() { &[] } else { node.ports() };
        let is_sibling = move |other: &&Port| {
            let has_same_lid = own.lid.is_some() && other.lid == own.lid;
            other.number() == port.number
                || (other.guid == own.guid && (has_same_lid || node.model() == Some(CONNECTX_8)))
        };
        let siblings = others.iter().filter(is_sibling).map(move |it| port.node.port(it.number()));
        siblings.chain(others.is_empty().then_some(port))
    }

    /// The first of [`Self::planes_of`], which stands for the aggregated port.
    pub fn first_plane(&self, port: PortId) -> PortId {
        self.planes_of(port).next().unwrap_or(port)
    }

    /// Whether the fabric has XDR devices. Such a fabric need not answer LID-routed SMPs.
    pub fn is_xdr(&self) -> bool {
        self.nodes().any(|(_, node)| node.model() == Some(QUANTUM_3) || node.chip().is_some())
            || self.ports().any(|(_, port)| port.speed == Some(Speed::Xdr))
    }
}

/// Which chips of a snapshot are one switch, and which links are the planes of one cable.
#[derive(Clone, Debug, Default)]
pub struct Planes {
    /// The chips of each switch, by their numbers.
    switches: Vec<Vec<NodeId>>,
    /// For each chip, its place in `switches`.
    places: HashMap<NodeId, usize>,
}

impl Planes {
    /// The planes of `snapshot`. Give the same snapshot to the other methods.
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut by_name = BTreeMap::<&str, Vec<(u8, NodeId)>>::new();
        for (id, node) in snapshot.nodes() {
            if let Some((name, number)) = node.chip() {
                by_name.entry(name).or_default().push((number, id));
            }
        }
        let mut switches = Vec::new();
        for mut chips in by_name.into_values() {
            chips.sort_unstable();
            let is_name_shared = chips.windows(2).any(|pair| pair[0].0 == pair[1].0);
            let mut by_system = BTreeMap::<Option<Guid>, Vec<NodeId>>::new();
            for (_, id) in chips {
                let system = snapshot[id].system_guid.filter(|guid| guid.0 != 0);
                let system = is_name_shared.then(|| system.unwrap_or(snapshot[id].guid));
                by_system.entry(system).or_default().push(id);
            }
            switches.extend(by_system.into_values());
        }
        let places = (switches.iter().enumerate())
            .flat_map(|(place, chips)| chips.iter().map(move |&chip| (chip, place)))
            .collect();
        Self { switches, places }
    }

    /// The chips of each switch that has chips.
    pub fn switches(&self) -> impl Iterator<Item = &[NodeId]> + Clone {
        self.switches.iter().map(Vec::as_slice)
    }

    /// Whether no switch is made of chips.
    pub fn is_empty(&self) -> bool {
        self.switches.is_empty()
    }

    /// How many aggregated ports `ports` are planes of.
    pub fn count_ports(&self, snapshot: &Snapshot, ports: &[PortId]) -> usize {
        BTreeSet::from_iter(ports.iter().map(|&port| self.aggregated_port(snapshot, port))).len()
    }

    /// The chips of the switch that `node` is a chip of. For any other node, there are none.
    pub fn chips(&self, node: NodeId) -> &[NodeId] {
        self.places.get(&node).map_or(&[], |&place| &self.switches[place])
    }

    /// The node that stands for the whole switch: its first chip, or else `node` itself.
    pub fn first_chip(&self, node: NodeId) -> NodeId {
        self.chips(node).first().copied().unwrap_or(node)
    }

    /// The port that stands for all planes of `port`, on an adapter or a switch.
    pub fn aggregated_port(&self, snapshot: &Snapshot, port: PortId) -> PortId {
        if snapshot[port.node].is_switch() {
            return self.first_chip(port.node).port(port.number);
        }
        // Discovery does not see the planes that are down. Each plane is on the chip of its number,
        // so the chip tells how many planes come before the first plane that is up.
        let first = snapshot.first_plane(port);
        let link = snapshot.link(first).filter(|&link| self.is_plane(snapshot, link));
        let chip = link.and_then(|link| link.nodes()[0].chip()).map_or(1, |(_, number)| number);
        let lowest = port.node.port(first.number.saturating_sub(chip.saturating_sub(1)).max(1));
        if snapshot[lowest].is_cabled() { first } else { lowest }
    }

    /// Whether `link` is one plane of a cable, and not a whole cable.
    pub fn is_plane(&self, snapshot: &Snapshot, link: Link<'_>) -> bool {
        let [a, b] = link.ends();
        let is_on_a_chip = |end: PortId| !self.chips(end.node).is_empty();
        let is_plane = snapshot.planes_of(b).count() > 1
            || (is_on_a_chip(a)
                && (is_on_a_chip(b) || !link.joins_switches())
                && link.width() == Some(Width::X1));
        is_plane && !link.is_internal()
    }

    /// The number of the plane that `port` is, from 1. An ordinary port has none.
    pub fn plane_number(&self, snapshot: &Snapshot, port: PortId) -> Option<u8> {
        if let Some((_, number)) = snapshot[port.node].chip() {
            return Some(number);
        }
        let link = snapshot.link(port).filter(|_| !snapshot[port.node].is_switch())?;
        self.is_plane(snapshot, link)
            .then(|| port.number - self.aggregated_port(snapshot, port).number + 1)
    }

    /// `ports`, with the other planes of each and the peers of all.
    pub fn cables(
        &self,
        snapshot: &Snapshot,
        ports: impl IntoIterator<Item = PortId>,
    ) -> BTreeSet<PortId> {
        let mut all = BTreeSet::new();
        for port in ports {
            all.extend([Some(port), snapshot[port].peer()].into_iter().flatten());
            let is_a_plane = |port: &PortId| {
                snapshot.link(*port).is_none_or(|link| self.is_plane(snapshot, link))
            };
            if !is_a_plane(&port) {
                continue;
            }
            for end in [Some(port), snapshot[port].peer()].into_iter().flatten() {
                let planes = self.ports(snapshot, end).into_iter();
                // A port without a link may have the number of another chip's ordinary port.
                for plane in planes.filter(|it| is_a_plane(it) || !snapshot[port].is_cabled()) {
                    all.extend([Some(plane), snapshot[plane].peer()].into_iter().flatten());
                }
            }
        }
        all
    }

    /// Every plane of `port`, on an adapter or a switch.
    pub fn ports(&self, snapshot: &Snapshot, port: PortId) -> Vec<PortId> {
        match self.chips(port.node) {
            [] => snapshot.planes_of(port).collect(),
            chips => chips.iter().map(|chip| chip.port(port.number)).collect(),
        }
    }
}
