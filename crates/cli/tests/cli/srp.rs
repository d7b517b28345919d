//! The SRP commands and their stock names, on simulated fabrics.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Run, Site, run};

const ONE: &str = "fat_tree = { radix = 4, pods = 1 }\n[[srp_target]]\nat = 'node02'\n";
const GUID: &str = "0002c90300000060";
const LOGIN: &str = "id_ext=0002c90300000060,ioc_guid=0002c90300000060,\
    dgid=fe800000000000000002c90300000060,pkey=ffff,service_id=0002c90300000060";

fn column(document: &Value, key: &str) -> Value {
    document["targets"].as_array().unwrap().iter().map(|target| target[key].clone()).collect()
}

#[test]
fn the_demo_s_targets_are_listed_and_explained() {
    let text = run("srp list --sim demo");
    assert_eq!((text.status, text.err.as_str()), (0, ""));
    assert!(text.out.contains("\n    Maximum size of Send Messages in bytes: 8276\n"));
    assert!(text.out.contains("of 8260 bytes, and the target accepts 4148"));
    assert!(text.out.ends_with("\n3 targets via simulator\n"));

    let all = run("srp list --sim demo --json").json();
    assert_eq!(column(&all, "send_size"), json!([4148, 8276, 8276]));
    assert_eq!(column(&all, "connected"), json!([false, false, false]));
    let array = &all["targets"][0];
    assert_eq!(array["profile"]["IDString"], "Simulated storage array");
    let guid = array["ioc_guid"].as_str().unwrap();
    for named in [
        format!("--lid {}", array["lid"]),
        format!("--gid {}", array["gid"].as_str().unwrap()),
        format!("--ioc-guid {}", &guid[2..]),
    ] {
        assert_eq!(
            run(&format!("srp list --sim demo --json {named}")).json()["targets"],
            json!([array])
        );
    }

    let site =
        Site::with(&[("rules", &format!("\u{feff}# the array\r\n\r\nd ioc_guid={guid} # old"))]);
    let ruled = site.run("srp list --sim demo --json --rules rules").json();
    assert_eq!(column(&ruled, "allowed"), json!([false, true, true]));
    assert_eq!(
        ruled["targets"][0]["rule"],
        json!({"line": 3, "text": format!("d ioc_guid={guid}")})
    );
    let connected = site.run("srp connect --sim demo --json --rules rules");
    assert_eq!(
        (connected.status, column(&connected.json(), "outcome")),
        (0, json!(["denied", "connected", "connected"]))
    );
    assert_eq!(
        site.run(&format!("srp connect --sim demo --rules rules --ioc-guid {guid}")).status,
        1
    );
}

/// Files of released versions are never regenerated.
#[test]
fn a_version_1_scenario_keeps_its_targets() {
    let site = Site::with(&[("old.toml", include_str!("../data/scenario-v1-srp.toml"))]);
    let listed = site.run("srp list --sim old.toml --json").json();
    assert_eq!(column(&listed, "lid"), json!([12, 12, 12, 12, 12, 12, 12, 12, 13, 14]));
    assert_eq!(listed["problems"][0]["place"], "LID 16");
}

#[test]
fn connect_needs_to_be_told_what_and_says_why_it_failed() {
    let site = Site::with(&[
        ("one.toml", ONE),
        ("shy.toml", &format!("{ONE}rejections = 1")),
        ("mute.toml", &format!("{ONE}fault = 'silent'")),
        ("rules", "a\nx\n"),
    ]);
    site.run("srp connect --sim one.toml").fails(2, "nothing was connected");
    site.run("srp daemon --sim one.toml").fails(2, "nothing was connected");
    site.run("srp connect --sim one.toml --rules rules")
        .fails(2, "rules: line 2: a rule starts with");
    site.run("srp connect --sim one.toml --all --address 192.0.2.2:1").fails(2, "--lid");
    site.run("srp connect --sim one.toml --ioc-guid 0x7").fails(1, "No target was found");
    site.run("srp connect --sim mute.toml --all").fails(3, "IoUnitInfo with P_Key 0xffff");
    assert_eq!(site.run("srp connect --sim one.toml --all --dry-run").out, format!("{LOGIN}\n"));
    let refused = site.run("srp connect --sim shy.toml --all");
    assert!(
        refused.status == 1 && refused.out.contains("Initiator ID for its access list: 0x0000")
    );
}

#[test]
fn a_target_s_words_stay_text() {
    let hostile = format!("{ONE}id = \"a\\u001b[2J\\nb\"\nservice_name = \"SRP.T10:1\\u001b,x=y\"");
    let site = Site::with(&[("s.toml", &hostile)]);
    for listed in [site.run("srp list --sim s.toml"), stock(&site, "ibsrpdm")] {
        assert!(listed.out.contains("[2J") && !(listed.out + &listed.err).contains('\u{1b}'));
    }
    assert_eq!(site.run("srp connect --sim s.toml --all --dry-run").out, "");
}

#[test]
fn a_replay_lists_the_same_and_logs_in_nowhere() {
    let add_target = "sys/class/infiniband_srp/srp-mlx5_0-1/add_target";
    let site = Site::with(&[(add_target, "")]);
    let live = site.run("srp list --sim demo --trace t --json").json();
    let replayed = site.run("srp list --replay t --json").json();
    assert_eq!(column(&replayed, "login"), column(&live, "login"));
    assert_eq!(column(&replayed, "connected"), json!([null, null, null]));
    assert_eq!(
        site.run("srp connect --replay t --all --sysfs sys").out.matches(": connected\n").count(),
        3
    );
    assert_eq!(fs::read_to_string(site.path(add_target)).unwrap(), "");
    site.run("srp daemon --replay t --all").fails(3, "replay");
    site.run("discover --sim demo --trace t");
    site.run("srp list --replay t").fails(2, "not made by an srp command");
}

