//! Host lists as Slurm writes them, and the links that those hosts depend on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::str::FromStr;

use wildmatch::WildMatchPattern;

use super::{Scope, SelectError, traffic};
use crate::{Baseline, Node, NodeId, Snapshot, VirtualPort, printable, some_of};

const MAX_HOSTS: usize = 200_000;
const MAX_WILDCARDS: usize = 1000;
const MAX_NAME: usize = 255;
/// A longer host list is described by its first names and a count.
const MAX_SHOWN: usize = 120;

/// A name in which `*` matches any text. There is no wildcard for a single character.
type Pattern = WildMatchPattern<'*', '\0'>;

/// Host names, written as in `gpu[01-64,70],login1`. A `*` in one stands for any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostList(Vec<String>);

impl FromStr for HostList {
    type Err = SelectError;

    // The crates that expand these either lose the zero padding or have no limit on size.
    fn from_str(text: &str) -> Result<Self, SelectError> {
        let mut in_brackets = false;
        let patterns = text.split(|c: char| {
            in_brackets = (in_brackets || c == '[') && c != ']';
            !in_brackets && (c == ',' || c.is_whitespace())
        });
        let mut hosts = Vec::new();
        for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
            let expanded = expand(pattern, MAX_HOSTS - hosts.len());
            hosts.extend(
                expanded.map_err(|why| SelectError(format!("{}: {why}", printable(pattern))))?,
            );
        }
        if hosts.is_empty() {
            Err(SelectError("the host list is empty".into()))
        } else if hosts.iter().filter(|name| name.contains('*')).count() > MAX_WILDCARDS {
            Err(SelectError("a host list may hold at most 1,000 names with a *".into()))
        } else {
            Ok(Self(hosts))
        }
    }
}

fn expand(pattern: &str, room: usize) -> Result<Vec<String>, &'static str> {
    const TOO_MANY: &str = "a host list may hold at most 200,000 names";
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((text, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or("a bracket is not closed")?;
        let mut numbers = Vec::new();
        for range in ranges.split(',').map(str::trim) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let bounds = first
                .parse::<usize>()
                .ok()
                .zip(last.parse::<usize>().ok())
                .filter(|(low, high)| low <= high);
            let (low, high) =
                bounds.ok_or("brackets hold numbers and rising ranges, as in gpu[01-16,20]")?;
            if (high - low).saturating_add(numbers.len() + 1).saturating_mul(names.len()) > room {
                return Err(TOO_MANY);
            }
            if names[0].len() + text.len() + first.len() > MAX_NAME {
                return Err("a host name may be at most 255 characters long");
            }
            numbers.extend(
                (low..=high).map(|number| format!("{number:0width$}", width = first.len())),
            );
        }
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |number| format!("{name}{text}{number}")))
            .collect();
        rest = after;
    }
    if rest.contains(']') {
        Err("a bracket is not opened")
    } else if rest.len() > MAX_NAME {
        Err("a host name may be at most 255 characters long")
    } else if names.len() > room {
        Err(TOO_MANY)
    } else {
        Ok(names.into_iter().map(|name| name + rest).collect())
    }
}

impl HostList {
    /// The names, in the order given.
    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// Whether a name has a `*`, so that the list does not say which hosts there should be.
    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|name| name.contains('*'))
    }

    /// Whether a name with a `*` stands for `host`.
    pub fn has_wildcard_for(&self, host: &str) -> bool {
        let mut patterns = self.0.iter().filter(|name| name.contains('*'));
        patterns.any(|name| Pattern::new_case_insensitive(name).matches(host))
    }

    /// Returns the scope for these hosts, and the names that match no adapter in `snapshot` or
    /// `past`. The scope has both ends of every link that traffic between the hosts can cross, and
    /// of every link from their switches to other switches.
    ///
    /// Ports that had such a link in `past` are included. A port whose peer does not answer is
    /// included if such a link may be behind it. If a name is missing, every such port is
    /// included, because the silent peer may be the missing host.
    pub fn scope(&self, snapshot: &Snapshot, past: Option<&Snapshot>) -> (Scope, Vec<&str>) {
        let mut missing = self.lowercase();
        let mut ports_in = |snapshot: &Snapshot| {
            traffic::ports_between(snapshot, &self.adapters(snapshot, &mut missing))
        };
        let mut ports = ports_in(snapshot);
        if let Some(past) = past {
            let baseline = Baseline::new(snapshot, Some(past));
            for then in ports_in(past) {
                ports.extend(
                    baseline.nodes_now(then.node).iter().map(|node| node.port(then.number)),
                );
            }
        }
        if !missing.is_empty() {
            ports.extend(
                snapshot.ports().filter(|(_, port)| port.peer_unread.is_some()).map(|(id, _)| id),
            );
        }
        let missing = self.0.iter().filter(|name| missing.remove(&name.to_lowercase()));
        let words = format!("the links that traffic between {} can cross", self.shown());
        (Scope::of(ports).described_as(&words), missing.map(String::as_str).collect())
    }

    /// Whether every name matches an adapter in `snapshot`.
    pub fn are_all_in(&self, snapshot: &Snapshot) -> bool {
        let mut missing = self.lowercase();
        self.adapters(snapshot, &mut missing);
        missing.is_empty()
    }

    fn lowercase(&self) -> HashSet<String> {
        self.0.iter().map(|name| name.to_lowercase()).collect()
    }

    /// The adapters of these hosts, and those that have a virtual port of one of them. Each name
    /// that matches is removed from `missing`.
    fn adapters(&self, snapshot: &Snapshot, missing: &mut HashSet<String>) -> Vec<NodeId> {
        let wanted = self.lowercase();
        let patterns = wanted.iter().filter(|name| name.contains('*'));
        let patterns: Vec<_> = patterns.map(|name| (name, Pattern::new(name))).collect();
        let fitting = |host: String| {
            let matching = patterns.iter().filter(|(_, pattern)| pattern.matches(&host));
            matching.map(|&(name, _)| name).chain(wanted.get(&host)).collect::<Vec<_>>()
        };
        let mut is_wanted = |node: &Node| {
            let virtual_ports = node.ports().iter().flat_map(|port| &port.virtual_ports);
            let names = node.host_names().chain(virtual_ports.flat_map(VirtualPort::host_names));
            names.map(str::to_lowercase).flat_map(fitting).map(|name| missing.remove(name)).count()
                > 0
        };
        snapshot.nodes().filter(|(_, node)| is_wanted(node)).map(|(id, _)| id).collect()
    }

    fn shown(&self) -> String {
        let list = compress(self.0.iter().map(String::as_str));
        if list.len() <= MAX_SHOWN { list } else { some_of(&self.0, 3) }
    }
}

