//! The events that a scenario schedules while the fabric runs.

use std::time::Duration;

use ibscope_fabric::PortId;
use ibscope_wire::Counter;
use ibscope_wire::smp::{PhysicalState, PortState, SmState};

use crate::Fabric;

pub(crate) enum Event {
    Unplug(PortId),
    Disable(PortId),
    Replug(PortId, PortId),
    /// A counter rises by this much at once.
    Count(PortId, Counter, u64),
    /// The subnet manager gives each of two agents the other's LID.
    SwapLids(PortId, PortId),
}

impl Fabric {
    /// Applies every event that is due at `elapsed` after the start.
    pub(crate) fn apply_due_events(&mut self, elapsed: Duration) {
        self.sweep_around(elapsed, |fabric| {
            while let Some((_, event)) = fabric.events.pop_if(|(at, _)| *at <= elapsed) {
                match event {
                    Event::Unplug(port) => fabric.unplug(port),
                    Event::Disable(port) => fabric.disable(port),
                    Event::Replug(a, b) if fabric.is_disabled(a) || fabric.is_disabled(b) => {
                        fabric.broken.retain(|&end| end != a && end != b);
                    }
                    Event::Replug(a, b) => fabric.replug(a, b),
                    Event::Count(port, counter, count) => {
                        fabric.port_mut(port).counters.add(counter, count, 0.0);
                    }
                    Event::SwapLids(a, b) => fabric.swap_lids(a, b),
                }
            }
        });
    }

    /// A change that a Set makes does not set PortStateChange on the port's own switch.
    pub(crate) fn disable(&mut self, port: PortId) {
        let was_flagged = self.node_mut(port.node).state_change;
        self.take_down(port);
        self.node_mut(port.node).state_change = was_flagged;
        self.edit(port, |info| info.with_physical_state(PhysicalState::Disabled));
    }

    /// The link trains at once, unless its cable is broken or its far end is disabled too. Only the
    /// built-in subnet manager makes it active by itself.
    pub(crate) fn enable(&mut self, port: PortId) {
        self.edit(port, |info| info.with_physical_state(PhysicalState::Polling));
        let peer = self.idle_cables.get(&port).copied().filter(|_| !self.broken.contains(&port));
        let mut managers = self.nodes.iter().flat_map(|node| &node.ports);
        let has_master = managers
            .any(|port| port.manager.as_ref().is_some_and(|it| it.state() == SmState::Master));
        if let Some(peer) = peer.filter(|&peer| !self.is_disabled(peer)) {
            self.train(port, peer, if has_master { PortState::Active } else { PortState::Init });
        }
    }

    pub(crate) fn is_disabled(&self, port: PortId) -> bool {
        self.port(port).info.physical_state() == PhysicalState::Disabled
    }

    pub(crate) fn unplug(&mut self, port: PortId) {
        self.take_down(port);
        self.broken.extend(self.idle_cables.get(&port).into_iter().flat_map(|&peer| [port, peer]));
    }

    fn take_down(&mut self, port: PortId) {
        if let Some(peer) = self.topology[port].peer() {
            self.idle_cables.extend([(port, peer), (peer, port)]);
        }
        for end in self.both_ends(port) {
            if self.is_disabled(end) {
                continue;
            }
            self.edit(end, |info| {
                info.with_state(PortState::Down).with_physical_state(PhysicalState::Polling)
            });
            self.port_mut(end).counters.add(Counter::LinkDowned, 1, 0.0);
            self.flag_state_change(end);
        }
        self.topology.disconnect(port);
        self.routing = None;
    }

    pub(crate) fn replug(&mut self, a: PortId, b: PortId) {
        self.broken.retain(|&end| end != a && end != b);
        self.train(a, b, PortState::Active);
    }

    fn train(&mut self, a: PortId, b: PortId, state: PortState) {
        self.topology.connect(a, b);
        for end in [a, b] {
            self.idle_cables.remove(&end);
            self.edit(end, |info| {
                info.with_state(state).with_physical_state(PhysicalState::LinkUp)
            });
            self.flag_state_change(end);
        }
        self.routing = None;
    }

    pub(crate) fn swap_lids(&mut self, a: PortId, b: PortId) {
        let [first, second] = [a, b].map(|agent| self.port(agent).info.clone());
        self.give_lid_to_planes(a, ibscope_wire::Lid(0), 0);
        self.give_lid_to_planes(b, first.lid(), first.lmc());
        self.give_lid_to_planes(a, second.lid(), second.lmc());
        self.routing = None;
        self.sweep_heavily();
    }
}
