//! One reading of a port's counters, and what changed between two.

use std::time::Duration;

use ibscope_wire::pma::{PmaCapabilities, PortCounters, PortCountersExtended};
use ibscope_wire::{Counter, CounterKind, Field, Record};
use serde::Serialize;

use super::listed::CounterSet;
use crate::sources::packed::{Packed, Words};

/// Real adapters report values near 2^64 in 64-bit error counters that have counted nothing.
pub(super) const IMPLAUSIBLE_COUNT: u64 = 1 << 63;

/// The word at which each part of a sample starts.
const OFFERED: usize = 0;
const BASIC_TIME: usize = 2;
const EXTENDED_TIME: usize = 4;
const FLAGS: usize = 6;
const BASIC: usize = 7;
const EXTENDED: usize = 18;
/// The flags. The lower bits of their word are the counters that a listing gives.
const HAS_EXTENDED: u32 = 1 << 31;
const IS_LISTED: u32 = 1 << 30;

/// The attribute that a value was read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Source {
    /// The counters of up to 32 bits.
    PortCounters,
    /// The 64-bit counters.
    PortCountersExtended,
}

/// A counter's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// In the counter's own unit.
    pub value: u64,
    /// Where it was read.
    pub source: Source,
    /// The counter has stopped at its maximum, so the true count is at least `value`.
    pub saturated: bool,
}

/// How accurate a [`Change`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ChangeKind {
    /// The amount is exact.
    Exact,
    /// The counter reached its maximum, so the amount is a lower bound.
    Saturated,
    /// The counter went down, so it was reset. The amount is what it has counted since.
    Reset,
}

/// What a counter counted between two samples.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// In the counter's own unit.
    pub amount: u64,
    /// The time between the two reads.
    pub elapsed: Duration,
    /// How accurate the amount is.
    pub kind: ChangeKind,
}

impl Change {
    pub(crate) fn between(earlier: (Reading, Duration), later: (Reading, Duration)) -> Self {
        let (amount, kind) = match later.0.value.checked_sub(earlier.0.value) {
            None => (later.0.value, ChangeKind::Reset),
            Some(amount) if later.0.saturated => (amount, ChangeKind::Saturated),
            Some(amount) => (amount, ChangeKind::Exact),
        };
        Self { amount, elapsed: later.1.saturating_sub(earlier.1), kind }
    }

    /// The rate, if the amount is exact and time has passed.
    pub fn per_second(&self) -> Option<f64> {
        self.at_least_per_second().filter(|_| self.kind == ChangeKind::Exact)
    }

    /// A lower bound on the rate, if time has passed.
    pub fn at_least_per_second(&self) -> Option<f64> {
        (!self.elapsed.is_zero()).then(|| self.amount as f64 / self.elapsed.as_secs_f64())
    }
}

/// A port's counters as its agent gave them, each attribute with the time of its reply.
#[derive(Clone, Debug)]
pub struct Sample(pub(in crate::sources) Packed);

impl Sample {
    /// Joins the replies of an agent that offers `offered`. Times count from the Unix epoch.
    pub fn new(
        offered: PmaCapabilities,
        basic: (PortCounters, Duration),
        extended: Option<(PortCountersExtended, Duration)>,
    ) -> Self {
        Self::with_listed(offered, basic, extended, None)
    }

    /// If the sample comes from another tool's listing, `listed` has the counters that it gives.
    pub(super) fn with_listed(
        offered: PmaCapabilities,
        basic: (PortCounters, Duration),
        extended: Option<(PortCountersExtended, Duration)>,
        listed: Option<CounterSet>,
    ) -> Self {
        let mut words = Words::ZERO;
        words.set_number(OFFERED, offered.0);
        words.set_record(BASIC, &basic.0);
        words.set_time(BASIC_TIME, basic.1);
        words.0[FLAGS] = listed.map_or(0, |listed| listed.0 | IS_LISTED);
        if let Some((counters, at)) = extended {
            words.set_record(EXTENDED, &counters);
            words.set_time(EXTENDED_TIME, at);
            words.0[FLAGS] |= HAS_EXTENDED;
        }
        Self(Packed::new(words))
    }

