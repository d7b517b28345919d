//! Lists of links.

use anyhow::Result;
use ibscope_fabric::{Link, PortId, PortName, Snapshot};
use ibscope_wire::smp::{PhysicalState, PortState};
use ibscope_wire::{Rate, Speed, Width};
use serde::Serialize;

use super::or;

/// A link, or a port that has none.
#[derive(Serialize)]
pub(crate) struct Row {
    ends: Vec<PortName>,
    width: Option<Width>,
    speed: Option<Speed>,
    gbps: Option<f64>,
    state: Option<PortState>,
    physical_state: Option<PhysicalState>,
    mtu: Option<u16>,
}

impl Row {
    pub(crate) fn of_link(link: Link<'_>) -> Self {
        let infos = link.ports().into_iter().filter_map(|port| port.info.as_ref());
        Self {
            ends: link.names().into(),
            width: link.width(),
            speed: link.speed(),
            gbps: link.rate().and_then(Rate::nominal_gbps),
            state: link.state(),
            physical_state: infos.clone().map(|info| info.physical_state()).min(),
            mtu: infos.filter_map(|info| info.neighbor_mtu().bytes()).min(),
        }
    }

    pub(crate) fn of_port(snapshot: &Snapshot, id: PortId) -> Self {
        let (ends, port) = (vec![snapshot.name_of(id)], &snapshot[id]);
        let physical_state = port.info.as_ref().map(|info| info.physical_state());
        Self {
            ends,
            width: None,
            speed: None,
            gbps: None,
            state: port.state(),
            physical_state,
            mtu: None,
        }
    }
}

pub(crate) fn text(rows: Vec<Row>) -> Result<()> {
    super::aligned(|out| {
        writeln!(out, "PORT\tLID\tPEER\tLID\tRATE\tSTATE")?;
        for row in &rows {
            for end in [row.ends.first(), row.ends.get(1)] {
                write!(out, "{}\t{}\t", or(end, "-"), or(end.and_then(|end| end.lid), "-"))?;
            }
            let rate = if row.ends.len() == 1 {
                "-".into()
            } else {
                or(row.width, "?x") + &or(row.speed, "?")
            };
            let physical = row.physical_state.filter(|&state| state != PhysicalState::LinkUp);
            writeln!(
                out,
                "{rate}\t{}{}",
                or(row.state, "-"),
                or(physical.map(|state| format!(" ({state})")), "")
            )?;
        }
        Ok(())
    })
}

pub(crate) fn json(rows: Vec<Row>) -> Result<()> {
    super::json(super::Object(|| [("links", &rows)]))
}

/// The columns of a table that has both ends of a link, as [`cells`] gives them, between others.
pub(super) fn header<'a>(before: &[&'a str], after: &[&'a str]) -> Vec<&'a str> {
    [before, &["node_guid", "node", "port", "peer_guid", "peer", "peer_port"], after].concat()
}

pub(crate) fn csv(rows: impl IntoIterator<Item = Row>) -> Result<()> {
    let header = header(&[], &["lid", "peer_lid", "width", "speed", "state"]);
    let row = |row: Row| {
        let ends = [row.ends.first(), row.ends.get(1)];
        let lids = ends.map(|end| or(end.and_then(|end| end.lid), ""));
        ends.into_iter()
            .flat_map(cells)
            .chain(lids)
            .chain([or(row.width, ""), or(row.speed, ""), or(row.state, "")])
            .collect()
    };
    super::csv(header, rows.into_iter().map(row))
}

/// A port's GUID, name and number.
pub(super) fn cells(port: Option<&PortName>) -> [String; 3] {
    port.map_or_else(Default::default, |port| {
        [port.node_guid.to_string(), port.name.clone(), port.port.to_string()]
    })
}
