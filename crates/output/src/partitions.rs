//! The partitions with their members, and whether two hosts can talk.

use std::collections::BTreeSet;
use std::io::{self, Write};

use ibscope_fabric::partitions::{Obstacle, Reach};
use ibscope_fabric::{Planes, PortId, PortName, Snapshot, Target, compress_hosts, count, some_of};
use serde::Serialize;

use crate::json::{self, JsonStyle};
use crate::table;

#[derive(Serialize)]
struct Row {
    pkey: u16,
    full: Vec<String>,
    limited: Vec<String>,
    /// These counts include the switches.
    full_ports: usize,
    limited_ports: usize,
}

/// Every partition that has a member in a snapshot's scope.
#[derive(Serialize)]
pub struct Table<'a> {
    partitions: Vec<Row>,
    /// The end ports whose table is unknown.
    unread: Vec<PortName>,
    #[serde(skip)]
    snapshot: &'a Snapshot,
}

fn names(snapshot: &Snapshot, ports: impl IntoIterator<Item = PortId>) -> Vec<PortName> {
    ports.into_iter().map(|port| snapshot.name_of(port)).collect()
}

fn some_names(ports: &[PortName]) -> String {
    some_of(&Vec::from_iter(ports.iter().map(ToString::to_string)), 4)
}

fn host_list(hosts: &[String]) -> String {
    compress_hosts(hosts.iter().map(String::as_str))
}

fn keys<'a>(keys: impl IntoIterator<Item = &'a u16>) -> String {
    some_of(&Vec::from_iter(keys.into_iter().map(|key| format!("{key:#06x}"))), 16)
}

impl<'a> Table<'a> {
    /// The partitions of `snapshot`. Each is listed with all of its members.
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let in_scope = snapshot.partitions().into_iter().filter(|partition| {
            partition
                .full
                .iter()
                .chain(&partition.limited)
                .any(|&port| snapshot.scope.contains(port))
        });
        let planes = Planes::of(snapshot);
        let rows = in_scope.map(|partition| Row {
            pkey: partition.pkey,
            full: snapshot.member_names(&partition.full),
            limited: snapshot.member_names(&partition.limited),
            full_ports: planes.count_ports(snapshot, &partition.full),
            limited_ports: planes.count_ports(snapshot, &partition.limited),
        });
        Self {
            partitions: rows.collect(),
            unread: names(snapshot, snapshot.ports_without_partitions()),
            snapshot,
        }
    }

    /// Writes text for people.
    pub fn text(&self, out: impl Write) -> io::Result<()> {
        table::aligned(out, |out| {
            crate::text::write_scope(out, self.snapshot.scope.description())?;
            writeln!(out, "P_KEY\tMEMBERS\tPORTS\tHOSTS")?;
            for row in &self.partitions {
                let kinds = [
                    ("full", row.full_ports, &row.full),
                    ("limited", row.limited_ports, &row.limited),
                ];
                // That a partition has no full member is worth a line.
                for (kind, ports, hosts) in
                    kinds.into_iter().filter(|it| it.0 == "full" || it.1 > 0)
                {
                    let hosts = match ports {
                        0 => "none, so no two ports can talk".into(),
                        _ if hosts.is_empty() => "only switches".into(),
                        _ => host_list(hosts),
                    };
                    writeln!(out, "{:#06x}\t{kind}\t{ports}\t{hosts}", row.pkey)?;
                }
            }
            write!(
                out,
                "\n{}. Two members can talk if at least one is full.",
                count(self.partitions.len(), "partition")
            )?;
            if !self.unread.is_empty() {
                write!(out, " Not checked: the P_Key tables of {}.", some_names(&self.unread))?;
            }
            writeln!(out)
        })
    }

    /// Writes JSON.
    pub fn json(&self, out: impl Write, style: JsonStyle) -> io::Result<()> {
        json::write_with_scope(out, style, &self.snapshot.scope, self)
    }

    /// Writes a row for each partition.
    pub fn csv(&self, out: impl Write) -> io::Result<()> {
        let rows = self.partitions.iter().map(|row| {
            let counts = [row.full_ports, row.limited_ports].map(|ports| ports.to_string());
            [format!("{:#06x}", row.pkey), host_list(&row.full), host_list(&row.limited)]
                .into_iter()
                .chain(counts)
                .collect()
        });
        table::csv(out, ["pkey", "full", "limited", "full_ports", "limited_ports"], rows)
    }
}

