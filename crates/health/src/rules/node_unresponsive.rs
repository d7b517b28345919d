//! `node-unresponsive`: a link is up, but the node behind it does not answer discovery.

use std::collections::{BTreeMap, HashMap};

use ibscope_fabric::{Node, NodeId, PortId, Snapshot, Unread, some_of};

use crate::context::{Cable, Context};
use crate::finding::Draft;
use crate::words::count;
use crate::{Code, Severity};

const ACTION: &str = "Find what is cabled there. A host has probably hung or is booting; a switch needs a restart. If the fabric uses M_Keys, pass --m-key.";

/// What lies behind a silent port, as far as can be told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Behind {
    /// This node, according to the earlier snapshot.
    Known(NodeId),
    SomeSwitch,
    Unknown(PortId),
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let silent: Vec<PortId> = context
        .cables
        .iter()
        .filter(|cable| cable.link.is_none())
        .map(|cable| cable.key())
        .collect();
    let mut same_number = HashMap::<u8, usize>::new();
    silent.iter().for_each(|port| *same_number.entry(port.number).or_default() += 1);

    let mut groups = BTreeMap::<Behind, Vec<PortId>>::new();
    for &port in &silent {
        let behind = match former_peer(context, port) {
            Some(peer) => Behind::Known(peer.node),
            None if faces_a_switch(snapshot, port, same_number[&port.number]) => Behind::SomeSwitch,
            None => Behind::Unknown(port),
        };
        groups.entry(behind).or_default().push(port);
    }
    let unknown = groups.into_iter().map(|(behind, ports)| never_answered(context, behind, &ports));
    unknown
        .chain(
            context
                .scope
                .nodes(snapshot)
                .filter_map(|(id, node)| answered_in_part(context, id, node)),
        )
        .collect()
}

fn former_peer(context: &Context<'_>, port: PortId) -> Option<PortId> {
    context.baseline.past()?[context.baseline.port_then(port)?].peer()
}

/// Uplinks come in runs of ports. At the edge of a run, the same port must be silent elsewhere too.
fn faces_a_switch(snapshot: &Snapshot, port: PortId, silent_with_this_number: usize) -> bool {
    let linked = snapshot[port.node]
        .ports()
        .iter()
        .filter_map(|own| Some((own.number(), &snapshot[own.peer()?.node])));
    let linked = linked.filter(|(_, peer)| !peer.is_aggregation_node());
    let nearest = [
        linked.clone().rfind(|(number, _)| *number < port.number),
        linked.clone().find(|(number, _)| *number > port.number),
    ];
    let mut are_switches = nearest.iter().flatten().map(|(_, peer)| peer.is_switch());
    are_switches.clone().any(|is_switch| is_switch)
        && (silent_with_this_number >= 3 || are_switches.all(|is_switch| is_switch))
}

fn never_answered(context: &Context<'_>, behind: Behind, ports: &[PortId]) -> Draft {
    let past = context.baseline.past();
    let why = context.snapshot[ports[0]].peer_unread.unwrap_or(Unread::Silent);
    let facing =
        some_of(&ports.iter().map(|&port| context.name(port).to_string()).collect::<Vec<_>>(), 4);
    let message = match (behind, past) {
        (Behind::Known(node), Some(past)) => {
            format!("{}, behind {facing}, does not answer discovery ({why})", past[node].name())
        }
        _ if ports.len() == 1 => format!(
            "the link on {facing} is up, but the node behind it does not answer discovery ({why})"
        ),
        _ => format!(
            "{} are up but lead to silence ({why}); they lie among uplinks, so a switch has probably hung",
            count(ports.len(), "port")
        ),
    };
    let ends = |&port: &PortId| {
        [
            Some(context.name(port)),
            past.zip(former_peer(context, port)).map(|(past, peer)| past.name_of(peer)),
        ]
    };
    Draft::new(Code::NodeUnresponsive, Severity::Error, message)
        .ports(ports.iter().flat_map(ends).flatten())
        .symptom_of(Some(ports[0]).filter(|_| ports.len() == 1))
        .action(ACTION)
        .weight(ports.len() as f64)
}

fn answered_in_part(context: &Context<'_>, id: NodeId, node: &Node) -> Option<Draft> {
    let snapshot = context.snapshot;
    // These three say nothing of the node: `counters-unreadable` or another node's finding has them.
    let is_own_fault =
        |why: &Unread| !matches!(why, Unread::LidMoved | Unread::NoLid | Unread::Unreachable);
    let unread: Vec<_> =
        node.ports().iter().filter(|port| port.unread.as_ref().is_some_and(is_own_fault)).collect();
    let why = node.unread.or_else(|| unread.first()?.unread)?;
    let facing = node
        .ports()
        .iter()
        .filter_map(|port| port.peer())
        .find(|&peer| snapshot[peer].info.is_some());
    // With no live link to it, the node is gone rather than silent.
    let port = facing.or(snapshot.origin.filter(|origin| origin.node == id))?;
    let message = match node.info {
        Some(_) => format!(
            "{} answered discovery only in part ({why}), so links may be missing",
            node.name()
        ),
        None => format!("{} does not answer at its LID ({why})", node.name()),
    };
    let numbers: Vec<_> = unread.iter().map(|port| port.number().to_string()).collect();
    let evidence = (node.info.is_some() && !numbers.is_empty())
        .then(|| format!("no PortInfo for port {}", some_of(&numbers, 10)));
    let draft = context.on_cable(
        Cable::on(snapshot, port),
        Code::NodeUnresponsive,
        Severity::Error,
        message,
    );
    Some(draft.evidence(evidence).action("Check again. If it stays, the node's firmware has hung or the cable on the way to it loses packets."))
}
