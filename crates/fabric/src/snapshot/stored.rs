//! How attributes are kept in a snapshot file.

use std::fmt::Write;

use ibscope_wire::Record;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};
use serde_with::{DeserializeAs, SerializeAs};

/// An attribute as its bytes in hexadecimal, keys zeroed and trailing zeros left out. Unlike a
/// list of fields, that keeps what a later release may learn to decode.
pub(super) struct Bytes;

impl<R: Record> SerializeAs<R> for Bytes {
    fn serialize_as<S: Serializer>(record: &R, serializer: S) -> Result<S::Ok, S::Error> {
        let record = record.clone().without_keys();
        let bytes = record.as_bytes();
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let mut hex = String::with_capacity(used * 2);
        bytes[..used]
            .iter()
            .try_for_each(|byte| write!(hex, "{byte:02x}"))
            .map_err(serde::ser::Error::custom)?;
        serializer.serialize_str(&hex)
    }
}

impl<'de, R: Record> DeserializeAs<'de, R> for Bytes {
    fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<R, D::Error> {
        let hex = String::deserialize(deserializer)?;
        let wrong = || D::Error::custom(format!("this is not a {} in hexadecimal", R::LAYOUT.name));
        let mut record = R::default();
        let bytes = record.as_bytes_mut().get_mut(..hex.len().div_ceil(2)).ok_or_else(wrong)?;
        for (index, byte) in bytes.iter_mut().enumerate() {
            let pair = hex.get(index * 2..index * 2 + 2).ok_or_else(wrong)?;
            *byte = u8::from_str_radix(pair, 16).map_err(|_| wrong())?;
        }
        Ok(record.without_keys())
    }
}
