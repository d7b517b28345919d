//! What `disable` and `enable` are about to do, and what they did.

use std::io::{self, Write};

use ibscope_core::repair::{ChosenPlane, ChosenPort, Disabling, Enabled};
use ibscope_health::twin_warning;
use ibscope_jobs::Job;
use ibscope_wire::smp::PortState;
use serde_json::json;

use crate::impact::Listing;
use crate::json::{self, JsonStyle};

const NOT_RECORDED: &str = "Nothing was recorded, because there is no history.";

/// Writes the impact, and which port would be disabled. `jobs` are the running jobs, or why they are
/// unknown.
pub fn before_disabling(
    mut out: impl Write,
    disabling: &Disabling,
    jobs: Result<&[Job], String>,
) -> io::Result<()> {
    let Disabling { collection, port, outage, impact, .. } = disabling;
    let snapshot = &collection.snapshot;
    if port.is_disabled {
        return writeln!(out, "{} is already disabled, so only the reason is recorded.", port.name);
    }
    Listing { snapshot, outage, impact, jobs }.text(&mut out)?;
    writeln!(out)?;
    if let Some(warning) = twin_warning(snapshot, &Vec::from_iter(outage.ports().iter().copied())) {
        writeln!(out, "{warning} Disabling the port does not affect that link.")?;
    }
    the_port(out, "disable", port)
}

/// Writes which port would be enabled, and why it is out of service.
pub fn before_enabling(mut out: impl Write, port: &ChosenPort) -> io::Result<()> {
    if let Some(repair) = &port.repair {
        let time = humantime::format_rfc3339_seconds(repair.disabled);
        writeln!(out, "{} disabled {} at {time}: {}", repair.user, repair.port, repair.reason)?;
    }
    if !port.has_disabled_plane() {
        return writeln!(out, "{} is not disabled, so nothing is sent to change it.", port.name);
    }
    if port.repair.is_none() {
        writeln!(out, "There is no record of who disabled {}, or why.", port.name)?;
    }
    the_port(out, "enable", port)
}

fn the_port(mut out: impl Write, verb: &str, port: &ChosenPort) -> io::Result<()> {
    let ChosenPort { name, planes, .. } = port;
    if let [ChosenPlane { way, .. }] = &planes[..] {
        let (guid, route) = (way.guid, &way.route);
        return writeln!(out, "The port to {verb} is {name}, on switch {guid}, by route {route}.");
    }
    writeln!(out, "The port to {verb} is {name}, with its {} planes:", planes.len())?;
    planes.iter().try_for_each(|ChosenPlane { name, way, is_disabled, .. }| {
        let state = if *is_disabled { ", is disabled" } else { "" };
        writeln!(out, "  {name}, on chip {}, by route {}{state}", way.guid, way.route)
    })
}

/// Writes that `port` is disabled, and how to return it.
pub fn disabled(mut out: impl Write, port: &ChosenPort, is_recorded: bool) -> io::Result<()> {
    let name = &port.name;
    writeln!(out, "{name} is disabled. To return it, run ibscope enable {}.", port.target())?;
    if is_recorded { Ok(()) } else { writeln!(out, "{NOT_RECORDED}") }
}

/// Writes whether the link came up, and at which rate.
pub fn enabled(mut out: impl Write, enabled: &Enabled) -> io::Result<()> {
    let Enabled { port, state, planes_up, .. } = enabled;
    let rate = &enabled.rate.map(|rate| match port.planes.len() {
        1 => rate.to_string(),
        planes => format!("{planes_up}x{}, in {planes_up} of its {planes} planes", rate.speed),
    });
    let link =
        port.peer.as_ref().map_or(port.name.to_string(), |it| format!("{} <-> {it}", port.name));
    match rate {
        Some(rate) if *state == Some(PortState::Active) => {
            writeln!(out, "{link} is active at {rate}.")?
        }
        Some(rate) => {
            writeln!(out, "{link} is up at {rate}, but no subnet manager has activated it yet.")?
        }
        None => {
            let why =
                enabled.down_reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            writeln!(out, "{} is enabled, but its link has not come up{why}.", port.name)?;
        }
    }
    for fault in &enabled.faults {
        writeln!(out, "{} {}: {}", fault.severity, fault.code, fault.message)?;
    }
    match (&enabled.serials, rate) {
        (Some(serials), Some(_)) => writeln!(
            out,
            "The link is on probation, and checks ignore its earlier counts; {serials}.\nA later ibscope check closes the repair, or says that the fault is back."
        ),
        (Some(_), None) => {
            writeln!(out, "The link's probation starts when a check finds the link up.")
        }
        (None, _) if enabled.was_disabled => writeln!(out, "{NOT_RECORDED}"),
        (None, _) => Ok(()),
    }
}

/// Writes the result of `disable` or `enable` as JSON.
pub fn json(
    out: impl Write,
    style: JsonStyle,
    port: &ChosenPort,
    change: Change<'_>,
) -> io::Result<()> {
    let Change { is_changed, is_recorded, risks, enabled } = change;
    let mut body = json!({
        "port": port.name,
        "peer": port.peer,
        "route": port.planes[0].way.route.to_string(),
        "changed": is_changed,
        "recorded": is_recorded,
        "risks": risks,
        "rate": enabled.and_then(|it| it.rate),
        "state": enabled.and_then(|it| it.state),
        "down_reason": enabled.and_then(|it| it.down_reason.as_ref()),
        "findings": enabled.map_or(&[][..], |it| &it.faults),
    });
    if port.planes.len() > 1 {
        let plane =
            |it: &ChosenPlane| json!({ "port": it.name, "route": it.way.route.to_string() });
        body["planes"] = port.planes.iter().map(plane).collect();
    }
    json::write(out, style, body)
}

/// What was done to a port. The default is nothing.
#[derive(Clone, Copy, Default)]
pub struct Change<'a> {
    /// Whether the port's state was changed.
    pub is_changed: bool,
    /// Whether the history has a record of it.
    pub is_recorded: bool,
    /// Why disabling the port is unsafe.
    pub risks: &'a [String],
    /// What became of the link after `enable`.
    pub enabled: Option<&'a Enabled>,
}
