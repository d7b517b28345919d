//! Error rates from the physical-layer counters: between two reads, or since they were cleared.

use std::time::Duration;

use ibscope_wire::Rate;

use ibscope_wire::vendor::{PhyMode, PhyStatistics, Retransmissions};

use super::pages::PhyCounters;
use crate::{Estimate, NoRate, ReadError};

/// No link receives more bits in a millisecond: 16 lanes at XDR.
const MAX_BITS_PER_MILLISECOND: f64 = 3.4e9;
/// No link stays up at this raw bit error rate.
const MAX_RAW_BER: f64 = 0.05;
/// Twenty years.
const MAX_MILLISECONDS: u64 = 20 * 365 * 86_400_000;
/// A device's clock must have advanced after this many microseconds.
const STUCK_AFTER: u64 = 900_000;

/// The bit errors in what one port received, at each stage of correction.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PhyQuality {
    /// The mode that the link runs.
    pub mode: Option<PhyMode>,
    /// The time that the rates cover.
    pub elapsed: Duration,
    /// Whether `elapsed` starts when the counters were cleared, and not at an earlier read.
    pub is_since_clear: bool,
    /// The bit error rate before any correction.
    pub raw: Estimate,
    /// The raw bit error rate of each lane. It is empty if the device does not count by lane, or if
    /// lanes outside the link have counts.
    pub lanes: Vec<Estimate>,
    /// The bit error rate after FEC, if the device counts those errors.
    pub effective: Option<Estimate>,
    /// The bit error rate after FEC and retransmission. These errors cause packet loss.
    pub symbol: Estimate,
    /// The fraction of received blocks that had to be sent again.
    pub retransmitted: Option<Estimate>,
}

impl PhyCounters {
    /// The error rates since `earlier`, on a link that runs at `rate`. If there is no earlier read,
    /// or the counters were cleared after it, the rates cover the time since the counters were
    /// cleared.
    pub(crate) fn quality(
        &self,
        earlier: Option<&Self>,
        rate: Rate,
        mode: Option<PhyMode>,
    ) -> Result<PhyQuality, NoRate> {
        let (width, lane_rate) =
            rate.width.lanes().zip(rate.speed.signalling_rate()).ok_or(NoRate::NotOffered)?;
        let now = &self.statistics();
        if earlier.is_some_and(|earlier| self.is_stuck_since(earlier)) {
            return Err(NoRate::Unread(ReadError::Malformed));
        }
        let earlier = earlier.filter(|earlier| self.follows(earlier));
        let then = earlier.map(Self::statistics).unwrap_or_default();
        let elapsed = Duration::from_millis(now.milliseconds() - then.milliseconds());
        // At 4xNDR the bit counter fills up in 502 days. The link's rate then gives the bits.
        let nominal_bits = lane_rate * f64::from(width) * elapsed.as_secs_f64();
        let bits = match now.received_bits().wrapping_sub(then.received_bits()) {
            _ if nominal_bits >= u64::MAX as f64 || now.received_bits() == u64::MAX => nominal_bits,
            bits => bits as f64,
        };
        if bits == 0.0 {
            return Err(NoRate::NotOffered);
        }
        let increase = |count: fn(&PhyStatistics) -> u64| count(now) - count(&then);
        let by_lane: Vec<_> =
            now.lane_errors().iter().zip(then.lane_errors()).map(|(a, b)| a - b).collect();
        let lane_sum = by_lane.iter().copied().fold(0, u64::saturating_add);
        let symbol = increase(PhyStatistics::symbol_errors);
        let effective = increase(PhyStatistics::effective_errors);
        let raw = lane_sum.max(increase(PhyStatistics::corrected_bits)).max(effective).max(symbol);
        let lanes = match by_lane.split_at_checked(width.into()) {
            Some((own, rest)) if rest.iter().all(|&n| n == 0) && (lane_sum > 0 || raw == 0) => own,
            _ => &[],
        };
        let in_bits = |events| Estimate { events, trials: bits };
        Ok(PhyQuality {
            mode,
            elapsed,
            is_since_clear: earlier.is_none(),
            raw: in_bits(raw),
            lanes: (lanes.iter())
                .map(|&events| Estimate { events, trials: bits / f64::from(width) })
                .collect(),
            // Older firmware leaves this field at zero. A true zero is impossible if there are
            // symbol errors.
            effective: (now.effective_errors() > 0 || now.symbol_errors() == 0)
                .then(|| in_bits(effective)),
            symbol: in_bits(symbol),
            retransmitted: self.retransmitted(earlier),
        })
    }

    /// Whether the device gave the same reply twice, so that the reply is not a measurement.
    fn is_stuck_since(&self, earlier: &Self) -> bool {
        self.statistics() == earlier.statistics() && self.micros_since(earlier) >= STUCK_AFTER
    }

    fn micros_since(&self, earlier: &Self) -> u64 {
        self.taken().saturating_sub(earlier.taken()).as_micros() as u64
    }

