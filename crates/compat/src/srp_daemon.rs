//! `srp_daemon`.

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ibscope_srp::{
    Daemon, Event, InitiatorExtension, Login, LoginState, Outcome, Policy, Rules, Scan, Session,
    Target,
};

use super::Tool;
use super::common::{Args, Out, number};
use super::ibsrpdm::{self, STATUSES, UMAD};
use ibscope_core::files;
use ibscope_core::storage::{Listener, Port, PortInitiator, Search, Supervisor, log_events};
use ibscope_core::{Error, trace};

const RULES: &str = "/etc/srp_daemon.conf";

pub(super) const TOOL: Tool = Tool {
    name: "srp_daemon",
    about: "Find SRP targets, and keep them connected",
    operands: "",
    flags: &[
        ("-c", "Print each target that is not connected, as add_target takes it"),
        ("-e", "Log in to the targets"),
        ("-a", "With -c, print connected targets too"),
        ("-o", "Scan once, and exit"),
        ("-n", "Pass the target port's GUID as initiator_ext"),
        ("-v", "Print the settings, and the slots of each I/O unit"),
        ("-V", "Print on standard error how many MADs were sent, lost and repeated"),
        UMAD,
        ("-i DEVICE", "The local device"),
        ("-p PORT", "With -i, the local port [default: 1]"),
        ("-j DEVICE:PORT", "The local device and port"),
        ("-t MS", "How long to wait for each reply [default: 5000]"),
        ("-r N", "How many times to try each request [default: 3]"),
        ("-R SECONDS", "The time between full scans [default: only when the subnet changes]"),
        (
            "-T SECONDS",
            "The delay before rechecking a target that is announced but seems connected; 0 for never [default: 20]",
        ),
        ("-l N", "With -e, tl_retry_count, from 2 to 7"),
        ("-f FILE", "The rules [default: /etc/srp_daemon.conf]"),
        ("--systemd", "No effect: the log always goes to standard error"),
    ],
    common: "h",
    examples: "Examples:\n  srp_daemon -o -c\n  srp_daemon -e -c -n -j mlx5_0:1 -R 60",
    statuses: STATUSES,
    run,
};

fn run(args: &Args, out: Out<'_>) -> Result<u8> {
    let mut search = search(args)?;
    let daemon = daemon(args)?;
    if args.has("-v") {
        print_configuration(out, args, &search, &daemon)?;
    }
    if args.has("-o") {
        return run_once(args, out, &search, &daemon.policy);
    }
    out.flush()?;
    let tracer = ibscope_output::mads::tracer(io::stderr());
    tracer.switch(false);
    trace::switch_on_sigusr1(tracer.clone(), search.source.observer.clone())?;
    search.source.tracer = Some(tracer);
    // Standard output is locked to this thread, so the daemon's thread sends its lines here.
    std::thread::scope(|scope| {
        let (sender, lines) = std::sync::mpsc::channel();
        let supervisor = scope.spawn(move || {
            let listener =
                |port: &Port| listener(args, port, daemon.policy.clone(), sender.clone());
            let rules = || {
                let path = Path::new(args.value("-f").unwrap_or(RULES));
                if !files::can_be_read_again(path) {
                    return Err(Error::Invalid(format!("{} is not a file", files::shown(path))));
                }
                files::read(path, str::parse)
            };
            Supervisor {
                search: &search,
                daemon: daemon.clone(),
                rules: &rules,
                listener: &listener,
            }
            .run()
        });
        // Write errors are ignored, so storage stays connected even if standard output is closed.
        lines.iter().for_each(|text: Vec<u8>| _ = out.write_all(&text).and_then(|()| out.flush()));
        supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(0)
    })
}

fn positive(args: &Args, flag: &str) -> Result<Option<u32>> {
    let number = args.number(flag)?;
    ensure!(number != Some(0), "{flag} must be at least 1");
    Ok(number)
}

fn search(args: &Args) -> Result<Search> {
    let mut device = None;
    let mut port = 1;
    for flag in &args.flags {
        match flag.name() {
            "-i" => device = Some(flag.value.clone()),
            "-p" => port = flag.number()?,
            "-j" => {
                let (name, digits) = flag.value.split_once(':').context("-j takes DEVICE:PORT")?;
                device = Some(name.to_owned());
                port = number(digits).context("-j")?;
            }
            _ => {}
        }
    }
    let mut search = ibsrpdm::search(args, device.map(|device| (device, port)))?;
    let timeout = positive(args, "-t")?.unwrap_or(5000);
    let tries = positive(args, "-r")?.unwrap_or(3);
    search.source.limits.timeout = Some(Duration::from_millis(timeout.min(60_000).into()));
    search.source.limits.retries = Some(tries.min(100) - 1);
    Ok(search)
}

fn daemon(args: &Args) -> Result<Daemon> {
    let mut daemon = Daemon::default();
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    daemon.rescan = positive(args, "-R")?.map(seconds);
    daemon.recheck = Some(args.number("-T")?.unwrap_or(20)).filter(|&delay| delay > 0).map(seconds);
    let retries: Option<u8> = args.number("-l")?;
    ensure!(retries.is_none_or(|count| (2..=7).contains(&count)), "-l must be from 2 to 7");
    let policy = &mut daemon.policy;
    policy.rules = rules(args)?;
    policy.is_dry_run = !args.has("-e");
    policy.transport_retries = retries.filter(|_| args.has("-e"));
    if args.has("-n") {
        policy.initiator_extension = InitiatorExtension::TargetPort;
    }
    Ok(daemon)
}

