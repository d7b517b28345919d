//! Per-port keys, service levels, redirects and slow agents.

use std::fmt::Write;

use super::*;

const TREE: &str = "fat_tree = { radix = 4, pods = 1 }";

/// Gives every port its own keys, and writes the files that a subnet manager would keep.
fn locked(tree: &str) -> Site {
    let site = Site::with(&[("open.toml", tree), ("keys/neighbors", "")]);
    let links = site.run("discover --sim open.toml --format ibnetdiscover").out;
    let snapshot = ibscope_fabric::file::parse_fabric(&links).unwrap().snapshot;
    let mut scenario = tree.to_owned();
    let mut files = ["guid2mkey", "guid2vskey", "neighbors"].map(|name| (name, String::new()));
    for (id, node) in snapshot.nodes() {
        let guid = node.guid;
        let [m_key, vendor_key] =
            ["feedface", "feedfacf"].map(|it| format!("0x{it}{:08x}", id.index()));
        let keys = format!("m_key = '{m_key}'\nvendor_key = '{vendor_key}'");
        write!(scenario, "\n[[fault]]\nkind = 'keys'\nat = '{guid}'\n{keys}").unwrap();
        writeln!(files[0].1, "{guid} {m_key}\n").unwrap();
        writeln!(files[1].1, "{guid} {vendor_key}\n").unwrap();
        for (number, peer) in node.ports().iter().filter_map(|it| Some((it.number(), it.peer()?))) {
            let far = snapshot[peer.node].guid;
            writeln!(files[2].1, "{guid}:{number} {far}:{}\n", peer.number).unwrap();
        }
    }
    fs::write(site.path("locked.toml"), scenario).unwrap();
    for (name, text) in files {
        fs::write(site.path("keys").join(name), text).unwrap();
    }
    site
}

#[test]
fn each_port_gets_its_own_keys_and_no_key_is_written_anywhere() {
    for tree in [TREE, "fat_tree = { radix = 2, pods = 1, planes = true }"] {
        let site = locked(tree);
        site.run("check --sim locked.toml").fails(3, "--key-dir");
        let open = site.run("check --sim open.toml --json").json();
        for keys in ["--key-dir keys", "--m-key-file keys/guid2mkey"] {
            let report = site.run(&format!("check --sim locked.toml --json {keys}")).json();
            assert_eq!(codes(&report), [""; 0]);
            for key in ["ports_read", "links_with_phy_counters"] {
                assert_eq!(report["coverage"][key], open["coverage"][key], "{key}");
            }
        }
        let mut written = Vec::new();
        for command in [
            "check --state state --trace trace",
            "snapshot - --phy",
            "check --trace -",
            "query pi 0,1",
        ] {
            let run = site.run(&format!("{command} --sim locked.toml --key-dir keys"));
            assert_eq!(run.status, 0, "{command}: {}", run.err);
            written.extend((run.out + &run.err).into_bytes());
        }
        let history = fs::read_dir(site.path("state")).unwrap().map(|entry| entry.unwrap().path());
        for path in history.filter(|path| path.is_file()).chain([site.path("trace")]) {
            written.extend(fs::read(path).unwrap());
        }
        for secret in [&b"feedfac"[..], &[0xfe, 0xed, 0xfa]] {
            assert!(!written.windows(secret.len()).any(|bytes| bytes == secret));
        }
    }
}

#[test]
fn a_flaw_in_the_key_folder_is_named_without_the_key() {
    let site = locked(TREE);
    site.run("check --sim locked.toml --key-dir nowhere").fails(2, "folder nowhere does not exist");
    site.run("check --sim locked.toml --key-dir open.toml").fails(2, "is a file, not a folder");
    site.run("check --sim locked.toml --key-dir .").fails(2, "has neither guid2mkey nor");
    fs::remove_file(site.path("keys/neighbors")).unwrap();
    let blind = site.run("check --sim locked.toml --key-dir keys");
    assert!(blind.err.contains("lacks OpenSM's file neighbors"), "{}", blind.err);
    fs::write(site.path("keys/guid2mkey"), "\n0x1 0xfeedfacez\n").unwrap();
    let refused = site.run("check --sim locked.toml --key-dir keys");
    refused.fails(2, "guid2mkey: line 2");
    assert!(!refused.err.contains("feed"));
}

