//! The result of `check --local`.

use anyhow::Result;
use ibscope_fabric::local::LocalCounters;
use ibscope_health::{Finding, LocalCheck, Report, Silenced};
use ibscope_wire::Counter;
use serde::Serialize;

use super::{count, findings};

#[derive(Serialize)]
struct Coverage {
    ports: usize,
    ports_active: usize,
    /// Those whose error counters were compared with an earlier reading.
    ports_compared: usize,
}

impl Coverage {
    fn of(check: &LocalCheck<'_>) -> Self {
        let has_errors = |port: &LocalCounters| {
            let downs = Counter::LinkDowned;
            port.get(downs).is_some()
                || port.hardware.get(downs.name()).is_some_and(Option::is_some)
        };
        let compared = check.ports.iter().filter(|port| {
            let is_in =
                |all: &[LocalCounters]| all.iter().any(|own| own.are_of(port) && has_errors(own));
            is_in(check.counters) && is_in(check.since)
        });
        Self {
            ports: check.ports.len(),
            ports_active: check.active().count(),
            ports_compared: compared.count(),
        }
    }
}

pub(crate) fn text(check: &LocalCheck<'_>, report: &Report, all: bool) -> Result<()> {
    let Coverage { ports, ports_active, ports_compared } = Coverage::of(check);
    super::styled(|out| {
        writeln!(out, "Checked {} of this host, {ports_active} active.", count(ports, "port"))?;
        match check.counters.is_empty() {
            true => writeln!(out, "Errors were not checked; --since or --interval would do that."),
            false => {
                writeln!(out, "Error counters were compared on {}.", count(ports_compared, "port"))
            }
        }?;
        findings::list(out, report, all)
    })
}

pub(crate) fn json(check: &LocalCheck<'_>, report: &Report) -> Result<()> {
    /// The fabric's keys, as far as one host can tell.
    #[derive(Serialize)]
    struct Summary {
        switches: usize,
        adapters: usize,
        routers: usize,
        links: usize,
    }
    #[derive(Serialize)]
    struct Body<'a> {
        summary: Summary,
        coverage: Coverage,
        findings: &'a [Finding],
        silenced: &'a [Silenced],
    }
    let adapters = check.ports.chunk_by(|a, b| a.device == b.device).count();
    let links = check.ports.iter().filter(|port| port.is_up()).count();
    super::json(Body {
        summary: Summary { switches: 0, adapters, routers: 0, links },
        coverage: Coverage::of(check),
        findings: &report.findings,
        silenced: &report.silenced,
    })
}
