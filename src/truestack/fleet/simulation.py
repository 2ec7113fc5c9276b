"""A made-up fleet whose true figures are known, for tests and benchmarks."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from truestack.fleet.destination import Origin, Window
from truestack.fleet.places import open_place
from truestack.fleet.writing.encoding import WindowEncoder
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.memory import READING, Gauge
from truestack.model.metrics import NO_LABELS, ROUTE
from truestack.model.profile import SAMPLE, Process, Profile, Run, Thread
from truestack.model.stack_tree import StackTree
from truestack.model.wall_time import STALL, STRETCH

_FUNCTIONS_IN_A_FILE = 25
_LINES_OF_A_FUNCTION = 6
_ROUTES = 4
_PID = 4100
_STALL_NS = 200_000_000


@dataclass(frozen=True)
class Simulation:
    """Hosts `host-0`... each run one process, of the functions `function_0`..., hottest first."""

    hosts: int = 4
    # Of each host.
    windows: int = 30
    every_s: float = 60
    start: datetime = datetime(2025, 3, 1, tzinfo=UTC)
    service: str = "shop"
    # From the numbers of a host and of one of its windows.
    version: Callable[[int, int], str] = lambda host, window: "1.0"
    # By version and function, the factor by which its own time grows.
    slowdown: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # The relative spread of hosts' speeds, and of windows' loads. Each function varies by a tenth
    # of it from host to host, and again from window to window.
    noise: float = 0.1
    rate_hz: float = 49
    # The share of the time for which a process runs.
    load: float = 0.6
    functions: int = 60
    stacks: int = 300
    depth: int = 12
    # The chance that a window has a stall, which is then in `rebuild`.
    stall_chance: float = 0
    seed: int = 0

    def write(self, location: str | os.PathLike[str]) -> Counter[tuple[str, str, str]]:
        """Gives the nanoseconds of the samples, by host, version and innermost function."""
        place, encoder = open_place(location), WindowEncoder()
        stored: set[str] = set()
        truth: Counter[tuple[str, str, str]] = Counter()
        for window in self.each_window():
            encoded, profile = encoder.encode(window), window.profile
            for key in encoded.sources.keys() - stored:
                place.put(key, encoded.sources[key]())
                stored.add(key)
            place.put(encoded.key, encoded.data)
            leaves = profile.stack_frame[profile.samples["stack"]]
            times = np.bincount(leaves, profile.samples["value"])
            for leaf in np.flatnonzero(times).tolist():
                name = profile.frames[leaf].function.name
                truth[window.origin.host, window.origin.version, name] += int(times[leaf])
        return truth

    def each_window(self) -> Iterator[Window]:
        program = _Program(self)
        for host in range(self.hosts):
            random = np.random.default_rng([self.seed, host])
            speeds = self._varied(random)
            for number in range(self.windows):
                version = self.version(host, number)
                factors = speeds * self._varied(random)
                for name, factor in self.slowdown.get(version, {}).items():
                    factors[int(name.removeprefix("function_"))] *= factor
                origin = Origin(f"host-{host}", self.service, version, {"zone": "ab"[host % 2]})
                watcher = f"{self.seed} {self.service} {self.start.isoformat()} {host}".encode()
                yield Window(
                    self._profile(program, factors, number, random), origin, watcher.hex(), number
                )

    def _varied(self, random: np.random.Generator) -> NDArray[np.float64]:
        return np.exp(self.noise * (random.normal() + random.normal(size=self.functions) / 10))

    def _profile(
        self,
        program: "_Program",
        factors: NDArray[np.float64],
        number: int,
        random: np.random.Generator,
    ) -> Profile:
        length_ns, step_ns = round(self.every_s * 1e9), round(1e9 / self.rate_hz)
        expected = program.shares * factors[program.leaf_functions]
        drawn = random.poisson(expected * self.load * self.every_s * self.rate_hz)
        stacks = random.permutation(np.repeat(np.arange(len(drawn)), drawn))
        samples = np.zeros(len(stacks), SAMPLE)
        samples["time_ns"] = np.sort(random.integers(length_ns, size=len(stacks)))
        samples["stack"], samples["labels"] = program.leaves[stacks], 1 + stacks % _ROUTES
        samples["value"], samples["count"] = step_ns, 1
        stalls = np.zeros(int(random.random() < self.stall_chance), STALL)
        if len(stalls):
            span_ns = min(round(_STALL_NS * (1 + random.exponential())), length_ns)
            start_ns = random.integers(length_ns - span_ns + 1)
            stalls["time_ns"], stalls["span_ns"] = start_ns, span_ns
            during = (samples["time_ns"] >= start_ns) & (samples["time_ns"] < start_ns + span_ns)
            samples["stack"][during] = program.stalling
        cpu_ns, stretches, memory = (
            len(samples) * step_ns,
            np.zeros(1, STRETCH),
            np.zeros(1, READING),
        )
        stretches["span_ns"], stretches["running_ns"] = length_ns, min(cpu_ns, length_ns)
        stretches["idle_ns"] = length_ns - stretches["running_ns"]
        memory["gauge"], memory["bytes"] = Gauge.RESIDENT, random.integers(90 << 20, 110 << 20)
        started = self.start.timestamp() + number * self.every_s
        command = ["node", "server.js"]
        return Profile(
            run=Run("perf", command, self.rate_hz, started, length_ns, cpu_ns, loops_watched=True),
            processes=[Process(_PID, "node")],
            threads=[Thread(0, _PID, "node")],
            frames=program.frames,
            stack_parent=program.parents,
            stack_frame=program.frame_of_node,
            samples=samples,
            deopts=[],
            compilations=[],
            sources=program.sources,
            label_sets=[NO_LABELS, *(((ROUTE, f"GET /{n}"),) for n in range(_ROUTES))],
            stretches=stretches,
            stalls=stalls,
            memory=memory,
        )


class _Program:
    """Stacks branch off one another. The function of rank `n` takes a share of about `1 / n`."""

    def __init__(self, simulation: Simulation) -> None:
        random, count = np.random.default_rng(simulation.seed), simulation.functions
        names = [*(f"function_{n}" for n in range(count)), "main", "rebuild"]
        self.frames: list[Frame] = []
        self.sources: dict[str, str] = {}
        for number, name in enumerate(names):
            file, place = divmod(number, _FUNCTIONS_IN_A_FILE)
            path, line = f"/srv/app/module_{file}.js", 1 + place * (_LINES_OF_A_FUNCTION + 2)
            function = Function(name, Kind.JS, Owner.OWN, path, line, 1)
            steps = range(1, _LINES_OF_A_FUNCTION + 1)
            self.frames += [Frame(function, line + step, 3, "turbofan") for step in steps]
            body = "".join(f"  step({step});\n" for step in steps)
            self.sources[path] = f"{self.sources.get(path, '')}function {name}() {{\n{body}}}\n"
        main, rebuild = count * _LINES_OF_A_FUNCTION, (count + 1) * _LINES_OF_A_FUNCTION
        self.leaf_functions = np.arange(max(simulation.stacks, count)) % count
        tree, leaves = StackTree(), []
        paths = [[main, *random.integers(main, size=simulation.depth).tolist()]]
        for rank in self.leaf_functions.tolist():
            trunk = paths[random.integers(len(paths))]
            fork = max(len(trunk) - random.geometric(0.3), 1)
            paths.append(trunk[:fork] + random.integers(main, size=len(trunk) - fork).tolist())
            leaf = rank * _LINES_OF_A_FUNCTION + int(random.integers(_LINES_OF_A_FUNCTION))
            leaves.append(tree.add([*paths[-1], leaf]))
        self.stalling = tree.add([main, rebuild])
        self.leaves, self.parents, self.frame_of_node = np.array(leaves), tree.parents, tree.frames
        weights = 1 / (1 + self.leaf_functions) / (1 + np.arange(len(leaves)) // count)
        self.shares = weights / weights.sum()
