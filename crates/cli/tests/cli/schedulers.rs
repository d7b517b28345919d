//! `discover` for Slurm and Kubernetes.

use std::collections::BTreeMap;

use super::*;

/// A cable from port 1 of an adapter, or from a switch's port, to a switch's port.
type Cable = (String, u8, String, u8);

/// Sixteen hosts in two groups, with four rails. Leaf `leafG-R` serves rail R of group G.
fn rails() -> Vec<Cable> {
    let mut cables = Vec::new();
    for (group, rail) in (0..2).flat_map(|group| (0..4).map(move |rail| (group, rail))) {
        let leaf = format!("leaf{group}-{rail}");
        for port in 1..=8 {
            cables.push((format!("gpu{:02} mlx5_{rail}", group * 8 + port), 1, leaf.clone(), port));
        }
        for spine in 0..2 {
            cables.push((leaf.clone(), 33 + spine, format!("spine{spine}"), 1 + group * 4 + rail));
        }
    }
    cables
}

/// What ibnetdiscover would print. A name with a space is an adapter's.
fn topology(cables: &[Cable]) -> String {
    let mut ports = BTreeMap::<&str, BTreeMap<u8, (&str, u8)>>::new();
    for (a, a_port, b, b_port) in cables {
        ports.entry(a).or_default().insert(*a_port, (b, *b_port));
        ports.entry(b).or_default().insert(*b_port, (a, *a_port));
    }
    let id = |name: &str| {
        let guid = name.bytes().fold(7u64, |it, byte| it.wrapping_mul(131) ^ u64::from(byte));
        format!("\"{}-{guid:016x}\"", if name.contains(' ') { 'H' } else { 'S' })
    };
    let mut text = String::new();
    for (name, ports) in ports {
        let kind = if name.contains(' ') { "Ca\t1" } else { "Switch\t64" };
        text += &format!("\n{kind} {}\t# \"{name}\"\n", id(name));
        for (port, (peer, peer_port)) in ports {
            text += &format!("[{port}]\t{}[{peer_port}]\n", id(peer));
        }
    }
    text
}

fn discover(cables: &[Cable], options: &str) -> Run {
    let site = Site::with(&[("now.topo", &topology(cables)), ("plan.topo", &topology(&rails()))]);
    site.run(&format!("discover --from now.topo --format {options}"))
}

fn lines(run: &Run) -> Vec<&str> {
    assert_eq!(run.status, 0, "{}", run.err);
    run.out.lines().filter(|line| !line.starts_with('#')).collect()
}

const BLOCKS: [&str; 3] =
    ["BlockName=leaf0-0 Nodes=gpu[01-08]", "BlockName=leaf1-0 Nodes=gpu[09-16]", "BlockSizes=8,16"];

#[test]
fn the_rail_leaves_of_the_same_hosts_are_one_group_in_every_format() {
    let blocks = discover(&rails(), "slurm-block");
    assert_eq!((lines(&blocks), blocks.err.as_str()), (BLOCKS.into(), ""));
    assert_eq!(
        lines(&discover(&rails(), "slurm")),
        [
            "SwitchName=leaf0-0 Nodes=gpu[01-08]",
            "SwitchName=leaf1-0 Nodes=gpu[09-16]",
            "SwitchName=spine0 Switches=leaf0-0,leaf1-0"
        ]
    );
    let labels = discover(&rails(), "kubernetes --label-prefix example.com/level");
    assert_eq!(lines(&labels).len(), 16);
    assert_eq!(
        lines(&labels)[8],
        "kubectl label --overwrite node gpu09 example.com/level0=leaf1-0 example.com/level1=spine0"
    );
    discover(&rails(), "kubernetes --label-prefix a;b").fails(2, "the start of a label's key");
    let yaml = discover(&rails(), "slurm-yaml").out;
    assert!(yaml.contains("- switch: leaf1-0\n      nodes: gpu[09-16]\n"), "{yaml}");
    assert!(yaml.contains("block_sizes:\n    - 8\n    - 16\n"), "{yaml}");
}

#[test]
fn dead_and_swapped_cables_neither_split_nor_join_groups() {
    let mut cables = rails();
    cables.retain(|(host, _, leaf, port)| {
        !(leaf == "leaf0-2" && *port > 2) && host != "gpu09 mlx5_0"
    });
    for (adapter, ..) in &mut cables {
        match adapter.as_str() {
            "gpu01 mlx5_1" => *adapter = "gpu16 mlx5_1".into(),
            "gpu16 mlx5_1" => *adapter = "gpu01 mlx5_1".into(),
            _ => {}
        }
    }
    let blocks = discover(&cables, "slurm-block");
    assert_eq!(lines(&blocks), BLOCKS);
    assert!(blocks.err.contains("(choose with --adapters): gpu[01,16]"), "{}", blocks.err);
}

