//! A local port's counters: what the files in sysfs stand for, and their stored form.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::smp::PortState;
use ibscope_wire::{Counter, CounterKind, Field};
use serde::{Deserialize, Serialize};

use super::LocalPort;
use crate::file::FileError;
use crate::{Change, Reading, Source};

/// In `hw_counters`, how long the kernel caches the others: a setting.
const NO_COUNTER: &str = "lifespan";
const WORD: u128 = 4;
const BYTES: [(&str, Counter); 2] =
    [("xmit_bytes", Counter::XmitData), ("rcv_bytes", Counter::RcvData)];

/// The files of one directory by name, each with its number or the reason that it has none.
pub type CounterFiles = BTreeMap<String, Result<u64, String>>;

/// Counters by name. `None` is a file that could not be read.
type Values = BTreeMap<String, Option<u64>>;

/// One reading of a local port's counters. As JSON it is a row of `ibscope counters --local`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Row", try_from = "Row")]
#[non_exhaustive]
pub struct LocalCounters {
    /// The device's name.
    pub device: String,
    /// The port's number.
    pub port: u8,
    /// The port's state at the time.
    pub state: Option<PortState>,
    /// The time, since the Unix epoch.
    pub at: Duration,
    /// The files in `counters` that are no standard counter's.
    pub others: Values,
    /// The driver's counters for the port, in their own units.
    pub hardware: Values,
    /// The driver's counters for the whole device.
    pub device_hardware: Values,
    /// Why files could not be read, by their path below the port or, after `../../`, the device.
    pub unread: BTreeMap<String, String>,
    readings: BTreeMap<Counter, Reading>,
    traffic_width_is_known: bool,
}

impl LocalCounters {
    /// Interprets the directories `counters` and `counters_ext`, then the port's and the device's
    /// `hw_counters`.
    pub fn new(port: &LocalPort, at: Duration, directories: [CounterFiles; 4]) -> Self {
        let has_unicast = directories[0].contains_key(Counter::UnicastXmitPackets.name());
        let mut unread = BTreeMap::new();
        let mut paths =
            ["counters", "counters_ext", "hw_counters", "../../hw_counters"].into_iter();
        let [mut others, older, hardware, device_hardware] = directories.map(|files| {
            let path = paths.next().unwrap_or_default();
            let value = |(name, value): (String, Result<u64, String>)| {
                let value = value.map_err(|why| unread.insert(format!("{path}/{name}"), why)).ok();
                (name, value)
            };
            files.into_iter().filter(|(name, _)| name != NO_COUNTER).map(value).collect::<Values>()
        });
        let own: Vec<_> = Counter::ALL
            .iter()
            .map(|&counter| (counter, others.remove(counter.name()).flatten()))
            .collect();
        // The kernel reads all traffic from one attribute. Only the longer one has unicast counts,
        // or can pass 32 bits.
        let is_wide = has_unicast
            || own.iter().any(|&(counter, value)| {
                counter.kind() == CounterKind::Traffic && value > Some(u32::MAX.into())
            });
        let reading = |(counter, value): (Counter, Option<u64>)| {
            let is_traffic = counter.kind() == CounterKind::Traffic;
            let own = value.map(|value| reading(counter, value, is_traffic && is_wide));
            let older = older_names(counter).iter().find_map(|name| *older.get(name)?);
            let older = older.filter(|&older| own.is_none_or(|own| !is_wide && older >= own.value));
            Some((counter, older.map(|value| reading(counter, value, true)).or(own)?))
        };
        let readings: BTreeMap<_, _> = own.into_iter().filter_map(reading).collect();
        let is_full = |(counter, reading): (&Counter, &Reading)| {
            counter.kind() == CounterKind::Traffic && reading.saturated
        };
        Self {
            device: port.device.clone(),
            port: port.number,
            state: port.state,
            at: Duration::from_micros(at.as_micros() as u64),
            traffic_width_is_known: is_wide || !older.is_empty() || readings.iter().any(is_full),
            readings,
            others,
            hardware,
            device_hardware,
            unread,
        }
    }

    /// Whether these are `port`'s.
    pub fn are_of(&self, port: &LocalPort) -> bool {
        (&self.device, self.port) == (&port.device, port.number)
    }

    /// A standard counter, if it could be read.
    pub fn get(&self, counter: Counter) -> Option<Reading> {
        self.readings.get(&counter).copied()
    }

