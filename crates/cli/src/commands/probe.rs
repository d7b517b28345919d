//! `ibscope probe`.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use ibscope_fabric::local::{Capability, LocalPort, Wanted};
use ibscope_fabric::{printable, some_of};
use ibscope_host::Sysfs;

use crate::options::{self, DumpFormat, FormatOptions};
use crate::outcome::Outcome;
use crate::stdout;
use ibscope_core::Error;

/// Test whether this host can open an RDMA connection to an address
#[derive(Args)]
#[command(after_help = "\
No connection is made, but the program that listens sees an aborted attempt.
Exit status: 0 if a program listens there, 1 if not, 3 if this host cannot send the request.

Examples:
  ibscope probe 192.0.2.7:4420             NVMe over Fabrics
  ibscope probe nfs1-ib:20049 -C mlx5_1    NFS, through one adapter
  ibscope probe '[2001:db8::7]:988' --json")]
pub(super) struct Probe {
    /// The endpoint: an IP address or host name, and a port
    #[arg(value_name = "ADDRESS:PORT")]
    endpoint: String,

    /// Go through this device [default: the one that the routing table chooses]
    #[arg(short = 'C', long, value_name = "NAME")]
    device: Option<String>,

    /// Go through this local port
    #[arg(short = 'P', long, value_name = "N")]
    port: Option<u8>,

    /// Send from this local address
    #[arg(long, value_name = "IP", conflicts_with_all = ["device", "port"])]
    source: Option<IpAddr>,

    /// How long each step may take. A number without a unit means milliseconds
    #[arg(long, value_name = "TIME", value_parser = options::timeout, default_value = "5s")]
    timeout: Duration,

    /// Read this directory instead of /sys
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,
}

impl Probe {
    pub(super) fn run(self) -> Result<Outcome> {
        let endpoint = endpoint(&self.endpoint)?;
        let sysfs = self.sysfs.as_deref().map_or_else(Sysfs::default, Sysfs::at);
        let mut wanted = Wanted::default();
        wanted.device = self.device;
        wanted.port = self.port;
        let ports = ibscope_host::ports_with(&sysfs, &wanted)
            .map_err(|why| Error::Unreachable(why.to_string()))?;
        let usable = ports_with_cm(&ports, &wanted)?;
        let is_port_named = wanted.device.is_some() || wanted.port.is_some();
        let source = if is_port_named {
            Some(source_address(&sysfs, &usable, endpoint.ip())?)
        } else {
            self.source
        };
        let probe = ibscope_host::probe::Probe::run(&sysfs, endpoint, source, self.timeout)
            .map_err(|error| Error::Unreachable(error.to_string()))?;
        if let Some(chosen) = probe.port.as_ref().filter(|chosen| !wanted.names(chosen)) {
            bail!(Error::Unreachable(format!(
                "the kernel went through {chosen} instead, which has the same address"
            )));
        }
        stdout::print(|out| match self.format.get() {
            DumpFormat::Text => ibscope_output::probe::text(out, endpoint, &probe),
            DumpFormat::Json => {
                ibscope_output::probe::json(out, stdout::json_style(), endpoint, &probe)
            }
        })?;
        Ok(if probe.answer.found_a_listener() { Outcome::Fine } else { Outcome::BadNews })
    }
}

fn endpoint(text: &str) -> Result<SocketAddr> {
    let wrong = || {
        format!(
            "{} is not an ADDRESS:PORT, such as 192.0.2.7:4420 or [2001:db8::7]:4420",
            printable(text)
        )
    };
    let found = text.to_socket_addrs().with_context(wrong)?.next();
    found.filter(|found| found.port() != 0 && !found.ip().is_unspecified()).with_context(wrong)
}

/// The wanted ports that may have a connection manager.
fn ports_with_cm<'a>(ports: &'a [LocalPort], wanted: &Wanted) -> Result<Vec<&'a LocalPort>> {
    let connects = |port: &&LocalPort| {
        [Capability::IbCm, Capability::IwCm].iter().any(|&cm| port.has(cm) != Some(false))
    };
    let (usable, others): (Vec<_>, Vec<_>) =
        ports.iter().filter(connects).partition(|port| wanted.names(port));
    if usable.is_empty() {
        let names = |ports: Vec<&LocalPort>| {
            some_of(&ports.iter().map(ToString::to_string).collect::<Vec<_>>(), 8)
        };
        let elsewhere = if others.is_empty() {
            "no port of this host has one".to_owned()
        } else {
            format!("there is one on {}", names(others))
        };
        let named = names(ports.iter().filter(|port| wanted.names(port)).collect());
        bail!(Error::Unreachable(format!(
            "there is no connection manager (ib_cm or iw_cm) on {named}; {elsewhere}"
        )));
    }
    Ok(usable)
}

fn source_address(sysfs: &Sysfs, ports: &[&LocalPort], peer: IpAddr) -> Result<IpAddr> {
    let family = if peer.is_ipv4() { "IPv4" } else { "IPv6" };
    let active_first = ports.iter().filter(|port| port.is_active()).chain(ports);
    let found = active_first.into_iter().find_map(|port| sysfs.source_address(port, peer));
    found.with_context(|| {
        Error::Unreachable(format!(
            "{} has no network interface with an {family} address",
            ports[0]
        ))
    })
}
