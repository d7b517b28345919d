//! Old link-downs (`link-flapping`) and drops (`link-errors`) far above those of similar links.
//! Reboots leave such counts everywhere, so only the contrast shows a fault.

use std::collections::{BTreeMap, HashMap};

use ibscope_fabric::{Link, PortId, Reading};
use ibscope_wire::Counter;

use super::link_flapping;
use crate::context::{Cable, Context, Unit};
use crate::draft::Draft;
use crate::{Code, Severity, words};

/// The threshold of infiniband-diags for LinkDownedCounter.
const MIN_LINK_DOWNS: u64 = 10;
/// The threshold where reboots of a host may explain the link-downs.
pub(super) const MIN_LINK_DOWNS_WITH_REBOOTS: u64 = 50;

/// The higher of the counts at the two ends of a cable.
#[derive(Clone, Copy)]
struct Count<'a> {
    cable: Cable<'a>,
    end: PortId,
    reading: Reading,
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    // Hosts reboot and switches do not, so their links are compared separately.
    let (switch_links, host_links): (Vec<Cable<'_>>, _) =
        context.cables.iter().partition(|cable| cable.link.is_some_and(Link::joins_switches));
    let mut flapping = BTreeMap::new();
    for cables in [switch_links, host_links] {
        flapping
            .extend(link_down_outliers(context, &counts(context, &cables, Counter::LinkDowned)));
        for counter in [Counter::XmitDiscards, Counter::RcvSwitchRelayErrors] {
            drafts.extend(drops(context, &counts(context, &cables, counter), counter));
        }
    }
    drafts.extend(link_downs(context, &flapping));
    drafts
}

fn counts<'a>(context: &Context<'a>, cables: &[Cable<'a>], counter: Counter) -> Vec<Count<'a>> {
    if context.cables_counting([counter]).next().is_none() {
        return Vec::new();
    }
    let highest = |&cable: &Cable<'a>| {
        let ends = cable
            .ends()
            .filter_map(|end| Some(Count { cable, end, reading: context.reading(end, counter)? }));
        ends.max_by_key(|count| count.reading.value)
    };
    cables.iter().filter_map(highest).collect()
}

/// The 90th percentile. The highest count is left out, so that it is not compared with itself.
fn usual(counts: &[Count<'_>]) -> u64 {
    let mut values: Vec<u64> = counts.iter().map(|count| count.reading.value).collect();
    values.sort_unstable();
    values.pop();
    values.get(values.len().saturating_sub(1) * 9 / 10).copied().unwrap_or(0)
}

fn evidence(context: &Context<'_>, count: &Count<'_>, counter: Counter, usual: u64) -> String {
    let others = if usual == 0 { "none".to_owned() } else { format!("at most {usual}") };
    format!(
        "{}: {}; 90% of similar links have {others}",
        context.name(count.end),
        words::reading(counter, count.reading)
    )
}

/// Each outlier by its cable's key, with the usual count of similar links.
type Outliers<'a> = BTreeMap<PortId, (Count<'a>, u64)>;

fn link_down_outliers<'a>(context: &Context<'a>, counts: &[Count<'a>]) -> Outliers<'a> {
    let snapshot = context.snapshot;
    let factor = context.thresholds.outlier_link_downs_factor;
    let usual = usual(counts);
    let host_end =
        |count: &Count<'_>| count.cable.ends().find(|end| !snapshot[end.node].is_switch());
    // Each reboot takes down every link of a host, so the lowest count bounds the reboots.
    let mut hosts = HashMap::<Unit<'_>, BTreeMap<PortId, u64>>::new();
    for count in counts {
        if let Some(end) = host_end(count) {
            // The planes of a port are one link.
            let links = hosts.entry(Unit::of(snapshot, end.node)).or_default();
            let most = links.entry(snapshot.first_plane(end)).or_default();
            *most = count.reading.value.max(*most);
        }
    }
    let may_be_reboots = |count: &Count<'_>| {
        host_end(count).is_some_and(|end| match &hosts[&Unit::of(snapshot, end.node)] {
            // A reboot resets the adapter's own counter.
            links if links.len() == 1 => context
                .reading(end, Counter::LinkDowned)
                .is_none_or(|own| own.value < MIN_LINK_DOWNS),
            all => all.values().all(|&other| other.saturating_mul(2) > count.reading.value),
        })
    };
    let is_outlier = |count: &&Count<'_>| {
        let default =
            if may_be_reboots(count) { MIN_LINK_DOWNS_WITH_REBOOTS } else { MIN_LINK_DOWNS };
        let least = context.thresholds.outlier_link_downs.unwrap_or(default);
        count.reading.value >= least.max(usual.saturating_mul(factor))
    };
    // Link-downs between two readings have a rule of their own.
    let old = counts
        .iter()
        .filter(is_outlier)
        .filter(|count| link_flapping::downs(context, count.cable).is_none());
    old.map(|count| (count.cable.key(), (*count, usual))).collect()
}

