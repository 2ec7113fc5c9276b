"""What V8's names mean to the analysis."""

import re

from truestack.model.traits import RuntimeTraits, TierRank
from truestack.runtimes.v8.owners import INTERPRETER_ENTRY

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

V8_TRAITS = RuntimeTraits(
    tier_ranks={
        "sparkplug": TierRank.BASELINE,
        "liftoff": TierRank.BASELINE,
        "maglev": TierRank.OPTIMIZED,
    },
    placeholders=frozenset({INTERPRETER_ENTRY}),
    deopts_on_return=frozenset({"lazy"}),
    inlined_builtins=(is_inlined_builtin,),
    calls_for_profiler=((_TAKES_NEW_SCRIPT.match, _FINDS_POSITIONS.match),),
)
