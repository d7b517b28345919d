//! Ports' counters, and their rates where there is an earlier reading.

mod planes;

use std::io::{self, Write};

use ibscope_fabric::{Baseline, Change, ChangeKind, PortId, PortName, Reading, Snapshot, Source};
use ibscope_wire::{Counter, CounterKind, Unit};
use serde::Serialize;

use crate::json::{self, JsonStyle, List, Object};
use crate::table;
use crate::text::{or, scaled, write_scope};

/// The data counters, and the names under which their values in bytes are written.
pub(crate) const BYTES: [(&str, Counter); 2] =
    [("xmit_bytes", Counter::XmitData), ("rcv_bytes", Counter::RcvData)];
/// The data counters count words of this many bytes.
pub(crate) const WORD: u8 = 4;

/// The counters of some ports.
pub struct Table<'a> {
    snapshot: &'a Snapshot,
    baseline: Baseline<'a>,
    ports: &'a [PortId],
    has_rates: bool,
}

fn counters() -> impl Iterator<Item = Counter> + Clone {
    Counter::ALL.iter().copied()
}

/// A port's value of each counter, in the order of the table.
#[derive(Clone, Copy)]
struct Values([Option<Reading>; Counter::ALL.len()]);

impl Values {
    fn values(self) -> impl Iterator<Item = (&'static str, Option<u128>)> {
        Table::named(move |counter, scale| {
            Some(u128::from(self.0[counter as usize]?.value) * u128::from(scale))
        })
    }

    fn names_where(&self, test: impl Fn(Reading) -> bool) -> Vec<&'static str> {
        counters()
            .zip(self.0)
            .filter(|(_, reading)| reading.is_some_and(&test))
            .map(|(counter, _)| counter.name())
            .collect()
    }
}

impl<'a> Table<'a> {
    /// The counters of `ports`. Rates come from `past`, or else from the snapshot's own earlier reading.
    pub fn new(snapshot: &'a Snapshot, past: Option<&'a Snapshot>, ports: &'a [PortId]) -> Self {
        let has_rates = past.is_some()
            || ports.iter().any(|&port| snapshot[port].counters.previous().is_some());
        Self { snapshot, baseline: Baseline::new(snapshot, past), ports, has_rates }
    }

    fn reading(&self, port: PortId, counter: Counter) -> Option<Reading> {
        self.snapshot[port].counters.current()?.get(counter)
    }

    fn change(&self, port: PortId, counter: Counter) -> Option<Change> {
        self.baseline.recent_change(port, counter)
    }

    fn rate(&self, port: PortId, counter: Counter) -> Option<f64> {
        self.change(port, counter)?.per_second()
    }

    fn peer(&self, port: PortId) -> Option<PortName> {
        self.snapshot[port].peer().map(|peer| self.snapshot.name_of(peer))
    }

    /// Every counter by name, then the data counters in bytes.
    fn named<T>(
        value: impl Fn(Counter, u8) -> T + Copy,
    ) -> impl Iterator<Item = (&'static str, T)> {
        let own = counters().map(move |counter| (counter.name(), value(counter, 1)));
        own.chain(BYTES.into_iter().map(move |(name, counter)| (name, value(counter, WORD))))
    }

    fn readings(&self, port: PortId) -> Values {
        let sample = self.snapshot[port].counters.current();
        Values(std::array::from_fn(|index| sample?.get(Counter::ALL[index])))
    }

    fn rates(&self, port: PortId) -> impl Iterator<Item = (&'static str, Option<f64>)> {
        Self::named(move |counter, scale| Some(self.rate(port, counter)? * f64::from(scale)))
    }

