//! The MADs of a capture or trace, one after another.

use std::io::{self, Write};
use std::time::Duration;

use ibscope_capture::{Decoded, Decoder, Mad, Part, Unanswered};
use ibscope_core::trace::Tracer;
use ibscope_fabric::printable;
use ibscope_mlx5::srp_login_rejection;
use ibscope_wire::cm::{ConnectReject, ConnectRequest, RejectReason};
use ibscope_wire::mad::{Class, Method, Status};
use ibscope_wire::sa::{Notice, SaHeader, SaStatus};
use ibscope_wire::{Field, Form, Layout, Record};

use ibscope_fabric::count;

const SRP_LOGIN_REJ: u8 = 0xc2;
const WIDTH: usize = 100;
const INDENT: &str = "       ";

/// How much of each attribute is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// No fields.
    Nothing,
    /// The fields that are not zero.
    NonZero,
    /// Every field.
    All,
}

/// A tracer that writes each MAD to `out` as text.
pub fn tracer(mut out: impl Write + Send + 'static) -> Tracer {
    let (mut decoder, mut listing) = (Decoder::default(), Listing::new(Detail::NonZero));
    Tracer::new(move |event| {
        let mut text = Vec::new();
        decoder.push(event).iter().try_for_each(|found| listing.write(&mut text, found))?;
        out.write_all(&text)
    })
}

/// Lists MADs as text, with times counted from the first.
#[derive(Debug)]
pub(super) struct Listing {
    detail: Detail,
    start: Option<Duration>,
}

impl Listing {
    pub(super) fn new(detail: Detail) -> Self {
        Self { detail, start: None }
    }

    pub(super) fn write(&mut self, out: &mut dyn Write, found: &Decoded) -> io::Result<()> {
        match found {
            Decoded::Mad(mad) => self.mad(out, mad),
            Decoded::Unanswered(Unanswered { request, waited, timed_out, .. }) => {
                let what = if *timed_out { "time-out: no reply" } else { "no reply by the end" };
                let to = request.to.as_ref().map(|to| format!(" from {to}")).unwrap_or_default();
                let after = waited
                    .map(|span| format!(", after {}", format_duration(span)))
                    .unwrap_or_default();
                writeln!(out, "{INDENT}{what}{to} to #{}, {}{after}", request.frame, title(request))
            }
            Decoded::Unfinished(frame) => {
                writeln!(
                    out,
                    "{INDENT}cut off: the RMPP message that starts in #{frame} lacks segments"
                )
            }
            _ => Ok(()),
        }
    }

    fn mad(&mut self, out: &mut dyn Write, mad: &Mad) -> io::Result<()> {
        write!(out, "{:<6} ", format!("#{}", mad.frame))?;
        if let Some(time) = mad.time {
            let start = *self.start.get_or_insert(time);
            let sign = if time < start { "-" } else { "" };
            write!(out, "{sign}{:.6}  ", time.abs_diff(start).as_secs_f64())?;
        }
        if let Some((from, to)) = mad.from.as_ref().zip(mad.to.as_ref()) {
            write!(out, "{from} > {to}  ")?;
        }
        write!(out, "{}", title(mad))?;
        remarks(mad).iter().try_for_each(|remark| write!(out, ", {remark}"))?;
        writeln!(out)?;
        if self.detail == Detail::Nothing {
            return Ok(());
        }
        let records = mad.records();
        for &(layout, bytes) in &records {
            let shown = fields(layout, bytes).filter(|field| self.shows(mad, field, bytes));
            let words = shown
                .map(|field| match field.form {
                    Form::Text => format!("{}=\"{}\"", field.label(), field.value(bytes)),
                    _ => format!("{}={}", field.label(), field.value(bytes)),
                })
                .chain(
                    details(layout, bytes)
                        .into_iter()
                        .map(|(name, value)| format!("{name}={value}")),
                );
            let heading = (records.len() > 1).then(|| format!("{}:", layout.name));
            wrapped(out, INDENT, heading.into_iter().chain(words))?;
        }
        let data = mad.data();
        let used = data.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        match mad.attribute() {
            None => wrapped(out, INDENT, data.chunks(4).take(used.div_ceil(4)).map(hex::encode)),
            Some(_) => Ok(()),
        }
    }

    fn shows(&self, mad: &Mad, field: &Field, bytes: &[u8]) -> bool {
        let is_query = mad.header.class() == Class::Administration
            && matches!(mad.header.method(), Method::Get | Method::GetTable);
        let is_zero = match field.width {
            ..=64 => field.get(bytes) == 0,
            _ => bytes[field.offset / 8..][..field.width / 8].iter().all(|&byte| byte == 0),
        };
        self.detail == Detail::All
            || !is_zero
            || is_query && SaHeader::COMPONENT_MASK.get(&mad.bytes) & field.component != 0
    }
}

/// The fields that `bytes` holds in full.
pub(super) fn fields(layout: &Layout, bytes: &[u8]) -> impl Iterator<Item = Field> + use<> {
    let bits = bytes.len() * 8;
    layout.elements().into_iter().filter(move |field| field.offset + field.width <= bits)
}

