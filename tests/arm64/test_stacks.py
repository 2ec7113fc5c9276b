"""`truestack stacks`, and the bits of a return address that the kernel signs."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.stacks import names

_STACKS = """
node24 stuck.js & program=$!
trap "kill $program" EXIT
until [ -e stuck ]; do kill -0 $program; sleep 0.1; done
sleep 1
truestack stacks $program --json >stacks.json
"""
_MASKS = """
set -- /opt/truestack/bin/python*
"$1" - <<END
import ctypes, os, subprocess
from truestack.capture.address_space import address_mask

ATTACH, GET_REGISTER_SET, NT_ARM_PAC_MASK = 16, 0x4204, 0x406
child, ptrace = subprocess.Popen(["sleep", "1000"]), ctypes.CDLL(None).ptrace
ptrace(ATTACH, child.pid, None, None)
os.waitpid(child.pid, 0)
masks = (ctypes.c_uint64 * 2)()
vector = (ctypes.c_size_t * 2)(ctypes.addressof(masks), 16)
ptrace(GET_REGISTER_SET, child.pid, ctypes.c_long(NT_ARM_PAC_MASK), vector)
child.kill()
print(address_mask(), masks[1])
END
"""


@pytest.mark.exhaustive
def test_each_thread_has_its_state_and_its_whole_stack(guest):
    folder = guest.new_folder()
    shutil.copy(Path(__file__).with_name("stuck.js"), folder)
    guest.run(folder, _STACKS)
    threads = json.loads((folder / "stacks.json").read_text())["threads"]
    assert {each["end"] for each in threads} == {"root"}
    [main] = [each for each in threads if each["tid"] == each["pid"]]
    assert main["state"] == "running"
    assert names(main, "js", "regexp")[-2:] == ["backtracks", "/^(a+)+$/"]
    [worker] = [each for each in threads if "sleeps" in names(each)]
    assert worker["state"] == "blocked"


def test_the_mask_is_the_one_that_the_kernel_gives_a_debugger(guest):
    kept, signed = map(int, guest.run(guest.new_folder(), _MASKS).split())
    # Bit 55 tells the kernel's half from the program's, and those above it are a tag.
    assert signed
    assert kept == 2**55 - 1 - signed
