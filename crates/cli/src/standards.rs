//! What a fabric is held against, for every command that has findings.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use ibscope_fabric::cabling::Plan;
use ibscope_fabric::file::parse_name_map;
use ibscope_fabric::{HostList, Scope, Snapshot};
use ibscope_health::{Check, ExpectedRate, Policy};

use crate::files;
use crate::options::FabricOptions;
use crate::outcome::warn;

#[derive(Args, Default)]
#[group(skip)]
pub(crate) struct StandardOptions {
    /// How the fabric should be cabled: a snapshot, a topology file or a sheet in CSV
    #[arg(long, value_name = "FILE", conflicts_with = "topology")]
    pub(crate) expect: Option<PathBuf>,

    /// The least rate of any link: 4xHDR, HDR, 4x or, in Gb/s, 200
    #[arg(long, value_name = "RATE")]
    expect_rate: Option<ExpectedRate>,

    /// Thresholds and silences, in TOML
    #[arg(long, visible_alias = "thresholds", value_name = "FILE", env = "IBSCOPE_CONFIG")]
    config: Option<PathBuf>,
}

/// The options, with their files read.
pub(crate) struct Standards {
    pub(crate) expected_rate: Option<ExpectedRate>,
    pub(crate) policy: Policy,
    pub(crate) plan: Option<Plan>,
    hosts: Option<HostList>,
}

impl StandardOptions {
    pub(crate) fn read(&self, fabric: &FabricOptions) -> Result<Standards> {
        let policy = self.config.as_deref().map(|path| files::read(path, Policy::from_toml));
        Ok(Standards {
            expected_rate: self.expect_rate,
            policy: policy.transpose()?.unwrap_or_default(),
            plan: self.expect.as_deref().map(|path| read_plan(path, fabric)).transpose()?,
            hosts: fabric.hosts.clone(),
        })
    }

    /// When each of the files was last changed, if it is a plain file.
    pub(crate) fn versions(&self) -> Vec<Option<SystemTime>> {
        let changed =
            |path: &PathBuf| path.metadata().ok().filter(|file| file.is_file())?.modified().ok();
        self.config.iter().chain(&self.expect).map(changed).collect()
    }
}

fn read_plan(path: &Path, fabric: &FabricOptions) -> Result<Plan> {
    let mut plan = files::read(path, Plan::parse)?;
    plan.warnings().iter().for_each(|why| warn(format_args!("{}: {why}", files::shown(path))));
    if let Some(names) = &fabric.node_name_map {
        plan.rename(&files::read(names, parse_name_map)?);
    }
    Ok(plan)
}

impl Standards {
    pub(crate) fn check<'a>(&'a self, snapshot: &'a Snapshot) -> Check<'a> {
        let mut check = Check::new(snapshot);
        (check.policy, check.expected_rate) = (self.policy.clone(), self.expected_rate);
        check.today = Some(SystemTime::now());
        check.plan = self.plan.as_ref();
        // The hosts also depend on the cables that they should have.
        if let Some((plan, hosts)) = check.plan.zip(self.hosts.as_ref()) {
            let (planned, _) = hosts.scope(snapshot, Some(plan.compare(snapshot).before()));
            check.scope = Scope::of(check.scope.ports(snapshot).chain(planned.ports(snapshot)));
        }
        check
    }
}
