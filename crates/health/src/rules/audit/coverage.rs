//! What the audit could not check.

use std::collections::BTreeMap;

use ibscope_fabric::settings::violations;
use ibscope_fabric::{Node, Port, ReadError, Snapshot};
use ibscope_wire::smp::PortState;

use crate::Unchecked;
use crate::context::Context;
use crate::words::count;

const SAVE_IT: &str = "check the live fabric, or a file from ibscope snapshot --audit";

pub(crate) fn unchecked(context: &Context<'_>) -> Vec<Unchecked> {
    if !context.audit {
        return Vec::new();
    }
    let snapshot = context.snapshot;
    let ports = || snapshot.ports();
    // A switch counts once, however many of its chips lack something.
    let switches_that = |lack: fn(&Node) -> bool| {
        let chips = snapshot.nodes().filter(|(_, node)| node.is_switch() && lack(node));
        BTreeMap::from_iter(chips.map(|(id, node)| (context.planes.first_chip(id), node)))
            .into_values()
    };

    let without_keys = ports().filter(|&(id, port)| {
        port.partitions.is_none() && (snapshot.is_end_port(id) || snapshot.enforces_partitions(id))
    });
    let active = snapshot.links().filter(|link| {
        link.state().is_none_or(|it| it == PortState::Active) && !link.is_internal()
    });
    let without_lanes = active.flat_map(|link| link.ports()).filter_map(|port| {
        let error = port.settings.as_ref().and_then(|it| it.lanes_unread);
        let was_asked = port.settings.is_some() && snapshot.ipoib_groups.is_some();
        (error.is_some() || !was_asked).then_some(error)
    });
    let without_info = ports().filter(|(_, port)| port.is_cabled() && port.info.is_none());
    let without_multicast =
        switches_that(|node| node.settings.as_ref().is_none_or(|it| it.multicast.is_none()));
    let without_adaptive = switches_that(|node| node.adaptive_sls().is_none());

    let mut list = Vec::new();
    list.extend(gap(
        "the P_Key tables",
        "port",
        without_keys.map(|(_, port)| port.settings.as_ref()?.partitions_unread),
    ));
    list.extend(gap("the virtual lanes", "port", without_lanes));
    list.extend(gap("the settings", "port", without_info.map(|(_, port)| port.unread)));
    list.extend(gap(
        "the multicast tables",
        "switch",
        without_multicast.map(|node| node.settings.as_ref()?.multicast_unread),
    ));
    let adaptive: Vec<_> =
        without_adaptive.map(|node| node.settings.as_ref()?.adaptive_unread).collect();
    if !adaptive.is_empty() {
        let what = format!("the adaptive routing of {}", count(adaptive.len(), "switch"));
        list.push(match adaptive.into_iter().flatten().next() {
            Some(why) => Unchecked::gap(what, why, None),
            None => Unchecked::on_request(what, "this needs NVIDIA's vendor MADs"),
        });
    }
    list.extend(groups(snapshot));
    let undecided = ports()
        .filter(|(id, port)| is_undecided(port, context.baseline.port_then(*id).is_some()))
        .count();
    if undecided > 0 {
        let what = format!("whether the key violations of {} are rising", count(undecided, "port"));
        list.push(Unchecked::gap(what, "the count is full, or was read only once", None));
    }
    if snapshot.managers.is_none() {
        list.push(Unchecked::gap(
            "the subnet managers".into(),
            "they were not looked for",
            Some("check the live fabric without --topology"),
        ));
    }
    list
}

/// `errors` has an entry for each port or switch, which is `None` if that one was never asked.
fn gap(
    what: &str,
    noun: &str,
    errors: impl Iterator<Item = Option<ReadError>>,
) -> Option<Unchecked> {
    let errors: Vec<_> = errors.collect();
    let what = format!("{what} of {}", count(errors.len(), noun));
    match errors.iter().flatten().next() {
        Some(why) => Some(Unchecked::gap(what, why, None)),
        None => {
            (!errors.is_empty()).then(|| Unchecked::gap(what, "not in the source", Some(SAVE_IT)))
        }
    }
}

fn is_undecided(port: &Port, has_past: bool) -> bool {
    let counts = port.info.as_ref().map(violations).unwrap_or_default();
    let was_read_twice =
        has_past || port.settings.as_ref().is_some_and(|it| it.violations.is_some());
    counts.contains(&u16::MAX) || counts != [0; 3] && !was_read_twice
}

fn groups(snapshot: &Snapshot) -> Vec<Unchecked> {
    let Some(groups) = &snapshot.ipoib_groups else {
        return vec![Unchecked::gap("the IPoIB groups".into(), "not in the source", Some(SAVE_IT))];
    };
    let failed = groups.iter().filter_map(|group| group.unread.map(Some));
    let mut list = Vec::from_iter(gap("the IPoIB groups", "partition", failed));
    // The SA shows a port only the groups of that port's own partitions.
    let own = snapshot
        .origin
        .and_then(|origin| snapshot[snapshot.agent_port(origin)].partitions.as_deref());
    let hidden = groups.iter().filter(|group| {
        group.unread.is_none()
            && group.sl.is_none()
            && own.is_some_and(|own| own.iter().all(|it| it.pkey != group.pkey))
    });
    if let hidden @ 1.. = hidden.count() {
        let what = format!("the IPoIB groups of {}", count(hidden, "partition"));
        list.push(Unchecked::gap(
            what,
            "the SA shows them only to members",
            Some("run the audit on a member"),
        ));
    }
    list
}
