//! Reading counters from the performance agents.

use std::collections::{BTreeMap, HashMap};

use ibscope_wire::Counter;
use ibscope_wire::Record;
use ibscope_wire::pma::PortSamplesControl;
use ibscope_wire::smp::{Destination, PortInfo};

use super::agent::{Agent, interleaved};
use crate::engine::gather;
use crate::sources::identity::{self, confirm};
use crate::sources::round::{PortSource, Round};
use crate::{Client, Port, Readings, Sample, Scope, Snapshot};

impl PortSource for Sample {
    fn readings(port: &mut Port) -> &mut Readings<Self> {
        &mut port.counters
    }
}

/// Reads the counters of the ports in `scope`, at the LIDs that `snapshot` gives. Counters are
/// dropped if their LID has moved to another port in the meantime.
pub async fn read_counters(client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
    read_unconfirmed(client, snapshot, scope).await;
    identity::drop_moved(client, snapshot, None).await;
}

async fn read_unconfirmed(client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
    let round = Round::start(snapshot);
    let agents = Agent::all(snapshot, scope.ports(snapshot));
    let outcomes = gather(agents.into_iter().map(|agent| agent.read(client))).await;
    round.record_all(snapshot, outcomes.into_iter().flatten());
    identity::drop_duplicate_lids(snapshot);
}

/// Does what [`read_counters`] does, for a snapshot whose LIDs may be stale: an agent is read only
/// if the expected GUID answers at its LID.
///
/// Returns false if SMPs cannot be sent from here, so that no LID could be confirmed.
pub async fn read_counters_confirming_lids(
    client: &Client,
    snapshot: &mut Snapshot,
    scope: &Scope,
) -> bool {
    // The file may have been written on another host.
    snapshot.taken = Some(std::time::UNIX_EPOCH + client.now());
    snapshot.origin = None;
    if !identity::can_send_smps(client).await {
        read_unconfirmed(client, snapshot, scope).await;
        return false;
    }
    let round = Round::start(snapshot);
    let known = &*snapshot;
    let outcomes =
        gather(interleaved(Agent::all(known, scope.ports(known))).map(|agent| async move {
            // Send the SMP second, so that absent nodes do not block the small SMP window.
            let mut lid_and_capabilities = agent.lid_and_capabilities(client).await;
            if lid_and_capabilities.is_ok() {
                lid_and_capabilities =
                    confirm(client, known, agent.port).await.and(lid_and_capabilities);
            }
            agent.read_ports(client, lid_and_capabilities).await
        }))
        .await;
    round.record_all(snapshot, outcomes.into_iter().flatten());
    true
}

/// Reads the counters that `snapshot` has again. The old values become the previous values. A port
/// that went down in the meantime and is still down keeps its link, and gets its current `info`.
pub async fn read_counters_again(client: &Client, snapshot: &mut Snapshot) {
    read_counters_again_in(client, snapshot, &Scope::everything()).await;
}

/// Does what [`read_counters_again`] does, for the ports in `scope` only.
pub async fn read_counters_again_in(client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
    let round = Round::start_in(snapshot, scope);
    let read = snapshot
        .ports()
        .filter(|(id, port)| scope.contains(*id) && port.counters.previous().is_some());
    let agents = Agent::all(snapshot, read.map(|(id, _)| id));
    let outcomes = gather(agents.into_iter().map(|agent| agent.read(client))).await;
    round.record_all(snapshot, outcomes.into_iter().flatten());
    identity::confirm_lids(client, snapshot).await;
    note_ports_still_down(client, snapshot).await;
}

/// Reads the counters of the switch ports that are down. They show whether a port had a link
/// earlier. A port whose counters cannot be read stays unread.
pub async fn read_counters_of_down_ports(client: &Client, snapshot: &mut Snapshot) {
    let mut agents = Vec::new();
    for (id, node) in snapshot.nodes().filter(|(_, node)| node.is_switch()) {
        let offered = node
            .ports()
            .iter()
            .find_map(|port| port.counters.current())
            .map(|sample| sample.offered());
        let has_failed =
            offered.is_none() && node.ports().iter().any(|port| port.counters.error().is_some());
        let down = node.ports().iter().filter(|port| port.is_down() && !port.counters.is_read());
        let numbers: Vec<u8> = down.map(Port::number).collect();
        if !numbers.is_empty() && !has_failed {
            agents.push((Agent::new(snapshot, id.port(0), numbers), offered));
        }
    }
    let ports = agents
        .iter()
        .flat_map(|(agent, _)| agent.numbers.iter().map(|&number| agent.port.node.port(number)));
    let round = Round::start_in(snapshot, &Scope::of(ports));
    let outcomes = gather(
        agents.iter().map(|(agent, offered)| agent.read_ports_if_any_errors(client, *offered)),
    )
    .await;
    round.record_all(
        snapshot,
        outcomes.into_iter().flatten().filter(|(_, read)| read.value.is_some()),
    );
}

/// For each port whose LinkDownedCounter changed between the two readings, checks whether the port
/// is still down.
async fn note_ports_still_down(client: &Client, snapshot: &mut Snapshot) {
    let dropped = snapshot.ports().filter(|(_, port)| port.info.is_some() && port.has_gone_down());
    let asked = dropped.filter_map(|(id, _)| Some((id, Destination::Lid(snapshot.lid(id)?))));
    let answers = gather(asked.map(|(id, at)| async move {
        let info = client.smp_get::<PortInfo>(&at, id.number.into()).await.ok()?;
        (!info.is_up()).then(|| (id, info.without_keys()))
    }));
    for (id, info) in answers.await.into_iter().flatten() {
        snapshot[id].info = Some(info);
    }
}

/// Reads the length of PortXmitWait's tick. For each model, it asks one agent whose PortXmitWait is
/// not zero.
pub async fn read_ticks(client: &Client, snapshot: &mut Snapshot) {
    let has_waited = |port: &Port| {
        port.counters
            .current()
            .and_then(|sample| sample.get(Counter::XmitWait))
            .is_some_and(|wait| wait.value > 0)
    };
    let mut examples = BTreeMap::new();
    for (id, _) in snapshot.ports().filter(|(_, port)| has_waited(port)) {
        if let Some((model, lid)) = snapshot[id.node].model().zip(snapshot.lid(id)) {
            examples.entry(model).or_insert((lid, id.number));
        }
    }
    let ticks = gather(examples.into_iter().map(|(model, (lid, port))| async move {
        Some((model, client.pma_get::<PortSamplesControl>(lid, port).await.ok()?.tick()))
    }));
    let ticks: HashMap<_, _> = ticks.await.into_iter().flatten().collect();
    for node in &mut snapshot.nodes {
        node.tick = node.model().and_then(|model| ticks.get(&model).copied());
    }
}
