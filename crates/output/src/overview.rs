//! The lines above a report's findings: what was checked, the tiers, the plan and the routes.

use std::io::{self, Write};
use std::time::Duration;

use ibscope_fabric::count;
use ibscope_health::{
    Coverage, FabricCoverage, HostCoverage, PlanSummary, QualityCoverage, Report, Role,
    RoleCoverage, RouteSummary, TierSummary,
};

use crate::text::{summary, write_scope};

/// The length of the longest bar in the histogram of hops.
const BAR: u64 = 30;

pub(crate) fn text(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let coverage = match &report.coverage {
        Coverage::Host(coverage) => {
            host(out, coverage, &report.source)?;
            return history(out, report);
        }
        Coverage::Fabric(coverage) => coverage,
    };
    writeln!(out, "Checked {} {}.", summary(report.summary), report.source)?;
    write_scope(out, coverage.scope.as_deref())?;
    writeln!(out, "{}\n{}", counters(coverage), link_quality(&coverage.quality))?;
    history(out, report)?;
    if coverage.whole_fabric && report.tiers.len() > 1 {
        tiers(out, &report.tiers)?;
    }
    report.plan.iter().try_for_each(|summary| plan(out, summary))?;
    report.routes.iter().try_for_each(|summary| routes(out, summary))
}

fn history(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    match report.history.as_ref().map(|history| &history.last_run) {
        Some(Some(time)) => writeln!(out, "Compared with the history; the last run was at {time}."),
        Some(None) => writeln!(out, "The history has no earlier run to compare with."),
        None => Ok(()),
    }
}

fn host(out: &mut dyn Write, coverage: &HostCoverage, source: &str) -> io::Result<()> {
    let ports = count(coverage.ports, "port");
    match &coverage.host {
        _ if coverage.hosts > 1 => {
            write!(out, "Checked {ports} of {} {source}", count(coverage.hosts, "host"))
        }
        Some(name) => write!(out, "Checked {ports} of {name}"),
        None => write!(out, "Checked {ports} {source}"),
    }?;
    let roles = coverage.roles.iter().map(|(role, &RoleCoverage { ports, active, .. })| {
        let is_lacking = active < ports && *role <= Role::FrontEnd;
        let active = if is_lacking { format!(" ({active} active)") } else { String::new() };
        count(ports, role.noun()) + &active
    });
    let roles = roles.collect::<Vec<_>>().join(", ");
    writeln!(out, "{}{roles}.", if roles.is_empty() { "" } else { ": " })?;
    let read = count(coverage.ports_read, "port");
    match coverage.ports_compared {
        _ if coverage.ports_read == 0 => writeln!(out, "No counters were read."),
        0 => writeln!(out, "Counters were read on {read}, and compared between similar ports."),
        compared => writeln!(
            out,
            "Counters were read on {read}; {compared} were compared with an earlier reading."
        ),
    }
}

fn counters(coverage: &FabricCoverage) -> String {
    if coverage.ports_read == 0 {
        return "There are no counters, so errors were not checked.".into();
    }
    let ports = count(coverage.ports, "port");
    let read = format!("Counters were read on {} of {ports}", coverage.ports_read);
    let span = Duration::from_secs(coverage.seconds_compared.round() as u64);
    let span = humantime::format_duration(span);
    match coverage.ports_compared {
        0 => format!("{read}."),
        compared if compared == coverage.ports_read => format!("{read}, and compared over {span}."),
        compared => format!("{read}; {compared} were compared over {span}."),
    }
}

/// Says on how many links the bit error rate was measured.
pub(crate) fn link_quality(coverage: &QualityCoverage) -> String {
    let links = count(coverage.links, "link");
    let mut line =
        format!("The bit error rate was measured on {} of {links}", coverage.links_measured);
    if coverage.links_needing_interval > 0 {
        line += &format!("; {} more need --interval", coverage.links_needing_interval);
    }
    line + "."
}

fn tiers(out: &mut dyn Write, tiers: &[TierSummary]) -> io::Result<()> {
    for TierSummary {
        tier,
        switches,
        oversubscription,
        worst_oversubscription,
        worst_switch,
        ..
    } in tiers
    {
        write!(out, "Tier {tier}: {}", count(*switches, "switch"))?;
        if let Some(((all, worst), name)) =
            oversubscription.zip(*worst_oversubscription).zip(worst_switch.as_ref())
        {
            write!(out, ", oversubscription {all:.2}:1")?;
            if worst - all >= 0.01 {
                write!(out, ", at worst {worst:.2}:1 on {name}")?;
            }
        }
        writeln!(out, ".")?;
    }
    Ok(())
}

fn plan(
    out: &mut dyn Write,
    &PlanSummary { cables, as_planned, unknown, .. }: &PlanSummary,
) -> io::Result<()> {
    let hidden = if unknown > 0 {
        format!("; {unknown} cannot be seen, because an end does not answer")
    } else {
        String::new()
    };
    writeln!(out, "As planned: {as_planned} of {}{hidden}.", count(cables, "cable"))
}

fn routes(out: &mut dyn Write, summary: &RouteSummary) -> io::Result<()> {
    let &RouteSummary { ports, ports_left_out, paths, broken, unknown, ref hops, .. } = summary;
    let outcomes =
        [(paths - broken - unknown, "arrive"), (broken, "are broken"), (unknown, "are unknown")];
    let outcomes = outcomes
        .iter()
        .filter(|(paths, _)| *paths > 0)
        .map(|(paths, outcome)| format!("{paths} {outcome}"));
    match paths {
        0 => write!(out, "Routes: there is no pair of adapter ports to check")?,
        _ => write!(
            out,
            "Routes: of {paths} paths between {ports} adapter ports, {}",
            outcomes.collect::<Vec<_>>().join(", ")
        )?,
    }
    if ports_left_out > 0 {
        write!(
            out,
            "; left out, because they have no active link or no LID: {}",
            count(ports_left_out, "port")
        )?;
    }
    writeln!(out, ".")?;
    let most = hops.values().copied().max().unwrap_or(0);
    for (&links, &paths) in hops {
        let bar = "#".repeat((paths * BAR).div_ceil(most) as usize);
        let width = most.to_string().len();
        writeln!(
            out,
            "  {links:>3} hop{} {paths:>width$}  {bar}",
            if links == 1 { " " } else { "s" }
        )?;
    }
    if paths > 0 {
        let adaptive = match summary.adaptive {
            None => ", and that no switch routes adaptively",
            Some(false) => ". Adaptive routing is off",
            Some(true) if summary.is_partly_adaptive => {
                ". Only some switches route adaptively, and those may take other paths"
            }
            Some(true) => ". Adaptive routing is on, and may take other paths",
        };
        writeln!(out, "This assumes that all paths share one virtual lane{adaptive}.")?;
    }
    Ok(())
}
