//! `ibscope decode`.

mod archive;
mod chunks;
mod input;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ibscope_mlx5::{QpType, Ring};

use self::input::Failure;
use crate::options::{DumpFormat, FormatOptions};
use crate::outcome::Outcome;
use crate::stdout;
use ibscope_core::files;
use ibscope_output::decoded::{Json, Options, Text, Writer};
use ibscope_output::mads::Detail;

/// Explain the RDMA errors in a log, or the MADs in a capture
#[derive(Args)]
#[command(after_help = "\
A FILE is a log, a pcap or pcapng capture, or MADs as hexadecimal or raw bytes. It may be compressed with gzip, or be a zip archive of such files.

Examples:
  dmesg | ibscope decode                       firmware errors, CQEs, WQEs and SRP rejections
  dmesg -w | ibscope decode                    the same, as they happen
  ibscope decode slurm-4711.out                the errors of NCCL, UCX, Open MPI or libfabric
  ibscope decode job.err --qp-type ud --json
  ibscope decode --ring sq.bin --index 0x45c8  a saved send queue, from the WQE that a CQE names
  ibscope decode sniffer.pcap --brief          a line for each MAD, with latencies and time-outs")]
pub(super) struct Decode {
    /// What to read [default: standard input]
    #[arg(value_name = "FILE", conflicts_with = "ring")]
    files: Vec<PathBuf>,

    /// The QP type of the WQEs [default: raw for the network driver's dumps, otherwise rc]
    #[arg(long, value_name = "TYPE", ignore_case = true, value_parser = qp_types())]
    qp_type: Option<QpType>,

    /// Decode this binary copy of a send queue, instead of a log
    #[arg(long, value_name = "FILE", requires = "index")]
    ring: Option<PathBuf>,

    /// The WQE to start at: its index, as a CQE gives it, or its block number
    #[arg(long, value_name = "N", requires = "ring", value_parser = index)]
    index: Option<u16>,

    /// Show at most this many WQEs [default: up to the last WQE that was posted]
    #[arg(long, value_name = "N", requires = "ring", value_parser = clap::value_parser!(u32).range(1..))]
    count: Option<u32>,

    /// List each repeated error separately, and show fields that are zero
    #[arg(long)]
    all: bool,

    /// In text, leave out the fields of MADs and the segments of WQEs
    #[arg(long, conflicts_with = "all")]
    brief: bool,

    #[command(flatten)]
    format: FormatOptions<DumpFormat>,
}

fn qp_types() -> impl TypedValueParser<Value = QpType> {
    PossibleValuesParser::new(QpType::ALL.iter().map(|kind| kind.name())).try_map(|name| {
        let found = QpType::ALL.iter().find(|kind| kind.name().eq_ignore_ascii_case(&name));
        found.copied().ok_or("it is not a QP type")
    })
}

fn index(text: &str) -> Result<u16, &'static str> {
    let text = text.to_ascii_lowercase();
    let number =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u32::from_str_radix(hex, 16));
    // The drivers count in 32 bits, and the WQE keeps the lower half.
    number.map(|number| number as u16).map_err(|_| "write it as 17864 or 0x45c8")
}

impl Decode {
    pub(super) fn run(mut self) -> Result<Outcome> {
        let detail = if self.all {
            Detail::All
        } else if self.brief {
            Detail::Nothing
        } else {
            Detail::NonZero
        };
        let format = self.format.get();
        let options = Options { detail, qp_type: self.qp_type };
        if let Some((path, index)) = self.ring.as_deref().zip(self.index) {
            let bytes = read_ring(path).with_context(|| files::shown(path))?;
            let ring = Ring::new(&bytes).with_context(|| files::shown(path))?;
            let max_wqes = self.count.map_or(usize::MAX, |count| count as usize);
            print(format, options, |writer| Ok(writer.ring(ring, index, max_wqes)?))?;
            return Ok(Outcome::Fine);
        }
        if self.files.is_empty() {
            input::reject_terminal_input()?;
            self.files.push("-".into());
        }
        let read = |writer: &mut dyn Writer, path: &PathBuf| {
            let name =
                if path == Path::new("-") { "standard input".into() } else { files::shown(path) };
            input::read(path, &name, self.files.len() > 1, writer)
        };
        print(format, options, |writer| input::read_each(&self.files, |path| read(writer, path)))?;
        Ok(Outcome::Fine)
    }
}

/// Prints the records that `read` writes. The output is well-formed even if an input is not.
fn print(
    format: DumpFormat,
    options: Options,
    read: impl FnOnce(&mut dyn Writer) -> Result<(), Failure>,
) -> Result<()> {
    let mut input_error = None;
    let run = |writer: &mut dyn Writer| match read(writer) {
        Err(Failure::Output(error)) => Err(error),
        Err(Failure::Input(error)) => {
            input_error = Some(error);
            Ok(())
        }
        Ok(()) => Ok(()),
    };
    match format {
        DumpFormat::Text => stdout::print_coloured(|out| run(&mut Text::new(out, options))),
        DumpFormat::Json => stdout::print(|out| {
            let mut json = Json::new(out, options);
            run(&mut json).and_then(|()| json.finish())
        }),
    }?;
    input_error.map_or(Ok(()), Err)
}

fn read_ring(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // The file is not checked for compression, because a queue may start with any two bytes.
    files::open(path)?.take(Ring::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() <= Ring::MAX_BYTES, "it is larger than any send queue, 4 MiB");
    Ok(bytes)
}
