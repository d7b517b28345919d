//! A node or port as a user names it.

use std::fmt;
use std::str::FromStr;

use ibscope_wire::smp::Destination;
use ibscope_wire::{Gid, Guid, Lid, Route};
use serde_with::DeserializeFromStr;

use super::SelectError;
use super::adapters::{adapters_of, is_virtual_machine};
use crate::snapshot::label::label_parts;
use crate::text::some_of;
use crate::{Node, NodeId, Planes, Port, PortId, Snapshot, printable};

const CANDIDATES_SHOWN: usize = 12;

/// A LID (`12`), GUID (`0x0002c9…`), GID (`fe80::2:c903:0:520`), directed route (`0,1,5`) or name,
/// with an optional `:PORT`. The port is a number, or a label such as `1/6/2`. A GID that is
/// followed by a port goes in brackets.
#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr)]
pub struct Target {
    text: String,
    pub(super) node: Form,
    port: Option<u8>,
    label: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Lid(Lid),
    Guid(Guid),
    Gid(Gid),
    Route(Route),
    Name(String),
}

/// What a [`Target`] stands for in one snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// The node.
    pub node: NodeId,
    /// The port, if one was named, or if an adapter's LID, port GUID or route implies one.
    pub port: Option<u8>,
}

impl Selection {
    /// The port, or else all of the node's ports that have a link.
    pub fn ports(self, snapshot: &Snapshot) -> Vec<PortId> {
        let cabled = || {
            snapshot[self.node]
                .ports()
                .iter()
                .filter(|port| port.is_cabled())
                .map(|port| self.node.port(port.number()))
                .collect()
        };
        self.port.map_or_else(cabled, |number| vec![self.node.port(number)])
    }
}

impl FromStr for Target {
    type Err = SelectError;

    fn from_str(text: &str) -> Result<Self, SelectError> {
        let wrong = |why: &dyn fmt::Display| SelectError(why.to_string());
        let is_number =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let text = text.trim();
        let labelled = text.rsplit_once(':').filter(|(_, label)| label_parts(label).is_some());
        let (node, port) =
            match text.rsplit_once(':') {
                // The last group of a GID is not a port number.
                _ if parse_gid(text).is_some() => (text, None),
                Some((node, _)) if labelled.is_some() => (node.trim_end(), None),
                Some((node, port)) if is_number(port) => {
                    let number = port.parse().ok().filter(|&number| number != u8::MAX);
                    (
                        node.trim_end(),
                        Some(number.ok_or_else(|| {
                            wrong(&format!("port {port} is past the highest, 254"))
                        })?),
                    )
                }
                _ => (text, None),
            };
        let hex = node.strip_prefix("0x").or_else(|| node.strip_prefix("0X"));
        let label = labelled.map(|(_, label)| label.trim().to_owned());
        if let Some(gid) = parse_gid(node) {
            return Ok(Self { text: text.to_owned(), node: Form::Gid(gid), port, label });
        }
        let node = match hex {
            _ if node.is_empty() => {
                return Err(wrong(&"a target needs a LID, GUID, GID, route or name"));
            }
            _ if node == "0" || (node.contains(',') && node.split(',').all(is_number)) => {
                Form::Route(node.parse().map_err(|error| wrong(&error))?)
            }
            // ibscope prints a name that several nodes share in this form, with the GUID in
            // brackets.
            Some(_) if node.ends_with(')') || node.contains("/U") => Form::Name(node.to_owned()),
            Some(digits) if digits.len() > 4 => {
                Form::Guid(node.parse().map_err(|error| wrong(&error))?)
            }
            _ if hex.is_some() || is_number(node) => {
                let lid = node.parse().ok().filter(|lid: &Lid| lid.is_unicast());
                Form::Lid(lid.ok_or_else(|| {
                    wrong(&format!("{} is not a LID from 1 to 49151", printable(node)))
                })?)
            }
            _ => Form::Name(node.to_owned()),
        };
        Ok(Self { text: text.to_owned(), node, port, label })
    }
}