/// Without rules every target is allowed, so only the default file may be missing.
fn rules(args: &Args) -> Result<Rules> {
    match args.value("-f") {
        None if !Path::new(RULES).try_exists().context(RULES)? => Ok(Rules::default()),
        named => Ok(files::read(Path::new(named.unwrap_or(RULES)), str::parse)?),
    }
}

fn run_once(args: &Args, out: Out<'_>, search: &Search, policy: &Policy) -> Result<u8> {
    let mut port = ibsrpdm::open(search)?;
    let scan = port.scan()?;
    let mut printed = Ok(());
    let mut printer = Printer { args, initiator: port.initiator.clone(), policy: policy.clone() };
    printer.units(out, &scan)?;
    port.connect(policy, &scan.targets(), |target, outcome| {
        if let Outcome::Refused(..) = outcome {
            args.warn(format_args!("{target}: {outcome}"));
        }
        printed = std::mem::replace(&mut printed, Ok(())).and(printer.target(out, target, outcome));
    });
    Ok(printed.map(|()| ibsrpdm::status(args, &scan))?)
}

fn listener<'a>(
    args: &'a Args,
    port: &Port,
    policy: Policy,
    lines: std::sync::mpsc::Sender<Vec<u8>>,
) -> Listener<'a> {
    let mut log = log_events(port, args.observer(false));
    let mut printer = Printer { args, initiator: port.initiator.clone(), policy };
    Box::new(move |event| {
        let mut text = Vec::new();
        _ = match event {
            Event::Scanned(scan) => printer.units(&mut text, scan),
            Event::Decided(target, outcome) => printer.target(&mut text, target, outcome),
            _ => Ok(()),
        };
        _ = lines.send(text);
        if args.has("-e") || !matches!(event, Event::Decided(..)) {
            log(event);
        }
    })
}

struct Printer<'a> {
    args: &'a Args,
    initiator: PortInitiator,
    policy: Policy,
}

impl Printer<'_> {
    fn units(&self, out: Out<'_>, scan: &Scan) -> io::Result<()> {
        let is_for_people = !self.args.has("-c") && !self.args.has("-e");
        let mut units = scan.units.iter().filter(|_| is_for_people);
        units.try_for_each(|unit| ibsrpdm::describe(out, unit, self.args.has("-v")))
    }

    fn target(&mut self, out: Out<'_>, target: &Target, outcome: &Outcome) -> io::Result<()> {
        match outcome {
            _ if !self.args.has("-c") => Ok(()),
            Outcome::Planned(login) | Outcome::LoggedIn(login) | Outcome::Refused(login, _) => {
                writeln!(out, "{login}")
            }
            Outcome::Skipped(_) if self.args.has("-a") || self.is_new_path(target) => {
                writeln!(out, "{}", Login::new(target, &self.policy, self.initiator.get().driver()))
            }
            _ => Ok(()),
        }
    }

    /// Without `-e`, a session in another partition or through another port does not count.
    fn is_new_path(&mut self, target: &Target) -> bool {
        let mut sessions = || {
            let mut sessions = self.initiator.get().sessions();
            sessions
                .retain(|session: &Session| session.pkey.is_none_or(|pkey| pkey == target.pkey));
            sessions
        };
        self.policy.is_dry_run && LoginState::of(target, &sessions()) != LoginState::Connected
    }
}

fn print_configuration(out: Out<'_>, args: &Args, search: &Search, daemon: &Daemon) -> Result<()> {
    let port = ibsrpdm::open(search)?;
    let (device, number) = port.local().map_or(("sim0", 1), |port| (&port.device, port.number));
    let limits = &search.source.limits;
    let rule = "-".repeat(48);
    let given = |flag: &str| args.flags.iter().filter(|given| given.is(flag)).count().to_string();
    writeln!(out, " configuration report\n {rule}")?;
    for (label, value) in [
        ("Current pid                \t\t", std::process::id().to_string()),
        ("Device name                \t\t", format!("{device:?}")),
        ("IB port                    \t\t", number.to_string()),
        ("Mad Retries                \t\t", (limits.retries.unwrap_or(0) + 1).to_string()),
        (
            "Number of outstanding WR   \t\t",
            limits.apply(Default::default()).gmp_window.to_string(),
        ),
        (
            "Mad timeout (msec)\t     \t\t",
            limits.timeout.unwrap_or_default().as_millis().to_string(),
        ),
        ("Prints add target command  \t\t", given("-c")),
        ("Executes add target command\t\t", given("-e")),
        ("Print also connected targets \t\t", given("-a")),
        ("Report current targets and stop \t", given("-o")),
        ("Reads rules from \t\t\t", files::shown(Path::new(args.value("-f").unwrap_or(RULES)))),
    ] {
        writeln!(out, " {label}: {value}")?;
    }
    writeln!(out, " {} initiator_ext", if args.has("-n") { "Print" } else { "Do not print" })?;
    match daemon.rescan {
        Some(period) => {
            writeln!(out, " Performs full target rescan every {} seconds", period.as_secs())
        }
        None => writeln!(out, " No full target rescan"),
    }?;
    match daemon.recheck {
        Some(delay) => writeln!(
            out,
            " Retries to connect to existing target after {} seconds",
            delay.as_secs()
        ),
        None => writeln!(out, " Do not retry to connect to existing targets"),
    }?;
    Ok(writeln!(out, " {rule}")?)
}
