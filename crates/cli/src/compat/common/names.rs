//! What nodes are called: by the node-name map, or else by their descriptions.

use std::collections::HashMap;

use ibscope_fabric::file::parse_name_map;
use ibscope_fabric::{Client, Error, Node, printable};
use ibscope_wire::Guid;
use ibscope_wire::smp::{Destination, NodeDescription, NodeInfo};

use super::{Args, read_if_there};

pub(crate) const NAME_MAP: (&str, &str) =
    ("--node-name-map FILE", "Names for nodes, by GUID [default: /etc/rdma/ib-node-name-map]");

pub(crate) struct Names(HashMap<Guid, String>);

impl Names {
    /// As in the stock tools, a map that cannot be used costs only a warning.
    pub(crate) fn of(args: &Args) -> Self {
        let map = read_if_there(
            args,
            args.value("--node-name-map"),
            "/etc/rdma/ib-node-name-map",
            parse_name_map,
        );
        let map = map.inspect_err(|error| args.warn(format_args!("going on without {error:#}")));
        Self(map.ok().flatten().unwrap_or_default())
    }

    /// The name of the node `guid`, safe to print.
    pub(crate) fn get(&self, guid: Guid, description: &str) -> String {
        self.0.get(&guid).map_or_else(|| cleaned(description), |name| printable(name).into_owned())
    }

    /// The node at `at`, and its name.
    pub(crate) async fn ask(
        &self,
        client: &Client,
        at: &Destination,
    ) -> Result<(NodeInfo, String), Error> {
        let node: NodeInfo = client.smp_get(at, 0).await?;
        let description: NodeDescription = client.smp_get(at, 0).await?;
        let name = self.get(node.node_guid(), &description.description());
        Ok((node, name))
    }

    pub(crate) fn of_node(&self, node: &Node) -> String {
        self.get(node.guid, node.description.as_deref().unwrap_or_default())
    }
}

/// `text` with a space for each byte that is not printable ASCII.
pub(crate) fn cleaned(text: &str) -> String {
    let text = text.replace(char::REPLACEMENT_CHARACTER, " ");
    text.bytes().map(|byte| if byte.is_ascii_graphic() { byte.into() } else { ' ' }).collect()
}
