//! SRP targets, and what was done about them.

use std::io::{self, Write};

use ibscope_fabric::printable;
use ibscope_srp::{
    Attachment, Controller, Driver, Login, LoginState, Outcome, Policy, Refusal, Rule, Scan,
    Session, Target, Unit,
};
use ibscope_wire::dm::IoControllerProfile;
use ibscope_wire::{Gid, Guid, Lid, Record};
use serde::Serialize;

use crate::json::Object;
use crate::json::{self, JsonStyle};
use crate::text::or;
use ibscope_core::storage::Port;
use ibscope_fabric::count;

/// The local port.
#[derive(Serialize)]
pub struct Via {
    /// The port's name.
    #[serde(rename = "via")]
    pub name: String,
    device: Option<String>,
    port: Option<u8>,
}

impl Via {
    fn of(port: &Port) -> Self {
        let (device, number) = port.local().map(|port| (port.device.clone(), port.number)).unzip();
        Self { name: port.name.clone(), device, port: number }
    }
}

/// The targets that one local port can reach.
pub struct Listing {
    /// The local port.
    pub via: Via,
    /// What the scan found.
    pub scan: Scan,
    local: Attachment,
    policy: Policy,
    driver: Driver,
    /// The current SRP sessions. They are unknown when a trace is replayed.
    sessions: Option<Vec<Session>>,
}

/// What was done on one local port.
pub struct Decisions {
    /// The local port.
    pub via: Via,
    /// What the scan found.
    pub scan: Scan,
    /// What was done about each target.
    pub outcomes: Vec<(Target, Outcome)>,
    local: Attachment,
}

impl Decisions {
    /// The result of a scan through `port`.
    pub fn new(port: &Port, local: Attachment, scan: Scan) -> Self {
        Self { via: Via::of(port), scan, outcomes: Vec::new(), local }
    }
}

fn initiator_id(login: &Login, local: &Attachment) -> Option<String> {
    login.initiator_id(local).map(|id| format!("{id:#034x}"))
}

/// The fields that identify a target.
#[derive(Serialize)]
struct Identity<'a> {
    #[serde(flatten)]
    via: &'a Via,
    lid: Option<Lid>,
    gid: Gid,
    pkey: u16,
    ioc_guid: Guid,
    id_ext: Guid,
    service_id: Guid,
}

impl<'a> Identity<'a> {
    fn of(via: &'a Via, target: &Target) -> Self {
        let &Target { lid, gid, pkey, id_ext, .. } = target;
        let (ioc_guid, service_id) = (target.profile.guid(), Guid(target.service.id.0));
        Self { via, lid, gid, pkey, ioc_guid, id_ext: Guid(id_ext), service_id }
    }
}

/// A target, and whether this host is logged in to it or allowed to log in.
#[derive(Serialize)]
struct TargetDetails<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    slot: u8,
    service_name: String,
    send_size: u32,
    connected: Option<bool>,
    connected_through_another_port: Option<bool>,
    allowed: bool,
    rule: Option<MatchedRule>,
    initiator_id: Option<String>,
    login: String,
    warnings: Vec<String>,
    #[serde(serialize_with = "fields")]
    profile: IoControllerProfile,
}

#[derive(Serialize)]
struct MatchedRule {
    line: usize,
    text: String,
}

/// The profile with its vendor IDs corrected, as [`IoControllerProfile::vendor`] does.
fn corrected(profile: &IoControllerProfile) -> IoControllerProfile {
    profile
        .clone()
        .with_vendor_id(profile.vendor())
        .with_subsystem_vendor_id(profile.subsystem_vendor())
}

fn fields<S: serde::Serializer>(profile: &IoControllerProfile, out: S) -> Result<S::Ok, S::Error> {
    let profile = corrected(profile);
    let values = || IoControllerProfile::LAYOUT.values(profile.as_bytes());
    Object(|| values().map(|value| (value.field().label(), value))).serialize(out)
}

impl Listing {
    /// The result of a scan through `port`.
    pub fn new(port: &mut Port, mut scan: Scan, policy: Policy, knows_sessions: bool) -> Self {
        if let Some(guid) = policy.controller {
            scan.units.iter_mut().for_each(|unit| {
                unit.controllers.retain(|controller| controller.profile.guid() == guid)
            });
            scan.units.retain(|unit| !unit.controllers.is_empty());
        }
        let (via, local, initiator) = (Via::of(port), port.attachment(), port.initiator.get());
        let sessions = knows_sessions.then(|| initiator.sessions());
        Self { via, scan, local, policy, driver: initiator.driver(), sessions }
    }

