//! The technicians' work list.

use std::io::{self, Write};

use ibscope_core::repair::{CableEnd, WorkItem, WorkList};
use ibscope_fabric::{Snapshot, count};
use ibscope_health::{Report, Unchecked};
use quick_xml::escape::escape;
use serde::Serialize;

use crate::json::{self, JsonStyle};
use crate::text::{or, scope_line};
use crate::{findings, table};

const STYLE: &str = include_str!("repairs.css");
const END_COLUMNS: [&str; 9] =
    ["end", "rack", "u", "part_number", "serial", "metres", "node_guid", "node", "port"];

/// A [`WorkList`], with what is needed to show it.
pub struct Sheet<'a> {
    /// The work.
    pub list: &'a WorkList,
    /// The fabric that was checked.
    pub snapshot: &'a Snapshot,
    /// The report that the list was made from.
    pub report: &'a Report,
    /// Whether each rack gets a heading. The list must then be sorted by rack.
    pub is_by_rack: bool,
}

/// As in `rack R12, U 40`.
fn location(end: &CableEnd) -> String {
    let parts = [
        end.rack.as_ref().map(|it| format!("rack {it}")),
        end.unit.as_ref().map(|it| format!("U {it}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// As in `serial SN4711, MFS1S00, 10 m`.
fn module(end: &CableEnd) -> String {
    let serial = end.serial.as_ref().map(|serial| format!("serial {serial}"));
    let parts = [serial, end.part_number.clone(), end.metres.map(|metres| format!("{metres} m"))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The cable's ID and the plan's other cells. The rack is among them if it belongs to no one end.
fn plan_cells(item: &WorkItem) -> Vec<String> {
    let rack = item.rack.as_ref().filter(|_| item.ends.iter().all(|end| end.rack.is_none()));
    let known = [item.cable_id.clone(), rack.map(|rack| format!("rack {rack}"))];
    known.into_iter().flatten().chain(item.plan.iter().cloned()).collect()
}

impl Sheet<'_> {
    /// The items in groups, each with its heading if it has one.
    fn groups(&self) -> impl Iterator<Item = (Option<String>, &[WorkItem])> {
        let groups = self.list.items.chunk_by(|a, b| !self.is_by_rack || a.rack == b.rack);
        groups.map(|items| {
            let rack = items[0]
                .rack
                .as_ref()
                .map_or("No rack in the plan".into(), |it| format!("Rack {it}"));
            (self.is_by_rack.then_some(rack), items)
        })
    }

    fn closing_line(&self) -> String {
        let mut line = match self.list.items.len() {
            0 => "No cable is on the work list.".to_owned(),
            cables => format!("The work list has {}.", count(cables, "cable")),
        };
        if self.list.other_findings > 0 {
            let others = count(self.list.other_findings, "other finding");
            line += &format!(" ibscope check shows {others}, not about a cable.");
        }
        let scope = self.snapshot.scope.description().map(|it| format!(" {}", scope_line(it)));
        line + &or(scope, "") + &findings::not_checked(&self.report.unchecked)
    }

    /// Writes text for people.
    pub fn text(&self, out: impl Write) -> io::Result<()> {
        table::aligned(out, |out| {
            let mut number = 0;
            for (heading, items) in self.groups() {
                heading.map_or(Ok(()), |heading| writeln!(out, "{heading}\n"))?;
                for item in items {
                    number += 1;
                    writeln!(out, "{number}. {} {} ({})", item.severity, item.code, item.state)?;
                    let mut line = |name: &str, parts: &[String]| {
                        let parts: Vec<_> =
                            parts.iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
                        if parts.is_empty() {
                            Ok(())
                        } else {
                            writeln!(out, "   {name}\t{}", parts.join("; "))
                        }
                    };
                    line("Do", std::slice::from_ref(&item.action))?;
                    for (name, end) in ["End A", "End B"].into_iter().zip(&item.ends) {
                        line(name, &[end.place(), location(end), module(end)])?;
                    }
                    line("Plan", &plan_cells(item))?;
                    line("Fault", std::slice::from_ref(&item.fault))?;
                    line("Warning", item.warning.as_slice())?;
                    writeln!(out)?;
                }
            }
            writeln!(out, "{}", self.closing_line())
        })
    }

    /// Writes JSON.
    pub fn json(&self, out: impl Write, style: JsonStyle) -> io::Result<()> {
        #[derive(Serialize)]
        struct Body<'a> {
            repairs: &'a [WorkItem],
            other_findings: usize,
            unchecked: &'a [Unchecked],
        }
        let WorkList { items, other_findings, .. } = self.list;
        let body = Body {
            repairs: items,
            other_findings: *other_findings,
            unchecked: &self.report.unchecked,
        };
        json::write_with_scope(out, style, &self.snapshot.scope, body)
    }

    /// Writes a row for each cable. A port's label is in one cell with its device, because a
    /// spreadsheet would read `1/6/2` alone as a date.
    pub fn csv(&self, out: impl Write) -> io::Result<()> {
        let ends =
            ["a", "b"].into_iter().flat_map(|end| END_COLUMNS.map(|it| format!("{end}_{it}")));
        let header =
            ["severity", "code", "state", "rack", "cable_id", "action", "fault", "warning"];
        let header = header.into_iter().map(str::to_owned).chain(ends).chain(["plan".to_owned()]);
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        let end_cells = |end: &CableEnd| -> [String; END_COLUMNS.len()] {
            let [guid, node, port] = table::port_cells(Some(&end.name));
            let [rack, unit, part, serial] =
                [&end.rack, &end.unit, &end.part_number, &end.serial].map(text);
            [end.place(), rack, unit, part, serial, or(end.metres, ""), guid, node, port]
        };
        let row = |item: &WorkItem| {
            let cells = [
                item.severity.to_string(),
                item.code.to_string(),
                item.state.to_owned(),
                text(&item.rack),
                text(&item.cable_id),
                item.action.clone(),
                item.fault.clone(),
                text(&item.warning),
            ];
            let ends = [0, 1].map(|end| item.ends.get(end).map(end_cells).unwrap_or_default());
            cells
                .into_iter()
                .chain(ends.into_iter().flatten())
                .chain([item.plan.join("; ")])
                .collect()
        };
        table::csv(out, header, self.list.items.iter().map(row))
    }

    /// Writes a page for printing, with a box to tick for each cable.
    pub fn html(&self, mut out: impl Write) -> io::Result<()> {
        let taken =
            self.snapshot.taken.map(|it| format!(" at {}", humantime::format_rfc3339_seconds(it)));
        write!(
            out,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Cable work list</title>
<style>
{STYLE}</style>
<h1>Cable work list</h1>
<p>Read {}{}. {}</p>
"#,
            escape(&self.report.source),
            or(taken, ""),
            escape(self.closing_line())
        )?;
        for (heading, items) in self.groups() {
            heading.map_or(Ok(()), |heading| writeln!(out, "<h2>{}</h2>", escape(heading)))?;
            writeln!(
                out,
                "<table>\n<thead><tr><th>Done<th>Do<th>End A<th>End B<th>Plan<th>Fault<th>State</thead>"
            )?;
            items.iter().try_for_each(|item| html_row(&mut out, item))?;
            writeln!(out, "</table>")?;
        }
        writeln!(out, "</html>")
    }
}

fn html_row(mut out: impl Write, item: &WorkItem) -> io::Result<()> {
    let end = |index: usize| {
        item.ends.get(index).map_or(Vec::new(), |end| vec![end.place(), location(end), module(end)])
    };
    let cells = [
        std::iter::once(item.action.clone()).chain(item.warning.clone()).collect(),
        end(0),
        end(1),
        plan_cells(item),
        vec![format!("{} {}", item.severity, item.code), item.fault.clone()],
        vec![item.state.to_owned()],
    ];
    write!(out, r#"<tr><td class="box">"#)?;
    for lines in cells {
        write!(out, "<td>")?;
        for line in lines.iter().filter(|line| !line.is_empty()) {
            write!(out, "<div>{}</div>", escape(line))?;
        }
    }
    writeln!(out)
}
