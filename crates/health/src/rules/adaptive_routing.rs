//! `adaptive-routing-mismatch`: switches differ in the SLs that they route adaptively.

use std::cmp::Reverse;
use std::collections::BTreeMap;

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
    let switches = |(sls, nodes): (u16, Vec<NodeId>)| {
        (sls, context.planes.group_nodes(snapshot, nodes.into_iter().map(|id| (id, ())).collect()))
    };
    let mut groups = Vec::from_iter(groups.into_iter().map(switches));
    groups.sort_by_key(|(sls, switches)| Reverse((switches.len(), *sls)));
    let [(usual, most), others @ ..] = &groups[..] else { return Vec::new() };
    let differing: Vec<_> = others.iter().flat_map(|(_, switches)| switches).collect();
    if differing.is_empty() {
        return Vec::new();
    }
    let message = format!(
        "adaptive routing is {} on {}, but is set differently on {}",
        adaptive_words(*usual),
        count(most.len(), "switch"),
        differing.len()
    );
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
