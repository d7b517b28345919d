//! The readers of a host: its snapshot file, and its files in sysfs.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use ibscope_core::{CheckConfig, CollectOptions, Source};
use ibscope_fabric::local;
use ibscope_health::Check;

/// A sysfs tree that `fuzz/run` has made.
static ROOT: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("IBSCOPE_FUZZ_SYSFS").unwrap().into());

/// Each file of the tree, with its original contents.
static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let entries = walkdir::WalkDir::new(&*ROOT).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().to_owned(), fs::read(file.path()).unwrap())).collect()
});

pub fn snapshot(text: &str) {
    if let Ok(host) = local::parse_host_snapshot(text) {
        Check::of_host(&host).run();
        ibscope_health::diff_hosts(&host, &host);
    }
}

/// Form feeds separate the changes. The first byte of a change chooses a file, and the other bytes
/// are the file's new contents.
pub fn sysfs(bytes: &[u8]) {
    let changes = bytes.split(|&byte| byte == b'\x0c').filter_map(<[u8]>::split_first).take(16);
    let changes: Vec<_> =
        changes.map(|(&file, new)| (&FILES[usize::from(file) % FILES.len()], new)).collect();
    for ((path, _), new) in &changes {
        fs::write(path, new).unwrap();
    }
    let mut source = Source::this_host();
    source.sysfs = Some(ROOT.clone());
    _ = source.check(CollectOptions::default(), &CheckConfig::default());
    for ((path, original), _) in &changes {
        fs::write(path, original).unwrap();
    }
}
