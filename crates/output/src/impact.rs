//! What depends on a link or switch.

use std::io::{self, Write};

use ibscope_fabric::{
    Planes, PortId, PortName, Snapshot, adaptive_words, bit_ranges, compress_hosts, count,
    printable, set_bits, some_of,
};
use ibscope_jobs::Job;
use ibscope_jobs::impact::{AffectedJob, Capacity, Impact, LinkRole, Outage};
use serde_json::json;

use crate::json::{self, JsonStyle};
use crate::table;

const NAMES_SHOWN: usize = 8;

/// An [`Impact`], with what is needed to show it.
pub struct Listing<'a> {
    /// The fabric.
    pub snapshot: &'a Snapshot,
    /// What would be taken out.
    pub outage: &'a Outage,
    /// What would happen.
    pub impact: &'a Impact,
    /// The running jobs, or why they are unknown.
    pub jobs: Result<&'a [Job], String>,
}

impl Listing<'_> {
    /// Writes it for people.
    pub fn text(&self, mut out: impl Write) -> io::Result<()> {
        let out: &mut dyn Write = &mut out;
        let Self { snapshot, outage, impact, .. } = self;
        if !outage.ports().iter().any(|&port| snapshot[port].is_cabled()) {
            return writeln!(out, "{} has no link, so no traffic crosses it.", self.subject());
        }
        writeln!(out, "Without {}:\n", self.subject())?;
        table::aligned(&mut *out, |out| {
            writeln!(out, "Traffic can cross it\t{}", hosts(&impact.hosts))?;
            for (line, text) in self.cut_off().iter().enumerate() {
                writeln!(out, "{}\t{text}", if line == 0 { "Cut off" } else { "" })?;
            }
            let groups = impact.capacity.chunk_by(|a, b| capacity(a) == capacity(b));
            for (line, group) in groups.enumerate() {
                let names = compress_hosts(group.iter().map(|it| it.name.as_str()));
                let heading = if line == 0 { "Capacity left" } else { "" };
                writeln!(out, "{heading}\t{names}: {}", capacity(&group[0]))?;
            }
            let Ok(running) = self.jobs else { return Ok(()) };
            let jobs = impact.jobs(running);
            if jobs.is_empty() {
                writeln!(out, "Running jobs\tnone on these hosts")?;
            }
            for (line, affected) in jobs.iter().enumerate() {
                writeln!(
                    out,
                    "{}\t{}",
                    if line == 0 { "Running jobs" } else { "" },
                    job(affected)
                )?;
            }
            Ok(())
        })?;
        if let Some(words) = self.rerouting() {
            writeln!(out, "\n{words}")?;
        }
        let unchecked = self.unchecked();
        if unchecked.is_empty() {
            return Ok(());
        }
        writeln!(out, "\nNot checked: {}.", unchecked.join(", "))
    }

    /// Writes it as JSON.
    pub fn json(&self, out: impl Write, style: JsonStyle) -> io::Result<()> {
        let Self { snapshot, outage, impact, .. } = self;
        let job = |affected: AffectedJob<'_>| {
            let AffectedJob { job, hosts, cut_off, .. } = affected;
            json!({ "id": job.id, "name": job.name, "user": job.user, "hosts": hosts, "cut_off": cut_off })
        };
        let jobs = impact.jobs(self.jobs.as_deref().unwrap_or_default());
        let body = json!({
            "links": self.links(),
            "hosts": impact.hosts,
            "cut_off": impact.cut_off,
            "cut_off_ports": self.names(&impact.cut_off_ports),
            "cut_off_switches": self.cut_off_switches(),
            "cuts_off_manager": impact.cuts_off_manager,
            "capacity": impact.capacity,
            "adaptive_sls": snapshot.shared_adaptive_sls(outage.switches_at_ends(snapshot)).map(|sls| Vec::from_iter(set_bits(sls))),
            "jobs": self.jobs.is_ok().then(|| jobs.into_iter().map(job).collect::<Vec<_>>()),
            "unchecked": self.unchecked(),
        });
        json::write(out, style, body)
    }

    /// What becomes of the traffic that has another path. The switches at the ends decide.
    fn rerouting(&self) -> Option<String> {
        const STOPS: &str = "stops until the subnet manager has rerouted";
        const SPREADS: &str = "is spread over the parallel links";
        let Self { snapshot, outage, impact, .. } = self;
        let has_other_path =
            outage.links(snapshot).any(|it| it.joins_switches() && !it.joins_chips())
                && (impact.cut_off.is_empty() || impact.cut_off != impact.hosts);
        let switches = outage.switches_at_ends(snapshot);
        let sls =
            snapshot.shared_adaptive_sls(switches.iter().copied()).filter(|_| has_other_path)?;
        let traffic =
            if impact.cut_off.is_empty() { "traffic" } else { "the other hosts' traffic" };
        let state = adaptive_words(sls);
        let verdict = match sls {
            0 => {
                let off = switches.iter().filter(|&&it| snapshot[it].adaptive_sls() == Some(0));
                let off: Vec<_> = off.map(|&it| (it, ())).collect();
                let state = match off.len() {
                    0 => "on for different SLs at the ends".to_owned(),
                    all if all == switches.len() => state,
                    _ => {
                        let off = Planes::of(snapshot).group_nodes(snapshot, off);
                        let names: Vec<_> = off.into_iter().map(|(_, name, ())| name).collect();
                        format!("off on {}", some_of(&names, NAMES_SHOWN))
                    }
                };
                format!("{state}, so {traffic} that is routed this way {STOPS}")
            }
            u16::MAX => format!("{state}, so {traffic} {SPREADS}, and all of it may slow down"),
            _ => format!(
                "{state}, so {traffic} on SL {} {SPREADS}, and may slow down.\n\
                 On SL {}, traffic that is routed this way {STOPS}",
                bit_ranges(sls),
                bit_ranges(!sls)
            ),
        };
        Some(format!("Adaptive routing is {verdict}."))
    }

    /// The ends of each cable, or of each single plane.
    fn links(&self) -> Vec<[PortName; 2]> {
        let links = self.outage.links(self.snapshot).filter(|link| !link.joins_chips());
        let cables = Planes::of(self.snapshot).group(self.snapshot, links.map(|link| (link, ())));
        cables.iter().map(|(cable, ())| cable.names()).collect()
    }

    fn subject(&self) -> String {
        let Self { snapshot, outage, .. } = self;
        let planes = Planes::of(snapshot);
        match (outage.switch(), &self.links()[..]) {
            (Some(switch), _) if outage.is_whole_switch(snapshot, &planes) => {
                snapshot[switch].name()
            }
            (Some(chip), _) => snapshot[chip].chip_name(),
            (None, [[a, b]]) => format!("the link {a} <-> {b}"),
            (None, []) => {
                let ports = outage.ports().iter();
                let mut names: Vec<_> =
                    ports.map(|&it| snapshot.whole_name_of(it).to_string()).collect();
                names.dedup();
                some_of(&names, NAMES_SHOWN)
            }
            (None, links) => {
                // The planes of one port are several links if one of them is miswired.
                let whole = |port| planes.aggregated_port(snapshot, port);
                let ends = || outage.links(snapshot).map(|link| link.ends().map(whole));
                let mut first = ends().take(1).flatten();
                if let Some(port) = first.find(|port| ends().all(|it| it.contains(port))) {
                    return format!("the links of {}", snapshot.whole_name_of(port));
                }
                let ends: Vec<_> = links.iter().map(|[_, end]| end.to_string()).collect();
                format!("the links of {}", some_of(&ends, NAMES_SHOWN))
            }
        }
    }

    fn names(&self, ports: &[PortId]) -> Vec<PortName> {
        ports.iter().map(|&port| self.snapshot.name_of(port)).collect()
    }

    fn list(&self, ports: &[PortId]) -> String {
        some_of(&Vec::from_iter(self.names(ports).iter().map(ToString::to_string)), NAMES_SHOWN)
    }

    fn cut_off_switches(&self) -> Vec<String> {
        self.impact.cut_off_switches.iter().map(|&switch| self.snapshot[switch].name()).collect()
    }

    fn cut_off(&self) -> Vec<String> {
        let impact = self.impact;
        let mut lines = Vec::new();
        if !impact.cut_off.is_empty() {
            let adapters = count(impact.cut_off_ports.len(), "adapter port");
            lines.push(format!("{adapters} of {}", hosts(&impact.cut_off)));
        }
        let switches = self.cut_off_switches();
        if !switches.is_empty() {
            let names = some_of(&switches, NAMES_SHOWN);
            lines.push(format!("{}: {names}", count(switches.len(), "switch")));
        }
        if impact.cuts_off_manager == Some(true) {
            lines.push("the master subnet manager".into());
        }
        if lines.is_empty() {
            let is_certain = impact.unknown_behind.is_empty();
            lines.push(if is_certain { "nothing" } else { "nothing that answers" }.into());
        }
        lines
    }

    fn unchecked(&self) -> Vec<String> {
        let silent = &self.impact.unknown_behind;
        let behind = format!("what is behind {} (it does not answer)", self.list(silent));
        let jobs = self.jobs.as_ref().err().map(|why| format!("running jobs ({why})"));
        (!silent.is_empty()).then_some(behind).into_iter().chain(jobs).collect()
    }
}

fn hosts(names: &[String]) -> String {
    if names.is_empty() {
        return "no host".into();
    }
    format!("{}: {}", count(names.len(), "host"), compress_hosts(names.iter().map(String::as_str)))
}

fn capacity(left: &Capacity) -> String {
    let noun = if left.role == LinkRole::Uplink { "uplink" } else { "adapter port" };
    let mut text = format!("{} of {}", left.links_left, count(left.links, noun));
    if let Some((gbps_left, gbps)) = left.gbps_left.zip(left.gbps) {
        text += &format!(", {gbps_left} of {gbps} Gb/s");
    }
    if left.links_expected > left.links {
        text += &format!("; it should have {}", count(left.links_expected, noun));
    }
    text
}

fn job(affected: &AffectedJob<'_>) -> String {
    let Job { id, name, user, .. } = affected.job;
    let list = |hosts: &[&str]| printable(&compress_hosts(hosts.iter().copied())).into_owned();
    let effect = if affected.cut_off.is_empty() {
        format!("runs on {}", list(&affected.hosts))
    } else {
        format!("loses an adapter on {}", list(&affected.cut_off))
    };
    format!("{id} ({}, {user}) {effect}", printable(name))
}