fn parse_gid(text: &str) -> Option<Gid> {
    let in_brackets = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    in_brackets.unwrap_or(text).parse().ok()
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.text))
    }
}

impl Target {
    /// The destination, if it is known without a snapshot. That needs a LID or a route, and no port
    /// label.
    pub fn destination(&self) -> Option<Destination> {
        match &self.node {
            _ if self.label.is_some() => None,
            Form::Lid(lid) => Some(Destination::Lid(*lid)),
            Form::Route(route) => Some(Destination::Route(route.clone())),
            _ => None,
        }
    }

    /// The port after the colon, if that is a number.
    pub fn port(&self) -> Option<u8> {
        self.port
    }

    /// The one node that the target matches. If it matches several nodes, the error lists them.
    /// The name of a Q3400 stands for its first chip.
    pub fn resolve(&self, snapshot: &Snapshot) -> Result<Selection, SelectError> {
        let matches = self.matches(snapshot);
        let first_chip = self.chips(snapshot, &matches).map(|chips| vec![chips[0]]);
        match first_chip.unwrap_or(matches)[..] {
            [] => Err(self.not_found(snapshot)),
            [selection] => self.check_port(snapshot, selection),
            ref several => {
                let describe = |found: &Selection| {
                    let node = &snapshot[found.node];
                    format!("{} ({})", printable(node.short_name()), node.guid)
                };
                let names: Vec<_> = several.iter().map(describe).collect();
                let names = some_of(&names, CANDIDATES_SHOWN);
                Err(SelectError(format!(
                    "{self} fits {} nodes; name one of them: {names}",
                    several.len()
                )))
            }
        }
    }

    /// Like [`resolve`](Self::resolve), but a host's name stands for all of the host's adapters,
    /// and a Q3400's name for all of its chips.
    /// The list is not empty. A name that fits several hosts or switches is still an error.
    pub fn resolve_all(&self, snapshot: &Snapshot) -> Result<Vec<Selection>, SelectError> {
        let adapters = self.host_adapters(snapshot);
        if !adapters.is_empty() {
            return Ok(adapters);
        }
        let matches = self.matches(snapshot);
        if let Some(chips) = self.chips(snapshot, &matches) {
            return chips.into_iter().map(|chip| self.check_port(snapshot, chip)).collect();
        }
        match &matches[..] {
            // The planes of a multi-plane port have one GUID and one LID.
            planes @ [first, second, rest @ ..]
                if first != second
                    && second.node == first.node
                    && rest.iter().all(|other| other.node == first.node) =>
            {
                Ok(planes.to_vec())
            }
            _ => Ok(vec![self.resolve(snapshot)?]),
        }
    }

    /// Like [`resolve_all`](Self::resolve_all), but the GUID of a chip also stands for all chips
    /// of its switch, because findings name a switch by the GUID of one chip.
    pub fn resolve_whole(&self, snapshot: &Snapshot) -> Result<Vec<Selection>, SelectError> {
        let all = self.resolve_all(snapshot)?;
        match (&self.node, &all[..]) {
            (Form::Guid(_), &[Selection { node, port }]) if snapshot[node].chip().is_some() => {
                let planes = Planes::of(snapshot);
                Ok(planes.chips(node).iter().map(|&node| Selection { node, port }).collect())
            }
            _ => Ok(all),
        }
    }

    /// Whether the target is the name of one chip, as `leaf1/U3` and `leaf1/U3:7` are.
    pub fn names_a_chip(&self, snapshot: &Snapshot) -> bool {
        matches!(
            (&self.node, &self.matches(snapshot)[..]),
            (Form::Name(_), [only]) if snapshot[only.node].chip().is_some()
        )
    }

