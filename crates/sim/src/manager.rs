//! The sweeps of the built-in subnet manager, as far as other programs can see them: its activity
//! count, and each switch's PortStateChange flag.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use ibscope_fabric::PortId;
use ibscope_wire::Record;
use ibscope_wire::smp::SmState;
use serde::Deserialize;

use crate::Fabric;
use crate::scenario::values::some_span;

/// A scenario's settings for the subnet manager.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ManagerOptions {
    /// The time between light sweeps, in which each switch is asked for its flag.
    #[serde(deserialize_with = "some_span")]
    pub(crate) sweep_interval: Option<Duration>,
    /// Whether a change of a link starts a heavy sweep at once.
    pub(crate) traps: bool,
}

impl Default for ManagerOptions {
    fn default() -> Self {
        Self { sweep_interval: None, traps: true }
    }
}

#[derive(Default)]
pub(crate) struct Sweeps {
    pub(crate) options: ManagerOptions,
    has_started: bool,
    /// The light sweeps since the fabric was switched on.
    light: u128,
    /// Whether a link has changed since the last heavy sweep.
    is_needed: bool,
}

impl Fabric {
    /// Records that the link on `port` has gone down or come up.
    pub(crate) fn flag_state_change(&mut self, port: PortId) {
        self.node_mut(port.node).state_change = true;
        self.sweeps.is_needed = true;
    }

    /// Runs `apply_events`, and the sweeps that are due at `elapsed` after the start.
    pub(crate) fn sweep_around(&mut self, elapsed: Duration, apply_events: impl FnOnce(&mut Self)) {
        let ManagerOptions { sweep_interval, traps } = self.sweeps.options;
        let is_start = !std::mem::replace(&mut self.sweeps.has_started, true);
        if is_start && !traps {
            self.count_earlier_sweeps();
        }
        apply_events(self);
        if is_start && traps {
            self.count_earlier_sweeps();
        }
        let uptime = (self.uptime + elapsed).as_nanos();
        let due = sweep_interval.and_then(|every| uptime.checked_div(every.as_nanos()));
        let due = due.unwrap_or(0).max(self.sweeps.light);
        let light = due - std::mem::replace(&mut self.sweeps.light, due);
        if light > 0 {
            let switches = self.topology.nodes().filter(|(_, node)| node.is_switch()).count();
            self.count_smps((light as u32).wrapping_mul(switches as u32));
        }
        if self.sweeps.is_needed && (traps || (light > 0 && !is_start)) {
            self.sweep_heavily();
        }
    }

    /// The master reads every port and follows every link, and then clears the flags.
    pub(crate) fn sweep_heavily(&mut self) {
        self.sweeps.is_needed = false;
        let ports: usize = self.nodes.iter().map(|node| node.ports.len()).sum();
        if self.count_smps((ports + self.topology.links().count()) as u32) {
            self.nodes.iter_mut().for_each(|node| node.state_change = false);
        }
    }

    /// A subnet manager at `agent` takes over from all others.
    pub(crate) fn fail_over(&mut self, agent: PortId) {
        self.remove_managers();
        self.add_manager(agent, SmState::Master);
        let lid = self.port(agent).info.lid();
        for port in self.agent_ports() {
            self.edit(port, |info| info.with_sm_lid(lid));
        }
        self.count_earlier_sweeps();
        self.sweep_heavily();
    }

    /// Adds to the activity count of each master. Returns false if there is no master.
    fn count_smps(&mut self, smps: u32) -> bool {
        let ports = self.nodes.iter_mut().flat_map(|node| &mut node.ports);
        let managers = ports.filter_map(|port| port.manager.as_deref_mut());
        let mut has_master = false;
        for master in managers.filter(|manager| manager.state() == SmState::Master) {
            *master = master.clone().with_activity(master.activity().wrapping_add(smps));
            has_master = true;
        }
        has_master
    }

    /// A scenario does not say how its fabric came to be as it is. But two scenarios that differ in
    /// a link, a LID or a device are some heavy sweeps apart. So the activity count starts at a
    /// number that depends on these.
    fn count_earlier_sweeps(&mut self) {
        let mut hasher = DefaultHasher::new();
        for ((id, _), node) in self.topology.nodes().zip(&self.nodes) {
            (node.info.as_bytes(), node.offered.0).hash(&mut hasher);
            if let Some(device) = self.optics.devices.get(&id) {
                (device.version.map(|it| it.0), &device.board, device.is_silent).hash(&mut hasher);
            }
            for (number, port) in (0..=u8::MAX).zip(&node.ports) {
                let mode = port.fec().mode(port.rate().speed, Duration::ZERO);
                (port.info.as_bytes(), port.vendor_info.as_bytes(), mode.code()).hash(&mut hasher);
                (self.topology[id.port(number)].peer(), port.drops_packets).hash(&mut hasher);
            }
        }
        let mut replies = Vec::from_iter(&self.fixed_replies);
        replies.sort_unstable();
        replies.hash(&mut hasher);
        self.count_smps(1_000_000 + (hasher.finish() % 1_000_000_000) as u32);
    }
}
