//! `ibscope sim`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{self, Command};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use ibscope_fabric::Scope;
use ibscope_fabric::file::write_topology;
use ibscope_sim::{FatTree, Server};
use ibscope_wire::Rate;

use crate::outcome::Outcome;
use crate::stderr::{StderrObserver, note};
use ibscope_core::{files, load_simulation};

/// Generate simulated fabrics, and serve them to other programs
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  ibscope sim generate --radix 8 --pods 2 > tree.topo
  ibscope sim serve demo -- ibsim-run ibnetdiscover")]
pub(super) enum Sim {
    Generate(Generate),
    Serve(Serve),
}

/// Serve a simulated fabric to programs that run under ibsim-run
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope sim serve demo -- ibsim-run ibnetdiscover
  ibscope sim serve cluster.toml --no-sm &      then: ibsim-run opensm")]
pub(super) struct Serve {
    /// 'demo', a scenario or a topology file
    scenario: PathBuf,

    /// Leave the fabric unconfigured, for a real subnet manager
    #[arg(long)]
    no_sm: bool,

    /// The server's socket name [default: $IBSIM_SOCKNAME or 'sim'; with a command, a unique name]
    #[arg(long, value_name = "NAME")]
    socket: Option<String>,

    /// Run this command, serve until it ends, and exit with its status
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Write a three-level fat tree as a topology file, for --sim or ibsim
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope sim generate --radix 40 --pods 2 > 800.topo      a pod has RADIX²/4 hosts
  ibscope check --sim 800.topo")]
pub(super) struct Generate {
    /// The number of ports on each switch
    #[arg(long, default_value_t = 8)]
    radix: u8,

    /// The number of pods of leaves and spines; a single pod has no core switches
    #[arg(long, default_value_t = 2)]
    pods: u8,

    /// The rate of every link
    #[arg(long, default_value = "4xHDR")]
    rate: Rate,

    /// What the hosts' names start with
    #[arg(long, value_name = "TEXT", default_value = "node")]
    host_prefix: String,

    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

impl Sim {
    pub(super) fn run(self) -> Result<Outcome> {
        match self {
            Self::Serve(serve) => serve.run(),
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

const SOCKET_VARIABLE: &str = "IBSIM_SOCKNAME";

impl Serve {
    fn run(self) -> Result<Outcome> {
        let mut fabric = load_simulation(&self.scenario, &StderrObserver::default())?;
        if self.no_sm {
            fabric.unconfigure();
        }
        let name = self.socket.unwrap_or_else(|| {
            if self.command.is_empty() {
                std::env::var(SOCKET_VARIABLE).unwrap_or_else(|_| "sim".into())
            } else {
                format!("ibscope{}", process::id())
            }
        });
        let mut server =
            Server::bind(fabric, &name).with_context(|| format!("cannot listen as {name:?}"))?;
        let Some((program, arguments)) = self.command.split_first() else {
            note(format_args!(
                "The simulator is ready: {SOCKET_VARIABLE}={} ibsim-run COMMAND",
                name.escape_debug()
            ));
            return Ok(server.run(|| Ok(None))?);
        };
        let mut child = Command::new(program)
            .args(arguments)
            .env(SOCKET_VARIABLE, &name)
            .spawn()
            .with_context(|| format!("cannot run {program:?}"))?;
        let status = server.run(|| child.try_wait())?;
        Ok(Outcome::Status(
            status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
        ))
    }
}
