"""The library that is preloaded into every process, under any options and command line."""

import os
import subprocess
import tempfile
from pathlib import Path

from truestack import agents


def preload(data: bytes) -> None:
    """NULs separate NODE_OPTIONS, a line of V8's log, and each argument."""
    node_options, line, *arguments = (data + b"\0\0").split(b"\0")
    library = os.path.join(agents.FOLDER, agents.PRELOAD_NAME)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        env = {
            **os.environ,
            "LD_PRELOAD": ":".join([os.environ.get("LD_PRELOAD", ""), library]),
            agents.FOLDER_VARIABLE: folder,
            agents.MAX_SIZE_VARIABLE: "100000",
            **({"NODE_OPTIONS": node_options} if node_options else {}),
        }
        subprocess.run(["./v8_host", *arguments[:-1]], env=env, input=line, check=True)


def preload_seeds() -> list[bytes]:
    source = Path(__file__).with_name("v8_host.c")
    subprocess.run(["gcc", "-rdynamic", source, "-o", "v8_host"], check=True)
    Path(".env").write_text("NODE_OPTIONS=--title=x\n")
    lines = b"code-creation,JS,9,1,0x10,8,f a.js:1:1,0x20,~\ncode-source-info,0x10,3,0,9,,,\n"
    return [
        b"--prof  --title=a\0\0-r\0b.js\0-X\0perf\0app.js",
        b"\0" + lines + b"\0--env-file\0.env",
        b"\0\0--env-file=v8_host" + b"\0-x" * 300,
    ]
