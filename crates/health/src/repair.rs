//! A link that was taken out of service, until its repair is closed.

use std::time::{Duration, SystemTime};

use ibscope_fabric::{PortId, PortKey, PortName, Snapshot};
use serde::{Deserialize, Serialize};

use crate::finding::Code;

/// How long a link must stay free of faults before its repair is closed, unless the user chooses.
pub const DEFAULT_PROBATION: Duration = Duration::from_secs(3600);

/// How far a repair has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RepairState {
    /// The port was disabled.
    OutOfService,
    /// The port was enabled, and its link has not been seen yet.
    Enabled,
    /// The link is up, and only what it counts from now on matters.
    OnProbation,
    /// A check found a fault during the probation.
    FaultIsBack,
}

impl RepairState {
    /// The name in output and in the history.
    pub const fn name(self) -> &'static str {
        match self {
            Self::OutOfService => "out-of-service",
            Self::Enabled => "enabled",
            Self::OnProbation => "on-probation",
            Self::FaultIsBack => "fault-is-back",
        }
    }
}

/// The record of one repair. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    /// The switch port that was disabled.
    pub port: PortName,
    /// The far end of its cable, if that is known.
    pub peer: Option<PortName>,
    /// If the repair is that of a whole XDR cable, each plane of `port`.
    pub planes: Vec<PortKey>,
    /// Each plane of `peer`, as far as it is known.
    pub peer_planes: Vec<PortKey>,
    /// How far the repair has come.
    pub state: RepairState,
    /// Since when it is in that state.
    pub since: SystemTime,
    /// When the port was disabled.
    pub disabled: SystemTime,
    /// Who disabled the port.
    pub user: String,
    /// Why the port was disabled.
    pub reason: String,
    /// Who enabled the port again. `None` if it came back in another way, or has not come back.
    pub enabled_by: Option<String>,
    /// How long the probation lasts.
    pub probation: Duration,
    /// The faults that the link had when it was disabled.
    pub codes: Vec<Code>,
    /// The serial numbers at `port` and at `peer` before the repair.
    pub serials: [Option<String>; 2],
    /// How often the fault has come back after a repair.
    pub failures: u32,
}

impl Repair {
    /// The port that was disabled.
    pub fn key(&self) -> PortKey {
        (self.port.node_guid, self.port.port)
    }

    /// A target that names the cable, or the one plane, that is under repair.
    pub fn target(&self) -> String {
        if self.planes.is_empty() { self.port.plane_target() } else { self.port.target() }
    }

    /// The ends of the link, the disabled port first.
    pub fn ends(&self) -> impl Iterator<Item = &PortName> {
        std::iter::once(&self.port).chain(&self.peer)
    }

    /// Whether `port` is the port that was disabled, or one of its planes.
    pub fn has_port(&self, port: PortKey) -> bool {
        self.key() == port || self.planes.contains(&port)
    }

    /// Whether `port` is an end of the link, or a plane of an end.
    pub fn has_end(&self, port: PortKey) -> bool {
        self.ends().any(|end| (end.node_guid, end.port) == port)
            || self.planes.contains(&port)
            || self.peer_planes.contains(&port)
    }

    /// Those planes of the port that are in `snapshot`. An ordinary port is its own only plane.
    pub fn planes_in(&self, snapshot: &Snapshot) -> Vec<PortId> {
        let ports = snapshot.nodes().filter(|(_, node)| self.has_port((node.guid, self.port.port)));
        let ports = ports.map(|(id, _)| id.port(self.port.port));
        ports.take(self.planes.len().max(1)).collect()
    }

    /// The port in `snapshot`, if its switch is there. Of several planes, it is one that is up.
    pub fn port_in(&self, snapshot: &Snapshot) -> Option<PortId> {
        self.planes_in(snapshot).into_iter().min_by_key(|&it| snapshot[it].peer().is_none())
    }

    /// The serial numbers at `port` and at the far end of its link.
    pub fn serials_at(snapshot: &Snapshot, port: PortId) -> [Option<String>; 2] {
        [Some(port), snapshot[port].peer()].map(|end| snapshot[end?].serial())
    }

    /// Says whether the serial numbers at `port` and its peer are still those from before the
    /// repair.
    pub fn describe_serials(&self, snapshot: &Snapshot, port: PortId) -> String {
        let now = Self::serials_at(snapshot, port);
        let known = self.serials.iter().zip(&now);
        let mut known: Vec<_> = known.filter_map(|(a, b)| a.as_ref().zip(b.as_ref())).collect();
        known.dedup();
        let describe = |(before, now): &(&String, &String)| {
            if before == now {
                format!("is still {now}")
            } else {
                format!("was {before} and is {now}")
            }
        };
        match &known[..] {
            [] => "whether the cable was replaced is unknown".to_owned(),
            [only] => format!("the serial number {}", describe(only)),
            [near, far, ..] => {
                format!(
                    "the serial number {}, and at the far end it {}",
                    describe(near),
                    describe(far)
                )
            }
        }
    }
}
