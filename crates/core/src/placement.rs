//! Places the hosts for a scheduler, including the hosts whose links are down.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ibscope_fabric::cabling::{Comparison, Plan};
use ibscope_fabric::{
    HostList, NodeId, PortId, Scope, Snapshot, compress_hosts, printable, some_of,
};
use ibscope_history::{FabricHistory, History, Run};
use ibscope_jobs::placement::{AdapterNames, Placement, host_name};

use crate::collect::Collection;
use crate::error::{Error, Result};
use crate::files;
use crate::source::{HistoryOptions, Origin, Source};

/// Which hosts to place, and by which of their adapters.
#[derive(Clone, Debug, Default)]
pub struct PlacementOptions {
    /// Only these hosts.
    pub hosts: Option<HostList>,
    /// Only the adapters with these names.
    pub adapters: Option<AdapterNames>,
    /// The cabling plan. It gives the place of a host whose links are down.
    pub plan: Option<Plan>,
}

impl Source {
    /// Places the hosts of `collection`, which must have the whole fabric. Also returns the scope of
    /// the chosen hosts. The observer is warned about each host that is left out. The history is
    /// only read.
    pub fn place_hosts(
        &self,
        collection: &Collection,
        options: &PlacementOptions,
    ) -> Result<(Placement, Scope)> {
        let warn = |text: String| self.observer.warning(&text);
        let now = &collection.snapshot;
        let known_links = self.history.as_ref().and_then(|history| {
            self.known_links(collection, history).unwrap_or_else(|why| {
                warn(format!(
                    "the history in {} cannot be used: {why}",
                    files::shown(&history.folder)
                ));
                None
            })
        });
        let mut fabric = now.topology();
        let mut expected = BTreeSet::new();
        for plan in known_links.iter().chain(&options.plan) {
            let comparison = plan.compare(&fabric);
            comparison.unplaced().iter().for_each(|why| warn(format!("the cabling plan: {why}")));
            expected.extend(cabled_hosts(comparison.before()));
            fabric = with_missing_links(&comparison);
        }

        let (scope, missing) = match &options.hosts {
            Some(hosts) => hosts.scope(&fabric, None),
            None => (Scope::everything(), Vec::new()),
        };
        if let Some(adapters) = &options.adapters {
            check_adapters(adapters, &fabric, warn)?;
        }
        let placement = Placement::of(&fabric, &scope, options.adapters.as_ref());

        let placed = placement.leaves().into_iter().flat_map(|leaf| &leaf.hosts);
        let placed: BTreeSet<_> = placed.cloned().collect();
        let mut unplaced = &expected - &cabled_hosts(&fabric);
        if let Some(hosts) = &options.hosts {
            unplaced.retain(|host| hosts.has_wildcard_for(host));
            unplaced.extend(missing.iter().map(|name| printable(name).into_owned()));
        }
        for (hosts, what) in [
            (
                &unplaced,
                "left out, because they are not in the fabric and their place is not known",
            ),
            (&placement.unchosen, "left out, because --adapters matches none of their adapters"),
            (
                &(&placed - &cabled_hosts(now)),
                "placed by the history or the plan, because their links are down",
            ),
            (
                &placement.divided,
                "placed by only some of their adapters, because the others are on leaves that serve other hosts (choose with --adapters)",
            ),
        ] {
            if !hosts.is_empty() {
                warn(format!(
                    "these hosts are {what}: {}",
                    compress_hosts(hosts.iter().map(String::as_str))
                ));
            }
        }
        let unnamed: Vec<_> = placement.unnamed.iter().map(|&id| fabric[id].name()).collect();
        if !unnamed.is_empty() {
            let names = some_of(&unnamed, 5);
            warn(format!("left out, because their descriptions have no host name: {names}"));
        }
        let knows_all_hosts =
            !expected.is_empty() || options.hosts.as_ref().is_some_and(|it| !it.has_wildcard());
        let gaps = empty_host_ports(now, options.adapters.as_ref());
        if !knows_all_hosts && !gaps.is_empty() {
            warn(format!(
                "hosts may be missing, because no host answers on these ports, although other leaves have hosts there: {}. To keep the place of a host that is down, add --expect FILE, or run ibscope check while the host is up",
                some_of(&gaps, 5)
            ));
        }
        if placed.is_empty() {
            return Err(Error::Invalid(match options.hosts {
                Some(_) => "none of the chosen hosts has a chosen adapter on a switch".into(),
                None => "no adapter on a switch has a host's name in its description; run rdma-ndd on the hosts, or pass --node-name-map".into(),
            }));
        }
        Ok((placement, scope))
    }

