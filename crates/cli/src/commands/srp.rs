//! `ibscope srp`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use ibscope_srp::{InitiatorExtension, Place, Policy, Problem, Refusal, Rules};
use ibscope_wire::{Gid, Guid, Lid};

use crate::options::{self, AccessOptions, DumpFormat, FormatOptions};
use crate::outcome::Outcome;
use crate::stderr::{note, warn};
use crate::stdout;
use ibscope_core::storage::{Search, Supervisor, log_events};
use ibscope_core::{Error, files};
use ibscope_output::srp::{self as output, Decisions, Listing};

/// A busy subnet administrator or storage controller is far slower than a switch.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Find SRP storage targets, and connect them
#[derive(Subcommand)]
#[command(after_help = "\
Examples:
  ibscope srp list --sim demo
  ibscope srp connect --rules /etc/srp_daemon.conf --dry-run
  ibscope srp daemon --rules /etc/srp_daemon.conf")]
pub(super) enum Srp {
    List(List),
    Connect(Connect),
    Daemon(Daemon),
}

/// List the targets, with the parameters for logging in to each
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope srp list                                   through every local port
  ibscope srp list --rules /etc/srp_daemon.conf      with the rule that matches each target
  ibscope srp list -C mlx5_2 --gid fe80::ff:fe00:2   one target, on RoCE")]
pub(super) struct List {
    #[command(flatten)]
    targets: Targets,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,

    #[command(flatten)]
    access: AccessOptions,
}

/// Log in to the targets that you name, or that a rules file allows
#[derive(Args)]
#[command(after_help = "\
Examples:
  ibscope srp connect --ioc-guid 0x0002c90300a1b2c0
  ibscope srp connect --rules /etc/srp_daemon.conf --dry-run
  ibscope srp connect -C mlx5_2 --gid fe80::ff:fe00:2 --address 192.0.2.7:5555")]
pub(super) struct Connect {
    #[command(flatten)]
    logins: Logins,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,

    #[command(flatten)]
    access: AccessOptions,
}

/// Keep targets connected, as new targets appear and the subnet changes
#[derive(Args)]
#[command(after_help = "\
SIGHUP reloads the rules. SIGUSR1 switches tracing on and off. SIGTERM stops the daemon, and the
sessions stay connected.

Examples:
  ibscope srp daemon --rules /etc/srp_daemon.conf --initiator-ext target-port
  ibscope srp daemon --all --sim demo")]
pub(super) struct Daemon {
    #[command(flatten)]
    logins: Logins,

    /// The time between full scans, in addition to the scans that traps trigger
    #[arg(long, value_name = "TIME", value_parser = options::interval, default_value = "60s")]
    rescan: Duration,

    #[command(flatten)]
    access: AccessOptions,
}

/// Which targets to use, and how to log in to them.
#[derive(Args)]
#[group(skip)]
struct Targets {
    /// Only the target port that has this LID. Only one local port is used
    #[arg(long, value_parser = lid, conflicts_with = "gid", group = "named")]
    lid: Option<Lid>,

    /// Only the target port that has this GID. Only one local port is used. RoCE needs this option
    #[arg(long, group = "named")]
    gid: Option<Gid>,

    /// Only the targets of this I/O controller
    #[arg(long, value_name = "GUID", value_parser = guid)]
    ioc_guid: Option<Guid>,

    /// A file of rules that allow and deny targets, in the format of srp_daemon.conf
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,

    /// Log in at this address, through the RDMA connection manager. RoCE needs this option
    #[arg(long, value_name = "IP:PORT", requires = "named")]
    address: Option<SocketAddr>,

    /// With --address, the local address [default: the local port's own]
    #[arg(long, value_name = "IP", requires = "address")]
    source: Option<IpAddr>,

    /// The upper half of the initiator's ID: 'target-port', as with srp_daemon -n, or hexadecimal digits [default: 0]
    #[arg(long, value_name = "target-port|HEX", value_parser = initiator_extension)]
    initiator_ext: Option<InitiatorExtension>,
}

