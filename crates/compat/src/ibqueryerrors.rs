//! `ibqueryerrors`.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::Write as _;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use ibscope_fabric::local::Need;
use ibscope_fabric::performance::Agent;
use ibscope_fabric::{Client, Error, NodeId, PortId, sa};
use ibscope_wire::pma::{ALL_PORTS, PmaCapabilities, PortCounters};
use ibscope_wire::smp::{Destination, NodeInfo, NodeKind};
use ibscope_wire::{Counter, CounterKind, Declared, Field, Form, Record, Unit};

use super::common::{
    Access, Args, LOAD_CACHE, Listing, NAME_MAP, Names, Out, StartNode, WINDOW, load_cache, number,
    parse_assignments, performance_attribute, read_if_present,
};
use super::{Statuses, Tool};

pub(super) const TOOL: Tool = Tool {
    name: "ibqueryerrors",
    about: "Print the ports whose error counters are above their thresholds",
    operands: "",
    flags: &[
        ("-s --suppress COUNTERS", "Leave out these counters, separated by commas"),
        ("-c --suppress-common", "Leave out PortRcvSwitchRelayErrors"),
        NAME_MAP,
        ("-G --port-guid GUID", "Only the node that has this port GUID"),
        ("-S GUID", "The same as -G"),
        ("-D --Direct ROUTE", "Only the node at this directed route"),
        ("--skip-sl", "Use service level 0, without asking the subnet administrator"),
        ("-r --report-port", "Add each port's link"),
        (
            "--threshold-file FILE",
            "The thresholds [default: /etc/infiniband-diags/error_thresholds]",
        ),
        ("-R --GNDN", "Does nothing, as in the stock tool"),
        ("--data", "Add the traffic of the ports that have errors"),
        ("--switch", "Check switches"),
        ("--ca", "Check adapters"),
        ("--router", "Check routers. Without --switch, --ca or --router, all nodes are checked"),
        ("--details", "Add the causes of discards and receive errors"),
        ("--counters", "Print every port's traffic instead"),
        ("-k --clear-errors", "Clear the error counters after reading them"),
        ("-K --clear-counts", "Clear the traffic counters after reading them"),
        LOAD_CACHE,
        WINDOW,
    ],
    common: "zCPtyYevdhV",
    examples: "The exit status is 1 if any port is above a threshold.\n\nExamples:\n  ibqueryerrors -c -s PortXmitWait -r\n  ibqueryerrors --counters --switch",
    statuses: Statuses::PROGRAM,
    run,
};

const THRESHOLDS: &str = "/etc/infiniband-diags/error_thresholds";
/// The subnet administrator may need this long to compute a path to every port of a large fabric.
const ALL_PATHS_TIMEOUT: Duration = Duration::from_secs(3);
/// Enough nodes to keep any request window full.
const NODES_AT_ONCE: usize = 1024;
const KINDS: [(NodeKind, &str); 3] =
    [(NodeKind::Switch, "--switch"), (NodeKind::Adapter, "--ca"), (NodeKind::Router, "--router")];

fn label(counter: Counter) -> &'static str {
    counter.wide_field(PmaCapabilities(u64::MAX)).map_or("", |field| field.name)
}

fn errors() -> impl Iterator<Item = Counter> {
    Counter::ALL
        .iter()
        .copied()
        .filter(|&counter| counter.kind() != CounterKind::Traffic && counter != Counter::Qp1Dropped)
}

fn traffic() -> impl Iterator<Item = Counter> {
    Counter::ALL.iter().copied().filter(|counter| counter.kind() == CounterKind::Traffic)
}

/// The thresholds, in the order of the file.
fn thresholds(args: &Args) -> Result<Vec<(Counter, u64)>> {
    let mut thresholds = Vec::new();
    read_if_present(args, args.value("--threshold-file"), THRESHOLDS, |text| {
        parse_assignments(text, |name, value| {
            match errors().find(|&counter| label(counter).eq_ignore_ascii_case(name)) {
                Some(counter) => thresholds.push((counter, number(value?)?)),
                None => args.warn(format_args!("{name:?} cannot have a threshold")),
            }
            Ok(())
        })
    })?;
    Ok(thresholds)
}

fn suppressed(args: &Args) -> Vec<&'static str> {
    let names = args.flags.iter().flat_map(|flag| match flag.name() {
        "-c" => label(Counter::RcvSwitchRelayErrors).split(','),
        "-s" => flag.value.split(','),
        _ => "".split(','),
    });
    let known = |name: &str| {
        let field = PortCounters::LAYOUT.fields.iter().find(|field| field.name == name);
        if field.is_none() {
            args.warn(format_args!("-s: {name:?} is no counter"));
        }
        field.map(|field| field.name)
    };
    names.filter(|name| !name.is_empty()).filter_map(known).collect()
}

