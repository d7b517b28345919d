//! The planes of one cable, as one link.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use ibscope_wire::{Rate, Speed, Width};

use super::Planes;
use crate::{Link, PortId, PortName, Snapshot};

impl Planes {
    /// The aggregated link that `link` is a plane of. An ordinary link is its own only plane.
    pub fn link<'a>(&self, snapshot: &'a Snapshot, link: Link<'a>) -> AggregatedLink<'a> {
        let far = link.ends()[1];
        let mut planes = Vec::new();
        if self.is_plane(snapshot, link) || self.joins_two_switches_of_chips(link) {
            let ends = self.ends(snapshot, link);
            let links = self.ports(snapshot, far).into_iter().filter_map(|it| snapshot.link(it));
            planes.extend(links.filter(|&other| self.ends(snapshot, other) == ends));
        }
        let first = planes.first().copied().unwrap_or(link);
        let ends = first.ends().map(|end| self.aggregated_port(snapshot, end));
        AggregatedLink { snapshot, ends, first, all_planes: planes.len().max(1), planes }
    }

    /// A file need not give the width of a plane.
    fn joins_two_switches_of_chips(&self, link: Link<'_>) -> bool {
        link.ends().iter().all(|end| !self.chips(end.node).is_empty()) && !link.joins_chips()
    }

    fn ends(&self, snapshot: &Snapshot, link: Link<'_>) -> [PortId; 2] {
        let [a, b] = link.ends().map(|end| self.aggregated_port(snapshot, end));
        [a.min(b), a.max(b)]
    }

    /// The aggregated links that `links` belong to, each once. Links between chips are left out.
    pub fn links<'a>(
        &self,
        snapshot: &'a Snapshot,
        links: impl Iterator<Item = Link<'a>>,
    ) -> impl Iterator<Item = AggregatedLink<'a>> {
        let mut seen = HashSet::default();
        let all = links.filter(|link| !link.joins_chips()).map(|link| self.link(snapshot, link));
        all.filter(move |link| link.planes().len() == 1 || seen.insert(link.first.ends()))
    }

    /// The planes of each cable among `links`. A miswired plane is no cable of its own: it counts
    /// with the other planes of its adapter, or else with those of one of its switch ports.
    pub fn by_cable<'a>(
        &self,
        snapshot: &'a Snapshot,
        links: impl Iterator<Item = Link<'a>>,
    ) -> Vec<Vec<Link<'a>>> {
        let mut parts = self.group(snapshot, links.map(|link| (link, ())));
        parts.sort_by_key(|(part, ())| Reverse(part.all_planes));
        let mut cables: Vec<Vec<Link<'a>>> = Vec::new();
        let mut places = HashMap::<PortId, usize>::default();
        for (part, ()) in parts {
            let ends = match part.first {
                link if !self.is_plane(snapshot, link) => &[],
                link if link.joins_switches() => &part.ends[..],
                _ => &part.ends[1..],
            };
            if let Some(&place) = ends.iter().find_map(|end| places.get(end)) {
                cables[place].extend(part.planes);
            } else {
                places.extend(ends.iter().map(|&end| (end, cables.len())));
                cables.push(part.planes);
            }
        }
        cables
    }

    /// Joins those of `links` that are planes of one cable and have equal values. Unlike in
    /// [`Self::links`], each result has only the planes that were given.
    pub fn group<'a, V: Clone + Eq + Hash>(
        &self,
        snapshot: &'a Snapshot,
        links: impl IntoIterator<Item = (Link<'a>, V)>,
    ) -> Vec<(AggregatedLink<'a>, V)> {
        let mut groups: Vec<(AggregatedLink<'a>, V)> = Vec::new();
        let mut places = HashMap::default();
        for (link, value) in links {
            let whole = self.link(snapshot, link);
            let place = match whole.all_planes {
                1 => groups.len(),
                _ => *places.entry((whole.first.ends(), value.clone())).or_insert(groups.len()),
            };
            match groups.get_mut(place) {
                Some((group, _)) => group.planes.push(link),
                None => {
                    let ends = link.ends().map(|end| self.aggregated_port(snapshot, end));
                    groups.push((
                        AggregatedLink { ends, first: link, planes: vec![link], ..whole },
                        value,
                    ));
                }
            }
        }
        groups
    }
}

/// The planes between two aggregated ports, or one ordinary link.
#[derive(Clone)]
pub struct AggregatedLink<'a> {
    snapshot: &'a Snapshot,
    ends: [PortId; 2],
    first: Link<'a>,
    /// It may be empty for an ordinary link.
    planes: Vec<Link<'a>>,
    /// How many planes the cable has in the snapshot.
    all_planes: usize,
}

impl<'a> AggregatedLink<'a> {
    /// The aggregated port at each end.
    pub fn ends(&self) -> [PortId; 2] {
        self.ends
    }

    /// The name of each end. If there is only one plane, these are the names of that plane.
    pub fn names(&self) -> [PortName; 2] {
        match self.planes() {
            [only] => only.names(),
            _ => self.ends.map(|end| self.snapshot.whole_name_of(end)),
        }
    }

    /// Words such as " in 1 of its 4 planes". There are none if no plane of the cable is left out.
    pub fn share(&self) -> String {
        match self.planes().len() {
            planes if planes < self.all_planes => {
                format!(" in {planes} of its {} planes", self.all_planes)
            }
            _ => String::new(),
        }
    }

    /// The rate of the cable if each plane runs at `rate`, as in "4xXDR". If a plane of the cable
    /// is left out, it is `rate` itself.
    pub fn rate_with(&self, rate: Rate) -> String {
        let planes = self.planes().len();
        match rate.width.lanes().filter(|_| planes > 1 && planes == self.all_planes) {
            Some(lanes) => format!("{}x{}", usize::from(lanes) * planes, rate.speed),
            None => rate.to_string(),
        }
    }

    /// [`Self::rate_with`] the rate of its slowest plane. Three planes are "3xXDR".
    pub fn rate_words(&self) -> Option<String> {
        Some(self.rate_with(Rate { width: self.first.width()?, speed: self.speed()? }))
    }

    /// Its first plane.
    pub fn first(&self) -> Link<'a> {
        self.first
    }

    /// The planes that are up. There is at least one.
    pub fn planes(&self) -> &[Link<'a>] {
        if self.planes.is_empty() { std::slice::from_ref(&self.first) } else { &self.planes }
    }

    /// The lanes of all planes together.
    pub fn lanes(&self) -> Option<u8> {
        self.planes().iter().try_fold(0_u8, |sum, plane| sum.checked_add(plane.width()?.lanes()?))
    }

    /// The width of all planes together. Three lanes have no width.
    pub fn width(&self) -> Option<Width> {
        match self.planes() {
            [only] => only.width(),
            _ => Width::KNOWN.iter().copied().find(|width| width.lanes() == self.lanes()),
        }
    }

    /// The speed of the slowest plane.
    pub fn speed(&self) -> Option<Speed> {
        self.planes().iter().filter_map(|plane| plane.speed()).min()
    }

    /// The widest rate that the planes reach together. Three lanes count as 2x.
    pub fn rate(&self) -> Option<Rate> {
        let lanes = self.lanes();
        let narrower = || Width::KNOWN.iter().copied().rfind(|width| width.lanes() <= lanes);
        Some(Rate { width: self.width().or_else(narrower)?, speed: self.speed()? })
    }

    /// The nominal Gb/s of all planes together.
    pub fn gbps(&self) -> Option<f64> {
        self.planes().iter().map(|plane| plane.rate()?.nominal_gbps()).sum()
    }
}
