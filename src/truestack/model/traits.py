"""What an analysis must know about runtimes, in terms that name none of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum

from truestack.model.frames import INTERPRETER, Function, Kind


class TierRank(IntEnum):
    """Orders tiers from slow to fast."""

    INTERPRETED = 0
    BASELINE = 1
    # The first rank whose code rests on assumptions, and so can be deoptimized.
    OPTIMIZED = 2
    FULLY_OPTIMIZED = 3


class Lookup(StrEnum):
    """A slow way to reach a property, for a place that has met too many shapes of object."""

    # As in `item.price`.
    BY_NAME = "name"
    # As in `table[key]`, where many keys are as bad as many shapes.
    BY_KEY = "key"
    # By name, in a routine that also serves other places. Only the shapes seen there can tell.
    GENERAL = "general"


class TurnCause(StrEnum):
    """What makes an event loop call the program."""

    START_UP = "start-up"
    IMPORT = "import"
    TIMER = "timer"
    IMMEDIATE = "immediate"
    REQUEST = "request"
    RESPONSE = "response"
    MESSAGE = "message"
    CHILD = "child-process"
    EXIT = "exit"
    # Any other event of a file, a socket or the thread pool.
    IO = "io"


class Role(IntEnum):
    """What a function does for the program, where its name alone would not tell a reader."""

    NONE = 0
    # The code of a module that is in no function.
    TOP_LEVEL = 1
    # Reads or compiles one module, whose own frames come only afterwards.
    PREPARES_MODULE = 2
    # The rest of a loader's work on a graph of modules, which is for no one of them.
    LINKS_MODULES = 3
    # Loads what has no top level, and is taken to be a part of its importer.
    LOADS_FOR_IMPORTER = 4
    # Makes a runtime ready to run the program, or takes it down.
    STARTS_RUNTIME = 5
    # Only passes a call from managed code on to native code.
    WRAPPER = 6
    RUNS_EVENT_LOOP = 7
    # A thread of the pool that does file and other blocking work for an event loop.
    RUNS_POOL = 8
    # Takes a lock. Managed code gets here directly only through its engine.
    LOCKS = 9
    # A place in a stripped runtime. It may be machinery, or do the work that a script asked for.
    NAMELESS = 10


@dataclass(frozen=True)
class RuntimeTraits:
    """What the names in a profile mean: those of tiers, of machinery and of kinds of deopt.

    These are facts about runtimes and not about a run. So they are never saved, and hold alike
    for a recording, an import and a merge. No two runtimes give one name different meanings.
    """

    # A tier that is not listed counts as fully optimized.
    tier_ranks: Mapping[str, TierRank] = field(default_factory=dict)
    # Kinds of function that native code interprets, and that have no faster tier to reach.
    only_interpreted: frozenset[Kind] = frozenset()
    # Machinery whose frame, when it is unsure, is in the place of a function that has no name.
    placeholders: frozenset[str] = frozenset()
    # Kinds of deopt that a frame meets on returning into code that is thrown away already.
    deopts_on_return: frozenset[str] = frozenset()
    # Reasons of deopts that come of an object with a shape that the code did not expect.
    shape_deopts: frozenset[str] = frozenset()
    # Tests of a builtin's name: optimized code does its work in a few instructions, with no call.
    inlined_builtins: tuple[Callable[[str], bool], ...] = ()
    # Tests of the names of a caller and its callee: that call is made only for a profiler.
    calls_for_profiler: tuple[tuple[Callable[[str], object], Callable[[str], object]], ...] = ()
    # Each says whether a function is one by which a loop calls the program, and for what.
    turn_causes: tuple[Callable[[Function], TurnCause | None], ...] = ()
    # Each says whether a builtin, by its name, is a slow lookup.
    lookups: tuple[Callable[[str], Lookup | None], ...] = ()
    # Tests of a function of the runtime's library: it does at once what another does in the
    # background.
    sync_calls: tuple[Callable[[Function], bool], ...] = ()
    # Each gives the roles of one runtime's functions.
    roles: tuple[Callable[[Function], Role], ...] = ()
    # Each says what a compiler's job on a thread of its own is making: a tier, or `Kind.WASM`.
    background_jobs: tuple[Callable[[Function], str | None], ...] = ()

    def __or__(self, other: "RuntimeTraits") -> "RuntimeTraits":
        return RuntimeTraits(
            tier_ranks={**self.tier_ranks, **other.tier_ranks},
            only_interpreted=self.only_interpreted | other.only_interpreted,
            placeholders=self.placeholders | other.placeholders,
            deopts_on_return=self.deopts_on_return | other.deopts_on_return,
            shape_deopts=self.shape_deopts | other.shape_deopts,
            inlined_builtins=self.inlined_builtins + other.inlined_builtins,
            calls_for_profiler=self.calls_for_profiler + other.calls_for_profiler,
            turn_causes=self.turn_causes + other.turn_causes,
            lookups=self.lookups + other.lookups,
            sync_calls=self.sync_calls + other.sync_calls,
            roles=self.roles + other.roles,
            background_jobs=self.background_jobs + other.background_jobs,
        )

    def tier_rank(self, tier: str) -> TierRank:
        return self.tier_ranks.get(tier, TierRank.FULLY_OPTIMIZED)

    def tier_order(self, tier: str) -> tuple[int, str]:
        """A key that sorts tiers slowest first."""
        return self.tier_rank(tier), tier

    def turn_cause(self, function: Function) -> TurnCause | None:
        return next(filter(None, (test(function) for test in self.turn_causes)), None)

    def lookup(self, function: Function) -> Lookup | None:
        tests = self.lookups if function.kind is Kind.BUILTIN else ()
        return next(filter(None, (test(function.name) for test in tests)), None)

    def is_sync_call(self, function: Function) -> bool:
        return any(test(function) for test in self.sync_calls)

    def role(self, function: Function) -> Role:
        return next(filter(None, (test(function) for test in self.roles)), Role.NONE)

    def background_job(self, function: Function) -> str | None:
        return next(filter(None, (test(function) for test in self.background_jobs)), None)

    def is_inlined_builtin(self, function: Function) -> bool:
        tests = self.inlined_builtins if function.kind is Kind.BUILTIN else ()
        return any(test(function.name) for test in tests)


# The names that any JIT may give its tiers.
_declared = RuntimeTraits(
    tier_ranks={INTERPRETER: TierRank.INTERPRETED, "baseline": TierRank.BASELINE}
)


def declare(traits: RuntimeTraits) -> None:
    """How `truestack.runtimes`, which the model cannot import, adds its own."""
    global _declared
    _declared |= traits


def declared() -> RuntimeTraits:
    return _declared
