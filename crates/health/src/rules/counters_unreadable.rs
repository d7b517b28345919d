//! `counters-unreadable`: a node was found, but its counters could not be read.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use ibscope_fabric::routes::{self, End};
use ibscope_fabric::{NodeId, PortId, ReadError, Snapshot};
use ibscope_wire::smp::PortState;

use crate::context::{Cable, Context};
use crate::draft::{About, Draft};
use crate::words::count;
use crate::{Code, Severity};

/// If at least this many agents fail, and they are most of the agents, the cause is probably the
/// local port or the routing.
const MANY_AGENTS: usize = 8;

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let ports = || context.cables.iter().flat_map(|cable| cable.ends());
    let asked =
        LazyCell::new(|| ports().map(|port| snapshot.agent_port(port)).collect::<BTreeSet<_>>());
    let routable = LazyCell::new(|| routable(snapshot));
    let mut failed = BTreeMap::<PortId, (ReadError, Vec<PortId>)>::new();
    for port in ports() {
        if let Some(why) = snapshot[port].counters.error().filter(|&why| {
            !is_explained(context, port, why)
                && routable.as_ref().is_none_or(|nodes| nodes.contains(&port.node))
        }) {
            failed.entry(snapshot.agent_port(port)).or_insert((why, Vec::new())).1.push(port);
        }
    }
    let one_finding = |topic: &str, agents: &BTreeMap<PortId, _>, message: String, action: &str| {
        let ports = agents.keys().map(|&agent| context.name(agent));
        Draft::new(About::subnet(topic), Code::CountersUnreadable, Severity::Warning, message)
            .ports(ports)
            .action(action)
            .weight(f64::INFINITY)
    };

    let (moved, failed): (BTreeMap<_, _>, BTreeMap<_, _>) =
        failed.into_iter().partition(|(_, (why, _))| *why == ReadError::LidMoved);
    let mut drafts = Vec::new();
    if !moved.is_empty() {
        let message = format!(
            "another node now answers at {}, so the counters there were not read",
            count(moved.len(), "LID")
        );
        let action = "If you used --topology, the file is out of date; write it again with ibscope discover --format ibnetdiscover. Otherwise the subnet manager has just changed LIDs, so run the check again.";
        drafts.push(one_finding("moved-lids", &moved, message, action));
    }
    if failed.len() >= MANY_AGENTS && failed.len() * 2 > asked.len() {
        let message = format!(
            "the counters of {} of {} could not be read",
            failed.len(),
            count(asked.len(), "performance agent")
        );
        let action = "Check that the local port is a full member of the default partition; --pkey-index chooses its P_Key. Then check that the subnet manager has routed the fabric: ibscope check --routes.";
        drafts.push(one_finding("subnet", &failed, message, action));
    } else {
        // If an adapter and its switch both fail, the switch is probably the cause.
        let silent_switch = |agent: PortId| {
            snapshot[agent]
                .peer()
                .map(|peer| snapshot.agent_port(peer))
                .filter(|switch| switch.number == 0 && failed.contains_key(switch))
        };
        let mut behind = BTreeMap::<Option<PortId>, Vec<PortId>>::new();
        failed
            .keys()
            .for_each(|&agent| behind.entry(silent_switch(agent)).or_default().push(agent));
        for agent in behind.remove(&None).unwrap_or_default() {
            let ((why, ports), adapters) =
                (&failed[&agent], behind.remove(&Some(agent)).unwrap_or_default());
            let evidence = (!adapters.is_empty()).then(|| {
                format!(
                    "the counters of {} on this switch could not be read either",
                    count(adapters.len(), "adapter")
                )
            });
            drafts.push(
                one_agent(context, agent, *why, ports)
                    .evidence(evidence)
                    .ports(adapters.into_iter().map(|adapter| context.name(adapter))),
            );
        }
    }
    drafts
}

/// Whether another finding already gives the reason.
fn is_explained(context: &Context<'_>, port: PortId, why: ReadError) -> bool {
    let snapshot = context.snapshot;
    let is_inactive = snapshot[port].state().is_some_and(|state| state != PortState::Active);
    match why {
        ReadError::LidMoved => false,
        ReadError::DuplicateLid | ReadError::NotActive | ReadError::Unreachable => true,
        // This is no fault of the port. The report lists it as unchecked.
        ReadError::NotListed => true,
        ReadError::NoLid if context.lacks_master => true,
        _ => {
            is_inactive
                || context.departed.contains_key(&port.node)
                || is_unrouted(context, port)
                || context.nodes_sharing_a_guid.contains(&port.node)
                || snapshot[snapshot.agent_port(port)]
                    .unread
                    .is_some_and(|why| why != ReadError::NoLid)
        }
    }
}

/// Whether the tables drop a packet on its way to the agent of `port`, or back.
fn is_unrouted(context: &Context<'_>, port: PortId) -> bool {
    let snapshot = context.snapshot;
    let is_broken = |(from, to)| {
        let end = snapshot.lid(to).map(|lid| routes::follow(snapshot, from, lid).end);
        !matches!(end, None | Some(End::Arrived(_) | End::Unknown(..)))
    };
    // A broken route is certain to have its own finding only if it affects hosts.
    let has_finding = (context.routing.as_ref())
        .is_some_and(|routing| routing.breaks.values().any(|damage| damage.host_paths > 0));
    let origin = snapshot.origin.filter(|_| has_finding);
    origin.is_some_and(|origin| [(origin, port), (port, origin)].into_iter().any(is_broken))
}

fn one_agent(context: &Context<'_>, agent: PortId, why: ReadError, ports: &[PortId]) -> Draft {
    let (node, name) = (&context.snapshot[agent.node], context.name(agent));
    let lid = name.lid.map(|lid| format!(" at LID {lid}")).unwrap_or_default();
    let message = format!("the counters of {}{lid} could not be read ({why})", node.chip_name());
    let draft = if node.is_switch() {
        let cabled = node.ports().iter().filter(|port| port.is_cabled()).count();
        let evidence = format!(
            "errors cannot be seen on {} of its {}",
            ports.len(),
            count(cabled, "linked port")
        );
        Draft::new(About::node(node), Code::CountersUnreadable, Severity::Warning, message)
            .symptom_of([agent])
            .ports([name])
            .evidence([evidence])
            .weight(ports.len() as f64)
    } else {
        context.on_cable(
            Cable::on(context.snapshot, agent),
            Code::CountersUnreadable,
            Severity::Warning,
            message,
        )
    };
    draft.action("The node answered discovery, so first run the check again. If the counters are still unreadable, check the routes (ibscope check --routes) and the node's partitions. If both are right, restart the node.")
}

/// The nodes that the local node reaches over active links. `link-not-active` explains the others.
fn routable(snapshot: &Snapshot) -> Option<HashSet<NodeId>> {
    let origin = snapshot.origin?.node;
    let (mut reached, mut frontier) = (HashSet::from([origin]), vec![origin]);
    while let Some(node) = frontier.pop() {
        let open = snapshot[node]
            .ports()
            .iter()
            .filter(|port| port.state().is_none_or(|state| state == PortState::Active));
        let new: Vec<_> = open
            .filter_map(|port| Some(port.peer()?.node))
            .filter(|&peer| reached.insert(peer))
            .collect();
        frontier.extend(new.into_iter().filter(|&peer| snapshot[peer].is_switch()));
    }
    Some(reached)
}
