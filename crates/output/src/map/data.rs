//! What the page's script is given. model.js describes it from that side.

use std::borrow::Cow;
use std::time::SystemTime;

use ibscope_core::with_lost_links;
use ibscope_fabric::{
    Baseline, Node, NodeId, Port, PortId, Power, Snapshot, Summary, Tiers, printable,
};
use ibscope_health::{Finding, Silenced, Unchecked};
use ibscope_wire::smp::NodeKind;
use ibscope_wire::{Counter, CounterKind, Guid, Lid, Rate, Unit};
use serde::Serialize;
use serde::ser::SerializeMap;

use super::Map;
use super::targets::{LabelTables, Targets};
use crate::json::List;
use crate::text::or;

#[derive(Serialize)]
struct Data<'a> {
    source: &'a str,
    scope: Option<&'a str>,
    taken: Option<String>,
    refresh: Option<f64>,
    /// Whether the server has a history to ask.
    has_history: bool,
    summary: Summary,
    counters: Vec<CounterData>,
    findings: Vec<Placed<'a, Finding>>,
    silenced: Vec<Placed<'a, Silenced>>,
    unchecked: &'a [Unchecked],
    /// The port at which directed routes start.
    origin: Option<(usize, u8)>,
    #[serde(flatten)]
    fabric: Fabric<'a>,
}

#[derive(Serialize)]
struct Placed<'a, F> {
    #[serde(flatten)]
    finding: &'a F,
    /// As in the metrics, so that an alert can link to its finding.
    target: Option<String>,
    on_cable: bool,
}

impl<'a, F> Placed<'a, F> {
    fn new(finding: &'a F, plain: &Finding) -> Self {
        let target = plain.ports_in_stable_order().first().map(|port| port.target());
        Self { finding, target, on_cable: plain.is_on_one_cable() }
    }
}

#[derive(Serialize)]
struct CounterData {
    name: &'static str,
    meaning: &'static str,
    words: bool,
    error: bool,
}

