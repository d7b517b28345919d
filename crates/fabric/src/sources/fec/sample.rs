//! One reading of a port's FEC counters, and the error rates between two. The formulas are in
//! docs/link-quality.md.

use std::time::Duration;

use ibscope_wire::pma::{PortExtendedSpeedsCounters, PortExtendedSpeedsCountersRs};
use ibscope_wire::smp::FecMode;
use ibscope_wire::{Field, Rate};

use crate::sources::packed::{Packed, Words};
use crate::{Estimate, NoRate, Quality};

const LANES: usize = 12;

/// The word at which each part of a sample starts.
const MODE: usize = 0;
const TIME: usize = 1;
const COUNTERS: usize = 3;
/// A flag above the mode, in the same word.
const IS_REED_SOLOMON: u32 = 1 << 16;

/// A port's PortExtendedSpeedsCounters, in the layout that its mode gives them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum FecCounters {
    /// With Fire code or no FEC.
    Lanes(PortExtendedSpeedsCounters),
    /// With a Reed-Solomon code.
    ReedSolomon(PortExtendedSpeedsCountersRs),
}

/// A port's FEC counters at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct FecSample(pub(in crate::sources) Packed);

/// The fields that a mode's rates come from.
struct Fields {
    lanes: Field,
    corrected_total: Option<Field>,
    uncorrectable: Option<Field>,
}

fn elements(field: Field) -> impl Iterator<Item = Field> {
    (0..field.count).map(move |index| field.element(index))
}

impl FecSample {
    /// The counters that a port running `mode` gave at `at`, counted from the Unix epoch.
    pub fn new(mode: FecMode, counters: FecCounters, at: Duration) -> Self {
        let mut words = Words::ZERO;
        words.0[MODE] = mode.code().into();
        if matches!(counters, FecCounters::ReedSolomon(_)) {
            words.0[MODE] |= IS_REED_SOLOMON;
        }
        words.set_time(TIME, at);
        match &counters {
            FecCounters::Lanes(record) => words.set_record(COUNTERS, record),
            FecCounters::ReedSolomon(record) => words.set_record(COUNTERS, record),
        }
        Self(Packed::new(words))
    }

    /// The mode that the port ran.
    pub fn mode(&self) -> FecMode {
        FecMode::from_code(self.0.word(MODE) as u16)
    }

    /// The counters.
    pub fn counters(&self) -> FecCounters {
        if self.is_reed_solomon() {
            FecCounters::ReedSolomon(self.0.record(COUNTERS))
        } else {
            FecCounters::Lanes(self.0.record(COUNTERS))
        }
    }

    /// When the counters were read, since the Unix epoch.
    pub fn taken(&self) -> Duration {
        self.0.time(TIME)
    }

    fn is_reed_solomon(&self) -> bool {
        self.0.word(MODE) & IS_REED_SOLOMON != 0
    }

    fn get(&self, field: Field) -> u64 {
        self.0.field(COUNTERS, &field)
    }

    fn fields(&self) -> Fields {
        type Lanes = PortExtendedSpeedsCounters;
        type Rs = PortExtendedSpeedsCountersRs;
        let (lanes, corrected_total, uncorrectable) = match (self.is_reed_solomon(), self.mode()) {
            (true, _) => {
                (Rs::LANE_SYMBOLS, Some(Rs::CORRECTED_SYMBOLS), Some(Rs::UNCORRECTABLE_BLOCKS))
            }
            (_, FecMode::FireCode) => {
                (Lanes::CORRECTABLE_BLOCKS, None, Some(Lanes::UNCORRECTABLE_BLOCKS))
            }
            _ => (Lanes::ERROR_DETECTIONS, None, None),
        };
        Fields { lanes, corrected_total, uncorrectable }
    }

