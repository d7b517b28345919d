//! What the listings, the map and the metrics show of an XDR fabric.

use std::collections::HashSet;

use super::*;

/// The data of the map that `report` writes.
pub(super) fn map_data(site: &Site, options: &str) -> Value {
    site.run(&format!("report map.html --sim xdr.toml{options}"));
    let page = fs::read_to_string(site.path("map.html")).unwrap();
    let data = &page[page.find("{\"source\":").unwrap()..];
    serde_json::Deserializer::from_str(data).into_iter().next().unwrap().unwrap()
}

#[test]
fn listings_have_each_switch_and_each_cable_once() {
    let site = site(&["kind = 'sensors', at = 'leaf00-01/U3', temperature = 80"]);
    let run = |command: &str| site.run(&format!("{command} --sim xdr.toml"));
    let switches = run("switches --json").json()["switches"].clone();
    assert_eq!(column(&switches, "name"), ["leaf00-00", "leaf00-01", "spine00-00", "spine00-01"]);
    assert_eq!([&switches[1]["celsius"], &switches[1]["chips"][2]["celsius"]], [80.0, 80.0]);

    let text = run("discover").out;
    assert_eq!([text.matches("\nswitch ").count(), text.matches(" 4xXDR ").count()], [4, 12]);
    let dot = run("discover --format dot").out;
    assert_eq!([dot.matches("shape=box").count(), dot.matches(" -- ").count()], [4, 8]);
    assert_eq!(run("discover --json").json()["links"].as_array().unwrap().len(), 8);
    assert_eq!(run("links --down leaf00-01 --json").json()["links"].as_array().unwrap().len(), 140);

    let counters = run("counters leaf00-01:1 --interval 2s").out;
    assert_eq!(counters.matches(" 160.0 Gb/s (20.0%)").count(), 2, "{counters}");
    assert_eq!(counters.matches(" 40.0 Gb/s (20.0%)").count(), 8, "{counters}");
    run("counters leaf00-01:1 --reset").fails(0, "Cleared the counters of 4 ports");
}

#[test]
fn impact_counts_cables_and_the_rate_of_their_planes() {
    let site = site(&[]);
    for (target, links, cut_off, left) in [
        ("leaf00-01:3", 1, 0, json!([1, 800.0])),
        ("leaf00-01/U2:3", 1, 0, json!([2, 1400.0])),
        ("node03:1", 1, 1, json!([0, 0.0])),
        ("leaf00-01", 4, 2, json!([0, 0.0])),
        ("spine00-01/U4", 2, 0, json!([2, 1400.0])),
    ] {
        let impact = site.run(&format!("impact {target} --sim xdr.toml --json")).json();
        let count = |key: &str| impact[key].as_array().unwrap().len();
        let capacity = &impact["capacity"][0];
        assert_eq!([count("links"), count("cut_off_ports")], [links, cut_off], "{target}");
        assert_eq!(json!([capacity["links_left"], capacity["gbps_left"]]), left, "{target}");
    }
}

#[test]
fn the_map_has_one_switch_and_one_link_with_the_figures_of_each_plane() {
    let site = site(&[
        "kind = 'counts', at = 'node03:3', old.symbol_error = 900, per_second.symbol_error = 40",
        "kind = 'unplugged', at = 'leaf00-00/U1:4'",
    ]);
    let data = map_data(&site, "");
    let nodes = data["nodes"].as_array().unwrap();
    let node = |name: &str| nodes.iter().find(|node| node["name"] == name).unwrap();
    let ports: usize = nodes.iter().map(|node| node["ports"].as_array().unwrap().len()).sum();
    assert_eq!((nodes.len(), ports), (8, 16));
    assert_eq!(column(&node("leaf00-00")["ports"], "rate"), ["4xXDR", "4xXDR", "4xXDR", "3xXDR"]);

    let port = &node("node03 mlx5_0")["ports"][0];
    assert_eq!(nodes[port["peer"][0].as_u64().unwrap() as usize]["name"], "leaf00-01");
    assert!(port["values"][0].as_u64() > Some(900) && port["planes"][0]["values"][0] == 0);
    assert_eq!(port["values"][0], port["planes"][2]["values"][0]);
    assert_eq!(column(&data["findings"], "code")[..2], ["plane-missing", "link-errors"]);
    for end in (0..2).flat_map(|at| data["findings"][at]["ports"].as_array().unwrap()) {
        let node = nodes.iter().find(|node| node["guid"] == end["node_guid"]).unwrap();
        assert!(node["ports"].as_array().unwrap().iter().any(|it| it["number"] == end["port"]));
    }
}

#[test]
fn the_metrics_tell_planes_apart_and_give_a_switch_one_name() {
    let site = site(&[]);
    let source = ibscope_core::Source::simulated(site.path("xdr.toml"));
    let snapshot = source.collect(ibscope_core::CollectOptions::default()).unwrap().snapshot;
    let mut text = Vec::new();
    ibscope_output::metrics::fabric::write(&mut text, &snapshot).unwrap();
    let text = String::from_utf8(text).unwrap();
    let series = text.lines().filter(|line| !line.starts_with('#'));
    let series: Vec<_> = series.map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(series.iter().collect::<HashSet<_>>().len(), series.len());
    let count = |name: &str, label: &str| {
        series
            .iter()
            .filter(|it| it.starts_with(&format!("{name}{{")) && it.contains(label))
            .count()
    };
    assert_eq!(count("infiniband_switch_info", "switch=\"leaf00-01\""), 4);
    assert_eq!(count("infiniband_switch_temperature_celsius", "chip=\"3\""), 4);
    assert_eq!(count("infiniband_switch_power_supply_watts", ""), 4 * 2);
    assert_eq!(count("infiniband_hca_port_transmit_data_bytes_total", "plane=\"3\""), 4);
    assert!(!text.contains("Q3400_RA"));
}
