//! The rules, one to a file. Each looks at a [`Context`] and drafts findings.

mod background_counts;
mod congestion;
mod counter_saturated;
mod counters_unreadable;
pub(crate) mod duplicate_guid;
mod duplicate_lid;
mod link_errors;
mod link_flapping;
mod link_lost;
mod link_not_active;
mod link_rate;
mod mtu_mismatch;
mod node_unresponsive;
mod outliers;
pub(crate) mod subnet_manager;

use crate::context::Context;
use crate::finding::Draft;

const RULES: &[fn(&Context<'_>) -> Vec<Draft>] = &[
    subnet_manager::check,
    duplicate_guid::check,
    duplicate_lid::check,
    link_lost::check,
    node_unresponsive::check,
    link_errors::check,
    link_flapping::check,
    outliers::check,
    link_rate::check,
    link_not_active::check,
    mtu_mismatch::check,
    counters_unreadable::check,
    congestion::check,
    counter_saturated::check,
];

pub(crate) fn apply(context: &Context<'_>) -> Vec<Draft> {
    let mut drafts: Vec<Draft> = RULES.iter().flat_map(|rule| rule(context)).collect();
    drafts.extend(background_counts::check(context, &drafts));
    drafts
}
