//! `ibscope enable`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use ibscope_core::repair::Enabling;
use ibscope_health::DEFAULT_PROBATION;
use ibscope_output::port_change::{self, Change};

use crate::options::{PortChangeOptions, interval, window};
use crate::outcome::Outcome;

/// Return a link to service after a repair; this changes the fabric
#[derive(Args)]
#[command(after_help = "\
This waits for the link and reports its rate. The exit status is 1 if the link stays down, or is
narrow or slow. A later `ibscope check` closes the repair, or says that the fault is back.

Examples:
  ibscope enable spine01-02:3
  ibscope enable spine01-02:3 --probation 24h --yes   for a link that failed only once a day")]
pub(super) struct Enable {
    /// How long to wait for the link to train
    #[arg(long, value_name = "TIME", value_parser = interval, default_value = "60s")]
    wait: Duration,

    /// How long the link must be free of faults before a check closes the repair [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = window)]
    probation: Option<Duration>,

    #[command(flatten)]
    options: PortChangeOptions,
}

impl Enable {
    pub(super) fn run(self) -> Result<Outcome> {
        let options = &self.options;
        let enabling = Enabling::prepare(&options.source()?, &options.request())?;
        let port = &enabling.port;
        options.tell(|out| port_change::before_enabling(out, port))?;
        enabling.check_risks()?;
        if options.confirmation.ends_here() {
            return options.print_json(port, Change::default()).map(|()| Outcome::Fine);
        }
        if port.has_disabled_plane() {
            options.confirmation.ask(&format!("Enable {}?", port.name))?;
        }
        let enabled = enabling.run(self.wait, self.probation.unwrap_or(DEFAULT_PROBATION))?;
        options.tell(|out| port_change::enabled(out, &enabled))?;
        let change = Change {
            is_changed: enabled.was_disabled,
            is_recorded: enabled.is_recorded,
            risks: &[],
            enabled: Some(&enabled),
        };
        options.print_json(&enabled.port, change)?;
        Ok(if enabled.is_good() { Outcome::Fine } else { Outcome::BadNews })
    }
}
