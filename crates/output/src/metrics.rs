//! Prometheus's text format. Samples are written directly, without a registry, to save memory.

mod collector;
pub mod fabric;
pub mod findings;
pub mod host;

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

pub use collector::Collector;
use ibscope_fabric::printable;
use ibscope_wire::Counter;

/// The media type of the format.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const STATE_HELP: &str = "The logical state: 1 down, 2 init, 3 armed, 4 active.";
const PHYSICAL_STATE_HELP: &str =
    "The physical state: 1 sleep, 2 polling, 3 disabled, 4 training, 5 up, 6 recovering, 7 test.";

fn counter_help(counter: Counter) -> String {
    format!("The {}.", counter.meaning().replace("four-byte words", "bytes"))
}

/// The labels of a series, already formatted and escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(String);

impl Labels {
    /// One label.
    pub fn of(name: &str, value: impl Display) -> Self {
        Self::default().and(name, value)
    }

    /// These labels and one more.
    #[must_use]
    pub fn and(&self, name: &str, value: impl Display) -> Self {
        let value = printable(&value.to_string()).replace('\\', r"\\").replace('"', "\\\"");
        let mut all = self.0.clone();
        let opening = if all.pop().is_some() { ',' } else { '{' };
        _ = write!(all, "{opening}{name}=\"{value}\"}}");
        Self(all)
    }
}

impl Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Writes one metric, unless it has no sample. It is a counter if its name ends in `_total`.
/// `L` prints as [`Labels`] do.
pub fn family<L: Display, V: Display>(
    out: &mut dyn Write,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (L, V)>,
) -> io::Result<()> {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let mut line = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    for (labels, value) in samples {
        line.push_str(name);
        _ = writeln!(line, "{labels} {value}");
        out.write_all(line.as_bytes())?;
        line.clear();
    }
    Ok(())
}

/// Writes a metric that has no labels, if it has a value.
pub fn single(
    out: &mut dyn Write,
    name: &str,
    help: &str,
    value: Option<impl Display>,
) -> io::Result<()> {
    family(out, name, help, value.map(|value| (Labels::default(), value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_within_its_quotes() {
        let mut out = Vec::new();
        family(&mut out, "a_total", "Help.", [(Labels::of("b", "\"} 1\n\\\x1b").and("c", 2), 0)])
            .unwrap();
        single(&mut out, "absent", "Help.", None::<u8>).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "# HELP a_total Help.\n# TYPE a_total counter\n".to_owned()
                + r#"a_total{b="\"} 1\\n\\\\u{1b}",c="2"} 0"#
                + "\n"
        );
    }
}
