//! `ibnetdiscover`.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use anyhow::Result;
use ibscope_fabric::file::write_snapshot;
use ibscope_fabric::local::Need;
use ibscope_fabric::{NodeId, PortId};
use ibscope_wire::smp::{NodeInfo, NodeKind};
use ibscope_wire::{Guid, Record, Speed};

use super::common::{
    Access, Args, LOAD_CACHE, Listing, NAME_MAP, Names, Out, WINDOW, ascii_only, chassis,
    check_outputs, fields, load_cache,
};
use super::{Statuses, Tool};
use ibscope_core::files;

pub(super) const TOOL: Tool = Tool {
    name: "ibnetdiscover",
    about: "Print the topology",
    operands: "[OUTPUT_FILE]",
    flags: &[
        ("-f --full", "Add each port's raw speed, width and lane codes"),
        ("-s --show", "First list each cable with its directed route"),
        ("-l --list", "Only list the nodes"),
        ("-g --grouping", "Group the nodes by chassis"),
        ("-H --Hca_list", "Only list the adapters"),
        ("-S --Switch_list", "Only list the switches"),
        ("-R --Router_list", "Only list the routers"),
        NAME_MAP,
        ("--cache FILE", "Also save the fabric, as an ibscope snapshot"),
        LOAD_CACHE,
        ("--diff FILE", "Print what has changed since this cache"),
        (
            "--diffcheck KEYS",
            "What --diff compares. Choose from sw,ca,router,port,lid,nodedesc [default: sw,ca,router,port]",
        ),
        ("-p --ports", "A line for each port"),
        ("-m --max_hops", "Add the longest route and the number of MADs"),
        WINDOW,
    ],
    common: "zCPtyYevdhV",
    examples: "Examples:\n  ibnetdiscover > fabric.topo\n  ibnetdiscover --cache good.json > /dev/null\n  ibnetdiscover --diff good.json",
    statuses: Statuses::PROGRAM,
    run,
};

/// Each kind, with its key in --diffcheck and the flag that lists it.
const KINDS: [(NodeKind, &str, &str); 3] = [
    (NodeKind::Switch, "sw", "-S"),
    (NodeKind::Adapter, "ca", "-H"),
    (NodeKind::Router, "router", "-R"),
];

fn run(args: &Args, out: Out<'_>) -> Result<u8> {
    let checks = args.keys("--diffcheck", &["sw", "ca", "router", "port", "lid", "nodedesc"], 4)?;
    let file = args.operand(0).map(Path::new);
    let cache = args.value("--cache").map(Path::new);
    let outputs = Vec::from_iter(file.into_iter().chain(cache));
    check_outputs(args, &outputs)?;
    let names = Names::of(args);
    let past = args.value("--diff").map(|path| load_cache(args, path)).transpose()?;
    let (snapshot, mads) = match args.value("--load-cache") {
        Some(path) => (load_cache(args, path)?, 0),
        None => {
            let mut access = Access::open(args, Need::Smps)?;
            let snapshot = access.discover()?;
            let mads = access.connection.stats().sent;
            if outputs.iter().any(|path| files::would_replace(path)) {
                access.connection.confirm_local_link(&snapshot);
                access.connection.check_sweep(&snapshot)?;
            }
            (snapshot, mads)
        }
    };
    // The cache is saved first, because a closed standard output ends the program.
    cache.iter().try_for_each(|path| files::write(path, |out| write_snapshot(&snapshot, out)))?;

    let mut now = Printer::new(Listing::new(&snapshot, &names), args);
    let mut text = Vec::new();
    if args.has("-s") && !args.has("--load-cache") {
        now.steps(out)?;
    }
    if args.has("-p") {
        now.port_lines(out)?;
    } else if let Some(flag) = args.last_of(&["-l", "-H", "-S", "-R"]) {
        let listed = [KINDS[1], KINDS[0], KINDS[2]]
            .into_iter()
            .filter(|(.., own)| flag.is("-l") || flag.is(own));
        listed
            .flat_map(|(kind, ..)| now.listing.nodes(kind))
            .try_for_each(|node| now.list_line(&mut text, node))?;
    } else if let Some(past) = &past {
        let then = Printer::new(Listing::new(past, &names), args);
        for (kind, ..) in KINDS.into_iter().filter(|(_, key, _)| checks.contains(key)) {
            diff(&mut text, [&then, &now], kind, &checks)?;
        }
    } else {
        let chassis = args.has("-g").then(|| chassis::group(&snapshot)).transpose()?;
        now.heading(&mut text, args.has("-m").then_some(mads))?;
        now.topology(&mut text, chassis.map(|chassis| chassis.into_iter().collect()))?;
    }
    match file {
        Some(path) => files::write(path, |file| file.write_all(&text))?,
        None => out.write_all(&text)?,
    }
    Ok(0)
}

