//! The cables that differ between two fabrics, paired up into moves.
//!
//! A port has at most one old cable and one new. So those that differ form chains and rings in
//! which old and new alternate, and two neighbours in one are a cable with one end moved.

use std::collections::VecDeque;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::Comparison;
use crate::{Link, NodeId, PortId};

/// How the cables differ. The links inside switches, to aggregation nodes, are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewiring {
    /// How many cables are as they were.
    pub kept: usize,
    /// Those that are no longer there, by their ends [before](Comparison::before).
    pub gone: Vec<[PortId; 2]>,
    /// Those that may still be there, since an end is silent or faces silence; likewise.
    pub unknown: Vec<[PortId; 2]>,
    /// New ones, by their ends [now](Comparison::now).
    pub came: Vec<[PortId; 2]>,
    /// Those that are plugged elsewhere. The cables of one group have taken each other's ports,
    /// and are in an order in which they can be put back.
    pub moved: Vec<Vec<Move>>,
}

/// A cable whose second end is plugged elsewhere. So may its first be, on the same node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Move {
    /// Its ends before.
    pub before: [PortId; 2],
    /// The same ends now.
    pub now: [PortId; 2],
}

/// A port, as the new fabric knows it if it can.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Socket {
    Here(PortId),
    Absent(PortId),
}

#[derive(Clone, Copy)]
struct Cable {
    is_old: bool,
    /// In its own snapshot.
    ends: [PortId; 2],
    sockets: [Socket; 2],
}

impl Cable {
    fn reversed(mut self) -> Self {
        self.ends.reverse();
        self.sockets.reverse();
        self
    }
}

impl Comparison<'_> {
    /// Compares the cables.
    pub fn rewiring(&self) -> Rewiring {
        let mut rewiring = Rewiring::default();
        let cables = self.differing(&mut rewiring);
        for (chain, is_ring) in chains(&cables) {
            let (moves, left_over) = self.pair_up(chain, is_ring);
            rewiring.moved.extend(moves.into_iter().filter(|moves| !moves.is_empty()));
            match left_over {
                Some(Cable { is_old: true, ends, .. }) => rewiring.gone.push(ends),
                Some(Cable { ends, .. }) => rewiring.came.push(ends),
                None => {}
            }
        }
        self.pair_by_nodes(&mut rewiring);
        rewiring
    }

    fn differing(&self, rewiring: &mut Rewiring) -> Vec<Cable> {
        let (mut cables, mut accounted) = (Vec::new(), HashSet::new());
        let is_cable = |link: &Link<'_>| !link.is_internal();
        let is_dark = |port: &crate::Port| {
            port.peer().is_none() && port.peer_unread.or(port.unread).is_some()
        };
        for ends in self.old.links().filter(is_cable).map(Link::ends) {
            let now = ends.map(|end| self.port_now(end));
            if now[1].is_some() && now[0].is_some_and(|first| self.new[first].peer() == now[1]) {
                rewiring.kept += 1;
                accounted.extend(now.into_iter().flatten());
            } else if now.iter().flatten().any(|&end| is_dark(&self.new[end]))
                && now.iter().flatten().all(|&end| self.new[end].peer().is_none())
            {
                rewiring.unknown.push(ends);
            } else {
                let sockets =
                    [0, 1].map(|at| now[at].map_or(Socket::Absent(ends[at]), Socket::Here));
                cables.push(Cable { is_old: true, ends, sockets });
            }
        }
        let new = self.new.links().filter(is_cable).map(Link::ends);
        cables.extend(new.filter(|ends| !accounted.contains(&ends[0])).map(|ends| Cable {
            is_old: false,
            ends,
            sockets: ends.map(Socket::Here),
        }));
        cables
    }

    /// The likeliest moves that explain a chain, on either side of the cable that is left over.
    fn pair_up(&self, mut chain: Vec<Cable>, is_ring: bool) -> ([Vec<Move>; 2], Option<Cable>) {
        let cost = |pair: &[Cable]| self.distance(pair[0].sockets[0], pair[1].sockets[1]);
        let total = |chain: &[Cable]| chain.chunks_exact(2).map(cost).sum::<usize>();
        if is_ring {
            let mut turned = chain.clone();
            turned.rotate_left(1);
            chain = if total(&turned) < total(&chain) { turned } else { chain };
        }
        if chain.len().is_multiple_of(2) {
            return ([moves(&chain), Vec::new()], None);
        }
        let mut sum = total(&chain[1..]);
        let mut best = (sum, 0);
        for at in (2..chain.len()).step_by(2) {
            sum = sum + cost(&chain[at - 2..]) - cost(&chain[at - 1..]);
            best = best.min((sum, at));
        }
        let at = best.1;
        ([moves(&chain[..at]), moves(&chain[at + 1..])], Some(chain[at]))
    }

    /// How unlikely it is that a plug went into one of these ports in place of the other.
    fn distance(&self, a: Socket, b: Socket) -> usize {
        let (Socket::Here(a), Socket::Here(b)) = (a, b) else { return 5 };
        let (first, second) = (&self.new[a.node], &self.new[b.node]);
        match () {
            _ if a.node == b.node => usize::from(!first.is_switch()),
            _ if first.host().is_some() && first.host() == second.host() => 1,
            _ if first.kind != second.kind => 4,
            _ => 2 + usize::from(!first.is_switch()),
        }
    }

    /// A cable that is gone and one that came between the same nodes are one, moved at both ends.
    fn pair_by_nodes(&self, rewiring: &mut Rewiring) {
        let mut came = HashMap::<[NodeId; 2], VecDeque<[PortId; 2]>>::new();
        for &[a, b] in &rewiring.came {
            let ends = [a.min(b), a.max(b)];
            came.entry(ends.map(|end| end.node)).or_default().push_back(ends);
        }
        let mut paired = HashSet::new();
        rewiring.gone.retain(|&[a, b]| {
            let Some(nodes) = self.node_now(a.node).zip(self.node_now(b.node)) else { return true };
            let before = if nodes.0 <= nodes.1 { [a, b] } else { [b, a] };
            let found = came.get_mut(&[nodes.0.min(nodes.1), nodes.0.max(nodes.1)]);
            let Some(now) = found.and_then(VecDeque::pop_front) else { return true };
            rewiring.moved.push(vec![Move { before, now }]);
            paired.extend(now);
            false
        });
        rewiring.came.retain(|ends| !paired.contains(&ends[0]));
    }
}

