"""Real runtimes that have no support of their own: only their jitdumps and perf maps."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.command import truestack
from tests.support.recording import assert_share, environment, record, run_plainly
from tests.support.runtimes import RATE, attach, is_sure, of_kind, perf_map_of

pytestmark = pytest.mark.exhaustive

RUBY = """
def churn(count)
  sum = 1
  sum = (sum * 31 + count) % 1009 while (count -= 1) > 0
  sum
end
# Enough methods to fill the map's buffer, so that it is read while the process lives.
200.times { |n| eval "def m#{n}(x) = x + 1; 40.times { m#{n}(1) }" }
100.times { churn(10) }
200.times { |n| eval "def n#{n}(x) = x + 1; 40.times { n#{n}(1) }" }
stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + 0.6
churn(100_000) while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < stop
"""
LUA = """
local function ways(n) if n < 3 then return n end return ways(n - 1) + ways(n - 2) end
while os.clock() < 0.4 do ways(25) end
"""
JULIA = """
@noinline churn(n) = (s = 1; for i in 1:n; s = (s * 31 + i) % 1009; end; s)
cpu() = ccall(:clock, Clong, ())
@noinline function repeat_it()
    s, stop = 0, cpu() + 500_000
    while cpu() < stop; s += churn(100_000 + s % 2); end
    s
end
@noinline start() = repeat_it() + 1
println(start())
"""
CSHARP = """
using System.Runtime.CompilerServices;
static class Job {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Churn(int n) { long s = 1; while (--n > 0) s = (s * 31 + n) % 1009; return s; }
    static double Cpu() => System.Environment.CpuUsage.TotalTime.TotalSeconds;
    static void Main() { for (var stop = Cpu() + 0.5; Cpu() < stop;) Churn(100000); }
}
"""


def holding(recording, word):
    return [stack for stack in recording.stacks if any(word in name for name in stack.names)]


def test_yjits_basic_blocks_have_whole_stacks(tmp_path):
    for ruby in (machine.program("ruby"), *machine.installed("*/bin/ruby")):
        if "--yjit-perf" in run_plainly(ruby, "--help").stdout:
            break
    else:
        pytest.skip("no Ruby here has --yjit-perf")
    recording = record(tmp_path, ruby, "--yjit", "--yjit-perf", "-e", RUBY, options=RATE)
    perf_map_of(recording.stacks[0].pid).unlink()
    assert_share(holding(recording, "churn"), lambda stack: stack.end == "root", 0.98)


def test_luajits_traces_are_not_said_to_be_deep(tmp_path):
    recording = record(tmp_path, machine.program("luajit"), "-e", LUA, options=RATE)
    assert_share(recording.through("[unknown]"), lambda s: s.end != "stack-copy-ended", 1)


def test_julia_has_true_stacks_whatever_its_dump_holds_for_code(tmp_path):
    julia = machine.program("julia")
    env = environment(julia, ENABLE_JITPROFILING="1", JITDUMPDIR=str(tmp_path))
    recording = record(tmp_path, julia, "-e", JULIA, options=RATE, env=env)

    def is_true(stack):
        inner = stack.names[max(n for n, name in enumerate(stack.names) if "start" in name) :]
        words = ("start", "repeat_it", "churn")
        return stack.end == "root" and all(w in n for w, n in zip(words, inner, strict=False))

    assert_share(holding(recording, "julia_churn"), is_true, 0.98)
    (dump,) = tmp_path.glob(".debug/jit/*/*.dump")
    listing, findings = truestack("dump", dump).stdout, truestack("check", dump).stdout
    assert ("blank-code" in findings) == (" 0  0000 " in listing)


@pytest.fixture(scope="module")
def dotnet_job(tmp_path_factory):
    # conda-forge keeps the program out of bin/.
    dotnet = next(iter(machine.installed("*/lib/dotnet/dotnet")), None) or machine.program("dotnet")
    home, folder = Path(dotnet).resolve().parent, tmp_path_factory.mktemp("dotnet")
    if not (compilers := sorted(home.glob("sdk/*/Roslyn/bincore/csc.dll"))):
        pytest.skip("the .NET SDK is not installed")
    env = environment(dotnet, DOTNET_SYSTEM_GLOBALIZATION_INVARIANT="1")
    library = max(home.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/System.Runtime.dll"))
    (folder / "job.cs").write_text(CSHARP)
    compiler = [dotnet, compilers[-1], "-optimize", f"-r:{library}", "job.cs", "-out:job.dll"]
    subprocess.run(compiler, cwd=folder, env=env, capture_output=True, check=True)
    framework = {"name": "Microsoft.NETCore.App", "version": library.parents[2].name}
    settings = json.dumps({"runtimeOptions": {"framework": framework}})
    (folder / "job.runtimeconfig.json").write_text(settings)
    return [dotnet, folder / "job.dll"], env


@pytest.mark.parametrize("has_own_folder", [False, True])
def test_dotnets_map_names_what_its_dump_lacks(tmp_path, dotnet_job, has_own_folder):
    command, env = dotnet_job
    # Without tiers, which code runs does not depend on timing.
    env = env | {"DOTNET_PerfMapEnabled": "1", "DOTNET_TieredCompilation": "0"}
    env |= {"DOTNET_PerfMapJitDumpPath": str(tmp_path)} if has_own_folder else {}
    recording = record(tmp_path, *command, options=RATE, env=env)
    for name in ("perf-{}.map", "perfinfo-{}.map", "jit-{}.dump"):
        Path("/tmp", name.format(recording.stacks[0].pid)).unlink(missing_ok=True)
    stacks = holding(recording, "Job::Churn")

    def is_true(stack):
        return stack.end == "root" and "Job::Main" in of_kind(stack, "jit")[0]

    assert_share(stacks, is_true, 0.98)


@pytest.fixture(scope="module")
def node_on_large_pages():
    for node in (machine.program("node"), *machine.installed("node*/bin/node")):
        if not run_plainly(node, "--use-largepages=on", "-e", "0").stderr:
            return [node, "--use-largepages=on"]
    pytest.skip("no Node here can move its text to large pages")


def test_nodes_builtins_keep_their_names_when_attached(tmp_path, node_on_large_pages):
    source = "console.log(); for (;;) JSON.parse('[1,2,3]'.replace('1', Math.random()));"
    with subprocess.Popen([*node_on_large_pages, "-e", source], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            stacks = attach(tmp_path, process.pid).through("JsonParse")
        finally:
            process.kill()
    assert_share(stacks, lambda s: "CEntry" in s.names[s.names.index("JsonParse") - 1], 0.95)


def test_nodes_text_keeps_its_names_on_large_pages(tmp_path, node_on_large_pages, sampler):
    source = "function parse() { JSON.parse('[1,2,3]'.replace('1', Math.random())); }"
    source += "while (process.cpuUsage().user < 6e5) for (let i = 0; i < 1e4; i++) parse();"
    recording = record(tmp_path, *node_on_large_pages, "-e", source, options=sampler)
    assert_share(recording.through("JsonParse"), is_sure, 0.95)
    assert_share(recording.stacks, lambda stack: "[unknown]" not in stack.names, 0.98)
