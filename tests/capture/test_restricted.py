"""Recording where people really run: containers, locked-down hosts and live servers."""

import errno
import os
import re
import resource
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import machine, sandbox
from tests.support.capturing import descendants, eventually, require_sampler, running, share_with
from tests.support.command import TRUESTACK, truestack
from truestack import store
from truestack.model.profile import End

SERVER = Path(__file__).parent / "programs/server.js"


@pytest.fixture(params=["as we are", "unprivileged"])
def user(request):
    if request.param == "as we are":
        return []
    if os.geteuid():
        pytest.skip("the tests are unprivileged already")
    return sandbox.unprivileged()


def record(user, folder, *arguments, **options):
    """Records to `folder`/out, and returns what was said."""
    command = [*user, *TRUESTACK, "record", "-o", folder / "out", *arguments]
    with running(*command, cwd=folder, **options) as recorder:
        said = recorder.communicate()[1]
    assert recorder.returncode == 0, said
    return said


def open_files(pid, pattern):
    """The devices and inodes of those whose path holds the pattern."""
    found = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if re.search(pattern, os.readlink(descriptor)):
                file = descriptor.stat()
                found.add((file.st_dev, file.st_ino))
    return found


def whole_share(path):
    return (store.load(path).samples["end"] == End.ROOT).mean()


def test_under_dockers_filter_a_node_server_is_profiled_and_no_request_fails(user, open_folder):
    require_sampler("ptrace")
    server = [machine.node(), shutil.copy(SERVER, open_folder), 1500]
    said = record(user, open_folder, "--", *server, preexec_fn=sandbox.denying("perf_event_open"))
    assert len([line for line in said.splitlines() if "seccomp" in line]) == 1
    out = open_folder / "out"
    assert store.load(out).run.sampler == "ptrace"
    assert whole_share(out) >= 0.98
    assert share_with(out, "handle", "checksum") > max(0.95 * share_with(out, "checksum"), 0.2)


def test_a_filter_that_answers_enosys_is_named_too(open_folder, subject):
    require_sampler("ptrace")
    older_runtime = sandbox.denying("perf_event_open", "pidfd_open", code=errno.ENOSYS)
    said = record([], open_folder, "--", subject, "spin", 200, preexec_fn=older_runtime)
    assert "seccomp" in said
    assert share_with(open_folder / "out", "main", "work") > 0.8


def test_stacks_are_whole_where_the_filter_denies_process_vm_readv(user, open_folder, subject):
    require_sampler("ptrace")
    older_docker = sandbox.denying("perf_event_open", "process_vm_readv")
    record(user, open_folder, "--", subject, "spin", 300, preexec_fn=older_docker)
    assert share_with(open_folder / "out", "main", "work") > 0.8


def test_the_proc_of_another_pid_namespace_is_refused(tmp_path):
    box = [word for word in sandbox.own_namespaces() if word != "--mount-proc"]
    with running(*box, *TRUESTACK, "record", "--", "true", cwd=tmp_path) as recorder:
        assert "another pid namespace" in recorder.communicate()[1]
    assert recorder.returncode == 125


@pytest.mark.parametrize("shared_memory", ["rw,noexec", "ro"])
def test_a_read_only_root(shared_memory):
    """Docker's --read-only leaves only /dev/shm to write to."""
    inside = (
        "for d in /tmp /var/tmp; do mount --rbind $d $d; mount -o remount,bind,ro $d; done; "
        'mount -t tmpfs -o "$0" none /dev/shm; cd /tmp; export HOME=/tmp TMPDIR=/tmp; exec "$@"'
    )
    command = [*TRUESTACK, "run", "--", machine.node(), "-p", "6 * 7"]
    with running(*sandbox.own_namespaces(), "sh", "-c", inside, shared_memory, *command) as box:
        shown, said = box.communicate()
    if shared_memory == "ro":
        assert "set TMPDIR" in said
    else:
        assert (shown, said) == ("42\n", "")


def test_asking_for_perf_does_not_fall_back(tmp_path):
    denied = sandbox.denying("perf_event_open")
    arguments = ["record", "--sampler", "perf", "--", "true"]
    assert "PERFMON" in truestack(*arguments, status=125, cwd=tmp_path, preexec_fn=denied).stderr


