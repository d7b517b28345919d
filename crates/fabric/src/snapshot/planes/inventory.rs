//! The sensors of a switch that is made of chips.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ibscope_wire::vendor::Page;

use super::Planes;
use crate::{Inventory, NodeId, Scope, Snapshot};

impl Planes {
    /// The switches that have a port in `scope`, each by its first chip.
    pub fn switches_in(&self, snapshot: &Snapshot, scope: &Scope) -> BTreeSet<NodeId> {
        let switches = scope.nodes(snapshot).filter(|(_, node)| node.is_switch());
        switches.map(|(id, _)| self.first_chip(id)).collect()
    }

    /// The inventory of the whole switch that `node` is a chip of, or else that of `node`. It has
    /// the temperature of the hottest chip. The chips share the fans and the supplies, so a fault
    /// that any chip reports counts, and it is enough that one chip answers.
    pub fn inventory<'a>(
        &self,
        snapshot: &'a Snapshot,
        node: NodeId,
    ) -> Option<Cow<'a, Inventory>> {
        let chips = self.chips(node);
        if chips.is_empty() {
            return snapshot[node].inventory.as_deref().map(Cow::Borrowed);
        }
        // Of equal values, `max_by` takes the last.
        let all = || chips.iter().rev().filter_map(|&chip| snapshot[chip].inventory.as_deref());
        let celsius = |it: &Inventory| it.celsius.unwrap_or(f64::MIN);
        let hottest = all().max_by(|a, b| celsius(a).total_cmp(&celsius(b)))?;
        let fans = all().max_by_key(|it| {
            let too_fast = it.fans.iter().flatten().filter(|fan| fan.too_fast == Some(true));
            (it.failed_fans().count() + too_fast.count(), it.fans.as_ref().map(Vec::len))
        })?;
        let supplies = all()
            .max_by_key(|it| (it.failed_supplies().count(), it.supplies.as_ref().map(Vec::len)))?;
        let mut whole = all().max_by_key(|it| it.serial.is_some())?.clone();
        whole.celsius = hottest.celsius;
        whole.warning_celsius = hottest.warning_celsius;
        whole.alarm_celsius = hottest.alarm_celsius;
        whole.highest_celsius = all().filter_map(|it| it.highest_celsius).reduce(f64::max);
        whole.fans.clone_from(&fans.fans);
        whole.supplies.clone_from(&supplies.supplies);
        whole.unread.retain(|page, _| all().all(|it| it.unread.contains_key(page)));
        let temperature = all().find_map(|it| it.unread.get(&Page::Temperature));
        whole.unread.extend(temperature.map(|&why| (Page::Temperature, why)));
        Some(Cow::Owned(whole))
    }
}
