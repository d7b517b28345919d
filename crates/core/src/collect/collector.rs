//! Reading any source once: its files first, then the fabric or the host.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ibscope_fabric::cabling::Plan;
use ibscope_fabric::file::parse_name_map;
use ibscope_fabric::local::Need;
use ibscope_fabric::{KeyFile, PortId, Scope, Snapshot, some_of};
use ibscope_health::Report;
use ibscope_wire::Guid;

use super::collection::Collection;
use super::options::{CollectOptions, Registers};
use super::reader::FabricReader;
use super::{register_gaps, scope};
use crate::config::CheckConfig;
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::files::{self, Contents};
use crate::observer::WarningRecorder;
use crate::source::{Origin, Source};
use crate::stop::Stop;

/// Reads a [`Source`]. Every command that reads a whole fabric does so through a collector.
pub struct Collector {
    /// The last snapshot of the whole subnet, with the readings that it had then. The collector
    /// verifies it, and discovers again only around what has changed. It may be of any age, from
    /// another port or from another subnet.
    pub remembered: Option<Arc<Snapshot>>,
    /// The links that the history knows, so that a node that is gone can be named as a target.
    pub(crate) known_links: Option<Arc<Snapshot>>,
    /// Whether the history knows ports of this host. Having no port is then a finding.
    pub(crate) expects_host_ports: bool,
    pub(crate) source: Source,
    pub(crate) options: CollectOptions,
    pub(crate) warnings: Arc<WarningRecorder>,
    pub(crate) stop: Option<Stop>,
    names: Option<HashMap<Guid, String>>,
    past: Option<Arc<Snapshot>>,
    /// The topology file, which is read in place of a discovery.
    pub(crate) topology: Option<Snapshot>,
    pub(crate) reader: Option<FabricReader>,
}

impl Collector {
    /// Reads the files that `options` name. No MAD is sent yet, so a mistake in a file costs the
    /// fabric nothing.
    pub fn open(source: &Source, options: CollectOptions) -> Result<Self> {
        let warnings = Arc::new(WarningRecorder::new(source.observer.clone()));
        let mut source = source.clone();
        source.observer = warnings.clone();
        let names = options.node_name_map.as_deref().map(|path| files::read(path, parse_name_map));
        let mut collector = Self {
            remembered: None,
            known_links: None,
            expects_host_ports: false,
            source,
            options,
            warnings,
            stop: None,
            names: names.transpose()?,
            past: None,
            topology: None,
            reader: None,
        };
        if matches!(collector.source.origin, Origin::ThisHost) {
            crate::Host::of(&collector.source).warn_of_idle_patterns();
        } else if !collector.may_have_host_baseline() {
            let load = |path: Option<&Path>| path.map(|path| collector.load(path)).transpose();
            let past = load(collector.options.since.as_deref())?;
            collector.topology = load(collector.options.topology.as_deref())?.map(|file| {
                let mut topology = file.into_topology();
                // A directed route starts here, not where the file was written.
                topology.origin = None;
                topology
            });
            collector.past = past.map(Arc::new);
        }
        Ok(collector)
    }

    fn load(&self, path: &Path) -> Result<Snapshot> {
        Ok(self.renamed(files::read_fabric(path, &*self.source.observer)?))
    }

    pub(crate) fn renamed(&self, mut snapshot: Snapshot) -> Snapshot {
        if let Some(names) = &self.names {
            snapshot.rename(names);
        }
        snapshot
    }

    /// Reads the source. It fails if the transport failed or the local link went down on the way.
    pub fn collect(&mut self) -> Result<Collection> {
        let mut collection = self.collect_for(&CheckConfig::default())?;
        self.read_modules_by_default_rules(&mut collection);
        Ok(collection)
    }

    /// Reads the modules of the links that `report` names. Returns false if there were none to read.
    pub(crate) fn read_suspect_modules(
        &mut self,
        collection: &mut Collection,
        report: &Report,
    ) -> bool {
        self.reader
            .as_mut()
            .is_some_and(|reader| reader.read_suspect_modules(&mut collection.snapshot, report))
    }

