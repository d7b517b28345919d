//! Reads the registers of one device, one query at a time.

use std::collections::HashMap;

use ibscope_wire::mad::Status;
use ibscope_wire::smp::FecMode;
use ibscope_wire::vendor::{
    self, GeneralInfo, Histogram, LaneMap, Medium, ModuleInfo, OperationInfo, Page, PageRecord,
    PhyMode, PortMap, REGISTER_OFFSET, VENDOR_DATA_OFFSET,
};
use ibscope_wire::{Lid, Record};

use super::refusals::{Model, Refusals};
use crate::sources::phy::quality::is_plausible;
use crate::sources::readings::ReadResult;
use crate::{Address, Client, Node, NodeId, Phy, PhyCounters, Port, PortId, ReadError, Snapshot};

const NO_SUCH_PORT: ReadError = ReadError::Refused(Status::INVALID_FIELD);

/// How much of each port is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    Counters,
    /// The module, why the link last went down, and why it stays down.
    Module,
    Everything,
}

/// The ports to read of one node, and the LID that answers for them.
pub(super) struct Visit {
    pub(super) node: NodeId,
    pub(super) lid: Result<Lid, ReadError>,
    pub(super) numbers: Vec<u8>,
}

/// The pages are `None` if they are those that the port already has.
type PortData = (u8, Option<Option<Box<Phy>>>, ReadResult<PhyCounters>);

pub(super) struct DeviceData {
    pub(super) firmware: Box<GeneralInfo>,
    pub(super) ports: Vec<PortData>,
}

pub(super) struct Device<'a> {
    client: &'a Client,
    refusals: &'a Refusals,
    id: NodeId,
    node: &'a Node,
    lid: Lid,
    model: Model,
    /// The chip's local port number for each InfiniBand port number. Only the first `ports_mapped`
    /// local ports have been read.
    local_port_numbers: HashMap<u16, u8>,
    ports_mapped: u8,
}

impl<'a> Device<'a> {
    pub(super) async fn read(
        client: &'a Client,
        refusals: &'a Refusals,
        modes: &foldhash::HashMap<PortId, OperationInfo>,
        snapshot: &'a Snapshot,
        visit: &Visit,
        depth: Depth,
    ) -> Result<DeviceData, ReadError> {
        let id = visit.node;
        let node = &snapshot[visit.node];
        let lid = visit.lid?;
        let firmware = match &node.firmware {
            Some(known) => known.clone(),
            None => {
                let model = Model::new(node.device_id, None);
                Box::new(refusals.ask(&model, id, None, general_info(client, lid)).await?)
            }
        };
        let model = Model::new(node.device_id, Some(&firmware));

        let mut device = Self {
            client,
            refusals,
            id,
            node,
            lid,
            model,
            local_port_numbers: HashMap::new(),
            ports_mapped: 0,
        };
        let mut ports = Vec::new();
        for &number in visit.numbers.iter().filter(|_| firmware.offers_registers()) {
            let port = id.port(number);
            let (mut phy, value) = device.read_port(&snapshot[port], modes.get(&port), depth).await;
            let error = phy.unread.remove(&Page::Statistics);
            let is_known =
                depth != Depth::Everything && snapshot[port].phy.as_deref() == Some(&phy);
            ports.push((
                number,
                (!is_known).then(|| phy.unless_empty()),
                ReadResult { value, error },
            ));
        }
        Ok(DeviceData { firmware, ports })
    }

    async fn read_port(
        &mut self,
        port: &Port,
        known_mode: Option<&OperationInfo>,
        depth: Depth,
    ) -> (Phy, Option<PhyCounters>) {
        let reads_all_pages = depth == Depth::Everything || port.has_gone_down();
        let known = port.phy.as_deref().filter(|_| !reads_all_pages || depth == Depth::Module);
        let mut phy = known.cloned().unwrap_or_default();
        let number = port.number();
        let mut counters = None;
        if port.is_cabled() && depth != Depth::Module {
            if phy.operation.is_none() && !reads_all_pages {
                phy.operation = known_mode.cloned();
            }
            if phy.operation.is_none() {
                phy.operation = self.page(number, &mut phy).await;
            }
            let mode = phy.operation.as_ref().map(|operation| operation.mode());
            counters = self.read_counters(port, mode, &mut phy).await;
            if reads_all_pages && may_have_histogram(port, mode) {
                let histogram: Option<Histogram> = self.page(number, &mut phy).await;
                phy.histogram =
                    histogram.filter(|blocks| *blocks != Histogram::default()).map(Box::new);
                if phy.histogram.is_some() {
                    phy.histogram_bins = self.page(number, &mut phy).await.map(Box::new);
                }
            }
        }
        if reads_all_pages || depth == Depth::Module {
            phy.link_down = self.page(number, &mut phy).await;
            phy.module = self.page(number, &mut phy).await.map(Box::new);
            let is_empty = phy.module.as_ref().is_some_and(|it| it.medium() == Medium::Unplugged);
            phy.troubleshooting = None;
            if port.is_down() && !is_empty {
                phy.troubleshooting = self.page(number, &mut phy).await.map(Box::new);
            }
            let has_light = |module: &ModuleInfo| module.received().or(module.sent()).is_some();
            if phy.module.as_ref().is_some_and(|it| has_light(it) && port.needs_lane_map(it)) {
                phy.lane_map = self.read_lane_map(number, &mut phy).await;
            }
        }
        (phy, counters)
    }

