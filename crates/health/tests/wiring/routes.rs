use std::collections::{BTreeMap, HashSet};

use ibscope_fabric::routes::{End, follow};
use ibscope_fabric::{Node, PortId, Snapshot};
use ibscope_health::{Check, Code, Policy, Report, Severity};
use ibscope_sim::FatTree;
use ibscope_wire::smp::NodeKind;
use ibscope_wire::{Guid, Lid};
use petgraph::graphmap::DiGraphMap;

use crate::{brief, places, port, read, tree};

fn judge(snapshot: &Snapshot, policy: &str) -> Report {
    let mut check = Check::new(snapshot);
    (check.routes, check.policy) = (true, Policy::from_toml(policy).unwrap());
    check.run()
}

fn planted(faults: &str) -> Report {
    judge(&read(&tree(), faults), "")
}

/// Switches with a host on port 1, each joined by port 2 to the next one's port 3.
fn ring(size: usize) -> Snapshot {
    let mut ring = Snapshot::default();
    let mut add = |kind, name: String| {
        let mut node = Node::new(Guid(16 * ring.nodes().len() as u64 + 16), kind, 4);
        node.description = Some(name);
        ring.add(node)
    };
    let pairs: Vec<_> = (0..size)
        .map(|at| {
            (
                add(NodeKind::Switch, format!("s{at}")),
                add(NodeKind::Adapter, format!("h{at} mlx5_0")),
            )
        })
        .collect();
    for (at, &(switch, host)) in pairs.iter().enumerate() {
        ring.connect(switch.port(1), host.port(1));
        ring.connect(switch.port(2), pairs[(at + 1) % size].0.port(3));
    }
    ring
}

#[test]
fn healthy_trees_have_no_finding_and_every_lid_is_counted() {
    for (radix, pods) in [(4, 1), (6, 5), (8, 3), (12, 4)] {
        assert_eq!(judge(&read(&FatTree::new(radix, pods).unwrap().build(), ""), "").findings, []);
    }
    let routes = planted("").routes.unwrap();
    assert_eq!(routes.hops, BTreeMap::from([(2, 32 * 3), (4, 32 * 12), (6, 32 * 16)]));
    assert_eq!((routes.ports, routes.paths, routes.broken), (32, 32 * 31, 0));

    let mut tree = tree();
    let host = port(&tree, "node09");
    (tree[host].lid, tree[host].lmc) = (Some(Lid(64)), Some(2));
    let report = judge(&read(&tree, "{ kind = 'route', at = 'leaf00-00', to = '67' }"), "");
    assert_eq!(
        brief(&report),
        ["error route-missing: 1 switch has no route to 1 LID, which breaks 4 paths"]
    );
    assert_eq!(report.routes.unwrap().paths, 35 * 31);
}

#[test]
fn each_break_is_one_finding_at_its_cause() {
    let pulled = planted("{ kind = 'stale-routes' }, { kind = 'unplugged', at = 'leaf00-01:5' }");
    let [finding] = &pulled.findings[..] else { panic!("{:?}", brief(&pulled)) };
    assert_eq!((finding.code, finding.severity), (Code::RouteMissing, Severity::Error));
    assert!(["spine00-00:2", "leaf00-01:5"].iter().all(|end| places(finding).contains(end)));

    let lacking = ["leaf00-00", "leaf01-02"]
        .map(|at| format!("{{ kind = 'route', at = '{at}', to = 'node05' }}"));
    assert_eq!(
        brief(&planted(&lacking.join(", "))),
        ["error route-missing: 2 switches have no route to 1 LID, which breaks 8 paths"]
    );

    let moved = planted(
        "{ kind = 'stale-routes' }, { kind = 'moved', at = 'leaf00-01:1', to = 'leaf00-01:2' }",
    );
    assert_eq!(
        brief(&moved),
        ["error route-missing: the routes to 2 LIDs end at the wrong port, which breaks 62 paths"]
    );

    let circle = planted("{ kind = 'route', at = 'leaf00-01', to = 'node05', port = 5 }");
    assert_eq!(
        brief(&circle),
        ["error route-loop: the routes to 1 LID form a loop, which breaks 31 paths"]
    );
    assert_eq!(places(&circle.findings[0]), "spine00-00:2, leaf00-01:5");
}