    fn reset(&self, port: PortId) -> Vec<&'static str> {
        counters()
            .filter(|&counter| {
                self.change(port, counter).is_some_and(|change| change.kind == ChangeKind::Reset)
            })
            .map(Counter::name)
            .collect()
    }

    fn utilisation(&self, port: PortId) -> [Option<f64>; 2] {
        BYTES.map(|(_, counter)| self.baseline.utilisation(port, counter))
    }

    /// Writes every counter of each port.
    pub fn json(&self, out: impl Write, style: JsonStyle) -> io::Result<()> {
        #[derive(Serialize)]
        struct Row<V, I> {
            #[serde(flatten)]
            port: PortName,
            peer: Option<PortName>,
            counters: V,
            /// The counters read from PortCountersExtended. The rest are from PortCounters.
            extended: Vec<&'static str>,
            saturated: Vec<&'static str>,
            unread: Option<String>,
            #[serde(flatten)]
            interval: Option<I>,
        }
        #[derive(Serialize)]
        struct Interval<D, R> {
            seconds: Option<f64>,
            deltas: D,
            rates: R,
            reset: Vec<&'static str>,
            xmit_utilisation: Option<f64>,
            rcv_utilisation: Option<f64>,
            wait_share: Option<f64>,
            wait_share_is_lower_bound: bool,
        }
        let row = |&port: &PortId| {
            let readings = self.readings(port);
            Row {
                port: self.snapshot.name_of(port),
                peer: self.peer(port),
                counters: Object(move || readings.values()),
                extended: readings
                    .names_where(|reading| reading.source == Source::PortCountersExtended),
                saturated: readings.names_where(|reading| reading.saturated),
                unread: self.snapshot[port].counters.error().map(|why| why.to_string()),
                interval: self.has_rates.then(|| {
                    let [xmit_utilisation, rcv_utilisation] = self.utilisation(port);
                    let wait = self.baseline.wait_share(port);
                    let delta = move |counter, scale| {
                        let change = self
                            .change(port, counter)
                            .filter(|change| change.kind != ChangeKind::Reset);
                        change.map(|change| u128::from(change.amount) * u128::from(scale))
                    };
                    Interval {
                        seconds: self
                            .change(port, Counter::SymbolError)
                            .map(|change| change.elapsed.as_secs_f64()),
                        deltas: Object(move || Self::named(delta)),
                        rates: Object(move || self.rates(port)),
                        reset: self.reset(port),
                        xmit_utilisation,
                        rcv_utilisation,
                        wait_share: wait.map(|(share, _)| share),
                        wait_share_is_lower_bound: wait.is_some_and(|(_, exact)| !exact),
                    }
                }),
            }
        };
        let body = Object(|| [("ports", List(|| self.ports.iter().map(row)))]);
        json::write_with_scope(out, style, &self.snapshot.scope, body)
    }

    /// Writes a row for each port, with a column for each counter.
    pub fn csv(&self, out: impl Write) -> io::Result<()> {
        let names = || Self::named(|_, _| ()).map(|(name, ())| name);
        let mut header: Vec<String> = ["node_guid", "node", "port"]
            .into_iter()
            .chain(names())
            .chain(["saturated", "unread"])
            .map(Into::into)
            .collect();
        if self.has_rates {
            header.extend(names().map(|name| format!("{name}_per_second")));
            header.extend(["xmit_utilisation", "rcv_utilisation", "reset"].map(Into::into));
        }
        let row = |&port: &PortId| {
            let mut row = table::port_cells(Some(&self.snapshot.name_of(port))).to_vec();
            row.extend(self.readings(port).values().map(|(_, value)| or(value, "")));
            row.extend([
                self.readings(port).names_where(|reading| reading.saturated).join(" "),
                or(self.snapshot[port].counters.error(), ""),
            ]);
            if self.has_rates {
                row.extend(
                    self.rates(port)
                        .map(|(_, rate)| rate)
                        .chain(self.utilisation(port))
                        .map(|value| or(value, "")),
                );
                row.push(self.reset(port).join(" "));
            }
            row
        };
        table::csv(out, header, self.ports.iter().map(row))
    }

    /// Writes a line for each port, or a line for each counter if there is only one port.
    pub fn text(&self, mut out: impl Write) -> io::Result<()> {
        table::aligned(&mut out, |out| match *self.ports {
            [port] if self.snapshot[port].counters.is_read() => self.one_port(out, port),
            _ => {
                let columns = if self.has_rates {
                    "SENDING\tRECEIVING\tWAITING\tNEW ERRORS"
                } else {
                    "SENT\tRECEIVED\tWAIT TICKS\tERRORS"
                };
                writeln!(out, "PORT\tPEER\t{columns}")?;
                self.lines(out)
            }
        })?;
        write_scope(&mut out, self.snapshot.scope.description())
    }

    fn line(&self, out: &mut dyn Write, port: PortId, indent: &str) -> io::Result<()> {
        let is_error =
            |counter: &Counter| !matches!(counter.kind(), CounterKind::Traffic | CounterKind::Wait);
        let error = |counter| {
            let text = if self.has_rates {
                self.change_text(port, counter)
            } else {
                self.value_text(port, counter)
            }?;
            (!["0", "+0"].contains(&text.as_str())).then(|| format!("{counter} {text}"))
        };
        let unread = self.snapshot[port].counters.error().map(|why| format!("unknown ({why})"));
        let sample = self.snapshot[port].counters.current();
        let has_errors = sample.is_some_and(|sample| sample.has_error_counters());
        let not_read = (!has_errors).then(|| "unknown (not read)".to_owned());
        let errors: Vec<_> =
            counters().filter(is_error).filter_map(error).chain(unread.or(not_read)).collect();
        let cells =
            [Counter::XmitData, Counter::RcvData, Counter::XmitWait].map(|counter| {
                match (self.has_rates, counter.unit()) {
                    (true, _) => self.rate_text(port, counter),
                    (false, Unit::Words) => self.reading(port, counter).map(|reading| {
                        bound(reading.saturated) + &scaled(reading.value as f64 * 4.0, "B")
                    }),
                    (false, _) => self.value_text(port, counter),
                }
            });
        let name = self.snapshot.name_of(port);
        let peer = or(self.peer(port), "?");
        let cells = cells.map(|cell| or(cell, "?")).join("\t");
        writeln!(
            out,
            "{indent}{name}\t{peer}\t{cells}\t{}",
            if errors.is_empty() { "-".into() } else { errors.join(", ") }
        )
    }

    fn one_port(&self, out: &mut dyn Write, port: PortId) -> io::Result<()> {
        let name = self.snapshot.name_of(port);
        let rate = self.snapshot.link(port).and_then(|link| link.rate());
        let link = self.peer(port).map(|peer| format!(", {} to {peer}", or(rate, "linked")));
        writeln!(
            out,
            "{name} ({}, LID {}){}\n",
            name.node_guid,
            or(name.lid, "none"),
            or(link, "")
        )?;
        writeln!(
            out,
            "COUNTER\tVALUE\t{}READ FROM\tMEANING",
            if self.has_rates { "CHANGE\tRATE\t" } else { "" }
        )?;
        for (counter, reading) in
            counters().filter_map(|counter| Some((counter, self.reading(port, counter)?)))
        {
            write!(out, "{counter}\t{}\t", or(self.value_text(port, counter), "?"))?;
            if self.has_rates {
                write!(
                    out,
                    "{}\t{}\t",
                    or(self.change_text(port, counter), "?"),
                    or(self.rate_text(port, counter), "?")
                )?;
            }
            writeln!(out, "{:?}\t{}", reading.source, counter.meaning())?;
        }
        Ok(())
    }

    fn value_text(&self, port: PortId, counter: Counter) -> Option<String> {
        self.reading(port, counter).map(value_text)
    }

    fn change_text(&self, port: PortId, counter: Counter) -> Option<String> {
        self.change(port, counter).map(change_text)
    }

    fn rate_text(&self, port: PortId, counter: Counter) -> Option<String> {
        let change = self.change(port, counter)?;
        let percent = |share: f64| format!("{:.1}%", share * 100.0);
        match (counter.unit(), change.kind) {
            (_, ChangeKind::Reset) => Some("reset".into()),
            (Unit::Ticks, kind) if kind == ChangeKind::Exact || change.amount > 0 => {
                self.baseline.wait_share(port).map(|(share, exact)| bound(!exact) + &percent(share))
            }
            (_, ChangeKind::Saturated) => Some("saturated".into()),
            (Unit::Words, _) => {
                let used = self
                    .baseline
                    .utilisation(port, counter)
                    .map(|share| format!(" ({})", percent(share)));
                Some(scaled(change.per_second()? * 32.0, "b/s") + &or(used, ""))
            }
            _ => Some(scaled(change.per_second()?, "/s")),
        }
    }
}

pub(crate) fn value_text(Reading { value, saturated, .. }: Reading) -> String {
    format!("{value}{}", if saturated { " (saturated)" } else { "" })
}

pub(crate) fn change_text(Change { amount, kind, .. }: Change) -> String {
    match kind {
        ChangeKind::Exact => format!("+{amount}"),
        ChangeKind::Reset => format!("reset, then +{amount}"),
        _ => format!("+{amount} (saturated)"),
    }
}

fn bound(is_lower_bound: bool) -> String {
    if is_lower_bound { ">=" } else { "" }.into()
}
