//! The route between two ports, hop by hop.

use std::io::{self, Write};

use std::collections::{BTreeMap, BTreeSet};

use ibscope_fabric::routes::{End, Path};
use ibscope_fabric::{Baseline, PortId, PortName, Snapshot};
use ibscope_wire::{Counter, CounterKind, Lid, Rate, Speed, Width};
use serde::Serialize;

use crate::json::{self, JsonStyle};
use crate::table;
use crate::text::or;
use ibscope_fabric::{adaptive_words, count, set_bits};

const NOTE: &str =
    "This is the route in the forwarding tables; adaptive routing may take other paths.";

/// A route, with the rate and the errors of each link on it.
#[derive(Serialize)]
pub struct Route {
    source: PortName,
    destination: Option<PortName>,
    lid: Lid,
    /// Unknown if a table or a link on the way could not be read.
    arrives: Option<bool>,
    fault: Option<String>,
    hops: Vec<Hop>,
    /// The SLs that some switch on the route routes adaptively.
    adaptive_sls: Option<Vec<u8>>,
    note: String,
}

#[derive(Serialize)]
struct Hop {
    /// The port that sends, then the one that receives.
    ends: [HopEnd; 2],
    width: Option<Width>,
    speed: Option<Speed>,
    gbps: Option<f64>,
    narrowest: bool,
    sickest: bool,
}

#[derive(Serialize)]
struct HopEnd {
    #[serde(flatten)]
    port: PortName,
    errors: Option<BTreeMap<Counter, u64>>,
    /// How much each error counter rose between two readings.
    rises: Option<BTreeMap<Counter, u64>>,
    saturated: Vec<Counter>,
    unread: Option<String>,
}

fn error_counters() -> impl Iterator<Item = Counter> {
    let is_error =
        |counter: &Counter| !matches!(counter.kind(), CounterKind::Traffic | CounterKind::Wait);
    Counter::ALL.iter().copied().filter(is_error)
}

impl HopEnd {
    fn of(snapshot: &Snapshot, id: PortId) -> Self {
        let (port, baseline) = (&snapshot[id], Baseline::new(snapshot, None));
        let readings = || {
            error_counters()
                .filter_map(|counter| Some((counter, port.counters.current()?.get(counter)?)))
        };
        let rise = |counter| Some((counter, baseline.recent_change(id, counter)?.amount));
        Self {
            port: snapshot.name_of(id),
            errors: port
                .counters
                .is_read()
                .then(|| readings().map(|(counter, now)| (counter, now.value)).collect()),
            rises: (port.counters.is_read() && port.counters.previous().is_some())
                .then(|| error_counters().filter_map(rise).collect()),
            saturated: readings()
                .filter(|(_, now)| now.saturated)
                .map(|(counter, _)| counter)
                .collect(),
            unread: port.counters.error().map(|why| why.to_string()),
        }
    }

    /// The errors as text, or `None` if the port has counted none.
    fn describe_errors(&self) -> Option<String> {
        let Some(errors) = &self.errors else {
            return Some(format!(
                "unknown{}",
                or(self.unread.as_ref().map(|why| format!(" ({why})")), "")
            ));
        };
        let each = errors.iter().filter(|(_, value)| **value > 0).map(|(counter, value)| {
            let rise =
                self.rises.as_ref().and_then(|rises| rises.get(counter)).filter(|rise| **rise > 0);
            let ceiling = if self.saturated.contains(counter) { " or more" } else { "" };
            format!("{counter} {value}{ceiling}{}", or(rise.map(|rise| format!(" (+{rise})")), ""))
        });
        Some(each.collect::<Vec<_>>().join(", ")).filter(|words| !words.is_empty())
    }
}

impl Hop {
    fn rate(&self) -> Option<Rate> {
        Some(Rate { width: self.width?, speed: self.speed? })
    }

    /// A key that orders hops by their errors. Rising counters weigh more than old counts, and
    /// bit errors more than link-downs and drops.
    fn error_rank(&self) -> [u64; 4] {
        let sum = |pick: fn(&HopEnd) -> &Option<BTreeMap<Counter, u64>>, physical: bool| {
            let counts = self.ends.iter().flat_map(pick).flatten();
            let counts =
                counts.filter(|(counter, _)| (counter.kind() == CounterKind::Physical) == physical);
            counts.fold(0, |sum: u64, (_, value)| sum.saturating_add(*value))
        };
        [
            sum(|end| &end.rises, true),
            sum(|end| &end.rises, false),
            sum(|end| &end.errors, true),
            sum(|end| &end.errors, false),
        ]
    }

    fn errors(&self) -> String {
        let ends = self
            .ends
            .iter()
            .filter_map(|end| Some(format!("{}: {}", end.port, end.describe_errors()?)));
        ends.collect::<Vec<_>>().join("; ")
    }

