//! The columns of the link quality table that come from PHY registers.

use std::io::{self, Write};
use std::time::Duration;

use ibscope_fabric::{Baseline, Estimate, PhyQuality, Port, PortId};
use ibscope_wire::vendor::PhyMode;
use serde::Serialize;

use super::Ratio;
use crate::text::or;

pub(super) const HEADINGS: &str = "EFFECTIVE BER\tSYMBOL BER\tRESENT\tOVER\t";
pub(super) const COLUMNS: [&str; 8] = [
    "phy_mode",
    "phy_seconds",
    "effective_ber",
    "effective_ber_below",
    "symbol_ber",
    "symbol_ber_below",
    "retransmitted",
    "retransmitted_below",
];

pub(super) struct Phy<'a> {
    port: &'a Port,
    quality: Option<PhyQuality>,
}

#[derive(Serialize)]
pub(super) struct JsonPhy {
    mode: Option<PhyMode>,
    mode_code: Option<u16>,
    seconds: Option<f64>,
    since_clear: Option<bool>,
    bits: Option<f64>,
    raw_ber: Option<Ratio>,
    effective_ber: Option<Ratio>,
    symbol_ber: Option<Ratio>,
    retransmitted: Option<Ratio>,
    retransmissions: Option<Totals>,
    histogram: Option<Vec<Bin>>,
}

#[derive(Serialize)]
struct Totals {
    received: u64,
    rejected: u64,
    uncorrectable: u64,
    sent: u64,
    resent: u64,
    retries: u64,
    syncs: u64,
}

#[derive(Serialize)]
struct Bin {
    fewest: u8,
    most: u8,
    blocks: u64,
}

impl<'a> Phy<'a> {
    /// `None` if the port's registers were not read.
    pub(super) fn of(port: &'a Port, baseline: &Baseline<'_>, id: PortId) -> Option<Self> {
        (port.phy.is_some() || port.phy_counters.is_read())
            .then(|| Self { port, quality: baseline.phy_quality(id).ok() })
    }

    /// The symbol BER, if any symbol error was counted.
    pub(super) fn lost(&self) -> Option<f64> {
        self.quality.as_ref()?.symbol.value()
    }

    /// The effective and symbol rates, and the share of blocks that were sent again.
    fn rates(&self) -> [Option<Estimate>; 3] {
        let rates = |it: &PhyQuality| [it.effective, Some(it.symbol), it.retransmitted];
        self.quality.as_ref().map(rates).unwrap_or_default()
    }

    fn bins(&self) -> Option<Vec<Bin>> {
        let phy = self.port.phy.as_ref()?;
        let bins = phy.histogram.as_ref()?.by(phy.histogram_bins.as_ref()?);
        Some(
            bins.map(|(bad, blocks)| Bin { fewest: *bad.start(), most: *bad.end(), blocks })
                .collect(),
        )
    }

    /// The cells under [`HEADINGS`].
    pub(super) fn cells(phy: Option<&Self>) -> String {
        let rates = phy.map(Self::rates).unwrap_or_default().map(|rate| or(rate, "-"));
        let span = phy.and_then(|phy| phy.quality.as_ref()).map(|quality| {
            let seconds = quality.elapsed.as_secs_f64().round() as u64;
            let unit =
                [86_400, 3600, 60].into_iter().find(|&unit| seconds >= 2 * unit).unwrap_or(1);
            match seconds / unit {
                days if unit == 86_400 => format!("{days}d"),
                whole => humantime::format_duration(Duration::from_secs(whole * unit)).to_string(),
            }
        });
        format!("{}\t{}\t", rates.join("\t"), or(span, "-"))
    }

    /// The cells under [`COLUMNS`].
    pub(super) fn csv(phy: Option<&Self>) -> impl Iterator<Item = String> + use<> {
        let seconds = phy.and_then(|phy| Some(phy.quality.as_ref()?.elapsed.as_secs_f64()));
        let rates = phy.map(Self::rates).unwrap_or_default().into_iter();
        let rates = rates
            .flat_map(|rate| [rate.and_then(Estimate::value), rate.and_then(Estimate::bound)])
            .map(|rate| or(rate.map(|rate| format!("{rate:e}")), ""));
        [or(phy.and_then(|phy| phy.port.phy_mode()), ""), or(seconds, "")].into_iter().chain(rates)
    }

    /// The histogram, down to its last bin that has any block.
    pub(super) fn write_histogram(&self, out: &mut dyn Write) -> io::Result<()> {
        let bins = self.bins().unwrap_or_default();
        let Some(last) = bins.iter().rposition(|bin| bin.blocks > 0) else { return Ok(()) };
        let limit = bins.last().map_or(0, |bin| bin.most);
        writeln!(
            out,
            "  blocks since the counters were cleared, by bad symbols (of up to {limit}):"
        )?;
        bins[..=last].iter().try_for_each(|Bin { fewest, most, blocks }| {
            if fewest == most {
                writeln!(out, "    {most}\t{blocks}")
            } else {
                writeln!(out, "    {fewest}-{most}\t{blocks}")
            }
        })
    }

    pub(super) fn json(&self) -> JsonPhy {
        let (quality, mode) = (self.quality.as_ref(), self.port.phy_mode());
        let [effective_ber, symbol_ber, retransmitted] = self.rates().map(|it| it.map(Ratio::from));
        let totals = self.port.phy_counters.current().and_then(|all| all.retransmissions());
        let totals = totals.as_ref();
        JsonPhy {
            mode,
            mode_code: mode.map(PhyMode::code),
            seconds: quality.map(|quality| quality.elapsed.as_secs_f64()),
            since_clear: quality.map(|quality| quality.is_since_clear),
            bits: quality.map(|quality| quality.raw.trials),
            raw_ber: quality.map(|quality| quality.raw.into()),
            effective_ber,
            symbol_ber,
            retransmitted,
            retransmissions: totals.map(|totals| Totals {
                received: totals.received(),
                rejected: totals.rejected(),
                uncorrectable: totals.uncorrectable(),
                sent: totals.sent(),
                resent: totals.resent(),
                retries: totals.retries(),
                syncs: totals.syncs(),
            }),
            histogram: self.bins(),
        }
    }
}
