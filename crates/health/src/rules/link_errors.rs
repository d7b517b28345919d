//! `link-errors`: a cable damages bits.

use std::cmp::Reverse;

use ibscope_fabric::{Change, ChangeKind, PortId};
use ibscope_wire::Counter;

use crate::context::{Cable, Context};
use crate::draft::Draft;
use crate::error_rate::{Errors, physical_counters as physical};
use crate::{Code, PossibleCause, Severity, words};

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    context
        .cables_counting(physical())
        .filter_map(|cable| rising(context, cable).or_else(|| old(context, cable)))
        .collect()
}

fn lifetime(context: &Context<'_>, end: PortId) -> Errors {
    let amounts =
        physical().filter_map(|counter| Some((counter, context.reading(end, counter)?.value)));
    Errors { span: context.baseline.counter_age(end), ..Errors::sum(amounts) }
}

/// The new errors of `end` over each known span, with a description of each.
fn increases(context: &Context<'_>, end: PortId) -> Vec<(Errors, String)> {
    let mut spans = Vec::new();
    let latest = context.snapshot[end].counters.current();
    for earlier in context.baseline.earlier_samples(end) {
        let changes: Vec<(Counter, Change)> = physical()
            .filter_map(|counter| Some((counter, latest?.since(earlier, counter)?)))
            .filter(|(_, change)| change.amount > 0)
            .collect();
        let span = changes.iter().map(|(_, change)| change.elapsed).max();
        let errors = Errors::sum(changes.iter().map(|(counter, change)| (*counter, change.amount)));
        let words: Vec<_> =
            changes.iter().map(|&(counter, change)| words::change(counter, change)).collect();
        spans.push((Errors { span, ..errors }, words.join(", ")));
    }
    // The registers count the same symbol errors in 64 bits, so they take over from a full counter.
    if context.has_symbol_errors(end) {
        spans.extend(context.baseline.lost_bits(end).map(|(count, span)| {
            (Errors::new(count, Some(span)), format!("symbol errors +{count} in the PHY registers"))
        }));
    }
    spans.retain(|(errors, _)| errors.count > 0);
    if context.thresholds.rising_physical_errors.is_none() && context.is_remembered(end) {
        spans.retain(|(errors, _)| !errors.are_stray(lifetime(context, end), context.thresholds));
    }
    spans
}

fn rising(context: &Context<'_>, cable: Cable<'_>) -> Option<Draft> {
    let thresholds = context.thresholds;
    let worst_span = |end| {
        let judged = increases(context, end).into_iter().filter_map(|(errors, description)| {
            let severity = errors.severity_if_rising(
                lifetime(context, end),
                thresholds.rising_physical_errors,
                thresholds,
            )?;
            Some((severity, errors, end, description))
        });
        judged.min_by_key(|(severity, ..)| *severity)
    };
    let mut ends: Vec<_> = cable.ends().filter_map(worst_span).collect();
    ends.sort_by_key(|(severity, errors, ..)| (*severity, Reverse(errors.count)));
    let &(severity, errors, end, _) = ends.first()?;
    let message =
        format!("physical errors are rising: {} in {}", errors.count, words::span(errors.span?));
    let evidence = ends
        .iter()
        .map(|(_, _, end, description)| format!("{}: {description}", context.name(*end)));
    let action = format!(
        "Reseat the cable at both ends and clean the connectors. If the errors continue, replace the cable. The errors arrive at {}.",
        context.name(end)
    );
    let draft = context.on_cable(cable.from(end), Code::LinkErrors, severity, message);
    let most = |end| increases(context, end).iter().map(|(errors, _)| errors.count).max();
    let is_single = thresholds.rising_physical_errors.is_none()
        && cable.ends().filter_map(most).max() == Some(1);
    let draft = draft.possible_cause_if(is_single, PossibleCause::SingleError);
    Some(draft.evidence(evidence).action(action).weight(errors.count as f64))
}

fn old(context: &Context<'_>, cable: Cable<'_>) -> Option<Draft> {
    let thresholds = context.thresholds;
    let judged = cable.ends().filter_map(|end| {
        let errors = lifetime(context, end);
        Some((errors.severity_if_old(thresholds.old_physical_errors, thresholds)?, errors, end))
    });
    let (severity, errors, end) =
        judged.min_by_key(|(severity, errors, _)| (*severity, Reverse(errors.count)))?;
    let is_full = physical()
        .any(|counter| context.reading(end, counter).is_some_and(|reading| reading.saturated));
    let counter_span = (context.baseline.recent_change(end, Counter::SymbolError))
        .filter(|change| !is_full && change.kind != ChangeKind::Saturated)
        .map(|change| change.elapsed);
    let watched = counter_span.or_else(|| Some(context.baseline.lost_bits(end).max()?.1));
    let has_risen = physical().any(|counter| {
        context.baseline.recent_change(end, counter).is_some_and(|change| change.amount > 0)
    });

    let mut message = words::count(errors.count, "physical error");
    if is_full {
        message = format!("at least {message}");
    }
    message += &words::age(errors.span);
    match watched {
        Some(span) => {
            let amount = if has_risen { "few" } else { "none" };
            message += &format!(", {amount} in the last {}", words::span(span));
        }
        None if is_full => message += "; a counter is full, so new errors cannot be seen",
        None => {}
    }
    let target = context.name(end).target();
    let watch = format!("ibscope check {target} --interval 60s");
    let reset = context.reset_commands(cable.from(end));
    let action = if severity == Severity::Notice {
        "No action is needed. A working link has a few errors.".to_owned()
    } else if is_full {
        format!(
            "Clear the counters ({reset}), then watch the link under load ({watch}). If errors return, replace the cable."
        )
    } else {
        format!(
            "Watch the link under load: {watch}. If the errors rise, reseat or replace the cable. Otherwise clear the counters: {reset}."
        )
    };
    let evidence = cable.from(end).ends().filter_map(|end| {
        let readings =
            physical().filter_map(|counter| Some((counter, context.reading(end, counter)?)));
        let counts: Vec<_> = readings
            .filter(|(_, reading)| reading.value > 0)
            .map(|(counter, reading)| words::reading(counter, reading))
            .collect();
        (!counts.is_empty()).then(|| format!("{}: {}", context.name(end), counts.join(", ")))
    });
    let draft = context.on_cable(cable.from(end), Code::LinkErrors, severity, message);
    Some(draft.history().evidence(evidence).action(action).weight(errors.count as f64))
}