    /// Reads the modules of `ports`. Returns false if there were none to read.
    pub(crate) fn read_modules(&mut self, collection: &mut Collection, ports: &[PortId]) -> bool {
        self.reader
            .as_mut()
            .is_some_and(|reader| reader.read_modules(&mut collection.snapshot, ports))
    }

    fn read_modules_by_default_rules(&mut self, collection: &mut Collection) {
        if self.reader.as_ref().is_some_and(|reader| reader.may_read_modules(&collection.snapshot))
        {
            let report = collection.check(&CheckConfig::default());
            self.read_suspect_modules(collection, &report);
        }
    }

    /// Like [`Self::collect`], but without the modules of suspect links. A target or host that only the cabling plan has can be named too, and a host
    /// that should have ports may have none.
    pub(crate) fn collect_for(&mut self, config: &CheckConfig) -> Result<Collection> {
        let collection = self.collect_unchecked(config)?;
        self.connection().map(|connection| connection.check()).transpose()?;
        Ok(collection)
    }

    /// Reads what can be read, even if the transport fails on the way. [`Connection::check`] then
    /// tells whether it did.
    pub fn collect_partial(&mut self) -> Result<Collection> {
        let mut collection = self.collect_unchecked(&CheckConfig::default())?;
        self.read_modules_by_default_rules(&mut collection);
        Ok(collection)
    }

    /// The connection that the fabric was read through, if there is one.
    pub fn connection(&mut self) -> Option<&mut Connection> {
        self.reader.as_mut().map(|reader| &mut reader.connection)
    }

    /// Gives up the connection that the fabric was read through, if there is one.
    pub fn into_connection(self) -> Option<Connection> {
        self.reader.map(|reader| reader.connection)
    }

    fn collect_unchecked(&mut self, config: &CheckConfig) -> Result<Collection> {
        let mut collection = Collection {
            past: self.past.clone(),
            known_links: self.known_links.clone(),
            hosts: self.options.hosts.clone(),
            has_routes: self.options.routes,
            has_audit: self.options.audit,
            ..Collection::default()
        };
        let plan = config.plan.as_ref();
        match &self.source.origin {
            Origin::ThisHost => {
                collection.host = Some(self.read_host(
                    config.expected_ports.is_some() || config.policy.declares_ports(),
                )?);
                collection.source = "on this host".into();
            }
            Origin::File(paths) => self.read_files(paths, plan, &mut collection)?,
            _ => {
                let mut reader = self.take_reader()?;
                let mut outcome = self.read_fabric(&mut reader, plan, &mut collection);
                if outcome.is_err() && collection.snapshot.origin.is_some() {
                    // A target may be missing only because the discovery was cut short.
                    reader.connection.confirm_local_link(&collection.snapshot);
                    outcome = reader.connection.check_sweep(&collection.snapshot).and(outcome);
                }
                reader.connection.report_misses();
                self.reader = Some(reader);
                outcome?;
            }
        }
        check_order(&collection)?;
        let gaps = self.register_gaps(&collection.snapshot, &collection.snapshot.scope);
        gaps.iter().for_each(|gap| self.source.observer.warning(gap));
        collection.warnings = self.warnings.take();
        Ok(collection)
    }

    pub(crate) fn register_gaps(&self, snapshot: &Snapshot, scope: &Scope) -> Vec<String> {
        let is_live = !matches!(self.source.origin, Origin::File(_));
        let is_fabric = !matches!(self.source.origin, Origin::ThisHost);
        if is_fabric && self.options.registers == Registers::All {
            register_gaps::describe(snapshot, scope, is_live)
        } else {
            Vec::new()
        }
    }

    /// Opens the connection, and says where it leads. Files and hosts have no connection.
    pub(crate) fn connect(&mut self) -> Result<Option<String>> {
        if matches!(self.source.origin, Origin::File(_) | Origin::ThisHost) {
            return Ok(None);
        }
        let reader = self.take_reader()?;
        Ok(Some(self.reader.insert(reader).connection.description.clone()))
    }

