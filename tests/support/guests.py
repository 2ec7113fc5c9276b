"""How to run a program in Bun, .NET, Julia, Ruby, Erlang, PHP, LuaJIT and PyPy."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.recording import environment, run_plainly
from tests.support.runtimes import PROGRAMS

CHAINS = PROGRAMS / "chain"
# No runtime is to report home, or to need a library of locales.
QUIET = {
    "DO_NOT_TRACK": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}
PHP_JIT = ("-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.file_update_protection=0")


def quiet_environment(program, **more):
    return environment(program, **QUIET, **more)


def program(name):
    """The one that .ci/run installed, since another on the PATH may lack its JIT."""
    # conda-forge keeps dotnet out of bin/.
    found = machine.installed(f"*/lib/{name}/{name}") or machine.installed(f"*/bin/{name}")
    return next((path for path in found if Path(path).is_file()), None) or machine.program(name)


def ruby():
    if "--yjit-perf" not in run_plainly(path := program("ruby"), "--help").stdout:
        pytest.skip("no Ruby here has --yjit-perf")
    return path


def compile_csharp(source, folder):
    """The command that runs it."""
    dotnet = program("dotnet")
    home, assembly = Path(dotnet).resolve().parent, folder / f"{source.stem}.dll"
    if not (compilers := sorted(home.glob("sdk/*/Roslyn/bincore/csc.dll"))):
        pytest.skip("the .NET SDK is not installed")
    library = max(home.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/System.Runtime.dll"))
    references = [f"-r:{library}", f"-r:{library.with_name('System.Console.dll')}"]
    compiler = [dotnet, compilers[-1], "-optimize", *references, source, f"-out:{assembly}"]
    subprocess.run(compiler, env=quiet_environment(dotnet), capture_output=True, check=True)
    framework = {"name": "Microsoft.NETCore.App", "version": library.parents[2].name}
    settings = json.dumps({"runtimeOptions": {"framework": framework}})
    assembly.with_suffix(".runtimeconfig.json").write_text(settings)
    return [dotnet, assembly]


def remove_files_of(recording):
    """Those that a runtime leaves in /tmp when its user switches it on."""
    for pid in {stack.pid for stack in recording.stacks}:
        remove_files_of_process(pid)


def remove_files_of_process(pid):
    for name in ("perf-{}.map", "perfinfo-{}.map", "jit-{}.dump"):
        Path("/tmp", name.format(pid)).unlink(missing_ok=True)
