//! What a check left out, why, and how to check it.

pub(crate) mod registers;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{Baseline, Link, NoRate, PortId, ReadError, Sample, Scope, Snapshot, some_of};
use ibscope_wire::{Counter, CounterKind};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::coverage::{Coverage, FabricCoverage};
use crate::host::{self, HostContext};
use crate::words::count;

/// Something that was not checked, and so must not be taken for healthy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unchecked {
    /// What was not checked, as in "the bit error rate of 12 links".
    pub what: String,
    /// Why a default check could not cover it. This is `None` if it is only checked on request.
    pub why: Option<String>,
    /// How to check it, if there is a way.
    pub remedy: Option<String>,
}

impl Unchecked {
    /// The links in `scope` whose bit error rate was not measured, by reason.
    pub fn bit_error_rates(
        snapshot: &Snapshot,
        scope: &Scope,
        baseline: &Baseline<'_>,
    ) -> Vec<Self> {
        if lacks_counters(snapshot, scope) {
            vec![Self::without_counters("bit error rates")]
        } else {
            unmeasured_links(snapshot, scope, baseline)
        }
    }

    /// The comparison with earlier runs, if the history cannot be used.
    pub fn history(why: impl ToString) -> Self {
        Self::gap("changes since earlier runs".to_owned(), why, None)
    }

    fn without_counters(what: &str) -> Self {
        Self::gap(
            what.to_owned(),
            "there are no counters",
            Some("check the live fabric or a snapshot"),
        )
    }

    pub(crate) fn gap(what: String, why: impl ToString, remedy: Option<&str>) -> Self {
        Self { what, why: Some(why.to_string()), remedy: remedy.map(str::to_owned) }
    }

    pub(crate) fn on_request(what: impl ToString, remedy: &str) -> Self {
        Self { what: what.to_string(), why: None, remedy: Some(remedy.to_owned()) }
    }
}

pub(crate) fn list(
    context: &Context<'_>,
    hosts: &[HostContext<'_>],
    coverage: &Coverage,
) -> Vec<Unchecked> {
    match coverage {
        Coverage::Fabric(coverage) => of_fabric(context, coverage),
        Coverage::Host(_) => host::unchecked::list(hosts),
    }
}

/// Whether no counters were asked for, as in a topology file.
fn lacks_counters(snapshot: &Snapshot, scope: &Scope) -> bool {
    let ports = || scope.ports(snapshot).map(|id| &snapshot[id]).filter(|port| port.is_cabled());
    ports().next().is_some()
        && ports().all(|port| !port.counters.is_read() && port.counters.error().is_none())
}

fn of_fabric(context: &Context<'_>, coverage: &FabricCoverage) -> Vec<Unchecked> {
    let snapshot = context.snapshot;
    let mut list = Vec::new();
    let ports = || context.scope.ports(snapshot).filter(|&id| snapshot[id].is_cabled());
    let first_error = ports().find_map(|id| snapshot[id].counters.error());
    if lacks_counters(snapshot, context.scope) {
        list.push(Unchecked::without_counters("errors and bit error rates"));
    } else if coverage.ports_read == 0 && first_error.is_none() && coverage.ports > 0 {
        let what = "errors and bit error rates".to_owned();
        let remedy = "add the output of ibqueryerrors without --counters";
        list.push(Unchecked::gap(what, "there are only traffic counters", Some(remedy)));
    } else {
        if coverage.ports_read < coverage.ports {
            let what =
                format!("the counters of {}", count(coverage.ports - coverage.ports_read, "port"));
            list.push(Unchecked::gap(
                what,
                first_error.map_or("they were not read".into(), |why| why.to_string()),
                (first_error == Some(ReadError::NotListed))
                    .then_some("give a complete run of ibqueryerrors in which no query failed"),
            ));
        }
        list.extend(filtered_counters(context));
        if coverage.quality.links_measured < coverage.quality.links {
            list.extend(unmeasured_links(snapshot, context.scope, &context.baseline));
        }
        list.extend(undated_errors(context));
    }
    let has_no_reference = |link: &Link<'_>| {
        link.ports()
            .iter()
            .all(|port| port.info.as_ref().is_none_or(|info| info.width_enabled() == 0))
            && link.nodes().iter().any(|node| node.model().is_none_or(|(vendor, _)| vendor == 0))
    };
    let unrated = context.scope.links(snapshot).filter(has_no_reference).count();
    if unrated > 0 && context.expected_rate.is_none() {
        let what = format!("the speed of {}", count(unrated, "link"));
        list.push(Unchecked::gap(
            what,
            "the file gives no device models",
            Some("use --expect-rate"),
        ));
    }
    let silent = ports().filter(|&id| snapshot[id].peer_unread.is_some()).count();
    if silent > 0 {
        list.push(Unchecked::gap(
            format!("what is behind {}", count(silent, "port")),
            "no answer",
            None,
        ));
    }
    list.extend(registers::silent_devices(context));
    list.extend(registers::optics(context));
    if context.routing.is_none() {
        let is_imported =
            snapshot.nodes().all(|(_, node)| node.route.is_none() && node.routes.is_none())
                && snapshot.origin.is_none()
                || snapshot.dumped_by.is_some();
        let remedy = if is_imported {
            "use --routes; a file also needs the output of dump_fts as another --from"
        } else {
            "use --routes"
        };
        list.push(Unchecked::on_request("routes", remedy));
    }
    if let Some(paths @ 1..) = context.routing.as_ref().map(|routing| routing.summary.unknown) {
        list.push(Unchecked::gap(count(paths, "path"), "a table or a link is unknown", None));
    }
    if !lacks_counters(snapshot, context.scope) {
        list.extend(crate::rules::switch_sensors::unchecked(context));
    }
    list.extend(crate::rules::audit::unchecked(context));
    if !coverage.whole_fabric {
        list.push(Unchecked::on_request(
            "the rest of the fabric",
            "leave out the target and --hosts",
        ));
    }
    list
}

