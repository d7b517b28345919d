//! `fec-uncorrectable`: error correction gave up on blocks, and the packets in them were lost.

use ibscope_fabric::PortId;
use ibscope_wire::Counter;

use crate::context::{Cable, Context};
use crate::finding::Draft;
use crate::{Code, Severity, words};

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let (mut drafts, mut after_link_downs) = (Vec::new(), Vec::new());
    for &cable in &context.cables {
        let old = cable
            .ends()
            .filter_map(|end| {
                Some((context.snapshot[end].fec.as_ref()?.uncorrectable_blocks()?, end))
            })
            .max();
        let has_gone_down = cable.ends().any(|end| {
            context.reading(end, Counter::LinkDowned).is_some_and(|downs| downs.value > 0)
        });
        match (
            rising(context, cable),
            old.filter(|&(blocks, _)| blocks >= context.thresholds.old_uncorrectable_blocks),
        ) {
            (Some(draft), _) => drafts.push(draft),
            (None, Some((_, end))) if has_gone_down => after_link_downs.push(context.name(end)),
            (None, Some((blocks, end))) => drafts.push(unexplained(context, cable, end, blocks)),
            (None, None) => {}
        }
    }
    if !after_link_downs.is_empty() {
        let message = format!(
            "old uncorrectable blocks on {} that have also gone down, which breaks blocks by itself",
            words::count(after_link_downs.len(), "link")
        );
        let draft =
            Draft::new(Code::FecUncorrectable, Severity::Notice, message).ports(after_link_downs);
        drafts.push(draft.action("Run ibscope fec under load to see whether any still rise."));
    }
    drafts
}

fn rising(context: &Context<'_>, cable: Cable<'_>) -> Option<Draft> {
    let rises =
        cable.ends().filter_map(|end| Some((context.baseline.uncorrectable_blocks(end)?, end)));
    let ((blocks, elapsed), end) = rises
        .max()
        .filter(|((blocks, _), _)| *blocks >= context.thresholds.rising_uncorrectable_blocks)?;
    let message = format!(
        "error correction gave up on {} in {}, and their packets were lost",
        words::count(blocks, "block"),
        words::span(elapsed)
    );
    let draft = context.on_cable(cable.from(end), Code::FecUncorrectable, Severity::Error, message);
    let evidence = context
        .baseline
        .quality(end)
        .ok()
        .and_then(|quality| words::quality(&context.name(end), &quality));
    Some(draft.evidence(evidence).action("Reseat the cable at both ends and clean the optics. If blocks are still lost, replace it.").weight(blocks as f64))
}

fn unexplained(context: &Context<'_>, cable: Cable<'_>, end: PortId, blocks: u64) -> Draft {
    let message = format!(
        "error correction has given up on {} in the past, with the link up",
        words::count(blocks, "block")
    );
    let draft = context
        .on_cable(cable.from(end), Code::FecUncorrectable, Severity::Warning, message)
        .history();
    draft
        .action(format!(
            "Watch it under load: ibscope fec {} --interval 60s.",
            context.name(end).target()
        ))
        .weight(blocks as f64)
}
