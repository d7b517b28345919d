//! Communication management (CM): the messages that open and close connections, and what the
//! RDMA connection manager adds to them to reach a service by IP address and port.
//!
//! ```
//! use ibscope_wire::cm::{PortSpace, ServiceId};
//!
//! let nvme = ServiceId::new(PortSpace::Tcp, 4420);
//! assert_eq!(nvme.to_string(), "0x0000000001061144");
//! ```

mod codes;
mod ip;
mod messages;

pub use codes::{AlternatePathStatus, Message, RejectReason, ResolutionStatus, Transport};
pub use ip::{IpHeader, PortSpace, ServiceId};
pub use messages::*;

use crate::mad::ClassPortInfo;

/// Where a message starts in its MAD.
pub const CM_DATA_OFFSET: usize = 24;

/// A message between communication managers.
pub trait CmAttribute: crate::Attribute {}

class_attributes! {
    Communication, CmAttribute:
    ClassPortInfo,
    ConnectRequest "REQ",
    MessageReceiptAck "MRA",
    ConnectReject "REJ",
    ConnectReply "REP",
    ReadyToUse "RTU",
    DisconnectRequest "DREQ",
    DisconnectReply "DREP",
    ServiceIdResolutionRequest "SIDR_REQ",
    ServiceIdResolutionReply "SIDR_REP",
    LoadAlternatePath "LAP",
    AlternatePathResponse "APR",
}
