"""Frames of Node's loaders and compilers, and of packages, for `Sketch`."""

from tests.support.profiles import internal, js
from truestack.model.frames import ANONYMOUS, Frame, Function, Kind, Owner


def node(script, name):
    return js(name, file=f"node:internal/modules/{script}", start=9, owner=Owner.RUNTIME)


def dependency(name, package, **state):
    file = f"/app/node_modules/{package}/lib.js"
    return js(name, file=file, start=5, owner=Owner.DEPENDENCY, **state)


def top_level(file):
    return js(ANONYMOUS, file=file, owner=Owner.DEPENDENCY if "node_modules" in file else Owner.OWN)


def wasm(number, **state):
    return Frame(Function(f"wasm-function[{number}]", Kind.WASM, Owner.OWN), **state)


def job(kind):
    """What one of V8's worker threads runs to compile for a tier, or for WebAssembly."""
    name = {
        "maglev": "maglev::MaglevConcurrentDispatcher::JobTask::Run",
        "turbofan": "OptimizingCompileDispatcher::CompileTask::Run",
        "wasm": "wasm::(anonymous namespace)::BackgroundCompileJob::Run",
    }[kind]
    return internal(f"v8::internal::{name}", Owner.COMPILER)


REQUIRE = (node("cjs/loader", "Module._load"), node("cjs/loader", "Module._extensions..js"))
ENTRY = (node("run_main", "executeUserEntryPoint"), *REQUIRE)
COMPILE = internal("v8::internal::Parser::ParseProgram", Owner.COMPILER)
