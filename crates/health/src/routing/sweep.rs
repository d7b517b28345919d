//! Following every switch's entry for one LID after another.

use std::collections::{BTreeMap, HashSet};

use ibscope_fabric::{Link, PortId, Snapshot};
use ibscope_wire::Lid;

use super::channels::{Channel, Channels, Far};
use super::cycle::Dependencies;
use super::outcome::{Break, RouteSummary, Routing};

/// An adapter or router port that takes part.
#[derive(Clone, Copy)]
struct Terminal {
    port: PortId,
    /// The position of its switch.
    switch: usize,
    is_host: bool,
    /// Whether it is one of several planes of a port.
    is_plane: bool,
}

/// What becomes of the packets that enter a switch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unvisited,
    /// They are being followed, and this is the switch's place on the trail.
    Open(usize),
    /// After so many more links.
    Arrives(usize),
    /// At this one of the LID's breaks.
    Breaks(usize),
    Unknown,
}

/// How many ports send into a switch, and how many of them are hosts'.
#[derive(Clone, Copy, Default)]
struct Senders {
    all: u64,
    hosts: u64,
}

struct Sweep<'a> {
    snapshot: &'a Snapshot,
    routing: Routing<'a>,
    /// By switch, hosts first.
    terminals: Vec<Vec<Terminal>>,
    senders: Vec<Senders>,
    /// By switch, the senders that are one plane of a port, and the switch's number as a chip.
    plane_senders: Vec<Senders>,
    chips: Vec<Option<u8>>,
    /// By switch, for the LID in hand; as are the rest.
    fates: Vec<Fate>,
    exits: Vec<Channel>,
    carries_hosts: Vec<bool>,
    /// Those whose packets arrive, each after the switch that it sends to.
    arriving: Vec<usize>,
    breaks: Vec<Break>,
    /// The switches that are being followed.
    trail: Vec<usize>,
    hops: Vec<u64>,
}

pub(crate) fn follow_all(snapshot: &Snapshot) -> Routing<'_> {
    let channels = Channels::of(snapshot);
    let (switches, count) = (channels.switches.len(), channels.exits.len());
    let adaptive = snapshot.adaptive_sls().map(|sls| sls != 0);
    let is_partly_adaptive =
        adaptive == Some(true) && snapshot.nodes().any(|(_, node)| node.adaptive_sls() == Some(0));
    let mut summary = RouteSummary { adaptive, is_partly_adaptive, ..RouteSummary::default() };
    let all = terminals(snapshot, &channels, &mut summary);
    let (mut terminals, mut senders) =
        (vec![Vec::new(); switches], vec![Senders::default(); switches]);
    let mut plane_senders = senders.clone();
    for terminal in &all {
        if terminal.is_plane {
            plane_senders[terminal.switch].all += 1;
            plane_senders[terminal.switch].hosts += u64::from(terminal.is_host);
        }
        terminals[terminal.switch].push(*terminal);
        senders[terminal.switch].all += 1;
        senders[terminal.switch].hosts += u64::from(terminal.is_host);
    }
    terminals.iter_mut().for_each(|own| own.sort_by_key(|terminal| !terminal.is_host));
    let chips =
        channels.switches.iter().map(|it| snapshot[it.id].chip().map(|chip| chip.1)).collect();
    let routing = Routing {
        summary,
        channels,
        breaks: BTreeMap::new(),
        host_dependencies: Dependencies::none(count),
        dependencies: Dependencies::none(count),
        load: vec![0; count],
    };
    let mut sweep = Sweep {
        snapshot,
        routing,
        terminals,
        senders,
        plane_senders,
        chips,
        fates: vec![Fate::Unvisited; switches],
        exits: vec![0; switches],
        carries_hosts: vec![false; switches],
        arriving: Vec::new(),
        breaks: Vec::new(),
        trail: Vec::new(),
        hops: vec![0; switches + 2],
    };
    // In the order of the tables, so that neighbouring entries are read from the cache.
    let mut destinations: Vec<_> =
        all.iter().flat_map(|to| snapshot[to.port].lids().map(move |lid| (lid, *to))).collect();
    destinations.sort_by_key(|(lid, _)| *lid);
    // Only the planes of one port share a LID here.
    let mut planes = Vec::new();
    for owners in destinations.chunk_by(|a, b| a.0 == b.0) {
        planes.clear();
        planes.extend(owners.iter().map(|&(_, plane)| plane));
        sweep.destination(owners[0].0, &planes);
    }

    let hops = sweep.hops.into_iter().enumerate().filter(|(_, paths)| *paths > 0);
    sweep.routing.summary.hops.extend(hops);
    sweep.routing
}

/// The ports on switches. Two adapters that are cabled to each other need no table.
fn terminals(
    snapshot: &Snapshot,
    channels: &Channels<'_>,
    summary: &mut RouteSummary,
) -> Vec<Terminal> {
    let duplicate_lids: HashSet<_> =
        snapshot.duplicate_lids().into_iter().flat_map(|(_, ports)| ports).collect();
    let ends =
        snapshot.ports().filter(|(id, port)| !snapshot[id.node].is_switch() && port.is_cabled());
    let mut terminals = Vec::new();
    for (port, known) in ends {
        let has_lid = known.lid.is_some() && !duplicate_lids.contains(&port);
        let Some(entry) = snapshot.crossing(port).ok().filter(|_| has_lid) else {
            summary.ports_left_out += 1;
            continue;
        };
        let mut planes = snapshot.planes_of(port).filter(|&it| snapshot.crossing(it).is_ok());
        summary.ports += usize::from(planes.next() == Some(port));
        let is_plane = snapshot.planes_of(port).count() > 1;
        let is_host = !snapshot[port.node].is_aggregation_node();
        match channels.positions[entry.node.index()] {
            Some(switch) => terminals.push(Terminal { port, switch, is_host, is_plane }),
            None => {
                summary.paths += known.lids().count() as u64;
                *summary.hops.entry(1).or_default() += known.lids().count() as u64;
            }
        }
    }
    terminals
}

