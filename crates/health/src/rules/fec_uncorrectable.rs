//! `fec-uncorrectable`: FEC could not correct some blocks, so the packets in them were lost.

use std::cmp::Reverse;

use ibscope_fabric::{Port, PortId};
use ibscope_wire::Counter;
use ibscope_wire::smp::FecMode;
use ibscope_wire::vendor::PhyMode;

use crate::context::{Cable, Context};
use crate::draft::{About, Draft};
use crate::error_rate::Errors;
use crate::{Code, PossibleCause, Severity, words};

/// What one end of a cable lost: blocks by the standard counters, or bits by the registers.
struct Loss {
    end: PortId,
    unit: &'static str,
    lifetime: Errors,
    /// What was lost in each span between two readings.
    new: Vec<Errors>,
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    let mut after_link_downs = Vec::new();
    for &cable in &context.cables {
        let losses: Vec<_> = cable
            .ends()
            .flat_map(|end| [lost_blocks(context, end), lost_bits(context, end)])
            .flatten()
            .collect();
        if let Some(draft) = rising(context, cable, &losses) {
            drafts.push(draft);
        } else if let Some(draft) = old(context, cable, &losses) {
            let has_gone_down = cable.ends().any(|end| {
                context.reading(end, Counter::LinkDowned).is_some_and(|downs| downs.value > 0)
            });
            if has_gone_down {
                after_link_downs.extend(draft.finding.ports.into_iter().take(1));
            } else {
                drafts.push(draft);
            }
        }
    }
    if !after_link_downs.is_empty() {
        let message = format!(
            "FEC has left old errors uncorrected on {} that also went down; a link that goes down causes such errors",
            words::count(after_link_downs.len(), "link")
        );
        let draft =
            Draft::new(About::whole_subnet(), Code::FecUncorrectable, Severity::Notice, message);
        let action = "To see whether the errors rise under load, run ibscope check --interval 60s.";
        drafts.push(draft.ports(after_link_downs).action(action));
    }
    drafts
}

fn lost_blocks(context: &Context<'_>, end: PortId) -> Option<Loss> {
    let count =
        context.snapshot[end].fec.current()?.uncorrectable_blocks().filter(|&count| count > 0)?;
    Some(Loss {
        end,
        unit: "block",
        lifetime: Errors::new(count, context.baseline.counter_age(end)),
        new: context
            .baseline
            .uncorrectable_blocks(end)
            .map(|(count, span)| Errors::new(count, Some(span)))
            .collect(),
    })
}

/// If the port counters show symbol errors too, `link-errors` reports them.
fn lost_bits(context: &Context<'_>, end: PortId) -> Option<Loss> {
    let port = &context.snapshot[end];
    if port.phy_counters.current()?.statistics().symbol_errors() == 0
        || !has_fec(port)
        || context.has_symbol_errors(end)
    {
        return None;
    }
    let lifetime = context.baseline.lifetime_phy_quality(end)?;
    Some(Loss {
        end,
        unit: "bit",
        lifetime: Errors::new(lifetime.symbol.events, Some(lifetime.elapsed)),
        new: context
            .baseline
            .lost_bits(end)
            .map(|(count, span)| Errors::new(count, Some(span)))
            .collect(),
    })
}

/// Without FEC no bit is corrected, and `high-ber` judges how many bad bits are acceptable.
fn has_fec(port: &Port) -> bool {
    port.phy_mode().map_or(port.fec_mode() != Some(FecMode::None), |mode| mode != PhyMode::None)
}

fn rising(context: &Context<'_>, cable: Cable<'_>, losses: &[Loss]) -> Option<Draft> {
    let thresholds = context.thresholds;
    let spans = losses.iter().flat_map(|loss| loss.new.iter().map(move |&new| (loss, new)));
    let is_stray = |&(loss, new): &(&Loss, Errors)| {
        thresholds.rising_uncorrectable_blocks.is_none()
            && context.is_remembered(loss.end)
            && new.are_stray(loss.lifetime, thresholds)
    };
    let judged = spans.filter(|span| !is_stray(span)).filter_map(|(loss, new)| {
        Some((
            new.severity_if_rising(
                loss.lifetime,
                thresholds.rising_uncorrectable_blocks,
                thresholds,
            )?,
            new,
            loss,
        ))
    });
    let (severity, new, loss) = judged
        .min_by_key(|(severity, new, loss)| (*severity, loss.unit == "bit", Reverse(new.count)))?;
    let message = format!(
        "FEC could not correct {} in {}, so packets were lost",
        words::count(new.count, loss.unit),
        words::span(new.span?)
    );
    let action = "Reseat the cable at both ends and clean the connectors. If the errors continue, replace the cable.";
    let is_single = thresholds.rising_uncorrectable_blocks.is_none()
        && losses.iter().flat_map(|loss| &loss.new).all(|new| new.count <= 1);
    let draft = draft(context, cable, loss, severity, message);
    let draft = draft.possible_cause_if(is_single, PossibleCause::SingleError);
    Some(draft.action(action).weight(new.count as f64))
}

fn old(context: &Context<'_>, cable: Cable<'_>, losses: &[Loss]) -> Option<Draft> {
    let thresholds = context.thresholds;
    let judged = losses.iter().filter_map(|loss| {
        Some((
            loss.lifetime.severity_if_old(thresholds.old_uncorrectable_blocks, thresholds)?,
            loss,
        ))
    });
    let (severity, loss) = judged.min_by_key(|(severity, loss)| {
        (*severity, loss.unit == "bit", Reverse(loss.lifetime.count))
    })?;
    let Errors { count, span, .. } = loss.lifetime;
    let message =
        format!("FEC could not correct {}{}", words::count(count, loss.unit), words::age(span));
    let action = if severity == Severity::Notice {
        "No action is needed. A working link has a few errors.".to_owned()
    } else {
        let target = context.name(loss.end).target();
        format!(
            "Watch the link under load: ibscope fec {target} --interval 60s. If the errors rise, reseat or replace the cable. Otherwise silence this finding, or clear the PHY counters with mlxlink --pc."
        )
    };
    Some(
        draft(context, cable, loss, severity, message)
            .history()
            .action(action)
            .weight(count as f64),
    )
}

fn draft(
    context: &Context<'_>,
    cable: Cable<'_>,
    loss: &Loss,
    severity: Severity,
    message: String,
) -> Draft {
    let quality = context.baseline.quality(loss.end).ok();
    let evidence = quality.and_then(|quality| words::quality(&context.name(loss.end), &quality));
    context
        .on_cable(cable.from(loss.end), Code::FecUncorrectable, severity, message)
        .evidence(evidence)
}
