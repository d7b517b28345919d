//! The reader of the history, on a file in which some bytes have changed.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use ibscope_core::history::{EventFilter, History};
use ibscope_core::{CheckConfig, CollectOptions, HistoryOptions, Source};

const HEALTHY: &str = "fat_tree = { radix = 4, pods = 1 }\n";
const FAULTY: &str = "fat_tree = { radix = 4, pods = 1 }
uptime = '2h'
fault = [{ kind = 'unplugged', at = 'node03' }]
";

/// The history of two checks, and the places in it that are in use.
static ORIGINAL: LazyLock<(Vec<u8>, Vec<usize>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    check(folder.path(), HEALTHY).unwrap();
    check(folder.path(), FAULTY).unwrap();
    let file = fs::read(folder.path().join("history.sqlite")).unwrap();
    let places = (0..file.len()).filter(|&place| file[place] != 0).collect();
    (file, places)
});

fn check(folder: &Path, scenario: &str) -> ibscope_core::Result<()> {
    let path = folder.join("scenario.toml");
    fs::write(&path, scenario).unwrap();
    let mut source = Source::simulated(path);
    source.history = Some(HistoryOptions::new(folder));
    source.check(CollectOptions::default(), &CheckConfig::default()).map(drop)
}

/// Each three bytes of the input name a place in the file and the byte to put there.
pub fn damaged(bytes: &[u8]) {
    let (original, places) = &*ORIGINAL;
    let mut file = original.clone();
    for &[high, low, byte] in bytes.as_chunks().0.iter().take(8) {
        file[places[usize::from(u16::from_be_bytes([high, low])) % places.len()]] = byte;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("history.sqlite"), file).unwrap();
    if let Ok(history) = History::open(folder.path()) {
        _ = history.timeline("node03".parse().ok().as_ref(), &EventFilter::default());
    }
    _ = check(folder.path(), FAULTY);
}
