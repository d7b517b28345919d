//! What `decode` finds, written as it is found.

mod json;
mod queues;
mod repeats;
mod text;

use std::io;
use std::path::Path;

use anyhow::Result;
use ibscope_capture::Decoded;
use ibscope_mlx5::log::{Dump, Entry, Reason};
use ibscope_mlx5::{QpType, Ring, Wqe, srp_login_rejection};
use ibscope_wire::cm::RejectReason;

use super::mads::Detail;
use crate::options::DumpFormat;

#[derive(Clone, Copy)]
pub(crate) struct Manner {
    pub(crate) format: DumpFormat,
    pub(crate) detail: Detail,
    pub(crate) qp_type: Option<QpType>,
}

/// Takes each input's findings in turn.
pub(crate) trait Report {
    fn begin(&mut self, path: &Path, name: &str, is_one_of_many: bool) -> io::Result<()>;
    fn entry(&mut self, entry: &Entry) -> io::Result<()>;
    fn mad(&mut self, found: &Decoded) -> io::Result<()>;
    fn ring(&mut self, ring: Ring<'_>, index: u16, most: usize) -> io::Result<()>;
    /// More may be long in coming, so the reader should see all that there is.
    fn pause(&mut self) -> io::Result<()>;
    fn end_log(&mut self, was_read: bool) -> io::Result<()>;
    fn end_capture(&mut self, frames: u64) -> io::Result<()>;
}

/// Why the reading ended early.
pub(crate) enum Stop {
    Input(anyhow::Error),
    Output(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// Shows what `read` reports. The output is well-formed even if an input is not.
pub(crate) fn show(
    manner: Manner,
    read: impl FnOnce(&mut dyn Report) -> Result<(), Stop>,
) -> Result<()> {
    let mut outcome = Ok(());
    let run = |report: &mut dyn Report| match read(report) {
        Err(Stop::Output(error)) => Err(error),
        Err(Stop::Input(error)) => {
            outcome = Err(error);
            Ok(())
        }
        Ok(()) => Ok(()),
    };
    match manner.format {
        DumpFormat::Text => super::styled(|out| run(&mut text::Text::new(out, manner))),
        DumpFormat::Json => super::plain(|out| {
            let mut json = json::Json::new(out, manner);
            run(&mut json).and_then(|()| json.finish())
        }),
    }?;
    outcome
}

/// A WQE, with the QP type that it is read as and all that is wrong with it.
struct Reading<'a> {
    wqe: Option<Wqe<'a>>,
    qp_type: QpType,
    is_assumed: bool,
    /// Each with its code.
    problems: Vec<(&'static str, String)>,
    /// Other types, as which it has no problem.
    fitting: Vec<QpType>,
}

impl<'a> Reading<'a> {
    fn new(wqe: Option<Wqe<'a>>, given: Option<QpType>, likely: QpType) -> Self {
        let qp_type = given.unwrap_or(likely);
        let problems: Vec<_> = wqe
            .iter()
            .flat_map(|wqe| wqe.problems(qp_type))
            .map(|problem| (problem.code(), problem.to_string()))
            .collect();
        let fits = |other: &QpType| wqe.is_some_and(|wqe| wqe.problems(*other).next().is_none());
        let others =
            QpType::ALL.iter().copied().filter(|_| given.is_none() && !problems.is_empty());
        Self {
            wqe,
            qp_type,
            is_assumed: given.is_none(),
            fitting: others.filter(fits).collect(),
            problems,
        }
    }

    fn of_dump(dump: &'a Dump, given: Option<QpType>) -> Self {
        let mut reading = Self::new(dump.wqe(), given, dump.likely_qp_type());
        reading.problems.retain(|(code, _)| *code != "cut-off" || dump.is_whole());
        reading.problems.splice(..0, problems_of(dump));
        reading
    }

    /// Each WQE from `index` on, with its block.
    fn of_ring(
        ring: Ring<'a>,
        index: u16,
        given: Option<QpType>,
    ) -> impl Iterator<Item = (usize, Self)> {
        ring.walk(index).enumerate().map(move |(number, wqe)| {
            let mut reading = Self::new(Some(wqe), given, QpType::Rc);
            let (block, own) =
                (ring.block_of(if number == 0 { index } else { wqe.index() }), wqe.index());
            let doubt = if ring.block_of(own) != block {
                Some(format!(
                    "its index {own:#x} does not belong in block {block}, so no WQE starts here"
                ))
            } else if number == 0 && own != index && usize::from(index) >= ring.blocks() {
                Some(format!(
                    "its index is {own:#x}, so the WQE of index {index:#x} is not in the ring"
                ))
            } else {
                None
            };
            reading.problems.splice(..0, doubt.map(|doubt| ("index", doubt)));
            (block, reading)
        })
    }
}

/// What is wrong with a dump as a dump.
fn problems_of(dump: &Dump) -> Vec<(&'static str, String)> {
    let present = dump.bytes.len();
    let cut = (!dump.is_whole()).then(|| match dump.size() {
        Some(size) => format!("the dump is cut off: the log has {present} of its {size} bytes"),
        None => format!("the dump is cut off: the log has {present} of its bytes"),
    });
    let warnings = dump.warnings.iter().map(|warning| ("log", warning.clone()));
    cut.map(|cut| ("cut-off", cut)).into_iter().chain(warnings).collect()
}

/// A refused login in words.
struct Refusal {
    layer: &'static str,
    code: u32,
    meaning: Option<String>,
    action: Option<&'static str>,
}

impl Refusal {
    fn new(reason: Reason) -> Self {
        match reason {
            Reason::Login(code) => {
                let words = srp_login_rejection(code);
                let meaning = words.map(|words| words.meaning.to_owned());
                Self { layer: "srp", code, meaning, action: words.map(|words| words.action) }
            }
            Reason::Connection(code) => {
                let reason = RejectReason::from_code(code);
                let meaning = RejectReason::KNOWN.contains(&reason).then(|| reason.to_string());
                Self { layer: "cm", code: code.into(), meaning, action: None }
            }
        }
    }
}