    /// What each lane's counter counts.
    pub fn lane_unit(&self) -> &'static str {
        match (self.is_reed_solomon(), self.mode()) {
            (true, _) => "corrected symbols",
            (_, FecMode::FireCode) => "correctable and uncorrectable blocks",
            _ => "error detections",
        }
    }

    /// Each lane's corrected symbols, corrected blocks or, with no FEC, detected errors, since the
    /// counters were cleared. Lanes that are not in use are included.
    pub fn lane_counts(&self) -> impl Iterator<Item = u64> {
        elements(self.fields().lanes).map(|field| self.get(field))
    }

    /// The blocks that could not be corrected since the counters were cleared, if there is FEC.
    pub fn uncorrectable_blocks(&self) -> Option<u64> {
        Some(elements(self.fields().uncorrectable?).map(|field| self.get(field)).sum())
    }

    /// Whether a counter that the rates need has stopped at its maximum.
    pub fn is_saturated(&self) -> bool {
        let Fields { lanes, corrected_total, uncorrectable } = self.fields();
        [Some(lanes), corrected_total, uncorrectable]
            .into_iter()
            .flatten()
            .flat_map(elements)
            .any(|field| self.get(field) == field.ceiling())
    }

    /// The rates since `earlier`, on a link that ran at `rate` and stayed up.
    pub fn since(&self, earlier: &Self, rate: Rate) -> Result<Quality, NoRate> {
        if self.mode() != earlier.mode() || self.is_reed_solomon() != earlier.is_reed_solomon() {
            return Err(NoRate::ModeChanged);
        }
        let elapsed = Some(self.taken().saturating_sub(earlier.taken()))
            .filter(|span| !span.is_zero())
            .ok_or(NoRate::NoInterval)?;
        let (width, lane_rate) =
            rate.width.lanes().zip(rate.speed.signalling_rate()).ok_or(NoRate::NotOffered)?;
        let width = usize::from(width);
        let lane_bits = lane_rate * elapsed.as_secs_f64();
        let bits = lane_bits * width as f64;

        let Fields { lanes, corrected_total, uncorrectable } = self.fields();
        let increases = |field| self.increases(earlier, field);
        let per_lane = increases(lanes);
        let total = corrected_total.map(increases).transpose();
        let lost = uncorrectable.map(increases);
        if [per_lane.err(), total.err(), lost.and_then(Result::err)].contains(&Some(NoRate::Reset))
        {
            return Err(NoRate::Reset);
        }
        let sum = |counts: [u64; LANES]| counts.into_iter().sum::<u64>();
        let counted = per_lane.and_then(|mut per_lane| {
            let lost = lost.transpose()?.unwrap_or_default();
            let events = match (total?, self.mode().correctable_symbols()) {
                (Some(total), Some(limit)) => {
                    sum(total).max(sum(per_lane)) + (u64::from(limit) + 1) * sum(lost)
                }
                _ => {
                    per_lane.iter_mut().zip(lost).for_each(|(corrected, lost)| *corrected += lost);
                    sum(per_lane)
                }
            };
            Ok((events, per_lane))
        });
        let lanes = match &counted {
            Ok((_, per_lane)) if per_lane[width..].iter().all(|&events| events == 0) => {
                &per_lane[..width]
            }
            _ => &[],
        };
        let blocks = self.mode().block_bits().map(|block_bits| bits / f64::from(block_bits));
        Ok(Quality {
            mode: self.mode(),
            phy: None,
            elapsed,
            lanes: lanes.iter().map(|&events| Estimate { events, trials: lane_bits }).collect(),
            raw_ber: counted.map(|(events, _)| Estimate { events, trials: bits }),
            uncorrectable: lost
                .zip(blocks)
                .map(|(lost, trials)| lost.map(|lost| Estimate { events: sum(lost), trials })),
        })
    }

    /// How much each element of `field` has counted.
    fn increases(&self, earlier: &Self, field: Field) -> Result<[u64; LANES], NoRate> {
        let mut increases = [0; LANES];
        for (increase, field) in increases.iter_mut().zip(elements(field)) {
            *increase = self.get(field).checked_sub(earlier.get(field)).ok_or(NoRate::Reset)?;
        }
        let is_saturated = elements(field).any(|field| self.get(field) == field.ceiling());
        if is_saturated { Err(NoRate::Saturated) } else { Ok(increases) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rs(mode: FecMode, lanes: [u32; 4], uncorrectable: u32, second: u64) -> FecSample {
        let counters = PortExtendedSpeedsCountersRs::default()
            .with_lane_symbols(std::array::from_fn(|lane| lanes.get(lane).copied().unwrap_or(0)))
            .with_corrected_symbols(lanes.into_iter().fold(0, u32::saturating_add))
            .with_uncorrectable_blocks(uncorrectable);
        FecSample::new(mode, FecCounters::ReedSolomon(counters), Duration::from_secs(second))
    }

    fn since(earlier: &FecSample, later: &FecSample) -> Result<Quality, NoRate> {
        later.since(earlier, "4xHDR".parse().unwrap())
    }

    #[test]
    fn an_uncorrectable_block_counts_as_one_more_symbol_than_the_code_corrects() {
        for (mode, events, block_bits) in
            [(FecMode::Rs544, 1060 + 2 * 16, 5440.0), (FecMode::Rs271, 1060 + 2 * 8, 2710.0)]
        {
            let quality =
                since(&rs(mode, [5; 4], 1, 0), &rs(mode, [15, 1005, 25, 35], 3, 10)).unwrap();
            assert_eq!(quality.raw_ber, Ok(Estimate { events, trials: 2.125e12 }));
            assert_eq!(
                quality.uncorrectable,
                Some(Ok(Estimate { events: 2, trials: 2.125e12 / block_bits }))
            );
            assert_eq!(
                quality.worst_lane().map(|(lane, spread)| (lane, spread.round())),
                Some((1, 50.0))
            );
        }
    }

    #[test]
    fn no_events_give_a_bound() {
        let quality =
            since(&rs(FecMode::Rs544, [5; 4], 0, 0), &rs(FecMode::Rs544, [5; 4], 0, 10)).unwrap();
        assert_eq!(
            (quality.raw_ber.unwrap().to_string(), quality.worst_lane()),
            ("< 1.4e-12".into(), None)
        );
    }

    #[test]
    fn a_reset_mode_change_or_saturation_gives_no_rate() {
        let earlier = rs(FecMode::Rs544, [5; 4], 0, 0);
        assert_eq!(
            since(&earlier, &rs(FecMode::Rs544, [4, u32::MAX, 9, 9], 0, 1)),
            Err(NoRate::Reset)
        );
        assert_eq!(since(&earlier, &rs(FecMode::Rs528, [9; 4], 0, 1)), Err(NoRate::ModeChanged));
        assert_eq!(since(&earlier, &earlier), Err(NoRate::NoInterval));
        let saturated = since(&earlier, &rs(FecMode::Rs544, [9, u32::MAX, 9, 9], 7, 1)).unwrap();
        assert_eq!((saturated.raw_ber, saturated.lanes.len()), (Err(NoRate::Saturated), 0));
        assert_eq!(saturated.uncorrectable.unwrap().unwrap().events, 7);
    }

    #[test]
    fn without_reed_solomon_the_lanes_count_blocks_or_detections() {
        let counters = PortExtendedSpeedsCounters::default();
        let counted = counters
            .clone()
            .with_error_detections([1; 12])
            .with_correctable_blocks([10; 12])
            .with_uncorrectable_blocks([100; 12]);
        let quality = |mode| {
            let sample = |counters: &PortExtendedSpeedsCounters, second| {
                FecSample::new(
                    mode,
                    FecCounters::Lanes(counters.clone()),
                    Duration::from_secs(second),
                )
            };
            sample(&counted, 1).since(&sample(&counters, 0), "12xEDR".parse().unwrap()).unwrap()
        };
        let fire = quality(FecMode::FireCode);
        let none = quality(FecMode::None);
        assert_eq!(
            (fire.lanes[3].events, fire.uncorrectable.unwrap().unwrap().events),
            (110, 1200)
        );
        assert_eq!((none.raw_ber.unwrap().events, none.uncorrectable), (12, None));
    }
}
