//! The options of the formats for schedulers.

use anyhow::Result;
use clap::Args;
use ibscope_core::{CollectOptions, PlacementOptions};
use ibscope_jobs::placement::{AdapterNames, Placement};

use super::{FabricOptions, PlanOptions, StateOptions};
use crate::stderr::{note_scope, warn};

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "For Slurm and Kubernetes")]
pub(crate) struct SchedulerOptions {
    /// Place each host by the adapters with these names only, as in 'mlx5_[0-3],mlx5_10'
    #[arg(long, value_name = "GLOB")]
    adapters: Vec<String>,

    /// The key of each Kubernetes label, without the number of the tier [default: fabric.topograph.run/tier-]
    #[arg(long, value_name = "PREFIX", value_parser = label_prefix)]
    label_prefix: Option<String>,

    #[command(flatten)]
    plan: PlanOptions,

    #[command(flatten)]
    state: StateOptions,
}

/// A label's key is an optional domain with a slash, and a name of at most 63 characters.
fn label_prefix(text: &str) -> Result<String, &'static str> {
    let is_valid = |part: &str, max_length: usize| {
        part.len() <= max_length
            && part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let (domain, name) = text.split_once('/').map_or((None, text), |(it, name)| (Some(it), name));
    (domain.is_none_or(|domain| is_valid(domain, 253)) && is_valid(name, 60))
        .then(|| text.to_owned())
        .ok_or("write the start of a label's key, such as example.com/tier-")
}

impl SchedulerOptions {
    pub(crate) fn is_used(&self) -> bool {
        !self.adapters.is_empty() || self.label_prefix.is_some() || self.plan.expect.is_some()
    }

    pub(crate) fn label_prefix(&self) -> &str {
        self.label_prefix.as_deref().unwrap_or("fabric.topograph.run/tier-")
    }

    /// Reads the fabric, and places its hosts.
    pub(crate) fn place_hosts(&self, fabric: &FabricOptions) -> Result<Placement> {
        let adapters = (!self.adapters.is_empty()).then(|| self.adapters.join(",").parse());
        let adapters: Option<AdapterNames> =
            adapters.transpose().map_err(|why| anyhow::anyhow!("--adapters: {why}"))?;
        let config = self.plan.files(fabric).read()?;
        config.warnings.iter().for_each(warn);
        let source = self.state.apply(fabric.source()?, None);
        let whole_fabric =
            CollectOptions { hosts: None, ..fabric.narrow(CollectOptions::topology_only()) };
        let collection = source.collect(whole_fabric)?;
        collection.gaps().iter().for_each(warn);
        let options = PlacementOptions { hosts: fabric.hosts(), adapters, plan: config.plan };
        let (placement, scope) = source.place_hosts(&collection, &options)?;
        note_scope(&scope);
        Ok(placement)
    }
}
