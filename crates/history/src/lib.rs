//! What earlier runs of ibscope saw, in one SQLite file: readings, known links, findings and
//! events. docs/history.md describes the behaviour and the tables.
//!
//! A run has three steps. [`FabricHistory::compare`] compares a snapshot with the stored state and
//! gives the rules their [`Memory`](ibscope_health::Memory). The rules make a report.
//! [`FabricHistory::record`] then stores the new state, the findings and the events in one
//! transaction. `ibscope-core` takes these steps for a source that has a history folder.
//!
//! [`History`] answers questions about what was stored:
//!
//! ```no_run
//! use ibscope_history::{EventFilter, History};
//!
//! let history = History::open("/var/lib/ibscope".as_ref())?;
//! for event in history.events(None, &EventFilter::default())? {
//!     println!("{} {}", event.kind, event.message);
//! }
//! # Ok::<(), ibscope_history::Error>(())
//! ```

mod changes;
mod compare;
mod error;
mod event;
mod fabric;
mod findings;
mod forget;
mod host;
mod location;
mod packing;
mod query;
mod run;
mod state;
mod store;
mod time;
mod trend;

pub use changes::{ChangeLock, ChangeLog, current_user};
pub use compare::Comparison;
pub use error::{Error, Result};
pub use event::{Event, EventFilter, EventKind};
pub use fabric::FabricHistory;
pub use findings::Settings;
pub use forget::{Forgotten, forget};
pub use host::{HostHistory, HostRun};
pub use location::default_folder;
pub use query::{History, Place, Swept, Timeline};
pub use run::{DEFAULT_WINDOW, LONGEST_WINDOW, Run};
pub use trend::{Day, Trend};
