//! How the value of a data source is held in memory.
//!
//! A monitor holds several values of each source for each port, and most of their counters are
//! zero. So a value keeps only its 32-bit words that are not zero, and its clones share them.

use std::fmt;
use std::time::Duration;

use ibscope_wire::{Field, Record};
use triomphe::ThinArc;

/// The most words that a value can have.
pub(crate) const WORDS: usize = 64;

/// All words of a value. Each source decides at which word each of its parts starts.
pub(crate) struct Words(pub(crate) [u32; WORDS]);

impl Words {
    pub(crate) const ZERO: Self = Self([0; WORDS]);

    /// Sets two words.
    pub(crate) fn set_number(&mut self, start: usize, number: u64) {
        self.0[start] = (number >> 32) as u32;
        self.0[start + 1] = number as u32;
    }

    /// Sets two words. A snapshot file stores microseconds, so this rounds down to them. Rates from
    /// a file then equal the live rates.
    pub(crate) fn set_time(&mut self, start: usize, time: Duration) {
        self.set_number(start, time.as_micros() as u64);
    }

    pub(crate) fn set_record(&mut self, start: usize, record: &impl Record) {
        for (word, bytes) in self.0[start..].iter_mut().zip(record.as_bytes().as_chunks().0) {
            *word = u32::from_be_bytes(*bytes);
        }
    }
}

/// A mask of the words that are not zero, and those words.
#[derive(Clone, PartialEq)]
pub(crate) struct Packed(ThinArc<u64, u32>);

impl Packed {
    pub(crate) fn new(Words(mut words): Words) -> Self {
        let mut mask = 0;
        let mut count = 0;
        for index in 0..WORDS {
            if words[index] != 0 {
                mask |= 1 << index;
                words[count] = words[index];
                count += 1;
            }
        }
        Self(ThinArc::from_header_and_slice(mask, &words[..count]))
    }

    pub(crate) fn words(&self) -> Words {
        let mut words = Words::ZERO;
        let mut mask = self.0.header.header;
        for &word in &self.0.slice {
            words.0[mask.trailing_zeros() as usize] = word;
            mask &= mask - 1;
        }
        words
    }

    #[inline]
    pub(crate) fn word(&self, index: usize) -> u32 {
        let mask = self.0.header.header;
        if index >= WORDS || mask >> index & 1 == 0 {
            return 0;
        }
        let place = (mask & ((1 << index) - 1)).count_ones() as usize;
        self.0.slice.get(place).copied().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn number(&self, start: usize) -> u64 {
        u64::from(self.word(start)) << 32 | u64::from(self.word(start + 1))
    }

    #[inline]
    pub(crate) fn time(&self, start: usize) -> Duration {
        Duration::from_micros(self.number(start))
    }

    /// A field of the record at `start`. The field must lie within two words, as counters do.
    #[inline]
    pub(crate) fn field(&self, start: usize, field: &Field) -> u64 {
        let number = self.number(start + field.offset / 32);
        number >> (64 - field.offset % 32 - field.width) & field.ceiling()
    }

    pub(crate) fn record<R: Record>(&self, start: usize) -> R {
        let mut record = R::default();
        let words = self.words();
        for (bytes, word) in
            record.as_bytes_mut().as_chunks_mut().0.iter_mut().zip(&words.0[start..])
        {
            *bytes = word.to_be_bytes();
        }
        record
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.words().0.into_iter().enumerate();
        f.debug_map().entries(words.filter(|&(_, word)| word != 0)).finish()
    }
}

#[cfg(test)]
mod tests {
    use ibscope_wire::Counter;
    use ibscope_wire::pma::{
        PmaCapabilities, PortCounters, PortCountersExtended, PortExtendedSpeedsCounters,
        PortExtendedSpeedsCountersRs,
    };
    use ibscope_wire::smp::FecMode;
    use ibscope_wire::vendor::{PhyStatistics, Retransmissions};

    use super::*;
    use crate::{FecCounters, FecSample, PhyCounters, Sample};

    /// A record in which every `gap`th word is zero, and no two other bytes are alike.
    fn record<R: Record>(gap: usize) -> R {
        let mut record = R::default();
        for (index, byte) in record.as_bytes_mut().iter_mut().enumerate() {
            *byte = if (index / 4 + 1).is_multiple_of(gap) { 0 } else { 255 - index as u8 };
        }
        record
    }

    #[test]
    fn every_source_gives_back_what_it_was_given() {
        let (early, late) = (Duration::from_micros(1 << 50), Duration::from_micros(u64::MAX));
        for gap in [1, 2, 3, 100] {
            let offered = PmaCapabilities(u64::MAX);
            let (basic, extended) = ((record(gap), early), Some((record(gap), late)));
            let sample = Sample::new(offered, basic.clone(), extended.clone());
            assert_eq!(sample.parts(), (offered, basic, extended));

            let lanes = FecCounters::Lanes(record::<PortExtendedSpeedsCounters>(gap));
            let symbols = FecCounters::ReedSolomon(record::<PortExtendedSpeedsCountersRs>(gap));
            for (mode, counters) in [(FecMode::None, lanes), (FecMode::Rs544, symbols)] {
                let sample = FecSample::new(mode, counters.clone(), late);
                assert_eq!(
                    (sample.mode(), sample.counters(), sample.taken()),
                    (mode, counters, late)
                );
            }

            let statistics = record::<PhyStatistics>(gap);
            for resent in [None, Some(record::<Retransmissions>(gap))] {
                let phy = PhyCounters::new(&statistics, resent.as_ref(), late);
                assert_eq!((phy.statistics(), phy.retransmissions()), (statistics.clone(), resent));
                assert_eq!(phy.taken(), late);
            }
        }
    }

    #[test]
    fn a_counter_reads_as_it_does_in_its_record() {
        fn check(record: &impl Record, field: &Field) {
            let start = WORDS - record.as_bytes().len() / 4;
            let mut words = Words::ZERO;
            words.set_record(start, record);
            assert_eq!(Packed::new(words).field(start, field), field.get(record.as_bytes()));
        }
        let offered = PmaCapabilities(u64::MAX);
        for (gap, counter) in (1..9).flat_map(|gap| Counter::ALL.iter().map(move |it| (gap, it))) {
            check(&record::<PortCountersExtended>(gap), counter.wide_field(offered).unwrap());
            if let Some(field) = counter.basic_field(offered) {
                check(&record::<PortCounters>(gap), field);
            }
        }
    }
}
