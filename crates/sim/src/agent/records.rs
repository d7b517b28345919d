//! The subnet administrator's records, made from what each node's agent would answer.

use std::time::Duration;

use ibscope_fabric::PortId;
use ibscope_wire::mad::Status;
use ibscope_wire::sa::*;
use ibscope_wire::smp::{Mtu, SmpAttribute};
use ibscope_wire::{Attribute, Field, Lid, Record};

use super::subnet;
use crate::Fabric;

/// A query that would look at more records is refused.
const MAX_RECORDS: usize = 1_000_000;
const EXACTLY: u8 = 2;

/// Collects the records that match a query.
struct RecordFilter<'a> {
    fabric: &'a mut Fabric,
    elapsed: Duration,
    matches: &'a dyn Fn(&[u8]) -> bool,
    seen: usize,
    kept: Vec<Vec<u8>>,
}

/// The records of kind `id` that pass `matches`, which compares the fields `named` with `template`.
pub(super) fn matching(
    fabric: &mut Fabric,
    id: u16,
    named: &[Field],
    template: &[u8],
    matches: &dyn Fn(&[u8]) -> bool,
    elapsed: Duration,
) -> Result<Vec<Vec<u8>>, Status> {
    let mut agents: Vec<_> =
        fabric.agent_ports().into_iter().map(|port| (fabric.port(port).info.lid(), port)).collect();
    agents.retain(|(lid, _)| lid.is_unicast());
    agents.retain(|&(_, port)| fabric.topology.first_plane(port) == port);
    agents.sort_unstable();
    let mut filter = RecordFilter { fabric, elapsed, matches, seen: 0, kept: Vec::new() };
    // `Field::get` returns a field's last 64 bits. That is the GUID of a GID, or a whole LID.
    let allows = |field: Field, value: u64| {
        !named.iter().any(|own| own.offset == field.offset) || field.get(template) == value
    };
    if id == PathRecord::ID {
        let ends = |lid_field, gid_field| -> Vec<_> {
            let fits = |&&(lid, port): &&(Lid, PortId)| {
                allows(lid_field, lid.0.into())
                    && allows(gid_field, filter.fabric.port_guid(port).0)
            };
            agents.iter().filter(fits).copied().collect()
        };
        let sources = ends(PathRecord::SLID, PathRecord::SGID);
        let destinations = ends(PathRecord::DLID, PathRecord::DGID);
        let names_pkey = named.iter().any(|field| field.name == PathRecord::PKEY.name);
        let pkey = PathRecord::decode(template).ok().filter(|_| names_pkey).map(|path| path.pkey());
        for (source, destination) in sources
            .iter()
            .flat_map(|source| destinations.iter().map(move |destination| (source, destination)))
        {
            filter.path(*source, *destination, pkey)?;
        }
    } else {
        // Every other record starts with the LID that it belongs to.
        for &(lid, agent) in agents.iter().filter(|(lid, _)| allows(NodeRecord::LID, lid.0.into()))
        {
            filter.records_of(id, lid, agent)?;
        }
    }
    Ok(filter.kept)
}

