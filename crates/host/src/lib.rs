//! The RDMA ports of a Linux host, and a [`Transport`](ibscope_fabric::Transport) through them.
//!
//! Files are opened with libc's `open` and awaited with its `poll`, because ibsim's preloaded
//! library intercepts those calls. The same code therefore runs on a real kernel and under ibsim.
//!
//! ```no_run
//! use ibscope_fabric::local::Wanted;
//! use ibscope_fabric::{Engine, Limits, survey};
//! use ibscope_host::{Sysfs, connect};
//!
//! let transport = connect(&Sysfs::default(), &Wanted::default())?;
//! let snapshot = Engine::new(transport, Limits::default()).run(survey::discover)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod allocator;
mod connect;
mod deadline;
mod ethtool;
mod kernel_log;
mod netlink;
pub mod probe;
mod srp;
mod sysfs;
mod umad;

pub use connect::{NoPort, connect, ports_with, usable_ports};
pub use kernel_log::KernelLog;
pub use srp::SrpInitiator;
pub use sysfs::{CounterScope, HostScope, Sysfs};
pub use umad::Umad;
