//! Link widths and speeds.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::ParseError;

codes! {
    /// How many lanes a link uses. The named values are ordered by lane count.
    Width(u8) {
        X1 = 1 "1x",
        X2 = 16 "2x",
        X4 = 2 "4x",
        X8 = 4 "8x",
        X12 = 8 "12x",
    }
}

impl Width {
    /// The number of lanes, unless the code is unknown.
    pub const fn lanes(self) -> Option<u8> {
        match self {
            Self::X1 => Some(1),
            Self::X2 => Some(2),
            Self::X4 => Some(4),
            Self::X8 => Some(8),
            Self::X12 => Some(12),
            Self::Unknown(_) => None,
        }
    }

    /// The widths in a supported or enabled mask, narrowest first.
    pub fn in_mask(mask: u8) -> impl DoubleEndedIterator<Item = Self> {
        Self::KNOWN.iter().copied().filter(move |width| mask & width.code() != 0)
    }
}

/// Which of the four families of speed fields a code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum SpeedField {
    /// `LinkSpeed…` in PortInfo.
    Base,
    /// `LinkSpeed…` in Mellanox's extended port info.
    Mellanox,
    /// `LinkSpeedExt…` in PortInfo.
    Ext,
    /// `LinkSpeedExt…2` in PortInfo.
    Ext2,
}

impl SpeedField {
    const NAMES: [(Self, &str); 4] =
        [(Self::Base, "base"), (Self::Mellanox, "mlnx"), (Self::Ext, "ext"), (Self::Ext2, "ext2")];
}

macro_rules! speeds {
    ($($variant:ident $name:literal = $field:ident $code:literal, $signalling:literal, $data:expr;)*) => {
        /// The speed of one lane. The named values are ordered from slow to fast.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
        #[non_exhaustive]
        pub enum Speed {
            $(#[doc = concat!($name, ": ", $signalling, " Gb/s on the wire.")] $variant,)*
            /// A code with no name here, shown as `unknown(ext:3)`.
            Unknown(SpeedField, u8),
        }

        impl Speed {
            /// Every speed that has a name.
            pub const KNOWN: &[Self] = &[$(Self::$variant),*];

            const NAMES: &[&str] = &[$($name),*];

            /// The speed that `code` stands for in `field`.
            pub const fn from_code(field: SpeedField, code: u8) -> Self {
                match (field, code) {
                    $((SpeedField::$field, $code) => Self::$variant,)*
                    _ => Self::Unknown(field, code),
                }
            }

            /// The field that reports this speed, and its code there.
            pub const fn code(self) -> (SpeedField, u8) {
                match self {
                    $(Self::$variant => (SpeedField::$field, $code),)*
                    Self::Unknown(field, code) => (field, code),
                }
            }

            /// Bits a second on one lane, coding included.
            pub const fn signalling_rate(self) -> Option<f64> {
                match self {
                    $(Self::$variant => Some($signalling * 1e9),)*
                    Self::Unknown(..) => None,
                }
            }

            /// Bits a second that one lane has for packets.
            pub const fn data_rate(self) -> Option<f64> {
                match self {
                    $(Self::$variant => Some($data * 1e9),)*
                    Self::Unknown(..) => None,
                }
            }
        }

        impl fmt::Display for Speed {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$variant => f.pad($name),)*
                    Self::Unknown(field, code) => {
                        write!(f, "unknown({}:{code})", SpeedField::NAMES[field as usize].1)
                    }
                }
            }
        }
    };
}

speeds! {
    Sdr "SDR" = Base 1, 2.5, 2.0;
    Ddr "DDR" = Base 2, 5.0, 4.0;
    Qdr "QDR" = Base 4, 10.0, 8.0;
    Fdr10 "FDR10" = Mellanox 1, 10.3125, 10.0;
    Fdr "FDR" = Ext 1, 14.0625, 14.0625 * 64.0 / 66.0;
    Edr "EDR" = Ext 2, 25.78125, 25.0;
    Hdr "HDR" = Ext 4, 53.125, 50.0;
    Ndr "NDR" = Ext 8, 106.25, 100.0;
    Xdr "XDR" = Ext2 1, 212.5, 200.0;
}

impl FromStr for Speed {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let raw = || {
            let (name, code) = text.strip_prefix("unknown(")?.strip_suffix(')')?.split_once(':')?;
            let (field, _) = SpeedField::NAMES.into_iter().find(|(_, known)| *known == name)?;
            Some(Self::from_code(field, code.parse().ok()?))
        };
        let named = Self::NAMES.iter().position(|name| name.eq_ignore_ascii_case(text));
        named
            .map(|index| Self::KNOWN[index])
            .or_else(raw)
            .ok_or_else(|| ParseError::new(text, "a speed from SDR to XDR"))
    }
}

/// A link's width and speed, written `4xHDR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct Rate {
    /// The lanes in use.
    pub width: Width,
    /// The speed of each.
    pub speed: Speed,
}

impl Rate {
    /// Bits a second that the link has for packets in each direction, unless a code is unknown.
    pub fn data_rate(self) -> Option<f64> {
        Some(f64::from(self.width.lanes()?) * self.speed.data_rate()?)
    }

    /// The Gb/s under which the link is sold and sysfs shows it: 40 for 4xQDR, 56 for 4xFDR.
    pub fn nominal_gbps(self) -> Option<f64> {
        let lane = match self.speed {
            Speed::Sdr | Speed::Ddr | Speed::Qdr => self.speed.signalling_rate()?,
            Speed::Fdr => 14e9,
            _ => self.speed.data_rate()?,
        };
        Some(f64::from(self.width.lanes()?) * lane / 1e9)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.width, self.speed)
    }
}

impl FromStr for Rate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = |end: usize| {
            let (width, speed) = text.split_at(end + 1);
            Some(Self { width: width.parse().ok()?, speed: speed.trim_start().parse().ok()? })
        };
        let rate = text.find(['x', 'X', ')']).and_then(parse);
        rate.ok_or_else(|| ParseError::new(text, "a link rate such as 4xHDR"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_read_back_as_written_even_when_unknown() {
        let unknown = Speed::from_code(SpeedField::Ext, 3);
        assert_eq!(unknown.to_string(), "unknown(ext:3)");
        for &width in Width::KNOWN.iter().chain(&[Width::Unknown(32)]) {
            for &speed in Speed::KNOWN.iter().chain(&[unknown]) {
                let rate = Rate { width, speed };
                assert_eq!(rate.to_string().parse(), Ok(rate));
            }
        }
    }

    #[test]
    fn data_rates_leave_out_the_coding() {
        let gbps =
            |text: &str| (text.parse::<Rate>().unwrap().data_rate().unwrap() / 1e8).round() / 10.0;
        let rates = ["4xQDR", "4xFDR10", "4xFDR", "2X hdr", "12xEDR", "4xXDR"];
        assert_eq!(rates.map(gbps), [32.0, 40.0, 54.5, 100.0, 300.0, 800.0]);
    }
}
