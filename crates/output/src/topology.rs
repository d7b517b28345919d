//! The result of `discover`, as text and JSON.

use std::collections::BTreeSet;
use std::io::{self, Write};

use ibscope_core::Collection;
use ibscope_fabric::{
    AggregatedLink, Inventory, Membership, Node, Planes, Port, PortId, PortName, ReadError,
    Snapshot, Summary, VirtualPort, count, printable,
};
use ibscope_wire::smp::NodeKind;
use ibscope_wire::vendor::FirmwareVersion;
use ibscope_wire::{Guid, Lid};
use serde::Serialize;

use crate::json::{self, JsonStyle, List};
use crate::links::Row;
use crate::table;
use crate::text::{self, or};

fn lids(node: &Node) -> Vec<Lid> {
    let mut lids: Vec<_> =
        node.ports().iter().filter_map(|port| Some((port.guid, port.lid?))).collect();
    // The planes of a port have one GUID and one LID.
    lids.dedup();
    lids.into_iter().map(|(_, lid)| lid).collect()
}

/// Writes each switch with its links, and any adapter that is not on a switch.
pub fn text(out: impl Write, collection: &Collection) -> io::Result<()> {
    let Collection { snapshot, source, .. } = collection;
    let scope = &snapshot.scope;
    table::aligned(out, |out| {
        writeln!(out, "{} {source}", text::summary(snapshot.summary_of(scope)))?;
        text::write_scope(out, scope.description())?;
        let planes = Planes::of(snapshot);
        let nodes: BTreeSet<_> =
            scope.nodes(snapshot).map(|(id, _)| planes.first_chip(id)).collect();
        for id in nodes {
            let node = &snapshot[id];
            // An adapter on a switch has its line under that switch.
            if !node.is_switch()
                && node
                    .ports()
                    .iter()
                    .any(|port| port.peer().is_some_and(|peer| snapshot[peer.node].is_switch()))
            {
                continue;
            }
            let lid = or(lids(node).first().map(|lid| format!("  LID {lid}")), "");
            let chips = planes.chips(id);
            let size = match chips.len() {
                0 => count(usize::from(node.port_count), "port"),
                chips => count(chips, "chip"),
            };
            writeln!(out, "\n{} {}  {}{lid}  {size}", node.kind, node.name(), node.guid)?;
            let own = if chips.is_empty() { std::slice::from_ref(&id) } else { chips };
            let ports = own.iter().flat_map(|&chip| {
                snapshot[chip].ports().iter().map(move |port| chip.port(port.number()))
            });
            let mut ports: Vec<_> = ports.filter(|&port| scope.contains(port)).collect();
            ports.sort_by_key(|port| port.number);
            let mut listed = BTreeSet::new();
            for port in ports {
                let link = snapshot.link(port).map(|link| planes.link(snapshot, link));
                // A port has one line for all planes that lead to one peer, and one for the silent.
                let key = (port.number, link.as_ref().map(|link| link.first().ends()));
                let is_shown = link.as_ref().map_or(
                    snapshot[port].peer_unread.or(snapshot[port].unread).is_some(),
                    |link| !link.first().joins_chips(),
                );
                if is_shown && listed.insert(key) {
                    port_line(out, snapshot, port, link)?;
                }
            }
        }
        Ok(())
    })
}

fn port_line(
    out: &mut dyn Write,
    snapshot: &Snapshot,
    id: PortId,
    link: Option<AggregatedLink<'_>>,
) -> io::Result<()> {
    let node = &snapshot[id.node];
    let port = &snapshot[id];
    let label = node.port_label(id.number).filter(|label| **label != *id.number.to_string());
    let label = or(label.map(|label| format!(" [{}]", printable(&label))), "");
    let number = format!("{}{label}", id.number);
    let Some((link, far)) = link.zip(port.peer()) else {
        let why = or(port.peer_unread.or(port.unread), "");
        return writeln!(out, "  {number}\t{}\tunknown ({why})\t\t", or(port.rate(), "?"));
    };
    let is_second = link.planes().iter().any(|plane| plane.ends()[1] == far);
    let peer = &link.names()[usize::from(is_second)];
    let rate = or(link.rate_words(), "?");
    writeln!(out, "  {number}\t{rate}\t{peer}\t{}\tLID {}", peer.node_guid, or(peer.lid, "-"))?;
    virtual_ports(out, if node.is_switch() { &snapshot[far] } else { port })
}

