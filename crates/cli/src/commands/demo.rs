//! `ibscope demo`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::check::Check;
use crate::options::{CheckFormat, FormatOptions};
use crate::outcome::Outcome;
use crate::stdout;

const NEXT: &str = "
That cluster and its faults are simulated. Things to try next:

  ibscope counters --sim demo spine01-02:3 --interval 5s   one port's counters, with rates
  ibscope fec --sim demo spine02-01                        bit error rates on one switch
  ibscope check --sim demo                                 a plain check, with no interval
  ibscope check --sim demo --phy                           also temperature and optical power
  ibscope cables --sim demo spine02-01:6                   serial, temperature and optical power
  ibscope query --sim demo pie gpu01                       any attribute, decoded
  ibscope check --sim demo --hosts 'gpu[41-44]'            only the links that one job uses
  ibscope links --sim demo --below 4xHDR                   links that are narrow or slow
  ibscope discover --sim demo --format dot                 the topology, for Graphviz
  ibscope check                                            your own fabric (as root; it only reads)
";

/// Check a simulated cluster that has faults; needs no hardware
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope demo
  ibscope demo --json")]
pub(super) struct Demo {
    /// Show every finding in full, with all of its ports
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    format: FormatOptions<CheckFormat>,
}

impl Demo {
    pub(super) fn run(self) -> Result<Outcome> {
        let is_text = matches!(self.format.get(), CheckFormat::Text);
        let mut check = Check::default();
        check.all = self.all;
        check.format = self.format;
        check.fabric.access.sim = Some("demo".into());
        check.time.interval = Some(Duration::from_secs(10));
        check.run()?;
        if is_text {
            stdout::print(|out| out.write_all(NEXT.as_bytes()))?;
        }
        Ok(Outcome::Fine)
    }
}
