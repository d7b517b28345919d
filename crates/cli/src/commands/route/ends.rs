//! The pairs of ports that `route`'s two targets stand for.

use anyhow::{Context, Result, bail};
use ibscope_core::Error;
use ibscope_fabric::{PortId, Snapshot, Target};
use ibscope_wire::Lid;
use ibscope_wire::smp::Destination;

/// The two ends of one route.
pub(super) struct Pair {
    pub(super) source: Endpoint,
    pub(super) destination: Endpoint,
}

/// One end of a route.
#[derive(Clone)]
pub(super) enum Endpoint {
    /// A LID or a directed route from the command line. It is used as it is.
    Address(Target, Destination),
    /// A port of the known fabric, and its name in messages.
    Port { port: PortId, name: String },
}

impl Endpoint {
    pub(super) fn port(&self, known: &Snapshot) -> Result<PortId> {
        match self {
            Self::Address(target, _) => Ok(ports(target, known)?[0]),
            Self::Port { port, .. } => Ok(*port),
        }
    }

    /// How an SMP reaches this end.
    pub(super) fn destination(&self, known: &Snapshot) -> Result<Destination> {
        match self {
            Self::Address(_, at) => Ok(at.clone()),
            Self::Port { port, name } => {
                known.destination(*port).with_context(|| format!("{name} has no LID"))
            }
        }
    }

    pub(super) fn lid(&self, known: &Snapshot) -> Result<Lid> {
        match self {
            Self::Address(_, at) => Ok(at.lid()),
            Self::Port { port, name } => {
                let lacking = format!("{name} has no LID; does a subnet manager run?");
                Ok(known.lid(*port).ok_or(Error::Unreachable(lacking))?)
            }
        }
    }
}

/// Whether the route can be traced without knowing the fabric.
pub(super) fn are_addresses(source: &Target, destination: &Target) -> bool {
    address(source).is_some() && lid_address(destination).is_some()
}

/// One pair for each port of `source`. If `destination` is a host, the route goes to its adapter
/// that has the name of the sending adapter, or else to its first adapter.
pub(super) fn pairs(source: &Target, destination: &Target, known: &Snapshot) -> Result<Vec<Pair>> {
    let sources = endpoints(source, address(source), known)?;
    let destinations = endpoints(destination, lid_address(destination), known)?;
    let pair = |source: Endpoint| {
        let rail = |end: &Endpoint| {
            let port = end.port(known).ok()?;
            Some((known[port.node].adapter_name()?, port.number))
        };
        let own = rail(&source);
        let same_port = destinations.iter().find(|end| own.is_some() && rail(end) == own);
        let same_adapter = || {
            let (name, _) = own?;
            destinations.iter().find(|end| rail(end).is_some_and(|(other, _)| other == name))
        };
        let destination = same_port.or_else(same_adapter).unwrap_or(&destinations[0]).clone();
        Pair { source, destination }
    };
    Ok(sources.into_iter().map(pair).collect())
}

fn endpoints(
    target: &Target,
    address: Option<Destination>,
    known: &Snapshot,
) -> Result<Vec<Endpoint>> {
    if let Some(address) = address {
        return Ok(vec![Endpoint::Address(target.clone(), address)]);
    }
    let ports = ports(target, known)?;
    let name = |port| match ports.len() {
        1 => target.to_string(),
        _ => known.name_of(port).to_string(),
    };
    Ok(ports.iter().map(|&port| Endpoint::Port { port, name: name(port) }).collect())
}

/// The address of `target`, if the command line gives it as a LID or a directed route.
fn address(target: &Target) -> Option<Destination> {
    target.destination().filter(|_| target.port().is_none())
}

fn lid_address(target: &Target) -> Option<Destination> {
    address(target).filter(|at| at.lid().is_unicast())
}

/// The ports that send and receive for `target`. There is at least one, and only a host can have
/// several.
fn ports(target: &Target, snapshot: &Snapshot) -> Result<Vec<PortId>> {
    let selections = target.resolve_all(snapshot)?;
    // The name of a Q3400 stands for its first chip.
    if snapshot[selections[0].node].is_switch() {
        return Ok(vec![selections[0].node.port(0)]);
    }
    let ports = selections.iter().flat_map(|selection| selection.ports(snapshot));
    let ports: Vec<_> = ports.filter(|&port| snapshot[port].is_cabled()).collect();
    let is_one_port =
        |first| ports.iter().all(|&it| snapshot.first_plane(it) == snapshot.first_plane(first));
    match ports[..] {
        [] => bail!("{target} has no link"),
        [first, _, ..] if target.host_adapters(snapshot).is_empty() && !is_one_port(first) => {
            bail!("{target} has several links; name one, as in {target}:{}", first.number)
        }
        _ => Ok(ports),
    }
}
