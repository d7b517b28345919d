//! Turns a topology into a running fabric, as link training and a subnet manager would.

use ibscope_fabric::{Node, NodeId, PortId, Snapshot};
use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::smp::{
    MlnxExtPortInfo, Mtu, NodeInfo, PhysicalState, PortCapabilities, PortCapabilities2, PortInfo,
    PortState, SmInfo, SmState,
};
use ibscope_wire::vendor::NVIDIA;
use ibscope_wire::{Guid, Lid, Rate, Speed, SpeedField, Width};

use crate::BuildError;
use crate::agent::subnet::{DATA_VLS, PARTITIONS};
use crate::fabric::{Fabric, SimNode, SimPort};

/// For links whose rate the topology does not give.
const DEFAULT_RATE: Rate = Rate { width: Width::X4, speed: Speed::Hdr };
/// The device IDs of the switches that advertise a SwitchPortStateTable: Quantum-2 and Quantum-3.
const WITH_STATE_TABLE: [u16; 2] = [0xd2f2, 0xd2f4];
const SUBNET_PREFIX: u64 = 0xfe80 << 48;
/// This is more than ten times the number of ports in a full subnet.
const MAX_PORTS: usize = 4_000_000;

impl Fabric {
    /// A healthy, idle fabric with a subnet manager at the local port.
    ///
    /// That port is the topology's origin, or else the first adapter's. LIDs are kept where they
    /// are unique, and assigned where they are not.
    pub fn from_topology(topology: Snapshot) -> Result<Self, BuildError> {
        let mut fabric = Self::unmanaged(topology)?;
        fabric.assign_lids()?;
        fabric.routed_top = fabric.owners.keys().copied().max().unwrap_or_default();
        let manager = fabric.topology.agent_port(fabric.local);
        fabric.add_manager(manager, SmState::Master);
        let sm_lid = fabric.port(manager).info.lid();
        for agent in fabric.agent_ports() {
            fabric.edit(agent, |info| info.with_sm_lid(sm_lid).with_gid_prefix(SUBNET_PREFIX));
        }
        fabric.set_link_states(PortState::Active);
        Ok(fabric)
    }

    /// The fabric with its links trained and nothing configured.
    fn unmanaged(mut topology: Snapshot) -> Result<Self, BuildError> {
        let cabled =
            || topology.ports().filter(|(_, port)| port.peer().is_some()).map(|(id, _)| id);
        let first_adapter = cabled().find(|port| {
            !topology[port.node].is_switch() && !topology[port.node].is_aggregation_node()
        });
        let first_node =
            topology.nodes().next().map(|(id, node)| id.port(u8::from(!node.is_switch())));
        let local = topology
            .origin
            .or(first_adapter)
            .or(first_node)
            .ok_or_else(|| BuildError("the topology has no nodes".into()))?;
        topology[local.node].port_mut(local.number);

        let ids: Vec<NodeId> = topology.nodes().map(|(id, _)| id).collect();
        for &id in &ids {
            let node = &mut topology[id];
            node.port_count =
                node.ports().iter().map(|port| port.number()).fold(node.port_count, u8::max);
            if node.is_switch() {
                node.port_mut(0);
            }
        }
        if topology.nodes().map(|(_, node)| usize::from(node.port_count)).sum::<usize>() > MAX_PORTS
        {
            return Err(BuildError(format!(
                "the topology has more than the limit of {MAX_PORTS} ports"
            )));
        }
        let nodes = ids.iter().map(|&id| power_on(&topology, id)).collect();
        Ok(Self::new(topology, nodes, local))
    }

    fn assign_lids(&mut self) -> Result<(), BuildError> {
        let mut without_lid = Vec::new();
        let mut first_planes = self.agent_ports();
        first_planes.retain(|&agent| self.topology.first_plane(agent) == agent);
        for agent in first_planes {
            let port = &self.topology[agent];
            match port.lid.filter(|_| {
                port.lids().all(|lid| lid.is_unicast() && !self.owners.contains_key(&lid))
            }) {
                Some(lid) => self.give_lid_to_planes(agent, lid, port.lmc.unwrap_or(0).min(7)),
                None => without_lid.push(agent),
            }
        }
        let mut lids = (1..=Lid::MAX_UNICAST.0).map(Lid);
        for agent in without_lid {
            let free = lids.find(|lid| !self.owners.contains_key(lid));
            self.give_lid_to_planes(
                agent,
                free.ok_or_else(|| {
                    BuildError("the topology needs more than the 49151 LIDs of a subnet".into())
                })?,
                0,
            );
        }
        Ok(())
    }

