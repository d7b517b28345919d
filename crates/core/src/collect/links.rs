//! Where a live fabric's nodes and links come from: a topology file, the remembered fabric or a
//! discovery. Each way ends with the first reading of the counters, and returns their scope.

use ibscope_fabric::cabling::Plan;
use ibscope_fabric::{Baseline, Scope, Snapshot};

use super::collection::Collection;
use super::collector::Collector;
use super::options::Registers;
use super::reader::FabricReader;
use super::scope;
use crate::error::{Error, Result};

impl Collector {
    fn is_about_everything(&self) -> bool {
        self.options.hosts.is_none() && self.options.target.is_none()
    }

    /// Returns `None` if the fabric must be read as a whole, so that no link is missed.
    pub(super) fn read_topology(
        &self,
        reader: &mut FabricReader,
        topology: &Snapshot,
        plan: Option<&Plan>,
        into: &mut Collection,
    ) -> Result<Option<Scope>> {
        // Confirming every link of the file, and every port without one, is a discovery.
        if reader.looks_for_new_links() && self.is_about_everything() {
            return Ok(None);
        }
        // Only a discovery gives the directed routes that an XDR fabric needs.
        if topology.is_xdr() && !reader.connection.lacks_follow_up {
            return Ok(None);
        }
        into.snapshot = topology.clone();
        let scope = scope::choose(&self.options, plan, into)?;
        reader.read_at_known_lids(&mut into.snapshot, &scope, &*self.source.observer)?;
        Ok((!reader.finds_unlisted_links(&into.snapshot, &scope)).then_some(scope))
    }

    pub(super) fn read_whole_fabric(
        &self,
        reader: &mut FabricReader,
        plan: Option<&Plan>,
        into: &mut Collection,
    ) -> Result<Scope> {
        if let Some(remembered) = &self.remembered
            && let Some(snapshot) = reader.verify(remembered)
        {
            let scope = self.adopt(reader, snapshot, plan, into)?;
            into.is_verified = reader.verify_with_counters(&mut into.snapshot, &scope, remembered);
            if into.is_verified {
                return Ok(scope);
            }
        }
        into.snapshot = Snapshot::default();
        if self.options.counters && self.is_about_everything() {
            let found = reader.connection.discover_with_counters()?;
            return self.adopt(reader, found, plan, into);
        }
        let connection = &mut reader.connection;
        let found = if self.options.follow_up {
            connection.discover_with_checkpoint()
        } else {
            connection.discover()
        };
        let scope = self.adopt(reader, found?, plan, into)?;
        reader.read_counters(&mut into.snapshot, &scope);
        Ok(scope)
    }

    fn adopt(
        &self,
        reader: &mut FabricReader,
        found: Snapshot,
        plan: Option<&Plan>,
        into: &mut Collection,
    ) -> Result<Scope> {
        into.snapshot = self.renamed(found);
        let may_send_vendor_mads =
            self.options.registers != Registers::None || !self.options.follow_up;
        let target = self.options.target.as_ref().filter(|_| may_send_vendor_mads);
        reader.connection.look_for_virtual_ports(&mut into.snapshot, target);
        let hosts = self.options.hosts.as_ref().filter(|_| may_send_vendor_mads);
        if hosts.is_some_and(|hosts| !hosts.are_all_in(&into.snapshot)) {
            reader.connection.read_virtual_ports(&mut into.snapshot);
        }
        into.missing_hosts.clear();
        if let Some(topology) = &self.topology {
            let baseline = Baseline::new(&into.snapshot, Some(topology));
            if topology.nodes().all(|(id, _)| baseline.nodes_now(id).is_empty()) {
                let why =
                    "no node of the topology file is in this fabric; is the file this fabric's?";
                return Err(Error::unreachable(why));
            }
        }
        scope::choose(&self.options, plan, into)
    }
}
