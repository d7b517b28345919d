//! Scenarios that cannot be built.
#![cfg(test)]

use ibscope_fabric::file::FileError;
use ibscope_sim::{DEMO, Fabric, is_scenario};

#[test]
fn a_wrong_scenario_is_refused_with_its_line() {
    let tree = "[fat_tree]\nradix = 4\npods = 2\n";
    for (text, line, cause) in [
        (format!("version = 2\n{tree}"), 1, "version 1"),
        (format!("load = 1.5\n{tree}"), 1, "share"),
        (tree.replace('4', "5"), 1, "even"),
        ("fat_tree = { radix = 254, pods = 254 }".into(), 1, "49151"),
        (format!("{tree}[network]\nlos = 0.1"), 5, "unknown field"),
        (format!("{tree}[[fault]]\nkind = 'silent'\nat = 'node99'"), 4, "no node is called node99"),
        (format!("{tree}[[fault]]\nkind = 'melted'"), 5, "unknown variant"),
        (
            format!("{tree}[[fault]]\nkind = 'counts'\nat = 'node01'\nold = {{ typos = 1 }}"),
            4,
            "typos",
        ),
        (format!("{tree}[[flow]]\nfrom = 'node01'\nto = 'node02'\ngbps = nan"), 7, "rate"),
        ("\ntopology = 'gone.topo'".into(), 2, "no such file"),
    ] {
        let error =
            Fabric::from_scenario(&text, |_| Err(FileError::new("no such file"))).err().unwrap();
        assert!(error.line == Some(line) && error.message.contains(cause), "{error}");
        assert!(is_scenario(&text));
    }
    assert!(is_scenario(DEMO) && !is_scenario("vendid=0x2c9\n[1]\t\"H-1\"[1]"));
}