    /// Whether the counters have not been cleared since `earlier`.
    fn follows(&self, earlier: &Self) -> bool {
        let errors = |all: &PhyStatistics| {
            let totals = [all.symbol_errors(), all.corrected_bits(), all.effective_errors()];
            totals.into_iter().chain(all.lane_errors())
        };
        let now = &self.statistics();
        let then = &earlier.statistics();
        let counted = now.milliseconds().saturating_sub(then.milliseconds());
        let passed = self.micros_since(earlier) / 1000;
        // After a clear, the counts may grow past their old values. The device's time since the
        // last clear still reveals it.
        let slack = (passed / 100).max(2000);
        counted > 0
            && counted.saturating_add(slack) >= passed
            && errors(now).zip(errors(then)).all(|(now, then)| now >= then)
    }

    fn retransmitted(&self, earlier: Option<&Self>) -> Option<Estimate> {
        let now = self.retransmissions()?;
        let then = earlier.map_or(Some(Retransmissions::default()), Self::retransmissions)?;
        let blocks = now.received().checked_sub(then.received()).filter(|&blocks| blocks > 0)?;
        Some(Estimate {
            events: now.rejected().checked_sub(then.rejected())?,
            trials: blocks as f64,
        })
    }
}

/// Whether a working link could have these counts. Counts that fail this test are garbage.
pub(super) fn is_plausible(counts: &PhyStatistics) -> bool {
    let max_bits = (counts.milliseconds() as f64 + 1000.0) * MAX_BITS_PER_MILLISECOND;
    let may_have_wrapped = max_bits >= u64::MAX as f64;
    let bits = if may_have_wrapped { max_bits } else { counts.received_bits() as f64 };
    let totals = [counts.symbol_errors(), counts.corrected_bits(), counts.effective_errors()];
    let mut errors = totals.into_iter().chain(counts.lane_errors());
    counts.milliseconds() <= MAX_MILLISECONDS
        && counts.received_bits() > 0
        && bits <= max_bits
        && errors.all(|count| count as f64 <= bits * MAX_RAW_BER)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counters that have run for `age` seconds at 4xHDR, read at second `at`.
    fn counters(at: u64, age: u64, lanes: [u64; 4]) -> PhyCounters {
        let statistics = PhyStatistics::default()
            .with_milliseconds(age * 1000)
            .with_received_bits(age.wrapping_mul(212_500_000_000))
            .with_lane_errors(std::array::from_fn(|lane| lanes.get(lane).copied().unwrap_or(0)));
        PhyCounters::new(&statistics, None, Duration::from_secs(at))
    }

    fn rates(now: &PhyCounters, earlier: Option<&PhyCounters>) -> Result<PhyQuality, NoRate> {
        now.quality(earlier, "4xHDR".parse().unwrap(), None)
    }

    #[test]
    fn one_read_covers_the_time_since_the_clear_and_two_the_time_between() {
        let then = counters(0, 90, [10; 4]);
        let now = counters(10, 100, [10, 110, 10, 10]);
        let once = rates(&now, None).unwrap();
        assert_eq!(
            (once.raw, once.is_since_clear),
            (Estimate { events: 140, trials: 2.125e13 }, true)
        );
        let twice = rates(&now, Some(&then)).unwrap();
        assert_eq!((twice.elapsed.as_secs(), twice.is_since_clear), (10, false));
        assert_eq!(twice.lanes[1], Estimate { events: 100, trials: 5.3125e11 });
    }

    #[test]
    fn a_clear_is_noticed_even_if_the_counts_have_grown_back() {
        let then = counters(0, 60, [10; 4]);
        for now in [counters(3600, 600, [50; 4]), counters(10, 70, [9; 4]), counters(9, 5, [10; 4])]
        {
            assert!(rates(&now, Some(&then)).unwrap().is_since_clear);
        }
    }

    #[test]
    fn the_link_rate_replaces_a_count_of_bits_that_may_have_wrapped() {
        let wrap = u64::MAX / 212_500_000_000;
        let then = counters(0, wrap - 5, [0; 4]);
        let now = counters(10, wrap + 5, [1; 4]);
        assert_eq!(rates(&now, None).unwrap().raw.trials, (wrap + 5) as f64 * 2.125e11);
        assert_eq!(rates(&now, Some(&then)).unwrap().raw, Estimate { events: 4, trials: 2.125e12 });
        assert_eq!(rates(&counters(0, 0, [0; 4]), None), Err(NoRate::NotOffered));
    }

    #[test]
    fn fields_that_older_firmware_leaves_zero_are_unknown() {
        let statistics = counters(0, 10, [0; 4]).statistics();
        let statistics = statistics.with_corrected_bits(500).with_symbol_errors(3);
        let old = PhyCounters::new(&statistics, None, Duration::ZERO);
        let quality = rates(&old, None).unwrap();
        assert_eq!((quality.raw.events, quality.lanes.len(), quality.effective), (500, 0, None));
    }
}