/// Joins `names` into one host list, with ranges for their trailing numbers.
pub fn compress<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const MAX_DIGITS: usize = 9;
    let mut stems = BTreeMap::<_, BTreeSet<(usize, &str)>>::new();
    for name in names {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let has_number = stem > 0 && (1..=MAX_DIGITS).contains(&(name.len() - stem));
        let (stem, digits) = name.split_at(if has_number { stem } else { name.len() });
        stems.entry((stem, has_number)).or_default().insert((digits.len(), digits));
    }
    let list = |((stem, _), numbers): ((&str, bool), BTreeSet<(usize, &str)>)| {
        let mut runs: Vec<(&str, &str)> = Vec::new();
        for &(_, digits) in &numbers {
            // A range has the same zero padding as its first number.
            let continues = |(first, last): &&mut (&str, &str)| {
                let width = first.len();
                last.parse().is_ok_and(|last: u32| format!("{:0width$}", last + 1) == digits)
            };
            match runs.last_mut().filter(continues) {
                Some((_, last)) => *last = digits,
                None => runs.push((digits, digits)),
            }
        }
        let range = |(first, last): (&str, &str)| {
            if first == last { first.to_owned() } else { format!("{first}-{last}") }
        };
        let ranges = runs.into_iter().map(range).collect::<Vec<_>>().join(",");
        if numbers.len() == 1 { format!("{stem}{ranges}") } else { format!("{stem}[{ranges}]") }
    };
    stems.into_iter().map(list).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<String, String> {
        text.parse::<HostList>().map(|list| list.0.join(" ")).map_err(|error| error.to_string())
    }

    #[test]
    fn ranges_keep_their_padding() {
        assert_eq!(names("gpu[08-10,7],login_1").unwrap(), "gpu08 gpu09 gpu10 gpu7 login_1");
        assert_eq!(
            names("r[1-2]n[099-100]-ib").unwrap(),
            "r1n099-ib r1n100-ib r2n099-ib r2n100-ib"
        );
    }

    #[test]
    fn a_star_stands_for_any_text() {
        let fitting =
            |pattern| ["gpu", "gpu01-ib", "agpu"].map(|name| Pattern::new(pattern).matches(name));
        assert_eq!(fitting("gpu*"), [true, true, false]);
        assert_eq!(fitting("*u*i*"), [false, true, false]);
        assert_eq!(fitting("gpu*u"), [false, false, false]);
    }

    #[test]
    fn compressed_names_expand_to_the_same_names() {
        let given = "gpu gpu8 gpu9 gpu09 gpu10 gpu12 gpu099 gpu100 login1 r1n-ib 7";
        let list = compress(given.split(' '));
        assert_eq!(list, "7,gpu,gpu[8-9,09-10,12,099-100],login1,r1n-ib");
        let expanded = names(&list).unwrap();
        assert_eq!(BTreeSet::from_iter(expanded.split(' ')), given.split(' ').collect());
    }

    #[test]
    fn bad_lists_are_refused_with_the_cause() {
        for (text, cause) in [
            ("gpu[1-", "not closed"),
            ("gpu1]", "not opened"),
            ("gpu[5-1]", "rising"),
            ("gpu[0-18446744073709551615]", "200,000"),
            ("a[1-1000]b[1-1000]", "200,000"),
            (" ,", "empty"),
        ] {
            assert!(names(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
