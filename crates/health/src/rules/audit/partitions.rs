//! `pkey-missing` and `no-full-member`.

use ibscope_fabric::partitions::Partition;
use ibscope_fabric::{PortId, compress_hosts, some_of};
use ibscope_wire::smp::PortState;

use super::count_ports;
use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity};

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let adapters = snapshot.ports().filter(|(id, port)| {
        !snapshot[id.node].is_switch() && port.state() == Some(PortState::Active)
    });
    let mut drafts: Vec<_> = adapters.filter_map(|(id, _)| missing_keys(context, id)).collect();
    let unknown: Vec<_> = snapshot.ports_without_partitions().collect();
    let partitions =
        snapshot.partitions().into_iter().filter(|partition| partition.full.is_empty());
    drafts.extend(partitions.map(|partition| no_full_member(context, &partition, &unknown)));
    drafts
}

fn missing_keys(context: &Context<'_>, adapter: PortId) -> Option<Draft> {
    let keys: Vec<_> =
        context.snapshot.dropped_keys(adapter).iter().map(|key| format!("{key:#06x}")).collect();
    let link = context.snapshot.link(adapter).filter(|_| !keys.is_empty())?;
    let message = format!(
        "the adapter has P_Key {}, but the switch port does not, and drops those packets",
        some_of(&keys, 8)
    );
    let draft = Draft::on_link(link.names(), Code::PkeyMissing, Severity::Error, message);
    Some(draft.action("Make the subnet manager sweep again (for OpenSM, send it SIGHUP). If the key is still missing, look in its log: the switch port's table may be full."))
}

fn no_full_member(context: &Context<'_>, partition: &Partition, unknown: &[PortId]) -> Draft {
    let Partition { pkey, limited, .. } = partition;
    let message = format!(
        "partition {pkey:#06x} has {} and no full member, so no two ports can talk in it",
        count_ports(context, limited, "limited member")
    );
    let hosts = context.snapshot.member_names(limited);
    let members = (!hosts.is_empty())
        .then(|| format!("limited: {}", compress_hosts(hosts.iter().map(String::as_str))));
    let doubt = (!unknown.is_empty()).then(|| {
        format!(
            "a full member may be among the {} whose table is unknown",
            count_ports(context, unknown, "port")
        )
    });
    let severity = if unknown.is_empty() { Severity::Warning } else { Severity::Notice };
    Draft::new(About::partition(*pkey), Code::NoFullMember, severity, message)
        .ports(limited.iter().map(|&port| context.name(port)))
        .evidence(members.into_iter().chain(doubt))
        .action("If the full members are down, bring them up. Otherwise make at least one member full in the subnet manager's partitions.conf; a member is limited by default.")
}
