//! Holding a fabric's cabling against a plan, or against its own past.
//!
//! ```
//! use ibscope_fabric::{Snapshot, cabling::Plan, file::FileError};
//!
//! fn missing_cables(fabric: &Snapshot) -> Result<usize, FileError> {
//!     let plan = Plan::parse("Switch,Port,Host,Port\nleaf07,12,gpu01,mlx5_0\n")?;
//!     Ok(plan.compare(fabric).rewiring().gone.len())
//! }
//! ```

mod columns;
mod matching;
mod placing;
mod rewiring;
mod sheet;

use std::borrow::Cow;
use std::collections::HashMap;

use ibscope_wire::Guid;
use matching::Matching;
pub use rewiring::{Move, Rewiring};

use crate::file::{self, FileError, Loaded};
use crate::{NodeId, PortId, PortName, Snapshot};

/// How a fabric should be cabled. It belongs to no one snapshot, so it can be held against many.
#[derive(Clone, Debug)]
pub struct Plan {
    form: Form,
    warnings: Vec<FileError>,
}

#[derive(Clone, Debug)]
enum Form {
    Fabric(Snapshot),
    Sheet(Vec<sheet::Row>),
}

impl From<Snapshot> for Plan {
    fn from(snapshot: Snapshot) -> Self {
        Self { form: Form::Fabric(snapshot), warnings: Vec::new() }
    }
}

impl Plan {
    /// Parses a snapshot, a topology file or a cabling sheet in CSV, whichever `text` is.
    pub fn parse(text: &str) -> Result<Self, FileError> {
        if !file::is_fabric(text) {
            return Ok(Self { form: Form::Sheet(sheet::parse(text)?), warnings: Vec::new() });
        }
        let Loaded { snapshot, warnings } = file::parse_fabric(text)?;
        Ok(Self { warnings, ..snapshot.into() })
    }

    /// Signs that the file is not the whole truth, which the user should see.
    pub fn warnings(&self) -> &[FileError] {
        &self.warnings
    }

    /// Names the plan's nodes as [`Snapshot::rename`] does. A sheet keeps its own names.
    pub fn rename(&mut self, names: &HashMap<Guid, String>) {
        if let Form::Fabric(snapshot) = &mut self.form {
            snapshot.rename(names);
        }
    }

    /// Finds the plan's devices and ports in `fabric`.
    pub fn compare<'a>(&'a self, fabric: &'a Snapshot) -> Comparison<'a> {
        match &self.form {
            Form::Fabric(planned) => Comparison::between(planned, fabric),
            Form::Sheet(rows) => {
                let (old, known, unplaced) = placing::place(rows, fabric);
                let matching = Matching::from_known(&old, fabric, known);
                Comparison { old: Cow::Owned(old), new: fabric, matching, unplaced }
            }
        }
    }
}

/// Two fabrics, and which node of the one is which of the other.
///
/// A node is known by its GUID, else by its name, else by its place among the nodes around it.
pub struct Comparison<'a> {
    old: Cow<'a, Snapshot>,
    new: &'a Snapshot,
    matching: Matching,
    unplaced: Vec<FileError>,
}

impl<'a> Comparison<'a> {
    /// Looks for the nodes of `old` in `new`.
    pub fn between(old: &'a Snapshot, new: &'a Snapshot) -> Self {
        let matching = Matching::between(old, new);
        Self { old: Cow::Borrowed(old), new, matching, unplaced: Vec::new() }
    }

    /// The plan, or the earlier fabric. An absent device that a sheet only names has GUID 0.
    pub fn before(&self) -> &Snapshot {
        &self.old
    }

    /// The fabric now.
    pub fn now(&self) -> &'a Snapshot {
        self.new
    }

    /// The rows of a sheet that are left out, since they fit no port or several.
    pub fn unplaced(&self) -> &[FileError] {
        &self.unplaced
    }

    /// What a node of [`before`](Self::before) is now, unless it is gone.
    pub fn node_now(&self, node: NodeId) -> Option<NodeId> {
        self.matching.now[node.index()]
    }

    /// What a node of [`now`](Self::now) was before, unless it is new.
    pub fn node_before(&self, node: NodeId) -> Option<NodeId> {
        self.matching.before[node.index()]
    }

    /// What a port of [`before`](Self::before) is now, unless its node is gone.
    pub fn port_now(&self, port: PortId) -> Option<PortId> {
        self.matching.port_now(&self.old, port)
    }

    /// The name of a port of [`now`](Self::now), with its earlier label if it has none.
    pub fn name_now(&self, port: PortId) -> PortName {
        let mut name = self.new.name_of(port);
        let before = self.node_before(port.node).map(|node| &self.old[node.port(port.number)]);
        name.label = name.label.or_else(|| before?.label.clone());
        name
    }

    /// The name of a port of [`before`](Self::before): today's, if it is still there.
    pub fn name_before(&self, port: PortId) -> PortName {
        self.port_now(port).map_or_else(|| self.old.name_of(port), |now| self.name_now(now))
    }
}