    /// Whether no target was found.
    pub fn is_empty(&self) -> bool {
        self.scan.units.iter().all(|unit| unit.targets().next().is_none())
    }

    fn explain(&self, target: Target) -> TargetDetails<'_> {
        let login = Login::new(&target, &self.policy, self.driver);
        let state = self.sessions.as_ref().map(|sessions| LoginState::of(&target, sessions));
        let cite = |rule: &Rule| MatchedRule { line: rule.line, text: rule.to_string() };
        TargetDetails {
            identity: Identity::of(&self.via, &target),
            slot: target.slot,
            send_size: target.profile.send_size(),
            connected: state.map(|state| state == LoginState::Connected),
            connected_through_another_port: state
                .map(|state| state == LoginState::ThroughAnotherPort),
            allowed: self.policy.rules.allow(&target),
            rule: self.policy.rules.matching(&target).map(cite),
            initiator_id: initiator_id(&login, &self.local),
            login: login.to_string(),
            warnings: login.warnings(),
            service_name: target.service.name,
            profile: target.profile,
        }
    }

    fn write_unit(&self, out: &mut dyn Write, unit: &Unit, has_rules: bool) -> io::Result<()> {
        let lid = or(unit.lid.map(|lid| format!(", LID {lid}")), "");
        writeln!(out, "{}{lid}, P_Key {:#06x}, via {}", unit.gid, unit.pkey, self.via.name)?;
        if unit.controllers.is_empty() {
            writeln!(out, "  no controller")?;
        }
        for controller in &unit.controllers {
            write_profile(out, controller)?;
            for service in &controller.services {
                writeln!(out, "    Service {}: {}", service.index, printable(&service.name))?;
                writeln!(out, "      Service ID: {}", Guid(service.id.0))?;
                match unit.target(controller, service) {
                    Some(target) => {
                        self.explain(target).write(out, has_rules, self.lacks_address())?
                    }
                    None => writeln!(out, "      Not an SRP target")?,
                }
            }
        }
        writeln!(out)
    }

    fn lacks_address(&self) -> bool {
        self.local.is_roce && self.policy.address.is_none()
    }
}

fn write_profile(out: &mut dyn Write, controller: &Controller) -> io::Result<()> {
    let Controller { slot, profile, .. } = controller;
    writeln!(
        out,
        "  Controller {} in slot {slot}: {}",
        profile.guid(),
        printable(&profile.id_string())
    )?;
    let (vendor, device, version) =
        (profile.vendor(), profile.device_id(), profile.device_version());
    writeln!(out, "    Vendor: {vendor:#08x}, device {device:#06x}, version {version:#x}")?;
    let (vendor, id) = (profile.subsystem_vendor(), profile.subsystem_id());
    writeln!(out, "    Subsystem vendor: {vendor:#08x}, ID {id:#06x}")?;
    writeln!(
        out,
        "    I/O class: {:#06x}, subclass {:#06x}",
        profile.io_class(),
        profile.io_subclass()
    )?;
    writeln!(
        out,
        "    Protocol: {:#06x}, version {}",
        profile.protocol(),
        profile.protocol_version()
    )?;
    let (send, read) = (profile.send_queue_depth(), profile.rdma_read_depth());
    writeln!(out, "    Queue depth: {send} Send Messages, {read} RDMA Reads")?;
    writeln!(out, "    Maximum size of Send Messages in bytes: {}", profile.send_size())?;
    writeln!(out, "    Maximum size of RDMA transfers in bytes: {}", profile.rdma_size())?;
    writeln!(out, "    Operations: {}", IoControllerProfile::OPERATIONS.value(profile.as_bytes()))?;
    writeln!(out, "    Service entries: {}", profile.service_entries())
}

impl TargetDetails<'_> {
    fn write(&self, out: &mut dyn Write, has_rules: bool, lacks_address: bool) -> io::Result<()> {
        let connected = match (self.connected, self.connected_through_another_port) {
            (None, _) => "unknown",
            (Some(true), _) => "yes",
            (_, Some(true)) => "only through another port of the target",
            _ => "no",
        };
        writeln!(out, "      Connected: {connected}")?;
        let verb = if self.allowed { "allowed" } else { "denied" };
        match &self.rule {
            Some(MatchedRule { line, text }) => {
                writeln!(out, "      Rule: {verb} by line {line}: {text}")
            }
            None if has_rules => writeln!(out, "      Rule: allowed, since none matches"),
            None => writeln!(out, "      Rule: none, without --rules"),
        }?;
        let id = or(self.initiator_id.as_ref(), "unknown");
        writeln!(out, "      Initiator ID for its access list: {id}")?;
        let login = if lacks_address { "needs --address IP:PORT" } else { &self.login };
        writeln!(out, "      Login: {login}")?;
        self.warnings.iter().try_for_each(|warning| writeln!(out, "      Warning: {warning}"))
    }
}

