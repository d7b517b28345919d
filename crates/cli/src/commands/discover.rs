//! `ibscope discover`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use ibscope_fabric::file::write_topology;

use crate::options::{FabricOptions, Format, FormatOptions};
use crate::outcome::Outcome;
use crate::render;
use crate::session::{Session, Wants};

/// List the nodes and links; needs no subnet manager
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope discover
  ibscope discover --format ibnetdiscover > fabric.topo
  ibscope discover --from fabric.topo --format dot | dot -Tsvg > fabric.svg")]
pub(super) struct Discover {
    #[command(flatten)]
    format: FormatOptions<TopologyFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum TopologyFormat {
    #[default]
    Text,
    Json,
    Csv,
    Dot,
    Ibnetdiscover,
}

impl Format for TopologyFormat {
    const JSON: Self = Self::Json;
}

impl Discover {
    pub(super) fn run(self) -> Result<Outcome> {
        let session =
            Session::read(&self.fabric, &Wants { link_states: true, ..Wants::default() })?;
        session.warn_if_partial();
        let Session { snapshot, scope, .. } = &session;
        match self.format.get() {
            TopologyFormat::Text => render::topology::text(&session),
            TopologyFormat::Json => render::topology::json(&session),
            TopologyFormat::Csv => {
                render::links::csv(scope.links(snapshot).map(render::links::Row::of_link))
            }
            TopologyFormat::Dot => render::dot::graph(snapshot, scope),
            TopologyFormat::Ibnetdiscover => {
                render::plain(|out| write_topology(snapshot, scope, out))
            }
        }?;
        Ok(Outcome::Fine)
    }
}
