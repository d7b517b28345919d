//! Reaching the fabric that the options name, and reading what a command needs of it.

mod connection;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
pub(crate) use connection::Connection;
use ibscope_fabric::file::parse_name_map;
use ibscope_fabric::{Scope, Snapshot, Target, some_of, survey};

use crate::files;
use crate::options::FabricOptions;
use crate::outcome::{Unreachable, warn};

/// What a command wants to know.
#[derive(Default)]
pub(crate) struct Wants<'a> {
    pub(crate) target: Option<&'a Target>,
    /// The far ends of the target's links as well as its own ports.
    pub(crate) peers: bool,
    /// Live link states, even where the topology comes from a file.
    pub(crate) link_states: bool,
    pub(crate) counters: bool,
    /// The length of a tick, even with nothing to compare the counters with yet.
    pub(crate) ticks: bool,
    pub(crate) interval: Option<Duration>,
    pub(crate) since: Option<&'a Path>,
}

/// A fabric that has been read.
pub(crate) struct Session {
    pub(crate) snapshot: Snapshot,
    pub(crate) past: Option<Snapshot>,
    /// The topology file, if its links were looked up in the live fabric.
    pub(crate) plan: Option<Snapshot>,
    pub(crate) scope: Scope,
    /// Where the snapshot came from, as in "from mlx5_0 port 1".
    pub(crate) source: String,
    pub(crate) connection: Option<Connection>,
}

impl Session {
    /// Reads the fabric, and fails if the transport did on the way.
    pub(crate) fn read(options: &FabricOptions, wants: &Wants<'_>) -> Result<Self> {
        let session = Self::read_what_can_be(options, wants)?;
        session.connection.as_ref().map(Connection::check).transpose()?;
        Ok(session)
    }

    pub(crate) fn read_what_can_be(options: &FabricOptions, wants: &Wants<'_>) -> Result<Self> {
        // Every file is read before the first MAD, so that a slip in one costs the fabric nothing.
        let names = options
            .node_name_map
            .as_deref()
            .map(|path| files::read(path, parse_name_map))
            .transpose()?;
        let named = |mut snapshot: Snapshot| {
            names.iter().for_each(|names| snapshot.rename(names));
            snapshot
        };
        let load =
            |path: Option<&Path>| path.map(|path| files::read_fabric(path).map(named)).transpose();
        let past = load(wants.since)?;
        let stored = load(options.from.as_deref().or(options.topology.as_deref()))?;
        let narrow = |snapshot: &Snapshot| scope(options, wants, snapshot, past.as_ref());

        let session = match (stored, &options.from) {
            (Some(snapshot), Some(path)) => {
                let (scope, source) = (narrow(&snapshot)?, format!("in {}", files::shown(path)));
                Self { snapshot, past: None, plan: None, scope, source, connection: None }
            }
            (stored, _) => {
                let mut connection =
                    Connection::open(&options.access, stored.is_some() && !wants.link_states)?;
                let stored = stored.map(Snapshot::into_topology);
                let plan = stored.as_ref().filter(|_| wants.link_states).cloned();
                let (mut snapshot, scope) = match stored {
                    Some(mut stored) => {
                        // A directed route starts here, not where the file was written.
                        stored.origin = None;
                        let scope = narrow(&stored)?;
                        (revisit(&mut connection, stored, &scope, wants)?, scope)
                    }
                    None => {
                        let is_whole = options.hosts.is_none() && wants.target.is_none();
                        let mut snapshot = named(connection.discover(wants.counters && is_whole)?);
                        let scope = narrow(&snapshot)?;
                        if wants.counters && !is_whole {
                            connection.run("reading counters", async |client| {
                                survey::read_counters(client, &mut snapshot, &scope).await
                            });
                        }
                        (snapshot, scope)
                    }
                };
                read_again(&mut connection, &mut snapshot, wants);
                Self {
                    snapshot,
                    past: None,
                    plan,
                    scope,
                    source: connection.source.clone(),
                    connection: Some(connection),
                }
            }
        };
        if let Some((then, now)) = past
            .as_ref()
            .and_then(|past| past.taken)
            .zip(session.snapshot.taken)
            .filter(|(then, now)| then > now)
        {
            let [then, now] = [then, now].map(humantime::format_rfc3339_seconds);
            bail!(
                "the snapshot given to --since is from {then}, which is later than this one, from {now}"
            );
        }
        Ok(Self { past, ..session })
    }

