//! What the alert rules are told about reboots, old counts and single errors.

use super::history::{LOST, Runs};
use super::*;

/// The host gpu05 gets a second adapter, in the place of gpu09.
const SECOND_RAIL: &str = "kind = 'description', at = 'gpu09', text = 'gpu05 mlx5_1'";

fn label<'a>(line: &'a str, name: &str) -> &'a str {
    line.split(&format!("{name}=\"")).nth(1).and_then(|rest| rest.split('"').next()).unwrap()
}

fn metrics(runs: &Runs, uptime: &str, faults: &[&str], options: &str) -> String {
    let faults = [faults, &[SECOND_RAIL]].concat();
    let run = runs.check_with(uptime, &faults, &format!(" --textfile metrics{options}"));
    assert_eq!(run.err, "");
    fs::read_to_string(runs.0.path("metrics")).unwrap()
}

/// The severity, code and possible cause of each error and warning.
fn causes(runs: &Runs, uptime: &str, faults: &[&str], options: &str) -> Vec<String> {
    let text = metrics(runs, uptime, faults, options);
    let findings = text.lines().filter_map(|line| line.strip_prefix("ibscope_finding_info"));
    let describe = |line: &str| {
        let labels = line.strip_suffix("} 1").unwrap();
        let start = format!("ibscope_finding_possible_cause_info{labels},");
        let cause = text.lines().find_map(|line| line.strip_prefix(&start));
        let cause = cause.map_or("unexplained", |rest| label(rest, "cause"));
        format!("{} {} {cause}", label(line, "severity"), label(line, "code"))
    };
    findings.map(describe).filter(|it| !it.starts_with("notice")).collect()
}

fn counts(at: &str, old: &str) -> String {
    format!("kind = 'counts', at = '{at}', old = {{ {old} }}")
}

fn after_a_day(faults: &[&str], options: &str) -> Vec<String> {
    causes(&Runs::new(), "1441m", faults, options)
}

#[test]
fn only_an_error_on_one_hosts_links_may_be_a_reboot() {
    let [first, second] = ["gpu05", "gpu09"].map(|at| format!("kind = 'unplugged', at = '{at}'"));
    let runs = Runs::new();
    assert_eq!(causes(&runs, "1441m", &[], ""), [""; 0]);
    assert_eq!(causes(&runs, "1442m", &[&first], ""), ["error link-lost reboot"]);
    assert_eq!(causes(&runs, "1443m", &[&first, &second], " gpu05"), ["error link-lost reboot"]);
    assert_eq!(causes(&runs, "1444m", &[&first, &second], ""), [""; 0]);
    assert_eq!(causes(&runs, "1450m", &[], ""), [""; 0]);

    for (fault, expected) in [
        ("kind = 'silent', at = 'gpu20'", "error node-unresponsive reboot"),
        ("kind = 'inactive', at = 'gpu20'", "error link-not-active reboot"),
        ("kind = 'unplugged', at = 'gpu20'", "warning link-lost unexplained"),
        (LOST, "error link-lost unexplained"),
        ("kind = 'unplugged', at = 'leaf01-02'", "error link-lost unexplained"),
        ("kind = 'silent', at = 'leaf01-02'", "error node-unresponsive unexplained"),
        ("kind = 'sensors', at = 'leaf01-02', temperature = 110", "error switch-hot unexplained"),
    ] {
        assert_eq!(after_a_day(&[fault], ""), [expected], "{fault}");
    }
}

#[test]
fn a_link_that_came_back_may_be_a_reboot_only_if_its_whole_host_was_away() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["gpu05", "gpu09"], &[]),
        (&["gpu20"], &["warning link-flapping reboot"]),
        (&["gpu05"], &["warning link-flapping unexplained"]),
        (&["spine01-01:6"], &["warning link-flapping unexplained"]),
    ];
    for (places, expected) in cases {
        let runs = Runs::new();
        let each =
            |fault: fn(&str) -> String| places.iter().map(|at| fault(at)).collect::<Vec<_>>();
        let down = each(|at| format!("kind = 'unplugged', at = '{at}'"));
        let back = each(|at| counts(at, "link_downed = 1"));
        let run = |uptime, faults: &[String]| {
            causes(&runs, uptime, &faults.iter().map(String::as_str).collect::<Vec<_>>(), "")
        };
        run("1441m", &down);
        assert_eq!(run("1450m", &back), expected, "{places:?}");
    }
}

#[test]
fn errors_that_go_on_after_a_reboot_are_not_blamed_on_it() {
    let runs = Runs::new();
    let run = |uptime, errors| {
        let first = counts("gpu05", &format!("link_downed = 1, symbol_error = {errors}"));
        causes(&runs, uptime, &[&first, &counts("gpu09", "link_downed = 1")], "")
    };
    assert_eq!(run("1441m", 200), ["warning link-errors reboot"]);
    assert_eq!(run("1442m", 200), ["warning link-errors reboot"]);
    assert_eq!(run("1443m", 2000), ["error link-errors reboot"]);
}

#[test]
fn a_host_may_restart_its_only_link_while_it_boots() {
    for (before, after, expected) in
        [("2m", "5m", &[][..]), ("2h", "123m", &["error link-flapping reboot"])]
    {
        let runs = Runs(Site::with(&[]));
        causes(&runs, before, &[], "");
        assert_eq!(causes(&runs, after, &[&counts("gpu20", "link_downed = 2")], ""), expected);
    }
}

#[test]
fn old_counts_and_a_single_error_are_marked_unless_the_link_has_another_fault() {
    let at = "spine01-01:6";
    let first_run = |faults: &[&str]| causes(&Runs(Site::with(&[])), "1d", faults, "");
    let old = counts(at, "symbol_error = 5000");
    assert_eq!(first_run(&[&counts(at, "symbol_error = 1")]), [""; 0]);
    assert_eq!(first_run(&[&old]), ["warning link-errors old-counts"]);
    let congested = "kind = 'congested', at = 'spine01-01:6', share = 0.5";
    assert_eq!(first_run(&[&old, congested]), ["warning congestion unexplained"]);
    let full = counts(at, "port_rcv_errors = 65535, link_error_recovery = 255");
    assert_eq!(first_run(&[&full]), ["warning link-errors unexplained"]);

    let [one, two] = [1, 2].map(|count| counts(at, &format!("link_error_recovery = {count}")));
    assert_eq!(after_a_day(&[&one], ""), ["error link-errors single-error"]);
    assert_eq!(after_a_day(&[&two], ""), ["error link-errors unexplained"]);
}

#[test]
fn each_port_of_a_finding_has_a_series() {
    let text = metrics(&Runs::new(), "2d", &["kind = 'unplugged', at = 'core01-00'"], "");
    let ports = text.lines().filter(|line| line.starts_with("ibscope_port_finding_info"));
    let ports: Vec<_> = ports.map(|line| label(line, ",at")).collect();
    assert_eq!(ports.len(), 16, "{ports:?}");
    assert!(ports.contains(&"spine01-01:6") && ports.contains(&"core01-00:6"), "{ports:?}");
}
