//! `ibscope forget`.

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Target;

use crate::options::StateOptions;
use crate::outcome::Outcome;
use crate::stdout;

/// Tell the history that a link, host or switch was removed on purpose
#[derive(Args)]
#[command(after_help = "\
Later checks no longer report the target's lost links. If the target has no lost link, later checks
ignore the errors and link-downs that its links have counted so far. Use that after a repair.

This deletes no event, and sends nothing to the fabric.

Examples:
  ibscope forget leaf07:12      a cable that was taken out
  ibscope forget gpu41          a host that was removed permanently
  ibscope forget mlx5_0:1       one of this host's own ports, for check --local")]
pub(super) struct Forget {
    /// The link, host or switch
    target: Target,

    #[command(flatten)]
    state: StateOptions,
}

impl Forget {
    pub(super) fn run(self) -> Result<Outcome> {
        let done =
            self.state.with_folder(|folder| ibscope_history::forget(folder, &self.target))?;
        stdout::print(|out| ibscope_output::history::forgotten(out, &done))?;
        Ok(Outcome::Fine)
    }
}
