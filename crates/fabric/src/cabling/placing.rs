//! Looks up a cabling sheet's devices and ports in a fabric, and turns the sheet into a snapshot.

use std::collections::{HashMap, HashSet};

use ibscope_wire::Guid;
use ibscope_wire::smp::NodeKind;

use super::sheet::{Chip, End, Row, Sheet};
use crate::file::FileError;
use crate::snapshot::label::{caged_port, label_parts};
use crate::{Node, NodeId, Planes, PortId, Snapshot, some_of};

/// Where an end of a cable is in the fabric.
#[derive(Clone, Copy)]
enum Place<'a> {
    Port(PortId),
    /// On one of these adapters.
    Among(&'a [NodeId]),
    Absent,
}

/// A sheet as a snapshot.
pub(super) struct Placed<'a> {
    pub(super) planned: Snapshot,
    /// The node in the fabric for each planned node.
    pub(super) known: Vec<Option<NodeId>>,
    /// The row for each planned port, and which end of the row the port is.
    pub(super) rows: HashMap<PortId, (&'a Row, usize)>,
    /// An error for each row that was skipped.
    pub(super) unplaced: Vec<FileError>,
}

pub(super) fn place<'a>(sheet: &'a Sheet, fabric: &Snapshot) -> Placed<'a> {
    let names = Names::of(fabric);
    let mut errors = Vec::new();
    let mut placed = Vec::new();
    let mut indexes = Vec::new();
    for (index, row) in sheet.rows.iter().enumerate() {
        match row.ends.each_ref().map(|end| names.place(end)) {
            [Ok(a), Ok(b)] => {
                let places =
                    [by_cable(fabric, &row.ends[0], a, b), by_cable(fabric, &row.ends[1], b, a)];
                placed.push((row, places));
                indexes.push(index);
            }
            [Err(why), _] | [_, Err(why)] => errors.push((index, row.position.error(why))),
        }
    }
    let mut builder = Builder::new(fabric, &placed);
    for (index, (row, places)) in indexes.into_iter().zip(placed) {
        errors.extend(builder.add(row, places).err().map(|why| (index, row.position.error(why))));
    }
    errors.sort_by_key(|&(index, _)| index);
    let advice = sheet.advice.clone().filter(|_| !errors.is_empty());
    let unplaced = advice.into_iter().chain(errors.into_iter().map(|(_, error)| error)).collect();
    Placed { planned: builder.planned, known: builder.known, rows: builder.rows, unplaced }
}

/// If several adapters match a name, picks the adapter that is cabled to the row's other end.
fn by_cable<'a>(fabric: &Snapshot, end: &End, own: Place<'a>, other: Place<'_>) -> Place<'a> {
    let (Place::Among(adapters), Place::Port(far)) = (own, other) else { return own };
    let is_match = |peer: &PortId| {
        adapters.binary_search(&peer.node).is_ok() && end.number.is_none_or(|it| it == peer.number)
    };
    fabric[far].peer().filter(is_match).map_or(own, Place::Port)
}

fn key(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn title(end: &End) -> String {
    let name =
        end.guid.filter(|_| end.name.is_empty()).map_or(end.name.clone(), |it| it.to_string());
    let name = end.chip.map_or(name.clone(), |chip| format!("{name}/{chip}"));
    end.adapter.as_ref().map_or(name.clone(), |adapter| format!("{name} {adapter}"))
}

/// The fabric's nodes, indexed by every name that a sheet may use.
struct Names<'a> {
    fabric: &'a Snapshot,
    guids: HashMap<Guid, Vec<NodeId>>,
    by_full_name: HashMap<String, Vec<NodeId>>,
    /// Nodes by the name of the host or director switch that they are part of.
    parts: HashMap<String, Vec<NodeId>>,
    /// The adapter names in use, without their numbers, such as `mlx5_`.
    adapters: HashSet<String>,
}