/// A running program, and the lines of its two outputs.
struct Running(Child, Receiver<String>);

impl Running {
    fn start(site: &Site, arguments: &str) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = command(site, arguments);
        let child = command
            .stdin(Stdio::null())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(reader).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        Self(child, lines)
    }

    #[track_caller]
    fn says(&self, words: &str) {
        while !self.1.recv_timeout(Duration::from_secs(60)).expect(words).contains(words) {}
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn the_daemon_keeps_its_rules_if_the_new_ones_are_wrong_and_unsubscribes_at_the_end() {
    let site = Site::with(&[("s.toml", &format!("{ONE}arrives = '2s'")), ("rules", "d")]);
    let mut daemon = Running::start(&site, "srp daemon --sim s.toml --rules rules");
    daemon.says("subscribed to traps 64, 65 and 144");
    fs::write(site.path("rules"), "a\nallow everything").unwrap();
    daemon.signal("HUP");
    daemon.says("keeping the old rules: rules: line 2");
    daemon.says("denied by the rule in line 1");
    fs::write(site.path("rules"), "a").unwrap();
    daemon.signal("HUP");
    daemon.says("P_Key 0xffff: connected");
    daemon.signal("TERM");
    daemon.says("unsubscribed");
    assert!(daemon.0.wait().unwrap().success());
}

fn command(site: &Site, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ibscope"));
    command
        .args(arguments.split(' '))
        .env_clear()
        .env("IBSCOPE_SIM", "s.toml")
        .current_dir(&site.0);
    command
}

fn stock(site: &Site, arguments: &str) -> Run {
    let output = command(site, &format!("compat {arguments}")).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

#[test]
fn the_stock_names_print_the_stock_formats() {
    let site = Site::with(&[("s.toml", ONE), ("allow", "a queue_size=128\n"), ("deny", "d\n")]);
    let unit = format!(
        "IO Unit Info:
    port LID:        0006
    port GID:        fe80000000000000{GUID}
    change ID:       0001
    max controllers: 0x10

    controller[  1]
        GUID:      {GUID}
        vendor ID: 0002c9
        device ID: 00101b
        IO class : 0100
        Maximum size of Send Messages in bytes: 8276
        ID:        Simulated SRP target
        service entries: 1
            service[  0]: {GUID} / SRP.T10:{GUID}

"
    );
    for (arguments, expected) in [
        ("ibsrpdm", unit.clone()),
        ("ibsrpdm -c", format!("{LOGIN}\n")),
        ("srp_daemon -o -f deny", unit),
        ("srp_daemon -oc -f deny", String::new()),
        ("srp_daemon -oe -f allow", String::new()),
        ("srp_daemon -oac -l 5 -f allow", format!("{LOGIN},queue_size=128\n")),
        (
            "srp_daemon --systemd -o -e -c -n -l 5 -j mlx5_0:1 -t 100 -r 1 -f allow",
            format!("{LOGIN},initiator_ext={GUID},tl_retry_count=5,queue_size=128\n"),
        ),
    ] {
        let run = stock(&site, arguments);
        assert_eq!((run.status, run.out), (0, expected), "{arguments}: {}", run.err);
    }
    let verbose = stock(&site, "srp_daemon -ov -R 60 -T 0 -f allow").out;
    for lines in [
        " configuration report\n ------------------------------------------------\n Current pid",
        " Mad timeout (msec)\t     \t\t: 5000\n",
        " Performs full target rescan every 60 seconds\n Do not retry to connect to existing targets\n",
        "0x10\n    controller[  1]: present\n    controller[  2]: not installed\n",
    ] {
        assert!(verbose.contains(lines), "{verbose}");
    }
    for (arguments, cause) in [
        ("-l 8", "2 to 7"),
        ("-t 0", "at least 1"),
        ("-j x", "DEVICE:PORT"),
        ("-f none", "none"),
        ("-x", "-x"),
        ("-h", "Usage"),
    ] {
        stock(&site, &format!("srp_daemon -o {arguments}")).fails(1, cause);
    }
}

#[test]
fn srp_daemon_prints_each_partition_and_logs_in_through_one() {
    let both = "pkeys = [0xffff, 0x8001]\n";
    let site = Site::with(&[("s.toml", &format!("{both}{ONE}{both}")), ("allow", "a")]);
    let lines = |flags| stock(&site, &format!("srp_daemon -f allow {flags}")).out.lines().count();
    assert_eq!(["-oc", "-oce", "-ocea"].map(lines), [2, 1, 2]);

    let mut daemon = Running::start(&site, "compat srp_daemon -f allow -e -c -R 60");
    daemon.says(LOGIN);
    daemon.signal("INT");
    daemon.says("unsubscribed");
    assert!(daemon.0.wait().unwrap().success());
}

#[test]
fn a_gid_is_taken_as_a_login_string_has_it() {
    let connect = |gid| super::run(&format!("srp connect --sim demo --dry-run --gid {gid}")).out;
    let plain = connect("fe800000000000000002c90300000670");
    assert!(plain.contains("dgid=fe800000000000000002c90300000670"), "{plain}");
    assert_eq!(plain, connect("fe80::2:c903:0:670"));
}
