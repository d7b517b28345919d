//! One sweep, and the documents that are made from it.

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use ibscope_core::Collection;
use ibscope_fabric::file::write_snapshot;
use ibscope_health::Report;
use ibscope_output::map::Map;
use ibscope_output::metrics::Collector;
use ibscope_output::metrics::fabric::PortIndex;
use ibscope_output::{findings, metrics};

#[derive(Clone)]
pub(crate) enum Document {
    Metrics(Vec<Collector>),
    Snapshot,
    Findings,
    Map,
}

/// What one sweep found. Documents are written as they are sent, because the metrics of a large
/// fabric take hundreds of megabytes.
pub(crate) struct Sweep {
    pub(crate) collection: Arc<Collection>,
    report: Report,
    interval: Duration,
    /// When a newer sweep took this one's place.
    pub(crate) replaced: OnceLock<Instant>,
    ports: OnceLock<PortIndex>,
    /// Drawing the map takes a copy of the topology, so it is drawn once, and kept compressed.
    map: OnceLock<io::Result<Vec<u8>>>,
}

impl Sweep {
    pub(crate) fn new(collection: Arc<Collection>, report: Report, interval: Duration) -> Self {
        Self {
            collection,
            report,
            interval,
            replaced: OnceLock::new(),
            ports: OnceLock::new(),
            map: OnceLock::new(),
        }
    }

    pub(crate) fn write(&self, out: &mut dyn Write, document: &Document) -> io::Result<()> {
        let snapshot = &self.collection.snapshot;
        match document {
            Document::Metrics(collectors) => {
                collectors.iter().try_for_each(|&collector| self.write_metrics(out, collector))
            }
            Document::Snapshot => write_snapshot(snapshot, out),
            Document::Findings => {
                let host = self.collection.host.as_ref();
                let taken = host.map_or(snapshot.taken, |host| host.identity.taken);
                findings::json_of_sweep(out, &self.report, taken)
            }
            Document::Map => match self.map.get_or_init(|| self.compressed_map()) {
                Ok(map) => io::copy(&mut GzDecoder::new(&map[..]), out).map(drop),
                Err(why) => Err(io::Error::other(why.to_string())),
            },
        }
    }

    fn write_metrics(&self, out: &mut dyn Write, collector: Collector) -> io::Result<()> {
        if let Some(host) = &self.collection.host {
            metrics::host::write_collector(out, host, collector)?;
        } else {
            let snapshot = &self.collection.snapshot;
            let ports = self.ports.get_or_init(|| PortIndex::of(snapshot));
            metrics::fabric::write_collector(out, snapshot, ports, collector)?;
        }
        if collector == Collector::Findings {
            metrics::findings::write(out, &self.report)?;
        }
        Ok(())
    }

    fn compressed_map(&self) -> io::Result<Vec<u8>> {
        let Self { collection, report, .. } = self;
        let snapshot = &collection.snapshot;
        let (past, source) = (collection.baseline(), &collection.source);
        let packer = GzEncoder::new(Vec::new(), Compression::fast());
        let mut out = BufWriter::with_capacity(1 << 16, packer);
        Map { snapshot, past, report, source, refresh: Some(self.interval) }.write(&mut out)?;
        out.into_inner()?.finish()
    }
}
