//! The local ports through which SRP storage is reached, each with its initiator.

pub(crate) mod keeper;
pub(crate) mod log;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ibscope_fabric::local::{LocalPort, Need, Protocol, Wanted};
use ibscope_host::{SrpInitiator, Sysfs};
use ibscope_sim::SimulatedInitiator;
use ibscope_srp::{Attachment, Initiator, Outcome, Place, Policy, Scan, Target};

use crate::local;
use crate::options::AccessOptions;
use crate::outcome::Unreachable;
use crate::session::{Connection, trace};

/// Where logins go. Only a real port has the kernel's.
#[derive(Clone)]
pub(crate) enum Logins {
    Kernel(Box<SrpInitiator>),
    Simulated(SimulatedInitiator),
}

impl Logins {
    pub(crate) fn initiator(&mut self) -> &mut dyn Initiator {
        match self {
            Self::Kernel(initiator) => initiator.as_mut(),
            Self::Simulated(initiator) => initiator,
        }
    }
}

/// Where to look, and through which local ports.
pub(crate) struct Search {
    pub(crate) access: AccessOptions,
    pub(crate) place: Place,
    /// Through the best local port alone, instead of all.
    pub(crate) uses_one_port: bool,
}

/// A port that is yet to be opened, which happens on the thread that will use it.
pub(crate) struct Way {
    access: AccessOptions,
    /// The port, if it is real.
    local: Option<LocalPort>,
}

impl Search {
    fn is_real(&self) -> bool {
        self.access.sim.is_none() && self.access.replay.is_none()
    }

    fn sysfs(&self) -> Sysfs {
        local::sysfs(self.access.sysfs.as_deref())
    }

    fn wanted(&self) -> Wanted {
        let mut wanted = Wanted::default();
        (wanted.device, wanted.port) = (self.access.device.clone(), self.access.port);
        wanted.need =
            if matches!(self.place, Place::Gid(_)) { Need::Gids } else { Need::Administration };
        wanted
    }

    /// The ports that can do the job now. There is at least one.
    pub(crate) fn ways(&self) -> Result<Vec<Way>> {
        let way = |local: Option<LocalPort>, named: Option<(String, u8)>| {
            let mut access = self.access.clone();
            if let Some((device, number)) = named {
                (access.device, access.port) = (Some(device), Some(number));
            }
            Way { access, local }
        };
        let mut ways: Vec<_> = match (&self.access.replay, &self.access.sim) {
            (Some(path), _) => {
                trace::ports(&self.access, path)?.into_iter().map(|port| way(None, port)).collect()
            }
            (None, Some(_)) => vec![way(None, None)],
            (None, None) => {
                let ports = ibscope_host::usable_ports(&self.sysfs(), &self.wanted());
                let ports = ports.map_err(|why| Unreachable(self.explained(&why.to_string())))?;
                let named =
                    |port: LocalPort| way(Some(port.clone()), Some((port.device, port.number)));
                ports.into_iter().map(named).collect()
            }
        };
        ways.truncate(if self.uses_one_port { 1 } else { usize::MAX });
        Ok(ways)
    }

    fn explained(&self, refusal: &str) -> String {
        let is_roce = |port: &LocalPort| port.protocol() == Protocol::Roce;
        let has_roce = self.sysfs().ports().is_ok_and(|ports| ports.iter().any(is_roce));
        match has_roce && !matches!(self.place, Place::Gid(_)) {
            true => format!("{refusal}\nOn RoCE, `ibscope srp list --gid GID` asks one target."),
            false => refusal.to_owned(),
        }
    }

    pub(crate) fn open(&self, way: Way) -> Result<Port> {
        // No progress is shown, since several ports work at once.
        let connection =
            Connection::open_until(&way.access, self.wanted().need, Some(Arc::default()))?;
        let logins = connection.logins.clone().context(
            "the trace was not made by an srp command, so it does not tell where its port was",
        )?;
        let name = way.name().unwrap_or_else(|| "simulator".into());
        let local = way.local.map(|port| (self.sysfs(), port));
        Ok(Port { name, place: self.place, connection, logins, local })
    }

    /// Does `job` on all ports at once. One that cannot be opened hides no other.
    pub(crate) fn on_each_port<T: Send>(
        &self,
        job: impl Fn(Port) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let (ways, job) = (self.ways()?, &job);
        Ok(thread::scope(|scope| {
            let start = |way| scope.spawn(move || job(self.open(way)?));
            let threads: Vec<_> = ways.into_iter().map(start).collect();
            threads.into_iter().map(joined).collect()
        }))
    }
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Way {
    fn name(&self) -> Option<String> {
        let (device, number) = self.access.device.as_deref().zip(self.access.port)?;
        Some(LocalPort::new(device, number).to_string())
    }
}

/// An open port.
pub(crate) struct Port {
    /// As in "mlx5_0 port 1".
    pub(crate) name: String,
    place: Place,
    connection: Connection,
    pub(crate) logins: Logins,
    local: Option<(Sysfs, LocalPort)>,
}

impl Port {
    pub(crate) fn local(&self) -> Option<&LocalPort> {
        self.local.as_ref().map(|(_, port)| port)
    }

    fn now(&mut self) -> Duration {
        self.connection.engine().run(async |client| client.now())
    }

    pub(crate) fn attachment(&mut self) -> Attachment {
        let now = self.now();
        self.logins.initiator().attachment(now)
    }

    pub(crate) fn scan(&mut self) -> Result<Scan> {
        let (local, place) = (self.attachment(), self.place);
        let engine = self.connection.engine();
        let scan = engine.run(async |client| ibscope_srp::scan(client, &local, place).await);
        self.connection.check().map(|()| scan)
    }

    /// `policy`, with this port's own address as the source of a login by address.
    pub(crate) fn fitted(&self, policy: &Policy) -> Policy {
        let mut policy = policy.clone();
        if let Some(((sysfs, port), address)) = self.local.as_ref().zip(policy.address) {
            policy.source = policy.source.or_else(|| sysfs.source_address(port, address.ip()));
        }
        policy
    }

    /// Fails if no login under `policy` could succeed.
    pub(crate) fn check_can_log_in(&mut self, policy: &Policy) -> Result<()> {
        let (is_roce, name) = (self.attachment().is_roce, &self.name);
        ensure!(
            !is_roce || policy.address.is_some(),
            "{name} is a RoCE port, where a login needs the target's --address IP:PORT"
        );
        Ok(())
    }

    pub(crate) fn connect(
        &mut self,
        policy: &Policy,
        targets: &[Target],
        report: impl FnMut(&Target, &Outcome),
    ) {
        let (now, policy) = (self.now(), self.fitted(policy));
        ibscope_srp::connect(self.logins.initiator(), now, &policy, targets, report);
    }
}
