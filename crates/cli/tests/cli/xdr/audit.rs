//! `partitions` and `check --audit` take the planes of a port together.

use super::*;

fn pair(settings: &[(&str, &str)], targets: &str) -> Run {
    let faults =
        settings.iter().map(|(at, keys)| format!("kind = 'settings', at = '{at}', {keys}"));
    let faults: Vec<_> = faults.collect();
    site(&Vec::from_iter(faults.iter().map(String::as_str)))
        .run(&format!("partitions {targets} --sim xdr.toml"))
}

#[test]
fn a_key_is_usable_only_if_it_works_on_every_plane() {
    let [none, limited, full] =
        ["pkeys = [0x7fff]", "pkeys = [0x7fff, 0x12]", "pkeys = [0x7fff, 0x8012]"];
    let filter = "pkeys = [0xffff], enforces_partitions = true";
    for (settings, status, words) in [
        (&[("node03", full), ("node02", limited)][..], 0, "can talk, with P_Key 0x0012"),
        (
            &[("node03", none), ("node03:2", full), ("node02", none), ("node02:3", full)],
            1,
            "node03 mlx5_0 lacks it on planes 1, 3 and 4",
        ),
        (
            &[("node03", full), ("node02", full), ("leaf00-01/U2:1", filter)],
            1,
            "the switch port leaf00-01:1 drops it on plane 2",
        ),
        (
            &[("node03", full), ("node03:4", limited), ("node02", limited)],
            1,
            "both are only limited members on plane 4",
        ),
    ] {
        for targets in ["node03 node02", "node02 node03:1"] {
            let run = pair(settings, targets);
            assert!(run.status == status && run.out.contains(words), "{targets}: {}", run.out);
        }
    }
}

#[test]
fn a_plane_that_is_down_needs_no_key() {
    let site = site(&["kind = 'unplugged', at = 'node03:1'"]);
    assert_eq!(site.run("partitions node02 node03 --sim xdr.toml").status, 0);
}

#[test]
fn a_wrong_setting_on_all_planes_is_one_finding_about_one_port() {
    for (at, keys, code, words) in [
        (
            "node03",
            "pkey_violations_per_second = 20",
            "key-violations",
            "on node03 mlx5_0:4, P_Key",
        ),
        ("node03", "pkeys = [0xffff, 0x12]", "no-full-member", "has 1 limited member and"),
        ("node03", "sm_lid = 999", "wrong-manager", "1 port expects"),
        ("leaf00-01:3", "head_of_queue_life = 5", "settings-differ", "differs on 1 port"),
    ] {
        let site = site(&[]);
        // After a day, the count of violations would be full.
        write(&site, "10m", &[&format!("kind = 'settings', at = '{at}', {keys}")]);
        let report = check(&site, " --audit");
        assert_eq!(faults(&report), [code], "{report}");
        assert!(report["findings"][0].to_string().contains(words), "{report}");
    }
}
