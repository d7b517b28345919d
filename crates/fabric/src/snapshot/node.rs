//! A switch, adapter or router, and the names that it goes by.

use ibscope_wire::smp::{NodeInfo, NodeKind, SwitchInfo};
use ibscope_wire::vendor::GeneralInfo;
use ibscope_wire::{Guid, Route};

use super::{Inventory, Port, ReadError};
use crate::printable;
use crate::routes::UnicastTable;

pub(super) const MELLANOX: u32 = 0x2c9;
const AGGREGATION_NODE: u16 = 0xcf09;

/// A switch, adapter or router. `None` means unknown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// The node GUID. The `-p` form of a topology file gives only a port's.
    pub guid: Guid,
    /// What it is.
    pub kind: NodeKind,
    /// Its NodeDescription, unescaped. Show it only through [`printable`].
    pub description: Option<String>,
    /// Its name in the node-name map.
    pub alias: Option<String>,
    /// How many ports it has, not counting a switch's port 0.
    pub port_count: u8,
    /// The maker.
    pub vendor_id: Option<u32>,
    /// The model.
    pub device_id: Option<u16>,
    /// The GUID of the chassis or card.
    pub system_guid: Option<Guid>,
    /// The route by which it was first reached.
    pub route: Option<Route>,
    /// Its NodeInfo.
    pub info: Option<NodeInfo>,
    /// A switch's SwitchInfo.
    pub switch_info: Option<SwitchInfo>,
    /// Whether a switch's port 0 is an enhanced one.
    pub enhanced_port0: Option<bool>,
    /// The Tick in its model's PortSamplesControl.
    pub tick: Option<u8>,
    /// Why one of the node's own attributes could not be read.
    pub unread: Option<ReadError>,
    /// A switch's unicast forwarding table, if that was asked for.
    pub routes: Option<UnicastTable>,
    /// Why its forwarding table could not be read.
    pub routes_unread: Option<ReadError>,
    /// An NVIDIA device's firmware version and board, if those were asked for.
    pub firmware: Option<Box<GeneralInfo>>,
    /// Why its firmware information could not be read. Its registers were then not read either.
    pub firmware_unread: Option<ReadError>,
    /// Its serial number, temperature, fans and power supplies, if any of them were read.
    pub inventory: Option<Box<Inventory>>,
    /// A switch's adaptive routing and multicast table, if those were asked for.
    pub settings: Option<Box<super::SwitchSettings>>,
    pub(crate) ports: Vec<Port>,
    pub(crate) name_is_shared: bool,
    /// The name of the switch that this is a chip of, unless the description gives that name.
    pub(crate) switch_name: Option<Box<str>>,
    /// Whether it stands for all chips or planes, in the result of [`Planes::join`](super::Planes::join).
    pub(crate) is_joined: bool,
}

impl Node {
    /// A node with all other fields unknown.
    pub fn new(guid: Guid, kind: NodeKind, port_count: u8) -> Self {
        Self {
            guid,
            kind,
            description: None,
            alias: None,
            port_count,
            vendor_id: None,
            device_id: None,
            system_guid: None,
            route: None,
            info: None,
            switch_info: None,
            enhanced_port0: None,
            tick: None,
            unread: None,
            routes: None,
            routes_unread: None,
            firmware: None,
            firmware_unread: None,
            inventory: None,
            settings: None,
            ports: Vec::new(),
            name_is_shared: false,
            switch_name: None,
            is_joined: false,
        }
    }

    /// The node that answered `info` at `route`.
    pub(crate) fn found(info: &NodeInfo, route: Route) -> Self {
        Self {
            vendor_id: Some(info.vendor_id()),
            device_id: Some(info.device_id()),
            system_guid: Some(info.system_guid()),
            route: Some(route),
            info: Some(info.clone()),
            ports: Vec::with_capacity(match info.kind() {
                NodeKind::Switch => usize::from(info.port_count()) + 1,
                _ => 1,
            }),
            ..Self::new(info.node_guid(), info.kind(), info.port_count())
        }
    }

    /// The ports of which anything is known, in order.
    pub fn ports(&self) -> &[Port] {
        &self.ports
    }

    /// Port `number`, if anything is known of it.
    pub fn port(&self, number: u8) -> Option<&Port> {
        self.place_of(number).ok().map(|index| &self.ports[index])
    }

