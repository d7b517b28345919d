//! `settings-differ`: a subnet manager gives similar ports the same settings, so a port that
//! differs was changed by something else, or was missed.

use std::collections::BTreeMap;

use ibscope_fabric::{Port, PortId, Snapshot};
use ibscope_wire::smp::{PortInfo, PortState};

use super::{count_ports, lanes, some_ports};
use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity};

/// A port and the other end of its link.
struct Pair<'a> {
    port: &'a Port,
    info: &'a PortInfo,
    peer: &'a PortInfo,
    is_on_a_switch: bool,
}

impl Pair<'_> {
    /// The tables of a port, unless another finding is about them.
    fn tables(&self) -> Option<&ibscope_fabric::PortSettings> {
        self.port.settings.as_deref().filter(|_| !lanes::has_problem(self.port))
    }

    /// A setting that is reserved on a switch's external ports.
    fn of_adapter(&self, value: impl ToString) -> Option<String> {
        (!self.is_on_a_switch).then(|| value.to_string())
    }

    fn of_switch(&self, value: impl ToString) -> Option<String> {
        self.is_on_a_switch.then(|| value.to_string())
    }
}

/// A setting's name, and its value where it can be compared.
type Setting = (&'static str, fn(&Pair<'_>) -> Option<String>);

/// VLHighLimit is left out: unless QoS is on, it is the firmware's, and differs in healthy fabrics.
const SETTINGS: [Setting; 12] = [
    // Ends that disagree are an `mtu-mismatch`.
    ("NeighborMTU", |it| {
        (it.info.neighbor_mtu() == it.peer.neighbor_mtu())
            .then(|| it.info.neighbor_mtu().to_string())
    }),
    // A port that runs too few VLs for its table is an `sl-unusable`.
    ("OperVLs", |it| {
        (!lanes::runs_too_few_vls(it.port)).then(|| it.info.operational_vls().to_string())
    }),
    ("HoqLife", |it| it.of_switch(it.info.head_of_queue_life())),
    ("VLStallCount", |it| it.of_switch(it.info.vl_stall_count())),
    ("PartitionEnforcement", |it| {
        it.of_switch(match (it.info.inbound_enforcement(), it.info.outbound_enforcement()) {
            (true, true) => "set for both directions",
            (true, false) => "set only for inbound packets",
            (false, true) => "set only for outbound packets",
            (false, false) => "off",
        })
    }),
    ("SubnetTimeout", |it| it.of_adapter(it.info.subnet_timeout())),
    ("LMC", |it| it.of_adapter(it.info.lmc())),
    ("GidPrefix", |it| it.of_adapter(format_args!("{:#018x}", it.info.gid_prefix()))),
    ("MKeyProtectBits", |it| it.of_adapter(it.info.m_key_protection())),
    ("SMSL", |it| it.of_adapter(it.info.sm_sl())),
    // Some routing engines give each pair of a switch's ports its own table.
    ("SL2VL", |it| it.of_adapter(format_args!("{:?}", it.tables()?.sl_to_vl?))),
    ("VLArbitration", |it| Some(format!("{:?}", it.tables()?.vl_weights?))),
];

/// What the subnet manager's choices depend on, at one end of a link.
type Kind = (bool, Option<(u32, u16)>, u8, u8);

fn kind(snapshot: &Snapshot, id: PortId, info: &PortInfo) -> Kind {
    let node = &snapshot[id.node];
    (node.is_switch(), node.model(), info.vl_capacity(), info.mtu_capacity().code())
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let mut classes = BTreeMap::<[Kind; 2], Vec<(PortId, Pair<'_>)>>::new();
    for link in snapshot
        .links()
        .filter(|link| link.state() == Some(PortState::Active) && !link.is_internal())
    {
        let [a, b] = link.ends();
        for (id, far) in [(a, b), (b, a)] {
            let Some((info, peer)) = snapshot[id].info.as_ref().zip(snapshot[far].info.as_ref())
            else {
                continue;
            };
            let pair = Pair {
                port: &snapshot[id],
                info,
                peer,
                is_on_a_switch: snapshot[id.node].is_switch(),
            };
            classes
                .entry([kind(snapshot, id, info), kind(snapshot, far, peer)])
                .or_default()
                .push((id, pair));
        }
    }
    let draft = |(name, value): Setting| {
        let mut ports = Vec::new();
        let mut lines = Vec::new();
        for class in classes.values() {
            let mut groups = BTreeMap::<String, Vec<PortId>>::new();
            // The tables follow from OperVLs, which has its own finding.
            let is_table = ["SL2VL", "VLArbitration"].contains(&name);
            let usual_lanes = class.iter().map(|(_, pair)| pair.info.operational_vls()).max();
            for (id, pair) in class
                .iter()
                .filter(|(_, pair)| !is_table || Some(pair.info.operational_vls()) == usual_lanes)
            {
                if let Some(value) = value(pair) {
                    groups.entry(value).or_default().push(*id);
                }
            }
            let total: usize = groups.values().map(Vec::len).sum();
            let Some((usual, most)) = groups.iter().find(|(_, ports)| ports.len() * 2 > total)
            else {
                continue;
            };
            for (value, few) in groups.iter().filter(|(value, _)| *value != usual) {
                lines.push(format!(
                    "{name} is {value} on {}, but is {usual} on {}",
                    some_ports(context, few),
                    count_ports(context, most, "similar port")
                ));
                ports.extend_from_slice(few);
            }
        }
        let message = format!(
            "{name} differs on {} from that of most similar ports",
            count_ports(context, &ports, "port")
        );
        (!ports.is_empty()).then(|| {
            Draft::new(About::subnet(name), Code::SettingsDiffer, Severity::Warning, message)
                .ports(ports.iter().map(|&port| context.name(port)))
                .evidence(lines)
                .action("Make the subnet manager sweep again (for OpenSM, send it SIGHUP). If the setting still differs, look for a tool or a QoS policy that sets it.")
        })
    };
    SETTINGS.into_iter().filter_map(draft).collect()
}
