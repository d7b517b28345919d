//! Reading NVIDIA devices' firmware information and registers. See docs/optics.md.

use std::collections::{BTreeMap, HashSet};

use ibscope_wire::Guid;
use ibscope_wire::smp::PortCapabilities;
use ibscope_wire::vendor::{NVIDIA, OperationInfo};

use super::device::{Depth, Device, DeviceData, Visit};
use super::refusals::Refusals;
use super::remembered;
use crate::engine::gather;
use crate::sources::counters::agent::Agent;
use crate::sources::identity::confirm;
use crate::sources::readings::ReadResult;
use crate::sources::round::{PortSource, Round};
use crate::{Client, NodeId, PhyCounters, Port, PortId, ReadError, Readings, Scope, Snapshot};

/// Reads PHY registers. It sends only Gets of vendor class 0x0A, and one at a time to each device.
///
/// The reader remembers what each device has refused, and which models are silent. Use one reader for all readings of a snapshot,
/// and a new reader after each discovery.
#[derive(Default)]
pub struct PhyReader {
    pub(super) refusals: Refusals,
    /// The FEC modes that need not be read.
    modes: foldhash::HashMap<PortId, OperationInfo>,
}

impl PortSource for PhyCounters {
    fn readings(port: &mut Port) -> &mut Readings<Self> {
        &mut port.phy_counters
    }
}

impl PhyReader {
    /// A reader for a `snapshot` that [`verify`](crate::survey::verify) has made from `remembered`.
    /// It does not ask again for what cannot have changed.
    pub fn remembering(snapshot: &Snapshot, remembered: &Snapshot) -> Self {
        Self {
            refusals: remembered::refusals(remembered),
            modes: remembered::modes(snapshot, remembered),
        }
    }

    /// Reads the firmware information of the nodes in `scope`, and every register page of their
    /// ports. The counters that those ports had become the previous values.
    ///
    /// A switch's ports that have no link are read too, for what is plugged into them.
    pub async fn read(&self, client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
        self.read_to(Depth::Everything, client, snapshot, scope).await;
    }

    /// Reads only the counters, and does not query the modules. The firmware and each link's mode
    /// are also read if they are unknown. All pages of a port are read if its link went down
    /// between the last two readings of its port counters.
    pub async fn read_counters(&self, client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
        self.read_to(Depth::Counters, client, snapshot, scope).await;
    }

    /// Reads the module and the last link-down reason of the ports in `scope`. Call this after the
    /// counters have been read. It leaves the counters as they are.
    pub async fn read_modules(&self, client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
        let devices = self.read_devices(Depth::Module, client, snapshot, scope).await;
        let known = &*snapshot;
        let answered = devices.into_iter().filter_map(|(visit, data)| Some((visit, data.ok()?)));
        let confirmed = gather(answered.map(|(visit, data)| async move {
            let agent = known.agent_port(visit.node.port(*visit.numbers.first()?));
            confirm(client, known, agent).await.ok().map(|_| (visit.node, data))
        }));
        for (node, data) in confirmed.await.into_iter().flatten() {
            for (number, phy, _) in data.ports {
                if let Some(phy) = phy {
                    snapshot[node.port(number)].phy = phy;
                }
            }
        }
    }

    async fn read_to(&self, depth: Depth, client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
        self.refusals.forget_temporary_failures();
        let round = Round::start_in(snapshot, scope);
        for (visit, data) in self.read_devices(depth, client, snapshot, scope).await {
            // Clear the old pages first, so that they cannot be mistaken for current data.
            for &number in visit.numbers.iter().filter(|_| depth == Depth::Everything) {
                let port = visit.node.port(number);
                snapshot[port].phy = None;
                round.record(snapshot, port, ReadResult { value: None, error: None });
            }
            record(&round, snapshot, &visit, data);
        }
    }

