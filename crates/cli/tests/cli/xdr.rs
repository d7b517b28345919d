//! XDR fabrics: planes, chips, and silence to LID-routed SMPs.

mod audit;
mod cables;
mod irregular;
mod repairs;
mod views;

use super::*;

/// 2 leaves and 2 spines of 4 chips each, and 4 hosts.
const TREE: &str = "fat_tree = { radix = 4, pods = 1, planes = true }";

fn site(faults: &[&str]) -> Site {
    let site = Site::with(&[]);
    write(&site, "1d", faults);
    site
}

fn write(site: &Site, uptime: &str, faults: &[&str]) {
    let faults: Vec<_> = faults.iter().map(|fault| format!("{{ {fault} }}")).collect();
    let text = format!("uptime = '{uptime}'\nload = 0.2\n{TREE}\nfault = [{}]", faults.join(", "));
    fs::write(site.path("xdr.toml"), text).unwrap();
}

/// Writes the scenario, and runs `command` on it with a history.
fn run_at(site: &Site, uptime: &str, faults: &[&str], command: &str) -> Run {
    write(site, uptime, faults);
    site.run(&format!("{command} --sim xdr.toml --state state"))
}

/// The text under `key` in each item of `list`.
fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

/// The kinds of the events, without those of findings.
fn events(site: &Site, options: &str) -> Vec<String> {
    let history = site.run(&format!("history --state state --json{options}")).json();
    let kinds = column(&history["events"], "kind").into_iter();
    kinds.filter(|kind| !kind.starts_with("finding")).map(Into::into).collect()
}

fn check(site: &Site, options: &str) -> Value {
    site.run(&format!("check --sim xdr.toml --json{options}")).json()
}

