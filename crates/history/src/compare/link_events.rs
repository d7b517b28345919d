//! The events of links. What happens to several planes of a cable is one event.

use foldhash::HashMap;
use ibscope_fabric::{Link, Planes, Snapshot, count};
use ibscope_wire::Rate;

use super::Comparison;
use crate::event::EventKind;

/// What happened to one link or plane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum LinkEvent {
    New,
    Down,
    Back,
    RateWas(Rate),
    /// It went down and came back this often between two runs.
    Flapped(u64),
}

/// Adds the `events`, whose links are in `snapshot`.
pub(super) fn add<'a>(
    comparison: &mut Comparison,
    snapshot: &'a Snapshot,
    mut events: Vec<(Link<'a>, LinkEvent)>,
) {
    // The first run has no events, and a large fabric has many links to name.
    if events.is_empty() || comparison.period.after.is_none() {
        return;
    }
    events.retain(|(link, _)| !link.is_internal());
    for (link, event) in Planes::of(snapshot).group(snapshot, events) {
        let share = link.share();
        let rate = link.rate_words();
        let at_rate = rate.as_ref().map(|rate| format!(", at {rate}")).unwrap_or_default();
        let mut add = |kind, message: String, count| {
            let mut event = comparison.period.event(kind, link.names(), message);
            event.count = count;
            comparison.add(event);
        };
        match event {
            LinkEvent::New => {
                add(EventKind::LinkUp, format!("the link is new{share}{at_rate}"), Some(1));
            }
            LinkEvent::Down => {
                add(EventKind::LinkDown, format!("the link went down{share}"), Some(1))
            }
            LinkEvent::Back => {
                add(EventKind::LinkUp, format!("the link is up again{share}{at_rate}"), Some(1));
            }
            LinkEvent::RateWas(old) => {
                let (old, new) = (link.rate_with(old), rate.unwrap_or_default());
                add(
                    EventKind::RateChanged,
                    format!("the rate was {old} and is {new}{share}"),
                    None,
                );
            }
            LinkEvent::Flapped(downs) => {
                let times =
                    if downs == 1 { String::new() } else { format!(" {}", count(downs, "time")) };
                add(EventKind::LinkDown, format!("the link went down{times}{share}"), Some(downs));
                add(EventKind::LinkUp, format!("the link came back{times}{share}"), Some(downs));
            }
        }
    }
}

/// Each of `moves` is a link of `known`, and the link of `now` that has taken its place.
pub(super) fn add_moves<'a>(
    comparison: &mut Comparison,
    known: &'a Snapshot,
    now: &'a Snapshot,
    mut moves: Vec<[Link<'a>; 2]>,
) {
    moves.retain(|[old, _]| !old.is_internal());
    if moves.is_empty() {
        return;
    }
    let planes = Planes::of(now);
    let successors: HashMap<_, _> = moves.iter().map(|&[old, new]| (old.ends(), new)).collect();
    let moves = moves.iter().map(|&[old, new]| (old, planes.link(now, new).ends()));
    for (old, _) in Planes::of(known).group(known, moves) {
        let new = successors[&old.first().ends()];
        let [a, b] =
            if old.planes().len() > 1 { planes.link(now, new).names() } else { new.names() };
        let [old_a, old_b] = old.names();
        let message = format!("the link was {old_a} <-> {old_b} and is {a} <-> {b}{}", old.share());
        let mut ports = vec![a, b];
        for end in [old_a, old_b] {
            if ports.iter().all(|port| port.target() != end.target()) {
                ports.push(end);
            }
        }
        comparison.add(comparison.period.event(EventKind::LinkMoved, ports, message));
    }
}
