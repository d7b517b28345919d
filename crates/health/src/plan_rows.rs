//! Adds to each finding what the cabling sheet says about its cables, such as the rack.

use std::collections::{BTreeMap, HashMap};

use ibscope_fabric::cabling::Row;
use ibscope_fabric::{PortName, printable};
use ibscope_wire::Guid;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::finding::{Code, Finding, SubjectKind};

/// A finding about more cables has the other rows only in [`Finding::plan_rows`].
const ROWS_IN_EVIDENCE: usize = 8;

/// A cable's row in the cabling sheet. All of its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanRow {
    /// The name of the workbook's sheet. A text file has none.
    pub sheet: Option<String>,
    /// The line or row, counted from 1.
    pub row: usize,
    /// The cells that describe no end of the cable, by their headings.
    pub columns: BTreeMap<String, String>,
}

/// A cable by its ends, in either order. A device that only the plan has is known by its name.
type CableKey = [(Guid, u8, String); 2];

fn key(ends: [&PortName; 2]) -> CableKey {
    let mut key = ends.map(|end| {
        let name = if end.node_guid.0 == 0 { end.name.clone() } else { String::new() };
        (end.node_guid, end.port, name)
    });
    key.sort();
    key
}

pub(crate) fn add_evidence(context: &Context<'_>, findings: &mut [&mut Finding]) {
    let is_about_cables = |finding: &Finding| {
        finding.subject.kind == SubjectKind::Link || finding.code == Code::LinkMissing
    };
    if !findings.iter().any(|finding| is_about_cables(finding)) {
        return;
    }
    let rows = rows_by_cable(context);
    if rows.is_empty() {
        return;
    }
    let nodes: HashMap<_, _> = context.snapshot.nodes().map(|(id, node)| (node.guid, id)).collect();
    let whole_name = |port: &PortName| match nodes.get(&port.node_guid) {
        Some(node) if !context.planes.is_empty() => context.whole_name(node.port(port.port)),
        _ => port.clone(),
    };
    for finding in findings.iter_mut().filter(|finding| is_about_cables(finding)) {
        let ports: Vec<_> = finding.ports.iter().map(whole_name).collect();
        let cables = ports.chunks_exact(2);
        for row in cables.filter_map(|ends| rows.get(&key([&ends[0], &ends[1]]))) {
            if finding.plan_rows.len() < ROWS_IN_EVIDENCE {
                finding.evidence.push(describe(row));
            }
            finding.plan_rows.push(PlanRow::of(row));
        }
    }
}

/// The rows that have other columns. A moved cable is listed under the ports that it is in now.
fn rows_by_cable<'a>(context: &Context<'a>) -> HashMap<CableKey, &'a Row> {
    let Some((plan, rewiring)) = &context.plan else { return HashMap::new() };
    let row = |port| plan.row(port).filter(|row| !row.other_columns.is_empty());
    let planned = plan.before().links().filter_map(|link| {
        let row = row(link.ends()[0])?;
        Some((key(link.ends().map(|end| plan.name_before(end)).each_ref()), row))
    });
    let moved = rewiring.moved.iter().flatten().filter_map(|cable| {
        let row = row(cable.before[0])?;
        Some((key(cable.now.map(|end| plan.name_now(end)).each_ref()), row))
    });
    planned.chain(moved).collect()
}

fn describe(row: &Row) -> String {
    let cells = row.other_columns.iter().map(|(heading, text)| format!("{heading}: {text}"));
    let cells = cells.collect::<Vec<_>>().join("; ");
    printable(&format!("in the plan ({}): {cells}", row.position)).into_owned()
}

impl PlanRow {
    fn of(row: &Row) -> Self {
        let safe = |text: &str| printable(text).into_owned();
        let columns = row.other_columns.iter().map(|(heading, text)| (safe(heading), safe(text)));
        Self {
            sheet: row.position.sheet.as_deref().map(safe),
            row: row.position.number,
            columns: columns.collect(),
        }
    }
}
