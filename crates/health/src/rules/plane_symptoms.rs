//! One cause is one finding, even if each plane or each chip shows it.

use std::collections::HashMap;

use ibscope_fabric::{NodeId, PortId, PortName};
use ibscope_wire::Guid;

use crate::context::Context;
use crate::draft::{Component, Draft};
use crate::{Code, Finding, SubjectKind};

const INTERNAL_LINK: &str = "This link joins two chips inside the switch, and has no cable. If the fault stays after a restart of the switch, ask its vendor.";

/// Makes the symptoms of all planes of a cable, or of all chips of a switch, merge into one finding.
/// Also corrects the advice for links that have no cable.
pub(super) fn join(context: &Context<'_>, drafts: &mut [Draft]) {
    let chips = context.planes.switches().flatten();
    let chips: HashMap<_, _> = chips.map(|&chip| (context.snapshot[chip].guid, chip)).collect();
    let whole = |port| context.planes.aggregated_port(context.snapshot, port);
    for draft in drafts {
        if draft.components.is_empty() {
            let port = port_on_a_chip(&draft.finding, &chips).map(whole);
            draft.components.extend(port.map(|port| Component::Planes(port, draft.finding.code)));
        }
        let is_on_one_cable = draft.components.len() == 1;
        for component in &mut draft.components {
            let Component::Cable(port) = component else { continue };
            if context.snapshot.link(*port).is_some_and(|link| link.joins_chips()) {
                if is_on_one_cable && draft.finding.code != Code::LinkNotActive {
                    draft.finding.action = INTERNAL_LINK.into();
                }
            } else {
                *port = whole(*port);
            }
        }
    }
}

/// Port 0 of the chip that `finding` is about, or the lowest chip's port of the link that it is about.
fn port_on_a_chip(finding: &Finding, chips: &HashMap<Guid, NodeId>) -> Option<PortId> {
    let mut ports = finding.ports.iter().filter(|port| port.chip.is_some());
    let place = |port: &PortName| Some(chips.get(&port.node_guid)?.port(port.port));
    if finding.subject.kind == SubjectKind::Node {
        let own = ports.find(|port| finding.id.ends_with(&format!("@{}", port.node_guid)))?;
        return Some(place(own)?.node.port(0));
    }
    ports.filter(|_| finding.is_on_one_cable()).filter_map(place).min()
}
