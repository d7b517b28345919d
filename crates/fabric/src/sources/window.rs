//! Comparing each sweep with the start of a sliding window of time.

use std::time::Duration;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::packed::{Packed, WORDS, Words};
use crate::snapshot::SOURCES;
use crate::{PortMap, Snapshot};

/// The window slides in this many steps, so it is up to one step too long.
const STEPS: u32 = 4;

/// Keeps a few past readings of each port. Its memory does not grow with the window's length.
pub struct SlidingWindow {
    length: Duration,
    ports: PortMap<PortHistory>,
}

#[derive(Default, PartialEq)]
struct PortHistory {
    /// The oldest value of each source. Snapshots share it as their previous value.
    start: [Option<Packed>; SOURCES],
    /// The checkpoints, oldest first. Each is the words in which it differs from the one before, or
    /// from `start`, and then its time. Few of a port's counters move, so this is far smaller than
    /// the values.
    changes: Box<[ChangedWord]>,
    /// In nanoseconds.
    last_read: u64,
}

/// The index of a word, and its new value. Bytes need no padding.
type ChangedWord = (u8, [u8; 4]);

impl PortHistory {
    fn before_first(&self) -> Checkpoint {
        Checkpoint::of(self.start.each_ref().map(Option::as_ref), Duration::ZERO)
    }

    fn checkpoints(&self) -> impl Iterator<Item = Checkpoint> {
        let mut checkpoint = self.before_first();
        self.changes.split_inclusive(|&(index, _)| usize::from(index) == Checkpoint::TIME).map(
            move |changes| {
                for &(index, word) in changes {
                    checkpoint.0[usize::from(index)] = u32::from_ne_bytes(word);
                }
                checkpoint
            },
        )
    }

    fn set_checkpoints(&mut self, checkpoints: &[Checkpoint]) {
        for (source, start) in self.start.iter_mut().enumerate() {
            let oldest = checkpoints.iter().find_map(|past| past.value(source));
            if *start != oldest {
                *start = oldest;
            }
        }
        let mut changes = SmallVec::<[ChangedWord; 256]>::new();
        let mut before = &self.before_first();
        for checkpoint in checkpoints {
            for index in 0..Checkpoint::LENGTH {
                if index == Checkpoint::TIME || checkpoint.0[index] != before.0[index] {
                    changes.push((index as u8, checkpoint.0[index].to_ne_bytes()));
                }
            }
            before = checkpoint;
        }
        self.changes = changes[..].into();
    }
}

/// The words of each source's value, then a mask of the sources that have a value, then the time.
#[derive(Clone, Copy)]
struct Checkpoint([u32; Self::LENGTH]);

const _: () = assert!(Checkpoint::TIME <= u8::MAX as usize, "a word's index must fit a byte");

impl Checkpoint {
    const MASK: usize = SOURCES * WORDS;
    /// In milliseconds. It wraps after 49 days, which is far longer than any window.
    const TIME: usize = Self::MASK + 1;
    const LENGTH: usize = Self::TIME + 1;

    fn of(values: [Option<&Packed>; SOURCES], at: Duration) -> Self {
        let mut words = [0; Self::LENGTH];
        for (source, value) in values.into_iter().enumerate() {
            if let Some(value) = value {
                words[source * WORDS..][..WORDS].copy_from_slice(&value.words().0);
                words[Self::MASK] |= 1 << source;
            }
        }
        words[Self::TIME] = at.as_millis() as u32;
        Self(words)
    }

    fn age(&self, now: Duration) -> Duration {
        Duration::from_millis((now.as_millis() as u32).wrapping_sub(self.0[Self::TIME]).into())
    }

    fn has(&self, source: usize) -> bool {
        self.0[Self::MASK] >> source & 1 == 1
    }

    fn value(&self, source: usize) -> Option<Packed> {
        let words = self.0[source * WORDS..].first_chunk()?;
        self.has(source).then(|| Packed::new(Words(*words)))
    }
}

impl SlidingWindow {
    /// With a length of zero, each sweep is compared with the sweep before.
    pub fn new(length: Duration) -> Self {
        Self { length, ports: PortMap::default() }
    }

