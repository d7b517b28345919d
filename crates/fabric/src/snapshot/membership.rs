//! The partitions that a port belongs to, and the virtual ports on it.

use ibscope_wire::{Guid, Lid};
use serde::{Deserialize, Serialize};

/// One entry of a port's P_Key table. The field names are keys in snapshot files and in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Membership {
    /// The partition's P_Key, without the membership bit.
    pub pkey: u16,
    /// Whether the port is a full member, not a limited member.
    pub full: bool,
}

/// A virtual port, as of an SR-IOV function. The field names are keys in snapshot files and in JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VirtualPort {
    /// Its number on the physical port.
    pub index: u16,
    /// Its port GUID.
    pub guid: Option<Guid>,
    /// Its LID, if it has one of its own.
    pub lid: Option<Lid>,
    /// Whether its state is Active.
    pub active: Option<bool>,
    /// The GUID of its virtual node.
    pub node_guid: Option<Guid>,
    /// The description of its virtual node. Show it only through [`printable`](crate::printable).
    pub description: Option<String>,
}

impl VirtualPort {
    /// Its description, and its [host names](Self::host_names).
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.description.as_deref().map(str::trim).into_iter().chain(self.host_names())
    }

    /// The host's name that the description starts with, first with its domain and then without.
    pub(crate) fn host_names(&self) -> impl Iterator<Item = &str> {
        let host = self.description.as_deref().and_then(|text| text.split_whitespace().next());
        host.into_iter().flat_map(|host| [host, host.split('.').next().unwrap_or(host)])
    }
}
