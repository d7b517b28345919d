//! `ibscope query`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use ibscope_fabric::local::Need;
use ibscope_fabric::query::{self, QueryError, Subject};
use ibscope_fabric::{Cause, Selection, Target, printable};
use ibscope_wire::Declared;
use ibscope_wire::mad::Class;
use ibscope_wire::sa::SaStatus;
use ibscope_wire::smp::Destination;

use crate::options::{AccessOptions, DumpFormat, FabricOptions, FormatOptions};
use crate::outcome::{self, Outcome};
use crate::stderr::note;
use crate::stdout;
use ibscope_core::{CollectOptions, Connection, Error};
use ibscope_output::attributes::{self, Dump};

/// Read and decode any attribute of a node or port
#[derive(Args)]
#[command(after_help = "\
A LID or a directed route is queried at once. To find a name or GUID, the command first discovers the
fabric.

Examples:
  ibscope query --list                     the attributes; add a name to see its fields
  ibscope query PortInfo 12:3
  ibscope query pie 0,1,5:7 --json
  ibscope query xmtdisc leaf07:12")]
pub(super) struct Query {
    /// The attribute's name, such as PortInfo, or its short name in smpquery or perfquery
    #[arg(required_unless_present = "list")]
    attribute: Option<String>,

    /// The host, node or port
    #[arg(required_unless_present = "list", conflicts_with = "list")]
    target: Option<Target>,

    /// List the attributes, or the fields of one attribute
    #[arg(long)]
    list: bool,

    /// Show the bytes in hexadecimal, with keys zeroed
    #[arg(long)]
    raw: bool,

    /// Send one SMP with this attribute modifier, instead of reading every block of a table
    #[arg(long, value_name = "N", value_parser = modifier)]
    modifier: Option<u32>,

    /// A file of names for nodes, with a GUID and a quoted name on each line
    #[arg(long, value_name = "FILE")]
    node_name_map: Option<PathBuf>,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,

    #[command(flatten)]
    access: AccessOptions,
}

fn modifier(text: &str) -> Result<u32, std::num::ParseIntError> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16))
}

impl Query {
    pub(super) fn run(self) -> Result<Outcome> {
        let known = Declared::all()
            .filter(|attribute| attribute.class.is_smp() || attribute.class == Class::Performance);
        let named = self.attribute.as_deref().map(|name| {
            let found = known.clone().find(|attribute| attribute.is_called(name));
            found.with_context(|| {
                format!("{} is not an attribute; ibscope query --list names them", printable(name))
            })
        });
        let (Some(attribute), Some(target)) = (named.transpose()?, self.target) else {
            return print_list(known, self.attribute.as_deref(), self.format.get());
        };
        if self.modifier.is_some() && attribute.class != Class::Subnet {
            bail!("{} takes no modifier", attribute.layout.name);
        }
        let (mut connection, subjects) =
            connect_to(&target, attribute, self.access, self.node_name_map)?;
        let is_by_lid = matches!(target.destination(), Some(Destination::Lid(_)));
        let advice = connection.key_advice(is_by_lid).filter(|_| attribute.class.is_smp());
        let advice = advice.as_deref();
        let asked = subjects.len();
        let mut answers = Vec::new();
        let mut status = 0;
        for (name, subject) in subjects {
            let answer = match subject {
                Some(mut subject) => {
                    subject.modifier = self.modifier;
                    connection.run("asking", async |client| {
                        query::read(client, attribute, &subject).await
                    })
                }
                None => Err(QueryError::Unaddressable(format!("no route leads to {name}"))),
            };
            connection.check()?;
            match answer {
                Ok(blocks) => answers.push((name, blocks)),
                Err(error) if asked == 1 => return explain(&name, error, advice),
                // One adapter that fails must not hide the answers of the others.
                Err(error) => {
                    let outcome = explain(&name, error, advice).with_context(|| name.clone());
                    status = status.max(outcome::status(outcome));
                }
            }
        }
        let dumps =
            answers.iter().map(|(name, it)| Dump::of_blocks(attribute.layout.name, name, it));
        match &dumps.collect::<Vec<_>>()[..] {
            [] => {}
            [dump] if asked == 1 => print_dump(dump, self.format.get(), self.raw)?,
            dumps => stdout::print(|out| match self.format.get() {
                DumpFormat::Text => dumps.iter().enumerate().try_for_each(|(index, dump)| {
                    write!(out, "{}", if index > 0 { "\n" } else { "" })?;
                    dump.text(&mut *out, self.raw)
                }),
                DumpFormat::Json => {
                    let host = target.to_string();
                    Dump::json_of_host(out, stdout::json_style(), &host, dumps, status == 0)
                }
            })?,
        }
        Ok(Outcome::Status(status))
    }
}

