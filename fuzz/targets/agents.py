"""The libraries that are preloaded into every process, under any options and command line."""

import os
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = ("truestack.agents.v8_preload", "truestack.agents.runtime_preload")


def preload(data: bytes) -> None:
    """NULs separate our flags, NODE_OPTIONS and each argument."""
    flags, node_options, *arguments = (data + b"\0").split(b"\0")
    libraries = [spec.origin for name in _LIBRARIES if (spec := find_spec(name)) and spec.origin]
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        env = {
            **os.environ,
            "LD_PRELOAD": ":".join([os.environ.get("LD_PRELOAD", ""), *libraries]),
            "TRUESTACK_FOLDER": folder,
            "TRUESTACK_V8_FLAGS": flags,
            **({"NODE_OPTIONS": node_options} if node_options else {}),
        }
        subprocess.run(["./v8_host", *arguments[:-1]], env=env, check=True)


def preload_seeds() -> list[bytes]:
    source = Path(__file__).with_name("v8_host.c")
    subprocess.run(["gcc", "-rdynamic", source, "-o", "v8_host"], check=True)
    Path(".env").write_text("NODE_OPTIONS=--title=x\n")
    flags = b"--log-code\t--prof\tv8=1[01].*\n--perf-prof-path=x\n--no-node-snapshot\t--run*"
    return [
        flags + b"\0--prof  --title=a\0-r\0b.js\0-X\0perf\0app.js",
        flags + b"\0\0--env-file\0.env",
        flags + b"\0\0--env-file=v8_host" + b"\0-x" * 300,
    ]
