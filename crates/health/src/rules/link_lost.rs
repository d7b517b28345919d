//! `link-lost`: a link of the history or of the earlier snapshot is gone. Links that went with one
//! switch or one host are one finding.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use ibscope_fabric::{Link, NodeId, Planes, Port, PortId, ReadError, Snapshot, some_of};
use ibscope_wire::smp::NodeKind;

use crate::context::{Cable, Context, Unit, about_nodes};
use crate::draft::{About, Draft};
use crate::words::{self, count};
use crate::{Code, Severity};

/// A lost link as seen from an end that is still there.
struct Loss<'a> {
    link: Link<'a>,
    /// That end, then and now.
    then: PortId,
    now: PortId,
    far: PortId,
    /// When the history first saw the link down.
    since: Option<SystemTime>,
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let Some(past) = context.baseline.past() else { return Vec::new() };
    let snapshot = context.snapshot;
    let islands = islands(context, past);
    let (mut drafts, mut by_island) = (Vec::new(), BTreeMap::<NodeId, Vec<Loss<'_>>>::new());
    for link in context.baseline.lost_links() {
        let [a, b] = link.ends();
        let Some((then, far)) =
            [(a, b), (b, a)].into_iter().find(|(end, _)| !islands.contains_key(&end.node))
        else {
            continue;
        };
        let now = context.baseline.nodes_now(then.node)[0].port(then.number);
        let port = &snapshot[now];
        // Behind a port that is silent or faces silence, the link may well be there.
        if !context.scope.contains(now) || port.peer_unread.is_some() || port.unread.is_some() {
            continue;
        }
        let lost_since = context.memory.and_then(|memory| memory.lost_since.as_ref());
        let since = lost_since.and_then(|times| times.get(&past.key_of(then)).copied());
        if lost_since.is_some() && since.is_none() {
            continue;
        }
        let loss = Loss { link, then, now, far, since };
        match islands.get(&far.node).filter(|_| port.peer().is_none()) {
            Some(&island) => by_island.entry(island).or_default().push(loss),
            None => drafts.push(dated(context, one_link(context, past, &loss), &[loss])),
        }
    }
    let mut members = HashMap::<NodeId, BTreeSet<NodeId>>::new();
    islands.iter().for_each(|(&node, &island)| _ = members.entry(island).or_default().insert(node));
    let cabled = snapshot.nodes().filter(|(_, node)| node.ports().iter().any(Port::is_cabled));
    let hosts_that_are_on: HashSet<_> =
        cabled.take_while(|_| !by_island.is_empty()).filter_map(|(_, node)| node.host()).collect();
    for (island, losses) in by_island {
        let is_a_whole_host = members[&island].iter().all(|&node| {
            past[node].kind == NodeKind::Adapter
                && past[node].host().is_none_or(|host| !hosts_that_are_on.contains(host))
        });
        if is_a_whole_host && let Some(draft) = host_that_is_off(context, past, &losses) {
            drafts.push(draft);
            continue;
        }
        let draft = match &losses[..] {
            [loss] if members[&island].len() == 1 => one_link(context, past, loss),
            _ => {
                let links: Vec<_> = losses.iter().map(|loss| [loss.then, loss.far]).collect();
                let disabled = losses.iter().filter(|loss| snapshot[loss.now].is_disabled());
                departure(past, &members[&island], &links)
                    .evidence(disabled.map(|loss| context.describe_down_port(loss.now)))
            }
        };
        drafts.push(dated(context, draft, &losses));
    }
    if drafts.is_empty() && past.nodes().len() == islands.len() && past.links().next().is_some() {
        let message =
            format!("none of the {} of the earlier snapshot is here", count(islands.len(), "node"));
        drafts.push(
            Draft::new(About::whole_subnet(), Code::LinkLost, Severity::Error, message)
                .action("Check that the file and the local port belong to the same fabric."),
        );
    }
    drafts
}

/// Adds what the history knows: since when the links are down, and how to retire them.
fn dated(context: &Context<'_>, mut draft: Draft, losses: &[Loss<'_>]) -> Draft {
    let Some(since) = losses.iter().filter_map(|loss| loss.since).min() else { return draft };
    let target = match (losses, context.baseline.past()) {
        ([_, _, ..], Some(past)) => {
            let mut far = losses.iter().map(|loss| &past[loss.far.node]);
            let node = far.find(|node| node.is_switch()).unwrap_or(&past[losses[0].far.node]);
            let is_plain = |host: &&str| {
                host.starts_with(|c: char| c.is_ascii_alphabetic())
                    && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            };
            node.host().filter(is_plain).map_or(node.guid.to_string(), str::to_owned)
        }
        _ => context.name(losses[0].now).target(),
    };
    draft.finding.action += &format!(" If it was removed on purpose, run ibscope forget {target}.");
    draft.evidence([format!("first seen down at {}", humantime::format_rfc3339_seconds(since))])
}