    /// Finds the index of port `number`. Ports are large, so each step of a search misses the CPU
    /// cache. A search is usually not needed, because a switch has every port from 0 and an adapter
    /// every port from 1.
    fn place_of(&self, number: u8) -> Result<usize, usize> {
        let usual = usize::from(number).wrapping_sub((!self.is_switch()).into());
        match self.ports.get(usual) {
            Some(port) if port.number() == number => Ok(usual),
            _ => self.ports.binary_search_by_key(&number, Port::number),
        }
    }

    /// Port `number`. It is added if it is missing.
    pub fn port_mut(&mut self, number: u8) -> &mut Port {
        let index = self.place_of(number).unwrap_or_else(|index| {
            let known = self.ports.len();
            if known == self.ports.capacity() {
                // Plain doubling would give a switch of 64 ports and port 0 room for 128.
                let missing = (usize::from(self.port_count) + 1).saturating_sub(known);
                self.ports.reserve_exact(known.min(missing).max(1));
            }
            self.ports.insert(index, Port::new(number));
            index
        });
        &mut self.ports[index]
    }

    /// Whether it is a switch.
    pub fn is_switch(&self) -> bool {
        self.kind == NodeKind::Switch
    }

    /// Whether it is the SHARP engine inside a switch, which appears as an adapter.
    pub fn is_aggregation_node(&self) -> bool {
        self.model() == Some((MELLANOX, AGGREGATION_NODE))
            || self
                .description
                .as_ref()
                .is_some_and(|text| text.trim_end().ends_with("Aggregation Node"))
    }

    /// Its vendor and device IDs.
    pub fn model(&self) -> Option<(u32, u16)> {
        self.vendor_id.zip(self.device_id)
    }

    /// The node GUID, then the port GUIDs.
    pub fn guids(&self) -> impl Iterator<Item = Guid> {
        std::iter::once(self.guid).chain(self.ports.iter().filter_map(|port| port.guid))
    }

    /// A name that is safe to print: the alias or description, with the GUID if that is shared.
    /// The chips of a Q3400 all have the name of the switch.
    pub fn name(&self) -> String {
        if let Some((switch, _)) = self.named_chip() {
            return printable(switch).into_owned();
        }
        match self.short_name() {
            "" => self.guid.to_string(),
            name if self.name_is_shared => format!("{} ({})", printable(name), self.guid),
            name => printable(name).into_owned(),
        }
    }

    /// The alias or description. A managed switch's `MF0;NAME:MODEL/U1` is shortened to `NAME`. The
    /// chips of a director switch keep the full text, because only the slot tells them apart.
    pub(crate) fn short_name(&self) -> &str {
        let full = self.alias.as_deref().or(self.description.as_deref()).unwrap_or_default().trim();
        match managed_switch(full) {
            Some((name, model)) if model.matches('/').count() == 1 && model.ends_with("/U1") => {
                name
            }
            _ => full,
        }
    }

    /// The host's name, where the description or else the alias has the usual form `HOST DEVICE`.
    pub fn host(&self) -> Option<&str> {
        self.host_names().next()
    }

    /// The host as the description and the alias name it, each with and without its domain.
    pub(crate) fn host_names(&self) -> impl Iterator<Item = &str> {
        let is_a_host = self.kind == NodeKind::Adapter && !self.is_aggregation_node();
        let names = [&self.description, &self.alias]
            .into_iter()
            .flatten()
            .filter(move |name| is_a_host && !name.trim_end().ends_with("Mellanox Technologies"));
        names
            .filter_map(|name| name.split_whitespace().next())
            .flat_map(|host| [host, host.split('.').next().unwrap_or(host)])
    }

    /// The `DEVICE` of an adapter whose description or else alias has the form `HOST DEVICE`.
    pub fn adapter_name(&self) -> Option<&str> {
        let host = self.host()?;
        let mut names = [&self.description, &self.alias].into_iter().flatten();
        names.find_map(|name| name.trim_start().strip_prefix(host)?.split_whitespace().next())
    }

    /// Whether the node still has its factory name, which all devices of its model share.
    pub(crate) fn has_factory_name(&self) -> bool {
        let name = self.short_name();
        name.is_empty() || name.contains("Mellanox Technologies")
    }

