"""Titles from text. In each case, ▶ is where V8 or a source map says that the function starts."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from tests.support import machine
from truestack.symbols.titles.javascript import titles_at

MINIFIED = "var a=1,b=2,c=a+b,d=c*c,e=d-1,g=[a,b,c,d,e],h=g.length,i=h>>1,j=g[i];"


def title(marked, has_types=False):
    start = marked.index("▶")
    return titles_at(marked.replace("▶", ""), [start], has_types=has_types).get(start)


JAVASCRIPT = {
    "function dedupe(a) { return a.filter(▶(x, i) => a.indexOf(x) === i); }": (
        "filter callback in dedupe"
    ),
    "function f(a) { a.forEach(x => { x.map(function ▶(y) {}) }) }": "map callback in f",
    "const total = rows => rows.reduce(▶(a, b) => a + b, 0)": "reduce callback in total",
    "const one = x => x\nrows.sort(▶(a, b) => a - b)": "sort callback",
    "class A { constructor() { if (a) { b?.map?.(▶x => x) } } }": "map callback in A",
    "class A extends mix(B) { static #a = b.map(▶x => x) }": "map callback",
    "o = { async *'a b'(x) { Array.from(x, ▶y => y) } }": "Array.from callback in a b",
    "exports.run = function () { setTimeout(▶() => {}, 5) }": "setTimeout callback in exports.run",
    "setInterval(() => { a.some(▶x => x) })": "some callback in setInterval callback",
    "function f() { (0, lodash_1.sortBy)(a, ▶x => x) }": "sortBy callback in f",
    "function f() { each.call(a, ▶x => x) }": "each callback in f",
    "function f() { table[key](▶x => x) }": "callback in f",
    "function f() { g(...a.map(▶x => x)) }": "map callback in f",
    "app.get('/tenant/:id', ▶async (req, res) => {})": "GET /tenant/:id handler",
    "app.post('/a', { schema }, ▶(q, s, next) => {}, last)": "POST /a middleware",
    "users.put(`/a`, catchErrors(▶async (req) => {}),)": "PUT /a handler",
    "r.route('/a').get(list).delete(function ▶(q) {})": "DELETE /a handler",
    "app.use('/api', ▶(req, res, next) => {})": "/api middleware",
    "function build() { app.use(▶(req, res, next) => {}) }": "middleware in build",
    "app.get('/a', (req) => { rows.map(▶x => x) })": "map callback in GET /a handler",
    "function f() { client.get('/a', ▶(error, body) => {}) }": "get callback in f",
    "http.createServer(▶(req, res) => {})": "request handler",
    "client.auth('swordfish', ▶() => {})": "auth callback",
    "app.addHook('onSend', ▶async () => {})": 'addHook "onSend" callback',
    "describe('sum', () => { it('doesn\\'t round', ▶() => {}) })": 'test "doesn\'t round"',
    "test.each([1, 2])('adds %d', ▶n => {})": 'test "adds %d"',
    "describe.skip('sum', ▶() => {})": 'suite "sum"',
    "describe('sum', () => { beforeEach(▶() => {}) })": 'beforeEach hook in suite "sum"',
    f"it('{'x' * 500}', ▶() => {{}})": f'test "{"x" * 47}…"',
    "function serve(s) { s.on('data', ▶chunk => {}) }": '"data" listener in serve',
    "const wait = ms => new Promise(▶done => {})": "Promise executor in wait",
    "handlers[type] = ▶() => {}": "handlers[type]",
    "this.cache.make ??= function ▶() {}": "this.cache.make",
    "o = { [Kind.A]: ▶() => {} }": "[Kind.A]",
    "const size = memoize(▶x => x)": "memoize callback for size",
    "function once(f) { return function ▶() {} }": "function returned by once",
    "const add = a => ▶b => a + b": "function returned by add",
    "function f(a) { g = a ? h : ▶() => {} }": "function in f",
    "const x = (▶() => 1)()": "IIFE",
    "var A = function ▶(base) { }(B)": "IIFE",
    "function f() { return __awaiter(this, void 0, void 0, function* ▶() {}) }": "body of f",
    "function f() { return __awaiter(a, b, c, function* () { a.map(▶x => x) }) }": (
        "map callback in f"
    ),
    # What only looks like a bracket, or like the start of a literal.
    "function f() { g('}', \"{\", /[}/']/, `}${ {a: `)`} }`); /* } */ a.map( // (\n ▶x => x) }": (
        "map callback in f"
    ),
    "function f() { if (a) /}/.test(b); c = (d) / 2; e.map(▶x => x / 2) }": "map callback in f",
    "function f() { return `a${b.map(▶x => x)}` }": "map callback in f",
    "function App() { return <p>it's <a onClick={▶() => {}} /> 1)</p> }": "onClick callback in App",
    # Where a minifier's map may point.
    "function f() { a.map(▶function (x) {}) }": "map callback in f",
    "function f() { a.map((▶x) => x) }": "map callback in f",
    # No function starts here, or nothing is known of it.
    "function f() { a.map(▶g(x)) }": None,
    "function f() { if ▶(a) {} }": None,
    "list = [▶() => {}]": None,
    # A minifier's names are noise, and the properties that it leaves are not.
    MINIFIED + "function t(e){return e.map(▶n=>n)}": "map callback",
    MINIFIED + "class k{render(e){return r(e,▶n=>n)}}": "callback in render",
    MINIFIED + "function t(e){return r(e,▶n=>n)}": None,
    MINIFIED + "o[e]=▶n=>n": None,
    MINIFIED + 'o.get("/a",▶(req,t)=>t)': "GET /a handler",
}
TYPESCRIPT = {
    "function f<T>(a: T[]): Map<string, T[]> | null { return a.map<U>(▶(x: T): U => x) }": (
        "map callback in f"
    ),
    "class A { a(): B[] {}\n private async b<T>(c = 1) { d!.map(▶<V>(x: V) => x) } }": (
        "map callback in b"
    ),
    "const f: (a: A) => B = async (a): Promise<{ b: B }> => { a.map(▶x => x) }": (
        "map callback in f"
    ),
    "function f(a): a is B { switch (a) { case g(a): { b.map(▶x => x) } } }": "map callback in f",
    "function f() { return new Promise<void>(▶async (done) => {}) }": "Promise executor in f",
    "app.get<{ Params: P }>('/a', ▶async (req: Req<A, B>): Promise<C> => {})": "GET /a handler",
}


@pytest.mark.parametrize(("marked", "expected"), JAVASCRIPT.items(), ids=range(len(JAVASCRIPT)))
@pytest.mark.parametrize("has_types", [False, True])
def test_javascript(marked, expected, has_types):
    assert title(marked, has_types) == expected


@pytest.mark.parametrize(("marked", "expected"), TYPESCRIPT.items(), ids=range(len(TYPESCRIPT)))
def test_typescript(marked, expected):
    assert title(marked, has_types=True) == expected


def test_a_title_far_into_a_bundle_does_not_depend_on_what_else_is_asked():
    piece = "function f{0}(a) {{\n  g(`\nvar ${{a}} = 1;`);\n  return a.map(x => x);\n}}\n"
    text = "".join(map(piece.format, range(8000)))
    starts = [text.index("x =>", text.index(f"function f{n}(")) for n in range(0, 8000, 499)]
    together = titles_at(text, starts, has_types=False)
    assert list(together.values()) == [f"map callback in f{n}" for n in range(0, 8000, 499)]
    assert titles_at(text, starts[-1:], has_types=False) == {starts[-1]: together[starts[-1]]}


def test_any_text_and_any_place_give_a_short_line_or_nothing():
    chance = random.Random(16)
    cases = [case.replace("▶", "") for case in [*JAVASCRIPT, *TYPESCRIPT]]
    found = []
    for _ in range(400):
        text = "".join(chance.sample(cases, 3))
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(["", *"(){}[]`'/\\\n<"]) + text[at + 2 :]
        places = chance.sample(range(len(text) + 1), 20)
        found += titles_at(text, places, has_types=chance.random() < 0.5).values()
    assert len(found) > 100
    assert all(0 < len(each) < 200 and "\n" not in each for each in found)


@pytest.mark.parametrize("pattern", ["rxjs/src/internal/operators/*.ts", "fastify/lib/*.js"])
def test_titles_agree_with_the_typescript_parser(pattern):
    typescript = machine.npm_package("typescript")
    script = Path(__file__).with_name("parsed_functions.js")
    files = [each for each in typescript.parent.glob(pattern) if each.read_bytes().isascii()]
    command = [machine.node(), script, typescript, *files]
    output = subprocess.run(command, capture_output=True, check=True)
    compared = 0
    for file, functions in json.loads(output.stdout).items():
        text, starts = Path(file).read_bytes().decode(), [each["start"] for each in functions]
        titles = titles_at(text, starts, has_types=file.endswith(".ts"))
        for each in functions:
            if each["outer"] and each["callee"] not in (None, "on", "once", "call"):
                found = titles[each["start"]]
                assert each["callee"] in found.partition(" ")[0], (file, each)
                assert found.endswith(f" in {each['outer']}") or " for " in found, (file, each)
                compared += 1
    assert compared > 20
