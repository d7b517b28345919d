//! One cause is one finding: the symptoms of a cable become the evidence of the worst of them.

use std::collections::HashMap;

use crate::draft::Draft;
use crate::finding::{Finding, Severity};

pub(crate) fn merge(mut drafts: Vec<Draft>) -> Vec<Finding> {
    drafts.sort_by(|a, b| {
        let rank = |draft: &Draft| (draft.finding.severity, draft.is_history, draft.finding.code);
        rank(a)
            .cmp(&rank(b))
            .then(b.weight.total_cmp(&a.weight))
            .then_with(|| a.finding.ports.cmp(&b.finding.ports))
    });
    let mut findings: Vec<Finding> = Vec::new();
    // For each component, the index of the worst finding about it.
    let mut worst = HashMap::new();
    for Draft { finding, components, .. } in drafts {
        let lead = (components.first())
            .and_then(|first| worst.get(first))
            .filter(|&lead| components.iter().all(|other| worst.get(other) == Some(lead)));
        if let Some(&lead) = lead {
            absorb(&mut findings[lead], finding);
            continue;
        }
        for component in components {
            worst.entry(component).or_insert(findings.len());
        }
        findings.push(finding);
    }
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings
}

fn absorb(lead: &mut Finding, symptom: Finding) {
    // A fault that nothing explains must still raise an alert.
    if symptom.severity != Severity::Notice && symptom.possible_cause.is_none() {
        lead.possible_cause = None;
    }
    lead.evidence.push(format!("also {}: {}", symptom.code, symptom.message));
    for line in symptom.evidence {
        if !lead.evidence.contains(&line) {
            lead.evidence.push(line);
        }
    }
    if symptom.code != lead.code && !lead.related.contains(&symptom.code) {
        lead.related.push(symptom.code);
    }
}
