//! What the daemon has to look at, and when.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::Place;

/// The least time between two looks, however many traps come.
const PAUSE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// More ports than this cost the subnet administrator less as one list.
const MOST_HINTS: usize = 32;

#[derive(Default)]
pub(super) struct Agenda {
    /// When everything is next looked at.
    whole: Option<Duration>,
    /// Ports that a trap has named.
    hints: HashSet<Place>,
    /// Ports to look at once more, and when.
    rechecks: HashMap<Place, Duration>,
    /// Places that have failed: when to try again, and the wait that led to that time.
    retries: HashMap<Place, (Duration, Duration)>,
    rests_until: Duration,
}

pub(super) struct Task {
    /// The ports to look at; `None` for everything.
    pub(super) ports: Option<Vec<Place>>,
    /// A trap has come, so what is found is not held back.
    pub(super) is_news: bool,
}

impl Agenda {
    /// Everything is looked at anew, and what failed before gets a fresh start.
    pub(super) fn start_over(&mut self) {
        *self =
            Self { whole: Some(Duration::ZERO), rests_until: self.rests_until, ..Self::default() };
    }

    pub(super) fn hint(&mut self, place: Place) {
        self.hints.insert(if self.hints.len() < MOST_HINTS { place } else { Place::Subnet });
    }

    pub(super) fn recheck(&mut self, place: Place, at: Duration) {
        self.rechecks.insert(place, at);
    }

    /// Whether `place` has failed, and is not yet due to be tried again.
    pub(super) fn holds_back(&self, place: Place, now: Duration) -> bool {
        self.retries.get(&place).is_some_and(|&(due, _)| due > now)
    }

    /// Takes what is due. After a look at everything, the next follows within `period`.
    pub(super) fn take(&mut self, now: Duration, period: Option<Duration>) -> Option<Task> {
        if now < self.rests_until {
            return None;
        }
        let mut places = std::mem::take(&mut self.hints);
        let is_news = !places.is_empty();
        places.extend(self.rechecks.extract_if(|_, due| *due <= now).map(|(place, _)| place));
        places.extend(
            self.retries.iter().filter(|(_, (due, _))| *due <= now).map(|(place, _)| place),
        );
        if self.whole.is_some_and(|due| due <= now) || places.contains(&Place::Subnet) {
            self.whole = period.map(|period| now + period);
            return Some(Task { ports: None, is_news });
        }
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_cached_key(Place::to_string);
        (!places.is_empty()).then_some(Task { ports: Some(places), is_news })
    }

    /// Records a look that began at `began`. Of the places that were due, those in `failed` wait
    /// twice as long as before, and the rest are forgotten.
    pub(super) fn settle(&mut self, began: Duration, now: Duration, failed: &HashSet<Place>) {
        self.rests_until = now + PAUSE;
        self.retries.retain(|place, (due, _)| *due > began || failed.contains(place));
        for &place in failed {
            let (due, wait) = self.retries.entry(place).or_default();
            if *due <= began {
                *wait = (*wait * 2).clamp(FIRST_RETRY, LONGEST_RETRY);
                *due = now + *wait;
            }
        }
    }
}
