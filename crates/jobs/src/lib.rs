//! Connects jobs and the fabric. The only I/O here is reading logs from a [`Read`](std::io::Read).
//!
//! [`Evidence`] collects what a job's logs say, and [`blame`] names the host, cable or switch behind
//! it. [`impact`] goes the other way: it says which hosts and jobs depend on a link or switch.
//! [`placement`] groups the hosts that are near each other, for a scheduler.
//!
//! ```
//! use ibscope_jobs::Evidence;
//! use ibscope_jobs::blame::{Context, Verdict};
//!
//! let mut evidence = Evidence::default();
//! for host in ["gpu01", "gpu02"] {
//!     let log = format!(
//!         "{host}:20:26 [0] NCCL WARN NET/IB: Got completion from peer gpu07<1> with status=12"
//!     );
//!     evidence.read("job.log", log.as_bytes())?;
//! }
//! let verdict = Verdict::of(&evidence, &Context::default());
//! assert!(verdict.decided);
//! assert_eq!(verdict.suspects[0].host.as_deref(), Some("gpu07"));
//! # Ok::<(), std::io::Error>(())
//! ```

pub mod blame;
mod evidence;
mod graph;
pub mod impact;
mod job;
pub mod placement;

pub use evidence::Evidence;
pub use job::Job;
