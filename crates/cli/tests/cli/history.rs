//! What a check remembers of earlier runs. With `--sim`, a later `uptime` is a later run.

use super::*;

pub(super) const LOST: &str = "kind = 'unplugged', at = 'spine01-01:6'";
const TREE: &str = "fat_tree = { radix = 8, pods = 2, rate = '4xNDR', hosts = 'gpu' }";

/// A fabric that is checked again and again, with one history.
pub(super) struct Runs(pub(super) Site);

impl Runs {
    /// Starts with a healthy run after one day.
    pub(super) fn new() -> Self {
        let runs = Self(Site::with(&[]));
        assert_eq!(verdict(&runs.check("1d", &[])), [""; 0]);
        runs
    }

    pub(super) fn write(&self, uptime: &str, faults: &[&str]) {
        let faults: Vec<_> = faults.iter().map(|fault| format!("{{ {fault} }}")).collect();
        let scenario = format!(
            "uptime = '{uptime}'\nfec_age = '{uptime}'\nload = 0.3\nber = 1e-8\n{TREE}\nfault = [{}]",
            faults.join(", ")
        );
        fs::write(self.0.path("fabric.toml"), scenario).unwrap();
    }

    pub(super) fn check_with(&self, uptime: &str, faults: &[&str], options: &str) -> Run {
        self.write(uptime, faults);
        self.0.run(&format!("check --sim fabric.toml --state state --json{options}"))
    }

    pub(super) fn check(&self, uptime: &str, faults: &[&str]) -> Value {
        let run = self.check_with(uptime, faults, "");
        assert_eq!(run.err, "");
        run.json()
    }

    pub(super) fn history(&self, options: &str) -> Value {
        self.0.run(&format!("history --state state --json{options}")).json()
    }

    /// The kinds of the events, without those of findings.
    pub(super) fn kinds(&self, options: &str) -> Vec<String> {
        let history = self.history(options);
        let kinds =
            history["events"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap());
        kinds.filter(|kind| !kind.starts_with("finding")).map(str::to_owned).collect()
    }
}

/// The severity and code of each finding, without the notices that any old fabric has.
pub(super) fn verdict(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    let words = findings
        .map(|it| format!("{} {}", it["severity"].as_str().unwrap(), it["code"].as_str().unwrap()));
    words
        .filter(|it| !["notice background-counts", "notice counter-saturated"].contains(&&**it))
        .collect()
}

#[test]
fn a_lost_link_keeps_its_finding_until_it_returns() {
    let runs = Runs::new();
    let [first, later] = ["2d", "40d"].map(|day| runs.check(day, &[LOST]));
    assert_eq!([verdict(&first), verdict(&later)], [["error link-lost"]; 2]);
    let identity =
        |report: &Value| ["id", "first_seen"].map(|key| report["findings"][0][key].clone());
    assert_eq!(identity(&first), identity(&later));
    assert!(first["findings"][0]["first_seen"].is_string());
    assert_eq!(verdict(&runs.check("41d", &[])), [""; 0]);

    let events = &runs.history(" spine01-01:6")["events"];
    let kinds: Vec<_> = events.as_array().unwrap().iter().map(|event| &event["kind"]).collect();
    assert_eq!(kinds, ["link-down", "finding-opened", "link-up", "finding-closed"]);
    assert_eq!(events[0]["time"], first["findings"][0]["first_seen"]);
    assert_eq!(events[0]["after"], first["history"]["last_run"]);
    assert_eq!(runs.kinds(" spine01-01:5"), [""; 0]);
    assert_eq!(runs.kinds(" --kind link-up,node-left"), ["link-up"]);
    assert_eq!(
        runs.kinds(&format!(" --since {}", events[2]["time"].as_str().unwrap())),
        ["link-up"]
    );
    assert_eq!(
        runs.kinds(&format!(" --until {}", events[0]["time"].as_str().unwrap())),
        ["link-down"]
    );
}

#[test]
fn a_link_that_is_retired_or_recabled_is_not_lost() {
    let runs = Runs::new();
    runs.check("2d", &[LOST]);
    assert!(runs.0.run("forget spine01-01:6 --state state").out.starts_with("Retired 1 lost link"));
    assert_eq!(verdict(&runs.check("3d", &[LOST])), [""; 0]);
    runs.check("4d", &[]);
    assert_eq!(verdict(&runs.check("5d", &[LOST])), ["error link-lost"]);
    runs.0.run("forget nobody --state state").fails(2, "knows no node or port nobody");

    let runs = Runs::new();
    let swapped = runs.check("2d", &["kind = 'moved', at = 'leaf00-00:1', to = 'leaf00-01:2'"]);
    assert_eq!(verdict(&swapped), [""; 0]);
    assert_eq!(runs.kinds(""), ["link-moved"; 2]);
}

