//! The topology in Graphviz's DOT language.

use anyhow::Result;
use ibscope_fabric::{Scope, Snapshot};

use super::or;

/// Within quotes Graphviz still expands backslash sequences and HTML entities.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;"))
}

pub(crate) fn graph(snapshot: &Snapshot, scope: &Scope) -> Result<()> {
    super::plain(|out| {
        writeln!(out, "graph fabric {{")?;
        for (id, node) in scope.nodes(snapshot) {
            let shape = if node.is_switch() { "box" } else { "ellipse" };
            writeln!(
                out,
                "  n{} [label={}, shape={shape}, guid=\"{}\"];",
                id.index(),
                quoted(&node.name()),
                node.guid
            )?;
        }
        for link in scope.links(snapshot) {
            let ([a, b], rate) = (link.ends(), quoted(&or(link.rate(), "unknown")));
            let (from, to) = (a.node.index(), b.node.index());
            writeln!(
                out,
                "  n{from} -- n{to} [taillabel={}, headlabel={}, tooltip={rate}];",
                a.number, b.number
            )?;
        }
        writeln!(out, "}}")
    })
}
