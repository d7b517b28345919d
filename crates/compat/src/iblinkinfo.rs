//! `iblinkinfo`.

use std::io;

use anyhow::Result;
use ibscope_fabric::local::Need;
use ibscope_fabric::{NodeId, PortId, Snapshot};
use ibscope_wire::smp::NodeKind;

use super::common::{
    Access, Args, Exit, LOAD_CACHE, Listing, NAME_MAP, Names, Out, Settings, StartNode, WINDOW,
    load_cache,
};
use super::{Statuses, Tool};

pub(super) const TOOL: Tool = Tool {
    name: "iblinkinfo",
    about: "Print each port's link",
    operands: "",
    flags: &[
        NAME_MAP,
        ("-S --switch GUID", "Only the node that has this port GUID"),
        ("-G --port-guid GUID", "The same as -S"),
        ("-D --Direct ROUTE", "Only the node at this directed route"),
        ("-a --all", "With -S, -G or -D, also print the neighbouring nodes"),
        (
            "-n --hops N",
            "How many hops to discover from the named node [default: 1]. If no node is named, hops count from the local node",
        ),
        ("-d --down", "Only ports that are down"),
        ("-l --line", "Print each link on one complete line, without headings"),
        ("-p --additional", "Add the head-of-queue life and the stall count"),
        LOAD_CACHE,
        ("--diff FILE", "Print what has changed since this cache"),
        (
            "--diffcheck KEYS",
            "What --diff compares. Choose from port,state,lid,nodedesc [default: port,state]",
        ),
        ("--filterdownports FILE", "Leave out the ports that are down in this cache too"),
        WINDOW,
        ("--switches-only", "Only switches"),
        ("--cas-only", "Only adapters"),
    ],
    common: "zCPtsyYevhV",
    examples: "Examples:\n  iblinkinfo --switches-only -l\n  iblinkinfo -S 0x0002c90300000050\n  iblinkinfo --diff good.json",
    statuses: Statuses::PROGRAM,
    run,
};

const NO_FABRIC: u8 = 1;

fn run(args: &Args, out: Out<'_>) -> Result<u8> {
    let checks = args.keys("--diffcheck", &["port", "state", "lid", "nodedesc"], 2)?;
    let settings = Settings::of(args)?;
    let names = Names::of(args);
    let hops = args.number("-n")?;
    let load = |flag| args.value(flag).map(|path| load_cache(args, path)).transpose();
    let past = load("--diff");
    let filter = load("--filterdownports");
    let past = past?;
    let filter = filter?;
    let (snapshot, start_node) =
        read(args, settings, hops).map_err(|error| Exit::with(NO_FABRIC, error))?;

    let listing = Listing::new(&snapshot, &names);
    let filter = filter.as_ref().map(|filter| Listing::new(filter, &names));
    let printer =
        Printer { args, filter, is_by_line: args.has("-l"), has_settings: args.has("-p") };
    let only = args
        .last_of(&["--switches-only", "--cas-only"])
        .map(|flag| if flag.is("--cas-only") { NodeKind::Adapter } else { NodeKind::Switch });
    let start_node = start_node
        .filter(|_| !args.has("-a"))
        .map(|start_node| start_node.find(&listing, args).map(|node| snapshot[node].guid));
    let chosen = |snapshot: &Snapshot| -> Vec<_> {
        let nodes = snapshot.nodes().filter(|(_, node)| only.is_none_or(|kind| kind == node.kind));
        nodes
            .filter(|(_, node)| start_node.is_none_or(|guid| guid == Some(node.guid)))
            .map(|(id, _)| id)
            .collect()
    };
    let Some(past) = past else {
        chosen(&snapshot).into_iter().try_for_each(|node| printer.node(out, &listing, node, ""))?;
        return Ok(0);
    };
    let old = Listing::new(&past, &names);
    for old_node in chosen(&past) {
        match listing.same_node(&old, old_node) {
            Some(new_node) => {
                printer.diff(out, [(&old, old_node), (&listing, new_node)], &checks)?
            }
            None => printer.node(out, &old, old_node, "< ")?,
        }
    }
    let added = chosen(&snapshot)
        .into_iter()
        .filter(|&new_node| old.same_node(&listing, new_node).is_none());
    added.into_iter().try_for_each(|new_node| printer.node(out, &listing, new_node, "> "))?;
    Ok(0)
}

