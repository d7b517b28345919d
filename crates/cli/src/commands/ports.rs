//! `ibscope ports`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use ibscope_fabric::local::LocalPort;

use crate::local::Host;
use crate::options::{FormatOptions, TableFormat};
use crate::outcome::Outcome;
use crate::render::ports::{self, Described};

/// List this host's RDMA ports, and what each can do
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope ports
  ibscope ports -C mlx5_0 --json
  ibscope ports --exclude 'mlx5_bond_*'")]
pub(super) struct Ports {
    /// Only this device
    #[arg(short = 'C', long, value_name = "NAME")]
    device: Option<String>,

    /// Only this port
    #[arg(short = 'P', long, value_name = "N")]
    port: Option<u8>,

    /// Leave these unread: devices or DEVICE:PORT, with * and ?, between commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude: Vec<String>,

    /// In place of /sys
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,
}

impl Ports {
    pub(super) fn run(self) -> Result<Outcome> {
        let host = |device, port| Host::new(self.sysfs.as_deref(), device, port, &self.exclude);
        // An SMI device is known by its partner, and a device's capabilities by all of its ports.
        let (named, whole) = (host(self.device.clone(), self.port).ports()?, host(None, None));
        let all = whole.ports()?;
        let is_named = |port: &&LocalPort| {
            named.iter().any(|named| (&named.device, named.number) == (&port.device, port.number))
        };
        let shown: Vec<_> =
            all.iter().filter(is_named).map(|port| Described::read(&whole.sysfs, port)).collect();
        match self.format.get() {
            TableFormat::Text => ports::text(&shown),
            TableFormat::Json => ports::json(&shown, &all),
            TableFormat::Csv => ports::csv(&shown),
        }?;
        Ok(Outcome::Fine)
    }
}
