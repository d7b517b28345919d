//! The map has one node for a Q3400, and one link for the planes of a cable.

use std::borrow::Cow;
use std::collections::HashMap;

use ibscope_fabric::{Baseline, NodeId, Planes, PortId, PortKey, Snapshot, Tiers};
use ibscope_health::Finding;

use super::{Fabric, Fec, PortData};
use crate::map::targets::{LabelTables, Targets};

impl<'a> Fabric<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        drawn: Cow<'a, Snapshot>,
        baseline: Baseline<'a>,
    ) -> Self {
        let planes = Planes::of(&drawn);
        let joined = (!planes.is_empty()).then(|| planes.join(&drawn).into_owned());
        let cabling = joined.as_ref().unwrap_or(&drawn);
        let is_shown = |id: NodeId| {
            let is_a_part = planes.first_chip(id) != id || cabling[id].is_aggregation_node();
            joined.is_none() || !is_a_part || cabling[id].ports().iter().any(|it| it.is_cabled())
        };
        let mut next = 0..;
        let places = drawn.nodes().map(|(id, _)| is_shown(id).then(|| next.next()).flatten());
        let places = places.collect();
        let tiers = Tiers::of(cabling);
        let present_planes = Planes::of(snapshot);
        let labels = LabelTables::of(&drawn);
        Self { labels, snapshot, drawn, planes, present_planes, joined, places, tiers, baseline }
    }

    /// The node's place in the page's list, and the port's number there.
    pub(super) fn place_of(&self, port: PortId) -> Option<(usize, u8)> {
        let whole = self.planes.aggregated_port(&self.drawn, port);
        let port = if self.joined.is_some() { whole } else { port };
        Some((self.places[port.node.index()]?, port.number))
    }

    /// A switch is also found by the names and the addresses of its chips.
    pub(super) fn targets(&self, id: NodeId) -> Targets {
        let of = |id: NodeId| {
            let present = (id.index() < self.snapshot.nodes().len()).then(|| &self.snapshot[id]);
            Targets::of(&self.drawn[id], present, &self.labels)
        };
        let mut targets = of(id);
        for &chip in self.planes.chips(id) {
            let is_hidden = self.places[chip.index()].is_none();
            if is_hidden || chip == id {
                targets.add_chip(self.drawn[chip].chip_name(), is_hidden.then(|| of(chip)));
            }
        }
        targets
    }

    /// The port on the map, for each plane that is not on the map itself.
    pub(super) fn aggregated_ports(&self) -> HashMap<PortKey, PortKey> {
        let Some(joined) = &self.joined else { return HashMap::new() };
        let drawn = &*self.drawn;
        let ports =
            drawn.nodes().flat_map(|(id, node)| (0..=node.port_count).map(move |it| id.port(it)));
        let keys = ports.filter(|&port| !joined[port].is_cabled()).filter_map(|port| {
            // A plane that is down may be unknown, and the plane beside it then tells its port.
            let known = drawn[port.node].ports().first().map(|it| port.node.port(it.number()));
            let is_known = drawn.port(port).is_some() || drawn[port.node].is_switch();
            let whole = self.planes.aggregated_port(drawn, if is_known { port } else { known? });
            let has_planes = is_known || drawn.planes_of(known?).count() > 1;
            (has_planes && whole != port).then(|| (drawn.key_of(port), drawn.key_of(whole)))
        });
        keys.collect()
    }

    /// The port with all of its planes, if it has or had a link.
    pub(super) fn whole_port(&self, id: PortId) -> Option<PortData> {
        let drawn = &*self.drawn;
        let peer = self.joined.as_ref().unwrap_or(drawn)[id].peer();
        let mut port = match &self.joined {
            None => self.is_cabled(id).then(|| self.port(id))?,
            Some(_) => self.join(id, peer)?,
        };
        port.peer = peer.and_then(|peer| Some((self.places[peer.node.index()]?, peer.number)));
        Some(port)
    }

    fn join(&self, id: PortId, peer: Option<PortId>) -> Option<PortData> {
        let (drawn, planes) = (&*self.drawn, &self.planes);
        let whole = |port| planes.aggregated_port(drawn, port);
        let mut own: Vec<_> = match planes.chips(id.node) {
            [] if drawn[id.node].is_switch() => vec![id],
            [] => drawn[id.node].ports().iter().map(|it| id.node.port(it.number())).collect(),
            _ => planes.ports(drawn, id),
        };
        own.retain(|&plane| {
            let is_ordinary = drawn.link(plane).is_some_and(|link| !planes.is_plane(drawn, link));
            match drawn[plane].peer() {
                Some(far) if is_ordinary => peer == Some(far) || peer == Some(whole(far)),
                _ => whole(plane) == id && self.is_cabled(plane),
            }
        });
        own.retain(|plane| peer.is_some() || !drawn[plane.node].is_inner_port(plane.number));
        if let [only] = own[..] {
            return Some(PortData { number: id.number, ..self.port(only) });
        }
        let plane = |&id: &PortId| PortData {
            plane: planes.plane_number(drawn, id),
            module: None,
            ..self.port(id)
        };
        let each: Vec<_> = own.iter().map(plane).collect();
        let up: Vec<_> = each.iter().filter(|plane| plane.lost.is_none()).collect();
        let counted = if up.is_empty() { each.iter().collect() } else { up };
        let lost = counted.first()?.lost;
        let first = own[each.iter().position(|plane| plane.lost == lost)?];
        let speed = own.iter().filter_map(|&plane| drawn.link(plane)?.speed()).min();
        let sums = sums(self.port(first), &counted);
        Some(PortData {
            number: id.number,
            rate: speed.map(|speed| format!("{}x{speed}", counted.len())),
            planes: Some(each),
            ..sums
        })
    }
}

