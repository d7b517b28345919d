"""Runs the map in headless Chromium, and `top` in a tmux terminal."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from rig import IBSCOPE, Argument, Fabric, eventually

OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)

#: Keeps the texts, the lines and the boxes of the canvas's last frame in `painted`.
RECORDER = """{
  const pen = CanvasRenderingContext2D.prototype;
  const watch = (name, note) => {
    const original = pen[name];
    pen[name] = function (...args) { note(this, ...args); return original.apply(this, args); };
  };
  let start, curve;
  watch("scale", () => (window.painted = { texts: [], lines: [], boxes: [] }));
  watch("fillText", (context, text, x, y) => painted.texts.push([text, x, y]));
  watch("roundRect", (context, ...box) => painted.boxes.push(box.slice(0, 4)));
  watch("beginPath", () => (curve = null));
  watch("moveTo", (context, ...point) => (start = point));
  watch("bezierCurveTo", (context, ...rest) => (curve = [...start, ...rest]));
  watch("stroke", (context) => curve && painted.lines.push([context.strokeStyle, curve]));
}"""


@contextmanager
def chromium(width: int = 1440, height: int = 860, scale: float = 1) -> Iterator[Any]:
    """Selenium's driver. Whatever a page logs, such as a script's error, fails the caller."""
    options = webdriver.ChromeOptions()
    # As root, Chromium starts only without its sandbox.
    for flag in OFFLINE.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as page:
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        yield page
        logged = page.get_log("browser")
        assert not logged, logged


def record_painting(page: Any) -> None:
    page.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": RECORDER})


def open_report(page: Any, path: Path, *options: Argument) -> None:
    subprocess.run([IBSCOPE, "report", path, *map(str, options)], check=True)
    page.get(path.as_uri())


def alert_targets(metrics: str, codes: str) -> list[tuple[str, str]]:
    """The code and the target of each finding whose code matches `codes`."""
    pattern = rf'^ibscope_finding_info.*\bcode="({codes})".*\btarget="(.+?)"'
    return re.findall(pattern, metrics, re.M)


def one(page: Any, selector: str) -> Any:
    return page.find_element("css selector", selector)


def text(page: Any, selector: str) -> str:
    script = "return document.querySelector(arguments[0])?.innerText ?? ''"
    return str(page.execute_script(script, selector))


def after_painting(page: Any, expression: str) -> Any:
    return page.execute_async_script(
        f"requestAnimationFrame(() => requestAnimationFrame(() => arguments[0]({expression})))"
    )


def picture(page: Any) -> str:
    """The canvas, once it has been painted."""
    return str(after_painting(page, "map.toDataURL()"))


def labels(page: Any) -> dict[str, tuple[float, float]]:
    """Where each text is on the canvas."""
    return {label: (x, y) for label, x, y in after_painting(page, "painted.texts")}


def go_to_each(page: Any, addresses: list[str]) -> list[str]:
    """Puts each address after the `#`, and returns the titles that the panel gets."""
    script = """const [addresses, done] = arguments, titles = [];
    for (const address of addresses) {
      const before = location.hash;
      location.hash = address;
      if (location.hash !== before) await new Promise((changed) => (onhashchange = changed));
      titles.push(details.querySelector("h2").textContent);
    }
    done(titles);"""
    return list(page.execute_async_script(script, addresses))


def go_to(page: Any, address: str) -> str:
    return go_to_each(page, [address])[0]


@dataclass
class Terminal:
    socket: Path

    def tmux(self, *arguments: str) -> str:
        return subprocess.check_output(["tmux", "-uS", self.socket, *arguments], text=True)

    def lines(self) -> list[str]:
        return self.tmux("capture-pane", "-p").splitlines()

    def press(self, *keys: str, until: str) -> list[str]:
        """Sends the keys, waits for some text, and returns the screen."""
        self.tmux("send-keys", *keys)
        try:
            return eventually(lambda: now if until in "\n".join(now := self.lines()) else None)
        except TimeoutError as error:
            raise AssertionError("\n".join([f"no {until!r} in:", *self.lines()])) from error

    def state(self, name: str) -> str:
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()


@contextmanager
def terminal(*command: Argument, fabric: Fabric | None = None) -> Iterator[Terminal]:
    """Runs `command` at 80×24. After it, the screen says its status, and `restored` if the
    terminal's settings are as they were."""
    script = (
        f"echo before; settings=$(stty -g); {shlex.join(map(str, command))}; echo status $?;"
        ' [ "$settings" = "$(stty -g)" ] && echo restored; echo over; cat'
    )
    with tempfile.TemporaryDirectory() as name:
        screen = Terminal(Path(name) / "socket")
        session = ["new-session", "-d", "-x80", "-y24", "sh", "-c", script]
        subprocess.run(
            ["tmux", "-uS", screen.socket, "-f", "/dev/null", *session],
            cwd=name,
            env=fabric.environment if fabric else None,
            check=True,
        )
        try:
            yield screen
        finally:
            screen.tmux("kill-server")