/// Fields that a record has only in some cases, and that are therefore not in its layout.
pub(super) fn details(layout: &Layout, bytes: &[u8]) -> Vec<(&'static str, String)> {
    let mut details = Vec::new();
    if layout.name == Notice::LAYOUT.name {
        // In an SMP, the Notice ends before the issuer's GID.
        let mut notice = Notice::default();
        notice.as_bytes_mut()[..bytes.len()].copy_from_slice(bytes);
        details.extend(notice.gid().map(|gid| ("GID", gid.to_string())));
        if let Some((lid, mask)) = notice.capabilities() {
            details.extend([("LID", lid.to_string()), ("CapMask", format!("{:#010x}", mask.0))]);
        }
        details.extend(bytes.get(10..64).map(|raw| {
            let used = raw.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            ("DataDetails", hex::encode(&raw[..used]))
        }));
    } else if layout.name == ConnectRequest::LAYOUT.name {
        let request = ConnectRequest::decode(bytes).ok();
        if let Some(ip) = request.and_then(|request| request.ip_header()) {
            details.extend(ip.source().map(|source| ("Source", source.to_string())));
            details.extend(ip.destination().map(|address| ("Destination", address.to_string())));
        }
    } else if let Some(reject) =
        ConnectReject::decode(bytes).ok().filter(|_| layout.name == ConnectReject::LAYOUT.name)
        && reject.reason() == RejectReason::Consumer
        && let [SRP_LOGIN_REJ, _, _, _, a, b, c, d, ..] = reject.private_data()[..]
        && let Some(words) = srp_login_rejection(u32::from_be_bytes([a, b, c, d]))
    {
        details.push(("SrpLogin", format!("0x{} ({})", hex::encode([a, b, c, d]), words.meaning)));
    }
    details
}

/// As in `Perf GetResp(PortCounters)`.
fn title(mad: &Mad) -> String {
    let (class, method) = (mad.header.class(), mad.header.method());
    let class = match class {
        Class::Unknown(code) => format!("class {code:#04x}"),
        known => known.to_string(),
    };
    let method = match method {
        Method::Unknown(code) => format!("method {code:#04x}"),
        known => known.to_string(),
    };
    let id = || format!("{:#06x}", mad.header.attribute_id());
    format!("{class} {method}({})", mad.attribute().map_or_else(id, str::to_owned))
}

pub(super) fn status(mad: &Mad) -> String {
    let status = mad.header.verdict();
    let own = SaStatus::of(status).filter(|_| mad.header.class() == Class::Administration);
    own.map_or_else(|| status.to_string(), |words| format!("{status}: {words}"))
}

fn remarks(mad: &Mad) -> Vec<String> {
    let (header, mask) = (&mad.header, SaHeader::COMPONENT_MASK.get(&mad.bytes));
    let is_message = matches!(mad.part, Part::Whole | Part::Joined(_));
    let is_table = is_message && header.method() == Method::GetTableResponse;
    let part = match mad.part {
        Part::Segment(number) => Some(format!("RMPP segment {number}")),
        Part::Joined(segments) => {
            Some(format!("whole in {}", count(segments as usize, "RMPP segment")))
        }
        Part::Acknowledgement(number) => Some(format!("RMPP acknowledgement of segment {number}")),
        Part::Abort(status) => Some(format!("RMPP transfer aborted with status {status}")),
        _ => None,
    };
    let answer = mad.answers.map(|frame| match mad.latency {
        Some(latency) => format!("answers #{frame} in {}", format_duration(latency)),
        None => format!("answers #{frame}"),
    });
    let is_stray = is_message && header.method().is_response() && mad.time.is_some();
    [
        (header.modifier() != 0).then(|| format!("modifier {:#x}", header.modifier())),
        (header.class() == Class::Administration && is_message && mask != 0)
            .then(|| format!("components {mask:#x}")),
        (header.verdict() != Status::OK).then(|| status(mad)),
        part,
        is_table.then(|| count(mad.records().len(), "record")),
        answer.or(is_stray.then(|| "no request is waiting for this reply".into())),
        mad.is_cut_off().then(|| format!("cut off after {}", count(mad.bytes.len(), "byte"))),
        mad.is_withheld().then(|| "data left out, because it may hold keys".into()),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub(super) fn format_duration(span: Duration) -> String {
    match span.as_micros() {
        micros @ ..1000 => format!("{micros} us"),
        ..1_000_000 => format!("{:.1} ms", span.as_secs_f64() * 1e3),
        _ => format!("{:.2} s", span.as_secs_f64()),
    }
}

/// Writes `lead`, then `words`. Further lines are indented by the width of `lead`.
pub(super) fn wrapped(
    out: &mut dyn Write,
    lead: &str,
    words: impl IntoIterator<Item = String>,
) -> io::Result<()> {
    let mut line = lead.to_owned();
    for word in words {
        if line.len() > lead.len() && line.len() + word.len() > WIDTH {
            writeln!(out, "{}", line.trim_end())?;
            line = " ".repeat(lead.len());
        }
        line.extend([&*printable(&word), "  "]);
    }
    if line.trim().is_empty() { Ok(()) } else { writeln!(out, "{}", line.trim_end()) }
}
