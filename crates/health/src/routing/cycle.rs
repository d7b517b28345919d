//! The channel dependency graph. A packet on one channel waits for room on its next, so a cycle
//! of such waits can stop for good.

use std::collections::{HashMap, VecDeque};

use super::channels::{Channel, Channels, Far};

/// By channel: a bit for each port of the next switch by which its packets go on to a third.
pub(crate) struct Dependencies(Vec<[u64; 4]>);

impl Dependencies {
    pub(super) fn none(channels: usize) -> Self {
        Self(vec![[0; 4]; channels])
    }

    pub(super) fn add(&mut self, channel: Channel, next_port: u8) {
        self.0[channel][usize::from(next_port / 64)] |= 1 << (next_port % 64);
    }

    fn after(&self, channels: &Channels<'_>, channel: Channel) -> impl Iterator<Item = Channel> {
        let onward = match channels.far[channel] {
            Far::Switch(next) => channels.switches[next].channels.clone(),
            _ => 0..0,
        };
        let (first, bits) = (onward.start, &self.0[channel]);
        onward.filter(move |next| bits[(next - first) / 64] >> ((next - first) % 64) & 1 == 1)
    }

    /// A cycle of channels that `admits` accepts, and the shortest through its first.
    pub(crate) fn cycle(
        &self,
        channels: &Channels<'_>,
        admits: impl Fn(Channel) -> bool,
    ) -> Option<Vec<Channel>> {
        let after = |channel| self.after(channels, channel).filter(|&next| admits(next));
        let first = on_a_cycle(self.0.len(), after)?;
        let (mut before, mut queue) = (HashMap::new(), VecDeque::from([first]));
        while !before.contains_key(&first) {
            let channel = queue.pop_front()?;
            for next in after(channel) {
                before.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    channel
                });
            }
        }
        let back = |channel: &Channel| (*channel != first).then(|| before[channel]);
        let mut cycle: Vec<_> = std::iter::successors(Some(before[&first]), back).collect();
        cycle.reverse();
        Some(cycle)
    }
}

/// Searches depth first, without recursion: a path may be as long as the fabric has links.
fn on_a_cycle<I: Iterator<Item = Channel>>(
    count: usize,
    after: impl Fn(Channel) -> I,
) -> Option<Channel> {
    let (mut is_seen, mut is_open) = (vec![false; count], vec![false; count]);
    for root in 0..count {
        let mut stack = Vec::new();
        let mut next = Some(root);
        loop {
            match next {
                Some(channel) if is_open[channel] => return Some(channel),
                Some(channel) if !is_seen[channel] => {
                    (is_seen[channel], is_open[channel]) = (true, true);
                    stack.push((channel, after(channel)));
                }
                Some(_) => {}
                None => stack.pop().into_iter().for_each(|(done, _)| is_open[done] = false),
            }
            let Some((_, rest)) = stack.last_mut() else { break };
            next = rest.next();
        }
    }
    None
}
