//! `node-unresponsive`: a link is up, but the node behind it does not answer discovery.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ibscope_fabric::{Node, NodeId, PortId, ReadError, Snapshot, some_of};

use crate::context::{Cable, Context, Unit};
use crate::draft::{About, Draft};
use crate::layout::Direction;
use crate::words::count;
use crate::{Code, Severity};

const ACTION: &str = "Find what is cabled there. If it is a host, check whether the host has hung or is booting. If it is a switch, restart the switch.";

const SWITCH_ACTION: &str = "Restart the switch at the other end of these cables.";

/// What lies behind a silent port, as far as can be told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Behind<'a> {
    /// This node or host, according to the earlier snapshot.
    Known(Unit<'a>),
    Switches,
    /// The same port of several switches, where their hosts end and their uplinks begin.
    SwitchOrHost(u8),
    /// The same host port of several leaves.
    Host(u8),
    Unknown(PortId),
}

/// `cables` is `context` with its planes joined.
pub(super) fn check(context: &Context<'_>, cables: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let silent = |context: &Context<'_>| -> Vec<PortId> {
        context.cables.iter().filter(|cable| cable.link.is_none()).map(|it| it.key()).collect()
    };
    let mut drafts = silent_ports(cables, silent(cables));
    // What is left are single planes, and the links inside a switch.
    let mut planes = silent(context);
    planes.retain(|&port| {
        cables.snapshot[context.planes.aggregated_port(snapshot, port)].peer_unread.is_none()
    });
    drafts.extend(super::silent_chips::take(context, &mut planes));
    drafts.extend(silent_ports(context, planes));
    let nodes = context.scope.nodes(snapshot);
    drafts.extend(nodes.filter_map(|(id, node)| answered_in_part(context, id, node)));
    drafts
}

fn silent_ports(context: &Context<'_>, mut silent: Vec<PortId>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let dead_cables = take_dead_cables(context, &mut silent);
    let mut same_number = HashMap::<u8, usize>::new();
    silent.iter().for_each(|port| *same_number.entry(port.number).or_default() += 1);

    let mut groups = BTreeMap::<Behind<'_>, Vec<PortId>>::new();
    for &port in &silent {
        let former = context.baseline.past().zip(former_peer(context, port));
        let behind = match (former, context.layout().guess(snapshot, port)) {
            (Some((past, peer)), _) => Behind::Known(Unit::of(past, peer.node)),
            (None, Some(Direction::Up | Direction::Down | Direction::Across)) => Behind::Switches,
            _ if snapshot[port.node].is_inner_port(port.number) => Behind::Switches,
            (None, None) if same_number[&port.number] >= 3 => Behind::SwitchOrHost(port.number),
            (None, Some(Direction::Host)) if same_number[&port.number] >= 2 => {
                Behind::Host(port.number)
            }
            _ => Behind::Unknown(port),
        };
        groups.entry(behind).or_default().push(port);
    }
    // Silent host ports with one number are one host only if hosts have several adapters.
    if groups.keys().any(|behind| matches!(behind, Behind::Host(_))) {
        let hosts: Vec<_> =
            groups.keys().copied().filter(|behind| matches!(behind, Behind::Host(_))).collect();
        for host in hosts {
            if !share_their_hosts(snapshot, &groups[&host]) {
                let ports = groups.remove(&host).unwrap_or_default();
                groups.extend(ports.into_iter().map(|port| (Behind::Unknown(port), vec![port])));
            }
        }
    }
    // With other uplinks silent too, the ports at the edge are likely the same switch's.
    if groups.contains_key(&Behind::Switches) {
        let edges = groups
            .iter()
            .filter(|(behind, _)| matches!(behind, Behind::SwitchOrHost(_)))
            .map(|(&behind, _)| behind);
        for edge in edges.collect::<Vec<_>>() {
            let ports = groups.remove(&edge).unwrap_or_default();
            groups.entry(Behind::Switches).or_default().extend(ports);
        }
    }
    let unknown = groups.into_iter().map(|(behind, ports)| {
        with_key_advice(context, never_answered(context, behind, &ports), &ports)
    });
    unknown.chain(dead_cables).collect()
}

fn former_peer(context: &Context<'_>, port: PortId) -> Option<PortId> {
    context.baseline.past()?[context.baseline.port_then(port)?].peer()
}

/// Whether some host has an adapter on the leaf of each of `ports`.
fn share_their_hosts(snapshot: &Snapshot, ports: &[PortId]) -> bool {
    let hosts_on = |port: &PortId| -> HashSet<&str> {
        let peers = snapshot[port.node].ports().iter().filter_map(|port| port.peer());
        peers.filter_map(|peer| snapshot[peer.node].host()).collect()
    };
    ports.iter().map(hosts_on).reduce(|a, b| &a & &b).is_some_and(|hosts| !hosts.is_empty())
}