#[derive(Args)]
#[group(skip)]
struct Logins {
    #[command(flatten)]
    targets: Targets,

    /// Log in to every target that is found
    #[arg(long, conflicts_with_all = ["lid", "gid", "ioc_guid", "rules"])]
    all: bool,

    /// Print what would be written to add_target, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn lid(text: &str) -> Result<Lid, &'static str> {
    text.parse().ok().filter(|lid: &Lid| lid.is_unicast()).ok_or("a LID is from 1 to 49151")
}

/// Parses a GUID. The `0x` is optional, because the stock tools and `add_target` leave it out.
fn guid(text: &str) -> Result<Guid, &'static str> {
    let guid = text.parse().or_else(|_| format!("0x{text}").parse());
    guid.map_err(|_| "it must be up to 16 hexadecimal digits")
}

fn initiator_extension(text: &str) -> Result<InitiatorExtension, &'static str> {
    match text {
        "target-port" => Ok(InitiatorExtension::TargetPort),
        digits => guid(digits).map(|Guid(number)| InitiatorExtension::Fixed(number)),
    }
}

impl Targets {
    fn search(&self, mut access: AccessOptions) -> Result<Search> {
        // A replay has the limits of its trace.
        access.timeout = access.timeout.or(access.replay.is_none().then_some(TIMEOUT));
        let place = self.lid.map(Place::Lid).or(self.gid.map(Place::Gid)).unwrap_or_default();
        // A LID means a different port in each subnet, so only one local port is used.
        Ok(Search { source: access.source()?, place, uses_one_port: place != Place::Subnet })
    }

    fn are_named(&self) -> bool {
        self.lid.is_some() || self.gid.is_some() || self.ioc_guid.is_some()
    }

    fn rules(&self) -> Result<Rules, Error> {
        self.rules.as_deref().map_or(Ok(Rules::default()), |path| files::read(path, str::parse))
    }

    fn policy(&self) -> Result<Policy> {
        let mut policy = Policy::default();
        policy.rules = self.rules()?;
        policy.controller = self.ioc_guid;
        policy.address = self.address;
        policy.source = self.source;
        policy.initiator_extension = self.initiator_ext.unwrap_or_default();
        Ok(policy)
    }
}

impl Logins {
    fn policy(&self) -> Result<Policy> {
        ensure!(
            self.all || self.targets.rules.is_some() || self.targets.are_named(),
            "nothing was connected: name a target with --lid, --gid or --ioc-guid, or pass --rules FILE or --all"
        );
        let mut policy = self.targets.policy()?;
        policy.is_dry_run = self.dry_run;
        Ok(policy)
    }
}

impl Srp {
    pub(super) fn run(self) -> Result<Outcome> {
        match self {
            Self::List(command) => command.run(),
            Self::Connect(command) => command.run(),
            Self::Daemon(command) => command.run(),
        }
    }
}

/// What went wrong during the scans, over all local ports.
#[derive(Default)]
struct Problems {
    any: bool,
    /// Whether any scan got an answer. A refusal counts as an answer.
    any_port_answered: bool,
}

impl Problems {
    /// The results of the local ports that worked. It fails if no port worked.
    fn keep_successes<T>(&mut self, mut results: Vec<Result<T, Error>>) -> Result<Vec<T>> {
        let last = results.iter().all(Result::is_err).then(|| results.pop()).flatten();
        self.any |= results.iter().any(Result::is_err);
        let successes = results
            .into_iter()
            .filter_map(|result| result.inspect_err(|why| warn(why)).ok())
            .collect();
        last.transpose()?;
        Ok(successes)
    }

    fn record(&mut self, port: &str, has_units: bool, problems: &[Problem]) {
        problems.iter().for_each(|problem| warn(format_args!("{port}: {problem}")));
        self.any |= !problems.is_empty();
        self.any_port_answered |=
            has_units || problems.is_empty() || problems.iter().any(|problem| !problem.may_pass);
    }

    fn outcome(self, is_bad_news: bool) -> Result<Outcome> {
        if !self.any_port_answered {
            bail!(Error::Unreachable("no storage could be read".into()));
        }
        Ok(if self.any || is_bad_news { Outcome::BadNews } else { Outcome::Fine })
    }
}

