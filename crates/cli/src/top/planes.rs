//! The planes of an XDR port, as one row.

use std::collections::HashMap;

use ibscope_fabric::{Planes, PortId, Snapshot};

use super::sheet::Port;

/// The planes of each row. An ordinary port is its own only plane.
pub(super) fn rows(snapshot: &Snapshot, planes: &Planes, ports: Vec<PortId>) -> Vec<Vec<PortId>> {
    let mut rows: Vec<Vec<PortId>> = Vec::new();
    let mut places = HashMap::new();
    for port in ports {
        let is_plane = !planes.is_empty()
            && !snapshot[port.node].is_inner_port(port.number)
            && snapshot.link(port).is_none_or(|link| planes.is_plane(snapshot, link));
        let mut place = rows.len();
        if is_plane {
            place = *places.entry(planes.aggregated_port(snapshot, port)).or_insert(place);
        }
        match rows.get_mut(place) {
            Some(row) => row.push(port),
            None => rows.push(vec![port]),
        }
    }
    rows
}

/// One row for `each` plane. Traffic is the sum, and waiting is that of the worst plane.
pub(super) fn join(snapshot: &Snapshot, planes: &Planes, mut each: Vec<(PortId, Port)>) -> Port {
    if let [(id, only)] = &mut each[..] {
        // A link inside a switch is no cable, and is listed only if it has errors.
        let link = snapshot.link(*id).filter(|link| link.joins_chips());
        if link.is_some() {
            only.represents_link = !only.errors.is_empty();
        }
        return std::mem::take(only);
    }
    let errors = each.iter().flat_map(|(id, plane)| {
        let number = planes.plane_number(snapshot, *id).unwrap_or(id.number);
        plane.errors.iter().map(move |(name, count)| (format!("plane {number} {name}"), *count))
    });
    let errors = errors.collect();
    if each.iter().any(|(id, _)| snapshot[*id].peer().is_some()) {
        each.retain(|(id, _)| snapshot[*id].peer().is_some());
    }
    let all = || each.iter().map(|(_, plane)| plane);
    let Some((id, first)) = each.first() else { return Port::default() };
    let whole = planes.aggregated_port(snapshot, *id);
    let link = snapshot.link(*id).map(|link| planes.link(snapshot, link));
    Port {
        key: (snapshot[whole.node].guid.0, whole.number),
        node: snapshot[whole.node].name(),
        peer: first.peer,
        represents_link: match &link {
            Some(link) => link.ends()[0] == whole,
            None => all().any(|plane| plane.represents_link),
        },
        peer_placeholder: first.peer_placeholder.clone(),
        rate: link.and_then(|link| link.rate_words()).unwrap_or_else(|| first.rate.clone()),
        read_error: all().find_map(|plane| plane.read_error.clone()),
        capacity: all().map(|plane| plane.capacity).sum(),
        sent: all().map(|plane| plane.sent).sum(),
        received: all().map(|plane| plane.received).sum(),
        wait: all().filter_map(|plane| plane.wait).max_by(|a, b| a.0.total_cmp(&b.0)),
        seconds: all().find_map(|plane| plane.seconds),
        errors,
    }
}

#[cfg(test)]
mod tests {
    use ibscope_core::{CollectOptions, Source};

    use crate::top::sheet::Sheet;

    #[test]
    fn a_cable_is_one_row_with_the_sum_of_its_planes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("xdr.toml");
        let scenario = "load = 0.25
            fat_tree = { radix = 4, pods = 1, planes = true }
            fault = [{ kind = 'counts', at = 'node03:3', per_second.symbol_error = 40 }]";
        std::fs::write(&path, scenario).unwrap();
        let interval = Some(std::time::Duration::from_secs(2));
        let options = CollectOptions { interval, ..CollectOptions::default() };
        let snapshot = Source::simulated(path).collect(options).unwrap().snapshot;
        let sheet = Sheet::of_fabric(&snapshot, None, "");

        let links: Vec<_> = sheet.ports.iter().filter(|port| port.represents_link).collect();
        assert_eq!(links.len(), 8);
        for link in links {
            assert_eq!(link.rate, "4xXDR");
            assert!((link.sent.unwrap() / 200e9 - 1.0).abs() < 0.01);
        }
        let host = sheet.ports.iter().find(|port| port.node == "node03 mlx5_0").unwrap();
        assert_eq!(sheet.ports[host.peer.unwrap()].name(), "leaf00-01:1");
        assert_eq!(host.errors[0].0, "plane 3 symbol_error");
    }
}
