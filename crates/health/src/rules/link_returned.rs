//! `link-flapping`, for a link that an earlier run found down, and that came back soon after.

use std::collections::HashMap;

use humantime::format_rfc3339_seconds as time;

use super::link_flapping;
use crate::context::{Cable, Context, Unit};
use crate::draft::Draft;
use crate::{Code, PossibleCause, Severity};

/// The counts of such a link start again when it returns, so `link_flapping` does not see this
/// link-down. It is only a warning, because somebody may have reseated the cable. If all links of
/// a host with several were down, the host rebooted, and there is no finding.
pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let Some(memory) = context.memory.filter(|memory| !memory.outages.is_empty()) else {
        return Vec::new();
    };
    let snapshot = context.snapshot;
    let outage =
        |cable: Cable<'_>| cable.ends().find_map(|end| memory.outages.get(&snapshot.key_of(end)));
    let link_counts = link_flapping::links_of_hosts(context);
    let mut outage_counts = HashMap::<Unit<'_>, usize>::new();
    for cable in context.cables.iter().filter(|&&cable| outage(cable).is_some()) {
        cable
            .ends()
            .for_each(|end| *outage_counts.entry(Unit::of(snapshot, end.node)).or_default() += 1);
    }
    let draft = |&cable: &Cable<'_>| {
        let outage = outage(cable)?;
        // If every link of a host was down, this is how many links the host has.
        let whole_host = cable.ends().find_map(|end| {
            let unit = Unit::of(snapshot, end.node);
            link_counts.get(&unit).filter(|&links| outage_counts.get(&unit) == Some(links))
        });
        if link_flapping::downs(context, cable).is_some()
            || whole_host.is_some_and(|&links| links > 1)
        {
            return None;
        }
        let message = format!(
            "the link was down at {}, and was up again at {}",
            time(outage.down),
            time(outage.up)
        );
        let action = format!(
            "If somebody worked on the cable, end this finding with ibscope forget {}. Otherwise reseat the cable at both ends.",
            context.names(cable)[0].target()
        );
        let draft = context.on_cable(cable, Code::LinkFlapping, Severity::Warning, message);
        Some(draft.action(action).possible_cause_if(whole_host.is_some(), PossibleCause::Reboot))
    };
    context.cables.iter().filter_map(draft).collect()
}