impl<'a> Names<'a> {
    fn of(fabric: &'a Snapshot) -> Self {
        fn add(list: &mut Vec<NodeId>, id: NodeId) {
            list.extend((list.last() != Some(&id)).then_some(id));
        }

        let mut names = Self {
            fabric,
            guids: HashMap::new(),
            by_full_name: HashMap::new(),
            parts: HashMap::new(),
            adapters: HashSet::new(),
        };
        let planes = Planes::of(fabric);
        let mut nodes: Vec<_> = fabric.nodes().collect();
        // A chip that has given its ports to the first chip stands for the whole switch.
        for (id, _) in nodes.iter_mut().filter(|(_, node)| node.ports().is_empty()) {
            *id = planes.first_chip(*id);
        }
        nodes.sort_by_key(|&(id, _)| id);
        for (id, node) in nodes {
            node.guids().for_each(|guid| add(names.guids.entry(guid).or_default(), id));
            let with_adapter = node.adapter_name().into_iter().flat_map(|adapter| {
                node.host_names().map(move |host| key(&format!("{host} {adapter}")))
            });
            let chip_names = node.chip_names().map(|name| key(&name));
            for name in node.full_names().map(key).chain(with_adapter).chain(chip_names) {
                add(names.by_full_name.entry(name).or_default(), id);
            }
            node.unit_names().for_each(|name| add(names.parts.entry(key(name)).or_default(), id));
            names.adapters.extend(node.adapter_name().map(adapter_prefix));
        }
        names
    }

    fn nodes(&self, end: &End) -> Result<&[NodeId], String> {
        if let Some(found) = end.guid.and_then(|guid| self.guids.get(&guid)) {
            return Ok(found);
        }
        let name = key(&end.name);
        let (host, rest) = name.split_at(name.find(' ').unwrap_or(name.len()));
        let spellings = [name.clone(), format!("{}{rest}", host.split('.').next().unwrap_or(host))];
        let spellings = spellings.iter().filter(|name| !name.is_empty());
        let by_full_name = spellings.clone().find_map(|name| self.by_full_name.get(name));
        let part = spellings.clone().find_map(|name| self.parts.get(name));
        let found = by_full_name.or(part).map_or(&[][..], Vec::as_slice);
        let is_host = found.first().is_some_and(|&id| self.fabric[id].adapter_name().is_some());
        let Some(adapter) = end.adapter.as_deref().filter(|_| is_host && by_full_name.is_none())
        else {
            return Ok(found);
        };
        if !self.adapters.contains(&adapter_prefix(adapter)) {
            let own: Vec<_> = found.iter().map(|&id| self.fabric[id].name()).collect();
            return Err(format!(
                "{adapter} is no port, and no name of an adapter such as {}",
                some_of(&own, 3)
            ));
        }
        let mut named = spellings.map(|name| key(&format!("{name} {adapter}")));
        Ok(named.find_map(|name| self.by_full_name.get(&name)).map_or(&[], Vec::as_slice))
    }

    fn place(&self, end: &End) -> Result<Place<'_>, String> {
        let nodes = self.nodes(end)?;
        if let Some(chip) = end.chip.filter(|_| !nodes.is_empty()) {
            return self.place_on_director(nodes, chip, end);
        }
        match nodes {
            [] => Ok(Place::Absent),
            &[node] => port_on(self.fabric, node, end).map(Place::Port),
            several if !self.fabric[several[0]].is_switch() => Ok(Place::Among(several)),
            several if several.iter().any(|&id| self.chip(id).is_some()) => Err(format!(
                "{} is a director switch with {} chips; give the port as in Blade 16_Port 2/20, or give the chip's GUID",
                title(end),
                several.len()
            )),
            several => {
                Err(format!("{} fits {} switches; give its GUID", title(end), several.len()))
            }
        }
    }

    fn chip(&self, id: NodeId) -> Option<Chip> {
        Chip::in_description(self.fabric[id].description.as_deref()?)
    }

    fn place_on_director(
        &self,
        nodes: &[NodeId],
        chip: Chip,
        end: &End,
    ) -> Result<Place<'_>, String> {
        let mut found = nodes.iter().copied().filter(|&id| self.chip(id) == Some(chip));
        match (found.next(), found.next()) {
            (Some(node), None) => port_on(self.fabric, node, end).map(Place::Port),
            (Some(_), Some(_)) => Err(format!("{} fits several chips; give its GUID", title(end))),
            _ if nodes.iter().any(|&id| self.fabric[id].director().is_some()) => Ok(Place::Absent),
            _ => Err(format!("{} is no director switch, so it has no chip {chip}", end.name)),
        }
    }
}

