//! The map: one page that holds its own style, script and data. The script draws it, and puts the
//! fabric's text only into text nodes and onto the canvas.

mod data;

use std::io::{self, Write};
use std::time::Duration;

use ibscope_fabric::Snapshot;
use ibscope_health::Report;

const STYLE: &str = include_str!("map/page.css");
const BODY: &str = include_str!("map/page.html");
/// They share one scope, and the last one starts the page.
const SCRIPTS: [&str; 7] = [
    include_str!("map/model.js"),
    include_str!("map/words.js"),
    include_str!("map/layout.js"),
    include_str!("map/paint.js"),
    include_str!("map/view.js"),
    include_str!("map/panels.js"),
    include_str!("map/main.js"),
];

pub(crate) struct Map<'a> {
    pub(crate) snapshot: &'a Snapshot,
    /// Its links that are gone are drawn too.
    pub(crate) past: Option<&'a Snapshot>,
    pub(crate) report: &'a Report,
    pub(crate) source: &'a str,
    /// How often a served page has something new.
    pub(crate) refresh: Option<Duration>,
}

impl Map<'_> {
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let connect = if self.refresh.is_some() { "'self'" } else { "'none'" };
        write!(
            out,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; connect-src {connect}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>ibscope</title>
<style>
{STYLE}</style>
{BODY}<script type="application/json" id="data">"#
        )?;
        let mut json = io::BufWriter::new(InScript(out));
        serde_json::to_writer(&mut json, &data::of(self))?;
        json.flush()?;
        drop(json);
        writeln!(
            out,
            "</script>\n<script type=\"module\">\n{}</script>\n</html>",
            SCRIPTS.join("\n")
        )
    }
}

/// JSON that cannot end its element, or open a comment in it.
struct InScript<'a>(&'a mut dyn Write);

impl Write for InScript<'_> {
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
