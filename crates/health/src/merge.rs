//! One cause is one finding: the symptoms of a cable become the evidence of the worst of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::Finding;
use crate::finding::Draft;

pub(crate) fn merge(mut drafts: Vec<Draft>) -> Vec<Finding> {
    drafts.sort_by(|a, b| {
        let rank = |draft: &Draft| (draft.finding.severity, draft.finding.code);
        rank(a)
            .cmp(&rank(b))
            .then(b.weight.total_cmp(&a.weight))
            .then_with(|| a.finding.ports.cmp(&b.finding.ports))
    });
    let mut findings: Vec<Finding> = Vec::new();
    let mut leads = HashMap::new();
    for Draft { finding, cable, .. } in drafts {
        match cable.map(|cable| leads.entry(cable)) {
            Some(Entry::Occupied(lead)) => {
                let lead: &mut Finding = &mut findings[*lead.get()];
                lead.evidence.push(format!("also {}: {}", finding.code, finding.message));
                lead.evidence.extend(finding.evidence);
                if finding.code != lead.code && !lead.related.contains(&finding.code) {
                    lead.related.push(finding.code);
                }
            }
            first => {
                if let Some(entry) = first {
                    entry.or_insert(findings.len());
                }
                findings.push(finding);
            }
        }
    }
    findings
}
