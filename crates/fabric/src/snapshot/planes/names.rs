//! The one name of a switch that is made of chips, and the names of its chips.

use foldhash::HashMap;

use super::Planes;
use crate::{Node, NodeId, Snapshot};

impl Node {
    /// Like [`Self::chip`], with the name that the switch has in output.
    pub(crate) fn named_chip(&self) -> Option<(&str, u8)> {
        let (described, number) = self.chip()?;
        Some((self.switch_name.as_deref().unwrap_or(described), number))
    }

    /// Like [`Self::name`], but a chip has its number, as in `leaf1/U3`.
    pub fn chip_name(&self) -> String {
        let chip = self.chip().filter(|_| !self.is_joined);
        chip.map_or_else(|| self.name(), |(_, number)| format!("{}/U{number}", self.name()))
    }

    /// If this is a chip, the names of its switch and its own names.
    pub(crate) fn chip_names(&self) -> impl Iterator<Item = String> {
        let names = self.chip().into_iter().chain(self.named_chip());
        let by_guid = self.chip().map(|(_, number)| format!("{}/U{number}", self.guid));
        let names =
            names.flat_map(|(switch, number)| [switch.into(), format!("{switch}/U{number}")]);
        names.chain(by_guid)
    }
}

/// A node-name map may call the second chip of `leaf1` by a name such as `leaf1-U2`.
fn without_chip(alias: &str, number: u8) -> &str {
    let rest = alias.strip_suffix(&number.to_string()).and_then(|it| it.strip_suffix(['U', 'u']));
    let switch = rest.and_then(|rest| rest.strip_suffix(['/', '-', '_', '.', ' ']));
    switch.filter(|switch| !switch.is_empty()).unwrap_or(alias)
}

impl Snapshot {
    /// Gives all chips of a switch the alias of the first chip that has one. If switches share a
    /// name, each name gets the GUID of the first chip.
    pub(in crate::snapshot) fn name_switches_of_chips(&mut self) {
        let planes = Planes::of(self);
        let name = |chips: &[NodeId]| {
            let mut nodes = chips.iter().map(|&chip| &self[chip]);
            let alias = nodes.find_map(|node| {
                node.alias.as_ref()?;
                let alias = node.short_name();
                let described = super::managed_switch(alias).map(|(name, _)| name);
                Some(described.unwrap_or(without_chip(alias, node.chip()?.1)))
            });
            alias.or(self[chips[0]].chip().map(|(name, _)| name)).unwrap_or_default().to_owned()
        };
        let names: Vec<_> = planes.switches().map(name).collect();
        let mut uses = HashMap::<&str, usize>::default();
        names.iter().for_each(|name| *uses.entry(name).or_default() += 1);
        for (chips, name) in planes.switches().zip(&names) {
            let name = match uses[name.as_str()] {
                1 => name.clone(),
                _ => format!("{name} ({})", self[chips[0]].guid),
            };
            for &chip in chips {
                let is_described = self[chip].chip().is_some_and(|(own, _)| own == name);
                self[chip].switch_name = (!is_described).then(|| name.as_str().into());
            }
        }
    }
}

impl Planes {
    /// `nodes` with their values and their names. If all chips of a switch are there with equal
    /// values, only the first chip is kept, under the name of the switch.
    pub fn group_nodes<V: PartialEq>(
        &self,
        snapshot: &Snapshot,
        nodes: Vec<(NodeId, V)>,
    ) -> Vec<(NodeId, String, V)> {
        let values: HashMap<_, _> = nodes.iter().map(|(id, value)| (*id, value)).collect();
        let name = |(id, value): &(NodeId, V)| {
            if self.chips(*id).iter().all(|chip| values.get(chip) == Some(&value)) {
                (self.first_chip(*id) == *id).then(|| snapshot[*id].name())
            } else {
                Some(snapshot[*id].chip_name())
            }
        };
        let names: Vec<_> = nodes.iter().map(name).collect();
        let named = nodes.into_iter().zip(names);
        named.filter_map(|((id, value), name)| Some((id, name?, value))).collect()
    }
}
