"""The map as a file, used in Chromium as an operator would use it."""

import colorsys
import json
import re
import subprocess
from urllib.parse import quote

import pytest
from selenium.webdriver import ActionChains, Keys

from rig import IBSCOPE, corpus
from screens import after_painting, go_to, go_to_each, labels, one, open_report, picture, text

TREE = "ber = 1e-9\nfat_tree = { radix = 8, pods = 2 }\n"
#: A managed Quantum-2, and a host with two adapters. Port GUIDs differ from node GUIDs.
ODD_NAMES = """
vendid=0x2c9
devid=0xd2f2
switchguid=0x0002c90400000010(0002c90400000010)
Switch 64 "S-0002c90400000010" # "MF0;row 7%:MQM9700/U1" base port 0 lid 1 lmc 0
[3] "H-0002c90400000020"[1](0002c90400000021) # "a.site mlx5_0" lid 8 4xNDR
[6] "H-0002c90400000030"[2](0002c90400000032) # "a.site mlx5_1" lid 16 4xNDR

caguid=0x0002c90400000020
Ca 1 "H-0002c90400000020" # "a.site mlx5_0"
[1](0002c90400000021) "S-0002c90400000010"[3] # lid 8 lmc 2 "MF0;row 7%:MQM9700/U1" lid 1 4xNDR

caguid=0x0002c90400000030
Ca 2 "H-0002c90400000030" # "a.site mlx5_1"
[2](0002c90400000032) "S-0002c90400000010"[6] # lid 16 lmc 2 "MF0;row 7%:MQM9700/U1" lid 1 4xNDR
"""


@pytest.fixture(scope="module")
def demo_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "demo.html"
    subprocess.run([IBSCOPE, "report", path, "--sim=demo", "--interval=10s"], check=True)
    return path


@pytest.fixture
def demo(page, demo_file):
    page.get(demo_file.as_uri())
    return page


def open_scenario(page, folder, scenario, *options):
    (folder / "fabric.toml").write_text(scenario)
    open_report(page, folder / "map.html", "--sim", folder / "fabric.toml", *options)


def press(page, *keys):
    ActionChains(page, duration=0).send_keys(*keys).perform()


def point_at(page, label):
    """Actions that start with the pointer on a text of the canvas."""
    x, y = labels(page)[label]
    corner = one(page, "#map").rect
    actions = ActionChains(page, duration=0)
    actions.w3c_actions.pointer_action.move_to_location(int(corner["x"] + x), int(corner["y"] + y))
    return actions


def first_results(page, queries):
    """What Enter would open for each text in the search box."""
    script = """return arguments[0].map((query) => {
      search.value = query;
      search.dispatchEvent(new Event("input"));
      return results.firstChild.firstChild.textContent;
    })"""
    return dict(zip(queries, page.execute_script(script, list(queries)), strict=True))


def assert_finds(page, titles):
    assert first_results(page, titles) == titles
    addresses = titles | {quote(target): title for target, title in titles.items()}
    assert dict(zip(addresses, go_to_each(page, list(addresses)), strict=True)) == addresses


def test_the_keys_work_without_a_click_and_after_a_search(demo):
    def x():
        return labels(demo)["core01-00"][0]

    fitted = x()
    press(demo, "+")
    zoomed = x()
    assert zoomed < fitted
    press(demo, Keys.LEFT)
    assert x() == pytest.approx(zoomed + 80)
    press(demo, Keys.RIGHT, "-")
    assert x() == pytest.approx(fitted)

    press(demo, "/", "gpu-0+")
    assert one(demo, "#search").get_property("value") == "gpu-0+" and x() == pytest.approx(fitted)
    press(demo, Keys.ESCAPE, "/", "gpu22", Keys.ENTER)
    assert text(demo, "#details h2") == "gpu22 mlx5_0"
    found = x()
    press(demo, Keys.RIGHT)
    assert x() == pytest.approx(found - 80)

    one(demo, ".finding").click()
    press(demo, Keys.ESCAPE, "0")
    assert x() == pytest.approx(fitted)


