"""Whose code a script, a builtin or a native function of V8 is."""

import re

from truestack.agents import NODE_SCRIPTS
from truestack.model.frames import Frame, Function, Kind, Owner, as_machinery
from truestack.runtimes.ownership import part_of_runtime
from truestack.runtimes.v8.v8_reasons import RUNS_BYTECODE

INTERPRETER_ENTRY = "InterpreterEntryTrampoline"

_RUNTIME_SCRIPT = re.compile(
    r"node:|ext:|internal/|native |\[eval\]-wrapper|\[stdin\]-wrapper"
    r"|chrome(?:-untrusted)?://|extensions::"
)
_INSTALLED = re.compile(
    r"[/\\](?:node_modules|\.yarn|\.cache/deno)[/\\]|^(?:jsr:|npm:|https://(?:jsr\.io|deno\.land)/)"
    # Deno's cache, wherever DENO_DIR puts it: the registry, the package and its version.
    r"|/npm/[^/]+\.[^/]+/(?:@[^/]+/)?[^/]+/\d+\.\d+\.\d+[^/]*/"
)

# Builtins that are functions of the language, as opposed to the stubs that implement it.
_OF_THE_LANGUAGE = re.compile(
    r"\w+Prototype[A-Z]|\w+Constructor$|Array(?:Every|Filter|ForEach|From|Includes|IndexOf|Map|Of"
    r"|Reduce|ReduceRight|Some|Concat|Shift|Unshift|Push|Pop|IsArray)$|Promise(?:All|AllSettled|Any"
    r"|Race|Try)$|(?:Math|Json|Object|Reflect|Global|Date|Atomics|Console)[A-Z][a-z]"
    r"|Number(?:Is|Parse)|String(?:FromC\w+(?<!At)$|Raw)|RegExp(?:Replace|Split|MatchFast|SearchFast)"
)
_PLUMBING = re.compile(r"\w*(?:Continuation|Trampoline|Impl|Slow)$|FindNonDefault|Wasm|Construct")

_V8 = re.compile(r"(?:[\w:<>*&, ]+ )?(?:v8::|cppgc::|heap::base::|unibrow::)|PushAllRegisters")
_CPP_BUILTIN = re.compile(r"v8::internal::Builtin_(?!Impl_|HandleApi)(\w+)")
# What the flags in agents/native/v8_start.c switch on: src/logging/log.cc, log-file.cc and
# src/diagnostics/perf-jit.cc, the functions that gather facts for them, and the tracing of deopts.
_LOGS_FOR_US = re.compile(
    r"v8::internal::(?:(?:V8File|CodeEvent|ExistingCode|\w*Perf(?:Jit|Basic))Logger::(?!is_)"
    r"|LogFile::|Compiler::LogFunctionCompilation|Builtins::EmitCodeCreateEvents"
    r"|Isolate::CollectSourcePositionsForAllBytecodeArrays|Deoptimizer::Trace|CodeTracer::"
    r"|Runtime_PromiseHook"  # by which V8 calls agents/native/await_hook.c
    r"|wasm::(?:WasmCode::LogCode|NativeModule::LogWasmCodes))"
)
_COLLECTOR = re.compile(
    r"v8::internal::(?:\(anonymous namespace\)::)?(?:Scavenger|MarkCompactCollector::|MinorMark"
    r"|IncrementalMarking(?:Job::Task)?::(?:Advance|Step|Run|Start)|ConcurrentMarking::|Sweeper::"
    r"|ArrayBufferSweeper::(?:Sweep|DoSweep|RequestSweep)|Evacuator|PageEvacuationJob"
    r"|PointersUpdatingJob|ParallelClearingJob|MemoryAllocator::Unmapper|Heap::(?:Collect"
    r"|PerformGarbageCollection|Scavenge|MarkCompact|MinorMark|HandleGCRequest|CompleteSweeping"
    r"|StartIncrementalMarking$|FinalizeIncrementalMarking))"
)
# The call in which a thread pauses for one collection, and those in it that tell its kind.
PAUSES_TO_COLLECT = re.compile(r"v8::internal::Heap::CollectGarbage$")
COLLECTS_YOUNG = re.compile(r"v8::internal::(?:Heap::(?:Scavenge|MinorMark)|ScavengerCollector::)")
COLLECTS_ALL = re.compile(r"v8::internal::(?:Heap::MarkCompact|MarkCompactCollector::Collect)")
_COMPILER = re.compile(
    r"v8::internal::(?:compiler::|maglev::|baseline::|interpreter::(?:Bytecode|\w+Job)|parsing::"
    r"|(?:Pre)?Parser\b|Compiler::|OptimizingCompile|OptimizedCompilationJob|Deoptimizer::"
    r"|Runtime_(?:Compile|NotifyDeoptimized|\w+OptimizeJob|Optimize(?:Maglev|Turbofan))"
    r"|RegExpImpl::Compile|BackgroundCompileTask|wasm::.*(?:Liftoff|Compil))"
)


def script_owner(url: str | None) -> Owner:
    if not url:
        return Owner.OWN
    if url.startswith(NODE_SCRIPTS):
        return Owner.PROFILER
    if _RUNTIME_SCRIPT.match(url):
        return Owner.RUNTIME
    return Owner.DEPENDENCY if _INSTALLED.search(url) else Owner.OWN


def builtin(name: str) -> Function:
    public = _OF_THE_LANGUAGE.match(name) and not _PLUMBING.match(name)
    return Function(name, Kind.BUILTIN, Owner.RUNTIME, internal=not public)


def classify(frame: Frame) -> Frame | None:
    name = frame.function.name
    if name.startswith("Builtins_"):
        name = name.removeprefix("Builtins_")
        return Frame(builtin(name), unsure=RUNS_BYTECODE if name == INTERPRETER_ENTRY else None)
    if written_in_cpp := _CPP_BUILTIN.fullmatch(name):
        return Frame(builtin(written_in_cpp[1]), inlined=frame.inlined)
    if not _V8.match(name):
        return None
    if _LOGS_FOR_US.match(name):
        return as_machinery(frame, Owner.PROFILER)
    return as_machinery(frame, part_of_runtime(name, _COLLECTOR, _COMPILER))
