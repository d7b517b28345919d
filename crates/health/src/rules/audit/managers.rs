//! `no-standby-manager` and `wrong-manager`. Both need exactly one master.

use std::collections::BTreeMap;

use ibscope_fabric::{PortId, SubnetManager};
use ibscope_wire::Lid;
use ibscope_wire::smp::{PortState, SmInfo, SmState};

use super::count_ports;
use crate::context::Context;
use crate::draft::{About, Draft};
use crate::{Code, Severity};

fn state(manager: &SubnetManager) -> Option<SmState> {
    manager.info.as_ref().map(SmInfo::state)
}

pub(super) fn check(context: &Context<'_>) -> Vec<Draft> {
    let managers = context.snapshot.managers.as_deref().unwrap_or_default();
    let (masters, others): (Vec<_>, Vec<_>) =
        managers.iter().partition(|it| state(it) == Some(SmState::Master));
    let [master] = masters[..] else { return Vec::new() };
    let mut drafts = followers_of_others(context, master.port);
    drafts.extend(no_standby(context, master.port, &others));
    drafts
}

fn no_standby(context: &Context<'_>, master: PortId, others: &[&SubnetManager]) -> Option<Draft> {
    if others.iter().any(|it| matches!(state(it), Some(SmState::Standby | SmState::Discovering))) {
        return None;
    }
    let lines = others.iter().map(|other| {
        let state = state(other).map_or("does not answer".into(), |state| format!("is {state}"));
        format!("the subnet manager at {} {state}", context.name(other.port))
    });
    let message = "no standby subnet manager runs, so nothing takes over if the master stops";
    let draft = Draft::new(About::whole_subnet(), Code::NoStandbyManager, Severity::Notice, message)
        .place([context.name(master)])
        .evidence(lines)
        .action("Run a second subnet manager on another host or switch, with the same configuration and a lower priority.");
    Some(draft)
}

fn followers_of_others(context: &Context<'_>, master: PortId) -> Vec<Draft> {
    let snapshot = context.snapshot;
    let master_port = &snapshot[snapshot.agent_port(master)];
    let Some(master_lid) = master_port.lid else { return Vec::new() };
    let mut followers = BTreeMap::<Lid, Vec<PortId>>::new();
    for (id, port) in
        snapshot.ports().filter(|&(id, port)| snapshot.is_end_port(id) && port.lid.is_some())
    {
        // A switch's port 0 need not report a state.
        let info =
            port.info.as_ref().filter(|info| id.number == 0 || info.state() == PortState::Active);
        let lid = info.map(|info| info.sm_lid()).filter(|lid| lid.is_unicast());
        if let Some(lid) = lid.filter(|&lid| master_port.lids().all(|own| own != lid)) {
            followers.entry(lid).or_default().push(id);
        }
    }
    let draft = |(lid, ports): (Lid, Vec<PortId>)| {
        let is_one = context.planes.count_ports(snapshot, &ports) == 1;
        let verb = if is_one { "expects" } else { "expect" };
        let message = format!(
            "{} {verb} the subnet manager at LID {lid}, but the master is at LID {master_lid}",
            count_ports(context, &ports, "port")
        );
        let owner = snapshot.ports().find(|(_, port)| port.lid == Some(lid));
        let owner = owner.map_or("no port".into(), |(id, _)| context.name(id).to_string());
        Draft::new(About::subnet(lid), Code::WrongManager, Severity::Warning, message)
            .ports(ports.iter().map(|&port| context.name(port)))
            .evidence([format!("{owner} has LID {lid}; the master is {}", context.name(master))])
            .action("These ports send their path queries and traps to the wrong place. Stop any other subnet manager that has configured them, then make the master sweep again (for OpenSM, send it SIGHUP).")
    };
    followers.into_iter().map(draft).collect()
}
