"""Files that Node, its profiling clients and Go write here, against each format's own reader."""

import json
import os
import subprocess
from collections import Counter

import pytest

from tests.support import machine, viewers
from truestack.model.metrics import Metric
from truestack.model.profile import End
from truestack.pipeline.importing.load import load

# The clients are used through their parts, since `start` would send to a server.
SCRIPT = """const fs = require('fs'), [client, mode] = process.argv.slice(2), kept = [];
function leaf() { let sum = 0; for (let i = 0; i < 1e5; i++) sum += Math.sqrt(i); return sum; }
function deep(depth) { return depth ? deep(depth - 1) + 1 : leaf(); }
function burn(work) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 150e3) work();
}
function shallow() { burn(leaf); }
function cut() { burn(() => deep(400)); }
function keep() { for (let i = 0; i < 50; i++) kept.push(new Array(20000).fill(1.5)); }
if (mode === 'trace') {
  const session = new (require('inspector').Session)();
  session.connect(), session.post('Profiler.enable'), shallow(), cut();
} else {
  const part = name => require(`${client}/dist/cjs/${name}.js`);
  const datadog = require(require.resolve('@datadog/pprof', { paths: [client] }));
  const save = (name, profile) => fs.writeFileSync(name, datadog.encodeSync(profile));
  const wall = new (part('profilers/wall-profiler').WallProfiler)();
  datadog.heap.start(65536, 64);
  wall.start({ samplingDurationMs: 60000, samplingIntervalMicros: 1000, collectCpuTime: true });
  wall.wrapWithLabels({ job: 'shallow' }, shallow), cut(), keep();
  const { profile } = wall.stop();
  save('datadog', profile), save('heap', datadog.heap.profile());
  save('pyroscope', part('utils/process-profile').processProfile(profile));
}
"""
GO = """package main

import ("context"; "os"; "runtime"; "runtime/pprof"; "syscall")

var sink int
var kept [][]byte

//go:noinline
func deep(depth int, work func()) { if depth > 0 { deep(depth-1, work) } else { work() }; sink++ }

func used() int64 { var u syscall.Rusage; syscall.Getrusage(0, &u); return u.Utime.Nano() }

func work() {
	for end := used() + 3e8; used() < end; { for i := 0; i < 1e6; i++ { sink += i } }
	kept = append(kept, make([]byte, 32<<20))
}

func main() {
	cpu, _ := os.Create("cpu")
	pprof.StartCPUProfile(cpu)
	pprof.Do(context.Background(), pprof.Labels("job", "shallow"), func(context.Context) { work() })
	deep(300, work)
	pprof.StopCPUProfile()
	runtime.GC()
	runtime.GC()
	heap, _ := os.Create("heap")
	pprof.WriteHeapProfile(heap)
}
"""


def run(folder, *command, **options):
    subprocess.run(command, cwd=folder, check=True, timeout=300, **options)


def stacks(profile):
    """Each sample's names, root first, with its row."""
    return [
        ([x.function.name for x in profile.stack(row["stack"])], row) for row in profile.samples
    ]


def assert_agrees_with_pprof(profile, path, sample_type, unit, names):
    theirs = viewers.pprof_totals(
        path, f"-sample_index={sample_type}", "-symbolize=none", unit=unit
    )
    for name in names:
        own = sum(int(row["value"]) for stack, row in stacks(profile) if stack[-1] == name)
        total = sum(int(row["value"]) for stack, row in stacks(profile) if name in stack)
        assert total
        assert (own, total) == theirs[name]


def assert_deep_stacks_are_cut(profile, deep, root, least=128):
    """`root` is in every whole stack that has `deep`. A short one may be a failed walk."""
    ends = Counter()
    for names, row in stacks(profile):
        if names.count(deep) > least:
            assert row["end"] != End.ROOT or root in names, names
            ends[End(row["end"])] += 1
    assert ends[End.NOT_RECORDED]


@pytest.fixture(scope="module")
def node_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    (folder / "app.js").write_text(SCRIPT)
    run(folder, machine.node(), "app.js", machine.npm_package("@pyroscope/nodejs"))
    return folder


def test_datadog_and_pyroscope_for_node(node_files):
    profile = load([node_files / "datadog"])
    assert profile.run.events == ["cpu-clock", "wall-clock"]
    for event, sample_type in enumerate(("cpu", "wall")):
        one = profile.holding(profile.samples[profile.samples["event"] == event])
        assert_agrees_with_pprof(
            one, node_files / "datadog", sample_type, "ns", ["shallow", "deep"]
        )
    assert_deep_stacks_are_cut(profile, "deep", "cut")
    labelled = {profile.label_sets[row["labels"]] for x, row in stacks(profile) if "shallow" in x}
    assert (("job", "shallow"),) in labelled
    assert {(x.file, x.line) for x in profile.functions if x.name == "deep"} == {
        (str(node_files / "app.js"), 3)
    }
    renamed = load([node_files / "pyroscope"])
    assert [names for names, _ in stacks(renamed)] == [names for names, _ in stacks(profile)]


def test_their_heap(node_files):
    profile = load([node_files / "heap"])
    assert profile.metrics == [Metric.RETAINED]
    assert_agrees_with_pprof(profile, node_files / "heap", "1", "B", ["keep"])


def test_a_trace_of_node(tmp_path):
    (tmp_path / "app.js").write_text(SCRIPT)
    flags = "--trace-event-categories", "disabled-by-default-v8.cpu_profiler"
    run(tmp_path, machine.node(), *flags, "app.js", "", "trace")
    profile = load([trace := tmp_path / "node_trace.1.log"])
    chunks = [x["args"].get("data", {}) for x in json.loads(trace.read_text())["traceEvents"]]
    assert len(profile.samples) == sum(len(each.get("timeDeltas", ())) for each in chunks)
    assert [each.name for each in profile.threads] == ["JavaScriptMainThread"]
    assert any("shallow" in names and row["end"] == End.ROOT for names, row in stacks(profile))
    assert_deep_stacks_are_cut(profile, "deep", "cut")


@pytest.mark.exhaustive
def test_go(tmp_path):
    (tmp_path / "main.go").write_text(GO)
    offline = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    # Go's usual cache has its standard library, which takes long to compile.
    del offline["XDG_CACHE_HOME"]
    run(tmp_path, machine.program("go"), "build", "-o", "app", "main.go", env=offline)
    run(tmp_path, tmp_path / "app")
    names = ["main.work", "main.deep"]
    cpu, heap = load([tmp_path / "cpu"]), load([tmp_path / "heap"])
    assert_agrees_with_pprof(cpu, tmp_path / "cpu", "cpu", "ns", names)
    assert (("job", "shallow"),) in cpu.label_sets
    for metric, sample_type in (Metric.ALLOCATED, "alloc_space"), (Metric.RETAINED, "inuse_space"):
        assert_agrees_with_pprof(heap.showing(metric), tmp_path / "heap", sample_type, "B", names)
    for profile in cpu, heap:
        assert_deep_stacks_are_cut(profile, "main.deep", "main.main", least=55)
