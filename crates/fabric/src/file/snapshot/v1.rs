//! Version 1 of the snapshot file. The field names here are the file's keys, so they never change.
//!
//! Each conversion names every field of the type in memory. A new field therefore fails to compile
//! until it is saved here.

use std::time::SystemTime;

use ibscope_wire::smp::{
    MlnxExtPortInfo, NodeInfo, NodeKind, PortInfo, PortInfoExtended, SmInfo, SwitchInfo,
};
use ibscope_wire::vendor::GeneralInfo;
use ibscope_wire::{Guid, Lid, Route, Speed, Width};
use serde::{Deserialize, Serialize};
use serde_with::{serde_as, skip_serializing_none};

use crate::file::hex_record::Hex;
use crate::routes::UnicastTable;
use crate::sources::counters::stored::StoredSample;
use crate::sources::fec::stored::StoredFec;
use crate::sources::phy::stored::{StoredPhy, StoredPhyCounters};
use crate::{
    Inventory, Membership, Node, NodeId, Port, PortId, ReadError, Readings, Sample, Scope,
    Snapshot, SubnetManager, VirtualPort,
};

pub(crate) const FORMAT: &str = "ibscope-snapshot";
pub(super) const VERSION: u32 = 1;

/// The whole file. Nodes are converted one at a time, so a fabric is never in memory twice.
#[derive(Serialize, Deserialize)]
pub(super) struct Document<Nodes> {
    schema: u32,
    pub(super) format: String,
    pub(super) version: u32,
    #[serde(default, with = "humantime_serde")]
    taken: Option<SystemTime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dumped_by: Option<String>,
    origin: Option<StoredPortId>,
    managers: Option<Vec<StoredManager>>,
    scope: Option<Vec<StoredPortId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope_description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    loss: Option<crate::MadLoss>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checkpoint: Option<crate::Checkpoint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ipoib_groups: Option<Vec<crate::IpoibGroup>>,
    nodes: Nodes,
}

/// Whether the values of the ports' data sources are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Values {
    Written,
    LeftOut,
}

pub(super) struct NodesToWrite<'a>(&'a [Node], Values);

impl Serialize for NodesToWrite<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|node| StoredNode::of(node, self.1)))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "StoredNode")]
pub(super) struct NodeRead(Node);

impl<'a> Document<NodesToWrite<'a>> {
    pub(super) fn of(snapshot: &'a Snapshot, values: Values) -> Self {
        let Snapshot {
            taken,
            dumped_by,
            origin,
            managers,
            scope,
            loss,
            checkpoint,
            ipoib_groups,
            nodes,
        } = snapshot;
        Self {
            schema: 1,
            format: FORMAT.into(),
            version: VERSION,
            taken: *taken,
            dumped_by: dumped_by.clone(),
            origin: origin.map(Into::into),
            managers: managers.as_ref().map(|managers| managers.iter().map(Into::into).collect()),
            scope: (!scope.is_everything())
                .then(|| scope.ports(snapshot).map(Into::into).collect()),
            scope_description: scope.description.clone(),
            loss: *loss,
            checkpoint: *checkpoint,
            ipoib_groups: ipoib_groups.clone(),
            nodes: NodesToWrite(nodes, values),
        }
    }
}

