//! Choosing among this host's own ports, and reading their counters.

use std::cell::RefCell;
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, bail};
use clap::Args;
use ibscope_fabric::local::{LocalCounters, LocalPort, parse_counters};
use ibscope_fabric::{printable, some_of};
use ibscope_host::Sysfs;
use wildmatch::WildMatch;

use crate::files;
use crate::options::{AccessOptions, TimeOptions};
use crate::outcome::Unreachable;

/// An option that requires `--local` must also conflict with these, or clap lets them excuse it.
pub(crate) const OF_A_FABRIC: [&str; 6] = ["sim", "replay", "trace", "from", "topology", "hosts"];

/// For a command that can also look at this host instead of the fabric.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct LocalOptions {
    /// This host's own ports, from sysfs, instead of the fabric; needs no root
    #[arg(long, conflicts_with_all = OF_A_FABRIC)]
    pub(crate) local: bool,

    /// With --local, leave these unread: devices or DEVICE:PORT, with * and ?, between commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "local")]
    #[arg(conflicts_with_all = OF_A_FABRIC)]
    exclude: Vec<String>,
}

impl LocalOptions {
    pub(crate) fn host(&self, access: &AccessOptions) -> Host {
        let (device, port) = (access.device.clone(), access.port);
        Host::new(access.sysfs.as_deref(), device, port, &self.exclude)
    }
}

/// The ports of this host that the options leave.
pub(crate) struct Host {
    pub(crate) sysfs: Sysfs,
    device: Option<String>,
    port: Option<u8>,
    exclude: Vec<WildMatch>,
}

/// The ports, their counters, and those of an earlier time.
#[derive(Default)]
pub(crate) struct Readings {
    pub(crate) ports: Vec<LocalPort>,
    pub(crate) now: Vec<LocalCounters>,
    pub(crate) earlier: Option<Vec<LocalCounters>>,
}

pub(crate) fn sysfs(root: Option<&Path>) -> Sysfs {
    root.map(Sysfs::at).unwrap_or_default()
}

impl Host {
    pub(crate) fn new(
        root: Option<&Path>,
        device: Option<String>,
        port: Option<u8>,
        exclude: &[String],
    ) -> Self {
        let exclude = exclude.iter().map(|pattern| WildMatch::new(pattern.trim())).collect();
        Self { sysfs: sysfs(root), device, port, exclude }
    }

    fn includes(&self, device: &str, number: u8) -> bool {
        let port = format!("{device}:{number}");
        self.device.as_ref().is_none_or(|wanted| wanted == device)
            && self.port.is_none_or(|wanted| wanted == number)
            && !self.exclude.iter().any(|pattern| pattern.matches(device) || pattern.matches(&port))
    }

    /// The ports, of which there is at least one. No file of any other is read.
    pub(crate) fn ports(&self) -> Result<Vec<LocalPort>> {
        let seen = RefCell::new(Vec::new());
        let ports = self.sysfs.ports_where(|device, number| {
            seen.borrow_mut().push(LocalPort::new(device, number).to_string());
            self.includes(device, number)
        });
        let ports = ports.with_context(|| Unreachable("cannot list the RDMA devices".into()))?;
        if ports.is_empty() {
            let device = self.device.as_deref().map(|device| format!(" {}", printable(device)));
            let number = self.port.map(|number| format!(" port {number}"));
            let spared =
                (!self.exclude.is_empty()).then(|| " port that is not excluded".to_owned());
            let named: String = [device, number, spared].into_iter().flatten().collect();
            bail!(Unreachable(match &seen.borrow()[..] {
                [] => "this host has no RDMA device".into(),
                seen => format!("this host has no{named}; it has {}", some_of(seen, 32)),
            }));
        }
        Ok(ports)
    }

    pub(crate) fn counters(&self, ports: &[LocalPort]) -> Vec<LocalCounters> {
        ports.iter().map(|port| self.sysfs.counters(port)).collect()
    }

    /// Reads the ports that `list` gives, and their counters, after the wait that `time` asks for.
    /// With both an interval and a file, the file is the earlier reading.
    pub(crate) fn read(
        &self,
        time: &TimeOptions,
        list: impl Fn() -> Result<Vec<LocalPort>>,
    ) -> Result<Readings> {
        let stored = time.since.as_deref().map(|path| files::read(path, parse_counters));
        let mut earlier = stored.transpose()?;
        earlier
            .iter_mut()
            .for_each(|all| all.retain(|then| self.includes(&then.device, then.port)));
        if let Some(interval) = time.interval {
            let first = self.counters(&list()?);
            earlier.get_or_insert(first);
            thread::sleep(interval);
        }
        let ports = list()?;
        Ok(Readings { now: self.counters(&ports), ports, earlier })
    }
}
