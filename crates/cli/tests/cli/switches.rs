//! `switches`, and the findings, metrics and map from the sensors of switches.

use std::fs;

use ibscope_core::{CollectOptions, Source};
use serde_json::{Value, json};

use super::{Site, codes};

fn scenario(minute: u32, faults: &str) -> String {
    format!(
        "uptime = '3d {minute}m'\nber = 1e-9\nfat_tree = {{ radix = 8, pods = 2 }}\nfault = [{faults}]\n"
    )
}

fn site(faults: &str) -> Site {
    Site::with(&[("s.toml", &scenario(0, faults))])
}

fn sensors(keys: &str) -> String {
    format!("{{ kind = 'sensors', at = 'leaf00-01', {keys} }}")
}

fn leaf(site: &Site) -> Value {
    site.run("switches leaf00-01 --sim s.toml --json").json()["switches"][0].clone()
}

fn mads(site: &Site, command: &str) -> usize {
    let err = site.run(&format!("{command} -v")).err;
    err.split(" MADs sent").next().unwrap().rsplit([' ', '\n']).next().unwrap().parse().unwrap()
}

#[test]
fn a_switch_is_listed_with_its_identity_and_sensors() {
    let site = site("");
    let switch = leaf(&site);
    let facts = ["name", "model", "firmware", "uptime_seconds", "celsius", "unread"]
        .map(|key| &switch[key]);
    assert_eq!(json!(facts), json!(["leaf00-01", "SIM-D2F0", "27.40.1000", 259_200, 52.0, {}]));
    assert_eq!(switch["fans"].as_array().unwrap().len(), 12);
    assert_eq!(
        (&switch["fans"][0]["rpm"], &switch["supplies"][1]["watts"]),
        (&json!(5500), &json!(140))
    );
    let text = site.run("switches --sim s.toml").out;
    assert!(text.contains("3 days  52 °C  12 at 5500-6200 rpm  140 W, 140 W"), "{text}");

    site.run("snapshot s.json --sim s.toml");
    assert_eq!(site.run("switches leaf00-01 --from s.json --json").json()["switches"][0], switch);
    let switches = site.run("switches --sim s.toml --format csv").out.lines().count() - 1;
    let added = mads(&site, "switches --sim s.toml") - mads(&site, "discover --sim s.toml");
    assert!(added <= 25 * switches, "{added} for {switches}");
}

#[test]
fn a_default_check_finds_each_fault_once_and_so_does_a_repeat_check() {
    for (keys, code, severity, words) in [
        ("dead_supplies = [1]", "supply-failed", "warning", "power supply 1 gives no power"),
        ("dead_fans = [3, 4]", "fan-failed", "warning", "2 of the switch's 12 fans have failed"),
        ("temperature = 97", "switch-hot", "warning", "at 97 °C"),
        ("temperature = 110", "switch-hot", "error", "at 110 °C"),
    ] {
        let [before, broken, after] =
            [scenario(0, ""), scenario(1, &sensors(keys)), scenario(3, "")];
        let site = Site::with(&[("0.toml", &before), ("1.toml", &broken), ("3.toml", &after)]);
        assert!(codes(&site.run("check --sim 0.toml --state h --json").json()).is_empty());
        for state in ["none", "h"] {
            let report = site.run(&format!("check --sim 1.toml --state {state} --json")).json();
            let finding = &report["findings"][0];
            assert_eq!((codes(&report), &finding["severity"]), (vec![code], &json!(severity)));
            assert_eq!(finding["ports"][0]["node"], "leaf00-01");
            assert!(finding["message"].as_str().unwrap().contains(words), "{finding}");
        }
        let is_closed = || site.run("history --state h").out.contains(&format!("{code} is over"));
        site.run("check --sim 3.toml --state h --no-phy");
        assert!(!is_closed());
        site.run("check --sim 3.toml --state h");
        assert!(is_closed());
    }
}

