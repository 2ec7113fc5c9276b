"""A program is none the wiser for the npm package's command, the bundle's launcher, or npx."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from signal import SIGHUP, SIGINT, SIGTERM

import pytest

from tests.release.packages import CPU, NPM_INSTALL, npm_packages
from tests.support import machine
from tests.support.capturing import eventually, is_running, running
from truestack.capture import procfs

pytestmark = pytest.mark.exhaustive

# Says when it has had a signal, and all that it has had when its input ends. A handler in Python
# would not do, since it is not run for a signal that comes just before a read.
COUNTING = """
import os, signal, sys
wakes, waker = os.pipe()
os.set_blocking(waker, False)
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, lambda *_: None)
signal.set_wakeup_fd(waker)
print(os.getpid(), flush=True)
first = os.read(wakes, 1)
print("signalled", flush=True)
os.read(0, 1)
os.write(waker, b"\\0")
print(*first, *os.read(wakes, 100)[:-1], flush=True)
sys.exit(7)
"""
# Each would trouble the bundle's Python, a Node or a shell, or be changed by it.
HOSTILE = {
    "PYTHONHOME": "/nowhere",
    "PYTHONEXECUTABLE": "/nowhere",
    "PYTHONMALLOC": "nonsense",
    "PYTHONIOENCODING": "nonsense",
    "LD_BIND_NOW": "1",
    "NODE_OPTIONS": "--require=/nowhere",
    "TRUESTACK_HIDDEN_LD_PRELOAD": "like one of ours",
    "not.for-shells": "a\\0b\\\n\udc81\udcff\n",
    "IFS": "t",
    "folder": "",
}


def npm(folder, *arguments):
    command = [machine.program("npm"), *NPM_INSTALL, "--cache", folder / "cache", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project") / "with space"
    folder.mkdir()
    (folder / "package.json").write_text("{}")
    npm(folder, *npm_packages())
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def ways(project):
    command, npx = project / "node_modules/.bin/truestack", machine.program("npx")
    return {
        "command": [command],
        "node": [machine.node(), command],
        # Debian's shell stays as our parent. Bash, like Alpine's, makes way for us.
        "npx-dash": [npx, "--offline", "--script-shell", machine.program("dash"), "truestack"],
        "npx-bash": [npx, "--offline", "--script-shell", machine.program("bash"), "truestack"],
    }


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_environment_is_the_users_own(ways, tmp_path):
    machine.require_sampler("ptrace")
    # A library that the bundle has too, and that is no library.
    (tmp_path / "libexpat.so.1").write_text("broken")
    (tmp_path / "click.py").write_text("raise SystemExit(9)")
    given = HOSTILE | dict.fromkeys(("LD_LIBRARY_PATH", "PYTHONPATH", "TMPDIR"), str(tmp_path))
    show = (machine.program("cat"), "/proc/self/environ")
    record = ("record", "--sampler", "ptrace", "--")
    seen = output(*ways["command"], *record, *show, env=given, cwd=tmp_path).split(b"\0")
    # These are the ones that docs/inside.md lists, and that a wheel adds too.
    ours = (b"LD_PRELOAD=", b"ASAN_OPTIONS=", b"JITDUMPDIR=", b"TRUESTACK_FOLDER", b"TRUESTACK_MAX")
    theirs = [entry for entry in seen if not entry.startswith(ours)]
    assert theirs[: len(given)] == output(*show, env=given).split(b"\0")[:-1]
    assert [entry for entry in theirs[len(given) :] if b"=" in entry] == []


def test_a_preloaded_library_reaches_the_program_and_not_the_bundle(project, tmp_path):
    source = '#include <unistd.h>\n__attribute__((constructor)) void f(void) { write(1, "!", 1); }'
    library = tmp_path / "loud.so"
    output(machine.program("gcc"), "-shared", "-xc", "-o", library, "-", input=source.encode())
    launcher = project / f"node_modules/truestack-linux-{CPU}/bin/truestack"
    assert output(launcher, "run", "true", env=os.environ | {"LD_PRELOAD": str(library)}) == b"!"


def test_descriptors_and_ignored_signals_are_inherited(ways, tmp_path):
    def prepare():
        signal.signal(SIGHUP, signal.SIG_IGN)
        for number in (3, 9, 10):
            os.dup2(0, number)

    show = ("sh", "-c", "ls /proc/$$/fd; grep SigIgn /proc/$$/status; cat <&9")
    options = {"preexec_fn": prepare, "close_fds": False, "input": b"typed", "cwd": tmp_path}
    plain = output(*show, **options)
    assert plain.endswith(b"typed")
    assert output(*ways["command"], "record", "--", *show, **options) == plain


@pytest.mark.parametrize("way", ["command", "node", "npx-dash", "npx-bash"])
@pytest.mark.parametrize(
    ("number", "send"), [(SIGINT, os.killpg), (SIGHUP, os.killpg), (SIGTERM, os.kill)]
)
def test_a_signal_arrives_once(project, ways, tmp_path, way, number, send):
    profile = tmp_path / "out"
    program = (sys.executable, "-c", COUNTING)
    with running(*ways[way], "record", "-o", profile, "--", *program, cwd=project) as first:
        recorder = int(procfs.status(int(first.stdout.readline()))["PPid"])
        send(first.pid, number)
        assert first.stdout.readline() == "signalled\n"
        # A second one would come within milliseconds, so a slow machine can only hide it.
        time.sleep(0.3)
        assert first.communicate(timeout=120)[0] == f"{number:d}\n"
        eventually(lambda: not is_running(recorder))
    assert profile.exists()
    # npm and Debian's shell die of these, whatever they have started.
    if way != "npx-dash" and (way, number) != ("npx-bash", SIGHUP):
        assert first.returncode == 7


@pytest.mark.parametrize("way", ["node", "npx-dash"])
def test_the_terminal_job_control_and_status(project, ways, tmp_path, way):
    keyboard, terminal = pty.openpty()
    program = ("sh", "-c", 'test -t 0 && test -t 1 && echo $$ >"$0" && read n && exit $n')
    told = tmp_path / "pid"
    command = [*ways[way], "record", "-o", tmp_path / "out", "--", *program, told]
    # A shell with job control, which brings the job back once it has stopped and been told to.
    job = 'exec <"$0" >"$0" 2>&1; set -m; "$@"; read _; fg'
    with running("bash", "-c", job, os.ttyname(terminal), *command, cwd=project) as shell:
        pid = int(eventually(lambda: told.exists() and told.read_text(), 120))
        os.write(keyboard, b"\x1a")
        recorder = int(procfs.status(pid)["PPid"])
        eventually(lambda: {procfs.stat(each).state for each in (pid, recorder)} <= {"T", "t"})
        os.write(keyboard, b"\n42\n")
        assert shell.wait(120) == 42
    os.close(keyboard)
    os.close(terminal)