@pytest.mark.parametrize("is_denied", [False, True])
def test_deep_stacks_are_joined_unless_the_filter_denies_the_read(user, is_denied, open_folder):
    require_sampler("perf")
    denied = sandbox.denying(*["process_vm_readv"] * is_denied)
    # System time counts, since the loop spends most of its time in the kernel.
    spin = "for (let u; (u = process.cpuUsage()).user + u.system < 1e6;);"
    # So deep that the few samples on the way down cannot link up, and stand in for the read.
    script = f"(function down(n) {{ if (n) down(n - 1); else {spin} }})(5000)"
    command = ["--sampler", "perf", "--", machine.node(), "-e", script]
    record(user, open_folder, *command, preexec_fn=denied)
    profile = store.load(open_folder / "out")
    assert any("process_vm_readv" in note for note in profile.run.notes) == is_denied
    deep = [
        (end, profile.stack(node)) for end, node in set(profile.samples[["end", "stack"]].tolist())
    ]
    assert any(end == End.ROOT and len(stack) > 5000 for end, stack in deep) != is_denied


def test_little_locked_memory_gives_smaller_rings(open_folder, subject):
    require_sampler("perf")
    little = sandbox.limiting(resource.RLIMIT_MEMLOCK, 64 * 1024)
    command = ["--sampler", "perf", "--", subject, "spin", 300]
    record(sandbox.unprivileged(), open_folder, *command, preexec_fn=little)
    assert any("ulimit -l is 64" in note for note in store.load(open_folder / "out").run.notes)
    assert share_with(open_folder / "out", "main", "work") > 0.9


@pytest.mark.usefixtures("may_attach")
def test_attaching_to_a_warm_node_server(sampler, user, open_folder):
    server = [machine.node(), shutil.copy(SERVER, open_folder)]
    environment = os.environ | {"TMPDIR": str(open_folder)}
    with running(*user, *TRUESTACK, "run", "--", *server, env=environment) as process:
        pid = int(process.stdout.readline())
        record(user, open_folder, "--sampler", sampler, "-d", 1, "-p", pid)
        process.communicate()
        assert process.returncode == 0
    assert share_with(open_folder / "out", "handle", "checksum") > 0.2
    assert whole_share(open_folder / "out") > 0.95


def test_run_inside_a_recording_keeps_the_files_of_a_short_program(sampler, tmp_path):
    program = """
        function brief(start) { while (process.cpuUsage(start).user < 8e4) Array(999).fill(0); }
        brief(process.cpuUsage());
    """
    short = [machine.node(), "-e", program]
    said = record([], tmp_path, "--sampler", sampler, "--", *TRUESTACK, "run", "--", *short)
    assert "V8's log" not in said
    assert share_with(tmp_path / "out", "brief") > 0


def test_attaching_to_an_unprepared_node_names_it_and_says_how_to_get_deopts(open_folder):
    require_sampler("perf")
    with running(machine.node(), SERVER) as process:
        process.stdout.readline()
        said = record([], open_folder, "-d", 0.5, "-p", process.pid)
    assert "truestack run" in said
    assert "warning" not in said
    assert share_with(open_folder / "out", "uv_run", "handle", "checksum") > 0.2


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_attaching_to_another_users_process(open_folder, subject):
    with running(subject, "serve", 0) as process:
        command = [*sandbox.unprivileged(), *TRUESTACK, "record", "-p", process.pid]
        with running(*command, cwd=open_folder) as recorder:
            said = recorder.communicate()[1]
    assert recorder.returncode == 125
    assert "belongs to user 0" in said


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
@pytest.mark.parametrize("target_user", [sandbox.unprivileged, list], ids=["nobody", "root"])
def test_root_in_a_container_is_told_of_the_capability(target_user, open_folder, subject):
    contained = [machine.program("setpriv"), "--bounding-set=-sys_ptrace,-sys_admin,-perfmon"]
    with running(*target_user(), subject, "serve", 0) as process:
        process.stdout.readline()
        command = [*contained, *TRUESTACK, "record", "-d", 0.1, "-p", process.pid]
        denied = sandbox.denying("perf_event_open")
        with running(*command, cwd=open_folder, preexec_fn=denied) as recorder:
            cause = recorder.communicate()[1].splitlines()[-1]
    assert f"process {process.pid} " in cause
    assert "SYS_PTRACE" in cause
    assert "seccomp" not in cause