def test_search_and_addresses_take_every_spelling_of_a_target(demo):
    found = subprocess.check_output([IBSCOPE, "links", "gpu42", "--sim=demo", "--json"])
    [[leaf, host]] = [link["ends"] for link in json.loads(found)["links"]]
    guid, lid = int(leaf["node_guid"], 16), leaf["lid"]
    port_guid = int(host["node_guid"], 16)
    groups = ":".join(re.findall("....", f"{port_guid:016x}"))
    switch = [f"{guid:#018x}", f"{guid:#X}", f"{guid:016x}", f"S-{guid:016x}", "LEAF02-02"]
    switch += [f"{lid}", f"{lid:#x}", f"{lid:#06x}", f"LID {lid}", "leaf02-02:0"]
    cable = [f"{name}:2" for name in switch[:-1]]
    cable += [f"{port_guid:#018x}:1", f"{groups}:1", f"{host['lid']}", f"[fe80::{groups}]:1"]
    adapter = ["gpu42", groups, f"fe80::{groups}", f"fe80:0:0:0:{groups}"]
    adapter += [f"fe80000000000000{port_guid:016x}", port_guid.to_bytes(8).hex(":")]
    cable += ["gpu42:1", "gpu42 mlx5_0:1", "leaf02-02:1/2", f'guid="{port_guid:#018x}",port="1"']
    cable += ["leaf02-02:2 ↔ gpu42 mlx5_0:1", "leaf02-02:2 <-> gpu42 mlx5_0:1"]
    assert_finds(
        demo,
        dict.fromkeys(switch, "leaf02-02")
        | dict.fromkeys(cable, "leaf02-02:2 ↔ gpu42 mlx5_0:1")
        | dict.fromkeys(adapter, "gpu42 mlx5_0")
        | {"0,1": "leaf00-00", "0,1,5": "spine00-00"},
    )


def test_port_guids_labels_hosts_and_ports_that_are_down_are_found(page, tmp_path):
    (tmp_path / "odd.topo").write_text(ODD_NAMES)
    open_report(page, tmp_path / "map.html", "--sim", tmp_path / "odd.topo")
    cable = ["0x0002c90400000032", "0x2c90400000032:2", "fe80::2:c904:0:32", "16", "19", "a:2"]
    cable += [f"row 7%:{port}" for port in ["6", "1/3/2", "3/2", "sw3p2", "6 [1/3/2]"]]
    assert_finds(
        page,
        dict.fromkeys(cable, "row 7%:6 [1/3/2] ↔ a.site mlx5_1:2")
        | dict.fromkeys(["a", "A.SITE"], "a.site")
        | {"MF0;row 7%:MQM9700/U1": "row 7%", "a.site mlx5_1:1": "a.site mlx5_1:1"}
        | dict.fromkeys(["row 7%:9", "row 7%:1/5/1"], "row 7%:9 [1/5/1]"),
    )
    assert re.search(r"State\s+Down, Polling", text(page, "#details"))
    go_to(page, "a")
    assert text(page, "#details").count("↔") == 2


def test_a_virtual_port_stands_for_its_physical_port(page, tmp_path):
    port = "guid = '0x1122334455667701', lid = 900, description = 'vm1 mlx5_0'"
    open_scenario(
        page, tmp_path, TREE + f"fault = [{{ kind = 'virtual-port', at = 'node03', {port} }}]"
    )
    targets = ["0x1122334455667701", "900", "vm1", "vm1 mlx5_0"]
    assert_finds(page, dict.fromkeys(targets, "leaf00-00:3 ↔ node03 mlx5_0:1"))


def test_an_xdr_switch_and_cable_are_found_by_any_chip_or_plane(page, tmp_path):
    scenario = """ber = 1e-8
    fat_tree = { radix = 4, pods = 1, planes = true }
    fault = [
      { kind = 'unplugged', at = 'node03:3' },
      { kind = 'counts', at = 'leaf00-01/U2:1', per_second = { symbol_error = 40 } },
    ]"""
    open_scenario(page, tmp_path, scenario, "--interval=10s")
    drawn = [label for label, _, _ in after_painting(page, "painted.texts")]
    assert drawn.count("leaf00-01") == drawn.count("node03 mlx5_0") == 1
    cable = ["leaf00-01:1", "leaf00-01/U3:1", "node03:3", "node03 mlx5_0:4"]
    assert_finds(
        page,
        dict.fromkeys(["leaf00-01", "leaf00-01/u3", "MF0;leaf00-01:Q3400_RA/U4"], "leaf00-01")
        | dict.fromkeys(cable, "leaf00-01:1 ↔ node03 mlx5_0:1"),
    )
    shown = text(page, "#details")
    assert re.search(r"Rate\s+3xXDR.*Plane 2\s+\S+\s+▲ \d+ errors.*Plane 3\s+no link", shown, re.S)


