//! One cause is one finding: the symptoms of a cable become the evidence of the worst of them.

use std::collections::HashMap;

use crate::Finding;
use crate::finding::Draft;

pub(crate) fn merge(mut drafts: Vec<Draft>) -> Vec<Finding> {
    drafts.sort_by(|a, b| {
        let rank = |draft: &Draft| (draft.finding.severity, draft.is_history, draft.finding.code);
        rank(a)
            .cmp(&rank(b))
            .then(b.weight.total_cmp(&a.weight))
            .then_with(|| a.finding.ports.cmp(&b.finding.ports))
    });
    let mut findings: Vec<Finding> = Vec::new();
    let mut leads = HashMap::new();
    for Draft { finding, cables, .. } in drafts {
        let lead = cables
            .first()
            .and_then(|first| leads.get(first))
            .filter(|&lead| cables.iter().all(|cable| leads.get(cable) == Some(lead)));
        match lead {
            Some(&lead) => absorb(&mut findings[lead], finding),
            None => {
                cables
                    .into_iter()
                    .for_each(|cable| _ = leads.entry(cable).or_insert(findings.len()));
                findings.push(finding);
            }
        }
    }
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings
}

/// The same for a host's own ports, each of which is one cable.
pub(crate) fn by_port(drafts: Vec<Draft>) -> Vec<Finding> {
    let mut symptoms: Vec<_> = drafts.into_iter().map(|draft| draft.finding).collect();
    symptoms.sort_by_key(|finding| (finding.severity, finding.code));
    let mut findings: Vec<Finding> = Vec::new();
    for symptom in symptoms {
        match findings.iter_mut().find(|lead| lead.ports == symptom.ports) {
            Some(lead) => absorb(lead, symptom),
            None => findings.push(symptom),
        }
    }
    findings
}

fn absorb(lead: &mut Finding, symptom: Finding) {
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
