import re
from pathlib import Path

import pytest

from truestack.symbols.kernel import KernelSymbols

KALLSYMS = """\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T startup
ffffffff81000100 t schedule
ffffffff81000200 T _etext
ffffffffc0002000 d table\t[ext4]
ffffffffc0001000 t ext4_read\t[ext4]
"""


@pytest.mark.parametrize(
    ("address", "name", "module"),
    [
        (0xFFFFFFFF81000000, "startup", "[kernel]"),
        (0xFFFFFFFF810001FF, "schedule", "[kernel]"),
        (0xFFFFFFFF81000200, "[unknown]", "[kernel]"),
        (0xFFFFFFFFC0001010, "ext4_read", "[ext4]"),
        (0xFFFFFFFFC0002010, "[unknown]", "[kernel]"),
        (0xFFFFFFFF00000000, "[unknown]", "[kernel]"),
    ],
)
def test_only_code_is_named(tmp_path, address, name, module):
    (tmp_path / "kallsyms").write_text(KALLSYMS)
    function = KernelSymbols(tmp_path / "kallsyms").frame(address).function
    assert (function.name, function.module, function.kind) == (name, module, "kernel")


def test_hidden_or_missing_addresses_give_unknown_frames(tmp_path):
    (tmp_path / "hidden").write_text(re.sub(r"(?m)^\w+", "0" * 16, KALLSYMS))
    for name in ("hidden", "missing"):
        symbols = KernelSymbols(tmp_path / name)
        assert symbols.frame(0xFFFFFFFF81000100).function.name == "[unknown]"
        assert symbols.address_of("_text") is None


def test_the_running_kernel():
    listed = re.search(r"(?m)^(f\w+) T schedule$", Path("/proc/kallsyms").read_text())
    if not listed:
        pytest.skip("the kernel hides its addresses from this user")
    # The second reads what the first has cached.
    for symbols in (KernelSymbols(), KernelSymbols()):
        assert symbols.address_of("schedule") == int(listed[1], 16)
        assert symbols.frame(int(listed[1], 16) + 4).function.name == "schedule"
