//! How much of a fabric or a host could be read and measured.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_fabric::local::LocalCounters;
use ibscope_fabric::{Baseline, NoRate, Planes, Sample, Scope, Snapshot, printable};
use ibscope_wire::Counter;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::host::HostContext;
use crate::host::roles::Role;

/// How much a check covered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Coverage {
    /// The check was of a fabric.
    Fabric(FabricCoverage),
    /// The check was of a host's own ports, or of many hosts.
    Host(HostCoverage),
}

impl Coverage {
    pub(crate) fn of(context: &Context<'_>, hosts: &[HostContext<'_>]) -> Self {
        match hosts {
            [] => Self::Fabric(FabricCoverage::of(context.snapshot, &context.baseline)),
            hosts => Self::Host(HostCoverage::of(hosts)),
        }
    }
}

/// How much of a fabric was covered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FabricCoverage {
    /// Whether the whole fabric was in scope.
    pub whole_fabric: bool,
    /// What was in scope, in words. `None` for the whole fabric.
    pub scope: Option<String>,
    /// The ports in scope that have a link.
    pub ports: usize,
    /// The ports whose error counters were read.
    pub ports_read: usize,
    /// The ports that have an earlier reading to compare with.
    pub ports_compared: usize,
    /// The longest time between the two readings of a port.
    pub seconds_compared: f64,
    /// The links whose bit error rate was measured.
    #[serde(flatten)]
    pub quality: QualityCoverage,
}

impl FabricCoverage {
    fn of(snapshot: &Snapshot, baseline: &Baseline<'_>) -> Self {
        let scope = &snapshot.scope;
        let mut coverage = Self {
            whole_fabric: scope.is_everything(),
            scope: scope.description().map(str::to_owned),
            quality: QualityCoverage::of(snapshot, scope, baseline),
            ..Self::default()
        };
        let mut longest = Duration::ZERO;
        for port in scope.ports(snapshot).filter(|&port| snapshot[port].is_cabled()) {
            coverage.ports += 1;
            let sample = snapshot[port].counters.current();
            coverage.ports_read += usize::from(sample.is_some_and(Sample::has_error_counters));
            if let Some(change) = baseline.total_change(port, Counter::SymbolError) {
                coverage.ports_compared += 1;
                longest = longest.max(change.elapsed);
            }
        }
        coverage.seconds_compared = longest.as_millis() as f64 / 1e3;
        coverage
    }
}

/// On how many links the bit error rate was measured.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QualityCoverage {
    /// The links in scope. Links inside a switch, to its aggregation node, are not counted.
    pub links: usize,
    /// The links that gave standard FEC counters.
    pub links_with_fec_counters: usize,
    /// The links that gave PHY registers.
    pub links_with_phy_counters: usize,
    /// The links that have a bit error rate in both directions.
    pub links_measured: usize,
    /// The links whose rate needs a second reading.
    pub links_needing_interval: usize,
}

impl QualityCoverage {
    /// Counts the links of `snapshot` that are in `scope`.
    pub fn of(snapshot: &Snapshot, scope: &Scope, baseline: &Baseline<'_>) -> Self {
        let mut coverage = Self::default();
        let planes = Planes::of(snapshot);
        let links = scope.links(snapshot).filter(|link| !link.is_internal());
        let mut rates = Vec::new();
        for cable in planes.by_cable(snapshot, links) {
            let ends = cable.iter().flat_map(|plane| plane.ends());
            let mut ports = ends.clone().map(|end| &snapshot[end]);
            rates.clear();
            rates.extend(ends.map(|end| baseline.quality(end).and_then(|quality| quality.raw_ber)));
            coverage.links += 1;
            coverage.links_with_fec_counters +=
                usize::from(ports.clone().any(|port| port.fec.is_read()));
            coverage.links_with_phy_counters +=
                usize::from(ports.any(|port| port.phy_counters.is_read()));
            coverage.links_measured += usize::from(rates.iter().all(Result::is_ok));
            coverage.links_needing_interval +=
                usize::from(rates.contains(&Err(NoRate::NoInterval)));
        }
        coverage
    }
}

/// How far back the history of a check goes. Times are in RFC 3339.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryCoverage {
    /// When the first run was recorded. `None` if this is the first run.
    pub first_run: Option<String>,
    /// When the latest earlier run was recorded.
    pub last_run: Option<String>,
}

/// How much of a host was covered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostCoverage {
    /// The host's ports.
    pub ports: usize,
    /// The ports that are active and carry traffic.
    pub ports_active: usize,
    /// The ports whose counters were read.
    pub ports_read: usize,
    /// The ports whose error counters were compared with an earlier reading.
    pub ports_compared: usize,
    /// How many hosts were checked. The other numbers are their sums.
    #[serde(default)]
    pub hosts: usize,
    /// The host's name, if there is one host and its name is known.
    #[serde(default)]
    pub host: Option<String>,
    /// The ports by role.
    #[serde(default)]
    pub roles: BTreeMap<Role, RoleCoverage>,
}

/// The ports that have one role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RoleCoverage {
    /// How many there are.
    pub ports: usize,
    /// How many are active.
    pub active: usize,
}

pub(crate) fn has_error_counters(port: &LocalCounters) -> bool {
    let downs = Counter::LinkDowned;
    port.get(downs).is_some()
        || port.hardware.get(downs.name()).is_some_and(Option::is_some)
        || !port.net.is_empty()
}

impl HostCoverage {
    fn of(hosts: &[HostContext<'_>]) -> Self {
        let mut coverage = Self { hosts: hosts.len(), ..Self::default() };
        if let [only] = hosts {
            coverage.host = only.host.identity.name.as_deref().map(|name| printable(name).into());
        }
        for context @ HostContext { host, .. } in hosts {
            let compared = (host.ports.iter())
                .filter_map(|port| host.both_readings(port))
                .filter(|(now, then)| has_error_counters(now) && has_error_counters(then));
            coverage.ports += host.ports.len();
            coverage.ports_active += host.active().count();
            coverage.ports_read +=
                host.counters.iter().filter(|it| !it.unread.contains_key("counters")).count();
            coverage.ports_compared += compared.count();
            for (role, port) in context.ports() {
                let of_role = coverage.roles.entry(role).or_default();
                of_role.ports += 1;
                of_role.active += usize::from(port.is_active());
            }
        }
        coverage
    }
}
