//! The links and the bandwidth that each switch and host would have left.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{Link, NodeId, Planes, PortId, Snapshot, Tiers};
use serde::Serialize;

use super::Outage;
use crate::graph::{SwitchGraph, end_ports, host_of, is_active};

/// Which links a [`Capacity`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkRole {
    /// A switch's links to the tier above it. In a ring or mesh, its links within its own tier.
    Uplink,
    /// A host's links.
    Adapter,
}

/// The uplinks of one switch, or the links of one host, with and without an outage.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Capacity {
    /// The switch or host. It is safe to print.
    pub name: String,
    /// The switch, if it is one.
    #[serde(skip)]
    pub switch: Option<NodeId>,
    /// Which of its links are counted.
    pub role: LinkRole,
    /// How many work now.
    pub links: usize,
    /// How many would still work.
    pub links_left: usize,
    /// How many it should have. That is more than `links` if some are up but not active, or if
    /// most switches beside it have more uplinks.
    pub links_expected: usize,
    /// The sum of their rates in Gb/s, if every rate is known.
    pub gbps: Option<f64>,
    /// The sum for the links that would still work.
    pub gbps_left: Option<f64>,
}

/// What an outage does to the cables of a fabric whose planes are joined.
pub(super) struct Cables<'a> {
    /// The cables that would lose a plane or more.
    pub(super) touched: &'a Outage,
    /// The cables that would lose all planes.
    pub(super) lost: &'a Outage,
    pub(super) works: &'a dyn Fn(Link<'_>) -> bool,
    /// A cable's Gb/s now, and those of its planes that would stay up.
    pub(super) rates: &'a dyn Fn(Link<'_>) -> Option<[f64; 2]>,
    pub(super) miswired: &'a [MiswiredPlane],
}

/// One end of a plane that leads elsewhere than the other planes of its port. It is part of no
/// cable, but it carries traffic.
pub(super) struct MiswiredPlane {
    /// The aggregated port at this end.
    port: PortId,
    peer: NodeId,
    gbps: f64,
    stays: bool,
}

pub(super) fn miswired_planes(
    snapshot: &Snapshot,
    planes: &Planes,
    joined: &Snapshot,
    outage: &Outage,
) -> Vec<MiswiredPlane> {
    let mut all = Vec::new();
    for link in
        snapshot.links().filter(|&link| !planes.is_empty() && planes.is_plane(snapshot, link))
    {
        let [a, b] = link.ends().map(|end| planes.aggregated_port(snapshot, end));
        if joined[a].peer() != Some(b)
            && is_active(link)
            && let Some(gbps) = link.rate().and_then(|rate| rate.nominal_gbps())
        {
            let stays = !outage.has(link);
            let end = |(port, peer)| MiswiredPlane { port, peer, gbps, stays };
            all.extend([(a, b.node), (b, a.node)].map(end));
        }
    }
    all
}

impl Capacity {
    fn new(
        name: String,
        role: LinkRole,
        links: &[Link<'_>],
        Cables { works, rates, .. }: &Cables<'_>,
        is_lost: impl Fn(Link<'_>) -> bool,
    ) -> Self {
        let working: Vec<_> = links.iter().copied().filter(|&link| works(link)).collect();
        let left: Vec<_> = working.iter().copied().filter(|&link| !is_lost(link)).collect();
        let gbps = |links: &[Link<'_>], at: usize| {
            links.iter().try_fold(0.0, |sum, &link| Some(sum + rates(link)?[at]))
        };
        Self {
            name,
            switch: None,
            role,
            links: working.len(),
            links_left: left.len(),
            links_expected: links.len(),
            gbps: gbps(&working, 0),
            gbps_left: gbps(&left, 1),
        }
    }

    fn add_plane(&mut self, gbps: f64, stays: bool) {
        self.gbps = self.gbps.map(|sum| sum + gbps);
        self.gbps_left = self.gbps_left.map(|sum| if stays { sum + gbps } else { sum });
    }

    /// The share of the expected links that would still work, from 0 to 1.
    pub fn share_left(&self) -> f64 {
        self.links_left as f64 / self.links_expected.max(1) as f64
    }
}

pub(super) fn left(
    snapshot: &Snapshot,
    tiers: &Tiers,
    cables: &Cables<'_>,
    cut_off: &[PortId],
) -> Vec<Capacity> {
    let outage = cables.touched;
    let graph = SwitchGraph::of(snapshot, |_| true);
    let uplinks = |switch: NodeId| -> Vec<(PortId, NodeId)> {
        let rise = |&(_, peer): &(PortId, NodeId)| tiers.tier(peer).cmp(&tiers.tier(switch));
        let links = graph.links(switch);
        let highest = links.iter().map(rise).max().filter(|rise| rise.is_ge());
        links.iter().copied().filter(|link| Some(rise(link)) == highest).collect()
    };
    let mut switches: BTreeSet<NodeId> = outage.ports().iter().map(|port| port.node).collect();
    switches.retain(|&switch| outage.switch() != Some(switch));
    let mut all = Vec::new();
    for switch in switches {
        let own = uplinks(switch);
        if !own.iter().any(|(port, _)| outage.ports().contains(port)) {
            continue;
        }
        let links: Vec<_> = own.iter().filter_map(|&(port, _)| snapshot.link(port)).collect();
        let name = snapshot[switch].name();
        let mut left =
            Capacity::new(name, LinkRole::Uplink, &links, cables, |it| cables.lost.has(it));
        let beside = own.iter().flat_map(|&(_, upper)| graph.links(upper)).map(|&(_, peer)| peer);
        let beside: BTreeSet<NodeId> = beside
            .filter(|&peer| peer != switch && tiers.tier(peer) == tiers.tier(switch))
            .collect();
        let mut counts: Vec<usize> = beside.into_iter().map(|peer| uplinks(peer).len()).collect();
        counts.sort_unstable();
        left.links_expected =
            counts.get(counts.len() / 2).map_or(own.len(), |&it| it.max(own.len()));
        left.switch = Some(switch);
        for plane in cables.miswired.iter().filter(|plane| plane.port.node == switch) {
            if own.iter().any(|&(_, upper)| tiers.tier(upper) == tiers.tier(plane.peer)) {
                left.add_plane(plane.gbps, plane.stays);
            }
        }
        all.push(left);
    }

    let is_narrowed =
        |it: &PortId| outage.ports().contains(it) && !cables.lost.ports().contains(it);
    let narrowed = end_ports(snapshot).filter(is_narrowed);
    let mut hosts: BTreeMap<String, Vec<Link<'_>>> = cut_off
        .iter()
        .copied()
        .chain(narrowed)
        .map(|port| (host_of(snapshot, port.node), Vec::new()))
        .collect();
    for port in end_ports(snapshot) {
        if let Some(links) = hosts.get_mut(&host_of(snapshot, port.node)) {
            links.extend(snapshot.link(port));
        }
    }
    let is_lost = |link: Link<'_>| link.ends().iter().any(|end| cut_off.binary_search(end).is_ok());
    for (host, links) in hosts {
        let mut left = Capacity::new(host, LinkRole::Adapter, &links, cables, is_lost);
        for plane in cables.miswired.iter().filter(|plane| !snapshot[plane.port.node].is_switch()) {
            if host_of(snapshot, plane.port.node) == left.name {
                left.add_plane(plane.gbps, plane.stays && !cut_off.contains(&plane.port));
            }
        }
        all.push(left);
    }
    all.sort_by(|a, b| {
        let by_name = || (a.role, &a.name).cmp(&(b.role, &b.name));
        a.share_left().total_cmp(&b.share_left()).then_with(by_name)
    });
    all
}
