"""How Node loads modules, starts and calls native code, and how V8 compiles in the background."""

import re

from truestack.model.frames import ANONYMOUS, Function, Kind
from truestack.model.retitling import top_level_title
from truestack.model.traits import Role
from truestack.runtimes.v8 import chromium

_SCRIPT_ROLES = {
    Role.PREPARES_MODULE: r"node:internal/modules/(?:"
    r"cjs/loader (?:Module\._extensions\.\.js|Module\._compile|wrapSafe)"
    r"|esm/loader #?(?:loadAndTranslate|load|translate|moduleProvider)"
    r"|esm/translators (?:module|commonjs)Strategy|esm/utils compileSourceTextModule)$"
    # Test runners load modules by these.
    r"|node:(?:internal/)?vm (?:Script|compileFunction|internalCompileFunction)$"
    r"|node:internal/vm/module SourceTextModule$",
    Role.LINKS_MODULES: r"node:internal/modules/esm/"
    r"(?:module_job |translators (?:builtin|json)Strategy$|loader #?resolve)",
    Role.STARTS_RUNTIME: r"node:internal/(?:process/pre_execution |bootstrap/(?:node|web/\S+) "
    r"\(anonymous\)$|per_context/\S+ \(anonymous\)$)",
}
_NATIVE_ROLES = {
    Role.STARTS_RUNTIME: r"_dl_start|node::(?:InitializeOncePerProcess|NewIsolate|CreateEnvironment"
    r"|FreeEnvironment|NodeMainInstance::(?:~?NodeMainInstance|CreateMainEnvironment)"
    r"|worker::WorkerThreadData::)",
    Role.RUNS_EVENT_LOOP: r"uv_run$",
    Role.LOCKS: r"(?:absl|v8::base)::[\w:]*Mutex::|_*pthread_(?:mutex_|rwlock_(?:rd|wr))lock"
    r"|__lll_lock_wait",
    Role.WRAPPER: r"(?:\(anonymous namespace\)::)?(?:v8impl::|node::|Napi::|Nan::|napi_|std::)",
}
_SCRIPT_ROLE, _NATIVE_ROLE = (
    re.compile("|".join(f"(?P<{role.name}>{pattern})" for role, pattern in table.items()))
    for table in (_SCRIPT_ROLES, _NATIVE_ROLES)
)
# The second is the wrapper in which Jest runs a module.
_NAMELESS = (ANONYMOUS, "Object.<anonymous>")
_HOLDS_LIBUV = re.compile(r"/(?:node|lib(?:node|uv)\.so[.\d]*)$")
_JOB = re.compile(
    r"v8::internal::(?:(?P<maglev>maglev::MaglevConcurrentDispatcher::JobTask::Run)"
    r"|(?P<turbofan>OptimizingCompile(?:Dispatcher|TaskExecutor)::CompileTask::Run)"
    r"|(?P<wasm>wasm::\(anonymous namespace\)::BackgroundCompileJob::Run))"
)


def role(function: Function) -> Role:
    if function.kind is Kind.NATIVE:
        if function.name == "worker" and _HOLDS_LIBUV.search(function.module or ""):
            return Role.RUNS_POOL
        if function.name.startswith("[unknown ") and _is_embedder(function.module or ""):
            return Role.NAMELESS
        found = _NATIVE_ROLE.match(function.name)
    elif function.kind is not Kind.JS:
        return Role.NONE
    elif function.file and function.file.startswith("node:"):
        found = _SCRIPT_ROLE.match(f"{function.file} {function.name}")
    else:
        return Role.TOP_LEVEL if _is_top_level(function) else Role.NONE
    return Role[found.lastgroup] if found and found.lastgroup else Role.NONE


def _is_embedder(path: str) -> bool:
    return path.endswith("/deno") or chromium.is_named_so(path)


def _is_top_level(function: Function) -> bool:
    """Any other function starts at its parameters, and one made by `eval` is in no module."""
    if function.name not in _NAMELESS or function.file is None or "/" not in function.file:
        return False
    # A source map may move its start, and then only its title tells.
    is_first = (function.line, function.column) == (1, 1)
    return is_first or (bool(function.title) and function.title == top_level_title(function.file))


def background_job(function: Function) -> str | None:
    found = _JOB.match(function.name)
    return found.lastgroup if found else None
