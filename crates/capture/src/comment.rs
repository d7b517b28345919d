//! What a trace keeps in pcapng comments, as `key=value` words. This is a stored format.

use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use ibscope_fabric::Limits;
use ibscope_wire::Lid;
use ibscope_wire::mad::Class;

use crate::event::{Channel, Note, Tracing};
use crate::{hex, rmpp};

const VERSION: u32 = 1;

fn value<T: FromStr>(comment: &str, key: &str) -> Option<T> {
    comment.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
}

pub(crate) fn of_channel(channel: &Channel) -> String {
    let Limits { smp_window, gmp_window, per_agent, timeout, retries, max_rate, .. } =
        channel.limits;
    let mut comment = format!(
        "ibscope-trace={VERSION} opened-ns={} timeout-ns={} retries={retries} \
         smp-window={smp_window} gmp-window={gmp_window} per-agent={per_agent}",
        channel.opened.as_nanos(),
        timeout.as_nanos(),
    );
    comment.extend(max_rate.map(|rate| format!(" max-rate={rate}")));
    comment.extend(channel.manager.map(|(lid, sl)| format!(" sm-lid={} sm-sl={sl}", lid.0)));
    comment.extend(channel.attachment.as_ref().map(|word| format!(" attachment={word}")));
    comment
}

/// `None` for an interface that is not a trace's, or whose version is a later one.
pub(crate) fn channel(name: &str, comment: &str) -> Option<Channel> {
    value(comment, "ibscope-trace").filter(|&version: &u32| version == VERSION)?;
    let count = |key| value::<u16>(comment, key).map(usize::from);
    let mut limits = Limits::default();
    // The bounds are the command line's, so that a damaged file cannot make a replay endless.
    limits.timeout =
        Duration::from_nanos(value(comment, "timeout-ns")?).min(Duration::from_secs(60));
    limits.retries = value::<u32>(comment, "retries")?.min(100);
    (limits.smp_window, limits.gmp_window) = (count("smp-window")?, count("gmp-window")?);
    (limits.per_agent, limits.max_rate) =
        (count("per-agent")?, value::<NonZeroU32>(comment, "max-rate"));
    Some(Channel {
        manager: value(comment, "sm-lid").map(Lid).zip(value(comment, "sm-sl")),
        attachment: value(comment, "attachment"),
        opened: Duration::from_nanos(value(comment, "opened-ns")?),
        ..Channel::new(name, limits)
    })
}

/// Most packets need none.
pub(crate) fn of_packet(traced: &Tracing) -> Option<String> {
    let digits = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let words = [
        (traced.pkey_index != 0).then(|| format!("pkey-index={}", traced.pkey_index)),
        traced.length.map(|length| format!("length={length}")),
        traced.rmpp.as_ref().map(digits).map(|digits: String| format!("rmpp={digits}")),
    ];
    words.into_iter().flatten().reduce(|all, word| format!("{all} {word}"))
}

pub(crate) fn packet(comment: &str) -> Tracing {
    let header = value(comment, "rmpp").and_then(|digits: String| hex::bytes(&digits));
    Tracing {
        pkey_index: value(comment, "pkey-index").unwrap_or(0),
        length: value(comment, "length"),
        rmpp: header.filter(|header| header.len() == rmpp::HEADER.len()),
        ..Tracing::default()
    }
}

pub(crate) fn of_note(note: &Note) -> String {
    match note {
        Note::Quiet => "quiet".into(),
        Note::Idle => "idle".into(),
        Note::TimedOut(transaction) => format!("timed-out={transaction}"),
        Note::Refused(ErrorKind::Unsupported) => "refused=unsupported".into(),
        Note::Refused(_) => "refused=invalid".into(),
        Note::Deaf(class) => format!("deaf={}", class.code()),
        Note::Failed(why) => format!("failed={why}"),
    }
}

pub(crate) fn note(comment: &str) -> Option<Note> {
    Some(match comment.split_once('=').unwrap_or((comment, "")) {
        ("quiet", _) => Note::Quiet,
        ("idle", _) => Note::Idle,
        ("timed-out", transaction) => Note::TimedOut(transaction.parse().ok()?),
        ("refused", "unsupported") => Note::Refused(ErrorKind::Unsupported),
        ("refused", _) => Note::Refused(ErrorKind::InvalidInput),
        ("deaf", class) => Note::Deaf(Class::from_code(class.parse().ok()?)),
        ("failed", why) => Note::Failed(why.to_owned()),
        _ => return None,
    })
}
