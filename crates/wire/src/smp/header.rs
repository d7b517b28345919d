//! The two SMP formats, LID-routed and directed.

use std::fmt;

use crate::field::FieldType;
use crate::mad::{Class, DATA_OFFSET, MadHeader, Method};
use crate::{Key, Lid, Route};

record! {
    /// What every SMP adds to the common header. Offsets count from the start of the MAD.
    SmpHeader[32] {
        m_key: Key = 192:64 "Mkey";
    }
}

record! {
    /// What a directed-route SMP adds. Offsets count from the start of the MAD.
    DirectedHeader[256] {
        returning: bool = 32:1 "Direction";
        hop_pointer: u8 = 48:8 "HopPointer";
        hop_count: u8 = 56:8 "HopCount";
        source_lid: Lid = 256:16 "DrSLID";
        destination_lid: Lid = 272:16 "DrDLID";
        /// Entry 0 is unused.
        initial_path: [u8; 64] = 1024:8 "InitialPath";
        return_path: [u8; 64] = 1536:8 "ReturnPath";
    }
}

impl DirectedHeader {
    /// The route out, unless the hop count overruns the path.
    pub fn route(&self) -> Option<Route> {
        Route::new(self.0[Self::INITIAL_PATH.offset / 8..].get(1..=usize::from(self.hop_count()))?)
    }
}

/// How an SMP finds its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Destination {
    /// Through the switches' forwarding tables.
    Lid(Lid),
    /// Port by port, which needs no subnet manager.
    Route(Route),
}

impl Destination {
    /// The LID to put on the packet.
    pub fn lid(&self) -> Lid {
        match self {
            Self::Lid(lid) => *lid,
            Self::Route(_) => Lid::PERMISSIVE,
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lid(lid) => write!(f, "LID {lid}"),
            Self::Route(route) => write!(f, "route {route}"),
        }
    }
}

/// Builds an SMP, with no transaction ID yet.
pub fn request(
    to: &Destination,
    method: Method,
    attribute_id: u16,
    modifier: u32,
    m_key: Key,
    data: &[u8],
) -> Vec<u8> {
    let class =
        if matches!(to, Destination::Route(_)) { Class::DirectedSubnet } else { Class::Subnet };
    let header = MadHeader::request(class, method, attribute_id, modifier);
    let mut mad = header.into_mad(DATA_OFFSET, &data[..data.len().min(64)]);
    m_key.write(&SmpHeader::M_KEY, &mut mad);
    if let Destination::Route(route) = to {
        let hops = route.ports();
        mad[DirectedHeader::INITIAL_PATH.element(1).offset / 8..][..hops.len()]
            .copy_from_slice(hops);
        DirectedHeader::HOP_COUNT.set(&mut mad, hops.len() as u64);
        Lid::PERMISSIVE.write(&DirectedHeader::SOURCE_LID, &mut mad);
        Lid::PERMISSIVE.write(&DirectedHeader::DESTINATION_LID, &mut mad);
    }
    mad
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

    #[test]
    fn a_directed_smp_has_the_bytes_of_the_specification() {
        let route: Route = "0,1,5".parse().unwrap();
        let mad =
            request(&Destination::Route(route.clone()), Method::Get, 0x15, 3, Key::new(9), &[]);
        assert_eq!(mad[..8], [1, 0x81, 1, 1, 0, 0, 0, 2]);
        assert_eq!(
            mad[16..36],
            [0, 0x15, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 9, 255, 255, 255, 255]
        );
        assert_eq!(mad[128..132], [0, 1, 5, 0]);
        assert_eq!(DirectedHeader::decode(&mad).unwrap().route(), Some(route));
    }

    #[test]
    fn hop_counts_run_from_0_to_63() {
        assert_eq!(DirectedHeader::default().route(), Some(Route::default()));
        assert_eq!(DirectedHeader::default().with_hop_count(64).route(), None);
    }
}
