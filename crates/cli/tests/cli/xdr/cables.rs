//! A cable that is pulled or moved is one finding, one event and one difference.

use super::*;

/// A checked fabric, with its snapshot, its topology file and its cabling sheet.
fn known_site() -> Site {
    let site = site(&[]);
    check(&site, " --state state");
    site.run("snapshot before.json --sim xdr.toml");
    for (file, format) in [("plan.topo", "ibnetdiscover"), ("plan.csv", "csv")] {
        let listed = site.run(&format!("discover --sim xdr.toml --format {format}")).out;
        fs::write(site.path(file), listed).unwrap();
    }
    site
}

/// A fault, its findings with a history and with a plan, its events, and its differences.
type Case<'a> = (&'a str, [&'a str; 2], &'a [&'a str], &'a [&'a str]);

#[test]
fn each_change_is_reported_once() {
    let down = ["link-down"; 2];
    let removed = ["link-removed"; 2];
    let cases: [Case<'_>; 6] = [
        (
            "'unplugged', at = 'leaf00-01:3'",
            ["link-lost", "link-missing"],
            &down[..1],
            &removed[..1],
        ),
        (
            "'unplugged', at = 'node03'",
            ["link-lost", "link-missing"],
            &["link-down", "node-left"],
            &["node-removed", "link-removed"],
        ),
        (
            "'unplugged', at = 'spine00-01'",
            ["link-lost", "link-missing"],
            &["link-down", "link-down", "node-left"],
            &["node-removed", "link-removed", "link-removed"],
        ),
        ("'unplugged', at = 'leaf00-01/U1:3'", ["plane-missing"; 2], &down[..1], &removed[..1]),
        (
            "'unplugged', at = 'spine00-01/U1'",
            ["plane-missing"; 2],
            &["link-down", "link-down", "node-left"],
            &["node-removed", "link-removed", "link-removed"],
        ),
        (
            "'moved', at = 'leaf00-01:1', to = 'leaf00-01:9'",
            ["", "link-miswired"],
            &["link-moved"],
            &["link-moved"],
        ),
    ];
    for (fault, [remembered, planned], expected_events, differences) in cases {
        let site = known_site();
        write(&site, "1d 1h", &[&format!("kind = {fault}")]);
        assert_eq!(faults(&check(&site, " --state state")).concat(), remembered, "{fault}");
        assert_eq!(events(&site, ""), expected_events, "{fault}");
        for plan in ["plan.topo", "plan.csv"] {
            let report = check(&site, &format!(" --expect {plan}"));
            assert_eq!(faults(&report), [planned], "{fault} with {plan}: {report}");
            assert_eq!(report["plan"]["cables"], 8);
        }
        let diff = site.run("diff before.json --sim xdr.toml --json").json();
        let mut kinds = column(&diff["differences"], "kind");
        kinds.retain(|&kind| kind != "errors-rose");
        assert_eq!(kinds, differences, "{fault}");
    }
}

#[test]
fn a_pulled_cable_is_one_finding_without_a_history() {
    let report = check(&site(&["kind = 'unplugged', at = 'leaf00-01:3'"]), "");
    assert_eq!(faults(&report), ["uplinks-fewer"]);
    assert_eq!(report["findings"][0]["ports"].as_array().unwrap().len(), 2);
}

#[test]
fn a_sheet_may_list_a_cable_once_or_each_of_its_planes() {
    let site = site(&[]);
    let once = "leaf00-01,1,node03,1\n".to_owned();
    let planes: String = (1..=4).map(|it| format!("leaf00-01/U{it},1,node03,{it}\n")).collect();
    for rows in [once, planes] {
        fs::write(site.path("plan.csv"), format!("switch,switch port,host,host port\n{rows}"))
            .unwrap();
        let run = site.run("check --sim xdr.toml --expect plan.csv --json");
        assert_eq!(
            run.json()["plan"],
            json!({ "cables": 1, "as_planned": 1, "unknown": 0 }),
            "{}",
            run.err
        );
    }
}

#[test]
fn a_forgotten_cable_is_no_longer_expected() {
    let site = known_site();
    write(&site, "1d 1h", &["kind = 'unplugged', at = 'leaf00-01:3'"]);
    let report = check(&site, " --state state");
    let guid = report["findings"][0]["ports"][1]["node_guid"].as_str().unwrap();
    assert_eq!(site.run(&format!("forget {guid}:3 --state state")).status, 0);
    assert_eq!(events(&site, ""), ["link-down", "forgotten"]);
    write(&site, "1d 2h", &["kind = 'unplugged', at = 'leaf00-01:3'"]);
    assert_eq!(faults(&check(&site, " --state state")), [""; 0]);
}

#[test]
fn a_renamed_switch_is_one_event_and_one_difference() {
    let site = known_site();
    let names = [1, 2, 3, 4].map(|chip| {
        format!("kind = 'description', at = 'leaf00-01/U{chip}', text = 'MF0;new:Q3400_RA/U{chip}'")
    });
    write(&site, "1d 1h", &names.each_ref().map(String::as_str));
    assert_eq!(codes(&check(&site, " --state state --expect plan.topo")), [""; 0]);
    assert_eq!(events(&site, " new"), ["node-renamed"]);
    let diff = site.run("diff before.json --sim xdr.toml --json").json();
    assert_eq!(column(&diff["differences"], "new"), ["new"]);
}

#[test]
fn a_silence_for_a_port_covers_each_of_its_planes() {
    let site = site(&["kind = 'counts', at = 'leaf00-01/U3:1', per_second.symbol_error = 40"]);
    fs::write(site.path("site.toml"), "[[silence]]\nat = 'leaf00-01:1'\nuntil = 2999-01-01\n")
        .unwrap();
    assert_eq!(faults(&check(&site, " --config site.toml")), [""; 0]);
}
