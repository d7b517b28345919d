//! What stays unknown if a device advertises the vendor class and gives no registers.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{Node, NodeId, PortId, ReadError};
use ibscope_wire::vendor::Page;

use super::Unchecked;
use crate::context::Context;
use crate::words::count;

const KEY_HINT: &str = "if the fabric uses vendor keys, give a current guid2vskey with --key-dir";

/// Why `node` was not heard in the vendor class. A device that refuses the class, or echoes the
/// request, has answered: it has no registers.
pub(crate) fn unanswered(node: &Node) -> Option<ReadError> {
    node.firmware_unread.filter(|why| !matches!(why, ReadError::Refused(_) | ReadError::Malformed))
}

/// Whether a device that answered earlier now gives the PHY counters of none of its ports.
fn has_fallen_silent(node: &Node) -> bool {
    let errors = || node.ports().iter().filter_map(|port| port.phy_counters.error());
    errors().any(|why| why == ReadError::Silent)
        && node.ports().iter().all(|port| !port.phy_counters.is_read())
}

/// The devices that did not answer, by reason. The chips of a Q3400 are one device.
pub(super) fn silent_devices(context: &Context<'_>) -> Vec<Unchecked> {
    #[derive(Default)]
    struct Devices {
        all: BTreeSet<NodeId>,
        without_sensors: BTreeSet<NodeId>,
        /// Whether any of them answers in another class, as a device with a vendor key does.
        may_need_a_key: bool,
    }
    let mut groups = BTreeMap::<ReadError, Devices>::new();
    for (id, node) in context.scope.nodes(context.snapshot) {
        let why = unanswered(node).or(has_fallen_silent(node).then_some(ReadError::Silent));
        let Some(why) = why else { continue };
        let devices = groups.entry(why).or_default();
        let device = if node.is_switch() { context.planes.first_chip(id) } else { id };
        devices.all.insert(device);
        if node.is_switch() && node.inventory.is_none() {
            devices.without_sensors.insert(device);
        }
        devices.may_need_a_key |= node.ports().iter().any(|port| port.counters.is_read());
    }
    let entry = |(why, devices): (ReadError, Devices)| {
        let mut what =
            format!("the PHY error counters and optics of {}", count(devices.all.len(), "device"));
        if !devices.without_sensors.is_empty() {
            let switches = count(devices.without_sensors.len(), "switch");
            what += &format!(" and the temperature, fans and supplies of {switches}");
        }
        if why == ReadError::Silent && devices.may_need_a_key {
            Unchecked::gap(what, "no answer to vendor MADs", Some(KEY_HINT))
        } else {
            Unchecked::gap(what, why, None)
        }
    };
    groups.into_iter().map(entry).collect()
}

/// The modules that were not read, apart from those of the [`silent_devices`].
pub(super) fn optics(context: &Context<'_>) -> Vec<Unchecked> {
    let snapshot = context.snapshot;
    let lacks_module = |&id: &PortId| {
        let node = &snapshot[id.node];
        snapshot.may_have_registers(id)
            && unanswered(node).is_none()
            && !has_fallen_silent(node)
            && node.firmware.as_ref().is_none_or(|info| info.offers_registers())
            && snapshot[id].phy.as_ref().is_none_or(|phy| phy.module.is_none())
            && snapshot.link(id).is_some_and(|link| !link.is_internal())
    };
    let mut ports = BTreeMap::<&str, usize>::new();
    for id in context.scope.ports(snapshot).filter(lacks_module) {
        let was_asked = snapshot[id.node].firmware_unread.is_some()
            || snapshot[id].phy.as_ref().is_some_and(|phy| phy.unread.contains_key(&Page::Module));
        let remedy = match snapshot.dumped_by {
            Some(_) => "run ibdiagnet with --get_cable_info, and name its folder",
            None if was_asked => "the devices did not give them",
            None => "use --phy",
        };
        *ports.entry(remedy).or_default() += 1;
    }
    let entry = |(remedy, ports)| {
        Unchecked::on_request(format!("the optics of {}", count(ports, "port")), remedy)
    };
    ports.into_iter().map(entry).collect()
}
