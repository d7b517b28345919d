//! How severe a count of errors is, given the time in which it was counted.

use std::time::Duration;

use ibscope_fabric::{PortReadings, Sample};
use ibscope_wire::{Counter, CounterKind};

use crate::{Severity, Thresholds};

/// Errors are worth a warning from this fraction of the rate that is an error.
const WARNING_FRACTION: f64 = 0.01;
/// Fewer old errors than this are a notice. It is the threshold of infiniband-diags.
const MIN_OLD_ERRORS: u64 = 10;
/// Fewer new errors than this may be chance, and say little about a rate.
pub(crate) const MIN_NEW_ERRORS: f64 = 3.0;

/// A few errors are not stray if they came this many times as fast as the rate that is an error.
const STRAY_RATE: f64 = 10.0;
/// A link recovery, integrity error or buffer overrun weighs as much as this many symbol errors.
/// By default, one such event in an hour is then an error.
pub(crate) const SERIOUS_EVENT: f64 = 120.0;

pub(crate) fn physical_counters() -> impl Iterator<Item = Counter> {
    Counter::ALL.iter().copied().filter(|counter| counter.kind() == CounterKind::Physical)
}

/// The physical errors that a port counted between two readings: their number, and their weight,
/// in which rare and serious events count more than one. The PHY registers and the FEC counters
/// count the same faults as the port counters, so the highest of the three counts is used.
pub fn physical_errors(earlier: &PortReadings, later: &PortReadings) -> (u64, f64) {
    let counters = earlier.counters.as_ref().zip(later.counters.as_ref());
    let mut errors = counters.map_or(Errors::new(0, None), |(earlier, later): (_, &Sample)| {
        let amount = |counter| Some((counter, later.since(earlier, counter)?.amount));
        Errors::sum(physical_counters().filter_map(amount))
    });
    let bits = earlier.phy.as_ref().zip(later.phy.as_ref()).and_then(|(earlier, later)| {
        later.statistics().symbol_errors().checked_sub(earlier.statistics().symbol_errors())
    });
    let blocks = earlier.fec.as_ref().zip(later.fec.as_ref()).and_then(|(earlier, later)| {
        later.uncorrectable_blocks()?.checked_sub(earlier.uncorrectable_blocks()?)
    });
    if let Some(count) = bits.max(blocks).filter(|&count| count > errors.count) {
        errors.count = count;
        errors.weight = errors.weight.max(count as f64);
    }
    (errors.count, errors.weight)
}

/// The errors of one port.
#[derive(Clone, Copy)]
pub(crate) struct Errors {
    pub(crate) count: u64,
    /// The count, in which rare and serious events weigh more than one.
    pub(crate) weight: f64,
    /// The time in which they were counted, if it is known.
    pub(crate) span: Option<Duration>,
}

impl Errors {
    pub(crate) fn new(count: u64, span: Option<Duration>) -> Self {
        Self { count, weight: count as f64, span }
    }

    /// The sum of the amounts of several physical error counters.
    pub(crate) fn sum(amounts: impl Iterator<Item = (Counter, u64)>) -> Self {
        let mut errors = Self::new(0, None);
        for (counter, amount) in amounts {
            let is_common = matches!(counter, Counter::SymbolError | Counter::RcvErrors);
            errors.count = errors.count.saturating_add(amount);
            errors.weight += amount as f64 * if is_common { 1.0 } else { SERIOUS_EVENT };
        }
        errors
    }

    /// The rate as a fraction of the rate that is an error.
    pub(crate) fn relative_rate(self, thresholds: &Thresholds) -> Option<f64> {
        let hours = self.span.filter(|span| !span.is_zero())?.as_secs_f64() / 3600.0;
        Some(self.weight / hours / thresholds.errors_per_hour as f64)
    }

    /// Whether these few errors may be chance. A history sees every single error of every port,
    /// and even a good link has one now and then.
    pub(crate) fn are_stray(self, lifetime: Self, thresholds: &Thresholds) -> bool {
        let is_below =
            |errors: Self, limit| errors.relative_rate(thresholds).is_none_or(|it| it < limit);
        let are_few = self.weight < MIN_NEW_ERRORS
            || (self.weight < MIN_OLD_ERRORS as f64 && is_below(self, STRAY_RATE));
        are_few && is_below(lifetime, 1.0)
    }

    /// The severity of errors that were seen to rise. `lifetime` is all that the port has counted.
    /// A `configured` count replaces the rate.
    pub(crate) fn severity_if_rising(
        self,
        lifetime: Self,
        configured: Option<u64>,
        thresholds: &Thresholds,
    ) -> Option<Severity> {
        if self.count == 0 {
            return None;
        }
        if let Some(least) = configured {
            return (self.count >= least).then_some(Severity::Error);
        }
        let rate = self.relative_rate(thresholds)?;
        let may_be_chance = self.weight < MIN_NEW_ERRORS
            && lifetime.relative_rate(thresholds).is_some_and(|rate| rate < 1.0);
        if rate >= 1.0 && !may_be_chance {
            Some(Severity::Error)
        } else {
            (rate >= WARNING_FRACTION).then_some(Severity::Warning)
        }
    }

    /// The severity of errors that were not seen to rise. A `configured` count replaces the rate.
    pub(crate) fn severity_if_old(
        self,
        configured: Option<u64>,
        thresholds: &Thresholds,
    ) -> Option<Severity> {
        if let Some(least) = configured {
            return (self.count >= least).then_some(Severity::Warning);
        }
        let is_frequent =
            self.relative_rate(thresholds).is_none_or(|rate| rate >= WARNING_FRACTION);
        if self.count >= MIN_OLD_ERRORS && is_frequent {
            Some(Severity::Warning)
        } else {
            (self.count > 0).then_some(Severity::Notice)
        }
    }
}
