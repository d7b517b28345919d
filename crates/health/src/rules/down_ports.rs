//! Switch ports that are down, and whose counters show that they had a link. This finds lost links
//! without an earlier snapshot: `uplinks-fewer`, `switch-missing` and `port-down`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ibscope_fabric::{NodeId, PortId, PortKey, some_of};

use super::{rails_fewer, uplinks_fewer};
use crate::context::Context;
use crate::draft::{About, Draft};
use crate::layout::Direction;
use crate::words::count;
use crate::{Code, Severity};

/// Also runs the rules that compare switches and hosts with their peers. `drafts` are those of the
/// other rules. A port that one of them names is not reported again.
pub(super) fn check(context: &Context<'_>, drafts: &[Draft]) -> Vec<Draft> {
    if context.plan.is_some() {
        return Vec::new();
    }
    let snapshot = context.snapshot;
    let losses = drafts.iter().filter(|draft| {
        matches!(
            draft.finding.code,
            Code::LinkLost | Code::RouteMissing | Code::PortDown | Code::OutOfService
        )
    });
    // A finding may name one plane of a port.
    let whole: HashMap<_, _> = (context.planes.switches())
        .flat_map(|chips| chips.iter().map(|&chip| (snapshot[chip].guid, snapshot[chips[0]].guid)))
        .collect();
    let reported: HashSet<PortKey> = losses
        .flat_map(|draft| &draft.finding.ports)
        .map(|port| (whole.get(&port.node_guid).copied().unwrap_or(port.node_guid), port.port))
        .chain(context.memory.iter().flat_map(|memory| memory.retired_ports.iter().copied()))
        .collect();
    let mut ports: Vec<PortId> = (snapshot.ports())
        .filter(|&(id, port)| port.has_lost_a_link() && !reported.contains(&snapshot.key_of(id)))
        .map(|(id, _)| id)
        .collect();
    let mut found = Vec::new();
    if !ports.is_empty() {
        found.extend(lost_links(context, &mut ports));
        found.extend(missing_switches(context, &mut ports));
    }
    let explained = reported
        .iter()
        .map(|&(guid, _)| guid)
        .chain(
            found.iter().flat_map(|draft: &Draft| &draft.finding.ports).map(|port| port.node_guid),
        )
        .collect();
    found.extend(uplinks_fewer::check(context, &explained, &mut ports));
    let lacks_a_switch = drafts
        .iter()
        .chain(&found)
        .any(|draft| matches!(draft.finding.code, Code::SwitchMissing | Code::NodeUnresponsive));
    found.extend(rails_fewer::check(context, lacks_a_switch, &mut ports));
    let disabled = ports.extract_if(.., |port| snapshot[*port].is_disabled());
    found.extend(
        disabled
            .filter(|port| context.scope.touches(port.node))
            .map(|port| disabled_port(context, port)),
    );
    ports.retain(|&port| context.scope.contains(port));
    found.extend(others(context, &ports));
    found
}

/// Whether a job in the scope could have used the port's link.
fn is_in_scope(context: &Context<'_>, port: PortId, direction: Direction) -> bool {
    let mut links = context.layout().links(context.snapshot, port.node, direction);
    context.scope.contains(port)
        || (context.scope.touches(port.node)
            && links.all(|(other, _)| context.scope.contains(other)))
}

/// Cables between two switches that are both still there.
fn lost_links(context: &Context<'_>, ports: &mut Vec<PortId>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let pairs = context.layout().take_pairs(snapshot, ports);
    let draft = |ends: [PortId; 2]| {
        let [lower, upper] = ends.map(|end| snapshot[end.node].name());
        let message = format!("a link from {lower} to {upper} is down");
        Draft::on_link(
            ends.map(|end| context.name(end)),
            Code::UplinksFewer,
            Severity::Warning,
            message,
        )
        .symptom_of([ends[0]])
        .evidence(ends.map(|end| context.describe_down_port(end)))
        .action(advice(
            context,
            &ends,
            "Reseat the cable at both ends. If the link stays down, replace the cable.",
        ))
    };
    pairs
        .into_iter()
        .filter(|ends| is_in_scope(context, ends[0], Direction::Up))
        .map(draft)
        .collect()
}

/// `repair`, unless one of `ports` is disabled.
pub(super) fn advice(context: &Context<'_>, ports: &[PortId], repair: &str) -> String {
    if let Some(&disabled) = ports.iter().find(|&&port| context.snapshot[port].is_disabled()) {
        return context.advice_to_enable(disabled);
    }
    match ports.iter().find(|&&port| context.snapshot[port].has_lost_a_link()) {
        Some(&port) => format!(
            "{repair} If the cabling was changed on purpose, clear the counters of each down port, as in ibscope counters {} --reset.",
            context.name(port).target()
        ),
        None => format!("{repair} To check against your cabling plan, add --expect FILE."),
    }
}

