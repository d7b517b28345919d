//! Scenarios: a topology, traffic and faults in TOML. See docs/scenarios.md.

mod fault;
mod fixed_reply;
mod optics;
mod rewire;
mod settings;
mod storage;
pub(crate) mod values;

use std::time::Duration;

use fault::Fault;
use fixed_reply::Planted;
use ibscope_fabric::file::{FileError, parse_toml};
use ibscope_fabric::{PortId, Selection, Snapshot, Target};
use ibscope_wire::{Key, Rate};
use serde::Deserialize;
use storage::{Failover, PKeys, SrpTarget};
use toml::Spanned;
use values::{Amount, Share, span};

use crate::fec::FecDefaults;
use crate::manager::ManagerOptions;
use crate::{Fabric, FatTree, planes};

/// The built-in cluster: 64 hosts, and a handful of faults.
pub const DEMO: &str = include_str!("demo.toml");

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scenario {
    version: Option<Spanned<u32>>,
    topology: Option<Spanned<String>>,
    fat_tree: Option<Spanned<Tree>>,
    local: Option<Spanned<Target>>,
    #[serde(default = "one_hour", deserialize_with = "span")]
    uptime: Duration,
    #[serde(default)]
    load: Share,
    #[serde(default)]
    ber: Share,
    #[serde(default = "ten_seconds", deserialize_with = "span")]
    fec_age: Duration,
    m_key: Option<Spanned<String>>,
    lid_routed_smps: Option<bool>,
    service_level: Option<Spanned<u8>>,
    #[serde(default)]
    network: Network,
    #[serde(default)]
    manager: ManagerOptions,
    #[serde(default)]
    attribute: Vec<Spanned<Planted>>,
    #[serde(default)]
    flow: Vec<Spanned<Flow>>,
    #[serde(default)]
    fault: Vec<Spanned<Fault>>,
    pkeys: Option<PKeys>,
    #[serde(default)]
    srp_target: Vec<Spanned<SrpTarget>>,
    #[serde(default)]
    failover: Vec<Spanned<Failover>>,
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
}

fn one_hour() -> Duration {
    Duration::from_secs(3600)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tree {
    radix: u8,
    pods: u8,
    rate: Option<Rate>,
    hosts: Option<String>,
    #[serde(default)]
    planes: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Flow {
    from: Target,
    to: Target,
    gbps: Amount,
}

/// What happens to MADs on their way.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Network {
    pub(crate) seed: u64,
    #[serde(deserialize_with = "span")]
    pub(crate) delay: Duration,
    #[serde(deserialize_with = "span")]
    pub(crate) service: Duration,
    #[serde(deserialize_with = "span")]
    pub(crate) jitter: Duration,
    pub(crate) loss: Share,
    pub(crate) duplicate: Share,
    pub(crate) malformed: Share,
    pub(crate) busy: Share,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            seed: 1,
            delay: Duration::from_micros(100),
            service: Duration::from_micros(100),
            jitter: Duration::ZERO,
            loss: Share(0.0),
            duplicate: Share(0.0),
            malformed: Share(0.0),
            busy: Share(0.0),
        }
    }
}

/// Whether `text` is meant as a scenario, rather than as a topology file or snapshot.
pub fn is_scenario(text: &str) -> bool {
    text.lines().any(|line| {
        let first_word = line.trim_start_matches(['[', ' ', '\t']).split([']', '=', '.']).next();
        ["topology", "fat_tree", "fault", "network"]
            .contains(&first_word.unwrap_or_default().trim_end())
    })
}