#[derive(Serialize)]
struct Problem<'a> {
    #[serde(flatten)]
    via: &'a Via,
    place: String,
    message: &'a str,
}

#[derive(Serialize)]
struct Body<'a, T> {
    targets: Vec<T>,
    problems: Vec<Problem<'a>>,
}

fn write_json<'a>(
    out: impl Write,
    style: JsonStyle,
    targets: impl Iterator<Item: Serialize>,
    scans: impl Iterator<Item = (&'a Via, &'a Scan)>,
) -> io::Result<()> {
    let problems = scans.flat_map(|(via, scan)| {
        scan.problems.iter().map(move |problem| Problem {
            via,
            place: problem.place.to_string(),
            message: &problem.message,
        })
    });
    json::write(out, style, Body { targets: targets.collect(), problems: problems.collect() })
}

fn targets(all: &[Listing]) -> impl Iterator<Item = TargetDetails<'_>> {
    all.iter().flat_map(|port| port.scan.targets().into_iter().map(|target| port.explain(target)))
}

/// Writes the targets as JSON.
pub fn listings_json(out: impl Write, style: JsonStyle, all: &[Listing]) -> io::Result<()> {
    write_json(out, style, targets(all), all.iter().map(|port| (&port.via, &port.scan)))
}

/// Writes every I/O unit with its controllers and targets.
pub fn listings_text(mut out: impl Write, all: &[Listing], has_rules: bool) -> io::Result<()> {
    let out: &mut dyn Write = &mut out;
    for port in all {
        port.scan.units.iter().try_for_each(|unit| port.write_unit(out, unit, has_rules))?;
    }
    let names: Vec<_> = all.iter().map(|port| port.via.name.as_str()).collect();
    writeln!(out, "{} via {}", count(targets(all).count(), "target"), names.join(", "))
}

#[derive(Serialize)]
struct Decision<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    outcome: &'static str,
    message: String,
    login: Option<String>,
    initiator_id: Option<String>,
}

impl Decisions {
    fn decision(&self, target: &Target, outcome: &Outcome) -> Decision<'_> {
        let (word, login) = match outcome {
            Outcome::Denied(_) => ("denied", None),
            Outcome::Planned(login) => ("planned", Some(login)),
            Outcome::LoggedIn(login) => ("connected", Some(login)),
            Outcome::Refused(login, _) => ("refused", Some(login)),
            _ => ("skipped", None),
        };
        Decision {
            identity: Identity::of(&self.via, target),
            outcome: word,
            message: outcome.to_string(),
            login: login.map(Login::to_string),
            initiator_id: login.and_then(|login| initiator_id(login, &self.local)),
        }
    }

    /// What was done about one target, as text.
    fn describe(&self, target: &Target, outcome: &Outcome) -> String {
        let mut lines = format!("{}: {target}: {outcome}", self.via.name);
        if let Outcome::Refused(login, why) = outcome {
            lines += &format!("\n  Login: {login}");
            let id = initiator_id(login, &self.local).filter(|_| *why == Refusal::Rejected);
            lines.extend(id.map(|id| format!("\n  Initiator ID for its access list: {id}")));
        }
        lines
    }
}

fn outcomes(all: &[Decisions]) -> impl Iterator<Item = (&Decisions, &Target, &Outcome)> {
    all.iter()
        .flat_map(|port| port.outcomes.iter().map(move |(target, outcome)| (port, target, outcome)))
}

/// Writes what was done about each target as JSON.
pub fn decisions_json(out: impl Write, style: JsonStyle, all: &[Decisions]) -> io::Result<()> {
    let targets = outcomes(all).map(|(port, target, outcome)| port.decision(target, outcome));
    write_json(out, style, targets, all.iter().map(|port| (&port.via, &port.scan)))
}

/// Writes what was done about each target.
pub fn decisions_text(mut out: impl Write, all: &[Decisions]) -> io::Result<()> {
    outcomes(all)
        .try_for_each(|(port, target, outcome)| writeln!(out, "{}", port.describe(target, outcome)))
}

/// Writes the result of a dry run. `out` gets only the login strings, so that a script can use
/// them. `log` gets the reason why each other target was left out.
pub fn planned_logins(
    mut out: impl Write,
    mut log: impl Write,
    all: &[Decisions],
) -> io::Result<()> {
    outcomes(all).try_for_each(|(port, target, outcome)| match outcome {
        Outcome::Planned(login) => writeln!(out, "{login}"),
        _ => writeln!(log, "{}", port.describe(target, outcome)),
    })
}