/// Finds the cables that are up and carry nothing, and removes their two ends from `silent`. Both
/// switches answer through other cables, so neither switch is at fault.
fn take_dead_cables(context: &Context<'_>, silent: &mut Vec<PortId>) -> Vec<Draft> {
    if silent.len() < 2 {
        return Vec::new();
    }
    let by_former_port: HashMap<_, _> =
        silent.iter().filter_map(|&port| Some((context.baseline.port_then(port)?, port))).collect();
    let (known, mut unknown): (Vec<PortId>, Vec<PortId>) =
        silent.iter().partition(|&&port| former_peer(context, port).is_some());
    let mut pairs = context.layout().take_pairs(context.snapshot, &mut unknown);
    *silent = unknown;
    for port in known {
        match former_peer(context, port).and_then(|peer| by_former_port.get(&peer)) {
            Some(&peer) => pairs.extend((port < peer).then_some([port, peer])),
            None => silent.push(port),
        }
    }
    let draft = |ends: [PortId; 2]| {
        let message =
            "the link is up but carries no packets; both switches answer through other links";
        Draft::on_link(
            ends.map(|end| context.name(end)),
            Code::NodeUnresponsive,
            Severity::Error,
            message,
        )
        .symptom_of(ends)
        .action(
            "Reseat the cable at both ends. If the link still carries nothing, replace the cable.",
        )
    };
    pairs.into_iter().map(draft).collect()
}

fn never_answered(context: &Context<'_>, behind: Behind<'_>, ports: &[PortId]) -> Draft {
    let past = context.baseline.past();
    let why = context.snapshot[ports[0]].peer_unread.unwrap_or(ReadError::Silent);
    let facing =
        some_of(&ports.iter().map(|&port| context.name(port).to_string()).collect::<Vec<_>>(), 4);
    let message = match (behind, past) {
        (Behind::Known(unit), Some(past)) => {
            format!("{}, behind {facing}, does not answer discovery ({why})", unit.name(past))
        }
        _ if ports.len() == 1 => format!(
            "the link on {facing} is up, but the node behind it does not answer discovery ({why})"
        ),
        (Behind::SwitchOrHost(number), _) => format!(
            "port {number} is up on {}, but the node behind it does not answer ({why}); one switch or one host has probably hung",
            count(ports.len(), "switch")
        ),
        (Behind::Host(number), _) => format!(
            "port {number} is up on {}, but the adapters behind it do not answer ({why}); one host has probably hung",
            count(ports.len(), "switch")
        ),
        _ => format!(
            "{} to other switches are up, but discovery fails behind them ({why}); a switch has probably hung",
            count(ports.len(), "link")
        ),
    };
    let ends = |&port: &PortId| {
        [
            Some(context.name(port)),
            past.zip(former_peer(context, port)).map(|(past, peer)| past.name_of(peer)),
        ]
    };
    let links: Vec<Vec<_>> =
        ports.iter().map(|port| ends(port).into_iter().flatten().collect()).collect();
    let about = match (behind, past) {
        _ if ports.len() == 1 => About::link(&links[0]),
        (Behind::Known(unit), Some(past)) => unit.about(past),
        _ => About::node_behind(&links[0][0]),
    };
    Draft::new(about, Code::NodeUnresponsive, Severity::Error, message)
        .links(links)
        .symptom_of(ports.iter().copied().filter(|_| ports.len() <= 2))
        .action(match (behind, past) {
            (Behind::Switches, _) => SWITCH_ACTION,
            (Behind::Known(Unit::Node(node)), Some(past)) if past[node].is_switch() => {
                SWITCH_ACTION
            }
            _ => ACTION,
        })
        .weight(ports.len() as f64)
}

/// A port that gets a wrong M_Key is as silent as one that has hung.
fn with_key_advice(context: &Context<'_>, mut draft: Draft, ports: &[PortId]) -> Draft {
    let finding = &mut draft.finding;
    if !context.has_port_keys {
        finding.action += " If the fabric uses M_Keys, first pass --m-key or --key-dir.";
        return draft;
    }
    if finding.message.ends_with("has probably hung") {
        finding.message += ", or its M_Key is wrong or missing";
    }
    let guid = |&port: &PortId| {
        let past = context.baseline.past()?;
        let peer = former_peer(context, port)?;
        let node = &past[peer.node];
        let guid = if node.is_switch() { Some(node.guid) } else { past[peer].guid };
        guid.map(|guid| guid.to_string())
    };
    let guids = Vec::from_iter(ports.iter().filter_map(guid).collect::<BTreeSet<_>>());
    let whose = if guids.is_empty() { "the silent port".into() } else { some_of(&guids, 4) };
    finding.action = format!(
        "First check the line of {whose} in guid2mkey, and that the file neighbors lists these cables: a port ignores requests without its M_Key. Compare both files with the subnet manager's. If they are right: {}",
        finding.action
    );
    draft
}

fn answered_in_part(context: &Context<'_>, id: NodeId, node: &Node) -> Option<Draft> {
    let snapshot = context.snapshot;
    // These three say nothing of the node: `counters-unreadable` or another node's finding has them.
    let is_own_fault = |why: &ReadError| {
        !matches!(why, ReadError::LidMoved | ReadError::NoLid | ReadError::Unreachable)
    };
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
    let draft = if node.is_switch() {
        let numbers = unread.iter().map(|port| port.number()).chain(unread.is_empty().then_some(0));
        Draft::new(About::node(node), Code::NodeUnresponsive, Severity::Error, message)
            .symptom_of([id.port(0)])
            .ports(numbers.map(|number| context.name(id.port(number))))
    } else {
        context.on_cable(
            Cable::on(snapshot, port),
            Code::NodeUnresponsive,
            Severity::Error,
            message,
        )
    };
    Some(draft.evidence(evidence).action("Check again. If the node still does not answer, its firmware has hung, or a cable on the way to it loses packets."))
}
