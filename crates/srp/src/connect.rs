//! Deciding about each target, and logging in to those that need it.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ibscope_wire::Guid;

use crate::{Initiator, InitiatorExtension, Login, Refusal, Rules, Session, Target};

/// Which targets to connect, and how. By default, all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Policy {
    /// The rules.
    pub rules: Rules,
    /// Only the targets of this controller.
    pub controller: Option<Guid>,
    /// Log in through the RDMA connection manager at this address, as RoCE requires.
    pub address: Option<SocketAddr>,
    /// With `address`, the local one, which decides the port that the kernel uses.
    pub source: Option<IpAddr>,
    /// The upper half of the initiator's ID.
    pub initiator_extension: InitiatorExtension,
    /// `tl_retry_count`, unless a rule has its own.
    pub transport_retries: Option<u8>,
    /// Decide, but do not log in.
    pub is_dry_run: bool,
}

impl Policy {
    /// Whether `target` belongs to the selected controller. True if no controller is selected.
    pub fn concerns(&self, target: &Target) -> bool {
        self.controller.is_none_or(|guid| guid == target.profile.guid())
    }
}

/// Whether an initiator is logged in to a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoginState {
    /// The initiator is logged in to this port of the target, in any partition.
    Connected,
    /// The initiator is logged in to the target, but through another of the target's ports.
    ThroughAnotherPort,
    /// The initiator is not logged in to the target.
    NotConnected,
}

impl LoginState {
    /// The state of `target`, given an initiator's `sessions`.
    pub fn of(target: &Target, sessions: &[Session]) -> Self {
        let ids = (target.id_ext, target.profile.guid());
        let matching =
            || sessions.iter().filter(|session| (session.id_ext, session.ioc_guid) == ids);
        match matching().next() {
            None => Self::NotConnected,
            _ if matching().any(|session| session.gid.is_none_or(|gid| gid == target.gid)) => {
                Self::Connected
            }
            _ => Self::ThroughAnotherPort,
        }
    }
}

/// What was done about a target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The rule in this line denies it.
    Denied(usize),
    /// No login was needed.
    Skipped(LoginState),
    /// In a dry run, this login would have been made.
    Planned(Login),
    /// This login was made.
    LoggedIn(Login),
    /// This login failed.
    Refused(Login, Refusal),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(line) => write!(f, "denied by the rule in line {line}"),
            Self::Skipped(LoginState::ThroughAnotherPort) => {
                f.write_str("already connected through another port of the target; a second path needs an initiator extension")
            }
            Self::Skipped(_) => f.write_str("already connected"),
            Self::Planned(login) => write!(f, "would log in with {login}"),
            Self::LoggedIn(_) => f.write_str("connected"),
            Self::Refused(_, why) => write!(f, "not connected: {why}"),
        }
    }
}

/// Logs in to each of `targets` that `policy` allows and that is not connected yet. Calls `report`
/// with the outcome for every target that the policy concerns.
pub fn connect(
    initiator: &mut dyn Initiator,
    now: Duration,
    policy: &Policy,
    targets: &[Target],
    mut report: impl FnMut(&Target, &Outcome),
) {
    let mut sessions = initiator.sessions();
    for target in targets.iter().filter(|target| policy.concerns(target)) {
        report(target, &connect_one(initiator, now, policy, target, &mut sessions));
    }
}

pub(crate) fn connect_one(
    initiator: &mut dyn Initiator,
    now: Duration,
    policy: &Policy,
    target: &Target,
    sessions: &mut Vec<Session>,
) -> Outcome {
    if let Some(rule) = policy.rules.matching(target).filter(|rule| !rule.allows) {
        return Outcome::Denied(rule.line);
    }
    let login_state = LoginState::of(target, sessions);
    // sysfs does not show a session's initiator extension. For a login by IP address it does not
    // show the target's port either. When these matter, try the login: the kernel refuses a
    // duplicate.
    let may_be_new_session = match policy.initiator_extension {
        InitiatorExtension::None => login_state == LoginState::NotConnected,
        _ => login_state != LoginState::Connected || policy.address.is_some(),
    };
    if !may_be_new_session {
        return Outcome::Skipped(login_state);
    }
    let login = Login::new(target, policy, initiator.driver());
    let session = login.session();
    let outcome = match login.check() {
        Err(why) => Outcome::Refused(login, why),
        Ok(()) if policy.is_dry_run => Outcome::Planned(login),
        Ok(()) => log_in(initiator, now, login),
    };
    if matches!(outcome, Outcome::Planned(_) | Outcome::LoggedIn(_)) {
        sessions.push(session);
    }
    outcome
}

fn log_in(initiator: &mut dyn Initiator, now: Duration, login: Login) -> Outcome {
    match (initiator.log_in(now, &login), login.without_size_limit()) {
        (Ok(()), _) => Outcome::LoggedIn(login),
        (Err(Refusal::Duplicate), _) => Outcome::Skipped(LoginState::Connected),
        // Linux 5.0 to 5.4 uses immediate data but does not know `max_it_iu_size`. sysfs does not
        // reveal this, so try again without the option.
        (Err(Refusal::Invalid), Some(unlimited)) => log_in(initiator, now, unlimited),
        (Err(why), _) => Outcome::Refused(login, why),
    }
}
