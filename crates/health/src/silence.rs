//! Silencing a known fault until a date.

use std::time::{Duration, SystemTime};

use ibscope_fabric::{Node, Snapshot, Target, printable};
use ibscope_wire::Guid;
use serde::{Deserialize, Serialize};

use crate::finding::Draft;
use crate::{Check, Code, Finding, LocalCheck};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    code: Option<Code>,
    at: Option<Target>,
    until: LastDay,
    reason: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Rule")]
pub(crate) struct Silence(Rule);

impl TryFrom<Rule> for Silence {
    type Error = &'static str;

    fn try_from(rule: Rule) -> Result<Self, Self::Error> {
        let is_specific = rule.code.is_some() || rule.at.is_some();
        is_specific.then_some(Self(rule)).ok_or("a silence needs `code`, `at` or both")
    }
}

impl Rule {
    fn subject(&self) -> String {
        let words =
            [self.code.map(|code| code.to_string()), self.at.as_ref().map(Target::to_string)];
        words.into_iter().flatten().collect::<Vec<_>>().join(" at ")
    }

    /// The remark that it has ended, if it has.
    fn ended(&self, today: Option<SystemTime>) -> Option<String> {
        let has_ended = today.is_some_and(|today| today >= self.until.1);
        has_ended.then(|| format!("the silence for {} ended on {}", self.subject(), self.until.0))
    }

    fn silence(&self, finding: Finding) -> Silenced {
        let reason = self.reason.as_deref().map(|reason| printable(reason).into_owned());
        Silenced { finding, until: self.until.0.clone(), reason }
    }

    /// A local port is named by its device, node GUID or description, with or without its number.
    fn covers_locally(&self, finding: &Finding) -> bool {
        let is_at = |at: &Target| {
            finding.ports.iter().any(|port| {
                let nodes =
                    [Some(port.name.clone()), Some(port.node_guid.to_string()), port.node.clone()];
                let mut names = nodes
                    .into_iter()
                    .flatten()
                    .flat_map(|node| [format!("{node}:{}", port.port), node]);
                names.any(|name| name.eq_ignore_ascii_case(&at.to_string()))
            })
        };
        self.code.is_none_or(|code| code == finding.code) && self.at.as_ref().is_none_or(is_at)
    }
}

/// A date, and the moment in UTC at which it is over.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
struct LastDay(String, SystemTime);

impl TryFrom<toml::Value> for LastDay {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let date = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let start = humantime::parse_rfc3339(&format!("{date}T00:00:00Z"))
            .map_err(|_| format!("{date} is not a date such as 2027-01-31"))?;
        Ok(Self(date, start + Duration::from_secs(86_400)))
    }
}

/// A finding that the policy silences.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Silenced {
    /// The finding.
    #[serde(flatten)]
    pub finding: Finding,
    /// The last day of the silence.
    pub until: String,
    /// The reason given for it.
    pub reason: Option<String>,
}

/// A silence in force, its target looked up.
struct Active<'a> {
    rule: &'a Rule,
    places: Vec<(&'a Node, Option<u8>)>,
}

impl Active<'_> {
    fn covers(&self, finding: &Finding) -> bool {
        // A silence for one port does not cover a fault of many cables that happens to include it.
        let is_at = |&(node, number): &(&Node, Option<u8>)| {
            let fits = |port: &ibscope_fabric::PortName| {
                // An absent device that a plan only names has no GUID.
                port.node_guid == node.guid
                    && (node.guid != Guid(0) || port.node == node.description)
                    && number.is_none_or(|number| number == port.port)
            };
            let is_one_cable = finding.ports.len() <= 2
                || matches!(finding.code, Code::DuplicateGuid | Code::DuplicateLid);
            let mut cables = finding.ports.chunks(2);
            if is_one_cable {
                finding.ports.iter().any(fits)
            } else {
                cables.all(|ends| ends.iter().any(fits))
            }
        };
        self.rule.code.is_none_or(|code| code == finding.code)
            && (self.rule.at.is_none() || self.places.iter().any(is_at))
    }
}

/// The drafts that remain, those silenced, and remarks on silences that do nothing.
pub(crate) fn apply(
    check: &Check<'_>,
    planned: Option<&Snapshot>,
    drafts: Vec<Draft>,
) -> (Vec<Draft>, Vec<Silenced>, Vec<String>) {
    let (mut active, mut remarks) = (Vec::new(), Vec::new());
    for Silence(rule) in &check.policy.silences {
        if let Some(remark) = rule.ended(check.today) {
            remarks.push(remark);
            continue;
        }
        let snapshots = [Some(check.snapshot), check.since, planned].into_iter().flatten();
        let places: Vec<_> = snapshots
            .flat_map(|snapshot| {
                rule.at
                    .iter()
                    .flat_map(|at| at.matches(snapshot))
                    .map(|found| (&snapshot[found.node], found.port))
            })
            .collect();
        if rule.at.is_some() && places.is_empty() {
            remarks
                .push(format!("the silence for {} names nothing in this fabric", rule.subject()));
        }
        active.push(Active { rule, places });
    }
    let (mut remaining, mut silenced) = (Vec::new(), Vec::new());
    for draft in drafts {
        match active.iter().find(|silence| silence.covers(&draft.finding)) {
            Some(Active { rule, .. }) => silenced.push(rule.silence(draft.finding)),
            None => remaining.push(draft),
        }
    }
    (remaining, silenced, remarks)
}

/// The same for a host's own ports. The policy may be a whole fabric's, so only a silence that
/// would have mattered here earns a remark.
pub(crate) fn apply_locally(
    check: &LocalCheck<'_>,
    drafts: Vec<Draft>,
) -> (Vec<Draft>, Vec<Silenced>, Vec<String>) {
    let (mut remaining, mut silenced, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    for draft in drafts {
        let rules = check.policy.silences.iter().map(|Silence(rule)| rule);
        let rules: Vec<_> = rules.filter(|rule| rule.covers_locally(&draft.finding)).collect();
        match rules.iter().find(|rule| rule.ended(check.today).is_none()) {
            Some(rule) => silenced.push(rule.silence(draft.finding)),
            None => {
                remarks.extend(rules.iter().filter_map(|rule| rule.ended(check.today)));
                remaining.push(draft);
            }
        }
    }
    remarks.dedup();
    (remaining, silenced, remarks)
}
