//! A tool's command line, read as `getopt_long` reads it.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgAction, Command};

use super::Exit;
use ibscope_core::Observer;

use super::stderr::{StderrObserver, print_to_stderr};
use crate::Tool;

/// The flags that most tools have.
const COMMON_FLAGS: &[(&str, &str)] = &[
    ("-z --config FILE", "Take defaults from this file, after /etc/infiniband-diags/ibdiag.conf"),
    ("-C --Ca NAME", "The local device"),
    ("-P --Port N", "The local port"),
    ("-D --Direct", "The address is a directed route, as in 0,1,5"),
    ("-L --Lid", "The address is a LID (the default)"),
    ("-G --Guid", "The address is a port GUID"),
    ("-t --timeout MS", "How long to wait for each reply [default: 1000]"),
    ("-s --sm_port LID", "The LID of the subnet administrator"),
    ("-K --show_keys", "Print keys instead of hiding them"),
    ("-y --m_key KEY", "The fabric's M_Key. If KEY is not a number, the tool asks for the key"),
    (
        "-Y --pkey-idx N",
        "The local P_Key table entry to send with [default: the entry that holds 0xffff]",
    ),
    ("-e --errors", "No effect: errors are always printed"),
    ("-v --verbose", "Print more detail"),
    ("-d --debug", "Print on standard error how many MADs were sent, lost and repeated"),
    ("-h --help", "Print this help"),
    ("-V --version", "Print the version"),
];

const OPERANDS: &str = "operands";

/// One flag of a command line.
pub(crate) struct Flag {
    spec: &'static str,
    /// Empty if the flag takes no value.
    pub(crate) value: String,
}

impl Flag {
    /// Whether this flag can be written as `spelling`, which includes the dashes.
    pub(crate) fn is(&self, spelling: &str) -> bool {
        self.spec.split(' ').any(|word| word == spelling)
    }

    /// The flag's first spelling: its letter, if it has one.
    pub(crate) fn name(&self) -> &'static str {
        self.spec.split(' ').next().unwrap_or_default()
    }

    pub(crate) fn is_common(&self) -> bool {
        COMMON_FLAGS.iter().any(|(spec, _)| *spec == self.spec)
    }

    pub(crate) fn number<T: TryFrom<u64>>(&self) -> Result<T> {
        number(&self.value).context(self.name())
    }
}

/// A parsed command line.
pub(crate) struct Args {
    tool: &'static Tool,
    /// In the order given, since a later flag often overrides an earlier one.
    pub(crate) flags: Vec<Flag>,
    pub(crate) operands: Vec<String>,
}

impl Args {
    /// Parses the command line. After printing the help, the version or an error, it returns the
    /// exit status as `Err`.
    pub(crate) fn parse(
        tool: &'static Tool,
        words: impl IntoIterator<Item = OsString>,
    ) -> Result<Self, u8> {
        let mut command = command(tool);
        let matches = command.try_get_matches_from_mut(words).map_err(|error| {
            print_to_stderr(format_args!(
                "{}: {}",
                tool.name,
                error.render().to_string().trim_end()
            ));
            tool.statuses.usage
        })?;
        let values = |id| matches.get_many::<String>(id).into_iter().flatten().cloned();
        let mut flags = Vec::new();
        for (spec, _) in flags_of(tool) {
            let positions = matches.indices_of(spec).into_iter().flatten();
            flags.extend(positions.zip(values(spec).map(|value| Flag { spec, value })));
        }
        flags.sort_by_key(|(position, _)| *position);
        let flags = flags.into_iter().map(|(_, flag)| flag).collect();
        let args = Self { tool, flags, operands: values(OPERANDS).collect() };
        match args.flags.iter().find(|flag| flag.is("--help") || flag.is("--version")) {
            Some(flag) if flag.is("--help") => {
                print_to_stderr(command.render_help().to_string().trim_end());
                Err(tool.statuses.help)
            }
            Some(_) => {
                print_to_stderr(format_args!(
                    "{} of ibscope {}, a replacement for the tool of rdma-core 65",
                    tool.name,
                    env!("CARGO_PKG_VERSION")
                ));
                Err(0)
            }
            None => Ok(args),
        }
    }

    /// The last flag on the command line that has one of `spellings`.
    pub(crate) fn last_of(&self, spellings: &[&str]) -> Option<&Flag> {
        self.flags.iter().rfind(|flag| spellings.iter().any(|spelling| flag.is(spelling)))
    }

    pub(crate) fn has(&self, spelling: &str) -> bool {
        self.value(spelling).is_some()
    }

    pub(crate) fn value(&self, spelling: &str) -> Option<&str> {
        self.last_of(&[spelling]).map(|flag| flag.value.as_str())
    }

    pub(crate) fn number<T: TryFrom<u64>>(&self, spelling: &str) -> Result<Option<T>> {
        self.last_of(&[spelling]).map(Flag::number).transpose()
    }

