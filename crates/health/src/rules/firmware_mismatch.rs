//! `firmware-mismatch`: devices with the same board ID run different firmware.

use std::collections::BTreeMap;

use ibscope_fabric::{NodeId, PortId, printable, some_of};
use ibscope_wire::vendor::FirmwareVersion;

use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity, words};

const NAMES_SHOWN: usize = 8;

type Versions = BTreeMap<FirmwareVersion, Vec<NodeId>>;

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let mut boards = BTreeMap::<String, Versions>::new();
    for (id, node) in context.scope.nodes(context.snapshot) {
        let firmware = node.firmware.as_ref().and_then(|info| info.board().zip(info.version()));
        if let Some((board, version)) = firmware {
            boards.entry(board).or_default().entry(version).or_default().push(id);
        }
    }
    let mixed = boards.into_iter().filter(|(_, versions)| versions.len() > 1);
    mixed.map(|(board, versions)| draft(context, &board, versions)).collect()
}

fn draft(context: &Context<'_>, board: &str, versions: Versions) -> Draft {
    let snapshot = context.snapshot;
    let devices = |(version, nodes): (FirmwareVersion, Vec<NodeId>)| {
        let nodes = nodes.into_iter().map(|node| (node, ())).collect();
        (version, context.planes.group_nodes(snapshot, nodes))
    };
    let newest_first: Vec<_> = versions.into_iter().rev().map(devices).collect();
    let (newest, up_to_date) = &newest_first[0];
    let older = || newest_first[1..].iter().flat_map(|(_, nodes)| nodes.iter().map(|it| it.0));
    let message = format!(
        "{} of {} with board ID {} {} older firmware than {newest}",
        older().count(),
        words::count(older().count() + up_to_date.len(), "device"),
        printable(board),
        if older().count() == 1 { "runs" } else { "run" },
    );
    let lines = newest_first.iter().map(|(version, nodes)| {
        let names: Vec<_> = nodes.iter().map(|(_, name, ())| name.clone()).collect();
        format!("{version}: {}", some_of(&names, NAMES_SHOWN))
    });
    let agent = |node: NodeId| -> Option<PortId> {
        let port = snapshot[node].ports().iter().find(|port| port.lid.is_some())?;
        Some(node.port(port.number()))
    };
    Draft::new(About::subnet(board), Code::FirmwareMismatch, Severity::Notice, message)
        .ports(older().filter_map(agent).map(|port| context.name(port)))
        .evidence(lines)
        .action("Unless an upgrade is under way, install the same firmware version on all of these devices.")
        .weight(older().count() as f64)
}