/// Hosts are switched off every day, so the history does not call that an error. If a host has only
/// one link, a dead cable looks the same, and that is a warning at first.
fn host_that_is_off(context: &Context<'_>, past: &Snapshot, losses: &[Loss<'_>]) -> Option<Draft> {
    let memory = context.memory.filter(|memory| !memory.hosts_are_named)?;
    let since = losses.iter().filter_map(|loss| loss.since).max()?;
    if losses.iter().any(|loss| context.snapshot[loss.now].is_disabled()) {
        return None;
    }
    let unit = Unit::of(past, losses[0].far.node);
    let host = unit.name(past);
    let age = context.snapshot.taken.and_then(|now| now.duration_since(since).ok());
    let age = age.unwrap_or_default();
    let lasting =
        if age.as_secs() == 0 { String::new() } else { format!(" for {}", words::span(age)) };
    let ends = |loss: &Loss<'_>| [context.name(loss.now), past.name_of(loss.far)];
    let draft = if let [loss] = losses {
        let severity = if age < memory.window { Severity::Warning } else { Severity::Notice };
        let message = format!(
            "the only link of {host} has been down{lasting}; either the host is off or its cable is dead"
        );
        Draft::on_link(ends(loss), Code::LinkLost, severity, message)
            .symptom_of([loss.now])
            .action(format!("If {host} is running, reseat or replace the cable."))
    } else {
        let message = format!(
            "all {} of {host} have been down{lasting}, so the host is probably off",
            count(losses.len(), "link")
        );
        Draft::new(unit.about(past), Code::LinkLost, Severity::Notice, message)
            .links(losses.iter().map(ends))
            .action(format!("No action is needed if {host} should be off."))
    };
    Some(dated(context, draft, losses))
}

/// The nodes that have vanished, by island.
fn islands(context: &Context<'_>, past: &Snapshot) -> HashMap<NodeId, NodeId> {
    // A fabric read through a topology file keeps the nodes that no longer answer.
    let is_absent = |&id: &NodeId| {
        let ports = context.snapshot[id].ports();
        ports.iter().all(|port| port.info.is_none())
            && ports
                .iter()
                .any(|port| matches!(port.unread, Some(ReadError::Silent | ReadError::Unreachable)))
    };
    let is_gone = |id: NodeId| context.baseline.nodes_now(id).iter().all(is_absent);
    crate::islands::islands(past, is_gone)
}

fn one_link(context: &Context<'_>, past: &Snapshot, loss: &Loss<'_>) -> Draft {
    let (port, here, far) =
        (&context.snapshot[loss.now], context.name(loss.now), past.name_of(loss.far));
    let rate = loss.link.rate().map(|rate| format!(" at {rate}")).unwrap_or_default();
    let ends = [here.clone(), far.clone()];
    let draft = match (port.peer(), disabled_end(context, loss)) {
        (Some(peer), _) => Draft::on_link(ends, Code::LinkLost, Severity::Warning, format!("the link to {far} is gone, and {here} now leads to {}", context.name(peer)))
            .evidence([format!("the node there was {} and is {}", far.node_guid, context.snapshot[peer.node].guid)])
            .action("If the cable was moved or the hardware replaced on purpose, take a new snapshot. Otherwise put the cable back."),
        (None, Some(end)) => {
            let message = format!("this link was up{rate}, and is down because {} is disabled", context.name(end));
            Draft::on_link(ends, Code::LinkLost, Severity::Error, message).action(context.advice_to_enable(end))
        }
        (None, None) => Draft::on_link(ends, Code::LinkLost, Severity::Error, format!("this link was up{rate} and is gone"))
            .evidence(port.info.as_ref().map(|info| format!("{here} is {}, {}", info.state(), info.physical_state())))
            .action(if context.baseline.nodes_now(loss.far.node).is_empty() {
                format!("Check that {} has power, then reseat or replace the cable.", far.name)
            } else {
                "Reseat or replace the cable.".to_owned()
            }),
    };
    draft.symptom_of(Some(Cable::on(context.snapshot, loss.now).key()))
}

fn disabled_end(context: &Context<'_>, loss: &Loss<'_>) -> Option<PortId> {
    let far =
        context.baseline.nodes_now(loss.far.node).iter().map(|node| node.port(loss.far.number));
    std::iter::once(loss.now).chain(far).find(|&end| context.snapshot[end].is_disabled())
}

/// The finding for `nodes` that left the fabric together. Each of `links` has the end that is still
/// in the fabric first.
pub(super) fn departure(
    snapshot: &Snapshot,
    nodes: &BTreeSet<NodeId>,
    links: &[[PortId; 2]],
) -> Draft {
    let (switches, mut adapters): (Vec<NodeId>, Vec<NodeId>) =
        nodes.iter().partition(|&&id| snapshot[id].is_switch());
    adapters.retain(|&id| !snapshot[id].is_aggregation_node());
    let planes = Planes::of(snapshot);
    let names = |ids: &[NodeId], shown| {
        // Where the planes are joined, a switch's other chips have no ports, and go with the first.
        let others = ids.iter().flat_map(|&id| planes.chips(id));
        let others = others.filter(|&&chip| snapshot[chip].ports().is_empty());
        let nodes = ids.iter().chain(others).map(|&id| (id, ())).collect();
        let names = planes.group_nodes(snapshot, nodes).into_iter().map(|(_, name, ())| name);
        some_of(&names.collect::<Vec<_>>(), shown)
    };
    let cables = links.iter().filter_map(|ends| Some((snapshot.link(ends[0])?, ())));
    let cables = planes.group(snapshot, cables).len();
    let subject = names(if switches.is_empty() { &adapters } else { &switches }, 5);
    let mut message = format!("{subject} left the fabric, and {} went down", count(cables, "link"));
    let mut evidence = None;
    if !switches.is_empty() && !adapters.is_empty() {
        message += &format!("; this cut off {}", count(adapters.len(), "adapter"));
        evidence = Some(format!("cut off: {}", names(&adapters, 10)));
    }
    let device = if switches.is_empty() { "host" } else { "switch" };
    Draft::new(about_nodes(snapshot, nodes), Code::LinkLost, Severity::Error, message)
        .links(links.iter().map(|ends| ends.map(|end| snapshot.name_of(end))))
        .evidence(evidence)
        .action(format!(
            "Check that the {device} has power and has booted, before you touch any cable."
        ))
        .weight(nodes.len() as f64)
}
