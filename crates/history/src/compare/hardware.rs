//! Changes of the subnet manager, of firmware and of cables.

use foldhash::HashMap;
use ibscope_fabric::{Planes, PortName, Snapshot, printable};
use ibscope_wire::smp::SmState;

use super::Comparison;
use super::nodes::ports_of;
use crate::event::EventKind;

pub(super) fn compare_managers(comparison: &mut Comparison, now: &Snapshot) {
    let Some(managers) = &now.managers else { return };
    let masters = managers.iter().filter(|manager| {
        manager.info.as_ref().is_some_and(|info| info.state() == SmState::Master)
    });
    let mut masters: Vec<_> = masters.map(|manager| now.name_of(manager.port)).collect();
    masters.sort();
    // If a part of the fabric is silent, the master may well be there.
    let is_partly_silent =
        || now.ports().any(|(_, port)| port.peer_unread.or(port.unread).is_some());
    if masters.is_empty() && is_partly_silent() {
        return;
    }
    let Some(before) = comparison.next.notes.masters.replace(masters.clone()) else { return };
    if !before.iter().map(PortName::target).eq(masters.iter().map(PortName::target)) {
        let list = |ports: &[PortName]| {
            let names: Vec<_> = ports.iter().map(ToString::to_string).collect();
            if names.is_empty() { "none".to_owned() } else { names.join(" and ") }
        };
        let message =
            format!("the master subnet manager was {} and is {}", list(&before), list(&masters));
        let ports = masters.into_iter().chain(before);
        comparison.add(comparison.period.event(EventKind::ManagerChanged, ports, message));
    }
}

pub(super) fn compare_firmware(comparison: &mut Comparison, now: &Snapshot) {
    // Of several nodes that share a GUID, the last one counts in every run.
    let versions = now.nodes().filter_map(|(id, node)| {
        Some((node.guid, (id, node.firmware.as_ref()?.version()?.to_string())))
    });
    let mut versions: Vec<_> = versions.collect::<HashMap<_, _>>().into_values().collect();
    versions.sort_unstable();
    let changes = versions.into_iter().filter_map(|(id, version)| {
        let before = comparison.next.notes.firmware.insert(now[id].guid, version.clone())?;
        (before != version).then_some((id, (before, version)))
    });
    for (id, name, (before, version)) in Planes::of(now).group_nodes(now, changes.collect()) {
        let message = format!("the firmware of {name} was {before} and is {version}");
        let kind = EventKind::FirmwareChanged;
        comparison.add(comparison.period.event(kind, ports_of(now, id), message));
    }
}

pub(super) fn compare_serials(comparison: &mut Comparison, now: &Snapshot) {
    let planes = Planes::of(now);
    let whole = |port| planes.aggregated_port(now, port);
    let mut last_change = HashMap::default();
    for (id, port) in now.ports() {
        // A node that shares its GUID has no readings, and its serials would change in every run.
        let key = now.key_of(id);
        let serial = port.module().and_then(|module| module.serial());
        let Some(serial) = serial.filter(|_| comparison.next.latest.contains_key(&key)) else {
            continue;
        };
        let serial = printable(&serial).into_owned();
        let before = comparison.next.notes.serials.insert(key, serial.clone());
        let Some(before) = before.filter(|before| *before != serial) else { continue };
        let ends: Vec<_> = std::iter::once(id).chain(port.peer()).collect();
        // The counts since the last run may be the new cable's, unless it was only just plugged in.
        let is_just_plugged_in = comparison.came_up.contains(&id);
        for &end in ends.iter().filter(|_| is_just_plugged_in) {
            comparison.next.set_aside(now.key_of(end));
        }
        let change = format!("was {before} and is {serial}");
        // Both ends of a cable have the same serial, unless each has its own transceiver.
        // The planes of a port share one module.
        if ends.iter().all(|&end| last_change.get(&whole(end)) != Some(&change)) {
            let message = format!("the serial number in {} {change}", now.whole_name_of(whole(id)));
            let ports = ends.into_iter().map(|end| now.whole_name_of(whole(end)));
            let mut event = comparison.period.event(EventKind::SerialChanged, ports, message);
            // Modules are not read in every run, so the change may be older than the run before.
            event.after = event.after.filter(|_| is_just_plugged_in);
            comparison.add(event);
        }
        last_change.insert(whole(id), change);
    }
}