/// Says why the node `name` gave no answer.
fn explain(name: &str, error: QueryError, key_advice: Option<&str>) -> Result<Outcome> {
    if let (QueryError::Request(error), Some(advice)) = (&error, key_advice)
        && matches!(error.cause, Cause::Silent)
    {
        bail!(Error::Unreachable(format!("{error}; {advice}")));
    }
    match error {
        QueryError::Request(error) => failed(&error),
        QueryError::Unaddressable(why) => bail!(Error::Unreachable(why)),
        lacking => {
            note(format_args!("{name}: {lacking}"));
            Ok(Outcome::BadNews)
        }
    }
}

/// A name for each node that a target stands for, and how to ask that node if a route leads to it.
type Subjects = Vec<(String, Option<Subject>)>;

fn connect_to(
    target: &Target,
    attribute: &Declared,
    access: AccessOptions,
    node_name_map: Option<PathBuf>,
) -> Result<(Connection, Subjects)> {
    if let Some(at) = target.destination() {
        let need = if attribute.class == Class::Performance && matches!(at, Destination::Lid(_)) {
            Need::Lids
        } else {
            Need::Smps
        };
        let subject = Subject::new(at, target.port());
        return Ok((access.connect(need)?, vec![(target.to_string(), Some(subject))]));
    }
    let fabric = FabricOptions { access, node_name_map, ..FabricOptions::default() };
    let options =
        CollectOptions { target: Some(target.clone()), ..CollectOptions::topology_only() };
    let mut collector = fabric.collector(options)?;
    let snapshot = &collector.collect()?.snapshot;
    let selections = target.resolve_all(snapshot)?;
    let subject = |selection: &Selection| {
        let entry = selection.ports(snapshot).first().copied().unwrap_or(selection.node.port(0));
        let name = match selections.len() {
            1 => target.to_string(),
            _ => snapshot.name_of(entry).to_string(),
        };
        (name, snapshot.destination(entry).map(|at| Subject::new(at, selection.port)))
    };
    let subjects = selections.iter().map(subject).collect();
    Ok((collector.into_connection().context("there is no fabric to ask")?, subjects))
}

pub(super) fn print_dump(dump: &Dump<'_>, format: DumpFormat, raw: bool) -> Result<()> {
    stdout::print(|out| match format {
        DumpFormat::Text => dump.text(out, raw),
        DumpFormat::Json => dump.json(out, stdout::json_style()),
    })
}

/// Lists the attributes in `known` or, given a name, that attribute in detail.
pub(super) fn print_list(
    known: impl Iterator<Item = &'static Declared>,
    name: Option<&str>,
    format: DumpFormat,
) -> Result<Outcome> {
    let listed: Vec<_> =
        known.filter(|attribute| name.is_none_or(|name| attribute.is_called(name))).collect();
    stdout::print(|out| match format {
        DumpFormat::Text => attributes::list_text(out, &listed, name.is_some()),
        DumpFormat::Json => attributes::list_json(out, stdout::json_style(), &listed),
    })?;
    Ok(Outcome::Fine)
}

/// A refused request gives exit status 1. Any other failure means that the agent was not reached.
pub(super) fn failed(error: &ibscope_fabric::Error) -> Result<Outcome> {
    let Cause::Refused(status) = error.cause else { bail!(Error::Unreachable(error.to_string())) };
    let is_sa = Declared::all().any(|record| {
        record.class == Class::Administration && record.layout.name == error.attribute
    });
    let words = SaStatus::of(status).filter(|_| is_sa).map(|status| format!(": {status}"));
    note(format_args!("{error}{}", words.unwrap_or_default()));
    Ok(Outcome::BadNews)
}
