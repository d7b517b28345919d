//! The jobs that read a fabric into a [`Snapshot`](crate::Snapshot). Run them with
//! [`Engine::run`](crate::Engine::run). Only [`reset_counters`] sends anything but Gets.

mod counters;
mod detours;
mod discovery;
mod fec;
mod identity;
mod phy;
pub(crate) mod ports;
mod refresh;
mod reset;
mod sweep;

pub use counters::{read_counters, read_counters_again, read_counters_confirming_lids, read_ticks};
pub use discovery::{discover, discover_around, discover_with_counters};
pub use fec::{read_fec, read_fec_modes};
use futures_util::{StreamExt, stream};
pub(crate) use identity::confirm;
pub use identity::confirm_lids;
pub use phy::PhyReader;
pub use refresh::refresh;
pub use reset::{ResetError, reset_counters};
pub use sweep::sweep;

use crate::Client;

/// Enough agents at once to keep any window full, and few enough to bound memory.
const AGENTS_AT_ONCE: usize = 1024;

/// Does what [`gather`] does, for jobs that all ask one agent. Only enough of them are begun for
/// one always to be waiting when the agent has answered another.
pub(crate) async fn gather_from_one<F: Future>(
    client: &Client,
    jobs: impl IntoIterator<Item = F>,
) -> Vec<F::Output> {
    let at_once = client.limit(|limits| limits.per_agent).saturating_mul(2);
    stream::iter(jobs).buffer_unordered(at_once).collect().await
}

/// Runs `jobs` side by side and gathers their results, in the order in which they end.
pub(crate) async fn gather<F: Future>(jobs: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    stream::iter(jobs).buffer_unordered(AGENTS_AT_ONCE).collect().await
}
