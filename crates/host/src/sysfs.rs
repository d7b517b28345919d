//! Reading the local ports from sysfs.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ibscope_fabric::local::LocalPort;
use ibscope_wire::smp::{NodeKind, PhysicalState, PortCapabilities, PortState};
use ibscope_wire::{Gid, Lid};
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

/// A sysfs attribute is at most one page.
const MAX_ATTRIBUTE: u64 = 4096;
/// Full membership of the default partition, which every agent answers.
const DEFAULT_PKEY: u32 = 0xffff;

/// A sysfs tree; by default `/sys`.
#[derive(Clone, Debug)]
pub struct Sysfs {
    root: PathBuf,
}

impl Default for Sysfs {
    fn default() -> Self {
        Self::at("/sys")
    }
}

impl Sysfs {
    /// The tree at `root`, which holds `class/infiniband`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Every port of every RDMA device, in natural order: `mlx5_2` before `mlx5_10`.
    pub fn ports(&self) -> io::Result<Vec<LocalPort>> {
        let mut umads = self.umads();
        let mut ports = Vec::new();
        for device in names_in(&self.devices())? {
            let directory = self.devices().join(&device);
            let kind = code(&directory.join("node_type")).map(NodeKind::from_code);
            let numbers = names_in(&directory.join("ports")).unwrap_or_default();
            for number in numbers.iter().filter_map(|name| name.parse().ok()) {
                let mut port = LocalPort::new(&device, number);
                let directory = self.directory_of(&port);
                let text = |name| read(&directory.join(name)).ok();
                port.kind = kind;
                // Kernels from before RoCE have no such file, and neither has ibsim.
                port.link_layer = text("link_layer").unwrap_or_else(|| "InfiniBand".into());
                port.state = code(&directory.join("state")).map(PortState::from_code);
                port.physical_state =
                    code(&directory.join("phys_state")).map(PhysicalState::from_code);
                port.guid = text("gids/0").and_then(|gid| gid.parse().ok()).map(Gid::guid);
                port.capability_mask =
                    PortCapabilities(hex(&directory.join("cap_mask")).unwrap_or(0));
                let sm_lid = text("sm_lid")
                    .and_then(|lid| lid.parse().ok())
                    .filter(|lid: &Lid| lid.is_unicast());
                port.manager = sm_lid.map(|lid| (lid, code(&directory.join("sm_sl")).unwrap_or(0)));
                port.umad = umads.remove(&(device.clone(), number));
                ports.push(port);
            }
        }
        Ok(ports)
    }

    /// The entry of `port`'s P_Key table that has full membership of the default partition.
    pub(crate) fn default_pkey_index(&self, port: &LocalPort) -> Option<u16> {
        let table = self.directory_of(port).join("pkeys");
        let mut entries =
            (0..=u16::MAX).map_while(|index| Some((index, hex(&table.join(index.to_string()))?)));
        entries.find(|&(_, pkey)| pkey == DEFAULT_PKEY).map(|(index, _)| index)
    }

    pub(crate) fn devices(&self) -> PathBuf {
        self.root.join("class/infiniband")
    }

    fn directory_of(&self, port: &LocalPort) -> PathBuf {
        self.devices().join(&port.device).join("ports").join(port.number.to_string())
    }

    /// A umad device's number says nothing of its port, so each is asked.
    fn umads(&self) -> HashMap<(String, u8), String> {
        let class = self.root.join("class/infiniband_mad");
        let names = names_in(&class)
            .unwrap_or_default()
            .into_iter()
            .filter(|name| name.starts_with("umad"));
        let port_of = |name: &str| {
            let text = |file| read(&class.join(name).join(file)).ok();
            Some((text("ibdev")?, text("port")?.parse().ok()?))
        };
        names.filter_map(|name| Some((port_of(&name)?, name))).collect()
    }
}

/// The entries of `directory` in natural order; none if it does not exist.
fn names_in(directory: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_by_cached_key(|name| {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.to_owned(), name.len(), name.clone())
    });
    Ok(names)
}

fn read(path: &Path) -> io::Result<String> {
    let file = File::from(open(
        path,
        OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK,
        Mode::empty(),
    )?);
    Ok(io::read_to_string(file.take(MAX_ATTRIBUTE))?.trim().to_owned())
}

/// The number in a file such as `4: ACTIVE`.
fn code(path: &Path) -> Option<u8> {
    read(path).ok()?.split(':').next()?.parse().ok()
}

fn hex(path: &Path) -> Option<u32> {
    u32::from_str_radix(read(path).ok()?.trim_start_matches("0x"), 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_read_in_natural_order_and_paired_with_their_umad_devices() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("infiniband/mlx5_10/ports/1/link_layer", "Ethernet"),
            ("infiniband/mlx5_2/ports/1/state", "4: ACTIVE"),
            ("infiniband/mlx5_2/ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:00a1:b2c1"),
            ("infiniband/mlx5_2/ports/1/pkeys/0", "0x7fff"),
            ("infiniband/mlx5_2/ports/1/pkeys/1", "0xffff"),
            ("infiniband_mad/issm0/ibdev", "mlx5_10"),
            ("infiniband_mad/issm0/port", "1"),
            ("infiniband_mad/umad7/ibdev", "mlx5_2"),
            ("infiniband_mad/umad7/port", "1"),
        ] {
            let path = root.path().join("class").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let sysfs = Sysfs::at(root.path());
        let [first, second] = &sysfs.ports().unwrap()[..] else { panic!("expected two ports") };
        assert_eq!((first.device.as_str(), first.link_layer.as_str()), ("mlx5_2", "InfiniBand"));
        assert_eq!((first.state, first.umad.as_deref()), (Some(PortState::Active), Some("umad7")));
        assert_eq!(first.guid.unwrap().0, 0x0002_c903_00a1_b2c1);
        assert_eq!(sysfs.default_pkey_index(first), Some(1));
        assert_eq!((second.link_layer.as_str(), &second.umad), ("Ethernet", &None));
    }
}
