//! Which links are lost, recabled, new or back.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use ibscope_fabric::{Baseline, Link, Node, NodeId, PortId, PortKey, Snapshot};

use super::Comparison;
use super::link_events::{self, LinkEvent};
use crate::state::State;
use crate::time::Time;

/// How the links of a snapshot differ from the known links.
#[derive(Default)]
pub(super) struct LinkChanges {
    /// The first end of each link that was not known.
    pub(super) added: HashSet<PortId>,
    /// The first end of each lost link that is back, and when it was first seen to be down.
    pub(super) returned: HashMap<PortId, Time>,
    /// The known nodes that are absent, and that may only be silent or behind a silent node.
    pub(super) hidden: HashSet<NodeId>,
}

/// What became of a known link that is not in the snapshot.
enum Fate {
    /// This end of it has another link now.
    Recabled(PortId),
    /// An end of it is down.
    Down,
    /// An end is there, but it or its peer does not answer.
    Unknown,
    /// Neither of its nodes is there.
    OutOfSight,
}

fn keys(snapshot: &Snapshot, link: Link<'_>) -> [PortKey; 2] {
    let [a, b] = link.ends().map(|end| snapshot.key_of(end));
    [a.min(b), a.max(b)]
}

fn fate(baseline: &Baseline<'_>, now: &Snapshot, link: Link<'_>) -> Fate {
    let ends_now = link
        .ends()
        .into_iter()
        .flat_map(|end| baseline.nodes_now(end.node).iter().map(move |node| node.port(end.number)));
    let ends_now: Vec<_> = ends_now.collect();
    // A topology file has no port states, and lists only the ports that have a link.
    let is_down = |&end: &PortId| {
        let is_from_topology_file = now.taken.is_none() && now[end.node].is_switch();
        (now[end].is_down() || is_from_topology_file) && !now[end].is_cabled()
    };
    match ends_now.iter().find(|&&end| now[end].peer().is_some()) {
        Some(&end) => Fate::Recabled(end),
        None if ends_now.iter().any(is_down) => Fate::Down,
        None if ends_now.is_empty() => Fate::OutOfSight,
        None => Fate::Unknown,
    }
}

/// What a cable connects, whichever ports it uses. A host's adapter may be on any switch, and may
/// be replaced by another adapter of the same name.
fn purpose(link: Link<'_>) -> Vec<String> {
    let identity = |node: &Node| node.host().map_or(node.guid.to_string(), |_| node.name());
    let mut nodes = link.nodes().map(identity).to_vec();
    if link.nodes()[0].is_switch() && !link.joins_switches() {
        nodes[0] = link.ends()[1].number.to_string();
    }
    nodes.sort();
    nodes
}

