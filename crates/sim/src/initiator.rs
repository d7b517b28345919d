//! The simulated host's SRP initiator.

use std::collections::HashMap;
use std::time::Duration;

use ibscope_srp::{Attachment, Driver, Initiator, Link, Login, Refusal, Session};
use ibscope_wire::smp::PortState;
use ibscope_wire::{Gid, Lid};

use crate::Fabric;
use crate::storage::Change;

/// An [`Initiator`] whose logins go nowhere but its own memory.
#[derive(Clone, Debug, Default)]
pub struct SimulatedInitiator {
    attachment: Attachment,
    /// What is yet to happen, by the transport's time, latest first.
    changes: Vec<(Duration, News)>,
    rejections: HashMap<Gid, u32>,
    sessions: Vec<(Login, Duration)>,
}

#[derive(Clone, Copy, Debug)]
enum News {
    Departure(Gid),
    Manager(Lid),
}

impl Fabric {
    /// The initiator on the local port. It keeps time with a [`Simulator`](crate::Simulator) of this fabric.
    pub fn initiator(&self) -> SimulatedInitiator {
        let agent = self.topology.agent_port(self.local);
        let (info, mut attachment) = (&self.port(agent).info, Attachment::default());
        // A switch's own port reports no state.
        attachment.link.is_active =
            info.state() == PortState::Active || (agent.number == 0 && info.lid().is_unicast());
        attachment.link.lid = Some(info.lid()).filter(|lid| lid.is_unicast());
        attachment.link.manager = info.sm_lid().is_unicast().then(|| (info.sm_lid(), info.sm_sl()));
        (attachment.node_guid, attachment.gids) =
            (self.topology[agent.node].guid, vec![(0, self.gid(agent))]);
        attachment.pkeys = (0..).zip(self.pkeys(agent).iter().copied()).collect();
        let news = |&(after, change): &(Duration, Change)| {
            let news = match change {
                Change::Arrival(_) => return None,
                Change::Departure(port) => News::Departure(self.gid(port)),
                Change::Failover(port) => News::Manager(self.port(port).info.lid()),
            };
            Some((self.start() + after, news))
        };
        SimulatedInitiator {
            attachment,
            changes: self.storage.changes.iter().filter_map(news).collect(),
            rejections: self
                .storage
                .units
                .iter()
                .map(|(&port, unit)| (self.gid(port), unit.rejections))
                .collect(),
            sessions: Vec::new(),
        }
    }
}

impl SimulatedInitiator {
    /// One at `attachment`, in a fabric of which it knows nothing.
    pub fn at(attachment: Attachment) -> Self {
        Self { attachment, ..Self::default() }
    }

    /// The logins whose sessions still stand, each with its time.
    pub fn logins(&self) -> &[(Login, Duration)] {
        &self.sessions
    }

    fn catch_up(&mut self, now: Duration) {
        while let Some((_, news)) = self.changes.pop_if(|(at, _)| *at <= now) {
            match news {
                News::Departure(gid) => {
                    self.sessions.retain(|(login, _)| login.target().gid != gid)
                }
                News::Manager(lid) => self.attachment.link.manager = Some((lid, 0)),
            }
        }
    }
}

impl Initiator for SimulatedInitiator {
    fn link(&mut self, now: Duration) -> Link {
        self.catch_up(now);
        self.attachment.link
    }

    fn attachment(&mut self, now: Duration) -> Attachment {
        self.catch_up(now);
        self.attachment.clone()
    }

    fn driver(&mut self) -> Driver {
        Driver::default()
    }

    fn sessions(&mut self) -> Vec<Session> {
        self.sessions.iter().map(|(login, _)| login.session()).collect()
    }

    fn log_in(&mut self, now: Duration, login: &Login) -> Result<(), Refusal> {
        self.catch_up(now);
        let ids = |login: &Login| {
            (login.target().id_ext, login.target().profile.guid(), login.extension().unwrap_or(0))
        };
        if self.sessions.iter().any(|(known, _)| ids(known) == ids(login)) {
            return Err(Refusal::Duplicate);
        }
        let rejections = self.rejections.entry(login.target().gid).or_default();
        if *rejections > 0 || login.size() > login.target().profile.send_size() {
            *rejections = rejections.saturating_sub(1);
            return Err(Refusal::Rejected);
        }
        self.sessions.push((login.clone(), now));
        Ok(())
    }
}
