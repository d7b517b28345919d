//! Verifying a remembered fabric, which takes far fewer SMPs than a discovery.
//!
//! A change of a link sets PortStateChange on its switches. Only a subnet manager clears that flag
//! or moves a LID, and it does so in a heavy sweep, in which it reads every port. So if the master's
//! activity count shows no heavy sweep, the flags point to every link that has changed.
//!
//! After a heavy sweep, nothing shows for certain what has changed. LinkDownedCounter does not,
//! because operators clear the counters after a repair. So that counter can only refute a
//! verification.

use std::time::{Duration, UNIX_EPOCH};

use ibscope_wire::smp::{PortInfo, SmInfo, SmState};
use ibscope_wire::{Counter, CounterKind, Record};

use super::{discovery, ports};
use crate::engine::gather;
use crate::sources::counters::agent::{Agent, interleaved};
use crate::sources::identity::{self, IDLE_ACTIVITY};
use crate::sources::round::Round;
use crate::{Baseline, Checkpoint, Client, PortId, ReadError, Sample, Scope, Snapshot};

/// Once verifications have followed a discovery for this long, the fabric is discovered again. This
/// bounds the age of the fields of PortInfo that change without any flag.
const VERIFY_FOR: Duration = Duration::from_secs(3600);

/// Which ports' traffic counters are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Traffic {
    /// Those of every port.
    Everywhere,
    /// Not those of a switch that has counted no error and no waiting on any port. A check does not
    /// use them.
    WhereChecked,
}

/// Returns the nodes, links and subnet managers that [`discover`](super::discover) would find, or
/// `None` if only a discovery can tell. `remembered` may be of any age, and from any port or subnet.
///
/// Only the switches whose links have changed are read in full. Follow this with
/// [`verify_with_counters`].
pub async fn verify(client: &Client, remembered: &Snapshot) -> Option<Snapshot> {
    let taken = UNIX_EPOCH + client.now();
    if remembered.is_xdr() {
        client.expect_xdr();
    }
    let checkpoint = remembered.checkpoint?;
    let then = remembered.taken.filter(|&then| then <= taken + VERIFY_FOR)?;
    if then.duration_since(checkpoint.discovered).ok()? > VERIFY_FOR {
        return None;
    }
    // A heavy sweep reads the PortInfo of each of these ports, and much more.
    let heavy_sweep = remembered.ports().filter(|(_, port)| port.is_cabled()).count();
    let is_idle = |info: &SmInfo| {
        (info.guid(), info.state()) == (checkpoint.manager, SmState::Master)
            && (info.activity().wrapping_sub(checkpoint.activity) as usize) < heavy_sweep
            // A lower count cannot be a count of SMPs, because it includes the first sweep.
            && info.activity() as usize >= heavy_sweep
    };
    let before = identity::read_sm_info(client).await.filter(is_idle)?;
    let mut snapshot = discovery::walk_remembered(client, remembered, taken).await?;
    let after = identity::read_sm_info(client).await.filter(is_idle)?;

    let managers = snapshot.managers.iter().flatten().filter_map(|manager| manager.info.as_ref());
    let masters = managers.filter(|info| info.state() == SmState::Master).map(SmInfo::guid);
    if !masters.eq([checkpoint.manager]) || snapshot.links().next().is_none() {
        return None;
    }
    // A sweep that is under way must count in full in the next verification.
    let is_sweeping = after.activity().wrapping_sub(before.activity()) > IDLE_ACTIVITY;
    let activity = if is_sweeping { checkpoint.activity } else { before.activity() };
    snapshot.checkpoint = Some(Checkpoint { activity, ..checkpoint });
    Some(snapshot)
}

