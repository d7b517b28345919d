//! The `ibscope` command.

mod commands;
mod compat;
mod files;
mod local;
mod options;
mod outcome;
mod progress;
mod render;
mod serve;
mod session;
mod standards;
mod storage;
mod top;
mod watch;

fn main() -> std::process::ExitCode {
    let linked = compat::run_if_linked();
    outcome::finish(linked.map_or_else(|| <commands::Cli as clap::Parser>::parse().run(), Ok))
}
