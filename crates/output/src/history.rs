//! The events of the history, and the trend of a link.

use std::io::{self, Write};
use std::time::SystemTime;

use ibscope_fabric::{PortName, count};
use ibscope_history::{Day, Event, Forgotten, Timeline, Trend};

use crate::json::{self, JsonStyle};
use crate::table;
use crate::text::or;

/// The trend has a row for each of at most this many days, the latest ones.
const DAYS_SHOWN: usize = 30;
/// The length of the longest bar.
const BAR: f64 = 20.0;
/// The powers of ten of the bit error rates that have the shortest and the longest bar.
const BER_EXPONENTS: (f64, f64) = (-13.0, -4.0);

fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// Writes a line for each event, and then a table with bars for each trend.
pub fn text(mut out: impl Write, timeline: &Timeline) -> io::Result<()> {
    if timeline.events.is_empty() {
        writeln!(out, "The history has no such event.")?;
    } else {
        table::aligned(&mut out, |out| {
            writeln!(out, "AFTER (UTC)\tSEEN AT\tKIND\tWHAT")?;
            timeline.events.iter().try_for_each(|event| event_line(out, event))
        })?;
    }
    timeline.trends.iter().try_for_each(|trend| trend_table(&mut out, trend))
}

fn event_line(out: &mut dyn Write, event: &Event) -> io::Result<()> {
    let plain = |at| time(at).replace('T', " ").replace('Z', "");
    let place = if event.ports.is_empty() { String::new() } else { event.place() + ": " };
    let after = or(event.after.map(plain), "-");
    writeln!(out, "{after}\t{}\t{}\t{place}{}", plain(event.time), event.kind, event.message)
}

fn trend_table(out: &mut dyn Write, trend: &Trend) -> io::Result<()> {
    let days = &trend.days[trend.days.len().saturating_sub(DAYS_SHOWN)..];
    let bar = |share: f64| "#".repeat((share * BAR).ceil().clamp(1.0, BAR) as usize);
    let most_errors = days.iter().map(|day| day.errors).max().unwrap_or(0);
    let errors_bar = |day: &Day| match day.errors {
        0 => String::new(),
        errors => bar(errors as f64 / most_errors as f64),
    };
    // Bit error rates differ by orders of magnitude, so their bars are logarithmic.
    let exponent = |day: &Day| day.raw_ber.filter(|&ber| ber > 0.0).map(f64::log10);
    let ber_bar = |day| {
        exponent(day).map(|it| bar((it - BER_EXPONENTS.0) / (BER_EXPONENTS.1 - BER_EXPONENTS.0)))
    };

    writeln!(out, "\nReceived by {}, by day:", trend.port)?;
    let mut rows = Vec::new();
    table::aligned(&mut rows, |out| {
        writeln!(out, "DAY\tLINK-DOWNS\tERRORS\t\tRAW BER\t")?;
        days.iter().try_for_each(|day| {
            let ber =
                day.raw_ber.map(|ber| if ber > 0.0 { format!("{ber:.1e}") } else { "0".into() });
            let Day { date, link_downs, errors, .. } = day;
            let (ber, ber_bar) = (or(ber, "-"), or(ber_bar(day), ""));
            writeln!(out, "{date}\t{link_downs}\t{errors}\t{}\t{ber}\t{ber_bar}", errors_bar(day))
        })
    })?;
    String::from_utf8_lossy(&rows).lines().try_for_each(|row| writeln!(out, "{}", row.trim_end()))
}

/// Writes the events and the trends as JSON.
pub fn json(out: impl Write, style: JsonStyle, timeline: &Timeline) -> io::Result<()> {
    json::write(out, style, timeline)
}

/// Writes a row for each event.
pub fn csv(out: impl Write, timeline: &Timeline) -> io::Result<()> {
    let header = table::link_header(&["time", "after", "kind"], &["count", "message"]);
    let row = |event: &Event| {
        let start = [time(event.time), or(event.after.map(time), ""), event.kind.to_string()];
        let ends = [0, 1].into_iter().flat_map(|index| table::port_cells(event.ports.get(index)));
        start.into_iter().chain(ends).chain([or(event.count, ""), event.message.clone()]).collect()
    };
    table::csv(out, header, timeline.events.iter().map(row))
}

/// Says what `forget` did.
pub fn forgotten(mut out: impl Write, forgotten: &Forgotten) -> io::Result<()> {
    let Forgotten { retired, set_aside, .. } = forgotten;
    let (links, heading) = if retired.is_empty() {
        let links = count(set_aside.len(), "link");
        (
            set_aside,
            format!("No link is lost there. Later checks ignore the old counts of {links}:"),
        )
    } else {
        (retired, format!("Retired {}:", count(retired.len(), "lost link")))
    };
    writeln!(out, "{heading}")?;
    links.iter().try_for_each(|ends| {
        let names: Vec<_> = ends.iter().map(PortName::to_string).collect();
        writeln!(out, "  {}", names.join(" <-> "))
    })
}
