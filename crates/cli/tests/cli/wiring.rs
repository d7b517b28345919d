//! `route`, `diff`, `check --routes` and `check --expect`.

use serde_json::{Value, json};

use super::{Site, codes, run};

const TREE: &str = "fat_tree = { radix = 4, pods = 2 }";

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn a_route_is_the_same_however_its_ends_are_found() {
    let faults = "fault = [{ kind = 'degraded', at = 'node08', width = '1x' },
        { kind = 'counts', at = 'node02', old = { symbol_error = 900000 } },
        { kind = 'counts', at = 'leaf01-01:2', per_second = { port_rcv_errors = 2 } }]";
    let site = Site::with(&[("s.toml", &format!("{TREE}\n{faults}"))]);
    assert_eq!(site.run("snapshot s.json --routes --sim s.toml").status, 0);
    for way in [
        "node02 node08 --sim s.toml",
        "12 18 --sim s.toml",
        "0,1,2 node08:1 --sim s.toml",
        "node02 node08 --sim s.toml --topology s.json",
        "node02 18 --from s.json",
    ] {
        let route = site.run(&format!("route {way} --json")).json();
        assert_eq!(
            json!([route["source"]["lid"], route["destination"]["node"], route["arrives"]]),
            json!([12, "node08 mlx5_0", true])
        );
        assert_eq!(
            column(&route["hops"], "narrowest"),
            json!([false, false, false, false, false, true]),
            "{way}"
        );
        assert_eq!(
            column(&route["hops"], "sickest"),
            // Only the snapshot has a second reading, which shows that the last hop's errors rise.
            json!([!way.contains("--from"), false, false, false, false, way.contains("--from")]),
            "{way}"
        );
    }
    let rising = site.run("route node02 node08 --sim s.toml --interval 10s");
    let last = rising.out.lines().find(|line| line.starts_with('6')).unwrap();
    assert!(last.contains("narrowest, most errors") && last.ends_with("(+20)"), "{}", rising.out);
    assert!(rising.out.contains("adaptive routing may take other paths"));
}

#[test]
fn a_route_that_cannot_be_shown_whole_says_why() {
    let lost = run("route gpu01 999 --sim demo");
    assert!(lost.status == 1 && lost.out.contains("leaf00-00 has no route to LID 999"));
    let unknown = run("route 0 100 --sim demo --json");
    assert_eq!((unknown.status, &unknown.json()["arrives"]), (3, &Value::Null));
    run("route 999 gpu01 --sim demo").fails(3, "the source cannot be reached");

    let moved =
        format!("{TREE}\nfault = [{{ kind = 'duplicate-lid', at = 'node03', of = 'node04' }}]");
    let site = Site::with(&[("s.toml", TREE), ("moved.toml", &moved)]);
    site.run("snapshot s.json --sim moved.toml");
    site.run("route node01 node03 --sim s.toml --topology s.json").fails(3, "now leads to node04");
    for command in ["route node01 node02", "check --routes"] {
        site.run(&format!("{command} --from s.json")).fails(2, "snapshot --routes");
    }
}

/// Files of released versions are never regenerated.
#[test]
fn version_1_files_with_routes_open_whole() {
    let snapshot = include_str!("../data/snapshot-v1-routes.json");
    let damaged = snapshot.replacen("\"routes\":\"ff", "\"routes\":\"f", 1);
    let site = Site::with(&[
        ("old.json", snapshot),
        ("old.toml", include_str!("../data/scenario-v1-routes.toml")),
        ("bad.json", &damaged),
    ]);
    for source in ["--from old.json", "--sim old.toml"] {
        let report = site.run(&format!("check --routes --json {source}")).json();
        assert_eq!(codes(&report), ["route-loop", "route-missing", "routes-unreadable"]);
        assert_eq!(
            (&report["routes"]["paths"], &report["routes"]["hops"]["2"]),
            (&json!(56), &json!(3))
        );
    }
    let [stored, rewritten] = [snapshot, &site.run("snapshot - --from old.json").out]
        .map(|text| serde_json::from_str::<Value>(text).unwrap());
    assert_eq!(rewritten["nodes"], stored["nodes"]);
    site.run("check --from bad.json").fails(2, "line 2: this is not a forwarding table");
}

