"""Who gets what from `ibscope serve`: collectors, slow clients, TLS and passwords."""

import http.client
import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from web_setup import running, secure

from monitor import LEAN, fetch, monitor
from rig import IBSCOPE, eventually

TINY = "fat_tree = { radix = 4, pods = 2 }\n"
ROUTES = ["/", "/metrics", "/healthz", "/api/v1/findings", "/api/v1/snapshot", "/api/v1/events"]


def simulated(directory, scenario):
    (directory / "fabric.toml").write_text(scenario)
    return ["--sim", directory / "fabric.toml"]


def assert_lean_is_a_quarter(server):
    server.sweep()
    bare, lean = server.metrics(), server.metrics(LEAN)
    # The metrics that exist for the lean job's sake do not count towards the whole.
    summaries = ("ibscope_node_info", "ibscope_port_transmit_wait", "ibscope_port_recent")
    assert 4 * len(lean) <= sum(not name.startswith(summaries) for name in bare)
    return lean


def test_the_lean_job_takes_a_quarter_of_a_clean_fabric(small):
    with monitor(small, "--interval=200ms", "--timeout=5s") as server:
        lean = assert_lean_is_a_quarter(server)
    assert not any("recent_errors" in name for name in lean)


def test_the_lean_job_takes_a_quarter_of_an_old_busy_fabric_and_shows_its_faults(tmp_path):
    scenario = 'uptime = "300d"\nfec_age = "300d"\nload = 0.6\nber = 1e-8\n'
    scenario += "fat_tree = { radix = 8, pods = 2 }\n"
    old = "{ link_downed = 255, symbol_error = 7, port_rcv_errors = 2, VL15_dropped = 9 }"
    rising = "{ port_xmit_discards = 100, port_rcv_switch_relay_errors = 100 }"
    for name in [
        f"{tier}0{pod}-0{n}" for tier in ["leaf", "spine"] for pod in "01" for n in "0123"
    ]:
        scenario += f'[[fault]]\nkind = "counts"\nat = "{name}"\nold = {old}\n'
        scenario += f"per_second = {rising}\n"
    scenario += '[[fault]]\nkind = "congested"\nat = "node07"\nshare = 0.3\n'
    scenario += '[[fault]]\nkind = "burst"\nat = "node07"\nafter = "150ms"\n'
    scenario += "counts = { port_rcv_errors = 17, link_downed = 1 }\n"
    with monitor(None, *simulated(tmp_path, scenario), "--interval=200ms") as server:
        lean = assert_lean_is_a_quarter(server)
    [guid] = re.findall(
        r'node_info{guid="(\w+)",kind="hca",name="node07 mlx5_0",host="node07"', str(lean)
    )
    port = f'guid="{guid}",port="1"'
    assert lean[f"ibscope_port_transmit_wait_ratio{{{port}}}"] == pytest.approx(0.3, abs=0.01)
    assert {name: value for name, value in lean.items() if f"recent_errors{{{port}" in name} == {
        f'ibscope_port_recent_errors{{{port},counter="receive_errors",kind="cable"}}': 17,
        f'ibscope_port_recent_errors{{{port},counter="link_downed",kind="link_down"}}': 1,
    }
    assert sum('kind="drop"' in name for name in lean) == 2 * 16 * 8


def test_each_series_is_in_exactly_one_collector():
    with monitor(None, "--sim=demo", "--phy", "--interval=1h") as server:
        status, why = server.get("/metrics?collect[]=nonsense")
        assert status == server.get("/metrics?collect[]=ber&exclude[]=fec")[0] == 400
        names = why.strip().partition("this server has ")[2].split(", ")
        always = server.metrics("/metrics?" + "&".join(f"exclude[]={name}" for name in names))
        assert "ibscope_up" in always and len(always) == 8
        parts = [server.metrics(f"/metrics?collect%5B%5D={name}").keys() - always for name in names]
        assert sorted(it for part in [always, *parts] for it in part) == sorted(server.metrics())


def test_clients_that_never_read_block_nothing_and_keep_no_sweep(tmp_path):
    source = simulated(tmp_path, "fat_tree = { radix = 8, pods = 4 }")
    with monitor(None, *source, "--interval=1s") as server, ExitStack() as stack:

        def threads():
            return len(os.listdir(f"/proc/{server.pid}/task"))

        before = threads()
        clients = [
            stack.enter_context(server.request_and_never_read("/metrics")) for _ in range(64)
        ]
        eventually(lambda: threads() >= 60)
        assert server.get("/healthz") == (200, "ok\n")
        assert server.scrape_at_once(2) == [384] * 2
        # Each reply has a thread, which holds its sweep. The connections are still open.
        eventually(lambda: threads() <= before + 2, 30)
        server.sweep(1)
        reply = http.client.HTTPResponse(clients[0])
        reply.begin()
        with pytest.raises(http.client.IncompleteRead):
            reply.read()


