//! The ports that are exported, and their labels.

use std::collections::HashMap;
use std::fmt::{self, Display};

use ibscope_fabric::{Link, Node, Planes, Port, PortId, Snapshot};
use ibscope_wire::{Guid, Rate};

use crate::metrics::Labels;

/// The ports of a snapshot that are exported. Scrapes of one snapshot can share this. A scrape then
/// needs no memory that grows with the fabric.
pub struct PortIndex {
    /// The switches' ports and then the others, each in the order of their GUIDs.
    ports: Vec<(Guid, PortId)>,
    switch_ports: usize,
    planes: Planes,
}

impl PortIndex {
    /// Lists the ports of `snapshot`.
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut owners = HashMap::new();
        for (id, _) in snapshot.ports().filter(|&(id, _)| snapshot.agent_port(id) == id) {
            let owner = owners.entry(guid(snapshot, id)).or_insert(Some(id.node));
            owner.take_if(|owner| *owner != id.node);
        }
        let is_of_switch = |id: PortId| snapshot[id.node].is_switch();
        let ports = snapshot.ports().filter(|&(id, port)| {
            // An adapter whose link has just gone down stays in the snapshot until the next discovery.
            let is_there = if is_of_switch(id) { id.number != 0 } else { port.is_cabled() };
            is_there && snapshot.scope.contains(id)
        });
        let mut ports: Vec<_> = ports.map(|(id, _)| (guid(snapshot, id), id)).collect();
        // The series of two nodes with one GUID could not be told apart.
        ports.retain(|(guid, _)| owners.get(guid).is_none_or(Option::is_some));
        ports.sort_unstable_by_key(|&(guid, id)| (!is_of_switch(id), guid, id));
        Self {
            switch_ports: ports.partition_point(|&(_, id)| is_of_switch(id)),
            ports,
            planes: Planes::of(snapshot),
        }
    }

    pub(super) fn all<'a>(&'a self, snapshot: &'a Snapshot) -> Ports<'a> {
        Ports { snapshot, planes: &self.planes, ports: &self.ports }
    }

    /// The switches' ports and the others, each with its word in the names of metrics.
    pub(super) fn kinds<'a>(&'a self, snapshot: &'a Snapshot) -> [(&'static str, Ports<'a>); 2] {
        let (switches, adapters) = self.ports.split_at(self.switch_ports);
        [
            ("switch", Ports { ports: switches, ..self.all(snapshot) }),
            ("hca", Ports { ports: adapters, ..self.all(snapshot) }),
        ]
    }
}

/// Some of the exported ports.
#[derive(Clone, Copy)]
pub(super) struct Ports<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) planes: &'a Planes,
    ports: &'a [(Guid, PortId)],
}

impl<'a> Ports<'a> {
    pub(super) fn iter(self) -> impl Iterator<Item = Series<'a>> {
        self.ports.iter().map(move |&port| self.series(port))
    }

    /// The first port and all ports of each switch or adapter port. The planes of a multi-plane
    /// port share a GUID.
    pub(super) fn by_guid(self) -> impl Iterator<Item = (Series<'a>, Self)> {
        let groups = self.ports.chunk_by(|a, b| a.0 == b.0);
        groups.map(move |ports| (self.series(ports[0]), Self { ports, ..self }))
    }

    fn series(self, (guid, id): (Guid, PortId)) -> Series<'a> {
        let snapshot = self.snapshot;
        let plane = (!self.planes.is_empty()).then(|| self.planes.plane_number(snapshot, id));
        let plane = Plane(plane.flatten());
        Series { snapshot, id, node: &snapshot[id.node], port: &snapshot[id], guid, plane }
    }
}

/// A port that is exported. It prints as its labels.
#[derive(Clone, Copy)]
pub(super) struct Series<'a> {
    snapshot: &'a Snapshot,
    pub(super) id: PortId,
    pub(super) node: &'a Node,
    pub(super) port: &'a Port,
    guid: Guid,
    plane: Plane,
}

/// The label `plane`, which only XDR ports have.
#[derive(Clone, Copy)]
struct Plane(Option<u8>);

impl Display for Plane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |plane| write!(f, r#",plane="{plane}""#))
    }
}

impl Series<'_> {
    pub(super) fn rate(self) -> Option<Rate> {
        self.snapshot.link(self.id).map_or(self.port.rate(), Link::rate)
    }

    /// The label of its switch, or of all its planes. A chip of a Q3400 also has `chip`.
    pub(super) fn guid_label(self) -> Labels {
        let labels = Labels::of("guid", self.guid);
        match self.node.chip() {
            Some((_, number)) => labels.and("chip", number),
            None => labels,
        }
    }

    /// Its labels and one more.
    pub(super) fn and(self, name: &str, value: impl Display) -> Labels {
        Labels(self.to_string()).and(name, value)
    }

    /// The labels and the count of each lane that is in use or has counted something.
    pub(super) fn lanes(
        self,
        counts: impl IntoIterator<Item = u64>,
    ) -> impl Iterator<Item = (Lane, u64)> {
        let in_use = self.port.width.and_then(|width| width.lanes()).unwrap_or(0);
        let (guid, port, plane) = (self.guid, self.id.number, self.plane);
        (counts.into_iter().enumerate())
            .filter(move |&(lane, count)| lane < in_use.into() || count > 0)
            .map(move |(lane, count)| (Lane { guid, port, plane, lane }, count))
    }
}

impl Display for Series<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"{{guid="{}",port="{}"{}}}"#, self.guid, self.id.number, self.plane)
    }
}

/// The labels of a lane.
pub(super) struct Lane {
    guid: Guid,
    port: u8,
    plane: Plane,
    lane: usize,
}

impl Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { guid, port, plane, lane } = self;
        write!(f, r#"{{guid="{guid}",port="{port}"{plane},lane="{lane}"}}"#)
    }
}

/// A switch's GUID, or that of an adapter's port, as `ibnetdiscover --ports` shows them.
pub(super) fn guid(snapshot: &Snapshot, port: PortId) -> Guid {
    snapshot[snapshot.agent_port(port)].guid.unwrap_or(snapshot[port.node].guid)
}
