//! The switch port that is to be changed, and the one Set that changes each of its planes.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ibscope_fabric::configure::{SwitchPort, SwitchPortError};
use ibscope_fabric::{Planes, PortId, PortKey, PortName, Snapshot, Target};
use ibscope_health::{DEFAULT_PROBATION, Repair, RepairState};
use ibscope_jobs::impact::Outage;
use ibscope_wire::smp::{PhysicalState, PortInfo};

use super::choice::{Choice, FarEnd, repairs_at};
use super::session::Session;
use crate::collect::{CollectOptions, Collection, Registers};
use crate::error::{Error, Result};
use crate::source::Source;

/// How long a port may take to show the state that was set.
const READ_BACK_LIMIT: Duration = Duration::from_secs(3);

const NOTHING_CHANGED: &str = "nothing was changed, because ";

/// Which link to disable or enable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PortRequest {
    /// Either end of the link, or a host that has only that link.
    pub target: Target,
    /// A file of names for nodes.
    pub node_name_map: Option<PathBuf>,
    /// Whether the modules and the bit error rates are read.
    pub reads_registers: bool,
    /// Whether to make the change although it has risks.
    pub is_forced: bool,
    /// Whether only the first step is taken. The history then gets no record either.
    pub is_dry_run: bool,
}

impl PortRequest {
    /// A request for `target` that is refused if it has risks.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            node_name_map: None,
            reads_registers: true,
            is_forced: false,
            is_dry_run: false,
        }
    }

    pub(super) fn open(&self, source: &Source) -> Result<Session> {
        let options = CollectOptions {
            target: Some(self.target.clone()),
            node_name_map: self.node_name_map.clone(),
            registers: if self.reads_registers { Registers::ErrorRates } else { Registers::None },
            ..CollectOptions::default()
        };
        Session::open(source, options, self.is_dry_run)
    }

    /// Fails if there are `risks`, unless the request is forced.
    pub(super) fn accept(&self, risks: &[String]) -> Result<()> {
        if risks.is_empty() || self.is_forced {
            return Ok(());
        }
        let risks = risks.join("; ");
        Err(Error::Refused(format!("nothing was changed, because {risks}. --force overrides this")))
    }
}

/// The switch port that is to be changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChosenPort {
    /// Where it is in the snapshot.
    pub id: PortId,
    /// Its name.
    pub name: PortName,
    /// The far end of its cable, now or as the history knows it.
    pub peer: Option<PortName>,
    /// The planes that are to be changed. An ordinary port is its own only plane.
    pub planes: Vec<ChosenPlane>,
    /// The link's repair that is not closed yet.
    pub repair: Option<Repair>,
    /// Whether all of its planes are disabled now.
    pub is_disabled: bool,
    /// What speaks against any Set to its switch.
    pub(super) risks: Vec<String>,
    /// The keys of the planes at both ends, if a whole cable on a chip was chosen.
    plane_keys: [Vec<PortKey>; 2],
    /// The repairs that a new record replaces. Each plane may have had its own.
    replaced: Vec<Repair>,
}

/// One plane of a [`ChosenPort`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChosenPlane {
    /// Its name.
    pub name: PortName,
    /// The way to it. The route avoids the port's own link, if any route does.
    pub way: SwitchPort,
    /// Whether it is disabled now.
    pub is_disabled: bool,
}

/// Why a plane does not have the state that was asked for.
enum Failure {
    /// The plane is known to be as it was.
    Unchanged(Error),
    /// The Set was sent, and the plane could not be read afterwards.
    Unknown(Error),
}

