"""Each rule that keeps us out of a process is named, with the command that lets us in."""

import os
import sys

import pytest

from tests.support import machine, sandbox
from tests.support.capturing import eventually, running
from tests.support.command import TRUESTACK
from truestack import store
from truestack.capture import access, procfs
from truestack.tools.doctor import machine as doctor

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")

ASK = (
    "import sys; from truestack.capture.access import why_memory_is_unreadable as why; "
    "reason = why(int(sys.argv[1])); print(reason and reason.code, reason)"
)
WAIT = "print(flush=True); input()"
HIDE = f"import ctypes; ctypes.CDLL(None).prctl(4, ctypes.c_ulong(0)); {WAIT}"
ALL_BUT_PTRACE = f"{(1 << 41) - 1 - (1 << 19):x}"


def asked(asker, *target):
    with running(*target) as process:
        process.stdout.readline()
        with running(*asker, sys.executable, "-c", ASK, process.pid) as question:
            answer, said = question.communicate()
    assert not said
    return answer.strip().split(" ", 1)


def test_a_process_of_our_own_user_is_readable():
    user = sandbox.unprivileged()
    if procfs.kernel_setting("yama/ptrace_scope"):
        pytest.skip("Yama is in force")
    assert asked(user, *user, sys.executable, "-c", WAIT) == ["None", "None"]


def test_an_ended_process_has_no_cause():
    with running("true") as process:
        eventually(lambda: procfs.stat(process.pid).is_dead)
        assert access.why_memory_is_unreadable(process.pid) is None


def test_a_process_that_is_not_dumpable():
    user = sandbox.unprivileged()
    assert asked(user, *user, sys.executable, "-c", HIDE)[0] == "access-not-dumpable"


@needs_root
def test_another_user_is_given_the_whole_command():
    code, words = asked(sandbox.unprivileged(), sys.executable, "-c", WAIT)
    assert code == "access-other-user"
    if int(procfs.status("self")["CapBnd"], 16) >> 19 & 1:
        assert f"user 0; run `sudo {sys.executable} -c " in words


@needs_root
@pytest.mark.parametrize(
    ("change", "code"),
    [(("--regid=65534", "--regid=7"), "other-group"), (("caps=", "caps=+kill,"), "more-capable")],
)
def test_the_same_user_with_other_rights(change, code):
    user = sandbox.unprivileged()
    other = [word.replace(*change) for word in user]
    assert asked(user, *other, sys.executable, "-c", WAIT)[0] == f"access-{code}"


@needs_root
@pytest.mark.parametrize("user", [list, sandbox.unprivileged], ids=["root", "nobody"])
def test_in_a_container_sudo_is_not_the_remedy(user):
    contained = [machine.program("setpriv"), "--bounding-set=-sys_ptrace", *user()]
    words = asked(contained, sys.executable, "-c", WAIT)[1]
    assert "--cap-add SYS_PTRACE" in words
    assert "sudo" not in words


def test_from_another_user_namespace():
    inside = [machine.program("unshare"), "--map-root-user"]
    if not machine.succeeds(*inside, "true"):
        pytest.skip("user namespaces cannot be made here")
    assert asked(inside, sys.executable, "-c", WAIT)[0] == "access-other-user-namespace"


@needs_root
def test_a_process_that_may_be_sampled_and_not_read(open_folder):
    machine.require_sampler("perf")
    user = [word.replace("caps=", "caps=+perfmon,") for word in sandbox.unprivileged()]
    with running(machine.node(), "-e", "console.log(); for (;;);") as process:
        process.stdout.readline()
        command = [*user, *TRUESTACK, "record", "-o", "out", "-d", 0.3, "-p", process.pid]
        with running(*command, cwd=open_folder) as recorder:
            said = recorder.communicate()[1]
    if recorder.returncode == 125:
        pytest.skip("CAP_PERFMON does not allow another user's process here")
    assert "belongs to user 0" in said.splitlines()[0]
    assert any("belongs to user 0" in each for each in store.load(open_folder / "out").run.warnings)


@pytest.fixture
def yama(monkeypatch):
    """Makes /proc look as it does under Yama, to a user without CAP_SYS_PTRACE."""

    def set_scope(scope):
        read, status = procfs.read, procfs.status
        setting = {"/proc/sys/kernel/yama/ptrace_scope": b"%d\n" % scope}
        rights = {"CapEff": ALL_BUT_PTRACE, "CapPrm": "0", "Seccomp": "0"}
        monkeypatch.setattr(procfs, "read", lambda path: setting.get(path) or read(path))
        monkeypatch.setattr(procfs, "status", lambda *asked: status(*asked) | rights)
        monkeypatch.setattr(access, "_is_memory_denied", lambda task: True)

    return set_scope


@pytest.mark.parametrize(
    ("scope", "code", "of_our_child"),
    [
        (0, "security-module", "security-module"),
        (1, "yama", "security-module"),
        (2, "yama", "yama"),
        (3, "yama-until-restart", "yama-until-restart"),
    ],
)
def test_yama(yama, scope, code, of_our_child):
    yama(scope)
    with running("cat") as process:
        assert access.why_memory_is_unreadable(process.pid).code == f"access-{code}"
        assert access.why_ptrace_is_denied(process.pid).code == f"access-{code}"
        consenting = access.why_ptrace_is_denied(process.pid, is_consenting=True)
        assert consenting.code == f"access-{of_our_child}"


def test_doctor_gives_the_command_that_mends_yama(yama):
    yama(1)
    finding = doctor._reading_memory()
    assert finding.verdict == "limited"
    assert "`sudo sysctl kernel.yama.ptrace_scope=0`" in finding.detail


def test_a_pid_that_a_container_cannot_see():
    ask = "from truestack.capture.access import why_not_found; print(why_not_found(4242))"
    with running(*sandbox.own_namespaces(), sys.executable, "-c", ask) as box:
        assert "--pid=container:" in box.communicate()[0]
