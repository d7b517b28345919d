//! Checking what was collected.

use std::time::SystemTime;

use ibscope_fabric::Scope;
use ibscope_health::{Check, Report};

use crate::collect::{CollectOptions, Collection, Collector};
use crate::config::CheckConfig;
use crate::error::Result;
use crate::host_recorder::HostRecorder;
use crate::local_link;
use crate::recorder::Recorder;
use crate::source::{Origin, Source};

/// A report, and the readings that it was made from.
#[non_exhaustive]
pub struct Checked {
    /// What was read.
    pub collection: Collection,
    /// What was found.
    pub report: Report,
}

impl Source {
    /// Reads the source once.
    pub fn collect(&self, options: CollectOptions) -> Result<Collection> {
        Collector::open(self, options)?.collect()
    }

    /// Reads the source once and checks it, as `ibscope check` does.
    pub fn check(&self, mut options: CollectOptions, config: &CheckConfig) -> Result<Checked> {
        options.virtual_functions = false;
        options.host_snapshots = true;
        let needs_fabric = options.target.is_none() && !matches!(self.origin, Origin::File(_));
        let mut collector = Collector::open(self, options)?;
        let mut recorder = Recorder::open(&mut collector)?;
        let host_recorder = HostRecorder::of(self, collector.options.since.is_some());
        collector.expects_host_ports = host_recorder.as_ref().is_some_and(|it| it.expects_ports());
        let mut collection = collector.collect_for(config)?;
        if needs_fabric {
            local_link::check_was_up(&collection.snapshot)?;
        }
        recorder.compare(&mut collector, &mut collection, None);
        let mut report = match host_recorder {
            Some(host_recorder) => host_recorder.check(&collection, config).0,
            None => collection.check(config),
        };
        // The modules name the cables to repair, and may show the cause of a finding.
        if collector.read_suspect_modules(&mut collection, &report) {
            recorder.note_modules(&mut collection);
            report = collection.check(config);
        }
        recorder.record(&collection, Some((&mut report, config)));
        for warning in &report.warnings[collection.warnings.len()..] {
            self.observer.warning(warning);
        }
        recorder.close();
        Ok(Checked { collection, report })
    }
}

impl Collection {
    /// Applies every rule. The report's warnings start with those of the collection.
    pub fn check(&self, config: &CheckConfig) -> Report {
        let snapshot = &self.snapshot;
        let mut check = self.host.as_ref().map_or_else(|| Check::new(snapshot), Check::of_host);
        check.fleet = &self.fleet;
        check.since = self.baseline();
        check.memory = self.memory.as_deref();
        check.missing_hosts.clone_from(&self.missing_hosts);
        check.routes = self.has_routes;
        check.audit = self.has_audit;
        check.has_port_keys = self.has_port_keys;
        check.policy = config.policy.clone();
        check.plan = config.plan.as_ref().filter(|_| self.host.is_none());
        check.expected_rate = config.expected_rate;
        check.expected_ports = config.expected_ports;
        check.today = Some(SystemTime::now());
        // The hosts also depend on the cables that the plan gives them.
        if let Some((plan, hosts)) = check.plan.zip(self.hosts.as_ref()) {
            let (planned, _) = hosts.scope(snapshot, Some(plan.compare(snapshot).before()));
            check.scope = Scope::of(check.scope.ports(snapshot).chain(planned.ports(snapshot)));
        }
        let mut report = check.run();
        report.source.clone_from(&self.source);
        report.warnings.splice(..0, self.warnings.iter().chain(&config.warnings).cloned());
        report
    }
}
