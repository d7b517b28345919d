//! The command line, on simulated fabrics and files.
#![cfg(test)]

mod adaptive;
mod alerts;
mod audit;
mod blame;
mod compat;
mod coverage;
mod decode;
mod files;
mod gate;
mod history;
mod history_host;
mod history_store;
mod ibdiagnet;
mod impact;
mod local;
mod parts;
mod phy;
mod plans;
mod query;
mod repair_loop;
mod repair_work;
mod schedulers;
mod scope;
mod secured;
mod srp;
mod switches;
mod targets;
mod topologies;
mod trace;
mod verdicts;
mod wiring;
mod workbooks;
mod xdr;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

struct Run {
    status: i32,
    out: String,
    err: String,
}

impl Run {
    fn json(&self) -> Value {
        let document: Value =
            serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}", self.err));
        assert_eq!(document["schema"], 1);
        document
    }

    #[track_caller]
    fn fails(&self, status: i32, cause: &str) {
        assert!(self.status == status && self.err.contains(cause), "{}: {}", self.status, self.err);
    }
}

/// A directory to run in.
struct Site(TempDir);

impl Site {
    fn with(files: &[(&str, &str)]) -> Self {
        let site = Self(TempDir::new().unwrap());
        for (name, text) in files {
            fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
            fs::write(site.path(name), text).unwrap();
        }
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, arguments: &str) -> Run {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_ibscope"));
        // With this PATH, no test finds the Slurm of the machine that it runs on.
        command.env_clear().env("PATH", self.0.path()).current_dir(&self.0);
        let output = command.args(arguments.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            status: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

fn run(arguments: &str) -> Run {
    Site::with(&[]).run(arguments)
}

fn codes(document: &Value) -> Vec<&str> {
    document["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

#[test]
fn the_demo_finds_its_faults_exits_0_and_suggests_commands_that_work() {
    let expected = [
        "node-unresponsive",
        "link-errors",
        "link-flapping",
        "link-narrow",
        "cable-low-power",
        "link-errors",
        "high-ber",
        "congestion",
        "firmware-mismatch",
        "background-counts",
    ];
    assert_eq!(codes(&run("demo --json").json()), expected);
    let demo = run("demo");
    assert_eq!((demo.status, demo.err.as_str()), (0, ""));
    let suggestions: Vec<_> = demo
        .out
        .lines()
        .filter_map(|line| line.strip_prefix("  ibscope ")?.split("   ").next())
        .collect();
    assert!(suggestions.len() > 3);
    for suggestion in suggestions.into_iter().filter(|suggestion| suggestion.contains("--sim")) {
        let tried = run(&suggestion.replace('\'', ""));
        assert!(tried.status <= 1 && tried.out.lines().count() > 1, "{suggestion}: {}", tried.err);
    }
}

#[test]
fn json_has_the_promised_keys() {
    let port = |port: &Value| json!([port["node_guid"], port["node"], port["port"]]);
    let check = run("check --sim demo gpu42 --json");
    let finding = &check.json()["findings"][0];
    assert_eq!(
        (check.status, &finding["code"], &finding["severity"]),
        (1, &json!("link-narrow"), &json!("error"))
    );
    assert_eq!(port(&finding["ports"][1]), json!(["0x0002c90300000520", "gpu42 mlx5_0", 1]));
    assert!(finding["message"].is_string() && finding["action"].is_string());

    let found = run("discover --sim demo --json").json();
    assert_eq!(
        found["summary"],
        json!({"switches": 40, "adapters": 63, "routers": 0, "links": 191})
    );
    let (node, link) = (&found["nodes"][0], &found["links"][0]);
    assert_eq!(
        json!([node["guid"], node["kind"], node["description"]]),
        json!(["0x0002c90300000010", "switch", "core00-00"])
    );
    assert_eq!(
        json!([port(&link["ends"][0]), link["width"], link["speed"]]),
        json!([["0x0002c90300000010", "core00-00", 1], "4x", "HDR"])
    );
    assert_eq!(found["unread"][0]["node"], "leaf03-02");

    let row = &run("counters --sim demo gpu11 --interval 5 --json").json()["ports"][0];
    let counters = &row["counters"];
    assert_eq!((&row["node"], &counters["symbol_error"]), (&json!("gpu11 mlx5_0"), &json!(2497)));
    assert_eq!(counters["xmit_bytes"], counters["port_xmit_data"].as_u64().unwrap() * 4);
    assert_eq!(row["extended"][0], "port_xmit_data");
    assert!((row["xmit_utilisation"].as_f64().unwrap() - 0.12).abs() < 1e-4);
    assert!((row["rates"]["rcv_bytes"].as_f64().unwrap() / 3e9 - 1.0).abs() < 1e-4);
}

#[test]
fn a_long_list_is_one_document_in_order() {
    let site = Site::with(&[]);
    assert_eq!(site.run("sim generate --radix 16 --pods 6 -o tree.topo").status, 0);
    let document = site.run("counters --sim tree.topo --topology tree.topo --json").json();
    let ports = document["ports"].as_array().unwrap();
    assert_eq!(ports.len(), 384 * 6);
    assert!(ports.is_sorted_by_key(|port| (
        port["node_guid"].as_str().unwrap().to_owned(),
        port["port"].as_u64()
    )));
}

#[test]
fn a_snapshot_gives_the_findings_of_the_fabric_and_holds_no_key() {
    let site = Site::with(&[]);
    for (file, interval) in [("once.json", ""), ("twice.json.gz", " --interval 10s")] {
        assert_eq!(
            site.run(&format!("snapshot {file} --sim demo --m-key 0xfeedfacecafe{interval}"))
                .status,
            0
        );
        let (live, stored) = (
            site.run(&format!("check --sim demo --json{interval}")),
            site.run(&format!("check --from {file} --json")),
        );
        assert_eq!((stored.status, stored.json()), (1, live.json()));
    }
    assert!(fs::read(site.path("twice.json.gz")).unwrap().starts_with(&[0x1f, 0x8b]));
    assert!(!fs::read_to_string(site.path("once.json")).unwrap().contains("feedface"));
    assert_eq!(fs::read_dir(site.path("")).unwrap().count(), 2);

    let mistyped = site.run("check --sim demo --m-key 0xfeedfacez");
    mistyped.fails(2, "M_Key");
    assert!(!mistyped.err.contains("feedface"));
}

/// Files of released versions are never regenerated.
#[test]
fn version_1_files_open_whole() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
    let faults = "multiple-masters node-unresponsive link-errors link-narrow link-not-active \
                  mtu-mismatch counters-unreadable congestion counter-saturated";
    let fec = "fec-uncorrectable high-ber lane-degraded fec-mismatch";
    let phy = "fec-uncorrectable cable-hot cable-low-power high-ber firmware-mismatch";
    for (fixture, expected) in [("v1", faults), ("v1-fec", fec), ("v1-phy", phy)] {
        let [snapshot, scenario] =
            [format!("snapshot-{fixture}.json"), format!("scenario-{fixture}.toml")]
                .map(|name| fs::read_to_string(data.join(name)).unwrap());
        let site = Site::with(&[("old.json", &snapshot), ("old.toml", &scenario)]);
        let flag = if expected == phy { " --phy" } else { "" };
        let live = format!("check --sim old.toml --interval 5s --json{flag}");
        for check in ["check --from old.json --json", &live] {
            assert_eq!(codes(&site.run(check).json()).join(" "), expected);
        }
        let [stored, rewritten] = [snapshot, site.run("snapshot - --from old.json").out]
            .map(|text| serde_json::from_str::<Value>(&text).unwrap());
        assert_eq!(rewritten["nodes"], stored["nodes"]);
    }
}

#[test]
fn a_named_host_that_is_absent_is_a_finding() {
    let report = run("check --sim demo --hosts gpu01,nobody --json").json();
    assert_eq!(codes(&report), ["node-unresponsive", "host-missing"]);
    assert!(report["findings"][1]["message"].as_str().unwrap().ends_with("found for nobody"));
}

#[test]
fn a_damaged_snapshot_is_refused_with_the_cause() {
    let whole = run("snapshot - --sim demo").out;
    for (text, cause) in [
        (whole[..whole.len() / 2].to_owned(), "the snapshot is cut off"),
        (whole.replacen("\"version\":1", "\"version\":99", 1), "version 99"),
        (
            whole.replacen("\"peer\":{\"node\":8,", "\"peer\":{\"node\":8000,", 1),
            "line 2: the peer of port 1",
        ),
        (
            whole.replacen("\"symbol_error\":2497", "\"symbol_error\":70000", 1),
            "cannot hold symbol_error",
        ),
        (run("links --sim demo --json").out, "no snapshot"),
    ] {
        Site::with(&[("bad.json", &text)]).run("check --from bad.json").fails(2, cause);
    }
    let pasted = format!("\u{feff}$ cat good.json\r\n{}", whole.replace('\n', "\r\n"));
    assert_eq!(Site::with(&[("good.json", &pasted)]).run("check --from good.json").status, 1);
}

#[test]
fn since_dates_errors_and_refuses_a_later_snapshot() {
    let scenario =
        |uptime, fault| format!("uptime = '{uptime}'\ntopology = 'tree.topo'\nfault = [{fault}]");
    let tree = run("sim generate --radix 4").out;
    let (early, late) =
        (scenario("1h", ""), scenario("2h", "{ kind = 'unplugged', at = 'node05' }"));
    let site =
        Site::with(&[("s/tree.topo", &tree), ("s/early.toml", &early), ("s/late.toml", &late)]);
    site.run("snapshot early.json --sim s/early.toml");
    site.run("snapshot late.json --sim s/late.toml");
    for arguments in [
        "--sim s/late.toml --since early.json",
        "--from late.json --since s/tree.topo",
        "--sim s/late.toml --topology s/tree.topo",
        "--sim s/late.toml --since early.json --hosts node05",
    ] {
        assert_eq!(
            codes(&site.run(&format!("check --json {arguments}")).json()),
            ["link-lost"],
            "{arguments}"
        );
    }
    site.run("check --from early.json --since late.json").fails(2, "later than");
    // However they go about it, all readings of one scenario begin at the same moment.
    for arguments in ["--json", "node01", "--topology s/tree.topo"] {
        let run = site.run(&format!("check --sim s/early.toml --since early.json {arguments}"));
        assert_eq!(run.status, 0, "{arguments}: {}", run.err);
    }
}

#[test]
fn a_reset_needs_one_unambiguous_target_or_a_confirmation() {
    let site = Site::with(&[(
        "twins.toml",
        "fat_tree = { radix = 4, pods = 1 }\nfault = [{ kind = 'description', at = 'node02', text = 'node03 mlx5_1' }]",
    )]);
    site.run("counters --sim twins.toml --reset").fails(2, "--yes");
    site.run("counters --sim twins.toml node03 --reset")
        .fails(2, "node03 mlx5_1 (0x0002c90300000060), node03 mlx5_0 (0x");
    site.run("counters --sim twins.toml leaf00-01:2 --reset")
        .fails(0, "Cleared the counters of 1 port of leaf00-01");
}

#[test]
fn long_lists_fold_until_all_is_given() {
    let folded = run("check --sim demo --expect-rate NDR").out;
    assert!(
        folded.contains("error link-slow  184 more") && folded.lines().count() < 100,
        "{folded}"
    );
    assert_eq!(
        run("check --sim demo --expect-rate NDR --all").out.matches("error link-slow").count(),
        189
    );
}

#[test]
fn links_are_filtered() {
    let count = |filter: &str| {
        run(&format!("links --sim demo --json {filter}")).json()["links"].as_array().unwrap().len()
    };
    let filters = [
        "--width 1x",
        "--below 200",
        "--speed hdr",
        "--to switch",
        "--to host",
        "--inactive",
        "leaf00-00",
        "--hosts gpu[01-05]",
    ];
    assert_eq!(filters.map(count), [1, 2, 190, 128, 63, 0, 8, 13]);
}

#[test]
fn a_description_stays_text_in_every_format() {
    let scenario = r#"fat_tree = { radix = 4, pods = 1 }
        fault = [{ kind = "description", at = "node02", text = "=1+1\u001b[2J\n\"];\\N\t&lt;" }, { kind = "degraded", at = "node02", width = "1x" }]"#;
    let site = Site::with(&[("evil.toml", scenario)]);
    let output = |command: &str| site.run(&format!("{command} --sim evil.toml")).out;
    for command in [
        "check",
        "links",
        "counters",
        "discover",
        "check --format csv",
        "discover --format csv",
        "counters --format csv",
        "discover --format dot",
    ] {
        let out = output(command);
        assert!(
            out.contains("=1+1") && !out.contains(['\x1b', '\t']) && !out.contains("\n\"]"),
            "{command}: {out}"
        );
        assert!(
            !command.ends_with("csv") || (out.contains("'=1+1") && !out.contains(",\"=")),
            "{out}"
        );
    }
    assert!(
        output("discover --format dot").contains(r#"label="=1+1\\u{1b}[2J\\n\"];\\N\\t&amp;lt;""#)
    );
    fs::write(site.path("evil.topo"), output("discover --format ibnetdiscover")).unwrap();
    assert_eq!(site.run("discover --from evil.topo --json").json()["summary"]["links"], 8);
}

#[test]
fn a_name_map_renames_nodes_and_targets() {
    let site = Site::with(&[("names", "0x0002c90300000520 \"rack7-u12\"\n")]);
    let end = &site.run("links rack7-u12 --sim demo --node-name-map names --json").json()["links"]
        [0]["ends"][1];
    assert_eq!((&end["name"], &end["node"]), (&json!("rack7-u12"), &json!("gpu42 mlx5_0")));
}

#[test]
fn with_no_usable_port_each_one_is_explained() {
    let site = Site::with(&[
        ("sys/class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet\n"),
        ("sys/class/infiniband/mlx5_1/ports/1/phys_state", "2: Polling\n"),
        ("sys/class/infiniband/mlx5_2/ports/1/state", "4: ACTIVE\n"),
    ]);
    let refused = site.run("check --sysfs sys");
    for cause in [
        "mlx5_0 port 1: its link layer is Ethernet",
        "mlx5_1 port 1: the link is down (Polling)",
        "mlx5_2 port 1: it has no umad device: ib_umad is not loaded",
        "ibscope demo",
    ] {
        refused.fails(3, cause);
    }
    site.run("check --sysfs sys -C mlx5_9").fails(3, "no mlx5_9; it has mlx5_0 port 1");
    site.run("check --sysfs empty").fails(3, "no RDMA device");
}

#[test]
fn bad_usage_and_input_exit_2() {
    for (arguments, cause) in [
        ("check --from missing.topo", "missing.topo: No such file"),
        ("check --sim demo --interval 0s", "from 1ms to 24h"),
        ("check --sim demo --hosts gpu[1-", "not closed"),
        ("check --sim demo --smp-window 0", "smp-window"),
        ("check --from a --interval 5s", "cannot be used with"),
        ("snapshot nowhere/a.json --sim demo", "cannot write nowhere/a.json"),
        ("query colour 1 --sim demo", "--list"),
        ("sa nr Colour=1 --sim demo", "no field"),
        ("snapshot /dev/full --sim demo", "No space left"),
    ] {
        run(arguments).fails(2, cause);
    }
}

#[test]
fn options_that_would_do_nothing_or_harm_are_refused() {
    let site =
        Site::with(&[("limits", "thresholds.raw_ber.rs544 = { warning = 1e-3, error = 1e-6 }")]);
    site.run("check --sim demo --config limits").fails(2, "line 1: the rate for a warning");
    site.run("check --sim demo --expect-ports 3").fails(2, "--expect-ports");
    site.run("check --sim demo --exclude x").fails(2, "--exclude");
    site.run("snapshot --sim demo absent/file").fails(2, "No such file or directory");
}
