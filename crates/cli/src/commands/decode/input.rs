//! Detects the format of an input, and decodes the input as it arrives.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use ibscope_capture::{self as capture, Decoder, Event};
use ibscope_fabric::file::{self, FileError};
use ibscope_mlx5::log::Scanner;
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use super::archive;
use super::chunks::{CHUNK_BYTES, Chunks};
use crate::stderr::warn;
use ibscope_core::files;
use ibscope_output::decoded::Writer;

/// Why decoding ended early.
pub(super) enum Failure {
    Input(anyhow::Error),
    Output(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// In a live log, a CQE waits one or two of these intervals for its WQE before it is shown.
const FLUSH_INTERVAL: Duration = Duration::from_millis(300);
const MAX_RAW_BYTES: u64 = 64 << 20;

pub(super) fn reject_terminal_input() -> anyhow::Result<()> {
    if io::stdin().is_terminal() {
        bail!(
            "name a file or pipe one in, as in `dmesg | ibscope decode`; to paste a log, run `ibscope decode -`"
        );
    }
    Ok(())
}

/// An input that cannot be read does not stop the others. The last failure is returned, and
/// earlier failures become warnings.
pub(super) fn read_each<T>(
    inputs: impl IntoIterator<Item = T>,
    mut read: impl FnMut(T) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut failure = None;
    for input in inputs {
        match read(input) {
            Err(Failure::Input(error)) => {
                failure.replace(error).inspect(|earlier| warn(format_args!("{earlier:#}")));
            }
            outcome => outcome?,
        }
    }
    failure.map_or(Ok(()), |error| Err(Failure::Input(error)))
}

pub(super) fn read(
    path: &Path,
    name: &str,
    is_one_of_many: bool,
    writer: &mut dyn Writer,
) -> Result<(), Failure> {
    let is_live = !if path == Path::new("-") { Path::new("/dev/stdin") } else { path }.is_file();
    let opened = files::stream(path).and_then(|mut input| {
        let is_zip = archive::is_zip(input.fill_buf()?);
        Ok((input, is_zip))
    });
    if let Ok((input, true)) = opened {
        return archive::read(path, name, input, writer);
    }
    writer.begin(path, name, is_one_of_many)?;
    let unreadable =
        |error| Failure::Input(anyhow!(FileError::new(error)).context(name.to_owned()));
    read_stream(opened.map_err(unreadable)?.0, name, is_live, writer)
}

pub(super) fn read_stream(
    mut input: Box<dyn BufRead + Send>,
    name: &str,
    is_live: bool,
    writer: &mut dyn Writer,
) -> Result<(), Failure> {
    let bad_input = |error: FileError| Failure::Input(anyhow!(error).context(name.to_owned()));
    let unreadable = |error: io::Error| bad_input(FileError::new(error));
    let start = input.fill_buf().map_err(unreadable)?;
    // A zip archive gets here only if it is inside another zip archive.
    if let Some(advice) = files::how_to_unpack(start) {
        return Err(bad_input(FileError::new(advice)));
    }
    if capture::is_capture(start) {
        let events = capture::Reader::new(input).map_err(bad_input)?;
        return mads(events, is_live, writer)?.map_err(bad_input);
    }
    let events = if capture::is_raw(start) {
        let mut bytes = Vec::new();
        input.take(MAX_RAW_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() as u64 > MAX_RAW_BYTES {
            return Err(bad_input(FileError::new(
                "it is larger than the limit of 64 MiB for raw MADs",
            )));
        }
        capture::parse_raw(&bytes)
    } else {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let chunks = Chunks::of(text);
        let start = read_start(&chunks, is_live);
        if !capture::is_hex(&String::from_utf8_lossy(&start)) {
            return log(&start, chunks, is_live, writer)?
                .with_context(|| name.to_owned())
                .map_err(Failure::Input);
        }
        hex(start, chunks)
    };
    mads(events.map_err(bad_input)?.into_iter().map(Ok), false, writer)?.map_err(bad_input)
}

/// The outer error comes from the output, and the inner error from the input. The MADs before an
/// input error are still shown.
fn mads(
    events: impl Iterator<Item = Result<Event, FileError>>,
    is_live: bool,
    writer: &mut dyn Writer,
) -> io::Result<Result<(), FileError>> {
    let mut decoder = Decoder::default();
    let mut outcome = Ok(());
    for event in events.map_while(|event| event.map_err(|error| outcome = Err(error)).ok()) {
        decoder.push(&event).iter().try_for_each(|found| writer.mad(found))?;
        if is_live {
            writer.pause()?;
        }
    }
    let frames = decoder.frames();
    decoder.finish().iter().try_for_each(|found| writer.mad(found))?;
    writer.end_capture(frames).map(|()| outcome)
}

/// Reads enough text to detect its format. It waits only briefly for a live log.
fn read_start(chunks: &Chunks, is_live: bool) -> Vec<u8> {
    let mut start = Vec::new();
    let began = Instant::now();
    let timeout =
        || if is_live { FLUSH_INTERVAL.saturating_sub(began.elapsed()) } else { Duration::MAX };
    while start.len() < CHUNK_BYTES && chunks.next(timeout(), |chunk| start.extend(chunk)).is_ok() {
    }
    start
}

fn hex(mut text: Vec<u8>, chunks: Chunks) -> Result<Vec<Event>, FileError> {
    while chunks.next(Duration::MAX, |chunk| text.extend(chunk)).is_ok() {
        file::check_size(text.len() as u64)?;
    }
    chunks.end().map_err(FileError::new)?;
    capture::parse_hex(&String::from_utf8_lossy(&text))
}

fn log(
    start: &[u8],
    chunks: Chunks,
    is_live: bool,
    writer: &mut dyn Writer,
) -> io::Result<io::Result<()>> {
    let mut scanner = Scanner::default();
    let show = |writer: &mut dyn Writer, entries: Vec<_>| {
        entries.iter().try_for_each(|entry| writer.entry(entry))
    };
    show(writer, scanner.push(start))?;
    // Ctrl-C is how a live log ends, and the output must still be completed. A second Ctrl-C kills.
    let is_interrupted = Arc::<AtomicBool>::default();
    if is_live {
        flag::register_conditional_default(SIGINT, is_interrupted.clone())?;
        flag::register(SIGINT, is_interrupted.clone())?;
    }
    let mut shown_at = Instant::now();
    let mut outcome = Ok(());
    while !is_interrupted.load(Ordering::Relaxed) {
        match chunks.next(FLUSH_INTERVAL, |chunk| scanner.push(chunk)) {
            Ok(entries) => show(writer, entries)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                outcome = chunks.end();
                break;
            }
        }
        if is_live && shown_at.elapsed() >= FLUSH_INTERVAL {
            shown_at = Instant::now();
            show(writer, scanner.flush())?;
            writer.pause()?;
        }
    }
    show(writer, scanner.finish())?;
    writer.end_log(outcome.is_ok()).map(|()| outcome)
}
