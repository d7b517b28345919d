//! Attributes of a whole node.

use crate::{Guid, Lid};

codes! {
    /// What a node is.
    NodeKind(u8) {
        Adapter = 1 "adapter",
        Switch = 2 "switch",
        Router = 3 "router",
    }
}

record! {
    /// A node's name for itself. Any host can set its own.
    NodeDescription[64] = 0x0010 {
        description: String = 0:512 "NodeDesc";
    }
}

record! {
    /// A node's identity, and the port on which it was asked.
    NodeInfo[40] = 0x0011 {
        base_version: u8 = 0:8 "BaseVers";
        class_version: u8 = 8:8 "ClassVers";
        kind: NodeKind = 16:8 "NodeType";
        port_count: u8 = 24:8 "NumPorts";
        system_guid: Guid = 32:64 "SystemGuid";
        node_guid: Guid = 96:64 "Guid";
        port_guid: Guid = 160:64 "PortGuid";
        partition_capacity: u16 = 224:16 "PartCap";
        device_id: u16 = 240:16 "DevId" as Hex;
        revision: u32 = 256:32 "Revision" as Hex;
        /// The port on which the request arrived.
        local_port: u8 = 288:8 "LocalPort";
        vendor_id: u32 = 296:24 "VendorId" as Hex;
    }
}

record! {
    /// A switch's forwarding capacities and settings.
    SwitchInfo[20] = 0x0012 {
        linear_capacity: u16 = 0:16 "LinearFdbCap";
        random_capacity: u16 = 16:16 "RandomFdbCap";
        multicast_capacity: u16 = 32:16 "McastFdbCap";
        linear_top: Lid = 48:16 "LinearFdbTop";
        default_port: u8 = 64:8 "DefPort";
        default_multicast_primary_port: u8 = 72:8 "DefMcastPrimPort";
        default_multicast_other_port: u8 = 80:8 "DefMcastNotPrimPort";
        life_time: u8 = 88:5 "LifeTime";
        state_change: bool = 93:1 "StateChange";
        optimized_sl_to_vl: u8 = 94:2 "OptSLtoVLMapping";
        lids_per_port: u16 = 96:16 "LidsPerPort";
        partition_enforcement_capacity: u16 = 112:16 "PartEnforceCap";
        inbound_enforcement: bool = 128:1 "InboundPartEnf";
        outbound_enforcement: bool = 129:1 "OutboundPartEnf";
        filter_raw_inbound: bool = 130:1 "FilterRawInbound";
        filter_raw_outbound: bool = 131:1 "FilterRawOutbound";
        enhanced_port0: bool = 132:1 "EnhancedPort0";
        multicast_top: u16 = 144:16 "MulticastFDBTop" as Hex;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

    #[test]
    fn node_info_is_read_from_literal_bytes() {
        let bytes = b"\x01\x01\x02\x29SYSTEM--NODE----PORT----\x00\x08\xd2\xf0\x00\x00\x00\xa0\x15\x00\x02\xc9";
        let info = NodeInfo::decode(bytes).unwrap();
        assert_eq!((info.kind(), info.port_count(), info.local_port()), (NodeKind::Switch, 41, 21));
        assert_eq!(info.node_guid().0.to_be_bytes(), *b"NODE----");
        assert_eq!((info.vendor_id(), info.device_id()), (0x2c9, 0xd2f0));
        assert_eq!(
            NodeInfo::decode(&bytes[1..]).unwrap_err().to_string(),
            "NodeInfo needs 40 bytes, but there are 39"
        );
    }

    #[test]
    fn a_description_ends_at_a_nul_or_after_64_bytes() {
        let mut bytes = [b'x'; 64];
        assert_eq!(NodeDescription::decode(&bytes).unwrap().description().len(), 64);
        bytes[1..3].copy_from_slice(&[0xff, 0]);
        assert_eq!(NodeDescription::decode(&bytes).unwrap().description(), "x\u{fffd}");
    }
}
