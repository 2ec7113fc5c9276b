"""What V8's names mean to the analysis."""

import re

from truestack.model.frames import Function, Kind, Owner
from truestack.model.traits import Lookup, RuntimeTraits, TierRank, TurnCause
from truestack.runtimes.v8.owners import INTERPRETER_ENTRY
from truestack.runtimes.v8.roles import background_job, role

# The builtins that src/compiler/js-call-reducer.cc replaces, and that slower tiers call.
_INLINED = re.compile(
    r"math\w+|number(is\w+|constructor)|objectis|dataview(get|set)\w+|function(call|apply|bind)"
    r"|array(at|every|filter|find|findindex|foreach|isarray|map|pop|push|reduce|reduceright|some)"
    r"|(array|typedarray)(entries|keys|values|length|bytelength)|(array|string|map|set)iteratornext"
    r"|string(charat|charcodeat|codepointat|fromcharcode|iterator)"
)


def is_inlined_builtin(name: str) -> bool:
    """Takes V8's name, as in ArrayPrototypePush, or the language's, as in Array.prototype.push."""
    return _INLINED.fullmatch(re.sub(r"prototype|\W", "", name.lower())) is not None


# These two find a script's lines and positions only if Isolate::NeedsSourcePositions(), which
# logging makes true: src/heap/factory.cc and src/snapshot/code-serializer.cc.
_TAKES_NEW_SCRIPT = re.compile(
    r"v8::internal::(?:Factory::ProcessNewScript|\(anonymous namespace\)::FinalizeDeserialization)"
)
_FINDS_POSITIONS = re.compile(
    r"v8::internal::(?:Script::(?:InitLineEnds|GetPositionInfo|Get(?:Line|Column)Number)"
    r"|SharedFunctionInfo::EnsureSourcePositionsAvailable|Compiler::CollectSourcePositions)"
)

# How Node's loop reaches a program. The native frames also cover the promise jobs that follow a
# callback, and the scripts serve a binary without symbols.
_NATIVE_CAUSES = {
    TurnCause.START_UP: r"node::(?:LoadEnvironment|StartExecution|CreateEnvironment)\b",
    TurnCause.TIMER: r"uv__run_timers|node::Environment::RunTimers",
    TurnCause.IMMEDIATE: r"node::Environment::CheckImmediate",
    TurnCause.REQUEST: r"node::(?:http_parser|\(anonymous namespace\))::Parser::OnStreamRead",
    TurnCause.MESSAGE: r"node::worker::MessagePort::OnMessage",
    TurnCause.CHILD: r"uv__wait_children|node::.*ProcessWrap::OnExit",
    TurnCause.EXIT: r"node::EmitProcess(?:Before)?Exit",
    TurnCause.IO: r"uv__(?:io_poll|run_closing_handles|run_pending|stream_io|work_done)",
}
_SCRIPT_CAUSES = {
    TurnCause.START_UP: r"node:internal/main/",
    TurnCause.IMPORT: r"node:internal/modules/esm/",
    TurnCause.TIMER: r"node:internal/timers (?:processTimers|listOnTimeout)$",
    TurnCause.IMMEDIATE: r"node:internal/timers processImmediate$",
    TurnCause.REQUEST: r"node:_http_server (?:parserOnIncoming|socketOnData)$"
    r"|node:internal/http2/core onSessionHeaders$",
    TurnCause.RESPONSE: r"node:_http_client (?:parserOnIncomingClient|socketOnData)$",
    TurnCause.CHILD: r"node:internal/child_process maybeClose$",
    TurnCause.IO: r"node:internal/stream_base_commons onStreamRead$",
}
_NATIVE_CAUSE, _SCRIPT_CAUSE = (
    re.compile("|".join(f"(?P<{cause.name}>{pattern})" for cause, pattern in table.items()))
    for table in (_NATIVE_CAUSES, _SCRIPT_CAUSES)
)


def turn_cause(function: Function) -> TurnCause | None:
    if function.kind is Kind.NATIVE:
        found = _NATIVE_CAUSE.match(function.name.removeprefix("non-virtual thunk to "))
    else:
        found = _SCRIPT_CAUSE.match(f"{function.file} {function.name}")
    return TurnCause[found.lastgroup] if found and found.lastgroup else None


# From src/ic/accessor-assembler.cc. Slower tiers reach the cache of all shapes through
# LoadIC_Noninlined, and older versions have no store of their own for a megamorphic place.
_LOOKUP = re.compile(
    r"(?P<BY_KEY>\w*Keyed\w+_Megamorphic\w*)"
    r"|(?P<BY_NAME>\w+IC(?:Trampoline)?_Megamorphic|LoadIC_Noninlined)"
    r"|(?P<GENERAL>StoreIC(?:Trampoline)?)"
)


def lookup(builtin: str) -> Lookup | None:
    found = _LOOKUP.fullmatch(builtin)
    return Lookup[found.lastgroup] if found and found.lastgroup else None


def is_sync_call(function: Function) -> bool:
    """All of zlib's, such as gzipSync, are closures of one function."""
    is_named_so = function.name.endswith("Sync") or function.name == "syncBufferWrapper"
    return is_named_so and function.kind is Kind.JS and function.owner is Owner.RUNTIME


V8_TRAITS = RuntimeTraits(
    tier_ranks={
        "sparkplug": TierRank.BASELINE,
        "liftoff": TierRank.BASELINE,
        "maglev": TierRank.OPTIMIZED,
    },
    placeholders=frozenset({INTERPRETER_ENTRY}),
    deopts_on_return=frozenset({"lazy"}),
    shape_deopts=frozenset({"wrong map"}),
    inlined_builtins=(is_inlined_builtin,),
    calls_for_profiler=((_TAKES_NEW_SCRIPT.match, _FINDS_POSITIONS.match),),
    turn_causes=(turn_cause,),
    lookups=(lookup,),
    sync_calls=(is_sync_call,),
    roles=(role,),
    background_jobs=(background_job,),
)
