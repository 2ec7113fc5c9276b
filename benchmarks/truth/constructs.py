"""The pieces of JavaScript that generated programs are made of.

Every function takes a small integer `x`, accumulates into `s` and gives back a small integer.
In a template, NAME stands for the function that is defined or called.
"""

from typing import NamedTuple

RECURSION_DEPTH = 4

# Each file has its own copy, so that using these needs no property load.
DATA = """\
const ITEMS = [5, 3, 8];
const TEXT = 'the quick brown fox jumps over the lazy dog, 1234 times';
const WORDS = TEXT.split(' ');
const TABLE = new Map(WORDS.map((word, index) => [word, index]));
const SHAPES = WORDS.map((word, index) => ({ [word]: 0, size: index }));
const DIGITS = /(\\d+) (\\w+)$/;
"""

# What a function does itself. Each kind leans on other parts of the runtime.
WORK = {
    "xor": "for (let i = 0; i < 60; i++) s = (s ^ (i + x)) + 7 & 1023;",
    "shift": "for (let i = 0; i < 60; i++) s = (s << 3) + i & 1023;",
    "modulus": "for (let i = 1; i < 30; i++) s = (s + x + 97) % (i + 500);",
    "float": "for (let i = 0; i < 12; i++) s = s + Math.sin(s + i) * 9 & 1023;",
    "map": "for (let i = 0; i < 8; i++) s = s + TABLE.get(WORDS[i]) & 1023;",
    "megamorphic": "for (let i = 0; i < 11; i++) s = s + SHAPES[i].size & 1023;",
    "search": "for (let i = 0; i < 6; i++) s = s + TEXT.indexOf(WORDS[i + (x & 3)]) & 1023;",
    "concatenate": "for (let i = 0; i < 6; i++) s = s + (WORDS[i] + s).length & 1023;",
    "allocate": "for (let i = 0; i < 4; i++) s = s + Array(20 + (s & 31)).fill(i).length & 1023;",
    "regexp": "s = s + DIGITS.exec(TEXT).index & 1023;",
    "json": "s = s + JSON.stringify(SHAPES[x & 7]).length & 1023;",
}


class Form(NamedTuple):
    """A way to define a function: the lines before and after its body."""

    head: tuple[str, ...]
    tail: tuple[str, ...]


_OPEN = ("function NAME(x) {", "  let s = x;")
_CLOSE = ("  return s;", "}")

FORMS = {
    "plain": Form(_OPEN, _CLOSE),
    "arrow": Form(("const NAME = (x) => {", "  let s = x;"), ("  return s;", "};")),
    "bound": Form(_OPEN, (*_CLOSE, "NAME.bound = NAME.bind(null);")),
    "method": Form(("const NAME = { NAME(x) {", "  let s = x;"), ("  return s;", "} };")),
    "getter": Form(
        ("const NAME = { input: 0, get NAME() {", "  const x = this.input;", "  let s = x;"),
        ("  return s;", "} };"),
    ),
    "class": Form(("class NAME { constructor(x) {", "  let s = x;"), ("  this.value = s;", "} }")),
    "generator": Form(("function* NAME(x) {", "  let s = x;", "  yield s;"), ("  yield s;", "}")),
    "thrower": Form(_OPEN, ("  if ((s & 31) === 0) throw s;", *_CLOSE)),
    "comparator": Form(
        ("function NAME(x, y) {", "  let s = x;"), ("  return x - y + (s >> 12);", "}")
    ),
    "reviver": Form(("function NAME(key, value) {", "  const x = +value;", "  let s = x;"), _CLOSE),
    # The body runs only at the bottom, so a level too many or too few shows.
    "recursive": Form(
        (
            "function NAME(x, depth) {",
            "  if (depth > 1) return NAME(x, depth - 1) + 1 & 1023;",
            "  let s = x;",
        ),
        _CLOSE,
    ),
}

# The ways to call a function of each form, each on one line.
_PLAIN_CALLS = (
    "s = s + NAME(s) & 1023;",
    "s = s + NAME(s) & 1023;",
    "for (let i = 0; i < 3; i++) s = s + NAME(i + x) & 1023;",
    "if (x & 1) s = s + NAME(s) & 1023;",
    "s = s + NAME(s, 1, 2, 3) & 1023;",
    "s = s + NAME.call(null, s) & 1023;",
    "s = s + NAME.apply(null, [s, 1]) & 1023;",
    "s = s + Reflect.apply(NAME, null, [s]) & 1023;",
    "s = s + NAME(...ITEMS) & 1023;",
    "s = s + ITEMS.map(NAME)[1] & 1023;",
    "s = s + ITEMS.reduce(NAME, s) & 1023;",
    "ITEMS.forEach(NAME);",
)
CALLS = {
    "plain": _PLAIN_CALLS,
    "arrow": _PLAIN_CALLS,
    "bound": ("s = s + NAME.bound(s) & 1023;",),
    "method": ("s = s + NAME.NAME(s) & 1023;",),
    "getter": ("NAME.input = s; s = s + NAME.NAME & 1023;",),
    "class": (
        "s = s + new NAME(s).value & 1023;",
        "s = s + Reflect.construct(NAME, [s]).value & 1023;",
    ),
    "generator": (
        "for (const value of NAME(s)) s = s + value & 1023;",
        "s = s + [...NAME(s)][1] & 1023;",
    ),
    "thrower": ("try { s = s + NAME(s) & 1023; } catch (thrown) { s = thrown + 1 & 1023; }",),
    "comparator": ("s = s + [s, 3, x].sort(NAME)[0] & 1023;",),
    "reviver": ("s = s + JSON.parse('7', NAME) & 1023;",),
    "recursive": (f"s = s + NAME(s, {RECURSION_DEPTH}) & 1023;",),
}

# A builtin whose name starts like the pattern runs only for a function whose source holds one of
# the texts. Found straight under another function, it proves that its true caller was skipped.
# Names are compared in lower case without punctuation, so bytecode handlers match too.
WITNESSES = {
    "bitwisexor": ("^",),
    "shiftleft": ("<<",),
    "mod(ulus|smi|handler|wide|$)": ("%",),
    "mathsin": ("Math.sin",),
    "findorderedhashmap|mapprototypeget": ("TABLE.get",),
    "string(prototype)?indexof": (".indexOf",),
    "stringadd|numbertostring": ("WORDS[i] + s",),
    "arrayprototypefill": (".fill",),
    "regexp": ("DIGITS",),
    "jsonstringify": ("JSON.stringify",),
    "jsonparse": ("JSON.parse",),
    "loadic|getnamedproperty": (".", " of "),
    "keyedloadic|getkeyedproperty": ("[",),
    "array(prototype)?map": (".map(",),
    "array(prototype)?reduce": (".reduce(",),
    "array(prototype)?foreach": (".forEach(",),
    "arrayprototypesort|arraytimsort": (".sort(",),
    "functionprototypecall": (".call(",),
    "functionprototypeapply": (".apply(",),
    "reflectapply": ("Reflect.apply",),
    "reflectconstruct": ("Reflect.construct",),
    "generatorprototypenext": (" of ", "[..."),
}