impl ChosenPort {
    /// Finds the way to each plane of `choice`, and confirms that the way leads there.
    pub(super) fn confirm(
        session: &mut Session,
        collection: &Collection,
        choice: &Choice,
    ) -> Result<Self> {
        let snapshot = &collection.snapshot;
        let outage = Outage::of_links(snapshot, choice.planes.iter().copied());
        let mut risks = Vec::new();
        let mut planes = Vec::new();
        for &id in &choice.planes {
            planes.push(ChosenPlane::confirm(session, snapshot, &outage, id, &mut risks)?);
        }
        let id = choice.planes[0];
        let far: Vec<_> =
            choice.planes.iter().filter_map(|&it| FarEnd::of(collection, it)).collect();
        let mut name = snapshot.name_of(id);
        let mut peer = far.first().map(|it| it.name.clone());
        let mut plane_keys = [Vec::new(), Vec::new()];
        if snapshot[id.node].chip().is_some() && !choice.is_one_plane {
            // Findings about cables name a port by its first chip, even if an ordinary link is on
            // another chip.
            let first = Planes::of(snapshot).aggregated_port(snapshot, id);
            let first = Some(first).filter(|&it| it != id && !snapshot[it].is_cabled());
            let own = choice.planes.iter().copied().chain(first);
            plane_keys[0] = own.map(|it| snapshot.key_of(it)).collect();
            plane_keys[1] = far.iter().map(FarEnd::key).collect();
        }
        if planes.len() > 1 {
            name.chip = None;
            peer.iter_mut().for_each(|peer| peer.chip = None);
        }
        let replaced = repairs_at(collection, &choice.planes);
        Ok(Self {
            id,
            name,
            peer,
            is_disabled: planes.iter().all(|plane| plane.is_disabled),
            planes,
            repair: replaced.first().cloned(),
            risks,
            plane_keys,
            replaced,
        })
    }

    /// Whether any of its planes is disabled now.
    pub fn has_disabled_plane(&self) -> bool {
        self.planes.iter().any(|plane| plane.is_disabled)
    }

    /// A target that names it on a command line.
    pub fn target(&self) -> String {
        match self.name.chip.filter(|_| self.plane_keys[0].is_empty()) {
            Some(_) => self.name.plane_target(),
            None => self.name.target(),
        }
    }

    /// The record of a repair that starts at `now`.
    pub(super) fn new_repair(&self, collection: &Collection, now: SystemTime) -> Repair {
        let [planes, peer_planes] = self.plane_keys.clone();
        let mut repair = Repair {
            port: self.name.clone(),
            peer: self.peer.clone(),
            planes,
            peer_planes,
            state: RepairState::OutOfService,
            since: now,
            disabled: now,
            user: String::new(),
            reason: String::new(),
            enabled_by: None,
            probation: DEFAULT_PROBATION,
            codes: Vec::new(),
            serials: [None, None],
            failures: 0,
        };
        let snapshot = &collection.snapshot;
        let id = repair.port_in(snapshot).filter(|_| self.planes.len() > 1).unwrap_or(self.id);
        repair.serials = Repair::serials_at(snapshot, id);
        repair
    }

    /// Changes the planes one by one, after `repair` was recorded, and stops at the first failure.
    /// The record is then taken back, unless a plane was or may have been disabled.
    pub(super) fn change(
        &self,
        session: &mut Session,
        collection: &Collection,
        repair: &Repair,
    ) -> Result<()> {
        let disables = repair.state == RepairState::OutOfService;
        // A plane whose state was the wanted one has not been checked for risks.
        let mut planes: Vec<_> =
            self.planes.iter().filter(|it| it.is_disabled != disables).collect();
        // If a forced change cuts the way to the switch, the nearest chip must be the last.
        planes.sort_by_key(|plane| Reverse(plane.way.route.ports().len()));
        for (done, plane) in planes.iter().enumerate() {
            let error = match plane.set_disabled(session, disables) {
                Ok(()) => continue,
                Err(Failure::Unknown(error)) if planes.len() == 1 => return Err(error),
                Err(Failure::Unchanged(error)) if done == 0 => {
                    session.log_or_warn(&collection.snapshot, |log| {
                        log.take_back(repair, &self.replaced, &error.to_string())
                    });
                    return Err(error);
                }
                Err(Failure::Unknown(error) | Failure::Unchanged(error)) => error,
            };
            let why = self.half_way(&planes[..done], disables, &error);
            // A cable stays out of service for as long as one of its planes is disabled.
            let kept = if disables { std::slice::from_ref(repair) } else { &self.replaced };
            session.log_or_warn(&collection.snapshot, |log| log.take_back(repair, kept, &why));
            return Err(Error::Unreachable(why));
        }
        Ok(())
    }