impl Sweep<'_> {
    fn destination(&mut self, lid: Lid, planes: &[Terminal]) {
        let to = planes[0];
        self.fates.fill(Fate::Unvisited);
        self.arriving.clear();
        self.breaks.clear();
        for switch in 0..self.senders.len() {
            let Senders { mut all, mut hosts } = self.senders[switch];
            let own = planes.iter().filter(|plane| plane.switch == switch).count() as u64;
            (all, hosts) = (all - own, hosts - own * u64::from(to.is_host));
            // A port does not send on a plane that the destination lacks.
            let chip = self.chips[switch];
            let has_plane =
                |plane: &Terminal| self.chips[plane.switch].is_none_or(|it| Some(it) == chip);
            if chip.is_some() && !planes.iter().any(has_plane) {
                let idle = self.plane_senders[switch];
                (all, hosts) = (all - idle.all, hosts - idle.hosts);
            }
            let hosts = if to.is_host { hosts } else { 0 };
            self.carries_hosts[switch] = hosts > 0;
            if all == 0 {
                continue;
            }
            self.routing.summary.paths += all;
            match self.follow(switch, lid, planes) {
                Fate::Arrives(links) => self.hops[links + 1] += all,
                Fate::Breaks(index) => self.charge(index, switch, Senders { all, hosts }, lid, to),
                _ => self.routing.summary.unknown += all,
            }
        }
        self.add_dependencies();
    }

    /// Settles the fate of `first`, and of every switch after it that has none yet.
    fn follow(&mut self, first: usize, lid: Lid, to: &[Terminal]) -> Fate {
        let channels = &self.routing.channels;
        let mut broken = |at: Break| {
            self.breaks.push(at);
            Fate::Breaks(self.breaks.len() - 1)
        };
        let mut at = first;
        let mut fate = loop {
            match self.fates[at] {
                Fate::Unvisited => self.fates[at] = Fate::Open(self.trail.len()),
                Fate::Open(place) => {
                    let ring = self.trail[place..].iter();
                    let mut exits: Vec<_> =
                        ring.map(|&at| channels.exits[self.exits[at]]).collect();
                    let lowest = (0..exits.len()).min_by_key(|&index| exits[index]);
                    exits.rotate_left(lowest.unwrap_or(0));
                    break broken(Break::Loop(exits));
                }
                settled => break settled,
            }
            self.trail.push(at);
            let switch = &channels.switches[at];
            let Some(exit) = switch.exit(lid) else {
                let table = switch.table.filter(|table| table.unknown_lid() != Some(lid));
                break table.map_or(Fate::Unknown, |_| broken(Break::NoEntry(switch.id)));
            };
            self.exits[at] = exit;
            match channels.far[exit] {
                Far::Switch(next)
                    if self.chips[next] != self.chips[at]
                        && to
                            .iter()
                            .any(|it| it.is_plane && self.chips[it.switch] == self.chips[at])
                        && self
                            .snapshot
                            .link(channels.exits[exit])
                            .is_some_and(Link::joins_chips) =>
                {
                    break broken(Break::LeavesPlane(channels.exits[exit]));
                }
                Far::Switch(next) => at = next,
                Far::End(port) if to.iter().any(|plane| plane.port == port) => {
                    break Fate::Arrives(0);
                }
                Far::End(_) => break broken(Break::Misdelivered(channels.exits[exit])),
                Far::Down => break broken(Break::Down(channels.exits[exit])),
                Far::Unknown => break Fate::Unknown,
            }
        };
        while let Some(switch) = self.trail.pop() {
            if let Fate::Arrives(links) = &mut fate {
                *links += 1;
                self.arriving.push(switch);
            }
            self.fates[switch] = fate;
        }
        fate
    }

    fn charge(&mut self, index: usize, switch: usize, senders: Senders, lid: Lid, to: Terminal) {
        self.routing.summary.broken += senders.all;
        let damage = self.routing.breaks.entry(self.breaks[index].clone()).or_default();
        if damage.example.is_none() || (damage.host_paths == 0 && senders.hosts > 0) {
            let source = self.terminals[switch].iter().find(|source| source.port != to.port);
            damage.example = source.map(|source| (source.port, lid));
        }
        damage.paths += senders.all;
        damage.host_paths += senders.hosts;
        damage.lids.extend((damage.lids.last() != Some(&lid)).then_some(lid));
    }

    /// A route that does not arrive is a finding already, and adds none.
    fn add_dependencies(&mut self) {
        let Routing { channels, dependencies, host_dependencies, load, .. } = &mut self.routing;
        for &switch in self.arriving.iter().rev() {
            let (exit, carries_hosts) = (self.exits[switch], self.carries_hosts[switch]);
            load[exit] += u32::from(carries_hosts);
            let Far::Switch(next) = channels.far[exit] else { continue };
            self.carries_hosts[next] |= carries_hosts;
            if let Far::Switch(_) = channels.far[self.exits[next]] {
                let port = channels.exits[self.exits[next]].number;
                dependencies.add(exit, port);
                if carries_hosts {
                    host_dependencies.add(exit, port);
                }
            }
        }
    }
}
