//! `--phy` and `cables`.

use serde_json::{Value, json};

use crate::{Site, codes, run};

fn site(faults: &str) -> Site {
    let scenario = |uptime| {
        format!("uptime = '{uptime}'\nfat_tree = {{ radix = 4, pods = 1 }}\nfault = [{faults}]")
    };
    Site::with(&[("s.toml", &scenario("1h")), ("later.toml", &scenario("2h"))])
}

/// Each finding of `check --phy`, as its severity, code, first port and message.
fn findings(faults: &str, options: &str) -> Vec<String> {
    let report = site(faults).run(&format!("check --sim s.toml --phy --json{options}")).json();
    let line = |finding: &Value| {
        let parts = [
            &finding["severity"],
            &finding["code"],
            &finding["ports"][0]["name"],
            &finding["message"],
        ];
        parts.map(|part| part.as_str().unwrap()).join(" | ")
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn the_demo_s_vendor_mode_dim_optic_and_old_firmware_show_only_in_the_registers() {
    let [without, with] =
        [" --no-phy", ""].map(|flag| run(&format!("check --sim demo --json{flag}")));
    assert_eq!(with.err, "");
    let (without, with) = (without.json(), with.json());
    let mut added = codes(&with);
    added.retain(|code| !codes(&without).contains(code));
    assert_eq!(added, ["cable-low-power", "high-ber", "firmware-mismatch"]);
    let findings = with["findings"].as_array().unwrap();
    for code in ["link-narrow", "link-errors", "node-unresponsive", "cable-low-power", "high-ber"] {
        let finding = findings.iter().find(|finding| finding["code"] == code).unwrap();
        let [serial] = &finding["serials"].as_array().unwrap()[..] else { panic!("{finding}") };
        assert!(finding["evidence"].to_string().contains(serial.as_str().unwrap()), "{finding}");
    }
}

#[test]
fn a_healthy_fabric_has_no_finding_at_any_rate() {
    for rate in ["4xFDR", "4xEDR", "2xHDR", "4xHDR", "4xNDR", "4xXDR"] {
        let scenario = format!("ber = 1e-9\nfat_tree = {{ radix = 4, pods = 1, rate = '{rate}' }}");
        let check = Site::with(&[("s.toml", &scenario)]).run("check --sim s.toml --phy --json");
        assert_eq!(codes(&check.json()), [""; 0], "{rate}");
        // The FDR models have no register access.
        assert_eq!(check.err.lines().count(), usize::from(rate == "4xFDR"), "{}", check.err);
    }
}

#[test]
fn one_read_feeds_the_findings_of_link_quality() {
    for (fault, expected) in [
        (
            "kind = 'fec', mode = 14, ber = 2e-5",
            "error | high-ber | node02 mlx5_0 | the raw bit error rate is 2.0e-5; with FEC mode RS(271,257)+PLR it should stay below 1e-5",
        ),
        (
            "kind = 'fec', mode = 14, ber = [1e-9, 5e-7, 1e-9, 1e-9]",
            "warning | lane-degraded | node02 mlx5_0 | lane 1 has a raw bit error rate of 5.0e-7, 500 times that of the other lanes",
        ),
        (
            "kind = 'phy', old_symbol_errors = 40",
            "warning | fec-uncorrectable | node02 mlx5_0 | FEC could not correct 40 bits in 60 min",
        ),
        (
            "kind = 'fec', mode = 14, one_end = true",
            "warning | fec-mismatch | leaf00-00 | the ends report different FEC modes",
        ),
    ] {
        assert_eq!(findings(&format!("{{ at = 'node02', {fault} }}"), ""), [expected]);
    }
}

#[test]
fn only_what_retransmission_does_not_repair_is_a_loss() {
    let repaired = "{ kind = 'fec', at = 'node02', mode = 14, uncorrectable_per_second = 5 }";
    assert_eq!(findings(repaired, " --interval 10s"), [""; 0]);
    let lossy =
        format!("{repaired}, {{ kind = 'phy', at = 'node02', symbol_errors_per_second = 2 }}");
    let lost = "error | fec-uncorrectable | node02 mlx5_0 | FEC could not correct 20 bits in 10 s, so packets were lost";
    assert_eq!(findings(&lossy, " --interval 10s"), [lost]);

    let site = site(&lossy);
    site.run("snapshot then.json --sim s.toml --phy");
    let since = site.run("check --sim later.toml --phy --since then.json --interval 10s").out;
    assert!(since.contains("could not correct 7218 bits in 60 min"), "{since}");
}

#[test]
fn modules_are_judged_by_their_own_thresholds() {
    for (keys, expected) in [
        ("temperature = 80, rx_power = -10, tx_power = -8", None),
        ("medium = 'copper', temperature = 99, rx_power = -40", None),
        (
            "temperature = 80.5",
            Some(
                "cable-hot | node02 mlx5_0 | the module in node02 mlx5_0:1 is at 80.5 °C, above its own limit of 80.0 °C",
            ),
        ),
        (
            "rx_power = [0, 0, 0, -13], whole_dbm = true",
            Some(
                "cable-low-power | node02 mlx5_0 | node02 mlx5_0:1 receives -13.0 dBm on lane 3, below its module's limit of -10.0 dBm",
            ),
        ),
        (
            "tx_power = [-9, 1, 1, 1] }, { kind = 'cable', at = 'leaf00-00:2', rx_power = [-11, 0, 0, 0]",
            Some(
                "cable-low-power | node02 mlx5_0 | node02 mlx5_0:1 sends -9.0 dBm on lane 0, below its module's limit of -8.0 dBm",
            ),
        ),
    ] {
        let found = findings(&format!("{{ kind = 'cable', at = 'node02', {keys} }}"), "");
        assert_eq!(found, Vec::from_iter(expected.map(|line| format!("warning | {line}"))));
    }
}

#[test]
fn firmware_is_compared_within_a_board() {
    let old = "{ kind = 'firmware', at = 'node02', version = '20.1.5' }";
    let notice = "notice | firmware-mismatch | node02 mlx5_0 | 1 of 4 devices with board ID SIM_0000004123 runs older firmware than 20.40.1000";
    assert_eq!(findings(old, ""), [notice]);
    assert_eq!(findings(&old.replace(" }", ", board = 'OTHER' }"), ""), [""; 0]);
}

#[test]
fn a_link_that_dropped_or_is_gone_says_why_and_which_cable() {
    let named = "{ kind = 'cable', at = 'node02', serial = 'AB12' }";
    let flapping = "{ kind = 'flapping', at = 'node02', every = '2s' }, { kind = 'phy', at = 'node02', last_down = 'fec-sync-lost' }";
    let out =
        site(&format!("{named}, {flapping}")).run("check --sim s.toml --phy --interval 5s").out;
    let why = "node02 mlx5_0:1 last went down with the reason: fec-sync-lost; this end dropped it";
    assert!(
        out.contains(why) && out.contains("cable: serial AB12, Simulated SIM-AOC-10M, 10 m"),
        "{out}"
    );

    let (before, after) = (site(named), site("{ kind = 'unplugged', at = 'node02' }"));
    before.run(&format!("snapshot {} --sim s.toml --phy", after.path("then.json").display()));
    let lost =
        &after.run("check --sim later.toml --phy --since then.json --json").json()["findings"][0];
    assert_eq!((&lost["code"], &lost["serials"]), (&json!("link-lost"), &json!(["AB12"])));
    assert!(lost["evidence"].to_string().contains("cable-unplugged"), "{lost}");
}

#[test]
fn fec_waits_only_for_ports_without_registers() {
    let vendor =
        "{ kind = 'fec', at = 'node02', mode = 14, ber = 1.5e-8, uncorrectable_per_second = 1 }";
    let worst = |faults: &str, options: &str| {
        let document = site(faults).run(&format!("fec --sim s.toml --phy --json{options}")).json();
        assert_eq!(document["coverage"]["links_measured"], 8);
        document["links"][0]["ends"][0].clone()
    };
    let end = worst(vendor, "");
    let phy = &end["phy"];
    assert_eq!(
        json!([end["mode_code"], phy["mode"], phy["since_clear"]]),
        json!([14, "RS(271,257)+PLR", true])
    );
    assert!((end["raw_ber"]["value"].as_f64().unwrap() / 1.5e-8 - 1.0).abs() < 1e-3, "{end}");
    let events = ["effective_ber", "symbol_ber", "retransmitted"].map(|key| &phy[key]["events"]);
    assert_eq!(events, [8 * 3600, 0, 3600].map(Value::from).each_ref());
    assert_eq!(phy["histogram"].as_array().unwrap().len(), 8);

    let mixed = format!("{vendor}, {{ kind = 'firmware', at = 'node03', no_registers = true }}");
    for end in [worst(&mixed, ""), worst(vendor, " --interval 10s")] {
        assert_eq!(end["phy"]["seconds"].as_f64().unwrap().round(), 10.0);
    }
}

#[test]
fn a_snapshot_keeps_all_that_the_registers_said() {
    let site = Site::with(&[]);
    site.run("snapshot all.json --sim demo --phy --interval 10s");
    for command in ["check --json", "fec --json"] {
        let live = site.run(&format!("{command} --sim demo --phy --interval 10s")).json();
        assert_eq!(site.run(&format!("{command} --from all.json")).json(), live, "{command}");
    }
    assert_eq!(site.run("cables --from all.json").out, site.run("cables --sim demo").out);
    site.run("snapshot bare.json --sim demo");
    site.run("cables --from bare.json").fails(0, "run ibscope snapshot FILE --phy");
}

#[test]
fn cables_lists_alarms_first_and_powers_as_numbers() {
    let document = run("cables --sim demo --json").json();
    let cables = document["cables"].as_array().unwrap();
    let end = cables[0]["ends"]
        .as_array()
        .unwrap()
        .iter()
        .find(|end| end["node"] == "spine02-01")
        .unwrap();
    assert_eq!((cables.len(), &end["alarms"]), (192, &json!(["cable-low-power"])));
    assert_eq!(
        end["module"]["rx_power"],
        json!({"lanes": [-0.8, -0.9, -12.6, -1.1], "low_alarm": -10.0})
    );
    let csv = run("cables --sim demo spine02-01:6 --format csv").out;
    assert!(csv.lines().count() == 3 && csv.contains(",-12.6,0.7,cable-low-power,"), "{csv}");
}

#[test]
fn a_gap_is_told_once_and_costs_no_finding() {
    let narrow = "{ kind = 'degraded', at = 'node02', width = '1x' }";
    for (keys, told) in [
        ("silent = true", "no PHY registers were read (8 devices: no answer)"),
        (
            "refuses = ['module']",
            "some register pages could not be read: module on 16 ports (refused: unsupported register)",
        ),
        (
            "at = 'node03', no_registers = true",
            "no PHY registers were read from node03 mlx5_0 (registers are not offered)",
        ),
    ] {
        let site = site(&format!("{narrow}, {{ kind = 'firmware', {keys} }}"));
        let check = site.run("check --sim s.toml --phy --interval 5s --json");
        check.fails(1, told);
        assert_eq!((check.err.lines().count(), codes(&check.json())), (1, vec!["link-narrow"]));
    }
}

#[test]
fn a_serial_or_board_stays_text_in_every_format() {
    let site = site(
        r#"{ kind = "cable", at = "node02", serial = "=1+1\u001b[2J\t</b>", temperature = 90 }, { kind = "firmware", board = "-1+1\u001b\n" }"#,
    );
    for command in [
        "check --phy",
        "check --phy --json",
        "cables",
        "cables node02",
        "cables --json",
        "cables --format csv",
    ] {
        let out = site.run(&format!("{command} --sim s.toml")).out;
        assert!(out.contains("=1+1") && !out.contains(['\x1b', '\t']), "{command}: {out}");
        assert!(
            !command.ends_with("csv") || (out.contains(",'=1+1") && out.contains(",'-1+1")),
            "{out}"
        );
    }
    site.run("report map.html --sim s.toml --phy");
    let page = std::fs::read_to_string(site.path("map.html")).unwrap();
    assert!(!page.contains("\t</b>") && !page.contains('\x1b'));
}

#[test]
fn a_lid_that_moves_at_any_moment_gives_no_port_another_s_module_or_fec_counts() {
    let read = |swap: &str, options: &str| {
        let faults = format!("{{ kind = 'fec', at = 'node02:1', ber = 1e-6 }}, {swap}");
        let saved = site(&faults).run(&format!("snapshot - --sim s.toml{options}")).json();
        let nodes = saved["nodes"].as_array().unwrap();
        nodes.iter().find(|node| node["description"] == "node03 mlx5_0").unwrap()["ports"][0]
            .clone()
    };
    for (options, part) in
        [(" --no-phy", "/fec/counters"), ("", "/phy/operation"), (" --phy", "/phy/module")]
    {
        let calm = read("", options);
        assert!(calm.pointer(part).is_some(), "{calm}");
        let mut noticed = 0;
        for micros in (500..20_000).step_by(500) {
            let swap = format!(
                "{{ kind = 'swapped-lids', at = 'node02', with = 'node03', after = '{micros}us' }}"
            );
            let port = read(&swap, options);
            match port.pointer(part) {
                Some(seen) => assert_eq!(Some(seen), calm.pointer(part), "at {micros} µs"),
                None => noticed += usize::from(port["counters_unread"] == "lid-moved"),
            }
        }
        assert!(noticed > 0);
    }
}
