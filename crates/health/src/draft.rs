//! A finding as a rule writes it, before it is silenced or merged with other findings.

use std::collections::HashMap;

use ibscope_fabric::local::LocalPort;
use ibscope_fabric::{Node, PortId, PortName, printable};

use crate::finding::{Code, Finding, Severity, Subject, SubjectKind, stable_order};
use crate::possible_cause::PossibleCause;

/// The subject of a finding, with the key that tells it from other subjects of its kind.
pub(crate) struct About(SubjectKind, String);

impl About {
    /// The cable that has these ends.
    pub(crate) fn link<'a>(ends: impl IntoIterator<Item = &'a PortName>) -> Self {
        let lowest = ends.into_iter().min_by_key(|&port| stable_order(port));
        Self(SubjectKind::Link, lowest.map(port_key).unwrap_or_default())
    }

    pub(crate) fn port(port: &PortName) -> Self {
        Self(SubjectKind::Port, port_key(port))
    }

    pub(crate) fn node(node: &Node) -> Self {
        let key = if node.guid.0 == 0 { node.name() } else { node.guid.to_string() };
        Self(SubjectKind::Node, key)
    }

    pub(crate) fn host(name: &str) -> Self {
        Self(SubjectKind::Host, printable(name).into_owned())
    }

    pub(crate) fn partition(pkey: u16) -> Self {
        Self(SubjectKind::Partition, format!("{pkey:#06x}"))
    }

    /// A node of which only the port that faces it is known.
    pub(crate) fn node_behind(port: &PortName) -> Self {
        Self(SubjectKind::Node, format!("behind-{}", port_key(port)))
    }

    /// `topic` tells apart the findings about the subnet that have one code.
    pub(crate) fn subnet(topic: impl ToString) -> Self {
        Self(SubjectKind::Subnet, printable(&topic.to_string()).into_owned())
    }

    pub(crate) fn whole_subnet() -> Self {
        Self::subnet("subnet")
    }
}

fn port_key(port: &PortName) -> String {
    if port.node_guid.0 == 0 { format!("{}:{}", port.name, port.port) } else { port.target() }
}

/// A piece of hardware whose symptoms are merged into one finding.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Component {
    /// A cable, by its lower end. Port 0 stands for a whole switch.
    Cable(PortId),
    /// One kind of fault on the planes of an aggregated port. Port 0 stands for a switch's chips.
    Planes(PortId, Code),
    /// One of this host's ports, by its device and number.
    HostPort(String, u8),
}

pub(crate) struct Draft {
    pub(crate) finding: Finding,
    /// How many of the finding's ports are in each place where the fault is. A silence covers the
    /// finding only if it names a port in every place.
    place_sizes: Vec<usize>,
    /// What the finding is a symptom of.
    pub(crate) components: Vec<Component>,
    /// Whether it tells of the past. A present symptom of the same severity then comes first.
    pub(crate) is_history: bool,
    /// Orders the findings of one code and severity, the heaviest first.
    pub(crate) weight: f64,
    /// In a check of many hosts, the one host that it is about.
    pub(crate) host: Option<String>,
}

impl Draft {
    pub(crate) fn new(
        About(kind, key): About,
        code: Code,
        severity: Severity,
        message: impl Into<String>,
    ) -> Self {
        let finding = Finding {
            id: format!("{code}@{key}"),
            code,
            severity,
            subject: Subject { kind },
            first_seen: None,
            ports: Vec::new(),
            message: message.into(),
            evidence: Vec::new(),
            action: String::new(),
            related: Vec::new(),
            serials: Vec::new(),
            plan_rows: Vec::new(),
            possible_cause: None,
        };
        Self {
            finding,
            place_sizes: Vec::new(),
            components: Vec::new(),
            is_history: false,
            weight: 0.0,
            host: None,
        }
    }

    /// A finding about the cable that has these ends.
    pub(crate) fn on_link(
        ends: impl IntoIterator<Item = PortName>,
        code: Code,
        severity: Severity,
        message: impl Into<String>,
    ) -> Self {
        let ends: Vec<_> = ends.into_iter().collect();
        Self::new(About::link(&ends), code, severity, message).place(ends)
    }

    /// A finding about one of this host's ports, to be merged with that port's other symptoms.
    pub(crate) fn on_host_port(
        port: &LocalPort,
        code: Code,
        severity: Severity,
        message: impl Into<String>,
    ) -> Self {
        let about = About(SubjectKind::Port, port.name().to_string());
        let mut draft = Self::new(about, code, severity, message).place([port.name()]);
        draft.components.push(Component::HostPort(port.device.clone(), port.number));
        draft
    }

    /// Adds ports that are one place, such as the two ends of a cable.
    pub(crate) fn place(mut self, ports: impl IntoIterator<Item = PortName>) -> Self {
        let before = self.finding.ports.len();
        self.finding.ports.extend(ports);
        let added = self.finding.ports.len() - before;
        self.place_sizes.extend((added > 0).then_some(added));
        self
    }

    /// Adds cables, each by its ends.
    pub(crate) fn links(
        self,
        links: impl IntoIterator<Item: IntoIterator<Item = PortName>>,
    ) -> Self {
        links.into_iter().fold(self, Self::place)
    }

    /// Adds ports that are each a place of their own.
    pub(crate) fn ports(self, ports: impl IntoIterator<Item = PortName>) -> Self {
        self.links(ports.into_iter().map(|port| [port]))
    }

    /// The finding's ports, place by place.
    pub(crate) fn places(&self) -> impl Iterator<Item = &[PortName]> {
        let mut rest = &self.finding.ports[..];
        self.place_sizes.iter().filter_map(move |&size| rest.split_off(..size))
    }

    pub(crate) fn evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.finding.evidence.extend(lines);
        self
    }

    pub(crate) fn action(mut self, action: impl Into<String>) -> Self {
        self.finding.action = action.into();
        self
    }

    pub(crate) fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// Marks it as a symptom of `cables`. See [`Component::Cable`].
    pub(crate) fn symptom_of(mut self, cables: impl IntoIterator<Item = PortId>) -> Self {
        self.components.extend(cables.into_iter().map(Component::Cable));
        self
    }

    pub(crate) fn history(self) -> Self {
        // A full counter hides new errors, however long ago it became full.
        let is_harmless = self.finding.code != Code::CounterSaturated;
        Self { is_history: true, ..self }.possible_cause_if(is_harmless, PossibleCause::OldCounts)
    }

    pub(crate) fn possible_cause_if(mut self, condition: bool, cause: PossibleCause) -> Self {
        self.finding.possible_cause = condition.then_some(cause);
        self
    }
}

/// Numbers the findings that would share an ID, as those of two nodes with one GUID do.
pub(crate) fn make_ids_unique(findings: &mut [&mut Finding]) {
    let mut uses = HashMap::<String, usize>::new();
    for finding in findings {
        let uses = uses.entry(finding.id.clone()).or_default();
        *uses += 1;
        if *uses > 1 {
            finding.id = format!("{}#{uses}", finding.id);
        }
    }
}

/// Cuts every line of `finding` to a length that a terminal, a log or a label can hold.
pub(crate) fn shorten_lines(finding: &mut Finding) {
    const MAX_CHARACTERS: usize = 800;
    for line in [&mut finding.message, &mut finding.action].into_iter().chain(&mut finding.evidence)
    {
        if let Some((end, _)) = line.char_indices().nth(MAX_CHARACTERS) {
            line.replace_range(end.., "…");
        }
    }
}
