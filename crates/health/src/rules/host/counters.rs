//! `link-errors` and `link-flapping` on a host's ports, and counters that are full or unreadable.
//!
//! What rose since the earlier reading is judged by its rate. Old counts are judged against the
//! other ports of the group.

use std::time::Duration;

use ibscope_fabric::ChangeKind;
use ibscope_fabric::local::{LocalCounters, LocalPort, Protocol};
use ibscope_wire::{Counter, CounterKind};

use super::losses;
use crate::draft::Draft;
use crate::error_rate::{Errors, MIN_NEW_ERRORS, SERIOUS_EVENT};
use crate::host::HostContext;
use crate::host::counts::{Count, counts};
use crate::rules::link_flapping::RARE;
use crate::{Code, PossibleCause, Severity, Thresholds, words};

/// The drivers' counters of damaged frames and of errors that FEC left.
const ETHERNET_ERRORS: [&str; 6] = [
    "rx_crc_errors",
    "rx_crc_errors_phy",
    "rx_symbol_err_phy",
    "rx_pcs_symbol_err_phy",
    "rx_fcs_err_frames",
    "rx_icrc_encapsulated",
];
const LINK_DOWNS: [&str; 4] =
    ["link_downed", "link_down_events_phy", "carrier_down_count", "carrier_changes"];
/// Training a link leaves fewer errors than this.
const MIN_OLD_WEIGHT: f64 = 200.0;
const MIN_OLD_LINK_DOWNS: u64 = 10;
/// A port stands out from this many times the median of the others.
pub(super) const OUTLIER_FACTOR: f64 = 10.0;

/// A port and its counters, beside those of the other ports of its group.
pub(super) struct Counted<'a> {
    pub(super) port: &'a LocalPort,
    pub(super) counts: &'a [Count<'a>],
    others: Vec<&'a [Count<'a>]>,
    /// The time since the earlier reading, if there is one.
    pub(super) span: Option<Duration>,
    pub(super) uptime: Option<Duration>,
    pub(super) thresholds: &'a Thresholds,
}

pub(super) fn check(context: &HostContext<'_>) -> Vec<Draft> {
    let host = context.host;
    let mut drafts = Vec::new();
    for group in context.used_groups() {
        let read = group.ports.iter().filter_map(|&port| Some((port, host.counters_of(port)?)));
        let all: Vec<_> = read
            .map(|(port, now)| (port, now, counts(host, port, host.earlier_counters(port))))
            .collect();
        for (index, &(port, now, ref counts)) in all.iter().enumerate() {
            let then = host.earlier_counters(port);
            let others = all.iter().enumerate().filter(|(other, _)| *other != index);
            let counted = Counted {
                port,
                counts,
                others: others.map(|(_, (_, _, counts))| &counts[..]).collect(),
                span: then.map(|then| now.at.saturating_sub(then.at).max(Duration::from_millis(1))),
                uptime: host.identity.uptime(),
                thresholds: context.thresholds,
            };
            drafts.extend(counted.rising_errors().or_else(|| counted.old_errors()));
            drafts.extend(counted.rising_downs().or_else(|| counted.old_downs()));
            drafts.extend(losses::check(&counted));
            drafts.extend(saturated(port, now));
            drafts.extend(then.and_then(|then| unreadable(port, now, then)));
        }
    }
    drafts
}

pub(super) fn is_physical(name: &str) -> bool {
    let mut standard =
        Counter::ALL.iter().filter(|counter| counter.kind() == CounterKind::Physical);
    ETHERNET_ERRORS.contains(&name) || standard.any(|counter| counter.name() == name)
}

pub(super) fn counts_downs(name: &str) -> bool {
    LINK_DOWNS.contains(&name)
}

