//! The options of the commands that change the fabric.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use ibscope_core::repair::{ChosenPort, PortRequest};
use ibscope_core::{Error, Source};
use ibscope_fabric::Target;
use ibscope_output::port_change::{self, Change};

use super::{AccessOptions, DumpFormat, FormatOptions, StateOptions};
use crate::stderr::note;
use crate::stdout;

/// Whether a change may be made.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct Confirmation {
    /// Do not ask for confirmation. A script needs this option
    #[arg(short, long)]
    pub(crate) yes: bool,

    /// Show what would be done, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

impl Confirmation {
    /// Asks `question`, unless `--yes` has answered it. It fails unless the answer is yes.
    pub(crate) fn ask(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(
            io::stdin().is_terminal() && io::stderr().is_terminal(),
            "nothing was changed, because there is no terminal to ask on; add --yes to confirm"
        );
        write!(io::stderr(), "{question} [y/N] ").context("cannot ask")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!(Error::Refused("nothing was changed, because the answer was not yes".into()));
        }
        Ok(())
    }

    /// Says so if this is a dry run, which must end here.
    pub(crate) fn ends_here(&self) -> bool {
        if self.dry_run {
            note("This is a dry run: nothing was changed.");
        }
        self.dry_run
    }
}

/// What `disable` and `enable` share.
#[derive(Args)]
#[group(skip)]
pub(crate) struct PortChangeOptions {
    /// Either end of the link, or a host that has only this link
    target: Target,

    #[command(flatten)]
    pub(crate) confirmation: Confirmation,

    /// Make the change even if it is unsafe. The command still asks, unless you add --yes
    #[arg(long)]
    force: bool,

    /// Send no vendor MAD, and so read no serial number
    #[arg(long)]
    no_phy: bool,

    /// A file of names for nodes, with a GUID and a quoted name on each line
    #[arg(long, value_name = "FILE")]
    node_name_map: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) state: StateOptions,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,

    #[command(flatten)]
    pub(crate) access: AccessOptions,
}

impl PortChangeOptions {
    /// The fabric, with its history. Call this only once.
    pub(crate) fn source(&self) -> Result<Source> {
        Ok(self.state.apply(self.access.source()?, None))
    }

    pub(crate) fn request(&self) -> PortRequest {
        let mut request = PortRequest::new(self.target.clone());
        request.node_name_map.clone_from(&self.node_name_map);
        request.reads_registers = !self.no_phy;
        request.is_forced = self.force;
        request.is_dry_run = self.confirmation.dry_run;
        request
    }

    /// Prints text for people. With JSON, that text goes to standard error.
    pub(crate) fn tell(&self, text: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        match self.format.get() {
            DumpFormat::Text => stdout::print(text),
            DumpFormat::Json => Ok(text(&mut io::stderr())?),
        }
    }

    /// Prints the result, if JSON was asked for.
    pub(crate) fn print_json(&self, port: &ChosenPort, change: Change<'_>) -> Result<()> {
        match self.format.get() {
            DumpFormat::Text => Ok(()),
            DumpFormat::Json => {
                stdout::print(|out| port_change::json(out, stdout::json_style(), port, change))
            }
        }
    }
}
