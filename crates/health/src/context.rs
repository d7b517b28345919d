//! What the rules share: the snapshot as cables, and faults that explain other symptoms.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ibscope_fabric::{Baseline, Change, Link, NodeId, PortId, PortName, Reading, Scope, Snapshot};
use ibscope_wire::Counter;

use crate::finding::Draft;
use crate::rules::{duplicate_guid, subnet_manager};
use crate::{Check, Code, ExpectedRate, Severity, Thresholds};

/// A switch is blamed as a whole only if it has at least this many links, and all are affected.
const WHOLE_SWITCH: usize = 3;

pub(crate) struct Context<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) baseline: Baseline<'a>,
    pub(crate) scope: &'a Scope,
    pub(crate) thresholds: &'a Thresholds,
    pub(crate) expected_rate: Option<ExpectedRate>,
    /// The cables in scope.
    pub(crate) cables: Vec<Cable<'a>>,
    /// Nodes that share a GUID. A subnet manager leaves them half configured.
    pub(crate) twins: HashSet<NodeId>,
    pub(crate) lacks_master: bool,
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

impl<'a> Context<'a> {
    pub(crate) fn new(check: &'a Check<'a>) -> Self {
        let (snapshot, scope) = (check.snapshot, &check.scope);
        let silent = scope.ports(snapshot).filter(|&port| snapshot[port].peer_unread.is_some());
        let cables = scope
            .links(snapshot)
            .map(|link| link.ends()[0])
            .chain(silent)
            .map(|port| Cable::on(snapshot, port));
        Self {
            snapshot,
            baseline: Baseline::new(snapshot, check.since),
            scope,
            thresholds: &check.policy.thresholds,
            expected_rate: check.expected_rate,
            cables: cables.collect(),
            twins: duplicate_guid::groups(snapshot).into_values().flatten().collect(),
            lacks_master: subnet_manager::lacks_master(snapshot),
        }
    }

    pub(crate) fn name(&self, port: PortId) -> PortName {
        self.snapshot.name_of(port)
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
        Draft::new(code, severity, message).ports(self.names(cable)).symptom_of(Some(cable.key()))
    }

    pub(crate) fn reading(&self, port: PortId, counter: Counter) -> Option<Reading> {
        self.snapshot[port].counters.as_ref()?.get(counter)
    }

    /// The counter's change, if it rose.
    pub(crate) fn rise(&self, port: PortId, counter: Counter) -> Option<Change> {
        self.baseline.total_change(port, counter).filter(|change| change.amount > 0)
    }

    /// Splits `affected` into switches of which every cable is affected, and the other cables.
    pub(crate) fn by_whole_switch(
        &self,
        affected: Vec<Cable<'a>>,
    ) -> (BTreeMap<NodeId, Vec<Cable<'a>>>, Vec<Cable<'a>>) {
        let ports: BTreeSet<PortId> = affected.iter().flat_map(|cable| cable.ends()).collect();
        let is_whole = |&id: &NodeId| {
            let cabled = self.snapshot[id]
                .ports()
                .iter()
                .filter(|port| port.is_cabled())
                .map(|port| id.port(port.number()));
            let mut outer =
                cabled.filter(|&port| !self.snapshot.link(port).is_some_and(Link::is_internal));
            self.snapshot[id].is_switch()
                && outer.clone().count() >= WHOLE_SWITCH
                && outer.all(|port| ports.contains(&port))
        };
        let nodes: BTreeSet<NodeId> = ports.iter().map(|port| port.node).collect();
        let whole: BTreeSet<NodeId> = nodes.into_iter().filter(is_whole).collect();
        let (mut switches, mut rest) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for cable in affected {
            match cable.ends().find(|end| whole.contains(&end.node)) {
                Some(end) => switches.entry(end.node).or_default().push(cable.from(end)),
                None => rest.push(cable),
            }
        }
        (switches, rest)
    }
}
