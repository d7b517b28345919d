//! `plane-missing` and `plane-miswired`: the planes of an aggregated port must all be up, and must
//! lead to the same planes of one other port.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::{NodeId, Planes, PortId, some_of};

use super::down_ports::advice;
use super::repairs;
use super::uplinks_fewer::commonest;
use crate::context::{Cable, Context};
use crate::draft::{About, Draft};
use crate::words::count;
use crate::{Code, Severity};

/// The most planes of a port, and the chips of a Q3400.
pub(super) const PLANES: usize = 4;

/// An adapter's aggregated port, or a switch's aggregated port that leads to another switch.
struct Aggregate {
    port: PortId,
    /// Each plane that is up, with its peer.
    planes: Vec<[PortId; 2]>,
    /// The aggregated port that most planes lead to.
    peer: PortId,
}

/// An aggregated port, and those of its planes that lead to the wrong place.
struct Miswired<'a> {
    aggregate: &'a Aggregate,
    strays: Vec<[PortId; 2]>,
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let aggregates = aggregates(context);
    let mut faults = Vec::new();
    let mut miswired = BTreeSet::new();
    let usual_chips = usual_chips(context, &aggregates);
    for aggregate in &aggregates {
        let strays = strays(context, aggregate, &usual_chips);
        let is_new = strays.iter().any(|&[near, _]| !miswired.contains(&whole(context, near)));
        if !strays.is_empty() {
            miswired.extend(aggregate.planes.iter().flatten().map(|&end| whole(context, end)));
        }
        faults.extend(is_new.then_some(Miswired { aggregate, strays }));
    }
    let mut groups = entangled(context, &faults);
    groups.retain(|group| group.iter().any(|it| is_in_scope(context, it.aggregate)));
    let mut drafts: Vec<_> = groups.iter().map(|group| miswired_planes(context, group)).collect();
    let in_order = aggregates.iter().filter(|aggregate| !miswired.contains(&aggregate.port));
    drafts.extend(missing(context, &aggregates, in_order));
    drafts
}

fn whole(context: &Context<'_>, plane: PortId) -> PortId {
    context.planes.aggregated_port(context.snapshot, plane)
}

fn is_in_scope(context: &Context<'_>, aggregate: &Aggregate) -> bool {
    let ends = aggregate.planes.iter().flatten();
    let mut planes = ends.flat_map(|&end| context.planes.ports(context.snapshot, end));
    planes.any(|plane| context.scope.contains(plane))
}

fn aggregates(context: &Context<'_>) -> Vec<Aggregate> {
    let snapshot = context.snapshot;
    let mut planes = BTreeMap::<PortId, Vec<[PortId; 2]>>::new();
    for link in snapshot.links() {
        let [a, b] = link.ends();
        if context.planes.is_plane(snapshot, link) {
            planes.entry(whole(context, b)).or_default().push([b, a]);
            if link.joins_switches() {
                planes.entry(whole(context, a)).or_default().push([a, b]);
            }
        }
    }
    let aggregate = |(port, planes): (PortId, Vec<[PortId; 2]>)| {
        let peer = commonest(planes.iter().map(|&[_, far]| whole(context, far)))?;
        Some(Aggregate { port, planes, peer })
    };
    planes.into_iter().filter_map(aggregate).collect()
}

/// Whether a plane is on a switch, and its chip's number or else its port's number.
type PlaneNumber = (bool, u8);

fn plane_number(context: &Context<'_>, plane: PortId) -> PlaneNumber {
    let chip = context.snapshot[plane.node].chip();
    chip.map_or((false, plane.number), |(_, number)| (true, number))
}

