//! Names of hosts and groups that no scheduler or shell can misread.

use std::collections::HashSet;

use ibscope_fabric::{Node, NodeId, Snapshot};

/// Kubernetes allows 63 characters in a label's value, and Slurm allows 64 in a switch's name. This
/// leaves room for `-hosts` and a GUID.
const MAX_LENGTH: usize = 40;

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

/// The name by which a scheduler knows the host of `adapter`, which is without the domain.
pub fn host_name(adapter: &Node) -> Option<&str> {
    let name = adapter.host()?.split('.').next()?;
    // A host that has not been given its name yet calls itself localhost.
    let is_usable = name != "localhost"
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(is_safe);
    is_usable.then_some(name)
}

/// Gives each group a name of its own.
pub(super) struct Names<'a> {
    snapshot: &'a Snapshot,
    taken: HashSet<String>,
}

impl<'a> Names<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, taken: HashSet::new() }
    }

    /// The first name among `switches`, with `suffix`. If that name is too long or is taken, the
    /// switch's GUID is added, so that the name is the same on the next run.
    pub(super) fn take(&mut self, switches: &[NodeId], suffix: &str) -> String {
        let switches = switches.iter().map(|&switch| &self.snapshot[switch]);
        let names = switches.map(|it| (safe_name(it), it.guid));
        let first = names.min_by_key(|(name, guid)| (name.is_empty(), name.clone(), *guid));
        let (name, guid) = first.unwrap_or_default();
        let mut unique = format!("{name}{suffix}");
        if name.is_empty() || name.len() > MAX_LENGTH || self.taken.contains(&unique) {
            let start =
                if name.is_empty() { "switch" } else { &name[..name.len().min(MAX_LENGTH)] };
            unique = format!("{start}{suffix}-{:x}", guid.0);
        }
        self.take_unused(unique)
    }

    pub(super) fn take_unused(&mut self, mut name: String) -> String {
        while !self.taken.insert(name.clone()) {
            name.truncate(MAX_LENGTH);
            name = format!("{name}-{}", self.taken.len());
        }
        name
    }
}

/// The switch's name as ibscope shows it, with a dash in place of other characters. It is empty if the
/// switch still has its factory description.
fn safe_name(switch: &Node) -> String {
    let shown = match switch.chip().filter(|_| switch.alias.is_none()) {
        Some((name, _)) => name.to_owned(),
        None => switch.name(),
    };
    if shown.contains("Mellanox Technologies") {
        return String::new();
    }
    let words = shown.trim_start_matches("MF0;").split(|c| !is_safe(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    name.trim_matches(['-', '_']).to_owned()
}
