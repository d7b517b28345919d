//! The `ibscope` command.

mod commands;
mod files;
mod local;
mod options;
mod outcome;
mod progress;
mod render;
mod serve;
mod session;
mod standards;
mod top;
mod watch;

fn main() -> std::process::ExitCode {
    outcome::finish(<commands::Cli as clap::Parser>::parse().run())
}
