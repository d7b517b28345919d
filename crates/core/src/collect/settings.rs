//! Reading the configuration of a live fabric. A trace of release 1 has no replies to the requests
//! for adaptive routing and virtual ports, so its replay leaves those requests out.

use ibscope_fabric::{Snapshot, Target, settings};

use super::options::CollectOptions;
use crate::connection::Connection;

impl Connection {
    /// Asks the switches of `snapshot` which SLs they route adaptively.
    pub fn read_adaptive_routing(&mut self, snapshot: &mut Snapshot) {
        if !self.lacks_follow_up {
            self.run("reading adaptive routing", async |client| {
                settings::read_adaptive_routing(client, snapshot).await
            });
        }
    }

    /// Reads the virtual ports if one of `targets` matches nothing else in `snapshot`.
    pub fn look_for_virtual_ports<'a>(
        &mut self,
        snapshot: &mut Snapshot,
        targets: impl IntoIterator<Item = &'a Target>,
    ) {
        if targets.into_iter().any(|target| target.matches(snapshot).is_empty()) {
            self.read_virtual_ports(snapshot);
        }
    }

    pub(super) fn read_virtual_ports(&mut self, snapshot: &mut Snapshot) {
        if !self.lacks_follow_up {
            self.run("reading virtual ports", async |client| {
                settings::read_virtual_ports(client, snapshot).await
            });
        }
    }

    pub(super) fn read_settings(&mut self, snapshot: &mut Snapshot, options: &CollectOptions) {
        if options.reads_adaptive_routing() {
            self.read_adaptive_routing(snapshot);
        }
        if options.virtual_ports {
            self.read_virtual_ports(snapshot);
        }
        if options.partitions || options.audit {
            self.run("reading partitions", async |client| {
                settings::read_partitions(client, snapshot).await
            });
        }
        if options.audit {
            self.run("reading the configuration", async |client| {
                settings::read_lanes(client, snapshot).await;
                settings::read_multicast_tables(client, snapshot).await;
                settings::read_ipoib_groups(client, snapshot).await;
                settings::read_violations(client, snapshot).await;
            });
        }
    }
}
