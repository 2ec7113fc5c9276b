"""The comments that name a script and its map, against V8's own scanner."""

import json
import random
import subprocess

import pytest

from tests.support import machine
from truestack.symbols.source_comments import map_url, source_url

# Each is a statement, in which @ stands for a comment's text.
PLACES = [
    *("//@\n", "x; //@\r\n", "//@\u2028", "//@  \t\n", "//@ more\n", "// see //@\n", "///@\n"),
    *("/*\n//@\n*/", "'//@';", '"\\"//@\\\n";', '"\\\n//@ \\\n";', "`\n//@\n`;", "`\\`\n//@\n`;"),
    *("`${{ a: 1 //@\n}.a}`;", "`${`${x}`}\n//@\n`;", "`${'`'}`; //@\n", "{ /*`*/ //@\n}"),
    *("/`/; //@\n", "/[/`]/; //@\n", "x / 2; `/\n//@\n`;", "(x) / 2; `/\n//@\n`;"),
    *("if (x) /`/.test(x); //@\n", "typeof /`/; //@\n", "x++ / 2; `/\n//@\n`;"),
    *("x /* a */ / 2; `/\n//@\n`;", "/a/ / 2; `/\n//@\n`;", "{} /`/; //@\n"),
]
OPENINGS = ["# ", "# ", "@ ", "#\t", "#\xa0", "#", "#  ", " # "]
VALUES = ["=a{}.js", "=a{}.js", "= é{}", "=a*{}", "=", " =a{}"]
ASK_V8 = """
Error.prepareStackTrace = (_, sites) => sites[0].getScriptNameOrSourceURL();
globalThis.x = 1;
console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, 'utf8')).map((text) => {
  const script = new vm.Script(text, { filename: 'none' });
  const name = script.runInThisContext();
  return [name === 'none' ? null : name, script.sourceMapURL ?? null];
})));
"""


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_v8_finds_the_same(major):
    choose = random.Random(1).choice

    def statement(number):
        comment = choose(OPENINGS) + choose(["sourceURL", "sourceMappingURL"]) + choose(VALUES)
        return choose(PLACES).replace("@", comment.format(number)) + choose(["", "\n"])

    scripts = [
        "".join(map(statement, range(1 + count % 5))) + "new Error().stack" for count in range(3000)
    ]
    answer = subprocess.run(
        [machine.node(major), "-e", ASK_V8],
        input=json.dumps(scripts).encode(),
        stdout=subprocess.PIPE,
        check=True,
    )
    expected = json.loads(answer.stdout)
    assert sum(map(any, expected)) > 500
    for script, urls in zip(scripts, expected, strict=True):
        assert [source_url(script), map_url(script)] == urls, script
