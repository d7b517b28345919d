//! Reads a known fabric's counters again, and detects changes in the fabric.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use futures_util::join;
use ibscope_wire::Counter;
use ibscope_wire::smp::{Destination, PortInfo, PortState, SmInfo, SwitchInfo};

use super::ports::{self, Capabilities};
use crate::engine::{gather, gather_from_one};
use crate::sources::counters::agent::{Agent, PortResult, interleaved};
use crate::sources::fec;
use crate::sources::identity::{self, confirm};
use crate::sources::readings::ReadResult;
use crate::sources::round::Round;
use crate::{Client, FecSample, Port, PortId, ReadError, Sample, Scope, Snapshot};

/// The most ports whose state one sweep reads. The limit bounds the sweep's duration, because all
/// of these ports may time out and the SMP window is small.
const MAX_SUSPECTS: usize = 128;

/// Reads the counters of the ports in `scope`, and the FEC counters of those whose mode
/// [`read_fec`](super::read_fec) has read. What `snapshot` had becomes the earlier reading.
///
/// An agent's counts are kept only if the expected GUID answers at its LID after they were read.
///
/// Returns true if there are signs that links, LIDs or subnet managers have changed, so that the
/// fabric should be discovered again. A link that is seen to be down is removed at once.
pub async fn sweep(client: &Client, snapshot: &mut Snapshot, scope: &Scope) -> bool {
    snapshot.taken = Some(UNIX_EPOCH + client.now());
    let rounds = Rounds { counters: Round::start(snapshot), fec: Round::start(snapshot) };
    let known = &*snapshot;
    let agents = interleaved(Agent::all(known, scope.ports(known)));
    let (answers, managers) = join!(
        gather(agents.map(|agent| read_agent(client, known, agent))),
        managers(client, known)
    );

    let mut has_changed = record_managers(snapshot, managers);
    let mut confirmed = BTreeSet::new();
    for answer in answers {
        confirmed.extend((answer.identity == Some(Ok(()))).then_some(answer.agent));
        has_changed |= record(&rounds, snapshot, answer);
    }
    identity::drop_duplicate_lids(snapshot);

    let mut likely_changed = Vec::new();
    let mut always_checked = Vec::new();
    for id in scope.ports(snapshot) {
        let port = &snapshot[id];
        if port.has_gone_down() {
            likely_changed.push(id);
        } else if !port.counters.is_read() && port.counters.previous().is_some() {
            has_changed = true;
            let facing = port.peer();
            likely_changed
                .extend(facing.filter(|&peer| confirmed.contains(&snapshot.agent_port(peer))));
        } else if may_change_undetected(port) {
            always_checked.push(if port.counters.is_read() { id } else { snapshot.agent_port(id) });
        }
    }
    always_checked.dedup();
    let suspects = likely_changed.into_iter().chain(always_checked).take(MAX_SUSPECTS);
    recheck_ports(client, snapshot, suspects, &confirmed).await || has_changed
}

struct Rounds {
    counters: Round<Sample>,
    fec: Round<FecSample>,
}

struct Answer {
    agent: PortId,
    ports: Vec<PortResult>,
    fec: Vec<(PortId, ReadResult<FecSample>)>,
    /// Whether the expected node answered at the LID. This is not checked if the agent gave no
    /// counters.
    identity: Option<Result<(), ReadError>>,
    switch_info: Option<SwitchInfo>,
}

async fn read_agent(client: &Client, snapshot: &Snapshot, agent: Agent) -> Answer {
    let own = agent.port;
    let lid = agent.lid;
    let ports = agent.read(client).await;
    let mut answer =
        Answer { agent: own, ports, fec: Vec::new(), identity: None, switch_info: None };
    let Some(lid) = lid.ok().filter(|_| answer.ports.iter().any(|(_, read)| read.value.is_some()))
    else {
        return answer;
    };
    let with_fec: Vec<_> = (answer.ports.iter())
        .filter_map(|(id, read)| {
            Some((*id, read.value.as_ref()?.offered(), snapshot[*id].fec_mode()?))
        })
        .collect();
    if !with_fec.is_empty() {
        answer.fec = Box::pin(gather_from_one(
            client,
            with_fec.into_iter().map(|(id, offered, mode)| async move {
                (id, fec::read::read_sample(client, lid, id.number, offered, mode).await.into())
            }),
        ))
        .await;
    }
    answer.identity = Some(confirm(client, snapshot, own).await.map(drop));
    if snapshot[own.node].is_switch() && answer.identity == Some(Ok(())) {
        answer.switch_info = client.smp_get(&Destination::Lid(lid), 0).await.ok();
    }
    answer
}