    fn half_way(&self, done: &[&ChosenPlane], disables: bool, error: &Error) -> String {
        let names: Vec<_> = done.iter().map(|plane| plane.name.to_string()).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        let (verb, undo) = if disables { ("disabled", "enable") } else { ("enabled", "disable") };
        let cause = error.to_string();
        format!(
            "{} was {verb} only in part, because {}. The planes that were {verb}: {names}. To finish, run the command again. To go back, run ibscope {undo} {}",
            self.name,
            cause.trim_start_matches(NOTHING_CHANGED),
            self.target()
        )
    }
}

impl ChosenPlane {
    fn confirm(
        session: &mut Session,
        snapshot: &Snapshot,
        outage: &Outage,
        id: PortId,
        risks: &mut Vec<String>,
    ) -> Result<Self> {
        let node = &snapshot[id.node];
        let name = snapshot.name_of(id);
        let route = outage.route_around(snapshot, id.node).or_else(|| node.route.clone());
        let route = route.ok_or_else(|| {
            Error::Unreachable(format!("no directed route leads to {}", node.chip_name()))
        })?;
        let peer = snapshot[id].peer().map(|peer| snapshot.key_of(peer));
        let way = SwitchPort { route, guid: node.guid, number: id.number, peer };
        let state = session
            .connection()?
            .run("confirming the port", async |client| way.confirm(client).await);
        let state = state.map_err(|why| not_confirmed(&name, why))?;

        let lacks_key =
            format!("{} needs an M_Key for a Set (give it with --m-key-file)", node.name());
        if state.lacks_m_key && !risks.contains(&lacks_key) {
            risks.push(lacks_key);
        }
        if snapshot.nodes().filter(|(_, other)| other.guid == node.guid).count() > 1 {
            risks.push(format!("several nodes have the GUID {}", node.guid));
        }
        Ok(Self { name, way, is_disabled: is_disabled(&state.info) })
    }

    /// Confirms the port once more, sends one Set, and reads the result back. A port that already
    /// is as wanted gets no Set, because Polling would restart its link.
    fn set_disabled(&self, session: &mut Session, wanted: bool) -> Result<(), Failure> {
        let Self { name, way, .. } = self;
        let connection = session.connection().map_err(Failure::Unchanged)?;
        connection.run("changing the port", async |client| {
            let state = way.confirm(client).await;
            let state = state.map_err(|why| Failure::Unchanged(not_confirmed(name, why)))?;
            let is_done = |info: &PortInfo| is_disabled(info) == wanted;
            if is_done(&state.info) {
                return Ok(());
            }
            let physical = if wanted { PhysicalState::Disabled } else { PhysicalState::Polling };
            // Only the reply to the Set may be lost, so the port itself decides.
            let sent = way.set_physical_state(client, &state, physical).await;
            match way.wait_until(client, READ_BACK_LIMIT, is_done).await {
                Ok(info) if is_done(&info) => Ok(()),
                Ok(info) => {
                    let cause = sent
                        .err()
                        .map_or("the switch accepted the Set".into(), |it| it.to_string());
                    let state = info.physical_state();
                    Err(Failure::Unchanged(Error::Unreachable(format!(
                        "{name} is still {state}: {cause}"
                    ))))
                }
                Err(why) => Err(Failure::Unknown(Error::Unreachable(format!(
                    "the Set was sent, but the state of {name} could not be read back: {why}"
                )))),
            }
        })
    }
}

fn is_disabled(info: &PortInfo) -> bool {
    info.physical_state() == PhysicalState::Disabled
}

fn not_confirmed(name: &PortName, why: SwitchPortError) -> Error {
    let message = format!("{NOTHING_CHANGED}{name} could not be confirmed: {why}");
    match why {
        SwitchPortError::Request(_) => Error::Unreachable(message),
        _ => Error::Refused(message),
    }
}
