//! What one sweep shows of each port. All of its text is safe to print.

use std::collections::HashMap;

use ibscope_fabric::{Baseline, Planes, PortId, Snapshot};
use ibscope_wire::{Counter, CounterKind};

use ibscope_output::{or, summary};

/// Identifies a port across sweeps: the node's GUID or a hash of the device's name, and the port
/// number.
pub(crate) type Key = (u64, u8);

#[derive(Default)]
pub(crate) struct Sheet {
    /// The heading, which names the fabric or the host.
    pub(crate) title: String,
    pub(crate) ports: Vec<Port>,
}

/// `None` means unknown.
#[derive(Default)]
pub(crate) struct Port {
    pub(crate) key: Key,
    pub(crate) node: String,
    /// The index of the link's other end in [`Sheet::ports`].
    pub(crate) peer: Option<usize>,
    /// Whether this port is the one that shows its link in the list of all links.
    pub(crate) represents_link: bool,
    /// What to show in place of a peer.
    pub(crate) peer_placeholder: String,
    pub(crate) rate: String,
    /// Why its counters are unknown.
    pub(crate) read_error: Option<String>,
    /// The link's data rate. This, `sent` and `received` are in bits per second.
    pub(crate) capacity: Option<f64>,
    pub(crate) sent: Option<f64>,
    pub(crate) received: Option<f64>,
    /// The share of time in which it waited to send, and whether that is exact.
    pub(crate) wait: Option<(f64, bool)>,
    /// The time since the previous sweep.
    pub(crate) seconds: Option<f64>,
    /// The error counters that rose in that time, and by how much.
    pub(crate) errors: Vec<(String, u64)>,
}

impl Port {
    pub(super) fn name(&self) -> String {
        format!("{}:{}", self.node, self.key.1)
    }
}

impl Sheet {
    pub(crate) fn of_fabric(snapshot: &Snapshot, known: Option<&Snapshot>, source: &str) -> Self {
        let is_shown = |&(id, port): &(PortId, &ibscope_fabric::Port)| {
            let mut ends = std::iter::once(id).chain(port.peer());
            id.number != 0 && ends.any(|end| snapshot.scope.contains(end))
        };
        let ids: Vec<_> = snapshot.ports().filter(is_shown).map(|(id, _)| id).collect();
        let planes = Planes::of(snapshot);
        let rows = super::planes::rows(snapshot, &planes, ids);
        let indexes: HashMap<_, _> = (rows.iter().zip(0..))
            .flat_map(|(row, index)| row.iter().map(move |&id| (id, index)))
            .collect();
        let baseline = Baseline::new(snapshot, known);
        let ports = rows.iter().map(|row| {
            let each = row.iter().map(|&id| {
                let peer = snapshot[id].peer().and_then(|peer| indexes.get(&peer).copied());
                (id, Port { peer, ..fabric_port(snapshot, &baseline, id) })
            });
            super::planes::join(snapshot, &planes, each.collect())
        });
        let mut title = format!("{} {source}", summary(snapshot.summary_of(&snapshot.scope)));
        if let Some(words) = snapshot.scope.description() {
            title = format!("{} {title}", ibscope_output::scope_line(words));
        }
        Self { title, ports: ports.collect() }
    }
}

pub(crate) fn is_error(counter: Counter) -> bool {
    !matches!(counter.kind(), CounterKind::Traffic | CounterKind::Wait)
}

fn fabric_port(snapshot: &Snapshot, baseline: &Baseline<'_>, id: PortId) -> Port {
    let node = &snapshot[id.node];
    let port = &snapshot[id];
    let link = snapshot.link(id);
    let rate = link.map_or(port.rate(), |link| link.rate());
    let change = |counter| baseline.recent_change(id, counter);
    let bits = |counter| Some(change(counter)?.per_second()? * 32.0);
    let errors = Counter::ALL.iter().copied().filter(|&counter| is_error(counter));
    let errors = errors.filter_map(|counter| Some((counter.name(), change(counter)?.amount)));
    let lost_blocks =
        baseline.uncorrectable_blocks(id).max().map(|(blocks, _)| ("fec_uncorrectable", blocks));
    let lost_peer = (baseline.past().zip(baseline.port_then(id)).filter(|_| port.is_down()))
        .and_then(|(known, then)| Some(known.whole_name_of(known[then].peer()?)));
    Port {
        key: (node.guid.0, id.number),
        node: node.chip_name(),
        peer: None,
        // A port that has lost its link is still read.
        represents_link: link
            .map_or(port.is_cabled() || port.counters.is_read(), |link| link.ends()[0] == id),
        peer_placeholder: match (port.peer_unread, lost_peer, &port.info) {
            (Some(why), ..) => format!("({why})"),
            (None, Some(peer), _) => format!("(lost: {peer})"),
            (None, None, info) => {
                format!("({})", or(info.as_ref().map(|info| info.physical_state()), "unknown"))
            }
        },
        rate: or(rate, ""),
        read_error: port.counters.error().map(|why| why.to_string()),
        capacity: rate.and_then(|rate| rate.data_rate()),
        sent: bits(Counter::XmitData),
        received: bits(Counter::RcvData),
        wait: baseline.wait_share(id),
        seconds: change(Counter::SymbolError).map(|change| change.elapsed.as_secs_f64()),
        errors: (errors.chain(lost_blocks).filter(|&(_, count)| count > 0))
            .map(|(name, count)| (name.into(), count))
            .collect(),
    }
}
