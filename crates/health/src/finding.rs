//! A finding, and the stable codes.

use std::fmt;
use std::str::FromStr;

use ibscope_fabric::PortName;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::plan_rows::PlanRow;
use crate::possible_cause::PossibleCause;

/// How urgent a finding is. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The fault does harm now.
    Error,
    /// The fault has done harm, or may do harm.
    Warning,
    /// Worth knowing. Often no action is needed.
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
    ManagementLoss "management-loss" "many MADs are lost, all over the fabric.",
    DuplicateGuid "duplicate-guid" "two nodes have the same GUID.",
    DuplicateLid "duplicate-lid" "two ports have the same LID.",
    LinkMiswired "link-miswired" "a cable is in another port than the cabling plan says.",
    LinkMissing "link-missing" "a cable of the plan has no link.",
    PlaneMiswired "plane-miswired" "the planes of an XDR port lead to different ports, or to the wrong chips.",
    PlaneMissing "plane-missing" "an XDR link lacks a plane, or its switch lacks a chip.",
    PlaneMismatch "plane-mismatch" "the planes of an XDR port have different LIDs or P_Key tables.",
    LinkLost "link-lost" "a link of the history or the earlier snapshot is gone, or a link went down during the check.",
    NodeUnresponsive "node-unresponsive" "a node does not answer discovery.",
    SwitchMissing "switch-missing" "the links to one switch are down, so the switch is probably off.",
    HostMissing "host-missing" "a host that was named is not in the fabric.",
    AdapterFailed "adapter-failed" "a host's adapter is on the bus, but has no driver or no readable RDMA device.",
    AdapterFault "adapter-fault" "the kernel log or devlink reports a fault of an adapter's firmware or driver.",
    AdapterHot "adapter-hot" "the kernel log reports that an adapter is too hot.",
    AdapterPower "adapter-power" "the kernel log reports that an adapter's slot supplies too little power.",
    ModuleFault "module-fault" "a host's adapter has refused or lost its cable or transceiver.",
    PortsMissing "ports-missing" "a host has fewer active ports than expected, or than similar hosts.",
    PortDown "port-down" "a host's own port, the port that was named, or a switch port that had a link is down.",
    SwitchHot "switch-hot" "a switch's chip is near or above its alarm temperature.",
    SupplyFailed "supply-failed" "a switch's power supply is missing, gives no power or has a failed fan.",
    FanFailed "fan-failed" "a switch's fan stands still, or is outside its speed limits.",
    CableHot "cable-hot" "a module is hotter than its own alarm threshold.",
    CableLowPower "cable-low-power" "a module's optical power is below its alarm threshold, or far below that of its other lanes.",
    FecUncorrectable "fec-uncorrectable" "FEC could not correct some errors.",
    LinkErrors "link-errors" "a link damages bits or drops packets.",
    LinkFlapping "link-flapping" "a link went down and came back.",
    LaneDegraded "lane-degraded" "one lane has far more errors than the others.",
    HighBer "high-ber" "the raw bit error rate is high for the link's FEC mode.",
    BerRising "ber-rising" "the raw bit error rate has risen steadily over days.",
    LinkNarrow "link-narrow" "a link uses too few lanes.",
    LinkSlow "link-slow" "a link's lanes run too slowly.",
    LinkNotActive "link-not-active" "a link is up, but carries no traffic.",
    PcieDegraded "pcie-degraded" "a PCIe link above an adapter is slower or narrower than both of its ends support.",
    PcieErrors "pcie-errors" "an adapter or a bridge above it reports PCIe errors.",
    AcsRedirect "acs-redirect" "ACS sends the traffic between an adapter and its GPU through the CPU.",
    DeviceFileMissing "device-file-missing" "an active port has no uverbs or umad entry.",
    GuidUnset "guid-unset" "an adapter's GUID is not set.",
    AddressMissing "address-missing" "a RoCE port has no GID for an IP address.",
    GidMismatch "gid-mismatch" "RoCE rails have their addresses at different GID indexes.",
    QosMismatch "qos-mismatch" "RoCE rails differ in PFC, trust, ETS or ECN.",
    Retransmissions "retransmissions" "a host's port often has to send packets again.",
    LidMissing "lid-missing" "a file lists a cabled port with no LID.",
    RouteLoop "route-loop" "packets between adapters travel in a loop.",
    RouteMissing "route-missing" "packets between adapters are dropped or arrive at the wrong port.",
    CreditLoop "credit-loop" "the routes form a cycle of links that wait for each other's credits.",
    MulticastLoop "multicast-loop" "the multicast tables send packets round a loop.",
    WrongManager "wrong-manager" "ports name another subnet manager than the master.",
    PkeyMissing "pkey-missing" "an adapter has a P_Key that its switch port drops.",
    NoFullMember "no-full-member" "a partition has only limited members.",
    KeyViolations "key-violations" "a port's count of M_Key, P_Key or Q_Key violations is rising.",
    SlUnusable "sl-unusable" "an SL is mapped to a VL that drops its packets or has no weight.",
    IpoibCannotJoin "ipoib-cannot-join" "a port's MTU or rate is below that of its IPoIB group.",
    SettingsDiffer "settings-differ" "some ports have another setting than most similar ports.",
    AdaptiveRoutingMismatch "adaptive-routing-mismatch" "switches differ in the SLs that they route adaptively.",
    DuplicateDescription "duplicate-description" "several nodes have the same description.",
    NoStandbyManager "no-standby-manager" "no subnet manager is ready to take over from the master.",
    LinkUnexpected "link-unexpected" "a link is not in the plan.",
    MtuMismatch "mtu-mismatch" "the ends of a link, or a host's RoCE rails, use different MTUs.",
    FecMismatch "fec-mismatch" "the ends of a link report different FEC modes.",
    CountersUnreadable "counters-unreadable" "a node was found, but its counters could not be read.",
    RoutesUnreadable "routes-unreadable" "a switch's forwarding table could not be read.",
    Congestion "congestion" "a port spends much of its time waiting to send.",
    RouteImbalance "route-imbalance" "a link carries far more destinations than its share.",
    UplinksFewer "uplinks-fewer" "a switch has fewer uplinks than similar switches.",
    WrongRail "wrong-rail" "an adapter is on the leaf of another rail.",
    FirmwareMismatch "firmware-mismatch" "devices with the same board ID run different firmware.",
    KernelMismatch "kernel-mismatch" "similar hosts run different kernels.",
    OutOfService "out-of-service" "a link was disabled with `ibscope disable`.",
    OnProbation "on-probation" "a repaired link is up again, and has not yet proved itself.",
    RepairFailed "repair-failed" "a repaired link has a fault again. This code is only among the related codes of that fault.",
    RepairClosed "repair-closed" "a repaired link has passed its probation.",
    CounterSaturated "counter-saturated" "counters are full and count nothing new.",
    BackgroundCounts "background-counts" "link-downs and drops that no other finding explains, such as those of reboots.",
}