fn run(args: &Args, out: Out<'_>) -> Result<u8> {
    let names = Names::of(args);
    let start_node = StartNode::of(args)?;
    let thresholds = thresholds(args)?;
    let suppressed = suppressed(args);
    let cache = args.value("--load-cache").map(|path| load_cache(args, path)).transpose()?;
    let mut access = Access::open(args, if cache.is_some() { Need::Lids } else { Need::Smps })?;
    let snapshot = cache.map_or_else(|| access.discover_part(start_node.as_ref(), None), Ok)?;
    let listing = Listing::new(&snapshot, &names);
    let mut nodes: Vec<_> = match &start_node {
        Some(start_node) => start_node.find(&listing, args).into_iter().collect(),
        None => snapshot.nodes().map(|(id, _)| id).collect(),
    };
    if KINDS.iter().any(|(_, flag)| args.has(flag)) {
        nodes.retain(|&node| {
            KINDS.iter().any(|&(kind, flag)| args.has(flag) && kind == snapshot[node].kind)
        });
    }
    if !args.has("--skip-sl") {
        let only = start_node.and(nodes.first()).and_then(|&node| listing.ports(node).next());
        if let Err(error) = learn_service_levels(&mut access, only.map(|port| listing.guid(port))) {
            args.warn(format_args!("using service level 0, since {error:#}"));
        }
    }

    let mut limits: HashMap<_, _> = thresholds.iter().copied().collect();
    limits.extend(
        errors()
            .filter(|&counter| suppressed.contains(&label(counter)))
            .map(|counter| (counter, u64::MAX)),
    );
    let [basic, extended, discards, receive_errors] =
        ["pc", "pce", "xmtdisc", "rcverr"].map(performance_attribute);
    let sweep = Sweep {
        args,
        listing,
        limits,
        counters: [basic?, extended?],
        details: [(Counter::XmitDiscards, discards?), (Counter::RcvErrors, receive_errors?)],
        failures: Cell::new(0),
    };
    let mut reports: Vec<(NodeId, Report)> = access.run(async |client| {
        let reports =
            stream::iter(&nodes).map(async |&node| (node, sweep.node(client, node).await));
        Ok(reports.buffer_unordered(NODES_AT_ONCE).collect().await)
    })?;
    reports.sort_by_key(|(node, _)| *node);
    reports.iter().try_for_each(|(_, report)| out.write_all(report.text.as_bytes()))?;

    let total = |count: fn(&Report) -> usize| {
        reports.iter().map(|(_, report)| count(report)).sum::<usize>()
    };
    let bad_ports = total(|report| report.bad_ports);
    writeln!(
        out,
        "\n## Summary: {} nodes checked, {} bad nodes found",
        reports.len(),
        total(|report| report.is_bad.into())
    )?;
    writeln!(
        out,
        "##          {} ports checked, {bad_ports} ports have errors beyond threshold",
        total(|report| report.ports)
    )?;
    writeln!(
        out,
        "## Thresholds: {}",
        thresholds
            .iter()
            .map(|&(counter, limit)| format!("[{} = {limit}]", label(counter)))
            .collect::<String>()
    )?;
    if let failures @ 1.. = sweep.failures.get() {
        writeln!(out, "##          {failures} PMA query failures")?;
    }
    writeln!(
        out,
        "## Suppressed:{}",
        suppressed.iter().map(|name| format!(" {name}")).collect::<String>()
    )?;
    // If the output cannot be written, the counters must not be cleared.
    out.flush()?;
    if args.has("-k") || args.has("-K") {
        access.run(async |client| {
            let agents = stream::iter(reports.iter().flat_map(|(_, report)| &report.read));
            agents
                .for_each_concurrent(NODES_AT_ONCE, async |&(agent, port)| {
                    if let Err(error) = sweep.clear(client, agent, port).await {
                        args.warn(format_args!(
                            "cannot clear {} port {}: {error:#}",
                            sweep.listing.name(port.node),
                            port.number
                        ));
                    }
                })
                .await;
            Ok(())
        })?;
    }
    Ok(u8::from(bad_ports > 0))
}