#[test]
fn a_lost_switch_is_one_error_and_can_be_retired() {
    let runs = Runs::new();
    let off = "kind = 'unplugged', at = 'leaf01-02'";
    for day in ["2d", "3d"] {
        assert_eq!(verdict(&runs.check(day, &[off])), ["error link-lost"]);
    }
    assert_eq!(runs.kinds(" --kind node-left").len(), 5);
    assert_eq!(runs.0.run("forget leaf01-02 --state state").status, 0);
    assert_eq!(verdict(&runs.check("4d", &[off])), [""; 0]);
    assert!(runs.kinds(" leaf01-02").contains(&"forgotten".to_owned()));
}

#[test]
fn a_host_that_is_off_is_no_error_unless_it_is_named_but_one_dead_rail_is() {
    let rails = ["gpu05 mlx5_1", "gpu05 mlx5_2"].into_iter().zip(["gpu09", "gpu13"]);
    let names: Vec<_> = rails
        .map(|(name, at)| format!("kind = 'description', at = '{at}', text = '{name}'"))
        .collect();
    let runs = Runs::new();
    let check = |uptime, off: &[&str], options| {
        let off: Vec<_> = off.iter().map(|at| format!("kind = 'unplugged', at = '{at}'")).collect();
        let faults: Vec<_> = off.iter().chain(&names).map(String::as_str).collect();
        verdict(&runs.check_with(uptime, &faults, options).json())
    };
    assert_eq!(check("2d", &[], ""), [""; 0]);
    assert_eq!(runs.kinds(""), ["node-renamed"; 2]);
    assert_eq!(check("3d", &["gpu09"], ""), ["error link-lost"]);
    let whole_host = ["gpu05", "gpu09", "gpu13"];
    assert_eq!(check("4d", &whole_host, ""), ["notice link-lost"]);
    assert_eq!(check("5d", &whole_host, " --hosts gpu05,gpu06"), ["error link-lost"]);
    assert_eq!(check("6d", &whole_host, " gpu05"), ["error link-lost"]);
    assert_eq!(check("7d", &["gpu20"], ""), ["warning link-lost"]);
    assert_eq!(check("9d", &["gpu20"], ""), ["notice link-lost"]);
}

#[test]
fn a_silent_switch_loses_no_link_and_closes_no_finding() {
    let runs = Runs::new();
    let narrow = "kind = 'degraded', at = 'gpu30', width = '1x'";
    let first = runs.check("2d", &[narrow]);
    let silent = runs.check("3d", &[narrow, "kind = 'silent', at = 'leaf01-03'"]);
    assert_eq!(verdict(&silent), ["error node-unresponsive"]);
    runs.check_with("4d", &[narrow], " gpu01");
    let last = runs.check("5d", &[narrow]);
    assert_eq!(verdict(&last), ["error link-narrow"]);
    assert_eq!(last["findings"][0]["first_seen"], first["findings"][0]["first_seen"]);
    assert_eq!(runs.kinds(""), ["rate-changed"]);
}

#[test]
fn errors_stay_in_the_window_however_often_the_check_runs() {
    let errors =
        |count| format!("kind = 'counts', at = 'leaf01-01:6', old = {{ symbol_error = {count} }}");
    let runs = Runs::new();
    let check = |uptime, count| verdict(&runs.check(uptime, &[&errors(count)]));
    assert_eq!(check("2d", 0), [""; 0]);
    // One stray error is no warning. A burst is an error, although the day's average is low.
    assert_eq!(check("2d 5m", 1), ["notice link-errors"]);
    for uptime in ["2d 10m", "2d 11m", "2d 12m", "2d 1h"] {
        assert_eq!(check(uptime, 500), ["error link-errors"], "{uptime}");
    }
    assert_eq!(check("2d 12h", 500), ["warning link-errors"]);
    // After the counters were cleared, all that they show is new.
    assert_eq!(check("2d 12h 5m", 400), ["error link-errors"]);
    assert_eq!(check("2d 12h 6m", 400), ["error link-errors"]);
    assert_eq!(runs.kinds(""), ["error-burst"; 2]);

    assert!(runs.0.run("forget leaf01-01:6 --state state").out.contains("ignore the old"));
    assert_eq!(check("2d 13h", 400), [""; 0]);
    assert_eq!(check("2d 14h", 4000), ["error link-errors"]);
    let days = &runs.history(" leaf01-01:6")["trends"][0]["days"];
    assert_eq!(
        days.as_array().unwrap().iter().map(|day| day["errors"].as_u64().unwrap()).sum::<u64>(),
        4500
    );
}