/// Writes a line for each virtual port, in the columns of its adapter.
fn virtual_ports(out: &mut dyn Write, port: &Port) -> io::Result<()> {
    for entry in port.virtual_ports.iter().filter(|entry| entry.guid != port.guid) {
        let name = printable(entry.description.as_deref().unwrap_or_default());
        let state = if entry.active == Some(false) { " (not active)" } else { "" };
        let guid = or(entry.guid, "-");
        writeln!(
            out,
            "\t\t  virtual port {} {name}{state}\t{guid}\tLID {}",
            entry.index,
            or(entry.lid.or(port.lid), "-")
        )?;
    }
    match port.settings.as_ref().and_then(|settings| settings.virtual_ports_unread) {
        Some(why) => writeln!(out, "\t\t  virtual ports not checked ({why})\t\t"),
        None => Ok(()),
    }
}

#[derive(Serialize)]
struct NodeRow<'a> {
    guid: Guid,
    kind: NodeKind,
    description: Option<&'a str>,
    name: String,
    /// Each chip of a Q3400 is a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    chip: Option<u8>,
    ports: u8,
    lids: Vec<Lid>,
    vendor_id: Option<u32>,
    device_id: Option<u16>,
    system_guid: Option<Guid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    firmware: Option<FirmwareVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inventory: Option<&'a Inventory>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<OnPort<'a, Membership>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    virtual_ports: Vec<OnPort<'a, VirtualPort>>,
}

/// An entry of a list that each port has.
#[derive(Serialize)]
struct OnPort<'a, T> {
    port: u8,
    #[serde(flatten)]
    entry: &'a T,
}

fn on_ports<T>(node: &Node, list: fn(&Port) -> &[T]) -> Vec<OnPort<'_, T>> {
    let entries = node
        .ports()
        .iter()
        .flat_map(|port| list(port).iter().map(|entry| OnPort { port: port.number(), entry }));
    entries.collect()
}

/// A port that could not be read, or whose peer could not be read.
#[derive(Serialize)]
struct Gap {
    #[serde(flatten)]
    port: PortName,
    what: &'static str,
    reason: String,
}

/// Writes the nodes, the links, and the ports that could not be read.
pub fn json(out: impl Write, style: JsonStyle, collection: &Collection) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<N, L> {
        summary: Summary,
        nodes: N,
        links: L,
        unread: Vec<Gap>,
    }
    let snapshot = &collection.snapshot;
    let scope = &snapshot.scope;
    let planes = Planes::of(snapshot);
    let nodes = List(|| {
        scope.nodes(snapshot).map(|(_, node)| NodeRow {
            guid: node.guid,
            kind: node.kind,
            description: node.description.as_deref(),
            name: node.name(),
            chip: node.chip().map(|(_, number)| number),
            ports: node.port_count,
            lids: lids(node),
            vendor_id: node.vendor_id,
            device_id: node.device_id,
            system_guid: node.system_guid,
            firmware: node.firmware.as_ref().and_then(|info| info.version()),
            inventory: node.inventory.as_deref(),
            partitions: on_ports(node, |port| port.partitions.as_deref().unwrap_or_default()),
            virtual_ports: on_ports(node, |port| &port.virtual_ports),
        })
    });
    let gaps =
        snapshot.ports().filter(|(id, _)| scope.touches(id.node)).filter_map(|(id, port)| {
            let gap = |what, why: Option<ReadError>| {
                why.map(|why| Gap { port: snapshot.name_of(id), what, reason: why.to_string() })
            };
            gap("port", port.unread).or_else(|| gap("peer", port.peer_unread))
        });
    let links = List(|| Row::of_cables(snapshot, &planes));
    json::write_with_scope(
        out,
        style,
        scope,
        Body { summary: snapshot.summary_of(scope), nodes, links, unread: gaps.collect() },
    )
}
