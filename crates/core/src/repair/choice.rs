//! The switch port that a user's target stands for.

use std::collections::BTreeMap;

use ibscope_fabric::{Baseline, Planes, PortId, PortKey, PortName, Target, some_of};
use ibscope_health::{Repair, RepairState};

use crate::collect::Collection;
use crate::error::{Error, Result};

/// The switch end of one cable, or of one plane.
pub(super) struct Choice {
    /// The port on each chip. An ordinary port is its own only plane.
    pub(super) planes: Vec<PortId>,
    /// Whether the user named one plane of an XDR cable.
    pub(super) is_one_plane: bool,
}

/// The repairs that are not closed yet, and that have an end in one of `ports`.
pub(super) fn repairs_at(collection: &Collection, ports: &[PortId]) -> Vec<Repair> {
    let is_at = |repair: &&Repair| {
        ports.iter().any(|&port| repair.has_end(collection.snapshot.key_of(port)))
    };
    collection.memory.iter().flat_map(|memory| &memory.repairs).filter(is_at).cloned().collect()
}

/// The far end of a cable, now or as the history knows it.
pub(super) struct FarEnd {
    pub(super) name: PortName,
    /// Its place in the snapshot, if it is still in the fabric.
    port: Option<PortId>,
}

impl FarEnd {
    pub(super) fn of(collection: &Collection, port: PortId) -> Option<Self> {
        let snapshot = &collection.snapshot;
        if let Some(peer) = snapshot[port].peer() {
            return Some(Self { name: snapshot.name_of(peer), port: Some(peer) });
        }
        let known = collection.known_links.as_deref()?;
        let baseline = Baseline::new(snapshot, Some(known));
        let then = known[baseline.port_then(port)?].peer()?;
        let port = baseline.nodes_now(then.node).first().map(|node| node.port(then.number));
        let name = port.map_or_else(|| known.name_of(then), |now| snapshot.name_of(now));
        Some(Self { name, port })
    }

    pub(super) fn key(&self) -> PortKey {
        (self.name.node_guid, self.name.port)
    }
}

impl Choice {
    /// The switch end of the one link that `target` stands for. Of two switch ends, it is the end
    /// that is disabled or under repair, and otherwise the named end. With `only_disabled`, a host
    /// or switch stands for its one disabled link. An XDR link is a whole cable, unless the target
    /// names a chip.
    pub(super) fn of(
        collection: &Collection,
        target: &Target,
        only_disabled: bool,
    ) -> Result<Self> {
        let snapshot = &collection.snapshot;
        let planes = Planes::of(snapshot);
        let is_one_plane = target.names_a_chip(snapshot);
        let selections = target.resolve_whole(snapshot).unwrap_or_default();
        let is_one_node = selections
            .iter()
            .all(|it| planes.first_chip(it.node) == planes.first_chip(selections[0].node));
        let named = selections.iter().filter_map(|it| Some(it.node.port(it.port?)));
        let named: Vec<_> = named.filter(|_| is_one_node).collect();
        let mut ports: Vec<PortId> = match named[..] {
            [] => snapshot.scope.ports(snapshot).collect(),
            _ => {
                let far = named.iter().filter_map(|&port| FarEnd::of(collection, port)?.port);
                named.iter().copied().chain(far).collect()
            }
        };
        ports.retain(|port| snapshot[port.node].is_switch() && port.number != 0);
        let is_disabled = |port: &PortId| snapshot[*port].is_disabled();
        let is_under_repair = |port: PortId| {
            repairs_at(collection, &[port]).iter().any(|it| it.has_port(snapshot.key_of(port)))
        };
        let whole =
            |port: PortId| if is_one_plane { port } else { planes.aggregated_port(snapshot, port) };
        if !named.is_empty() {
            ports.sort_by_key(|port| (!is_disabled(port), !is_under_repair(*port)));
            let chosen = ports.first().copied().map(whole);
            ports.retain(|&port| Some(whole(port)) == chosen);
        } else if only_disabled && ports.iter().any(is_disabled) {
            ports.retain(is_disabled);
        }
        // An ordinary link on a chip is a cable of its own, whatever the other chips have there.
        let is_ordinary =
            |port: PortId| snapshot.link(port).is_some_and(|link| !planes.is_plane(snapshot, link));
        if !named.is_empty() && ports.iter().any(|&port| is_ordinary(port)) {
            ports.retain(|&port| snapshot[port].is_cabled() || snapshot[port].is_disabled());
        }
        let mut cables = BTreeMap::new();
        for &port in ports.iter().rev() {
            cables.insert(if is_ordinary(port) { port } else { whole(port) }, port);
        }
        let is_inner = |port: PortId| {
            snapshot.link(port).is_some_and(|link| link.is_internal())
                || snapshot[port.node].is_inner_port(port.number)
        };
        let name = |port: PortId| {
            let is_whole = !is_one_plane && !is_ordinary(port);
            if is_whole { snapshot.whole_name_of(port) } else { snapshot.name_of(port) }.to_string()
        };
        let port = match cables.into_values().collect::<Vec<_>>()[..] {
            [] => return invalid(target, "has no link to an external port of a switch"),
            ref all if all.iter().all(|&port| is_inner(port)) => {
                return invalid(target, "is a link inside a switch, and has no cable");
            }
            [port] => port,
            ref all => {
                let names = some_of(&all.iter().map(|&port| name(port)).collect::<Vec<_>>(), 8);
                return invalid(target, &format!("has several links; name one port: {names}"));
            }
        };
        let mut all = vec![port];
        if !is_one_plane && !is_ordinary(port) {
            all = planes.ports(snapshot, port);
            all.retain(|&plane| !is_ordinary(plane));
        }
        let choice = Self { planes: all, is_one_plane };
        choice.check_repairs(collection).map(|()| choice)
    }

    /// One record cannot say that a cable is out of service and that one of its planes is not.
    fn check_repairs(&self, collection: &Collection) -> Result<()> {
        let repairs = repairs_at(collection, &self.planes);
        let is_out = |it: &&Repair| it.planes.len() > 1 && it.state == RepairState::OutOfService;
        match repairs.iter().find(is_out).filter(|_| self.is_one_plane) {
            Some(Repair { port, .. }) => Err(Error::Refused(format!(
                "nothing was changed, because all planes of {port} are out of service; name {port} instead"
            ))),
            None => Ok(()),
        }
    }

    /// The same link from its other end, if that is on a switch.
    pub(super) fn other_end(&self, collection: &Collection) -> Option<Self> {
        let snapshot = &collection.snapshot;
        let mut peers = self.planes.iter().filter_map(|&plane| snapshot[plane].peer());
        let peer = peers.next().filter(|peer| snapshot[peer.node].is_switch())?;
        let planes = match self.planes[..] {
            [_] => vec![peer],
            _ => Planes::of(snapshot).ports(snapshot, peer),
        };
        // With a miswired plane, the other end is not the same cable.
        let is_same = peers.all(|it| planes.contains(&it))
            && (planes.iter().filter_map(|&it| snapshot[it].peer()))
                .all(|it| self.planes.contains(&it));
        is_same.then_some(Self { planes, is_one_plane: self.is_one_plane })
    }
}

fn invalid(target: &Target, why: &str) -> Result<Choice> {
    Err(Error::Invalid(format!("{target} {why}")))
}