impl Code {
    /// Whether work on a cable or a module can be the cure.
    pub fn is_cable_fault(self) -> bool {
        use Code::*;
        self.is_lost_link()
            || matches!(
                self,
                LinkMiswired
                    | PlaneMiswired
                    | PlaneMissing
                    | NodeUnresponsive
                    | CableHot
                    | CableLowPower
                    | FecUncorrectable
                    | LinkErrors
                    | LinkFlapping
                    | LaneDegraded
                    | HighBer
                    | BerRising
                    | LinkNarrow
                    | LinkSlow
            )
    }

    /// Whether it is one of the ways to report a link that is down.
    pub fn is_lost_link(self) -> bool {
        use Code::*;
        matches!(self, LinkMissing | LinkLost | PortDown | UplinksFewer | PortsMissing)
    }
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

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Subject {
    /// The kind of thing.
    pub kind: SubjectKind,
}

/// The kinds of thing that a finding can be about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SubjectKind {
    /// A cable, or several cables that are in each other's ports.
    Link,
    /// One port, whose other end is not known.
    Port,
    /// A whole switch or adapter.
    Node,
    /// A host, with all of its adapters.
    Host,
    /// A partition.
    Partition,
    /// The whole subnet, or many unrelated ports in it.
    Subnet,
}

/// One cause of trouble. All of its text is safe to print.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Unique in its report, and the same in the next report if the fault is still there.
    pub id: String,
    /// What kind of fault it is.
    pub code: Code,
    /// How urgent it is.
    pub severity: Severity,
    /// What it is about.
    pub subject: Subject,
    /// When it was first seen, in RFC 3339. A check that keeps no history does not know.
    pub first_seen: Option<String>,
    /// Where it is. A cable has both of its ends here, and the end that saw the fault is first.
    pub ports: Vec<PortName>,
    /// What is wrong, in one sentence.
    pub message: String,
    /// The readings that show the fault.
    pub evidence: Vec<String>,
    /// What to do.
    pub action: String,
    /// The codes of other symptoms on the same cable, which are part of the evidence.
    pub related: Vec<Code>,
    /// The serial number of its cable, or of the transceiver at each end, if registers were read.
    pub serials: Vec<String>,
    /// The rows of the cabling sheet for its cables, if the sheet has other columns than the ends.
    #[serde(default)]
    pub plan_rows: Vec<PlanRow>,
    /// An everyday event that may explain it. The alert rules use this.
    #[serde(default)]
    pub possible_cause: Option<PossibleCause>,
}

impl Finding {
    /// Whether its ports are the two ends of one cable.
    pub fn is_on_one_cable(&self) -> bool {
        self.subject.kind == SubjectKind::Link && self.ports.len() == 2
    }

    /// Whether it is about single cables or ports, and not about a whole device.
    pub fn is_on_cables(&self) -> bool {
        matches!(self.subject.kind, SubjectKind::Link | SubjectKind::Port)
    }

    /// Whether its advice is to pull a cable or a module.
    pub fn advises_reseating(&self) -> bool {
        let action = self.action.to_lowercase();
        action.contains("reseat") || action.contains("replace ")
    }

    /// Its ports in an order that stays the same from one check to the next. A device that only
    /// the cabling plan names has no GUID, and its ports come last.
    pub fn ports_in_stable_order(&self) -> Vec<&PortName> {
        let mut ports: Vec<_> = self.ports.iter().collect();
        ports.sort_by_key(|&port| stable_order(port));
        ports
    }
}

pub(crate) fn stable_order(port: &PortName) -> impl Ord {
    (port.node_guid.0 == 0, port.node_guid, port.port, &port.name)
}