fn listing_of(snapshot: &Snapshot, port: PortId) -> Option<&Sample> {
    snapshot[port].counters.current().filter(|sample| sample.is_from_listing())
}

/// The error counters that ibqueryerrors suppressed, or left out because of a threshold.
fn filtered_counters(context: &Context<'_>) -> Option<Unchecked> {
    let mut counters = BTreeSet::new();
    let mut ports = 0;
    let samples =
        context.scope.ports(context.snapshot).filter_map(|id| listing_of(context.snapshot, id));
    for sample in samples.filter(|sample| sample.has_error_counters()) {
        let errors = Counter::ALL.iter().filter(|counter| counter.is_mandatory_error());
        let mut missing = errors.filter(|&&counter| sample.get(counter).is_none()).peekable();
        ports += usize::from(missing.peek().is_some());
        counters.extend(missing);
    }
    let names: Vec<_> = counters.iter().map(|counter: &Counter| counter.to_string()).collect();
    (ports > 0).then(|| {
        let what = format!("{} on {}", some_of(&names, 3), count(ports, "port"));
        let why = "suppressed in ibqueryerrors, or below its thresholds";
        Unchecked::gap(
            what,
            why,
            Some("run it without -s and -c, and with --threshold-file /dev/null"),
        )
    })
}

/// An entry for each of the commonest reasons, and one for all other reasons.
fn unmeasured_links(snapshot: &Snapshot, scope: &Scope, baseline: &Baseline<'_>) -> Vec<Unchecked> {
    const REASONS_SHOWN: usize = 3;
    let mut links = BTreeMap::<_, usize>::new();
    for link in scope.links(snapshot).filter(|link| !link.is_internal()) {
        let problem = link.ends().into_iter().find_map(|end| {
            let why = baseline.quality(end).and_then(|quality| quality.raw_ber).err()?;
            Some(reason(snapshot, end, why))
        });
        problem.into_iter().for_each(|problem| *links.entry(problem).or_default() += 1);
    }
    let mut links: Vec<_> = links.into_iter().collect();
    links.sort_by_key(|(_, links)| Reverse(*links));
    if links.len() > REASONS_SHOWN {
        let others = links.drain(REASONS_SHOWN - 1..).map(|(_, links)| links).sum();
        links.push((("other reasons".into(), Some("ibscope fec --all lists them")), others));
    }
    let entry = |((why, remedy), links): ((String, _), usize)| {
        Unchecked::gap(format!("the bit error rate of {}", count(links, "link")), why, remedy)
    };
    links.into_iter().map(entry).collect()
}

/// Why `end` has no bit error rate, and the remedy.
fn reason(snapshot: &Snapshot, end: PortId, why: NoRate) -> (String, Option<&'static str>) {
    if listing_of(snapshot, end).is_some()
        || snapshot[end].counters.error() == Some(ReadError::NotListed)
    {
        return ("ibqueryerrors does not measure it".into(), Some("check the live fabric"));
    }
    let node = &snapshot[end.node];
    let was_not_asked = snapshot.may_have_registers(end)
        && node.firmware.is_none()
        && node.firmware_unread.is_none();
    let text = match why {
        NoRate::Saturated => "the FEC counters are full".to_owned(),
        NoRate::NotOffered if !was_not_asked => {
            "the devices gave neither PHY registers nor FEC counters".to_owned()
        }
        why => why.to_string(),
    };
    let remedy = match why {
        NoRate::Saturated | NoRate::UnknownMode | NoRate::NotOffered if was_not_asked => {
            Some("read the PHY registers: use --phy, or leave out --no-phy")
        }
        NoRate::Saturated => {
            Some("ibscope fec lists the ports; clear each with ibscope counters --reset")
        }
        NoRate::NotImported => Some("check the live fabric"),
        NoRate::NoInterval => Some("use --interval"),
        NoRate::LinkDown | NoRate::ModeChanged | NoRate::Reset => Some("check again"),
        _ => None,
    };
    (text, remedy)
}

fn undated_errors(context: &Context<'_>) -> Option<Unchecked> {
    let errors = Counter::ALL
        .iter()
        .copied()
        .filter(|counter| !matches!(counter.kind(), CounterKind::Traffic | CounterKind::Wait));
    let is_undated = |end| context.baseline.total_change(end, Counter::LinkDowned).is_none();
    let links =
        context.cables_counting(errors).filter(|cable| cable.ends().all(is_undated)).count();
    let what = format!("whether the errors on {} are rising", count(links, "link"));
    let mut ports = context.scope.ports(context.snapshot);
    let is_listing = links > 0 && ports.any(|id| listing_of(context.snapshot, id).is_some());
    let remedy = if is_listing { "check the live fabric" } else { "use --interval or --since" };
    (links > 0).then(|| Unchecked::gap(what, "the counters were read only once", Some(remedy)))
}
