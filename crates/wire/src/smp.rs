//! Subnet management packets (SMPs) and their attributes.

mod header;
mod manager;
mod mellanox;
mod node;
mod port;
mod tables;

pub use header::{Destination, DirectedHeader, SmpHeader, request};
pub use manager::{SmInfo, SmState};
pub use mellanox::MlnxExtPortInfo;
pub use node::{NodeDescription, NodeInfo, NodeKind, SwitchInfo};
pub use port::{
    Mtu, PhysicalState, PortCapabilities, PortCapabilities2, PortInfo, PortState, SpeedCapabilities,
};
pub use tables::LinearForwardingTable;

/// An attribute that a subnet management agent answers.
pub trait SmpAttribute: crate::Attribute {}

class_attributes! {
    SmpAttribute: NodeDescription, NodeInfo, SwitchInfo, PortInfo, LinearForwardingTable, SmInfo,
    MlnxExtPortInfo,
}
