//! Reading per-port keys from OpenSM's cache folder, and reading them again when they change.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ibscope_fabric::{Engine, KeyFile, PortKeys};
use ibscope_wire::Guid;

use crate::error::{Error, Result};
use crate::files;
use crate::observer::Observer;

const OPENSM_CACHE: &str = "/var/cache/opensm";

/// OpenSM's cache folder on this host, if this user can read keys there.
pub(crate) fn of_local_opensm() -> Option<PathBuf> {
    let folder = std::env::var_os("OSM_CACHE_DIR").map_or(OPENSM_CACHE.into(), PathBuf::from);
    read(&folder).is_ok_and(|(keys, _)| keys.has_keys()).then_some(folder)
}

/// What the files of a folder hold.
#[derive(Default)]
struct Contents {
    /// The files that give a key other than zero.
    with_keys: Vec<KeyFile>,
    /// The files that exist and list no port.
    empty: Vec<KeyFile>,
    /// The files that list ports.
    filled: Vec<KeyFile>,
}

fn read(folder: &Path) -> Result<(PortKeys, Contents)> {
    let is_there = |file: KeyFile| {
        let missing = |error: std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
        !File::open(folder.join(file.name())).is_err_and(missing)
    };
    if !folder.is_dir() || !(is_there(KeyFile::MKeys) || is_there(KeyFile::VendorKeys)) {
        let problem = match fs::metadata(folder) {
            Ok(it) if it.is_dir() => "has neither guid2mkey nor guid2vskey".to_owned(),
            Ok(_) => "is a file, not a folder".to_owned(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".into(),
            Err(error) => format!("cannot be opened ({error})"),
        };
        return Err(Error::Invalid(format!(
            "the key folder {} {problem}; name a copy of OpenSM's cache folder, {OPENSM_CACHE}",
            files::shown(folder)
        )));
    }
    let mut keys = PortKeys::default();
    let mut contents = Contents::default();
    for file in KeyFile::ALL.into_iter().filter(|&file| is_there(file)) {
        files::read(&folder.join(file.name()), |text| {
            let is_blank =
                |line: &str| line.split('#').next().is_none_or(|it| it.trim().is_empty());
            let is_empty = text.split(['\r', '\n']).all(is_blank);
            if is_empty { &mut contents.empty } else { &mut contents.filled }.push(file);
            let mut own = PortKeys::default();
            if matches!(file, KeyFile::MKeys | KeyFile::VendorKeys) {
                own.add(file, text)?;
            }
            contents.with_keys.extend(own.has_keys().then_some(file));
            keys.add(file, text)
        })?;
    }
    Ok((keys, contents))
}

type Versions = [Option<SystemTime>; KeyFile::ALL.len()];

/// A folder whose keys an engine uses.
pub(crate) struct KeyFolder {
    path: PathBuf,
    local_port: Option<Guid>,
    versions: Versions,
    contents: Contents,
}

impl KeyFolder {
    /// Gives `engine` the keys in `path`.
    pub(crate) fn open(
        path: &Path,
        local_port: Option<Guid>,
        engine: &mut Engine,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let versions = versions(path);
        let (keys, contents) = read(path)?;
        for file in [KeyFile::MKeys, KeyFile::VendorKeys] {
            if contents.empty.contains(&file) {
                observer.warning(&format!(
                    "{} is empty, so it gives no keys; copy it again from the subnet manager's host",
                    files::shown(&path.join(file.name()))
                ));
            }
        }
        if keys.lacks_neighbors() {
            observer.warning(&format!(
                "{} lacks OpenSM's file neighbors, so ports that need their M_Key to answer cannot be discovered",
                files::shown(path)
            ));
        }
        engine.set_port_keys(keys, local_port);
        Ok(Self { path: path.to_owned(), local_port, versions, contents })
    }

    pub(crate) fn has_keys_from(&self, file: KeyFile) -> bool {
        self.contents.with_keys.contains(&file)
    }

    fn shown(&self, file: KeyFile) -> String {
        files::shown(&self.path.join(file.name()))
    }

    /// What to check if the local port is silent.
    pub(crate) fn local_advice(&self) -> String {
        let file = self.shown(KeyFile::MKeys);
        if !self.has_keys_from(KeyFile::MKeys) {
            return format!("no M_Key was found in {file}; copy it from the subnet manager's host");
        }
        let guid = self.local_port.map(|guid| format!(" {guid}")).unwrap_or_default();
        format!("compare the line of the local port{guid} in {file} with the subnet manager's file")
    }

    /// What to check if another port is silent.
    pub(crate) fn advice(&self, is_by_lid: bool) -> Option<String> {
        let [keys, lids] = [KeyFile::MKeys, KeyFile::Lids].map(|file| self.shown(file));
        self.has_keys_from(KeyFile::MKeys).then(|| {
            if !is_by_lid {
                format!("check the port's line in {keys}")
            } else if self.contents.filled.contains(&KeyFile::Lids) {
                format!("check the port's lines in {keys} and {lids}")
            } else {
                format!("{lids} is missing or empty, so the M_Key of this LID may be unknown; copy that file from the subnet manager's host, or give the node's name")
            }
        })
    }

    /// Reads the files again if the subnet manager has rewritten any of them.
    pub(crate) fn refresh(&mut self, engine: &mut Engine, observer: &dyn Observer) {
        let now = versions(&self.path);
        if std::mem::replace(&mut self.versions, now) != now {
            match read(&self.path) {
                Ok((keys, contents)) => {
                    engine.set_port_keys(keys, self.local_port);
                    self.contents = contents;
                }
                Err(error) => observer.warning(&format!("{error}; the earlier keys stay in use")),
            }
        }
    }
}

fn versions(folder: &Path) -> Versions {
    KeyFile::ALL.map(|file| fs::metadata(folder.join(file.name())).ok()?.modified().ok())
}
