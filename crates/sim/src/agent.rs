//! The management agents: a request's bytes in, a reply's bytes out.

mod performance;
mod subnet;

use std::time::Duration;

use ibscope_fabric::{Address, PortId};
use ibscope_wire::Record;
use ibscope_wire::mad::{Class, DATA_OFFSET, MAD_SIZE, MadHeader, Status};

use crate::Fabric;

/// An attribute's bytes, or the status that says why not.
type Outcome = Result<Vec<u8>, Status>;

fn give(record: &impl Record) -> Outcome {
    Ok(record.as_bytes().to_vec())
}

/// The reply of the node that `request` entered at `entry`, if it gives one.
pub(crate) fn answer(
    fabric: &mut Fabric,
    entry: PortId,
    to: &Address,
    header: MadHeader,
    request: &[u8],
    elapsed: Duration,
) -> Option<Vec<u8>> {
    let mut reply = request.get(..MAD_SIZE)?.to_vec();
    let (class, data) = (header.class(), &request[DATA_OFFSET..MAD_SIZE]);
    let node = &fabric.nodes[entry.node.index()];
    let (status, payload) = match class {
        Class::Performance if node.pma_is_silent => return None,
        Class::Performance if to.qp != node.pma_qp => {
            (Status::REDIRECT, performance::redirection(to.lid, node.pma_qp))
        }
        _ if header.class_version() != class.version() => (Status::BAD_VERSION, Vec::new()),
        Class::Performance => split(performance::answer(fabric, entry, &header, data, elapsed)),
        _ if class.is_smp() => split(subnet::answer(fabric, entry, &header)),
        _ => return None,
    };
    // An SMP's paths follow its data, and go back as they came.
    let data = &mut reply[DATA_OFFSET..if class.is_smp() { DATA_OFFSET + 64 } else { MAD_SIZE }];
    data.fill(0);
    data[..payload.len()].copy_from_slice(&payload);
    reply[..MadHeader::LAYOUT.size].copy_from_slice(header.reply(status).as_bytes());
    Some(reply)
}

fn split(outcome: Outcome) -> (Status, Vec<u8>) {
    outcome.map_or_else(|status| (status, Vec::new()), |payload| (Status::OK, payload))
}
