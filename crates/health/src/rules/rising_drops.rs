//! `link-errors`, for packets that are dropped at a steady rate because of a route, a partition or
//! damage on another link.

use ibscope_fabric::PortId;
use ibscope_wire::Counter;

use crate::context::{Cable, Context};
use crate::draft::Draft;
use crate::{Code, Severity, words};

pub(super) const COUNTERS: [Counter; 4] = [
    Counter::RcvSwitchRelayErrors,
    Counter::RcvConstraintErrors,
    Counter::XmitConstraintErrors,
    Counter::RcvRemotePhysicalErrors,
];

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    context.cables_counting(COUNTERS).filter_map(|cable| on(context, cable)).collect()
}

fn on(context: &Context<'_>, cable: Cable<'_>) -> Option<Draft> {
    let rises = cable.ends().flat_map(|end| {
        COUNTERS.into_iter().flat_map(move |counter| {
            context.baseline.all_changes(end, counter).map(move |change| (change, end, counter))
        })
    });
    let is_steady = |rate: f64| rate >= context.thresholds.rising_drops_per_second as f64;
    let (change, end, counter) = rises
        .filter(|(change, ..)| change.at_least_per_second().is_some_and(is_steady))
        .max_by_key(|(change, ..)| change.amount)?;
    let message = format!(
        "{} in {}: {}",
        words::count(change.amount, "lost packet"),
        words::span(change.elapsed),
        counter.meaning()
    );
    let cable = cable.from(end);
    let draft = context.on_cable(cable, Code::LinkErrors, Severity::Warning, message);
    Some(
        draft
            .evidence([format!("{}: {}", context.name(end), words::change(counter, change))])
            .action(advice(context, cable, counter))
            .weight(change.amount as f64),
    )
}

fn advice(context: &Context<'_>, cable: Cable<'_>, counter: Counter) -> String {
    let not_a_member = |who: &str| {
        let query = |end: PortId| format!("ibscope query pkeys {}", context.name(end).target());
        let queries: Vec<_> = cable.ends().map(query).collect();
        format!(
            "The {who} is not a member of the partition that these packets use. Compare the P_Key tables of both ends: {}.",
            queries.join(" and ")
        )
    };
    match counter {
        Counter::RcvConstraintErrors => not_a_member("sender"),
        Counter::XmitConstraintErrors => not_a_member("receiver"),
        Counter::RcvSwitchRelayErrors => "A node sends to a LID or multicast group that has no route. Check what the node on this link sends, and read the subnet manager's log.".to_owned(),
        _ => "The packets were damaged on an earlier link of their route. Repair the links that have physical errors first.".to_owned(),
    }
}
