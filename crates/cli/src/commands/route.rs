//! `ibscope route`.

mod ends;

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use ibscope_fabric::file::parse_name_map;
use ibscope_fabric::local::Need;
use ibscope_fabric::routes::{self, End, Path, Trace};
use ibscope_fabric::{Baseline, Scope, Snapshot, Target, survey};
use ibscope_output::route::Route as Described;

use self::ends::{Endpoint, Pair, pairs};
use crate::options::{self, FabricOptions, FormatOptions, TableFormat};
use crate::outcome::{self, Outcome};
use crate::stderr::warn;
use crate::stdout;
use ibscope_core::{CollectOptions, Connection, Error, files};

/// Show the hops from one port to another, with the rate and errors of each
#[derive(Args)]
#[command(after_help = "\
A route between two LIDs is followed at once. To find a name or GUID, the command first discovers the
fabric, or reads the file of --topology. The route back may differ.

Examples:
  ibscope route gpu01 gpu42                one route for each adapter of gpu01
  ibscope route 12 40 --interval 10s       also show which errors are rising
  ibscope route 0 'gpu42 mlx5_0'           from this host
  ibscope route gpu01 gpu42 --from s.json  from the tables that `snapshot --routes` saved")]
pub(super) struct Route {
    /// The host, adapter or switch that sends
    #[arg(conflicts_with = "hosts")]
    source: Target,

    /// The host, adapter or switch that receives. If its port has several LIDs, give the LID
    destination: Target,

    /// Read the counters twice, with this time in between, such as 10s
    #[arg(long, value_name = "TIME", value_parser = options::interval, conflicts_with = "from")]
    interval: Option<Duration>,

    #[command(flatten)]
    format: FormatOptions<TableFormat>,

    #[command(flatten)]
    fabric: FabricOptions,
}

impl Route {
    pub(super) fn run(self) -> Result<Outcome> {
        let results = if self.fabric.from.is_empty() { self.trace()? } else { self.follow()? };
        let is_one_route = results.len() == 1;
        let mut routes = Vec::new();
        let mut status = 0;
        for result in results {
            match result {
                Ok((route, own_status)) => {
                    routes.push(route);
                    status = status.max(own_status);
                }
                Err(error) if is_one_route => return Err(error),
                // One route that cannot be traced must not hide the others.
                Err(error) => status = status.max(outcome::status(Err(error))),
            }
        }
        stdout::print(|out| match (self.format.get(), &routes[..]) {
            (_, []) => Ok(()),
            (TableFormat::Text, [route]) => route.text(out),
            (TableFormat::Text, _) => Described::text_of_several(out, &routes),
            (TableFormat::Json, [route]) if is_one_route => route.json(out, stdout::json_style()),
            (TableFormat::Json, _) => {
                Described::json_of_several(out, stdout::json_style(), &routes)
            }
            (TableFormat::Csv, _) => Described::csv_of_several(out, &routes),
        })?;
        if matches!(self.format.get(), TableFormat::Csv) {
            routes.iter().filter_map(Described::fault).for_each(warn);
        }
        Ok(Outcome::Status(status))
    }

    /// Follows the forwarding tables in a file.
    fn follow(&self) -> Result<Vec<Result<(Described, u8)>>> {
        let options = CollectOptions { routes: true, ..CollectOptions::topology_only() };
        let snapshot = &self.fabric.collector(options)?.collect()?.snapshot;
        let follow = |Pair { source, destination }: &Pair| {
            let path = routes::follow(snapshot, source.port(snapshot)?, destination.lid(snapshot)?);
            Ok(describe(snapshot, &path))
        };
        Ok(pairs(&self.source, &self.destination, snapshot)?.iter().map(follow).collect())
    }

