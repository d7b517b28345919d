//! `ibdiagnet2.cables`: a block of `Key: value` lines for the module in each port.

use std::io::Read;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use ibscope_fabric::file::FileError;
use ibscope_fabric::{Snapshot, count};
use ibscope_wire::Guid;
use ibscope_wire::vendor::ModuleInfo;

use super::lines::Lines;
use super::modules;
use super::row::{parse_number, shortened};
use super::run::parse_date;

const MAX_MODULES: usize = 1_000_000;
/// A real block has about 60 values.
const MAX_VALUES: usize = 1000;
/// The modules and the rest of the fabric count as one reading if they are this close in time.
const SAME_READING: Duration = Duration::from_secs(3600);

/// The modules of a `.cables` file.
#[derive(Debug, Default)]
pub(crate) struct Cables {
    started: Option<SystemTime>,
    /// Each module, with the GUID and the number of its port.
    modules: Vec<(Guid, u8, ModuleInfo)>,
}

struct Block {
    guid: Guid,
    port: u8,
    values: HashMap<String, String>,
}

impl Cables {
    /// Whether the file that starts with `head` is a `.cables` file. The blocks of `.pm` have the
    /// same heading, but other values.
    pub(crate) fn is_start(head: &str) -> bool {
        let has_line = |start| head.lines().any(|line| line.trim_start().starts_with(start));
        head.lines().any(|line| Block::start(line).is_some())
            && has_line("Vendor:")
            && has_line("SN:")
    }

    pub(crate) fn parse(input: impl Read) -> Result<Self, FileError> {
        let mut lines = Lines::new(input);
        let mut cables = Self::default();
        let mut block = None;
        let mut is_open = false;
        while lines.advance()? {
            let line = lines.text();
            if line.starts_with("Port=") {
                let next = Block::start(line)
                    .ok_or_else(|| lines.error("expected Port=NUMBER Lid=LID GUID=GUID"))?;
                cables.add(block.replace(next));
                if cables.modules.len() >= MAX_MODULES {
                    return Err(
                        lines.error("the file has more than the limit of 1,000,000 modules")
                    );
                }
            } else if let Some((key, value)) = line.split_once(':') {
                match (key.trim(), &mut block) {
                    ("# Running timestamp", _) => cables.started = parse_date(value),
                    ("# File created at", _) => is_open = true,
                    ("# File closed at", _) => is_open = false,
                    (key, Some(block)) if block.values.len() < MAX_VALUES => {
                        block.values.insert(shortened(key), shortened(value));
                    }
                    _ => {}
                }
            }
        }
        if is_open {
            return Err(lines.error("the file is cut off: it lacks the line \"File closed at\""));
        }
        cables.add(block);
        Ok(cables)
    }

    fn add(&mut self, block: Option<Block>) {
        let Some(Block { guid, port, values }) = block else { return };
        let module = modules::parse(|(_, key)| values.get(key).map(String::as_str));
        self.modules.extend(module.map(|module| (guid, port, module)));
    }

    /// Puts the modules into the ports of `snapshot` that have none yet, and gives warnings.
    pub(crate) fn add_to(self, snapshot: &mut Snapshot) -> Vec<FileError> {
        let nodes: HashMap<_, _> = snapshot
            .nodes()
            .flat_map(|(id, node)| node.guids().map(move |guid| (guid, id)))
            .collect();
        let mut added = 0_usize;
        let mut unplaced = 0_usize;
        for (guid, number, module) in self.modules {
            let node =
                nodes.get(&guid).filter(|&&id| (1..=snapshot[id].port_count).contains(&number));
            let Some(node) = node else {
                unplaced += 1;
                continue;
            };
            let phy = snapshot[node.port(number)].phy.get_or_insert_default();
            added += usize::from(phy.module.is_none());
            phy.module.get_or_insert(Box::new(module));
        }
        let mut warnings = Vec::new();
        if unplaced > 0 {
            let modules = count(unplaced, "module");
            warnings.push(format!("left out {modules} in ports that the fabric does not have"));
        }
        if added > 0 {
            let times = self.started.zip(snapshot.taken);
            warnings.extend(times.and_then(|(modules, fabric)| other_time(modules, fabric)));
        }
        warnings.into_iter().map(FileError::new).collect()
    }
}

/// ibdiagnet leaves an old `.cables` file in its folder when a later run does not read modules.
fn other_time(modules: SystemTime, fabric: SystemTime) -> Option<String> {
    let (gap, order) = match fabric.duration_since(modules) {
        Ok(gap) => (gap, "before"),
        Err(error) => (error.duration(), "after"),
    };
    let hours = gap.as_secs() / 3600;
    let span = if hours < 48 { count(hours, "hour") } else { count(hours / 24, "day") };
    (gap >= SAME_READING).then(|| {
        format!(
            "the modules were read {span} {order} the rest of the fabric, so their serial numbers \
             and readings may be out of date"
        )
    })
}

impl Block {
    /// Parses `Port=1 Lid=0x0018 GUID=0xb0cf0e0300e5b940 Port Name=…`.
    fn start(line: &str) -> Option<Self> {
        let mut words = line.trim_start().strip_prefix("Port=")?.split_whitespace();
        let port = words.next()?.parse().ok()?;
        let guid = parse_number(words.find_map(|word| word.strip_prefix("GUID="))?)?;
        Some(Self { guid: Guid(guid), port, values: HashMap::default() })
    }
}
