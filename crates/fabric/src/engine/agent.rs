//! What the engine knows of one management agent.

use std::collections::VecDeque;

use ibscope_wire::mad::Class;
use ibscope_wire::{Gid, Lid, Route};

use crate::Address;

/// An agent that answers other things is asked for an attribute until it has ignored this many
/// requests for it in a row, each with all its retries.
const STRIKES: u8 = 2;

/// Tells agents apart. Two routes to one node count as two: the engine cannot know better.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum AgentKey {
    Addressed(Class, Lid, Option<Gid>),
    Routed(Route),
}

#[derive(Default)]
pub(super) struct Agent {
    /// Requests in flight, about to be, or resting before a retry.
    pub(super) admitted: usize,
    pub(super) waiting: VecDeque<usize>,
    pub(super) redirect: Option<Box<Address>>,
    pub(super) has_answered: bool,
    silent: bool,
    ignored: Vec<(u16, u8)>,
}

impl Agent {
    pub(super) fn note_answer(&mut self, attribute: u16) {
        self.has_answered = true;
        self.silent = false;
        self.ignored.retain(|&(ignored, _)| ignored != attribute);
    }

    /// Records that every try of one request went unanswered.
    pub(super) fn note_silence(&mut self, attribute: u16) {
        self.silent = !self.has_answered;
        match self.ignored.iter_mut().find(|(ignored, _)| *ignored == attribute) {
            Some((_, strikes)) => *strikes = strikes.saturating_add(1),
            None => self.ignored.push((attribute, 1)),
        }
    }

    pub(super) fn is_silent_to(&self, attribute: u16) -> bool {
        self.silent
            || self
                .ignored
                .iter()
                .any(|&(ignored, strikes)| ignored == attribute && strikes >= STRIKES)
    }
}
