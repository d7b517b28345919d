//! What the page's script is given. model.js describes it from that side.

mod planes;

use std::borrow::Cow;
use std::time::SystemTime;

use ibscope_core::with_lost_links;
use ibscope_fabric::{
    Baseline, NodeId, Planes, Port, PortId, Power, Snapshot, Summary, Tiers, printable,
};
use ibscope_health::{Finding, Silenced, Unchecked};
use ibscope_wire::smp::NodeKind;
use ibscope_wire::{Counter, CounterKind, Guid, Lid, Unit};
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
struct Placed<'a, F: Clone> {
    #[serde(flatten)]
    finding: Cow<'a, F>,
    /// As in the metrics, so that an alert can link to its finding.
    target: Option<String>,
    on_cable: bool,
}

impl<'a, F: Clone> Placed<'a, F> {
    fn new(finding: Cow<'a, F>, plain: &Finding) -> Self {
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
#[derive(Clone, Default, Serialize)]
struct PortData {
    number: u8,
    label: Option<String>,
    lid: Option<Lid>,
    peer: Option<(usize, u8)>,
    rate: Option<String>,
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
    /// The number of this plane, if it is among the `planes` of a port.
    plane: Option<u8>,
    /// The planes of an XDR port. The port itself has their sums, and the worst of their ratios.
    planes: Option<Vec<PortData>>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize)]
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
#[derive(Clone, Serialize)]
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
    let baseline = Baseline::new(snapshot, map.past);
    let drawn = match map.past {
        Some(past) if baseline.past_is_up_to_date() => Cow::Borrowed(past),
        Some(past) => Cow::Owned(with_lost_links(snapshot, past, |_| false)),
        None => Cow::Borrowed(snapshot),
    };
    let fabric = Fabric::new(snapshot, drawn, baseline);
    let names = fabric.aggregated_ports();
    let findings = map.report.findings.iter();
    let findings = findings.map(|it| Placed::new(planes::on_cables(it, |it| it, &names), it));
    let silenced =
        map.report.silenced.iter().map(|it| {
            Placed::new(planes::on_cables(it, |it| &mut it.finding, &names), &it.finding)
        });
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
        findings: findings.collect(),
        silenced: silenced.collect(),
        unchecked: &map.report.unchecked,
        origin: snapshot.origin.and_then(|port| fabric.place_of(port)),
        fabric,
    }
}

struct Fabric<'a> {
    snapshot: &'a Snapshot,
    /// The same nodes in the same places, and then those that are gone.
    drawn: Cow<'a, Snapshot>,
    /// Those of `drawn`, and those of `snapshot`.
    planes: Planes,
    present_planes: Planes,
    /// `drawn` with its planes joined, if it has planes.
    joined: Option<Snapshot>,
    /// Each node's place in the page's list. A switch's further chips have none.
    places: Vec<Option<usize>>,
    tiers: Tiers,
    baseline: Baseline<'a>,
    labels: LabelTables,
}

impl Serialize for Fabric<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shown = || self.drawn.nodes().filter(|(id, _)| self.places[id.index()].is_some());
        let nodes = List(|| shown().map(|(id, _)| self.node(id)));
        let mut fields = serializer.serialize_map(Some(2))?;
        fields.serialize_entry("nodes", &nodes)?;
        fields.serialize_entry("label_tables", &self.labels)?;
        fields.end()
    }
}

impl Fabric<'_> {
    fn is_cabled(&self, port: PortId) -> bool {
        self.drawn[port].is_cabled() || self.snapshot.port(port).is_some_and(Port::is_cabled)
    }

    fn node(&self, id: NodeId) -> NodeData {
        let node = &self.drawn[id];
        let ports = (1..=node.port_count).filter_map(|number| self.whole_port(id.port(number)));
        let ports: Vec<_> = ports.collect();
        let mut chips = self.planes.chips(id).iter().chain([&id]).copied();
        let present = chips.find(|chip| chip.index() < self.snapshot.nodes().len());
        let firmware = present.and_then(|id| self.snapshot[id].firmware.as_ref());
        let inventory = present.and_then(|id| self.present_planes.inventory(self.snapshot, id));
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
            hardware: inventory.as_deref().map(hardware).unwrap_or_default(),
            down_ports: self.down_ports(id, &ports),
            ports,
            targets: self.targets(id),
        }
    }

    fn down_ports(&self, id: NodeId, linked: &[PortData]) -> Vec<PortData> {
        let ports = (1..=self.drawn[id].port_count).map(|number| id.port(number));
        let is_down = |&port: &PortId| self.snapshot.port(port).is_some_and(Port::is_down);
        let down = ports.filter(is_down).filter(|&port| !self.drawn[port].is_cabled());
        let down = down.filter(|port| linked.iter().all(|it| it.number != port.number));
        down.map(|port| self.port(port)).collect()
    }

    fn port(&self, id: PortId) -> PortData {
        let baseline = &self.baseline;
        let outline = PortData {
            number: id.number,
            label: self.drawn.name_of(id).label.map(|label| printable(&label).into()),
            lid: self.drawn.lid(id),
            rate: self.drawn.link(id).and_then(|link| Some(link.rate()?.to_string())),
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
            rate: outline.rate.clone().or_else(|| Some(port.rate()?.to_string())),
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
