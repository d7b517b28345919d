//! `route-missing` and `route-loop`: packets between adapters do not arrive.
//! `routes-unreadable`: a forwarding table is unknown, so its routes cannot be checked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ibscope_fabric::{NodeId, PortId, PortName, ReadError, some_of};
use ibscope_wire::Lid;

use crate::context::{Cable, Context};
use crate::draft::{About, Draft};
use crate::routing::{Break, Damage, Routing};
use crate::words::count;
use crate::{Code, Severity};

/// With more causes of one kind than this, the tables as a whole are wrong. That is one finding.
const MAX_SEPARATE_FINDINGS: usize = 10;
const MAX_EVIDENCE: usize = 200;
const REROUTE: &str = "Make the subnet manager sweep again (for OpenSM, send it SIGHUP).";

type Group<'a> = Vec<(&'a Break, &'a Damage)>;

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let Some(routing) = &context.routing else { return Vec::new() };
    let owners =
        context.snapshot.ports().flat_map(|(id, port)| port.lids().map(move |lid| (lid, id)));
    let rule = Rule { context, owners: owners.collect() };
    let routes_to_lost_hosts = rule.routes_to_lost_hosts(routing);

    let mut down = Group::new();
    let mut misdelivered = Group::new();
    let mut other_plane = Group::new();
    let mut loops = Vec::new();
    // Switches that lack the same LIDs lack them for the same reason.
    let mut lacking = BTreeMap::<&[Lid], Group<'_>>::new();
    for cause in routing.breaks.iter().chain(&routes_to_lost_hosts) {
        match cause.0 {
            Break::Down(_) => down.push(cause),
            Break::Misdelivered(_) => misdelivered.push(cause),
            Break::LeavesPlane(_) => other_plane.push(cause),
            Break::NoEntry(_) => lacking.entry(&cause.1.lids).or_default().push(cause),
            Break::Loop(_) => loops.push(vec![cause]),
        }
    }
    let groups = [
        vec![down, misdelivered, other_plane],
        merge_if_many(lacking.into_values().collect()),
        merge_if_many(loops),
    ];
    let drafts = groups.into_iter().flatten().filter_map(|group| rule.draft(group));
    drafts.chain(unreadable(context, routing)).collect()
}

fn merge_if_many(groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    let (hosts, others): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|group| group.iter().any(|(_, damage)| damage.host_paths > 0));
    let mut groups = if hosts.len() > MAX_SEPARATE_FINDINGS { vec![hosts.concat()] } else { hosts };
    groups.push(others.concat());
    groups
}

struct Rule<'a> {
    context: &'a Context<'a>,
    owners: HashMap<Lid, PortId>,
}