    /// The arguments of [`Sample::new`].
    pub fn parts(
        &self,
    ) -> (PmaCapabilities, (PortCounters, Duration), Option<(PortCountersExtended, Duration)>) {
        let extended = || (self.0.record(EXTENDED), self.0.time(EXTENDED_TIME));
        let basic = (self.0.record(BASIC), self.0.time(BASIC_TIME));
        (self.offered(), basic, self.has_extended().then(extended))
    }

    #[inline]
    pub(crate) fn offered(&self) -> PmaCapabilities {
        PmaCapabilities(self.0.number(OFFERED))
    }

    #[inline]
    pub(super) fn listed(&self) -> Option<CounterSet> {
        let flags = self.0.word(FLAGS);
        (flags & IS_LISTED != 0).then_some(CounterSet(flags & (IS_LISTED - 1)))
    }

    #[inline]
    fn has_extended(&self) -> bool {
        self.0.word(FLAGS) & HAS_EXTENDED != 0
    }

    /// If counters were cleared between this sample and `later`, returns this sample with zero in
    /// those counters. A change since that sample is then what was counted after the clearing.
    /// Traffic counters are left alone, because their reset shows that a host rebooted.
    pub fn cleared_before(&self, later: &Self) -> Option<Self> {
        let offered = self.offered();
        let mut cleared = None;
        for &counter in Counter::ALL.iter().filter(|it| it.kind() != CounterKind::Traffic) {
            if let Some(field) = counter.basic_field(offered)
                && later.0.field(BASIC, field) < self.0.field(BASIC, field)
            {
                let (_, (record, _), _) = cleared.get_or_insert_with(|| self.parts());
                field.set(record.as_bytes_mut(), 0);
            }
            if let Some(field) = counter.wide_field(offered)
                && later.has_extended()
                && later.0.field(EXTENDED, field) < self.0.field(EXTENDED, field)
                && self.0.field(EXTENDED, field) < IMPLAUSIBLE_COUNT
                && let (_, _, Some((record, _))) = cleared.get_or_insert_with(|| self.parts())
            {
                field.set(record.as_bytes_mut(), 0);
            }
        }
        cleared
            .map(|(_, basic, extended)| Self::with_listed(offered, basic, extended, self.listed()))
    }

    /// When the counters were read, since the Unix epoch.
    pub fn taken(&self) -> Duration {
        self.0.time(BASIC_TIME).max(self.0.time(EXTENDED_TIME))
    }

    /// The counter's value, or `None` if the agent does not keep it or it was not read.
    ///
    /// Traffic comes from PortCountersExtended if the agent offers it. For any other counter, this
    /// is the larger of the two attributes' values. An implausible 64-bit value is ignored.
    pub fn get(&self, counter: Counter) -> Option<Reading> {
        match self.sources(counter) {
            [Some(basic), Some(extended)] if extended.value > basic.value => Some(extended),
            [basic, extended] => basic.or(extended),
        }
    }

    /// What the counter counted since `earlier`.
    ///
    /// Each attribute is compared with its own earlier value, because one attribute may be stuck or
    /// may have been cleared alone. The larger increase is used. A sample from a listing has no
    /// time, so it is compared with no other sample.
    pub fn since(&self, earlier: &Self, counter: Counter) -> Option<Change> {
        if self.is_from_listing() || earlier.is_from_listing() {
            return None;
        }
        let [old_basic, old_extended] = earlier.sources(counter);
        let [basic, extended] = self.sources(counter);
        let change = |old: Option<_>, new: Option<_>, time| {
            Some(Change::between((old?, earlier.0.time(time)), (new?, self.0.time(time))))
        };
        // An extended counter that is not ahead of the basic counter may be stuck, so its lack of
        // change proves nothing.
        let extended_is_counting =
            basic.zip(extended).is_none_or(|(basic, extended)| extended.value > basic.value);
        match (change(old_basic, basic, BASIC_TIME), change(old_extended, extended, EXTENDED_TIME))
        {
            (Some(basic), Some(extended)) if extended.amount > basic.amount => Some(extended),
            (Some(basic), Some(extended))
                if extended_is_counting && basic.kind == ChangeKind::Saturated =>
            {
                Some(extended)
            }
            (basic, extended) => basic.or(extended),
        }
    }