/// The chip that each plane of a complete port leads to, in most of the fabric.
fn usual_chips(context: &Context<'_>, aggregates: &[Aggregate]) -> BTreeMap<PlaneNumber, u8> {
    let mut chips = BTreeMap::<PlaneNumber, Vec<u8>>::new();
    let complete = aggregates.iter().filter(|aggregate| aggregate.planes.len() == PLANES);
    for &[near, far] in complete.flat_map(|aggregate| &aggregate.planes) {
        let chip = context.snapshot[far.node].chip().map(|(_, number)| number);
        chips.entry(plane_number(context, near)).or_default().extend(chip);
    }
    // In a tie, a plane belongs to the chip that has its number.
    let usual = |(plane, chips): (PlaneNumber, Vec<u8>)| {
        let most = commonest(chips.iter().copied())?;
        let uses = |chip| chips.iter().filter(|&&other| other == chip).count();
        Some((plane, if uses(plane.1) == uses(most) { plane.1 } else { most }))
    };
    chips.into_iter().filter_map(usual).collect()
}

/// The planes that lead to another port than most planes do, or to another chip than usual.
fn strays(
    context: &Context<'_>,
    aggregate: &Aggregate,
    usual_chips: &BTreeMap<PlaneNumber, u8>,
) -> Vec<[PortId; 2]> {
    let chip = |port: PortId| context.snapshot[port.node].chip().map(|(_, number)| number);
    // Without chips, nothing tells which switch ports belong together.
    if aggregate.planes.iter().all(|&[_, far]| context.planes.chips(far.node).len() < 2) {
        return Vec::new();
    }
    let is_stray = |&[near, far]: &[PortId; 2]| {
        let usual = usual_chips.get(&plane_number(context, near)).copied();
        whole(context, far) != aggregate.peer
            || (aggregate.planes.len() == PLANES && usual.is_some() && usual != chip(far))
    };
    aggregate.planes.iter().copied().filter(is_stray).collect()
}

fn name(context: &Context<'_>, aggregated_port: PortId) -> String {
    let name = context.whole_name(aggregated_port);
    if context.snapshot[aggregated_port.node].is_switch() { name.to_string() } else { name.name }
}

fn cables(context: &Context<'_>, aggregate: &Aggregate) -> Vec<PortId> {
    let keys = aggregate.planes.iter().map(|&[near, _]| Cable::on(context.snapshot, near).key());
    keys.collect()
}

/// Groups the faults whose planes meet at some port, as those of a swap do.
fn entangled<'a>(context: &Context<'_>, faults: &'a [Miswired<'a>]) -> Vec<Vec<&'a Miswired<'a>>> {
    let ports =
        |at: usize| faults[at].aggregate.planes.iter().flatten().map(|&it| whole(context, it));
    let mut by_port = BTreeMap::<PortId, Vec<usize>>::new();
    for at in 0..faults.len() {
        ports(at).for_each(|port| by_port.entry(port).or_default().push(at));
    }
    let mut groups = Vec::new();
    for first in 0..faults.len() {
        let mut group = BTreeSet::new();
        let mut open: Vec<_> = ports(first).collect();
        while let Some(port) = open.pop() {
            for at in by_port.remove(&port).unwrap_or_default() {
                if group.insert(at) {
                    open.extend(ports(at));
                }
            }
        }
        groups.extend((!group.is_empty()).then(|| group.iter().map(|&at| &faults[at]).collect()));
    }
    groups
}

/// The message, if `group` is two ports that each have one plane at the other's peer.
fn swap(context: &Context<'_>, group: &[&Miswired<'_>]) -> Option<String> {
    let &[a, b] = group else { return None };
    let plane = |own: &Miswired<'_>, other: &Miswired<'_>| {
        let [[near, far]] = own.strays[..] else { return None };
        let number = context.planes.plane_number(context.snapshot, near)?;
        (whole(context, far) == other.aggregate.peer && own.aggregate.peer != other.aggregate.peer)
            .then(|| format!("plane {number} of {}", name(context, own.aggregate.port)))
    };
    let [first, second] = [a, b].map(|it| name(context, it.aggregate.peer));
    Some(format!("{} is swapped with {}, between {first} and {second}", plane(a, b)?, plane(b, a)?))
}

