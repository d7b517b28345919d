//! The holder of one data source of one port: its current value, previous value and read error.

use super::counters::sample::Sample;
use super::fec::sample::FecSample;
use super::packed::Packed;
use super::phy::pages::PhyCounters;
use crate::ReadError;

/// What is known of one data source of one port.
///
/// A value can only be added to existing readings through a `Round`, and starting a round makes
/// the current value the previous one. So a reader cannot leave an old value looking current.
#[derive(Clone, Debug, PartialEq)]
pub struct Readings<T> {
    current: Option<T>,
    previous: Option<T>,
    error: Option<ReadError>,
}

impl<T> Readings<T> {
    /// The readings of a source that was not read.
    pub const NONE: Self = Self { current: None, previous: None, error: None };

    /// Readings that come from elsewhere than a live fabric, such as a file.
    pub fn new(current: Option<T>, previous: Option<T>, error: Option<ReadError>) -> Self {
        Self { current, previous, error }
    }

    /// The value from the latest read, if that read succeeded.
    pub fn current(&self) -> Option<&T> {
        self.current.as_ref()
    }

    /// The value at the start of the interval, if the source was read more than once.
    pub fn previous(&self) -> Option<&T> {
        self.previous.as_ref()
    }

    /// Why the latest read failed. A read that failed in part has both a value and an error.
    pub fn error(&self) -> Option<ReadError> {
        self.error
    }

    /// Whether there is a current value.
    pub fn is_read(&self) -> bool {
        self.current.is_some()
    }

    /// Drops the current value, because the link is no longer the one that it describes.
    pub(crate) fn discard(&mut self) {
        self.current = None;
    }

    /// Drops what was read at a LID that may have been another port's.
    fn invalidate(&mut self, why: ReadError) {
        let had_value = self.current.take().is_some();
        if why == ReadError::DuplicateLid && (had_value || self.error.is_some()) {
            // Nothing says since when the LID has been shared, so the previous value goes too.
            self.previous = None;
            self.error = Some(why);
        } else if had_value {
            self.error = Some(why);
        }
    }

    pub(super) fn rotate(&mut self) {
        self.previous = self.current.take();
    }

    pub(super) fn store(&mut self, result: ReadResult<T>) {
        self.current = result.value;
        self.error = result.error;
    }
}

impl<T> Default for Readings<T> {
    fn default() -> Self {
        Self::NONE
    }
}

/// What one read of one port gave. With neither a value nor an error, the port does not offer the
/// source.
pub(crate) struct ReadResult<T> {
    pub(crate) value: Option<T>,
    pub(crate) error: Option<ReadError>,
}

impl<T> ReadResult<T> {
    pub(crate) fn failed(error: ReadError) -> Self {
        Self { value: None, error: Some(error) }
    }
}

impl<T> From<Result<Option<T>, ReadError>> for ReadResult<T> {
    fn from(result: Result<Option<T>, ReadError>) -> Self {
        result.map_or_else(Self::failed, |value| Self { value, error: None })
    }
}

/// The operations that apply to every source of a port, whatever its value type.
pub(crate) trait AnyReadings {
    fn invalidate(&mut self, why: ReadError);

    fn packed_current(&self) -> Option<&Packed>;

    fn set_previous(&mut self, value: Option<Packed>);
}

macro_rules! any_readings {
    ($($value:ident),*) => {$(
        impl AnyReadings for Readings<$value> {
            fn invalidate(&mut self, why: ReadError) {
                Readings::invalidate(self, why);
            }

            fn packed_current(&self) -> Option<&Packed> {
                Some(&self.current.as_ref()?.0)
            }

            fn set_previous(&mut self, value: Option<Packed>) {
                self.previous = value.map($value);
            }
        }
    )*};
}

any_readings!(Sample, FecSample, PhyCounters);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_not_read_again_does_not_stay_current() {
        let mut readings = Readings::new(Some(2), Some(1), None);
        readings.rotate();
        assert_eq!(readings, Readings::new(None, Some(2), None));
        readings.store(ReadResult::failed(ReadError::Silent));
        assert_eq!(readings, Readings::new(None, Some(2), Some(ReadError::Silent)));
    }

    #[test]
    fn an_invalid_value_is_replaced_by_the_reason() {
        let invalidated = |mut readings: Readings<u8>, why| {
            readings.invalidate(why);
            readings
        };
        let read_twice = || Readings::new(Some(2), Some(1), None);
        assert_eq!(
            invalidated(read_twice(), ReadError::LidMoved),
            Readings::new(None, Some(1), Some(ReadError::LidMoved))
        );
        assert_eq!(
            invalidated(read_twice(), ReadError::DuplicateLid),
            Readings::new(None, None, Some(ReadError::DuplicateLid))
        );
        assert_eq!(invalidated(Readings::NONE, ReadError::LidMoved), Readings::NONE);
    }
}