#[test]
fn zeros_and_a_switch_that_calls_every_supply_dead_are_no_fault() {
    for keys in ["liquid_cooled = true, temperature = 0", "dead_supplies = [0, 1]"] {
        let report = site(&sensors(keys)).run("check --sim s.toml --json").json();
        assert!(codes(&report).is_empty(), "{report}");
    }
    let switch = leaf(&site(&sensors("liquid_cooled = true, temperature = 0")));
    assert_eq!(
        json!([switch["celsius"], switch["fans"], switch["supplies"]]),
        json!([null, [], []])
    );
}

#[test]
fn a_refused_register_costs_only_its_own_value() {
    let refusal = "{ kind = 'firmware', at = 'leaf00-01', refuses = ['supplies', 'fan-alarms'] }";
    let site = site(&format!("{refusal}, {}", sensors("dead_fans = [2]")));
    let switch = leaf(&site);
    assert_eq!(json!([switch["celsius"], switch["supplies"]]), json!([52.0, null]));
    let text = site.run("check --sim s.toml").out;
    assert!(text.contains("fan 2 stands still"), "{text}");
    assert!(text.contains("the power supplies of 1 switch (refused"), "{text}");
    let text = site.run("check --sim s.toml --no-phy").out;
    assert!(
        text.contains("the temperature, fans and supplies of") && !text.contains("fan-failed"),
        "{text}"
    );
}

#[test]
fn the_metrics_and_the_map_have_the_sensors() {
    let site = site(&sensors("dead_supplies = [0], dead_fans = [1]"));
    let guid = leaf(&site)["guid"].clone();
    let collection =
        Source::simulated(site.path("s.toml")).collect(CollectOptions::default()).unwrap();
    let mut out = Vec::new();
    ibscope_output::metrics::fabric::write(&mut out, &collection.snapshot).unwrap();
    let metrics = String::from_utf8(out).unwrap();
    for (name, rest) in [
        ("hardware_info", r#",firmware_version="27.40.1000",part_number="SIM-D2F0",psid="#),
        ("temperature_celsius", "} 52\n"),
        ("fan_status_info", r#",status="ERROR"} 1"#),
        ("fan_rpm", r#",fan="2"} 6200"#),
        ("power_supply_status_info", r#",psu="0",status="OK"} 1"#),
        ("power_supply_dc_power_status_info", r#",psu="0",status="ERROR"} 1"#),
        ("power_supply_fan_status_info", r#",psu="1",status="OK"} 1"#),
        ("power_supply_watts", r#",psu="1"} 280"#),
    ] {
        assert!(
            metrics.contains(&format!("\ninfiniband_switch_{name}{{guid={guid}{rest}")),
            "{name}"
        );
    }
    site.run("report map.html --sim s.toml");
    assert!(
        fs::read_to_string(site.path("map.html"))
            .unwrap()
            .contains(r#"["Supplies","FAILED, 280 W"]"#)
    );
}

#[test]
fn unknown_supplies_are_listed_as_not_checked() {
    let check = |keys| site(&sensors(keys)).run("check --sim s.toml").out;
    let text = check("dead_supplies = [0, 1]");
    assert!(text.contains("the check is incomplete"), "{text}");
    assert!(text.contains("the power supplies of 1 switch (no supply is reported as"), "{text}");
    assert!(check("liquid_cooled = true").contains("Nothing wrong was found"));
}

#[test]
fn failed_fans_are_marked_and_do_not_hide_the_serial_number() {
    let text = site(&sensors("dead_fans = [3]")).run("switches leaf00-01 --sim s.toml").out;
    assert!(text.contains("1 of 12 FAILED (fan 3)"), "{text}");
    assert_eq!(text.matches("rpm, FAILED").count(), 1, "{text}");
    assert!(text.contains(" 0 rpm, FAILED"), "{text}");
    let all = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12";
    let text = site(&sensors(&format!("dead_fans = [{all}]"))).run("check --sim s.toml").out;
    assert!(text.contains(&format!("fans {all} are too slow")), "{text}");
    assert!(text.contains("the switch is model SIM-D2F0, serial"), "{text}");
}
