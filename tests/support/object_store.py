"""A real S3-compatible server on loopback: SeaweedFS."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

from tests.support import machine

BUCKET, KEY, SECRET = "profiles", "dummy-key", "dummy-secret"

_PATIENCE_S = 180
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def point_at(endpoint, monkeypatch):
    """Nothing of the machine's own settings is left, so no client can go anywhere else."""
    for name in [x for x in os.environ if x.startswith("AWS_") or x.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_METADATA_ENDPOINT": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }.items():
        monkeypatch.setenv(name, value)


@contextmanager
def object_store(folder):
    """Yields its endpoint, once the bucket takes files. It checks signatures."""
    weed, ports = machine.program("weed"), _free_ports()
    ours = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [ours | {"actions": ["Admin"]}]}))
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "volume.minFreeSpace": "1MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env={}) as server,
    ):
        try:
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"
            deadline = time.monotonic() + _PATIENCE_S
            while not _takes_files(ports["filer.port"], ports["s3.port"]):
                is_starting = server.poll() is None and time.monotonic() < deadline
                assert is_starting, (folder / "log").read_text()[-3000:]
                time.sleep(0.2)
            yield endpoint
        finally:
            server.kill()


def _free_ports():
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
        return {name: each.getsockname()[1] for name, each in zip(_PORTS, servers, strict=True)}


def _takes_files(filer_port, s3_port):
    """A folder of the filer's under /buckets is a bucket."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://127.0.0.1:{filer_port}/buckets/{BUCKET}/ready"
    with suppress(OSError):
        direct.open(urllib.request.Request(url, bytes(1 << 16), method="PUT"), timeout=30).close()
        direct.open(f"http://127.0.0.1:{s3_port}/status", timeout=30).close()
        return True
    return False
