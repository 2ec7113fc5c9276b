"""What a function is to the call that it is given to: a route's handler, a test, a listener."""

import re
from typing import NamedTuple

_METHODS = frozenset({"get", "post", "put", "patch", "delete", "head", "options", "all"})
_ROUTER = re.compile(r"(?:app|router?|routes|server|fastify)\Z", re.IGNORECASE)
_TAKES_REQUEST = re.compile(r"\(?\s*_?(?:req|request|ctx|c)\b|\(\s*\w+[^,]*,\s*(?:reply|next)\b")
_TESTS = {"it": "test", "test": "test", "specify": "test", "bench": "benchmark"} | dict.fromkeys(
    ["describe", "suite", "context"], "suite"
)
_TEST_OPTIONS = frozenset(
    {"only", "skip", "each", "for", "concurrent", "sequential", "serial", "failing", "fails"}
    | {"todo", "skipIf", "runIf"}
)
_HOOKS = frozenset({"before", "after", "beforeEach", "afterEach", "beforeAll", "afterAll"})
_LISTENS = frozenset(
    {"on", "once", "addListener", "addEventListener", "prependListener", "prependOnceListener"}
)
# These say little without what stands before them.
_GLOBALS, _TAPS = ("Array", "Object", "JSON", "Promise"), ("tap", "tapAsync", "tapPromise")
# Compilers turn the body of an async function into an argument of these.
_ASYNC_HELPER = re.compile(r"_+(?:awaiter|async|generator|asyncGenerator|asyncToGenerator)\d*\Z")
# To any other function, a string may be data or a password, and titles outlive --no-source.
_TAKE_A_NAME = frozenset({"addHook", "hook", "subscribe", "task", "command", "handle", *_TAPS})


class Call(NamedTuple):
    # As in a.b(...).c, outermost first. A name that means nothing is empty.
    names: list[str]
    is_new: bool
    # The first argument, if it is a string.
    subject: str | None
    # That of `route(...)` among the names.
    route: str | None
    # Of the function: whether no argument follows it, and the text of its parameters.
    is_last: bool
    parameters: str


class Role(NamedTuple):
    words: str
    # It says which function this is, without that of the function around it.
    stands_alone: bool = False


BODY, IIFE, SOME_CALLBACK = Role("body"), Role("IIFE"), Role("callback")


def role_in(call: Call) -> Role:
    name, receiver = call.names[-1], call.names[-2] if len(call.names) > 1 else ""
    if role := route_role(call) or _test_role(call):
        return role
    if call.is_new and name == "Promise":
        return Role("Promise executor")
    if name in _LISTENS and call.subject:
        return Role(f'"{call.subject}" listener')
    if name in _HOOKS and len(call.names) == 1:
        return Role(f"{name} hook")
    if _ASYNC_HELPER.match(name):
        return BODY
    if name in ("call", "apply", "bind") and len(call.names) > 1:
        name = receiver
    elif name and receiver and (receiver in _GLOBALS or name in _TAPS):
        name = f"{receiver}.{name}"
    is_tagged = call.subject and call.names[-1] in _TAKE_A_NAME
    words = [name, f'"{call.subject}"' if is_tagged else "", "callback"]
    return Role(" ".join(filter(None, words)))


def route_role(call: Call) -> Role | None:
    *receivers, name = call.names
    takes_request = _TAKES_REQUEST.match(call.parameters) is not None
    if name in ("createServer", "createSecureServer", "serve") and takes_request:
        return Role("request handler", stands_alone=True)
    # A client's get("/users", callback) looks much the same.
    if not (receivers and (takes_request or call.route or _ROUTER.search(receivers[-1]))):
        return None
    path = call.subject if call.subject and call.subject[0] in "/*" else call.route
    if name == "use":
        return Role(f"{path} middleware", stands_alone=True) if path else Role("middleware")
    if name in _METHODS and path:
        job = "handler" if call.is_last else "middleware"
        return Role(f"{name.upper()} {path} {job}", stands_alone=True)
    return None


def _test_role(call: Call) -> Role | None:
    names = [name for name in call.names if name not in _TEST_OPTIONS]
    if call.subject and names and names[-1] in _TESTS and len(names) <= 2:
        return Role(f'{_TESTS[names[-1]]} "{call.subject}"', stands_alone=True)
    return None
