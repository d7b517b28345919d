//! The rate that a user expects of every link.

use std::fmt;
use std::str::FromStr;

use ibscope_wire::{Rate, Speed, Width};

/// A least rate: `4xHDR`, `HDR`, `4x`, or Gb/s as in `200`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ExpectedRate {
    width: Option<Width>,
    speed: Option<Speed>,
    gbps: Option<f64>,
}

impl ExpectedRate {
    /// Whether `rate` falls short for want of lanes. Of too few Gb/s, fewer than four are blamed.
    pub fn finds_narrow(&self, rate: Rate) -> bool {
        self.width.is_some_and(|width| rate.width < width)
            || (self.lacks_gbps(rate) && rate.width < Width::X4)
    }

    /// Whether `rate` falls short for want of speed.
    pub fn finds_slow(&self, rate: Rate) -> bool {
        self.speed.is_some_and(|speed| rate.speed < speed)
            || (self.lacks_gbps(rate) && rate.width >= Width::X4)
    }

    /// The Gb/s that it comes to, unless it is only a width or only a speed.
    pub(crate) fn gbps(&self) -> Option<f64> {
        self.gbps.or_else(|| Rate { width: self.width?, speed: self.speed? }.nominal_gbps())
    }

    fn lacks_gbps(&self, rate: Rate) -> bool {
        self.gbps.zip(rate.nominal_gbps()).is_some_and(|(expected, actual)| actual < expected)
    }
}

impl FromStr for ExpectedRate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, nothing) = (text.trim(), Self::default());
        let lower = text.to_ascii_lowercase();
        let number = ["gb/sec", "gb/s", "gbps", "gb", "g"]
            .iter()
            .find_map(|unit| lower.strip_suffix(unit))
            .unwrap_or(&lower);
        let gbps =
            number.trim_end().parse().ok().filter(|gbps: &f64| gbps.is_finite() && *gbps > 0.0);
        match (text.parse(), text.parse().ok(), text.parse().ok()) {
            (Ok(Rate { width, speed }), ..) => {
                Ok(Self { width: Some(width), speed: Some(speed), ..nothing })
            }
            (_, None, None) if gbps.is_none() => {
                Err(format!("{text:?} is no rate; write it as 4xHDR, HDR, 4x or, in Gb/s, 200"))
            }
            (_, width, speed) => Ok(Self { width, speed, gbps }),
        }
    }
}

impl fmt::Display for ExpectedRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.width.iter().try_for_each(|width| write!(f, "{width}"))?;
        self.speed.iter().try_for_each(|speed| write!(f, "{speed}"))?;
        self.gbps.iter().try_for_each(|gbps| write!(f, "{gbps} Gb/s"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_blames_the_width_or_the_speed() {
        for (expected, rate, verdict) in [
            ("4xHDR", "2xHDR", (true, false)),
            ("4xhdr", "4xEDR", (false, true)),
            ("HDR", "1xNDR", (false, false)),
            ("4x", "4xSDR", (false, false)),
            ("100", "2xHDR", (false, false)),
            ("200G", "2xHDR", (true, false)),
            ("56 Gb/s", "4xFDR", (false, false)),
            ("56", "4xFDR10", (false, true)),
        ] {
            let (expected, rate): (ExpectedRate, _) =
                (expected.parse().unwrap(), rate.parse().unwrap());
            assert_eq!(
                (expected.finds_narrow(rate), expected.finds_slow(rate)),
                verdict,
                "{expected} {rate}"
            );
        }
        assert!("fast".parse::<ExpectedRate>().is_err());
    }
}
