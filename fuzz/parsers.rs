//! Gives arbitrary bytes to a parser, and uses whatever the parser accepts. `IBSCOPE_FUZZ` names
//! the parser, so that one program serves for all of them.
#![no_main]

mod history;
mod host;

use std::io::{self, sink};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ibscope_capture::{Decoded, Decoder, Event, Reader, Replay};
use ibscope_core::jobs::placement::Placement;
use ibscope_core::jobs::{Evidence, blame};
use ibscope_fabric::cabling::Plan;
use ibscope_fabric::{Address, Client, Engine, Limits, Received, Scope, Snapshot, Transport};
use ibscope_fabric::{KeyFile, PortKeys, file, routes, survey};
use ibscope_health::{Check, Policy};
use ibscope_import::plan::{self, SheetOptions};
use ibscope_mlx5::log::{Entry, Scanner};
use ibscope_mlx5::{QpType, Ring, Wqe};
use ibscope_sim::{Fabric, FatTree, Simulator};
use ibscope_wire::mad::{Class, Method};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("IBSCOPE_FUZZ").unwrap());
static TREE: LazyLock<Snapshot> = LazyLock::new(|| FatTree::new(4, 1).unwrap().build());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "mads" => read(Corrupting::new(bytes)),
        "topology" | "snapshot" => _ = file::parse_fabric(text).map(|it| fabric(it.snapshot)),
        "iblinkinfo" | "ibqueryerrors" | "tables" => parts(text),
        "ibdiagnet" => _ = ibdiagnet(bytes),
        "scenario" => scenario(text),
        "sheet" => _ = plan::parse(text, &SheetOptions::default()).map(compare),
        "columns" => columns(text),
        "workbook" => workbook(bytes),
        "settings" => settings(text),
        "web-config" => web_config(bytes),
        "log" => log(bytes),
        "job-log" => job_log(bytes),
        "host-snapshot" => host::snapshot(text),
        "sysfs" => host::sysfs(bytes),
        "history" => history::damaged(bytes),
        "capture" => capture(bytes, text),
        other => panic!("{other} is no target"),
    }
});

fn judge(snapshot: &Snapshot, plan: Option<&Plan>) {
    let mut check = Check::new(snapshot);
    (check.routes, check.plan, check.since) = (true, plan, Some(&*TREE));
    check.audit = true;
    check.run();
    snapshot.partitions();
    ibscope_health::diff(&TREE, snapshot, &Scope::everything());
    Placement::of(snapshot, &Scope::everything(), None);
    file::write_topology(snapshot, &Scope::everything(), sink()).unwrap();
    let mut stored = Vec::new();
    file::write_snapshot(snapshot, &mut stored).unwrap();
    file::parse_fabric(str::from_utf8(&stored).unwrap()).expect("a snapshot opens again");
}

fn compare(plan: Plan) {
    judge(&TREE, Some(&plan));
}

/// The first line is the value of `--expect-columns`, and the rest is the sheet.
fn columns(text: &str) {
    let (map, sheet) = text.split_once('\n').unwrap_or_default();
    let options = SheetOptions { columns: map.parse().ok(), ..SheetOptions::default() };
    _ = plan::parse(sheet, &options).map(compare);
}

/// Checksums would reject nearly every change to an archive. So the input is also read as names
/// and contents with a zero byte after each, and these are packed into a sound archive.
fn workbook(bytes: &[u8]) {
    let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let parts: Vec<_> = bytes.split(|&byte| byte == 0).take(40).collect();
    for part in parts.chunks_exact(2) {
        if archive.start_file(String::from_utf8_lossy(part[0]), stored).is_ok() {
            io::Write::write_all(&mut archive, part[1]).unwrap();
        }
    }
    let packed = archive.finish().map(io::Cursor::into_inner).unwrap_or_default();
    for book in [bytes, &packed] {
        _ = plan::read_workbook(book, &SheetOptions::default()).map(compare);
    }
}

fn read(transport: impl Transport + 'static) {
    Engine::new(transport, Limits::default()).run(async |client| {
        let Ok(mut snapshot) = survey::discover_with_counters(client).await else { return };
        let all = &Scope::everything();
        routes::read_tables(client, &mut snapshot).await;
        survey::read_fec(client, &mut snapshot, all).await;
        let registers = survey::PhyReader::default();
        registers.read(client, &mut snapshot, all).await;
        registers.read_sensors(client, &mut snapshot, all, None).await;
        read_settings(client, &mut snapshot).await;
        survey::sweep(client, &mut snapshot, all).await;
        judge(&snapshot, None);
    });
}

async fn read_settings(client: &Client, snapshot: &mut Snapshot) {
    use ibscope_fabric::settings;
    settings::read_adaptive_routing(client, snapshot).await;
    settings::read_virtual_ports(client, snapshot).await;
    settings::read_partitions(client, snapshot).await;
    settings::read_lanes(client, snapshot).await;
    settings::read_multicast_tables(client, snapshot).await;
    settings::read_ipoib_groups(client, snapshot).await;
    settings::read_violations(client, snapshot).await;
}

fn fabric(snapshot: Snapshot) {
    judge(&snapshot, None);
    _ = Fabric::from_topology(snapshot);
}

