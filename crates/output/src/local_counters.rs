//! The counters of this host's ports, and their rates where there is an earlier reading.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ibscope_fabric::local::{HostIdentity, HostReadings, LocalCounters, LocalPort};
use ibscope_fabric::{Change, ChangeKind, Reading, Source, printable};
use ibscope_health::is_fault_counter;
use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::{Counter, CounterKind, Unit};
use serde::Serialize;

use crate::counters::{BYTES, WORD, change_text, value_text};
use crate::json::{self, JsonStyle};
use crate::table;
use crate::text::{or, scaled};

/// For each group of counters: its JSON key, and the prefix of its `deltas` and `rates` keys.
const GROUPS: [(&str, &str); 4] = [
    ("counters", ""),
    ("hw_counters", "hw_"),
    ("device_hw_counters", "device_hw_"),
    ("net_counters", "net_"),
];

/// One counter, which is one file in sysfs.
struct Line {
    group: usize,
    name: String,
    /// Set if it is a counter of the InfiniBand specification.
    standard: Option<(Counter, Reading)>,
    value: Option<u64>,
    change: Option<Change>,
}

impl Line {
    fn has_changed(&self) -> bool {
        self.change.is_some_and(|change| change.amount > 0 || change.kind == ChangeKind::Reset)
    }

    fn is_a_new_fault(&self) -> bool {
        let is_drop =
            self.standard.is_some_and(|(counter, _)| counter.kind() == CounterKind::Dropped);
        self.has_changed() && (is_drop || is_fault_counter(&self.name))
    }

    /// New errors come first, then whatever else has changed.
    fn order(&self) -> impl Ord + use<> {
        (!self.is_a_new_fault(), !self.has_changed())
    }
}

struct Port<'a> {
    port: &'a LocalPort,
    now: &'a LocalCounters,
    earlier: Option<&'a LocalCounters>,
}

fn ports(readings: &HostReadings) -> impl Iterator<Item = Port<'_>> {
    readings.ports.iter().zip(&readings.counters).map(|(port, now)| {
        let earlier = readings.earlier_counters(port);
        Port { port, now, earlier }
    })
}

