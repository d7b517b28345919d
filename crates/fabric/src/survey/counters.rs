//! Reading counters from the performance agents.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::join;
use ibscope_wire::mad::ClassPortInfo;
use ibscope_wire::pma::{
    ALL_PORTS, PmaAttribute, PmaCapabilities, PortCounters, PortSamplesControl,
};
use ibscope_wire::smp::PortState;
use ibscope_wire::{Counter, CounterKind, Lid, Record};

use super::identity::{self, confirm};
use super::{gather, gather_from_one};
use crate::{Cause, Client, Port, PortId, Sample, Scope, Snapshot, Unread};

/// From this many ports, asking first for their sum may save more than it costs.
const WORTH_A_SUM: usize = 4;

/// A port, as much of its counters as could be read, and why not all.
pub(super) type Outcome = (PortId, Option<Box<Sample>>, Option<Unread>);

/// A performance agent, and the ports to ask it about.
pub(super) struct Agent {
    pub(super) port: PortId,
    pub(super) numbers: Vec<u8>,
    pub(super) lid: Result<Lid, Unread>,
    offered: Option<PmaCapabilities>,
}

impl Agent {
    pub(super) fn new(snapshot: &Snapshot, port: PortId, numbers: Vec<u8>) -> Self {
        let is_inactive =
            |port: &Port| port.state().is_some_and(|state| state != PortState::Active);
        // A switch's port 0 reports no state of its own; it is reached through any other.
        let is_cut_off = |id: PortId| match &snapshot[id.node] {
            node if node.is_switch() => {
                let mut outer = node.ports().iter().filter(|port| port.number() != 0).peekable();
                snapshot.origin != Some(id) && outer.peek().is_some() && outer.all(is_inactive)
            }
            _ => is_inactive(&snapshot[id]),
        };
        let lid = match (snapshot[port].unread, snapshot[port].lid) {
            (Some(why), _) => Err(why),
            (None, None) => Err(Unread::NoLid),
            _ if is_cut_off(port) || snapshot.origin.is_some_and(is_cut_off) => {
                Err(Unread::NotActive)
            }
            (None, Some(lid)) => Ok(lid),
        };
        let known = numbers
            .iter()
            .find_map(|&number| snapshot[port.node.port(number)].earlier_counters.as_ref());
        Self { port, lid, offered: known.map(|sample| sample.offered), numbers }
    }

    /// The agents that `ports` belong to.
    pub(super) fn all(snapshot: &Snapshot, ports: impl Iterator<Item = PortId>) -> Vec<Self> {
        let mut agents: BTreeMap<PortId, Vec<u8>> = BTreeMap::new();
        ports.for_each(|port| {
            agents.entry(snapshot.agent_port(port)).or_default().push(port.number)
        });
        agents.into_iter().map(|(port, numbers)| Self::new(snapshot, port, numbers)).collect()
    }

    pub(super) async fn read(self, client: &Client) -> Vec<Outcome> {
        let greeted = self.greet(client).await;
        self.read_ports(client, greeted).await
    }