@pytest.mark.parametrize("node", ['"$0"', 'env -i "$0" --perf-basic-prof'], ids=["log", "perf map"])
def test_two_programs_that_are_each_pid_1_get_their_own_names(sampler, node, open_folder):
    """Their files have the same names, each in a /tmp that nobody else can see."""
    program = """
        function {0}(start) {{ while (process.cpuUsage(start).user < 2e5) Array(999).fill(0); }}
        {0}(process.cpuUsage());
        process.stdin.resume();"""
    inside = f'{sandbox.entering_own_tmp(machine.node())} && exec {node} -e "$1"'
    container = shlex.join([*sandbox.own_namespaces(), "sh", "-c", inside, machine.node()])
    both = f'exec 3<&0; {container} "$0" <&3 & {container} "$1"; wait'
    names = ("first_spin", "second_spin")
    command = [*TRUESTACK, "record", "-o", open_folder / "out", "--sampler", sampler, "--"]
    with running(*command, "sh", "-c", both, *map(program.format, names)) as recorder:
        # Such files can be reached only while their process lives.
        eventually(lambda: len(open_files(recorder.pid, r"/perf-1\.map|:jit-1\.dump")) == 2)
        said = recorder.communicate()[1]
    assert recorder.returncode == 0, said
    profile = store.load(open_folder / "out")
    names_by_process = {}
    for thread, node in set(profile.samples[["thread", "stack"]].tolist()):
        found = {
            name for frame in profile.stack(node) for name in names if name in frame.function.name
        }
        names_by_process.setdefault(profile.threads[thread].process, set()).update(found)
    assert sorted(map(sorted, filter(None, names_by_process.values()))) == [
        [name] for name in names
    ]


@pytest.mark.usefixtures("may_attach")
def test_attaching_to_a_container_whose_binary_only_it_can_see(sampler, subject, tmp_path):
    inside = 'mount -t tmpfs none "$0"; cp "$1" "$0/app"; exec "$0/app" serve 0'
    (tmp_path / "private").mkdir()
    with running(
        *sandbox.own_namespaces(), "sh", "-c", inside, tmp_path / "private", subject
    ) as box:
        assert box.stdout.readline() == "1\n"
        record([], tmp_path, "--sampler", sampler, "-d", 0.3, "-p", descendants(box.pid)[0])
    assert share_with(tmp_path / "out", "serve") > 0.9


@pytest.mark.usefixtures("may_attach")
def test_attaching_after_the_binary_was_replaced(sampler, user, subject, open_folder):
    program = shutil.copy(subject, open_folder)
    with running(*user, program, "serve", 0) as process:
        process.stdout.readline()
        os.replace(shutil.copy(shutil.which("sh"), open_folder / "new"), program)
        record(user, open_folder, "--sampler", sampler, "-d", 0.3, "-p", process.pid)
    assert share_with(open_folder / "out", "serve") > 0.9


def test_many_short_children_need_few_descriptors(sampler, open_folder, subject):
    script = 'for i in $(seq 300); do "$0" spin 0; done; "$0" spin 300'
    few = sandbox.limiting(resource.RLIMIT_NOFILE, 128 + 2 * os.cpu_count())
    record([], open_folder, "--sampler", sampler, "--", "sh", "-c", script, subject, preexec_fn=few)
    assert share_with(open_folder / "out", "main", "work") > 0.05


class TestDoctor:
    def verdicts(self, *programs, folder, status=0, **options):
        for program in programs:
            (folder / Path(program).name).symlink_to(program)
        environment = os.environ | {"PATH": str(folder)}
        shown = truestack("doctor", status=status, env=environment, **options).stdout
        return {line[9:24].strip(): line for line in shown.splitlines()}

    def test_under_dockers_filter(self, tmp_path):
        require_sampler("ptrace")
        (tmp_path / "java").write_text("#!/bin/sh\necho no JDK here >&2; exit 3\n")
        (tmp_path / "java").chmod(0o755)
        denied = sandbox.denying("perf_event_open")
        found = self.verdicts(machine.node(), folder=tmp_path, preexec_fn=denied)
        subjects = ("perf_event", "seccomp", "ptrace", "node", "java", "deno")
        assert [found[s].split()[0] for s in subjects] == ["no", "limited", "ok", "ok", "no", "-"]
        assert "--cap-add PERFMON" in found["perf_event"]
        assert "no JDK here" in found["java"]

    def test_where_nothing_works(self, tmp_path):
        denied = sandbox.denying("perf_event_open", "ptrace")
        found = self.verdicts(folder=tmp_path, status=1, preexec_fn=denied)
        assert found["ptrace"].startswith("no")
