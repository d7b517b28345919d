//! `--trace` and `--replay`. A process has one of each, which all its connections share.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Context, Result, bail};
use ibscope_capture::{Channel, Decoder, Reader, Replay, Tracer, Writer};
use ibscope_fabric::{Transport, printable, some_of};
use signal_hook::consts::SIGUSR1;
use signal_hook::iterator::Signals;

use crate::files;
use crate::options::AccessOptions;
use crate::outcome::{Unreachable, tell, warn};
use crate::render::mads::{Detail, Listing};

static TRACER: Mutex<Option<Tracer>> = Mutex::new(None);
static IS_SILENT: AtomicBool = AtomicBool::new(false);
/// The trace's connections that have not been replayed yet.
static REPLAYS: Mutex<Option<Vec<Replay>>> = Mutex::new(None);

/// Lets SIGUSR1 start a listing on standard error even with no `--trace`, which alone brings the
/// switch to other commands. A long-running command calls this before it connects.
pub(crate) fn toggle_on_sigusr1(options: &AccessOptions) -> Result<()> {
    tracer(options, true).map(drop)
}

/// For a command that draws on the terminal: SIGUSR1 is obeyed without a word.
pub(crate) fn toggle_silently() {
    IS_SILENT.store(true, Ordering::Relaxed);
}

fn obey(mut signals: Signals, tracer: &Tracer) {
    for _ in signals.forever() {
        tracer.switch(!tracer.is_on());
        if !IS_SILENT.load(Ordering::Relaxed) {
            tell(if tracer.is_on() { "Tracing is on." } else { "Tracing is off." });
        }
    }
}

/// `transport`, traced if the options or a signal ask for that.
pub(super) fn wrap(
    options: &AccessOptions,
    transport: impl Transport + 'static,
    channel: &Channel,
) -> Result<Box<dyn Transport>> {
    Ok(match tracer(options, false)? {
        Some(tracer) => Box::new(tracer.wrap(transport, channel.clone())),
        None => Box::new(transport),
    })
}

fn tracer(options: &AccessOptions, is_needed: bool) -> Result<Option<Tracer>> {
    let mut shared = TRACER.lock().unwrap_or_else(PoisonError::into_inner);
    if shared.is_none() && (is_needed || options.trace.is_some()) {
        let signals = Signals::new([SIGUSR1]).context("cannot handle SIGUSR1")?;
        let tracer = match options.trace.as_deref().filter(|_| !options.traces_to_stderr()) {
            Some(path) => to_file(path, options.replay.as_deref())
                .with_context(|| format!("cannot write {}", files::shown(path)))?,
            None => to_stderr(),
        };
        tracer.switch(options.trace.is_some() && !options.trace_paused);
        *shared = Some(tracer.clone());
        thread::spawn(move || obey(signals, &tracer));
    }
    Ok(shared.clone())
}

/// Written in place rather than renamed at the end: the run that matters may be one that is killed.
fn to_file(path: &Path, replayed: Option<&Path>) -> Result<Tracer> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if identity(path).is_some_and(|file| replayed.and_then(identity) == Some(file)) {
        bail!("it is the trace being replayed");
    }
    let (mut writer, name) = (Writer::new(File::create(path)?)?, files::shown(path));
    Ok(Tracer::new(move |event| {
        writer.write(event).inspect_err(|error| {
            warn(format_args!("cannot write {name}, so the trace ends here: {error}"));
        })
    }))
}

fn to_stderr() -> Tracer {
    let (mut decoder, mut listing) = (Decoder::default(), Listing::new(Detail::NonZero));
    Tracer::new(move |event| {
        let mut text = Vec::new();
        decoder.push(event).iter().try_for_each(|found| listing.write(&mut text, found))?;
        io::stderr().write_all(&text)
    })
}

/// The next connection in the trace at `path` that fits `--device` and `--port`.
pub(super) fn replay(options: &AccessOptions, path: &Path) -> Result<Replay> {
    with_fitting(options, path, |replays, fitting| replays.remove(fitting[0]))
}

/// The device and port of each connection that fits. A simulated one has neither.
pub(crate) fn ports(options: &AccessOptions, path: &Path) -> Result<Vec<Option<(String, u8)>>> {
    with_fitting(options, path, |replays, fitting| {
        let mut ports: Vec<_> = fitting.iter().map(|&index| port_of(&replays[index])).collect();
        ports.sort();
        ports.dedup();
        ports
    })
}

fn port_of(replay: &Replay) -> Option<(String, u8)> {
    let (device, port) = replay.channel().name.split_once(" port ")?;
    Some((device.to_owned(), port.parse().ok()?))
}

/// Gives `take` the connections that are left, and the places of those that fit: at least one.
fn with_fitting<T>(
    options: &AccessOptions,
    path: &Path,
    take: impl FnOnce(&mut Vec<Replay>, &[usize]) -> T,
) -> Result<T> {
    let mut shared = REPLAYS.lock().unwrap_or_else(PoisonError::into_inner);
    let replays = match &mut *shared {
        Some(replays) => replays,
        none => none.insert(read(path).with_context(|| files::shown(path))?),
    };
    let fits = |&index: &usize| {
        let (device, port) = port_of(&replays[index]).unzip();
        (options.device.is_none() || options.device == device)
            && (options.port.is_none() || options.port == port)
    };
    let fitting: Vec<_> = (0..replays.len()).filter(fits).collect();
    if !fitting.is_empty() {
        return Ok(take(replays, &fitting));
    }
    let names: Vec<_> =
        replays.iter().map(|replay| printable(&replay.channel().name).into_owned()).collect();
    bail!(Unreachable(match names.is_empty() {
        true => format!("all of {} has been replayed", files::shown(path)),
        false => format!("{} has no such port, only {}", files::shown(path), some_of(&names, 5)),
    }))
}

fn read(path: &Path) -> Result<Vec<Replay>> {
    let mut damage = None;
    let events = Reader::new(files::stream(path)?)?;
    let replays =
        Replay::all(events.map_while(|event| event.map_err(|why| damage = Some(why)).ok()));
    match (replays, damage) {
        (Err(_), Some(why)) => Err(why.into()),
        (replays, damage) => {
            damage.inspect(|why| warn(format_args!("{}: {why}", files::shown(path))));
            Ok(replays?)
        }
    }
}