impl List {
    fn run(self) -> Result<Outcome> {
        let policy = self.targets.policy()?;
        let search = self.targets.search(self.access)?;
        let mut problems = Problems::default();
        let listings = problems.keep_successes(search.on_each_port(|mut port| {
            let scan = port.scan()?;
            let policy = port.with_source_address(&policy);
            Ok(Listing::new(&mut port, scan, policy, !search.source.is_replay()))
        })?)?;
        stdout::print(|out| match self.format.get() {
            DumpFormat::Text => output::listings_text(out, &listings, self.targets.rules.is_some()),
            DumpFormat::Json => output::listings_json(out, stdout::json_style(), &listings),
        })?;
        for Listing { via, scan, .. } in &listings {
            problems.record(&via.name, !scan.units.is_empty(), &scan.problems);
        }
        let is_empty = listings.iter().all(Listing::is_empty);
        problems.outcome(is_empty && self.targets.are_named())
    }
}

impl Connect {
    fn run(self) -> Result<Outcome> {
        let policy = self.logins.policy()?;
        let search = self.logins.targets.search(self.access)?;
        let mut problems = Problems::default();
        let all = problems.keep_successes(search.on_each_port(|mut port| {
            port.check_can_log_in(&policy)?;
            let scan = port.scan()?;
            let local = port.attachment();
            let mut decisions = Decisions::new(&port, local, scan);
            port.connect(&policy, &decisions.scan.targets(), |target, outcome| {
                decisions.outcomes.push((target.clone(), outcome.clone()));
            });
            Ok(decisions)
        })?)?;
        stdout::print(|out| match self.format.get() {
            DumpFormat::Text if policy.is_dry_run => {
                output::planned_logins(out, std::io::stderr(), &all)
            }
            DumpFormat::Text => output::decisions_text(out, &all),
            DumpFormat::Json => output::decisions_json(out, stdout::json_style(), &all),
        })?;
        for Decisions { via, scan, .. } in &all {
            problems.record(&via.name, !scan.units.is_empty(), &scan.problems);
        }
        let outcomes = || all.iter().flat_map(|port| &port.outcomes).map(|(_, outcome)| outcome);
        if outcomes().next().is_none() {
            note("No target was found.");
        }
        if let Some(why) = outcomes().find_map(local_failure) {
            bail!(Error::Unreachable(why.to_string()));
        }
        let is_refused =
            outcomes().any(|outcome| matches!(outcome, ibscope_srp::Outcome::Refused(..)));
        let is_all_denied =
            outcomes().all(|outcome| matches!(outcome, ibscope_srp::Outcome::Denied(_)));
        problems.outcome(is_refused || (is_all_denied && self.logins.targets.are_named()))
    }
}

/// Why a login failed, if it failed on this host before the target was asked.
fn local_failure(outcome: &ibscope_srp::Outcome) -> Option<&Refusal> {
    let ibscope_srp::Outcome::Refused(_, why) = outcome else { return None };
    matches!(why, Refusal::NoDriver | Refusal::NotPermitted).then_some(why)
}

impl Daemon {
    fn run(mut self) -> Result<Outcome> {
        let targets = &self.logins.targets;
        let mut daemon = ibscope_srp::Daemon::default();
        daemon.policy = self.logins.policy()?;
        daemon.rescan = Some(self.rescan);
        let rules = || {
            // A pipe is empty when it is read again, and empty rules would allow every target.
            let is_file = targets.rules.as_deref().is_none_or(files::can_be_read_again);
            if !is_file {
                return Err(Error::Invalid(
                    "the rules came from a pipe, or from a file that is gone".into(),
                ));
            }
            targets.rules()
        };
        self.access.is_long_running = true;
        let search = &targets.search(self.access)?;
        Supervisor {
            search,
            daemon,
            rules: &rules,
            listener: &|port| log_events(port, search.source.observer.clone()),
        }
        .run()?;
        Ok(Outcome::Fine)
    }
}
