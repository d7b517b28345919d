//! `ibscope check --local`.

use std::time::SystemTime;

use anyhow::Result;
use ibscope_health::{LocalCheck, Report};

use super::Check;
use crate::local::Readings;
use crate::options::TableFormat;
use crate::outcome::warn;
use crate::render;
use crate::standards::Standards;

impl Check {
    pub(super) fn check_this_host(&self, standards: Standards) -> Result<Report> {
        let host = self.local.host(&self.fabric.access);
        let is_compared = self.time.interval.is_some() || self.time.since.is_some();
        // To have no port at all is a finding if some are expected.
        let expects_some = self.expect_ports.is_some() || self.time.since.is_some();
        let list = || {
            host.ports().or_else(|why| {
                if expects_some {
                    warn(why);
                    Ok(Vec::new())
                } else {
                    Err(why)
                }
            })
        };
        let readings = match is_compared {
            true => host.read(&self.time, list)?,
            false => Readings { ports: list()?, ..Readings::default() },
        };

        let mut check = LocalCheck::new(&readings.ports);
        (check.counters, check.since) =
            (&readings.now, readings.earlier.as_deref().unwrap_or_default());
        (check.expected_rate, check.expected_ports) = (standards.expected_rate, self.expect_ports);
        (check.policy, check.today) = (standards.policy, Some(SystemTime::now()));
        let report = check.run();

        report.remarks.iter().for_each(warn);
        match self.format.get() {
            TableFormat::Text => render::local_findings::text(&check, &report, self.all),
            TableFormat::Json => render::local_findings::json(&check, &report),
            TableFormat::Csv => render::findings::csv(&report),
        }?;
        Ok(report)
    }
}
