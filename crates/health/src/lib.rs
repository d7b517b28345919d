//! Turns what was read of a fabric or a host into findings: what is wrong, on which cable, and
//! what to do. This crate does no I/O. docs/findings.md describes each rule.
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

mod check;
mod context;
mod coverage;
mod diff;
mod draft;
mod duplicate_guids;
mod error_rate;
mod expectation;
mod finding;
mod host;
mod islands;
mod joined;
mod layout;
mod memory;
mod merge;
mod modules;
mod plan_rows;
mod policy;
mod possible_cause;
mod rails;
mod repair;
mod report;
mod routing;
mod rules;
mod run;
mod shape;
mod silence;
mod silencing;
mod twins;
mod unchecked;
mod words;

pub use check::Check;
pub use coverage::{
    Coverage, FabricCoverage, HistoryCoverage, HostCoverage, QualityCoverage, RoleCoverage,
};
pub use diff::{Difference, DifferenceKind, diff};
pub use error_rate::physical_errors;
pub use expectation::ExpectedRate;
pub use finding::{Code, Finding, Severity, Subject, SubjectKind};
pub use host::diff::diff_hosts;
pub use host::quality::EthernetQuality;
pub use host::roles::{PortGroup, Role, port_groups};
pub use host::settings::ethernet_settings;
pub use memory::{DailyBer, Memory, Outage};
pub use plan_rows::PlanRow;
pub use policy::{BerLimit, BerLimits, Policy, Thresholds};
pub use possible_cause::PossibleCause;
pub use repair::{DEFAULT_PROBATION, Repair, RepairState};
pub use report::Report;
pub use routing::RouteSummary;
pub use rules::host::is_fault_counter;
pub use shape::{PlanSummary, TierSummary};
pub use silence::Silenced;
pub use twins::twin_warning;
pub use unchecked::Unchecked;
