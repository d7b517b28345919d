//! Taking a link out of service.

use ibscope_fabric::printable;
use ibscope_health::{Code, Repair, RepairState, Severity};
use ibscope_history::{ChangeLock, EventKind, FabricHistory, current_user};
use ibscope_jobs::impact::{Impact, Outage};

use super::choice::Choice;
use super::port::{ChosenPort, PortRequest};
use super::risks;
use super::session::Session;
use crate::collect::Collection;
use crate::config::CheckConfig;
use crate::error::{Error, Result};
use crate::files;
use crate::source::Source;

const MAX_REASON_CHARACTERS: usize = 400;

/// Checks that `text` can be the reason for taking a link out, and trims it.
pub fn parse_reason(text: &str) -> Result<String> {
    let reason = text.trim();
    if reason.is_empty() || reason.chars().count() > MAX_REASON_CHARACTERS {
        return Err(Error::Invalid(format!(
            "a reason needs 1 to {MAX_REASON_CHARACTERS} characters"
        )));
    }
    Ok(reason.to_owned())
}

/// A link that is about to be disabled. Nothing has been changed yet.
pub struct Disabling {
    /// The fabric, and the readings of the link.
    pub collection: Collection,
    /// The switch port that would be disabled.
    pub port: ChosenPort,
    /// The link.
    pub outage: Outage,
    /// What depends on the link.
    pub impact: Impact,
    /// Why the change would be unsafe. Each completes "nothing was changed, because".
    pub risks: Vec<String>,
    request: PortRequest,
    session: Session,
    lock: Option<ChangeLock>,
}

fn not_recordable(why: &str) -> Error {
    Error::Refused(format!(
        "nothing was changed, because {why}. To disable the port without a record, add --state none"
    ))
}

impl Disabling {
    /// Discovers the fabric, and works out the impact and the risks. This sends only Gets.
    pub fn prepare(source: &Source, request: &PortRequest) -> Result<Self> {
        let history = source.history.as_ref().filter(|_| !request.is_dry_run);
        let lock = history.map(|history| {
            ChangeLock::take(&history.folder).map_err(|why| match why {
                ibscope_history::Error::Invalid(why) => Error::Refused(why),
                why => {
                    let folder = files::shown(&history.folder);
                    not_recordable(&format!("the history in {folder} cannot be written: {why}"))
                }
            })
        });
        let lock = lock.transpose()?;
        let disabling = Self::read(request.open(source)?, request.clone(), lock)?;
        // A dry run is refused if the real run could not be recorded.
        if let Some(history) = source.history.as_ref().filter(|_| request.is_dry_run) {
            let folder = files::shown(&history.folder);
            if let Err(why) = FabricHistory::open(&history.folder, history.window) {
                let why = format!("the history in {folder} cannot be written: {why}");
                return Err(not_recordable(&why));
            }
            if disabling.collection.memory.is_none() {
                return Err(not_recordable(&format!("the history in {folder} cannot be read")));
            }
        }
        Ok(disabling)
    }

    fn read(mut session: Session, request: PortRequest, lock: Option<ChangeLock>) -> Result<Self> {
        let collection = session.read()?;
        let snapshot = &collection.snapshot;
        let named = Choice::of(&collection, &request.target, false)?;
        let outage = Outage::of_links(snapshot, named.planes.iter().copied());
        // An end that stays reachable can be enabled again from here.
        let stays_reachable = |end: &Choice| {
            end.planes.iter().all(|plane| outage.route_around(snapshot, plane.node).is_some())
        };
        let other = named.other_end(&collection).filter(|_| !stays_reachable(&named));
        let choice = other.filter(stays_reachable).unwrap_or(named);
        let port = ChosenPort::confirm(&mut session, &collection, &choice)?;
        let impact = Impact::of(snapshot, &outage);
        let mut risks = Vec::new();
        if !port.is_disabled {
            risks = risks::of(&collection, &outage, &impact);
            risks.extend_from_slice(&port.risks);
        }
        Ok(Self { collection, port, outage, impact, risks, request, session, lock })
    }

    /// Fails if the change has risks and is not forced.
    pub fn check_risks(&self) -> Result<()> {
        self.request.accept(&self.risks)
    }

    /// Reads the fabric again, after a user has taken time to decide. It fails if the link is another
    /// one now, or has a risk that the user has not seen.
    pub fn refresh(self) -> Result<Self> {
        let fresh = Self::read(self.session, self.request, self.lock)?;
        let peer = |port: &ChosenPort| port.peer.as_ref().map(|it| it.target());
        let planes =
            |port: &ChosenPort| Vec::from_iter(port.planes.iter().map(|it| it.name.target()));
        let is_down = fresh.port.planes.iter().all(|plane| plane.way.peer.is_none());
        let is_same_link = planes(&fresh.port) == planes(&self.port)
            && (is_down || peer(&fresh.port) == peer(&self.port));
        if !is_same_link || fresh.risks.iter().any(|risk| !self.risks.contains(risk)) {
            let why = "nothing was changed, because the fabric has changed since the question; run the command again";
            return Err(Error::Refused(why.into()));
        }
        Ok(fresh)
    }

    /// Records who takes the link out and why, and then disables the port. Returns false if the
    /// source has no history. If it has a history that cannot be written, nothing is changed.
    pub fn run(mut self, reason: &str) -> Result<bool> {
        self.session.allow_change()?;
        self.check_risks()?;
        let repair = self.record(printable(&parse_reason(reason)?).into_owned())?;
        let forced = match &self.risks[..] {
            [] => String::new(),
            risks => format!(" (forced, although {})", risks.join("; ")),
        };
        let verb = if self.port.is_disabled { "gave a reason for disabling" } else { "disabled" };
        let message = format!("{} {verb} {}: {}{forced}", repair.user, repair.port, repair.reason);
        let is_recorded = self.session.log(&self.collection.snapshot, |log| {
            log.put_repair(&repair, EventKind::Disabled, &message)
        });
        let is_recorded = is_recorded.map_err(|why| not_recordable(&why))?;
        // A port that somebody enabled meanwhile was not checked for risks.
        if !self.port.is_disabled {
            self.port.change(&mut self.session, &self.collection, &repair)?;
        }
        Ok(is_recorded)
    }

    fn record(&mut self, reason: String) -> Result<Repair> {
        let mut repair = self.port.new_repair(&self.collection, self.session.now()?);
        let report = self.collection.check(&CheckConfig::default());
        let faults = report.findings.iter().filter(|finding| {
            finding.severity < Severity::Notice
                && finding.ports.iter().any(|port| repair.has_end((port.node_guid, port.port)))
        });
        let codes = faults.flat_map(|finding| finding.related.iter().chain([&finding.code]));
        let mut codes: Vec<Code> = codes.copied().filter(|code| code.is_cable_fault()).collect();
        if let Some(earlier) = &self.port.repair {
            codes.extend(&earlier.codes);
            repair.failures = earlier.failures;
            repair.probation = earlier.probation;
            if earlier.state == RepairState::OutOfService {
                repair.disabled = earlier.disabled;
                repair.serials.clone_from(&earlier.serials);
            }
        }
        codes.sort_unstable();
        codes.dedup();
        Ok(Repair { user: current_user(), reason, codes, ..repair })
    }
}