#[test]
fn a_plan_and_a_diff_see_the_same_swap() {
    let swapped =
        format!("{TREE}\nfault = [{{ kind = 'moved', at = 'leaf00-01:1', to = 'leaf00-01:2' }}]");
    let site = Site::with(&[
        ("s.toml", TREE),
        ("swapped.toml", &swapped),
        ("bad.csv", "From,To\nleaf00-00:9,node01:1\n"),
    ]);
    site.run("snapshot plan.json --sim s.toml");
    std::fs::write(site.path("plan.csv"), site.run("links --format csv --sim s.toml").out).unwrap();
    for plan in ["plan.json", "plan.csv"] {
        let check = site.run(&format!("check --expect {plan} --sim swapped.toml --json"));
        assert_eq!((check.status, codes(&check.json())), (1, vec!["link-miswired"]));
        assert_eq!(check.json()["plan"], json!({"cables": 24, "as_planned": 22, "unknown": 0}));
        assert_eq!(
            site.run(&format!("check --expect {plan} --sim swapped.toml --hosts node08")).status,
            0
        );
    }
    site.run("check --expect bad.csv --sim s.toml")
        .fails(2, "bad.csv: line 2: leaf00-00 has no port 9");
    site.run("check --expect plan.csv --sim s.toml --topology plan.json").fails(2, "--topology");
    site.run("check --expect plan.csv --local").fails(2, "--local");

    assert_eq!(site.run("diff plan.json --sim s.toml").status, 0);
    site.run("snapshot new.json --sim swapped.toml");
    for new in ["new.json", "--sim swapped.toml"] {
        let diff = site.run(&format!("diff plan.json {new} --json"));
        assert_eq!(
            (diff.status, column(&diff.json()["differences"], "kind")),
            (1, json!(["link-moved", "link-moved"]))
        );
    }
    assert_eq!(site.run("diff plan.json new.json --hosts node08").status, 0);
    assert_eq!(site.run("diff plan.json new.json --format csv").out.lines().count(), 3);
}

#[test]
fn hosts_are_held_to_the_cables_that_they_should_have() {
    let twin = "{ kind = 'description', at = 'node06', text = 'node05 mlx5_1' }";
    for (pulled, hosts, expected) in [
        ("leaf01-00:2", "node05", &["link-missing"][..]),
        ("leaf01-00:3", "node05", &["link-missing"]),
        ("leaf01-00:1", "node0[4,5]", &["link-missing"]),
        ("leaf01-01:1", "node0[4,7]", &["link-missing"]),
        ("leaf01-01:3", "node05", &[]),
    ] {
        let now = format!("{TREE}\nfault = [{twin}, {{ kind = 'unplugged', at = '{pulled}' }}]");
        let site =
            Site::with(&[("then.toml", &format!("{TREE}\nfault = [{twin}]")), ("now.toml", &now)]);
        std::fs::write(site.path("plan.csv"), site.run("links --format csv --sim then.toml").out)
            .unwrap();
        let check =
            site.run(&format!("check --expect plan.csv --sim now.toml --json --hosts {hosts}"));
        assert_eq!(codes(&check.json()), expected, "{pulled}");
    }
}

fn with_faults(faults: &str) -> Site {
    let sheet = "Switch,Port,Host,Port\nleaf00-00,1,node01,mlx5_0\nleaf00-00,2,node02,mlx5_0\n\
        leaf00-01,1,node03,mlx5_0\nleaf00-01,2,node04,mlx5_0\n";
    let later = format!("{TREE}\nuptime = '2h'\nfault = [{faults}]");
    let site = Site::with(&[("then.toml", TREE), ("now.toml", &later), ("hosts.csv", sheet)]);
    assert_eq!(site.run("snapshot then.json --sim then.toml").status, 0);
    site
}

fn errors(site: &Site, options: &str) -> Vec<String> {
    let document = site.run(&format!("check --sim now.toml --json {options}")).json();
    let findings = document["findings"].as_array().unwrap().iter();
    let errors = findings.filter(|finding| finding["severity"] == "error");
    errors.map(|finding| finding["code"].as_str().unwrap().into()).collect()
}

#[test]
fn a_part_of_the_plan_that_touches_nothing_present_is_missing() {
    let site = with_faults("{ kind = 'unplugged', at = 'leaf00-01' }");
    for scope in ["", " --hosts node[02-04]", " --hosts node03"] {
        assert_eq!(
            errors(&site, &format!("--expect hosts.csv{scope}")),
            ["link-missing"],
            "{scope}"
        );
    }
    assert!(errors(&site, "--expect hosts.csv --hosts node02").is_empty());
    site.run("check --sim now.toml --expect hosts.csv --hosts nod03").fails(2, "no adapter");
}

#[test]
fn what_is_gone_can_still_be_named() {
    let site = with_faults("{ kind = 'unplugged', at = 'node03' }");
    for (options, code) in [
        ("node03 --since then.json", "link-lost"),
        ("node03 --expect hosts.csv", "link-missing"),
        ("--hosts node03 --expect then.json", "link-missing"),
        ("leaf00-01:1 --since then.json", "link-lost"),
        ("leaf00-01:1", "port-down"),
    ] {
        assert_eq!(errors(&site, options), [code], "{options}");
    }
    assert!(errors(&site, "leaf00-01").is_empty());
    site.run("check --sim now.toml node03").fails(2, "no node is called node03");
}

#[test]
fn a_link_that_drops_in_the_interval_is_lost_unless_it_returns() {
    for at in ["node03", "leaf00-01:3"] {
        for (until, code) in [("1h", "link-lost"), ("6s", "link-flapping")] {
            let fault =
                format!("{{ kind = 'unplugged', at = '{at}', after = '5s', until = '{until}' }}");
            // A host with one link may have rebooted, which is only a warning.
            let expected = if (at, until) == ("node03", "6s") { &[][..] } else { &[code] };
            assert_eq!(errors(&with_faults(&fault), "--interval 10s"), expected, "{fault}");
        }
    }
}