#[derive(Serialize)]
struct NodeData {
    guid: Guid,
    name: String,
    host: Option<String>,
    kind: NodeKind,
    tier: usize,
    /// It is the aggregation node inside a switch.
    internal: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    firmware: Option<String>,
    /// Rows of a name and a value, about a switch's hardware.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hardware: Vec<(&'static str, String)>,
    ports: Vec<PortData>,
    /// The ports that are known to have no link, and have lost none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    down_ports: Vec<PortData>,
    #[serde(flatten)]
    targets: Targets,
}

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
struct PortData {
    number: u8,
    label: Option<String>,
    lid: Option<Lid>,
    peer: Option<(usize, u8)>,
    rate: Option<Rate>,
    state: Option<String>,
    lost: Option<bool>,
    /// Why the other end is unknown.
    silent: Option<String>,
    unread: Option<String>,
    /// By counter. This and the next are left out if there are none.
    values: Option<Vec<Option<u64>>>,
    changes: Option<Vec<Option<u64>>>,
    saturated: Option<Vec<usize>>,
    seconds: Option<f32>,
    sent: Option<f32>,
    received: Option<f32>,
    wait: Option<(f32, bool)>,
    fec: Option<Fec>,
    last_down: Option<String>,
    module: Option<Module>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Module {
    make: String,
    serial: Option<String>,
    metres: Option<f64>,
    celsius: Option<f32>,
    /// In dBm, by lane.
    receives: Option<Vec<f32>>,
    sends: Option<Vec<f32>>,
}

impl Module {
    fn of(port: &Port) -> Option<Self> {
        let module = port.module()?;
        let make = [module.vendor(), module.part(), Some(module.medium().to_string())];
        let lanes = |power: Power| power.lanes.into_iter().map(rounded).collect();
        Some(Self {
            make: printable(&make.into_iter().flatten().collect::<Vec<_>>().join(" ")).into(),
            serial: module.serial().map(|serial| printable(&serial).into()),
            metres: module.metres(),
            celsius: module.celsius().map(rounded),
            receives: port.rx_power().map(lanes),
            sends: port.tx_power().map(lanes),
        })
    }
}

/// A ratio, and whether it was seen rather than only bounded.
type Ratio = (f32, bool);

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Fec {
    mode: Option<String>,
    ber: Option<Ratio>,
    effective: Option<Ratio>,
    symbol: Option<Ratio>,
    resent: Option<Ratio>,
    /// Why there is no rate.
    why: Option<String>,
    lanes: Vec<Ratio>,
    /// Uncorrectable blocks: ever, and in the interval.
    lost: Option<u64>,
    newly_lost: Option<u64>,
}

pub(super) fn of<'a>(map: &'a Map<'a>) -> impl Serialize + 'a {
    let snapshot = map.snapshot;
    let drawn = match map.past {
        Some(past) => Cow::Owned(with_lost_links(snapshot, past, |_| false)),
        None => Cow::Borrowed(snapshot),
    };
    let (tiers, baseline) = (Tiers::of(&drawn), Baseline::new(snapshot, map.past));
    let labels = LabelTables::of(&drawn);
    let fabric = Fabric { snapshot, drawn, tiers, baseline, labels };
    let counter = |&counter: &Counter| CounterData {
        name: counter.name(),
        meaning: counter.meaning(),
        words: counter.unit() == Unit::Words,
        error: !matches!(counter.kind(), CounterKind::Traffic | CounterKind::Wait),
    };
    Data {
        source: map.source,
        scope: map.snapshot.scope.description(),
        taken: snapshot
            .taken
            .map(|at: SystemTime| humantime::format_rfc3339_seconds(at).to_string()),
        refresh: map.refresh.map(|interval| interval.as_secs_f64()),
        has_history: map.refresh.is_some() && map.report.history.is_some(),
        summary: snapshot.summary(),
        counters: Counter::ALL.iter().map(counter).collect(),
        findings: map.report.findings.iter().map(|found| Placed::new(found, found)).collect(),
        silenced: map.report.silenced.iter().map(|one| Placed::new(one, &one.finding)).collect(),
        unchecked: &map.report.unchecked,
        origin: snapshot.origin.map(|port| (port.node.index(), port.number)),
        fabric,
    }
}

struct Fabric<'a> {
    snapshot: &'a Snapshot,
    /// The same nodes in the same places, and then those that are gone.
    drawn: Cow<'a, Snapshot>,
    tiers: Tiers,
    baseline: Baseline<'a>,
    labels: LabelTables,
}

impl Serialize for Fabric<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes = List(|| self.drawn.nodes().map(|(id, node)| self.node(id, node)));
        let mut fields = serializer.serialize_map(Some(2))?;
        fields.serialize_entry("nodes", &nodes)?;
        fields.serialize_entry("label_tables", &self.labels)?;
        fields.end()
    }
}

