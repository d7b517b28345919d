//! The groups of metrics that a scrape can select.

/// A group of metrics. docs/monitoring.md lists the metrics of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Collector {
    /// The findings, and how much was checked.
    Findings,
    /// The names of the nodes, and the other end of each link.
    Names,
    /// The bytes sent and received, and the links' rates.
    Traffic,
    /// The share of time in which a port waits to send.
    Congestion,
    /// The error counters that rose in the window.
    Errors,
    /// The bit error rates.
    Ber,
    /// The switches' hardware and sensors.
    Switches,
    /// Every port counter but the bytes.
    Counters,
    /// The ports' states, LIDs and firmware.
    Ports,
    /// The FEC counters and the PHY counters.
    Fec,
    /// The cables and transceivers.
    Modules,
    /// This host's ports, as node_exporter has them.
    Infiniband,
    /// What node_exporter lacks of this host's ports.
    Driver,
}

impl Collector {
    /// The collectors of a fabric.
    pub const FABRIC: &[Self] = &[
        Self::Findings,
        Self::Names,
        Self::Traffic,
        Self::Congestion,
        Self::Errors,
        Self::Ber,
        Self::Switches,
        Self::Counters,
        Self::Ports,
        Self::Fec,
        Self::Modules,
    ];
    /// The collectors of this host.
    pub const HOST: &[Self] = &[Self::Findings, Self::Infiniband, Self::Driver];

    /// Its name in `collect[]`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Findings => "findings",
            Self::Names => "names",
            Self::Traffic => "traffic",
            Self::Congestion => "congestion",
            Self::Errors => "errors",
            Self::Ber => "ber",
            Self::Switches => "switches",
            Self::Counters => "counters",
            Self::Ports => "ports",
            Self::Fec => "fec",
            Self::Modules => "modules",
            Self::Infiniband => "infiniband",
            Self::Driver => "driver",
        }
    }
}
