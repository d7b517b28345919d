//! A value for each of many ports.

use foldhash::HashMap;
use ibscope_wire::Guid;

use crate::PortKey;

/// A value for each of many ports, by node GUID and port number. A port whose value is the default
/// counts as absent.
///
/// The ports of a node share one entry of the hash table. That takes half the memory of an entry for
/// each port.
#[derive(Clone, Debug, Default)]
pub struct PortMap<T>(HashMap<Guid, Box<[T]>>);

impl<T: Default + PartialEq> PortMap<T> {
    /// The value of a port.
    pub fn get(&self, &(node, port): &PortKey) -> Option<&T> {
        self.0.get(&node)?.get(usize::from(port)).filter(|&value| is_present(value))
    }

    /// Whether the port has a value.
    pub fn contains_key(&self, port: &PortKey) -> bool {
        self.get(port).is_some()
    }

    /// The value of a port, which starts as the default.
    pub fn entry(&mut self, (node, port): PortKey) -> &mut T {
        let ports = self.0.entry(node).or_default();
        let count = usize::from(port) + 1;
        if ports.len() < count {
            let mut longer = Vec::from(std::mem::take(ports));
            longer.reserve_exact(count - longer.len());
            longer.resize_with(count, T::default);
            *ports = longer.into();
        }
        &mut ports[count - 1]
    }

    /// The ports that have a value. The nodes come in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (PortKey, &T)> {
        let all = self.0.iter().flat_map(|(&node, ports)| {
            ports.iter().zip(0..=u8::MAX).map(move |(value, port)| ((node, port), value))
        });
        all.filter(|(_, value)| is_present(*value))
    }

    /// The values, in no particular order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }

    /// Whether no port has a value.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Removes the values that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.0.retain(|_, ports| {
            ports.iter_mut().filter(|value| !keep(value)).for_each(|value| *value = T::default());
            ports.iter().any(is_present)
        });
    }
}

fn is_present<T: Default + PartialEq>(value: &T) -> bool {
    *value != T::default()
}

impl<T: Default + PartialEq> Extend<(PortKey, T)> for PortMap<T> {
    fn extend<I: IntoIterator<Item = (PortKey, T)>>(&mut self, values: I) {
        values.into_iter().for_each(|(port, value)| *self.entry(port) = value);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_holds_what_a_plain_map_holds_without_the_default_values() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut plain) = (PortMap::<u8>::default(), BTreeMap::new());
        for step in 0..500 {
            let port = (Guid(random.u64(..4)), [0, 1, 2, 64, 255][random.usize(..5)]);
            let value = random.u8(..4);
            *map.entry(port) = value;
            plain.insert(port, value);
            plain.retain(|_, value| *value != 0);
            if step % 20 == 0 {
                map.retain(|&kept| kept > value);
                plain.retain(|_, kept| *kept > value);
            }
            assert_eq!(map.get(&port), plain.get(&port));
            assert_eq!(map.is_empty(), plain.is_empty());
            assert_eq!(BTreeMap::from_iter(map.iter().map(|(port, &value)| (port, value))), plain);
        }
    }
}
