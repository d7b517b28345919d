//! This host's ports as data, and the choice of one to reach the fabric through.

use std::fmt;

use ibscope_wire::smp::{NodeKind, PhysicalState, PortCapabilities, PortState};
use ibscope_wire::{Guid, Lid};

use crate::printable;

/// One port of a local RDMA device. `None` means that sysfs did not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LocalPort {
    /// The device's name, such as `mlx5_0`.
    pub device: String,
    /// The port's number on the device.
    pub number: u8,
    /// What the device is.
    pub kind: Option<NodeKind>,
    /// `InfiniBand`, `Ethernet` or `Unknown`.
    pub link_layer: String,
    /// The logical state.
    pub state: Option<PortState>,
    /// The physical state.
    pub physical_state: Option<PhysicalState>,
    /// The port GUID.
    pub guid: Option<Guid>,
    /// The LID and service level of the subnet manager.
    pub manager: Option<(Lid, u8)>,
    /// PortInfo's CapabilityMask.
    pub capability_mask: PortCapabilities,
    /// The name of its device file under `/dev/infiniband`.
    pub umad: Option<String>,
}

impl LocalPort {
    /// Port `number` of `device`, of which nothing more is known.
    pub fn new(device: &str, number: u8) -> Self {
        Self { device: device.to_owned(), number, ..Self::default() }
    }

    fn has_smi(&self) -> bool {
        self.link_layer == "InfiniBand" && !self.capability_mask.has(PortCapabilities::SM_DISABLED)
    }

    fn is_active(&self) -> bool {
        self.state == Some(PortState::Active)
    }

    /// Why this port will not do, SMPs aside.
    fn obstacle(&self, need: Need) -> Option<Obstacle> {
        let is_up = self.physical_state == Some(PhysicalState::LinkUp)
            || self.is_active()
            || self.kind == Some(NodeKind::Switch);
        if self.link_layer != "InfiniBand" && need != Need::Gids {
            Some(Obstacle::LinkLayer(self.link_layer.clone()))
        } else if self.device.starts_with("hfi") {
            Some(Obstacle::LinkLayer("Omni-Path".into()))
        } else if !is_up {
            Some(Obstacle::Down(self.physical_state))
        } else if self.umad.is_none() {
            Some(Obstacle::NoUmad)
        } else {
            None
        }
    }
}

impl fmt::Display for LocalPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", printable(&self.device), self.number)
    }
}

/// Why a port cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// It has this link layer instead of InfiniBand.
    LinkLayer(String),
    /// Its link is down.
    Down(Option<PhysicalState>),
    /// The kernel offers no device file for it.
    NoUmad,
    /// It cannot carry SMPs, and has no partner that can.
    NoSmi,
    /// Its device file could not be used, for this reason.
    Unusable(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LinkLayer(layer) => write!(
                f,
                "its link layer is {}, which has no subnet management (ib_smi)",
                printable(layer)
            ),
            Self::Down(Some(state)) => write!(f, "the link is down ({state})"),
            Self::Down(None) => f.write_str("the link is down"),
            Self::NoUmad => {
                f.write_str("it has no umad device: ib_umad is not loaded (modprobe ib_umad)")
            }
            Self::NoSmi => f.write_str(
                "it may not send subnet management packets (ib_smi), as on a virtual function",
            ),
            Self::Unusable(why) => f.write_str(why),
        }
    }
}

/// Which ports a command may use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Wanted {
    /// Only this device.
    pub device: Option<String>,
    /// Only this port number.
    pub port: Option<u8>,
    /// What the job sends.
    pub need: Need,
}

/// What a job needs of a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// Subnet management packets.
    #[default]
    Smps,
    /// Other MADs, by LID. SMPs are welcome.
    Lids,
    /// Other MADs, by GID, which RoCE carries too.
    Gids,
}

/// A way into the fabric. A multi-plane adapter has a device of its own for SMPs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access<'a> {
    /// The port for SMPs, if there is one.
    pub smi: Option<&'a LocalPort>,
    /// The port for all other MADs.
    pub gsi: &'a LocalPort,
}

