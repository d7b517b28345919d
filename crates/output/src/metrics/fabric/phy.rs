//! The metrics from the PHY registers: counters, modules and firmware.

use std::io::{self, Write};

use ibscope_fabric::{Baseline, Estimate, PhyQuality, Port, Power};
use ibscope_wire::vendor::{ModuleInfo, PhyStatistics, Retransmissions};

use super::series::{Ports, Series};
use crate::metrics::family;
use crate::text::or;

/// A metric's name, its help, and where its value comes from.
type Metric<T, V> = (&'static str, &'static str, fn(&T) -> V);

const STATISTICS: [Metric<PhyStatistics, u64>; 3] = [
    ("received_bytes", "What the physical layer received, coding included.", |all| {
        all.received_bits() / 8
    }),
    (
        "effective_errors",
        "The bad bits that FEC did not put right.",
        PhyStatistics::effective_errors,
    ),
    (
        "symbol_errors",
        "The bad bits that neither FEC nor retransmission put right.",
        PhyStatistics::symbol_errors,
    ),
];
const RETRANSMISSIONS: [Metric<Retransmissions, u64>; 4] = [
    ("received", "The blocks received on a link that retransmits.", Retransmissions::received),
    ("rejected", "The received blocks that had to be sent again.", Retransmissions::rejected),
    ("sent", "The blocks sent on a link that retransmits.", Retransmissions::sent),
    ("resent", "The blocks that this port sent again.", Retransmissions::resent),
];
const RATIOS: [Metric<PhyQuality, Option<Estimate>>; 2] = [
    ("effective", "The bit errors after FEC, for each bit received in the window.", |all| {
        all.effective
    }),
    (
        "symbol",
        "The bit errors after FEC and retransmission, for each bit received in the window.",
        |all| Some(all.symbol),
    ),
];
const TEMPERATURES: [Metric<ModuleInfo, Option<f64>>; 2] = [
    ("temperature", "The module's temperature.", ModuleInfo::celsius),
    (
        "temperature_alarm",
        "The temperature above which the module raises an alarm.",
        ModuleInfo::hot_alarm,
    ),
];
const POWERS: [Metric<Port, Option<Power>>; 2] = [
    ("rx", "The light that a lane receives.", Port::rx_power),
    ("tx", "The light that a lane sends.", Port::tx_power),
];

/// The ports of the devices that answer vendor MADs.
fn with_registers(ports: Ports<'_>) -> impl Iterator<Item = Series<'_>> {
    ports.iter().filter(|series| series.node.firmware.is_some())
}

pub(super) fn counters(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let read = || {
        with_registers(ports)
            .filter_map(|series| Some((series, series.port.phy_counters.current()?)))
    };
    for (name, help, value) in STATISTICS {
        let samples = read().map(|(series, all)| (series, value(&all.statistics())));
        family(out, &format!("ibscope_port_phy_{name}_total"), help, samples)?;
    }
    let lanes = read().flat_map(|(series, all)| series.lanes(all.statistics().lane_errors()));
    family(
        out,
        "ibscope_port_phy_lane_errors_total",
        "A lane's bad bits before any correction.",
        lanes,
    )?;
    RETRANSMISSIONS.into_iter().try_for_each(|(name, help, value)| {
        let samples =
            read().filter_map(|(series, all)| Some((series, value(&all.retransmissions()?))));
        family(out, &format!("ibscope_port_phy_{name}_blocks_total"), help, samples)
    })
}

pub(super) fn ratios(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let baseline = Baseline::new(ports.snapshot, None);
    RATIOS.into_iter().try_for_each(|(name, help, estimate)| {
        let samples = with_registers(ports).filter_map(|series| {
            let ratio = estimate(&baseline.phy_quality(series.id).ok()?)?.value().unwrap_or(0.0);
            Some((series, format!("{ratio:.3e}")))
        });
        family(out, &format!("ibscope_port_{name}_bit_error_ratio"), help, samples)
    })
}

pub(super) fn modules(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let modules =
        || with_registers(ports).filter_map(|series| Some((series, series.port.module()?)));
    let identities = modules().map(|(labels, module)| {
        let labels = (labels.and("medium", module.medium()))
            .and("vendor", or(module.vendor(), ""))
            .and("part_number", or(module.part(), ""))
            .and("serial", or(module.serial(), ""));
        (labels, 1)
    });
    family(out, "ibscope_port_module_info", "The cable or transceiver in the port.", identities)?;
    for (name, help, celsius) in TEMPERATURES {
        let samples = modules().filter_map(|(labels, module)| Some((labels, celsius(module)?)));
        family(out, &format!("ibscope_port_module_{name}_celsius"), help, samples)?;
    }
    POWERS.into_iter().try_for_each(|(name, help, power)| {
        let powers =
            || with_registers(ports).filter_map(|series| Some((series, power(series.port)?)));
        let lanes = powers().flat_map(|(labels, power)| {
            let lanes = power.lanes.into_iter().enumerate();
            lanes.map(move |(lane, dbm)| (labels.and("lane", lane), format!("{dbm:.2}")))
        });
        family(out, &format!("ibscope_port_module_{name}_power_dbm"), help, lanes)?;
        let alarms = powers().map(|(labels, power)| (labels, format!("{:.2}", power.low_alarm)));
        let help = "The power below which the module raises an alarm.";
        family(out, &format!("ibscope_port_module_{name}_power_alarm_dbm"), help, alarms)
    })
}

pub(super) fn firmware(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let samples = ports.by_guid().filter_map(|(first, _)| {
        let info = first.node.firmware.as_ref()?;
        let labels = first.guid_label().and("version", or(info.version(), ""));
        Some((labels.and("board", or(info.board(), "")), 1))
    });
    family(out, "ibscope_firmware_info", "The device's firmware version and board ID.", samples)
}
