//! XDR fabrics with NDR hosts, and with switches that have other names.

use super::*;

/// The tree as a topology file, after `edit`.
fn edited_site(edit: impl FnOnce(String) -> String) -> Site {
    let site = site(&[]);
    let text = site.run("discover --sim xdr.toml --format ibnetdiscover").out;
    fs::write(site.path("xdr.topo"), edit(text)).unwrap();
    write_edited(&site, "1d", "");
    site
}

fn write_edited(site: &Site, uptime: &str, fault: &str) {
    let text = format!("uptime = '{uptime}'\ntopology = 'xdr.topo'\nfault = [{fault}]");
    fs::write(site.path("xdr.toml"), text).unwrap();
}

/// Cables a 4xNDR host to one chip of leaf00-01.
fn add_ndr_host(text: String, chip: u8, port: u8) -> String {
    let name = format!("MF0;leaf00-01:Q3400_RA/U{chip}");
    let header = text.lines().find(|it| it.starts_with("Switch") && it.contains(&name)).unwrap();
    let switch = header.split('"').nth(1).unwrap();
    let id = u32::from(chip) * 100 + u32::from(port);
    let guid = format!("abcd000000000{id}");
    let line = format!("[{port}]\t\"H-{guid}\"[1]({guid})\t# \"store{id} mlx5_0\" lid {id} 4xNDR");
    format!(
        "{}\nvendid=0x2c9\ndevid=0x1021\ncaguid=0x{guid}\nCa\t1 \"H-{guid}\"\t# \"store{id} mlx5_0\"\n[1]({guid})\t\"{switch}\"[{port}]\t# lid {id} lmc 0 \"{name}\" lid 0 4xNDR\n",
        text.replace(header, &format!("{header}\n{line}"))
    )
}

#[test]
fn an_ndr_host_on_a_chip_is_a_cable_of_its_own() {
    // Two of the hosts are on ports with one number.
    let hosts = [(2, 9), (1, 11), (3, 11)];
    let site = edited_site(|text| {
        hosts.into_iter().fold(text, |text, (chip, port)| add_ndr_host(text, chip, port))
    });
    let report = check(&site, " --state state --expect xdr.topo");
    assert_eq!(faults(&report), [""; 0], "{report}");
    assert_eq!([&report["summary"]["links"], &report["plan"]["as_planned"]], [11, 11]);
    let data = views::map_data(&site, "");
    let hosts = data["nodes"].as_array().unwrap().iter().filter(|it| it["kind"] != "switch");
    let rates: Vec<_> = hosts.flat_map(|host| column(&host["ports"], "rate")).collect();
    assert_eq!(rates, [["4xXDR"; 4].as_slice(), &["4xNDR"; 3]].concat());

    let disable = |target: &str| {
        site.run(&format!("disable {target} --reason x --yes --force --trace - --sim xdr.toml"))
    };
    for target in ["store209", "leaf00-01:9", "store311", "leaf00-01/U1:11"] {
        let run = disable(target);
        assert_eq!((run.status, run.err.matches(" Set(").count()), (0, 1), "{target}");
        assert!(run.out.contains("1 adapter port of 1 host"), "{target}: {}", run.out);
    }
    disable("leaf00-01:11").fails(2, "name one port: leaf00-01/U1:11, leaf00-01/U3:11");

    for host in ["store209", "store311"] {
        write_edited(&site, "1d 1h", &format!("{{ kind = 'unplugged', at = '{host}' }}"));
        assert_eq!(faults(&check(&site, " --expect xdr.topo")), ["link-missing"], "{host}");
    }
    write_edited(&site, "1d 2h", "{ kind = 'unplugged', at = 'store209' }");
    assert_eq!(faults(&check(&site, " --state state")), ["link-lost"]);
}

#[test]
fn an_ndr_hosts_link_on_a_chip_goes_through_the_repair_loop() {
    let site = edited_site(|text| add_ndr_host(text, 2, 9));
    let run = |command: &str| site.run(&format!("{command} --sim xdr.toml --state state"));
    assert_eq!(run("disable store209 --reason x --yes --force").status, 0);
    write_edited(&site, "2d", "{ kind = 'disabled', at = 'leaf00-01/U2:9' }");
    assert_eq!(
        super::super::history::verdict(&run("check --json").json()),
        ["notice out-of-service"]
    );
    assert_eq!(run("enable store209 --yes --json").json()["rate"], "4xNDR");
}

#[test]
fn switches_that_were_never_named_stay_apart() {
    let site = edited_site(|text| {
        text.replace("MF0;leaf00-00:", "MF0;sw:").replace("MF0;leaf00-01:", "MF0;sw:")
    });
    assert_healthy_and_fully_read(&check(&site, ""));
    let switches = site.run("switches --sim xdr.toml --json").json()["switches"].clone();
    let guid = switches[3]["guid"].as_str().unwrap();
    assert_eq!(switches[3]["name"], format!("sw ({guid})"));
    let run = site.run(&format!("disable {guid}:3 --reason x --yes --sim xdr.toml --json"));
    assert_eq!(run.json()["planes"].as_array().unwrap().len(), 4);
}

#[test]
fn a_name_for_one_chip_in_the_node_name_map_names_the_switch() {
    let site = site(&[]);
    let switch = site.run("switches leaf00-01 --sim xdr.toml --json").json()["switches"][0].clone();
    let guids = column(&switch["chips"], "guid");
    let each = |name: fn(usize) -> String| -> String {
        (1..).zip(&guids).map(|(chip, guid)| format!("{guid} \"{}\"\n", name(chip))).collect()
    };
    let one = format!("{} \"rack7\"\n", guids[1]);
    for names in [one, each(|_| "rack7".into()), each(|chip| format!("rack7-U{chip}"))] {
        fs::write(site.path("names"), &names).unwrap();
        let run = |command: &str| {
            site.run(&format!("{command} --sim xdr.toml --node-name-map names --json")).json()
        };
        assert_eq!(column(&run("switches rack7")["switches"], "name"), ["rack7"], "{names}");
        assert_eq!(run("counters rack7:1")["ports"].as_array().unwrap().len(), 4, "{names}");
        assert_eq!(run("counters rack7/U3:1")["ports"][0]["chip"], 3, "{names}");
        assert_healthy_and_fully_read(&run("check"));
    }
}
