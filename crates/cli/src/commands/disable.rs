//! `ibscope disable`.

use anyhow::{Result, bail};
use clap::Args;
use ibscope_core::repair::{Disabling, parse_reason};
use ibscope_core::{Error, slurm};
use ibscope_output::port_change::{self, Change};

use crate::options::PortChangeOptions;
use crate::outcome::Outcome;
use crate::stderr::warn;

/// Take a link out of service, after showing the impact; this changes the fabric
#[derive(Args)]
#[command(after_help = "\
This disables the switch end of the link. The history records who did it, when and why.

Without --force, the command refuses an unsafe change and exits with status 1. For example:
  - a host or switch would be cut off
  - no other route leads to the port or to the subnet manager
  - a switch would have less than half of its uplinks left

Examples:
  ibscope disable spine01-02:3 --reason 'symbol errors' --dry-run   only show the impact
  ibscope disable spine01-02:3 --reason 'ticket 4711'               ask, then disable
  ibscope disable gpu27 --reason 'flaps' --force --yes              a drained host's only link")]
pub(super) struct Disable {
    /// Why the link is taken out; `check`, `repairs` and `history` show this text
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    reason: String,

    #[command(flatten)]
    options: PortChangeOptions,
}

impl Disable {
    pub(super) fn run(self) -> Result<Outcome> {
        let Self { reason, options } = self;
        let source = options.source()?;
        let is_live = options.access.sim.is_none() && options.access.replay.is_none();
        if is_live && source.history.is_none() && !options.state.is_none() {
            let why = "there is no history to record this in; name its folder with --state, or give --state none";
            bail!(Error::Refused(why.into()));
        }
        // Slurm may be slow, so it is asked first. The fabric's reading is then fresh.
        let running = match options.access.sim {
            Some(_) => Err("Slurm is not asked about a simulated fabric".to_owned()),
            None => slurm::running_jobs().map_err(|why| why.to_string()),
        };
        let mut disabling = Disabling::prepare(&source, &options.request())?;
        let jobs = running.as_deref().map_err(ToString::to_string);
        options.tell(|out| port_change::before_disabling(out, &disabling, jobs))?;
        let (port, risks) = (disabling.port.clone(), disabling.risks.clone());
        let unchanged = Change { risks: &risks, ..Change::default() };
        if let Err(refusal) = disabling.check_risks() {
            options.print_json(&port, unchanged)?;
            bail!(refusal);
        }
        risks.iter().for_each(warn);
        if options.confirmation.ends_here() {
            return options.print_json(&port, unchanged).map(|()| Outcome::Fine);
        }
        if !port.is_disabled && !options.confirmation.yes {
            options.confirmation.ask(&format!("Disable {}?", port.name))?;
            disabling = disabling.refresh()?;
        }
        let is_recorded = disabling.run(&reason)?;
        options.tell(|out| port_change::disabled(out, &port, is_recorded))?;
        options.print_json(
            &port,
            Change { is_changed: !port.is_disabled, is_recorded, ..unchanged },
        )?;
        Ok(Outcome::Fine)
    }
}
