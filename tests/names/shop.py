"""A profile in which much is called alike. Each function ends one stack, of its own weight."""

from tests.support.profiles import Sketch, native
from truestack.model.frames import ANONYMOUS, Frame, Function, Kind, Owner


def frame(name, file, start, column, runs, title=None):
    owner = Owner.DEPENDENCY if "node_modules" in file else Owner.OWN
    function = Function(name, Kind.JS, owner, file, start, column, title=title)
    return Frame(function, runs, column + 2)


SERVER, MODULES = "/app/src/server.ts", "/app/node_modules"
FRAMES = {
    "route": frame(ANONYMOUS, SERVER, 32, 24, 40, "GET /tenant/:id handler"),
    "dedupe": frame("dedupe", SERVER, 10, 16, 16),
    "filter": frame(ANONYMOUS, SERVER, 12, 20, 14, "filter callback in dedupe"),
    "test": frame(ANONYMOUS, "/app/test/it's.js", 3, 9, 4, 'test "doesn\'t $fail"'),
    "index": frame(ANONYMOUS, "/app/index.js", 1, 1, 9, "top level of app/index.js"),
    "deeper": frame(ANONYMOUS, "/app/lib/index.js", 1, 1, 5, "top level of app/lib/index.js"),
    "parse": frame("parse", "/app/lib/parser.js", 4, 15, 5),
    "parseInt": frame("parseInt", "/app/lib/parser.js", 8, 18, 9),
    "rebuilt": frame("load", "/app/lib/load.js#0123abcd", 2, 14, 3),
    "first": frame(ANONYMOUS, "/app/a.min.js", 1, 300, 1),
    "second": frame(ANONYMOUS, "/app/a.min.js", 1, 900, 1),
    "yaml": frame(ANONYMOUS, f"{MODULES}/yaml/dist/index.js", 1, 1, 20),
    "theirs": frame("parse", f"{MODULES}/yaml/dist/util.js", 7, 15, 8),
    "other": frame("pad", f"{MODULES}/pad/util.js", 7, 13, 8),
    "push": native("ns::Queue::push(int)"),
    "hostile": native("-\x1b[2J\n"),
}
KEYS = {each.function: key for key, each in FRAMES.items()}


def shop():
    made = Sketch()
    for count, each in enumerate(FRAMES.values(), 1):
        made.run_for(count, each)
    return made


# The words, and what they name.
QUERIES = {
    "parse": "parse theirs",
    " parse ": "parse theirs",
    "pars": "parse parseInt theirs",
    "PARSEI": "parseInt",
    "parse*t": "parseInt",
    "GET /tenant/:id handler": "route",
    "/tenant/:id": "route",
    "dedupe": "dedupe",
    "callback": "filter",
    "server.ts": "route dedupe filter",
    "server.ts:32": "route",
    "./src/server.ts:32:24": "route",
    f"file://{SERVER}:40": "route",
    "server.ts:36": "route",
    "server.ts:13": "filter",
    "server.ts:15": "dedupe",
    "server.ts:25": "",
    "erver.ts:32": "",
    "server.ts:dedupe": "dedupe",
    "util.js:parse": "theirs",
    "parse  lib/parser.js:4": "parse",
    "(anonymous) a.min.js:1:900": "second",
    "a.min.js:1": "first second",
    "a.min.js:1:302": "first",
    "load.js:2": "rebuilt",
    "index.js:1": "index",
    "index.js:5": "deeper",
    "index.js:3": "",
    "index.js:20": "",
    "dist/index.js:1": "yaml",
    "yaml/…/index.js:1": "yaml",
    "…/index.js:20": "yaml",
    "util.js:7": "theirs other",
    "/^PARSE$/i": "parse theirs",
    "/^PARSE$/": "",
    "/dedupe|pad/": "dedupe filter other",
    "/lib/": "deeper parse parseInt rebuilt push hostile",
    "/callback/": "",
    "push": "push",
}
