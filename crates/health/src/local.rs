//! The check of one host's own ports, which sends nothing into the fabric.

mod counts;
mod rates;
mod states;

use std::time::SystemTime;

use ibscope_fabric::local::{LocalCounters, LocalPort};

use crate::finding::Draft;
use crate::{Code, ExpectedRate, Policy, Report, Severity, merge, silence};

/// A check of a host's ports, and what to hold them against.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LocalCheck<'a> {
    /// The ports now.
    pub ports: &'a [LocalPort],
    /// Their counters now, if there are earlier ones to compare with.
    pub counters: &'a [LocalCounters],
    /// An earlier reading of the ports.
    pub since: &'a [LocalCounters],
    /// The rate that every active port should have.
    pub expected_rate: Option<ExpectedRate>,
    /// How many ports should be active.
    pub expected_ports: Option<usize>,
    /// Thresholds and silences.
    pub policy: Policy,
    /// The date against which silences expire. Without it, they do not.
    pub today: Option<SystemTime>,
}

impl<'a> LocalCheck<'a> {
    /// A check of `ports` on their own, with the default policy.
    pub fn new(ports: &'a [LocalPort]) -> Self {
        Self { ports, ..Self::default() }
    }

    /// Applies every rule.
    pub fn run(&self) -> Report {
        let rules = [states::check, rates::check, counts::check];
        let drafts = rules.iter().flat_map(|rule| rule(self)).collect();
        let (drafts, silenced, remarks) = silence::apply_locally(self, drafts);
        Report { findings: merge::by_port(drafts), silenced, remarks, ..Report::default() }
    }

    /// The active ports that carry traffic, which those of an SMI device do not.
    pub fn active(&self) -> impl Iterator<Item = &'a LocalPort> + Clone + use<'a> {
        self.ports.iter().filter(|port| port.is_active() && !port.signs.is_smi_device)
    }
}

fn on_port(port: &LocalPort, code: Code, severity: Severity, message: String) -> Draft {
    Draft::new(code, severity, message).ports([port.name()])
}