/// `mlx5_` for `mlx5_3`.
fn adapter_prefix(adapter: &str) -> String {
    adapter.trim_end_matches(|c: char| c.is_ascii_digit()).to_lowercase()
}

fn port_on(fabric: &Snapshot, id: NodeId, end: &End) -> Result<PortId, String> {
    let node = &fabric[id];
    let number = match end.label.as_deref() {
        Some(label) if node.is_switch() || end.adapter.is_none() => {
            node.port_labelled(label).ok_or_else(|| {
                format!("no port of {} is known by the label {label}; give its number", node.name())
            })?
        }
        _ if node.is_switch() => {
            end.number.ok_or_else(|| format!("{} needs a port", node.name()))?
        }
        _ => {
            let by_guid =
                node.ports().iter().find(|port| port.guid.is_some() && port.guid == end.guid);
            match (end.number, by_guid, node.ports()) {
                // The number of any plane stands for the aggregated port.
                (Some(number), _, ports) if node.is_joined && number <= node.port_count => {
                    let mut known = ports.iter().map(crate::Port::number);
                    known.rfind(|&known| known <= number).unwrap_or(number)
                }
                (Some(number), ..) => number,
                (None, Some(port), _) | (None, None, [port]) => port.number(),
                _ => return Err(format!("{} has several ports; say which", node.name())),
            }
        }
    };
    if number <= node.port_count {
        Ok(id.port(number))
    } else {
        Err(format!("{} has no port {number}; its last is {}", node.name(), node.port_count))
    }
}

type SwitchKey = (String, Option<Guid>, Option<Chip>);

fn switch_key(end: &End) -> SwitchKey {
    (key(&end.name), end.guid, end.chip)
}

