//! The steps of a check, which are the same for a fabric and for a host.

use ibscope_fabric::Summary;

use crate::check::Check;
use crate::context::Context;
use crate::coverage::Coverage;
use crate::host::{HostContext, fleet};
use crate::joined::Joined;
use crate::report::Report;
use crate::shape::{self, PlanSummary, TierSummary};
use crate::silencing::{self, Sorted};
use crate::{draft, merge, modules, plan_rows, possible_cause, rules, twins, unchecked};

impl Check<'_> {
    /// Applies every rule.
    pub fn run(&self) -> Report {
        let context = Context::new(self);
        let joined = Joined::of(self, &context.planes);
        let joined = joined.as_ref().map(|joined| joined.check(self));
        let joined = joined.as_ref().map(Context::new);
        let cables = joined.as_ref().unwrap_or(&context);
        let planned = context.plan.as_ref().map(|(plan, _)| plan.before());
        let hosts = HostContext::all(self);
        let drafts = match &hosts[..] {
            [] => rules::apply(&context, cables),
            [host] => rules::host::apply(host),
            hosts => fleet::check(hosts),
        };
        // Silences come before merging, so that a known fault does not hide a new one on its cable.
        let Sorted { remaining, mut silenced, mut warnings } =
            silencing::apply(self, planned, drafts);
        warnings.extend(shape::warnings(&context));
        warnings.extend(idle_patterns(self, &hosts));

        let mut findings = merge::merge(remaining);
        twins::apply(self.snapshot, &mut findings);
        if hosts.is_empty() {
            possible_cause::mark_errors_of_one_host(&context, &mut findings);
        }
        let hidden = silenced.iter_mut().map(|silenced| &mut silenced.finding);
        rules::repairs::mark_returned_faults(&context, &mut findings, hidden);
        let silenced_findings = silenced.iter_mut().map(|silenced| &mut silenced.finding);
        let mut all: Vec<_> = findings.iter_mut().chain(silenced_findings).collect();
        modules::add_evidence(self, &mut all);
        plan_rows::add_evidence(&context, &mut all);
        draft::make_ids_unique(&mut all);
        all.into_iter().for_each(draft::shorten_lines);
        let coverage = Coverage::of(&context, &hosts);
        Report {
            source: String::new(),
            summary: match &hosts[..] {
                [_, ..] => host_summary(&hosts),
                [] => self.snapshot.summary_of(&self.snapshot.scope),
            },
            unchecked: unchecked::list(&context, &hosts, &coverage),
            coverage,
            history: None,
            tiers: TierSummary::all(self.snapshot, &context.tiers),
            plan: PlanSummary::of(&context),
            routes: context.routing.map(|routing| routing.summary),
            findings,
            silenced,
            warnings,
        }
    }
}

fn host_summary(hosts: &[HostContext<'_>]) -> Summary {
    let mut summary = Summary::default();
    for HostContext { host, .. } in hosts {
        summary.adapters += host.ports.chunk_by(|a, b| a.device == b.device).count();
        summary.links += host.ports.iter().filter(|port| port.is_up()).count();
    }
    summary
}

/// A warning for each pattern of `[[ports]]` that matches no port of the one host.
fn idle_patterns(check: &Check<'_>, hosts: &[HostContext<'_>]) -> Vec<String> {
    let [HostContext { host, .. }] = hosts else { return Vec::new() };
    let idle = check.policy.ports.iter().flat_map(|declared| declared.idle_patterns(&host.ports));
    idle.map(|pattern| format!("{pattern} in [[ports]] matches no port")).collect()
}