    /// A copy of this node with only its names and its model.
    pub(crate) fn identity(&self) -> Self {
        Self {
            description: self.description.clone(),
            alias: self.alias.clone(),
            vendor_id: self.vendor_id,
            device_id: self.device_id,
            name_is_shared: self.name_is_shared,
            switch_name: self.switch_name.clone(),
            is_joined: self.is_joined,
            ..Self::new(self.guid, self.kind, self.port_count)
        }
    }

    /// A copy of this node with only what a topology file would have.
    pub(super) fn topology(&self) -> Self {
        let ports = self.ports.iter().filter(|port| port.peer.is_some() || port.guid.is_some());
        let mut exact = Vec::with_capacity(ports.clone().count());
        exact.extend(ports.map(Port::topology));
        Self {
            system_guid: self.system_guid,
            enhanced_port0: self.enhanced_port0,
            ports: exact,
            ..self.identity()
        }
    }

    /// Each name that stands for this node as a whole.
    pub(crate) fn full_names(&self) -> impl Iterator<Item = &str> {
        [self.alias.as_deref(), self.description.as_deref(), Some(self.short_name())]
            .into_iter()
            .flatten()
    }

    /// The names of the host or managed switch that this node is part of.
    pub(crate) fn unit_names(&self) -> impl Iterator<Item = &str> {
        let switch = self.description.as_deref().and_then(managed_switch).map(|(name, _)| name);
        self.host_names().chain(switch)
    }

    /// Whether `name` equals one of this node's names, ignoring case.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.full_names().any(|own| own.trim().eq_ignore_ascii_case(name))
            || (name.ends_with(')') && self.name() == name)
            || self.chip_names().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Whether `name` is that of the host or managed switch that this node is part of.
    pub(crate) fn is_part_of(&self, name: &str) -> bool {
        self.unit_names().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The bytes that a port with `lanes` lanes could have sent in one tick of PortXmitWait. If the
    /// tick is unknown, this is the smallest possible value.
    pub fn bytes_per_tick(&self, lanes: u8) -> f64 {
        let per_lane = |tick: u8| (f64::from(tick) + 1.0) * f64::from(lanes);
        match self.tick {
            // NVIDIA's devices that report 7 count eight bytes for the port, not for each lane.
            Some(7) if self.vendor_id == Some(MELLANOX) => 8.0,
            Some(tick) => per_lane(tick),
            None => per_lane(0).min(8.0),
        }
    }
}

pub(super) fn managed_switch(description: &str) -> Option<(&str, &str)> {
    description.strip_prefix("MF0;")?.rsplit_once(':').filter(|(name, _)| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(kind: NodeKind, description: &str) -> Node {
        Node { description: Some(description.into()), ..Node::new(Guid(1), kind, 1) }
    }

    #[test]
    fn names_are_short_but_stay_distinct() {
        let name = |description| node(NodeKind::Switch, description).name();
        assert_eq!(name("MF0;leaf07:MQM8700/U1"), "leaf07");
        assert_eq!(name("MF0;core:MCS8500/L01/U1"), "MF0;core:MCS8500/L01/U1");
        assert_eq!(name(" "), "0x0000000000000001");
        assert_eq!(name("a\x07"), r"a\u{7}");
    }

    #[test]
    fn a_switch_has_no_room_for_ports_that_it_lacks() {
        let mut built = Node::new(Guid(1), NodeKind::Switch, 64);
        (0..=64).for_each(|number| _ = built.port_mut(number));
        assert_eq!(built.ports.capacity(), 65);

        let mut snapshot = crate::Snapshot::default();
        let id = snapshot.add(built);
        let mut file = Vec::new();
        crate::file::write_snapshot(&snapshot, &mut file).unwrap();
        let read = crate::file::parse_fabric(str::from_utf8(&file).unwrap()).unwrap().snapshot;
        assert_eq!(read[id].ports.capacity(), 65);
    }

    #[test]
    fn a_factory_description_names_no_host() {
        let host = |description| node(NodeKind::Adapter, description).host().map(str::to_owned);
        assert_eq!(host("gpu01 mlx5_1 ").as_deref(), Some("gpu01"));
        assert_eq!(host("MT4123 ConnectX6   Mellanox Technologies"), None);
        assert_eq!(host("Mellanox Technologies Aggregation Node"), None);
    }
}