impl Port<'_> {
    fn change(&self, counter: Counter) -> Option<Change> {
        self.now.since(self.earlier?, counter)
    }

    fn lines(&self) -> Vec<Line> {
        let standard = Counter::ALL.iter().map(|&counter| {
            let (reading, change) = (self.now.get(counter), self.change(counter));
            let (standard, value) =
                (reading.map(|read| (counter, read)), reading.map(|read| read.value));
            Line { group: 0, name: counter.to_string(), standard, value, change }
        });
        let picks: [fn(&LocalCounters) -> &BTreeMap<_, _>; 4] = [
            |port| &port.others,
            |port| &port.hardware,
            |port| &port.device_hardware,
            |port| &port.net,
        ];
        let named = picks.into_iter().enumerate().flat_map(|(group, pick)| {
            let changes =
                self.earlier.map(|earlier| self.now.changes(earlier, pick)).unwrap_or_default();
            pick(self.now).iter().map(move |(name, &value)| {
                let change = changes.get(name).copied().flatten();
                Line { group, name: name.clone(), standard: None, value, change }
            })
        });
        standard.chain(named).collect()
    }

    /// A data counter's rate, as a share of the link's data rate.
    fn utilisation(&self, counter: Counter) -> Option<f64> {
        let rate = self.port.rate.filter(|_| self.port.is_active())?;
        let lanes = rate.link().filter(|_| self.port.link_layer == "InfiniBand");
        let capacity = lanes.and_then(|lanes| lanes.data_rate()).unwrap_or(rate.gbps() * 1e9);
        let bits = self.change(counter)?.per_second()? * 32.0;
        (capacity > 0.0).then(|| bits / capacity)
    }

    fn source(&self, line: &Line) -> String {
        match line.standard {
            None => GROUPS[line.group].0.into(),
            Some((counter, _)) if !self.now.knows_width(counter) => {
                "either attribute, 32 or 64 bits".into()
            }
            Some((counter, Reading { source: Source::PortCounters, .. })) => {
                let bits = counter.basic_field(PmaCapabilities(u64::MAX)).map(|field| field.width);
                format!("PortCounters, {} bits", or(bits, "?"))
            }
            Some(_) => "PortCountersExtended, 64 bits".into(),
        }
    }

    fn rate_text(&self, line: &Line) -> Option<String> {
        let rate = line.change?.per_second()?;
        Some(match line.standard.filter(|(counter, _)| counter.unit() == Unit::Words) {
            Some((counter, _)) => {
                let used =
                    self.utilisation(counter).map(|share| format!(" ({:.1}%)", share * 100.0));
                scaled(rate * 32.0, "b/s") + &or(used, "")
            }
            None => scaled(rate, "/s"),
        })
    }

    fn write(&self, out: &mut dyn Write, has_rates: bool) -> io::Result<()> {
        let mut lines: Vec<_> =
            self.lines().into_iter().filter(|line| line.value.is_some()).collect();
        lines.sort_by_key(Line::order);
        writeln!(
            out,
            "{}: {}, {}",
            self.port,
            self.port.protocol(),
            or(self.port.state, "state unknown")
        )?;
        match (lines.is_empty(), self.now.unread.is_empty()) {
            (true, true) => writeln!(out, "  its driver keeps no counters")?,
            (true, false) => {}
            _ => writeln!(
                out,
                "  COUNTER\tVALUE\t{}READ FROM",
                if has_rates { "CHANGE\tRATE\t" } else { "" }
            )?,
        }
        for line in &lines {
            let value = match line.standard {
                Some((counter, reading)) if counter.unit() == Unit::Words && !reading.saturated => {
                    format!(
                        "{} ({})",
                        reading.value,
                        scaled(reading.value as f64 * f64::from(WORD), "B")
                    )
                }
                Some((_, reading)) => value_text(reading),
                None => or(line.value, "?"),
            };
            write!(out, "  {}\t{value}\t", printable(&line.name))?;
            if has_rates {
                write!(
                    out,
                    "{}\t{}\t",
                    or(line.change.map(change_text), "?"),
                    or(self.rate_text(line), "?")
                )?;
            }
            writeln!(out, "{}", self.source(line))?;
        }
        let mut unread = BTreeMap::<_, Vec<_>>::new();
        for (path, why) in &self.now.unread {
            unread.entry(why).or_default().push(printable(path.rsplit('/').next().unwrap_or(path)));
        }
        unread
            .iter()
            .try_for_each(|(why, names)| writeln!(out, "  unknown, as {why}: {}", names.join(", ")))
    }

    /// The keys that a row of JSON gains from an earlier reading.
    fn interval(&self) -> serde_json::Map<String, serde_json::Value> {
        let lines = self.lines();
        let mut keys = serde_json::Map::new();
        for (group, (_, prefix)) in GROUPS.into_iter().enumerate() {
            let own = lines
                .iter()
                .filter(|line| line.group == group)
                .map(|line| (line.name.as_str(), line.change, 1));
            let bytes = BYTES
                .iter()
                .filter(|_| group == 0)
                .map(|&(name, counter)| (name, self.change(counter), WORD));
            let (mut deltas, mut rates) = (serde_json::Map::new(), serde_json::Map::new());
            for (name, change, scale) in own.chain(bytes) {
                let change = change.filter(|change| change.kind != ChangeKind::Reset);
                let delta = change.and_then(|change| change.amount.checked_mul(scale.into()));
                let rate = change.and_then(|change| Some(change.per_second()? * f64::from(scale)));
                deltas.insert(name.into(), delta.into());
                rates.insert(name.into(), rate.into());
            }
            keys.extend([
                (format!("{prefix}deltas"), deltas.into()),
                (format!("{prefix}rates"), rates.into()),
            ]);
        }
        let was_reset =
            |line: &&Line| line.change.is_some_and(|change| change.kind == ChangeKind::Reset);
        let seconds =
            self.earlier.map(|earlier| self.now.at.saturating_sub(earlier.at).as_secs_f64());
        keys.extend([
            ("seconds".into(), seconds.into()),
            (
                "reset".into(),
                lines.iter().filter(was_reset).map(|line| line.name.clone()).collect(),
            ),
            ("xmit_utilisation".into(), self.utilisation(Counter::XmitData).into()),
            ("rcv_utilisation".into(), self.utilisation(Counter::RcvData).into()),
        ]);
        keys
    }
}

