//! The sliding window: a few past readings of each port, so that memory does not grow with it.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use ibscope_fabric::{FecSample, PhyCounters, PortId, Sample, Snapshot};

use super::{PortKey, key};

/// The window slides in this many steps, so it is up to a step too long.
const STEPS: u32 = 4;

pub(crate) struct History {
    window: Duration,
    ports: HashMap<PortKey, Trail>,
}

/// One port's readings, oldest first.
#[derive(Default)]
struct Trail {
    marks: VecDeque<Mark>,
    last_read: Duration,
}

struct Mark {
    at: Duration,
    counters: Box<Sample>,
    fec: Option<Box<FecSample>>,
    phy: Option<Box<PhyCounters>>,
}

impl History {
    pub(crate) fn over(window: Duration) -> Self {
        Self { window, ports: HashMap::new() }
    }

    /// Makes each port's earlier reading the one at the start of the window, and notes the new one.
    pub(crate) fn slide(&mut self, snapshot: &mut Snapshot, now: Duration) {
        let mut owners = HashMap::<_, usize>::new();
        snapshot.nodes().for_each(|(_, node)| *owners.entry(node.guid).or_default() += 1);
        let ports: Vec<PortId> = snapshot.ports().map(|(id, _)| id).collect();
        for id in ports {
            let (key, port) = (key(snapshot, id), &mut snapshot[id]);
            (port.earlier_counters, port.earlier_fec, port.earlier_phy_counters) =
                (None, None, None);
            // Nodes that share a GUID would be compared with each other.
            let Some(counters) = port.counters.as_ref().filter(|_| owners[&key.0] == 1) else {
                continue;
            };
            let Trail { marks, last_read } = self.ports.entry(key).or_default();
            while marks.get(1).is_some_and(|next| next.at + self.window <= now) {
                marks.pop_front();
            }
            port.earlier_counters = marks.front().map(|mark| mark.counters.clone());
            port.earlier_fec = marks.iter().find_map(|mark| mark.fec.clone());
            port.earlier_phy_counters = marks.iter().find_map(|mark| mark.phy.clone());
            if marks.back().is_none_or(|last| last.at + self.window / STEPS <= now) {
                marks.push_back(Mark {
                    at: now,
                    counters: counters.clone(),
                    fec: port.fec.clone(),
                    phy: port.phy_counters.clone(),
                });
            }
            *last_read = now;
        }
        self.ports.retain(|_, trail| trail.last_read + self.window >= now);
    }
}

#[cfg(test)]
mod tests {
    use ibscope_fabric::{Baseline, Node};
    use ibscope_wire::pma::{PmaCapabilities, PortCounters};
    use ibscope_wire::smp::NodeKind;
    use ibscope_wire::{Counter, Guid};

    use super::*;

    /// The link-downs and seconds in the window, for each of `nodes` ports that have one GUID.
    fn slide(history: &mut History, second: u64, downs: u8, nodes: usize) -> Option<(u64, u64)> {
        let (mut snapshot, now) = (Snapshot::default(), Duration::from_secs(second));
        let ports: Vec<_> = (0..nodes)
            .map(|_| snapshot.add(Node::new(Guid(1), NodeKind::Adapter, 1)).port(1))
            .collect();
        for &port in &ports {
            let counters = PortCounters::default().with_link_downed(downs);
            snapshot[port].counters =
                Some(Box::new(Sample::new(PmaCapabilities(0), (counters, now), None)));
        }
        history.slide(&mut snapshot, now);
        let change =
            Baseline::new(&snapshot, None).recent_change(*ports.first()?, Counter::LinkDowned)?;
        Some((change.amount, change.elapsed.as_secs()))
    }

    #[test]
    fn a_count_stays_for_the_window_and_at_most_a_step_more() {
        let mut history = History::over(Duration::from_secs(100));
        assert_eq!(slide(&mut history, 0, 0, 1), None);
        for second in 1..1000 {
            let (downs, span) = slide(&mut history, second, u8::from(second >= 310), 1).unwrap();
            assert!((second.min(100)..=125).contains(&span), "{second}: {span}");
            match second {
                310..410 => assert_eq!(downs, 1, "{second}"),
                410..435 => {}
                _ => assert_eq!(downs, 0, "{second}"),
            }
            assert!(history.ports[&(Guid(1), 1)].marks.len() <= STEPS as usize + 2);
        }
    }

    #[test]
    fn a_short_absence_is_bridged_and_a_long_one_is_forgotten() {
        let mut history = History::over(Duration::from_secs(100));
        slide(&mut history, 0, 0, 1);
        slide(&mut history, 30, 0, 0);
        assert_eq!(slide(&mut history, 60, 1, 1), Some((1, 60)));
        slide(&mut history, 200, 0, 0);
        assert!(history.ports.is_empty());
    }

    #[test]
    fn with_no_window_each_sweep_is_compared_with_the_one_before() {
        let mut history = History::over(Duration::ZERO);
        let spans = [0, 2, 5].map(|second| slide(&mut history, second, second as u8, 1));
        assert_eq!(spans, [None, Some((2, 2)), Some((3, 3))]);
        assert_eq!(slide(&mut history, 6, 9, 2), None);
    }
}
