//! How attributes are kept in a snapshot file.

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
        serializer.serialize_str(&to_hex(&bytes[..used]))
    }
}

impl<'de, R: Record> DeserializeAs<'de, R> for Bytes {
    fn deserialize_as<D: Deserializer<'de>>(deserializer: D) -> Result<R, D::Error> {
        let hex = String::deserialize(deserializer)?;
        let wrong = || D::Error::custom(format!("this is not a {} in hexadecimal", R::LAYOUT.name));
        let mut record = R::default();
        let bytes = from_hex(&hex).ok_or_else(wrong)?;
        record.as_bytes_mut().get_mut(..bytes.len()).ok_or_else(wrong)?.copy_from_slice(&bytes);
        Ok(record.without_keys())
    }
}

pub(crate) fn to_hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

pub(crate) fn from_hex(hex: &str) -> Option<Vec<u8>> {
    let digit = |text: Option<&u8>| char::from(*text?).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8);
    hex.as_bytes().chunks(2).map(byte).collect()
}
