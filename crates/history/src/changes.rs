//! Recording the changes that a user makes to the fabric.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ibscope_fabric::{PortId, PortKey, PortReadings, Snapshot, count, printable};
use ibscope_health::Repair;
use nix::fcntl::Flock;
use nix::unistd::{Uid, User, gethostname};

use crate::error::{Error, Result};
use crate::event::{Event, EventKind, Period};
use crate::state::State;
use crate::store::{self, Store, events, subjects, subnet};

/// How long to wait for another user, who may be reading a question.
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

/// Who runs this process, as in `alice (as root) on login1`. It is safe to print.
pub fn current_user() -> String {
    let uid = Uid::current();
    let account = User::from_uid(uid).ok().flatten().map_or(format!("user {uid}"), |it| it.name);
    let person = std::env::var("SUDO_USER").ok().filter(|it| !it.is_empty() && *it != account);
    let name = person.map_or(account.clone(), |person| format!("{person} (as {account})"));
    let host = gethostname().map(|host| format!(" on {}", host.to_string_lossy()));
    printable(&(name + &host.unwrap_or_default())).into_owned()
}

/// While this exists, no other process that shares the history disables a port. Two processes could
/// otherwise each take one of a switch's last two uplinks.
pub struct ChangeLock {
    _lock: Option<Flock<File>>,
}

impl ChangeLock {
    /// Waits for the lock of the history in `folder`.
    pub fn take(folder: &Path) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let path = folder.join("disable.lock");
        OpenOptions::new().append(true).create(true).mode(0o600).open(&path)?;
        match store::wait_for_lock(&path, LOCK_TIMEOUT)? {
            Err(nix::Error::EWOULDBLOCK) => {
                Err(Error::Invalid("another ibscope disable is still running".into()))
            }
            outcome => Ok(Self { _lock: outcome.ok() }),
        }
    }
}

/// The history of the subnet in a snapshot, for recording changes. Each method commits to disk
/// before it returns.
pub struct ChangeLog<'a> {
    /// The history's folder.
    pub folder: &'a Path,
    /// A snapshot of the subnet. A run must have recorded that subnet.
    pub snapshot: &'a Snapshot,
    /// The time of the change.
    pub time: SystemTime,
}

impl ChangeLog<'_> {
    /// Stores `repair` in place of the earlier repair of its port, with an event.
    pub fn put_repair(&self, repair: &Repair, kind: EventKind, message: &str) -> Result<()> {
        self.replace_repair(repair, std::slice::from_ref(repair), kind, message)
    }

    /// Takes back [`Self::put_repair`], because the port did not change. `before` has the repairs
    /// that the port or its planes had then.
    pub fn take_back(&self, repair: &Repair, before: &[Repair], why: &str) -> Result<()> {
        self.replace_repair(repair, before, EventKind::ChangeFailed, why)
    }

    fn replace_repair(
        &self,
        old: &Repair,
        new: &[Repair],
        kind: EventKind,
        message: &str,
    ) -> Result<()> {
        let event = Period::at(self.time.into()).event(kind, old.ends().cloned(), message);
        self.change(event, |state| {
            let ports = || old.planes.iter().copied().chain([old.key()]);
            state.repairs.retain(|repair| !ports().any(|port| repair.has_end(port)));
            state.repairs.extend(new.iter().cloned());
        })
    }

    /// Records that the counters of `ports` were cleared. The snapshot has their counters from after
    /// the clearing, and later runs compare with those.
    pub fn counters_were_reset(&self, ports: &[PortId], user: &str) -> Result<()> {
        let snapshot = self.snapshot;
        // Port 0 stands for a whole switch.
        let mut names: Vec<_> = ports.iter().map(|&port| snapshot.agent_port(port)).collect();
        names.dedup();
        let names = if ports.len() < 3 { ports } else { &names };
        let message = format!("{user} cleared the counters of {}", count(ports.len(), "port"));
        let names = names.iter().map(|&port| snapshot.name_of(port));
        let event = Period::at(self.time.into()).event(EventKind::CountersReset, names, message);
        self.change(event, |state| {
            for &port in ports {
                // The counters in the PHY registers were not cleared.
                let cleared = PortReadings { phy: None, ..PortReadings::of(&snapshot[port]) };
                start_again(state, snapshot.key_of(port), &cleared);
            }
        })
    }

    fn change(&self, event: Event, edit: impl FnOnce(&mut State)) -> Result<()> {
        let mut store = Store::open_existing(self.folder)?;
        let db = store.write()?;
        let mut subject = subjects::subnet_of(&db, self.snapshot)?
            .ok_or_else(|| Error::Invalid("it does not know this subnet".into()))?;
        let stored = subnet::load(&db, &subject)?;
        let mut state = stored.clone();
        edit(&mut state);
        events::add(&db, &subject, &[event])?;
        subnet::save(&db, &mut subject, &stored, &state)?;
        // A switch does not flag a change that a Set made, so the next run must discover the fabric.
        let sql = "DELETE FROM documents WHERE subject = ? AND name = ?";
        db.execute(sql, rusqlite::params![subject.id, subnet::SNAPSHOT])?;
        Ok(db.commit()?)
    }
}

fn start_again(state: &mut State, port: PortKey, cleared: &PortReadings) {
    if cleared.is_empty() || !state.latest.contains_key(&port) {
        return;
    }
    for set in [&mut state.latest, &mut state.restarts] {
        let readings = Arc::make_mut(set).entry(port);
        readings.counters = cleared.counters.clone().or(readings.counters.take());
        readings.fec = cleared.fec.clone().or(readings.fec.take());
    }
    if state.onsets.contains_key(&port) {
        let onset = Arc::make_mut(&mut state.onsets).entry(port);
        onset.counters = None;
        onset.fec = None;
    }
}
