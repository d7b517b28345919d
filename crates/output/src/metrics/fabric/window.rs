//! What happened at each port in the window. These few series can stand in for many counters.

use std::io::{self, Write};

use ibscope_fabric::{Baseline, ChangeKind};
use ibscope_wire::{Counter, CounterKind};

use super::series::Ports;
use crate::metrics::family;

pub(super) fn congestion(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let baseline = Baseline::new(ports.snapshot, None);
    let shares = ports.iter().filter_map(|series| {
        let (share, is_exact) = baseline.wait_share(series.id)?;
        // A counter that was full all along says nothing.
        (is_exact || share > 0.0).then_some((series, share as f32))
    });
    let help = "The share of the window in which the port had data to send and could not.";
    family(out, "ibscope_port_transmit_wait_ratio", help, shares)
}

pub(super) fn errors(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let baseline = &Baseline::new(ports.snapshot, None);
    let samples = ports.iter().flat_map(|series| {
        let counters = Counter::ALL.iter().filter_map(move |&counter| {
            let kind = match counter.kind() {
                CounterKind::Physical => "cable",
                CounterKind::LinkDown => "link_down",
                CounterKind::Dropped => "drop",
                _ => return None,
            };
            let change = baseline.recent_change(series.id, counter)?;
            let is_unknown = change.kind == ChangeKind::Saturated && change.amount == 0;
            let count = if is_unknown { f64::NAN } else { change.amount as f64 };
            Some((counter.metric_name(), kind, count))
        });
        let blocks = baseline.uncorrectable_blocks(series.id).next();
        let blocks = blocks.map(|(count, _)| ("fec_uncorrectable_blocks", "cable", count as f64));
        (counters.chain(blocks).filter(|&(.., count)| count != 0.0))
            .map(move |(name, kind, count)| (series.and("counter", name).and("kind", kind), count))
    });
    let help = "By how much an error counter rose in the window. It is absent if that is zero, and NaN if the counter is full.";
    family(out, "ibscope_port_recent_errors", help, samples)
}

pub(super) fn raw_ber(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let baseline = Baseline::new(ports.snapshot, None);
    let ratios = ports.iter().filter_map(|series| {
        let ratio = baseline.quality(series.id).ok()?.raw_ber.ok()?.value().unwrap_or(0.0);
        Some((series, format!("{ratio:.3e}")))
    });
    let help = "The bit errors before correction, for each bit received in the window.";
    family(out, "ibscope_port_raw_bit_error_ratio", help, ratios)
}
