"""Records a tiny program in each runtime on the PATH, and looks for its function by name."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from truestack import store
from truestack.model.frames import Kind
from truestack.model.profile import End, Profile
from truestack.tools.doctor.finding import Finding, Verdict

_FUNCTION = "spin_for_doctor"
_TIMEOUT_SECONDS = 60
_ENOUGH_WHOLE = 0.9

_JS = """function NAME() { for (const end = Date.now() + 300; Date.now() < end; ); }
NAME();
"""
_PYTHON = """import time
def NAME():
    end = time.process_time() + 0.3
    while time.process_time() < end: sum(range(999))
NAME()
"""
_JAVA = """class Trial {
    static long NAME(long x) { for (int i = 0; i < 99999; i++) x = x * x + i; return x; }
    public static void main(String[] arguments) {
        long x = 1, end = System.nanoTime() + 500_000_000;
        while (System.nanoTime() < end) x = NAME(x);
        System.out.println(x);
    }
}
"""
_WASM = """(module (func $NAME (export "_start") (local $i i32)
  (loop $again
    (br_if $again (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1)))
                          (i32.const 500000000))))))
"""


class _Trial(NamedTuple):
    program: str
    file: str
    source: str
    options: tuple[str, ...] = ()


_TRIALS = (
    _Trial("node", "trial.js", _JS),
    _Trial("deno", "trial.js", _JS, ("run",)),
    _Trial("python3", "trial.py", _PYTHON),
    _Trial("java", "Trial.java", _JAVA),
    _Trial("wasmtime", "trial.wat", _WASM, ("run",)),
)


def findings() -> Iterator[Finding]:
    for trial in _TRIALS:
        path = shutil.which(trial.program)
        if path is None:
            yield Finding(trial.program, Verdict.ABSENT, "not on the PATH")
            continue
        with tempfile.TemporaryDirectory(prefix="truestack-") as folder:
            verdict, detail = _record(trial, os.path.abspath(path), Path(folder))
        yield Finding(trial.program, verdict, f"{path}: {detail}")


def _record(trial: _Trial, path: str, folder: Path) -> tuple[Verdict, str]:
    source, output = folder / trial.file, folder / "trial.truestack"
    source.write_text(trial.source.replace("NAME", _FUNCTION))
    record = [sys.executable, "-P", "-m", "truestack", "record", "-o", str(output), "--"]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as said,
        subprocess.Popen(
            [*record, path, *trial.options, str(source)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=said,
            process_group=0,
        ) as recorder,
    ):
        try:
            status = recorder.wait(_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            return Verdict.FAILED, f"a tiny program did not end within {_TIMEOUT_SECONDS} s"
        finally:
            if recorder.returncode is None:
                os.killpg(recorder.pid, signal.SIGKILL)
        if status:
            said.seek(0)
            lines = (line.strip() for line in said if not line.startswith("truestack: sampling"))
            first_words = next(filter(None, lines), "")
            return Verdict.FAILED, f"a tiny program exited with status {status}: {first_words}"
    return _judge(store.load(output))


def _judge(profile: Profile) -> tuple[Verdict, str]:
    advice = " ".join(profile.run.warnings)
    frames = [
        frame
        for node in set(profile.samples["stack"].tolist())
        for frame in profile.stack(node)
        if _FUNCTION in frame.function.name and frame.function.kind != Kind.NATIVE
    ]
    if not frames:
        return Verdict.LIMITED, f"native frames only. {advice}".strip()
    whole = float((profile.samples["end"] == End.ROOT).mean())
    given = "names and lines" if any(frame.line for frame in frames) else "names"
    detail = f"{given}; {whole:.0%} of stacks whole"
    if whole < _ENOUGH_WHOLE:
        return Verdict.LIMITED, f"{detail}. {advice}".strip()
    return Verdict.OK, detail
