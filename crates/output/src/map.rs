//! The map: one page that holds its own style, script and data. The script draws it, and puts the
//! fabric's text only into text nodes and onto the canvas.

mod data;
mod targets;

use std::io::{self, Write};
use std::time::Duration;

use ibscope_fabric::Snapshot;
use ibscope_health::Report;

const STYLE: &str = include_str!("map/page.css");
const BODY: &str = include_str!("map/page.html");
/// The scripts share one scope, and the last one starts the page.
const SCRIPTS: &[&str] = &[
    include_str!("map/dom.js"),
    include_str!("map/theme.js"),
    include_str!("map/server.js"),
    include_str!("map/words.js"),
    include_str!("map/model.js"),
    include_str!("map/findings.js"),
    include_str!("map/targets.js"),
    include_str!("map/layout.js"),
    include_str!("map/view.js"),
    include_str!("map/framing.js"),
    include_str!("map/pens.js"),
    include_str!("map/paint.js"),
    include_str!("map/markers.js"),
    include_str!("map/hits.js"),
    include_str!("map/panels.js"),
    include_str!("map/search.js"),
    include_str!("map/ends.js"),
    include_str!("map/history.js"),
    include_str!("map/details.js"),
    include_str!("map/live.js"),
    include_str!("map/input.js"),
    include_str!("map/main.js"),
];
const WAITING_BODY: &str = include_str!("map/waiting.html");
const WAITING_SCRIPTS: &[&str] =
    &[include_str!("map/theme.js"), include_str!("map/server.js"), include_str!("map/waiting.js")];

/// What the map shows.
pub struct Map<'a> {
    /// The fabric.
    pub snapshot: &'a Snapshot,
    /// An earlier snapshot. Links that have disappeared since then are drawn too.
    pub past: Option<&'a Snapshot>,
    /// The findings.
    pub report: &'a Report,
    /// Where the data came from, for the heading.
    pub source: &'a str,
    /// How often the page reloads its data from the server. `None` for a file.
    pub refresh: Option<Duration>,
}

impl Map<'_> {
    /// Writes the page.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let connect = if self.refresh.is_some() { "'self'" } else { "'none'" };
        write!(out, r#"{}{BODY}<script type="application/json" id="data">"#, page_start(connect))?;
        let mut json = io::BufWriter::new(ScriptEscaper(&mut out));
        serde_json::to_writer(&mut json, &data::of(self))?;
        json.flush()?;
        drop(json);
        write!(out, "</script>\n{}", page_end(SCRIPTS))
    }
}

/// The page that a server gives in place of the map while it has no sweep. The page asks `healthz`
/// until that succeeds, and then loads itself again.
pub fn waiting_page() -> String {
    [&page_start("'self'"), WAITING_BODY, &page_end(WAITING_SCRIPTS)].concat()
}

/// `connect` is where the page's script may send requests.
fn page_start(connect: &str) -> String {
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; connect-src {connect}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>ibscope</title>
<style>
{STYLE}</style>
"#
    )
}

fn page_end(scripts: &[&str]) -> String {
    format!("<script type=\"module\" id=\"script\">\n{}</script>\n</html>\n", scripts.join("\n"))
}

/// Escapes `<`, so that JSON cannot end its script element or open a comment in it.
struct ScriptEscaper<'a>(&'a mut dyn Write);

impl Write for ScriptEscaper<'_> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        for (index, piece) in json.split(|&byte| byte == b'<').enumerate() {
            self.0.write_all(if index > 0 { br"\u003c" } else { b"" })?;
            self.0.write_all(piece)?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