    async fn read_counters(
        &self,
        port: &Port,
        mode: Option<PhyMode>,
        phy: &mut Phy,
    ) -> Option<PhyCounters> {
        let statistics = self.page(port.number(), phy).await?;
        let at = self.client.now();
        if !is_plausible(&statistics) {
            phy.unread.insert(Page::Statistics, ReadError::Malformed);
            return None;
        }
        let may_retransmit = match mode {
            Some(PhyMode::Unknown(_)) => true,
            Some(mode) => mode.retransmits(),
            None => matches!(port.fec_mode(), None | Some(FecMode::Unknown(_))),
        };
        let retransmissions =
            if may_retransmit { self.page(port.number(), phy).await } else { None };
        Some(PhyCounters::new(&statistics, retransmissions.as_ref(), at))
    }

    async fn read_lane_map(&mut self, number: u8, phy: &mut Phy) -> Option<LaneMap> {
        match self.local_port_number(number).await {
            Ok(own) => self.page(own, phy).await,
            Err(why) => {
                phy.unread.insert(Page::PortMap, why);
                None
            }
        }
    }

    /// Finds the chip's local number for a port. A switch numbers its ports in its own order, with
    /// gaps for ports that could be split.
    async fn local_port_number(&mut self, number: u8) -> Result<u8, ReadError> {
        if !self.node.is_switch() {
            return Ok(number);
        }
        let last = self.node.port_count.saturating_mul(2).min(254);
        while !self.local_port_numbers.contains_key(&number.into()) && self.ports_mapped < last {
            let own = self.ports_mapped + 1;
            let query = async {
                match self.query::<PortMap>(own).await {
                    Err(NO_SUCH_PORT) => Ok(None),
                    other => other.map(Some),
                }
            };
            let map = self.refusals.ask(&self.model, self.id, Some(Page::PortMap), query).await?;
            if let Some(map) = map {
                self.local_port_numbers.entry(map.ib_port()).or_insert(own);
            }
            self.ports_mapped = own;
        }
        self.local_port_numbers.get(&number.into()).copied().ok_or(NO_SUCH_PORT)
    }

    /// Reads a page. If that fails, records the error in `phy` and returns `None`.
    async fn page<R: PageRecord>(&self, port: u8, phy: &mut Phy) -> Option<R> {
        let outcome = self.refusals.ask(&self.model, self.id, Some(R::PAGE), self.query(port));
        let outcome = Box::pin(outcome).await;
        phy.unread.remove(&R::PAGE);
        outcome.map_err(|why| phy.unread.insert(R::PAGE, why)).ok()
    }

    async fn query<R: PageRecord>(&self, port: u8) -> Result<R, ReadError> {
        query(self.client, self.lid, port).await
    }
}

pub(super) async fn query<R: PageRecord>(
    client: &Client,
    lid: Lid,
    port: u8,
) -> Result<R, ReadError> {
    let end = REGISTER_OFFSET + R::PAGE.offset() + R::LAYOUT.size;
    let reply = client.request(Address::gsi(lid), R::PAGE.request(port), end).await?;
    vendor::answer(&reply.mad).ok_or(ReadError::Malformed)
}

pub(super) async fn general_info(client: &Client, lid: Lid) -> Result<GeneralInfo, ReadError> {
    let end = VENDOR_DATA_OFFSET + GeneralInfo::LAYOUT.size;
    let reply = client.request(Address::gsi(lid), GeneralInfo::request(), end).await?;
    // An agent that does not know the attribute may echo the request unchanged.
    let info = GeneralInfo::decode(&reply.mad[VENDOR_DATA_OFFSET..]).ok();
    info.filter(|info| *info != GeneralInfo::default()).ok_or(ReadError::Malformed)
}

fn may_have_histogram(port: &Port, mode: Option<PhyMode>) -> bool {
    let standard = mode.map_or(port.fec_mode(), PhyMode::nearest_standard);
    !matches!(standard, Some(FecMode::None | FecMode::FireCode))
}
