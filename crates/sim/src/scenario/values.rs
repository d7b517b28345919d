//! Numbers in a scenario, each checked as it is read so that the error has its line.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

const MAX_SPAN: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A probability or fraction.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Share(pub(crate) f64);

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        (0.0..=1.0)
            .contains(&value)
            .then_some(Self(value))
            .ok_or(format!("{value} is not a share from 0 to 1"))
    }
}

/// A rate.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Amount(pub(super) f64);

impl TryFrom<f64> for Amount {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        (value.is_finite() && value >= 0.0)
            .then_some(Self(value))
            .ok_or(format!("{value} is not a rate of zero or more"))
    }
}

/// A duration such as `"90s"`.
pub(super) fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let span = humantime_serde::deserialize(deserializer)?;
    (span <= MAX_SPAN)
        .then_some(span)
        .ok_or_else(|| D::Error::custom("a duration may be at most 100 years"))
}
