//! What the rules share: the snapshot as cables, and faults that explain other symptoms.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::BitOr;

use ibscope_fabric::cabling::{Comparison, Rewiring};
use ibscope_fabric::{
    Baseline, Change, Link, NodeId, Planes, Port, PortId, PortName, Reading, Sample, Scope,
    Snapshot, Tiers, printable,
};
use ibscope_wire::smp::PortState;
use ibscope_wire::{Counter, CounterKind, Guid};

use crate::draft::{About, Draft};
use crate::layout::Layout;
use crate::policy::SiteRouting;
use crate::routing::{self, Routing};
use crate::{Check, Code, ExpectedRate, Memory, Severity, Thresholds, duplicate_guids, islands};

/// A switch is blamed as a whole only from this many affected links, and a host from two.
const WHOLE_SWITCH: usize = 3;

/// Something that fails as a whole: a switch, a host, or an adapter of an unknown host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unit<'a> {
    Node(NodeId),
    /// All the adapters of this host.
    Host(&'a str),
}

impl<'a> Unit<'a> {
    pub(crate) fn of(snapshot: &'a Snapshot, node: NodeId) -> Self {
        snapshot[node].host().map_or(Self::Node(node), Self::Host)
    }

    pub(crate) fn about(self, snapshot: &Snapshot) -> About {
        match self {
            Self::Node(node) => About::node(&snapshot[node]),
            Self::Host(host) => About::host(host),
        }
    }

    pub(crate) fn name(self, snapshot: &Snapshot) -> String {
        match self {
            Self::Node(node) => snapshot[node].chip_name(),
            Self::Host(host) => printable(host).into_owned(),
        }
    }
}

pub(crate) struct Context<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) baseline: Baseline<'a>,
    pub(crate) memory: Option<&'a Memory>,
    pub(crate) scope: &'a Scope,
    pub(crate) thresholds: &'a Thresholds,
    pub(crate) expected_rate: Option<ExpectedRate>,
    /// The cables in scope.
    pub(crate) cables: Vec<Cable<'a>>,
    /// For each cable, the [`bits`] of the counters that are above zero at an end, traffic aside.
    counted: Vec<u32>,
    /// Nodes that share a GUID. A subnet manager leaves them half configured.
    pub(crate) nodes_sharing_a_guid: HashSet<NodeId>,
    /// Those nodes, by the GUID that they share.
    pub(crate) duplicate_guids: BTreeMap<Guid, BTreeSet<NodeId>>,
    pub(crate) lacks_master: bool,
    pub(crate) missing_hosts: &'a [String],
    pub(crate) tiers: Tiers,
    pub(crate) planes: Planes,
    layout: OnceCell<Layout>,
    /// The nodes that left the fabric between two readings, each with the first node of its island.
    pub(crate) departed: HashMap<NodeId, NodeId>,
    pub(crate) plan: Option<(Comparison<'a>, Rewiring)>,
    pub(crate) routing: Option<Routing<'a>>,
    pub(crate) site_routing: SiteRouting,
    pub(crate) audit: bool,
    pub(crate) has_port_keys: bool,
}

/// A link, or the one known end of a cable whose other end is silent.
#[derive(Clone, Copy)]
pub(crate) struct Cable<'a> {
    near: PortId,
    far: Option<PortId>,
    pub(crate) link: Option<Link<'a>>,
}

impl<'a> Cable<'a> {
    pub(crate) fn on(snapshot: &'a Snapshot, port: PortId) -> Self {
        Self {
            near: port,
            far: snapshot[port].peer().filter(|&peer| peer != port),
            link: snapshot.link(port),
        }
    }

    pub(crate) fn ends(self) -> impl Iterator<Item = PortId> + Clone {
        std::iter::once(self.near).chain(self.far)
    }

    /// The same cable with `end` first.
    pub(crate) fn from(self, end: PortId) -> Self {
        if end == self.near { self } else { Self { near: end, far: Some(self.near), ..self } }
    }

    pub(crate) fn key(self) -> PortId {
        self.far.map_or(self.near, |far| far.min(self.near))
    }
}

fn latest(port: &Port) -> Option<&Sample> {
    port.counters.current().or(port.counters.previous())
}

fn bits(counters: impl IntoIterator<Item = Counter>) -> u32 {
    const { assert!(Counter::ALL.len() <= u32::BITS as usize) };
    counters.into_iter().fold(0, |bits, counter| bits | 1 << counter as u32)
}