impl From<Document<Vec<NodeRead>>> for Snapshot {
    fn from(document: Document<Vec<NodeRead>>) -> Self {
        let mut scope = document.scope.map(|ports| Scope::of(ports.into_iter().map(Into::into)));
        if let Some(words) = &document.scope_description {
            scope = scope.map(|scope| scope.described_as(words));
        }
        Self {
            taken: document.taken,
            dumped_by: document.dumped_by,
            origin: document.origin.map(Into::into),
            managers: document.managers.map(|all| all.into_iter().map(Into::into).collect()),
            scope: scope.unwrap_or(Scope::everything()),
            loss: document.loss,
            checkpoint: document.checkpoint,
            ipoib_groups: document.ipoib_groups,
            nodes: document.nodes.into_iter().map(|NodeRead(node)| node).collect(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredPortId {
    /// A position in `nodes`.
    node: u32,
    port: u8,
}

impl From<PortId> for StoredPortId {
    fn from(id: PortId) -> Self {
        Self { node: id.node.0, port: id.number }
    }
}

impl From<StoredPortId> for PortId {
    fn from(stored: StoredPortId) -> Self {
        NodeId(stored.node).port(stored.port)
    }
}

#[serde_as]
#[derive(Serialize, Deserialize)]
struct StoredManager {
    port: StoredPortId,
    #[serde_as(as = "Option<Hex>")]
    info: Option<SmInfo>,
    unread: Option<ReadError>,
}

impl From<&SubnetManager> for StoredManager {
    fn from(manager: &SubnetManager) -> Self {
        let SubnetManager { port, info, unread } = manager.clone();
        Self { port: port.into(), info, unread }
    }
}

impl From<StoredManager> for SubnetManager {
    fn from(StoredManager { port, info, unread }: StoredManager) -> Self {
        Self { port: port.into(), info, unread }
    }
}

#[serde_as]
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct StoredNode {
    guid: Guid,
    kind: NodeKind,
    description: Option<String>,
    alias: Option<String>,
    port_count: u8,
    vendor_id: Option<u32>,
    device_id: Option<u16>,
    system_guid: Option<Guid>,
    route: Option<Route>,
    #[serde_as(as = "Option<Hex>")]
    info: Option<NodeInfo>,
    #[serde_as(as = "Option<Hex>")]
    switch_info: Option<SwitchInfo>,
    enhanced_port0: Option<bool>,
    tick: Option<u8>,
    unread: Option<ReadError>,
    routes: Option<StoredRoutes>,
    routes_unknown_lid: Option<Lid>,
    routes_unread: Option<ReadError>,
    #[serde_as(as = "Option<Box<Hex>>")]
    firmware: Option<Box<GeneralInfo>>,
    firmware_unread: Option<ReadError>,
    inventory: Option<Box<Inventory>>,
    settings: Option<Box<crate::SwitchSettings>>,
    ports: Vec<StoredPort>,
}

impl StoredNode {
    fn of(node: &Node, values: Values) -> Self {
        let Node {
            guid,
            kind,
            description,
            alias,
            port_count,
            vendor_id,
            device_id,
            system_guid,
            route,
            info,
            switch_info,
            enhanced_port0,
            tick,
            unread,
            routes,
            routes_unread,
            firmware,
            firmware_unread,
            inventory,
            settings,
            ports,
            name_is_shared: _,
            switch_name: _,
            is_joined: _,
        } = node;
        Self {
            guid: *guid,
            kind: *kind,
            description: description.clone(),
            alias: alias.clone(),
            port_count: *port_count,
            vendor_id: *vendor_id,
            device_id: *device_id,
            system_guid: *system_guid,
            route: route.clone(),
            info: info.clone(),
            switch_info: switch_info.clone(),
            enhanced_port0: *enhanced_port0,
            tick: *tick,
            unread: *unread,
            routes: routes.clone().map(StoredRoutes),
            routes_unknown_lid: routes.as_ref().and_then(UnicastTable::unknown_lid),
            routes_unread: *routes_unread,
            firmware: firmware.clone(),
            firmware_unread: *firmware_unread,
            inventory: inventory.clone(),
            settings: settings.clone(),
            ports: ports.iter().map(|port| StoredPort::of(port, values)).collect(),
        }
    }
}

impl TryFrom<StoredNode> for NodeRead {
    type Error = String;

    fn try_from(stored: StoredNode) -> Result<Self, String> {
        let mut ports = Vec::with_capacity(stored.ports.len());
        for port in stored.ports {
            ports.push(port.try_into()?);
        }
        Ok(Self(Node {
            guid: stored.guid,
            kind: stored.kind,
            description: stored.description,
            alias: stored.alias,
            port_count: stored.port_count,
            vendor_id: stored.vendor_id,
            device_id: stored.device_id,
            system_guid: stored.system_guid,
            route: stored.route,
            info: stored.info,
            switch_info: stored.switch_info,
            enhanced_port0: stored.enhanced_port0,
            tick: stored.tick,
            unread: stored.unread,
            routes: stored
                .routes
                .map(|routes| routes.0.with_unknown_lid(stored.routes_unknown_lid)),
            routes_unread: stored.routes_unread,
            firmware: stored.firmware,
            firmware_unread: stored.firmware_unread,
            inventory: stored.inventory,
            settings: stored.settings,
            ports,
            name_is_shared: false,
            switch_name: None,
            is_joined: false,
        }))
    }
}

#[serde_as]
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct StoredPort {
    port: u8,
    guid: Option<Guid>,
    label: Option<String>,
    lid: Option<Lid>,
    lmc: Option<u8>,
    peer: Option<StoredPortId>,
    peer_unread: Option<ReadError>,
    width: Option<Width>,
    speed: Option<Speed>,
    #[serde_as(as = "Option<Hex>")]
    info: Option<PortInfo>,
    #[serde_as(as = "Option<Hex>")]
    vendor_info: Option<MlnxExtPortInfo>,
    unread: Option<ReadError>,
    counters: Option<StoredSample>,
    earlier_counters: Option<StoredSample>,
    counters_unread: Option<ReadError>,
    #[serde_as(as = "Option<Hex>")]
    fec_info: Option<PortInfoExtended>,
    fec: Option<Box<StoredFec>>,
    earlier_fec: Option<Box<StoredFec>>,
    fec_unread: Option<ReadError>,
    phy: Option<Box<StoredPhy>>,
    phy_counters: Option<Box<StoredPhyCounters>>,
    earlier_phy_counters: Option<Box<StoredPhyCounters>>,
    partitions: Option<Vec<Membership>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    virtual_ports: Vec<VirtualPort>,
    settings: Option<Box<crate::PortSettings>>,
}

impl StoredPort {
    fn of(port: &Port, values: Values) -> Self {
        let is_written = values == Values::Written;
        let Port {
            number,
            guid,
            label,
            lid,
            lmc,
            peer,
            peer_unread,
            width,
            speed,
            unread,
            details: _,
        } = port;
        let crate::PortDetails { counters, fec, phy_counters, attributes: _ } = &**port;
        let crate::PortAttributes {
            info,
            vendor_info,
            fec_info,
            phy,
            partitions,
            virtual_ports,
            settings,
        } = &***port;
        Self {
            port: *number,
            guid: *guid,
            label: label.as_deref().map(Into::into),
            lid: *lid,
            lmc: *lmc,
            peer: peer.map(Into::into),
            peer_unread: *peer_unread,
            width: *width,
            speed: *speed,
            info: info.clone(),
            vendor_info: vendor_info.clone(),
            unread: *unread,
            counters: counters.current().filter(|_| is_written).map(Into::into),
            earlier_counters: counters.previous().filter(|_| is_written).map(Into::into),
            counters_unread: counters.error(),
            fec_info: fec_info.clone(),
            fec: fec.current().filter(|_| is_written).map(boxed),
            earlier_fec: fec.previous().filter(|_| is_written).map(boxed),
            fec_unread: fec.error(),
            phy: StoredPhy::new(phy.as_deref(), phy_counters.error()),
            phy_counters: phy_counters.current().filter(|_| is_written).map(boxed),
            earlier_phy_counters: phy_counters.previous().filter(|_| is_written).map(boxed),
            partitions: partitions.clone(),
            virtual_ports: virtual_ports.clone(),
            settings: settings.clone(),
        }
    }
}

impl TryFrom<StoredPort> for Port {
    type Error = String;

    fn try_from(stored: StoredPort) -> Result<Self, String> {
        let (phy, phy_error) = stored.phy.map(|phy| phy.restore()).unwrap_or_default();
        let mut port = Self {
            number: stored.port,
            guid: stored.guid,
            label: stored.label.map(Into::into),
            lid: stored.lid,
            lmc: stored.lmc,
            peer: stored.peer.map(Into::into),
            peer_unread: stored.peer_unread,
            width: stored.width,
            speed: stored.speed,
            unread: stored.unread,
            details: None,
        };
        let attributes = crate::PortAttributes {
            info: stored.info,
            vendor_info: stored.vendor_info,
            fec_info: stored.fec_info,
            phy,
            partitions: stored.partitions,
            virtual_ports: stored.virtual_ports,
            settings: stored.settings,
        };
        port.set_details(crate::PortDetails {
            counters: Readings::new(
                stored.counters.map(Sample::try_from).transpose()?,
                stored.earlier_counters.map(Sample::try_from).transpose()?,
                stored.counters_unread,
            ),
            fec: readings(stored.fec, stored.earlier_fec, stored.fec_unread),
            phy_counters: readings(stored.phy_counters, stored.earlier_phy_counters, phy_error),
            attributes: (attributes != Default::default()).then(|| attributes.into()),
        });
        Ok(port)
    }
}

fn boxed<Stored>(value: impl Into<Stored>) -> Box<Stored> {
    Box::new(value.into())
}

fn readings<Stored: Into<T>, T>(
    current: Option<Box<Stored>>,
    previous: Option<Box<Stored>>,
    error: Option<ReadError>,
) -> Readings<T> {
    let restore = |stored: Box<Stored>| (*stored).into();
    Readings::new(current.map(restore), previous.map(restore), error)
}

/// A forwarding table, stored as the exit port for each LID from 0, in hexadecimal.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct StoredRoutes(UnicastTable);

impl From<StoredRoutes> for String {
    fn from(routes: StoredRoutes) -> Self {
        hex::encode(routes.0.exits_from_lid_zero())
    }
}

impl TryFrom<String> for StoredRoutes {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let table = hex::decode(text).ok().and_then(UnicastTable::from_lid_zero);
        table
            .map(Self)
            .ok_or("this is not a forwarding table of up to 49152 entries in hexadecimal")
    }
}
