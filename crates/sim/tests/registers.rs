//! Reading the vendor's registers: what is sent, to whom, and what a refusal costs.
#![cfg(test)]

mod common;

use std::collections::BTreeMap;
use std::time::Duration;

use common::{Log, port, recording_engine, tree};
use ibscope_fabric::survey::{self, PhyReader};
use ibscope_fabric::{Address, Baseline, Engine, Limits, NodeId, ReadError, Scope, Snapshot};
use ibscope_sim::{Fabric, FatTree, Simulator};
use ibscope_wire::vendor::{Page, PhyMode, UNSUPPORTED_REGISTER};

fn read(engine: &mut Engine) -> Snapshot {
    let mut snapshot = engine.run(survey::discover_with_counters).unwrap();
    let scope = Scope::everything();
    engine.run(async |client| PhyReader::default().read(client, &mut snapshot, &scope).await);
    snapshot
}

/// How often each page was requested. The key `None` is for GeneralInfo.
fn asked(log: &Log) -> BTreeMap<Option<Page>, usize> {
    let mut counts = BTreeMap::new();
    for (_, mad) in log.borrow().iter().filter(|(_, mad)| mad[1] == 0x0a) {
        let id = u32::from_be_bytes(mad[20..24].try_into().unwrap());
        *counts.entry(Page::of(id, &mad[36..])).or_default() += 1;
    }
    counts
}

fn fault(kind: &str, keys: &str) -> String {
    format!("[[fault]]\nkind = '{kind}'\n{}\n", keys.replace("; ", "\n"))
}

fn modules(snapshot: &Snapshot) -> usize {
    snapshot.ports().filter(|(_, port)| port.module().is_some()).count()
}

#[test]
fn one_read_gives_the_rates_of_a_vendor_mode_and_changes_nothing() {
    let keys =
        "at = 'node05'; mode = 14; ber = [1e-7, 1e-7, 1e-5, 1e-7]; uncorrectable_per_second = 1";
    let (mut engine, log) = tree(&fault("fec", keys));
    read(&mut engine);
    let snapshot = read(&mut engine);
    let quality = Baseline::new(&snapshot, None).phy_quality(port(&snapshot, "node05")).unwrap();
    assert_eq!((quality.mode, quality.elapsed.as_secs()), (Some(PhyMode::Rs271Plr), 3600));
    let shown = [quality.raw, quality.lanes[2], quality.effective.unwrap(), quality.symbol];
    assert_eq!(shown.map(|rate| rate.to_string()), ["2.6e-6", "1.0e-5", "3.8e-11", "< 3.9e-15"]);
    assert_eq!(quality.retransmitted.unwrap().events, 3600);
    assert_eq!(asked(&log)[&Some(Page::Retransmissions)], 4);
    assert!(log.borrow().iter().all(|(_, mad)| mad[3] == 1));
}

/// This is why the reader must never set the `clr` bit. The simulator follows the device's
/// documented behaviour.
#[test]
fn a_get_with_clr_would_clear_the_counters() {
    let (mut engine, _) = tree("");
    let snapshot = read(&mut engine);
    let end = port(&snapshot, "node05");
    let mut mad = Page::Statistics.request(1);
    mad[40] = 0x80;
    let to = Address::gsi(snapshot.lid(end).unwrap());
    engine.run(async |client| client.exchange(to, mad).await).unwrap();
    let after = read(&mut engine);
    assert!(after[end].phy_counters.current().unwrap().statistics().milliseconds() < 1000);
}

/// Each query takes a round trip of 10 ms, and the device would serve any number at once.
#[test]
fn a_device_gets_one_query_at_a_time_even_with_its_ports_as_two_nodes() {
    let mut topology = FatTree::new(4, 2).unwrap().build();
    let cards: Vec<_> =
        topology.nodes().filter(|(_, node)| !node.is_switch()).map(|(id, _)| id).collect();
    for &node in &cards {
        topology[node].system_guid = topology[cards[0]].system_guid;
    }
    let scenario = "topology = 'x'\nnetwork = { delay = '10ms', service = '0s' }";
    let (mut engine, log) =
        recording_engine(Fabric::from_scenario(scenario, |_| Ok(topology)).unwrap());
    let mut snapshot = engine.run(survey::discover).unwrap();
    let ports: Vec<_> = snapshot.ports().map(|(id, _)| id).collect();
    let switch = port(&snapshot, "leaf00-01").node;
    for is_switch in [true, false] {
        let is_chosen =
            |node: NodeId| if is_switch { node == switch } else { !snapshot[node].is_switch() };
        let scope = Scope::of(ports.iter().copied().filter(|port| is_chosen(port.node)));
        log.borrow_mut().clear();
        let took = engine.run(async |client| {
            let began = client.now();
            PhyReader::default().read(client, &mut snapshot, &scope).await;
            client.now() - began
        });
        let queries = log.borrow().len() as u32;
        assert!(
            queries > 16 && took >= Duration::from_millis(10) * queries,
            "{queries} in {took:?}"
        );
    }
}

