//! Reading what the subnet manager has configured, for docs/audit.md. Only Gets are sent.
//!
//! Each function adds one kind of data to a [`Snapshot`]. What a device refuses is
//! stored as unknown, with the reason.

mod groups;
mod ports;
mod switches;
mod virtual_ports;

pub use groups::read_ipoib_groups;
pub use ports::{read_lanes, read_partitions, read_violations, violations};
pub use switches::{read_adaptive_routing, read_multicast_tables};
pub use virtual_ports::read_virtual_ports;

use ibscope_wire::smp::Destination;

use crate::engine::gather;
use crate::{PortId, ReadError, Snapshot};

/// Calls `read` for each of `ports`, with the way to reach the port's node.
async fn read_each<T>(
    snapshot: &Snapshot,
    ports: impl Iterator<Item = PortId>,
    read: impl AsyncFn(PortId, &Destination) -> Result<T, ReadError>,
) -> Vec<(PortId, Result<T, ReadError>)> {
    let read = &read;
    // Ports with one number are on different nodes, so this order spreads the requests.
    let mut ports: Vec<_> = ports.collect();
    ports.sort_by_key(|port| port.number);
    let reads = ports.into_iter().map(|port| async move {
        let known_error = snapshot[snapshot.agent_port(port)].unread;
        let outcome = match (known_error, snapshot.destination(port)) {
            (Some(why), _) => Err(why),
            (None, None) => Err(ReadError::NoLid),
            (None, Some(at)) => read(port, &at).await,
        };
        (port, outcome)
    });
    gather(reads).await
}
