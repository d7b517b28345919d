//! The faults of a switch's hardware, and of what a subnet manager configures.

use ibscope_fabric::{PortId, Snapshot, Target};
use ibscope_wire::smp::*;
use ibscope_wire::{Attribute, Guid, Lid};
use serde::Deserialize;

use super::values::Amount;
use super::{agent, ports, selections};
use crate::Fabric;
use crate::agent::subnet::{DATA_VLS, PARTITIONS, table_key};
use crate::chassis::{Chassis, FANS};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sensors {
    at: Target,
    temperature: Option<f64>,
    #[serde(default)]
    dead_fans: Vec<u8>,
    #[serde(default)]
    dead_supplies: Vec<u8>,
    #[serde(default)]
    liquid_cooled: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    at: Target,
    pkeys: Option<Vec<u16>>,
    enforces_partitions: Option<bool>,
    sl_to_vl: Option<[u8; 16]>,
    vl_weights: Option<[u8; DATA_VLS as usize]>,
    lid: Option<u16>,
    sm_lid: Option<u16>,
    head_of_queue_life: Option<u8>,
    pkey_violations: Option<u16>,
    pkey_violations_per_second: Option<Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AdaptiveRouting {
    /// Without a target, this applies to every switch.
    at: Option<Target>,
    sls: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Multicast {
    at: Target,
    mlid: u16,
    ports: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VirtualPort {
    at: Target,
    guid: Guid,
    lid: Option<u16>,
    #[serde(default)]
    description: String,
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.to_owned())
}

fn switch(original: &Snapshot, at: &Target) -> Result<PortId, String> {
    let port = agent(original, at)?;
    require(port.number == 0, &format!("{at} is not a switch")).map(|()| port)
}

impl Fabric {
    /// Changes the attribute that the agent of `port` gives for `modifier`, starting from zeros.
    fn plant<A: Attribute>(&mut self, port: PortId, modifier: u32, change: impl FnOnce(A) -> A) {
        let key = table_key(self, port, A::ID, modifier);
        let before = self.written.get(&key).and_then(|bytes| A::decode(bytes).ok());
        self.written.insert(key, change(before.unwrap_or_default()).as_bytes().to_vec());
    }
}

impl Sensors {
    pub(super) fn apply(&self, fabric: &mut Fabric, original: &Snapshot) -> Result<(), String> {
        require(self.dead_fans.iter().all(|fan| FANS.contains(fan)), "the fans are 1 to 12")?;
        require(self.dead_supplies.iter().all(|&supply| supply < 2), "the supplies are 0 and 1")?;
        let is_plausible = self.temperature.is_none_or(|it| (-50.0..=200.0).contains(&it));
        require(is_plausible, "the temperature must be from -50 to 200")?;
        switch(original, &self.at)?;
        for chip in selections(original, &self.at)? {
            let device = fabric.optics.devices.entry(chip.node).or_default();
            let Chassis { celsius, dead_fans, dead_supplies, is_liquid_cooled } =
                &mut device.chassis;
            *celsius = self.temperature.or(*celsius);
            dead_fans.extend(&self.dead_fans);
            dead_supplies.extend(&self.dead_supplies);
            *is_liquid_cooled |= self.liquid_cooled;
        }
        Ok(())
    }
}

impl Settings {
    pub(super) fn apply(&self, fabric: &mut Fabric, original: &Snapshot) -> Result<(), String> {
        let keys = self.pkeys.as_deref().unwrap_or_default();
        require(keys.len() <= PARTITIONS.into(), "a table has 32 P_Keys at most")?;
        require(self.sl_to_vl.iter().flatten().all(|&vl| vl < 16), "the VLs are 0 to 15")?;
        require(self.head_of_queue_life < Some(32), "head_of_queue_life must be below 32")?;
        for port in ports(original, &self.at)? {
            self.plant_tables(fabric, port);
            if let Some(lid) = self.lid {
                require(Lid(lid).is_unicast(), "a LID is from 1 to 49151")?;
                fabric.give_lid(original.agent_port(port), Lid(lid), 0);
            }
            fabric.edit(port, |mut info| {
                if let Some(is_on) = self.enforces_partitions {
                    info = info.with_inbound_enforcement(is_on).with_outbound_enforcement(is_on);
                }
                let life = self.head_of_queue_life.unwrap_or(info.head_of_queue_life());
                let violations = self.pkey_violations.unwrap_or(info.p_key_violations());
                info.with_head_of_queue_life(life).with_p_key_violations(violations)
            });
            if let Some(lid) = self.sm_lid {
                fabric.edit(original.agent_port(port), |info| info.with_sm_lid(Lid(lid)));
            }
            fabric.port_mut(port).violations_per_second +=
                self.pkey_violations_per_second.map_or(0.0, |it| it.0);
        }
        Ok(())
    }

    fn plant_tables(&self, fabric: &mut Fabric, port: PortId) {
        let number = u32::from(port.number);
        if let Some(keys) = &self.pkeys {
            let keys = std::array::from_fn(|index| keys.get(index).copied().unwrap_or(0));
            fabric.plant(port, number << 16, |table: PKeyTable| table.with_pkey(keys));
        }
        if let Some(lanes) = self.sl_to_vl {
            for entry in 0..=u32::from(fabric.topology[port.node].port_count) {
                fabric.plant(port, entry << 8 | number, |table: SlToVlTable| table.with_vl(lanes));
            }
        }
        if let Some(weights) = self.vl_weights {
            let lanes = std::array::from_fn(|index| index as u8 % DATA_VLS);
            let weights = std::array::from_fn(|index| weights.get(index).copied().unwrap_or(0));
            for block in [1, 3] {
                fabric.plant(port, block << 16 | number, |table: VlArbitrationTable| {
                    table.with_vl(lanes).with_weight(weights)
                });
            }
        }
    }
}

impl AdaptiveRouting {
    pub(super) fn apply(&self, fabric: &mut Fabric, original: &Snapshot) -> Result<(), String> {
        require(self.sls.iter().all(|&sl| sl < 16), "the SLs are 0 to 15")?;
        let mask = self.sls.iter().fold(0, |mask, sl| mask | 1 << sl);
        let all = original.nodes().filter(|(_, node)| node.is_switch()).map(|(id, _)| id.port(0));
        let switches: Vec<_> = match &self.at {
            Some(at) => {
                switch(original, at)?;
                selections(original, at)?.into_iter().map(|chip| chip.node.port(0)).collect()
            }
            None => all.collect(),
        };
        for port in switches {
            fabric.plant(port, 0, |info: AdaptiveRoutingInfo| {
                info.with_is_enabled(mask != 0).with_is_by_sl(true).with_sl_mask(mask)
            });
        }
        Ok(())
    }
}

impl Multicast {
    pub(super) fn apply(&self, fabric: &mut Fabric, original: &Snapshot) -> Result<(), String> {
        require((0xc000..0xc400).contains(&self.mlid), "mlid must be from 0xc000 to 0xc3ff")?;
        let at = switch(original, &self.at)?;
        let row = self.mlid - 0xc000;
        for &port in &self.ports {
            require(port <= original[at.node].port_count, &format!("there is no port {port}"))?;
            let modifier = u32::from(port / 16) << 28 | u32::from(row / 32);
            fabric.plant(at, modifier, |table: MulticastForwardingTable| {
                let mut masks = table.port_masks();
                masks[usize::from(row % 32)] |= 1 << (port % 16);
                table.with_port_masks(masks)
            });
        }
        Ok(())
    }
}

impl VirtualPort {
    pub(super) fn apply(&self, fabric: &mut Fabric, original: &Snapshot) -> Result<(), String> {
        let port = agent(original, &self.at)?;
        require(port.number != 0, "a switch has no virtual ports")?;
        if let Some(lid) = self.lid.map(Lid).filter(|lid| lid.is_unicast()) {
            fabric.owners.entry(lid).or_insert(port);
            // A fabric that no subnet manager has configured has no routes.
            if fabric.routed_top.is_unicast() {
                fabric.routed_top = fabric.routed_top.max(lid);
            }
        }
        let mut index = 0;
        fabric.plant(port, 0, |info: VirtualizationInfo| {
            index = info.top_index().saturating_add(1);
            info.with_is_enabled(true).with_capacity(u16::MAX).with_top_index(index)
        });
        fabric.edit(port, |info| {
            let capabilities = info.capabilities2() | PortCapabilities2::VIRTUALIZATION;
            info.with_capabilities2(capabilities)
        });
        fabric.plant(port, u32::from(index / 128), |table: VPortState| {
            let mut states = table.states();
            states[usize::from(index % 128)] = PortState::Active.code();
            table.with_states(states)
        });
        let modifier = u32::from(index) << 16;
        fabric.plant(port, modifier, |info: VPortInfo| {
            info.with_state(PortState::Active)
                .with_guid(self.guid)
                .with_lid(Lid(self.lid.unwrap_or(0)))
        });
        fabric.plant(port, modifier, |info: VNodeInfo| info.with_guid(self.guid));
        fabric.plant(port, modifier, |name: VNodeDescription| {
            name.with_description(self.description.clone())
        });
        Ok(())
    }
}
