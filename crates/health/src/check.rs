//! The inputs of a check.

use std::sync::LazyLock;
use std::time::SystemTime;

use ibscope_fabric::cabling::Plan;
use ibscope_fabric::local::HostReadings;
use ibscope_fabric::{Scope, Snapshot};

use crate::expectation::ExpectedRate;
use crate::memory::Memory;
use crate::policy::Policy;

/// What was read of a fabric or of a host, and what to compare it with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check<'a> {
    /// The fabric now. It is empty in the check of a host.
    pub snapshot: &'a Snapshot,
    /// The host's own ports, in the check of a host.
    pub host: Option<&'a HostReadings>,
    /// Many hosts, which are checked one by one and compared with each other.
    pub fleet: &'a [HostReadings],
    /// An earlier snapshot of the fabric. It shows which counts are new and which links are gone.
    pub since: Option<&'a Snapshot>,
    /// What earlier runs remember of the links in `since`.
    pub memory: Option<&'a Memory>,
    /// The part of the fabric to check. Faults of the whole subnet are always reported.
    pub scope: Scope,
    /// Hosts that were asked about and are not in the snapshot.
    pub missing_hosts: Vec<String>,
    /// The rate that every link should have.
    pub expected_rate: Option<ExpectedRate>,
    /// How many of a host's rails should be active.
    pub expected_ports: Option<usize>,
    /// How the fabric should be cabled. Without a plan, similar switches are compared.
    pub plan: Option<&'a Plan>,
    /// Whether to check the snapshot's forwarding tables, for the whole subnet.
    pub routes: bool,
    /// Whether to audit the configuration, for the whole subnet.
    pub audit: bool,
    /// Whether the fabric was read with the M_Keys of a guid2mkey file.
    pub has_port_keys: bool,
    /// Thresholds and silences.
    pub policy: Policy,
    /// The date against which silences expire. Without a date, no silence expires.
    pub today: Option<SystemTime>,
}

impl<'a> Check<'a> {
    /// A check of the fabric in `snapshot`, with the default policy.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            host: None,
            fleet: &[],
            since: None,
            memory: None,
            scope: snapshot.scope.clone(),
            missing_hosts: Vec::new(),
            expected_rate: None,
            expected_ports: None,
            plan: None,
            routes: false,
            audit: false,
            has_port_keys: false,
            policy: Policy::default(),
            today: None,
        }
    }

    /// A check of a host's own ports, with the default policy.
    pub fn of_host(host: &'a HostReadings) -> Self {
        static NO_FABRIC: LazyLock<Snapshot> = LazyLock::new(Snapshot::default);
        Self { host: Some(host), ..Self::new(&NO_FABRIC) }
    }
}
