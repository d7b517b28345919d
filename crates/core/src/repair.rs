//! The repair loop: taking a link out of service, listing the work, and returning the link. This is
//! the only part of this crate that sends a Set to a port. docs/repairs.md describes the behaviour.
//!
//! Each change has two steps. The first reads the fabric and sends only Gets, so that the user can
//! be asked. The second makes the change.
//!
//! ```
//! use ibscope_core::Source;
//! use ibscope_core::repair::{Disabling, PortRequest};
//!
//! let request = PortRequest::new("spine01-02:3".parse()?);
//! let disabling = Disabling::prepare(&Source::simulated("demo"), &request)?;
//! assert!(disabling.risks.is_empty() && disabling.impact.cut_off.is_empty());
//! disabling.run("symbol errors")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod choice;
mod disable;
mod enable;
mod location;
mod port;
mod reset;
mod risks;
mod session;
mod work_list;

pub use disable::{Disabling, parse_reason};
pub use enable::{Enabled, Enabling};
pub use port::{ChosenPlane, ChosenPort, PortRequest};
pub use reset::{CounterReset, ResetOutcome};
pub use work_list::{CableEnd, WorkItem, WorkList};