    /// The keys of `known` that the flag lists. Without the flag, the first `default_count` keys.
    pub(crate) fn keys(
        &self,
        spelling: &str,
        known: &[&'static str],
        default_count: usize,
    ) -> Result<Vec<&'static str>> {
        let Some(list) = self.value(spelling) else { return Ok(known[..default_count].to_vec()) };
        let find = |key: &str| {
            let found = known.iter().find(|known| known.eq_ignore_ascii_case(key));
            found
                .copied()
                .ok_or_else(|| self.usage_error(format_args!("{spelling} has no key {key:?}")))
        };
        list.split(',').filter(|key| !key.is_empty()).map(find).collect()
    }

    pub(crate) fn operand(&self, index: usize) -> Option<&str> {
        self.operands.get(index).map(String::as_str)
    }

    /// An operand that must be given. `what` names it in the error.
    pub(crate) fn required_operand(&self, index: usize, what: &str) -> Result<&str> {
        self.operand(index).ok_or_else(|| self.usage_error(format_args!("{what} is missing")))
    }

    /// An optional operand as a number. `what` names it in the error.
    pub(crate) fn numeric_operand<T: TryFrom<u64>>(
        &self,
        index: usize,
        what: &'static str,
    ) -> Result<Option<T>> {
        self.operand(index).map(|text| number(text).context(what)).transpose()
    }

    /// An error that has the exit status of bad usage.
    pub(crate) fn usage_error(&self, message: impl Display) -> anyhow::Error {
        Exit::with(self.tool.statuses.usage, format_args!("{message:#}; see {} -h", self.tool.name))
    }

    /// An observer that prints warnings under the tool's name.
    pub(crate) fn observer(&self, prints_mad_counts: bool) -> Arc<dyn Observer> {
        Arc::new(StderrObserver { tool: self.tool.name, prints_mad_counts })
    }

    pub(crate) fn warn(&self, message: impl Display) {
        print_to_stderr(format_args!("{}: warning: {message:#}", self.tool.name));
    }
}

fn flags_of(tool: &Tool) -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    let common = COMMON_FLAGS.iter().filter(|(spec, _)| tool.common.contains(&spec[1..2]));
    tool.flags.iter().chain(common)
}

fn command(tool: &'static Tool) -> Command {
    let flag = |&(spec, help): &(&'static str, &'static str)| {
        let bare = Arg::new(spec)
            .help(help)
            .action(ArgAction::Append)
            .num_args(0)
            .default_missing_value("");
        spec.split(' ').fold(bare, |arg, word| {
            match (word.strip_prefix("--"), word.strip_prefix('-')) {
                (Some(long), _) => arg.long(long),
                (_, Some(short)) => arg.short(short.chars().next()),
                _ => arg.num_args(1).value_name(word).allow_hyphen_values(true),
            }
        })
    };
    Command::new(tool.name)
        .about(tool.about)
        .override_usage(format!("{} [OPTIONS] {}", tool.name, tool.operands))
        .after_help(tool.examples)
        .no_binary_name(true)
        .disable_help_flag(true)
        .infer_long_args(true)
        .max_term_width(100)
        .args(flags_of(tool).map(flag))
        .arg(Arg::new(OPERANDS).action(ArgAction::Append).hide(true))
}

/// A number as C writes it: decimal, hexadecimal after `0x`, or octal after `0`.
pub(crate) fn number<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let digits = text.trim();
    let parsed = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    let Ok(number) = parsed else { bail!("{text:?} is not a number") };
    T::try_from(number).ok().with_context(|| format!("{digits} is too large"))
}

/// Parses the key in `text`. If `text` is not a number, asks the user to type the key. Errors never
/// contain the key.
pub(crate) fn key_or_prompt(name: &str, text: &str) -> Result<u64> {
    if let Ok(key) = number(text) {
        return Ok(key);
    }
    let terminal = console::Term::stderr();
    let mut typed = String::new();
    terminal.write_str(&format!("{name}: "))?;
    if terminal.is_term() {
        typed = terminal.read_secure_line()?;
    } else {
        io::stdin().read_line(&mut typed)?;
    }
    number(&typed).ok().with_context(|| format!("the {name} is not a number"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TOOLS;

    #[test]
    fn every_tools_flags_are_consistent() {
        TOOLS.iter().for_each(|tool| command(tool).debug_assert());
    }

    #[test]
    fn flags_may_be_joined_shortened_repeated_and_late() {
        let tool = crate::find("perfquery".as_ref()).unwrap();
        let args =
            Args::parse(tool, "-xt5 12 --time=7 -Gx -- -1".split(' ').map(Into::into)).unwrap();
        let flags: Vec<_> =
            args.flags.iter().map(|flag| format!("{}{}", flag.name(), flag.value)).collect();
        assert_eq!(
            (flags.join(" "), args.operands.join(" ")),
            ("-x -t5 -t7 -G -x".into(), "12 -1".into())
        );
    }

    #[test]
    fn numbers_are_those_of_c() {
        assert_eq!(
            ["10", "0x10", "010", "0"].map(|text| number::<u8>(text).unwrap()),
            [10, 16, 8, 0]
        );
        assert!(["", "08", "1x", "256", "-1"].iter().all(|text| number::<u8>(text).is_err()));
    }
}
