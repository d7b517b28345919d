//! `plane-mismatch`: the planes of one port must have one LID and the same P_Keys.

use std::collections::BTreeSet;

use ibscope_fabric::{Port, PortId};

use super::uplinks_fewer::commonest;
use crate::context::Context;
use crate::draft::Draft;
use crate::{Code, Severity};

const ACTION: &str = "Make the subnet manager sweep the fabric again, and check that its version supports XDR planes. If the planes still differ, read the subnet manager's log.";

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let mut drafts = Vec::new();
    let links = context.cables.iter().filter_map(|cable| cable.link);
    let links = links.filter(|&link| context.planes.is_plane(snapshot, link));
    for cable in context.planes.links(snapshot, links) {
        for end in cable.first().ends() {
            let mut planes = context.planes.ports(snapshot, end);
            planes.retain(|&plane| snapshot[plane].peer().is_some());
            // Each chip has its own LID, on its port 0.
            drafts.extend(compare(context, &planes, "LIDs", lid));
            drafts.extend(compare(context, &planes, "P_Key tables", pkeys));
        }
    }
    drafts
}

fn lid(port: &Port) -> Option<String> {
    let lmc = port.lmc.filter(|&lmc| lmc > 0).map(|lmc| format!(" with LMC {lmc}"));
    Some(format!("LID {}{}", port.lid?, lmc.unwrap_or_default()))
}

fn pkeys(port: &Port) -> Option<String> {
    let entries = port.partitions.as_ref()?.iter();
    let keys: BTreeSet<_> = entries.map(|it| it.pkey | u16::from(it.full) << 15).collect();
    let keys: Vec<_> = keys.iter().map(|key| format!("{key:#06x}")).collect();
    Some(if keys.is_empty() { "no P_Key".into() } else { keys.join(", ") })
}

/// A plane whose value is unknown is not compared.
fn compare(
    context: &Context<'_>,
    planes: &[PortId],
    what: &str,
    value: fn(&Port) -> Option<String>,
) -> Option<Draft> {
    let snapshot = context.snapshot;
    let values: Vec<_> =
        planes.iter().filter_map(|&plane| Some((plane, value(&snapshot[plane])?))).collect();
    let usual = commonest(values.iter().map(|(_, value)| value))?;
    let &(odd, _) = values.iter().find(|(_, value)| value != usual)?;
    let name = context.whole_name(odd);
    let name = if snapshot[odd.node].is_switch() { name.to_string() } else { name.name };
    let message = format!(
        "the planes of {name} have different {what}, so some packets of this port are dropped"
    );
    let lines = values.iter().map(|(plane, value)| format!("{} has {value}", context.name(*plane)));
    let cable = crate::context::Cable::on(snapshot, odd);
    let draft = context.on_cable(cable, Code::PlaneMismatch, Severity::Error, message);
    Some(draft.evidence(lines).action(ACTION))
}
