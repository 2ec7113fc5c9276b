"""Drives an ordinary Firefox over WebDriver BiDi. Playwright needs a newer one, or its own."""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import time

from websockets.sync.client import connect

_PATIENCE = 180
# Nothing in the background, and no name can be resolved.
_QUIET = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "telemetry.fog.test.localhost_port": -1,
}
_KEYS = {"Tab": "\ue004", "Enter": "\ue006", "Escape": "\ue00c", "ArrowDown": "\ue015"}


@contextlib.contextmanager
def firefox(executable, folder):
    """Yields its one tab. All its files go in `folder`."""
    preferences = (f'user_pref("{key}", {json.dumps(value)});\n' for key, value in _QUIET.items())
    (folder / "user.js").write_text("".join(preferences))
    log = folder / "log"
    with log.open("w") as out:
        process = subprocess.Popen(
            [executable, "--headless", "--remote-debugging-port=0", "--profile", folder],
            env={**os.environ, "HOME": str(folder), "MOZ_CRASHREPORTER_DISABLE": "1"},
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _PATIENCE
        while not (found := re.search(r"listening on (ws://127\.0\.0\.1:\d+)\n", log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with connect(
            f"{found[1]}/session", proxy=None, open_timeout=_PATIENCE, ping_interval=None
        ) as socket:
            yield Tab(socket)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Tab:
    """Collects in `faults` every console message and error."""

    def __init__(self, socket):
        self._socket, self._ids, self.faults = socket, itertools.count(), []
        self._send("session.new", capabilities={})
        self._context = self._send("browsingContext.create", type="tab")["context"]
        self._send("session.subscribe", events=["log.entryAdded"], contexts=[self._context])

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (answer := json.loads(self._socket.recv(_PATIENCE)))["type"] == "event":
            self.faults.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, url, viewport):
        self._send("browsingContext.setViewport", context=self._context, viewport=viewport)
        for each in ("about:blank", url):
            self._send("browsingContext.navigate", context=self._context, url=each, wait="complete")

    def evaluate(self, expression):
        answer = self._send(
            "script.evaluate",
            expression=f"Promise.resolve({expression}).then(value => JSON.stringify([value]))",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])[0]

    def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._send("input.performActions", context=self._context, actions=[source])

    def press(self, key):
        value = _KEYS.get(key, key)
        self._perform("key", [{"type": kind, "value": value} for kind in ("keyDown", "keyUp")])

    def drag(self, start, end):
        """Without a move, that is a click."""
        moves = [{"type": "pointerMove", "x": x, "y": y} for x, y in (start, end)]
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform("pointer", [moves[0], down, moves[1], up])
