//! Switches and chips that differ in their adaptive routing.

use serde_json::json;

use super::Site;

const TREE: &str = "fat_tree = { radix = 4, pods = 2 }";
const XDR: &str = "fat_tree = { radix = 4, pods = 2, planes = true }";

fn site(fabric: &str, settings: &[&str]) -> Site {
    let faults = settings.iter().map(|it| format!("{{ kind = 'adaptive-routing', {it} }},"));
    Site::with(&[("s.toml", &format!("{fabric}\nfault = [{}]", faults.collect::<String>()))])
}

#[track_caller]
fn says(site: &Site, command: &str, words: &str) {
    let run = site.run(&format!("{command} --sim s.toml"));
    assert!(run.out.contains(words), "{}{}", run.out, run.err);
}

#[test]
fn the_switches_at_the_ends_of_a_link_decide_its_impact() {
    let mixed = site(TREE, &["sls = [0, 1]", "at = 'leaf00-01', sls = []"]);
    says(
        &mixed,
        "impact leaf00-01:3",
        "off on leaf00-01, so traffic that is routed this way stops",
    );
    says(&mixed, "impact spine00-00", "off on leaf00-01");
    says(&mixed, "impact leaf00-00:3", "traffic on SL 0-1 is spread");
    assert_eq!(
        mixed.run("impact leaf00-01:3 --sim s.toml --json").json()["adaptive_sls"],
        json!([])
    );
    let cut_off = mixed.run("impact leaf00-00 --sim s.toml").out;
    assert!(cut_off.contains("2 adapter ports") && !cut_off.contains("Adaptive"), "{cut_off}");
    says(&site(TREE, &["sls = [3]"]), "impact leaf00-01:3", "On SL 0-2, 4-15, traffic that is");
    says(&site(TREE, &["sls = []"]), "route node01 node03", "off, so packets take no other path");
}

#[test]
fn one_chip_that_differs_is_shown_and_switches_are_counted_once() {
    let odd = site(XDR, &["sls = [0]", "at = 'leaf00-01/U2', sls = []"]);
    says(&odd, "switches", "on for SL 0; U2 off");
    says(&odd, "switches leaf00-01", "°C, adaptive routing off");
    let switch = &odd.run("switches leaf00-01 --sim s.toml --json").json()["switches"][0];
    let sls = [switch, &switch["chips"][0], &switch["chips"][1]].map(|it| &it["adaptive_sls"]);
    assert_eq!(sls, [&json!([]), &json!([0]), &json!([])]);
    says(&odd, "check --routes", "on 9 switches, but is set differently on 1");
    says(&odd, "check --routes", "Only some switches route adaptively");
    says(&odd, "impact leaf00-01:3", "off on leaf00-01/U2");
    says(&site(XDR, &[]), "check --audit", "the adaptive routing of 10 switches");
}
