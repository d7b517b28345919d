//! `check --audit`, `partitions`, adaptive routing and virtual ports.

use serde_json::json;

use super::{Site, codes};

const STANDBY: &str = "{ kind = 'subnet-manager', at = 'node08', state = 'standby' }";
const STATIC: &str = "{ kind = 'adaptive-routing', sls = [] }";

fn site_with(faults: &[&str], rest: &str) -> Site {
    let faults: String = faults.iter().map(|fault| format!("{{ {fault} }},")).collect();
    let tree = "uptime = '10m'\nber = 1e-9\nfat_tree = { radix = 4, pods = 2 }";
    Site::with(&[("s.toml", &format!("{tree}\nfault = [{STANDBY}, {STATIC}, {faults}]\n{rest}"))])
}

fn site(faults: &[&str]) -> Site {
    site_with(faults, "")
}

#[track_caller]
fn finds_once(site: &Site, code: &str, severity: &str, words: &str) {
    let report = site.run("check --audit --sim s.toml --json").json();
    assert_eq!(codes(&report), [code], "{}", report["findings"]);
    let finding = &report["findings"][0];
    assert!(finding["severity"] == severity && finding.to_string().contains(words), "{finding}");
    site.run("snapshot s.json --audit --sim s.toml");
    assert_eq!(
        site.run("check --audit --from s.json --json").json()["findings"],
        report["findings"]
    );
}

#[test]
fn a_healthy_fabric_has_no_finding_and_no_gap() {
    let old = "kind = 'settings', at = 'node03', pkey_violations = 7";
    let report = site(&[old]).run("check --audit --sim s.toml --json").json();
    assert!(codes(&report).is_empty(), "{}", report["findings"]);
    let unchecked = report["unchecked"].as_array().unwrap();
    assert!(unchecked.iter().all(|entry| entry["why"].is_null()), "{unchecked:?}");
}

#[test]
fn each_wrong_setting_is_found_once() {
    let lanes =
        |first: &str| format!("sl_to_vl = [{first}, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7]");
    for (at, keys, code, severity, words) in [
        ("node03", "pkeys = [0xffff, 0x12]", "no-full-member", "warning", "partition 0x0012"),
        ("node03", "pkey_violations_per_second = 20", "key-violations", "warning", "wrong P_Key"),
        ("node03", "sm_lid = 999", "wrong-manager", "warning", "at LID 999"),
        ("node03", &lanes("15, 1"), "sl-unusable", "error", "SL 0 is mapped to VL 15"),
        ("node03", &lanes("0, 15"), "sl-unusable", "notice", "SL 1 is mapped to VL 15"),
        (
            "leaf00-01:3",
            &lanes("0, 9"),
            "sl-unusable",
            "warning",
            "SL 1 is mapped to VL 9 on leaf00-01:3",
        ),
        (
            "leaf00-01:3",
            "vl_weights = [4, 4, 0, 4, 4, 4, 4, 4]",
            "sl-unusable",
            "warning",
            "service levels 2 and 10 are mapped",
        ),
        ("node03", &lanes("0, 0"), "settings-differ", "warning", "SL2VL differs on 1 port"),
        (
            "leaf00-01:1",
            "enforces_partitions = true",
            "settings-differ",
            "warning",
            "is set for both directions on leaf00-01:1, but is off on 7 similar ports",
        ),
        ("leaf00-01:3", "head_of_queue_life = 9", "settings-differ", "warning", "9 on leaf00-01:3"),
    ] {
        let site = site(&[&format!("kind = 'settings', at = '{at}', {keys}")]);
        finds_once(&site, code, severity, words);
        assert!(codes(&site.run("check --sim s.toml --json").json()).is_empty());
    }
    let twin = site(&["kind = 'description', at = 'node03', text = 'node04 mlx5_0'"]);
    finds_once(&twin, "duplicate-description", "warning", "2 nodes");
    let adaptive = site(&["kind = 'adaptive-routing', at = 'leaf00-01', sls = [1, 2, 3]"]);
    finds_once(&adaptive, "adaptive-routing-mismatch", "warning", "on for SL 1-3: leaf00-01");
    let alone = Site::with(&[("s.toml", "fat_tree = { radix = 4, pods = 2 }")]);
    finds_once(&alone, "no-standby-manager", "notice", "no standby");
}

