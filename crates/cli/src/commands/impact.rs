//! `ibscope impact`.

use anyhow::Result;
use clap::Args;
use ibscope_core::{CollectOptions, slurm};
use ibscope_fabric::Target;
use ibscope_jobs::impact::{Impact, Outage};
use ibscope_output::impact::Listing;

use crate::options::{DumpFormat, FabricOptions, FormatOptions};
use crate::outcome::Outcome;
use crate::stdout;

/// Say which hosts and jobs depend on a link or switch
#[derive(Args)]
#[command(mut_arg("host_list", |hosts| hosts.hide(true)), mut_arg("job", |job| job.hide(true)))]
#[command(after_help = "\
This changes nothing. The running jobs come from Slurm's squeue.

Examples:
  ibscope impact leaf07:12    one link
  ibscope impact spine00-00   a whole switch")]
pub(super) struct ImpactCommand {
    /// A switch, a host, or the port at either end of a link
    #[arg(conflicts_with = "hosts")]
    target: Target,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl ImpactCommand {
    pub(super) fn run(self) -> Result<Outcome> {
        let options = CollectOptions {
            link_states: true,
            adaptive_routing: true,
            virtual_ports: true,
            ..CollectOptions::topology_only()
        };
        let snapshot = &self.fabric.collect(options)?.snapshot;
        let outage = &Outage::of_target(snapshot, &self.target)?;
        let running = slurm::running_jobs();
        let jobs = running.as_deref().map_err(ToString::to_string);
        let listing = Listing { snapshot, outage, impact: &Impact::of(snapshot, outage), jobs };
        stdout::print(|out| match self.format.get() {
            DumpFormat::Text => listing.text(out),
            DumpFormat::Json => listing.json(out, stdout::json_style()),
        })?;
        Ok(Outcome::Fine)
    }
}