def test_an_address_that_matches_nothing_says_so(demo):
    for address, note in [
        ("gpu99", "Nothing in this fabric matches “gpu99”."),
        ("%E0%A4%A", "Nothing in this fabric matches “%E0%A4%A”."),
        ("0,1,99", "Nothing in this fabric matches “0,1,99”."),
        ("leaf00-00:99", "leaf00-00 has no port 99; its last is 8."),
        ("no-subnet-manager@", "The no-subnet-manager finding is no longer reported."),
    ]:
        assert (go_to(demo, address), text(demo, ".note")) == ("Not found", note)


def test_the_selection_has_no_colour_of_any_legend(demo):
    def lightness_and_chroma(colour):
        parts = [int(part) / 255 for part in re.findall(r"\d+", colour)]
        return colorsys.rgb_to_hls(*parts)[1], max(parts) - min(parts)

    go_to(demo, "spine00-03:4")
    legend = """[...legend.querySelectorAll("i")].map((i) => getComputedStyle(i).borderTopColor)"""
    for control in ["[value=utilisation]", "#theme", "[value=health]", "#theme"]:
        one(demo, control).click()
        *others, selection = after_painting(demo, legend)
        assert text(demo, "#legend span:last-of-type") == "Selected" and len(others) >= 4
        lightness, chroma = lightness_and_chroma(selection)
        assert chroma < 0.1
        assert all(abs(lightness_and_chroma(other)[0] - lightness) > 0.2 for other in others)
    [[drawn, _], *_] = after_painting(demo, "painted.lines.slice(-1)")
    assert f"rgb{tuple(bytes.fromhex(drawn[1:]))}" == selection


def test_hosts_that_share_a_guid_each_open(page, tmp_path):
    fault = "fault = [{ kind = 'duplicate-guid', at = 'node07', of = 'node22' }]"
    open_scenario(page, tmp_path, TREE + fault)
    for host, port in ("node07", "leaf00-01:3"), ("node22", "leaf01-01:2"):
        press(page, "/", host, Keys.ENTER)
        page.refresh()
        assert text(page, "#details h2") == f"{host} mlx5_0"
        assert port in text(page, "#details thead") and "duplicate-guid" in text(page, "#details")
    go_to(page, re.search(r"0x\w{16}", text(page, "#list"))[0])
    assert re.search(r"fits 2 nodes.*node07.*node22", text(page, "#details"), re.S)


def test_a_click_leaves_the_map_still_and_only_the_left_button_selects(demo):
    before = labels(demo)
    point_at(demo, "gpu22").context_click().perform()
    assert not one(demo, "#details").is_displayed()
    point_at(demo, "gpu22").click().pause(0.6).perform()
    assert "gpu22" in text(demo, "#details h2") and labels(demo)["gpu22"] == before["gpu22"]


@pytest.mark.parametrize("label", ["gpu22", "gpu54", "spine03-02"])
def test_a_double_click_selects_what_was_under_the_pointer(demo, label):
    """The panel opens on top of the last two."""
    point_at(demo, label).double_click().perform()
    assert label in text(demo, "#details h2")
    [x] = [x for name, (x, _) in labels(demo).items() if name.startswith(label)]
    assert 30 < x < one(demo, "#map").rect["width"]
    demo.back()
    assert not one(demo, "#details").is_displayed()


def test_a_lost_switch_and_its_hosts_show_the_finding(page, tmp_path):
    before = tmp_path / "before.json"
    (tmp_path / "whole.toml").write_text(TREE)
    subprocess.run([IBSCOPE, "snapshot", before, "--sim", tmp_path / "whole.toml"], check=True)
    fault = "uptime = '2h'\nfault = [{ kind = 'unplugged', at = 'leaf01-01' }]"
    open_scenario(page, tmp_path, TREE + fault, "--since", before)
    assert text(page, ".finding .place") == "leaf01-01"
    assert labels(page)["1"][0] == pytest.approx(labels(page)["leaf01-01"][0])
    for target in "leaf01-01", "node22", "leaf01-01:2":
        go_to(page, target)
        assert "leaf01-01 left the fabric" in text(page, "#details .advice")


