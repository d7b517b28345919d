//! Choosing adapters by their names.

use std::str::FromStr;

use glob::{MatchOptions, Pattern};
use ibscope_fabric::{Node, printable};

const MAX_LENGTH: usize = 4096;

/// Patterns for the names of adapters, with commas between them: `mlx5_[0-3],mlx5_10,HCA-*`.
#[derive(Clone, Debug)]
pub struct AdapterNames(Vec<Pattern>);

impl FromStr for AdapterNames {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err("the list may be at most 4,096 characters long".into());
        }
        let mut in_brackets = false;
        let patterns = text.split(|c: char| {
            in_brackets = (in_brackets || c == '[') && c != ']';
            !in_brackets && (c == ',' || c.is_whitespace())
        });
        let patterns = patterns.filter(|pattern| !pattern.is_empty()).map(parse);
        let patterns: Vec<_> = patterns.collect::<Result<_, _>>()?;
        if patterns.is_empty() { Err("the list is empty".into()) } else { Ok(Self(patterns)) }
    }
}

fn parse(pattern: &str) -> Result<Pattern, String> {
    let shown = printable(pattern);
    // As a glob, `[10-11]` would match adapters 0 and 1.
    let brackets = pattern.split('[').skip(1).filter_map(|rest| rest.split(']').next());
    let mut ranges = brackets.flat_map(|it| it.split(',')).filter_map(|it| it.split_once('-'));
    if ranges.any(|(_, last)| last.len() > 1 && last.parse::<u32>().is_ok()) {
        return Err(format!(
            "{shown}: brackets stand for one character; for example, adapters 0 to 11 are mlx5_[0-9],mlx5_1[01]"
        ));
    }
    Pattern::new(pattern).map_err(|why| format!("{shown}: {}", why.msg))
}

fn is_match(pattern: &Pattern, name: &str) -> bool {
    pattern.matches_with(name, MatchOptions { case_sensitive: false, ..MatchOptions::new() })
}

impl AdapterNames {
    /// Whether the description of `adapter` has one of these names after the host's name.
    pub fn matches(&self, adapter: &Node) -> bool {
        adapter.adapter_name().is_some_and(|name| self.0.iter().any(|it| is_match(it, name)))
    }

    /// The patterns that match none of `names`.
    pub fn unmatched<'a>(&'a self, names: &[&str]) -> Vec<&'a str> {
        let is_unmatched = |pattern: &&Pattern| !names.iter().any(|name| is_match(pattern, name));
        self.0.iter().filter(is_unmatched).map(Pattern::as_str).collect()
    }
}