#[test]
fn an_explicit_since_decides_alone() {
    let runs = Runs::new();
    runs.write("2d", &[LOST]);
    runs.0.run("snapshot lost.json --sim fabric.toml");
    let report = runs.check_with("3d", &[LOST], " --since lost.json").json();
    assert!(!codes(&report).contains(&"link-lost"));
    assert_eq!(verdict(&runs.check("4d", &[LOST])), ["error link-lost"]);
}

#[test]
fn flaps_between_runs_are_counted_and_a_brief_outage_is_a_warning() {
    let downs =
        |count| format!("kind = 'counts', at = 'spine01-01:6', old = {{ link_downed = {count} }}");
    let runs = Runs::new();
    assert_eq!(verdict(&runs.check("1d 1h", &[&downs(4)])), ["error link-flapping"]);
    assert_eq!(runs.history(" --kind link-down")["events"][0]["count"], 4);
    runs.check("3d", &[&downs(4)]);
    assert_eq!(verdict(&runs.check("5d", &[&downs(4)])), [""; 0]);

    runs.check("5d 5m", &[&downs(4), LOST]);
    assert_eq!(verdict(&runs.check("5d 10m", &[&downs(5)])), ["warning link-flapping"]);
    runs.check("5d 15m", &[&downs(5), LOST]);
    assert_eq!(verdict(&runs.check("5d 20m", &[&downs(6)])), ["error link-flapping"]);
}

#[test]
fn new_serials_firmware_and_managers_are_events() {
    let cable = |serial| format!("kind = 'cable', at = 'spine01-01:6', serial = '{serial}'");
    let runs = Runs::new();
    runs.check_with("2d", &[&cable("OLD111")], " --phy");
    runs.check("3d", &[&cable("OLD111"), LOST]);
    let firmware = "kind = 'firmware', at = 'leaf01-01', version = '31.2014.2084'";
    let no_manager = "kind = 'no-subnet-manager', configured = true";
    runs.check("4d", &[&cable("NEW222"), firmware, no_manager]);
    assert_eq!(
        runs.kinds(""),
        ["link-down", "link-up", "manager-changed", "firmware-changed", "serial-changed"]
    );
    let text = runs.0.run("history --state state").out;
    assert!(
        text.contains("was OLD111 and is NEW222") && text.contains("is 31.2014.2084"),
        "{text}"
    );
}

#[test]
fn a_bit_error_rate_that_rises_for_days_is_a_warning_before_its_limit() {
    let runs = Runs::new();
    // The scenario's rate is the average since the start. These give 2e-8, 6e-8, 1.8e-7 and 5.4e-7 a day.
    let averages =
        [("2d", 1.5e-8), ("3d", 3e-8), ("4d", 6.75e-8), ("5d", 1.62e-7), ("5d 1m", 1.6205e-7)];
    let verdicts = averages.map(|(uptime, ber)| {
        verdict(&runs.check(uptime, &[&format!("kind = 'fec', at = 'leaf00-01:5', ber = {ber:e}")]))
            .join(",")
    });
    assert_eq!(verdicts, ["", "", "", "warning ber-rising", "warning ber-rising"]);
    let text = runs.0.run("history leaf00-01:5 --state state").out;
    assert!(text.contains("Received by leaf00-01:5") && text.contains("1.8e-7"), "{text}");
}

#[test]
fn names_from_the_fabric_stay_text_in_the_history() {
    let runs = Runs::new();
    runs.check(
        "2d",
        &[r#"kind = 'description', at = 'gpu02', text = "=1+1\u001b[2J'); DROP TABLE events;--""#],
    );
    for format in ["text", "csv", "json"] {
        let out = runs.0.run(&format!("history --state state --format {format}")).out;
        assert!(out.contains("DROP TABLE") && !out.contains('\x1b'), "{out}");
        assert!(format != "csv" || out.contains(",'=1+1"), "{out}");
    }
}
