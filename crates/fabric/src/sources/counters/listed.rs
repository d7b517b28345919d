//! Samples that come from another tool's listing, which gives only some counters and no time.

use std::time::Duration;

use ibscope_wire::pma::{PmaCapabilities, PortCounters, PortCountersExtended};
use ibscope_wire::{Counter, CounterKind, Record};

use super::sample::{IMPLAUSIBLE_COUNT, Sample};

#[derive(Clone, Copy, Debug)]
pub(super) struct CounterSet(pub(super) u32);

impl CounterSet {
    pub(super) fn contains(self, counter: Counter) -> bool {
        self.0 & (1 << counter as u32) != 0
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Counter> {
        Counter::ALL.iter().copied().filter(move |&counter| self.contains(counter))
    }
}

impl FromIterator<Counter> for CounterSet {
    fn from_iter<I: IntoIterator<Item = Counter>>(counters: I) -> Self {
        Self(counters.into_iter().fold(0, |set, counter| set | (1 << counter as u32)))
    }
}

impl Sample {
    /// A sample in which only the counters in `values` are known. `has_extended_errors` says that
    /// the error counts came from the 64-bit counters, so a count of 65535 is not saturated.
    pub fn from_listing(values: &[(Counter, u64)], has_extended_errors: bool) -> Self {
        let basic_only = PmaCapabilities::XMIT_WAIT.0 | PmaCapabilities::QP1_DROPPED.0;
        let is_traffic = |counter: Counter| counter.kind() == CounterKind::Traffic;
        let needs_extended = |&(counter, value): &(Counter, u64)| {
            counter
                .basic_field(PmaCapabilities(basic_only))
                .is_none_or(|field| value > field.ceiling())
        };
        let extended_errors = has_extended_errors
            || values.iter().any(|entry| !is_traffic(entry.0) && needs_extended(entry));
        let mut offered = PmaCapabilities(basic_only);
        if extended_errors || values.iter().any(needs_extended) {
            offered.0 |= PmaCapabilities::EXTENDED.0;
        }
        if extended_errors {
            offered.0 |= PmaCapabilities::EXTENDED_ERRORS.0;
        }
        let plausible = values
            .iter()
            .filter(|&&(counter, value)| is_traffic(counter) || value < IMPLAUSIBLE_COUNT);
        let mut basic = PortCounters::default();
        let mut extended = PortCountersExtended::default();
        for &(counter, value) in plausible.clone() {
            if let Some(field) = counter.wide_field(offered) {
                field.set(extended.as_bytes_mut(), value);
            } else if let Some(field) = counter.basic_field(offered) {
                field.set(basic.as_bytes_mut(), value);
            }
        }
        Self::with_listed(
            offered,
            (basic, Duration::ZERO),
            offered.has_extended().then_some((extended, Duration::ZERO)),
            Some(plausible.map(|&(counter, _)| counter).collect()),
        )
    }

    /// Whether the sample comes from [`Sample::from_listing`].
    pub fn is_from_listing(&self) -> bool {
        self.listed().is_some()
    }

    /// Whether any error counter is known. Only a sample from a listing can lack them all.
    pub fn has_error_counters(&self) -> bool {
        self.listed().is_none_or(|listed| listed.iter().any(Counter::is_mandatory_error))
    }
}
