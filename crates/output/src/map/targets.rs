//! The other names and the addresses of a node, by which targets.js finds it.

use std::collections::{BTreeMap, HashMap};

use ibscope_fabric::{Node, Snapshot, Target, printable};
use ibscope_wire::{Guid, Lid};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Targets {
    port_count: u8,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    aliases: Vec<String>,
    addresses: Vec<Address>,
    /// An index into [`LabelTables`].
    #[serde(skip_serializing_if = "Option::is_none")]
    label_table: Option<usize>,
}

/// What leads to a port. Port 0 stands for a whole switch.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
struct Address {
    port: u8,
    guid: Option<Guid>,
    lid: Option<Lid>,
    lmc: Option<u8>,
    /// The description of a virtual port.
    name: Option<String>,
}

impl Targets {
    /// `drawn` also has the ports of lost links. `present` is the same node as it is now, unless
    /// it is gone.
    pub(super) fn of(drawn: &Node, present: Option<&Node>, labels: &LabelTables) -> Self {
        let name = drawn.name();
        let aliases = [&drawn.alias, &drawn.description].into_iter().flatten();
        let aliases = aliases.map(|alias| printable(alias.trim()).into_owned());
        let mut addresses = Vec::new();
        for port in drawn.ports().iter().filter(|port| port.guid.is_some() || port.lid.is_some()) {
            let lmc = port.lmc.filter(|&lmc| lmc > 0);
            let (guid, lid) = (port.guid, port.lid);
            addresses.push(Address { port: port.number(), guid, lid, lmc, name: None });
        }
        for port in present.into_iter().flat_map(Node::ports) {
            for entry in &port.virtual_ports {
                let with_guid = |guid| Address { port: port.number(), guid, ..Address::default() };
                let name = entry.description.as_deref().map(|name| printable(name).into_owned());
                addresses.push(Address { lid: entry.lid, name, ..with_guid(entry.guid) });
                addresses.extend(entry.node_guid.map(|guid| with_guid(Some(guid))));
            }
        }
        Self {
            port_count: drawn.port_count,
            aliases: aliases.filter(|alias| *alias != name && !alias.is_empty()).collect(),
            addresses,
            label_table: labels.indexes.get(&Model::of(drawn)).copied(),
        }
    }

    /// Adds the name of one of the switch's chips, and that chip's own targets.
    pub(super) fn add_chip(&mut self, name: String, targets: Option<Self>) {
        self.aliases.push(name);
        if let Some(targets) = targets {
            self.aliases.extend(targets.aliases);
            self.addresses.extend(targets.addresses);
        }
    }
}

/// For each model of switch, the port that each label such as `1/6/2` names. The command line's
/// own parser fills the tables, so the script needs to know no model.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub(super) struct LabelTables {
    tables: Vec<BTreeMap<String, u8>>,
    #[serde(skip)]
    indexes: HashMap<Model, usize>,
}

/// What a switch's labels depend on.
#[derive(PartialEq, Eq, Hash)]
struct Model {
    ids: Option<(u32, u16)>,
    port_count: u8,
    is_switch: bool,
    /// Its description names a slot, as that of a director switch's chip does.
    has_slot: bool,
}

impl Model {
    fn of(node: &Node) -> Self {
        let model = node.description.as_deref().and_then(|text| text.rsplit(':').next());
        Self {
            ids: node.model(),
            port_count: node.port_count,
            is_switch: node.is_switch(),
            has_slot: model.is_some_and(|model| model.matches('/').count() > 1),
        }
    }
}

impl LabelTables {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut all = Self::default();
        for (_, node) in snapshot.nodes().filter(|(_, node)| node.is_switch()) {
            all.indexes.entry(Model::of(node)).or_insert_with(|| {
                all.tables.push(labels_of(node));
                all.tables.len() - 1
            });
        }
        all
    }
}

fn labels_of(switch: &Node) -> BTreeMap<String, u8> {
    let guid = Guid(1);
    let mut bare = Node::new(guid, switch.kind, switch.port_count);
    bare.vendor_id = switch.vendor_id;
    bare.device_id = switch.device_id;
    bare.description.clone_from(&switch.description);
    let mut alone = Snapshot::default();
    alone.add(bare);

    let endings = ["", "/1", "/2", "/1/1", "/1/2", "/2/1", "/2/2"];
    let short = (1..=switch.port_count).flat_map(|cage| endings.map(|end| format!("{cage}{end}")));
    let labels = short.flat_map(|label| [format!("1/{label}"), label]);
    let with_port = |label: String| {
        let target: Target = format!("{guid}:{label}").parse().ok()?;
        Some((label, target.resolve(&alone).ok()?.port?))
    };
    labels.filter(|label| label.contains('/')).filter_map(with_port).collect()
}