impl Rule<'_> {
    /// The routes to a host whose cable was pulled are not followed. If no subnet manager runs, the
    /// tables keep the entries for the host's LID, and these entries show where the host was.
    fn routes_to_lost_hosts(&self, routing: &Routing<'_>) -> BTreeMap<Break, Damage> {
        let mut breaks = BTreeMap::<_, Damage>::new();
        for switch in routing.channels.switches.iter().filter(|_| self.context.lacks_master) {
            for (lid, number) in switch.table.into_iter().flat_map(|table| table.entries()) {
                let exit = switch.id.port(number);
                let is_down = |port: &ibscope_fabric::Port| {
                    port.info.as_ref().is_some_and(|info| !info.is_up())
                };
                if number != 0
                    && lid.is_unicast()
                    && is_down(&self.context.snapshot[exit])
                    && !self.owners.contains_key(&lid)
                    && !routing.breaks.contains_key(&Break::Down(exit))
                {
                    breaks.entry(Break::Down(exit)).or_default().lids.push(lid);
                }
            }
        }
        breaks
    }

    fn draft(&self, mut group: Group<'_>) -> Option<Draft> {
        group.sort_by_key(|(_, damage)| std::cmp::Reverse((damage.host_paths, damage.paths)));
        let &(worst, worst_damage) = group.first()?;
        let paths: u64 = group.iter().map(|(_, damage)| damage.paths).sum();
        let lids: BTreeSet<_> = group.iter().flat_map(|(_, damage)| &damage.lids).collect();
        let subject = count(lids.len(), "LID");
        let places = self.places(&group);
        let lost = if paths == 0 {
            String::new()
        } else {
            format!(", which breaks {}", count(paths, "path"))
        };
        let (code, message, action) = match worst {
            Break::Down(_) => (
                Code::RouteMissing,
                format!("the routes to {subject} lead into {} with no active link{lost}", count(places.len(), "port")),
                "The forwarding tables have not been updated since the link went down. Restore the link, or make a subnet manager compute new routes.".to_owned(),
            ),
            Break::Misdelivered(_) => (
                Code::RouteMissing,
                format!("the routes to {subject} end at the wrong port{lost}"),
                format!("A cable was moved or a LID changed since the tables were written. {REROUTE}"),
            ),
            Break::LeavesPlane(_) => (
                Code::RouteMissing,
                format!("the routes to {subject} leave their plane{lost}"),
                format!("The links between the chips of a switch carry only management packets. Restore any plane that is down. {REROUTE}"),
            ),
            Break::NoEntry(_) => (
                Code::RouteMissing,
                format!("{} {} no route to {subject}{lost}", count(group.len(), "switch"), if group.len() == 1 { "has" } else { "have" }),
                format!("{REROUTE} If the routes are still missing, the routing engine allows no path there; read the subnet manager's log."),
            ),
            Break::Loop(_) => (
                Code::RouteLoop,
                format!("the routes to {subject} form a loop{lost}"),
                format!("The switches hold tables from different sweeps, or from a faulty routing file. {REROUTE}"),
            ),
        };
        let (severity, remark) = match worst_damage {
            Damage { host_paths: 1.., .. } => (Severity::Error, None),
            Damage { paths: 0, .. } => {
                (Severity::Warning, Some("no port that answers has any of these LIDs now"))
            }
            _ => (
                Severity::Notice,
                Some(
                    "each of these paths has an aggregation node at one end; hosts can still reach each other",
                ),
            ),
        };
        let example = worst_damage.example.map(|(source, lid)| {
            format!(
                "to see one broken route, run ibscope route {} {lid}",
                self.context.name(source).target()
            )
        });
        let lines = group.iter().take(MAX_EVIDENCE).map(|&(at, damage)| self.describe(at, damage));
        let rest =
            group.len().checked_sub(MAX_EVIDENCE + 1).map(|more| format!("and {} more", more + 1));
        let cables = group.iter().filter_map(|(at, _)| match **at {
            Break::Down(port) => Some(Cable::on(self.context.snapshot, port).key()),
            _ => None,
        });
        let topic = match worst {
            Break::Down(_) => "down-ports".to_owned(),
            Break::Misdelivered(_) => "wrong-ports".to_owned(),
            Break::LeavesPlane(_) => "other-plane".to_owned(),
            _ => format!("lid-{}", lids.first()?),
        };
        let draft = Draft::new(About::subnet(topic), code, severity, message)
            .ports(places)
            .action(action)
            .weight(paths as f64);
        Some(
            draft
                .evidence(
                    remark.map(String::from).into_iter().chain(example).chain(lines).chain(rest),
                )
                .symptom_of(cables),
        )
    }

    fn places(&self, group: &Group<'_>) -> Vec<PortName> {
        let ports = group.iter().flat_map(|(at, _)| match at {
            Break::NoEntry(switch) => vec![switch.port(0)],
            Break::Down(port) | Break::Misdelivered(port) | Break::LeavesPlane(port) => vec![*port],
            Break::Loop(exits) => exits.clone(),
        });
        let mut seen = BTreeSet::new();
        ports.filter(|&port| seen.insert(port)).map(|port| self.context.name(port)).collect()
    }

    fn describe(&self, at: &Break, damage: &Damage) -> String {
        let snapshot = self.context.snapshot;
        let name = |port| self.context.name(port);
        let place = match at {
            Break::NoEntry(switch) => format!("{} has no route to", snapshot[*switch].name()),
            Break::Down(port) => format!("{} has no active link for", name(*port)),
            Break::LeavesPlane(port) => {
                format!("{} sends another chip the packets for", name(*port))
            }
            Break::Misdelivered(port) => match snapshot[*port].peer() {
                Some(peer) => {
                    format!("{} wrongly sends {} the packets for", name(*port), name(peer))
                }
                None => format!(
                    "{} routes to its own port 0 the packets for",
                    snapshot[port.node].name()
                ),
            },
            Break::Loop(exits) => {
                let round = exits.iter().chain(exits.first()).map(|&exit| name(exit).to_string());
                format!(
                    "the loop {} carries the packets for",
                    round.collect::<Vec<_>>().join(" -> ")
                )
            }
        };
        let owned = |lid: &Lid| match self.owners.get(lid) {
            Some(owner) => format!("{lid} ({})", snapshot[owner.node].name()),
            None => lid.to_string(),
        };
        let (shown, rest) = damage.lids.split_at(damage.lids.len().min(2));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        format!("{place} LID {}{more}", shown.iter().map(owned).collect::<Vec<_>>().join(", "))
    }
}

fn unreadable(context: &Context<'_>, routing: &Routing<'_>) -> Option<Draft> {
    let snapshot = context.snapshot;
    let switches = routing.channels.switches.iter().filter(|switch| switch.table.is_none());
    let switches: Vec<_> = switches.map(|switch| switch.id).collect();
    let names: Vec<_> = switches.iter().map(|&id| snapshot[id].name()).collect();
    let why =
        |&id: &NodeId| Some(format!("{}: {}", snapshot[id].name(), snapshot[id].routes_unread?));
    let lacks_file = |&id: &NodeId| snapshot[id].routes_unread == Some(ReadError::NoTable);
    let action = if switches.iter().all(lacks_file) {
        "Save the tables of all switches with dump_fts, and add that file with --from."
    } else {
        "Run the check again with a longer time-out: ibscope check --routes --timeout 2s. If a switch still does not answer, restart its management agent."
    };
    (!switches.is_empty()).then(|| {
        let message = format!(
            "the forwarding table of {} could not be read, so some routes were not checked",
            some_of(&names, 3)
        );
        Draft::new(About::whole_subnet(), Code::RoutesUnreadable, Severity::Warning, message)
            .ports(switches.iter().map(|id| context.name(id.port(0))))
            .evidence(switches.iter().filter_map(why))
            .action(action)
    })
}