/// Does what [`read_counters`](super::read_counters) does, for a snapshot that [`verify`] has
/// returned. Returns false if the counters show a change that the verification has missed. The
/// fabric must then be discovered.
pub async fn verify_with_counters(
    client: &Client,
    snapshot: &mut Snapshot,
    scope: &Scope,
    remembered: &Snapshot,
    traffic: Traffic,
) -> bool {
    let round = Round::<Sample>::start(snapshot);
    let mut agents = Agent::all(snapshot, scope.ports(snapshot));
    let baseline = Baseline::new(snapshot, Some(remembered));
    for agent in &mut agents {
        let Some(then) = baseline.port_then(agent.port) else { continue };
        if agent.numbers.iter().any(|&n| snapshot.has_state_change(agent.port.node.port(n))) {
            // The node may have restarted with other firmware.
            continue;
        }
        let ports = || agent.numbers.iter().map(|&number| &remembered[then.node.port(number)]);
        // The standard FEC counters are judged together with the traffic counters.
        let skips_traffic = traffic == Traffic::WhereChecked && !ports().any(|p| p.fec.is_read());
        let offered =
            ports().find_map(|port| port.counters.current()).map(|sample| sample.offered());
        agent.offered = offered.filter(|offered| offered.has_extended());
        agent.skips_traffic = skips_traffic;
    }
    let outcomes = gather(interleaved(agents).map(|agent| agent.read(client))).await;
    round.record_all(snapshot, outcomes.into_iter().flatten());
    identity::drop_duplicate_lids(snapshot);
    identity::confirm_lids(client, snapshot).await;

    let baseline = Baseline::new(snapshot, Some(remembered));
    let mut with_new_errors = Vec::new();
    for id in scope.ports(snapshot) {
        let Some(then) = baseline.port_then(id) else { continue };
        let [now, then] = [&snapshot[id].counters, &remembered[then].counters];
        let is_lost = matches!(now.error(), Some(ReadError::Silent | ReadError::LidMoved));
        let has_risen = |counter| {
            let change = now.current().zip(then.current()).and_then(|(a, b)| a.since(b, counter));
            change.is_some_and(|change| change.amount > 0)
        };
        if (is_lost && now.error() != then.error())
            || (has_risen(Counter::LinkDowned) && !snapshot.has_state_change(id))
        {
            return false;
        }
        let mut errors = Counter::ALL.iter().copied().filter(|counter| {
            matches!(counter.kind(), CounterKind::Physical) || *counter == Counter::XmitDiscards
        });
        with_new_errors.extend(errors.any(has_risen).then_some(id));
    }
    let probes = with_new_errors.into_iter().map(|port| passes_packets(client, snapshot, port));
    gather(probes).await.into_iter().all(|passes| passes)
}

/// A link can be so bad that nothing crosses it, and still stay up.
async fn passes_packets(client: &Client, snapshot: &Snapshot, port: PortId) -> bool {
    let Some(peer) = snapshot[port].peer() else { return true };
    let [from, to] = if snapshot[port.node].is_switch() { [port, peer] } else { [peer, port] };
    let Some(route) = &snapshot[from.node].route else { return false };
    let answer = ports::probe_peer(client, route, from.number).await;
    answer.is_ok_and(|(info, _)| (info.node_guid(), info.local_port()) == snapshot.key_of(to))
}

/// Reads the state of the ports in `scope` that are down. [`verify`] does not notice that such a
/// port was disabled. Returns true if the physical state of any port has changed.
pub async fn read_down_ports_again(
    client: &Client,
    snapshot: &mut Snapshot,
    scope: &Scope,
) -> bool {
    let down = scope.ports(snapshot).filter(|&id| snapshot[id].is_down());
    let reads =
        down.filter_map(|id| {
            let at = snapshot.destination(id)?;
            Some(async move {
                Some((id, client.smp_get::<PortInfo>(&at, id.number.into()).await.ok()?))
            })
        });
    let mut has_changed = false;
    for (id, now) in gather(reads).await.into_iter().flatten().filter(|(_, now)| !now.is_up()) {
        let state = now.physical_state();
        let then = snapshot[id].info.replace(now.without_keys());
        has_changed |= then.is_none_or(|then| then.physical_state() != state);
    }
    has_changed
}

impl Snapshot {
    /// Whether a switch at either end of the link on `port` has its PortStateChange flag set.
    pub(crate) fn has_state_change(&self, port: PortId) -> bool {
        std::iter::once(port)
            .chain(self[port].peer())
            .any(|end| self[end.node].switch_info.as_ref().is_some_and(|info| info.state_change()))
    }
}
