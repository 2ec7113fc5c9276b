"""Node programs give the same output, status and files under `record --async`."""

import subprocess
from pathlib import Path

import pytest

from tests.agents.test_unharmed_node import FROM_SNAPSHOT, OFFICIAL_NODE, UNTESTED, hostile
from tests.support import machine
from tests.support.machine import NODE_MAJORS
from tests.support.unharmed import limited

HOOKED = Path(__file__).with_name("programs") / "hooked.js"
ENDS = [NODE_MAJORS[0], NODE_MAJORS[-1]]

every_node = pytest.mark.parametrize("major", NODE_MAJORS)
oldest_and_newest = pytest.mark.parametrize("major", ENDS)


@every_node
@pytest.mark.parametrize("scene", ["looksAtItself", "hasWorkers", "overflowsItsStack"])
def test_on_every_node(stage, major, scene):
    stage.assert_unharmed_by_hooks(machine.node(major), HOOKED, scene)


@oldest_and_newest
@pytest.mark.parametrize(
    "scene", ["hasHooksOfItsOwn", "throwsInCallbacks", "floodsThePool", "sizesThePoolLate"]
)
def test_programs_that_use_what_we_hook(stage, major, scene):
    stage.assert_unharmed_by_hooks(machine.node(major), HOOKED, scene)


@oldest_and_newest
def test_node_still_complains_of_an_async_overflow(stage, major):
    source = "(async function descend() { await descend(); })().catch(() => console.log('caught'))"
    command = [machine.node(major), "-e", source]
    assert b"Exception in PromiseRejectCallback" in stage.run(None, command, {}).stderr
    stage.assert_unharmed_by_hooks(*command, says="caught")


def test_other_builds_and_the_other_sampler(stage):
    stage.assert_unharmed_by_hooks(machine.node(UNTESTED), HOOKED, "serves")
    stage.assert_unharmed_by_hooks(OFFICIAL_NODE, HOOKED, "hasWorkers", sampler="ptrace")


@every_node
def test_objects_that_move_all_the_time(stage, major):
    flags = ["--stress-compaction", "--gc-interval=3000"]
    stage.assert_unharmed_by_hooks(machine.node(major), *flags, HOOKED, "serves")


@every_node
def test_the_permission_model(stage, major):
    node = machine.node(major)
    flags = ["--experimental-permission" if major == 20 else "--permission", "--no-warnings"]
    flags += [f"--allow-fs-read={HOOKED.parent}/*", *["--allow-net"] * (major >= 25)]
    stage.assert_unharmed_by_hooks(node, *flags, HOOKED, "serves")
    assert len(stage.profile().requests) == 30


@oldest_and_newest
@pytest.mark.parametrize(
    "flags",
    [
        ["--frozen-intrinsics", "--no-warnings", "--disallow-code-generation-from-strings"],
        ["--input-type=module"],
    ],
    ids=["hardened", "module"],
)
def test_evaluated_programs(stage, major, flags):
    source = "(async () => { await new Promise(setImmediate); console.log('survived'); })()"
    stage.assert_unharmed_by_hooks(machine.node(major), *flags, "-e", source)


def test_no_call_is_interrupted(stage, build):
    """Node tries again after EINTR, so an addon looks."""
    source = """
        #include <errno.h>
        #include <poll.h>
        #include <stdio.h>
        int napi_create_function(), napi_set_named_property(), napi_create_int32();
        static void *count(void *env, void *call) {
            int interrupted = 0;
            for (int round = 0; round < 20; round++) {
                for (volatile int spin = 0; spin < 100000; spin++) continue;
                interrupted += poll(NULL, 0, 1) < 0 && errno == EINTR;
            }
            void *number;
            napi_create_int32(env, interrupted, &number);
            return number;
        }
        void *napi_register_module_v1(void *env, void *exports) {
            void *function;
            napi_create_function(env, "count", (size_t)5, count, NULL, &function);
            return function;
        }
    """
    addon = build("counts.node", source, "-shared", "-fPIC", "-std=gnu11")
    script = f"""(async () => {{
        let sum = 0;
        for (let n = 0; n < 20; n++) sum += require('{addon}')(await new Promise(setImmediate));
        console.log('interrupted', sum);
    }})()"""
    stage.assert_unharmed_by_hooks(machine.node(), "-e", script, says="interrupted 0")


@pytest.mark.parametrize(
    ("limit", "scene", "says"),
    [
        ("-n 200", "outOfDescriptors", "EMFILE"),
        ("-n 200", "reusesDescriptors", "worker 0"),
        ("-n 200", "lowersFileSizeLimit", "worker 0"),
        ("-f 1000", "compiles", "survived"),
    ],
)
def test_limits(stage, limit, scene, says):
    command = limited(limit, *hostile(NODE_MAJORS[-1], scene))
    stage.assert_unharmed_by_hooks(*command, says=says, has_hooks=limit != "-f 1000")


def test_the_temporary_folder_vanishes(stage):
    stage.record_options = ["--async"]
    command = hostile(NODE_MAJORS[-1], "emptiesTemporaryFolder")
    stage.assert_unharmed(*command, says="42", ways=["perf"])


@pytest.mark.usefixtures("small_disk")
def test_a_small_disk_is_left_to_the_program(stage):
    stage.assert_unharmed_by_hooks(*hostile(NODE_MAJORS[-1], "needsDisk"), has_hooks=False)


@oldest_and_newest
def test_a_snapshot_that_is_built_and_run_under_us(stage, major):
    (stage.folder / "entry.js").write_text(FROM_SNAPSHOT)
    node = [machine.node(major), "--snapshot-blob", stage.folder / "start.blob"]
    subprocess.run([*node, "--build-snapshot", "entry.js"], cwd=stage.folder, check=True)
    stage.assert_unharmed_by_hooks(*node, says="woke")
    stage.assert_unharmed_by_hooks(
        *node, "--build-snapshot", stage.folder / "entry.js", says="", has_hooks=False
    )


def test_the_hooks_leave_when_the_recording_has_ended(stage):
    script = """
        const channel = require('diagnostics_channel').channel('http.server.request.start');
        const wait = () => channel.hasSubscribers ? setImmediate(wait) : console.log('alone');
        wait();
    """
    stage.record_options = ["--duration", "3"]
    stage.assert_unharmed_by_hooks(machine.node(), "-e", script, says="alone")
