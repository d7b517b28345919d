//! `impact`, and `--job` without Slurm.

use serde_json::json;

use crate::{Site, run};

#[test]
fn a_link_lists_its_hosts_and_what_is_left() {
    let site = Site::with(&[("tree.toml", "fat_tree = {radix = 4, pods = 2, hosts = \"gpu\"}")]);
    let uplink = site.run("impact leaf00-00:3 --sim tree.toml --json").json();
    assert_eq!((uplink["hosts"].as_array().unwrap().len(), &uplink["cut_off"]), (2, &json!([])));
    assert_eq!(uplink["capacity"][0]["links_left"], 1);
    assert_eq!((&uplink["jobs"], &uplink["cuts_off_manager"]), (&json!(null), &json!(false)));

    let leaf = site.run("impact leaf01-00 --sim tree.toml");
    assert!(leaf.out.contains("2 adapter ports of 2 hosts"), "{}", leaf.out);
    assert!(leaf.out.contains("Not checked: running jobs ("), "{}", leaf.out);
    site.run("impact nobody --sim tree.toml").fails(2, "no node is called nobody");
}

#[test]
fn a_job_id_is_checked_before_slurm_is_asked() {
    run("check --sim demo --job 12,13").fails(2, "write a job ID as 1234");
}

#[test]
fn a_miswired_plane_takes_no_other_cable_with_it() {
    let scenario = "fat_tree = { radix = 4, pods = 2, planes = true }
        fault = [{ kind = 'moved', at = 'leaf00-01/U3:3', to = 'leaf00-01/U3:4' }]";
    let site = Site::with(&[("s.toml", scenario)]);
    for (command, left) in [
        ("impact leaf00-01:3", "1 of 2 uplinks, 800"),
        ("impact spine00-00:2", "1 of 2 uplinks, 800"),
        ("disable leaf00-01:3 --dry-run --reason x", "1 of 2 uplinks, 800"),
        ("impact leaf00-01/U3:3", "2 of 2 uplinks, 1400"),
    ] {
        let text = site.run(&format!("{command} --sim s.toml")).out;
        assert!(text.contains(&format!("leaf00-01: {left} of 1600 Gb/s")), "{command}: {text}");
        assert!(!text.contains("adapter port"), "{command}: {text}");
    }
}