#[test]
fn a_storage_leaf_does_not_become_a_group_of_all_hosts() {
    let mut cables = rails();
    cables.retain(|(name, ..)| !name.contains(' ') || name.ends_with("_0"));
    for (leaf, adapter) in [("a-storage", "mlx5_10"), ("b-storage", "mlx5_11")] {
        cables.extend((1..=16).map(|it| (format!("gpu{it:02} {adapter}"), 1, leaf.into(), it)));
        cables.push((leaf.into(), 33, "spine0".into(), 10 + leaf.as_bytes()[0] - b'a'));
    }
    assert_eq!(lines(&discover(&cables, "slurm-block")), BLOCKS);

    cables.push(("nfs1 mlx5_10".into(), 1, "a-storage".into(), 20));
    let with_server = discover(&cables, "slurm-block");
    assert_eq!(lines(&with_server)[0], "BlockName=a-storage Nodes=nfs1");
    assert!(with_server.err.contains("the first block size is 1"), "{}", with_server.err);

    let chosen = discover(&cables, "slurm-block --adapters MLX5_[0-3,6-9]");
    assert_eq!(lines(&chosen), BLOCKS);
    assert_eq!(
        chosen.err,
        "warning: these hosts are left out, because --adapters matches none of their adapters: nfs1\n"
    );
    let storage = discover(&cables, "slurm --adapters mlx5_10 --adapters mlx5_11");
    assert_eq!(lines(&storage)[0], "SwitchName=a-storage Nodes=gpu[01-16],nfs1");
    discover(&cables, "slurm --adapters ib0").fails(2, "called mlx5_0, mlx5_10");
    discover(&cables, "slurm --adapters mlx5_[10-11]").fails(2, "one character");
    discover(&cables, "dot --adapters mlx5_0").fails(2, "need --format slurm");
}

#[test]
fn hosts_that_are_down_keep_their_place_from_the_plan_or_are_named() {
    let mut cables = rails();
    cables.retain(|(a, _, b, _)| !a.starts_with("gpu03") && a != "leaf0-0" && b != "leaf0-0");
    let planned = discover(&cables, "slurm-block --expect plan.topo");
    assert_eq!(lines(&planned), BLOCKS);
    assert!(planned.err.contains("their links are down: gpu03\n"), "{}", planned.err);

    let named = discover(&cables, "slurm-block --hosts gpu[01-16]");
    assert!(named.err.contains("their place is not known: gpu03\n"), "{}", named.err);
    let mut cables = rails();
    cables.retain(|(adapter, ..)| !adapter.starts_with("gpu08"));
    assert!(discover(&cables, "slurm").err.contains("leaf0-1:8"));
    assert!(discover(&cables, "slurm --hosts gpu*").err.contains("leaf0-1:8"));
    assert!(!discover(&cables, "slurm --hosts gpu[01-07]").err.contains("warning"));

    // Another host has taken the ports of gpu08.
    cables.extend((0..4).map(|rail| (format!("new1 mlx5_{rail}"), 1, format!("leaf0-{rail}"), 8)));
    let taken = discover(&cables, "slurm --expect plan.topo --hosts GPU*");
    assert!(taken.err.contains("their place is not known: gpu08\n"), "{}", taken.err);
}

#[test]
fn hosts_that_are_down_keep_their_place_from_the_history() {
    let tree = "fat_tree = { radix = 4, pods = 2 }\n";
    let later = format!(
        "{tree}uptime = '2h'\nfault = [{{ kind = 'unplugged', at = 'node02' }}, {{ kind = 'unplugged', at = 'leaf01-01' }}]"
    );
    let sheet = "Switch,Port,Host,Port\nleaf00-00,2,node02,mlx5_0\n";
    let site = Site::with(&[("then.toml", tree), ("now.toml", &later), ("plan.csv", sheet)]);
    let healthy = site.run("discover --sim then.toml --format kubernetes --state state");
    assert!(!site.path("state").exists() && healthy.err.is_empty(), "{}", healthy.err);
    assert_eq!(site.run("check --sim then.toml --state state").status, 0);
    for _ in 0..2 {
        let now = site.run("discover --sim now.toml --format kubernetes --state state");
        assert_eq!(lines(&now), lines(&healthy));
        assert!(now.err.contains("their links are down: node[02,07-08]"), "{}", now.err);
        site.run("check --sim now.toml --state state");
    }
    let by_sheet = site.run("discover --sim now.toml --format slurm --expect plan.csv");
    assert_eq!(lines(&by_sheet)[0], "SwitchName=leaf00-00 Nodes=node[01-02]");
}

#[test]
fn a_host_on_a_spine_has_every_label() {
    let mut cables = rails();
    cables.push(("Admin1 HCA-1".into(), 1, "spine1".into(), 40));
    let labels = discover(&cables, "kubernetes --label-prefix t");
    assert_eq!(
        lines(&labels)[16],
        "kubectl label --overwrite node admin1 t0=spine1-hosts t1=spine0"
    );
}

#[test]
fn a_description_cannot_write_its_own_line() {
    let faults = "fault = [{ kind = 'description', at = 'node02', text = 'x[1-9] mlx5_0' },
        { kind = 'description', at = 'node03', text = '--all mlx5_1' },
        { kind = 'description', at = 'node04', text = 'node04.lab mlx5_1' },
        { kind = 'description', at = 'leaf00-01', text = \"-a b\\nSwitchName=c #$(x)\" }]";
    let site =
        Site::with(&[("s.toml", &format!("fat_tree = {{ radix = 4, pods = 1 }}\n{faults}"))]);
    let written = site.run("discover --format slurm --sim s.toml");
    assert_eq!(
        lines(&written),
        [
            "SwitchName=a-b-nSwitchName-c-x Nodes=node04",
            "SwitchName=leaf00-00 Nodes=node01",
            "SwitchName=spine00-00 Switches=a-b-nSwitchName-c-x,leaf00-00",
        ]
    );
    assert!(written.err.contains("have no host name: x[1-9] mlx5_0, --all"), "{}", written.err);
}