def test_every_number_in_the_list_has_a_marker(demo, tmp_path):
    numbers = demo.execute_script(
        "return [...list.querySelectorAll('.badge')].map((badge) => badge.textContent)"
    )
    assert "notice" in text(demo, "#tally") and set(numbers) <= set(labels(demo))
    point_at(demo, numbers[-1]).click().perform()
    assert text(demo, "#details .kind").startswith(f"{numbers[-1]} · notice")

    fault = "fault = [{ kind = 'no-subnet-manager', configured = true }]"
    open_scenario(demo, tmp_path, TREE + fault)
    point_at(demo, "1").click().perform()
    assert "no-subnet-manager" in text(demo, "#details")


def test_back_returns_to_the_last_selection_and_the_theme_is_remembered(demo):
    whole = picture(demo)
    one(demo, ".finding").click()
    first = text(demo, "#details h2")
    press(demo, "/", "gpu22", Keys.ENTER)
    demo.back()
    assert text(demo, "#details h2") == first
    demo.back()
    assert not one(demo, "#details").is_displayed() and picture(demo) == whole
    demo.forward()
    assert text(demo, "#details h2") == first

    light = one(demo, "body").value_of_css_property("background-color")
    one(demo, "#theme").click()
    demo.refresh()
    assert one(demo, "body").value_of_css_property("background-color") != light


def test_a_switchs_uplinks_have_a_heading_and_fit_on_the_screen(page, tmp_path):
    name = "Quantum-2 Mellanox Technologies, as the factory names a spine"
    faults = [f"{{ kind = 'description', at = 'spine00-0{n}', text = '{name}' }}" for n in range(9)]
    scenario = f"fat_tree = {{ radix = 40, pods = 1 }}\nfault = [{', '.join(faults)}]"
    open_scenario(page, tmp_path, scenario, "--no-phy")
    go_to(page, "leaf00-03")
    assert re.findall(r"[A-Z]+ \(\d+\)", text(page, "#details")) == ["UPLINKS (20)", "HOSTS (20)"]
    uplinks = one(page, ".ports")
    assert uplinks.text.count("spine") == 20
    assert uplinks.rect["y"] + uplinks.rect["height"] < page.execute_script("return innerHeight")
    lines = after_painting(page, "painted.lines")
    chosen = [curve for colour, curve in lines if colour == lines[-1][0]]
    width = one(page, "#map").rect["width"]
    assert len(chosen) == 20 and all(30 < x < width for curve in chosen for x in curve[::2])


@pytest.mark.parametrize(
    ("file", "host"), [("loginoff.topo", "tank2 mlx4_0"), ("hwloc-plafrim.ports", "devel05 HCA-1")]
)
def test_hosts_on_a_spine_cover_no_cable(page, tmp_path, file, host):
    open_report(page, tmp_path / "map.html", "--from", corpus(file))
    lowest_cable = max(max(curve[1::2]) for _, curve in after_painting(page, "painted.lines"))
    assert labels(page)[host][1] > lowest_cable
    point_at(page, host).click().perform()
    assert host in text(page, "#details h2")


def test_a_switch_shows_its_sensors(page, tmp_path):
    faults = """fault = [
      { kind = 'sensors', at = 'leaf00-01', temperature = 107, dead_fans = [3] },
      { kind = 'sensors', at = 'leaf00-02', dead_supplies = [1] },
      { kind = 'firmware', at = 'leaf00-03', no_registers = true },
    ]"""
    open_scenario(page, tmp_path, TREE + faults)
    for switch, shown, stressed in [
        ("leaf00-00", r"Model SIM-D2F0 Serial SIM\w+ Chip 52 °C Fans 12 at .* 140 W, 140 W", []),
        ("leaf00-01", r".* Supplies 140 W, 140 W", ["107 °C", "1 of 12 FAILED (fan 3)"]),
        ("leaf00-02", r".* Chip 52 °C .*", ["280 W, FAILED"]),
        ("leaf00-03", r"Its sensors were not read\.", []),
    ]:
        go_to(page, switch)
        assert re.fullmatch(shown, " ".join(text(page, ".hardware").split()))
        assert [it.text for it in page.find_elements("css selector", "dd.rising")] == stressed