    /// Asks the switches on the way.
    fn trace(&self) -> Result<Vec<Result<(Described, u8)>>> {
        let names = self.fabric.node_name_map.as_deref();
        let names =
            names.map(|path| files::read(path, parse_name_map)).transpose()?.unwrap_or_default();
        let source = self.fabric.source()?;
        let read = |path| files::read_fabric(path, &*source.observer);
        let file = self.fabric.topology.as_deref().map(read).transpose()?;
        let mut connection = Connection::open(&source, Need::Smps)?;
        let mut known = match file.map(Snapshot::into_topology) {
            Some(mut file) => {
                // A directed route starts here, not where the file was written.
                file.origin = None;
                file
            }
            None if ends::are_addresses(&self.source, &self.destination) => Snapshot::default(),
            None => connection.discover()?,
        };
        known.rename(&names);
        connection.look_for_virtual_ports(&mut known, [&self.source, &self.destination]);

        let mut traces = Vec::new();
        for pair in pairs(&self.source, &self.destination, &known)? {
            let trace = trace_pair(&mut connection, &pair, &known).and_then(|mut trace| {
                trace.snapshot.rename(&names);
                connection.read_adaptive_routing(&mut trace.snapshot);
                if self.fabric.topology.is_some() {
                    check_topology_file(&pair, &known, &mut trace)?;
                }
                Ok(trace)
            });
            connection.check()?;
            traces.push(trace);
        }
        self.read_counters(&mut connection, traces.iter_mut().flatten().collect());
        connection.check()?;
        Ok(traces
            .into_iter()
            .map(|trace| trace.map(|it| describe(&it.snapshot, &it.path)))
            .collect())
    }

    /// All routes share one interval.
    fn read_counters(&self, connection: &mut Connection, mut traces: Vec<&mut Trace>) {
        connection.run("reading counters", async |client| {
            for Trace { snapshot, path, .. } in &mut traces {
                let entries = path.exits.iter().filter_map(|&exit| snapshot[exit].peer());
                let scope = Scope::of(entries.chain(path.exits.iter().copied()));
                survey::read_counters(client, snapshot, &scope).await;
            }
            if let Some(interval) = self.interval.filter(|_| !traces.is_empty()) {
                client.sleep(interval).await;
                for trace in traces {
                    survey::read_counters_again(client, &mut trace.snapshot).await;
                }
            }
        });
    }
}

/// The route, and the exit status for it.
fn describe(snapshot: &Snapshot, path: &Path) -> (Described, u8) {
    let path = &path.clone().within_plane(snapshot);
    let status = match path.end {
        End::Arrived(_) => 0,
        End::Unknown(..) => 3,
        _ => 1,
    };
    (Described::of(snapshot, path), status)
}

fn trace_pair(connection: &mut Connection, pair: &Pair, known: &Snapshot) -> Result<Trace> {
    let source = pair.source.destination(known)?;
    let lid = pair.destination.lid(known)?;
    let trace = connection.run("tracing", async |client| routes::trace(client, &source, lid).await);
    Ok(trace.map_err(|error| Error::Unreachable(error.to_string()))?)
}

/// Confirms that the file's LIDs led to the nodes that were named, and takes its labels.
fn check_topology_file(
    pair: &Pair,
    file: &Snapshot,
    Trace { snapshot, path, .. }: &mut Trace,
) -> Result<()> {
    let baseline = Baseline::new(snapshot, Some(file));
    let arrival = if let End::Arrived(port) = path.end { Some(port) } else { None };
    for (end, found) in [(&pair.source, Some(path.source)), (&pair.destination, arrival)] {
        if let (Endpoint::Port { port, name }, Some(found)) = (end, found)
            && baseline.port_then(found) != Some(*port)
        {
            bail!(Error::Unreachable(format!(
                "the topology file's LID for {name} now leads to {}",
                snapshot.name_of(found)
            )));
        }
    }
    let label = |(id, _)| Some((id, file[baseline.port_then(id)?].label.clone()));
    for (id, label) in snapshot.ports().filter_map(label).collect::<Vec<_>>() {
        snapshot[id].label = label;
    }
    Ok(())
}
