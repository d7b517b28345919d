//! Compares a fabric's cabling with a plan, or with an earlier snapshot.
//!
//! ```
//! use ibscope_fabric::{Snapshot, cabling::Plan};
//!
//! fn missing_cables(planned: Snapshot, fabric: &Snapshot) -> usize {
//!     Plan::from(planned).compare(fabric).rewiring().gone.len()
//! }
//! ```
//!
//! `ibscope-import` reads a plan from a file.

mod matching;
mod placing;
mod rewiring;
mod sheet;

use std::borrow::Cow;
use std::collections::HashMap;

use ibscope_wire::Guid;
use matching::Matching;
pub use rewiring::{Move, Rewiring};

pub use sheet::{Chip, End, Position, Row, Sheet};

use crate::file::{FileError, Loaded};
pub use crate::snapshot::label::label_parts;
use crate::{NodeId, Planes, PortId, PortName, Snapshot};

/// How a fabric should be cabled. One plan can be compared with many snapshots.
#[derive(Clone, Debug)]
pub struct Plan {
    form: Form,
    warnings: Vec<FileError>,
}

#[derive(Clone, Debug)]
enum Form {
    Fabric(Snapshot),
    Sheet(Sheet),
}

impl From<Snapshot> for Plan {
    fn from(snapshot: Snapshot) -> Self {
        Self { form: Form::Fabric(snapshot), warnings: Vec::new() }
    }
}

impl From<Loaded> for Plan {
    fn from(Loaded { snapshot, warnings }: Loaded) -> Self {
        Self { form: Form::Fabric(snapshot), warnings }
    }
}

impl From<Sheet> for Plan {
    fn from(mut sheet: Sheet) -> Self {
        Self { warnings: std::mem::take(&mut sheet.warnings), form: Form::Sheet(sheet) }
    }
}

impl Plan {
    /// Warnings that the file may be incomplete. Show them to the user.
    pub fn warnings(&self) -> &[FileError] {
        &self.warnings
    }

    /// Names the plan's nodes as [`Snapshot::rename`] does. A sheet keeps its own names.
    pub fn rename(&mut self, names: &HashMap<Guid, String>) {
        if let Form::Fabric(snapshot) = &mut self.form {
            snapshot.rename(names);
        }
    }

    /// Finds the plan's devices and ports in `fabric`. A plan is about cables, so the comparison has
    /// both fabrics with their planes [joined](Planes::join).
    pub fn compare<'a>(&'a self, fabric: &'a Snapshot) -> Comparison<'a> {
        let new = Planes::of(fabric).join(fabric);
        match &self.form {
            Form::Fabric(planned) => Comparison::of(Planes::join_to_match(planned, fabric), new),
            Form::Sheet(sheet) => {
                let placing::Placed { planned, known, rows, unplaced } =
                    placing::place(sheet, &new);
                let matching = Matching::from_known(&planned, &new, known);
                let old = Cow::Owned(planned);
                Comparison { old, new, matching, rows: Some(rows), unplaced }
            }
        }
    }
}

/// An old and a new fabric, with the nodes of the two matched up.
///
/// Nodes are matched by GUID first, then by name, and last by the neighbours that they are cabled
/// to.
pub struct Comparison<'a> {
    old: Cow<'a, Snapshot>,
    new: Cow<'a, Snapshot>,
    matching: Matching,
    /// The row for each port of `old`, if the plan is a sheet.
    rows: Option<HashMap<PortId, (&'a Row, usize)>>,
    unplaced: Vec<FileError>,
}

impl<'a> Comparison<'a> {
    /// Looks for the nodes of `old` in `new`.
    pub fn between(old: &'a Snapshot, new: &'a Snapshot) -> Self {
        Self::of(Cow::Borrowed(old), Cow::Borrowed(new))
    }

    fn of(old: Cow<'a, Snapshot>, new: Cow<'a, Snapshot>) -> Self {
        let matching = Matching::between(&old, &new);
        Self { old, new, matching, rows: None, unplaced: Vec::new() }
    }

    /// The plan, or the earlier fabric. A device that a sheet names and the fabric lacks has GUID
    /// 0.
    pub fn before(&self) -> &Snapshot {
        &self.old
    }

    /// The fabric now.
    pub fn now(&self) -> &Snapshot {
        &self.new
    }

    /// The rows of a sheet that were skipped, because they match no port or several ports.
    pub fn unplaced(&self) -> &[FileError] {
        &self.unplaced
    }

    /// The row of the sheet that plans a cable for a port of [`before`](Self::before).
    pub fn row(&self, port: PortId) -> Option<&'a Row> {
        Some(self.row_and_end(port)?.0)
    }

    /// Like [`row`](Self::row), with the index of the port in [`Row::ends`].
    pub fn row_and_end(&self, port: PortId) -> Option<(&'a Row, usize)> {
        self.rows.as_ref()?.get(&port).copied()
    }

    /// The current node that matches a node of [`before`](Self::before). `None` if the node is
    /// gone.
    pub fn node_now(&self, node: NodeId) -> Option<NodeId> {
        self.matching.now[node.index()]
    }

    /// The old node that matches a node of [`now`](Self::now). `None` if the node is new.
    pub fn node_before(&self, node: NodeId) -> Option<NodeId> {
        self.matching.before[node.index()]
    }

    /// The current port that matches a port of [`before`](Self::before). `None` if its node is
    /// gone.
    pub fn port_now(&self, port: PortId) -> Option<PortId> {
        self.matching.port_now(&self.old, port)
    }

    /// The name of a port of [`now`](Self::now), with its earlier label if it has none.
    pub fn name_now(&self, port: PortId) -> PortName {
        let mut name = self.new.name_of(port);
        let before = self.node_before(port.node).map(|node| &self.old[node.port(port.number)]);
        name.label = name.label.or_else(|| before?.label.as_deref().map(Into::into));
        name
    }

    /// The name of a port of [`before`](Self::before). If the port still exists, this is its
    /// current name.
    pub fn name_before(&self, port: PortId) -> PortName {
        self.port_now(port).map_or_else(|| self.old.name_of(port), |now| self.name_now(now))
    }
}
