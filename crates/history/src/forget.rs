//! Retiring links that were removed on purpose.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use ibscope_fabric::{Link, NodeId, Planes, PortId, PortName, Snapshot, Target};
use ibscope_health::{Repair, RepairState};

use crate::compare::links::behind;
use crate::error::{Error, Result};
use crate::event::{EventKind, Period};
use crate::host;
use crate::query::{resolve, unknown};
use crate::state::State;
use crate::store::{Store, events, subnet};

/// What [`forget`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forgotten {
    /// The lost links that are no longer expected, each by its ends.
    pub retired: Vec<Vec<PortName>>,
    /// The links that are up, and whose counts so far no longer matter.
    pub set_aside: Vec<Vec<PortName>>,
}

/// Retires the lost links of `target` in the history in `folder`. If `target` has no lost link,
/// sets the counts of its links aside.
pub fn forget(folder: &Path, target: &Target) -> Result<Forgotten> {
    let mut store = Store::open_existing(folder)?;
    let db = store.write()?;
    let found = resolve(&db, target, None)?;
    let mut forgotten = Forgotten::default();
    host::forget(&db, target, &mut forgotten)?;
    if found.is_empty() && forgotten.retired.is_empty() && forgotten.set_aside.is_empty() {
        return Err(unknown(target));
    }
    if found.len() > 1 && found.iter().any(|(_, known, _)| target.host_adapters(known).is_empty()) {
        let why = format!("{target} is in {} subnets; name it by its GUID", found.len());
        return Err(Error::Invalid(why));
    }
    let mut subnets = Vec::new();
    for (subject, known, selections) in found {
        let mut ports: Vec<_> = selections.iter().flat_map(|it| it.ports(&known)).collect();
        // One plane of an adapter stands for its cable.
        let planes: Vec<_> = ports.iter().flat_map(|&port| known.planes_of(port)).collect();
        ports.extend(planes);
        ports.sort_unstable();
        ports.dedup();
        subnets.push((subnet::load(&db, &subject)?, subject, ports));
    }
    let has_lost_links = subnets.iter().any(|(state, _, ports)| {
        ports.iter().filter_map(|&port| state.known.link(port)).any(|link| is_absent(state, link))
    });

    for (stored, mut subject, ports) in subnets {
        let mut state = stored.clone();
        let links = ports.iter().filter_map(|&port| stored.known.link(port));
        let links: Vec<_> =
            links.filter(|&link| is_absent(&stored, link) == has_lost_links).collect();
        let (list, message) = if has_lost_links {
            retire(&mut state, &stored.known, &links);
            (&mut forgotten.retired, "the link was retired, and is no longer expected")
        } else {
            let ends = links.iter().flat_map(|link| link.ends());
            ends.for_each(|end| state.set_aside(stored.known.key_of(end)));
            (&mut forgotten.set_aside, "the link's counts so far were set aside")
        };
        // The history's clock is that of its runs, which a simulator or a file may set.
        let period = Period::at(subject.last_run);
        let cables = links.iter().filter(|link| !link.is_internal()).map(|&link| (link, ()));
        let cables = Planes::of(&stored.known).group(&stored.known, cables).into_iter();
        let new: Vec<_> = cables
            .map(|(link, ())| {
                period.event(EventKind::Forgotten, link.names(), message.to_owned() + &link.share())
            })
            .collect();
        events::add(&db, &subject, &new)?;
        list.extend(new.into_iter().map(|event| event.ports));
        subnet::save(&db, &mut subject, &stored, &state)?;
    }
    if forgotten.retired.is_empty() && forgotten.set_aside.is_empty() {
        return Err(Error::Invalid(format!("the history knows no link at {target}")));
    }
    db.commit()?;
    Ok(forgotten)
}

/// The links that were disabled. No run may have seen them down yet.
fn out_of_service(state: &State) -> impl Iterator<Item = &Repair> {
    state.repairs.iter().filter(|repair| repair.state == RepairState::OutOfService)
}

/// Whether the link is lost or out of service, or belongs to a node that has left.
fn is_absent(state: &State, link: Link<'_>) -> bool {
    state.notes.lost.contains_key(&state.known.key_of(link.ends()[0]))
        || link.nodes().iter().any(|node| state.notes.gone.contains(&node.guid))
        || out_of_service(state)
            .any(|repair| link.ends().iter().any(|&end| repair.has_port(state.known.key_of(end))))
}

/// Removes `links`, and the nodes that only they led to.
fn retire(state: &mut State, known: &Snapshot, links: &[Link<'_>]) {
    let retired: HashSet<PortId> = links.iter().map(|link| link.ends()[0]).collect();
    let mut remaining = known.clone();
    retired.iter().for_each(|&port| remaining.disconnect(port));
    // An adapter whose only link was disabled has left, even if no run has seen that yet.
    let far_ends: HashSet<_> =
        out_of_service(state).filter_map(|it| Some(it.peer.as_ref()?.node_guid)).collect();
    let is_gone = |node: NodeId| {
        let node = &remaining[node];
        state.notes.gone.contains(&node.guid)
            || (far_ends.contains(&node.guid)
                && !node.is_switch()
                && node.ports().iter().all(|port| port.peer().is_none()))
    };
    let leading_in =
        remaining.links().filter(|link| !link.ends().iter().all(|end| is_gone(end.node)));
    let expected = behind(&remaining, leading_in.flat_map(Link::ends), is_gone);

    let mut next = Snapshot::default();
    let stays = |id| !is_gone(id) || expected.contains(&id);
    let places: Vec<_> =
        remaining.nodes().map(|(id, node)| stays(id).then(|| next.add(node.clone()))).collect();
    for link in known.links() {
        let [a, b] = link.ends().map(|end| Some(places[end.node.index()]?.port(end.number)));
        match a.zip(b).filter(|_| !retired.contains(&link.ends()[0])) {
            Some((a, b)) => next.connect(a, b),
            None => {
                for end in link.ends() {
                    let host = known[end.node].host().map(str::to_owned);
                    state.notes.lost.remove(&known.key_of(end));
                    state.notes.retired.insert(known.key_of(end), host);
                }
            }
        }
    }
    state.repairs.retain(|repair| !state.notes.retired.contains_key(&repair.key()));
    state.known = Arc::new(next);
}