/// Merges the files in `text`, which form feeds separate.
fn parts(text: &str) {
    let files = text.split('\x0c').map(|file| ibscope_import::find_parts_in(file.as_bytes()));
    if let Ok(loaded) = ibscope_import::merge(files.flatten().flatten().collect()) {
        fabric(loaded.snapshot);
    }
}

/// A database, a `.cables` file, or a tar archive of both.
fn ibdiagnet(bytes: &[u8]) -> Result<(), file::FileError> {
    ibscope_import::merge(ibscope_import::find_parts_in(bytes)?).map(|it| fabric(it.snapshot))
}

fn scenario(text: &str) {
    // A generated tree may be huge, which only slows the search down.
    if !text.contains("fat_tree")
        && let Ok(fabric) = Fabric::from_scenario(text, |_| Ok(TREE.clone()))
    {
        read(Simulator::new(fabric));
    }
}

/// Rules, name maps, thresholds, host lists, targets and OpenSM's key files.
fn settings(text: &str) {
    _ = text.parse::<ibscope_srp::Rules>();
    _ = file::parse_name_map(text).map(|names| TREE.clone().rename(&names));
    _ = text.parse::<ibscope_fabric::HostList>().map(|hosts| hosts.scope(&TREE, None).1.len());
    _ = text.parse::<ibscope_fabric::Target>().map(|target| target.resolve(&TREE));
    for file in KeyFile::ALL {
        _ = PortKeys::default().add(file, text);
    }
    if let Ok(policy) = Policy::from_toml(text) {
        let mut check = Check::new(&TREE);
        check.policy = policy;
        check.run();
    }
}

fn web_config(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    _ = ibscope_serve::WebConfig::open(file.path(), Arc::new(()));
}

fn job_log(bytes: &[u8]) {
    let mut evidence = Evidence::default();
    // Form feeds separate the logs. The first line of each is its file name.
    for log in bytes.split(|&byte| byte == b'\x0c').take(8) {
        let name = log.split(|&byte| byte == b'\n').next().unwrap_or_default();
        _ = evidence.read(&ibscope_fabric::printable(&String::from_utf8_lossy(name)), log);
    }
    blame::Verdict::of(&evidence, &blame::Context { fabric: Some(&*TREE), ..Default::default() });
}

fn log(bytes: &[u8]) {
    ibscope_host::KernelLog::parse(&String::from_utf8_lossy(bytes));
    let walk = |wqe: Wqe<'_>| {
        for &kind in QpType::ALL {
            wqe.segments(kind).for_each(|segment| _ = segment.fields().count());
            wqe.problems(kind).for_each(|problem| _ = problem.to_string());
        }
    };
    let mut scanner = Scanner::default();
    let mut entries: Vec<_> = bytes.chunks(97).flat_map(|piece| scanner.push(piece)).collect();
    entries.extend(scanner.finish());
    for entry in entries {
        match entry {
            Entry::Completion { cqe, .. } => _ = cqe.cqe().map(|cqe| cqe.explanation()),
            Entry::Request(dump) => dump.wqe().into_iter().for_each(walk),
            _ => {}
        }
    }
    if let Some(Ok(ring)) = bytes.get(..256).map(Ring::new) {
        ring.walk(bytes[2].into()).for_each(walk);
    }
}

fn capture(bytes: &[u8], text: &str) {
    let mut events: Vec<Event> =
        Reader::new(bytes).map(|all| all.map_while(Result::ok).collect()).unwrap_or_default();
    events.extend(ibscope_capture::parse_hex(text).unwrap_or_default());
    let mut decoder = Decoder::default();
    for found in events.iter().flat_map(|event| decoder.push(event)) {
        if let Decoded::Mad(mad) = found {
            for (layout, record) in mad.records() {
                layout.values(record).for_each(|value| _ = value.to_string());
            }
        }
    }
    Replay::all(events).unwrap_or_default().into_iter().take(1).for_each(read);
}

/// A small fabric whose replies are damaged where no check can tell. Each four bytes of the input
/// name a reply, a place in it and the byte to put there.
struct Corrupting {
    fabric: Simulator,
    edits: Vec<[u8; 4]>,
    replies: u16,
}

impl Corrupting {
    fn new(bytes: &[u8]) -> Self {
        let fabric = Simulator::new(Fabric::from_topology(TREE.clone()).unwrap());
        Self { fabric, edits: bytes.as_chunks().0.to_vec(), replies: 0 }
    }
}

impl Transport for Corrupting {
    fn now(&self) -> Duration {
        self.fabric.now()
    }

    fn send(&mut self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        self.fabric.send(to, mad, timeout)
    }

    fn receive(&mut self, until: Duration) -> io::Result<Option<Received>> {
        let mut received = self.fabric.receive(until)?;
        if let Some(Received::Mad(_, mad)) = &mut received {
            self.replies = self.replies.wrapping_add(1);
            for &[high, low, place, byte] in &self.edits {
                let is_chosen = u16::from_be_bytes([high & 3, low]) == self.replies;
                if let Some(old) = mad.get_mut(usize::from(place)).filter(|_| is_chosen) {
                    *old = byte;
                }
            }
        }
        Ok(received)
    }

    fn listen(&mut self, class: Class, methods: &[Method]) -> io::Result<()> {
        self.fabric.listen(class, methods)
    }
}