    /// If the target is the name of one switch that is made of chips, every chip.
    fn chips(&self, snapshot: &Snapshot, matches: &[Selection]) -> Option<Vec<Selection>> {
        let (Form::Name(_), [first, _, ..]) = (&self.node, matches) else { return None };
        snapshot[first.node].chip()?;
        let planes = Planes::of(snapshot);
        let chips = planes.chips(first.node);
        (matches.iter().all(|found| chips.contains(&found.node)))
            .then(|| chips.iter().map(|&node| Selection { node, port: first.port }).collect())
    }

    /// If the target is the name of one host, its adapters in the order of their names. With a
    /// `:PORT`, only the adapters that have that port. For a virtual machine, these are the
    /// physical ports that its virtual ports are on. Otherwise the list is empty.
    pub fn host_adapters(&self, snapshot: &Snapshot) -> Vec<Selection> {
        let (Form::Name(name), None) = (&self.node, &self.label) else { return Vec::new() };
        if is_virtual_machine(snapshot, name) {
            let ports = self.matches(snapshot).into_iter();
            return ports.filter_map(|port| self.check_port(snapshot, port).ok()).collect();
        }
        let adapters = adapters_of(snapshot, name);
        let is_only_a_host_name = self.matches(snapshot).iter().all(|found| {
            snapshot[found.node].host_names().any(|host| host.eq_ignore_ascii_case(name))
        });
        if !is_only_a_host_name {
            return Vec::new();
        }
        let selections = adapters.into_iter().map(|node| Selection { node, port: self.port });
        selections.filter_map(|selection| self.check_port(snapshot, selection).ok()).collect()
    }

    /// Every node that the target matches. To look up many targets, use a
    /// [`TargetIndex`](super::TargetIndex).
    pub fn matches(&self, snapshot: &Snapshot) -> Vec<Selection> {
        self.matches_among(snapshot, all_nodes(snapshot))
    }

    pub(super) fn matches_among(
        &self,
        snapshot: &Snapshot,
        candidates: impl Iterator<Item = NodeId> + Clone,
    ) -> Vec<Selection> {
        let mut found = self.nodes(snapshot, candidates);
        if let Some(label) = &self.label {
            found.retain_mut(|found| {
                found.port = snapshot[found.node].port_labelled(label);
                found.port.is_some()
            });
        }
        found
    }

    /// Whether the target matches a virtual port, and no physical node or port.
    pub fn is_virtual(&self, snapshot: &Snapshot) -> bool {
        let is_physical = |found: &Selection| {
            let node = &snapshot[found.node];
            match &self.node {
                Form::Lid(lid) => node.ports().iter().any(|it| it.lids().any(|own| own == *lid)),
                Form::Guid(guid) => node.guids().any(|own| own == *guid),
                Form::Gid(gid) => node.ports().iter().any(|it| it.guid == Some(gid.guid())),
                Form::Route(_) => true,
                Form::Name(name) => node.is_called(name) || node.is_part_of(name),
            }
        };
        let matches = self.matches(snapshot);
        !matches.is_empty() && !matches.iter().any(is_physical)
    }