impl Fabric {
    /// Builds the scenario in `text`. If it names a topology file, `load` is asked for that.
    pub fn from_scenario(
        text: &str,
        load: impl FnOnce(&str) -> Result<Snapshot, FileError>,
    ) -> Result<Self, FileError> {
        let scenario: Scenario = parse_toml(text)?;
        let at = |span: std::ops::Range<usize>| {
            move |why: String| FileError::at_offset(text, span.start, why)
        };
        if let Some(version) = scenario.version.filter(|version| *version.get_ref() != VERSION) {
            return Err(at(version.span())(format!(
                "this ibscope reads only version {VERSION} of the scenario format"
            )));
        }
        let mut topology = match (scenario.topology, scenario.fat_tree) {
            (Some(path), None) => {
                load(path.get_ref()).map_err(|error| at(path.span())(error.to_string()))?
            }
            (None, Some(tree)) => tree.get_ref().build().map_err(at(tree.span()))?,
            _ => {
                return Err(FileError::new(
                    "a scenario needs either topology = \"FILE\" or a [fat_tree] table",
                ));
            }
        };
        if let Some(local) = scenario.local {
            topology.origin = Some(agent(&topology, local.get_ref()).map_err(at(local.span()))?);
        }
        let mut fabric = Self::from_topology(topology).map_err(FileError::new)?;
        fabric.uptime = scenario.uptime;
        fabric.network = scenario.network;
        fabric.sweeps.options = scenario.manager;

        fabric.fec = FecDefaults { ber: scenario.ber.0, age: scenario.fec_age };
        if let Some(key) = scenario.m_key {
            let m_key: Key =
                key.get_ref().parse().map_err(|error| at(key.span())(format!("{error}")))?;
            fabric.agent_ports().into_iter().for_each(|agent| {
                fabric.edit(agent, |info| info.with_m_key(m_key).with_m_key_protection(2))
            });
        }
        fabric.answers_lid_routed_smps =
            scenario.lid_routed_smps.unwrap_or(fabric.answers_lid_routed_smps);
        if let Some(level) = scenario.service_level {
            let sl = *level.get_ref();
            if sl > 15 {
                return Err(at(level.span())("a service level is from 0 to 15".into()));
            }
            fabric.service_level = Some(sl);
            for agent in fabric.agent_ports() {
                fabric.edit(agent, |info| info.with_sm_sl(sl));
            }
        }
        for reply in &scenario.attribute {
            reply.get_ref().apply(&mut fabric).map_err(at(reply.span()))?;
        }
        let local = fabric.topology.agent_port(fabric.local);
        scenario.pkeys.iter().for_each(|pkeys| fabric.set_pkeys(local, &pkeys.0));
        for target in &scenario.srp_target {
            target.get_ref().apply(&mut fabric).map_err(at(target.span()))?;
        }
        for failover in &scenario.failover {
            failover.get_ref().plan(&mut fabric).map_err(at(failover.span()))?;
        }
        fabric.storage.changes.sort_by_key(|&(after, _)| std::cmp::Reverse(after));

        // Names are looked up, and flows are routed, in the fabric as it is before any fault.
        let original = fabric.topology.clone();
        for flow in &scenario.flow {
            flow.get_ref().start(&mut fabric).map_err(at(flow.span()))?;
        }
        for fault in &scenario.fault {
            fault.get_ref().apply(&mut fabric, &original).map_err(at(fault.span()))?;
        }
        fabric.events.sort_by_key(|&(after, _)| std::cmp::Reverse(after));
        if scenario.load.0 > 0.0 {
            for end in original.links().flat_map(|link| link.ends()) {
                let port = fabric.port_mut(end);
                let bits = port.rate().data_rate().unwrap_or(0.0) * scenario.load.0;
                port.counters.add_sending(bits);
                port.counters.add_receiving(bits);
            }
        }
        Ok(fabric)
    }
}

impl Tree {
    fn build(&self) -> Result<Snapshot, String> {
        let mut tree = FatTree::new(self.radix, self.pods).map_err(|error| error.to_string())?;
        if let Some(rate) = self.rate {
            tree = tree.with_rate(rate);
        }
        if let Some(prefix) = &self.hosts {
            tree = tree.with_host_prefix(prefix);
        }
        if !self.planes {
            return Ok(tree.build());
        }
        if self.rate.is_some() || self.radix > planes::FRONT_PORTS {
            return Err("a tree with planes has no rate, and a radix of at most 144".into());
        }
        Ok(planes::split(&tree.build()))
    }
}

impl Flow {
    fn start(&self, fabric: &mut Fabric) -> Result<(), String> {
        let from = agent(&fabric.topology, &self.from)?;
        let to = agent(&fabric.topology, &self.to)?;
        let path = fabric.path(from, fabric.port(to).info.lid());
        for exit in path.ok_or_else(|| {
            format!("no route leads from the adapter {} to {}", self.from, self.to)
        })? {
            fabric.port_mut(exit).counters.add_sending(self.gbps.0 * 1e9);
            if let Some(entry) = fabric.topology[exit].peer() {
                fabric.port_mut(entry).counters.add_receiving(self.gbps.0 * 1e9);
            }
        }
        Ok(())
    }
}

/// The node that `target` stands for. The name of a Q3400 stands for all of its chips.
fn selections(topology: &Snapshot, target: &Target) -> Result<Vec<Selection>, String> {
    let one = target.resolve(topology).map_err(|error| error.to_string())?;
    let chips = topology[one.node].chip().and_then(|_| target.resolve_all(topology).ok());
    Ok(chips.unwrap_or(vec![one]))
}

/// The ports that `target` stands for, each of which has a link.
fn ports(topology: &Snapshot, target: &Target) -> Result<Vec<PortId>, String> {
    let ports: Vec<_> =
        selections(topology, target)?.iter().flat_map(|it| it.ports(topology)).collect();
    let are_cabled = !ports.is_empty() && ports.iter().all(|&port| topology[port].peer().is_some());
    are_cabled.then_some(ports).ok_or_else(|| format!("{target} has no link"))
}

/// The port that has the LID of `target`.
fn agent(topology: &Snapshot, target: &Target) -> Result<PortId, String> {
    Ok(topology.agent_port(ports(topology, target)?[0]))
}
