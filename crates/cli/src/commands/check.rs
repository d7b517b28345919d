//! `ibscope check`.

mod local;

use anyhow::{Result, ensure};
use clap::Args;
use ibscope_fabric::Target;
use ibscope_health::{Report, Severity};

use crate::local::{LocalOptions, OF_A_FABRIC};
use crate::options::{FabricOptions, FormatOptions, TableFormat, TimeOptions};
use crate::outcome::{Outcome, warn};
use crate::session::phy::PhyOptions;
use crate::session::{Session, Wants};
use crate::standards::StandardOptions;
use crate::{files, render};

/// Find the bad links, and say what to do about each
#[derive(Args, Default)]
#[command(mut_arg("expect", |expect| expect.conflicts_with("local")))]
#[command(mut_arg("phy", |phy| phy.conflicts_with("local")), after_help = "\
Examples:
  ibscope check                           one read: everything that is wrong or once was
  ibscope check --interval 60s            also which errors are rising, and congestion
  ibscope check --since monday.json.gz    also which links are gone
  ibscope check --expect cables.csv       also which cables are missing or in the wrong port
  ibscope check --routes                  also whether every pair is routed, free of loops
  ibscope check --phy                     also NVIDIA's registers: error rates, optics, firmware
  ibscope check --hosts 'gpu[01-64]'      only the links that a job depends on
  ibscope check --local --expect-ports 8  only this host, as before a job; needs no root")]
pub(super) struct Check {
    /// Only this node's or port's links
    #[arg(conflicts_with_all = ["hosts", "local"])]
    target: Option<Target>,

    #[command(flatten)]
    pub(super) time: TimeOptions,

    /// Read every forwarding table, and check the routes between all adapters
    #[arg(long, conflicts_with = "local")]
    routes: bool,

    #[command(flatten)]
    standards: StandardOptions,

    #[command(flatten)]
    phy: PhyOptions,

    #[command(flatten)]
    local: LocalOptions,

    /// With --local, the least number of active ports
    #[arg(long, value_name = "N", requires = "local", conflicts_with_all = OF_A_FABRIC)]
    #[arg(conflicts_with_all = ["target", "routes", "expect", "phy"])]
    expect_ports: Option<usize>,

    /// Show every finding in full, and every port of each
    #[arg(long)]
    pub(super) all: bool,

    #[command(flatten)]
    pub(super) format: FormatOptions<TableFormat>,

    #[command(flatten)]
    pub(super) fabric: FabricOptions,
}

impl Check {
    pub(super) fn run(self) -> Result<Outcome> {
        let standards = self.standards.read(&self.fabric)?;
        if self.local.local {
            return self.check_this_host(standards).map(|report| outcome(&report));
        }
        let (target, interval, since) =
            (self.target.as_ref(), self.time.interval, self.time.since.as_deref());
        let session = Session::read(
            &self.fabric,
            &Wants {
                target,
                peers: true,
                link_states: true,
                counters: true,
                fec: true,
                routes: self.routes,
                phy: self.phy.phy,
                interval,
                since,
                plan: standards.plan.as_ref(),
                ..Wants::default()
            },
        )?;

        let mut check = standards.check(&session.snapshot);
        check.since = session.past.as_ref().or(session.plan.as_ref());
        check.routes = self.routes;
        check.missing_hosts = session.missing_hosts.clone();
        let report = check.run();
        self.refuse_unplaced_rows(&report)?;

        report.remarks.iter().for_each(warn);
        match self.format.get() {
            TableFormat::Text => render::findings::text(&session, &report, self.all)?,
            TableFormat::Json => render::findings::json(&session, &report)?,
            TableFormat::Csv => render::findings::csv(&report)?,
        }
        Ok(outcome(&report))
    }

    /// Without those rows, their cables would be reported as not in the plan.
    fn refuse_unplaced_rows(&self, report: &Report) -> Result<()> {
        const SHOWN: usize = 20;
        let Some((plan, path)) = report.plan.as_ref().zip(self.standards.expect.as_deref()) else {
            return Ok(());
        };
        let faults = plan.unplaced.iter().take(SHOWN);
        let mut lines: Vec<_> =
            faults.map(|fault| format!("{}: {fault}", files::shown(path))).collect();
        if plan.unplaced.len() > SHOWN {
            lines.push(format!("and {} more", plan.unplaced.len() - SHOWN));
        }
        ensure!(lines.is_empty(), lines.join("\n"));
        Ok(())
    }
}

fn outcome(report: &Report) -> Outcome {
    if report.count(Severity::Error) > 0 { Outcome::BadNews } else { Outcome::Fine }
}
