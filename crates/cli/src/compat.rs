//! Stand-ins for the stock tools: a file for each, and in [`common`] what they share.

mod common;
mod dump_fts;
mod ibaddr;
mod iblinkinfo;
mod ibnetdiscover;
mod ibnodes;
mod ibportstate;
mod ibqueryerrors;
mod ibroute;
mod ibsrpdm;
mod ibstat;
mod ibstatus;
mod ibtracert;
mod perfquery;
mod saquery;
mod sminfo;
mod smpdump;
mod smpquery;
mod srp_daemon;

use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use common::{Args, Exit, Out};

use crate::outcome::{Outcome, tell};

pub(crate) const TOOLS: &[Tool] = &[
    ibnetdiscover::TOOL,
    iblinkinfo::TOOL,
    ibqueryerrors::TOOL,
    perfquery::TOOL,
    smpquery::TOOL,
    smpdump::TOOL,
    saquery::TOOL,
    ibstat::TOOL,
    ibstatus::TOOL,
    ibnodes::HOSTS,
    ibnodes::SWITCHES,
    ibnodes::ROUTERS,
    ibnodes::NODES,
    ibaddr::TOOL,
    sminfo::TOOL,
    ibroute::TOOL,
    dump_fts::TOOL,
    ibtracert::TOOL,
    ibportstate::TOOL,
    ibsrpdm::TOOL,
    srp_daemon::TOOL,
];

/// What a shell reports of a stock tool whose reader has gone: death by SIGPIPE.
const READER_LEFT: u8 = 141;

/// One stock tool's command line, and the function that answers it.
pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// How the operands are written in the usage line.
    operands: &'static str,
    /// Its own flags, each as `"-t --timeout MS"` with its help. Either spelling may be missing.
    flags: &'static [(&'static str, &'static str)],
    /// The letters of the flags in `common::args::COMMON_FLAGS` that it takes.
    common: &'static str,
    /// The end of its help.
    examples: &'static str,
    statuses: Statuses,
    /// Returns the exit status.
    run: fn(&Args, Out<'_>) -> Result<u8>,
}

/// The exit statuses of a tool that does not run to its end.
#[derive(Clone, Copy)]
struct Statuses {
    help: u8,
    usage: u8,
    /// For any error that is no [`Exit`].
    failure: u8,
}

impl Statuses {
    /// Those of infiniband-diags' programs.
    const PROGRAM: Self = Self { help: 2, usage: 2, failure: 255 };
    /// Those of its shell scripts.
    const SCRIPT: Self = Self { help: 255, usage: 255, failure: 255 };
}

/// Runs the tool by whose name the program was called, if there is one.
pub(crate) fn run_if_linked() -> Option<Outcome> {
    let mut words = std::env::args_os();
    let tool = Tool::named(Path::new(&words.next()?).file_name()?)?;
    Some(tool.call(words))
}

impl Tool {
    pub(crate) fn named(name: &OsStr) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| name == tool.name)
    }

    pub(crate) fn call(&'static self, words: impl IntoIterator<Item = OsString>) -> Outcome {
        let args = match Args::parse(self, words) {
            Ok(args) => args,
            Err(status) => return Outcome::Status(status),
        };
        if let Some(path) = common::simulation() {
            let path = crate::files::shown(&path);
            tell(format_args!(
                "{}: using the simulated fabric {path}, as IBSCOPE_SIM says",
                self.name
            ));
        }
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let outcome = (self.run)(&args, &mut out);
        let flushed = out.flush();
        Outcome::Status(outcome.and_then(|status| Ok(flushed.map(|()| status)?)).unwrap_or_else(
            |error| {
                if error
                    .downcast_ref()
                    .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
                {
                    return READER_LEFT;
                }
                tell(format_args!("{}: error: {error:#}", self.name));
                error.downcast_ref().map_or(self.statuses.failure, |exit: &Exit| exit.status)
            },
        ))
    }
}
