//! A fabric's ports. What treydock/infiniband_exporter also has keeps its names and labels, under
//! `infiniband_`; the rest is under `ibscope_`.

mod phy;
mod series;
mod switches;
mod window;

use std::borrow::Cow;
use std::io::{self, Write};

use ibscope_fabric::{Node, PortId, ReadError, Snapshot};
use ibscope_wire::smp::NodeKind;
use ibscope_wire::{Counter, Rate, Unit};
pub use series::PortIndex;
use series::{Ports, Series, guid};

use super::{Collector, Labels, family};
use crate::text::or;

/// The switches' ports and the others, each with its word in the names of metrics.
type Kinds<'a> = [(&'static str, Ports<'a>); 2];

/// The chips of a Q3400 all have the name of the switch.
fn name(node: &Node) -> Cow<'_, str> {
    let own = node.alias.as_deref().or(node.description.as_deref()).unwrap_or_default().trim();
    node.chip().map_or(own.into(), |_| node.name().into())
}

fn lid(snapshot: &Snapshot, port: PortId) -> u16 {
    snapshot.lid(port).map_or(0, |lid| lid.0)
}

/// Writes the metrics of every port in `snapshot`.
pub fn write(out: &mut dyn Write, snapshot: &Snapshot) -> io::Result<()> {
    let index = PortIndex::of(snapshot);
    Collector::FABRIC.iter().try_for_each(|&it| write_collector(out, snapshot, &index, it))
}

/// Writes the metrics of `snapshot` that belong to `collector`. `index` must be that snapshot's.
pub fn write_collector(
    out: &mut dyn Write,
    snapshot: &Snapshot,
    index: &PortIndex,
    collector: Collector,
) -> io::Result<()> {
    let ports = index.all(snapshot);
    let kinds @ [(_, switch_ports), _] = index.kinds(snapshot);
    match collector {
        Collector::Findings => family(
            out,
            "ibscope_scope_info",
            "The part of the fabric that is read. It is absent if the whole fabric is read.",
            snapshot.scope.description().map(|words| (Labels::of("scope", words), 1)),
        ),
        Collector::Names => {
            names(out, kinds)?;
            peers(out, kinds)
        }
        Collector::Traffic => {
            counters(out, kinds, |counter| counter.unit() == Unit::Words)?;
            rates(out, kinds, "rate", "The link's rate for packets.", Rate::data_rate)
        }
        Collector::Congestion => window::congestion(out, ports),
        Collector::Errors => window::errors(out, ports),
        Collector::Ber => {
            window::raw_ber(out, ports)?;
            phy::ratios(out, ports)
        }
        Collector::Switches => switches::write(out, switch_ports),
        Collector::Counters => {
            counters(out, kinds, |counter| counter.unit() != Unit::Words)?;
            saturation(out, ports)?;
            failures(out, kinds)
        }
        Collector::Ports => {
            lids(out, kinds)?;
            states(out, ports)?;
            let raw =
                |rate: Rate| Some(f64::from(rate.width.lanes()?) * rate.speed.signalling_rate()?);
            rates(out, kinds, "raw_rate", "The link's rate on the wire, coding included.", raw)?;
            phy::firmware(out, ports)
        }
        Collector::Fec => {
            fec(out, ports)?;
            phy::counters(out, ports)
        }
        Collector::Modules => phy::modules(out, ports),
        Collector::Infiniband | Collector::Driver => Ok(()),
    }
}

fn counters(
    out: &mut dyn Write,
    kinds: Kinds<'_>,
    is_wanted: fn(Counter) -> bool,
) -> io::Result<()> {
    for (kind, ports) in kinds {
        for counter in Counter::ALL.iter().copied().filter(|&counter| is_wanted(counter)) {
            let scale = if counter.unit() == Unit::Words { 4 } else { 1 };
            let samples = ports.iter().filter_map(|series| {
                let reading = series.port.counters.current()?.get(counter)?;
                Some((series, u128::from(reading.value) * scale))
            });
            let name = format!("infiniband_{kind}_port_{}_total", counter.metric_name());
            family(out, &name, &super::counter_help(counter), samples)?;
        }
    }
    Ok(())
}

fn names(out: &mut dyn Write, kinds: Kinds<'_>) -> io::Result<()> {
    let nodes = kinds.into_iter().flat_map(|(kind, ports)| {
        ports.by_guid().map(move |(first, _)| {
            let labels = (first.guid_label().and("kind", kind))
                .and("name", first.node.name())
                .and("host", or(first.node.host(), ""))
                .and("node_guid", first.node.guid);
            (labels, 1)
        })
    });
    family(out, "ibscope_node_info", "The node's name as findings print it, and its host.", nodes)
}

fn lids(out: &mut dyn Write, kinds: Kinds<'_>) -> io::Result<()> {
    kinds.into_iter().try_for_each(|(kind, ports)| {
        let nodes = ports.by_guid().map(|(first, _)| {
            let labels = first.guid_label().and(kind, name(first.node));
            (labels.and("lid", lid(ports.snapshot, first.id)), 1)
        });
        family(out, &format!("infiniband_{kind}_info"), "The node's name and LID.", nodes)
    })
}

