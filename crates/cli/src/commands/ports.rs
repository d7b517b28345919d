//! `ibscope ports`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use ibscope_fabric::local::LocalPort;
use ibscope_health::port_groups;
use ibscope_host::{CounterScope, HostScope};

use crate::options::{AccessOptions, Format, FormatOptions};
use crate::outcome::Outcome;
use crate::stdout;
use ibscope_core::{ConfigFiles, Host, Source};
use ibscope_output::ports::{self, PortDetails};

/// List this host's RDMA ports: their roles, PCIe links, nearest GPUs and capabilities
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope ports
  ibscope ports -C mlx5_0 --json
  ibscope ports --exclude 'mlx5_bond_*'
  ibscope ports --format toml > node.toml   on a healthy host, for check --local --config")]
pub(super) struct Ports {
    /// Only this device
    #[arg(short = 'C', long, value_name = "NAME")]
    device: Option<String>,

    /// Only this port
    #[arg(short = 'P', long, value_name = "N")]
    port: Option<u8>,

    /// Ignore these ports. A name is a device, DEVICE:PORT or a PCI address, and may have * and ?.
    /// Separate the names with commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude: Vec<String>,

    /// Read this directory instead of /sys
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,

    /// Take the ports' roles from this configuration file
    #[arg(long, value_name = "FILE", env = "IBSCOPE_CONFIG")]
    config: Option<PathBuf>,

    #[command(flatten)]
    format: FormatOptions<PortsFormat>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum PortsFormat {
    #[default]
    Text,
    Json,
    Csv,
    /// The groups of ports, for a configuration file
    Toml,
}

impl Format for PortsFormat {
    const JSON: Self = Self::Json;
}

impl Ports {
    pub(super) fn run(self) -> Result<Outcome> {
        let policy = ConfigFiles { policy: self.config, ..ConfigFiles::default() }.read()?.policy;
        let mut source = AccessOptions::default().configure(Source::this_host())?;
        source.sysfs = self.sysfs;
        source.exclude = self.exclude;
        // All ports are read, because a port's role and capabilities depend on the other ports.
        let everything = Host::of(&source);
        let host = everything.read(HostScope {
            counters: CounterScope::Down,
            system: true,
            ..HostScope::default()
        })?;
        everything.warn_of_idle_patterns();
        everything.warn_of_unreadable_devices(&host);
        source.device = self.device;
        source.port = self.port;
        let named = Host::of(&source);
        let groups = port_groups(&host, &policy);
        let details = |port| {
            let role = groups.iter().find(|group| group.contains(port)).map(|group| group.role);
            PortDetails::read(&source.sysfs(), &host, port, role)
        };
        let is_named = |port: &&LocalPort| named.includes(&port.device, port.number);
        let shown: Vec<_> = host.ports.iter().filter(is_named).map(details).collect();
        if shown.is_empty() {
            return Err(named.no_port().into());
        }
        stdout::print(|out| match self.format.get() {
            PortsFormat::Text => ports::text(out, &shown),
            PortsFormat::Json => ports::json(out, stdout::json_style(), &shown, &host.ports),
            PortsFormat::Csv => ports::csv(out, &shown),
            PortsFormat::Toml => ibscope_output::port_groups::toml(out, &host),
        })?;
        Ok(Outcome::Fine)
    }
}
