"""`watch --push` on a real program, whose command line and source hold the credentials too."""

import base64
import gzip
import os
import subprocess

import pyarrow.parquet as pq

from tests.support import machine
from tests.support.capturing import eventually
from tests.support.command import TRUESTACK
from tests.support.receivers import receiver

PASSWORD, TOKEN = "pa55-w0rd", "t0ken-Zq9"
_PROGRAM = f"""
const token = '{TOKEN}';
function burn() {{ let sum = 0; for (let i = 0; i < 5e6; i++) sum += i % 7; return sum; }}
setInterval(burn, 5);
process.stdin.on('end', () => process.exit()).resume();
"""


def unpacked(data):
    start = data.find(b"\x1f\x8b\x08")
    return data if start < 0 else data[:start] + gzip.decompress(data[start:])


def test_windows_arrive_and_credentials_are_nowhere_else(tmp_path):
    (script := tmp_path / "app.js").write_text(_PROGRAM)
    place, spool = tmp_path / "place", tmp_path / "spool"
    busy = (429, {"Retry-After": "3600"}, f"slow down, {TOKEN}".encode())
    with receiver((503, {}, PASSWORD.encode())) as pyroscope, receiver(*[busy] * 1000) as otlp:
        url = pyroscope.url.replace("//", f"//alice:{PASSWORD}@")
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": otlp.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{TOKEN}",
            "OTEL_SERVICE_NAME": "shop",
        }
        options = [
            "--to",
            place,
            "--spool",
            spool,
            "--push",
            url,
            "--push",
            "otlp",
            "--every",
            "0.5",
        ]
        program = [machine.node(), script, f"--token={TOKEN}", url]
        with subprocess.Popen(
            [*TRUESTACK, "watch", *options, "-F", "200", "--", *program],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as watcher:
            eventually(
                lambda: (
                    any(b"burn" in unpacked(each.body) for each in pyroscope.requests[1:])
                    and otlp.requests
                    and any(place.glob("*/sources/*/*.parquet"))
                ),
                240,
            )
            _, said = watcher.communicate()
    assert watcher.returncode == 0

    refused, repeated = pyroscope.requests[:2]
    assert (repeated.query, repeated.body) == (refused.query, refused.body)
    assert repeated.query["name"].startswith("shop{host=")
    basic = base64.b64encode(f"alice:{PASSWORD}".encode()).decode()
    assert repeated.headers["authorization"] == f"Basic {basic}"
    assert otlp.requests[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert f"{pyroscope.url}/ingest".encode() in said
    assert b"it answered 503: ***" in said

    stored = [str(pq.ParquetFile(path).read().to_pylist()) for path in place.rglob("*.parquet")]
    assert any("--token=***" in each for each in stored)
    waiting = [unpacked(path.read_bytes()) for path in spool.rglob("*") if path.is_file()]
    assert any(waiting)
    sent = [unpacked(each.body) for each in pyroscope.requests + otlp.requests]
    everything = str([said, stored, waiting, sent, list(tmp_path.rglob("*"))])
    assert not [secret for secret in (PASSWORD, TOKEN, basic) if secret in everything]
