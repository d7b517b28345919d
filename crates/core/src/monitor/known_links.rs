//! Every link that has been seen, so that one that dies stays lost.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ibscope_fabric::{Baseline, Link, PortId, PortKey, Snapshot};

pub(crate) struct KnownLinks {
    known: Arc<Snapshot>,
    /// Links of which an end now leads elsewhere, and since when.
    replaced: HashMap<PortKey, Duration>,
}

impl KnownLinks {
    pub(crate) fn starting_from(topology: Option<Snapshot>) -> Self {
        let known = Arc::new(topology.unwrap_or_default().into_topology());
        Self { known, replaced: HashMap::new() }
    }

    /// The links that should be there.
    pub(crate) fn known(&self) -> &Arc<Snapshot> {
        &self.known
    }

    /// Takes over the links that the history knows.
    pub(crate) fn replace(&mut self, known: Arc<Snapshot>) {
        *self = Self { known, replaced: HashMap::new() };
    }

    /// Whether an update would change anything even if the fabric has not.
    pub(crate) fn has_pending_replacements(&self) -> bool {
        !self.replaced.is_empty()
    }

    /// Learns the links of `snapshot`. A link that replaces another is accepted after `delay`.
    pub(crate) fn update(&mut self, snapshot: &Snapshot, now: Duration, delay: Duration) {
        if Baseline::new(snapshot, Some(&self.known)).past_is_up_to_date() {
            self.replaced.clear();
            return;
        }
        let mut replaced = HashMap::new();
        let known = with_lost_links(snapshot, &self.known, |link| {
            let name = self.known.key_of(link.ends()[0]);
            let since = self.replaced.get(&name).copied().unwrap_or(now);
            let is_kept = now < since + delay;
            replaced.extend(is_kept.then_some((name, since)));
            is_kept
        });
        (self.known, self.replaced) = (Arc::new(known), replaced);
    }
}

/// The topology of `now`, its nodes in their places, with the links and nodes of `past` that are
/// gone. A link of which an end is in use again displaces the new one if `displaces` says so.
pub fn with_lost_links(
    now: &Snapshot,
    past: &Snapshot,
    mut displaces: impl FnMut(Link<'_>) -> bool,
) -> Snapshot {
    let baseline = Baseline::new(now, Some(past));
    let is_taken = |end: &PortId| {
        baseline.nodes_now(end.node).iter().any(|node| now[node.port(end.number)].peer().is_some())
    };
    let lost = baseline.lost_links();
    baseline
        .topology_with(lost.filter(|&link| !link.ends().iter().any(is_taken) || displaces(link)))
}

#[cfg(test)]
mod tests {
    use ibscope_fabric::Node;
    use ibscope_wire::Guid;
    use ibscope_wire::smp::NodeKind;

    use super::*;

    /// Updates with one switch that has these hosts' GUIDs on these ports, and lists the lost hosts.
    fn lost(links: &mut KnownLinks, second: u64, hosts: &[(u8, u64)]) -> Vec<u64> {
        let mut snapshot = Snapshot::default();
        let switch = snapshot.add(Node::new(Guid(100), NodeKind::Switch, 8));
        for &(port, guid) in hosts {
            let host = snapshot.add(Node::new(Guid(guid), NodeKind::Adapter, 1));
            snapshot.connect(switch.port(port), host.port(1));
        }
        links.update(&snapshot, Duration::from_secs(second), Duration::from_secs(60));
        let baseline = Baseline::new(&snapshot, Some(links.known()));
        baseline.lost_links().map(|link| link.nodes()[1].guid.0).collect()
    }

    #[test]
    fn the_known_links_are_copied_only_when_they_change() {
        let mut links = KnownLinks::starting_from(None);
        let mut is_copied = |hosts: &[(u8, u64)]| {
            let before = links.known().clone();
            lost(&mut links, 0, hosts);
            !Arc::ptr_eq(&before, links.known())
        };
        assert!(is_copied(&[(1, 1), (2, 2)]));
        assert!(!is_copied(&[(1, 1), (2, 2)]));
        assert!(!is_copied(&[(1, 1)]));
        // The lost host now comes first, and the nodes must keep the snapshot's places.
        assert!(is_copied(&[(2, 2)]));
        assert!(!is_copied(&[(2, 2)]));
        assert!(is_copied(&[(2, 2), (3, 3)]));
    }

    #[test]
    fn a_dead_link_is_lost_until_it_returns_and_a_replaced_one_for_a_while() {
        let mut links = KnownLinks::starting_from(None);
        assert_eq!(lost(&mut links, 0, &[(1, 1)]), [0; 0]);
        assert_eq!(lost(&mut links, 1, &[(1, 1), (2, 2)]), [0; 0]);
        assert_eq!(lost(&mut links, 2, &[(1, 1)]), [2]);
        assert_eq!(lost(&mut links, 9000, &[(1, 1)]), [2]);
        assert_eq!(lost(&mut links, 9001, &[(1, 3), (2, 2)]), [1]);
        assert!(links.has_pending_replacements());
        assert_eq!(lost(&mut links, 9060, &[(1, 3), (2, 2)]), [1]);
        assert_eq!(lost(&mut links, 9061, &[(1, 3), (2, 2)]), [0; 0]);
        assert_eq!((links.has_pending_replacements(), links.known().nodes().len()), (false, 3));
    }
}