    fn marks(&self) -> String {
        let marks = [self.narrowest.then_some("narrowest"), self.sickest.then_some("most errors")];
        marks.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Route {
    /// Describes `path`, and marks its slowest links and the links with the most errors.
    pub fn of(snapshot: &Snapshot, path: &Path) -> Self {
        let hop = |&exit: &PortId| {
            let link = snapshot.link(exit)?;
            Some(Hop {
                ends: [exit, snapshot[exit].peer()?].map(|end| HopEnd::of(snapshot, end)),
                width: link.width(),
                speed: link.speed(),
                gbps: link.rate().and_then(Rate::nominal_gbps),
                narrowest: false,
                sickest: false,
            })
        };
        let mut hops: Vec<_> = path.exits.iter().filter_map(hop).collect();
        let rates = || hops.iter().filter_map(|hop| hop.rate()?.data_rate());
        let slowest_rate =
            rates().reduce(f64::min).filter(|&least| rates().any(|rate| rate > least));
        let worst = hops.iter().map(Hop::error_rank).max().filter(|worst| *worst != [0; 4]);
        for hop in &mut hops {
            hop.narrowest =
                slowest_rate.is_some() && hop.rate().and_then(Rate::data_rate) == slowest_rate;
            hop.sickest = Some(hop.error_rank()) == worst;
        }
        let destination =
            if let End::Arrived(port) = path.end { Some(snapshot.name_of(port)) } else { None };
        let adaptive_sls = snapshot.adaptive_sls_of(path.exits.iter().map(|exit| exit.node));
        let note = match adaptive_sls {
            None => NOTE.to_owned(),
            Some(0) => "This is the route in the forwarding tables. Adaptive routing is off, so packets take no other path.".to_owned(),
            Some(sls) => format!("This is the route in the forwarding tables. Adaptive routing is {}, so packets may take other paths.", adaptive_words(sls)),
        };
        Self {
            source: snapshot.name_of(path.source),
            arrives: (!matches!(path.end, End::Unknown(..))).then_some(destination.is_some()),
            destination,
            lid: path.lid,
            fault: path.fault(snapshot),
            hops,
            adaptive_sls: adaptive_sls.map(|sls| set_bits(sls).collect()),
            note,
        }
    }

    /// Why packets do not arrive, or why the rest of the route is unknown. The CSV has no column
    /// for this.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// Writes text for people.
    pub fn text(&self, mut out: impl Write) -> io::Result<()> {
        self.table(&mut out)?;
        writeln!(out, "{}", self.note)?;
        writeln!(out, "Bit error rates are not shown here; ibscope check --hosts measures them.")
    }

    fn table(&self, out: impl Write) -> io::Result<()> {
        table::aligned(out, |out| {
            let Self { source, lid, hops, .. } = self;
            let to = self
                .destination
                .as_ref()
                .map_or(format!("LID {lid}"), |to| format!("{to} (LID {lid})"));
            let length =
                or(self.fault.is_none().then(|| format!(": {}", count(hops.len(), "hop"))), "");
            writeln!(out, "From {source} (LID {}) to {to}{length}", or(source.lid, "-"))?;
            if !hops.is_empty() {
                writeln!(out, "\nHOP\tFROM\tTO\tRATE\tWORST\tERRORS")?;
            }
            for (number, hop) in (1..).zip(hops) {
                let ([from, to], rate) = (&hop.ends, or(hop.rate(), "?"));
                let [marks, errors] =
                    [(hop.marks(), "-"), (hop.errors(), "none")].map(|(text, otherwise)| {
                        if text.is_empty() { otherwise.to_owned() } else { text }
                    });
                writeln!(out, "{number}\t{}\t{}\t{rate}\t{marks}\t{errors}", from.port, to.port)?;
            }
            writeln!(out)?;
            if let Some(fault) = &self.fault {
                let verdict =
                    if self.arrives.is_none() { "The rest is unknown" } else { "Packets are lost" };
                writeln!(out, "{verdict}: {fault}.")?;
            }
            Ok(())
        })
    }

    /// Writes JSON.
    pub fn json(&self, out: impl Write, style: JsonStyle) -> io::Result<()> {
        json::write(out, style, self)
    }

    /// Writes CSV.
    pub fn csv(&self, out: impl Write) -> io::Result<()> {
        Self::csv_of_several(out, std::slice::from_ref(self))
    }

    /// Writes a table for each route.
    pub fn text_of_several(mut out: impl Write, routes: &[Self]) -> io::Result<()> {
        for route in routes {
            route.table(&mut out)?;
            if route.fault.is_some() {
                writeln!(out)?;
            }
        }
        let notes: BTreeSet<_> = routes.iter().map(|route| route.note.as_str()).collect();
        writeln!(out, "{}", if notes.len() == 1 { routes[0].note.as_str() } else { NOTE })?;
        writeln!(out, "Bit error rates are not shown here; ibscope check --hosts measures them.")
    }

    /// Writes a list under the key `routes`.
    pub fn json_of_several(out: impl Write, style: JsonStyle, routes: &[Self]) -> io::Result<()> {
        json::write(out, style, json::Object(|| [("routes", routes)]))
    }

    /// Writes a row for each hop. The hops of each route are numbered from 1.
    pub fn csv_of_several(out: impl Write, routes: &[Self]) -> io::Result<()> {
        let header = table::link_header(&["hop"], &["width", "speed", "worst", "errors"]);
        let row = |(number, hop): (usize, &Hop)| {
            let ends = hop.ends.iter().flat_map(|end| table::port_cells(Some(&end.port)));
            let rest = [or(hop.width, ""), or(hop.speed, ""), hop.marks(), hop.errors()];
            std::iter::once(number.to_string()).chain(ends).chain(rest).collect()
        };
        table::csv(out, header, routes.iter().flat_map(|route| (1..).zip(&route.hops)).map(row))
    }
}