fn link_downs<'a>(context: &Context<'a>, outliers: &Outliers<'a>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    // A link that is no outlier may still have gone down with its switch.
    let may_have_gone_down = |cable: Cable<'_>| {
        let readings = cable.ends().filter_map(|end| context.reading(end, Counter::LinkDowned));
        readings.map(|reading| reading.value).max().is_none_or(|downs| downs >= MIN_LINK_DOWNS)
    };
    let cables = outliers.values().map(|(count, _)| count.cable).collect();
    let (units, cables) = context.by_whole_unit(cables, may_have_gone_down);
    let line = |cable: &Cable<'_>| {
        let (count, usual) = &outliers[&cable.key()];
        evidence(context, count, Counter::LinkDowned, *usual)
    };

    let units = units.into_iter().map(|(unit, cables)| {
        let message = format!("the links of {} have gone down far more often than others, so it probably restarts often", unit.name(snapshot));
        Draft::new(unit.about(snapshot), Code::LinkFlapping, Severity::Warning, message)
            .history()
            .symptom_of(cables.iter().map(|cable| cable.key()))
            .evidence(cables.iter().map(line))
            .links(cables.iter().map(|&cable| context.names(cable)))
            .action("Unless the restarts were planned, read the device's log, and check its power and temperature.")
    });
    let cables = cables.into_iter().map(|cable| {
        let Count { end, reading, .. } = outliers[&cable.key()].0;
        let age = context.baseline.counter_age(end).map(|age| format!(" in {}", words::span(age)));
        let message = format!("the link has gone down {}{}, far more often than similar links", words::count(reading.value, "time"), age.unwrap_or_default());
        let action = format!(
            "Reseat the cable at both ends, and clear the counters: {}. If the link goes down again, replace the cable.",
            context.reset_commands(cable.from(end))
        );
        let draft = context.on_cable(cable.from(end), Code::LinkFlapping, Severity::Warning, message);
        draft.history().evidence([line(&cable)]).action(action).weight(reading.value as f64)
    });
    units.chain(cables).collect()
}

fn drops(context: &Context<'_>, counts: &[Count<'_>], counter: Counter) -> Vec<Draft> {
    let thresholds = context.thresholds;
    let usual = usual(counts);
    let least = thresholds.outlier_drops.max(usual.saturating_mul(thresholds.outlier_drops_factor));
    // `congestion` reports discards that are rising.
    let is_reported =
        |end| counter == Counter::XmitDiscards && context.rise(end, counter).is_some();
    let cause = match counter {
        Counter::XmitDiscards => {
            "A port discards packets when its receiver is blocked or its link is down."
        }
        _ => "A switch counts relay errors for packets to a LID that has no route.",
    };
    let draft = |count: &Count<'_>| {
        let message = "the link has dropped far more packets than similar links";
        let target = context.name(count.end).target();
        context
            .on_cable(count.cable.from(count.end), Code::LinkErrors, Severity::Warning, message)
            .history()
            .evidence([evidence(context, count, counter, usual)])
            .action(format!("{cause} To see whether it still happens, run ibscope check {target} --interval 60s."))
    };
    counts
        .iter()
        .filter(|count| count.reading.value >= least && !is_reported(count.end))
        .map(draft)
        .collect()
}