    fn nodes(
        &self,
        snapshot: &Snapshot,
        candidates: impl Iterator<Item = NodeId> + Clone,
    ) -> Vec<Selection> {
        let at_port = |port: PortId| {
            let implied = (!snapshot[port.node].is_switch()).then_some(port.number);
            Selection { node: port.node, port: self.port.or(implied) }
        };
        let nodes = |fits: &dyn Fn(&Node) -> bool| {
            let fitting = candidates.clone().filter(|&node| fits(&snapshot[node]));
            let found: Vec<_> = fitting.map(|node| Selection { node, port: self.port }).collect();
            (!found.is_empty()).then_some(found)
        };
        let ports = |fits: &dyn Fn(&Port) -> bool| -> Vec<_> {
            let fitting = |node: NodeId| {
                let ports = snapshot[node].ports().iter().filter(|port| fits(port));
                ports.map(move |port| node.port(port.number()))
            };
            candidates.clone().flat_map(fitting).map(at_port).collect()
        };
        let found = match &self.node {
            Form::Lid(lid) => ports(&|port| port.lids().any(|own| own == *lid)),
            Form::Guid(guid) => nodes(&|node| node.guid == *guid)
                .unwrap_or_else(|| ports(&|port| port.guid == Some(*guid))),
            Form::Gid(gid) => ports(&|port| port.guid == Some(gid.guid())),
            Form::Route(route) => walk(snapshot, route).map(at_port).into_iter().collect(),
            Form::Name(name) => nodes(&|node| node.is_called(name))
                .or_else(|| nodes(&|node| node.is_part_of(name)))
                .unwrap_or_default(),
        };
        if found.is_empty() {
            return ports(&|port| port.virtual_ports.iter().any(|entry| self.names(entry)));
        }
        found
    }

    /// A virtual port stands for the physical port that it is on.
    fn names(&self, port: &crate::VirtualPort) -> bool {
        match &self.node {
            Form::Lid(lid) => port.lid == Some(*lid),
            Form::Guid(guid) => [port.guid, port.node_guid].contains(&Some(*guid)),
            Form::Gid(gid) => port.guid == Some(gid.guid()),
            Form::Route(_) => false,
            Form::Name(name) => port.names().any(|own| own.eq_ignore_ascii_case(name)),
        }
    }

    fn check_port(
        &self,
        snapshot: &Snapshot,
        selection: Selection,
    ) -> Result<Selection, SelectError> {
        let node = &snapshot[selection.node];
        let first = u8::from(!node.is_switch());
        match selection.port {
            Some(port) if !(first..=node.port_count).contains(&port) => Err(SelectError(format!(
                "{} has no port {port}; its last is {}",
                node.name(),
                node.port_count
            ))),
            _ => Ok(selection),
        }
    }

    fn not_found(&self, snapshot: &Snapshot) -> SelectError {
        let nodes = self.nodes(snapshot, all_nodes(snapshot));
        if let (Some(label), [found, ..]) = (&self.label, &nodes[..]) {
            let name = snapshot[found.node].name();
            let label = printable(label);
            return SelectError(format!(
                "no port of {name} is known by the label {label}; give its number"
            ));
        }
        SelectError(match &self.node {
            Form::Lid(lid) => format!("no port has LID {lid}"),
            Form::Guid(guid) => format!("no node or port has GUID {guid}"),
            Form::Gid(gid) => format!("no port has GUID {}, which is in GID {gid}", gid.guid()),
            Form::Route(_) if snapshot.origin.is_none() => {
                "a directed route needs a starting port, which this file does not give; use a name, LID or GUID".into()
            }
            Form::Route(route) => format!("route {route} leads to no node"),
            Form::Name(name) => {
                let wanted = name.to_lowercase();
                let names = snapshot.nodes().map(|(_, node)| node.name());
                let similar: Vec<_> =
                    names.filter(|own| own.to_lowercase().contains(&wanted)).collect();
                let hint = if similar.is_empty() {
                    String::new()
                } else {
                    format!("; these are close: {}", some_of(&similar, CANDIDATES_SHOWN))
                };
                format!("no node is called {}{hint}", printable(name))
            }
        })
    }
}

fn all_nodes(snapshot: &Snapshot) -> impl Iterator<Item = NodeId> + Clone {
    snapshot.nodes().map(|(id, _)| id)
}

fn walk(snapshot: &Snapshot, route: &Route) -> Option<PortId> {
    route.ports().iter().enumerate().try_fold(snapshot.origin?, |at, (hop, &exit)| {
        let forwards = snapshot[at.node].is_switch() || (hop == 0 && exit == at.number);
        snapshot[at.node.port(exit)].peer().filter(|_| forwards)
    })
}