/// Updates the known links and the lost links, and adds the events.
pub(super) fn compare(comparison: &mut Comparison, state: &State, now: &Snapshot) -> LinkChanges {
    let known = &*state.known;
    let baseline = Baseline::new(now, Some(known));
    let rates: HashMap<_, _> = known.links().map(|link| (keys(known, link), link.rate())).collect();
    let mut changes = LinkChanges::default();
    let mut events = Vec::new();
    let mut lost = Vec::new();
    let mut moves = Vec::new();
    let mut new_links = HashMap::<Vec<String>, Vec<Link<'_>>>::default();
    for link in now.links() {
        let ends = keys(now, link);
        let Some(&old_rate) = rates.get(&ends) else {
            changes.added.insert(link.ends()[0]);
            new_links.entry(purpose(link)).or_default().push(link);
            continue;
        };
        if let Some(&since) = state.notes.lost.get(&ends[0]) {
            changes.returned.insert(link.ends()[0], since);
            events.push((link, LinkEvent::Back));
        }
        if let Some(old) = old_rate.filter(|&old| link.rate().is_some_and(|new| old != new)) {
            events.push((link, LinkEvent::RateWas(old)));
        }
    }

    let mut moved = HashSet::default();
    let mut kept = Vec::new();
    let mut silent_ends = Vec::new();
    let mut out_of_sight = Vec::new();
    comparison.next.notes.lost.clear();
    for link in baseline.lost_links() {
        let fate = fate(&baseline, now, link);
        let successor = match fate {
            Fate::Recabled(end) => now.link(end),
            _ => new_links.get(&purpose(link)).into_iter().flatten().copied().find(|new| {
                !moved.contains(&new.ends()[0]) && !takes_a_known_port(&baseline, known, *new)
            }),
        };
        if let Some(successor) = successor {
            moved.insert(successor.ends()[0]);
            moves.push([link, successor]);
            continue;
        }
        let mut since = state.notes.lost.get(&known.key_of(link.ends()[0])).copied();
        if since.is_none() && matches!(fate, Fate::Down) && !comparison.is_outdated {
            since = Some(comparison.now());
            lost.push((link, LinkEvent::Down));
        }
        match fate {
            Fate::OutOfSight => out_of_sight.push((link, since)),
            // Discovery never sees an adapter's plane that is down, so that hides nothing.
            Fate::Unknown if known.planes_of(link.ends()[1]).count() > 1 => {
                let switch_end = link.ends()[0];
                let is_there = !baseline.nodes_now(switch_end.node).is_empty();
                silent_ends.extend(link.ends().into_iter().filter(|_| is_there && since.is_none()));
            }
            Fate::Unknown if since.is_none() => silent_ends.extend(link.ends()),
            _ => {}
        }
        if !matches!(fate, Fate::OutOfSight) {
            kept.push((link, since));
        }
    }
    link_events::add(comparison, now, std::mem::take(&mut events));
    link_events::add_moves(comparison, known, now, moves);
    link_events::add(comparison, known, lost);
    for link in now.links().filter(|link| changes.added.contains(&link.ends()[0])) {
        if !moved.contains(&link.ends()[0]) {
            events.push((link, LinkEvent::New));
        }
        for end in link.ends() {
            comparison.next.notes.retired.remove(&now.key_of(end));
        }
    }
    link_events::add(comparison, now, events);

    // A link that is out of sight stays known only while a kept link leads to it.
    let is_absent = |node| baseline.nodes_now(node).is_empty();
    let behind_kept = behind(known, kept.iter().flat_map(|(link, _)| link.ends()), is_absent);
    kept.extend(
        out_of_sight.into_iter().filter(|(it, _)| behind_kept.contains(&it.ends()[0].node)),
    );
    changes.hidden = behind(known, silent_ends.into_iter(), is_absent);
    for (link, since) in &kept {
        let ends = keys(known, *link).into_iter();
        comparison.next.notes.lost.extend(ends.filter_map(|end| Some((end, (*since)?))));
    }
    if kept.len() == baseline.lost_links().count() && baseline.past_is_up_to_date() {
        return changes;
    }
    let mut next = baseline.topology_with(kept.into_iter().map(|(link, _)| link));
    next.origin = None;
    if next != *known {
        comparison.next.known = Arc::new(next);
    }
    changes
}

/// Whether `link` is in the port of another known link. It is then that link's successor.
fn takes_a_known_port(baseline: &Baseline<'_>, known: &Snapshot, link: Link<'_>) -> bool {
    let mut ends = link.ends().into_iter().filter_map(|end| baseline.port_then(end));
    ends.any(|then| known[then].peer().is_some())
}

/// The absent nodes of `ports`, and all absent nodes that they are cabled to.
pub(crate) fn behind(
    known: &Snapshot,
    ports: impl Iterator<Item = PortId>,
    is_absent: impl Fn(NodeId) -> bool,
) -> HashSet<NodeId> {
    let mut found = HashSet::default();
    let mut frontier: Vec<_> = ports.map(|port| port.node).collect();
    while let Some(node) = frontier.pop() {
        if is_absent(node) && found.insert(node) {
            frontier.extend(known[node].ports().iter().filter_map(|port| Some(port.peer()?.node)));
        }
    }
    found
}