fn miswired_planes(context: &Context<'_>, group: &[&Miswired<'_>]) -> Draft {
    let strays: Vec<_> = group.iter().flat_map(|it| &it.strays).collect();
    let message = swap(context, group).unwrap_or_else(|| {
        let ports: Vec<_> = group.iter().map(|it| name(context, it.aggregate.port)).collect();
        format!(
            "{} of {} {} to the wrong port or the wrong chip",
            count(strays.len(), "plane"),
            some_of(&ports, 4),
            if strays.len() == 1 { "leads" } else { "lead" }
        )
    });
    let names = |ends: &[PortId; 2]| ends.map(|end| context.name(end));
    let planes = group.iter().flat_map(|it| &it.aggregate.planes);
    let lines = planes.map(names).map(|[near, far]| format!("{near} leads to {far}"));
    let which = if group.len() == 1 { "this cable" } else { "these cables" };
    Draft::new(About::link(&names(strays[0])), Code::PlaneMiswired, Severity::Error, message)
        .links(strays.into_iter().map(names))
        .symptom_of(group.iter().flat_map(|it| cables(context, it.aggregate)))
        .evidence(lines)
        .action(format!("All planes of a port must lead to one port, in order. Check the fibres, the patch panel and any splitter of {which}."))
}

/// A port has one, two or four planes, and a switch has as many chips.
fn complete(count: usize) -> usize {
    count.next_power_of_two().min(PLANES)
}

fn missing<'a>(
    context: &Context<'_>,
    all: &[Aggregate],
    judged: impl Iterator<Item = &'a Aggregate>,
) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let kind = |aggregate: &Aggregate| {
        let node = &snapshot[aggregate.port.node];
        (node.is_switch(), node.model(), node.port_count)
    };
    let mut counts = BTreeMap::<_, Vec<usize>>::new();
    all.iter().for_each(|it| counts.entry(kind(it)).or_default().push(it.planes.len()));
    let usual: BTreeMap<_, _> =
        counts.into_iter().map(|(kind, counts)| (kind, commonest(counts.into_iter()))).collect();
    let usual_chips = commonest(context.planes.switches().map(<[_]>::len)).unwrap_or(0);
    let absent_chips = |node: NodeId| match context.planes.chips(node).len() {
        0 => 0,
        chips => complete(chips.max(usual_chips)).saturating_sub(chips),
    };

    let past = context.baseline.past().filter(|_| !all.is_empty()).map(|it| (it, Planes::of(it)));
    let planes_then = |aggregate: &Aggregate| {
        let then = context.baseline.port_then(aggregate.planes[0][0]);
        let link = past.as_ref().zip(then).and_then(|((past, planes), then)| {
            Some(planes.link(past, past.link(then)?).planes().len())
        });
        link.unwrap_or(0)
    };

    let mut drafts = Vec::new();
    // For each switch that lacks a chip, the ports that led to that chip.
    let mut lost_with_chip = BTreeMap::<NodeId, BTreeSet<PortId>>::new();
    for aggregate in judged {
        let ends = [aggregate.port, aggregate.peer];
        let on_switches = ends.into_iter().filter(|end| snapshot[end.node].is_switch());
        let mut down: Vec<_> =
            on_switches.flat_map(|end| context.planes.ports(snapshot, end)).collect();
        down.retain(|&port| snapshot[port].peer().is_none());
        let is_unknown =
            |&port: &PortId| snapshot[port].peer_unread.or(snapshot[port].unread).is_some();
        let up = aggregate.planes.len();
        let lost = down.iter().filter(|&&port| whole(context, port) == aggregate.peer);
        let lost = lost.filter(|&&port| snapshot[port].has_lost_a_link()).count();
        let usual = usual[&kind(aggregate)].unwrap_or(0);
        let expected = complete((up + lost).max(usual).max(planes_then(aggregate)));
        if up >= expected || down.iter().any(is_unknown) {
            continue;
        }
        let short = ends.map(|end| end.node).into_iter().find(|&node| absent_chips(node) > 0);
        if let Some(switch) = short {
            lost_with_chip.entry(switch).or_default().extend(&down);
        }
        let is_explained =
            up + ends.iter().map(|end| absent_chips(end.node)).sum::<usize>() >= expected;
        let is_second_end =
            snapshot[aggregate.port.node].is_switch() && aggregate.peer < aggregate.port;
        let is_out_of_service =
            !down.is_empty() && down.iter().all(|&port| repairs::is_out_of_service(context, port));
        if !is_explained && !is_second_end && !is_out_of_service && is_in_scope(context, aggregate)
        {
            drafts.push(missing_planes(context, aggregate, expected, &down));
        }
    }
    for chips in context.planes.switches().filter(|chips| absent_chips(chips[0]) > 0) {
        let down = lost_with_chip.remove(&chips[0]).unwrap_or_default();
        drafts.extend(missing_chips(context, chips, absent_chips(chips[0]), down));
    }
    drafts
}

