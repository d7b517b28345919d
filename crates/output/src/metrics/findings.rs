//! A report as metrics: how much was checked, how many findings there are, and where each is.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use ibscope_health::{Code, Coverage, Finding, HostCoverage, Report, Severity, SubjectKind};

use super::{Labels, family, single};
use crate::text::or;

/// How many findings get a series of their own, and so an alert. The most severe come first.
const MAX_FINDING_SERIES: usize = 1000;

const INCOMPLETE_HELP: &str = "1 if something that a default check covers could not be checked.";

/// Writes the metrics of `report` and the time, for node_exporter's textfile collector. The ports'
/// counters are left out, because node_exporter has them under the same names.
pub fn textfile(out: &mut dyn Write, report: &Report, now: SystemTime) -> io::Result<()> {
    write(out, report)?;
    let seconds = now.duration_since(UNIX_EPOCH).ok().map(|span| span.as_secs());
    single(out, "ibscope_check_timestamp_seconds", "When the check ran.", seconds)
}

/// Writes the metrics of `report`.
pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    coverage(out, report)?;
    let kinds = Code::ALL.iter().flat_map(|&code| {
        [Severity::Error, Severity::Warning, Severity::Notice].map(|severity| (code, severity))
    });
    let counts = kinds.map(|kind @ (code, severity)| {
        let matching =
            report.findings.iter().filter(|finding| (finding.code, finding.severity) == kind);
        (Labels::of("code", code).and("severity", severity), matching.count())
    });
    family(out, "ibscope_findings", "The findings that are not silenced.", counts)?;
    single(
        out,
        "ibscope_findings_silenced",
        "The findings that are silenced.",
        Some(report.silenced.len()),
    )?;
    let named: BTreeSet<_> = report
        .findings
        .iter()
        .take(MAX_FINDING_SERIES)
        .map(|finding| labels(report, finding))
        .collect();
    let help = "Present for each finding, with its cable or the first of its ports.";
    family(out, "ibscope_finding_info", help, named.iter().map(|labels| (labels, 1)))?;
    possible_causes(out, report)?;
    ports(out, report)
}

fn possible_causes(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let findings = report.findings.iter().take(MAX_FINDING_SERIES);
    let causes: BTreeSet<_> = findings
        .filter(|finding| finding.severity != Severity::Notice)
        .filter_map(|finding| Some(labels(report, finding).and("cause", finding.possible_cause?)))
        .collect();
    let help = "Present for each error or warning that an everyday event may explain.";
    let name = "ibscope_finding_possible_cause_info";
    family(out, name, help, causes.iter().map(|labels| (labels, 1)))
}

/// Notices about the whole subnet are left out, because they can name nearly every port.
fn ports(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    if matches!(report.coverage, Coverage::Host(_)) {
        return Ok(());
    }
    let mut series = BTreeSet::new();
    for finding in &report.findings {
        if (finding.subject.kind, finding.severity) == (SubjectKind::Subnet, Severity::Notice) {
            continue;
        }
        let shared = Labels::of("code", finding.code)
            .and("severity", finding.severity)
            .and("target", target(finding));
        for (index, port) in finding.ports.iter().enumerate() {
            let peer = finding.is_on_one_cable().then(|| &finding.ports[1 - index]);
            let labels = shared.and("node_guid", port.node_guid).and("port", port.port);
            series.insert(labels.and("at", port).and("peer", or(peer, "")));
        }
    }
    let help = "Present for each port of each finding.";
    family(out, "ibscope_port_finding_info", help, series.iter().map(|labels| (labels, 1)))
}

/// The first of the finding's ports, as a command line names it. Empty if that port has no GUID.
fn target(finding: &Finding) -> String {
    let first = finding.ports_in_stable_order().into_iter().next();
    first.filter(|port| port.node_guid.0 != 0).map(|port| port.target()).unwrap_or_default()
}

fn coverage(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let coverage = match &report.coverage {
        Coverage::Fabric(coverage) => coverage,
        Coverage::Host(coverage) => return host_coverage(out, report, coverage),
    };
    let metrics = [
        (
            "ibscope_links_in_scope",
            "The links in scope, without the links inside switches.",
            coverage.quality.links,
        ),
        (
            "ibscope_links_measured",
            "The links whose bit error rate was measured in both directions.",
            coverage.quality.links_measured,
        ),
        ("ibscope_ports_in_scope", "The ports in scope that have a link.", coverage.ports),
        ("ibscope_ports_read", "The ports whose counters were read.", coverage.ports_read),
        ("ibscope_check_incomplete", INCOMPLETE_HELP, report.is_incomplete().into()),
    ];
    metrics.into_iter().try_for_each(|(name, help, value)| single(out, name, help, Some(value)))
}

fn host_coverage(out: &mut dyn Write, report: &Report, coverage: &HostCoverage) -> io::Result<()> {
    let roles = || coverage.roles.iter().map(|(role, ports)| (Labels::of("role", role), ports));
    let help = "The host's ports, by role.";
    family(out, "ibscope_local_ports", help, roles().map(|(labels, it)| (labels, it.ports)))?;
    let help = "The host's active ports, by role.";
    family(
        out,
        "ibscope_local_ports_active",
        help,
        roles().map(|(labels, it)| (labels, it.active)),
    )?;
    single(out, "ibscope_check_incomplete", INCOMPLETE_HELP, Some(u8::from(report.is_incomplete())))
}

fn labels(report: &Report, finding: &Finding) -> Labels {
    let ports = finding.ports_in_stable_order();
    let (first, peer) = (ports.first(), ports.get(1).filter(|_| finding.is_on_one_cable()));
    let labels = Labels::of("code", finding.code)
        .and("severity", finding.severity)
        .and("at", or(first, ""))
        .and("peer", or(peer, ""))
        .and("target", target(finding));
    if matches!(report.coverage, Coverage::Host(_)) { labels.and("scope", "host") } else { labels }
}
