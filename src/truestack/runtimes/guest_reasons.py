"""The reasons of Bun, .NET, Julia, Ruby, Erlang, PHP, LuaJIT and PyPy."""

from truestack.model.reasons import fixed

_BY_US = "`truestack record` and `truestack run` switch that on in the versions that they know."

MARKED_SINCE = fixed(
    "jitdump-marked-since",
    "JIT code is marked unsure from then on, and newer code has no names.",
)

BUN_NAMELESS = fixed(
    "bun-without-jitdump",
    f"JavaScript functions have no names, because Bun wrote no jitdump. {_BY_US} "
    "Otherwise start it with BUN_JSC_useJITDump=1.",
)
BUN_LIMITS = fixed(
    "bun-names-only-compiled",
    "Bun names neither interpreted nor inlined functions. BUN_JSC_useLLInt=0 and "
    "BUN_JSC_maximumInliningDepth=1 give each function a named frame, and change its speed.",
)
BUN_INTERPRETED = fixed("bun-interpreted", "Bun does not tell which function it interprets")
BUN_MAY_HIDE_INLINED = fixed("bun-hides-inlining", "Bun does not tell what it inlined here")
BUN_MAY_HIDE_INTERPRETED = fixed(
    "bun-hides-interpreted", "interpreted functions around it cannot be told from Bun's own code"
)

DOTNET_NAMELESS = fixed(
    "dotnet-without-jitdump",
    f".NET methods have no names, because it wrote no jitdump or perf map. {_BY_US} "
    "Otherwise start it with DOTNET_PerfMapEnabled=3.",
)
DOTNET_UNTRIED = fixed(
    "dotnet-untried", "Without its SDK, `dotnet` runs no .NET code of its own to try."
)
DOTNET_LIMITS = fixed(
    "dotnet-hides-inlining",
    ".NET does not tell what it inlined, so an inlined method's time is its caller's own.",
)
DOTNET_MAY_HIDE_INLINED = fixed(
    "dotnet-may-hide-inlined", ".NET does not tell what it inlined here"
)

JULIA_NAMELESS = fixed(
    "julia-without-jitdump",
    f"Julia functions have no names, because it wrote no jitdump. {_BY_US} "
    "Otherwise start it with ENABLE_JITPROFILING=1.",
)
JULIA_WITHOUT_INLINING = fixed(
    "julia-without-inlining",
    "Some Julia functions do not show what was inlined in them, and lack those lines. They do "
    "when `truestack record` starts Julia, and ENABLE_JITPROFILING is not set.",
)
JULIA_MAY_HIDE_INLINED = fixed(
    "julia-may-hide-inlined", "Julia's jitdump does not tell what it inlined here"
)

RUBY_NAMELESS = fixed(
    "ruby-without-perf-map",
    "Ruby's compiled methods have no names. From Ruby 3.3 on, add `--yjit-perf` to its command or "
    "to RUBYOPT. That also turns YJIT on, and leaves /tmp/perf-PID.map behind.",
)
RUBY_CALLERS = fixed(
    "ruby-callers-on-own-stack", "Ruby keeps a method's callers on a stack of its own"
)

ERLANG_NAMELESS = fixed(
    "erlang-without-jitdump",
    "Erlang functions have no names. From OTP 25 on, add `+JPperf true` to `erl` or to ERL_FLAGS. "
    "That makes each frame a word larger, and leaves two files in /tmp.",
)
ERLANG_STACKS = fixed(
    "erlang-own-stacks",
    "Each Erlang process has a stack of its own, which the runtime leaves to run its C code. The "
    "stacks of built-in functions, the collector and the scheduler therefore stop short.",
)

PHP_NAMELESS = fixed(
    "php-without-perf-map",
    "Code that PHP compiled has no names. For opcache's JIT, add `-d opcache.jit_debug=0x10`, "
    "which leaves /tmp/perf-PID.map behind. Compiled regular expressions never have names.",
)
PHP_CALLERS = fixed(
    "php-callers-on-own-stack",
    "PHP keeps a function's callers on a stack of its own, and a trace may span functions",
)

LUAJIT_NAMELESS = fixed(
    "luajit-nameless",
    "LuaJIT's traces have no names, and their stacks stop there. It has no switch for that: only a "
    "build with -DLUAJIT_USE_PERFTOOLS writes a perf map. `luajit -jp` is its own profiler.",
)
PYPY_NAMELESS = fixed(
    "pypy-nameless",
    "PyPy's compiled loops have no names, and their stacks stop there. It has no switch for that: "
    "it describes them in no jitdump or perf map, and keeps Python's frames in its heap.",
)