/// As in "the switch port leaf1:7 drops it on plane 2".
fn in_words(snapshot: &Snapshot, obstacle: Obstacle, planes: &BTreeSet<u8>) -> String {
    let what = match obstacle {
        Obstacle::Dropped(port) => {
            format!("the switch port {} drops it", snapshot.whole_name_of(port))
        }
        Obstacle::Missing(port) => format!("{} lacks it", snapshot[port.node].name()),
        Obstacle::BothLimited => "both are only limited members".into(),
    };
    let numbers = Vec::from_iter(planes.iter().map(u8::to_string));
    match &numbers[..] {
        [] => what,
        [only] => format!("{what} on plane {only}"),
        [others @ .., last] => format!("{what} on planes {} and {last}", others.join(", ")),
    }
}

/// A [`Reach`], with what is needed to show it.
pub struct Pair<'a> {
    /// The fabric.
    pub snapshot: &'a Snapshot,
    /// The two hosts.
    pub targets: [&'a Target; 2],
    /// What their tables allow.
    pub reach: &'a Reach,
}

impl Pair<'_> {
    /// Writes the answer, and then the reasons.
    pub fn text(&self, mut out: impl Write) -> io::Result<()> {
        let Self { snapshot, targets: [first, second], reach } = self;
        match reach.can_talk() {
            Some(true) => {
                writeln!(out, "{first} and {second} can talk, with P_Key {}.", keys(&reach.usable))
            }
            Some(false) => writeln!(out, "{first} and {second} cannot talk."),
            None => writeln!(out, "Whether {first} and {second} can talk is unknown."),
        }?;
        if !reach.both_limited.is_empty() {
            writeln!(out, "Both are only limited members of {}.", keys(&reach.both_limited))?;
        }
        for (pkey, obstacles) in &reach.blocked {
            for (&obstacle, planes) in obstacles {
                let why = in_words(snapshot, obstacle, planes);
                writeln!(out, "Both have {pkey:#06x}, but {why}.")?;
            }
        }
        for target in &reach.virtual_ports {
            writeln!(
                out,
                "{target} is a virtual port, and the partitions of virtual ports are not read. Where {target} runs, its P_Keys are in /sys/class/infiniband/*/ports/*/pkeys."
            )?;
        }
        if !reach.unknown.is_empty() {
            let ports = names(snapshot, reach.unknown.iter().copied());
            writeln!(out, "Not checked: the P_Key tables of {}.", some_names(&ports))?;
        }
        if reach.can_talk() == Some(false) { self.next_step(out) } else { Ok(()) }
    }

    /// Writes which partitions each host is in, and how to let the two talk.
    fn next_step(&self, mut out: impl Write) -> io::Result<()> {
        let reach = self.reach;
        if reach.both_limited.is_empty() && reach.blocked.is_empty() {
            writeln!(out, "The two have no partition in common.")?;
        }
        for (target, own) in self.targets.iter().zip(&reach.memberships) {
            let kinds = [(true, "full"), (false, "limited")].map(|(is_full, kind)| {
                let pkeys = keys(own.keys().filter(|pkey| own[*pkey] == is_full));
                (!pkeys.is_empty()).then(|| format!("a {kind} member of {pkeys}"))
            });
            let kinds = kinds.into_iter().flatten().reduce(|a, b| format!("{a}, and {b}"));
            writeln!(out, "{target} is {}.", kinds.as_deref().unwrap_or("in no partition"))?;
        }
        let step = if reach.blocked.is_empty() {
            "To let them talk, put both in one partition in the subnet manager's partitions.conf, at least one as a full member. Then make the subnet manager sweep again (for OpenSM, send it SIGHUP)."
        } else {
            "Make the subnet manager sweep again (for OpenSM, send it SIGHUP). If the key still does not work, run ibscope check --audit, and look in the subnet manager's log."
        };
        writeln!(out, "-> {step}")
    }

    /// Writes the keys of [`Table::json`], and the answer.
    pub fn json(&self, out: impl Write, style: JsonStyle) -> io::Result<()> {
        let Self { snapshot, reach, .. } = self;
        let body = serde_json::json!({
            "can_talk": reach.can_talk(),
            "usable": reach.usable,
            "both_limited": reach.both_limited,
            "blocked": Vec::from_iter(reach.blocked.keys()),
            "partitions": Table::of(snapshot).partitions,
            "virtual_ports": Vec::from_iter(reach.virtual_ports.iter().map(Target::to_string)),
            "unread": names(snapshot, reach.unknown.iter().copied()),
        });
        json::write(out, style, body)
    }

    /// Writes a row for each partition that both hosts are in.
    pub fn csv(&self, out: impl Write) -> io::Result<()> {
        let usable = self.reach.usable.iter().map(|pkey| (pkey, "usable"));
        let limited = self.reach.both_limited.iter().map(|pkey| (pkey, "both_limited"));
        let blocked = self.reach.blocked.keys().map(|pkey| (pkey, "blocked"));
        let rows = usable
            .chain(limited)
            .chain(blocked)
            .map(|(pkey, state)| vec![format!("{pkey:#06x}"), state.into()]);
        table::csv(out, ["pkey", "state"], rows)
    }
}
