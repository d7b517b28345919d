//! The faults that a scenario can inject.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_fabric::{Snapshot, Target};
use ibscope_wire::pma::PmaCapabilities;
use ibscope_wire::smp::{Mtu, PortState, SmState};
use ibscope_wire::{Counter, Key, Rate, Speed, Width};
use serde::Deserialize;

use super::values::{Amount, Lanes, Mode, Share, some_span, span};
use super::{agent, optics, ports, selections, settings};
use crate::Fabric;
use crate::counters::BYTES_PER_TICK;
use crate::events::Event;
use crate::routing::NO_ROUTE;

/// If `at` names a node and the fault applies to ports, every port of that node that has a link
/// gets the fault.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum Fault {
    Counts {
        at: Target,
        #[serde(default)]
        old: BTreeMap<Counter, u64>,
        #[serde(default)]
        per_second: BTreeMap<Counter, Amount>,
        /// Signed, because TOML has no larger integers: -40 is 2^64 - 40.
        #[serde(default)]
        stuck_extended: BTreeMap<Counter, i64>,
    },
    Burst {
        at: Target,
        #[serde(deserialize_with = "span")]
        after: Duration,
        counts: BTreeMap<Counter, u64>,
    },
    Flapping {
        at: Target,
        #[serde(deserialize_with = "span")]
        every: Duration,
    },
    Degraded {
        at: Target,
        width: Option<Width>,
        speed: Option<Speed>,
        /// The ports are also configured for no more than this width and speed.
        #[serde(default)]
        configured: bool,
    },
    Fec {
        at: Target,
        mode: Option<Mode>,
        /// The mode takes over only this long after the start.
        #[serde(default, deserialize_with = "span")]
        after: Duration,
        /// Only the named end gets the mode.
        #[serde(default)]
        one_end: bool,
        ber: Option<Lanes>,
        #[serde(default)]
        old_uncorrectable: u64,
        uncorrectable_per_second: Option<Amount>,
    },
    Cable(optics::Cable),
    Phy(optics::Phy),
    Firmware(optics::Firmware),
    Sensors(settings::Sensors),
    Settings(settings::Settings),
    AdaptiveRouting(settings::AdaptiveRouting),
    Multicast(settings::Multicast),
    VirtualPort(settings::VirtualPort),
    Deaf {
        at: Target,
    },
    Model {
        at: Target,
        device_id: u16,
    },
    Inactive {
        at: Target,
    },
    Congested {
        at: Target,
        share: Share,
    },
    Unplugged {
        at: Target,
        #[serde(default, deserialize_with = "span")]
        after: Duration,
        #[serde(default, deserialize_with = "some_span")]
        until: Option<Duration>,
    },
    Disabled {
        at: Target,
        #[serde(default, deserialize_with = "span")]
        after: Duration,
    },
    SwappedLids {
        at: Target,
        with: Target,
        #[serde(default, deserialize_with = "span")]
        after: Duration,
    },
    Moved {
        at: Target,
        to: Target,
    },
    Route {
        at: Target,
        to: Target,
        /// Without a port, the switch has no entry for the destination.
        port: Option<u8>,
    },
    StaleRoutes {},
    MinHop {},
    UnbalancedRoutes {},
    HiddenRoutes {
        at: Target,
    },
    Mtu {
        at: Target,
        bytes: u32,
    },
    Silent {
        at: Target,
    },
    RefusesSets {
        at: Target,
    },
    SilentPma {
        at: Target,
    },
    SlowPma {
        at: Target,
        #[serde(deserialize_with = "span")]
        delay: Duration,
    },
    Keys {
        at: Target,
        m_key: Option<String>,
        vendor_key: Option<String>,
    },
    RedirectingPma {
        at: Target,
        q_key: Option<u32>,
    },
    BasicPma {
        at: Target,
    },
    Description {
        at: Target,
        text: String,
    },
    DuplicateGuid {
        at: Target,
        of: Target,
    },
    DuplicateLid {
        at: Target,
        of: Target,
    },
    NoSubnetManager {
        /// A manager configured the fabric and then stopped.
        #[serde(default)]
        configured: bool,
    },
    SubnetManager {
        at: Target,
        state: SmState,
    },
}

