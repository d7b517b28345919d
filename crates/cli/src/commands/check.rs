//! `ibscope check`.

mod local;

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Target;
use ibscope_health::{ExpectedRate, Policy, Report, Severity};

use crate::local::LocalOptions;
use crate::options::{FabricOptions, FormatOptions, TableFormat, TimeOptions};
use crate::outcome::{Outcome, warn};
use crate::session::{Session, Wants};
use crate::{files, render};

/// Find the bad links, and say what to do about each
#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  ibscope check                          one read: everything that is wrong or once was
  ibscope check --interval 60s           also which errors are rising, and congestion
  ibscope check --since monday.json.gz   also which links are gone
  ibscope check --hosts 'gpu[01-64]'     only the links that a job depends on
  ibscope check --local --expect-ports 8 only this host, as before a job; needs no root")]
pub(super) struct Check {
    /// Only this node's or port's links
    #[arg(conflicts_with_all = ["hosts", "local"])]
    target: Option<Target>,

    #[command(flatten)]
    pub(super) time: TimeOptions,

    /// The least rate of any link: 4xHDR, HDR, 4x or, in Gb/s, 200
    #[arg(long, value_name = "RATE")]
    expect_rate: Option<ExpectedRate>,

    #[command(flatten)]
    local: LocalOptions,

    /// With --local, the least number of active ports
    #[arg(long, value_name = "N", requires = "local")]
    expect_ports: Option<usize>,

    /// Thresholds and silences, in TOML
    #[arg(long, visible_alias = "thresholds", value_name = "FILE", env = "IBSCOPE_CONFIG")]
    config: Option<PathBuf>,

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
        let policy =
            self.config.as_deref().map(|path| files::read(path, Policy::from_toml)).transpose()?;
        if self.local.local {
            return self.check_this_host(policy.unwrap_or_default()).map(|report| outcome(&report));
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
                interval,
                since,
                ..Wants::default()
            },
        )?;

        let mut check = ibscope_health::Check::new(&session.snapshot);
        check.since = session.past.as_ref().or(session.plan.as_ref());
        (check.scope, check.policy) = (session.scope.clone(), policy.unwrap_or_default());
        (check.expected_rate, check.today) = (self.expect_rate, Some(SystemTime::now()));
        check.missing_hosts = session.missing_hosts.clone();
        let report = check.run();

        report.remarks.iter().for_each(warn);
        match self.format.get() {
            TableFormat::Text => render::findings::text(&session, &report, self.all)?,
            TableFormat::Json => render::findings::json(&session, &report)?,
            TableFormat::Csv => render::findings::csv(&report)?,
        }
        Ok(outcome(&report))
    }
}

fn outcome(report: &Report) -> Outcome {
    if report.count(Severity::Error) > 0 { Outcome::BadNews } else { Outcome::Fine }
}
