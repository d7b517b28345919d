//! `ibscope blame`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use ibscope_core::CollectOptions;
use ibscope_core::blame::{BlameOptions, holds_host_snapshots};
use ibscope_output::blame as output;

use crate::options::{
    ConfigOptions, DumpFormat, FabricOptions, FormatOptions, PhyOptions, StateOptions,
};
use crate::outcome::Outcome;
use crate::stdout;

/// Read the logs of a failed job or a bandwidth test, and name the host or link at fault
#[derive(Args)]
#[command(after_help = "\
This reads the errors of NCCL, RCCL, UCX, Open MPI, libfabric and the kernel, and the bandwidths of
perftest. It needs no fabric. If this host can read a fabric, the fabric's findings are added.

Examples:
  ibscope blame slurm-4711.out                 one log with every rank
  ibscope blame logs/ --no-fabric              a folder from another cluster
  ibscope blame logs/ --from monday.json.gz    LIDs and paths from a snapshot
  ibscope blame logs/ --from hosts/            addresses from host snapshots
  ibscope blame pairs/                         the output of ib_write_bw for many pairs")]
pub(super) struct Blame {
    /// Logs, which may be compressed with gzip, or folders of logs [default: standard input]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Read no fabric, and send no MAD
    #[arg(long, conflicts_with_all = ["sim", "replay", "topology", "device", "port", "since"])]
    no_fabric: bool,

    /// A snapshot from before the job failed, to find the adapters and links that are now gone
    #[arg(long, value_name = "SNAPSHOT")]
    since: Option<PathBuf>,

    #[command(flatten)]
    state: StateOptions,

    #[command(flatten)]
    config: ConfigOptions,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Blame {
    pub(super) fn run(mut self) -> Result<Outcome> {
        if self.paths.is_empty() {
            ensure!(!io::stdin().is_terminal(), "name the job's logs, or pipe them in");
            self.paths.push("-".into());
        }
        let has_from = !self.fabric.from.is_empty();
        self.paths.extend(self.fabric.from.extract_if(.., |path| holds_host_snapshots(path)));
        // --from sends no MAD, even if it names only host snapshots.
        let has_only_hosts = has_from && self.fabric.from.is_empty();
        ensure!(
            !has_only_hosts || self.since.is_none(),
            "--since needs a fabric, but --from names only host snapshots; add a saved fabric"
        );
        let config = self.config.files(&self.fabric, None).read()?;
        let source = self.state.apply(self.fabric.source()?, None);
        let collect = CollectOptions {
            since: self.since.clone(),
            registers: self.phy.registers(),
            ..self.fabric.narrow(CollectOptions::default())
        };
        let fabric = (!self.no_fabric && !has_only_hosts).then_some(collect);
        let verdict = source
            .blame(BlameOptions { paths: self.paths, job: self.fabric.job, fabric }, &config)?;
        match self.format.get() {
            DumpFormat::Text => stdout::print_coloured(|out| output::text(out, &verdict)),
            DumpFormat::Json => {
                stdout::print(|out| output::json(out, stdout::json_style(), &verdict))
            }
        }?;
        Ok(Outcome::Fine)
    }
}