fn peers(out: &mut dyn Write, kinds: Kinds<'_>) -> io::Result<()> {
    kinds.into_iter().try_for_each(|(kind, ports)| {
        let snapshot = ports.snapshot;
        let links = ports.iter().filter_map(|series| {
            let peer = series.port.peer()?;
            let peer_kind = match snapshot[peer.node].kind {
                NodeKind::Switch => "SW",
                NodeKind::Router => "RT",
                _ => "CA",
            };
            let labels = (series.and(kind, name(series.node)))
                .and("uplink", name(&snapshot[peer.node]))
                .and("uplink_guid", guid(snapshot, peer))
                .and("uplink_lid", lid(snapshot, peer))
                .and("uplink_port", peer.number)
                .and("uplink_type", peer_kind);
            Some((labels, 1))
        });
        family(out, &format!("infiniband_{kind}_uplink_info"), "The other end of the link.", links)
    })
}

fn rates(
    out: &mut dyn Write,
    [(_, switches), (_, adapters)]: Kinds<'_>,
    form: &str,
    help: &str,
    bits: fn(Rate) -> Option<f64>,
) -> io::Result<()> {
    let bytes = |series: Series<'_>| Some((bits(series.rate()?)? / 8.0).round() as u64);
    let samples = switches.iter().filter_map(|series| Some((series, bytes(series)?)));
    family(out, &format!("infiniband_switch_port_{form}_bytes_per_second"), help, samples)?;
    let samples = adapters.by_guid().filter_map(|(first, planes)| {
        Some((first.guid_label(), planes.iter().map(bytes).sum::<Option<u64>>()?))
    });
    family(out, &format!("infiniband_hca_{form}_bytes_per_second"), help, samples)
}

fn failures(out: &mut dyn Write, kinds: Kinds<'_>) -> io::Result<()> {
    for (failure, how, is_silence) in [
        ("error", "for another reason than silence", false),
        ("timeout", "for want of an answer", true),
    ] {
        let has_failed = |ports: Ports<'_>| {
            let mut errors = ports.iter().filter_map(|series| series.port.counters.error());
            errors.any(|why| (why == ReadError::Silent) == is_silence)
        };
        for (kind, ports) in kinds {
            let samples = ports.by_guid().map(|(first, ports)| {
                (first.guid_label().and("collector", kind), u8::from(has_failed(ports)))
            });
            let help = format!("1 if the last sweep missed some of its counters {how}.");
            family(out, &format!("infiniband_{kind}_collect_{failure}"), &help, samples)?;
        }
        let totals = kinds.map(|(kind, ports)| {
            let failed = ports.by_guid().filter(|&(_, ports)| has_failed(ports));
            (Labels::of("collector", kind), failed.count())
        });
        let help = format!("The nodes of which the last sweep missed some counters {how}.");
        family(out, &format!("infiniband_exporter_collect_{failure}s"), &help, totals)?;
    }
    Ok(())
}

fn states(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let infos = || ports.iter().filter_map(|series| Some((series, series.port.info.as_ref()?)));
    family(
        out,
        "ibscope_port_state_id",
        super::STATE_HELP,
        infos().map(|(series, info)| (series, info.state().code())),
    )?;
    family(
        out,
        "ibscope_port_physical_state_id",
        super::PHYSICAL_STATE_HELP,
        infos().map(|(series, info)| (series, info.physical_state().code())),
    )?;
    let links = ports.iter().filter_map(|series| {
        let Rate { width, speed } = series.rate()?;
        let labels = series.and("width", width).and("speed", speed);
        Some((labels.and("fec", or(series.port.fec_mode_name(), "")), 1))
    });
    family(out, "ibscope_port_link_info", "The link's width, speed and FEC mode.", links)
}

fn saturation(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let saturated = ports.iter().flat_map(|series| {
        Counter::ALL.iter().filter_map(move |&counter| {
            let is_saturated = series.port.counters.current()?.get(counter)?.saturated;
            is_saturated.then(|| (series.and("counter", counter.metric_name()), 1))
        })
    });
    let help = "Present for each counter that has stopped at its ceiling.";
    family(out, "ibscope_port_counter_saturated", help, saturated)
}

fn fec(out: &mut dyn Write, ports: Ports<'_>) -> io::Result<()> {
    let samples = || ports.iter().filter_map(|series| Some((series, series.port.fec.current()?)));
    family(
        out,
        "ibscope_port_fec_lane_errors_total",
        "A lane's corrected symbols (Reed-Solomon), corrected blocks (Fire code) or detected errors (no FEC).",
        samples().flat_map(|(series, sample)| series.lanes(sample.lane_counts())),
    )?;
    family(
        out,
        "ibscope_port_fec_uncorrectable_blocks_total",
        "The blocks that error correction gave up on.",
        samples().filter_map(|(series, sample)| Some((series, sample.uncorrectable_blocks()?))),
    )
}
