//! The part of a fabric that a command's target or `--hosts` names.

use std::collections::BTreeSet;
use std::iter::once_with;

use ibscope_fabric::cabling::{Comparison, Plan};
use ibscope_fabric::{Planes, PortId, Scope, Selection, Snapshot, Target, printable, some_of};

use super::collection::Collection;
use super::options::CollectOptions;
use crate::error::{Error, Result};

/// Chooses the scope, and notes the missing hosts in `collection`. A node that is gone from the
/// fabric can still be named, if the earlier snapshot, the history or the plan has it.
pub(super) fn choose(
    options: &CollectOptions,
    plan: Option<&Plan>,
    collection: &mut Collection,
) -> Result<Scope> {
    let Collection { snapshot, past, known_links, missing_hosts, .. } = collection;
    let snapshot = &*snapshot;
    let past = past.as_deref().or(known_links.as_deref());
    let planned = || plan.map(|plan| plan.compare(snapshot));
    match (&options.target, &options.hosts) {
        (Some(target), _) => {
            let earlier = || past.map(|past| Comparison::between(past, snapshot));
            let comparisons = once_with(earlier).chain(once_with(planned)).flatten();
            if options.link_states && options.peers {
                links_of(target, snapshot, comparisons)
            } else {
                missing_hosts.extend(comparisons.flat_map(|both| gone_names(target, &both)));
                ports_of(target, snapshot, options.peers)
            }
        }
        (None, Some(hosts)) => {
            let (scope, missing) = hosts.scope(snapshot, past);
            let is_planned =
                || planned().is_some_and(|plan| hosts.scope(plan.before(), None).1 != missing);
            missing_hosts.extend(missing.iter().map(|name| printable(name).into_owned()));
            if scope.nodes(snapshot).next().is_none() && !is_planned() {
                return Err(Error::Invalid(format!(
                    "no adapter that answers has a description that starts with {}",
                    some_of(missing_hosts, 5)
                )));
            }
            Ok(scope)
        }
        (None, None) => Ok(snapshot.scope.clone()),
    }
}

/// The ports of `target` as the fabric is now, and their peers if `peers`.
fn ports_of(target: &Target, snapshot: &Snapshot, peers: bool) -> Result<Scope> {
    let selections = target.resolve_whole(snapshot)?;
    let ports = selections.iter().flat_map(|&selection| {
        if peers { with_peers(snapshot, selection) } else { selection.ports(snapshot) }
    });
    let mut ports: BTreeSet<_> = ports.collect();
    if peers && !target.names_a_chip(snapshot) {
        ports = Planes::of(snapshot).cables(snapshot, ports);
    }
    let noun = if peers { "link" } else { "port" };
    Ok(Scope::of(ports).described_as(&describe(noun, target, snapshot, &selections)))
}

/// The links of `target`. Where a node of `target` is gone, the scope has the ports that the node
/// was cabled to.
fn links_of<'a>(
    target: &Target,
    snapshot: &Snapshot,
    comparisons: impl Iterator<Item = Comparison<'a>>,
) -> Result<Scope> {
    let is_gone = target.matches(snapshot).is_empty();
    let mut ports = Vec::new();
    let mut words = None;
    if !is_gone {
        let scope = ports_of(target, snapshot, true)?;
        if target.host_adapters(snapshot).is_empty() {
            return Ok(scope);
        }
        ports.extend(scope.ports(snapshot));
        words = scope.description().map(str::to_owned);
    }
    for comparison in comparisons {
        let before = comparison.before();
        let selections = if is_gone {
            target.resolve_whole(before).unwrap_or_default()
        } else {
            gone_adapters(target, &comparison)
        };
        let then = selections.iter().flat_map(|&selection| with_peers(before, selection));
        let now: Vec<_> = then.filter_map(|port| comparison.port_now(port)).collect();
        if !now.is_empty() {
            // A plan names only the first chip.
            let planes = Planes::of(snapshot);
            let down = now.iter().filter(|&&port| !snapshot[port].is_cabled());
            let chips =
                down.flat_map(|port| planes.chips(port.node).iter().map(|it| it.port(port.number)));
            ports.extend(
                chips.filter(|&port| !snapshot[port].is_cabled()).chain(now.iter().copied()),
            );
            words.get_or_insert_with(|| describe("link", target, before, &selections));
        }
    }
    match words {
        Some(words) => Ok(Scope::of(ports).described_as(&words)),
        None => ports_of(target, snapshot, true),
    }
}

/// If `target` names a host, the adapters that the host has lost.
fn gone_adapters(target: &Target, comparison: &Comparison<'_>) -> Vec<Selection> {
    let mut adapters = target.host_adapters(comparison.before());
    adapters.retain(|adapter| comparison.node_now(adapter.node).is_none());
    adapters
}

fn gone_names(target: &Target, comparison: &Comparison<'_>) -> Vec<String> {
    let gone = gone_adapters(target, comparison);
    gone.iter().map(|adapter| comparison.before()[adapter.node].name()).collect()
}

/// As in "the links of leaf07" or "the port leaf07:12". A LID or GUID is replaced by a name.
fn describe(noun: &str, target: &Target, snapshot: &Snapshot, selections: &[Selection]) -> String {
    match *selections {
        [Selection { node, port: Some(number), .. }] => {
            let at = if noun == "link" { " at" } else { "" };
            format!("the {noun}{at} {}", snapshot.name_of(node.port(number)))
        }
        [Selection { node, port: Some(number), .. }, _, ..] if snapshot[node].is_switch() => {
            let at = if noun == "link" { " at" } else { "" };
            format!("the {noun}{at} {}", snapshot.whole_name_of(node.port(number)))
        }
        [first, _, ..] if snapshot[first.node].is_switch() => {
            format!("the {noun}s of {}", snapshot[first.node].name())
        }
        [only] if target.host_adapters(snapshot).is_empty() => {
            format!("the {noun}s of {}", snapshot[only.node].chip_name())
        }
        _ => format!("the {noun}s of {target}"),
    }
}

/// The selected ports, a whole node's unplugged ports included, and their peers.
fn with_peers(snapshot: &Snapshot, selection: Selection) -> Vec<PortId> {
    let mut ports = selection.ports(snapshot);
    let all = snapshot[selection.node].ports().iter().map(|port| port.number());
    let outer = all.filter(|&number| selection.port.is_none() && number != 0);
    ports.extend(outer.map(|number| selection.node.port(number)));
    let peers: Vec<_> = ports.iter().filter_map(|&port| snapshot[port].peer()).collect();
    [ports, peers].concat()
}
