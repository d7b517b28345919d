//! `link-not-active`: a link is physically up, but the subnet manager has not activated it.

use ibscope_wire::smp::PortState;

use crate::context::{Cable, Context};
use crate::finding::Draft;
use crate::words::count;
use crate::{Code, Severity};

const ACTION: &str = "Check again in a minute, in case the subnet manager is still sweeping. Then read its log for this port.";

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let is_inactive = |cable: &Cable<'_>| {
        let state = cable.link.and_then(|link| link.state());
        state.is_some_and(|state| state != PortState::Active)
            && !cable.ends().any(|end| context.twins.contains(&end.node))
    };
    let inactive: Vec<_> = context
        .cables
        .iter()
        .copied()
        .filter(|_| !context.lacks_master)
        .filter(is_inactive)
        .collect();
    let together = |message: String, cables: Vec<Cable<'_>>| {
        let draft =
            Draft::new(Code::LinkNotActive, Severity::Error, message).weight(cables.len() as f64);
        draft
            .ports(cables.into_iter().flat_map(|cable| context.names(cable)))
            .action(ACTION.replace(" for this port", ""))
    };
    if inactive.len() > 2 && inactive.len() * 2 > context.cables.len() {
        let message = format!(
            "{} of {} are not active, although a subnet manager runs",
            inactive.len(),
            count(context.cables.len(), "link")
        );
        return vec![together(message, inactive)];
    }
    let (switches, cables) = context.by_whole_switch(inactive);
    let switches = switches.into_iter().map(|(switch, cables)| {
        together(format!("no link of {} is active", context.snapshot[switch].name()), cables)
    });
    let cables = cables.into_iter().map(|cable| {
        let states = cable.ends().filter_map(|end| {
            Some(format!("{} is {}", context.name(end), context.snapshot[end].state()?))
        });
        let draft = context.on_cable(
            cable,
            Code::LinkNotActive,
            Severity::Error,
            "the link is up but not active, so it carries no traffic",
        );
        draft.evidence([states.collect::<Vec<_>>().join(", ")]).action(ACTION)
    });
    switches.chain(cables).collect()
}
