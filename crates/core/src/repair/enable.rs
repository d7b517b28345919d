//! Returning a link to service.

use std::time::Duration;

use ibscope_fabric::Planes;
use ibscope_health::{Code, Finding, Repair, RepairState};
use ibscope_history::{EventKind, current_user};
use ibscope_wire::Rate;
use ibscope_wire::smp::{PortInfo, PortState};

use super::choice::Choice;
use super::port::{ChosenPlane, ChosenPort, PortRequest};
use super::session::Session;
use crate::collect::Collection;
use crate::config::CheckConfig;
use crate::error::{Error, Result};
use crate::source::Source;

/// How long the subnet manager may take to activate a link that has trained.
const ACTIVATION_LIMIT: Duration = Duration::from_secs(30);

/// The faults that a link can show as soon as it is up.
const FAULTS: [Code; 5] = [
    Code::LinkNarrow,
    Code::LinkSlow,
    Code::NodeUnresponsive,
    Code::PlaneMissing,
    Code::PlaneMiswired,
];

/// A link that is about to be enabled. Nothing has been changed yet.
pub struct Enabling {
    /// The switch port that would be enabled.
    pub port: ChosenPort,
    collection: Collection,
    request: PortRequest,
    session: Session,
}

/// What became of a link that was enabled. Its text is safe to print.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Enabled {
    /// The port, with the peer that it has now.
    pub port: ChosenPort,
    /// Whether the port was disabled before.
    pub was_disabled: bool,
    /// Whether the history has the repair.
    pub is_recorded: bool,
    /// The link's rate, if the link is up. It is that of all planes together, and three count as two.
    pub rate: Option<Rate>,
    /// How many of its planes are up. An ordinary link has one.
    pub planes_up: usize,
    /// The link's logical state, if the link is up.
    pub state: Option<PortState>,
    /// Why the link is still down, if the registers say so.
    pub down_reason: Option<String>,
    /// Whether the serial numbers have changed, in words, if the link had a repair.
    pub serials: Option<String>,
    /// What is wrong with the link's width and speed.
    pub faults: Vec<Finding>,
}

impl Enabled {
    /// Whether the link is up at its full rate.
    pub fn is_good(&self) -> bool {
        self.rate.is_some() && self.faults.is_empty()
    }
}

impl Enabling {
    /// Discovers the fabric and finds the port. This sends only Gets.
    pub fn prepare(source: &Source, request: &PortRequest) -> Result<Self> {
        let mut session = request.open(source)?;
        let collection = session.read()?;
        let choice = Choice::of(&collection, &request.target, true)?;
        let port = ChosenPort::confirm(&mut session, &collection, &choice)?;
        Ok(Self { port, collection, request: request.clone(), session })
    }

    /// Fails if the change has risks and is not forced.
    pub fn check_risks(&self) -> Result<()> {
        self.request.accept(if self.port.has_disabled_plane() { &self.port.risks } else { &[] })
    }