/// The names of a node kind: its letter in an ID, the prefix of `guid=`, its keyword in a record,
/// its name in a list, and its name with `-p`.
fn kind_names(kind: NodeKind) -> [&'static str; 5] {
    match kind {
        NodeKind::Switch => ["S", "switch", "Switch", "Switch", "SW"],
        NodeKind::Adapter => ["H", "ca", "Ca", "Ca", "CA"],
        NodeKind::Router => ["R", "rt", "Rt", "Router", "RT"],
        _ => ["?", "???", "???", "???", "??"],
    }
}

fn id(listing: &Listing<'_>, node: NodeId) -> String {
    let node = &listing.snapshot[node];
    format!("\"{}-{:016x}\"", kind_names(node.kind)[0], node.guid.0)
}

/// The line that starts a node's record. The node-name map applies only to switches here.
pub(super) fn node_line(listing: &Listing<'_>, node: NodeId) -> String {
    let known = &listing.snapshot[node];
    let start =
        format!("{}\t{} {}\t\t#", kind_names(known.kind)[2], known.port_count, id(listing, node));
    if !known.is_switch() {
        return format!(
            "{start} \"{}\"",
            ascii_only(known.description.as_deref().unwrap_or_default())
        );
    }
    let port0 = if known.enhanced_port0 == Some(true) { "enhanced" } else { "base" };
    let info = listing.info(node.port(0));
    format!(
        "{start} \"{}\" {port0} port 0 lid {} lmc {}",
        listing.name(node),
        info.lid(),
        info.lmc()
    )
}

struct Printer<'a> {
    listing: Listing<'a>,
    is_full: bool,
    /// When grouping, the number of each node's chassis.
    chassis: Option<HashMap<NodeId, usize>>,
}

impl<'a> Printer<'a> {
    fn new(listing: Listing<'a>, args: &Args) -> Self {
        Self { listing, is_full: args.has("-f"), chassis: None }
    }

    fn rate(&self, port: PortId) -> (String, String) {
        let width = self.listing.info(port).width_active();
        let speed = self.listing.speed(port);
        (
            width.lanes().map_or("??".into(), |_| width.to_string()),
            if Speed::KNOWN.contains(&speed) { speed.to_string() } else { "???".into() },
        )
    }

    fn steps(&self, out: Out<'_>) -> io::Result<()> {
        self.listing.walk().into_iter().try_for_each(|step| {
            let node = &self.listing.snapshot[step.entry.node];
            let port = self.listing.snapshot.agent_port(step.entry);
            let kind =
                fields::value(&NodeInfo::KIND, NodeInfo::default().with_kind(node.kind).as_bytes());
            let new_or_known = if step.is_new { "new" } else { "known" };
            let (first, last) = fields::lids(self.listing.info(port)).into_inner();
            let name = self.listing.name(port.node);
            write!(out, "DR path slid 0; dlid 0; {} -> {new_or_known} {kind} ", step.route)?;
            writeln!(
                out,
                "{{{:016x}}} portnum {} lid {first}-{last} \"{name}\"",
                node.guid.0, port.number
            )
        })
    }

    fn port_lines(&self, out: Out<'_>) -> io::Result<()> {
        let listing = &self.listing;
        let end = |port: PortId| {
            format!(
                "{} {:5} {:2} {}",
                kind_names(listing.snapshot[port.node].kind)[4],
                listing.lid(port),
                port.number,
                listing.guid(port)
            )
        };
        listing.snapshot.nodes().flat_map(|(node, _)| listing.ports(node).rev()).try_for_each(
            |port| {
                let (width, speed) = self.rate(port);
                let name = listing.name(port.node);
                write!(out, "{} {width} {speed}", end(port))?;
                match listing.peer(port) {
                    Some(peer) => writeln!(
                        out,
                        " - {} ( '{name}' - '{}' )",
                        end(peer),
                        listing.name(peer.node)
                    ),
                    None => writeln!(out, "{:36}'{name}'", ""),
                }
            },
        )
    }

