//! `ibscope compat`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use clap::Args;

use crate::outcome::Outcome;
use crate::stderr::{note, warn};
use ibscope_compat::TOOLS;
use ibscope_core::files;
use ibscope_fabric::count;

/// Run a drop-in replacement for a tool of infiniband-diags or srptools
#[derive(Args)]
#[command(override_usage = "ibscope compat TOOL [ARGS]...\n       ibscope compat --install DIR", arg_required_else_help = true, after_help = after_help())]
pub(super) struct Compat {
    /// Make a symbolic link with each tool's name in this directory. Nothing is overwritten
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    install: Option<PathBuf>,

    /// The tool's name, then its own arguments
    #[arg(value_name = "TOOL", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn after_help() -> String {
    let tools: String =
        TOOLS.iter().map(|tool| format!("  {:15}{}\n", tool.name, tool.about)).collect();
    format!(
        "\
Tools:
{tools}
With IBSCOPE_SIM=demo or IBSCOPE_SIM=FILE the tools use a simulated fabric.

Examples:
  ibscope compat ibqueryerrors --data -r
  IBSCOPE_SIM=demo ibscope compat iblinkinfo --switches-only
  ibscope compat --install bin      then put that directory first in PATH"
    )
}

impl Compat {
    pub(super) fn run(self) -> Result<Outcome> {
        if let Some(directory) = self.install {
            return install(&directory);
        }
        let mut words = self.command.into_iter();
        let name = words.next().unwrap_or_default();
        let tool = ibscope_compat::find(&name).with_context(|| {
            format!(
                "{name:?} is not a tool that ibscope replaces; ibscope compat --help lists them"
            )
        })?;
        Ok(Outcome::Status(tool.call(words)))
    }
}

fn install(directory: &Path) -> Result<Outcome> {
    let program = std::env::current_exe()
        .and_then(fs::canonicalize)
        .context("cannot tell where this program is")?;
    let shown = files::shown(directory);
    fs::create_dir_all(directory).with_context(|| format!("cannot create {shown}"))?;
    let mut linked = 0;
    for link in TOOLS.iter().map(|tool| directory.join(tool.name)) {
        match std::os::unix::fs::symlink(&program, &link) {
            Ok(()) => linked += 1,
            Err(_) if fs::canonicalize(&link).is_ok_and(|target| target == program) => linked += 1,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                warn(format_args!("{} exists, and was left as it is", files::shown(&link)));
            }
            Err(error) => {
                return Err(error).context(format!("cannot make {}", files::shown(&link)));
            }
        }
    }
    let all = TOOLS.len();
    let program = files::shown(&program);
    note(format_args!("{linked} of {} in {shown} lead to {program}", count(all, "name")));
    Ok(if linked == all { Outcome::Fine } else { Outcome::BadNews })
}