fn counted(snapshot: &Snapshot, cable: Cable<'_>) -> u32 {
    let above_zero = |sample: &Sample| {
        bits(Counter::ALL.iter().copied().filter(|&counter| {
            counter.kind() != CounterKind::Traffic
                && sample.get(counter).is_some_and(|reading| reading.value > 0)
        }))
    };
    cable.ends().filter_map(|end| latest(&snapshot[end])).map(above_zero).fold(0, BitOr::bitor)
}

impl<'a> Context<'a> {
    pub(crate) fn new(check: &'a Check<'a>) -> Self {
        let (snapshot, scope) = (check.snapshot, &check.scope);
        let silent = scope.ports(snapshot).filter(|&port| snapshot[port].peer_unread.is_some());
        // If the local link is not active, no counter could be read, in scope or not.
        let is_blind = |link: &Link<'_>| {
            link.state().is_some_and(|state| state != PortState::Active)
                && !link.ends().iter().any(|&end| scope.contains(end))
        };
        let local = snapshot.origin.and_then(|origin| snapshot.link(origin)).filter(is_blind);
        let cables = scope
            .links(snapshot)
            .chain(local)
            .map(|link| link.ends()[0])
            .chain(silent)
            .map(|port| Cable::on(snapshot, port));
        let cables: Vec<_> = cables.collect();
        let duplicate_guids = duplicate_guids::groups(snapshot);
        Self {
            snapshot,
            baseline: Baseline::new(snapshot, check.since)
                .with_readings(check.memory.map_or(&[], |memory| &memory.readings)),
            memory: check.memory,
            scope,
            thresholds: &check.policy.thresholds,
            expected_rate: check.expected_rate,
            counted: cables.iter().map(|&cable| counted(snapshot, cable)).collect(),
            cables,
            nodes_sharing_a_guid: duplicate_guids.values().flatten().copied().collect(),
            duplicate_guids,
            lacks_master: snapshot.lacks_master(),
            missing_hosts: &check.missing_hosts,
            tiers: Tiers::of(snapshot),
            planes: Planes::of(snapshot),
            layout: OnceCell::new(),
            departed: islands::departed(snapshot),
            plan: check.plan.map(|plan| {
                let comparison = plan.compare(snapshot);
                let rewiring = comparison.rewiring();
                (comparison, rewiring)
            }),
            routing: check.routes.then(|| routing::follow_all(snapshot)),
            site_routing: check.policy.routing,
            audit: check.audit,
            has_port_keys: check.has_port_keys,
        }
    }

    pub(crate) fn name(&self, port: PortId) -> PortName {
        let mut name = self.snapshot.name_of(port);
        if let Some((plan, _)) = &self.plan {
            let whole = self.planes.aggregated_port(self.snapshot, port);
            name.label = name.label.or_else(|| plan.name_now(whole).label);
        }
        name
    }

    /// The name of the aggregated port that `port` is a plane of.
    pub(crate) fn whole_name(&self, port: PortId) -> PortName {
        let mut name = self.name(self.planes.aggregated_port(self.snapshot, port));
        name.chip = None;
        name
    }

    pub(crate) fn names(&self, cable: Cable<'_>) -> Vec<PortName> {
        cable.ends().map(|end| self.name(end)).collect()
    }

    /// A finding about `cable`, to be merged with that cable's other symptoms.
    pub(crate) fn on_cable(
        &self,
        cable: Cable<'_>,
        code: Code,
        severity: Severity,
        message: impl Into<String>,
    ) -> Draft {
        Draft::on_link(self.names(cable), code, severity, message).symptom_of(Some(cable.key()))
    }

    pub(crate) fn reading(&self, port: PortId, counter: Counter) -> Option<Reading> {
        latest(&self.snapshot[port])?.get(counter)
    }

    /// The commands that clear the counters at both ends of `cable`.
    pub(crate) fn reset_commands(&self, cable: Cable<'_>) -> String {
        let command = |end| format!("ibscope counters {} --reset", self.name(end).target());
        cable.ends().map(command).collect::<Vec<_>>().join(" and ")
    }

    /// What to do about a port that is disabled.
    pub(crate) fn advice_to_enable(&self, port: PortId) -> String {
        // A disabled adapter port cannot be reached over the fabric.
        let how = if self.snapshot[port.node].is_switch() {
            format!("run ibscope enable {}", self.name(port).target())
        } else {
            "run ibscope check --local on its host, which gives the command".to_owned()
        };
        format!("Find out who disabled {} and why. To enable the port, {how}.", self.name(port))
    }

    /// The state of a port without a link, as in "leaf07:12 is disabled".
    pub(crate) fn describe_down_port(&self, id: PortId) -> String {
        let port = &self.snapshot[id];
        let state = if port.is_disabled() { "is disabled" } else { "is down" };
        let history =
            if port.has_lost_a_link() { ", and its counters show that it had a link" } else { "" };
        format!("{} {state}{history}", self.name(id))
    }

    /// Whether the port counters show the symbol errors that the PHY registers count.
    pub(crate) fn has_symbol_errors(&self, port: PortId) -> bool {
        let registers = self.snapshot[port].phy_counters.current();
        let in_registers = registers.map_or(0, |counters| counters.statistics().symbol_errors());
        self.reading(port, Counter::SymbolError)
            .is_some_and(|reading| reading.saturated || reading.value > in_registers / 2)
    }

    /// Where the ports of each switch lead. Only a fabric with a fault needs this.
    pub(crate) fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::of(self.snapshot, &self.tiers))
    }

    /// The cables at which one of `counters`, which are not of traffic, is above zero. A large
    /// fabric's samples outgrow the processor's cache, so a rule should not read them all.
    pub(crate) fn cables_counting(
        &self,
        counters: impl IntoIterator<Item = Counter>,
    ) -> impl Iterator<Item = Cable<'a>> {
        let wanted = bits(counters);
        let cables = self.cables.iter().zip(&self.counted);
        cables.filter(move |&(_, counted)| counted & wanted != 0).map(|(&cable, _)| cable)
    }

    /// Whether the history has a reading of `port` from the start of the window.
    pub(crate) fn is_remembered(&self, port: PortId) -> bool {
        let start = self.memory.and_then(|memory| memory.readings.first());
        start.is_some_and(|start| start.contains_key(&self.snapshot.key_of(port)))
    }

    /// The counter's change, if it rose.
    pub(crate) fn rise(&self, port: PortId, counter: Counter) -> Option<Change> {
        // Most are zero, which is far quicker to see than a change.
        self.reading(port, counter).filter(|reading| reading.value > 0)?;
        self.baseline.total_change(port, counter).filter(|change| change.amount > 0)
    }

    /// Splits `affected` into the switches and hosts of which every cable is affected, and the
    /// other cables. A cable that `is_unknown` does not count against that.
    pub(crate) fn by_whole_unit(
        &self,
        affected: Vec<Cable<'a>>,
        is_unknown: impl Fn(Cable<'_>) -> bool,
    ) -> (BTreeMap<Unit<'a>, Vec<Cable<'a>>>, Vec<Cable<'a>>) {
        let snapshot = self.snapshot;
        let ports: BTreeSet<PortId> = affected.iter().flat_map(|cable| cable.ends()).collect();
        let mut counts = BTreeMap::<Unit<'_>, usize>::new();
        // The planes of an adapter's port are one link.
        BTreeSet::from_iter(ports.iter().map(|&port| snapshot.first_plane(port)))
            .iter()
            .for_each(|port| *counts.entry(Unit::of(snapshot, port.node)).or_default() += 1);
        counts.retain(|unit, count| {
            *count >= if matches!(unit, Unit::Host(_)) { 2 } else { WHOLE_SWITCH }
        });
        for (id, _) in snapshot.ports().filter(|(id, port)| port.is_cabled() && !ports.contains(id))
        {
            if counts.is_empty() {
                break;
            }
            let cable = Cable::on(snapshot, id);
            if !cable.link.is_some_and(Link::is_internal) && !is_unknown(cable) {
                counts.remove(&Unit::of(snapshot, id.node));
            }
        }
        let (mut units, mut rest) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for cable in affected {
            match cable
                .ends()
                .map(|end| (Unit::of(snapshot, end.node), end))
                .filter(|(unit, _)| counts.contains_key(unit))
                .min()
            {
                Some((unit, end)) => units.entry(unit).or_default().push(cable.from(end)),
                None => rest.push(cable),
            }
        }
        (units, rest)
    }
}

/// The subject of a finding about nodes that came or went together: their first switch, or else
/// their first host.
pub(crate) fn about_nodes(snapshot: &Snapshot, nodes: &BTreeSet<NodeId>) -> About {
    let first = nodes.iter().min_by_key(|&&id| (!snapshot[id].is_switch(), snapshot[id].guid));
    first.map_or_else(About::whole_subnet, |&id| Unit::of(snapshot, id).about(snapshot))
}
