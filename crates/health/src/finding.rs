//! A finding, and the stable codes.

use std::fmt;
use std::str::FromStr;

use ibscope_fabric::{PortId, PortName};
use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// How urgent a finding is. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay)]
#[non_exhaustive]
pub enum Severity {
    /// It does harm now.
    Error,
    /// It has done harm, or may.
    Warning,
    /// It is worth knowing.
    Notice,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Notice => "notice",
        })
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// What kind of fault a finding is. Causes sort before their symptoms.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = concat!("`", $name, "`: ", $meaning)] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in output and in silences. It never changes.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    NoSubnetManager "no-subnet-manager" "no master subnet manager answers.",
    MultipleMasters "multiple-masters" "several subnet managers claim to be master.",
    DuplicateGuid "duplicate-guid" "two nodes have one GUID.",
    DuplicateLid "duplicate-lid" "two ports have one LID.",
    LinkMiswired "link-miswired" "a cable is in another port than the plan's.",
    LinkMissing "link-missing" "a cable of the plan is not there.",
    LinkLost "link-lost" "a link of the earlier snapshot is gone.",
    NodeUnresponsive "node-unresponsive" "a node is silent to discovery.",
    HostMissing "host-missing" "a host that was named is not in the fabric.",
    PortsMissing "ports-missing" "a host has fewer active ports than expected.",
    PortDown "port-down" "one of a host's own ports, or the port that was named, has no link.",
    CableHot "cable-hot" "a module is hotter than its own alarm threshold.",
    CableLowPower "cable-low-power" "a module's light is dimmer than its own alarm threshold.",
    FecUncorrectable "fec-uncorrectable" "error correction gives up on blocks.",
    LinkErrors "link-errors" "a cable damages bits.",
    LinkFlapping "link-flapping" "a link goes down.",
    LaneDegraded "lane-degraded" "one lane has far more errors than the others.",
    HighBer "high-ber" "the raw bit error rate is high for the link's FEC mode.",
    LinkNarrow "link-narrow" "a link uses too few lanes.",
    LinkSlow "link-slow" "a link's lanes run too slowly.",
    LinkNotActive "link-not-active" "a link is up, but carries no traffic.",
    RouteLoop "route-loop" "packets between adapters go round in a circle.",
    RouteMissing "route-missing" "packets between adapters are dropped for want of a route.",
    CreditLoop "credit-loop" "the routes let buffers wait for each other in a circle.",
    LinkUnexpected "link-unexpected" "a link is not in the plan.",
    MtuMismatch "mtu-mismatch" "the ends of a link use different MTUs.",
    FecMismatch "fec-mismatch" "the ends of a link report different FEC modes.",
    CountersUnreadable "counters-unreadable" "a node was found, but its counters could not be read.",
    RoutesUnreadable "routes-unreadable" "a switch's forwarding table could not be read.",
    Congestion "congestion" "a port spends much of its time waiting to send.",
    RouteImbalance "route-imbalance" "a link carries far more destinations than those beside it.",
    UplinksFewer "uplinks-fewer" "a leaf has fewer uplinks than those beside it.",
    WrongRail "wrong-rail" "an adapter is on a leaf that otherwise serves those of another name.",
    FirmwareMismatch "firmware-mismatch" "devices of one board run different firmware.",
    CounterSaturated "counter-saturated" "counters have stopped at their ceiling.",
    BackgroundCounts "background-counts" "counts that reboots and normal running leave behind.",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Code {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|code| code.name().eq_ignore_ascii_case(text)).ok_or_else(
            || {
                let names: Vec<_> = Self::ALL.iter().map(|code| code.name()).collect();
                format!("{text:?} is not one of the codes {}", names.join(", "))
            },
        )
    }
}

/// One cause of trouble. All of its text is safe to print.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of fault it is.
    pub code: Code,
    /// How urgent it is.
    pub severity: Severity,
    /// Where it is. For a cable, both ends, the one that saw the fault first.
    pub ports: Vec<PortName>,
    /// What is wrong, in one sentence.
    pub message: String,
    /// The readings behind it.
    pub evidence: Vec<String>,
    /// What to do.
    pub action: String,
    /// The codes of other symptoms on the same cable, which are folded into the evidence.
    pub related: Vec<Code>,
    /// The serial number of its cable, or of the transceiver at each end, if registers were read.
    pub serials: Vec<String>,
}

/// A finding before it is merged with others.
pub(crate) struct Draft {
    pub(crate) finding: Finding,
    /// The cables that it is a symptom of, each by its lower end; port 0 stands for a switch.
    pub(crate) cables: Vec<PortId>,
    /// It tells of the past, so a present symptom of the same severity leads.
    pub(crate) is_history: bool,
    /// Orders findings of one code and severity, the heaviest first.
    pub(crate) weight: f64,
}

impl Draft {
    pub(crate) fn new(code: Code, severity: Severity, message: impl Into<String>) -> Self {
        let (ports, evidence, action, related, serials) = Default::default();
        let finding = Finding {
            code,
            severity,
            ports,
            message: message.into(),
            evidence,
            action,
            related,
            serials,
        };
        Self { finding, cables: Vec::new(), is_history: false, weight: 0.0 }
    }

    pub(crate) fn ports(mut self, ports: impl IntoIterator<Item = PortName>) -> Self {
        self.finding.ports.extend(ports);
        self
    }

    pub(crate) fn evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.finding.evidence.extend(lines);
        self
    }

    pub(crate) fn action(mut self, action: impl Into<String>) -> Self {
        self.finding.action = action.into();
        self
    }

    pub(crate) fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    pub(crate) fn symptom_of(mut self, cables: impl IntoIterator<Item = PortId>) -> Self {
        self.cables.extend(cables);
        self
    }

    pub(crate) fn history(self) -> Self {
        Self { is_history: true, ..self }
    }
}
