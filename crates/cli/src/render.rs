//! Results on standard output: a file for each subject, and here what they share.

pub(crate) mod attributes;
pub(crate) mod cables;
pub(crate) mod counters;
pub(crate) mod decoded;
pub(crate) mod diff;
pub(crate) mod dot;
pub(crate) mod fec;
pub(crate) mod findings;
pub(crate) mod links;
pub(crate) mod local_counters;
pub(crate) mod local_findings;
pub(crate) mod mads;
pub(crate) mod map;
pub(crate) mod metrics;
pub(crate) mod ports;
pub(crate) mod probe;
pub(crate) mod route;
mod shape;
pub(crate) mod srp;
pub(crate) mod style;
pub(crate) mod topology;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use ibscope_fabric::{Summary, printable, printable_json};
use serde::Serialize;
use tabwriter::TabWriter;

const BUFFER: usize = 1 << 16;

fn buffered(out: impl Write, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER, out);
    match content(&mut out).and_then(|()| out.flush()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

pub(crate) fn plain(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    buffered(io::stdout().lock(), content)
}

/// Text whose colours are dropped where they are not wanted.
fn styled(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    buffered(anstream::stdout().lock(), content)
}

/// Text whose tab-separated cells are lined up.
fn aligned(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    plain(|out| {
        let mut table = TabWriter::new(out).minwidth(0);
        content(&mut table).and_then(|()| table.flush())
    })
}

/// One object: the schema's version, then the keys of `body`. Indented for a terminal.
fn json(body: impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Document<T> {
        schema: u32,
        #[serde(flatten)]
        body: T,
    }
    let document = Document { schema: 1, body };
    let text = if io::stdout().is_terminal() {
        serde_json::to_string_pretty(&document)
    } else {
        serde_json::to_string(&document)
    }?;
    plain(|out| writeln!(out, "{}", printable_json(&text)))
}

/// A document whose one list has a row for each of `items`. Encoding tens of megabytes would add
/// a fifth to a sweep, so the cores share it.
fn json_rows<T: Sync, R: Serialize>(
    key: &str,
    items: &[T],
    row: impl Fn(&T) -> R + Sync,
) -> Result<()> {
    const WORTH_SHARING: usize = 1024;
    // Small enough that a batch stays in the cache, and the allocator reuses its memory.
    const BATCH: usize = 64;
    if items.len() <= WORTH_SHARING {
        return json(Object(|| [(key, List(|| items.iter().map(&row)))]));
    }
    let encode = &|batch: &[T]| {
        let list = serde_json::to_string(&List(|| batch.iter().map(&row)))?;
        let escaped =
            Some(printable_json(&list)).filter(|safe| safe.len() != list.len()).map(String::from);
        io::Result::Ok(escaped.unwrap_or(list).into_bytes())
    };
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    thread::scope(|scope| {
        let start = |core| {
            let (done, lists) = mpsc::sync_channel(4);
            let mut share = items.chunks(BATCH).skip(core).step_by(cores);
            scope.spawn(move || share.try_for_each(|batch| done.send(encode(batch))));
            lists
        };
        let workers: Vec<_> = (0..cores).map(start).collect();
        plain(|out| {
            write!(out, "{{\"schema\":1,\"{key}\":")?;
            let mut opening = b'[';
            for worker in workers.iter().cycle().take(items.len().div_ceil(BATCH)) {
                let mut list = worker.recv().map_err(io::Error::other)??;
                list[0] = std::mem::replace(&mut opening, b',');
                out.write_all(&list[..list.len() - 1])?;
            }
            out.write_all(b"]}\n")
        })
    })
}

/// An iterator that is serialized as a list, an item at a time.
struct List<F>(F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for List<F> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((self.0)())
    }
}

/// An iterator of pairs that is serialized as an object.
struct Object<F>(F);

impl<F: Fn() -> I, I: IntoIterator<Item = (K, V)>, K: Serialize, V: Serialize> Serialize
    for Object<F>
{
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map((self.0)())
    }
}

fn csv(
    header: impl IntoIterator<Item = impl Into<String>>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Result<()> {
    plain(|out| {
        let mut writer = csv::Writer::from_writer(out);
        for row in std::iter::once(header.into_iter().map(Into::into).collect()).chain(rows) {
            writer.write_record(row.iter().map(|text| cell(text))).map_err(|error| match error
                .into_kind()
            {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })?;
        }
        writer.flush()
    })
}

/// A spreadsheet would run a cell that starts like a formula. A negative number is none.
fn cell(text: &str) -> String {
    let is_negative = text.parse::<f64>().is_ok_and(|number| number.is_finite() && number < 0.0);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && !is_negative;
    let guard = if is_formula { "'" } else { "" };
    format!("{guard}{}", printable(text))
}

/// The value, or `otherwise` if it is unknown.
pub(crate) fn or(value: Option<impl Display>, otherwise: &str) -> String {
    value.map_or_else(|| otherwise.to_owned(), |value| value.to_string())
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

pub(crate) fn summary(summary: Summary) -> String {
    let routers = if summary.routers > 0 {
        format!(", {}", count(summary.routers, "router"))
    } else {
        String::new()
    };
    format!(
        "{}, {}{routers} and {}",
        count(summary.switches, "switch"),
        count(summary.adapters, "adapter"),
        count(summary.links, "link")
    )
}