#[test]
fn counters_are_read_on_any_service_level_behind_a_redirect_and_from_a_slow_agent() {
    for extra in [
        "service_level = 3",
        "fault = [{ kind = 'redirecting-pma', at = 'leaf00-01', q_key = 0x1234 }]",
        "fault = [{ kind = 'slow-pma', at = 'leaf00-01', delay = '1900ms' }]",
        "network = { delay = '800ms' }",
    ] {
        let site = Site::with(&[("fabric.toml", &format!("{TREE}\n{extra}"))]);
        let report = site.run("check --sim fabric.toml --json --trace trace").json();
        assert_eq!(codes(&report), [""; 0], "{extra}");
        assert_eq!(report["coverage"]["ports_read"], 16, "{extra}");
        assert_eq!(report["coverage"]["links_with_phy_counters"], 8, "{extra}");
        let again = site.run("check --replay trace --json");
        assert_eq!(again.json()["coverage"], report["coverage"], "{extra}: {}", again.err);
    }
}

fn edit_keys(site: &Site, file: &str, edit: impl Fn(&str) -> String) -> String {
    let path = site.path("keys").join(file);
    let before = fs::read_to_string(&path).unwrap();
    fs::write(path, edit(&before)).unwrap();
    before
}

#[test]
fn devices_without_their_vendor_key_are_a_gap_until_the_key_is_given() {
    let site = locked("fat_tree = { radix = 4, pods = 2 }");
    let mut scenario = fs::read_to_string(site.path("locked.toml")).unwrap();
    scenario += "\n[[fault]]\nkind = 'sensors'\nat = 'leaf00-01'\ntemperature = 110";
    let check = |minute: u32, options: &str| {
        fs::write(site.path("hot.toml"), format!("uptime = '3d {minute}m'\n{scenario}")).unwrap();
        site.run(&format!("check --sim hot.toml --key-dir keys {options}"))
    };
    let gap = "the PHY error counters and optics of 18 devices and the temperature, fans and \
               supplies of 10 switches (no answer to vendor MADs; if the fabric uses vendor keys, \
               give a current guid2vskey";
    let right = edit_keys(&site, "guid2vskey", |keys| keys.replace("feedfacf", "feedfac0"));
    for options in ["--state h", "--state none --phy"] {
        let run = check(0, options);
        assert_eq!(run.status, 0);
        assert!(
            run.out.contains("the check is incomplete") && run.out.contains(gap),
            "{}",
            run.out
        );
        assert!(!run.out.contains("use --phy") && !run.out.contains("need NVIDIA"), "{}", run.out);
    }
    edit_keys(&site, "guid2vskey", |_| right.clone());
    assert_eq!(codes(&check(1, "--state h --json").json()), ["switch-hot"]);
    fs::remove_file(site.path("keys/guid2vskey")).unwrap();
    let run = check(2, "--state h");
    assert!(run.out.contains(gap), "{}", run.out);
}

#[test]
fn phy_is_not_advised_for_a_module_that_was_refused() {
    let fault = "fault = [{ kind = 'firmware', at = 'leaf00-01', refuses = ['module'] }]";
    let site = Site::with(&[("s.toml", &format!("{TREE}\n{fault}"))]);
    let text = site.run("check --sim s.toml --phy").out;
    assert!(text.contains("the optics of 4 ports (the devices did not give them)"), "{text}");
    assert!(!text.contains("use --phy"), "{text}");
}

#[test]
fn a_wrong_m_key_leads_to_the_key_file_before_any_restart() {
    let site = locked(TREE);
    let leaf = site.run("switches leaf00-01 --sim open.toml --json").json();
    let guid = leaf["switches"][0]["guid"].as_str().unwrap();
    let check = "check --sim locked.toml --key-dir keys";
    site.run(&format!("{check} --state h"));
    edit_keys(&site, "guid2mkey", |keys| {
        keys.replace(&format!("{guid} 0xf"), &format!("{guid} 0x1"))
    });
    for (state, whose) in [("none", "the silent port"), ("h", guid)] {
        let text = site.run(&format!("{check} --state {state}")).out;
        assert!(
            text.contains(&format!("-> First check the line of {whose} in guid2mkey")),
            "{text}"
        );
        assert!(!text.contains("--m-key") && !text.contains("eedfac"), "{text}");
    }
    let query =
        |target: &str| site.run(&format!("query pi {target} --sim locked.toml --key-dir keys"));
    query("2").fails(3, "keys/guid2lid is missing");

    edit_keys(&site, "guid2mkey", |keys| keys.replace("feedface", "feedfac0"));
    query("0,1").fails(3, "check the port's line in keys/guid2mkey");
    site.run(check).fails(3, "in keys/guid2mkey with the subnet manager's file");
    edit_keys(&site, "guid2mkey", |_| "\n".into());
    let empty = site.run(check);
    assert!(empty.err.contains("warning: keys/guid2mkey is empty"), "{}", empty.err);
    assert!(empty.err.contains("no M_Key was found in keys/guid2mkey"), "{}", empty.err);
}
