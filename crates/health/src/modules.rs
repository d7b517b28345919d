//! Naming the cable that a finding is about, so that the right one is pulled.

use std::collections::{HashMap, HashSet};

use ibscope_fabric::{Port, PortId, PortName, Snapshot, printable};
use ibscope_wire::Guid;
use ibscope_wire::vendor::ModuleInfo;

use crate::{Check, Code, Finding};

/// The ports of some nodes whose registers were read. `None` if two ports share a GUID and number.
struct Index<'a>(&'a Snapshot, HashMap<(Guid, u8), Option<PortId>>);

impl<'a> Index<'a> {
    fn of(snapshot: &'a Snapshot, nodes: &HashSet<Guid>) -> Self {
        let mut ports = HashMap::new();
        let wanted = snapshot.ports().filter(|(id, _)| nodes.contains(&snapshot[id.node].guid));
        for (id, _) in wanted.filter(|(_, port)| port.phy.is_some()) {
            let key = (snapshot[id.node].guid, id.number);
            ports.entry(key).and_modify(|shared| *shared = None).or_insert(Some(id));
        }
        Self(snapshot, ports)
    }

    fn port(&self, name: &PortName) -> Option<&'a Port> {
        Some(&self.0[(*self.1.get(&(name.node_guid, name.port))?)?])
    }
}

/// Adds to each finding about a link what is plugged in, and why a link that went down did so.
pub(crate) fn add_evidence(check: &Check<'_>, findings: &mut [&mut Finding]) {
    let named = findings.iter().flat_map(|finding| &finding.ports);
    let nodes = named.map(|port| port.node_guid).collect();
    let now = Index::of(check.snapshot, &nodes);
    let past = check.since.map(|past| Index::of(past, &nodes));
    let is_about_cables = |finding: &Finding| {
        finding.is_on_cables() || matches!(finding.code, Code::UplinksFewer | Code::PortsMissing)
    };
    for finding in findings.iter_mut().filter(|finding| is_about_cables(finding)) {
        // A finding about a whole switch or host also names ports that are fine.
        let is_on_cables = finding.is_on_cables();
        let is_at_fault =
            |name: &&PortName| is_on_cables || now.port(name).is_some_and(Port::is_down);
        let ports: Vec<PortName> = finding.ports.iter().filter(is_at_fault).cloned().collect();
        let codes = || std::iter::once(&finding.code).chain(&finding.related);
        let is_lost = codes().any(|&code| code == Code::LinkLost);
        if is_lost || codes().any(|&code| code == Code::LinkFlapping) {
            let reasons = ports.iter().filter_map(|name| {
                Some(format!(
                    "{name} last went down with the reason: {}",
                    now.port(name)?.last_down()?
                ))
            });
            finding.evidence.extend(reasons);
        }
        finding.evidence.extend(ports.iter().filter_map(|name| {
            let port = now.port(name).filter(|port| !port.is_disabled())?;
            Some(format!("{name} does not come up: {}", port.down_reason()?))
        }));
        // What is in the port now need not be the cable that was lost.
        let had_a_module = |past: &&Index<'_>| {
            ports.iter().any(|name| past.port(name).and_then(Port::module).is_some())
        };
        let source = past.as_ref().filter(|_| is_lost).filter(had_a_module).unwrap_or(&now);
        let modules: Vec<_> =
            (ports.iter()).filter_map(|name| Some((name, source.port(name)?.module()?))).collect();
        match modules[..] {
            [(_, a), (_, b)] if a.serial().is_some() && a.serial() == b.serial() => {
                finding.evidence.push(format!("cable: {}", describe(a)));
            }
            _ => finding.evidence.extend(
                modules.iter().map(|(name, module)| format!("in {name}: {}", describe(module))),
            ),
        }
        for serial in modules.iter().filter_map(|(_, module)| module.serial()) {
            let serial = printable(&serial).into_owned();
            if !finding.serials.contains(&serial) {
                finding.serials.push(serial);
            }
        }
    }
}

fn describe(module: &ModuleInfo) -> String {
    let make = [module.vendor(), module.part()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let parts = [
        Some(module.serial().map_or("no serial".into(), |serial| format!("serial {serial}"))),
        Some(make).filter(|make| !make.is_empty()),
        module.metres().map(|metres| format!("{metres} m")),
    ];
    printable(&parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).into_owned()
}
