//! Confirms that the data read at a LID came from the expected node.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use ibscope_wire::Route;
use ibscope_wire::smp::{Destination, NodeInfo, PortInfo, SmInfo, SmState};

use crate::engine::gather;
use crate::sources::counters::agent::Agent;
use crate::{Client, NodeId, PortId, ReadError, Snapshot};

/// A subnet manager is idle if its activity count has risen by no more than this. OpenSM counts its
/// replies to ibscope as activity. Moving a LID takes far more SMPs.
pub(crate) const IDLE_ACTIVITY: u32 = 8;
/// A subnet manager that takes longer to answer is gone or busy. In both cases, its answer cannot
/// show that the LIDs are stable.
const SM_INFO_TIMEOUT: Duration = Duration::from_millis(100);

/// Reads the NodeInfo at `agent`'s LID. Fails if the node that answers is not the node that
/// `snapshot` expects. On an XDR fabric, it asks that node for its LID, by directed route.
pub(crate) async fn confirm(
    client: &Client,
    snapshot: &Snapshot,
    agent: PortId,
) -> Result<NodeInfo, ReadError> {
    let node = &snapshot[agent.node];
    let port = &snapshot[agent];
    let lid = port.lid.ok_or(ReadError::NoLid)?;
    let is_expected = |info: &NodeInfo| {
        let is_same_node = info.node_guid() == node.guid || Some(info.port_guid()) == port.guid;
        let is_same_port = node.is_switch()
            || snapshot.planes_of(agent).any(|plane| plane.number == info.local_port());
        is_same_node && is_same_port && info.kind() == node.kind
    };
    // If the known route no longer leads to the node, the forwarding tables decide.
    if client.avoids_lid_routed_smps()
        && let Some(at @ Destination::Route(_)) = snapshot.destination(agent)
        && let Some(info) = client.smp_get(&at, 0).await.ok().filter(is_expected)
    {
        let now: PortInfo = client.smp_get(&at, agent.number.into()).await?;
        if now.lid() != lid {
            return Err(ReadError::LidMoved);
        }
        client.note_destination(lid, at);
        return Ok(info);
    }
    let info: NodeInfo = client.smp_get(&Destination::Lid(lid), 0).await?;
    Some(info).filter(is_expected).ok_or(ReadError::LidMoved)
}

pub(crate) async fn can_send_smps(client: &Client) -> bool {
    client.smp_get::<NodeInfo>(&Destination::Route(Route::default()), 0).await.is_ok()
}

/// Reads the SMInfo of the subnet manager that configured the local port.
pub(crate) async fn read_sm_info(client: &Client) -> Option<SmInfo> {
    let local: PortInfo = client.smp_get(&Destination::Route(Route::default()), 0).await.ok()?;
    let lid = Some(local.sm_lid()).filter(|lid| lid.is_unicast())?;
    client.smp_get(&Destination::Lid(lid), 0).await.ok()
}

/// Like `read_sm_info`, but gives up after `SM_INFO_TIMEOUT`.
pub(crate) async fn read_sm_info_with_timeout(client: &Client) -> Option<SmInfo> {
    let give_up = pin!(client.sleep(SM_INFO_TIMEOUT).map(|()| None));
    select(pin!(read_sm_info(client)), give_up).await.factor_first().0
}

/// The master subnet manager's SMInfo from the time when `snapshot` was discovered.
fn master(snapshot: &Snapshot) -> Option<SmInfo> {
    let all = snapshot.managers.iter().flatten().filter_map(|manager| manager.info.clone());
    all.into_iter().find(|info| info.state() == SmState::Master)
}

/// Drops the data that was read at any LID that has moved to another port, and records the error.
///
/// The jobs that read port counters already end with this check. Call it yourself if FEC counters
/// or PHY registers are read last.
pub async fn confirm_lids(client: &Client, snapshot: &mut Snapshot) {
    drop_moved(client, snapshot, master(snapshot)).await;
}

/// Drops the data of each agent that no longer answers at its LID. Only a subnet manager can move a
/// LID, so the check is skipped if the subnet manager has been idle since its SMInfo was `before`.
pub(crate) async fn drop_moved(client: &Client, snapshot: &mut Snapshot, before: Option<SmInfo>) {
    if let Some(before) = before
        && let Some(now) = read_sm_info(client).await
        && now.guid() == before.guid()
        && now.activity().wrapping_sub(before.activity()) <= IDLE_ACTIVITY
    {
        return;
    }
    // If an SMP was answered earlier, the local port can send SMPs. Do not test that again, because
    // a lost reply would then skip the check.
    let has_sent_smps = snapshot.nodes().any(|(_, node)| node.info.is_some());
    if !has_sent_smps && !can_send_smps(client).await {
        return;
    }
    let mut read = Vec::new();
    for (index, node) in snapshot.nodes.iter_mut().enumerate() {
        for port in &mut node.ports {
            if port.phy.is_some()
                || port.sources_mut().iter().any(|source| source.packed_current().is_some())
            {
                read.push(NodeId(index as u32).port(port.number()));
            }
        }
    }
    let known = &*snapshot;
    let failures =
        gather(Agent::all(known, read.into_iter()).into_iter().map(|agent| async move {
            confirm(client, known, agent.port).await.err().map(|why| (agent, why))
        }));
    for (agent, why) in failures.await.into_iter().flatten() {
        let node = &mut snapshot[agent.port.node];
        let has_moved = why == ReadError::LidMoved;
        if node.firmware.take_if(|_| has_moved).is_some() {
            node.firmware_unread = Some(why);
            node.inventory = None;
        }
        for number in agent.numbers {
            node.port_mut(number).invalidate(why);
        }
    }
}

/// Drops what was read at a LID that two ports share.
pub(crate) fn drop_duplicate_lids(snapshot: &mut Snapshot) {
    for agent in snapshot.duplicate_lids().into_iter().flat_map(|(_, ports)| ports) {
        let node = &mut snapshot[agent.node];
        let is_switch = node.is_switch();
        for port in &mut node.ports {
            if is_switch || port.number() == agent.number {
                port.invalidate(ReadError::DuplicateLid);
            }
        }
    }
}
