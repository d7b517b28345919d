//! `fec-mismatch`: the two ends of a link report different FEC modes.

use crate::context::Context;
use crate::finding::Draft;
use crate::{Code, Severity};

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let drafts = context.cables.iter().filter_map(|&cable| {
        let link = cable.link?;
        let ([Some(a), Some(b)], [a_name, b_name]) = (link.ports().map(|port| port.fec_mode()), link.ends().map(|end| context.name(end))) else { return None };
        let draft = (a != b).then(|| context.on_cable(cable, Code::FecMismatch, Severity::Warning, "the ends report different FEC modes"))?;
        let action = "Check again, in case the link was retraining. Then compare the modes that each end enables (ibscope query pie), and their firmware.";
        Some(draft.evidence([format!("{a_name} runs {a}, {b_name} runs {b}")]).action(action))
    });
    drafts.collect()
}