#[test]
fn a_key_is_missing_only_where_the_switch_enforces_partitions() {
    let keys = ["node03", "node05"]
        .map(|at| format!("kind = 'settings', at = '{at}', pkeys = [0x7fff, 0x8012]"));
    assert_eq!(site(&[&keys[0], &keys[1]]).run("partitions node03 node05 --sim s.toml").status, 0);
    let leaves = ["00-00", "00-01", "01-00", "01-01"].iter().flat_map(|leaf| {
        [1, 2].map(|port| {
            format!("kind = 'settings', at = 'leaf{leaf}:{port}', enforces_partitions = true")
        })
    });
    let allowed = "kind = 'settings', at = 'leaf01-00:1', pkeys = [0x7fff, 0x8012]".to_owned();
    let faults: Vec<_> = keys.into_iter().chain(leaves).chain([allowed]).collect();
    let site = site(&Vec::from_iter(faults.iter().map(String::as_str)));
    finds_once(&site, "pkey-missing", "error", "node03");
    let pair = site.run("partitions node03 node05 --sim s.toml");
    assert_eq!(pair.status, 1);
    assert!(pair.out.contains("the switch port leaf00-01:1 drops it"), "{}", pair.out);
}

#[test]
fn a_multicast_tree_is_fine_and_a_ring_is_a_loop() {
    let entry =
        |at, ports| format!("kind = 'multicast', at = '{at}', mlid = 0xc021, ports = {ports}");
    let tree = [
        entry("leaf00-00", "[1, 3, 4]"),
        entry("spine00-00", "[1, 2]"),
        entry("spine00-01", "[1]"),
        entry("leaf00-01", "[2, 3]"),
    ];
    let tree = Vec::from_iter(tree.iter().map(String::as_str));
    assert!(codes(&site(&tree).run("check --audit --sim s.toml --json").json()).is_empty());
    let closing = [entry("spine00-01", "[2]"), entry("leaf00-01", "[4]")];
    let ring = site(&[&tree[..], &[&closing[0], &closing[1]]].concat());
    finds_once(&ring, "multicast-loop", "error", "0xc021 travel in a loop of 4 links");
}

#[test]
fn a_port_below_its_groups_mtu_or_rate_cannot_join() {
    // MTU 4096 and 200 Gb/s.
    let record =
        format!("ff12401bffff000000000000ffffffff{}00000b1bc0008500ffff91", "00".repeat(16));
    let group = format!("attribute = [{{ name = 'McMemberRecord', hex = '{record}' }}]");
    assert!(
        codes(&site_with(&[], &group).run("check --audit --sim s.toml --json").json()).is_empty()
    );
    let slow =
        site_with(&["kind = 'degraded', at = 'node03', speed = 'EDR', configured = true"], &group);
    let small = [
        "kind = 'mtu', at = 'node03', bytes = 2048",
        "kind = 'mtu', at = 'leaf00-01:1', bytes = 2048",
    ];
    for (site, words) in
        [(slow, "node03 mlx5_0:1 has 100 Gb/s"), (site_with(&small, &group), "has MTU 2048")]
    {
        let text = site.run("check --audit --sim s.toml").out;
        assert!(
            text.contains("1 port cannot join the IPoIB group") && text.contains(words),
            "{text}"
        );
    }
}

#[test]
fn partitions_are_listed_by_host_range() {
    let member =
        |host, key| format!("kind = 'settings', at = 'node0{host}', pkeys = [0x7fff, {key}]");
    let faults =
        [member(2, "0x8012"), member(3, "0x12"), member(4, "0x12"), member(5, "0x12, 0x8012")];
    let site = site(&Vec::from_iter(faults.iter().map(String::as_str)));
    let text = site.run("partitions --sim s.toml").out;
    assert!(
        text.contains("0x0012  full     2      node[02,05]\n0x0012  limited  2      node[03-04]\n"),
        "{text}"
    );
    let first = &site.run("partitions --sim s.toml --json").json()["partitions"][0];
    assert_eq!(json!([first["pkey"], first["limited"]]), json!([0x12, ["node03", "node04"]]));
    for (pair, status, usable) in [
        ("node02 node03", 0, json!([0x12])),
        ("node03 node04", 1, json!([])),
        ("node03 node07", 0, json!([0x7fff])),
    ] {
        let run = site.run(&format!("partitions {pair} --sim s.toml --json"));
        assert_eq!((run.status, &run.json()["usable"]), (status, &usable), "{pair}");
    }
    site.run("snapshot plain.json --sim s.toml");
    site.run("partitions --from plain.json").fails(2, "snapshot --audit");
    let text = site.run("check --audit --from plain.json").out;
    assert!(
        text.contains("the P_Key tables of") && text.contains("the multicast tables of"),
        "{text}"
    );
}