fn learn_service_levels(access: &mut Access<'_>, only: Option<ibscope_wire::Guid>) -> Result<()> {
    if let Some(guid) = only {
        return access.lid_of(guid).map(drop);
    }
    let own = access.local_address()?.gid;
    let at = access.sa_address()?;
    let key = access.sa_key();
    access.run(async |client| {
        client.wait_for_administrator(ALL_PATHS_TIMEOUT);
        let paths = sa::paths(client, &at, (own, None), key).await?;
        paths.iter().for_each(|path| client.use_service_level(path.dlid(), path.sl()));
        Ok(())
    })
}

/// What was found at one node.
#[derive(Default)]
struct Report {
    text: String,
    is_bad: bool,
    ports: usize,
    bad_ports: usize,
    /// The ports that were read, and so may be cleared. `ALL_PORTS` means the whole node.
    read: Vec<(Agent, PortId)>,
}

struct Sweep<'a> {
    args: &'a Args,
    listing: Listing<'a>,
    limits: HashMap<Counter, u64>,
    /// PortCounters and PortCountersExtended.
    counters: [&'static Declared; 2],
    /// The counters that have a breakdown by cause, each with the attribute that holds it.
    details: [(Counter, &'static Declared); 2],
    failures: Cell<usize>,
}

impl Sweep<'_> {
    /// Sends `request`, unless the port has no LID. A failure is counted and printed as a warning.
    async fn ask<T>(
        &self,
        agent: Agent,
        port: PortId,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Option<T> {
        let answer = if agent.lid.is_unicast() {
            request.await.map_err(|error| error.to_string())
        } else {
            Err("it has no LID".into())
        };
        let failed = |why: &String| {
            self.failures.set(self.failures.get() + 1);
            self.args.warn(format_args!(
                "cannot read {} port {}: {why}",
                self.listing.name(port.node),
                port.number
            ));
        };
        answer.inspect_err(failed).ok()
    }

    async fn node(&self, client: &Client, id: NodeId) -> Report {
        let listing = &self.listing;
        let node = &self.listing.snapshot[id];
        let mut report = Report::default();
        let port0 = listing.discovered(id.port(0)).filter(|_| node.enhanced_port0 == Some(true));
        let ports: Vec<_> = port0.into_iter().chain(listing.ports(id)).collect();
        let first = listing.snapshot.agent_port(ports.first().copied().unwrap_or(id.port(0)));
        let unknown = Agent::new(listing.lid(first), PmaCapabilities::default());
        let agent =
            self.ask(unknown, first, Agent::greet(client, unknown.lid)).await.unwrap_or(unknown);
        let all = id.port(ALL_PORTS);
        let has_all_port_select = agent.offered.has(PmaCapabilities::ALL_PORT_SELECT);
        let only_traffic = self.args.has("--counters");

        let mut lines = Vec::new();
        if has_all_port_select && !only_traffic {
            let sum = self.errors(client, agent, all).await;
            if sum.as_ref().is_none_or(String::is_empty) {
                report.ports = node.port_count.into();
                report.read = sum.map(|_| (agent, all)).into_iter().collect();
                return report;
            }
            lines.push((agent, all, sum));
        }
        lines.extend(
            join_all(ports.iter().map(async |&port| {
                let agent = Agent::new(listing.lid(port), agent.offered);
                let counts = if only_traffic {
                    self.ask(agent, port, agent.traffic(client, port.number))
                        .await
                        .map(|counts| counts.into_iter().map(scaled).collect())
                } else {
                    self.errors(client, agent, port).await
                };
                (agent, port, counts)
            }))
            .await,
        );
        report.ports = ports.len();
        report.read = if has_all_port_select && lines.iter().all(|(.., counts)| counts.is_some()) {
            vec![(agent, all)]
        } else {
            lines
                .iter()
                .filter(|(_, port, counts)| counts.is_some() && *port != all)
                .map(|&(agent, port, _)| (agent, port))
                .collect()
        };
        for (port, counts) in lines.into_iter().filter_map(|(_, port, counts)| {
            Some((port, counts.filter(|counts| !counts.is_empty())?))
        }) {
            self.add(&mut report, port, &counts, only_traffic);
        }
        report
    }

    fn add(&self, report: &mut Report, port: PortId, counts: &str, only_traffic: bool) {
        let listing = &self.listing;
        let text = &mut report.text;
        let node = &listing.snapshot[port.node];
        let name = listing.name(port.node);
        let guid = if only_traffic { node.guid } else { listing.guid(port) }.0;
        if text.is_empty() {
            _ = if only_traffic {
                writeln!(text, "Data Counters for {guid:#x} \"{name}\"")
            } else if node.is_switch() {
                writeln!(text, "Errors for {guid:#x} \"{name}\"")
            } else {
                writeln!(text, "Errors for \"{name}\"")
            };
        }
        report.is_bad = !only_traffic;
        if port.number != ALL_PORTS {
            report.bad_ports += usize::from(!only_traffic);
            _ = writeln!(text, "   GUID {guid:#x} port {}:{counts}", port.number);
            if self.args.has("-r") {
                _ = writeln!(
                    text,
                    "       Link info: {:6}{} =={}==>  {}",
                    listing.lid(port),
                    listing.numbers(port),
                    listing.link(port),
                    listing.far_end(port, true)
                );
            }
        } else if node.is_switch() {
            _ = writeln!(text, "   GUID {guid:#x} port ALL:{counts}");
        }
    }

    /// The counts that are above their thresholds, if the port could be read.
    async fn errors(&self, client: &Client, agent: Agent, port: PortId) -> Option<String> {
        let sample = self.ask(agent, port, agent.sample(client, port.number)).await?;
        let read = |counter| Some((counter, sample.get(counter)?.value));
        let mut text = String::new();
        for (counter, value) in errors()
            .filter_map(read)
            .filter(|(counter, value)| value > self.limits.get(counter).unwrap_or(&0))
        {
            text += &if agent.offered.has(PmaCapabilities::EXTENDED_ERRORS) {
                scaled((counter, value))
            } else {
                format!(" [{} == {value}]", label(counter))
            };
            if let Some((_, attribute)) =
                self.details.iter().find(|(own, _)| *own == counter && self.args.has("--details"))
            {
                let bytes = self
                    .ask(agent, port, agent.read(client, attribute, port.number))
                    .await
                    .unwrap_or_default();
                let causes = causes(attribute)
                    .map(|field| (field.name, field.get(&bytes)))
                    .filter(|&(_, value)| value > 0);
                text.extend(causes.map(|(name, value)| format!(" [{name} == {value}]")));
            }
        }
        if !text.is_empty() && self.args.has("--data") {
            text.extend(traffic().filter_map(read).filter(|&(_, value)| value > 0).map(scaled));
        }
        Some(text)
    }

    async fn clear(&self, client: &Client, agent: Agent, port: PortId) -> Result<()> {
        if self.args.has("--load-cache") {
            let node_at_lid: NodeInfo = client.smp_get(&Destination::Lid(agent.lid), 0).await?;
            ensure!(
                node_at_lid.node_guid() == self.listing.snapshot[port.node].guid,
                "another node now has its LID"
            );
        }
        let chosen = || {
            errors()
                .filter(|_| self.args.has("-k"))
                .chain(traffic().filter(|_| self.args.has("-K")))
        };
        let basic = chosen()
            .filter(|counter| counter.basic_field(agent.offered).is_some())
            .map(Counter::narrow_select)
            .sum();
        let extended = chosen()
            .filter(|counter| counter.wide_field(agent.offered).is_some())
            .map(Counter::wide_select)
            .sum();
        for (attribute, select) in self.counters.into_iter().zip([basic, extended]) {
            agent.clear(client, attribute, port.number, select).await?;
        }
        for (_, attribute) in
            self.details.iter().filter(|_| self.args.has("-k") && self.args.has("--details"))
        {
            // These attributes are optional, so a refusal is not an error.
            _ = agent
                .clear(client, attribute, port.number, (1 << causes(attribute).count()) - 1)
                .await;
        }
        Ok(())
    }
}

fn causes(attribute: &Declared) -> impl Iterator<Item = &'static Field> {
    attribute
        .layout
        .fields
        .iter()
        .filter(|field| field.form == Form::Decimal && field.name != PortCounters::PORT_SELECT.name)
}

/// A count, followed by the same count in powers of 1024. Data words are converted to bytes. The
/// arithmetic uses `f32`, as the stock tool does, so that the digits are the same.
fn scaled((counter, value): (Counter, u64)) -> String {
    let is_words = counter.unit() == Unit::Words;
    let mut power = value.checked_ilog(1024).unwrap_or(0) as usize;
    let mut amount =
        value as f32 * if is_words { 4.0 } else { 1.0 } / (1_u64 << (10 * power)) as f32;
    if is_words && amount > 1024.0 {
        power += 1;
        amount /= 1024.0;
    }
    let prefix = ["", "K", "M", "G", "T", "P", "E"].get(power).unwrap_or(&"");
    format!(
        " [{} == {value} ({amount:5.3}{prefix}{})]",
        label(counter),
        if is_words { "B" } else { "" }
    )
}