def is_refused(address, login):
    try:
        fetch(address, "/healthz", login=login)
    except (OSError, http.client.HTTPException):
        return True
    return False


def test_every_route_needs_tls_and_the_password_and_changes_apply_at_once(tmp_path):
    options, login = secure(tmp_path)
    config = Path(options[1])
    original = config.read_text()
    with monitor(None, *simulated(tmp_path, TINY), *options, login=login) as server:
        address = server.address
        assert is_refused(address, None)
        nobody = replace(login, user=None)
        assert {fetch(address, path, login=nobody)[0] for path in [*ROUTES, "/other"]} == {401}
        for wrong in replace(login, user="root"), replace(login, password="x"):
            assert fetch(address, "/metrics", login=wrong)[0] == 401
        with socket.create_connection(("127.0.0.1", int(address.split(":")[1]))):
            assert server.get("/healthz") == (200, "ok\n")

        for broken in ["", original.partition("basic_auth")[0], original.replace("users", "user")]:
            config.write_text(broken)
            assert is_refused(address, nobody) and is_refused(address, None)
        headers = "http_server_config: {headers: {X-Frame-Options: deny}}\n"
        config.write_text(original + headers)
        connection = http.client.HTTPSConnection(address, context=login.context)
        connection.request("GET", "/")
        reply = connection.getresponse()
        assert reply.headers["X-Frame-Options"] == "deny"
        assert reply.headers["WWW-Authenticate"].startswith("Basic")
        connection.close()

        # This makes another certificate and another password.
        _, renewed = secure(tmp_path)
        assert is_refused(address, login)
        assert fetch(address, "/", login=replace(renewed, password=login.password))[0] == 401
        assert fetch(address, "/", login=renewed)[0] == 200
    log = server.final_log
    assert log.count("needs a restart") == 2 and "line 2: unknown key `basic_auth_user`" in log
    assert "anyone can read" not in log
    assert "accepted again" in log and login.password not in log and "$2y$" not in log


def certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", *files, *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def test_tls_settings_admit_the_same_clients_as_in_node_exporter(tmp_path):
    options, login = secure(tmp_path)
    config = Path(options[1])
    folder = config.parent
    certificate(folder, "ca")
    certificate(folder, "other")
    for name, issuer, alternative in [
        ("good", "ca", "DNS:prom.example"),
        ("address", "ca", "IP:192.0.2.1"),
        ("wildcard", "ca", "DNS:*.example"),
        ("foreign", "other", "DNS:prom.example"),
    ]:
        signer = ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"]
        extensions = [f"-addext=subjectAltName={alternative}", "-addext=basicConstraints=CA:FALSE"]
        certificate(folder, name, *signer, *extensions)

    def client(name):
        context = ssl.create_default_context(cafile=folder / "ibscope.crt")
        if name in ("AES128", "AES256"):
            context.maximum_version = ssl.TLSVersion.TLSv1_2
            context.set_ciphers(f"ECDHE+{name}")
        elif name != "none":
            context.load_cert_chain(folder / f"{name}.crt", folder / f"{name}.key")
        return replace(login, context=context, user=None)

    def configure(settings):
        config.write_text(
            f"tls_server_config: {{cert_file: ibscope.crt, key_file: ibscope.key, {settings}}}"
        )

    everybody = ["none", "AES128", "AES256", "good", "address", "wildcard", "foreign"]
    required = "client_auth_type: RequireAndVerifyClientCert, client_ca_file: ca.crt"
    cases = {
        "min_version: TLS10": everybody,
        "min_version: TLS13": ["none", *everybody[3:]],
        "cipher_suites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]": ["none", *everybody[2:]],
        required: ["good", "address", "wildcard"],
    }
    configure("")
    with socket.create_server(("127.0.0.1", 0)) as free:
        peer = f"127.0.0.1:{free.getsockname()[1]}"
    exporter = [
        "prometheus-node-exporter",
        f"--web.listen-address={peer}",
        f"--web.config.file={config}",
    ]
    source = simulated(tmp_path, TINY)
    with monitor(None, *source, *options, login=client("none")) as server, running(*exporter):
        eventually(lambda: not is_refused(peer, client("none")))

        def admitted(address, settings):
            configure(settings)
            return [name for name in everybody if not is_refused(address, client(name))]

        for settings, names in cases.items():
            assert admitted(server.address, settings) == admitted(peer, settings) == names, settings
        optional = required.replace("RequireAndVerifyClientCert", "VerifyClientCertIfGiven")
        assert admitted(server.address, optional) == admitted(peer, optional) == everybody[:-1]
        # Debian's node_exporter is older than this key.
        named = f"{required}, client_allowed_sans: [prom.example, 192.0.2.1]"
        assert admitted(server.address, named) == ["good", "address"]

    shutil.copy(folder / "good.key", folder / "ibscope.key")
    done = subprocess.run(
        [IBSCOPE, "serve", "--listen=127.0.0.1:0", *source, *options],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, "key_file is not the key of" in done.stderr) == (2, True)