/// Returns true if the answer shows that the fabric has changed.
fn record(rounds: &Rounds, snapshot: &mut Snapshot, answer: Answer) -> bool {
    if let Some(Err(why)) = answer.identity {
        let is_new_error =
            answer.ports.iter().any(|(id, ..)| snapshot[*id].counters.error() != Some(why));
        let failures = answer.ports.iter().map(|(id, _)| (*id, ReadResult::failed(why)));
        rounds.counters.record_all(snapshot, failures);
        return is_new_error && why == ReadError::LidMoved;
    }
    rounds.counters.record_all(snapshot, answer.ports);
    rounds.fec.record_all(snapshot, answer.fec);
    let Some(now) = answer.switch_info else { return false };
    // A subnet manager clears PortStateChange quickly. Without a subnet manager the flag stays set,
    // so only a newly set flag counts.
    snapshot[answer.agent.node].switch_info.replace(now.clone()).is_some_and(|then| {
        (now.state_change() && !then.state_change()) || now.linear_top() != then.linear_top()
    })
}

/// Whether the port's link or LID could change without a visible change in its counters.
fn may_change_undetected(port: &Port) -> bool {
    let link_downs = port.counters.current().and_then(|sample| sample.get(Counter::LinkDowned));
    port.state().is_some_and(|state| state != PortState::Active)
        || link_downs.is_none_or(|downs| downs.saturated)
}

/// Reads the state of `suspects`. Returns true if any of them differs from `snapshot`.
async fn recheck_ports(
    client: &Client,
    snapshot: &mut Snapshot,
    suspects: impl Iterator<Item = PortId>,
    confirmed: &BTreeSet<PortId>,
) -> bool {
    let known = &*snapshot;
    let reads = suspects.filter_map(|id| {
        let agent = known.agent_port(id);
        let node = known[id.node].info.as_ref()?;
        known[id].info.as_ref()?;
        // A directed route may lead to another node by now, so a result read by route is compared
        // but not stored.
        let lid = known.lid(id).filter(|_| confirmed.contains(&agent));
        let at = lid.map(Destination::Lid).or_else(|| known.destination(id))?;
        let capabilities = if id == agent {
            Capabilities::Own
        } else {
            Capabilities::OfSwitch(known[agent].info.as_ref())
        };
        Some(async move {
            let status = ports::read_port(client, &at, node, id.number, capabilities).await;
            let had_fec = lid.is_some() && known[id].fec_info.is_some();
            let mode =
                if had_fec { client.smp_get(&at, id.number.into()).await.ok() } else { None };
            (id, status, mode, lid.is_some())
        })
    });
    let link_state = |port: &Port| (port.state(), port.rate(), port.lid, port.fec_mode());
    let mut has_changed = false;
    for (id, status, mode, is_confirmed) in gather(reads).await {
        let mut port = snapshot[id].clone();
        let is_agent = snapshot.agent_port(id) == id;
        let is_read = status.is_ok();
        ports::record(&mut port, status, is_agent);
        port.fec_info = mode.or(port.fec_info.take());
        has_changed |= !is_read || link_state(&port) != link_state(&snapshot[id]);
        if is_read && is_confirmed {
            let is_down = !port.info.as_ref().is_some_and(PortInfo::is_up);
            let has_same_mode = port.fec_mode() == snapshot[id].fec_mode();
            if is_down || !has_same_mode {
                port.fec.discard();
            }
            snapshot[id] = port;
            if is_down {
                snapshot[id].peer_unread = None;
                snapshot.disconnect(id);
            }
        }
    }
    has_changed
}

/// Reads the SMInfo of each subnet manager that has answered before. Each result has its index in
/// `snapshot.managers`.
async fn managers(client: &Client, snapshot: &Snapshot) -> Vec<(usize, Option<SmInfo>)> {
    let asks = snapshot.managers.iter().flatten().enumerate().filter_map(|(index, manager)| {
        let at = manager.info.as_ref().and(snapshot.destination(manager.port))?;
        Some(async move { (index, client.smp_get::<SmInfo>(&at, 0).await.ok()) })
    });
    gather(asks).await
}

/// Returns true if a subnet manager has changed its state, stopped answering, or swept the fabric.
fn record_managers(snapshot: &mut Snapshot, answers: Vec<(usize, Option<SmInfo>)>) -> bool {
    // OpenSM's activity count is the number of SMPs that it has sent. In a stable fabric, it sends
    // each switch one SMP now and then. After a change, it reads every port.
    let heavy_sweep_threshold = snapshot.ports().filter(|(_, port)| port.is_cabled()).count() / 2;
    let mut has_changed = false;
    for (index, now) in answers {
        let then = snapshot.managers.as_mut().and_then(|managers| managers[index].info.as_mut());
        has_changed |= then.zip(now).is_none_or(|(then, now)| {
            let sent = now.activity().wrapping_sub(then.activity());
            *then = then.clone().with_activity(now.activity());
            (now.guid(), now.state()) != (then.guid(), then.state())
                || sent as usize > heavy_sweep_threshold
        });
    }
    has_changed
}
