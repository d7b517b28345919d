//! `ibscope snapshot`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Baseline;
use ibscope_fabric::file::{write_snapshot, write_snapshot_gzip};
use ibscope_fabric::local::write_counters;

use crate::local::LocalOptions;
use crate::options::{self, FabricOptions};
use crate::outcome::{Outcome, tell, warn};
use crate::session::phy::PhyOptions;
use crate::session::{Connection, Session, Wants};
use crate::{files, render};

/// Save everything that can be read of the fabric
#[derive(Args)]
#[command(mut_arg("phy", |phy| phy.conflicts_with("local")), after_help = "\
Examples:
  ibscope snapshot monday.json.gz
  ibscope check --from monday.json.gz      the same findings, without the fabric
  ibscope check --since monday.json.gz     what has got worse since
  ibscope snapshot --routes all.json.gz    with the forwarding tables
  ibscope snapshot --local boot.json       this host's counters, for check --local --since")]
pub(super) struct Snapshot {
    /// Where to write it, as JSON; packed if the name ends in .gz
    file: PathBuf,

    /// Read the counters twice, this long apart, and keep both
    #[arg(long, value_name = "TIME", value_parser = options::interval, conflicts_with_all = ["from", "local"])]
    interval: Option<Duration>,

    /// Also save every switch's forwarding table, for `check --routes` and `route`
    #[arg(long, conflicts_with = "local")]
    routes: bool,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    local: LocalOptions,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Snapshot {
    fn is_packed(&self) -> bool {
        self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
    }

    fn of_this_host(&self) -> Result<Outcome> {
        let host = self.local.host(&self.fabric.access);
        let counters = host.counters(&host.ports()?);
        files::write(&self.file, |out| write_counters(&counters, self.is_packed(), out))?;
        let ports = render::count(counters.len(), "port");
        tell(format_args!("Saved the counters of {ports} to {}.", files::shown(&self.file)));
        Ok(Outcome::Fine)
    }

    pub(super) fn run(self) -> Result<Outcome> {
        files::check_writable(&self.file)?;
        if self.local.local {
            return self.of_this_host();
        }
        let wants = Wants {
            link_states: true,
            counters: true,
            fec: true,
            phy: self.phy.phy,
            ticks: true,
            routes: self.routes,
            interval: self.interval,
            ..Wants::default()
        };
        let session = Session::read_what_can_be(&self.fabric, &wants)?;
        files::write(&self.file, |out| {
            if self.is_packed() {
                write_snapshot_gzip(&session.snapshot, out)
            } else {
                write_snapshot(&session.snapshot, out)
            }
        })?;

        session.warn_if_partial();
        let lost = Baseline::new(&session.snapshot, session.plan.as_ref()).lost_links().count();
        if lost > 0 {
            warn(format_args!(
                "{} of the topology file are down and not saved; check --from with --since that file reports them",
                render::count(lost, "link")
            ));
        }
        tell(format_args!(
            "Saved {} to {}.",
            render::summary(session.snapshot.summary()),
            files::shown(&self.file)
        ));
        session.connection.as_ref().map(Connection::check).transpose()?;
        Ok(Outcome::Fine)
    }
}
