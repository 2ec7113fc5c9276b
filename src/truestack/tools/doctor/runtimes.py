"""Records a tiny program in each runtime on the PATH, and looks for its function by name."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from truestack import store
from truestack.model.frames import Kind
from truestack.model.profile import End, Profile
from truestack.runtimes.v8.v8_reasons import CHROMIUM_SWITCH
from truestack.tools.doctor.finding import Finding, Verdict
from truestack.tools.doctor.trials import TRIALS, Trial

_TIMEOUT_SECONDS = 60
_ENOUGH_WHOLE = 0.9
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "electron")


def findings() -> Iterator[Finding]:
    for trial in TRIALS:
        path = shutil.which(trial.program)
        if path is None:
            yield Finding(trial.program, Verdict.ABSENT, "not on the PATH")
            continue
        with tempfile.TemporaryDirectory(prefix="truestack-") as folder:
            verdict, detail = _record(trial, os.path.abspath(path), Path(folder))
        yield Finding(trial.program, verdict, f"{path}: {detail}")
    # Not tried, since that would take starting a browser without its sandbox.
    for program in _BROWSERS:
        if path := shutil.which(program):
            detail = f"native frames only, unless V8 writes its log. {CHROMIUM_SWITCH}"
            yield Finding(program.removesuffix("-browser"), Verdict.LIMITED, f"{path}: {detail}")


def _record(trial: Trial, path: str, folder: Path) -> tuple[Verdict, str]:
    command, output = [path, *trial.options], folder / "trial.truestack"
    if trial.file:
        (folder / trial.file).write_text(trial.source.replace("NAME", trial.function))
        command.append(str(folder / trial.file))
    variables = {name: value.replace("FOLDER", str(folder)) for name, value in trial.variables}
    record = [sys.executable, "-P", "-m", "truestack", "record", "-o", str(output), "--"]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as said,
        subprocess.Popen(
            [*record, *command],
            env=os.environ | variables,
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
    return _judge(trial, store.load(output))


def _judge(trial: Trial, profile: Profile) -> tuple[Verdict, str]:
    advice = " ".join(profile.run.warnings)
    frames = [
        frame
        for node in set(profile.samples["stack"].tolist())
        for frame in profile.stack(node)
        if trial.function in frame.function.name and frame.function.kind != Kind.NATIVE
    ]
    if not frames:
        return Verdict.LIMITED, f"native frames only. {advice or trial.why_nameless or ''}".strip()
    whole = float((profile.samples["end"] == End.ROOT).mean())
    given = "names and lines" if any(frame.line for frame in frames) else "names"
    detail = f"{given}; {whole:.0%} of stacks whole"
    if whole < _ENOUGH_WHOLE:
        return Verdict.LIMITED, f"{detail}. {advice}".strip()
    return Verdict.OK, detail