impl RecordFilter<'_> {
    fn offer(&mut self, record: impl Record) -> Result<(), Status> {
        self.seen += 1;
        if (self.matches)(record.as_bytes()) {
            self.kept.push(record.as_bytes().to_vec());
        }
        if self.seen > MAX_RECORDS { Err(SaStatus::NoResources.into()) } else { Ok(()) }
    }

    fn get<A: SmpAttribute>(&mut self, agent: PortId, modifier: u32) -> A {
        subnet::get(self.fabric, agent, A::ID, modifier, self.elapsed)
            .ok()
            .and_then(|bytes| A::decode(&bytes).ok())
            .unwrap_or_default()
    }

    fn records_of(&mut self, id: u16, lid: Lid, agent: PortId) -> Result<(), Status> {
        let node = &self.fabric.topology[agent.node];
        let is_switch = node.is_switch();
        let mut ports = if is_switch { 0..=node.port_count } else { agent.number..=agent.number };
        match id {
            NodeRecord::ID => {
                let record = NodeRecord::default()
                    .with_node_info(self.get(agent, 0))
                    .with_node_description(self.get(agent, 0));
                self.offer(record.with_lid(lid))
            }
            PortInfoRecord::ID => ports.try_for_each(|port| {
                let record = PortInfoRecord::default().with_port_info(self.get(agent, port.into()));
                self.offer(record.with_end_port_lid(lid).with_port(port))
            }),
            SlToVlTableRecord::ID => {
                let entries = if is_switch { ports.clone() } else { 0..=0 };
                entries.flat_map(|entry| ports.clone().map(move |exit| (entry, exit))).try_for_each(
                    |(entry, exit)| {
                        let record = SlToVlTableRecord::default()
                            .with_table(self.get(agent, u32::from(entry) << 8 | u32::from(exit)));
                        self.offer(
                            record.with_lid(lid).with_input_port(entry).with_output_port(exit),
                        )
                    },
                )
            }
            SwitchInfoRecord::ID if is_switch => {
                let record = SwitchInfoRecord::default().with_switch_info(self.get(agent, 0));
                self.offer(record.with_lid(lid))
            }
            LftRecord::ID if is_switch => {
                (0..=self.fabric.routed_top.0 / 64).try_for_each(|block| {
                    let record = LftRecord::default().with_table(self.get(agent, block.into()));
                    self.offer(record.with_lid(lid).with_block(block))
                })
            }
            SmInfoRecord::ID => {
                let manager = self.fabric.port(agent).manager.as_deref().cloned();
                manager.into_iter().try_for_each(|info| {
                    self.offer(SmInfoRecord::default().with_lid(lid).with_sm_info(info))
                })
            }
            LinkRecord::ID => ports.try_for_each(|port| {
                let Some(peer) = self.fabric.topology[agent.node.port(port)].peer() else {
                    return Ok(());
                };
                let record = LinkRecord::default()
                    .with_to_lid(self.fabric.topology.lid(peer).unwrap_or_default())
                    .with_to_port(peer.number);
                self.offer(record.with_from_lid(lid).with_from_port(port))
            }),
            GuidInfoRecord::ID => {
                let record = GuidInfoRecord::default().with_guid_info(self.get(agent, 0));
                self.offer(record.with_lid(lid))
            }
            PKeyTableRecord::ID => ports.try_for_each(|port| {
                let record =
                    PKeyTableRecord::default().with_table(self.get(agent, u32::from(port) << 16));
                self.offer(record.with_lid(lid).with_port(port))
            }),
            VlArbitrationTableRecord::ID => {
                ports.flat_map(|port| [(port, 1), (port, 3)]).try_for_each(|(port, block)| {
                    let record = VlArbitrationTableRecord::default()
                        .with_table(self.get(agent, u32::from(block) << 16 | u32::from(port)));
                    self.offer(record.with_lid(lid).with_output_port(port).with_block(block))
                })
            }
            // Nobody has joined a group or registered a service, and subscriptions are not shown.
            _ => Ok(()),
        }
    }

    /// Adds a path record. Its rate and MTU are the lower of the two end ports' values.
    fn path(
        &mut self,
        (slid, source): (Lid, PortId),
        (dlid, destination): (Lid, PortId),
        partition: Option<u16>,
    ) -> Result<(), Status> {
        let fabric = &*self.fabric;
        let Some(pkey) = fabric.shared_pkey(source, destination, partition) else { return Ok(()) };
        let ends = [source, destination].map(|end| fabric.port(end));
        let gbps =
            ends.iter().filter_map(|end| end.rate().nominal_gbps()).fold(f64::INFINITY, f64::min);
        let record = PathRecord::default()
            .with_slid(slid)
            .with_dlid(dlid)
            .with_sgid(fabric.gid(source))
            .with_dgid(fabric.gid(destination));
        let record = record
            .with_reversible(true)
            .with_sl(fabric.service_level.unwrap_or(0))
            .with_pkey(pkey)
            .with_life_time_selector(EXACTLY)
            .with_life_time(18);
        let record = record
            .with_rate_selector(EXACTLY)
            .with_rate(format!("{gbps}Gb/s").parse().unwrap_or(PathRate::Gbps2p5));
        let mtu = ends.iter().map(|end| end.info.neighbor_mtu()).min().unwrap_or(Mtu::Bytes256);
        self.offer(record.with_mtu_selector(EXACTLY).with_mtu(mtu))
    }
}