#[test]
fn hosts_that_cannot_talk_get_their_partitions_and_a_next_step() {
    let site = site(&[
        "kind = 'settings', at = 'node03', pkeys = [0x7fff, 0x8012]",
        "kind = 'settings', at = 'node05', pkeys = [0x7fff, 0x8013]",
    ]);
    let text = site.run("partitions node03 node05 --sim s.toml").out;
    for words in [
        "node03 is a full member of 0x0012, and a limited member of 0x7fff.",
        "node05 is a full member of 0x0013,",
        "-> To let them talk, put both in one partition",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn whether_a_virtual_port_can_talk_is_unknown() {
    let site = site(&[
        "kind = 'virtual-port', at = 'node03', guid = '0x1122334455667701', description = 'vm1 mlx5_0'",
        "kind = 'virtual-port', at = 'node03', guid = '0x1122334455667702', description = 'node03 mlx5_2', lid = 900",
    ]);
    for pair in ["vm1 node01", "node01 900", "vm1 0x1122334455667702"] {
        let run = site.run(&format!("partitions {pair} --sim s.toml"));
        assert!(run.status == 3 && run.out.contains("virtual ports are not read"), "{}", run.out);
        let answer = site.run(&format!("partitions {pair} --sim s.toml --json")).json();
        assert_eq!(json!([answer["can_talk"], answer["usable"]]), json!([null, []]));
    }
    assert_eq!(site.run("partitions node03 node01 --sim s.toml").status, 0);
    assert!(site.run("partitions vm1 --sim s.toml").err.contains("of its physical port"));
}

#[test]
fn adaptive_routing_decides_how_routes_are_described() {
    let adaptive = site(&["kind = 'adaptive-routing', sls = [1]"]);
    for (site, words) in
        [(site(&[]), "Adaptive routing is off"), (adaptive, "Adaptive routing is on")]
    {
        for command in ["route node01 node07", "impact leaf00-01:3", "check --routes"] {
            let text = site.run(&format!("{command} --sim s.toml")).out;
            assert!(text.contains(words), "{command}: {text}");
        }
        assert!(!site.run("check --routes --no-phy --sim s.toml").out.contains(words));
    }
}

#[test]
fn a_virtual_machine_is_a_host_with_adapters_and_lids() {
    let site = site(&[
        "kind = 'virtual-port', at = 'node03', guid = '0x1122334455667701', description = 'vm1 mlx5_0', lid = 100",
        "kind = 'virtual-port', at = 'node05', guid = '0x1122334455667702', description = 'vm1 mlx5_1'",
        "kind = 'virtual-port', at = 'node06', guid = '0x1122334455667703', description = 'twin mlx5_0'",
        "kind = 'virtual-port', at = 'node07', guid = '0x1122334455667704', description = 'twin mlx5_0'",
    ]);
    let json = |command| site.run(&format!("{command} --sim s.toml --json")).json();
    let report = json("check --hosts vm1,node07");
    assert_eq!(codes(&report), [""; 0]);
    let physical = json("check --hosts node03,node05,node07");
    assert_eq!(report["coverage"]["links"], physical["coverage"]["links"]);
    assert_eq!(codes(&json("check --hosts vm2,node07")), ["host-missing"]);
    assert_eq!(json("links vm1")["links"].as_array().unwrap().len(), 2);
    site.run("links twin --sim s.toml").fails(2, "fits 2 nodes");
    assert_eq!(json("route node07 100")["destination"]["node"], "node03 mlx5_0");
    assert_eq!(json("route 100 node07")["arrives"], true);
}

#[test]
fn virtual_ports_are_listed_and_stand_for_their_adapter() {
    let site = site(&[
        "kind = 'virtual-port', at = 'node03', guid = '0x1122334455667701', description = 'vm1 mlx5_0'",
        "kind = 'virtual-port', at = 'node03', guid = '0x1122334455667702', lid = 900",
    ]);
    let text = site.run("discover --sim s.toml").out;
    let mut lines = text.lines().skip_while(|line| !line.contains("node03"));
    assert!(lines.nth(1).unwrap().contains("virtual port 1 vm1 mlx5_0"), "{text}");
    let links =
        |target| site.run(&format!("links {target} --sim s.toml --json")).json()["links"].clone();
    for target in ["vm1", "0x1122334455667701", "fe80::1122:3344:5566:7702", "900"] {
        assert_eq!(links(target), links("node03"), "{target}");
    }
    for command in ["check vm1", "route vm1 node07", "impact vm1", "query ni vm1"] {
        let run = site.run(&format!("{command} --sim s.toml"));
        assert_eq!(run.status, 0, "{command}: {}", run.err);
    }
}
