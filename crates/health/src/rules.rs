//! The rules, one to a file. Those for hosts are in [`host`]. Each looks at a [`Context`] and drafts findings.

mod adaptive_routing;
pub(crate) mod audit;
mod background_counts;
mod ber_rising;
mod cable_alarms;
mod congestion;
mod counter_saturated;
mod counters_unreadable;
mod credit_loop;
mod down_ports;
mod duplicate_guid;
mod duplicate_lid;
mod fec_mismatch;
mod fec_uncorrectable;
mod firmware_mismatch;
mod high_ber;
pub(crate) mod host;
mod host_missing;
mod lane_degraded;
mod lid_missing;
mod link_errors;
mod link_flapping;
mod link_lost;
mod link_missing;
mod link_miswired;
mod link_not_active;
mod link_rate;
mod link_returned;
mod link_went_down;
mod management_loss;
mod mtu_mismatch;
mod node_unresponsive;
mod outliers;
mod plane_mismatch;
mod plane_symptoms;
mod planes;
mod port_down;
mod rails_fewer;
pub(crate) mod repairs;
mod rising_drops;
mod route_broken;
mod route_imbalance;
mod silent_chips;
mod subnet_manager;
pub(crate) mod switch_sensors;
mod uplinks_fewer;
mod wrong_rail;

use crate::Code;
use crate::context::Context;
use crate::draft::Draft;

const RULES: &[fn(&Context<'_>) -> Vec<Draft>] = &[
    subnet_manager::check,
    duplicate_guid::check,
    duplicate_lid::check,
    planes::check,
    plane_mismatch::check,
    host_missing::check,
    link_errors::check,
    rising_drops::check,
    fec_uncorrectable::check,
    lane_degraded::check,
    high_ber::check,
    ber_rising::check,
    fec_mismatch::check,
    cable_alarms::check,
    firmware_mismatch::check,
    link_went_down::check,
    link_returned::check,
    outliers::check,
    link_rate::check,
    link_not_active::check,
    lid_missing::check,
    mtu_mismatch::check,
    counters_unreadable::check,
    congestion::check,
    counter_saturated::check,
    route_broken::check,
    credit_loop::check,
    route_imbalance::check,
    switch_sensors::check,
    adaptive_routing::check,
    audit::check,
];

/// The rules about which cables are there. They see the planes of a cable as one link.
const CABLE_RULES: &[fn(&Context<'_>) -> Vec<Draft>] = &[
    link_lost::check,
    port_down::check,
    link_miswired::check,
    link_missing::check,
    wrong_rail::check,
];

/// `cables` is `context` with its planes joined, or `context` itself if there are no planes.
pub(crate) fn apply(context: &Context<'_>, cables: &Context<'_>) -> Vec<Draft> {
    let mut drafts: Vec<Draft> = CABLE_RULES.iter().flat_map(|rule| rule(cables)).collect();
    drafts.extend(node_unresponsive::check(context, cables));
    drafts.extend(RULES.iter().flat_map(|rule| rule(context)));
    drafts.retain(|draft| !is_set_aside(context, draft));
    let flapping = link_flapping::check(context, &mut drafts);
    drafts.extend(flapping);
    link_missing::supersede_losses(&mut drafts);
    repairs::check(context, &mut drafts);
    drafts.extend(down_ports::check(cables, &drafts));
    let loss = management_loss::check(context, &mut drafts);
    drafts.extend(loss);
    drafts.extend(background_counts::check(context, &drafts));
    plane_symptoms::join(context, &mut drafts);
    drafts
}

/// Whether `draft` is about old counts that the history has set aside. A full counter is still
/// reported, because it hides new errors.
fn is_set_aside(context: &Context<'_>, draft: &Draft) -> bool {
    let Some(memory) = context.memory else { return false };
    let mut ports = draft.finding.ports.iter().map(|port| (port.node_guid, port.port));
    draft.is_history
        && draft.finding.code != Code::CounterSaturated
        && draft.finding.is_on_one_cable()
        && ports.any(|port| memory.set_aside.contains(&port))
}
