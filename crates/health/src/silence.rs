//! Silencing a known fault until a date.

use std::time::{Duration, SystemTime};

use ibscope_fabric::{Target, printable};
use ibscope_wire::Guid;
use serde::{Deserialize, Serialize};

use crate::finding::Draft;
use crate::{Check, Code, Finding};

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
    places: Vec<(Guid, Option<u8>)>,
}

impl Active<'_> {
    fn covers(&self, finding: &Finding) -> bool {
        // A silence for one port does not cover a fault of many cables that happens to include it.
        let is_at = |&(guid, number): &(Guid, Option<u8>)| {
            let fits = |port: &ibscope_fabric::PortName| {
                port.node_guid == guid && number.is_none_or(|number| number == port.port)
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
    drafts: Vec<Draft>,
) -> (Vec<Draft>, Vec<Silenced>, Vec<String>) {
    let (mut active, mut remarks) = (Vec::new(), Vec::new());
    for Silence(rule) in &check.policy.silences {
        let subject =
            [rule.code.map(|code| code.to_string()), rule.at.as_ref().map(Target::to_string)];
        let subject = subject.into_iter().flatten().collect::<Vec<_>>().join(" at ");
        if check.today.is_some_and(|today| today >= rule.until.1) {
            remarks.push(format!("the silence for {subject} ended on {}", rule.until.0));
            continue;
        }
        let snapshots = [Some(check.snapshot), check.since].into_iter().flatten();
        let places: Vec<_> = snapshots
            .flat_map(|snapshot| {
                rule.at
                    .iter()
                    .flat_map(|at| at.matches(snapshot))
                    .map(|found| (snapshot[found.node].guid, found.port))
            })
            .collect();
        if rule.at.is_some() && places.is_empty() {
            remarks.push(format!("the silence for {subject} names nothing in this fabric"));
        }
        active.push(Active { rule, places });
    }
    let (mut remaining, mut silenced) = (Vec::new(), Vec::new());
    for draft in drafts {
        match active.iter().find(|silence| silence.covers(&draft.finding)) {
            Some(Active { rule, .. }) => {
                let reason = rule.reason.as_deref().map(|reason| printable(reason).into_owned());
                silenced.push(Silenced {
                    finding: draft.finding,
                    until: rule.until.0.clone(),
                    reason,
                });
            }
            None => remaining.push(draft),
        }
    }
    (remaining, silenced, remarks)
}