    fn list_line(&self, out: Out<'_>, id: NodeId) -> io::Result<()> {
        let node = &self.listing.snapshot[id];
        let name = self.listing.name(id);
        let kind = kind_names(node.kind)[3];
        let (vendor, device) = node.model().unwrap_or_default();
        writeln!(
            out,
            "{kind}\t : {} ports {} devid {device:#x} vendid {vendor:#x} \"{name}\"",
            node.guid, node.port_count
        )
    }

    fn heading(&self, out: Out<'_>, mads: Option<u64>) -> io::Result<()> {
        writeln!(
            out,
            "#\n# Topology file: generated on {}\n#",
            chrono::Local::now().format("%a %b %e %T %Y")
        )?;
        if let Some(mads) = mads {
            let hops = self.listing.walk().last().map_or(0, |step| step.route.ports().len());
            writeln!(out, "# Reported max hops discovered: {hops}\n# Total MADs used: {mads}")?;
        }
        self.listing.snapshot.origin.iter().try_for_each(|&origin| {
            writeln!(
                out,
                "# Initiated from node {:016x} port {:016x}",
                self.listing.snapshot[origin.node].guid.0,
                self.listing.guid(origin).0
            )
        })
    }

    fn topology(
        &mut self,
        out: Out<'_>,
        chassis: Option<Vec<(Guid, Vec<NodeId>)>>,
    ) -> io::Result<()> {
        let snapshot = self.listing.snapshot;
        let mut printed = HashSet::new();
        if let Some(chassis) = chassis {
            let numbered = || (1..).zip(&chassis);
            self.chassis = Some(
                numbered()
                    .flat_map(|(number, (_, nodes))| nodes.iter().map(move |&node| (node, number)))
                    .collect(),
            );
            for (number, (guid, nodes)) in numbered() {
                writeln!(out, "\nChassis {number} (guid {:#x})", guid.0)?;
                let place =
                    |&node: &NodeId| match (chassis::slot(&snapshot[node]), snapshot[node].kind) {
                        (Some(slot), _) => (usize::from(!slot.is_spine), slot.number, node),
                        (None, NodeKind::Switch) => (2, 0, node),
                        (None, NodeKind::Adapter) => (3, 0, node),
                        (None, _) => (usize::MAX, 0, node),
                    };
                let mut places: Vec<_> = nodes.iter().map(place).collect();
                places.sort_unstable();
                for (section, title) in
                    ["Spine Nodes", "Line Nodes", "Chassis Switches", "Chassis CAs"]
                        .into_iter()
                        .enumerate()
                {
                    write!(out, "\n# {title}")?;
                    for &(.., node) in places.iter().filter(|place| place.0 == section) {
                        self.record(out, node, "")?;
                        printed.insert(node);
                    }
                }
            }
            writeln!(out, "\nNon-Chassis Nodes")?;
        }
        let rest = KINDS.into_iter().flat_map(|(kind, ..)| self.listing.nodes(kind));
        rest.filter(|node| !printed.contains(node)).try_for_each(|node| self.record(out, node, ""))
    }

    fn record(&self, out: Out<'_>, node: NodeId, mark: &str) -> io::Result<()> {
        self.record_header(out, node, [mark; 2])?;
        self.listing.ports(node).try_for_each(|port| self.link(out, port, mark))
    }