struct Builder<'a, 'f> {
    fabric: &'f Snapshot,
    planned: Snapshot,
    known: Vec<Option<NodeId>>,
    /// The planned node for each node of the fabric.
    copies: HashMap<NodeId, NodeId>,
    /// The fabric's ports that a row identifies without ambiguity.
    claimed: HashSet<PortId>,
    /// Devices that the fabric lacks, and whose port numbers or labels show that they are switches.
    switches: HashMap<SwitchKey, Option<NodeId>>,
    rows: HashMap<PortId, (&'a Row, usize)>,
}

impl<'a, 'f> Builder<'a, 'f> {
    fn new(fabric: &'f Snapshot, rows: &[(&Row, [Place<'_>; 2])]) -> Self {
        let mut builder = Self {
            fabric,
            planned: Snapshot::default(),
            known: Vec::new(),
            copies: HashMap::new(),
            claimed: HashSet::new(),
            switches: HashMap::new(),
            rows: HashMap::new(),
        };
        for (end, place) in rows.iter().flat_map(|(row, places)| row.ends.iter().zip(places)) {
            let is_switch = end.number.is_some_and(|number| number > 2)
                || end.chip.is_some()
                || (end.label.is_some() && end.adapter.is_none());
            match *place {
                Place::Port(port) => _ = builder.claimed.insert(port),
                Place::Absent if is_switch => {
                    builder.switches.insert(switch_key(end), None);
                }
                _ => {}
            }
        }
        builder
    }

    fn add(&mut self, row: &'a Row, places: [Place<'_>; 2]) -> Result<(), String> {
        let ends = [self.port(&row.ends[0], places[0])?, self.port(&row.ends[1], places[1])?];
        for at in [0, 1] {
            let Some((port, peer)) = ends[at].and_then(|it| Some((it, self.planned[it].peer()?)))
            else {
                continue;
            };
            // Sheets often list a cable from both of its ends.
            let is_same_absent_adapter = || {
                let title = key(&title(&row.ends[1 - at]));
                self.known[peer.node.index()].is_none()
                    && key(&self.planned[peer.node].name()) == title
            };
            if ends[1 - at].map_or_else(is_same_absent_adapter, |other| other == peer) {
                return Ok(());
            }
            let name = self.planned.name_of(port);
            let position = &self.rows[&port].0.position;
            return Err(format!("{position} has another cable on {name}"));
        }
        let [a, b] =
            [0, 1].map(|at| ends[at].unwrap_or_else(|| self.absent_adapter(&row.ends[at])));
        if a == b {
            return Err("both ends are the same port".into());
        }
        self.planned.connect(a, b);
        for (port, end) in [a, b].into_iter().zip(&row.ends) {
            // The label of a split port cannot be derived from its number, so keep the sheet's.
            let is_split = self.planned[port.node].has_split_ports();
            let shown = end.caption.as_ref().or(end.label.as_ref().filter(|_| is_split));
            let label = &mut self.planned[port].label;
            *label = label.take().or_else(|| shown.map(Into::into));
        }
        self.rows.extend([(a, (row, 0)), (b, (row, 1))]);
        Ok(())
    }

    /// The planned port. Returns `None` for a port on an absent adapter, because one host name may
    /// stand for many absent adapters.
    fn port(&mut self, end: &End, place: Place<'_>) -> Result<Option<PortId>, String> {
        const MAX_CANDIDATES: usize = 64;
        let port = match place {
            Place::Port(port) => port,
            Place::Absent => return Ok(self.absent_switch(end)),
            Place::Among(adapters) => {
                let ports = adapters.iter().filter_map(|&id| port_on(self.fabric, id, end).ok());
                let mut free = ports.filter(|port| !self.claimed.contains(port));
                match (adapters.len() <= MAX_CANDIDATES).then(|| (free.next(), free.next())) {
                    Some((None, _)) => return Ok(None),
                    Some((Some(only), None)) => only,
                    _ => {
                        let name = title(end);
                        let count = adapters.len();
                        return Err(format!(
                            "{name} fits {count} adapters; give the adapter's name or GUID"
                        ));
                    }
                }
            }
        };
        let copy = *self.copies.entry(port.node).or_insert_with(|| {
            self.known.push(Some(port.node));
            self.planned.add(self.fabric[port.node].identity())
        });
        Ok(Some(copy.port(port.number)))
    }

    fn absent_switch(&mut self, end: &End) -> Option<PortId> {
        let id = *self.switches.get_mut(&switch_key(end))?.get_or_insert_with(|| {
            let mut node = Node::new(end.guid.unwrap_or_default(), NodeKind::Switch, u8::MAX - 1);
            node.description = Some(if end.chip.is_some() { title(end) } else { end.name.clone() });
            self.known.push(None);
            self.planned.add(node)
        });
        let node = &mut self.planned[id];
        let Some(label) = end.label.as_deref() else { return Some(id.port(end.number?)) };
        // The switch's model is unknown. A label in a known format gives the port number, and any
        // other label gets a free port.
        let usual = label_parts(label).and_then(|parts| match parts[..] {
            [1, number] => number.try_into().ok(),
            _ => caged_port(&parts),
        });
        let known = node.ports().iter().find(|port| port.label.as_deref() == Some(label));
        let mut free =
            usual.into_iter().chain((1..u8::MAX).rev()).filter(|&it| node.port(it).is_none());
        let number = known.map(crate::Port::number).or_else(|| free.next())?;
        node.port_mut(number).label = Some(label.into());
        Some(id.port(number))
    }

    fn absent_adapter(&mut self, end: &End) -> PortId {
        let mut node = Node::new(end.guid.unwrap_or_default(), NodeKind::Adapter, 2);
        node.description = (!end.name.is_empty()).then(|| title(end));
        self.known.push(None);
        self.planned.add(node).port(end.number.unwrap_or(1))
    }
}
