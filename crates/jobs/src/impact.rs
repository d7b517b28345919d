//! What depends on some links or on a switch.
//!
//! ```
//! use ibscope_jobs::impact::{Impact, Outage};
//!
//! # let snapshot = ibscope_sim::FatTree::new(4, 2)?.build();
//! let (leaf, _) = snapshot.nodes().find(|(_, node)| node.name() == "leaf00-00").unwrap();
//! let one_uplink = Impact::of(&snapshot, &Outage::of_links(&snapshot, [leaf.port(3)]));
//! assert_eq!((one_uplink.hosts.len(), one_uplink.cut_off.len()), (2, 0));
//! assert_eq!((one_uplink.capacity[0].links, one_uplink.capacity[0].links_left), (2, 1));
//!
//! let both = Impact::of(&snapshot, &Outage::of_links(&snapshot, [leaf.port(3), leaf.port(4)]));
//! assert_eq!(both.cut_off, both.hosts);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Everything is worked out from the cabling, and not from the forwarding tables. Adaptive routing
//! uses paths that the tables do not show, and the subnet manager reroutes when a link goes down.

mod capacity;
mod crossing;
mod outage;
mod split;

use std::collections::{BTreeSet, HashSet};

use ibscope_fabric::{Link, NodeId, Planes, PortId, Snapshot, Tiers};

pub use self::capacity::{Capacity, LinkRole};
pub use self::outage::Outage;
use crate::Job;
use crate::graph::{host_of, is_active};
use crate::job::host_key;

/// What would happen without the links of an [`Outage`]. Host names are sorted and safe to print.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Impact {
    /// The hosts whose traffic can cross the links. Every packet that crosses one of the links
    /// comes from one of these hosts, or goes to one.
    pub hosts: Vec<String>,
    /// The hosts that would lose an adapter port.
    pub cut_off: Vec<String>,
    /// The adapter and router ports that would no longer reach the largest part of their fabric.
    pub cut_off_ports: Vec<PortId>,
    /// The switches that would no longer reach it. A switch that is itself taken out is not listed.
    pub cut_off_switches: Vec<NodeId>,
    /// Whether the master subnet manager would be cut off. `None` if its port is unknown.
    pub cuts_off_manager: Option<bool>,
    /// Each switch and host that would lose links, with the smallest remaining share first.
    pub capacity: Vec<Capacity>,
    /// Ports in the outage, or on a switch that would be cut off, whose link is up but whose peer
    /// did not answer. More hosts than are listed may depend on these ports.
    pub unknown_behind: Vec<PortId>,
}

/// A job with a host whose traffic can cross the links.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AffectedJob<'a> {
    /// The job.
    pub job: &'a Job,
    /// Its hosts that are in [`Impact::hosts`].
    pub hosts: Vec<&'a str>,
    /// Its hosts that are in [`Impact::cut_off`].
    pub cut_off: Vec<&'a str>,
}

impl Impact {
    /// The impact of `outage`, which must have been made from the same snapshot.
    pub fn of(snapshot: &Snapshot, outage: &Outage) -> Self {
        // A link that is up but not active cannot take over any traffic. Where no subnet manager
        // has run, no link is active, and all of them count.
        let has_active_links = snapshot.links().any(is_active);
        let planes = Planes::of(snapshot);
        let joined = &*planes.join(snapshot);
        let [touched, whole] = &outage.join(snapshot, &planes, joined);
        let works = |link: Link<'_>| !has_active_links || is_active(link) || touched.has(link);
        let tiers = Tiers::of(joined);
        let lost = split::cut_off(joined, whole, &works);
        let mut crossing = crossing::end_ports(joined, &tiers, touched, &works);
        let rates = |link: Link<'_>| {
            let [near, far] = link.ends();
            let own = planes.ports(snapshot, near).into_iter().filter_map(|it| snapshot.link(it));
            let mut own = own.filter(|plane| {
                plane
                    .ends()
                    .iter()
                    .any(|&it| it == far || planes.aggregated_port(snapshot, it) == far)
            });
            own.try_fold([0.0; 2], |[all, left], plane| {
                let gbps = plane.rate()?.nominal_gbps()?;
                Some([all + gbps, if outage.has(plane) { left } else { left + gbps }])
            })
        };
        let miswired = &capacity::miswired_planes(snapshot, &planes, joined, outage);
        let cables =
            capacity::Cables { touched, lost: whole, works: &works, rates: &rates, miswired };
        crossing.extend(&lost.ports);
        let hosts = |ports: &[PortId]| -> Vec<String> {
            let names = ports.iter().map(|port| host_of(snapshot, port.node));
            BTreeSet::from_iter(names).into_iter().collect()
        };
        let silent = snapshot.ports().filter(|(id, port)| {
            port.peer_unread.is_some()
                && (outage.ports().contains(id)
                    || lost.switches.binary_search(&planes.first_chip(id.node)).is_ok())
        });
        Self {
            hosts: hosts(&crossing),
            cut_off: hosts(&lost.ports),
            capacity: capacity::left(joined, &tiers, &cables, &lost.ports),
            unknown_behind: silent.map(|(id, _)| id).collect(),
            cuts_off_manager: lost.has_manager,
            cut_off_ports: lost.ports,
            cut_off_switches: lost.switches,
        }
    }

    /// The jobs among `running` that are affected. Jobs that would lose an adapter come first.
    pub fn jobs<'a>(&self, running: &'a [Job]) -> Vec<AffectedJob<'a>> {
        let keys = |hosts: &[String]| hosts.iter().map(|host| host_key(host)).collect();
        let crossing: HashSet<String> = keys(&self.hosts);
        let cut_off: HashSet<String> = keys(&self.cut_off);
        let affected = running.iter().map(|job| {
            let among = |keys: &HashSet<String>| {
                let names = job.hosts.names().iter().map(String::as_str);
                names.filter(|name| keys.contains(&host_key(name))).collect()
            };
            AffectedJob { job, hosts: among(&crossing), cut_off: among(&cut_off) }
        });
        let mut affected: Vec<_> = affected.filter(|job| !job.hosts.is_empty()).collect();
        affected.sort_by_key(|job| job.cut_off.is_empty());
        affected
    }
}