#[test]
fn with_no_manager_the_entries_for_a_pulled_host_show_where_it_was() {
    let report = planted(
        "{ kind = 'stale-routes' }, { kind = 'no-subnet-manager', configured = true }, { kind = 'unplugged', at = 'node06' }",
    );
    let finding =
        report.findings.iter().find(|finding| finding.code == Code::RouteMissing).unwrap();
    assert_eq!((finding.severity, places(finding).as_str()), (Severity::Warning, "leaf00-01:2"));
}

#[test]
fn what_cannot_be_read_or_is_not_active_is_not_called_healthy() {
    let hidden = planted("{ kind = 'hidden-routes', at = 'leaf01-03' }");
    assert_eq!(
        hidden.findings.iter().map(|it| it.code).collect::<Vec<_>>(),
        [Code::RoutesUnreadable]
    );
    assert_eq!(hidden.routes.unwrap().unknown, 4 * 31 + 28 * 4);

    let inactive = planted("{ kind = 'inactive', at = 'node06' }");
    assert_eq!((inactive.findings.len(), inactive.routes.unwrap().ports_left_out), (1, 1));
}

#[test]
fn a_cycle_is_an_error_only_where_nothing_could_break_it() {
    assert_eq!(judge(&read(&ring(6), ""), "").findings, []);
    assert_eq!(judge(&read(&ring(3), "{ kind = 'min-hop' }"), "").findings, []);

    let mut snapshot = read(&ring(5), "{ kind = 'min-hop' }");
    let severity = |snapshot: &Snapshot, policy| judge(snapshot, policy).findings[0].severity;
    assert_eq!(severity(&snapshot, ""), Severity::Warning);
    assert_eq!(severity(&snapshot, "routing.adaptive = false"), Severity::Warning);
    assert_eq!(severity(&snapshot, "routing.layered = false"), Severity::Warning);
    let report = judge(&snapshot, "routing = { adaptive = false, layered = false }");
    let [finding] = &report.findings[..] else { panic!("{:?}", brief(&report)) };
    assert_eq!((finding.code, finding.severity), (Code::CreditLoop, Severity::Error));
    assert_eq!(
        finding.evidence,
        (0..5).map(|at| format!("s{at}:2 -> s{}:3", (at + 1) % 5)).collect::<Vec<_>>()
    );

    for id in snapshot.ports().map(|(id, _)| id).collect::<Vec<_>>() {
        snapshot[id].info = snapshot[id].info.take().map(|info| info.with_operational_vls(1));
    }
    assert_eq!(severity(&snapshot, "routing.adaptive = false"), Severity::Error);
    // What the switches say counts for more than the configuration.
    for (sls, policy, expected) in
        [(0, "", Severity::Error), (2, "routing.adaptive = false", Severity::Warning)]
    {
        for id in snapshot.nodes().map(|(id, _)| id).collect::<Vec<_>>() {
            snapshot[id].settings.get_or_insert_default().adaptive_sls = Some(sls);
        }
        assert_eq!(severity(&snapshot, policy), expected);
    }
    // On one switch alone, only SL 0 counts.
    for (sls, expected) in [(1 << 5, Severity::Error), (1, Severity::Warning)] {
        for id in snapshot.nodes().map(|(id, _)| id).collect::<Vec<_>>() {
            let own = if snapshot[id].name() == "s2" { sls } else { 0 };
            snapshot[id].settings.get_or_insert_default().adaptive_sls = Some(own);
        }
        let findings = judge(&snapshot, "").findings;
        let cycle = findings.iter().find(|it| it.code == Code::CreditLoop).unwrap();
        assert_eq!(cycle.severity, expected);
    }

    let engine =
        "{ kind = 'description', at = 'h2', text = 'Mellanox Technologies Aggregation Node' }";
    let snapshot = read(&ring(5), &format!("{{ kind = 'min-hop' }}, {engine}"));
    assert_eq!(
        severity(&snapshot, "routing = { adaptive = false, layered = false }"),
        Severity::Notice
    );
}

