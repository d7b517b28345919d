//! Compares a snapshot with its own previous reading, an older snapshot and remembered readings.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use ibscope_wire::smp::FecMode;
use ibscope_wire::{Counter, Guid};

use super::{Link, Node, NodeId, Port, PortId, Snapshot};
use crate::{
    Change, ChangeKind, Estimate, FecSample, NoRate, PhyCounters, PhyQuality, PortReadings,
    Quality, ReadingSet, Sample,
};

/// A remembered reading is used only if it is at least this much older than the current one.
const SHORTEST_SPAN: Duration = Duration::from_millis(200);

/// Finds a snapshot's nodes by their node GUIDs or port GUIDs.
struct GuidIndex(HashMap<Guid, Vec<NodeId>>);

impl GuidIndex {
    fn of(snapshot: &Snapshot) -> Self {
        let mut index: HashMap<Guid, Vec<NodeId>> =
            snapshot.nodes().map(|(_, node)| (node.guid, Vec::new())).collect();
        let mut by_port: HashMap<Guid, Vec<NodeId>> = HashMap::new();
        for (id, node) in snapshot.nodes() {
            index.entry(node.guid).or_default().push(id);
            node.guids()
                .filter(|guid| !index.contains_key(guid))
                .for_each(|guid| by_port.entry(guid).or_default().push(id));
        }
        index.extend(by_port);
        Self(index)
    }

    /// Returns several nodes if the GUID is duplicated.
    fn find(&self, node: &Node) -> &[NodeId] {
        node.guids().find_map(|guid| self.0.get(&guid)).map_or(&[], Vec::as_slice)
    }
}

/// Compares a snapshot with its own earlier counters and, if given, with an older snapshot.
pub struct Baseline<'a> {
    now: &'a Snapshot,
    past: Option<Past<'a>>,
    remembered: &'a [Arc<ReadingSet>],
}

/// A data source whose earlier values are compared. Each rule needs only one source, and looking at
/// the others would miss the processor's cache.
trait Compared: Sized + 'static {
    fn current(port: &Port) -> Option<&Self>;
    fn remembered(readings: &PortReadings) -> Option<&Self>;
    fn time(&self) -> Duration;
}

macro_rules! compared {
    ($($value:ty: $in_port:ident, $in_readings:ident;)*) => {$(
        impl Compared for $value {
            fn current(port: &Port) -> Option<&Self> {
                port.$in_port.current()
            }

            fn remembered(readings: &PortReadings) -> Option<&Self> {
                readings.$in_readings.as_ref()
            }

            fn time(&self) -> Duration {
                self.taken()
            }
        }
    )*};
}

compared! {
    Sample: counters, counters;
    FecSample: fec, fec;
    PhyCounters: phy_counters, phy;
}

struct Past<'a> {
    snapshot: &'a Snapshot,
    /// For each current node, the matching node in the older snapshot.
    then: Vec<Option<NodeId>>,
    now: GuidIndex,
    has_readings: bool,
}

impl<'a> Baseline<'a> {
    /// Compares `now` with `past`, if that is given.
    pub fn new(now: &'a Snapshot, past: Option<&'a Snapshot>) -> Self {
        let past = past.map(|snapshot| {
            let old = GuidIndex::of(snapshot);
            let new = GuidIndex::of(now);
            let then = now.nodes().map(|(_, node)| match (old.find(node), new.find(node)) {
                ([then], [_]) => Some(*then),
                _ => None,
            });
            let has_readings = snapshot.ports().any(|(_, port)| {
                port.counters.is_read() || port.fec.is_read() || port.phy_counters.is_read()
            });
            Past { snapshot, then: then.collect(), now: new, has_readings }
        });
        Self { now, past, remembered: &[] }
    }

    /// Also compares with `remembered`, which has the oldest readings first. These are used only
    /// for nodes that are in the older snapshot.
    #[must_use]
    pub fn with_readings(self, remembered: &'a [Arc<ReadingSet>]) -> Self {
        Self { remembered, ..self }
    }