impl Fault {
    /// `original` is the topology before any fault. Targets are looked up in it.
    pub(super) fn apply(&self, fabric: &mut Fabric, original: &Snapshot) -> Result<(), String> {
        let both_ends = |at| -> Result<Vec<_>, String> {
            Ok(ports(original, at)?
                .into_iter()
                .flat_map(|port| [Some(port), original[port].peer()])
                .flatten()
                .collect())
        };
        let node = |at| agent(original, at).map(|port| port.node);
        match self {
            Self::Counts { at, old, per_second, stuck_extended } => {
                for port in ports(original, at)? {
                    let counters = &mut fabric.port_mut(port).counters;
                    old.iter().for_each(|(&counter, &count)| counters.add(counter, count, 0.0));
                    per_second.iter().for_each(|(&counter, rate)| counters.add(counter, 0, rate.0));
                    stuck_extended.iter().for_each(|(&counter, &value)| {
                        counters.set_stuck_extended(counter, value as u64)
                    });
                }
            }
            Self::Burst { at, after, counts } => {
                for port in ports(original, at)? {
                    let event = |(&counter, &count)| (*after, Event::Count(port, counter, count));
                    fabric.events.extend(counts.iter().map(event));
                }
            }
            Self::Flapping { every, .. } if every.is_zero() => {
                return Err("every must be longer than zero".into());
            }
            Self::Flapping { at, every } => {
                for end in both_ends(at)? {
                    fabric.port_mut(end).counters.add(
                        Counter::LinkDowned,
                        0,
                        1.0 / every.as_secs_f64(),
                    );
                }
            }
            Self::Degraded { width: None, speed: None, .. } => {
                return Err("a degraded link needs a width or a speed".into());
            }
            Self::Degraded { at, width, speed, configured } => {
                for end in both_ends(at)? {
                    let port = fabric.port_mut(end);
                    let rate = Rate {
                        width: width.unwrap_or(port.rate().width),
                        speed: speed.unwrap_or(port.rate().speed),
                    };
                    port.train(rate);
                    if *configured {
                        port.enable(rate);
                    }
                }
            }
            Self::Fec {
                at,
                mode,
                after,
                one_end,
                ber,
                old_uncorrectable,
                uncorrectable_per_second,
            } => {
                for end in if *one_end { ports(original, at)? } else { both_ends(at)? } {
                    let fec = fabric.port_mut(end).fec.get_or_insert_default();
                    match mode.map(Mode::get) {
                        Some(mode) if after.is_zero() => fec.mode = Some(mode),
                        Some(mode) => fec.change = Some((*after, mode)),
                        None => {}
                    }
                }
                for port in ports(original, at)? {
                    let lanes = fabric.port(port).rate().width.lanes().unwrap_or(0);
                    let fec = fabric.port_mut(port).fec.get_or_insert_default();
                    if let Some(ber) = ber {
                        fec.ber = ber.for_width(lanes)?;
                    }
                    fec.old_uncorrectable =
                        fec.old_uncorrectable.saturating_add(*old_uncorrectable);
                    fec.uncorrectable_per_second +=
                        uncorrectable_per_second.map_or(0.0, |rate| rate.0);
                }
            }
            Self::Cable(cable) => cable.apply(fabric, original)?,
            Self::Phy(phy) => phy.apply(fabric, original)?,
            Self::Firmware(firmware) => firmware.apply(fabric, original)?,
            Self::Sensors(sensors) => sensors.apply(fabric, original)?,
            Self::Settings(settings) => settings.apply(fabric, original)?,
            Self::AdaptiveRouting(routing) => routing.apply(fabric, original)?,
            Self::Multicast(entry) => entry.apply(fabric, original)?,
            Self::VirtualPort(port) => port.apply(fabric, original)?,
            Self::Deaf { at } => {
                both_ends(at)?.into_iter().for_each(|end| fabric.port_mut(end).drops_packets = true)
            }
            Self::Model { at, device_id } => {
                let info = &mut fabric.node_mut(node(at)?).info;
                *info = info.clone().with_device_id(*device_id);
            }
            Self::Inactive { at } => both_ends(at)?
                .into_iter()
                .for_each(|end| fabric.edit(end, |info| info.with_state(PortState::Init))),
            Self::Congested { at, share } => {
                for port in ports(original, at)? {
                    let port = fabric.port_mut(port);
                    let ticks = port.rate().data_rate().unwrap_or(0.0) / 8.0 / BYTES_PER_TICK;
                    port.counters.add(Counter::XmitWait, 0, ticks * share.0);
                }
            }
            Self::Unplugged { after, until: Some(until), .. } if until <= after => {
                return Err("until must be later than after".into());
            }
            Self::Unplugged { at, after, until } => {
                for port in ports(original, at)? {
                    let back = until.zip(original[port].peer());
                    fabric.events.push((*after, Event::Unplug(port)));
                    fabric.events.extend(back.map(|(at, peer)| (at, Event::Replug(port, peer))));
                }
            }
            Self::Disabled { at, after } => {
                let events =
                    ports(original, at)?.into_iter().map(|port| (*after, Event::Disable(port)));
                fabric.events.extend(events);
            }
            Self::SwappedLids { at, with, after } => fabric
                .events
                .push((*after, Event::SwapLids(agent(original, at)?, agent(original, with)?))),
            Self::Moved { at, to } => {
                let from = ports(original, at)?;
                let to = selections(original, to)?;
                let to: Vec<_> = to.iter().filter_map(|it| Some(it.node.port(it.port?))).collect();
                if from.len() != to.len() {
                    return Err("at and to must each name one port".into());
                }
                from.into_iter().zip(to).try_for_each(|(from, to)| fabric.swap_cables(from, to))?;
            }
            Self::Route { at, to, port } => {
                let lid = to.destination().map(|it| it.lid()).filter(|lid| lid.is_unicast());
                let lid = lid.unwrap_or(fabric.port(agent(original, to)?).info.lid());
                fabric.set_route(node(at)?, lid, port.unwrap_or(NO_ROUTE))?;
            }
            Self::StaleRoutes {} => fabric.freeze_routes(),
            Self::MinHop {} => {
                fabric.routing_options.min_hop = true;
                fabric.routing = None;
            }
            Self::UnbalancedRoutes {} => fabric.routing_options.unbalanced = true,
            Self::HiddenRoutes { at } => _ = fabric.hidden_tables.insert(node(at)?),
            Self::Mtu { at, bytes } => {
                let mtu: Mtu =
                    bytes.to_string().parse().map_err(|error| format!("the MTU {error}"))?;
                ports(original, at)?
                    .into_iter()
                    .for_each(|port| fabric.edit(port, |info| info.with_neighbor_mtu(mtu)));
            }
            Self::Silent { at } => {
                ports(original, at)?.iter().for_each(|it| fabric.node_mut(it.node).is_silent = true)
            }
            Self::RefusesSets { at } => {
                fabric.read_only.extend(ports(original, at)?.iter().map(|port| port.node))
            }
            Self::SilentPma { at } => fabric.node_mut(node(at)?).pma_is_silent = true,
            Self::SlowPma { at, delay } => fabric.node_mut(node(at)?).pma_delay = *delay,
            Self::Keys { at, m_key, vendor_key } => {
                let parse = |text: &String| text.parse::<Key>().map_err(|error| error.to_string());
                if let Some(key) = m_key.as_ref().map(parse).transpose()? {
                    for plane in original.planes_of(agent(original, at)?) {
                        fabric.edit(plane, |info| info.with_m_key(key).with_m_key_protection(2));
                    }
                }
                if let Some(key) = vendor_key.as_ref().map(parse).transpose()? {
                    fabric.node_mut(node(at)?).vendor_key = key;
                }
            }
            Self::RedirectingPma { at, q_key } => {
                let node = fabric.node_mut(node(at)?);
                node.pma_qp = 0x42;
                node.pma_q_key = *q_key;
            }
            Self::BasicPma { at } => {
                fabric.node_mut(node(at)?).offered = PmaCapabilities::XMIT_WAIT
            }
            Self::Description { at, text } => {
                fabric.topology[node(at)?].description = Some(text.clone())
            }
            Self::DuplicateGuid { at, of } => {
                let copy = agent(original, at)?;
                let source = agent(original, of)?;
                for plane in original.planes_of(copy) {
                    fabric.topology[plane].guid = Some(fabric.port_guid(source));
                }
                let info = &mut fabric.node_mut(copy.node).info;
                *info = info.clone().with_node_guid(original[source.node].guid);
            }
            Self::DuplicateLid { at, of } => fabric.give_lid(
                agent(original, at)?,
                fabric.port(agent(original, of)?).info.lid(),
                0,
            ),
            Self::NoSubnetManager { configured: true } => fabric.remove_managers(),
            Self::NoSubnetManager { configured: false } => fabric.unconfigure(),
            Self::SubnetManager { at, state } => fabric.add_manager(agent(original, at)?, *state),
        }
        Ok(())
    }
}
