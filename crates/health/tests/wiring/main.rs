//! Routes, cabling plans and differences, on simulated fabrics.
#![cfg(test)]

mod differences;
mod plans;
mod routes;
mod sheets;

use ibscope_fabric::{Engine, Limits, PortId, Snapshot, Target, survey};
use ibscope_health::{Finding, Report};
use ibscope_sim::{Fabric, FatTree, Simulator};

/// 32 hosts, four to a leaf on ports 1 to 4, with the uplinks on 5 to 8.
fn tree() -> Snapshot {
    FatTree::new(8, 2).unwrap().build()
}

/// Everything that can be read of `topology` with `faults` planted in it.
fn read(topology: &Snapshot, faults: &str) -> Snapshot {
    let scenario = format!("topology = ''\nfault = [{faults}]");
    let fabric = Fabric::from_scenario(&scenario, |_| Ok(topology.clone())).unwrap();
    Engine::new(Simulator::new(fabric), Limits::default()).run(async |client| {
        let mut snapshot = survey::discover_with_counters(client).await.unwrap();
        ibscope_fabric::routes::read_tables(client, &mut snapshot).await;
        snapshot
    })
}

fn port(snapshot: &Snapshot, target: &str) -> PortId {
    target.parse::<Target>().unwrap().resolve(snapshot).unwrap().ports(snapshot)[0]
}

/// Moves the plug that is in `from` to the port `to`, which may be one more than its switch had.
fn replug(snapshot: &mut Snapshot, from: &str, to: (&str, u8)) {
    let (from, to) = (port(snapshot, from), port(snapshot, to.0).node.port(to.1));
    snapshot[to.node].port_count = snapshot[to.node].port_count.max(to.number);
    snapshot.connect(snapshot[from].peer().unwrap(), to);
}

fn brief(report: &Report) -> Vec<String> {
    let line = |Finding { severity, code, message, action, .. }: &Finding| {
        assert!(!action.is_empty());
        format!("{severity} {code}: {message}")
    };
    report.findings.iter().map(line).collect()
}

fn places(finding: &Finding) -> String {
    finding.ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