    /// Warns of nodes and ports that are missing from the snapshot because they did not answer.
    pub(crate) fn warn_if_partial(&self) {
        let snapshot = &self.snapshot;
        let ports = snapshot.ports().filter(|(id, port)| {
            self.scope.touches(id.node) && (port.peer_unread.is_some() || port.unread.is_some())
        });
        let names: Vec<_> = ports.map(|(id, _)| snapshot.name_of(id).to_string()).collect();
        if !names.is_empty() {
            warn(format_args!(
                "the picture is incomplete at {}; ibscope check says why",
                some_of(&names, 5)
            ));
        }
    }
}

/// Reads a live fabric at the LIDs that `snapshot` has from a file.
fn revisit(
    connection: &mut Connection,
    mut snapshot: Snapshot,
    scope: &Scope,
    wants: &Wants<'_>,
) -> Result<Snapshot> {
    if snapshot.ports().all(|(_, port)| port.lid.is_none()) {
        bail!("the topology file gives no LIDs; write it while a subnet manager runs");
    }
    if wants.link_states {
        connection.run("reading ports", async |client| {
            survey::refresh(client, &mut snapshot, scope).await
        });
        if snapshot.nodes().all(|(_, node)| node.info.is_none()) {
            bail!(Unreachable("no node of the topology file answers at its LID; is the file this fabric's, and does a subnet manager run?".into()));
        }
        if wants.counters {
            connection.run("reading counters", async |client| {
                survey::read_counters(client, &mut snapshot, scope).await
            });
        }
    } else if !connection.run("reading counters", async |client| {
        survey::read_counters_confirming_lids(client, &mut snapshot, scope).await
    }) {
        warn(
            "SMPs get no answer from this port, so the topology file's LIDs were believed unchecked",
        );
    }
    Ok(snapshot)
}

/// Takes the second reading, and what it takes to turn waiting into a share of time.
fn read_again(connection: &mut Connection, snapshot: &mut Snapshot, wants: &Wants<'_>) {
    if let Some(interval) = wants.interval {
        connection.run("waiting to read again", async |client| client.sleep(interval).await);
        connection.run("reading counters again", async |client| {
            survey::read_counters_again(client, snapshot).await
        });
    }
    if wants.ticks || wants.interval.is_some() || wants.since.is_some() {
        connection
            .run("reading tick lengths", async |client| survey::read_ticks(client, snapshot).await);
    }
}

fn scope(
    options: &FabricOptions,
    wants: &Wants<'_>,
    snapshot: &Snapshot,
    past: Option<&Snapshot>,
) -> Result<Scope> {
    match (wants.target, &options.hosts) {
        (Some(target), _) => {
            let selection = target.resolve(snapshot)?;
            let mut ports = selection.ports(snapshot);
            if wants.peers {
                let unplugged = snapshot[selection.node]
                    .ports()
                    .iter()
                    .filter(|port| selection.port.is_none() && port.number() != 0);
                ports.extend(unplugged.map(|port| selection.node.port(port.number())));
                ports.extend(
                    ports.iter().filter_map(|&port| snapshot[port].peer()).collect::<Vec<_>>(),
                );
            }
            Ok(Scope::of(ports))
        }
        (None, Some(hosts)) => {
            let (scope, missing) = hosts.scope(snapshot, past);
            let missing: Vec<_> = missing
                .into_iter()
                .map(|name| ibscope_fabric::printable(name).into_owned())
                .collect();
            if scope.nodes(snapshot).next().is_none() {
                bail!("no adapter's description starts with {}", some_of(&missing, 5));
            }
            if !missing.is_empty() {
                warn(format_args!("not in the fabric, or silent: {}", some_of(&missing, 10)));
            }
            Ok(scope)
        }
        (None, None) => Ok(Scope::everything()),
    }
}