/// `first` with the figures of all `planes`. A sum is unknown if that of any plane is.
fn sums(first: PortData, planes: &[&PortData]) -> PortData {
    let all = || planes.iter().copied();
    let counters = |of: fn(&PortData) -> &Option<Vec<Option<u64>>>| {
        let lists: Vec<_> = all().map(|plane| of(plane).as_ref()).collect::<Option<_>>()?;
        let sum =
            |at: usize| lists.iter().try_fold(0_u64, |sum, it| Some(sum.saturating_add(it[at]?)));
        Some((0..lists.first()?.len()).map(sum).collect())
    };
    let mean = |of: fn(&PortData) -> Option<f32>| {
        Some(all().map(of).sum::<Option<f32>>()? / planes.len() as f32)
    };
    let mut saturated: Vec<_> = all().filter_map(|it| it.saturated.clone()).flatten().collect();
    saturated.sort_unstable();
    saturated.dedup();
    PortData {
        silent: all().find_map(|plane| plane.silent.clone()),
        unread: all().find_map(|plane| plane.unread.clone()),
        values: counters(|plane| &plane.values),
        changes: counters(|plane| &plane.changes),
        saturated: (!saturated.is_empty()).then_some(saturated),
        sent: mean(|plane| plane.sent),
        received: mean(|plane| plane.received),
        wait: all().filter_map(|plane| plane.wait).max_by(|a, b| a.0.total_cmp(&b.0)),
        fec: worst_fec(&all().filter_map(|plane| plane.fec.as_ref()).collect::<Vec<_>>()),
        ..first
    }
}

/// Each plane is one lane of the port. A plane that was not measured counts as the worst.
fn worst_fec(planes: &[&Fec]) -> Option<Fec> {
    let all = || planes.iter().copied();
    let ber = |fec: &Fec| fec.ber.map_or(f32::INFINITY, |(ratio, _)| ratio);
    let worst = |of: fn(&Fec) -> Option<(f32, bool)>| {
        all().filter_map(of).max_by(|a, b| a.1.cmp(&b.1).then(a.0.total_cmp(&b.0)))
    };
    let sum = |of: fn(&Fec) -> Option<u64>| all().filter_map(of).reduce(u64::saturating_add);
    Some(Fec {
        effective: worst(|fec| fec.effective),
        symbol: worst(|fec| fec.symbol),
        resent: worst(|fec| fec.resent),
        lanes: all().map(|fec| fec.ber).collect::<Option<_>>().unwrap_or_default(),
        lost: sum(|fec| fec.lost),
        newly_lost: sum(|fec| fec.newly_lost),
        ..all().max_by(|a, b| ber(a).total_cmp(&ber(b)))?.clone()
    })
}

/// `item`, with the ports of its finding changed to the ports that are on the map. The finding's
/// text still names the plane.
pub(super) fn on_cables<'a, F: Clone>(
    item: &'a F,
    finding: fn(&mut F) -> &mut Finding,
    ports: &HashMap<PortKey, PortKey>,
) -> Cow<'a, F> {
    let mut item = Cow::Borrowed(item);
    if !ports.is_empty() {
        for port in &mut finding(item.to_mut()).ports {
            let key = (port.node_guid, port.port);
            (port.node_guid, port.port) = ports.get(&key).copied().unwrap_or(key);
        }
    }
    item
}
