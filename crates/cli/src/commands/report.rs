//! `ibscope report`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::files;
use crate::options::{FabricOptions, TimeOptions};
use crate::outcome::{Outcome, tell, warn};
use crate::render::map::Map;
use crate::render::{self, count};
use crate::session::phy::PhyOptions;
use crate::session::{Session, Wants};
use crate::standards::StandardOptions;

/// Write the findings and a map of the fabric as one page that needs no network
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope report fabric.html --interval 30s          with utilisation and error rates
  ibscope report demo.html --sim demo --interval 10s
  ibscope report monday.html --from monday.json.gz   from a snapshot or topology file")]
pub(super) struct Report {
    /// Where to write it
    #[arg(value_name = "FILE.html")]
    file: PathBuf,

    #[command(flatten)]
    time: TimeOptions,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    standards: StandardOptions,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Report {
    pub(super) fn run(self) -> Result<Outcome> {
        files::check_writable(&self.file)?;
        let standards = self.standards.read(&self.fabric)?;
        let wants = Wants {
            link_states: true,
            counters: true,
            fec: true,
            phy: self.phy.phy,
            interval: self.time.interval,
            since: self.time.since.as_deref(),
            plan: standards.plan.as_ref(),
            ..Wants::default()
        };
        let session = Session::read(&self.fabric, &wants)?;
        let (snapshot, past) = (&session.snapshot, session.past.as_ref().or(session.plan.as_ref()));

        let mut check = standards.check(snapshot);
        (check.since, check.missing_hosts) = (past, session.missing_hosts.clone());
        let report = &check.run();
        report.remarks.iter().for_each(warn);

        let map = Map { snapshot, past, report, source: &session.source, refresh: None };
        files::write(&self.file, |out| map.write(out))?;
        tell(format_args!(
            "Wrote {} and a map of {} to {}.",
            count(report.findings.len(), "finding"),
            render::summary(snapshot.summary()),
            files::shown(&self.file)
        ));
        Ok(Outcome::Fine)
    }
}
