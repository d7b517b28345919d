//! What was read.

use std::sync::Arc;

use ibscope_fabric::local::HostReadings;
use ibscope_fabric::{HostList, Snapshot, some_of};
use ibscope_health::Memory;

/// What was read of a fabric or of this host.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Collection {
    /// The fabric. Its `scope` is the part that was asked for. It is empty if a host was read.
    pub snapshot: Snapshot,
    /// Whether `snapshot` has every node and link of a live fabric, as they are now: each was
    /// discovered or verified. Its counters still cover only its `scope`.
    pub is_whole_fabric: bool,
    /// Whether the remembered fabric was verified, so that no full discovery was needed.
    pub is_verified: bool,
    /// The host, if the source is this host or one host's snapshot.
    pub host: Option<HostReadings>,
    /// The hosts, if the source has the snapshots of several.
    pub fleet: Vec<HostReadings>,
    /// The earlier snapshot that [`CollectOptions::since`](super::CollectOptions::since) names.
    pub past: Option<Arc<Snapshot>>,
    /// The links that should be there: those of the topology file or the history, or all that a
    /// monitor has seen.
    pub known_links: Option<Arc<Snapshot>>,
    /// What the history remembers of those links.
    pub memory: Option<Arc<Memory>>,
    /// The hosts that were asked for.
    pub hosts: Option<HostList>,
    /// The hosts that were asked for and that no adapter is named after. If only a host's own
    /// ports are read, the adapters that the host has lost.
    pub missing_hosts: Vec<String>,
    /// Whether the forwarding tables were asked for.
    pub has_routes: bool,
    /// Whether the audit of the configuration was asked for.
    pub has_audit: bool,
    /// Whether the fabric was read with the M_Keys of a guid2mkey file.
    pub has_port_keys: bool,
    /// Where the readings came from, as in "from mlx5_0 port 1".
    pub source: String,
    /// Flaws in the input files, and registers that could not be read.
    pub warnings: Vec<String>,
}

impl Collection {
    /// The snapshot that shows which links are gone.
    pub fn baseline(&self) -> Option<&Snapshot> {
        self.past.as_deref().or(self.known_links.as_deref())
    }

    /// Says which nodes and ports are missing because they did not answer. A check reports these
    /// as findings.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if !self.missing_hosts.is_empty() {
            gaps.push(format!(
                "these hosts are not in the fabric, or do not answer: {}",
                some_of(&self.missing_hosts, 10)
            ));
        }
        let snapshot = &self.snapshot;
        let ports = snapshot.ports().filter(|(id, port)| {
            snapshot.scope.touches(id.node) && (port.peer_unread.is_some() || port.unread.is_some())
        });
        let names: Vec<_> = ports.map(|(id, _)| snapshot.name_of(id).to_string()).collect();
        if !names.is_empty() {
            let names = some_of(&names, 5);
            gaps.push(format!("these ports, or the nodes behind them, could not be read: {names}. To see why, run ibscope check"));
        }
        gaps
    }
}
