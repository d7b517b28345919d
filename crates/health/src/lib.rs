//! Turns snapshots of a fabric into findings: what is wrong, on which cable, and what to do.
//! No I/O. docs/findings.md describes each rule.
//!
//! ```
//! use ibscope_health::{Check, Code};
//!
//! # let fabric = ibscope_sim::Fabric::from_scenario(ibscope_sim::DEMO, |_| unreachable!())?;
//! # let mut engine = ibscope_fabric::Engine::new(ibscope_sim::Simulator::new(fabric), Default::default());
//! let snapshot = engine.run(ibscope_fabric::survey::discover_with_counters)?;
//! let report = Check::new(&snapshot).run();
//! assert!(report.findings.iter().any(|finding| finding.code == Code::LinkNarrow));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cables;
mod context;
mod diff;
mod expectation;
mod finding;
mod islands;
mod local;
mod merge;
mod policy;
mod routing;
mod rules;
mod shape;
mod silence;
mod words;

use std::time::SystemTime;

use context::Context;
pub use diff::{Difference, DifferenceKind, diff};
pub use expectation::ExpectedRate;
pub use finding::{Code, Finding, Severity};
use ibscope_fabric::cabling::Plan;
use ibscope_fabric::{Scope, Snapshot};
pub use local::LocalCheck;
pub use policy::{BerLimit, BerLimits, Policy, Thresholds};
pub use routing::RouteSummary;
pub use shape::{PlanSummary, TierSummary};
pub use silence::Silenced;

/// A check of one snapshot, and what to hold it against.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check<'a> {
    /// The fabric now.
    pub snapshot: &'a Snapshot,
    /// The fabric earlier, which dates counts and shows what is gone.
    pub since: Option<&'a Snapshot>,
    /// The part of the fabric to judge. Faults of the whole subnet are reported regardless.
    pub scope: Scope,
    /// Hosts that were asked about and are not in the snapshot.
    pub missing_hosts: Vec<String>,
    /// The rate that every link should have.
    pub expected_rate: Option<ExpectedRate>,
    /// How the fabric should be cabled. Without it, each leaf is held against those beside it.
    pub plan: Option<&'a Plan>,
    /// Whether to check the snapshot's forwarding tables, for the whole subnet.
    pub routes: bool,
    /// Thresholds and silences.
    pub policy: Policy,
    /// The date against which silences expire. Without it, they do not.
    pub today: Option<SystemTime>,
}

/// What a check found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Findings that the policy silences.
    pub silenced: Vec<Silenced>,
    /// Remarks on the policy and the plan: what in them has expired or names nothing.
    pub remarks: Vec<String>,
    /// The switches by tier, from the leaves up.
    pub tiers: Vec<TierSummary>,
    /// How much of the plan was found, if there is one.
    pub plan: Option<PlanSummary>,
    /// How much of the routing was checked, if that was asked for.
    pub routes: Option<RouteSummary>,
}

impl Report {
    /// How many findings have `severity`.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl<'a> Check<'a> {
    /// A check of `snapshot` on its own, with the default policy.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (since, missing_hosts, expected_rate, policy, today) = Default::default();
        Self {
            snapshot,
            since,
            scope: snapshot.scope.clone(),
            missing_hosts,
            expected_rate,
            plan: None,
            routes: false,
            policy,
            today,
        }
    }

    /// Applies every rule.
    pub fn run(&self) -> Report {
        let context = Context::new(self);
        let (drafts, planned) =
            (rules::apply(&context), context.plan.as_ref().map(|(plan, _)| plan.before()));
        // Silences come before merging, so that a known fault does not hide a new one on its cable.
        let (drafts, mut silenced, mut remarks) = silence::apply(self, planned, drafts);
        remarks.extend(shape::remarks(&context));
        let mut findings = merge::merge(drafts);
        let hushed = silenced.iter_mut().map(|silenced| &mut silenced.finding);
        cables::identify(self, findings.iter_mut().chain(hushed));
        Report {
            findings,
            silenced,
            remarks,
            tiers: TierSummary::all(self.snapshot, &context.tiers),
            plan: PlanSummary::of(&context),
            routes: context.routing.map(|routing| routing.summary),
        }
    }
}