#[test]
fn unbalanced_routes_are_one_notice() {
    let report = planted("{ kind = 'unbalanced-routes' }");
    assert_eq!(
        brief(&report),
        [
            "notice route-imbalance: routes are spread unevenly on 12 links; the worst link carries 4.0 times its share"
        ]
    );
    let leaf = "leaf00-00:5 carries 28 LIDs; spread over 4 links (3 unused), its share would be 7";
    assert!(report.findings[0].evidence.iter().any(|line| line == leaf));
}

#[test]
fn counting_by_destination_agrees_with_following_every_pair() {
    let mut cycles = HashSet::new();
    for seed in 0..40 {
        let tree =
            if seed % 2 == 0 { FatTree::new(4, 3).unwrap().build() } else { read(&ring(7), "") };
        let [switches, hosts] = [true, false].map(|switches| {
            let ports = tree.ports().filter(|(id, _)| tree[id.node].is_switch() == switches);
            ports.filter_map(|(_, port)| port.lid).collect::<Vec<_>>()
        });
        let mut random = fastrand::Rng::with_seed(seed);
        let fault = |_| {
            let [at, to] = [&switches, &hosts].map(|lids| *random.choice(lids).unwrap());
            format!("{{ kind = 'route', at = '{at}', to = '{to}', port = {} }}", random.u8(..6))
        };
        let faults = (0..seed).map(fault).collect::<Vec<_>>().join(", ");
        let snapshot = read(&tree, &format!("{{ kind = 'min-hop' }}, {faults}"));
        let ends: Vec<PortId> = hosts.iter().map(|lid| port(&snapshot, &lid.to_string())).collect();
        let (mut hops, mut broken, mut loops) = (BTreeMap::new(), 0, false);
        let mut waits = DiGraphMap::<PortId, ()>::new();
        for (&from, &lid) in ends.iter().flat_map(|from| hosts.iter().map(move |lid| (from, lid))) {
            let path = follow(&snapshot, from, lid);
            match path.end {
                End::Arrived(to) if to == from => {}
                End::Arrived(_) => {
                    *hops.entry(path.exits.len()).or_default() += 1;
                    path.exits.windows(2).for_each(|pair| _ = waits.add_edge(pair[0], pair[1], ()));
                }
                end => (broken, loops) = (broken + 1, loops || matches!(end, End::Loop(_))),
            }
        }
        let report = judge(&snapshot, "");
        let found = |code| report.findings.iter().find(|finding| finding.code == code);
        let routes = report.routes.as_ref().unwrap();
        assert_eq!(
            (&routes.hops, routes.broken, found(Code::RouteLoop).is_some()),
            (&hops, broken, loops),
            "{seed}"
        );
        assert_eq!(
            found(Code::CreditLoop).is_some(),
            petgraph::algo::is_cyclic_directed(&waits),
            "{seed}"
        );
        cycles.insert(found(Code::CreditLoop).is_some());
        let exits = found(Code::CreditLoop).into_iter().flat_map(|it| it.ports.iter().step_by(2));
        let exits: Vec<_> = exits.map(|exit| port(&snapshot, &exit.target())).collect();
        assert!(
            exits
                .iter()
                .zip(exits.iter().cycle().skip(1))
                .all(|(&a, &b)| waits.contains_edge(a, b))
        );
    }
    assert_eq!(cycles.len(), 2);
}
