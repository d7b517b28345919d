//! The result of `diff`.

use anyhow::Result;
use ibscope_health::{Difference, DifferenceKind};
use serde::Serialize;

use super::style::{ERROR, GOOD, NOTICE, STRONG};
use super::{count, or};
use crate::session::Session;

/// Of each kind, this many differences are shown.
const SHOWN: usize = 25;

pub(crate) fn text([old, new]: [&Session; 2], differences: &[Difference], all: bool) -> Result<()> {
    super::styled(|out| {
        for (age, session) in [("Old", old), ("New", new)] {
            let taken = session.snapshot.taken.map(humantime::format_rfc3339_seconds);
            let taken = or(taken.map(|taken| format!(", read at {taken}")), "");
            writeln!(
                out,
                "{age}: {} {}{taken}",
                super::summary(session.snapshot.summary()),
                session.source
            )?;
        }
        for group in differences.chunk_by(|a, b| a.kind == b.kind) {
            let style = match group[0].kind {
                DifferenceKind::NodeRemoved
                | DifferenceKind::LinkRemoved
                | DifferenceKind::ErrorsRose => ERROR,
                DifferenceKind::NodeAdded | DifferenceKind::LinkAdded => GOOD,
                _ => NOTICE,
            };
            writeln!(out)?;
            let (shown, rest) =
                group.split_at(if all { group.len() } else { group.len().min(SHOWN) });
            for Difference { kind, message, .. } in shown {
                writeln!(out, "{style}{kind:<15}{style:#}  {message}")?;
            }
            if let Some(Difference { kind, .. }) = rest.first() {
                writeln!(
                    out,
                    "{style}{kind:<15}{style:#}  and {} more; --all shows them",
                    rest.len()
                )?;
            }
        }
        match differences.len() {
            0 => writeln!(out, "\n{GOOD}No difference was found.{GOOD:#}"),
            number => writeln!(out, "\n{STRONG}{}{STRONG:#}", count(number, "difference")),
        }
    })
}

pub(crate) fn json([old, new]: [&Session; 2], differences: &[Difference]) -> Result<()> {
    #[derive(Serialize)]
    struct Side {
        taken: Option<String>,
        summary: ibscope_fabric::Summary,
    }
    #[derive(Serialize)]
    struct Body<'a> {
        old: Side,
        new: Side,
        differences: &'a [Difference],
    }
    let [old, new] = [old, new].map(|Session { snapshot, .. }| Side {
        taken: snapshot.taken.map(|at| humantime::format_rfc3339_millis(at).to_string()),
        summary: snapshot.summary(),
    });
    super::json(Body { old, new, differences })
}

pub(crate) fn csv(differences: &[Difference]) -> Result<()> {
    let header = super::links::header(&["kind"], &["old", "new", "message"]);
    let row = |Difference { kind, ports, message, old, new, .. }: &Difference| {
        use DifferenceKind::*;
        let is_link = matches!(
            kind,
            NodeMoved | LinkRemoved | LinkAdded | LinkMoved | RateChanged | ErrorsRose
        );
        let ends = [ports.first(), ports.get(1).filter(|_| is_link)]
            .into_iter()
            .flat_map(super::links::cells);
        let rest = [or(old.as_ref(), ""), or(new.as_ref(), ""), message.clone()];
        std::iter::once(kind.to_string()).chain(ends).chain(rest).collect()
    };
    super::csv(header, differences.iter().map(row))
}