    /// False for traffic that may be counted in 32 bits or in 64: until it passes 32, the files
    /// look the same. Its reading names PortCounters meanwhile.
    pub fn knows_width(&self, counter: Counter) -> bool {
        self.traffic_width_is_known || counter.kind() != CounterKind::Traffic
    }

    /// What a standard counter counted since `earlier`.
    pub fn since(&self, earlier: &Self, counter: Counter) -> Option<Change> {
        Some(Change::between((earlier.get(counter)?, earlier.at), (self.get(counter)?, self.at)))
    }

    /// What each counter of one of the maps, which `pick` chooses, counted since `earlier`.
    pub fn changes(
        &self,
        earlier: &Self,
        pick: fn(&Self) -> &Values,
    ) -> BTreeMap<String, Option<Change>> {
        let timed = |counters: &Self, name: &str| {
            let value = (*pick(counters).get(name)?)?;
            Some((
                Reading { value, source: Source::PortCountersExtended, saturated: false },
                counters.at,
            ))
        };
        let change = |name| Some(Change::between(timed(earlier, name)?, timed(self, name)?));
        pick(self).keys().map(|name| (name.clone(), change(name))).collect()
    }
}

/// A value beyond its short field can only be from the long one, which vendors' kernels read.
fn reading(counter: Counter, value: u64, is_wide: bool) -> Reading {
    let narrow = counter.narrow_field(PmaCapabilities(u64::MAX)).map(Field::ceiling);
    match narrow.filter(|&ceiling| !is_wide && value <= ceiling) {
        Some(ceiling) => {
            Reading { value, source: Source::PortCounters, saturated: value == ceiling }
        }
        None => {
            Reading { value, source: Source::PortCountersExtended, saturated: value == u64::MAX }
        }
    }
}

/// What `counters_ext` may call it: `port_xmit_data_64` or `port_unicast_xmit_packets`.
fn older_names(counter: Counter) -> [String; 2] {
    [format!("{counter}_64"), format!("port_{counter}")]
}

#[derive(Serialize, Deserialize)]
struct Row {
    device: String,
    port: u8,
    state: Option<PortState>,
    #[serde(with = "humantime_serde")]
    taken: SystemTime,
    counters: BTreeMap<String, Option<u128>>,
    extended: Vec<Counter>,
    width_unknown: Vec<Counter>,
    saturated: Vec<Counter>,
    hw_counters: Values,
    device_hw_counters: Values,
    unread: BTreeMap<String, String>,
}

impl From<LocalCounters> for Row {
    fn from(local: LocalCounters) -> Self {
        let value = |counter| local.get(counter).map(|reading| u128::from(reading.value));
        let those = |test: &dyn Fn(Counter, Reading) -> bool| {
            local.readings.iter().filter(|(c, r)| test(**c, **r)).map(|(c, _)| *c).collect()
        };
        let others = local.others.iter().map(|(name, value)| (name.clone(), value.map(u128::from)));
        let standard = Counter::ALL.iter().map(|&counter| (counter.to_string(), value(counter)));
        let bytes =
            BYTES.map(|(name, counter)| (name.into(), value(counter).map(|words| words * WORD)));
        Self {
            counters: others.chain(standard).chain(bytes).collect(),
            extended: those(&|_, reading| reading.source == Source::PortCountersExtended),
            width_unknown: those(&|counter, _| !local.knows_width(counter)),
            saturated: those(&|_, reading| reading.saturated),
            taken: UNIX_EPOCH + local.at,
            device: local.device,
            port: local.port,
            state: local.state,
            hw_counters: local.hardware,
            device_hw_counters: local.device_hardware,
            unread: local.unread,
        }
    }
}

impl TryFrom<Row> for LocalCounters {
    type Error = String;

    fn try_from(mut row: Row) -> Result<Self, String> {
        row.counters.retain(|name, _| BYTES.iter().all(|(bytes, _)| bytes != name));
        let narrowed =
            |(name, value): (String, Option<u128>)| match value.map(u64::try_from).transpose() {
                Ok(value) => Ok((name, value)),
                Err(_) => Err(format!("{name} is too large for a counter")),
            };
        let mut others = row.counters.into_iter().map(narrowed).collect::<Result<Values, _>>()?;
        let restore = |&counter: &Counter| {
            let value = others.remove(counter.name())??;
            Some((counter, reading(counter, value, row.extended.contains(&counter))))
        };
        Ok(Self {
            readings: Counter::ALL.iter().filter_map(restore).collect(),
            others,
            device: row.device,
            port: row.port,
            state: row.state,
            at: row.taken.duration_since(UNIX_EPOCH).unwrap_or_default(),
            hardware: row.hw_counters,
            device_hardware: row.device_hw_counters,
            unread: row.unread,
            traffic_width_is_known: row.width_unknown.is_empty(),
        })
    }
}