    /// Moves `agent` to `lid`. If that is taken, packets still go to its first owner.
    pub(crate) fn give_lid(&mut self, agent: PortId, lid: Lid, lmc: u8) {
        for old in self.topology[agent].lids() {
            if self.owners.get(&old) == Some(&agent) {
                self.owners.remove(&old);
            }
        }
        self.topology[agent].lid = Some(lid).filter(|lid| lid.is_unicast());
        self.topology[agent].lmc = Some(lmc);
        for lid in self.topology[agent].lids() {
            self.owners.entry(lid).or_insert(agent);
        }
        self.edit(agent, |info| info.with_lid(lid).with_lmc(lmc));
    }

    pub(crate) fn add_manager(&mut self, agent: PortId, state: SmState) {
        let guid = self.port_guid(agent);
        self.port_mut(agent).manager =
            Some(Box::new(SmInfo::default().with_guid(guid).with_priority(14).with_state(state)));
        self.mark_manager(agent, true);
    }

    pub(crate) fn mark_manager(&mut self, agent: PortId, has_one: bool) {
        self.edit(agent, |info| {
            let others = info.capabilities().without(PortCapabilities::SM);
            info.with_capabilities(if has_one { others | PortCapabilities::SM } else { others })
        });
    }

    /// Stops every subnet manager. What they configured stays.
    pub(crate) fn remove_managers(&mut self) {
        for agent in self.agent_ports() {
            self.port_mut(agent).manager = None;
            self.mark_manager(agent, false);
        }
    }

    /// Resets the fabric as if no subnet manager had ever run: no LIDs, no routes, and every link
    /// in Init.
    pub fn unconfigure(&mut self) {
        self.remove_managers();
        self.routed_top = Lid(0);
        for agent in self.agent_ports() {
            self.give_lid(agent, Lid(0), 0);
            self.edit(agent, |info| info.with_sm_lid(Lid(0)));
        }
        self.set_link_states(PortState::Init);
        self.nodes.iter_mut().for_each(|node| node.state_change = true);
    }

    fn set_link_states(&mut self, state: PortState) {
        let cabled =
            self.topology.ports().filter(|(_, port)| port.peer().is_some()).map(|(id, _)| id);
        for port in cabled
            .chain(self.agent_ports().into_iter().filter(|port| port.number == 0))
            .collect::<Vec<_>>()
        {
            self.edit(port, |info| info.with_state(state));
        }
    }

    /// The GUID of the port at which MADs enter.
    pub fn local_guid(&self) -> Guid {
        self.port_guid(self.local)
    }

    pub(crate) fn port_guid(&self, port: PortId) -> Guid {
        let agent = self.topology.agent_port(port);
        self.topology[agent]
            .guid
            .unwrap_or(Guid(self.topology[port.node].guid.0.wrapping_add(agent.number.into())))
    }
}

fn power_on(topology: &Snapshot, id: NodeId) -> SimNode {
    let node = &topology[id];
    let rate = |number| {
        let link = topology.link(id.port(number))?;
        Some(Rate {
            width: link.width().unwrap_or(DEFAULT_RATE.width),
            speed: link.speed().unwrap_or(DEFAULT_RATE.speed),
        })
    };
    let ports = (0..=node.port_count).map(|number| new_port(node, number, rate(number))).collect();
    // A node with an FDR10 link needs a device ID that supports FDR10.
    let has_fdr10 = (0..=node.port_count).filter_map(rate).any(|rate| rate.speed == Speed::Fdr10);
    let default_device_id = if has_fdr10 { 0x1003 } else { 0 };
    let info = NodeInfo::default()
        .with_base_version(1)
        .with_class_version(1)
        .with_kind(node.kind)
        .with_port_count(node.port_count)
        .with_system_guid(node.system_guid.unwrap_or(node.guid))
        .with_node_guid(node.guid)
        .with_partition_capacity(PARTITIONS)
        .with_vendor_id(node.vendor_id.unwrap_or(0))
        .with_device_id(node.device_id.unwrap_or(default_device_id));
    let offered = PmaCapabilities::EXTENDED
        | PmaCapabilities::EXTENDED_ERRORS
        | PmaCapabilities::XMIT_WAIT
        | PmaCapabilities::QP1_DROPPED
        | PmaCapabilities::RS_FEC_COUNTERS;
    let offered =
        if node.is_switch() { offered | PmaCapabilities::ALL_PORT_SELECT } else { offered };
    SimNode {
        info,
        ports,
        offered,
        state_change: false,
        is_silent: false,
        pma_is_silent: false,
        pma_qp: 1,
        pma_q_key: None,
        pma_delay: std::time::Duration::ZERO,
        vendor_key: ibscope_wire::Key::default(),
    }
}

