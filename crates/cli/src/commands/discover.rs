//! `ibscope discover`.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use ibscope_fabric::Planes;
use ibscope_fabric::file::write_topology;

use crate::options::{FabricOptions, Format, FormatOptions, SchedulerOptions};
use crate::outcome::Outcome;
use crate::stderr::{note_scope, warn};
use crate::stdout;
use ibscope_core::{CollectOptions, Collection};
use ibscope_output::{dot, links, schedulers, topology};

/// List the nodes and links; needs no subnet manager
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope discover
  ibscope discover --format ibnetdiscover > fabric.topo
  ibscope discover --format slurm --hosts 'gpu*' > topology.conf
  ibscope discover --format kubernetes --adapters 'mlx5_[0-3]' > labels.sh
  ibscope discover --from fabric.topo --format dot | dot -Tsvg > fabric.svg")]
pub(super) struct Discover {
    #[command(flatten)]
    format: FormatOptions<TopologyFormat>,

    #[command(flatten)]
    fabric: FabricOptions,

    #[command(flatten)]
    scheduler: SchedulerOptions,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum TopologyFormat {
    #[default]
    Text,
    Json,
    Csv,
    Dot,
    Ibnetdiscover,
    Slurm,
    SlurmBlock,
    SlurmYaml,
    Kubernetes,
}

impl Format for TopologyFormat {
    const JSON: Self = Self::Json;
}

impl Discover {
    pub(super) fn run(self) -> Result<Outcome> {
        use TopologyFormat::*;
        let format = self.format.get();
        let place_hosts = || self.scheduler.place_hosts(&self.fabric);
        match format {
            Text => {
                let collection = self.collect()?;
                stdout::print(|out| topology::text(out, &collection))
            }
            Json => {
                let collection = self.collect()?;
                stdout::print(|out| topology::json(out, stdout::json_style(), &collection))
            }
            Csv => {
                let snapshot = &self.collect()?.snapshot;
                let planes = Planes::of(snapshot);
                let rows = links::Row::of_cables(snapshot, &planes);
                stdout::print(|out| links::csv(out, rows))
            }
            Dot => {
                let snapshot = &self.collect()?.snapshot;
                stdout::print(|out| dot::graph(out, snapshot))
            }
            Ibnetdiscover => {
                let snapshot = &self.collect()?.snapshot;
                stdout::print(|out| write_topology(snapshot, &snapshot.scope, out))
            }
            Slurm => {
                let placement = place_hosts()?;
                stdout::print(|out| schedulers::slurm_tree(out, &placement))
            }
            SlurmBlock | SlurmYaml => {
                let placement = place_hosts()?;
                schedulers::small_block_warning(&placement).into_iter().for_each(warn);
                stdout::print(|out| match format {
                    SlurmBlock => schedulers::slurm_blocks(out, &placement),
                    _ => schedulers::slurm_yaml(out, &placement),
                })
            }
            Kubernetes => {
                let (placement, prefix) = (place_hosts()?, self.scheduler.label_prefix());
                stdout::print(|out| schedulers::kubernetes(out, &placement, prefix))
            }
        }?;
        Ok(Outcome::Fine)
    }

    /// Reads the fabric for a format that is not for a scheduler.
    fn collect(&self) -> Result<Collection> {
        use TopologyFormat::*;
        ensure!(
            !self.scheduler.is_used(),
            "--adapters, --expect and --label-prefix need --format slurm, slurm-block, slurm-yaml or kubernetes"
        );
        let collection = self.fabric.collect(CollectOptions {
            link_states: true,
            virtual_ports: matches!(self.format.get(), Text | Json),
            ..CollectOptions::topology_only()
        })?;
        if matches!(self.format.get(), Csv | Ibnetdiscover) {
            note_scope(&collection.snapshot.scope);
        }
        Ok(collection)
    }
}
