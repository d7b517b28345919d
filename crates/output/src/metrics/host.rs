//! This host's ports, under the names and labels of Prometheus's node_exporter.

use std::collections::BTreeSet;
use std::io::{self, Write};

use ibscope_fabric::local::{HostReadings, LocalCounters, LocalPort};
use ibscope_wire::{Counter, Unit};

use super::{Collector, Labels, counter_help, family};

/// The files in `counters` that node_exporter knows, and its names for them.
const STANDARD: [(&str, &str); 22] = [
    ("excessive_buffer_overrun_errors", "excessive_buffer_overrun_errors"),
    ("link_downed", "link_downed"),
    ("link_error_recovery", "link_error_recovery"),
    ("local_link_integrity_errors", "local_link_integrity_errors"),
    ("multicast_rcv_packets", "multicast_packets_received"),
    ("multicast_xmit_packets", "multicast_packets_transmitted"),
    ("port_rcv_constraint_errors", "port_constraint_errors_received"),
    ("port_rcv_data", "port_data_received_bytes"),
    ("port_rcv_discards", "port_discards_received"),
    ("port_rcv_errors", "port_errors_received"),
    ("port_rcv_packets", "port_packets_received"),
    ("port_rcv_remote_physical_errors", "port_receive_remote_physical_errors"),
    ("port_rcv_switch_relay_errors", "port_receive_switch_relay_errors"),
    ("port_xmit_constraint_errors", "port_constraint_errors_transmitted"),
    ("port_xmit_data", "port_data_transmitted_bytes"),
    ("port_xmit_discards", "port_discards_transmitted"),
    ("port_xmit_packets", "port_packets_transmitted"),
    ("port_xmit_wait", "port_transmit_wait"),
    ("symbol_error", "symbol_error"),
    ("unicast_rcv_packets", "unicast_packets_received"),
    ("unicast_xmit_packets", "unicast_packets_transmitted"),
    ("VL15_dropped", "vl15_dropped"),
];

/// The files in `hw_counters` that node_exporter knows, and its names for them.
const HARDWARE: [(&str, &str); 29] = [
    ("duplicate_request", "duplicate_requests_packets"),
    ("implied_nak_seq_err", "implied_nak_seq_errors"),
    ("local_ack_timeout_err", "local_ack_timeout_errors"),
    ("np_cnp_sent", "np_cnp_packets_sent"),
    ("np_ecn_marked_roce_packets", "np_ecn_marked_roce_packets_received"),
    ("out_of_buffer", "out_of_buffer_drops"),
    ("out_of_sequence", "out_of_sequence_packets_received"),
    ("packet_seq_err", "packet_sequence_errors"),
    ("req_cqe_error", "req_cqes_errors"),
    ("req_cqe_flush_error", "req_cqes_flush_errors"),
    ("req_remote_access_errors", "req_remote_access_errors"),
    ("req_remote_invalid_request", "req_remote_invalid_request_errors"),
    ("resp_cqe_error", "resp_cqes_errors"),
    ("resp_cqe_flush_error", "resp_cqes_flush_errors"),
    ("resp_local_length_error", "resp_local_length_errors"),
    ("resp_remote_access_errors", "resp_remote_access_errors"),
    ("rnr_nak_retry_err", "rnr_nak_retry_packets_received"),
    ("roce_adp_retrans", "roce_adp_retransmits"),
    ("roce_adp_retrans_to", "roce_adp_retransmits_timeout"),
    ("roce_slow_restart", "roce_slow_restart_used"),
    ("roce_slow_restart_cnps", "roce_slow_restart_cnps"),
    ("roce_slow_restart_trans", "roce_slow_restart"),
    ("rp_cnp_handled", "rp_cnp_packets_handled"),
    ("rp_cnp_ignored", "rp_cnp_ignored_packets_received"),
    ("rx_atomic_requests", "rx_atomic_requests"),
    ("rx_dct_connect", "rx_dct_connect_requests"),
    ("rx_icrc_encapsulated", "rx_icrc_encapsulated_errors"),
    ("rx_read_requests", "rx_read_requests"),
    ("rx_write_requests", "rx_write_requests"),
];

/// A port with its labels and its counters.
type Labelled<'a> = (Labels, &'a LocalPort, &'a LocalCounters);

