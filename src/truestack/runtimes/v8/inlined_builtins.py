"""The builtins that V8's optimizers replace by a few instructions, and that slower tiers call."""

import re

_INLINED = re.compile(
    r"math\w+|number(is\w+|constructor)|objectis|dataview(get|set)\w+|function(call|apply|bind)"
    r"|array(at|every|filter|find|findindex|foreach|isarray|map|pop|push|reduce|reduceright|some)"
    r"|(array|typedarray)(entries|keys|values|length|bytelength)|(array|string|map|set)iteratornext"
    r"|string(charat|charcodeat|codepointat|fromcharcode|iterator)"
)


def is_inlined_builtin(name: str) -> bool:
    """Takes V8's name, as in ArrayPrototypePush, or the language's, as in Array.prototype.push."""
    return _INLINED.fullmatch(re.sub(r"prototype|\W", "", name.lower())) is not None