    /// Makes the previous value of every source of every port the value at the start of the
    /// window, and remembers the current values.
    pub fn slide(&mut self, snapshot: &mut Snapshot, now: Duration) {
        let mut nodes_per_guid = HashMap::<_, usize>::default();
        for node in &snapshot.nodes {
            *nodes_per_guid.entry(node.guid).or_default() += 1;
        }
        let mut checkpoints = Vec::new();
        for node in &mut snapshot.nodes {
            // Nodes that share a GUID would be compared with each other.
            let is_unique = nodes_per_guid[&node.guid] == 1;
            // With the last port first, each node's room is allocated once.
            for port in node.ports.iter_mut().rev() {
                if !is_unique || !port.counters.is_read() {
                    port.sources_mut().into_iter().for_each(|it| it.set_previous(None));
                    continue;
                }
                let history = self.ports.entry((node.guid, port.number()));
                history.last_read = now.as_nanos() as u64;
                checkpoints.clear();
                checkpoints.extend(history.checkpoints());
                let later = checkpoints.iter().skip(1);
                let first = later.take_while(|next| next.age(now) >= self.length).count();
                let has_previous: [bool; SOURCES] = std::array::from_fn(|source| {
                    checkpoints[first..].iter().any(|past| past.has(source))
                });
                let is_due =
                    checkpoints.last().is_none_or(|last| last.age(now) >= self.length / STEPS);
                let sources = port.sources_mut();
                if is_due {
                    let values = sources.each_ref().map(|source| source.packed_current());
                    checkpoints.push(Checkpoint::of(values, now));
                }
                if is_due || first > 0 {
                    history.set_checkpoints(&checkpoints[first..]);
                }
                for (index, source) in sources.into_iter().enumerate() {
                    source
                        .set_previous(history.start[index].clone().filter(|_| has_previous[index]));
                }
            }
        }
        self.ports.retain(|history| Duration::from_nanos(history.last_read) + self.length >= now);
    }
}

#[cfg(test)]
mod tests {
    use ibscope_wire::pma::{PmaCapabilities, PortCounters};
    use ibscope_wire::smp::NodeKind;
    use ibscope_wire::{Counter, Guid};

    use super::*;
    use crate::{Baseline, Node, Readings, Sample};

    /// The link-downs and seconds in the window, for each of `nodes` ports that have one GUID.
    fn slide(
        history: &mut SlidingWindow,
        second: u64,
        downs: u8,
        nodes: usize,
    ) -> Option<(u64, u64)> {
        let mut snapshot = Snapshot::default();
        let now = Duration::from_secs(second);
        let ports: Vec<_> = (0..nodes)
            .map(|_| snapshot.add(Node::new(Guid(1), NodeKind::Adapter, 1)).port(1))
            .collect();
        for &port in &ports {
            let counters = PortCounters::default().with_link_downed(downs);
            snapshot[port].counters = Readings::new(
                Some(Sample::new(PmaCapabilities(0), (counters, now), None)),
                None,
                None,
            );
        }
        history.slide(&mut snapshot, now);
        let change =
            Baseline::new(&snapshot, None).recent_change(*ports.first()?, Counter::LinkDowned)?;
        Some((change.amount, change.elapsed.as_secs()))
    }

    #[test]
    fn a_count_stays_for_the_window_and_at_most_a_step_more() {
        let mut history = SlidingWindow::new(Duration::from_secs(100));
        assert_eq!(slide(&mut history, 0, 0, 1), None);
        for second in 1..1000 {
            let (downs, span) = slide(&mut history, second, u8::from(second >= 310), 1).unwrap();
            assert!((second.min(100)..=125).contains(&span), "{second}: {span}");
            match second {
                310..410 => assert_eq!(downs, 1, "{second}"),
                410..435 => {}
                _ => assert_eq!(downs, 0, "{second}"),
            }
            assert!(history.ports.entry((Guid(1), 1)).checkpoints().count() <= STEPS as usize + 2);
        }
    }

    #[test]
    fn history_survives_a_short_absence_but_not_a_long_one() {
        let mut history = SlidingWindow::new(Duration::from_secs(100));
        slide(&mut history, 0, 0, 1);
        slide(&mut history, 30, 0, 0);
        assert_eq!(slide(&mut history, 60, 1, 1), Some((1, 60)));
        slide(&mut history, 200, 0, 0);
        assert!(history.ports.is_empty());
    }

    #[test]
    fn with_no_window_each_sweep_is_compared_with_the_one_before() {
        let mut history = SlidingWindow::new(Duration::ZERO);
        let spans = [0, 2, 5].map(|second| slide(&mut history, second, second as u8, 1));
        assert_eq!(spans, [None, Some((2, 2)), Some((3, 3))]);
        assert_eq!(slide(&mut history, 6, 9, 2), None);
    }
}