fn physical(counts: &[Count<'_>], amount: fn(&Count<'_>) -> u64, span: Option<Duration>) -> Errors {
    let mut errors = Errors::new(0, span);
    for count in counts.iter().filter(|count| is_physical(count.name)) {
        let is_common = ETHERNET_ERRORS.contains(&count.name)
            || [Counter::SymbolError, Counter::RcvErrors].map(Counter::name).contains(&count.name);
        errors.count = errors.count.saturating_add(amount(count));
        errors.weight += amount(count) as f64 * if is_common { 1.0 } else { SERIOUS_EVENT };
    }
    errors
}

/// Several counters count the same link-downs, so the highest is taken.
fn downs(counts: &[Count<'_>], amount: fn(&Count<'_>) -> u64) -> u64 {
    let each = counts.iter().filter(|count| counts_downs(count.name));
    let halved =
        each.map(|count| amount(count) / if count.name == "carrier_changes" { 2 } else { 1 });
    halved.max().unwrap_or(0)
}

impl Counted<'_> {
    /// The median of what `measure` gives for the other ports. There is none for a single port.
    pub(super) fn median(&self, measure: impl Fn(&[Count<'_>]) -> f64) -> Option<f64> {
        let mut values: Vec<_> = self.others.iter().map(|counts| measure(counts)).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len().checked_sub(1)? / 2).copied()
    }

    pub(super) fn lines(&self, is_wanted: impl Fn(&str) -> bool, is_new: bool) -> Vec<String> {
        let wanted = self.counts.iter().filter(|count| is_wanted(count.name));
        wanted.filter_map(|count| count.line(is_new)).collect()
    }

    /// A finding about `what` was counted in the past. It is only a notice if an earlier reading
    /// shows that the trouble has stopped.
    pub(super) fn old(&self, code: Code, what: &str, median: Option<f64>) -> Draft {
        let mut message = format!("{what}{}", words::age(self.uptime));
        message
            .extend(median.map(|median| format!("; the median of similar ports is {median:.0}")));
        message.extend(
            self.span.map(|span| format!("; few or none came in the last {}", words::span(span))),
        );
        let severity = if self.span.is_some() { Severity::Notice } else { Severity::Warning };
        Draft::on_host_port(self.port, code, severity, message).history().action(
            "Watch the port under load: ibscope check --local --interval 60s. That check says what to do if the count still rises.",
        )
    }

    fn rising_errors(&self) -> Option<Draft> {
        let errors = physical(self.counts, |count| count.new_amount(), self.span);
        let lifetime = physical(self.counts, |count| count.total, self.uptime);
        let configured = self.thresholds.rising_physical_errors;
        let mut severity = errors.severity_if_rising(lifetime, configured, self.thresholds)?;
        // A stray error between two close readings gives a high rate by chance.
        let is_usual = lifetime.relative_rate(self.thresholds).is_none_or(|rate| rate < 1.0);
        if configured.is_none() && errors.weight < MIN_NEW_ERRORS && is_usual {
            severity = Severity::Notice;
        }
        let message =
            format!("physical errors are rising: {} in {}", errors.count, words::span(self.span?));
        let draft = Draft::on_host_port(self.port, Code::LinkErrors, severity, message)
            .possible_cause_if(
                configured.is_none() && errors.count == 1,
                PossibleCause::SingleError,
            );
        Some(draft.evidence(self.lines(is_physical, true)).action(if severity == Severity::Notice {
            "No action is needed. A working link has a few errors."
        } else {
            "Reseat the cable at both ends and clean the connectors. If the errors continue, replace the cable."
        }))
    }

    fn old_errors(&self) -> Option<Draft> {
        let total = |counts: &[Count<'_>]| physical(counts, |count| count.total, self.uptime);
        let errors = total(self.counts);
        let configured = self.thresholds.old_physical_errors;
        errors
            .severity_if_old(configured, self.thresholds)
            .filter(|it| *it == Severity::Warning)?;
        let median = self.median(|counts| total(counts).count as f64);
        let stands_out = errors.count as f64 >= OUTLIER_FACTOR * median.unwrap_or(0.0)
            || errors.relative_rate(self.thresholds).is_some_and(|rate| rate >= 1.0);
        (configured.is_some() || (stands_out && errors.weight >= MIN_OLD_WEIGHT)).then(|| {
            self.old(Code::LinkErrors, &words::count(errors.count, "physical error"), median)
                .evidence(self.lines(is_physical, false))
        })
    }

    /// Reloading the driver resets a counter and restarts the link, which is no fault.
    fn rising_downs(&self) -> Option<Draft> {
        let amount = downs(self.counts, |count| {
            count.rise.filter(|change| change.kind != ChangeKind::Reset).map_or(0, |it| it.amount)
        });
        let configured = self.thresholds.rising_link_downs;
        let span = self.span.filter(|_| amount >= configured.unwrap_or(1))?;
        let is_rare = configured.is_none() && span.div_f64(amount as f64) > RARE;
        let severity = if is_rare { Severity::Warning } else { Severity::Error };
        let message =
            format!("the link went down {} in {}", words::count(amount, "time"), words::span(span));
        let draft = Draft::on_host_port(self.port, Code::LinkFlapping, severity, message);
        Some(draft.evidence(self.lines(counts_downs, true)).action(
            "Unless the switch or this host was restarted, reseat the cable at both ends. If the link goes down again, replace the cable.",
        ))
    }

    fn old_downs(&self) -> Option<Draft> {
        let total = downs(self.counts, |count| count.total);
        let median = self.median(|counts| downs(counts, |count| count.total) as f64);
        let factor = self.thresholds.outlier_link_downs_factor as f64;
        let stands_out = total >= self.thresholds.outlier_link_downs.unwrap_or(MIN_OLD_LINK_DOWNS)
            && total as f64 >= factor * median.unwrap_or(0.0);
        stands_out.then(|| {
            self.old(Code::LinkFlapping, &words::count(total, "link-down"), median)
                .evidence(self.lines(counts_downs, false))
        })
    }
}

fn error_counters() -> impl Iterator<Item = Counter> {
    let kinds = [CounterKind::Physical, CounterKind::LinkDown];
    Counter::ALL.iter().copied().filter(move |counter| kinds.contains(&counter.kind()))
}

fn saturated(port: &LocalPort, now: &LocalCounters) -> Option<Draft> {
    let full = |counter| Some(words::reading(counter, now.get(counter).filter(|it| it.saturated)?));
    let full: Vec<_> = error_counters().filter_map(full).collect();
    let message = "an error counter is full, so new errors cannot be seen";
    // Counters are cleared with a MAD, which only an InfiniBand port can receive.
    let name = port.name();
    let command = match (port.protocol(), port.node_guid()) {
        (Protocol::InfiniBand, Some(_)) => format!("ibscope counters {} --reset", name.target()),
        (Protocol::InfiniBand, None) => {
            format!("ibscope compat perfquery -C {} -P {} -R", name.name, name.port)
        }
        _ => "use the adapter vendor's tools, or reload the driver".to_owned(),
    };
    (!full.is_empty()).then(|| {
        Draft::on_host_port(port, Code::CounterSaturated, Severity::Warning, message)
            .evidence(full)
            .action(format!("As root, clear the counters: {command}. Then run the check again."))
    })
}

fn unreadable(port: &LocalPort, now: &LocalCounters, then: &LocalCounters) -> Option<Draft> {
    let lost = error_counters()
        .filter(|&counter| then.get(counter).is_some() && now.get(counter).is_none());
    let lost: Vec<_> = lost.map(Counter::name).collect();
    let message = format!("{} could be read earlier, but cannot be read now", lost.join(", "));
    (!lost.is_empty()).then(|| {
        Draft::on_host_port(port, Code::CountersUnreadable, Severity::Warning, message)
            .action("To see the reason, run ibscope counters --local. Also look for driver errors in dmesg.")
    })
}