fn read(
    args: &Args,
    settings: Settings,
    hops: Option<u8>,
) -> Result<(Snapshot, Option<StartNode>)> {
    let start_node = StartNode::of(args)?;
    let snapshot = match args.value("--load-cache") {
        Some(path) => load_cache(args, path)?,
        None => {
            Access::with(args, settings, Need::Smps)?.discover_part(start_node.as_ref(), hops)?
        }
    };
    Ok((snapshot, start_node))
}

struct Printer<'a> {
    args: &'a Args,
    filter: Option<Listing<'a>>,
    is_by_line: bool,
    has_settings: bool,
}

impl Printer<'_> {
    fn node(
        &self,
        out: Out<'_>,
        listing: &Listing<'_>,
        node: NodeId,
        mark: &str,
    ) -> io::Result<()> {
        let only_down = self.args.has("-d");
        let mut ports =
            listing.ports(node).filter(|&port| !only_down || listing.is_down(port)).peekable();
        if ports.peek().is_some() {
            self.heading(out, listing, node, mark)?;
        }
        ports.try_for_each(|port| self.port(out, listing, port, mark))
    }

    fn heading(
        &self,
        out: Out<'_>,
        listing: &Listing<'_>,
        node: NodeId,
        mark: &str,
    ) -> io::Result<()> {
        let name = listing.name(node);
        match listing.snapshot[node].kind {
            _ if self.is_by_line => Ok(()),
            NodeKind::Switch => {
                writeln!(out, "{mark}Switch: {} {name}:", listing.guid(node.port(0)))
            }
            NodeKind::Adapter => writeln!(out, "{mark}CA: {name}:"),
            NodeKind::Router => writeln!(out, "{mark}Router: {name}:"),
            _ => writeln!(out, "{mark}??: {name}:"),
        }
    }

    fn port(
        &self,
        out: Out<'_>,
        listing: &Listing<'_>,
        port: PortId,
        mark: &str,
    ) -> io::Result<()> {
        let info = listing.info(port);
        let is_down = listing.is_down(port);
        let guid = listing.guid(port);
        let was_down = |filter: &Listing<'_>| {
            filter
                .same_node(listing, port.node)
                .is_some_and(|node| filter.is_down(node.port(port.number)))
        };
        if is_down && self.filter.as_ref().is_some_and(was_down) {
            return Ok(());
        }
        if self.is_by_line {
            write!(out, "{mark}{guid} \"{:>30}\" ", listing.name(port.node))?;
        } else if listing.snapshot[port.node].is_switch() {
            write!(out, "{mark}      ")?;
        } else {
            write!(out, "{mark}      {guid} ")?;
        }
        write!(out, "{:6} {} =={}", listing.lid(port), listing.numbers(port), listing.link(port))?;
        if self.has_settings && !is_down {
            write!(out, " (HOQ:{} VL_Stall:{})", info.head_of_queue_life(), info.vl_stall_count())?;
        }
        match listing.peer(port) {
            None if !is_down => writeln!(out, "==>      \"Port not available\""),
            _ => writeln!(out, "==>  {}", listing.far_end(port, self.is_by_line)),
        }
    }

    fn diff(
        &self,
        out: Out<'_>,
        [(old, old_node), (new, new_node)]: [(&Listing<'_>, NodeId); 2],
        checks: &[&str],
    ) -> io::Result<()> {
        let counts = [old.snapshot[old_node].port_count, new.snapshot[new_node].port_count];
        let pairs = (1..=counts[0])
            .filter(|_| counts[0] == counts[1])
            .map(|number| (old_node.port(number), new_node.port(number)));
        let has_changed = |&(before, after): &(PortId, PortId)| {
            let both = old.discovered(before).and(new.discovered(after)).is_some();
            old.has_other_peer(before, (new, after), checks)
                || (both
                    && checks.contains(&"state")
                    && old.info(before).state() != new.info(after).state())
        };
        let changed: Vec<_> = pairs.filter(has_changed).collect();
        if old.has_other_identity(old_node, (new, new_node), checks) {
            self.heading(out, old, old_node, "< ")?;
            self.heading(out, new, new_node, "> ")?;
        } else if counts[0] != counts[1] || !changed.is_empty() {
            self.heading(out, old, old_node, "")?;
        }
        if counts[0] != counts[1] {
            writeln!(out, "< numports = {}\n> numports = {}", counts[0], counts[1])?;
        }
        for (before, after) in changed {
            old.discovered(before)
                .into_iter()
                .try_for_each(|port| self.port(out, old, port, "< "))?;
            new.discovered(after)
                .into_iter()
                .try_for_each(|port| self.port(out, new, port, "> "))?;
        }
        Ok(())
    }
}
