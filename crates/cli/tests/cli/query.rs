//! `query` and `sa`, which ask for single attributes and records.

use super::*;

#[test]
fn query_reads_every_attribute_by_name_route_and_lid() {
    let listed = run("query --list --json").json();
    let names: Vec<_> = listed["attributes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|attribute| attribute["name"].as_str().unwrap())
        .collect();
    assert!(names.len() > 30);
    let lacking =
        "AdaptiveRoutingInfo VirtualizationInfo VPortInfo VPortState VNodeInfo VNodeDescription";
    for name in names.into_iter().filter(|&name| name != "SmInfo") {
        let by_route = run(&format!("query {name} 0,1:5 --sim demo --json"));
        if lacking.split(' ').any(|it| it == name) {
            by_route.fails(1, "unsupported attribute");
        } else {
            let fields = &by_route.json()["records"][0]["fields"];
            assert!(!fields.as_object().unwrap().is_empty(), "{name}");
        }
    }
    let fields = |target: &str| {
        run(&format!("query pi {target} --sim demo --json")).json()["records"][0]["fields"].clone()
    };
    let by_name = fields("gpu42");
    assert_eq!(
        (&by_name["LinkWidthActive"], &by_name),
        (&json!(1), &fields(&by_name["Lid"].to_string()))
    );
    run("query lft gpu01 --sim demo").fails(1, "no switch");
    run("query ni 0,1,9 --sim demo").fails(3, "Get NodeInfo at route 0,1,9: no answer");
}

#[test]
fn keys_and_partitions_are_used_and_never_shown() {
    let site = Site::with(&[
        ("locked.toml", "m_key = '0xfeedface'\nfat_tree = { radix = 4, pods = 1 }"),
        ("key", "0xfeedface\r\n"),
    ]);
    site.run("check --sim locked.toml").fails(3, "--m-key");
    for command in [
        "check",
        "fec",
        "query pi 0",
        "query pi 0 --raw",
        "query pi 0 --json",
        "sa pir --json",
        "snapshot -",
    ] {
        let done = site.run(&format!("{command} --sim locked.toml --m-key-file key"));
        assert!(
            done.status == 0 && !done.out.contains("feedface") && !done.out.contains("4277009102"),
            "{command}: {}",
            done.err
        );
    }
    run("query pc 1:1 --sim demo --pkey-index 1").fails(3, "no answer");
}

#[test]
fn sa_matches_fields_and_puts_a_refusal_in_words() {
    let count = |query: &str| {
        run(&format!("sa {query} --sim demo --json")).json()["records"].as_array().unwrap().len()
    };
    assert_eq!(
        [
            "nr",
            "nr NodeType=switch",
            "nr lid=9999",
            "lr FromLID=1",
            "pir CapMask=2",
            "pr SLID=41 DLID=50"
        ]
        .map(count),
        [104, 40, 0, 8, 1, 1]
    );
    let site = Site::with(&[("big.toml", "fat_tree = { radix = 40, pods = 3 }")]);
    site.run("sa pr --sim big.toml").fails(1, "lacks the resources");
}