/// Writes a table for each port. With an earlier reading, the new errors of all ports come first,
/// and so do the ports and the counters that have changed.
pub fn text(mut out: impl Write, readings: &HostReadings) -> io::Result<()> {
    let mut ports: Vec<_> = ports(readings).collect();
    ports.sort_by_cached_key(|port| port.lines().iter().map(Line::order).min());
    if readings.earlier.is_some() {
        new_faults(&mut out, &ports)?;
    }
    table::aligned(out, |out| {
        ports.iter().enumerate().try_for_each(|(index, port)| {
            out.write_all(if index == 0 { b"" } else { b"\n" })?;
            port.write(out, readings.earlier.is_some())
        })
    })
}

fn new_faults(out: &mut dyn Write, ports: &[Port<'_>]) -> io::Result<()> {
    let mut text = String::new();
    for port in ports {
        let lines = port.lines().into_iter().filter(Line::is_a_new_fault);
        let rises = lines.filter_map(|line| {
            Some(format!("{} {}", printable(&line.name), change_text(line.change?)))
        });
        let rises = rises.collect::<Vec<_>>().join(", ");
        text.extend((!rises.is_empty()).then(|| format!("  {}: {rises}\n", port.port)));
    }
    if ports.iter().all(|port| port.earlier.is_none()) {
        writeln!(
            out,
            "No port can be compared: the earlier reading is from another boot, or has other ports.\n"
        )
    } else if text.is_empty() {
        writeln!(out, "No error counter has changed.\n")
    } else {
        writeln!(out, "Error counters that have changed:\n{text}")
    }
}

/// Writes every counter of each port.
pub fn json(out: impl Write, style: JsonStyle, readings: &HostReadings) -> io::Result<()> {
    #[derive(Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        counters: &'a LocalCounters,
        #[serde(flatten)]
        interval: Option<serde_json::Map<String, serde_json::Value>>,
    }
    #[derive(Serialize)]
    struct Body<'a> {
        host: &'a HostIdentity,
        ports: Vec<Row<'a>>,
    }
    let row = |port: Port<'_>| readings.earlier.is_some().then(|| port.interval());
    let rows = readings.counters.iter().zip(ports(readings).map(row));
    let rows: Vec<_> = rows.map(|(counters, interval)| Row { counters, interval }).collect();
    json::write(out, style, Body { host: &readings.identity, ports: rows })
}

/// Writes a row for each counter, because the set of counters differs between drivers.
pub fn csv(out: impl Write, readings: &HostReadings) -> io::Result<()> {
    let header =
        ["device", "port", "group", "counter", "value", "saturated", "delta", "per_second"];
    let rows = ports(readings).flat_map(|port| {
        port.lines().into_iter().map(move |line| {
            let change = line.change.filter(|change| change.kind != ChangeKind::Reset);
            vec![
                port.port.device.clone(),
                port.port.number.to_string(),
                GROUPS[line.group].0.to_owned(),
                line.name,
                or(line.value, ""),
                or(line.standard.map(|(_, reading)| reading.saturated), ""),
                or(change.map(|change| change.amount), ""),
                or(change.and_then(|change| change.per_second()), ""),
            ]
        })
    });
    table::csv(out, header, rows)
}