#[test]
fn a_refusal_costs_one_value_and_is_not_repeated_for_the_device() {
    for (status, most) in [(0x14, 52), (0x1c, 32 + 20 * 3)] {
        let (mut engine, log) =
            tree(&fault("firmware", &format!("refuses = ['statistics']; status = {status}")));
        let snapshot = read(&mut engine);
        assert!((2..=most).contains(&asked(&log)[&Some(Page::Statistics)]), "{:?}", asked(&log));
        assert_eq!(modules(&snapshot), 2 * snapshot.links().count());
        for (_, port) in snapshot.ports().filter(|(_, port)| port.is_cabled()) {
            let unread: Vec<_> = port.unread_pages().into_keys().collect();
            assert_eq!((unread, port.phy_counters.current()), (vec![Page::Statistics], None));
        }
    }
}

#[test]
fn old_firmware_or_a_silent_device_does_not_stop_reads_of_other_devices() {
    let old = fault("firmware", "at = 'node01'; version = '20.1.1'; refuses = ['module']");
    let (mut engine, _) = tree(&(old + &fault("firmware", "at = 'node02'; silent = true")));
    let snapshot = read(&mut engine);
    assert_eq!(modules(&snapshot), 2 * snapshot.links().count() - 2);
    let unread = &snapshot[port(&snapshot, "node01")].phy.as_ref().unwrap().unread;
    assert_eq!(unread[&Page::Module], ReadError::Refused(UNSUPPORTED_REGISTER));
    assert_eq!(snapshot[port(&snapshot, "node02").node].firmware_unread, Some(ReadError::Silent));
}

#[test]
fn only_devices_that_offer_registers_are_asked_for_them() {
    // Two models, eight devices of each, two tries.
    for (keys, infos) in [("silent = true", 2 * 8 * 2), ("no_registers = true", 52)] {
        let (mut engine, log) = tree(&fault("firmware", keys));
        assert!(read(&mut engine).ports().all(|(_, port)| port.phy.is_none()));
        assert_eq!(asked(&log), BTreeMap::from([(None, infos)]));
    }
    let mut topology = FatTree::new(4, 2).unwrap().build();
    for node in topology.nodes().map(|(id, _)| id).collect::<Vec<_>>() {
        topology[node].vendor_id = Some(0x1175);
    }
    let (mut engine, log) = recording_engine(Fabric::from_topology(topology).unwrap());
    read(&mut engine);
    assert!(asked(&log).is_empty());
}

#[test]
fn a_shared_lid_is_not_asked() {
    let (mut engine, _) = tree(&fault("duplicate-lid", "at = 'node05'; of = 'node06'"));
    let snapshot = read(&mut engine);
    for end in ["node05", "node06"].map(|name| port(&snapshot, name)) {
        assert_eq!(snapshot[end.node].firmware_unread, Some(ReadError::DuplicateLid));
    }
}

#[test]
fn each_port_of_a_two_port_module_gets_its_own_lanes() {
    let read_with = |faults: &str| {
        let dim = fault("cable", "at = 'leaf00-00:2'; rx_power = [0, 0, -15, 0]");
        let scenario =
            format!("fat_tree = {{ radix = 4, pods = 2, rate = '4xNDR' }}\n{dim}{faults}");
        let fabric = Fabric::from_scenario(&scenario, |_| unreachable!()).unwrap();
        read(&mut Engine::new(Simulator::new(fabric), Limits::default()))
    };
    let snapshot = read_with("");
    let powers = snapshot.ports().filter_map(|(id, port)| Some((id, port.rx_power()?)));
    assert_eq!(powers.clone().count(), 2 * snapshot.links().count());
    let low: Vec<_> =
        powers.filter(|it| it.1.is_low()).map(|it| (it.0, it.1.lowest().unwrap().0)).collect();
    assert_eq!(low, [(port(&snapshot, "leaf00-00:2"), 2)]);

    let without_port_map = read_with(&fault("firmware", "refuses = ['port-map']"));
    let end = &without_port_map[port(&without_port_map, "leaf00-00:2")];
    assert!(end.rx_power().is_none() && end.module().unwrap().celsius().is_some());
}

#[test]
fn a_bad_network_changes_no_value() {
    let serials = |network: &str| {
        let snapshot = read(&mut tree(network).0);
        snapshot.ports().map(|(_, port)| port.module().cloned()).collect::<Vec<_>>()
    };
    let network =
        "[network]\nloss = 0.01\nmalformed = 0.01\nduplicate = 0.05\nbusy = 0.01\njitter = '1ms'";
    assert_eq!(serials(network), serials(""));
}
