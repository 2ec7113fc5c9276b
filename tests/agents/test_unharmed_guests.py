"""Programs in Bun, .NET, Julia and the rest give the same output, status and files."""

from pathlib import Path

import pytest

from tests.support import guests
from tests.support.unharmed import limited

pytestmark = pytest.mark.exhaustive

PROGRAMS = Path(__file__).with_name("programs") / "guests"
SWITCHED_ON = ["bun", "dotnet", "julia"]


@pytest.fixture(scope="module")
def hostile(request, tmp_path_factory):
    if request.param == "dotnet":
        return guests.compile_csharp(PROGRAMS / "Hostile.cs", tmp_path_factory.mktemp("dotnet"))
    if request.param == "julia":
        return [guests.program("julia"), "--startup-file=no", "-O0", PROGRAMS / "hostile.jl"]
    return [guests.program("bun"), PROGRAMS / "hostile.js"]


@pytest.fixture(autouse=True)
def _quiet(stage):
    # Julia's own dump would go below the home folder, and .NET's pipes have its pid in their names.
    stage.env |= guests.QUIET | {"HOME": stage.work, "DOTNET_EnableDiagnostics_IPC": "0"}


@pytest.mark.parametrize("hostile", SWITCHED_ON, indirect=True)
def test_a_runtime_that_we_switch_on(stage, hostile):
    stage.assert_unharmed(*hostile)


@pytest.mark.parametrize("hostile", SWITCHED_ON, indirect=True)
def test_at_a_limit_on_file_size_that_its_dump_would_pass(stage, hostile):
    # .NET would keep its code in a large file.
    stage.env["DOTNET_EnableWriteXorExecute"] = "0"
    stage.assert_unharmed(*limited("-f 130", *hostile), ways=["run"])


def test_a_bun_that_never_opens_its_dump(stage):
    stage.env["BUN_JSC_useJIT"] = "0"
    stage.assert_unharmed(guests.program("bun"), PROGRAMS / "lookalikes.js", ways=["run"])


@pytest.mark.parametrize(
    "command",
    [
        ("ruby", "-e", "puts 'survived', ENV['RUBYOPT'], RUBY_DESCRIPTION"),
        ("erl", "-noshell", "-eval", 'io:format("survived ~p", [os:getenv("ERL_FLAGS")]), halt().'),
        ("php", *guests.PHP_JIT, "-r", "echo 'survived', ini_get('opcache.jit_debug');"),
        ("luajit", "-e", "for i = 1, 1e6 do end print('survived', jit.status())"),
        ("pypy3", "-B", "-c", "import sys; print('survived', sys.path, sum(range(10**6)))"),
    ],
    ids=lambda command: command[0],
)
def test_a_runtime_that_we_leave_as_it_is(stage, command):
    stage.assert_unharmed(guests.program(command[0]), *command[1:], ways=["perf", "run"])
