//! The vendor-specific data of a simulated NVIDIA device: firmware, modules and PHY counters.

use std::collections::HashMap;
use std::time::Duration;

use ibscope_fabric::{NodeId, PortId};
use ibscope_wire::mad::Status;
use ibscope_wire::smp::FecMode;
use ibscope_wire::vendor::*;
use ibscope_wire::{Counter, Speed};

use crate::Fabric;
use crate::counters::CounterSet;

/// A model's device ID, the ID of its chip, and the major version of its firmware.
const MODELS: &[(u16, u16, u32)] = &[
    (0x1013, 0x209, 12),
    (0x1017, 0x20d, 16),
    (0x101b, 0x20f, 20),
    (0x1021, 0x218, 28),
    (0x1023, 0x21e, 40),
    (0xcb20, 0x247, 11),
    (0xcf08, 0x24b, 15),
    (0xd2f0, 0x24d, 27),
    (0xd2f2, 0x257, 31),
    (0xd2f4, 0x25b, 35),
];
/// What PortInfoExtended calls RS(271,257) with retransmission.
const VENDOR_MODE: u16 = 14;

/// A scenario's settings for devices and ports. All other devices and ports are healthy.
#[derive(Default)]
pub(crate) struct Optics {
    pub(crate) devices: HashMap<NodeId, Device>,
    pub(crate) ports: HashMap<PortId, PortOptics>,
}

#[derive(Clone, Default)]
pub(crate) struct Device {
    pub(crate) version: Option<FirmwareVersion>,
    pub(crate) board: Option<String>,
    pub(crate) is_silent: bool,
    pub(crate) lacks_registers: bool,
    pub(crate) chassis: crate::chassis::Chassis,
    pub(crate) refused: HashMap<Page, Status>,
    /// Fixed replies by register page. The key `None` is for GeneralInfo.
    pub(crate) fixed_replies: HashMap<Option<Page>, Vec<u8>>,
}

#[derive(Clone, Default)]
pub(crate) struct PortOptics {
    pub(crate) medium: Option<Medium>,
    pub(crate) serial: Option<String>,
    pub(crate) celsius: Option<f64>,
    /// The power of each lane in dBm. A single value applies to all lanes.
    pub(crate) rx_power: Vec<f64>,
    pub(crate) tx_power: Vec<f64>,
    /// The firmware ignores the request for microwatts.
    pub(crate) whole_dbm: bool,
    pub(crate) last_down: Option<LinkDownInfo>,
    /// The code on the troubleshooting page while the port is down.
    pub(crate) down_code: Option<u16>,
    pub(crate) old_symbol_errors: u64,
    pub(crate) symbol_errors_per_second: f64,
    /// When the counters were last cleared, since the start.
    pub(crate) cleared: Option<Duration>,
}

/// One port of a fabric, at one time since the start.
pub(crate) struct PortView<'a> {
    fabric: &'a Fabric,
    id: PortId,
    optic: PortOptics,
    elapsed: Duration,
}

impl Fabric {
    fn known_model(&self, node: NodeId) -> Option<&(u16, u16, u32)> {
        let device_id = self.nodes[node.index()].info.device_id();
        MODELS.iter().find(|model| model.0 == device_id)
    }

    /// The ID that the chip keeps in its memory, by which mstflint knows it.
    pub(crate) fn chip_id(&self, node: NodeId) -> u16 {
        self.known_model(node).map_or(0x1f5, |model| model.1)
    }

    pub(crate) fn general_info(&self, node: NodeId, elapsed: Duration) -> GeneralInfo {
        let device = self.optics.devices.get(&node);
        let model = self.known_model(node);
        let device_id = self.nodes[node.index()].info.device_id();
        let version = device.and_then(|device| device.version);
        let board = device.and_then(|device| device.board.clone());
        GeneralInfo::default()
            .with_device_id(device_id)
            .with_uptime((self.uptime + elapsed).as_secs() as u32)
            .with_long_version(version.map_or([model.map_or(2, |it| it.2), 40, 1000], |it| it.0))
            .with_psid(board.unwrap_or_else(|| format!("SIM_{device_id:010}")))
            .with_offers_registers(model.is_some() && !device.is_some_and(|it| it.lacks_registers))
    }

    pub(crate) fn view(&self, id: PortId, elapsed: Duration) -> PortView<'_> {
        let optic = self.optics.ports.get(&id).cloned().unwrap_or_default();
        PortView { fabric: self, id, optic, elapsed }
    }
}

