//! Lists of links.

use std::io::{self, Write};

use ibscope_fabric::{AggregatedLink, Link, Planes, PortId, PortName, Scope, Snapshot};
use ibscope_wire::smp::{PhysicalState, PortState};
use ibscope_wire::{Rate, Speed, Width};
use serde::Serialize;

use crate::json::{self, JsonStyle};
use crate::table;
use crate::text::{or, write_scope};

/// A link, or a port that has none.
#[derive(Debug, Serialize)]
pub struct Row {
    ends: Vec<PortName>,
    width: Option<Width>,
    speed: Option<Speed>,
    gbps: Option<f64>,
    state: Option<PortState>,
    physical_state: Option<PhysicalState>,
    mtu: Option<u16>,
    /// The planes of an aggregated link.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    planes: Vec<Row>,
}

impl Row {
    /// The row of a link.
    pub fn of_link(link: Link<'_>) -> Self {
        let infos = link.ports().into_iter().filter_map(|port| port.info.as_ref());
        Self {
            ends: link.names().into(),
            width: link.width(),
            speed: link.speed(),
            gbps: link.rate().and_then(Rate::nominal_gbps),
            state: link.state(),
            physical_state: infos.clone().map(|info| info.physical_state()).min(),
            mtu: infos.filter_map(|info| info.neighbor_mtu().bytes()).min(),
            planes: Vec::new(),
        }
    }

    /// The row of a link that may have several planes.
    pub fn of_planes(link: &AggregatedLink<'_>) -> Self {
        let mut row = Self::of_link(link.first());
        if link.planes().len() > 1 {
            row.planes = link.planes().iter().copied().map(Self::of_link).collect();
            row.ends = link.names().into();
            row.width = link.width();
            row.speed = link.speed();
            row.gbps = link.gbps();
            row.state = row.planes.iter().filter_map(|plane| plane.state).min();
            row.mtu = row.planes.iter().filter_map(|plane| plane.mtu).min();
        }
        row
    }

    /// The row of each cable in the snapshot's scope.
    pub fn of_cables<'a>(snapshot: &'a Snapshot, planes: &'a Planes) -> impl Iterator<Item = Self> {
        planes.links(snapshot, snapshot.scope.links(snapshot)).map(|link| Self::of_planes(&link))
    }

    /// The rows of the ports in the snapshot's scope that are down. If all planes of a port are
    /// down, they are one row.
    pub fn of_down_ports(snapshot: &Snapshot) -> Vec<Self> {
        let planes = Planes::of(snapshot);
        let is_down = |&id: &PortId| snapshot.scope.contains(id) && snapshot[id].is_down();
        let row = |id: PortId| {
            let mut row = Self::of_port(snapshot, id);
            let all = planes.ports(snapshot, id);
            if all.len() > 1 && all.iter().all(is_down) {
                row.ends[0].chip = None;
                row.physical_state = (all.iter().filter_map(|&it| snapshot[it].info.as_ref()))
                    .map(|info| info.physical_state())
                    .max();
                return (id == all[0]).then_some(row);
            }
            Some(row)
        };
        let ports = snapshot.ports().map(|(id, _)| id).filter(is_down);
        ports.filter(|id| !snapshot[id.node].is_inner_port(id.number)).filter_map(row).collect()
    }

    /// The row of a port that has no link.
    pub fn of_port(snapshot: &Snapshot, id: PortId) -> Self {
        let ends = vec![snapshot.name_of(id)];
        let port = &snapshot[id];
        let physical_state = port.info.as_ref().map(|info| info.physical_state());
        Self {
            ends,
            width: None,
            speed: None,
            gbps: None,
            state: port.state(),
            physical_state,
            mtu: None,
            planes: Vec::new(),
        }
    }
}

/// Writes an aligned table.
pub fn text(out: impl Write, rows: Vec<Row>, scope: &Scope) -> io::Result<()> {
    table::aligned(out, |out| {
        writeln!(out, "PORT\tLID\tPEER\tLID\tRATE\tSTATE")?;
        for row in &rows {
            for end in [row.ends.first(), row.ends.get(1)] {
                write!(out, "{}\t{}\t", or(end, "-"), or(end.and_then(|end| end.lid), "-"))?;
            }
            let rate = if row.ends.len() == 1 {
                "-".into()
            } else if !row.planes.is_empty() {
                let planes = row.planes.len();
                let width = or(row.width, &format!("{planes}x"));
                format!("{width}{} in {planes} planes", or(row.speed, "?"))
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
        write_scope(out, scope.description())
    })
}

/// Writes the scope, and a list under the key `links`.
pub fn json(out: impl Write, style: JsonStyle, rows: Vec<Row>, scope: &Scope) -> io::Result<()> {
    json::write_with_scope(out, style, scope, json::Object(|| [("links", &rows)]))
}

/// Writes a row for each link.
pub fn csv(out: impl Write, rows: impl IntoIterator<Item = Row>) -> io::Result<()> {
    let header = table::link_header(&[], &["lid", "peer_lid", "width", "speed", "state"]);
    let row = |row: Row| {
        let ends = [row.ends.first(), row.ends.get(1)];
        let lids = ends.map(|end| or(end.and_then(|end| end.lid), ""));
        // Three planes have no width.
        let planes = (!row.planes.is_empty()).then(|| format!("{}x", row.planes.len()));
        let width = or(row.width, &or(planes, ""));
        ends.into_iter()
            .flat_map(table::port_cells)
            .chain(lids)
            .chain([width, or(row.speed, ""), or(row.state, "")])
            .collect()
    };
    table::csv(out, header, rows.into_iter().map(row))
}
