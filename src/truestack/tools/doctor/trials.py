"""The tiny program that `doctor` records in each runtime. NAME stands for its function's name."""

from typing import NamedTuple

from truestack.model.reasons import Reason
from truestack.runtimes import guest_reasons

_JS = """function NAME() { for (const end = Date.now() + 300; Date.now() < end; ); }
NAME();
"""
_PYTHON = """import time
def NAME():
    end = time.process_time() + 0.3
    while time.process_time() < end: sum(range(999))
NAME()
"""
_JAVA = """class Trial {
    static long NAME(long x) { for (int i = 0; i < 99999; i++) x = x * x + i; return x; }
    public static void main(String[] arguments) {
        long x = 1, end = System.nanoTime() + 500_000_000;
        while (System.nanoTime() < end) x = NAME(x);
        System.out.println(x);
    }
}
"""
_WASM = """(module (func $NAME (export "_start") (local $i i32)
  (loop $again
    (br_if $again (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1)))
                          (i32.const 500000000))))))
"""
_JULIA = """@noinline NAME(x) = (for i in 1:99999; x = x * x + i; end; x)
let x = 1, stop = ccall(:clock, Clong, ()) + 400_000
    while ccall(:clock, Clong, ()) < stop; x = NAME(x); end
end
"""
_RUBY = """def NAME(x) = (999.times { x = x * 3 % 1009 }; x)
NAME(1) while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.3
"""
_ERLANG = """#!/usr/bin/env escript
-mode(compile).
NAME(0) -> 0;
NAME(Count) -> NAME(Count - 1).
main(_) -> NAME(100000000).
"""
_PHP = """<?php
function NAME($x) { for ($i = 0; $i < 99999; $i++) $x = $x * 3 % 1009; }
for ($end = microtime(true) + 0.3; microtime(true) < $end;) NAME(1);
"""
_LUA = """function NAME(x) for i = 1, 99999 do x = x * 3 % 1009 end return x end
while os.clock() < 0.3 do NAME(1) end
"""


class Trial(NamedTuple):
    program: str
    # None where a program would need a compiler, and one of the runtime's own runs instead.
    file: str | None
    source: str
    options: tuple[str, ...] = ()
    # FOLDER stands for one that is removed afterwards.
    variables: tuple[tuple[str, str], ...] = ()
    # What to say if no function has a name, and the recording does not tell why.
    why_nameless: Reason | None = None
    # A part of the name that shows success.
    function: str = "spin_for_doctor"


_QUIET_DOTNET = (
    ("DOTNET_CLI_HOME", "FOLDER"),
    ("DOTNET_CLI_TELEMETRY_OPTOUT", "1"),
    ("DOTNET_NOLOGO", "1"),
    ("DOTNET_GENERATE_ASPNET_CERTIFICATE", "0"),
    ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1"),
)
_PHP_JIT = ("-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.file_update_protection=0")

TRIALS = (
    Trial("node", "trial.js", _JS),
    Trial("deno", "trial.js", _JS, ("run",)),
    Trial("python3", "trial.py", _PYTHON),
    Trial("java", "Trial.java", _JAVA),
    Trial("wasmtime", "trial.wat", _WASM, ("run",)),
    Trial("bun", "trial.js", _JS, variables=(("DO_NOT_TRACK", "1"),)),
    Trial("dotnet", None, "", ("--info",), _QUIET_DOTNET, guest_reasons.DOTNET_UNTRIED, "::Main"),
    Trial("julia", "trial.jl", _JULIA, ("--startup-file=no",)),
    Trial("ruby", "trial.rb", _RUBY, (), (("RUBY_YJIT_ENABLE", "1"),), guest_reasons.RUBY_NAMELESS),
    Trial("escript", "trial.erl", _ERLANG, why_nameless=guest_reasons.ERLANG_NAMELESS),
    Trial("php", "trial.php", _PHP, _PHP_JIT, why_nameless=guest_reasons.PHP_NAMELESS),
    Trial("luajit", "trial.lua", _LUA),
    Trial("pypy3", "trial.py", _PYTHON, why_nameless=guest_reasons.PYPY_NAMELESS),
)
