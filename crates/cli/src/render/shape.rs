//! What `check` says of tiers, the plan and the routes, above its findings.

use std::io::{self, Write};

use ibscope_health::{PlanSummary, Report, RouteSummary, TierSummary};
use serde::Serialize;

use super::count;

const BAR: u64 = 30;

/// The keys in JSON.
#[derive(Serialize)]
pub(super) struct Shape<'a> {
    tiers: &'a [TierSummary],
    plan: Option<&'a PlanSummary>,
    routes: Option<&'a RouteSummary>,
}

impl<'a> Shape<'a> {
    pub(super) fn of(report: &'a Report) -> Self {
        Self { tiers: &report.tiers, plan: report.plan.as_ref(), routes: report.routes.as_ref() }
    }
}

pub(super) fn text(out: &mut dyn Write, report: &Report, is_whole: bool) -> io::Result<()> {
    if is_whole && report.tiers.len() > 1 {
        tiers(out, &report.tiers)?;
    }
    report.plan.iter().try_for_each(|summary| plan(out, summary))?;
    report.routes.iter().try_for_each(|summary| routes(out, summary))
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
    let unseen = if unknown > 0 {
        format!("; {unknown} cannot be seen, for silence at an end")
    } else {
        String::new()
    };
    writeln!(out, "As planned: {as_planned} of {}{unseen}.", count(cables, "cable"))
}

fn routes(out: &mut dyn Write, summary: &RouteSummary) -> io::Result<()> {
    let &RouteSummary { ports, ports_left_out, paths, broken, unknown, ref hops, .. } = summary;
    let fates =
        [(paths - broken - unknown, "arrive"), (broken, "are broken"), (unknown, "are unknown")];
    let fates =
        fates.iter().filter(|(paths, _)| *paths > 0).map(|(paths, fate)| format!("{paths} {fate}"));
    match paths {
        0 => write!(out, "Routes: there is no pair of adapter ports to check")?,
        _ => write!(
            out,
            "Routes: of {paths} paths between {ports} adapter ports, {}",
            fates.collect::<Vec<_>>().join(", ")
        )?,
    }
    if ports_left_out > 0 {
        write!(
            out,
            "; left out for want of an active link or a LID: {}",
            count(ports_left_out, "port")
        )?;
    }
    writeln!(out, ".")?;
    let most = hops.values().copied().max().unwrap_or(0);
    for (&links, &paths) in hops {
        let (bar, width) =
            ("#".repeat((paths * BAR).div_ceil(most) as usize), most.to_string().len());
        writeln!(
            out,
            "  {links:>3} hop{} {paths:>width$}  {bar}",
            if links == 1 { " " } else { "s" }
        )?;
    }
    if paths > 0 {
        writeln!(
            out,
            "This assumes that all paths share one virtual lane, and that no switch routes adaptively."
        )?;
    }
    Ok(())
}
