//! `--state` and `--window`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use ibscope_core::{HistoryOptions, Source, files};

/// Where the history is.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct StateOptions {
    /// The folder of the history, or 'none' for no history [default: /var/lib/ibscope for root, and
    /// $XDG_STATE_HOME/ibscope for other users; none with --sim, --from, --replay or --sysfs]
    #[arg(long, value_name = "DIR|none", env = "IBSCOPE_STATE")]
    state: Option<std::ffi::OsString>,
}

impl StateOptions {
    /// An empty variable counts as not set.
    fn folder_or(&self, default: impl FnOnce() -> Option<PathBuf>) -> Option<PathBuf> {
        match self.state.as_ref().filter(|state| !state.is_empty()) {
            Some(state) if state.eq_ignore_ascii_case("none") => None,
            Some(folder) => Some(folder.into()),
            None => default(),
        }
    }

    /// Whether the user has chosen to have no history.
    pub(crate) fn is_none(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.eq_ignore_ascii_case("none"))
    }

    /// `source`, with its history. `window` is the value of `--window`.
    pub(crate) fn apply(&self, mut source: Source, window: Option<Duration>) -> Source {
        source.history = self.folder_or(|| source.default_history_folder()).map(|folder| {
            let mut options = HistoryOptions::new(folder);
            options.window = window.unwrap_or(options.window);
            options
        });
        source
    }

    /// Runs a command that works on the history itself.
    pub(crate) fn with_folder<T>(
        &self,
        command: impl FnOnce(&Path) -> ibscope_history::Result<T>,
    ) -> Result<T> {
        use ibscope_history::Error;
        let folder = self.folder_or(ibscope_history::default_folder);
        let folder =
            folder.context("this command needs a history; name its folder with --state")?;
        command(&folder).map_err(|error| match error {
            Error::Missing(_) | Error::Invalid(_) => error.into(),
            _ => anyhow::anyhow!("cannot use the history in {}: {error}", files::shown(&folder)),
        })
    }
}

/// The history of a single check.
#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct HistoryWindow {
    #[command(flatten)]
    state: StateOptions,

    /// How far back in the history to look for errors, up to 7d [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = super::window, conflicts_with = "since")]
    window: Option<Duration>,
}

impl HistoryWindow {
    /// `source`, with its history.
    pub(crate) fn apply(&self, source: Source) -> Result<Source> {
        let source = self.state.apply(source, self.window);
        let is_usable = self.window.is_none() || source.history.is_some();
        ensure!(is_usable, "--window needs a history; name its folder with --state");
        Ok(source)
    }
}
