//! How the fabric is built, and how well it keeps to its plan.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use ibscope_fabric::file::FileError;
use ibscope_fabric::{NodeId, Planes, Snapshot, Tiers};
use serde::{Deserialize, Serialize};

use crate::context::Context;

/// The switches of one tier. Rates are nominal, and unknown if that of any link is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TierSummary {
    /// 1 for the leaves.
    pub tier: usize,
    /// How many there are.
    pub switches: usize,
    /// The sum of their links to hosts and lower tiers.
    pub down_gbps: Option<f64>,
    /// The sum of their links to higher tiers.
    pub up_gbps: Option<f64>,
    /// The one over the other, for those that have uplinks.
    pub oversubscription: Option<f64>,
    /// The same for the switch where it is highest.
    pub worst_oversubscription: Option<f64>,
    /// That switch's name.
    pub worst_switch: Option<String>,
}

impl TierSummary {
    pub(crate) fn all(snapshot: &Snapshot, tiers: &Tiers) -> Vec<Self> {
        let mut switches = vec![Vec::new(); tiers.top() + 1];
        snapshot.nodes().for_each(|(id, _)| switches[tiers.tier(id)].push(id));
        let all = switches.iter().enumerate().skip(1).filter(|(_, own)| !own.is_empty());
        let planes = Planes::of(snapshot);
        all.map(|(tier, own)| Self::of(snapshot, tiers, &planes, tier, own)).collect()
    }

    fn of(
        snapshot: &Snapshot,
        tiers: &Tiers,
        planes: &Planes,
        tier: usize,
        nodes: &[NodeId],
    ) -> Self {
        let mut switches = BTreeMap::<NodeId, Vec<NodeId>>::new();
        nodes.iter().for_each(|&id| switches.entry(planes.first_chip(id)).or_default().push(id));
        let gbps = |id: NodeId, direction| -> Option<f64> {
            let ports = snapshot[id].ports().iter();
            let ports = ports.filter(|port| {
                port.peer().is_some_and(|peer| tiers.tier(peer.node).cmp(&tier) == direction)
            });
            let links = ports.filter_map(|port| snapshot.link(id.port(port.number())));
            links
                .filter(|link| !link.is_internal())
                .try_fold(0.0, |sum, link| Some(sum + link.rate()?.nominal_gbps()?))
        };
        let sums = |(&id, chips): (&NodeId, &Vec<NodeId>)| {
            let sum =
                |direction| chips.iter().map(|&chip| gbps(chip, direction)).sum::<Option<f64>>();
            Some((id, sum(Ordering::Less)?, sum(Ordering::Greater)?))
        };
        let sums: Option<Vec<_>> = switches.iter().map(sums).collect();
        let climbing = || sums.iter().flatten().filter(|(.., up)| *up > 0.0);
        let worst =
            climbing().map(|&(id, down, up)| (down / up, id)).max_by(|a, b| a.0.total_cmp(&b.0));
        let up_gbps = sums.as_ref().map(|sums| sums.iter().map(|(.., up)| up).sum::<f64>());
        Self {
            tier,
            switches: nodes.iter().filter(|&&id| planes.first_chip(id) == id).count(),
            down_gbps: sums.as_ref().map(|sums| sums.iter().map(|(_, down, _)| down).sum()),
            up_gbps,
            oversubscription: worst
                .and(up_gbps)
                .map(|up| climbing().map(|(_, down, _)| down).sum::<f64>() / up),
            worst_oversubscription: worst.map(|(ratio, _)| ratio),
            worst_switch: worst.map(|(_, id)| snapshot[id].name()),
        }
    }
}

/// How much of a plan was found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanSummary {
    /// The plan's cables, in scope or not.
    pub cables: usize,
    /// Those that are as planned.
    pub as_planned: usize,
    /// Those that cannot be seen, since an end is silent or faces silence.
    pub unknown: usize,
    /// The rows of a sheet that were left out, since they fit no port or several.
    #[serde(skip)]
    pub unplaced: Vec<FileError>,
}

impl PlanSummary {
    pub(crate) fn of(context: &Context<'_>) -> Option<Self> {
        context.plan.as_ref().map(|(plan, rewiring)| Self {
            cables: plan.before().links().filter(|link| !link.is_internal()).count(),
            as_planned: rewiring.kept,
            unknown: rewiring.unknown.len(),
            unplaced: plan.unplaced().to_vec(),
        })
    }
}

/// The rows that were left out, and the switches that were taken for others.
pub(crate) fn warnings(context: &Context<'_>) -> Vec<String> {
    let Some((plan, _)) = &context.plan else { return Vec::new() };
    let replaced = plan.before().nodes().filter_map(|(id, planned)| {
        let found = &context.snapshot[plan.node_now(id)?];
        let is_other = planned.is_switch() && planned.guid != found.guid && planned.name() != found.name();
        is_other.then(|| {
            format!("the plan's {} is not in the fabric; {} is cabled in its place, and is taken for it", planned.name(), found.name())
        })
    });
    let unplaced = plan.unplaced().iter().map(|fault| format!("left out of the plan: {fault}"));
    unplaced.chain(replaced).collect()
}