    async fn read_devices(
        &self,
        depth: Depth,
        client: &Client,
        snapshot: &Snapshot,
        scope: &Scope,
    ) -> impl Iterator<Item = (Visit, Result<DeviceData, ReadError>)> + use<> {
        let mut cards: Vec<_> = cards(snapshot, scope).into_iter().enumerate().collect();
        // The first devices decide whether a model answers, so they must not all be in one rack.
        cards.sort_by_key(|(index, _)| index.reverse_bits());
        let runs_a_manager = |visit: &Visit| {
            let mut infos =
                snapshot[visit.node].ports().iter().filter_map(|port| port.info.as_ref());
            infos.any(|info| info.capabilities().has(PortCapabilities::SM))
        };
        let (managers, others): (Vec<_>, Vec<_>) = (cards.into_iter().map(|(_, visits)| visits))
            .partition(|visits| {
                visits
                    .iter()
                    .any(|visit| runs_a_manager(visit) && snapshot[visit.node].firmware.is_none())
            });
        let read_card = async |visits: Vec<Visit>| {
            let mut found = Vec::new();
            for visit in visits {
                let data =
                    Device::read(client, &self.refusals, &self.modes, snapshot, &visit, depth)
                        .await;
                found.push((visit, data));
            }
            found
        };
        let mut found = gather(others.into_iter().map(read_card)).await;
        // A device that does not handle the vendor class passes the MAD to its host's software. Under
        // ibsim, that crashes OpenSM. So a subnet manager's node is asked only after another device
        // has answered.
        let has_any_answered = found.iter().flatten().any(|(_, data)| data.is_ok())
            || snapshot.nodes().any(|(_, node)| node.firmware.is_some());
        if has_any_answered {
            found.extend(gather(managers.into_iter().map(read_card)).await);
        } else {
            found.push(
                managers
                    .into_iter()
                    .flatten()
                    .map(|visit| (visit, Err(ReadError::Silent)))
                    .collect(),
            );
        }
        found.into_iter().flatten()
    }
}

fn record(
    round: &Round<PhyCounters>,
    snapshot: &mut Snapshot,
    visit: &Visit,
    data: Result<DeviceData, ReadError>,
) {
    let node = &mut snapshot[visit.node];
    match data {
        Ok(DeviceData { firmware, ports }) => {
            node.firmware = Some(firmware);
            node.firmware_unread = None;
            for (number, phy, counters) in ports {
                let port = visit.node.port(number);
                if let Some(phy) = phy {
                    snapshot[port].phy = phy;
                }
                round.record(snapshot, port, counters);
            }
        }
        Err(why) => node.firmware_unread = Some(why).filter(|_| node.firmware.is_none()),
    }
}

/// Groups the visits by chip. The ports of one card may appear as separate nodes that share a
/// system GUID, so those nodes form one group. The chips of a director switch also share a system
/// GUID, but are not grouped.
fn cards(snapshot: &Snapshot, scope: &Scope) -> Vec<Vec<Visit>> {
    let shared: HashSet<PortId> =
        snapshot.duplicate_lids().into_iter().flat_map(|(_, ports)| ports).collect();
    let wanted = snapshot.ports().filter(|&(id, port)| {
        let is_external =
            if snapshot[id.node].is_switch() { id.number != 0 } else { port.is_cabled() };
        is_external
            && scope.contains(id)
            && snapshot.may_have_registers(id)
            && !snapshot.link(id).is_some_and(|link| link.is_internal())
    });
    let mut cards = BTreeMap::<Result<NodeId, Guid>, Vec<Visit>>::new();
    for Agent { port, mut numbers, lid, .. } in Agent::all(snapshot, wanted.map(|(id, _)| id)) {
        let node = &snapshot[port.node];
        // Ask cabled ports first, because an empty port may refuse pages that the other ports
        // offer.
        numbers.sort_by_key(|&number| !snapshot[port.node.port(number)].is_cabled());
        // If the port counters were read, they have confirmed that the LID still belongs to this
        // node.
        let ports = || numbers.iter().filter_map(|&number| node.port(number));
        let lid_error = if shared.contains(&port) {
            Some(ReadError::DuplicateLid)
        } else if ports().any(|port| port.counters.is_read()) {
            None
        } else {
            ports().find_map(|port| port.counters.error())
        };
        let card = node.system_guid.filter(|guid| guid.0 != 0 && !node.is_switch());
        let visit = Visit { node: port.node, lid: lid_error.map_or(lid, Err), numbers };
        cards.entry(card.map_or(Ok(port.node), Err)).or_default().push(visit);
    }
    cards.into_values().collect()
}

impl Snapshot {
    /// Whether `port` is on an NVIDIA device that advertises the vendor class. No other device is
    /// asked for registers.
    pub fn may_have_registers(&self, port: PortId) -> bool {
        let agent = self[self.agent_port(port)].info.as_ref();
        self[port.node].vendor_id == Some(NVIDIA)
            && agent.is_some_and(|info| info.capabilities().has(PortCapabilities::VENDOR_CLASS))
    }
}