    /// The reader, on a new connection if there is none.
    pub(crate) fn take_reader(&mut self) -> Result<FabricReader> {
        if let Some(reader) = self.reader.take() {
            return Ok(reader);
        }
        let needs_smps =
            self.topology.as_ref().is_none_or(Snapshot::is_xdr) || self.options.link_states;
        let need = if needs_smps { Need::Smps } else { Need::Lids };
        let connection = Connection::open_until(&self.source, need, self.stop.clone())?;
        // A later connection must use the same port. Other ports may lead to other subnets.
        if let Some((device, port)) = connection.port.clone() {
            self.source.device = Some(device);
            self.source.port = Some(port);
        }
        Ok(FabricReader::new(connection, self.options.clone()))
    }

    fn read_files(
        &self,
        paths: &[PathBuf],
        plan: Option<&Plan>,
        into: &mut Collection,
    ) -> Result<()> {
        let names: Vec<_> = paths.iter().map(|path| files::shown(path)).collect();
        let names = some_of(&names, 4);
        into.source = format!("in {names}");
        let observer = &*self.source.observer;
        into.snapshot =
            self.renamed(match files::read_parts(paths, observer, self.options.host_snapshots)? {
                Contents::Fabric(_) if self.may_have_host_baseline() => {
                    return Err(Error::invalid(
                        "--since names a host snapshot, but --from names a fabric",
                    ));
                }
                Contents::Fabric(snapshot) => *snapshot,
                Contents::Hosts(hosts) => return self.take_hosts(hosts, plan, into),
            });
        let mut switches = into.snapshot.nodes().filter(|(_, node)| node.is_switch());
        if self.options.routes
            && switches.any(|(_, node)| node.routes.is_none() && node.routes_unread.is_none())
        {
            let verb = if paths.len() == 1 { "has" } else { "have" };
            return Err(Error::Invalid(format!(
                "{names} {verb} no forwarding tables; `ibscope snapshot --routes` saves them, or \
                 add the output of dump_fts with another --from"
            )));
        }
        drop(switches);
        into.snapshot.scope = scope::choose(&self.options, plan, into)?;
        Ok(())
    }

    fn read_fabric(
        &self,
        reader: &mut FabricReader,
        plan: Option<&Plan>,
        into: &mut Collection,
    ) -> Result<()> {
        let options = &self.options;
        into.source.clone_from(&reader.connection.description);
        into.has_port_keys = reader.connection.has_keys_from(KeyFile::MKeys);
        let earlier_loss = reader.connection.stats().loss;
        reader.forget();
        let mut scope = None;
        if let Some((topology, path)) = self.topology.as_ref().zip(options.topology.as_ref()) {
            into.known_links = options.link_states.then(|| Arc::new(topology.clone()));
            scope = self.read_topology(reader, topology, plan, into)?;
            into.source += &match scope {
                Some(_) => format!(", cabled as {} says", files::shown(path)),
                None => format!(", compared with {}", files::shown(path)),
            };
        }
        let is_whole_fabric = scope.is_none();
        let scope = match scope {
            Some(scope) => scope,
            None => self.read_whole_fabric(reader, plan, into)?,
        };
        reader.finish_reading(&mut into.snapshot, &scope);
        if options.link_states || (options.counters && self.topology.is_none()) {
            reader.connection.confirm_local_link(&into.snapshot);
        }
        into.snapshot.loss = reader.connection.stats().loss.since(&earlier_loss);
        into.snapshot.scope = scope;
        into.is_whole_fabric = is_whole_fabric;
        Ok(())
    }
}

/// Fails if the earlier snapshot is in fact the later one.
fn check_order(collection: &Collection) -> Result<()> {
    let then = collection.past.as_ref().and_then(|past| past.taken);
    match then.zip(collection.snapshot.taken) {
        Some((then, now)) if then > now => {
            let [then, now] = [then, now].map(humantime::format_rfc3339_millis);
            Err(Error::Invalid(format!(
                "the snapshot given to --since is from {then}, which is later than this one, from {now}"
            )))
        }
        _ => Ok(()),
    }
}