/// Reads what `ibscope snapshot --local` or `ibscope counters --local --json` wrote.
pub fn parse_counters(text: &str) -> Result<Vec<LocalCounters>, FileError> {
    #[derive(Deserialize)]
    struct Document {
        schema: u32,
        ports: Vec<LocalCounters>,
    }
    const ADVICE: &str = "write one with ibscope snapshot --local FILE";
    let wrong = |why: &dyn std::fmt::Display| {
        format!("this is no reading of local ports ({why}); {ADVICE}")
    };
    // A prompt or banner may stand above and below it.
    let is_start = |line: &str| line.trim_start().starts_with('{');
    let above: Vec<_> = text.split_inclusive('\n').take_while(|line| !is_start(line)).collect();
    let json = &text[above.iter().map(|line| line.len()).sum()..];
    match serde_json::Deserializer::from_str(json).into_iter().next() {
        Some(Ok(Document { schema: 1, ports })) => Ok(ports),
        Some(Ok(Document { schema, .. })) => {
            Err(FileError::new(format!("it has schema {schema}, which needs a later ibscope")))
        }
        Some(Err(error)) => {
            let why = error.to_string();
            let why = why.split(" at line ").next().unwrap_or_default();
            Err(FileError::at_line(above.len() + error.line(), wrong(&why)))
        }
        None => Err(FileError::new(wrong(&"it holds no JSON"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: u64 = u32::MAX as u64;

    fn read(counters: &[(&str, u64)], older: &[(&str, u64)]) -> LocalCounters {
        let files = |files: &[(&str, u64)]| {
            files.iter().map(|&(name, value)| (name.to_owned(), Ok(value))).collect()
        };
        let directories = [files(counters), files(older), files(&[("lifespan", 10)]), files(&[])];
        let local = LocalCounters::new(&LocalPort::new("mlx4_0", 1), Duration::ZERO, directories);
        let stored = format!(
            "$ cat it\n{{\"schema\":1,\"ports\":[{}]}}\n$",
            serde_json::to_string(&local).unwrap()
        );
        assert_eq!(parse_counters(&stored).unwrap(), std::slice::from_ref(&local));
        assert!(local.hardware.is_empty());
        local
    }

    #[test]
    fn the_other_files_tell_how_wide_the_traffic_counters_are() {
        let sent = |counters: &[_], older: &[_]| {
            let local = read(counters, older);
            let Reading { value, source, saturated } = local.get(Counter::XmitData).unwrap();
            let bits = if source == Source::PortCounters { 32 } else { 64 };
            (value, local.knows_width(Counter::XmitData).then_some(bits), saturated)
        };
        let full = ("port_xmit_data", FULL);
        assert_eq!(sent(&[("port_xmit_data", 5)], &[]), (5, None, false));
        assert_eq!(sent(&[full], &[]), (FULL, Some(32), true));
        assert_eq!(sent(&[full, ("port_rcv_data", FULL + 1)], &[]), (FULL, Some(64), false));
        assert_eq!(sent(&[full, ("unicast_xmit_packets", 0)], &[]), (FULL, Some(64), false));
        assert_eq!(sent(&[full], &[("port_xmit_data_64", 1 << 40)]), (1 << 40, Some(64), false));
        assert_eq!(sent(&[full], &[("port_xmit_data_64", 0)]), (FULL, Some(32), true));
    }

    #[test]
    fn errors_stop_at_their_short_field_s_ceiling() {
        let errors = [("link_downed", 255), ("symbol_error", 255), ("VL15_dropped", 70_000)];
        let local = read(&[&errors[..], &[("unicast_xmit_packets", 0)]].concat(), &[]);
        let counters = [Counter::LinkDowned, Counter::SymbolError, Counter::Vl15Dropped];
        assert_eq!(
            counters.map(|counter| local.get(counter).unwrap().saturated),
            [true, false, false]
        );
    }
}