fn missing_planes(
    context: &Context<'_>,
    aggregate: &Aggregate,
    expected: usize,
    down: &[PortId],
) -> Draft {
    let snapshot = context.snapshot;
    let rates =
        aggregate.planes.iter().map(|&[near, _]| snapshot.link(near)?.rate()?.nominal_gbps());
    let gbps: Option<f64> = rates.sum();
    let message = format!(
        "the link between {} and {} has {} of its {expected} planes{}",
        name(context, aggregate.peer),
        name(context, aggregate.port),
        aggregate.planes.len(),
        gbps.map(|gbps| format!(", and carries {gbps} Gb/s")).unwrap_or_default()
    );
    // The adapter's port lets a silence or a script find the host. An adapter that has only this
    // aggregated port shows which of its planes is down.
    let node = &snapshot[aggregate.port.node];
    let numbers = (1..=node.port_count).filter(|_| usize::from(node.port_count) == expected);
    let mut planes = numbers.map(|number| aggregate.port.node.port(number));
    let plane = planes.find(|&plane| snapshot[plane].peer().is_none()).unwrap_or(aggregate.port);
    let adapter = (!node.is_switch()).then_some(plane);
    let lacks_one = aggregate.planes.len() + 1 == expected;
    let ports = match down.iter().copied().chain(adapter).collect::<Vec<_>>()[..] {
        [near, far] if lacks_one => [near, far].map(|port| context.name(port)),
        _ => [aggregate.peer, aggregate.port].map(|port| context.whole_name(port)),
    };
    let about = About::link(&[aggregate.port, aggregate.peer].map(|end| context.name(end)));
    let repair = "Reseat the cable at both ends. If the plane stays down, replace the cable.";
    Draft::new(about, Code::PlaneMissing, Severity::Error, message)
        .place(ports)
        .symptom_of(cables(context, aggregate))
        .evidence(down.iter().map(|&port| context.describe_down_port(port)))
        .action(advice(context, down, repair))
}

fn missing_chips(
    context: &Context<'_>,
    chips: &[NodeId],
    absent: usize,
    mut down: BTreeSet<PortId>,
) -> Option<Draft> {
    let snapshot = context.snapshot;
    let ports = || {
        let numbered =
            |&chip: &NodeId| snapshot[chip].ports().iter().map(move |it| chip.port(it.number()));
        chips.iter().flat_map(numbered)
    };
    // A chip that is there but silent is `node-unresponsive`.
    if ports().any(|port| snapshot[port].peer_unread.is_some())
        || !chips.iter().any(|&chip| context.scope.touches(chip))
    {
        return None;
    }
    down.extend(ports().filter(|&port| snapshot[port].has_lost_a_link()));
    let switch = &snapshot[chips[0]];
    let message = format!(
        "{} has {} of its {} chips, so each of its links lacks {}",
        switch.name(),
        chips.len(),
        chips.len() + absent,
        count(absent, "plane")
    );
    let found: Vec<_> =
        chips.iter().filter_map(|&chip| Some(format!("U{}", snapshot[chip].chip()?.1))).collect();
    let ports = [chips[0].port(0)].into_iter().chain(down.iter().copied());
    let draft = Draft::new(About::node(switch), Code::PlaneMissing, Severity::Error, message)
        .ports(ports.map(|port| context.name(port)))
        .evidence([format!("these chips answer: {}", some_of(&found, PLANES))])
        .action("Read the switch's log, and restart the switch. If the chip stays away, ask the switch's vendor.");
    Some(draft.weight(down.len() as f64))
}
