//! Records: fixed-size structures described by a table of fields.

use std::fmt;

use crate::{Field, Form, Value};

/// The table that describes a record.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The record's name in the specification.
    pub name: &'static str,
    /// Length in bytes.
    pub size: usize,
    /// The fields, in the order of a dump.
    pub fields: &'static [Field],
}

impl Layout {
    /// Runs at compile time, so a table with overlapping or overrunning fields does not build.
    pub(crate) const fn new(name: &'static str, size: usize, fields: &'static [Field]) -> Self {
        let mut i = 0;
        while i < fields.len() {
            let (start, end) = (fields[i].offset, fields[i].offset + fields[i].width);
            assert!(end <= size * 8, "a field overruns its record");
            let mut j = 0;
            while j < i {
                let other = &fields[j];
                assert!(
                    end <= other.offset || other.offset + other.width <= start,
                    "fields overlap"
                );
                j += 1;
            }
            i += 1;
        }
        Self { name, size, fields }
    }

    /// Each field with its value in `record`.
    pub fn values<'a>(
        &self,
        record: &'a [u8],
    ) -> impl Iterator<Item = (&'static Field, Value<'a>)> + use<'a> {
        self.fields.iter().map(|field| (field, field.value(record)))
    }

    /// Zeroes every key in `record`.
    pub fn blank_keys(&self, record: &mut [u8]) {
        for field in self.fields.iter().filter(|field| field.form == Form::Secret) {
            record.get_mut(field.span()).unwrap_or_default().fill(0);
        }
    }

    pub(crate) fn debug(&self, record: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct(self.name);
        for (field, value) in self.values(record) {
            out.field(field.name, &value);
        }
        out.finish()
    }
}

/// A header or attribute. It holds its bytes, so reserved and vendor bits survive a round trip.
pub trait Record: Clone + Default {
    /// The table of its fields.
    const LAYOUT: &'static Layout;

    /// The bytes on the wire, keys included.
    fn as_bytes(&self) -> &[u8];

    /// The bytes on the wire, for [`Field::set`].
    fn as_bytes_mut(&mut self) -> &mut [u8];

    /// Reads a record from the start of `bytes`.
    fn decode(bytes: &[u8]) -> Result<Self, TooShort> {
        let Layout { name, size, .. } = *Self::LAYOUT;
        let bytes = bytes.get(..size).ok_or(TooShort { name, size, found: bytes.len() })?;
        let mut record = Self::default();
        record.as_bytes_mut().copy_from_slice(bytes);
        Ok(record)
    }

    /// This record with its keys zeroed.
    #[must_use]
    fn without_keys(mut self) -> Self {
        Self::LAYOUT.blank_keys(self.as_bytes_mut());
        self
    }
}

/// A record that a MAD carries as its payload.
pub trait Attribute: Record {
    /// The attribute ID within its class.
    const ID: u16;
}

/// There were fewer bytes than a record needs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} needs {size} bytes, but there are {found}")]
pub struct TooShort {
    name: &'static str,
    size: usize,
    found: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIELDS: &[Field] = &[Field::of::<u8>("A", 0, 8), Field::of::<u8>("B", 7, 2)];

    #[test]
    #[should_panic = "fields overlap"]
    fn overlapping_fields_are_refused() {
        Layout::new("Bad", 2, FIELDS);
    }

    #[test]
    #[should_panic = "overruns"]
    fn an_overrunning_field_is_refused() {
        Layout::new("Bad", 1, &FIELDS[1..]);
    }
}
