//! Reading each port's FEC mode, and its FEC counters in the layout that goes with it.

use ibscope_wire::pma::{
    FecLayout, PmaCapabilities, PortExtendedSpeedsCounters, PortExtendedSpeedsCountersRs,
};
use ibscope_wire::smp::{FecMode, PortCapabilities2, PortInfoExtended};
use ibscope_wire::{Lid, Record, Speed};

use crate::engine::gather;
use crate::sources::round::{PortSource, Round};
use crate::{Client, FecCounters, FecSample, Port, PortId, ReadError, Readings, Scope, Snapshot};

impl PortSource for FecSample {
    fn readings(port: &mut Port) -> &mut Readings<Self> {
        &mut port.fec
    }
}

/// Reads the FEC mode and the FEC counters of the ports in `scope` that advertise them. The FEC
/// counters that those ports had become the previous values.
///
/// Read the port counters first, because they give each agent's capabilities. To tell whether a
/// link stayed up, read the port counters before the first call and after the second call.
pub async fn read_fec(client: &Client, snapshot: &mut Snapshot, scope: &Scope) {
    let round = Round::<FecSample>::start_in(snapshot, scope);
    let known = &*snapshot;
    let outcomes = gather(advertising(known, scope).map(|port| async move {
        let info = read_mode(client, known, port).await;
        let sample = match &info {
            Ok(info) => read_counters(client, known, port, info.mode()).await,
            Err(why) => Err(*why),
        };
        (port, info.ok(), sample)
    }));
    for (id, info, sample) in outcomes.await {
        snapshot[id].fec_info = info;
        round.record(snapshot, id, sample.into());
    }
}

fn advertising<'a>(snapshot: &'a Snapshot, scope: &'a Scope) -> impl Iterator<Item = PortId> {
    scope.ports(snapshot).filter(|&port| {
        let agent = snapshot[snapshot.agent_port(port)].info.as_ref();
        snapshot[port].speed.is_some_and(|speed| speed >= Speed::Fdr)
            && agent.is_some_and(|info| info.has_capability2(PortCapabilities2::PORT_INFO_EXTENDED))
    })
}

async fn read_mode(
    client: &Client,
    snapshot: &Snapshot,
    port: PortId,
) -> Result<PortInfoExtended, ReadError> {
    let at = snapshot.destination(port).ok_or(ReadError::NoLid)?;
    Ok(client.smp_get(&at, port.number.into()).await?)
}

async fn read_counters(
    client: &Client,
    snapshot: &Snapshot,
    port: PortId,
    mode: Option<FecMode>,
) -> Result<Option<FecSample>, ReadError> {
    let Some(mode) = mode else { return Ok(None) };
    // If the port counters were read, the agent answers and the LID belongs to this port.
    let Some((sample, lid)) = snapshot[port].counters.current().zip(snapshot.lid(port)) else {
        return snapshot[port].counters.error().map_or(Ok(None), Err);
    };
    read_sample(client, lid, port.number, sample.offered(), mode).await
}

pub(crate) async fn read_sample(
    client: &Client,
    lid: Lid,
    port: u8,
    offered: PmaCapabilities,
    mode: FecMode,
) -> Result<Option<FecSample>, ReadError> {
    let Some(layout) = meaningful_layout(offered, mode) else { return Ok(None) };
    let counters = read_layout(client, lid, port, layout).await?;
    Ok(Some(FecSample::new(mode, counters, client.now())))
}

/// An agent without the RS layout still answers for an RS link, with counters that mean nothing.
fn meaningful_layout(offered: PmaCapabilities, mode: FecMode) -> Option<FecLayout> {
    FecLayout::of(offered, Some(mode)).filter(|&layout| {
        layout == FecLayout::ReedSolomon || matches!(mode, FecMode::None | FecMode::FireCode)
    })
}

async fn read_layout(
    client: &Client,
    lid: Lid,
    port: u8,
    layout: FecLayout,
) -> Result<FecCounters, ReadError> {
    // The kernel's own agent for mlx5 answers every attribute with PortCounters. Detect that by
    // error counts in bytes that are reserved in this attribute.
    fn checked<R: Record>(counters: R) -> Result<R, ReadError> {
        (counters.as_bytes()[4..8] == [0; 4]).then_some(counters).ok_or(ReadError::Malformed)
    }
    Ok(match layout {
        FecLayout::ReedSolomon => FecCounters::ReedSolomon(checked(
            client.pma_get::<PortExtendedSpeedsCountersRs>(lid, port).await?,
        )?),
        _ => FecCounters::Lanes(checked(
            client.pma_get::<PortExtendedSpeedsCounters>(lid, port).await?,
        )?),
    })
}
