//! The links or the switch that would be taken out.

use std::collections::{BTreeSet, HashMap, VecDeque};

use ibscope_fabric::{Link, NodeId, Planes, PortId, SelectError, Snapshot, Target};
use ibscope_wire::Route;

/// Some links of one snapshot that would go down.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outage {
    ports: BTreeSet<PortId>,
    switch: Option<NodeId>,
}

impl Outage {
    /// The links on `ports`. Either end stands for its link.
    pub fn of_links(snapshot: &Snapshot, ports: impl IntoIterator<Item = PortId>) -> Self {
        let ends = ports.into_iter().flat_map(|port| [Some(port), snapshot[port].peer()]);
        Self { ports: ends.flatten().collect(), switch: None }
    }

    /// A switch or one chip, with all of its links.
    pub fn of_switch(snapshot: &Snapshot, switch: NodeId) -> Self {
        let cabled = snapshot[switch].ports().iter().filter(|port| port.is_cabled());
        let ports = cabled.map(|port| switch.port(port.number()));
        Self { switch: Some(switch), ..Self::of_links(snapshot, ports) }
    }

    /// The cables of which a plane would go down, and the cables of which all planes would. Both
    /// refer to the snapshot with its planes joined.
    pub(super) fn join(
        &self,
        snapshot: &Snapshot,
        planes: &Planes,
        joined: &Snapshot,
    ) -> [Self; 2] {
        if planes.is_empty() {
            return [self.clone(), self.clone()];
        }
        let mut touched = Self { ports: BTreeSet::new(), switch: None };
        let mut lost = touched.clone();
        for cable in planes.links(snapshot, self.links(snapshot)) {
            // An ordinary link may have stayed on its own chip.
            let places = [0, 1].map(|at| [cable.ends()[at], cable.first().ends()[at]]);
            let ends = places[0].into_iter().flat_map(|a| places[1].map(|b| [a, b]));
            let Some(ends) = ends.into_iter().find(|&[a, b]| joined[a].peer() == Some(b)) else {
                // A miswired plane narrows the cable on the port at each of its ends.
                let beside = cable.ends().into_iter().filter_map(|end| joined.link(end));
                touched.ports.extend(beside.flat_map(Link::ends));
                continue;
            };
            touched.ports.extend(ends);
            if cable.planes().iter().all(|&plane| self.has(plane)) {
                lost.ports.extend(ends);
            }
        }
        if self.is_whole_switch(snapshot, planes) {
            touched.switch = self.switch;
            lost.switch = self.switch;
        }
        [touched, lost]
    }

    /// Whether a switch is taken out with all of its chips.
    pub fn is_whole_switch(&self, snapshot: &Snapshot, planes: &Planes) -> bool {
        let is_out = |&chip: &NodeId| {
            let mut cabled = snapshot[chip].ports().iter().filter(|port| port.is_cabled());
            cabled.all(|port| self.ports.contains(&chip.port(port.number())))
        };
        self.switch.is_some_and(|switch| planes.chips(switch).iter().all(is_out))
    }

    /// What `target` names: the link on a port, a switch, or the links of an adapter or host. An
    /// XDR link is a whole cable, unless the target names a chip.
    pub fn of_target(snapshot: &Snapshot, target: &Target) -> Result<Self, SelectError> {
        let all = target.resolve_whole(snapshot)?;
        if snapshot[all[0].node].is_switch() && all[0].port.unwrap_or(0) == 0 {
            let ports = all.iter().flat_map(|chip| Self::of_switch(snapshot, chip.node).ports);
            return Ok(Self { ports: ports.collect(), switch: Some(all[0].node) });
        }
        let ports = all.iter().flat_map(|it| it.ports(snapshot));
        if target.names_a_chip(snapshot) {
            return Ok(Self::of_links(snapshot, ports));
        }
        let planes = Planes::of(snapshot);
        let named: BTreeSet<_> = ports.clone().flat_map(|it| planes.ports(snapshot, it)).collect();
        let mut ports = planes.cables(snapshot, ports);
        // A miswired plane leads to a port of another cable, and that cable stays.
        ports.retain(|it| {
            named.contains(it) || snapshot[*it].peer().is_none_or(|peer| named.contains(&peer))
        });
        Ok(Self { ports, switch: None })
    }

    /// Both ends of each link, and the ports that were named and have no link.
    pub fn ports(&self) -> &BTreeSet<PortId> {
        &self.ports
    }

    /// The switch, if a whole switch is taken out.
    pub fn switch(&self) -> Option<NodeId> {
        self.switch
    }

    /// Each link, once.
    pub fn links<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = Link<'a>> {
        let link = |&port: &PortId| snapshot.link(port).filter(|link| link.ends()[0] == port);
        self.ports.iter().filter_map(link)
    }

    /// The switches or chips that would lose a link, and that are not taken out themselves.
    pub fn switches_at_ends(&self, snapshot: &Snapshot) -> BTreeSet<NodeId> {
        let planes = Planes::of(snapshot);
        let taken_out = self.switch.map(|chip| planes.first_chip(chip));
        let ends = self.links(snapshot).flat_map(Link::ends).map(|end| end.node);
        ends.filter(|&it| snapshot[it].is_switch() && Some(planes.first_chip(it)) != taken_out)
            .collect()
    }

    /// Whether `link` is one of the links.
    pub fn has(&self, link: Link<'_>) -> bool {
        self.ports.contains(&link.ends()[0])
    }

    /// A shortest directed route from the local port to `node` that crosses none of the links.
    /// `None` if there is no such route, or if the snapshot does not know the local port.
    pub fn route_around(&self, snapshot: &Snapshot, node: NodeId) -> Option<Route> {
        let origin = snapshot.origin?;
        let mut routes = HashMap::from([(origin.node, Route::new(&[])?)]);
        let mut queue = VecDeque::from([origin.node]);
        while let Some(at) = queue.pop_front().filter(|_| !routes.contains_key(&node)) {
            for port in snapshot[at].ports() {
                let exit = at.port(port.number());
                let forwards = snapshot[at].is_switch() || exit == origin;
                if let Some(peer) = port.peer().filter(|_| forwards && !self.ports.contains(&exit))
                    && !routes.contains_key(&peer.node)
                    && let Some(route) = routes[&at].then(exit.number)
                {
                    routes.insert(peer.node, route);
                    queue.push_back(peer.node);
                }
            }
        }
        routes.remove(&node)
    }
}