    /// Learns what the agent offers. This comes first and alone, so a silent one costs little.
    pub(super) async fn greet(&self, client: &Client) -> Result<(Lid, PmaCapabilities), Unread> {
        let lid = self.lid?;
        if let Some(offered) = self.offered {
            return Ok((lid, offered));
        }
        match client.pma_get::<ClassPortInfo>(lid, 0).await {
            Ok(info) => Ok((lid, PmaCapabilities::of(&info))),
            Err(error) if matches!(error.cause, Cause::Refused(_)) => {
                Ok((lid, PmaCapabilities::default()))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn read_ports(
        &self,
        client: &Client,
        greeted: Result<(Lid, PmaCapabilities), Unread>,
    ) -> Vec<Outcome> {
        let ports = self.numbers.iter().map(|&number| self.port.node.port(number));
        match greeted {
            Ok((lid, offered)) => {
                let clean = self.all_clean(client, lid, offered).await;
                let reads = ports.map(|port| read_port(client, lid, offered, port, clean));
                gather_from_one(client, reads).await
            }
            Err(why) => ports.map(|port| (port, None, Some(why))).collect(),
        }
    }

    /// When a switch's PortCounters, summed over all its ports, showed no error and no wait.
    /// Each port's are then zero too, and need not be read: its traffic comes from elsewhere.
    async fn all_clean(
        &self,
        client: &Client,
        lid: Lid,
        offered: PmaCapabilities,
    ) -> Option<Duration> {
        if self.numbers.len() < WORTH_A_SUM
            || !offered.has(PmaCapabilities::ALL_PORT_SELECT)
            || !offered.has_extended()
        {
            return None;
        }
        let (sum, at) = timed::<PortCounters>(client, lid, ALL_PORTS).await.ok()?;
        let errors = Counter::ALL.iter().filter(|counter| counter.kind() != CounterKind::Traffic);
        let is_clean = errors
            .filter_map(|counter| counter.narrow_field(offered))
            .all(|field| field.get(sum.as_bytes()) == 0);
        // Discovery alone leaves packets to count, so an agent that shows none is not summing.
        (is_clean && sum.port_select() == ALL_PORTS && sum.rcv_packets() > 0).then_some(at)
    }
}

async fn read_port(
    client: &Client,
    lid: Lid,
    offered: PmaCapabilities,
    port: PortId,
    clean: Option<Duration>,
) -> Outcome {
    let wide = OptionFuture::from(offered.has_extended().then(|| timed(client, lid, port.number)));
    let narrow = || timed(client, lid, port.number);
    let (narrow, wide) = match clean {
        Some(at) => match wide.await {
            Some(Ok(wide)) => (Ok((PortCounters::default(), at)), Some(Ok(wide))),
            failed => (Box::pin(narrow()).await, failed),
        },
        None => join!(narrow(), wide),
    };
    let (offered, wide, unread) = match wide.transpose() {
        Ok(wide) => (offered, wide, None),
        // An agent that advertises the attribute and then refuses it has only the short counters.
        Err(Unread::Refused(_)) => (
            offered.without(PmaCapabilities::EXTENDED | PmaCapabilities::EXTENDED_NO_IETF),
            None,
            None,
        ),
        Err(why) => (offered, None, Some(why)),
    };
    match narrow {
        Ok(narrow) => (port, Some(Box::new(Sample::new(offered, narrow, wide))), unread),
        Err(why) => (port, None, Some(why)),
    }
}

async fn timed<A: PmaAttribute>(
    client: &Client,
    lid: Lid,
    port: u8,
) -> Result<(A, Duration), Unread> {
    Ok((client.pma_get(lid, port).await?, client.now()))
}

pub(super) fn record(snapshot: &mut Snapshot, outcomes: impl IntoIterator<Item = Outcome>) {
    for (id, sample, unread) in outcomes {
        let port = &mut snapshot[id];
        (port.counters, port.counters_unread) = (sample, unread);
    }
}

/// Drops the counters that were read at a LID that two ports share.
pub(super) fn discard_ambiguous(snapshot: &mut Snapshot) {
    for agent in snapshot.duplicate_lids().into_iter().flat_map(|(_, ports)| ports) {
        let node = &mut snapshot[agent.node];
        let is_switch = node.is_switch();
        let served =
            node.ports.iter_mut().filter(|port| is_switch || port.number() == agent.number);
        for port in served.filter(|port| port.counters.is_some() || port.counters_unread.is_some())
        {
            (port.counters, port.earlier_counters, port.counters_unread) =
                (None, None, Some(Unread::DuplicateLid));
        }
    }
}

/// Reads the counters of the ports in `scope`, at the LIDs that `snapshot` gives, and keeps those
/// whose LIDs have not moved meanwhile.
pub async fn read_counters(client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
    read_unconfirmed(client, snapshot, scope).await;
    identity::drop_moved(client, snapshot, None).await;
}

async fn read_unconfirmed(client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
    let agents = Agent::all(snapshot, scope.ports(snapshot));
    let outcomes = gather(agents.into_iter().map(|agent| agent.read(client))).await;
    record(snapshot, outcomes.into_iter().flatten());
    discard_ambiguous(snapshot);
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
    (snapshot.taken, snapshot.origin) = (Some(std::time::UNIX_EPOCH + client.now()), None);
    if !identity::can_send_smps(client).await {
        read_unconfirmed(client, snapshot, scope).await;
        return false;
    }
    let known = &*snapshot;
    let outcomes =
        gather(interleaved(Agent::all(known, scope.ports(known))).map(|agent| async move {
            // The SMP comes second, so that absent nodes do not hold up its narrow window.
            let mut greeted = agent.greet(client).await;
            if greeted.is_ok() {
                greeted = confirm(client, known, agent.port).await.and(greeted);
            }
            agent.read_ports(client, greeted).await
        }))
        .await;
    record(snapshot, outcomes.into_iter().flatten());
    true
}

/// Spreads the switches evenly among the adapters. Each agent costs one SMP, so adapters alone
/// would fill that window and leave the other nearly empty.
pub(super) fn interleaved(agents: Vec<Agent>) -> impl Iterator<Item = Agent> {
    let (switches, adapters): (Vec<_>, Vec<_>) =
        agents.into_iter().partition(|agent| agent.port.number == 0);
    let steps = [adapters.len(), switches.len()];
    let mut placed: Vec<_> = [switches, adapters]
        .into_iter()
        .zip(steps)
        .flat_map(|(kind, step)| {
            kind.into_iter().enumerate().map(move |(n, agent)| (n * step, agent))
        })
        .collect();
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, agent)| agent)
}

/// Reads again the counters that `snapshot` has, and keeps those as the earlier ones. A port that
/// went down meanwhile and has not come back keeps its link, and gets its present `info`.
pub async fn read_counters_again(client: &Client, snapshot: &mut Snapshot) {
    for port in snapshot.nodes.iter_mut().flat_map(|node| &mut node.ports) {
        port.earlier_counters = port.counters.take();
    }
    let read = snapshot.ports().filter(|(_, port)| port.earlier_counters.is_some());
    let agents = Agent::all(snapshot, read.map(|(id, _)| id));
    let outcomes = gather(agents.into_iter().map(|agent| agent.read(client))).await;
    record(snapshot, outcomes.into_iter().flatten());
    identity::confirm_lids(client, snapshot).await;
    super::ports::note_those_still_down(client, snapshot).await;
}

/// Learns the length of PortXmitWait's tick, from one agent of each model that has waited.
pub async fn read_ticks(client: &Client, snapshot: &mut Snapshot) {
    let has_waited = |port: &Port| {
        port.counters
            .as_ref()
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
