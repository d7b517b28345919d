//! The links that came, went, moved or changed their rate. The planes of a cable are one link.

use ibscope_fabric::cabling::Move;
use ibscope_fabric::{AggregatedLink, PortId, PortName};

use super::{Differ, DifferenceKind};

fn cable([a, b]: &[PortName; 2]) -> String {
    format!("{a} <-> {b}")
}

/// `names` are those of the first plane of `link`, with the end `first` first. For several planes,
/// this makes them the names of the aggregated ports.
fn joined(mut names: [PortName; 2], link: &AggregatedLink<'_>, first: PortId) -> [PortName; 2] {
    if link.planes().len() > 1 {
        let mut ends = link.ends();
        ends.rotate_left(usize::from(link.first().ends()[0] != first));
        for (name, end) in names.iter_mut().zip(ends) {
            name.chip = None;
            name.port = end.number;
        }
    }
    names
}

impl Differ<'_> {
    fn names_before(&self, link: &AggregatedLink<'_>, ends: [PortId; 2]) -> [PortName; 2] {
        joined(ends.map(|end| self.pair.name_before(end)), link, ends[0])
    }

    fn names_now(&self, link: &AggregatedLink<'_>, ends: [PortId; 2]) -> [PortName; 2] {
        joined(ends.map(|end| self.pair.name_now(end)), link, ends[0])
    }

    fn is_in_scope(&self, ends: [PortId; 2]) -> bool {
        ends.iter().any(|&end| self.scope.contains(end))
    }

    pub(super) fn links(&mut self) {
        let Self { old, new, .. } = *self;
        let rewiring = self.pair.rewiring();
        let gone = rewiring.gone.iter().filter(|ends| ends.iter().any(|&it| self.was_in_scope(it)));
        let gone = gone.filter_map(|ends| Some((old.link(ends[0])?, ())));
        for (link, ()) in self.old_planes.group(old, gone) {
            let names = self.names_before(&link, link.first().ends());
            self.add(DifferenceKind::LinkRemoved, names.clone(), cable(&names) + &link.share());
        }
        let came = rewiring.came.iter().filter(|&&ends| self.is_in_scope(ends));
        let came = came.filter_map(|ends| Some((new.link(ends[0])?, ())));
        for (link, ()) in self.new_planes.group(new, came) {
            let names = self.names_now(&link, link.first().ends());
            self.add(DifferenceKind::LinkAdded, names.clone(), cable(&names) + &link.share());
        }
        let moves: Vec<_> = rewiring.moved.into_iter().flatten().collect();
        self.moves(&moves);
        self.rates(&moves);
    }

    fn moves(&mut self, moves: &[Move]) {
        let Self { old, new, .. } = *self;
        let by_end: std::collections::HashMap<_, _> =
            moves.iter().flat_map(|it| it.now.map(|end| (end, *it))).collect();
        let planes = moves.iter().filter(|Move { before, now, .. }| {
            self.is_in_scope(*now) || before.iter().any(|&end| self.was_in_scope(end))
        });
        let planes = planes.filter_map(|it| {
            let was = self.old_planes.link(old, old.link(it.before[0])?).ends();
            Some((new.link(it.now[0])?, was))
        });
        for (link, _) in self.new_planes.group(new, planes) {
            let Move { before, now, .. } = by_end[&link.first().ends()[0]];
            let is = self.names_now(&link, now);
            let mut was = before.map(|end| self.pair.name_before(end));
            if link.planes().len() > 1 {
                for (name, end) in was.iter_mut().zip(before) {
                    name.chip = None;
                    name.port = self.old_planes.aggregated_port(old, end).number;
                }
            }
            let switch = |node| self.new_planes.first_chip(node);
            let has_left_its_switch = !new[now[0].node].is_switch()
                && self.pair.node_now(before[1].node).map(switch) != Some(switch(now[1].node));
            let kind = if has_left_its_switch {
                DifferenceKind::NodeMoved
            } else {
                DifferenceKind::LinkMoved
            };
            let (subject, places) = if was[0] == is[0] {
                (format!("the peer of {}", is[0]), [was[1].to_string(), is[1].to_string()])
            } else {
                ("a cable".into(), [cable(&was), cable(&is)])
            };
            self.change(kind, is, subject + &link.share(), places);
        }
    }

    fn rates(&mut self, moves: &[Move]) {
        let Self { old, new, .. } = *self;
        let kept = old.links().filter_map(|link| {
            let [a, b] = link.ends().map(|end| self.pair.port_now(end));
            Some((link, new.link(a.filter(|&a| new[a].peer() == b)?)?))
        });
        let moved = moves.iter().filter_map(|it| old.link(it.before[0]).zip(new.link(it.now[0])));
        let changed = kept.chain(moved).filter_map(|(then, now)| {
            let rates = [then.rate()?, now.rate()?];
            (rates[0] != rates[1] && self.is_in_scope(now.ends())).then_some((now, rates))
        });
        for (link, rates) in self.new_planes.group(new, changed) {
            let names = self.names_now(&link, link.first().ends());
            let subject = cable(&names) + &link.share();
            self.change(
                DifferenceKind::RateChanged,
                names,
                subject,
                rates.map(|it| link.rate_with(it)),
            );
        }
    }
}
