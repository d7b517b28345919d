//! `ipoib-cannot-join`: the SA refuses a port whose MTU or rate is below that of the group.

use std::collections::HashMap;

use ibscope_fabric::{IpoibGroup, PortId, Snapshot};
use ibscope_wire::smp::PortState;

use super::count_ports;
use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity};

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let groups: HashMap<_, _> =
        snapshot.ipoib_groups.iter().flatten().map(|it| (it.pkey, it)).collect();
    let drafts = snapshot.partitions().into_iter().filter_map(|partition| {
        let group = groups.get(&partition.pkey)?;
        let members = partition.full.iter().chain(&partition.limited);
        let refused: Vec<_> =
            members.filter_map(|&port| Some((port, shortfall(snapshot, port, group)?))).collect();
        (!refused.is_empty()).then(|| draft(context, group, &refused))
    });
    drafts.collect()
}

/// What `id` has too little of, as in "MTU 1024".
fn shortfall(snapshot: &Snapshot, id: PortId, group: &IpoibGroup) -> Option<String> {
    let node = &snapshot[id.node];
    let port = &snapshot[id];
    if node.is_switch() || node.is_aggregation_node() || port.state() != Some(PortState::Active) {
        return None;
    }
    let mtu = port.info.as_ref()?.neighbor_mtu().bytes().filter(|&mtu| Some(mtu) < group.mtu);
    // The planes of a multi-plane port have one GUID, and their rates add up.
    let planes = node.ports().iter().filter(|plane| {
        plane.number() == id.number || port.guid.is_some() && plane.guid == port.guid
    });
    let gbps: Option<f64> = planes.map(|plane| plane.rate()?.nominal_gbps()).sum();
    let gbps = gbps.filter(|&gbps| Some(gbps) < group.gbps);
    let parts = [mtu.map(|mtu| format!("MTU {mtu}")), gbps.map(|gbps| format!("{gbps} Gb/s"))];
    parts.into_iter().flatten().reduce(|first, second| format!("{first} and {second}"))
}

fn draft(context: &Context<'_>, group: &IpoibGroup, refused: &[(PortId, String)]) -> Draft {
    let needs =
        [group.mtu.map(|mtu| format!("MTU {mtu}")), group.gbps.map(|gbps| format!("{gbps} Gb/s"))];
    let message = format!(
        "{} cannot join the IPoIB group of partition {:#06x}, which needs {}",
        count_ports(context, &Vec::from_iter(refused.iter().map(|it| it.0)), "port"),
        group.pkey,
        Vec::from_iter(needs.into_iter().flatten()).join(" and ")
    );
    Draft::new(About::partition(group.pkey), Code::IpoibCannotJoin, Severity::Error, message)
        .ports(refused.iter().map(|(port, _)| context.name(*port)))
        .evidence(refused.iter().map(|(port, has)| format!("{} has {has}", context.name(*port))))
        .action("If a link is degraded, repair it. Otherwise lower mtu= or rate= for this partition in the subnet manager's partitions.conf, and restart the subnet manager.")
}
