//! One performance management agent (PMA), and reading the counters of its ports.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::join;
use ibscope_wire::mad::ClassPortInfo;
use ibscope_wire::pma::{
    ALL_PORTS, PmaAttribute, PmaCapabilities, PortCounters, PortCountersExtended,
};
use ibscope_wire::smp::PortState;
use ibscope_wire::{Counter, CounterKind, Lid, Record};

use crate::engine::gather_from_one;
use crate::sources::readings::ReadResult;
use crate::{Cause, Client, Port, PortId, ReadError, Sample, Snapshot};

/// With at least this many ports, reading the sum over all ports first may save requests.
const MIN_PORTS_FOR_SUM: usize = 4;

/// A port, and what was read of its counters.
pub(crate) type PortResult = (PortId, ReadResult<Sample>);

/// A performance agent, and the ports to ask it about.
pub(crate) struct Agent {
    pub(crate) port: PortId,
    pub(crate) numbers: Vec<u8>,
    pub(crate) lid: Result<Lid, ReadError>,
    pub(crate) offered: Option<PmaCapabilities>,
    /// Whether the ports are left unasked if the sums over all ports show no errors.
    pub(crate) skips_traffic: bool,
}

impl Agent {
    pub(crate) fn new(snapshot: &Snapshot, port: PortId, numbers: Vec<u8>) -> Self {
        let is_inactive =
            |port: &Port| port.state().is_some_and(|state| state != PortState::Active);
        // A switch's port 0 reports no state. It is reachable if any other port is active.
        let is_unreachable = |id: PortId| match &snapshot[id.node] {
            node if node.is_switch() => {
                let mut external = node.ports().iter().filter(|port| port.number() != 0).peekable();
                snapshot.origin != Some(id)
                    && external.peek().is_some()
                    && external.all(is_inactive)
            }
            _ => is_inactive(&snapshot[id]),
        };
        let lid = match (snapshot[port].unread, snapshot[port].lid) {
            (Some(why), _) => Err(why),
            (None, None) => Err(ReadError::NoLid),
            _ if is_unreachable(port) || snapshot.origin.is_some_and(is_unreachable) => {
                Err(ReadError::NotActive)
            }
            (None, Some(lid)) => Ok(lid),
        };
        let known =
            numbers.iter().find_map(|&number| snapshot[port.node.port(number)].counters.previous());
        let offered = known.map(|sample| sample.offered());
        Self { port, lid, offered, numbers, skips_traffic: false }
    }

    /// The agents that `ports` belong to.
    pub(crate) fn all(snapshot: &Snapshot, ports: impl Iterator<Item = PortId>) -> Vec<Self> {
        let mut agents: BTreeMap<PortId, Vec<u8>> = BTreeMap::new();
        ports.for_each(|port| {
            agents.entry(snapshot.agent_port(port)).or_default().push(port.number)
        });
        agents.into_iter().map(|(port, numbers)| Self::new(snapshot, port, numbers)).collect()
    }

    pub(crate) async fn read(self, client: &Client) -> Vec<PortResult> {
        let lid_and_capabilities = self.lid_and_capabilities(client).await;
        self.read_ports(client, lid_and_capabilities).await
    }

