//! Findings as metrics: how many there are, and where each is.

use std::collections::BTreeSet;
use std::io::{self, Write};

use ibscope_health::{Code, Finding, Report, Severity};

use super::{Labels, family, single};
use crate::render::findings::{is_on_one_cable, lasting_order};
use crate::render::or;

/// The worst findings that get a series of their own, and so an alert.
const MOST_NAMED: usize = 1000;

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let kinds = Code::ALL.iter().flat_map(|&code| {
        [Severity::Error, Severity::Warning, Severity::Notice].map(|severity| (code, severity))
    });
    let counts = kinds.map(|kind @ (code, severity)| {
        let those =
            report.findings.iter().filter(|finding| (finding.code, finding.severity) == kind);
        (Labels::of("code", code).and("severity", severity), those.count())
    });
    family(out, "ibscope_findings", "The findings that are not silenced.", counts)?;
    single(
        out,
        "ibscope_findings_silenced",
        "The findings that are.",
        Some(report.silenced.len()),
    )?;
    let named: BTreeSet<_> = report.findings.iter().take(MOST_NAMED).map(labels).collect();
    let help = "Present for each finding, with its cable or the first of its ports.";
    family(out, "ibscope_finding_info", help, named.iter().map(|labels| (labels, 1)))
}

fn labels(finding: &Finding) -> Labels {
    let ports = lasting_order(finding);
    let (first, peer) = (ports.first(), ports.get(1).filter(|_| is_on_one_cable(finding)));
    Labels::of("code", finding.code)
        .and("severity", finding.severity)
        .and("at", or(first, ""))
        .and("peer", or(peer, ""))
        .and("target", or(first.map(|port| port.target()), ""))
}
