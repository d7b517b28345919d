//! The everyday events that may explain a finding. Alerts use them to wake nobody for a reboot.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fmt;

use ibscope_wire::Guid;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::{Code, Finding, Severity, SubjectKind};

/// An everyday event that may explain a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PossibleCause {
    /// An error is on one host's links, so the host may be rebooting. A warning is about counts
    /// that a reboot may have left.
    Reboot,
    /// The counts are old, and were not seen to rise.
    OldCounts,
    /// A link has counted one new error, and no second one.
    SingleError,
}

impl fmt::Display for PossibleCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reboot => "reboot",
            Self::OldCounts => "old-counts",
            Self::SingleError => "single-error",
        })
    }
}

/// Marks the errors that a host can cause on its own links while it shuts down or boots.
pub(crate) fn mark_errors_of_one_host(context: &Context<'_>, findings: &mut [Finding]) {
    let switches = LazyCell::new(|| -> HashSet<Guid> {
        let snapshots = std::iter::once(context.snapshot).chain(context.baseline.past());
        let nodes = snapshots.flat_map(|snapshot| snapshot.nodes());
        nodes.filter(|(_, node)| node.is_switch()).map(|(_, node)| node.guid).collect()
    });
    for finding in findings {
        let is_about_links = finding.code.is_cable_fault()
            || matches!(finding.code, Code::LinkNotActive | Code::PlaneMissing);
        if finding.severity != Severity::Error
            || finding.possible_cause.is_some()
            || !is_about_links
        {
            continue;
        }
        let (on_switches, on_others): (HashSet<Guid>, HashSet<Guid>) = (finding.ports.iter())
            .map(|port| port.node_guid)
            .partition(|guid| switches.contains(guid));
        let is_on_one_host = match finding.subject.kind {
            SubjectKind::Host => true,
            // The other end is silent, and may be a host.
            SubjectKind::Link if finding.ports.len() == 1 => true,
            SubjectKind::Link => on_switches.len() <= 1 && !on_others.is_empty(),
            // An adapter whose host has no name.
            SubjectKind::Node => on_others.len() == 1 && finding.ports.len() <= 4,
            _ => false,
        };
        finding.possible_cause = is_on_one_host.then_some(PossibleCause::Reboot);
    }
}
