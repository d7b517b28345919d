//! `--format` and `--json`.

use clap::{Args, ValueEnum};
use ibscope_fabric::Scope;

use crate::stderr::note_scope;

/// `--format` and its shorthand, over the formats `F` that a command has.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct FormatOptions<F: Format> {
    /// The output format [default: text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<F>,

    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub(crate) trait Format: ValueEnum + Copy + Default + Send + Sync + 'static {
    const JSON: Self;
}

impl<F: Format> FormatOptions<F> {
    pub(crate) fn get(&self) -> F {
        if self.json { F::JSON } else { self.format.unwrap_or_default() }
    }
}

impl FormatOptions<TableFormat> {
    /// States the scope on standard error if the format is CSV, which has no place for it.
    pub(crate) fn note_scope_of_csv(&self, scope: &Scope) {
        if matches!(self.get(), TableFormat::Csv) {
            note_scope(scope);
        }
    }
}

/// The formats of a command whose result is rows.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum TableFormat {
    #[default]
    Text,
    Json,
    Csv,
}

impl Format for TableFormat {
    const JSON: Self = Self::Json;
}

/// The formats of a check.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum CheckFormat {
    #[default]
    Text,
    Json,
    Csv,
    /// One line of at most 80 bytes
    Line,
    /// A Nagios plugin's output and exit statuses
    Nagios,
}

impl Format for CheckFormat {
    const JSON: Self = Self::Json;
}

/// The formats of a command whose result is attributes.
#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum DumpFormat {
    #[default]
    Text,
    Json,
}

impl Format for DumpFormat {
    const JSON: Self = Self::Json;
}
