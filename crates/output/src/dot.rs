//! The topology in Graphviz's DOT language.

use std::collections::BTreeSet;
use std::io::{self, Write};

use ibscope_fabric::{Planes, Snapshot};

use crate::text::{or, scope_line};

/// Within quotes Graphviz still expands backslash sequences and HTML entities.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;"))
}

/// Writes the nodes and links that are in the snapshot's scope.
pub fn graph(mut out: impl Write, snapshot: &Snapshot) -> io::Result<()> {
    let out: &mut dyn Write = &mut out;
    let scope = &snapshot.scope;
    writeln!(out, "graph fabric {{")?;
    if let Some(words) = scope.description() {
        writeln!(out, "  label={};", quoted(&scope_line(words)))?;
    }
    let planes = Planes::of(snapshot);
    let nodes: BTreeSet<_> = scope.nodes(snapshot).map(|(id, _)| planes.first_chip(id)).collect();
    for id in nodes {
        let node = &snapshot[id];
        let shape = if node.is_switch() { "box" } else { "ellipse" };
        writeln!(
            out,
            "  n{} [label={}, shape={shape}, guid=\"{}\"];",
            id.index(),
            quoted(&node.name()),
            node.guid
        )?;
    }
    for link in planes.links(snapshot, scope.links(snapshot)) {
        let [a, b] = link.ends();
        let rate = quoted(&or(link.rate_words(), "unknown"));
        let (from, to) = (a.node.index(), b.node.index());
        writeln!(
            out,
            "  n{from} -- n{to} [taillabel={}, headlabel={}, tooltip={rate}];",
            a.number, b.number
        )?;
    }
    writeln!(out, "}}")
}