fn new_port(node: &Node, number: u8, rate: Option<Rate>) -> SimPort {
    let is_up = rate.is_some() || (node.is_switch() && number == 0);
    let mut info = PortInfo::default()
        .with_state(if is_up { PortState::Init } else { PortState::Down })
        .with_physical_state(if is_up { PhysicalState::LinkUp } else { PhysicalState::Polling })
        .with_link_down_default(PhysicalState::Polling)
        .with_neighbor_mtu(Mtu::Bytes4096)
        .with_mtu_capacity(Mtu::Bytes4096)
        .with_vl_capacity(4)
        .with_vl_arbitration_low_capacity(DATA_VLS)
        .with_vl_arbitration_high_capacity(DATA_VLS)
        .with_operational_vls(4);
    if !node.is_switch() || number == 0 {
        let capabilities = PortCapabilities::SL_MAPPING
            | PortCapabilities::SYSTEM_GUID
            | PortCapabilities::EXTENDED_SPEEDS
            | PortCapabilities::CAPABILITY_MASK2;
        let capabilities = match node.vendor_id {
            Some(NVIDIA) => capabilities | PortCapabilities::VENDOR_CLASS,
            _ => capabilities,
        };
        let speeds = PortCapabilities2::HDR | PortCapabilities2::NDR | PortCapabilities2::XDR;
        let capabilities2 = PortCapabilities2::PORT_INFO_EXTENDED
            | PortCapabilities2::WIDTH_2X
            | PortCapabilities2::EXTENDED_SPEEDS2
            | speeds;
        let capabilities2 = if node.device_id.is_some_and(|id| WITH_STATE_TABLE.contains(&id)) {
            capabilities2 | PortCapabilities2::SWITCH_PORT_STATE_TABLE
        } else {
            capabilities2
        };
        info = info
            .with_capabilities(capabilities)
            .with_capabilities2(capabilities2)
            .with_guid_capacity(8)
            .with_subnet_timeout(18);
    }
    let mut port = SimPort { info, ..SimPort::default() };
    let rate = rate.unwrap_or(Rate { width: Width::X4, speed: Speed::Sdr });
    port.enable(rate);
    port.train(rate);
    port
}

impl SimPort {
    /// Supports and enables every width and speed up to `best`.
    pub(crate) fn enable(&mut self, best: Rate) {
        let widths = Width::KNOWN
            .iter()
            .filter(|&&width| width <= best.width)
            .fold(0, |mask, width| mask | width.code());
        let speeds = |field| {
            let codes =
                Speed::KNOWN.iter().filter(|&&speed| speed <= best.speed).map(|speed| speed.code());
            codes.filter(|(own, _)| *own == field).fold(0, |mask, (_, code)| mask | code)
        };
        let [base, vendor, ext, ext2] =
            [SpeedField::Base, SpeedField::Mellanox, SpeedField::Ext, SpeedField::Ext2].map(speeds);
        self.vendor_info =
            self.vendor_info.clone().with_speed_supported(vendor).with_speed_enabled(vendor);
        self.info = std::mem::take(&mut self.info)
            .with_width_supported(widths)
            .with_width_enabled(widths)
            .with_speed_supported(base)
            .with_speed_enabled(base)
            .with_speed_ext_supported(ext)
            .with_speed_ext_enabled(ext)
            .with_speed_ext2_supported(ext2)
            .with_speed_ext2_enabled(ext2);
    }

    /// Runs the port at `rate`, whatever it enables.
    pub(crate) fn train(&mut self, rate: Rate) {
        let (field, code) = rate.speed.code();
        let in_field = |wanted, otherwise| if field == wanted { code } else { otherwise };
        self.vendor_info = MlnxExtPortInfo::with_speed_active(
            self.vendor_info.clone(),
            in_field(SpeedField::Mellanox, 0),
        );
        self.info = std::mem::take(&mut self.info)
            .with_width_active(rate.width)
            .with_speed_active(in_field(SpeedField::Base, Speed::Qdr.code().1))
            .with_speed_ext_active(in_field(SpeedField::Ext, 0))
            .with_speed_ext2_active(in_field(SpeedField::Ext2, 0));
    }

    /// The rate that it runs at.
    pub(crate) fn rate(&self) -> Rate {
        let all = PortInfo::default()
            .with_capabilities(
                PortCapabilities::EXTENDED_SPEEDS | PortCapabilities::CAPABILITY_MASK2,
            )
            .with_capabilities2(PortCapabilities2::EXTENDED_SPEEDS2);
        Rate {
            width: self.info.width_active(),
            speed: self.info.speed(all.speed_capabilities(), Some(&self.vendor_info)),
        }
    }
}