/// Ports whose other end is on no switch that is still there.
fn missing_switches(context: &Context<'_>, ports: &mut Vec<PortId>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let layout = context.layout();
    // By the tier of the missing switch, the direction in which the ports lead, and their block.
    let mut groups = BTreeMap::<(usize, Direction, usize), Vec<PortId>>::new();
    for &port in ports.iter() {
        let tier = context.tiers.tier(port.node);
        let (missing_tier, direction) = match layout.guess(snapshot, port) {
            Some(Direction::Up) => (tier + 1, Direction::Up),
            Some(Direction::Down) => (tier.saturating_sub(1), Direction::Down),
            Some(Direction::Across) => (tier, Direction::Across),
            _ => continue,
        };
        let block = layout.block_number(port.node, direction).unwrap_or(usize::MAX);
        groups.entry((missing_tier, direction, block)).or_default().push(port);
    }
    // If only one or a few lower switches lack an uplink, that is `uplinks-fewer`.
    groups.retain(|&(_, direction, block), ports| {
        let switches: BTreeSet<NodeId> = ports.iter().map(|port| port.node).collect();
        let lower = layout.blocks.get(block).map_or(0, |block| block.lower.len());
        if direction == Direction::Up {
            switches.len() >= 2 && switches.len() * 2 >= lower
        } else {
            // One port of a switch that also has hosts may have led to a host.
            ports.len() > 1
                || layout.links(snapshot, ports[0].node, Direction::Host).next().is_none()
        }
    });
    let grouped: HashSet<_> = groups.values().flatten().copied().collect();
    ports.retain(|port| !grouped.contains(port));

    // A missing spine is seen from its leaves and from its cores. The leaves come first.
    let mut missing: Vec<(usize, Direction, Vec<PortId>)> = Vec::new();
    for ((tier, direction, _), ports) in groups {
        let mut seen_from_below: Vec<_> = missing
            .iter_mut()
            .filter(|other| (other.0, other.1) == (tier, Direction::Up))
            .collect();
        match &mut seen_from_below[..] {
            [(.., all)] if direction != Direction::Up => all.extend(ports),
            // These ports led to one of several missing switches, and nothing tells to which.
            [_, _, ..] if direction != Direction::Up => {}
            _ => missing.push((tier, direction, ports)),
        }
    }
    let short_hosts = if missing.iter().any(|(tier, ..)| *tier == 1) {
        rails_fewer::hosts_with_fewer_links(context)
    } else {
        Vec::new()
    };
    missing.retain(|(tier, direction, ports)| {
        is_in_scope(context, ports[0], *direction) || (*tier == 1 && !short_hosts.is_empty())
    });
    let draft = |(tier, direction, ports): (usize, Direction, Vec<PortId>)| {
        let message = format!(
            "a switch of tier {tier} is probably off or cut off: {} that led to it went down",
            count(ports.len(), "port")
        );
        let about = About::node_behind(&context.name(ports[0]));
        let hosts = (tier == 1 && !short_hosts.is_empty()).then(|| {
            format!(
                "hosts with fewer links than similar hosts, which may have been cabled to it: {}",
                some_of(&short_hosts, 20)
            )
        });
        let mut draft = Draft::new(about, Code::SwitchMissing, Severity::Warning, message)
            .evidence(hosts)
            .ports(ports.iter().map(|&port| context.name(port)))
            .evidence(ports.iter().map(|&port| context.describe_down_port(port)))
            .action(advice(context, &ports, "Follow one of these cables to the switch, and check that the switch has power and has booted."));
        draft.finding.related.extend((direction == Direction::Up).then_some(Code::UplinksFewer));
        draft.weight(ports.len() as f64)
    };
    missing.into_iter().map(draft).collect()
}

fn disabled_port(context: &Context<'_>, port: PortId) -> Draft {
    let name = context.name(port);
    Draft::new(
        About::port(&name),
        Code::PortDown,
        Severity::Notice,
        context.describe_down_port(port),
    )
    .ports([name])
    .action(context.advice_to_enable(port))
}

/// Most of the remaining ports lead to hosts that are off, which is normal.
fn others(context: &Context<'_>, ports: &[PortId]) -> Option<Draft> {
    let message = format!(
        "{} had a link earlier and {} down now",
        count(ports.len(), "switch port"),
        if ports.len() == 1 { "is" } else { "are" }
    );
    let draft = Draft::new(About::whole_subnet(), Code::PortDown, Severity::Notice, message)
        .ports(ports.iter().map(|&port| context.name(port)))
        .evidence(ports.iter().map(|&port| context.describe_down_port(port)))
        .action("No action is needed if these hosts are off or were moved. To learn what was cabled there, add --since SNAPSHOT or --expect FILE.");
    (!ports.is_empty()).then_some(draft)
}