    /// The older snapshot.
    pub fn past(&self) -> Option<&'a Snapshot> {
        self.past.as_ref().map(|past| past.snapshot)
    }

    /// Where `port` is in the older snapshot, unless its GUID is missing or ambiguous.
    pub fn port_then(&self, port: PortId) -> Option<PortId> {
        Some(self.past.as_ref()?.then[port.node.index()]?.port(port.number))
    }

    /// The current nodes that match a node of the older snapshot. There are none if the node is
    /// gone, and several if its GUID is duplicated.
    pub fn nodes_now(&self, then: NodeId) -> &[NodeId] {
        self.past.as_ref().map_or(&[], |past| past.now.find(&past.snapshot[then]))
    }

    /// The links of the older snapshot that are no longer there.
    pub fn lost_links(&self) -> impl Iterator<Item = Link<'a>> {
        self.past().into_iter().flat_map(Snapshot::links).filter(|link| {
            let [a, b] = link.ends();
            let mut peers = self
                .nodes_now(a.node)
                .iter()
                .filter_map(|node| self.now[node.port(a.number)].peer());
            // A file may know an adapter only by its port's GUID, and that may be another node's GUID.
            let far_guid = link.ports()[1].guid;
            !peers.any(|peer| {
                let has_same_guid = far_guid.is_some() && self.now[peer].guid == far_guid;
                peer.number == b.number
                    && (has_same_guid || self.nodes_now(b.node).contains(&peer.node))
            })
        })
    }

    /// Whether the older snapshot already is what [`Self::topology_with`] would make from all the
    /// lost links. A monitor then saves a copy of the topology.
    pub fn past_is_up_to_date(&self) -> bool {
        let Some(past) = self.past() else { return false };
        let is_up_to_date = |(id, then): (NodeId, &Node)| {
            let mut cabled = then.ports().iter().filter(|port| port.peer().is_some());
            let Some(now) = self.now.nodes.get(id.index()) else {
                return self.nodes_now(id).is_empty() && cabled.next().is_some();
            };
            let mut node = now.topology();
            for old in cabled {
                let port = node.port_mut(old.number);
                if port.peer.is_none() {
                    port.peer = old.peer;
                    port.take_lost_link(old);
                }
            }
            self.nodes_now(id) == [id] && node == *then
        };
        self.now.nodes.len() <= past.nodes.len() && past.nodes().all(is_up_to_date)
    }

    /// The current topology, with `links` of the older snapshot and their nodes put back. The current
    /// nodes keep their places.
    pub fn topology_with(&self, links: impl IntoIterator<Item = Link<'a>>) -> Snapshot {
        let mut all = self.now.topology();
        let Some(past) = self.past() else { return all };
        let mut revived = HashMap::<NodeId, NodeId>::new();
        for link in links {
            let [a, b] = link.ends().map(|end| {
                let node = self.nodes_now(end.node).first().copied().unwrap_or_else(|| {
                    *revived.entry(end.node).or_insert_with(|| all.add(past[end.node].topology()))
                });
                all[node.port(end.number)].take_lost_link(&past[end]);
                node.port(end.number)
            });
            all.connect(a, b);
        }
        all
    }

    /// What the counter has counted over each known span, the longest first.
    pub fn all_changes(&self, port: PortId, counter: Counter) -> impl Iterator<Item = Change> {
        self.changes(port, counter)
    }

    /// The port's counters at the start of each known span, the longest span first.
    pub fn earlier_samples(
        &self,
        port: PortId,
    ) -> impl DoubleEndedIterator<Item = &'a Sample> + use<'a, '_> {
        let starts = self.starts::<Sample>(port).map(|(_, sample)| sample);
        starts.chain(self.now[port].counters.previous())
    }

    /// What the counter has counted over the longest span known.
    pub fn total_change(&self, port: PortId, counter: Counter) -> Option<Change> {
        // A reset during the long span can hide an increase that the short span shows.
        self.changes(port, counter).rev().max_by_key(|change| change.amount)
    }

    /// What the counter has counted over the shortest span known.
    pub fn recent_change(&self, port: PortId, counter: Counter) -> Option<Change> {
        self.changes(port, counter).next_back()
    }

    /// The share of the link's capacity that a data counter's recent change used, from 0 to 1.
    pub fn utilisation(&self, port: PortId, counter: Counter) -> Option<f64> {
        let bits = self.recent_change(port, counter)?.per_second()? * 32.0;
        Some(bits / self.rate(port)?.data_rate()?)
    }

    /// The fraction of the recent interval in which the port had data to send but could not send
    /// it, and whether that fraction is exact. If the counter saturated or the tick is unknown, the
    /// fraction is a lower bound.
    pub fn wait_share(&self, port: PortId) -> Option<(f64, bool)> {
        let node = &self.now[port.node];
        let rate = self.rate(port)?;
        let change = self.recent_change(port, Counter::XmitWait)?;
        let bits = change.at_least_per_second()? * node.bytes_per_tick(rate.width.lanes()?) * 8.0;
        let exact = change.per_second().is_some() && (node.tick.is_some() || change.amount == 0);
        Some(((bits / rate.data_rate()?).min(1.0), exact))
    }

    /// The receive error rates of `port` over the shortest known span. They come from the PHY
    /// registers if those were read, and otherwise from the standard FEC counters.
    pub fn quality(&self, port: PortId) -> Result<Quality, NoRate> {
        if self.now.dumped_by.is_some() {
            return Err(NoRate::NotImported);
        }
        match (self.phy_quality(port), self.standard_quality(port)) {
            (Ok(phy), standard) => Ok(phy.merge_with(standard.ok(), self.now[port].fec_mode())),
            (Err(why), Err(NoRate::NotOffered | NoRate::UnknownMode))
                if why != NoRate::NotOffered =>
            {
                Err(why)
            }
            (_, standard) => standard,
        }
    }

    /// The receive error rates of `port` from its PHY registers, over the shortest known span.
    /// After a single read, that span is the time since the counters were cleared.
    pub fn phy_quality(&self, port: PortId) -> Result<PhyQuality, NoRate> {
        let now = &self.now[port];
        let Some(latest) = now.phy_counters.current() else {
            let why = now.phy_counters.error();
            return Err(why.map_or(NoRate::NotOffered, NoRate::Unread));
        };
        let earlier = match now.phy_counters.previous() {
            Some(_) if self.went_down(port) => return Err(NoRate::LinkDown),
            Some(earlier) => Some(earlier),
            None => {
                let newest = self.starts::<PhyCounters>(port).next_back();
                newest.filter(|&(span, _)| self.is_stable(port, span)).map(|(_, earlier)| earlier)
            }
        };
        latest.quality(earlier, self.rate(port).ok_or(NoRate::NotOffered)?, now.phy_mode())
    }

    /// The receive error rates of `port` from its PHY registers, since they were last cleared.
    pub fn lifetime_phy_quality(&self, port: PortId) -> Option<PhyQuality> {
        if matches!(self.phy_quality(port), Err(NoRate::Unread(_))) {
            return None;
        }
        let now = &self.now[port];
        now.phy_counters.current()?.quality(None, self.rate(port)?, now.phy_mode()).ok()
    }

    /// For how long the counters of `port` have been counting, if the device says. This is its
    /// uptime or, if that is shorter, the time since its PHY counters were cleared.
    pub fn counter_age(&self, port: PortId) -> Option<Duration> {
        let uptime = self.now[port.node]
            .firmware
            .as_ref()
            .map(|info| Duration::from_secs(info.uptime().into()));
        let since_clear = self.lifetime_phy_quality(port).map(|quality| quality.elapsed);
        [uptime, since_clear].into_iter().flatten().filter(|age| !age.is_zero()).min()
    }

    /// The number of bit errors on `port` that were not corrected, from its PHY registers, in each
    /// span between two reads in which the link stayed up.
    pub fn lost_bits(&self, port: PortId) -> impl Iterator<Item = (u64, Duration)> {
        let spans = self.phy_quality(port).ok().into_iter().chain(self.long_phy_qualities(port));
        spans.filter(|span| !span.is_since_clear).map(|span| (span.symbol.events, span.elapsed))
    }

    /// The raw bit error rate of `port` over the longest span between two reads in which the link
    /// stayed up, and that span. The port's own previous reading does not count.
    pub fn long_raw_ber(&self, port: PortId) -> Option<(Estimate, Duration)> {
        let phy = self.long_phy_qualities(port).find(|quality| !quality.is_since_clear);
        phy.map(|quality| (quality.raw, quality.elapsed)).or_else(|| {
            let mut qualities = self.long_standard_qualities(port);
            qualities.find_map(|quality| Some((quality.raw_ber.ok()?, quality.elapsed)))
        })
    }

    fn long_phy_qualities(&self, port: PortId) -> impl Iterator<Item = PhyQuality> {
        self.stable_starts::<PhyCounters>(port).filter_map(move |earlier| {
            let latest = self.now[port].phy_counters.current()?;
            latest.quality(Some(earlier), self.rate(port)?, None).ok()
        })
    }

    fn long_standard_qualities(&self, port: PortId) -> impl Iterator<Item = Quality> {
        self.stable_starts::<FecSample>(port).filter_map(move |earlier| {
            self.now[port].fec.current()?.since(earlier, self.rate(port)?).ok()
        })
    }

    /// `port` in the older snapshot.
    fn then(&self, port: PortId) -> Option<&'a Port> {
        self.past().zip(self.port_then(port)).map(|(past, then)| &past[then])
    }

    /// The number of each span that is longer than the port's own interval, and the value at its
    /// start. The longest span comes first.
    fn starts<T: Compared>(
        &self,
        port: PortId,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a T)> + use<'a, '_, T> {
        (0..=self.remembered.len()).filter_map(move |span| Some((span, self.start(port, span)?)))
    }

    /// The values at the start of the spans in which the link stayed up.
    fn stable_starts<T: Compared>(
        &self,
        port: PortId,
    ) -> impl Iterator<Item = &'a T> + use<'a, '_, T> {
        let stable = self.starts::<T>(port).filter(move |&(span, _)| self.is_stable(port, span));
        stable.map(|(_, earlier)| earlier)
    }

    /// Span 0 starts at the older snapshot, and each other span at a set of remembered readings.
    fn start<T: Compared>(&self, port: PortId, span: usize) -> Option<&'a T> {
        let past = self.past.as_ref()?;
        let then = self.port_then(port)?;
        let Some(index) = span.checked_sub(1) else {
            return T::current(past.has_readings.then(|| &past.snapshot[then])?);
        };
        let set: &'a ReadingSet = &self.remembered[index];
        let earlier = T::remembered(set.get(&self.now.key_of(port))?)?;
        let now = T::current(&self.now[port]);
        now.is_none_or(|now| earlier.time() + SHORTEST_SPAN <= now.time()).then_some(earlier)
    }

    /// Whether the link of `port` has stayed up and kept its rate since the start of `span`.
    fn is_stable(&self, port: PortId, span: usize) -> bool {
        let has_gone_down = |end: PortId| {
            let change = match self.start::<Sample>(end, span).zip(self.now[end].counters.current())
            {
                Some((earlier, latest)) => latest.since(earlier, Counter::LinkDowned),
                None => self.total_change(end, Counter::LinkDowned),
            };
            let changes = [change, self.recent_change(end, Counter::LinkDowned)];
            changes.into_iter().flatten().any(|change| change.amount > 0)
        };
        self.then(port).is_some_and(|then| then.rate() == self.now[port].rate())
            && !self.ends_with_link_downs(port).any(has_gone_down)
    }

    fn standard_quality(&self, port: PortId) -> Result<Quality, NoRate> {
        let now = &self.now[port];
        let then = self.then(port);
        let newest_start = || Some(self.starts::<FecSample>(port).next_back()?.1);
        let earlier = now.fec.previous().or_else(newest_start);
        let Some(latest) = now.fec.current() else {
            return Err(match (now.fec.error(), now.fec_mode(), earlier) {
                _ if earlier.is_some() && self.went_down(port) => NoRate::LinkDown,
                (Some(why), ..) => NoRate::Unread(why),
                (None, Some(mode), Some(earlier)) if mode != earlier.mode() => NoRate::ModeChanged,
                (None, Some(FecMode::Unknown(_)), _) => NoRate::UnknownMode,
                _ => NoRate::NotOffered,
            });
        };
        let earlier = earlier.ok_or(if latest.is_saturated() {
            NoRate::Saturated
        } else {
            NoRate::NoInterval
        })?;
        if self.went_down(port) {
            return Err(NoRate::LinkDown);
        }
        if now.fec.previous().is_none() && then.is_some_and(|then| then.rate() != now.rate()) {
            return Err(NoRate::ModeChanged);
        }
        // Clearing the port counters hides link-down events, and usually clears the FEC counters
        // too.
        if self
            .recent_change(port, Counter::RcvPackets)
            .is_some_and(|change| change.kind == ChangeKind::Reset)
        {
            return Err(NoRate::Reset);
        }
        latest.since(earlier, self.rate(port).ok_or(NoRate::NotOffered)?)
    }

    /// The number of blocks that `port` could not correct, in each span in which the link stayed
    /// up. A link that goes down causes such blocks by itself.
    pub fn uncorrectable_blocks(&self, port: PortId) -> impl Iterator<Item = (u64, Duration)> {
        let recent = self.standard_quality(port).ok();
        let spans = recent.into_iter().chain(self.long_standard_qualities(port));
        spans.filter_map(|quality| Some((quality.uncorrectable?.ok()?.events, quality.elapsed)))
    }

    fn ends(&self, port: PortId) -> impl Iterator<Item = PortId> + use<> {
        std::iter::once(port).chain(self.now[port].peer())
    }

    fn went_down(&self, port: PortId) -> bool {
        self.ends_with_link_downs(port).any(|end| {
            self.recent_change(end, Counter::LinkDowned).is_some_and(|change| change.amount > 0)
        })
    }

    /// A counter that is zero cannot have risen, which is far quicker to see than a change.
    fn ends_with_link_downs(&self, port: PortId) -> impl Iterator<Item = PortId> + use<'a, '_> {
        self.ends(port).filter(move |&end| {
            let sample = self.now[end].counters.current();
            sample.and_then(|it| it.get(Counter::LinkDowned)).is_some_and(|it| it.value > 0)
        })
    }

    fn rate(&self, port: PortId) -> Option<ibscope_wire::Rate> {
        self.now.link(port).map_or(self.now[port].rate(), Link::rate)
    }

    fn changes(
        &self,
        port: PortId,
        counter: Counter,
    ) -> impl DoubleEndedIterator<Item = Change> + use<'a, '_> {
        let latest = self.now[port].counters.current();
        self.earlier_samples(port).filter_map(move |earlier| latest?.since(earlier, counter))
    }
}
