//! Why it would be unsafe to take a link out.

use ibscope_fabric::{Baseline, NodeId, PortId, Snapshot, Tiers, compress_hosts, count, some_of};
use ibscope_jobs::impact::{Impact, Outage};
use ibscope_wire::smp::{PortState, SmState};

use crate::collect::Collection;

const NAMES_SHOWN: usize = 5;

/// Each risk completes "nothing was changed, because".
pub(super) fn of(collection: &Collection, outage: &Outage, impact: &Impact) -> Vec<String> {
    let snapshot = &collection.snapshot;
    let mut risks = Vec::new();
    if !outage.ports().iter().any(|&port| snapshot[port].is_cabled()) {
        return risks;
    }
    if !impact.cut_off.is_empty() {
        let hosts = compress_hosts(impact.cut_off.iter().map(String::as_str));
        let ports = count(impact.cut_off_ports.len(), "adapter port");
        risks.push(format!("{ports} of {hosts} would be cut off"));
    }
    if !impact.cut_off_switches.is_empty() {
        let names: Vec<_> = impact.cut_off_switches.iter().map(|&it| snapshot[it].name()).collect();
        risks.push(format!("{} would be cut off", some_of(&names, NAMES_SHOWN)));
    }
    for &port in &impact.unknown_behind {
        let name = snapshot.name_of(port);
        risks.push(format!("the node behind {name} does not answer, and others may depend on it"));
    }
    let is_reachable = |node: NodeId| outage.route_around(snapshot, node).is_some();
    for port in outage.ports().iter().filter(|port| snapshot[port.node].is_switch()) {
        if !is_reachable(port.node) {
            let name = snapshot.whole_name_of(*port);
            let risk = format!("no other route leads from here to {name}");
            risks.extend((!risks.contains(&risk)).then_some(risk));
        }
    }
    let mut managers = snapshot.managers.iter().flatten();
    match managers.find(|it| it.info.as_ref().is_some_and(|info| info.state() == SmState::Master)) {
        None => risks.push("no master subnet manager answers, so nothing would be rerouted".into()),
        Some(master)
            if impact.cuts_off_manager == Some(true) || !is_reachable(master.port.node) =>
        {
            risks.push("no other route leads to the master subnet manager".into());
        }
        Some(_) => {}
    }
    let before = risks.len();
    for left in &impact.capacity {
        let Some(switch) = left.switch else { continue };
        let expected = left.links_expected.max(left.links + uplinks_down(collection, switch));
        if left.links_left * 2 < expected {
            risks.push(format!(
                "{} would have {} of its {} left, which is less than half",
                left.name,
                left.links_left,
                count(expected, "uplink")
            ));
        }
    }
    if risks.len() == before {
        risks.extend(planes_short_of_uplinks(collection, outage));
    }
    risks
}

/// Traffic stays in its plane, so each chip of a switch needs its own uplinks.
fn planes_short_of_uplinks(collection: &Collection, outage: &Outage) -> Vec<String> {
    let snapshot = &collection.snapshot;
    let tiers = Tiers::of(snapshot);
    let is_uplink = |port: &PortId| {
        leads_up(snapshot, &tiers, *port) == Some(true)
            && snapshot.link(*port).is_some_and(|link| !link.is_internal())
    };
    let on_chips = outage.ports().iter().filter(|port| snapshot[port.node].chip().is_some());
    let risk = |port: &PortId| {
        let all = snapshot[port.node].ports().iter().map(|it| port.node.port(it.number()));
        let uplinks: Vec<_> = all.filter(is_uplink).collect();
        let works = |it: &&PortId| snapshot[**it].state() == Some(PortState::Active);
        let left = uplinks.iter().filter(works).filter(|it| !outage.ports().contains(it)).count();
        let expected = uplinks.len() + uplinks_down(collection, port.node);
        (left * 2 < expected).then(|| {
            format!(
                "{} would have {left} of its {} left, which is less than half",
                snapshot[port.node].chip_name(),
                count(expected, "uplink")
            )
        })
    };
    on_chips.filter(|port| is_uplink(port)).filter_map(risk).collect()
}

/// Whether the link on `port` leads to a higher tier. `None` if the port has no link.
fn leads_up(snapshot: &Snapshot, tiers: &Tiers, port: PortId) -> Option<bool> {
    let peer = snapshot[port].peer()?.node;
    Some(snapshot[peer].is_switch() && tiers.tier(peer) > tiers.tier(port.node))
}

/// How many uplinks of `switch` are already down. The history knows where a port led. Without it, a
/// port counts if its counters show that it had a link, and if it was probably an uplink.
fn uplinks_down(collection: &Collection, switch: NodeId) -> usize {
    let snapshot = &collection.snapshot;
    let tiers = Tiers::of(snapshot);
    let known = collection.known_links.as_deref().map(|known| (known, Tiers::of(known)));
    let baseline = Baseline::new(snapshot, collection.known_links.as_deref());
    let is_retired = |port| {
        let key = snapshot.key_of(port);
        collection.memory.as_ref().is_some_and(|memory| memory.retired_ports.contains(&key))
    };
    let was_an_uplink = |&port: &PortId| {
        let then = known.as_ref().zip(baseline.port_then(port));
        then.and_then(|((known, tiers), then)| leads_up(known, tiers, then)).unwrap_or_else(|| {
            snapshot[port].has_lost_a_link() && is_probably_an_uplink(snapshot, &tiers, port)
        })
    };
    let ports = snapshot[switch].ports().iter().filter(|port| port.is_down() && !port.is_cabled());
    let ports = ports.map(|port| switch.port(port.number()));
    let ports = ports.filter(|port| !snapshot[switch].is_inner_port(port.number));
    ports.filter(|&port| !is_retired(port)).filter(was_an_uplink).count()
}

/// The same port of similar switches decides, or else the nearest port of its own switch that has a
/// link. A tie counts as an uplink.
fn is_probably_an_uplink(snapshot: &Snapshot, tiers: &Tiers, port: PortId) -> bool {
    let kind = |switch: NodeId| (tiers.tier(switch), snapshot[switch].model());
    let similar =
        snapshot.nodes().filter(|&(id, node)| node.is_switch() && kind(id) == kind(port.node));
    let votes: Vec<_> =
        similar.filter_map(|(id, _)| leads_up(snapshot, tiers, id.port(port.number))).collect();
    if !votes.is_empty() {
        return votes.iter().filter(|&&is_up| is_up).count() * 2 >= votes.len();
    }
    let own = snapshot[port.node].ports().iter().filter_map(|other| {
        let is_up = leads_up(snapshot, tiers, port.node.port(other.number()))?;
        Some((other.number().abs_diff(port.number), !is_up))
    });
    own.min().is_some_and(|(_, is_not_up)| !is_not_up)
}