    /// Enables the port, waits up to `wait` for its link, and starts the link's `probation`. A port
    /// that is not disabled gets no Set, and only a link under repair gets a probation.
    pub fn run(mut self, wait: Duration, probation: Duration) -> Result<Enabled> {
        self.session.allow_change()?;
        self.check_risks()?;
        let is_disabled = self.port.has_disabled_plane();
        if !is_disabled && self.port.repair.is_none() {
            return self.outcome(None, false);
        }
        let now = self.session.now()?;
        let user = current_user();
        let new = self.port.new_repair(&self.collection, now);
        let mut earlier = self.port.repair.clone().unwrap_or_else(|| Repair {
            user: "somebody".into(),
            reason: "the history has no record of when or why".into(),
            ..new.clone()
        });
        // If one plane was disabled and the whole cable is enabled, the whole cable is on probation.
        if earlier.planes.is_empty() && self.port.planes.len() > 1 {
            let Repair { port, peer, planes, peer_planes, .. } = new;
            earlier = Repair { port, peer, planes, peer_planes, ..earlier };
        }
        let verb = if is_disabled { "enabled" } else { "returned to service" };
        let message = format!("{user} {verb} {}", self.port.name);
        let state = RepairState::Enabled;
        let repair = Repair { state, since: now, enabled_by: Some(user), probation, ..earlier };
        // A broken history must not keep a link out of service.
        let is_recorded = self.session.log_or_warn(&self.collection.snapshot, |log| {
            log.put_repair(&repair, EventKind::Enabled, &message)
        });
        if is_disabled {
            self.port.change(&mut self.session, &self.collection, &repair)?;
        }
        let planes = &self.port.planes;
        let waited = self.session.connection()?.run("waiting for the link", async |client| {
            // The planes train at the same time, so they share the time to wait.
            let deadline = client.now().saturating_add(wait);
            let mut up = Vec::new();
            for ChosenPlane { way, .. } in planes {
                let left = deadline.saturating_sub(client.now());
                let info = way.wait_until(client, left, PortInfo::is_up).await?;
                up.extend(info.is_up().then_some(way));
            }
            let deadline = client.now().saturating_add(wait.min(ACTIVATION_LIMIT));
            for way in up {
                let left = deadline.saturating_sub(client.now());
                way.wait_until(client, left, |info| info.state() == PortState::Active).await?;
            }
            Ok::<_, ibscope_fabric::Error>(())
        });
        let name = &self.port.name;
        let unread = |why: &dyn std::fmt::Display| {
            Error::Unreachable(format!("{name} is enabled, but its link could not be read: {why}"))
        };
        waited.map_err(|why| unread(&why))?;
        // This reading is after the training, so the probation starts from it.
        self.collection = self.session.read().map_err(|why| unread(&why))?;
        self.outcome(Some(&repair), is_recorded)
    }

    fn outcome(self, repair: Option<&Repair>, is_recorded: bool) -> Result<Enabled> {
        let Self { mut port, collection, .. } = self;
        let snapshot = &collection.snapshot;
        let mut planes = Vec::new();
        let was_disabled = port.has_disabled_plane();
        for plane in &mut port.planes {
            let mut nodes = snapshot.nodes();
            let Some((switch, _)) = nodes.find(|(_, node)| node.guid == plane.way.guid) else {
                let why = format!("{} is enabled, but its switch no longer answers", plane.name);
                return Err(Error::Unreachable(why));
            };
            let id = switch.port(plane.way.number);
            plane.is_disabled = snapshot[id].is_disabled();
            planes.push(id);
        }
        let up: Vec<_> = planes.iter().copied().filter(|&it| !snapshot[it].is_down()).collect();
        let id = *up.first().unwrap_or(&planes[0]);
        let keys: Vec<_> = planes.iter().map(|&plane| snapshot.key_of(plane)).collect();
        let mut faults = collection.check(&CheckConfig::default()).findings;
        faults.retain(|finding| {
            let mut codes = finding.related.iter().chain([&finding.code]);
            codes.any(|code| FAULTS.contains(code))
                && finding.ports.iter().any(|it| keys.contains(&(it.node_guid, it.port)))
        });
        let link = snapshot.link(id).filter(|_| planes.len() > 1);
        let cable = link.map(|link| Planes::of(snapshot).link(snapshot, link));
        let peer = snapshot[id].peer().map(|peer| snapshot.name_of(peer));
        let cable_peer = cable.as_ref().map(|cable| {
            let [a, b] = cable.names();
            if keys.contains(&(a.node_guid, a.port)) { b } else { a }
        });
        port.is_disabled = port.planes.iter().all(|plane| plane.is_disabled);
        port.id = id;
        port.peer = cable_peer.or(peer).or(port.peer);
        Ok(Enabled {
            port,
            was_disabled,
            is_recorded,
            rate: cable.map_or(snapshot[id].rate(), |it| it.rate()).filter(|_| !up.is_empty()),
            planes_up: up.len(),
            state: up.iter().filter_map(|&plane| snapshot[plane].state()).min(),
            down_reason: snapshot[id].down_reason(),
            serials: repair.filter(|_| is_recorded).map(|it| it.describe_serials(snapshot, id)),
            faults,
        })
    }
}