impl PortView<'_> {
    pub(crate) fn operation(&self) -> OperationInfo {
        OperationInfo::default().with_mode(self.mode())
    }

    pub(crate) fn link_down(&self) -> LinkDownInfo {
        let uptime = self.fabric.uptime + self.elapsed;
        let mut counts = self.fabric.port(self.id).counters.read(CounterSet::Extended, uptime);
        let has_gone_down =
            counts.any(|(counter, count)| counter == Counter::LinkDowned && count > 0);
        let reason = if !has_gone_down {
            DownReason::Never
        } else if self.is_up() {
            DownReason::Unexplained
        } else if self.fabric.is_disabled(self.id) {
            DownReason::InBand
        } else {
            DownReason::Unplugged
        };
        self.optic.last_down.clone().unwrap_or(LinkDownInfo::default().with_local_reason(reason))
    }

    pub(crate) fn troubleshooting(&self) -> Troubleshooting {
        const CLOSED_BY_COMMAND: u16 = 1;
        const NO_SIGNAL: u16 = 57;
        const UNPLUGGED: u16 = 1024;
        Troubleshooting::default().with_code(match self.far_end() {
            _ if self.is_up() => 0,
            _ if self.fabric.is_disabled(self.id) => CLOSED_BY_COMMAND,
            Some(_) => self.optic.down_code.unwrap_or(NO_SIGNAL),
            None => UNPLUGGED,
        })
    }

    /// Where the port's cable leads, whether or not the link is up.
    fn far_end(&self) -> Option<PortId> {
        self.fabric.topology[self.id].peer().or(self.fabric.idle_cables.get(&self.id).copied())
    }

    pub(crate) fn statistics(&self) -> PhyStatistics {
        let lanes = self.lane_errors();
        let raw = lanes.iter().sum::<f64>();
        let (_, damaged) = self.lost_blocks();
        let old = self.optic.cleared.map_or(self.optic.old_symbol_errors as f64, |_| 0.0);
        let injected = old
            + self.optic.symbol_errors_per_second * self.seconds()
            + self.counted_symbol_errors();
        let effective = injected + if self.mode() == PhyMode::None { raw } else { damaged };
        let symbol = if self.mode().retransmits() { injected } else { effective };
        PhyStatistics::default()
            .with_milliseconds((self.seconds() * 1e3) as u64)
            .with_received_bits(self.bits() as u64)
            .with_lane_errors(lanes.map(|count| count as u64))
            .with_corrected_bits((raw - effective) as u64)
            .with_effective_errors(effective as u64)
            .with_symbol_errors(symbol as u64)
    }

    pub(crate) fn retransmissions(&self) -> Retransmissions {
        if !self.mode().retransmits() {
            return Retransmissions::default();
        }
        let peer = self.fabric.topology[self.id].peer();
        let resent = peer.map_or(0.0, |peer| self.fabric.view(peer, self.elapsed).lost_blocks().0);
        let blocks = self.blocks() as u64;
        let rejected = self.lost_blocks().0 as u64;
        Retransmissions::default()
            .with_received(blocks)
            .with_rejected(rejected)
            .with_uncorrectable(rejected)
            .with_sent(blocks)
            .with_resent(resent as u64)
            .with_retries(resent as u64)
    }

    /// Errors fall on blocks at random, so the bins follow Poisson's distribution.
    pub(crate) fn histogram(&self) -> Histogram {
        let mean = self.lane_errors().iter().sum::<f64>() / self.blocks();
        let mut expected = self.blocks() * (-mean).exp();
        Histogram::default().with_blocks(std::array::from_fn(|symbols| {
            let count = if symbols < self.bins().into() { expected.round() as u64 } else { 0 };
            expected *= mean / (symbols + 1) as f64;
            count
        }))
    }

    pub(crate) fn histogram_bins(&self) -> HistogramBins {
        let symbols =
            std::array::from_fn(|bin| if bin < self.bins().into() { bin as u8 } else { 0 });
        let kind = match self.standard_mode() {
            FecMode::Rs544 => 1,
            FecMode::Rs271 => 2,
            FecMode::Rs528 => 3,
            _ => 0,
        };
        (HistogramBins::default().with_kind(kind).with_count(self.bins()))
            .with_fewest(symbols)
            .with_most(symbols)
    }

    pub(crate) fn module(&self, wants_microwatts: bool) -> ModuleInfo {
        let Some(peer) = self.far_end() else {
            return ModuleInfo::default().with_medium(Medium::Unplugged);
        };
        let usual = if self.is_osfp() { Medium::Transceiver } else { Medium::ActiveCable };
        let medium = self.optic.medium.unwrap_or(usual);
        // A cable has the same serial number at both ends. An OSFP transceiver has one serial
        // number for both of its ports.
        let Fabric { planes, topology, .. } = self.fabric;
        let [own, peer] = [self.id, peer].map(|end| planes.aggregated_port(topology, end));
        let (owner, place) = match medium {
            Medium::Transceiver if self.is_osfp() => (own.node, own.number.div_ceil(2)),
            Medium::Transceiver => (own.node, own.number),
            _ => (own.min(peer).node, own.min(peer).number),
        };
        let serial = || format!("SIM{:05}{place:03}", owner.index());
        let (part, metres) = match medium {
            Medium::Copper => ("SIM-DAC-2M", 2),
            Medium::Transceiver => ("SIM-SR8", 0),
            _ => ("SIM-AOC-10M", 10),
        };
        let identity = (ModuleInfo::default().with_medium(medium))
            .with_connector(if self.is_osfp() { Connector::Osfp } else { Connector::Qsfp28 })
            .with_length(if self.is_osfp() { 0x40 | metres } else { metres })
            .with_vendor_name(format!("{:16}", "Simulated"))
            .with_part_number(format!("{part:16}"))
            .with_serial_number(format!("{:16}", self.optic.serial.clone().unwrap_or_else(serial)));
        if medium == Medium::Copper {
            return identity;
        }
        let power = |dbm: f64| {
            if wants_microwatts && !self.optic.whole_dbm {
                (10_f64.powf(dbm / 10.0) * 1e3).round() as u16
            } else {
                (dbm.round() as i16).cast_unsigned()
            }
        };
        // The lanes that are not this port's are dark, as with no fibre in the module's other port.
        let lanes = |injected: &[f64], healthy: f64| {
            std::array::from_fn(|place| {
                let lane = place.checked_sub(self.first_lane().into()).filter(|&lane| lane < 4);
                power(lane.map_or(-40.0, |lane| match injected {
                    [all] => *all,
                    each => each.get(lane).copied().unwrap_or(healthy - 0.1 * lane as f64),
                }))
            })
        };
        let degrees = |celsius: f64| ((celsius * 256.0) as i16).cast_unsigned();
        let variation = f64::from(self.id.number % 8);
        identity
            .with_monitors(Monitors::TEMPERATURE | Monitors::RX_POWER | Monitors::TX_POWER)
            .with_wavelength(850)
            .with_temperature(degrees(self.optic.celsius.unwrap_or(44.0 + variation)))
            .with_temperature_low(degrees(-10.0))
            .with_temperature_high(degrees(80.0))
            .with_rx_power(lanes(&self.optic.rx_power, 0.4 - 0.2 * variation))
            .with_rx_power_low(power(-10.0))
            .with_rx_power_high(power(5.4))
            .with_tx_power(lanes(&self.optic.tx_power, 1.0))
            .with_tx_power_low(power(-8.0))
            .with_tx_power_high(power(5.4))
    }

    pub(crate) fn lane_map(&self) -> LaneMap {
        let lanes = std::array::from_fn(|n| if n < 4 { self.first_lane() + n as u8 } else { 0 });
        LaneMap::default().with_width(4).with_tx_lanes(lanes)
    }

    /// A device's registers count the same symbol errors as its port counters.
    fn counted_symbol_errors(&self) -> f64 {
        let counters = &self.fabric.port(self.id).counters;
        let total = |elapsed| counters.total(Counter::SymbolError, self.fabric.uptime + elapsed);
        (total(self.elapsed) - self.optic.cleared.map_or(0, total)) as f64
    }

    fn is_up(&self) -> bool {
        self.fabric.topology[self.id].peer().is_some()
    }

    fn is_osfp(&self) -> bool {
        self.fabric.port(self.id).rate().speed >= Speed::Ndr
    }

    fn first_lane(&self) -> u8 {
        if self.is_osfp() && self.id.number.is_multiple_of(2) { 4 } else { 0 }
    }

    fn mode(&self) -> PhyMode {
        let port = self.fabric.port(self.id);
        match port.fec().mode(port.rate().speed, self.elapsed) {
            FecMode::Rs544 => PhyMode::Rs544,
            FecMode::Unknown(VENDOR_MODE) => PhyMode::Rs271Plr,
            other => PhyMode::from_code(other.code()),
        }
    }

    fn standard_mode(&self) -> FecMode {
        self.mode().nearest_standard().unwrap_or(FecMode::Rs544)
    }

    fn bins(&self) -> u8 {
        self.standard_mode().correctable_symbols().map_or(0, |limit| limit + 1)
    }

    fn seconds(&self) -> f64 {
        let since_start = self.fabric.uptime + self.elapsed;
        self.optic.cleared.map_or(since_start, |at| self.elapsed.saturating_sub(at)).as_secs_f64()
    }

    fn width(&self) -> u8 {
        self.fabric.port(self.id).rate().width.lanes().filter(|_| self.is_up()).unwrap_or(0)
    }

    fn lane_bits(&self) -> f64 {
        self.fabric.port(self.id).rate().speed.signalling_rate().unwrap_or(0.0) * self.seconds()
    }

    fn bits(&self) -> f64 {
        self.lane_bits() * f64::from(self.width())
    }

    fn blocks(&self) -> f64 {
        self.standard_mode().block_bits().map_or(0.0, |bits| self.bits() / f64::from(bits))
    }

    fn lane_errors(&self) -> [f64; 8] {
        let fec = self.fabric.port(self.id).fec();
        let is_rs = self.bins() > 0;
        std::array::from_fn(|lane| {
            if lane < self.width().into() {
                (fec.lane_ber(lane, is_rs, self.fabric.fec) * self.lane_bits()).floor()
            } else {
                0.0
            }
        })
    }

    /// The number of blocks that FEC could not correct, and the number of bad bits in them.
    fn lost_blocks(&self) -> (f64, f64) {
        let fec = self.fabric.port(self.id).fec();
        let old = self.optic.cleared.map_or(fec.old_uncorrectable as f64, |_| 0.0);
        let blocks = (old + fec.uncorrectable_per_second * self.seconds()).floor();
        (blocks, blocks * f64::from(self.bins().max(2)))
    }
}
