//! A window of requests in flight, and the queue in front of it.

use std::collections::VecDeque;

/// The window halves when this many agents that are known to work time out…
const SPREAD: usize = 4;
/// …with fewer answers than this between the first and the last. As many answers in a row
/// widen it by one.
const SPAN: u64 = 32;
/// The stock tools' window, which every fabric is known to bear.
const FLOOR: usize = 2;

pub(super) struct Lane {
    pub(super) ready: VecDeque<usize>,
    pub(super) flying: usize,
    pub(super) window: usize,
    limit: usize,
    answers: u64,
    calm_since: u64,
    /// Agents that timed out lately, each with the count of answers at the time.
    troubled: Vec<(usize, u64)>,
}

impl Lane {
    pub(super) fn new(limit: usize) -> Self {
        let limit = limit.max(1);
        Self {
            ready: VecDeque::new(),
            flying: 0,
            window: limit,
            limit,
            answers: 0,
            calm_since: 0,
            troubled: Vec::new(),
        }
    }

    pub(super) fn can_send(&self) -> bool {
        self.flying < self.window && !self.ready.is_empty()
    }

    pub(super) fn note_answer(&mut self) {
        self.answers += 1;
        if self.answers - self.calm_since >= SPAN {
            self.calm_since = self.answers;
            self.window = (self.window + 1).min(self.limit);
        }
    }

    /// One agent's time-outs are its own trouble. Those of many mean that buffers overflow.
    pub(super) fn note_timeout(&mut self, agent: usize) {
        self.calm_since = self.answers;
        self.troubled.retain(|&(other, at)| other != agent && self.answers - at < SPAN);
        self.troubled.push((agent, self.answers));
        if self.troubled.len() >= SPREAD {
            self.troubled.clear();
            self.window = (self.window / 2).max(FLOOR.min(self.limit));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_outs_that_spread_shrink_the_window_and_answers_restore_it() {
        let mut lane = Lane::new(8);
        (0..20).for_each(|_| lane.note_timeout(1));
        assert_eq!(lane.window, 8);
        (2..5).for_each(|agent| lane.note_timeout(agent));
        assert_eq!(lane.window, 4);
        (5..50).for_each(|agent| lane.note_timeout(agent));
        assert_eq!(lane.window, FLOOR);
        (0..1000).for_each(|_| lane.note_answer());
        assert_eq!(lane.window, 8);
    }
}
