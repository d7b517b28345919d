//! What differs between two snapshots of a fabric.

mod links;
mod nodes;

use std::collections::BTreeSet;
use std::fmt;

use ibscope_fabric::cabling::Comparison;
use ibscope_fabric::{NodeId, Planes, Port, PortId, PortName, Scope, Snapshot, SubnetManager};
use ibscope_wire::{Counter, CounterKind};
use serde::Serialize;
use serde_with::SerializeDisplay;

use crate::words;

/// What kind of thing changed. Causes sort before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay)]
#[non_exhaustive]
pub enum DifferenceKind {
    /// `node-removed`: a node is gone or does not answer.
    NodeRemoved,
    /// `node-added`: a node is new.
    NodeAdded,
    /// `node-replaced`: a node with another GUID has this node's name or cables.
    NodeReplaced,
    /// `node-renamed`: a node's description changed.
    NodeRenamed,
    /// `node-moved`: an adapter is on another switch.
    NodeMoved,
    /// `link-removed`: a link is gone.
    LinkRemoved,
    /// `link-added`: a link is new.
    LinkAdded,
    /// `link-moved`: a cable has an end in another port.
    LinkMoved,
    /// `rate-changed`: a link's width or speed changed.
    RateChanged,
    /// `serial-changed`: a port has another cable or transceiver.
    SerialChanged,
    /// `firmware-changed`: a node runs another firmware version.
    FirmwareChanged,
    /// `lid-changed`: a port's LID or LMC changed.
    LidChanged,
    /// `manager-changed`: a subnet manager started or stopped, or its state or priority changed.
    ManagerChanged,
    /// `setting-changed`: a host's firmware, kernel or network setting changed.
    SettingChanged,
    /// `errors-rose`: a port's error, link-down or drop counters rose.
    ErrorsRose,
}

impl fmt::Display for DifferenceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NodeRemoved => "node-removed",
            Self::NodeAdded => "node-added",
            Self::NodeReplaced => "node-replaced",
            Self::NodeRenamed => "node-renamed",
            Self::NodeMoved => "node-moved",
            Self::LinkRemoved => "link-removed",
            Self::LinkAdded => "link-added",
            Self::LinkMoved => "link-moved",
            Self::RateChanged => "rate-changed",
            Self::SerialChanged => "serial-changed",
            Self::FirmwareChanged => "firmware-changed",
            Self::LidChanged => "lid-changed",
            Self::ManagerChanged => "manager-changed",
            Self::SettingChanged => "setting-changed",
            Self::ErrorsRose => "errors-rose",
        })
    }
}

/// One change. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// What kind it is.
    pub kind: DifferenceKind,
    /// A link's ends, or the ports that have a node's LIDs. The names are those of the new snapshot,
    /// unless the ports are gone.
    pub ports: Vec<PortName>,
    /// What changed, in one line.
    pub message: String,
    /// The value or place before, if it has one.
    pub old: Option<String>,
    /// The value or place now, if it has one.
    pub new: Option<String>,
}

/// The differences between `old` and `new`. `scope` refers to the ports of `new`. A value that is
/// unknown in either snapshot is not compared. Counters are not compared if `old` was taken later.
pub fn diff(old: &Snapshot, new: &Snapshot, scope: &Scope) -> Vec<Difference> {
    let mut differ = Differ {
        old,
        new,
        scope,
        pair: Comparison::between(old, new),
        old_planes: Planes::of(old),
        new_planes: Planes::of(new),
        found: Vec::new(),
    };
    differ.nodes();
    differ.links();
    differ.managers();
    differ.firmware();
    differ.serials();
    for (id, port) in old.ports() {
        if let Some(now) = differ.pair.port_now(id) {
            differ.port(id, port, now);
        }
    }
    differ.found.sort_by(|a, b| (a.kind, &a.message).cmp(&(b.kind, &b.message)));
    differ.found
}

struct Differ<'a> {
    old: &'a Snapshot,
    new: &'a Snapshot,
    scope: &'a Scope,
    pair: Comparison<'a>,
    old_planes: Planes,
    new_planes: Planes,
    found: Vec<Difference>,
}

/// The ports that have the node's LIDs.
fn agents(snapshot: &Snapshot, id: NodeId) -> Vec<PortName> {
    let ports = snapshot[id].ports().iter().map(|port| snapshot.agent_port(id.port(port.number())));
    ports.collect::<BTreeSet<_>>().into_iter().map(|port| snapshot.name_of(port)).collect()
}

