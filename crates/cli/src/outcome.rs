//! Exit statuses, and what goes to standard error.

use std::fmt::{self, Display};
use std::io::Write;
use std::process::ExitCode;

use crate::render::style::{ERROR, WARNING};

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Fine,
    BadNews,
    /// That of a command that was run.
    Status(u8),
}

/// The fabric or device could not be reached. Every other error is bad usage or input.
#[derive(Debug)]
pub(crate) struct Unreachable(pub(crate) String);

impl Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

pub(crate) fn finish(result: anyhow::Result<Outcome>) -> ExitCode {
    ExitCode::from(match result {
        Ok(Outcome::Fine) => 0,
        Ok(Outcome::BadNews) => 1,
        Ok(Outcome::Status(status)) => status,
        Err(error) => {
            tell(format_args!("{ERROR}error:{ERROR:#} {error:#}"));
            if error.is::<Unreachable>() { 3 } else { 2 }
        }
    })
}

pub(crate) fn warn(message: impl Display) {
    tell(format_args!("{WARNING}warning:{WARNING:#} {message}"));
}

/// If standard error is closed, there is nobody left to tell.
pub(crate) fn tell(message: impl Display) {
    _ = writeln!(anstream::stderr(), "{message}");
}