/// Writes the state and the counters of each port.
pub fn write(out: &mut dyn Write, host: &HostReadings) -> io::Result<()> {
    Collector::HOST.iter().try_for_each(|&collector| write_collector(out, host, collector))
}

/// Writes the ports' metrics that belong to `collector`.
pub fn write_collector(
    out: &mut dyn Write,
    host: &HostReadings,
    collector: Collector,
) -> io::Result<()> {
    let labelled: Vec<_> = (host.ports.iter().zip(&host.counters))
        .map(|(port, counters)| {
            (Labels::of("device", &port.device).and("port", port.number), port, counters)
        })
        .collect();
    match collector {
        Collector::Infiniband => infiniband(out, host, &labelled),
        Collector::Driver => driver(out, host, &labelled),
        _ => Ok(()),
    }
}

fn infiniband(
    out: &mut dyn Write,
    host: &HostReadings,
    labelled: &[Labelled<'_>],
) -> io::Result<()> {
    let mut each =
        |name: &str, help: &str, value: &dyn Fn(&LocalPort, &LocalCounters) -> Option<u128>| {
            let samples = labelled
                .iter()
                .filter_map(|(labels, port, counters)| Some((labels, value(port, counters)?)));
            family(out, &format!("node_infiniband_{name}"), help, samples)
        };
    each("state_id", super::STATE_HELP, &|port, _| Some(port.state?.code().into()))?;
    each("physical_state_id", super::PHYSICAL_STATE_HELP, &|port, _| {
        Some(port.physical_state?.code().into())
    })?;
    each("rate_bytes_per_second", "The nominal rate.", &|port, _| {
        Some((port.rate?.gbps() * 1.25e8) as u128)
    })?;
    for (file, name) in STANDARD {
        let name = format!("{name}_total");
        match file.parse::<Counter>() {
            Ok(counter) => each(&name, &counter_help(counter), &|_, counters| {
                let scale = if counter.unit() == Unit::Words { 4 } else { 1 };
                Some(u128::from(counters.get(counter)?.value) * scale)
            }),
            Err(_) => each(&name, &format!("The port's {file}."), &|_, counters| {
                counters.others.get(file)?.map(u128::from)
            }),
        }?;
    }
    for (file, name) in HARDWARE {
        each(&format!("{name}_total"), &format!("The driver's {file}."), &|_, counters| {
            counters.hardware.get(file)?.map(u128::from)
        })?;
    }

    let devices = host.ports.iter().map(|LocalPort { device, adapter, .. }| {
        let facts = [
            ("board_id", &adapter.board),
            ("firmware_version", &adapter.firmware),
            ("hca_type", &adapter.model),
        ];
        facts.into_iter().fold(Labels::of("device", device), |labels, (name, fact)| {
            labels.and(name, fact.as_deref().unwrap_or_default())
        })
    });
    let devices = devices.collect::<BTreeSet<_>>().into_iter().map(|labels| (labels, 1));
    family(out, "node_infiniband_info", "The device's board, firmware and chip.", devices)
}

fn driver(out: &mut dyn Write, host: &HostReadings, labelled: &[Labelled<'_>]) -> io::Result<()> {
    let rest = labelled.iter().flat_map(|(labels, _, counters)| {
        let unnamed = counters
            .hardware
            .iter()
            .filter(|(file, _)| HARDWARE.iter().all(|(known, _)| known != file));
        unnamed.filter_map(|(file, value)| Some((labels.and("counter", file), (*value)?)))
    });
    let help = "The driver's other counters, some of which are gauges.";
    family(out, "ibscope_local_driver_value", help, rest)?;

    let of_interfaces = labelled.iter().flat_map(|(labels, _, counters)| {
        counters
            .net
            .iter()
            .filter_map(|(name, value)| Some((labels.and("counter", name), (*value)?)))
    });
    let help = "The link counters of an Ethernet port's interface, under ethtool's names.";
    family(out, "ibscope_local_net_value", help, of_interfaces)?;
    let links = labelled.iter().filter_map(|(labels, port, _)| {
        let link = host.system.as_ref()?.pci.slowest_link(port.pci.as_ref()?)?;
        Some((labels, (link.gbps() * 1.25e8) as u64))
    });
    let help = "The bandwidth of the slowest PCIe link between the port and the CPU.";
    family(out, "ibscope_local_pcie_bytes_per_second", help, links)
}
