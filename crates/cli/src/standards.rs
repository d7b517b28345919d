//! What a fabric is held against, for every command that has findings.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use ibscope_fabric::Snapshot;
use ibscope_health::{Check, ExpectedRate, Policy};

use crate::files;

#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct StandardOptions {
    /// The least rate of any link: 4xHDR, HDR, 4x or, in Gb/s, 200
    #[arg(long, value_name = "RATE")]
    expect_rate: Option<ExpectedRate>,

    /// Thresholds and silences, in TOML
    #[arg(long, visible_alias = "thresholds", value_name = "FILE", env = "IBSCOPE_CONFIG")]
    config: Option<PathBuf>,
}

/// The options, with their files read.
pub(crate) struct Standards {
    expected_rate: Option<ExpectedRate>,
    policy: Policy,
}

impl StandardOptions {
    pub(crate) fn read(&self) -> Result<Standards> {
        let policy = self.config.as_deref().map(|path| files::read(path, Policy::from_toml));
        Ok(Standards {
            expected_rate: self.expect_rate,
            policy: policy.transpose()?.unwrap_or_default(),
        })
    }

    /// When each of the files was last changed, if it is a plain file.
    pub(crate) fn versions(&self) -> Vec<Option<SystemTime>> {
        let changed =
            |path: &PathBuf| path.metadata().ok().filter(|file| file.is_file())?.modified().ok();
        self.config.iter().map(changed).collect()
    }
}

impl Standards {
    pub(crate) fn check<'a>(&'a self, snapshot: &'a Snapshot) -> Check<'a> {
        let mut check = Check::new(snapshot);
        (check.policy, check.expected_rate) = (self.policy.clone(), self.expected_rate);
        check.today = Some(SystemTime::now());
        check
    }
}