impl Fabric<'_> {
    fn node(&self, id: NodeId, node: &Node) -> NodeData {
        let ports = (1..=node.port_count).map(|number| id.port(number)).filter(|&port| {
            self.drawn[port].is_cabled()
                || self.snapshot.port(port).is_some_and(|port| port.is_cabled())
        });
        let is_there = id.index() < self.snapshot.nodes().len();
        let firmware = is_there.then(|| self.snapshot[id].firmware.as_ref()).flatten();
        NodeData {
            guid: node.guid,
            name: node.name(),
            host: node.host().map(|host| printable(host).into()),
            kind: node.kind,
            tier: self.tiers.tier(id),
            internal: node.is_aggregation_node(),
            firmware: firmware.map(|info| {
                format!("{} on {}", or(info.version(), "?"), printable(&or(info.board(), "?")))
            }),
            hardware: is_there
                .then(|| self.snapshot[id].inventory.as_deref())
                .flatten()
                .map(hardware)
                .unwrap_or_default(),
            ports: ports.map(|port| self.port(port)).collect(),
            down_ports: self.down_ports(id),
            targets: Targets::of(node, is_there.then(|| &self.snapshot[id]), &self.labels),
        }
    }

    fn down_ports(&self, id: NodeId) -> Vec<PortData> {
        let ports = (1..=self.drawn[id].port_count).map(|number| id.port(number));
        let is_down = |&port: &PortId| self.snapshot.port(port).is_some_and(Port::is_down);
        let down = ports.filter(is_down).filter(|&port| !self.drawn[port].is_cabled());
        down.map(|port| self.port(port)).collect()
    }

    fn port(&self, id: PortId) -> PortData {
        let (drawn, baseline) = (&self.drawn[id], &self.baseline);
        let outline = PortData {
            number: id.number,
            label: self.drawn.name_of(id).label.map(|label| printable(&label).into()),
            lid: self.drawn.lid(id),
            peer: drawn.peer().map(|peer| (peer.node.index(), peer.number)),
            rate: self.drawn.link(id).and_then(|link| link.rate()),
            lost: Some(true),
            ..PortData::default()
        };
        let Some(port) = self.snapshot.port(id) else { return outline };
        let counters = || Counter::ALL.iter().copied();
        let readings =
            port.counters.current().map(|sample| counters().map(|counter| sample.get(counter)));
        let saturated = (readings.clone().into_iter().flatten().enumerate())
            .filter_map(|(index, reading)| reading?.saturated.then_some(index));
        let change = |counter| baseline.recent_change(id, counter);
        let seconds = change(Counter::SymbolError).map(|change| change.elapsed.as_secs_f32());
        PortData {
            rate: port.rate().filter(|_| outline.rate.is_none()).or(outline.rate),
            state: port
                .info
                .as_ref()
                .map(|info| format!("{}, {}", info.state(), info.physical_state())),
            lost: (!port.is_cabled()).then_some(true),
            silent: port.peer_unread.map(|why| why.to_string()),
            unread: port.counters.error().map(|why| why.to_string()),
            values: readings.map(|all| all.map(|reading| Some(reading?.value)).collect()),
            changes: seconds
                .map(|_| counters().map(|counter| Some(change(counter)?.amount)).collect()),
            saturated: Some(saturated.collect::<Vec<_>>()).filter(|list| !list.is_empty()),
            seconds,
            sent: baseline.utilisation(id, Counter::XmitData).map(rounded),
            received: baseline.utilisation(id, Counter::RcvData).map(rounded),
            wait: baseline.wait_share(id).map(|(share, is_exact)| (rounded(share), is_exact)),
            fec: (port.fec_mode_name().is_some() || port.phy_counters.is_read())
                .then(|| self.fec(id)),
            last_down: port.last_down(),
            module: Module::of(port),
            ..outline
        }
    }

    fn fec(&self, id: PortId) -> Fec {
        let ratio =
            |estimate: ibscope_fabric::Estimate| (rounded(estimate.at_most()), estimate.events > 0);
        let quality = self.baseline.quality(id);
        let ber = quality.as_ref().map_err(|why| *why).and_then(|quality| quality.raw_ber);
        let phy = self.baseline.phy_quality(id).ok();
        Fec {
            mode: self.snapshot[id].fec_mode_name(),
            effective: phy.as_ref().and_then(|phy| phy.effective).map(ratio),
            symbol: phy.as_ref().map(|phy| ratio(phy.symbol)),
            resent: phy.and_then(|phy| phy.retransmitted).map(ratio),
            ber: ber.ok().map(ratio),
            why: ber.err().map(|why| why.to_string()),
            lanes: quality.iter().flat_map(|quality| &quality.lanes).copied().map(ratio).collect(),
            lost: self.snapshot[id].fec.current().and_then(|sample| sample.uncorrectable_blocks()),
            newly_lost: quality.ok().and_then(|quality| Some(quality.uncorrectable?.ok()?.events)),
        }
    }
}

fn hardware(inventory: &ibscope_fabric::Inventory) -> Vec<(&'static str, String)> {
    let rows = [
        ("Model", inventory.part_number.clone()),
        ("Serial", inventory.serial.clone()),
        ("Chip", inventory.celsius.map(|celsius| format!("{celsius:.0} °C"))),
        ("Fans", crate::switches::fan_words(inventory)),
        ("Supplies", crate::switches::supply_words(inventory)),
    ];
    rows.into_iter().filter_map(|(name, value)| Some((name, printable(&value?).into()))).collect()
}

/// To three digits, which keeps the page small.
fn rounded(value: f64) -> f32 {
    format!("{value:.2e}").parse().unwrap_or_default()
}
