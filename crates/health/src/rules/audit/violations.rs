//! `key-violations`: a port drops packets that have the wrong key.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::PortId;
use ibscope_fabric::settings::violations;

use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity};

/// Each key, in the order of [`violations`], and what to do about it.
const KEYS: [(&str, &str); 3] = [
    ("M_Key", "Find the tool or subnet manager that uses a wrong M_Key."),
    (
        "P_Key",
        "Find the sender that uses a partition that this port is not in; ibscope partitions lists the members.",
    ),
    ("Q_Key", "Find the application that sends datagrams with a wrong Q_Key."),
];

/// A key's place in [`KEYS`], and how its count rose.
type Rise = (usize, String);

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let mut ports = BTreeMap::<PortId, Vec<(PortId, Vec<Rise>)>>::new();
    for (id, _) in snapshot.ports() {
        let Some(rises) = rises(context, id) else { continue };
        let is_ordinary =
            snapshot.link(id).is_some_and(|it| !context.planes.is_plane(snapshot, it));
        let whole = if is_ordinary { id } else { context.planes.aggregated_port(snapshot, id) };
        ports.entry(whole).or_default().push((id, rises));
    }
    ports.iter().map(|(&port, planes)| draft(context, port, planes)).collect()
}

fn rises(context: &Context<'_>, id: PortId) -> Option<Vec<Rise>> {
    let port = &context.snapshot[id];
    let readings = port.settings.as_ref().and_then(|settings| settings.violations);
    let now = readings.map_or(violations(port.info.as_ref()?), |[_, second]| second);
    let past = context.baseline.past().zip(context.baseline.port_then(id));
    let past = past.and_then(|(past, then)| past[then].info.as_ref()).map(violations);
    let starts =
        [(readings.map(|[first, _]| first), "in one second"), (past, "since the earlier snapshot")];

    let rises = (0..KEYS.len()).filter_map(|key| {
        let (before, when) = starts.iter().find_map(|&(start, when)| {
            start.map(|start| (start[key], when)).filter(|&(before, _)| before < now[key])
        })?;
        Some((key, format!("{} violations rose from {before} to {} {when}", KEYS[key].0, now[key])))
    });
    Some(rises.collect::<Vec<_>>()).filter(|rises| !rises.is_empty())
}

fn draft(context: &Context<'_>, port: PortId, planes: &[(PortId, Vec<Rise>)]) -> Draft {
    let keys: BTreeSet<_> = planes.iter().flat_map(|(_, rises)| rises).map(|rise| rise.0).collect();
    let (names, actions): (Vec<_>, Vec<_>) = keys.into_iter().map(|key| KEYS[key]).unzip();
    let lines = planes.iter().flat_map(|(plane, rises)| {
        let place = (planes.len() > 1).then(|| format!("on {}, ", context.name(*plane)));
        rises.iter().map(move |(_, rise)| format!("{}{rise}", place.as_deref().unwrap_or_default()))
    });
    let message = format!("the port drops packets that have a wrong {}", names.join(" or "));
    Draft::new(About::port(&context.name(port)), Code::KeyViolations, Severity::Warning, message)
        .ports(planes.iter().map(|&(plane, _)| context.name(plane)))
        .evidence(lines)
        .action(format!(
            "{} The subnet manager's log names the sender, if the port sends traps.",
            actions.join(" ")
        ))
}
