//! The snapshot format: one JSON object, with a node on each line. See docs/formats.md.

use std::io::{self, BufWriter, Write};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::FileError;
use crate::snapshot::MAX_NODES;
use crate::{Manager, Node, PortId, Scope, Snapshot};

const FORMAT: &str = "ibscope-snapshot";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document {
    schema: u32,
    format: String,
    version: u32,
    #[serde(default, with = "humantime_serde")]
    taken: Option<SystemTime>,
    origin: Option<PortId>,
    managers: Option<Vec<Manager>>,
    #[serde(default)]
    scope: Scope,
    nodes: Vec<Node>,
}

/// What tells a snapshot from other JSON, and from those of later releases.
#[derive(Deserialize)]
struct Label {
    format: Option<String>,
    version: Option<u32>,
}

/// Writes `snapshot` as JSON.
pub fn write_snapshot(snapshot: &Snapshot, mut out: impl Write) -> io::Result<()> {
    let (taken, origin, managers) = (snapshot.taken, snapshot.origin, snapshot.managers.clone());
    let empty = Document {
        schema: 1,
        format: FORMAT.into(),
        version: VERSION,
        taken,
        origin,
        managers,
        scope: snapshot.scope.clone(),
        nodes: Vec::new(),
    };
    // The nodes go between the brackets of the empty list, a line each, so that files diff well
    // and an error's line names a node.
    out.write_all(serde_json::to_string(&empty)?.trim_end_matches("]}").as_bytes())?;
    for (id, node) in snapshot.nodes() {
        out.write_all(if id.index() == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut out, node)?;
    }
    out.write_all(b"\n]}\n")?;
    out.flush()
}

/// Writes `snapshot` as JSON, packed with gzip.
pub fn write_snapshot_gzip(snapshot: &Snapshot, out: impl Write) -> io::Result<()> {
    let mut packer = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    write_snapshot(snapshot, &mut packer)?;
    packer.into_inner()?.finish()?.flush()
}

/// Where the JSON starts, past any prompt or banner. No line of a topology file starts so.
pub(super) fn start(text: &str) -> Option<usize> {
    let mut offset = 0;
    text.split_inclusive('\n').take(1000).find_map(|line| {
        offset += line.len();
        let rest = line.trim_start().strip_prefix('{')?.trim_start();
        (rest.is_empty() || rest.starts_with('"')).then(|| offset - line.len())
    })
}

pub(super) fn parse(text: &str, start: usize) -> Result<Snapshot, FileError> {
    let json = &text[start..];
    let document = serde_json::from_str::<Document>(json).map_err(|error| {
        let label = serde_json::from_str::<Label>(json).ok();
        label
            .and_then(|label| check_label(label.format.as_deref(), label.version).err())
            .unwrap_or_else(|| {
                let line = text[..start].lines().count() + error.line();
                let message = error.to_string();
                let cause =
                    message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
                FileError::at_line(
                    line,
                    if error.is_eof() { "the snapshot is cut off" } else { cause },
                )
            })
    })?;
    check_label(Some(&document.format), Some(document.version))?;
    let Document { taken, origin, managers, scope, nodes, .. } = document;
    let mut snapshot = Snapshot { taken, origin, managers, scope, nodes };
    check_references(&snapshot).map_err(|(guid, why)| {
        match guid.and_then(|guid| json.find(&guid.to_string())) {
            Some(offset) => FileError::at_offset(text, start + offset, why),
            None => FileError::new(why),
        }
    })?;
    snapshot.mark_shared_names();
    Ok(snapshot)
}

fn check_label(format: Option<&str>, version: Option<u32>) -> Result<(), FileError> {
    match (format, version) {
        (Some(FORMAT), Some(VERSION)) => Ok(()),
        (Some(FORMAT), Some(other)) => Err(FileError::new(format!(
            "this snapshot has version {other}, but this ibscope reads only version {VERSION}"
        ))),
        _ => {
            Err(FileError::new("this is JSON, but no snapshot; `ibscope snapshot FILE` writes one"))
        }
    }
}

/// Everything else may index by what a snapshot refers to, so a file must not be able to lie.
fn check_references(snapshot: &Snapshot) -> Result<(), (Option<ibscope_wire::Guid>, String)> {
    if snapshot.nodes.len() > MAX_NODES {
        return Err((None, format!("it has more than the limit of {MAX_NODES} nodes")));
    }
    if let Some(node) =
        snapshot.nodes.iter().find(|node| !node.ports.is_sorted_by(|a, b| a.number() < b.number()))
    {
        return Err((
            Some(node.guid),
            format!("the ports of node {} are repeated or out of order", node.guid),
        ));
    }
    for (id, port) in snapshot.ports() {
        if port
            .peer()
            .is_some_and(|peer| snapshot.port(peer).and_then(|peer| peer.peer()) != Some(id))
        {
            let guid = snapshot[id.node].guid;
            return Err((
                Some(guid),
                format!("the peer of port {} of node {guid} does not point back to it", id.number),
            ));
        }
    }
    let mut named = snapshot
        .managers
        .iter()
        .flatten()
        .map(|manager| manager.port)
        .chain(snapshot.origin)
        .chain(snapshot.scope.ports(snapshot));
    match named.find(|port| port.node.index() >= snapshot.nodes.len()) {
        Some(_) => {
            Err((None, "its origin, scope or managers name a node that it does not have".into()))
        }
        None => Ok(()),
    }
}
