//! `credit-loop`: the routes form a cycle of links that wait for each other's credits.
//!
//! This assumes that all paths share one virtual lane and follow the tables.
//! A cycle is an error only if neither more virtual lanes nor adaptive routing can break it.

use ibscope_fabric::{NodeId, Snapshot, adaptive_words};

use crate::context::Context;
use crate::draft::{About, Draft};
use crate::routing::Channel;
use crate::words::count;
use crate::{Code, Severity};

/// OperVLs for a link that has only VL0.
const ONE_LANE: u8 = 1;

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    find(context).into_iter().collect()
}

/// The SLs on which adaptive routing may break a cycle through `switches`: those that all of them
/// route adaptively, and SL 0, the default, if any of them does. Another SL on only some switches
/// does not count. `None` if there is no such SL, but a switch has not answered.
fn breaking_sls(
    snapshot: &Snapshot,
    switches: impl Iterator<Item = NodeId> + Clone,
) -> Option<u16> {
    let shared = snapshot.shared_adaptive_sls(switches.clone()).unwrap_or(0);
    let sls = shared | (snapshot.adaptive_sls_of(switches.clone()).unwrap_or(0) & 1);
    let mut answers = switches.map(|id| snapshot[id].adaptive_sls());
    (sls != 0 || answers.all(|answer| answer.is_some())).then_some(sls)
}

fn find(context: &Context<'_>) -> Option<Draft> {
    let routing = context.routing.as_ref()?;
    let snapshot = context.snapshot;
    let site = context.site_routing;
    let channels = &routing.channels;
    let has_one_lane = |channel: Channel| {
        let info = snapshot[channels.exits[channel]].info.as_ref();
        !site.layered || info.is_some_and(|info| info.operational_vls() == ONE_LANE)
    };
    let any = routing.dependencies.cycle(channels, |_| true)?;
    let hosts = &routing.host_dependencies;
    let of_hosts = hosts.cycle(channels, has_one_lane).or_else(|| hosts.cycle(channels, |_| true));
    let cycle = of_hosts.as_ref().unwrap_or(&any);

    let switches = cycle.iter().map(|&channel| channels.exits[channel].node);
    let adaptive_sls = breaking_sls(snapshot, switches);
    let adaptive_doubt = match adaptive_sls {
        Some(sls) => {
            format!("adaptive routing is {}, and may take other paths", adaptive_words(sls))
        }
        None => "adaptive routing, if it is on, may take other paths".to_owned(),
    };
    let doubts = [
        (
            of_hosts.is_none(),
            "the cycle needs packets to or from aggregation nodes; the routes between hosts form no cycle",
        ),
        (
            !cycle.iter().copied().all(has_one_lane),
            "these links have several virtual lanes, which a routing engine such as lash, dfsssp or torus-2QoS uses to break cycles",
        ),
        (adaptive_sls.map_or(site.adaptive, |sls| sls != 0), adaptive_doubt.as_str()),
    ];
    let doubts: Vec<_> = doubts
        .iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, doubt)| format!("this may be harmless: {doubt}"))
        .collect();
    let severity = if of_hosts.is_none() {
        Severity::Notice
    } else if doubts.is_empty() {
        Severity::Error
    } else {
        Severity::Warning
    };
    let links = cycle.iter().filter_map(|&channel| {
        let exit = channels.exits[channel];
        Some([context.name(exit), context.name(snapshot[exit].peer()?)])
    });
    let hops = links.clone().map(|[exit, entry]| format!("{exit} -> {entry}"));
    let message = format!(
        "the routes form a cycle of {} that wait for each other's credits, so they can deadlock under load",
        count(cycle.len(), "link")
    );
    let hint = if severity != Severity::Warning || adaptive_sls > Some(0) {
        ""
    } else if adaptive_sls == Some(0) {
        " Adaptive routing cannot break this cycle. If the fabric does not use layered routing, set layered = false under [routing] in the --config file. This finding is then an error."
    } else {
        " If the fabric uses neither layered nor adaptive routing, set layered = false and adaptive = false under [routing] in the --config file. This finding is then an error."
    };
    let action = format!(
        "Use a routing engine that avoids credit loops, such as updn or ftree. Check in the subnet manager's log that it did not fall back to minhop.{hint}"
    );
    Some(
        Draft::new(About::whole_subnet(), Code::CreditLoop, severity, message)
            .links(links)
            .evidence(doubts.into_iter().chain(hops))
            .action(action),
    )
}
