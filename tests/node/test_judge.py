"""The judge of true paths accepts what V8 says is true, and notices each way of being wrong."""

import json

import pytest

from benchmarks.samples import Frame, Role, Sample
from benchmarks.truth.generator import generate
from benchmarks.truth.judge import Score, line_fault, path_fault
from tests.support import machine
from tests.support.recording import run_plainly

RECORDS = False
# Notes the stack wherever the program calls one of two builtins.
SPY = """
const seen = new Set();
Error.stackTraceLimit = 50;
Error.prepareStackTrace = (_, sites) => sites
  .filter((site) => site.getFileName() && site.getFileName() !== __filename)
  .map((site) => [site.getFunctionName() ?? '', site.getLineNumber()]).reverse();
for (const [owner, name] of [[Math, 'sin'], [JSON, 'stringify']]) {
  const original = owner[name];
  owner[name] = (value) => {
    seen.add(String(new Error().stack.map((frame) => frame.join('@'))));
    return original(value);
  };
}
process.on('exit', () => console.log(`["${[...seen].join('","')}"]`));
"""


def script(name, line=None):
    return Frame(name, Role.SCRIPT, line)


@pytest.fixture(scope="module")
def witnessed(tmp_path_factory):
    """A program, and stacks that it really had, from `main` on."""
    folder = tmp_path_factory.mktemp("generated")
    program = generate(1, folder)
    (folder / "spy.js").write_text(SPY)
    result = run_plainly(machine.node_preferring(22), "-r", folder / "spy.js", program.entry, "100")
    stacks = []
    for text in json.loads(result.stdout):
        frames = [script(n, int(line)) for n, line in (each.split("@") for each in text.split(","))]
        stacks.append(frames[[frame.name for frame in frames].index("main") :])
    assert len(stacks) > 10
    return program, stacks


def test_real_stacks_are_true(witnessed):
    program, stacks = witnessed
    for stack in stacks:
        assert (path_fault(program, stack), line_fault(program, stack)) == (None, None)


def test_a_skipped_doubled_or_invented_caller_is_false(witnessed):
    program, stacks = witnessed
    for stack in stacks:
        for index, frame in enumerate(stack[:-1]):
            before, after = stack[:index], stack[index + 1 :]
            if frame.name != stack[-1].name:
                assert path_fault(program, [*before, *after])
            assert path_fault(program, [*before, frame, frame, *after])
            assert path_fault(program, [*before, frame, script("invented"), *after])


def test_a_skipped_innermost_function_shows_in_its_line_or_its_builtin(witnessed):
    program, stacks = witnessed
    main, *_, innermost = max(stacks, key=len)
    assert path_fault(program, [main]) is None
    assert path_fault(program, [main._replace(line=innermost.line + 1000)])
    assert path_fault(program, [main, Frame("Math.sin", Role.BUILTIN)])


def test_a_caller_on_the_wrong_line_is_noticed(witnessed):
    program, (main, *rest) = witnessed[0], witnessed[1][0]
    assert line_fault(program, [main._replace(line=main.line + 1), *rest])


def test_a_sample_that_names_nothing_is_false_only_while_the_program_runs(witnessed):
    program, stacks = witnessed
    empty = Sample((Frame("[unknown]", Role.UNKNOWN),), False, True)
    true = Sample(tuple(stacks[0]), True, True)
    result = Score()
    result.add(program, [empty, true, empty, true, empty])
    assert (result.samples, result.true) == (3, 2)


def test_a_seed_always_gives_the_same_program(tmp_path):
    def text(seed, folder):
        return [each.source for each in generate(seed, tmp_path / folder).functions.values()]

    assert text(4, "a") == text(4, "b") != text(5, "c")
