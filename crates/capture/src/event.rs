//! What a capture is made of.

use std::fmt;
use std::io::ErrorKind;
use std::time::Duration;

use ibscope_fabric::{Address, Limits};
use ibscope_wire::mad::Class;
use ibscope_wire::{Gid, Lid};

/// One connection to a fabric: what a replay must know besides its MADs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Channel {
    /// The local port, as in `mlx5_0 port 1`.
    pub name: String,
    /// The engine's limits, on which the order of its requests depends.
    pub limits: Limits,
    /// The subnet manager's LID and service level, as the kernel knew them.
    pub manager: Option<(Lid, u8)>,
    /// The port's addresses and partitions, where the job reads them from the kernel, as one word.
    pub attachment: Option<String>,
    pub(crate) opened: Duration,
}

impl Channel {
    /// A connection through the port called `name`.
    pub fn new(name: &str, limits: Limits) -> Self {
        Self {
            name: name.to_owned(),
            limits,
            manager: None,
            attachment: None,
            opened: Duration::ZERO,
        }
    }
}

/// A packet, or something else that happened on a traced connection.
#[derive(Clone)]
pub struct Event(pub(crate) Kind);

/// A captured packet may hold keys, so none of it is shown.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(crate) enum Kind {
    /// Channels are numbered from 0 in the order of these.
    Opened(Channel),
    Packet(Packet),
    /// A frame that holds no MAD.
    Other,
    Note {
        channel: usize,
        clock: Duration,
        note: Note,
    },
}

/// What a transport did that left no packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// It had nothing to deliver, which is when the engine looks at its deadlines.
    Quiet,
    /// The end of a run of such waits, during which no reply could be awaited.
    Idle,
    TimedOut(u32),
    /// It would not send one MAD.
    Refused(ErrorKind),
    /// It would not listen for this class.
    Deaf(Class),
    Failed(String),
}

#[derive(Clone, Default)]
pub(crate) struct Packet {
    pub(crate) time: Option<Duration>,
    /// `None` for bytes that came without their packet.
    pub(crate) ends: Option<Ends>,
    pub(crate) mad: Vec<u8>,
    pub(crate) traced: Option<Tracing>,
}

#[derive(Clone, Default)]
pub(crate) struct Ends {
    pub(crate) source: Address,
    pub(crate) destination: Address,
}

/// What only a trace knows of a packet.
#[derive(Clone, Default)]
pub(crate) struct Tracing {
    pub(crate) channel: usize,
    pub(crate) is_outbound: bool,
    /// The time that the engine had last been told.
    pub(crate) clock: Duration,
    pub(crate) pkey_index: u16,
    /// The length of the message that starts here, if it was not that of one MAD.
    pub(crate) length: Option<usize>,
    /// The RMPP header of a message that had to be cut into segments.
    pub(crate) rmpp: Option<Vec<u8>>,
}

/// A port, without what varies between its packets.
pub(crate) type Port = (Lid, Option<Gid>);

pub(crate) fn port(address: &Address) -> Port {
    (address.lid, address.global.as_ref().map(|global| global.gid))
}

impl Packet {
    pub(crate) fn channel(&self) -> Option<usize> {
        self.traced.as_ref().map(|traced| traced.channel)
    }

    pub(crate) fn source(&self) -> Option<Port> {
        self.ends.as_ref().map(|ends| port(&ends.source))
    }

    pub(crate) fn destination(&self) -> Option<Port> {
        self.ends.as_ref().map(|ends| port(&ends.destination))
    }
}