/// Each chain, with whether it closes. A cable's second socket is the next one's first.
fn chains(cables: &[Cable]) -> Vec<(Vec<Cable>, bool)> {
    let plugs = cables
        .iter()
        .enumerate()
        .flat_map(|(index, cable)| cable.sockets.map(|socket| ((socket, cable.is_old), index)));
    let plugs: HashMap<_, _> = plugs.collect();
    let mut is_used = vec![false; cables.len()];
    let mut chains = Vec::new();
    for first in 0..cables.len() {
        if std::mem::replace(&mut is_used[first], true) {
            continue;
        }
        let mut onward = |last: &Cable| {
            let next = *plugs.get(&(last.sockets[1], !last.is_old))?;
            let cable = (!std::mem::replace(&mut is_used[next], true)).then_some(cables[next])?;
            Some(if cable.sockets[0] == last.sockets[1] { cable } else { cable.reversed() })
        };
        let ahead: Vec<_> = std::iter::successors(Some(cables[first]), &mut onward).collect();
        let behind: Vec<_> =
            std::iter::successors(Some(cables[first].reversed()), onward).collect();
        let chain: Vec<_> =
            behind.into_iter().skip(1).rev().map(Cable::reversed).chain(ahead).collect();
        let is_ring = chain.len().is_multiple_of(2)
            && chain[0].sockets[0] == chain[chain.len() - 1].sockets[1];
        chains.push((chain, is_ring));
    }
    chains
}

/// Starts at the old end of `chain`, where the port is free, so that each move frees the next's.
fn moves(chain: &[Cable]) -> Vec<Move> {
    let one = |pair: &[Cable]| {
        let (first, second) = (pair[0].reversed().ends, pair[1].ends);
        match pair[0].is_old {
            true => Move { before: first, now: second },
            false => Move { before: second, now: first },
        }
    };
    let mut moves: Vec<_> = chain.chunks_exact(2).map(one).collect();
    if chain.first().is_some_and(|cable| !cable.is_old) {
        moves.reverse();
    }
    moves
}