/// The codes of the errors and warnings.
fn faults(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|it| it["severity"] != "notice")
        .map(|it| it["code"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn assert_healthy_and_fully_read(report: &Value) {
    assert_eq!(codes(report), [""; 0], "{report}");
    // 8 cables of 4 planes, and 4 links inside each switch.
    assert_eq!([&report["coverage"]["ports"], &report["coverage"]["ports_read"]], [96, 96]);
}

#[test]
fn a_healthy_fabric_is_fully_read_and_counted_in_switches_and_cables() {
    let site = site(&[]);
    let report = check(&site, " --routes --expect-rate 800 --interval 5s");
    assert_healthy_and_fully_read(&report);
    assert_eq!([&report["summary"]["switches"], &report["summary"]["links"]], [4, 8]);
    let routes = &report["routes"];
    assert_eq!([&routes["ports"], &routes["paths"], &routes["broken"]], [4, 4 * 3 * 4, 0]);

    let listed = site.run("discover --sim xdr.toml --format ibnetdiscover").out;
    fs::write(site.path("xdr.topo"), listed).unwrap();
    for rate in ["XDR", "4xXDR", "800"] {
        let saved = site.run(&format!("check --from xdr.topo --json --expect-rate {rate}")).json();
        assert_eq!(codes(&saved), [""; 0], "{rate}");
    }
    let scoped = check(&site, " --topology xdr.topo --hosts node03");
    assert_eq!(scoped["coverage"]["ports_read"], scoped["coverage"]["ports"]);
    assert_eq!(codes(&scoped), [""; 0]);
}

#[test]
fn repeat_checks_and_replays_are_fully_read() {
    let site = site(&[]);
    for uptime in ["1d", "1d 1m", "1d 2m"] {
        write(&site, uptime, &[]);
        assert_healthy_and_fully_read(&check(&site, " --state state"));
    }
    let live = check(&site, " --trace trace");
    let again = site.run("check --replay trace --json");
    assert_eq!(
        (again.json()["coverage"].clone(), again.err),
        (live["coverage"].clone(), "".into())
    );
}

#[test]
fn a_cable_is_one_link_and_a_switch_has_one_name() {
    let site = site(&[]);
    let links = site.run("links leaf00-01 --sim xdr.toml --json").json();
    let links = links["links"].as_array().unwrap();
    assert_eq!(links.len(), 4);
    for link in links {
        assert_eq!((&link["gbps"], &link["width"]), (&json!(800.0), &json!("4x")));
        assert_eq!(link["planes"].as_array().unwrap().len(), 4);
    }
    assert!(site.run("links node03 --sim xdr.toml").out.contains("leaf00-01:1 "));
    assert_eq!(site.run("links --below 800 --sim xdr.toml --json").json()["links"], json!([]));
    let slurm = site.run("discover --format slurm --sim xdr.toml").out;
    // The two spines are above the same leaves, so they are one line.
    assert_eq!(slurm.matches("SwitchName=").count(), 3, "{slurm}");
}

#[test]
fn a_query_by_lid_goes_by_directed_route() {
    let site = site(&[]);
    for target in ["node04", "leaf00-01/U3:1"] {
        let links = site.run(&format!("links {target} --sim xdr.toml --json")).json();
        let end = usize::from(target == "node04");
        let port = &links["links"][0]["planes"][2]["ends"][end];
        let answer = site.run(&format!("query nd {} --sim xdr.toml", port["lid"]));
        assert!(answer.out.contains(port["node"].as_str().unwrap()), "{}", answer.err);
    }
}

#[test]
fn each_fault_of_a_plane_is_one_finding() {
    for (fault, code, words) in [
        (
            "kind = 'unplugged', at = 'node03:3'",
            "plane-missing",
            "3 of its 4 planes, and carries 600",
        ),
        ("kind = 'unplugged', at = 'node03:1'", "plane-missing", "leaf00-01/U1:1 is down"),
        ("kind = 'unplugged', at = 'leaf00-01/U2:3'", "plane-missing", "leaf00-01/U2:3 is down"),
        ("kind = 'unplugged', at = 'spine00-01/U3'", "plane-missing", "3 of its 4 chips"),
        ("kind = 'unplugged', at = 'leaf00-01/U3'", "plane-missing", "3 of its 4 chips"),
        (
            "kind = 'moved', at = 'leaf00-01/U2:1', to = 'leaf00-01/U3:1'",
            "plane-miswired",
            "2 planes of node03",
        ),
        (
            "kind = 'moved', at = 'leaf00-01/U2:1', to = 'leaf00-01/U2:2'",
            "plane-miswired",
            "plane 2 of node03 mlx5_0 is swapped with plane 2 of node04 mlx5_0",
        ),
        (
            "kind = 'moved', at = 'leaf00-01/U2:3', to = 'leaf00-01/U2:9'",
            "plane-miswired",
            "leaf00-01/U2:9",
        ),
        ("kind = 'degraded', at = 'node03:2', speed = 'NDR'", "link-slow", "1xNDR"),
        (
            "kind = 'counts', at = 'node03:3', per_second.symbol_error = 40",
            "link-errors",
            "node03 mlx5_0:3",
        ),
        (
            "kind = 'counts', at = 'node03', per_second.symbol_error = 40",
            "link-errors",
            "node03 mlx5_0:4",
        ),
        (
            "kind = 'counts', at = 'leaf00-01/U1:146', per_second.symbol_error = 40",
            "link-errors",
            "has no cable",
        ),
        ("kind = 'settings', at = 'node03:3', lid = 99", "plane-mismatch", "has LID 99"),
        ("kind = 'mtu', at = 'leaf00-01:3', bytes = 1024", "mtu-mismatch", "leaf00-01/U1:3"),
        ("kind = 'inactive', at = 'spine00-01'", "link-not-active", "spine00-01/U4"),
        ("kind = 'silent', at = 'node03'", "node-unresponsive", "the link on leaf00-01:1 is up"),
        ("kind = 'silent', at = 'leaf00-01/U3'", "node-unresponsive", "the chip leaf00-01/U3 does"),
        (
            "kind = 'silent', at = 'spine00-01/U1'",
            "node-unresponsive",
            "the chip spine00-01/U1 does",
        ),
        ("kind = 'flapping', at = 'node03', every = '300ms'", "link-flapping", "eseat"),
        ("kind = 'sensors', at = 'leaf00-01', dead_fans = [3]", "fan-failed", "fan 3"),
        ("kind = 'sensors', at = 'leaf00-01/U2', dead_supplies = [1]", "supply-failed", "supply 1"),
        ("kind = 'sensors', at = 'leaf00-01/U3', temperature = 110", "switch-hot", "U3 is at 110"),
    ] {
        let report = check(&site(&[fault]), " --expect-rate 800");
        assert_eq!(faults(&report), [code], "{fault}: {report}");
        assert!(report["findings"][0].to_string().contains(words), "{fault}: {report}");
    }
}

#[test]
fn the_audit_compares_the_p_key_tables_of_planes() {
    let report =
        check(&site(&["kind = 'settings', at = 'node03:2', pkeys = [0xffff, 0x8001]"]), " --audit");
    assert_eq!(faults(&report), ["plane-mismatch"], "{report}");
    assert!(report["findings"][0].to_string().contains("node03 mlx5_0:2 has 0x8001, 0xffff"));
}

#[test]
fn a_missing_plane_breaks_no_route_and_is_one_finding_with_a_history() {
    let site = site(&[]);
    check(&site, " --state state");
    write(&site, "1d 1h", &["kind = 'unplugged', at = 'node03:3'"]);
    let report = check(&site, " --state state --routes");
    assert_eq!(faults(&report), ["plane-missing"], "{report}");
    assert_eq!(report["routes"]["broken"], 0);
}

#[test]
fn a_route_over_a_link_between_chips_does_not_arrive() {
    let site = site(&["kind = 'unplugged', at = 'node03:3'"]);
    let route = |ends| site.run(&format!("route {ends} --sim xdr.toml"));
    let lost = route("node01:3 node03");
    assert!(lost.status == 1 && lost.out.contains("not reached in this plane"), "{}", lost.out);
    assert_eq!([route("node01:2 node03").status, route("node01:3 leaf00-01").status], [0, 0]);
}

#[test]
fn a_table_that_sends_traffic_to_another_chip_is_a_finding() {
    let site = site(&["kind = 'route', at = 'leaf00-00/U3', to = 'node03', port = 146"]);
    let report = check(&site, " --routes");
    assert_eq!(faults(&report), ["route-missing"], "{report}");
    assert!(column(&report["findings"], "message")[0].contains("leave their plane"), "{report}");
    assert_eq!(report["routes"]["broken"], 2);
}

#[test]
fn a_lid_that_moves_is_still_noticed() {
    let swap = "kind = 'swapped-lids', at = 'node03', with = 'node04', after = '5s'";
    let report = check(&site(&[swap]), " --interval 10s");
    assert_eq!(codes(&report), ["counters-unreadable"]);
    assert_eq!(report["coverage"]["ports_read"], 96 - 2 * 4);
}

#[test]
fn a_hung_chip_is_named_without_the_ports_inside_its_switch() {
    let site = site(&[]);
    check(&site, " --state state");
    write(&site, "1d 1h", &["kind = 'silent', at = 'leaf00-01/U3'"]);
    for options in ["", " leaf00-01", " --state state"] {
        let text = site.run(&format!("check --sim xdr.toml{options}")).out;
        assert!(text.contains("the chip leaf00-01/U3 does not answer"), "{text}");
        assert!(!text.contains(":146") && text.contains("1 error,"), "{text}");
    }
}

#[test]
fn oversubscription_is_that_of_the_whole_switch() {
    let report = check(&site(&["kind = 'unplugged', at = 'leaf00-01/U3:3'"]), "");
    let leaves = &report["tiers"][0];
    assert_eq!(leaves["worst_switch"], "leaf00-01");
    assert!((leaves["worst_oversubscription"].as_f64().unwrap() - 1600.0 / 1400.0).abs() < 1e-9);
}

#[test]
fn a_swap_of_planes_is_one_finding_and_two_cables_to_work_on() {
    for (ports, far) in [
        ([1, 2], ["node03 mlx5_0 port 1", "node04 mlx5_0 port 1"]),
        ([3, 4], ["spine00-00 port 2", "spine00-01 port 2"]),
    ] {
        let [at, to] = ports.map(|port| format!("leaf00-01/U3:{port}"));
        let site = site(&[&format!("kind = 'moved', at = '{at}', to = '{to}'")]);
        let report = check(&site, "");
        assert_eq!(faults(&report), ["plane-miswired"], "{report}");
        assert_eq!([&report["summary"]["links"], &report["coverage"]["links"]], [8, 8]);
        let work = site.run("repairs --sim xdr.toml").out;
        let items: Vec<_> = work.split("\n\n").collect();
        assert!(items[2].starts_with("The work list has 2 cables"), "{work}");
        for (far, port) in far.into_iter().zip(ports) {
            let words = [far, &format!("leaf00-01 port {port}; serial"), "is swapped with plane 3"];
            assert!(items.iter().any(|item| words.iter().all(|it| item.contains(it))), "{work}");
        }
    }
    let stray = site(&["kind = 'moved', at = 'leaf00-01/U2:3', to = 'leaf00-01/U2:9'"]);
    assert_eq!(check(&stray, "")["summary"]["links"], 8);
}

#[test]
fn the_work_list_does_not_call_a_plane_a_port() {
    for kind in ["'unplugged'", "'counts', per_second.symbol_error = 40"] {
        let site = site(&[&format!("at = 'node03:3', kind = {kind}")]);
        let work = site.run("repairs --sim xdr.toml").out;
        assert!(work.contains("node03 mlx5_0 port 1"), "{work}");
    }
}
