//! `adaptive-routing-mismatch`: switches differ in the SLs that they route adaptively.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{NodeId, adaptive_words, some_of};

use crate::context::Context;
use crate::draft::{About, Draft};
use crate::words::count;
use crate::{Code, Severity};

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let mut groups = BTreeMap::<u16, Vec<NodeId>>::new();
    for (id, node) in snapshot.nodes() {
        if let Some(sls) = node.adaptive_sls() {
            groups.entry(sls).or_default().push(id);
        }
    }
    let switches = |chips: &[NodeId]| -> BTreeSet<NodeId> {
        chips.iter().map(|&chip| context.planes.first_chip(chip)).collect()
    };
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|(sls, chips)| Reverse((switches(chips).len(), chips.len(), *sls)));
    let [(usual, most), others @ ..] = &groups[..] else { return Vec::new() };
    let odd_chips: Vec<_> = others.iter().flat_map(|(_, chips)| chips).copied().collect();
    if odd_chips.is_empty() {
        return Vec::new();
    }
    let odd_switches = switches(&odd_chips);
    let (alike, odd) = match switches(most).difference(&odd_switches).count() {
        0 => (count(most.len(), "chip"), odd_chips.len()),
        alike => (count(alike, "switch"), odd_switches.len()),
    };
    let usual = adaptive_words(*usual);
    let message =
        format!("adaptive routing is {usual} on {alike}, but is set differently on {odd}");
    let named = |(sls, chips): &(u16, Vec<NodeId>)| {
        (*sls, context.planes.group_nodes(snapshot, chips.iter().map(|&id| (id, ())).collect()))
    };
    let others: Vec<_> = others.iter().map(named).collect();
    let differing: Vec<_> = others.iter().flat_map(|(_, switches)| switches).collect();
    let lines = others.iter().map(|(sls, switches)| {
        let names: Vec<_> = switches.iter().map(|(_, name, ())| name.clone()).collect();
        format!("{}: {}", adaptive_words(*sls), some_of(&names, 8))
    });
    let draft = Draft::new(About::whole_subnet(), Code::AdaptiveRoutingMismatch, Severity::Warning, message)
        .ports(differing.iter().map(|(id, ..)| context.name(id.port(0))))
        .evidence(lines)
        .action("Look in the subnet manager's log for why it set these switches differently, and compare their firmware with ibscope switches. Then make the subnet manager sweep again.");
    vec![draft]
}
