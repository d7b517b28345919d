//! `ibscope sim`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use ibscope_fabric::Scope;
use ibscope_fabric::file::write_topology;
use ibscope_sim::FatTree;
use ibscope_wire::Rate;

use crate::files;
use crate::outcome::Outcome;

/// Make simulated fabrics
#[derive(Subcommand)]
pub(super) enum Sim {
    Generate(Generate),
}

/// Write a three-level fat tree as a topology file, for --sim or ibsim
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope sim generate --radix 40 --pods 2 > 800.topo      a pod has RADIX²/4 hosts
  ibscope check --sim 800.topo")]
pub(super) struct Generate {
    /// Ports on each switch
    #[arg(long, default_value_t = 8)]
    radix: u8,

    /// Pods of leaves and spines; one needs no core switches
    #[arg(long, default_value_t = 2)]
    pods: u8,

    /// The rate of every link
    #[arg(long, default_value = "4xHDR")]
    rate: Rate,

    /// What the hosts' names start with
    #[arg(long, value_name = "TEXT", default_value = "node")]
    host_prefix: String,

    /// Where to write it
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

impl Sim {
    pub(super) fn run(self) -> Result<Outcome> {
        match self {
            Self::Generate(Generate { radix, pods, rate, host_prefix, output }) => {
                let tree = FatTree::new(radix, pods)?
                    .with_rate(rate)
                    .with_host_prefix(&host_prefix)
                    .build();
                files::write(&output, |out| write_topology(&tree, &Scope::everything(), out))?;
                Ok(Outcome::Fine)
            }
        }
    }
}