impl Differ<'_> {
    fn add(&mut self, kind: DifferenceKind, ports: impl Into<Vec<PortName>>, message: String) {
        self.found.push(Difference { kind, ports: ports.into(), message, old: None, new: None });
    }

    fn change(
        &mut self,
        kind: DifferenceKind,
        ports: impl Into<Vec<PortName>>,
        subject: String,
        [old, new]: [String; 2],
    ) {
        let message = format!("{subject}: was {old}, is now {new}");
        self.found.push(Difference {
            kind,
            ports: ports.into(),
            message,
            old: Some(old),
            new: Some(new),
        });
    }

    fn was_in_scope(&self, port: PortId) -> bool {
        self.scope.is_everything()
            || self.pair.port_now(port).is_some_and(|now| self.scope.contains(now))
    }

    fn port(&mut self, id: PortId, before: &Port, now: PortId) {
        let port = &self.new[now];
        if !(self.scope.contains(now) || (now.number == 0 && self.scope.touches(now.node))) {
            return;
        }
        // A port that was read has an LMC even if it has no LID. In a file, a port has both or neither.
        let is_known = |port: &Port| port.lid.is_some() || port.lmc.is_some();
        let lmcs = before.lmc.zip(port.lmc).filter(|(before, now)| before != now);
        // The planes of a port share their LID.
        let first = self.new.first_plane(now);
        let first_before = &self.old[id.node.port(first.number)];
        let is_repeated =
            first != now && (first_before.lid, self.new[first].lid) == (before.lid, port.lid);
        let has_changed = before.lid != port.lid || lmcs.is_some();
        if is_known(before) && is_known(port) && has_changed && !is_repeated {
            let show = |port: &Port| match (port.lid, lmcs.and(port.lmc)) {
                (Some(lid), Some(lmc)) => format!("{lid} with LMC {lmc}"),
                (lid, _) => lid.map_or("none".into(), |lid| lid.to_string()),
            };
            let name = self.pair.name_now(now);
            self.change(
                DifferenceKind::LidChanged,
                [name.clone()],
                format!("the LID of {name}"),
                [show(before), show(port)],
            );
        }
        let is_same_hardware = self.old[id.node].guid == self.new[now.node].guid;
        let samples = before.counters.current().zip(port.counters.current());
        let Some((earlier, later)) =
            samples.filter(|_| is_same_hardware && self.old.taken <= self.new.taken)
        else {
            return;
        };
        let errors = Counter::ALL
            .iter()
            .filter(|counter| !matches!(counter.kind(), CounterKind::Traffic | CounterKind::Wait));
        let rise = |&counter| {
            Some(words::change(
                counter,
                later.since(earlier, counter).filter(|change| change.amount > 0)?,
            ))
        };
        let rises: Vec<_> = errors.filter_map(rise).collect();
        if !rises.is_empty() {
            let ends: Vec<_> = std::iter::once(now)
                .chain(port.peer())
                .map(|end| self.pair.name_now(end))
                .collect();
            let message = format!("{}: {}", ends[0], rises.join(", "));
            self.add(DifferenceKind::ErrorsRose, ends, message);
        }
    }

    fn serials(&mut self) {
        // The two ends of a cable have one serial number, and so have the ports of one cage.
        let mut seen = BTreeSet::new();
        for (id, before) in self.old.ports() {
            let Some(now) = self.pair.port_now(id).filter(|&now| self.scope.contains(now)) else {
                continue;
            };
            let serials = before.serial().zip(self.new[now].serial());
            if let Some(serials) = serials.filter(|it| it.0 != it.1 && seen.insert(it.clone())) {
                let ends = std::iter::once(now).chain(self.new[now].peer());
                let ends: Vec<_> = ends.map(|end| self.pair.name_now(end)).collect();
                let subject = format!("the serial number in {}", ends[0]);
                self.change(DifferenceKind::SerialChanged, ends, subject, serials.into());
            }
        }
    }

    fn managers(&mut self) {
        let Some((before, now)) = self.old.managers.as_ref().zip(self.new.managers.as_ref()) else {
            return;
        };
        let role = |manager: &SubnetManager| match &manager.info {
            Some(info) => format!("{}, priority {}", info.state(), info.priority()),
            None => "no answer".to_owned(),
        };
        let before: BTreeSet<_> =
            before.iter().map(|it| (self.pair.name_before(it.port), role(it))).collect();
        let now: BTreeSet<_> =
            now.iter().map(|it| (self.pair.name_now(it.port), role(it))).collect();
        if before != now {
            let ports: BTreeSet<_> =
                before.symmetric_difference(&now).map(|(port, _)| port.clone()).collect();
            let list = |managers: BTreeSet<(PortName, String)>| {
                let each: Vec<_> =
                    managers.iter().map(|(port, role)| format!("{port} ({role})")).collect();
                if each.is_empty() { "none".to_owned() } else { each.join(" and ") }
            };
            self.change(
                DifferenceKind::ManagerChanged,
                Vec::from_iter(ports),
                "the subnet manager".into(),
                [list(before), list(now)],
            );
        }
    }
}
