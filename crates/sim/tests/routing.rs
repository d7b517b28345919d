//! The forwarding tables, read through MADs.
#![cfg(test)]

mod common;

use std::collections::HashMap;

use ibscope_fabric::{PortId, Snapshot, survey};
use ibscope_sim::{Fabric, FatTree};
use ibscope_wire::smp::{Destination, LinearForwardingTable};
use petgraph::graphmap::DiGraphMap;

/// The exit ports of the path between each pair of hosts.
fn paths(topology: Snapshot) -> Vec<Vec<PortId>> {
    let (mut engine, _) = common::tapped(Fabric::from_topology(topology).unwrap());
    engine.run(async |client| {
        let snapshot = survey::discover(client).await.unwrap();
        let mut tables = HashMap::<_, Vec<u8>>::new();
        for (id, node) in snapshot.nodes().filter(|(_, node)| node.is_switch()) {
            for block in 0..=u32::from(node.switch_info.as_ref().unwrap().linear_top().0 / 64) {
                let table: LinearForwardingTable = client
                    .smp_get(&Destination::Route(node.route.clone().unwrap()), block)
                    .await
                    .unwrap();
                tables.entry(id).or_default().extend(table.ports());
            }
        }
        let hosts: Vec<_> = snapshot
            .nodes()
            .filter(|(_, node)| !node.is_switch())
            .map(|(id, _)| id.port(1))
            .collect();
        let path = |from: PortId, to: PortId| {
            let next = |exit: &PortId| {
                let entry = snapshot[*exit].peer().filter(|&entry| entry != to)?;
                Some(entry.node.port(tables[&entry.node][usize::from(snapshot.lid(to).unwrap().0)]))
            };
            let exits: Vec<_> = std::iter::successors(Some(from), next).take(64).collect();
            assert_eq!(snapshot[*exits.last().unwrap()].peer(), Some(to));
            exits
        };
        hosts
            .iter()
            .flat_map(|&from| {
                hosts.iter().filter(move |&&to| to != from).map(move |&to| path(from, to))
            })
            .collect()
    })
}

fn has_credit_loop(paths: &[Vec<PortId>]) -> bool {
    let dependencies = paths.iter().flat_map(|path| path.windows(2)).map(|pair| (pair[0], pair[1]));
    petgraph::algo::is_cyclic_directed(&DiGraphMap::<_, ()>::from_edges(dependencies))
}

#[test]
fn fat_trees_get_shortest_paths_with_no_credit_loop() {
    for (radix, pods, longest) in [(4, 1, 4), (8, 2, 6), (6, 5, 6), (8, 3, 6)] {
        let paths = paths(FatTree::new(radix, pods).unwrap().build());
        assert_eq!(paths.iter().map(Vec::len).max(), Some(longest));
        assert!(!has_credit_loop(&paths));
    }
}

#[test]
fn a_ring_gets_no_credit_loop_either() {
    let mut topology = FatTree::new(12, 1).unwrap().build();
    let leaves: Vec<_> = topology
        .nodes()
        .filter(|(_, node)| node.name().starts_with("leaf"))
        .map(|(id, _)| id)
        .collect();
    leaves
        .iter()
        .for_each(|leaf| (7..=12).for_each(|number| topology.disconnect(leaf.port(number))));
    (0..6)
        .for_each(|index| topology.connect(leaves[index].port(7), leaves[(index + 1) % 6].port(8)));
    assert!(!has_credit_loop(&paths(topology)));
}
