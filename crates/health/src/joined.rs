//! The inputs of a check with their planes joined, for the rules that are about cables.

use std::borrow::Cow;
use std::collections::HashMap;

use ibscope_fabric::{Planes, PortKey, Scope, Snapshot};

use crate::check::Check;
use crate::memory::Memory;

pub(crate) struct Joined<'a> {
    snapshot: Cow<'a, Snapshot>,
    since: Option<Cow<'a, Snapshot>>,
    scope: Scope,
    memory: Option<Memory>,
}

impl<'a> Joined<'a> {
    /// `None` if the fabric has no switch that is made of chips, and had none.
    pub(crate) fn of(check: &Check<'a>, planes: &Planes) -> Option<Self> {
        let snapshot = planes.join(check.snapshot);
        let since = check.since.map(|since| Planes::join_to_match(since, check.snapshot));
        if !matches!((&snapshot, &since), (Cow::Owned(_), _) | (_, Some(Cow::Owned(_)))) {
            return None;
        }
        let mut memory = check.memory.cloned();
        if let Some(((memory, past), joined)) =
            memory.as_mut().zip(check.since).zip(since.as_deref())
        {
            join_keys(memory, past, joined);
        }
        Some(Self {
            scope: planes.join_scope(check.snapshot, &check.scope),
            snapshot,
            since,
            memory,
        })
    }

    pub(crate) fn check(&'a self, check: &Check<'a>) -> Check<'a> {
        Check {
            snapshot: &self.snapshot,
            since: self.since.as_deref(),
            memory: self.memory.as_ref(),
            scope: self.scope.clone(),
            routes: false,
            ..check.clone()
        }
    }
}

/// The history knows each plane. A cable was lost when its last plane was lost.
fn join_keys(memory: &mut Memory, past: &Snapshot, joined: &Snapshot) {
    let planes = Planes::of(past);
    let nodes: HashMap<_, _> = past.nodes().map(|(id, node)| (node.guid, id)).collect();
    let whole = |(guid, number): PortKey| {
        let port = nodes.get(&guid).map(|node| planes.aggregated_port(past, node.port(number)));
        port.map_or((guid, number), |port| joined.key_of(port))
    };
    if let Some(times) = &mut memory.lost_since {
        for (port, since) in times.clone() {
            let latest = times.entry(whole(port)).or_insert(since);
            *latest = since.max(*latest);
        }
    }
    let retired: Vec<_> = memory.retired_ports.iter().copied().map(whole).collect();
    memory.retired_ports.extend(retired);
}
