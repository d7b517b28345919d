//! Who is in which partition, and who can talk to whom. [`read_partitions`] reads the tables.
//!
//! [`read_partitions`]: crate::settings::read_partitions

mod reach;

use std::collections::{BTreeMap, BTreeSet};

pub use reach::{Obstacle, Reach};

use crate::{Membership, PortId, Snapshot};

/// The end ports that have one P_Key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// The P_Key, without the membership bit.
    pub pkey: u16,
    /// The full members.
    pub full: Vec<PortId>,
    /// The limited members, which can talk only to full members.
    pub limited: Vec<PortId>,
}

impl Snapshot {
    /// Whether `port` can send and receive packets of its own: it is a switch's port 0, or another
    /// node's port that has a link.
    pub fn is_end_port(&self, port: PortId) -> bool {
        if self[port.node].is_switch() { port.number == 0 } else { self[port].is_cabled() }
    }

    /// Whether `port` is a switch port that checks the P_Keys of an end port's packets.
    pub fn enforces_partitions(&self, port: PortId) -> bool {
        let info = self[port].info.as_ref();
        self[port.node].is_switch()
            && self[port].peer().is_some_and(|peer| !self[peer.node].is_switch())
            && info.is_some_and(|info| info.inbound_enforcement() || info.outbound_enforcement())
    }

    /// The end ports whose P_Key table is not known.
    pub fn ports_without_partitions(&self) -> impl Iterator<Item = PortId> {
        let unknown = self.ports().filter(|(_, port)| port.partitions.is_none());
        unknown.map(|(id, _)| id).filter(|&id| self.is_end_port(id))
    }

    /// Each partition that a known table has, in the order of the P_Keys.
    pub fn partitions(&self) -> Vec<Partition> {
        let mut all = BTreeMap::<u16, Partition>::new();
        for (id, _) in self.ports().filter(|&(id, _)| self.is_end_port(id)) {
            for (pkey, is_full) in self.memberships(id) {
                let partition =
                    all.entry(pkey).or_insert_with(|| Partition { pkey, ..Partition::default() });
                if is_full { partition.full.push(id) } else { partition.limited.push(id) }
            }
        }
        all.into_values().collect()
    }

    /// The P_Keys of `port`, and whether it is a full member. A table may have a key in both forms.
    fn memberships(&self, port: PortId) -> BTreeMap<u16, bool> {
        let mut keys = BTreeMap::new();
        for &Membership { pkey, full } in self[port].partitions.iter().flatten() {
            *keys.entry(pkey).or_default() |= full;
        }
        keys
    }

    /// The P_Keys of the end port `port` that the switch port in front of it drops.
    pub fn dropped_keys(&self, port: PortId) -> BTreeSet<u16> {
        let is_filter =
            |&peer: &PortId| self.enforces_partitions(peer) && self[peer].partitions.is_some();
        let Some(filter) = self[port].peer().filter(is_filter) else { return BTreeSet::new() };
        let allowed = self.memberships(filter);
        self.memberships(port).into_keys().filter(|key| !allowed.contains_key(key)).collect()
    }

    /// The hosts of `ports`, sorted and without repeats. A node that has no host gives its own
    /// name. Switches and their aggregation nodes are left out.
    pub fn member_names(&self, ports: &[PortId]) -> Vec<String> {
        let nodes = ports.iter().map(|port| &self[port.node]);
        let names =
            nodes.filter(|node| !node.is_switch() && !node.is_aggregation_node()).map(|node| {
                node.host().map_or_else(|| node.name(), |host| crate::printable(host).into_owned())
            });
        BTreeSet::from_iter(names).into_iter().collect()
    }
}