/// Each port that `wanted` names, with the way in through it or the reason that there is none.
/// Active ports come first, then those whose link is up; SMPs are preferred to none.
pub fn candidates<'a>(
    ports: &'a [LocalPort],
    wanted: &Wanted,
) -> Vec<(&'a LocalPort, Result<Access<'a>, Obstacle>)> {
    let is_named = |port: &&LocalPort| {
        wanted.device.as_ref().is_none_or(|device| *device == port.device)
            && wanted.port.is_none_or(|number| number == port.number)
    };
    let access = |port: &'a LocalPort| {
        port.obstacle(wanted.need).map_or(Ok(()), Err)?;
        // The two devices of a multi-plane adapter share a port GUID, and only one has an SMI.
        let partners = ports.iter().filter(|other| {
            other.guid == port.guid
                && port.guid.is_some_and(|guid| guid.0 != 0)
                && other.has_smi() != port.has_smi()
                && other.obstacle(Need::Smps).is_none()
        });
        match (port.has_smi(), partners.min_by_key(|partner| !partner.is_active())) {
            (true, gsi) => Ok(Access { smi: Some(port), gsi: gsi.unwrap_or(port) }),
            (false, None) if wanted.need == Need::Smps => Err(Obstacle::NoSmi),
            (false, smi) => Ok(Access { smi, gsi: port }),
        }
    };
    let mut found: Vec<_> =
        ports.iter().filter(is_named).map(|port| (port, access(port))).collect();
    found.sort_by_key(|(port, access)| {
        access
            .as_ref()
            .map_or((2, false), |access| (u8::from(!port.is_active()), access.smi.is_none()))
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(device: &str, number: u8, state: PortState, guid: u64) -> LocalPort {
        LocalPort {
            link_layer: "InfiniBand".into(),
            state: Some(state),
            physical_state: Some(if state == PortState::Down {
                PhysicalState::Polling
            } else {
                PhysicalState::LinkUp
            }),
            guid: Some(Guid(guid)),
            umad: Some("umad0".into()),
            ..LocalPort::new(device, number)
        }
    }

    fn order(ports: &[LocalPort], wanted: &Wanted) -> Vec<String> {
        let show = |(port, access): (&LocalPort, Result<Access, _>)| match access {
            Ok(Access { smi, gsi }) => {
                format!("{} + {gsi}", smi.map_or("none".into(), LocalPort::to_string))
            }
            Err(obstacle) => format!("{port}: {obstacle:?}"),
        };
        candidates(ports, wanted).into_iter().map(show).collect()
    }

    #[test]
    fn an_active_port_comes_before_one_that_waits_for_a_manager() {
        let ethernet =
            LocalPort { link_layer: "Ethernet".into(), ..port("a", 1, PortState::Active, 1) };
        let ports = [
            ethernet,
            port("a", 2, PortState::Down, 2),
            port("b", 1, PortState::Init, 3),
            port("c", 1, PortState::Active, 4),
        ];
        let expected = [
            "c port 1 + c port 1",
            "b port 1 + b port 1",
            "a port 1: LinkLayer(\"Ethernet\")",
            "a port 2: Down(Some(Polling))",
        ];
        assert_eq!(order(&ports, &Wanted::default()), expected);
    }

    #[test]
    fn a_multi_plane_adapter_is_paired_from_either_side() {
        let parent = LocalPort {
            capability_mask: PortCapabilities::SM_DISABLED,
            ..port("mlx5_0", 1, PortState::Active, 7)
        };
        let ports = [
            parent,
            port("smi0", 1, PortState::Down, 7),
            port("smi0", 2, PortState::Active, 7),
            port("smi1", 1, PortState::Active, 8),
        ];
        for device in ["mlx5_0", "smi0"] {
            let wanted = Wanted { device: Some(device.into()), ..Wanted::default() };
            assert_eq!(order(&ports, &wanted)[0], "smi0 port 2 + mlx5_0 port 1");
        }
        assert_eq!(order(&ports[..1], &Wanted::default()), ["mlx5_0 port 1: NoSmi"]);
        assert_eq!(
            order(&ports[..1], &Wanted { need: Need::Lids, ..Wanted::default() }),
            ["none + mlx5_0 port 1"]
        );
    }
}