    /// Returns the agent's LID and capabilities. This request is sent before all others, so an
    /// agent that does not answer costs only one request.
    pub(crate) async fn lid_and_capabilities(
        &self,
        client: &Client,
    ) -> Result<(Lid, PmaCapabilities), ReadError> {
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

    pub(crate) async fn read_ports(
        &self,
        client: &Client,
        lid_and_capabilities: Result<(Lid, PmaCapabilities), ReadError>,
    ) -> Vec<PortResult> {
        let ports = self.numbers.iter().map(|&number| self.port.node.port(number));
        match lid_and_capabilities {
            Ok((lid, offered)) => {
                let mut error_free_at = None;
                if self.numbers.len() >= MIN_PORTS_FOR_SUM {
                    error_free_at = read_error_free_sum(client, lid, offered).await;
                }
                if let Some(at) = error_free_at.filter(|_| self.skips_traffic)
                    && has_no_extended_errors(client, lid, offered).await
                {
                    let zeros = Sample::new(offered, (PortCounters::default(), at), None);
                    return ports.map(|port| (port, Ok(Some(zeros.clone())).into())).collect();
                }
                let reads = ports.map(|port| read_port(client, lid, offered, port, error_free_at));
                gather_from_one(client, reads).await
            }
            Err(why) => ports.map(|port| (port, ReadResult::failed(why))).collect(),
        }
    }

    /// Reads the ports, unless the sum over all ports shows that no link of the switch has ever
    /// gone down.
    pub(crate) async fn read_ports_if_any_errors(
        &self,
        client: &Client,
        offered: Option<PmaCapabilities>,
    ) -> Vec<PortResult> {
        let known = match offered {
            Some(offered) => self.lid.map(|lid| (lid, offered)),
            None => self.lid_and_capabilities(client).await,
        };
        let Ok((lid, offered)) = known else { return Vec::new() };
        if read_error_free_sum(client, lid, offered).await.is_some() {
            return Vec::new();
        }
        let ports = self.numbers.iter().map(|&number| self.port.node.port(number));
        gather_from_one(client, ports.map(|port| read_port(client, lid, offered, port, None))).await
    }
}

/// Reads a switch's PortCounters summed over all ports. If the sum shows no errors and no
/// waits, returns the time of the reply. Each port's PortCounters then need not be read,
/// because its errors are zero and its traffic comes from PortCountersExtended.
async fn read_error_free_sum(
    client: &Client,
    lid: Lid,
    offered: PmaCapabilities,
) -> Option<Duration> {
    if !offered.has(PmaCapabilities::ALL_PORT_SELECT) || !offered.has_extended() {
        return None;
    }
    let (sum, at) = timed::<PortCounters>(client, lid, ALL_PORTS).await.ok()?;
    let errors = Counter::ALL.iter().filter(|counter| counter.kind() != CounterKind::Traffic);
    let is_error_free = errors
        .filter_map(|counter| counter.basic_field(offered))
        .all(|field| field.get(sum.as_bytes()) == 0);
    // Discovery itself sends packets, so an agent that reports no packets is not really
    // summing.
    (is_error_free && sum.port_select() == ALL_PORTS && sum.rcv_packets() > 0).then_some(at)
}

/// The 64-bit error counters are cleared separately, so they may show errors that PortCounters does
/// not.
async fn has_no_extended_errors(client: &Client, lid: Lid, offered: PmaCapabilities) -> bool {
    if !offered.has(PmaCapabilities::EXTENDED_ERRORS) {
        return true;
    }
    let Ok(sum) = client.pma_get::<PortCountersExtended>(lid, ALL_PORTS).await else {
        return false;
    };
    let errors = Counter::ALL.iter().filter(|counter| counter.kind() != CounterKind::Traffic);
    let is_error_free = errors
        .filter_map(|counter| counter.wide_field(offered))
        .all(|field| field.get(sum.as_bytes()) == 0);
    is_error_free && sum.port_select() == ALL_PORTS && sum.rcv_packets() > 0
}

async fn read_port(
    client: &Client,
    lid: Lid,
    offered: PmaCapabilities,
    port: PortId,
    error_free_at: Option<Duration>,
) -> PortResult {
    let extended =
        OptionFuture::from(offered.has_extended().then(|| timed(client, lid, port.number)));
    let basic = || timed(client, lid, port.number);
    let (basic, extended) = match error_free_at {
        Some(at) => match extended.await {
            Some(Ok(extended)) => (Ok((PortCounters::default(), at)), Some(Ok(extended))),
            failed => (Box::pin(basic()).await, failed),
        },
        None => join!(basic(), extended),
    };
    let (offered, extended, error) = match extended.transpose() {
        Ok(extended) => (offered, extended, None),
        // An agent that advertises the attribute and then refuses it has only the basic counters.
        Err(ReadError::Refused(_)) => (
            offered.without(PmaCapabilities::EXTENDED | PmaCapabilities::EXTENDED_NO_IETF),
            None,
            None,
        ),
        Err(why) => (offered, None, Some(why)),
    };
    match basic {
        Ok(basic) => {
            let value = Some(Sample::new(offered, basic, extended));
            (port, ReadResult { value, error })
        }
        Err(why) => (port, ReadResult::failed(why)),
    }
}

async fn timed<A: PmaAttribute>(
    client: &Client,
    lid: Lid,
    port: u8,
) -> Result<(A, Duration), ReadError> {
    Ok((client.pma_get(lid, port).await?, client.now()))
}

/// Spreads the switches evenly among the adapters. Each agent costs one SMP, so a run of adapters
/// would fill the SMP window and leave the window for other MADs nearly empty.
pub(crate) fn interleaved(agents: Vec<Agent>) -> impl Iterator<Item = Agent> {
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
