//! Attributes and SA records, field by field from their tables.

use std::io::{self, Write};

use anyhow::Result;
use ibscope_fabric::printable;
use ibscope_fabric::query::Block;
use ibscope_wire::sa::Table;
use ibscope_wire::{Declared, Field, Layout, Value};
use serde::Serialize;

use super::{List, Object, count};
use crate::options::DumpFormat;

/// An array of at least this many entries is shown as a grid.
const GRID_FROM: usize = 32;
const GRID_COLUMNS: usize = 8;

struct Record<'a> {
    modifier: Option<u32>,
    note: &'a str,
    first_entry: usize,
    layout: Option<&'static Layout>,
    bytes: &'a [u8],
}

impl Record<'_> {
    fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.layout.into_iter().flat_map(|layout| layout.values(self.bytes))
    }

    /// A table's entries are numbered through all of its blocks.
    fn label(&self, field: &Field) -> String {
        field.index.map_or_else(
            || field.label(),
            |index| format!("{}{}", field.name, self.first_entry + index),
        )
    }

    fn text(&self, out: &mut dyn Write, raw: bool) -> io::Result<()> {
        let Some(layout) = self.layout.filter(|_| !raw) else {
            let row = |bytes: &[u8]| bytes.chunks(4).map(hex).collect::<Vec<_>>().join(" ");
            return self.bytes.chunks(16).try_for_each(|bytes| writeln!(out, "{}", row(bytes)));
        };
        let elements = layout.elements();
        let is_in_grid = |field: &Field| {
            elements.iter().filter(|other| other.name == field.name).count() >= GRID_FROM
        };
        let (mut grids, singles): (Vec<Field>, Vec<Field>) =
            elements.iter().partition(|field| is_in_grid(field));
        for field in singles {
            writeln!(
                out,
                "{}\t{}",
                self.label(&field),
                printable(&field.value(self.bytes).to_string())
            )?;
        }
        grids.sort_by_key(|field| field.name);
        grids.chunks(GRID_COLUMNS).try_for_each(|row| {
            let cells: Vec<_> = row
                .iter()
                .map(|field| format!("{:>3}", field.value(self.bytes).to_string()))
                .collect();
            writeln!(out, "{}\t{}", self.label(&row[0]), cells.join(" "))
        })
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The answer to one question.
pub(crate) struct Dump<'a> {
    attribute: &'static str,
    target: String,
    records: Vec<Record<'a>>,
    is_whole: bool,
}

impl<'a> Dump<'a> {
    pub(crate) fn of_blocks(attribute: &'static str, target: &str, blocks: &'a [Block]) -> Self {
        let record = |block: &'a Block| Record {
            modifier: Some(block.modifier),
            note: &block.note,
            first_entry: block.first_entry,
            layout: block.layout,
            bytes: &block.bytes,
        };
        Self {
            attribute,
            target: target.to_owned(),
            records: blocks.iter().map(record).collect(),
            is_whole: true,
        }
    }

    pub(crate) fn of_table(layout: &'static Layout, target: &str, table: &'a Table) -> Self {
        let records = table.records.iter().map(|bytes| Record {
            modifier: None,
            note: "",
            first_entry: 0,
            layout: Some(layout),
            bytes,
        });
        Self {
            attribute: layout.name,
            target: target.to_owned(),
            records: records.collect(),
            is_whole: table.is_whole,
        }
    }

    pub(crate) fn show(&self, format: DumpFormat, raw: bool) -> Result<()> {
        match format {
            DumpFormat::Text => self.text(raw),
            DumpFormat::Json => self.json(),
        }
    }

    fn text(&self, raw: bool) -> Result<()> {
        super::aligned(|out| {
            let number = if self.records.len() == 1 {
                String::new()
            } else {
                format!(": {}", count(self.records.len(), "record"))
            };
            writeln!(out, "# {} at {}{number}", self.attribute, self.target)?;
            for (index, record) in self.records.iter().enumerate() {
                let continues = record.first_entry > 0
                    && index > 0
                    && self.records[index - 1].note == record.note;
                if index > 0 && !continues {
                    writeln!(out)?;
                }
                if !record.note.is_empty() && !continues {
                    writeln!(out, "# {}", record.note)?;
                }
                record.text(out, raw)?;
            }
            Ok(())
        })
    }

    fn json(&self) -> Result<()> {
        #[derive(Serialize)]
        struct Body<'a, R> {
            attribute: &'a str,
            target: &'a str,
            complete: bool,
            records: R,
        }
        #[derive(Serialize)]
        struct Row<'a, F, N> {
            layout: Option<&'a str>,
            modifier: Option<u32>,
            note: Option<&'a str>,
            fields: F,
            names: N,
            raw: String,
        }
        let records = List(|| {
            self.records.iter().map(|record| Row {
                layout: record.layout.map(|layout| layout.name),
                modifier: record.modifier,
                note: Some(record.note).filter(|note| !note.is_empty()),
                fields: Object(move || {
                    record.values().map(|value| (record.label(value.field()), value))
                }),
                names: Object(move || {
                    record
                        .values()
                        .map(|value| (record.label(value.field()), value.names()))
                        .filter(|(_, names)| !names.is_empty())
                }),
                raw: hex(record.bytes),
            })
        });
        super::json(Body {
            attribute: self.attribute,
            target: &self.target,
            complete: self.is_whole,
            records,
        })
    }
}

/// The attributes in `known` with their fields' names or, for the one `named`, their positions.
pub(crate) fn list(
    known: impl Iterator<Item = &'static Declared>,
    named: Option<&str>,
    format: DumpFormat,
) -> Result<()> {
    let listed: Vec<_> =
        known.filter(|attribute| named.is_none_or(|name| attribute.is_called(name))).collect();
    if let DumpFormat::Json = format {
        let field = |field: Field| serde_json::json!({ "name": field.label(), "offset": field.offset, "width": field.width });
        let describe = |attribute: &&Declared| {
            let fields: Vec<_> = attribute.layout.elements().into_iter().map(field).collect();
            serde_json::json!({ "name": attribute.layout.name, "aliases": attribute.aliases, "class": attribute.class.code(), "id": attribute.id, "size": attribute.layout.size, "fields": fields })
        };
        return super::json(Object(|| [("attributes", List(|| listed.iter().map(describe)))]));
    }
    super::aligned(|out| {
        for Declared { class, id, layout, aliases, .. } in &listed {
            let aliases = aliases.iter().map(|alias| format!(", {alias}")).collect::<String>();
            writeln!(out, "{}{aliases} ({class} {id:#06x})", layout.name)?;
            if named.is_some() {
                layout.elements().iter().try_for_each(|field| {
                    writeln!(
                        out,
                        "  {}\tbit {}\twidth {}",
                        field.label(),
                        field.offset,
                        field.width
                    )
                })?;
            } else {
                let firsts = layout
                    .elements()
                    .into_iter()
                    .filter(|field| field.index.is_none_or(|index| index == 0));
                let names: Vec<_> = firsts
                    .map(|field| format!("{}{}", field.name, field.index.map_or("", |_| "<n>")))
                    .collect();
                names.chunks(4).try_for_each(|row| writeln!(out, "    {}", row.join(" ")))?;
            }
        }
        Ok(())
    })
}
