//! The repair loop acts on all planes of a cable.

use super::*;

/// Both ends of this cable stay reachable without it.
const DISABLE: &str = "disable leaf00-01:3 --reason ticket-7 --yes --trace -";
const ENABLE: &str = "enable leaf00-01:3 --yes --trace -";
const DISABLED: &str = "kind = 'disabled', at = 'leaf00-01:3'";

fn sets(run: &Run) -> usize {
    run.err.lines().filter(|line| line.contains(" Set(")).count()
}

fn verdict(site: &Site, uptime: &str, faults: &[&str]) -> Vec<String> {
    super::super::history::verdict(&run_at(site, uptime, faults, "check --json").json())
}

fn checked_site() -> Site {
    let site = site(&[]);
    assert_eq!(verdict(&site, "1d", &[]), [""; 0]);
    site
}

#[test]
fn a_cable_is_disabled_listed_enabled_and_closed_as_one() {
    let site = checked_site();
    let disabled = run_at(&site, "2d", &[], DISABLE);
    assert_eq!((disabled.status, sets(&disabled)), (0, 4), "{}", disabled.out);
    assert!(disabled.out.contains("1 of 2 uplinks, 800 of 1600 Gb/s"), "{}", disabled.out);
    assert_eq!(disabled.out.matches("leaf00-01:3 shares its module").count(), 1);
    assert_eq!(verdict(&site, "3d", &[DISABLED]), ["notice out-of-service"]);
    let work = run_at(&site, "3d 1h", &[DISABLED], "repairs --json").json();
    assert_eq!(column(&work["repairs"], "state"), ["out-of-service"]);
    run_at(&site, "3d 2h", &[DISABLED], "enable leaf00-01/U2:3 --yes").fails(1, "all planes");

    // The advice names the cable by the GUID of one chip.
    let target = disabled.out.rsplit(' ').next().unwrap().trim_end_matches(['.', '\n']);
    let enabled = run_at(&site, "4d", &[DISABLED], &format!("enable {target} --yes --trace -"));
    assert_eq!((enabled.status, sets(&enabled)), (0, 4), "{}", enabled.out);
    assert!(enabled.out.contains("is active at 4xXDR"), "{}", enabled.out);
    assert_eq!(verdict(&site, "4d 10m", &[]), ["notice on-probation"]);
    assert_eq!(verdict(&site, "4d 2h", &[]), ["notice repair-closed"]);
    assert_eq!(
        events(&site, " leaf00-01/U3:3"),
        ["disabled", "link-down", "enabled", "link-up", "probation-started", "repair-closed"]
    );
}

#[test]
fn a_fault_of_any_plane_fails_the_repair() {
    for (fault, code) in [
        ("kind = 'counts', at = 'leaf00-01/U4:3', per_second.symbol_error = 5", "link-errors"),
        ("kind = 'unplugged', at = 'leaf00-01/U2:3'", "plane-missing"),
    ] {
        let site = checked_site();
        run_at(&site, "2d", &[fault], DISABLE);
        let enabled = run_at(&site, "3d", &[fault, DISABLED], ENABLE);
        assert_eq!(enabled.status, i32::from(code == "plane-missing"), "{}", enabled.out);
        assert_eq!(verdict(&site, "3d 2h", &[fault]), [format!("error {code}")]);
        let work = run_at(&site, "3d 3h", &[fault], "repairs --json").json();
        assert_eq!(column(&work["repairs"], "state"), ["fault-is-back"], "{work}");
    }
}

#[test]
fn one_plane_can_be_named() {
    let site = checked_site();
    let disabled = run_at(&site, "2d", &[], "disable leaf00-01/U3:1 --reason x --yes --trace -");
    assert_eq!((disabled.status, sets(&disabled)), (0, 1), "{}", disabled.out);
    assert!(disabled.out.contains("600 of 800 Gb/s"), "{}", disabled.out);
    let plane = ["kind = 'disabled', at = 'leaf00-01/U3:1'"];
    assert_eq!(verdict(&site, "3d", &plane), ["notice out-of-service"]);
    let target = disabled.out.rsplit(' ').next().unwrap().trim_end_matches(['.', '\n']);
    for target in [target, "leaf00-01:1", "node03"] {
        let enabled = run_at(&site, "4d", &plane, &format!("enable {target} --yes --trace -"));
        assert_eq!((enabled.status, sets(&enabled)), (0, 1), "{target}: {}", enabled.err);
    }
}

#[test]
fn the_safety_check_counts_cables_and_planes() {
    for (faults, target, risk) in [
        (&[][..], "node03:2", "1 adapter port of node03 would be cut off"),
        (&[], "leaf00-00:1", "no other route leads from here to leaf00-00:1"),
        (&["kind = 'unplugged', at = 'leaf00-01:4'"], "leaf00-01:3", "leaf00-01 would be cut off"),
        (&["kind = 'unplugged', at = 'leaf00-01/U2:4'"], "leaf00-01:3", "U2 would have 0 of its 2"),
        (&["kind = 'unplugged', at = 'leaf00-01/U2:4'"], "leaf00-01/U2:3", "U2 would have 0 of"),
    ] {
        let command = format!("disable {target} --reason x --yes --trace - --sim xdr.toml");
        let run = site(faults).run(&command);
        run.fails(1, risk);
        assert_eq!((sets(&run), run.err.matches(risk).count()), (0, 1), "{target}");
    }
    let disable =
        |target| site(&[]).run(&format!("disable {target} --reason x --yes --sim xdr.toml"));
    disable("leaf00-01/U1:146").fails(2, "has no cable");
    disable("leaf00-01").fails(2, "leaf00-01:1, leaf00-01:2");
}

#[test]
fn a_change_that_fails_half_way_is_told_and_stays_on_record() {
    let site = checked_site();
    // The nearest chip is the last to be changed.
    let refusing = "kind = 'refuses-sets', at = 'leaf00-01/U1'";
    run_at(&site, "2d", &[refusing], DISABLE).fails(3, "leaf00-01:3 was disabled only in part");
    let three = [2, 3, 4].map(|chip| format!("kind = 'disabled', at = 'leaf00-01/U{chip}:3'"));
    let three = three.each_ref().map(String::as_str);
    assert_eq!(verdict(&site, "2d 1h", &three), ["warning out-of-service"]);
    let again = run_at(&site, "2d 2h", &three, DISABLE);
    assert_eq!((again.status, sets(&again)), (0, 1), "{}", again.err);
    assert_eq!(verdict(&site, "2d 3h", &[DISABLED]), ["notice out-of-service"]);

    run_at(&site, "3d", &[DISABLED, refusing], ENABLE).fails(3, "was enabled only in part");
    let one = ["kind = 'disabled', at = 'leaf00-01/U1:3'"];
    assert_eq!(verdict(&site, "3d 1h", &one), ["warning out-of-service"]);
    assert_eq!(run_at(&site, "3d 2h", &one, ENABLE).status, 0);
    assert_eq!(verdict(&site, "3d 2h 5m", &[]), ["notice on-probation"]);

    let site = checked_site();
    run_at(&site, "2d", &["kind = 'refuses-sets', at = 'leaf00-01'"], DISABLE).fails(3, "is still");
    assert_eq!(verdict(&site, "2d 1h", &[]), [""; 0]);
}
