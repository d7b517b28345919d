//! InfiniBand management datagrams (MADs) and their attributes as bytes. No I/O.
//!
//! Each attribute is declared once, as a table of fields. The table gives the typed accessors,
//! the dump, the JSON and the encoder. Nothing here panics, whatever bytes it is given: decoding
//! checks the length, and a code that has no name is kept as it came.
//!
//! ```
//! use ibscope_wire::smp::{NodeInfo, NodeKind};
//! use ibscope_wire::{Guid, Record};
//!
//! let sent = NodeInfo::default().with_kind(NodeKind::Switch).with_node_guid(Guid(0x2c9));
//! let received = NodeInfo::decode(sent.as_bytes())?;
//! assert_eq!(received.kind(), NodeKind::Switch);
//! assert_eq!(received.node_guid().to_string(), "0x00000000000002c9");
//! # Ok::<(), ibscope_wire::TooShort>(())
//! ```

#[macro_use]
mod macros;

mod catalogue;
pub mod cm;
mod counter;
pub mod dm;
mod field;
mod id;
pub mod mad;
pub mod pma;
mod rate;
mod record;
pub mod sa;
pub mod smp;
mod value;
pub mod vendor;

pub use catalogue::Declared;
pub use counter::{Counter, CounterKind, Unit};
pub use field::{Field, Form};
pub use id::{Gid, Guid, Key, Lid, ParseError, Route};
pub use rate::{Rate, Speed, SpeedField, Width};
pub use record::{Attribute, Layout, Record, TooShort};
pub use value::Value;