    /// A record without its links. `last_mark` starts the last line, and `mark` starts the others.
    fn record_header(
        &self,
        out: Out<'_>,
        id: NodeId,
        [mark, last_mark]: [&str; 2],
    ) -> io::Result<()> {
        let node = &self.listing.snapshot[id];
        let (vendor, device) = node.model().unwrap_or_default();
        let chassis = self.chassis.as_ref().and_then(|numbers| numbers.get(&id));
        writeln!(out, "\n{mark}vendid={vendor:#x}\n{mark}devid={device:#x}")?;
        if let Some(Guid(system @ 1..)) = node.system_guid {
            writeln!(
                out,
                "{mark}sysimgguid={system:#x}{}",
                chassis.map(|number| format!("\t\t# Chassis {number}")).unwrap_or_default()
            )?;
        }
        write!(out, "{mark}{}guid={:#x}", kind_names(node.kind)[1], node.guid.0)?;
        if node.is_switch() {
            write!(
                out,
                "({:x}){}",
                self.listing.guid(id.port(0)).0,
                if self.chassis.is_some() { "\t# " } else { "" }
            )?;
        }
        if let Some(slot) = chassis.and(chassis::slot(node)) {
            write!(
                out,
                "{} {} {} Chip {}",
                ascii_only(slot.model),
                if slot.is_spine { "Spine" } else { "Line" },
                slot.number,
                slot.chip
            )?;
        }
        writeln!(out, "\n{last_mark}{}", node_line(&self.listing, id))
    }

    fn link(&self, out: Out<'_>, port: PortId, mark: &str) -> io::Result<()> {
        let listing = &self.listing;
        let info = self.listing.info(port);
        let Some(peer) = listing.peer(port) else { return Ok(()) };
        let is_switch = listing.snapshot[port.node].is_switch();
        // What follows a port's number: an adapter's GUID, or the number on a director's front.
        let suffix = |end: PortId, gap: &str| match chassis::front_port(listing.snapshot, end) {
            _ if !listing.snapshot[end.node].is_switch() => {
                format!("{gap}({:x}) ", listing.guid(end).0)
            }
            Some(outer) if self.chassis.is_some() => format!("[ext {outer}]"),
            _ => String::new(),
        };
        write!(
            out,
            "{mark}[{}]{}\t{}[{}]{}\t\t# ",
            port.number,
            suffix(port, ""),
            id(listing, peer.node),
            peer.number,
            suffix(peer, if is_switch { "" } else { " " })
        )?;
        if !is_switch {
            write!(out, "lid {} lmc {} ", info.lid(), info.lmc())?;
        }
        let (width, speed) = self.rate(port);
        write!(out, "\"{}\" lid {} {width}{speed}", listing.name(peer.node), listing.lid(peer))?;
        if self.is_full {
            write!(
                out,
                " s={} w={} v={}",
                info.speed_active(),
                info.width_active().code(),
                info.vl_capacity()
            )?;
        }
        writeln!(out)
    }
}

fn diff(
    out: Out<'_>,
    [then, now]: [&Printer<'_>; 2],
    kind: NodeKind,
    checks: &[&str],
) -> io::Result<()> {
    let old = &then.listing;
    let new = &now.listing;
    for old_node in old.nodes(kind) {
        let Some(new_node) = new.same_node(old, old_node) else {
            then.record(out, old_node, "< ")?;
            continue;
        };
        let mut lines = Vec::new();
        let counts = [old.snapshot[old_node].port_count, new.snapshot[new_node].port_count];
        if counts[0] != counts[1] {
            writeln!(
                &mut lines as Out<'_>,
                "< numports = {}\n> numports = {}",
                counts[0], counts[1]
            )?;
        } else {
            for (before, after) in
                (1..=counts[0]).map(|number| (old_node.port(number), new_node.port(number)))
            {
                let both = old.discovered(before).and(new.discovered(after)).is_some();
                let is_renumbered = checks.contains(&"lid") && old.lid(before) != new.lid(after);
                let is_replaced = checks.contains(&"port") && old.guid(before) != new.guid(after);
                if old.has_other_peer(before, (new, after), checks)
                    || (both && (is_renumbered || is_replaced))
                {
                    then.link(&mut lines, before, "< ")?;
                    now.link(&mut lines, after, "> ")?;
                }
            }
        }
        if old.has_other_identity(old_node, (new, new_node), checks) {
            then.record_header(out, old_node, ["", "< "])?;
            writeln!(out, "> {}", node_line(new, new_node))?;
        } else if !lines.is_empty() {
            then.record_header(out, old_node, [""; 2])?;
        }
        out.write_all(&lines)?;
    }
    new.nodes(kind)
        .filter(|&new_node| old.same_node(new, new_node).is_none())
        .try_for_each(|new_node| now.record(out, new_node, "> "))
}