    #[inline]
    fn sources(&self, counter: Counter) -> [Option<Reading>; 2] {
        if self.listed().is_some_and(|listed| !listed.contains(counter)) {
            return [None, None];
        }
        let read = |field: &Field, start, source| {
            let value = self.0.field(start, field);
            Reading { value, source, saturated: value == field.ceiling() }
        };
        let offered = self.offered();
        let is_traffic = counter.kind() == CounterKind::Traffic;
        let extended_field = counter.wide_field(offered);
        // An agent that has extended traffic counters may leave the basic ones at zero.
        let basic_field =
            counter.basic_field(offered).filter(|_| !(is_traffic && extended_field.is_some()));
        let basic = basic_field.map(|field| read(field, BASIC, Source::PortCounters));
        let extended = (extended_field.filter(|_| self.has_extended()))
            .map(|field| read(field, EXTENDED, Source::PortCountersExtended));
        [basic, extended.filter(|reading| is_traffic || reading.value < IMPLAUSIBLE_COUNT)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: PmaCapabilities = PmaCapabilities(0x2_9200);

    fn symbols(basic: u16, extended: u64, second: u64) -> Sample {
        let at = Duration::from_secs(second);
        let basic = PortCounters::default().with_symbol_errors(basic).with_xmit_data(u32::MAX);
        let extended =
            PortCountersExtended::default().with_symbol_errors(extended).with_xmit_data(7);
        Sample::new(ALL, (basic, at), Some((extended, at)))
    }

    #[test]
    fn an_error_count_is_the_larger_plausible_value() {
        let read = |basic, extended| {
            let reading = symbols(basic, extended, 0).get(Counter::SymbolError).unwrap();
            (reading.value, reading.source == Source::PortCounters, reading.saturated)
        };
        assert_eq!(read(141, 0), (141, true, false));
        assert_eq!(read(65535, 0), (65535, true, true));
        assert_eq!(read(65535, 70000), (70000, false, false));
        assert_eq!(read(3, u64::MAX - 39), (3, true, false));
        assert_eq!(read(3, 1 << 63), (3, true, false));
    }

    #[test]
    fn traffic_comes_from_the_attribute_that_the_agent_offers() {
        let full = symbols(0, 0, 0);
        assert_eq!(full.get(Counter::XmitData).unwrap().value, 7);
        let basic = Sample::new(PmaCapabilities(0), full.parts().1, None);
        assert!(basic.get(Counter::XmitData).unwrap().saturated);
        assert_eq!(
            (basic.get(Counter::XmitWait), basic.get(Counter::UnicastRcvPackets)),
            (None, None)
        );
        assert_eq!(Sample::new(ALL, full.parts().1, None).get(Counter::XmitData), None);
    }

    #[test]
    fn each_attribute_is_compared_with_itself() {
        let change = |(basic0, extended0), (basic1, extended1)| {
            let change = symbols(basic1, extended1, 5)
                .since(&symbols(basic0, extended0, 0), Counter::SymbolError)
                .unwrap();
            (change.amount, change.kind, change.per_second())
        };
        assert_eq!(change((100, 1000), (150, 1000)), (50, ChangeKind::Exact, Some(10.0)));
        assert_eq!(change((65535, 70000), (65535, 70010)), (10, ChangeKind::Exact, Some(2.0)));
        assert_eq!(change((65535, 70000), (65535, 70000)), (0, ChangeKind::Exact, Some(0.0)));
        assert_eq!(change((65535, 0), (65535, 0)), (0, ChangeKind::Saturated, None));
        assert_eq!(change((65000, 0), (65535, 0)), (535, ChangeKind::Saturated, None));
        assert_eq!(change((100, 100), (4, 4)), (4, ChangeKind::Reset, None));
        assert_eq!(change((100, 0), (0, 0)), (0, ChangeKind::Reset, None));
        assert_eq!(change((5, u64::MAX - 3), (5, 2)), (0, ChangeKind::Exact, Some(0.0)));
    }
}
