//! A daemon's log.

use std::collections::HashMap;

use ibscope_srp::{Event, Outcome, Standing};

use super::Port;
use super::keeper::Listener;
use crate::outcome::{tell, warn};

/// Tells standard error what is new on `port`.
pub(crate) fn listener(port: &Port) -> Listener<'static> {
    let (name, mut told, mut has_scanned) = (port.name.clone(), HashMap::new(), false);
    Box::new(move |event| {
        let is_new = match event {
            Event::Scanned(_) => !std::mem::replace(&mut has_scanned, true),
            Event::Decided(target, outcome) => {
                let is_login = matches!(outcome, Outcome::LoggedIn(_));
                let state = if is_login { &Outcome::Skipped(Standing::Connected) } else { outcome };
                told.insert(target.to_string(), state.clone()).as_ref() != Some(state) || is_login
            }
            _ => true,
        };
        match event {
            _ if !is_new => {}
            Event::Problem(_) | Event::NoTraps(_) | Event::Decided(_, Outcome::Refused(..)) => {
                warn(format_args!("{name}: {event}"));
            }
            _ => tell(format_args!("{name}: {event}")),
        }
    })
}