    /// The links that the history expects in this subnet. No history is created.
    fn known_links(
        &self,
        collection: &Collection,
        history: &HistoryOptions,
    ) -> ibscope_history::Result<Option<Plan>> {
        match History::open(&history.folder) {
            Err(ibscope_history::Error::Missing(_)) => return Ok(None),
            other => drop(other?),
        }
        let mut run = Run::new(&collection.snapshot, &collection.source);
        run.is_from_file = matches!(self.origin, Origin::File(_));
        let comparison = FabricHistory::open(&history.folder, history.window)?.compare(&run)?;
        Ok(Some(Plan::from(comparison.known_links().topology())))
    }
}

/// Fails if no pattern matches an adapter, and warns if only some do.
fn check_adapters(adapters: &AdapterNames, fabric: &Snapshot, warn: impl Fn(String)) -> Result<()> {
    let names: BTreeSet<_> = fabric.nodes().filter_map(|(_, node)| node.adapter_name()).collect();
    let names = Vec::from_iter(names);
    let unmatched = adapters.unmatched(&names);
    if unmatched.is_empty() {
        return Ok(());
    }
    let present = match names.len() {
        0 => "no description names an adapter".to_owned(),
        _ => format!(
            "the adapters are called {}",
            some_of(&Vec::from_iter(names.iter().map(|it| it.to_string())), 16)
        ),
    };
    let text = format!("{} in --adapters matches no adapter; {present}", unmatched.join(","));
    let text = printable(&text).into_owned();
    if !fabric.nodes().any(|(_, node)| adapters.matches(node)) {
        return Err(Error::Invalid(text));
    }
    warn(text);
    Ok(())
}

fn cabled_hosts(snapshot: &Snapshot) -> BTreeSet<String> {
    let adapters = snapshot.links().map(|link| link.nodes()[1]);
    adapters.filter_map(host_name).map(str::to_owned).collect()
}

/// The fabric with the cables that it has lost, as far as their ports are still free.
fn with_missing_links(comparison: &Comparison<'_>) -> Snapshot {
    let mut fabric = comparison.now().topology();
    let mut added = HashMap::<NodeId, NodeId>::new();
    let rewiring = comparison.rewiring();
    for ends in rewiring.gone.iter().chain(&rewiring.unknown) {
        let [a, b] = ends.map(|end| {
            comparison.port_now(end).unwrap_or_else(|| {
                let add = || fabric.add(comparison.before()[end.node].clone());
                added.entry(end.node).or_insert_with(add).port(end.number)
            })
        });
        if fabric.link(a).is_none() && fabric.link(b).is_none() {
            fabric.connect(a, b);
        }
    }
    fabric
}

/// The leaves' ports that probably lack a host. A leaf is compared with the leaves of the same
/// rail, which are those whose first adapter has the same name.
fn empty_host_ports(snapshot: &Snapshot, adapters: Option<&AdapterNames>) -> Vec<String> {
    let mut rail_of_leaf = HashMap::new();
    let mut rails = BTreeMap::<_, BTreeMap<NodeId, BTreeSet<u8>>>::new();
    for link in snapshot.links().filter(|link| !link.joins_switches() && !link.is_internal()) {
        let [switch, adapter] = link.nodes();
        if switch.is_switch() && adapters.is_none_or(|names| names.matches(adapter)) {
            let PortId { node, number } = link.ends()[0];
            let rail = *rail_of_leaf.entry(node).or_insert(adapter.adapter_name());
            rails.entry(rail).or_default().entry(node).or_default().insert(number);
        }
    }
    rails.values().flat_map(|leaves| empty_ports_of_rail(snapshot, leaves)).collect()
}

/// Such a port has no link, although at least half of the leaves have a host on that number. It
/// also lies between two hosts, or its leaf has fewer hosts than the median leaf.
fn empty_ports_of_rail(
    snapshot: &Snapshot,
    leaves: &BTreeMap<NodeId, BTreeSet<u8>>,
) -> Vec<String> {
    let mut hosts_by_port = BTreeMap::<u8, usize>::new();
    for &number in leaves.values().flatten() {
        *hosts_by_port.entry(number).or_default() += 1;
    }
    hosts_by_port.retain(|_, hosts| *hosts * 2 >= leaves.len());
    let mut sizes: Vec<_> = leaves.values().map(BTreeSet::len).collect();
    sizes.sort_unstable();
    let mut empty = Vec::new();
    for (&leaf, used) in leaves {
        for number in hosts_by_port.keys() {
            let is_between = used.first() < Some(number) && Some(number) < used.last();
            if (is_between || used.len() < sizes[sizes.len() / 2])
                && *number <= snapshot[leaf].port_count
                && snapshot.link(leaf.port(*number)).is_none()
            {
                empty.push(format!("{}:{number}", snapshot[leaf].name()));
            }
        }
    }
    empty
}
