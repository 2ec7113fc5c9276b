"""`--markdown`, as a CommonMark parser with GitHub's tables reads it."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.findings.made_up import LOOKUP, TEST, faulty, healthy, pattern
from tests.support.command import truestack
from tests.support.profiles import APP, Sketch, js
from tests.support.waiting import slow_service
from truestack.model.shapes import SeenShapes, Shape, Spot
from truestack.views.markdown.report import report_markdown
from truestack.views.markdown.text import code, prose, table

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "<b>a</b> `x` ``` | \\| [l](u) ![i](u) *e* @who #1 www.e.org\n# h\x1b[2J"
PIECES = [*"ab `*_[]()<>&!|\\~#@$:.-\n", "```", "&lt;", "http://e.org", ":tada:"]


def inlines(text):
    return [child for token in PARSER.parse(text) for child in token.children or ()]


def markdown(made, **options):
    profile = made.build()
    return report_markdown(profile, profile, **options)


def assert_only_our_markup(text):
    kinds = {each.type for each in inlines(text)}
    assert kinds <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(each.type == "html_block" or each.tag == "h1" for each in PARSER.parse(text))
    # GitHub would make links of these.
    plain = " ".join(each.content for each in inlines(text) if each.type == "text")
    assert not re.search(r"@|#\d|www\.|://|:tada:|\x1b", plain)


def test_a_report_has_findings_callers_and_hot_lines(tmp_path):
    text = truestack("report", faulty().save(tmp_path / "saved"), "--markdown").stdout
    assert f"- **megamorphic** `{APP}:6`: total spends 350 ms" in text
    assert "| 650 ms | 65.0% | 65.0% | `total` `/app/app.js:4` |" in text
    section = text[text.index("#### `total`") : text.index("#### `check`")]
    assert f"- 100% under `main` `{APP}:1`" in section
    assert " 65.0%     6 │   for (const row of rows) sum += row.cents;" in section
    assert "           7 │   return sum;" in section


def test_a_blocking_call_is_shown_in_blocked_time():
    text = markdown(slow_service())
    section = text[text.index("#### `callGit`") :]
    assert "300 ms, 90.9% of the blocked time" in section
    assert "100% under `report`" in section


def test_a_difference_tells_new_findings_from_cured_ones(tmp_path):
    good, bad = healthy().save(tmp_path / "good"), faulty().save(tmp_path / "bad")
    worse = truestack("diff", good, bad, "--markdown", "--fail-above", "10", status=1).stdout
    assert "**The gate failed:**" in worse
    assert re.findall(r"- \*\*([\w-]+)\*\*", worse) == ["megamorphic", "regexp", "deopt-loop"]
    assert re.search(r"\| 300 ms \| 650 ms \| \+350 ms ± .* \| `total` ", worse)
    assert "│   return /^(a+)+$/.test(input);" in worse
    better = truestack("diff", bad, good, "--markdown").stdout
    assert "Findings that are gone: megamorphic in `total`, regexp in `check`" in better
    assert "New findings" not in better + truestack("diff", bad, bad, "--markdown").stdout


def large(seed):
    chance, long = random.Random(seed), "x" * 3000
    files = {f"/app/{long}/{i}.js": f"{long}\n" * 50 for i in range(40)}
    made = Sketch(files, command=["node", long], warnings=[f"{i} {long}" for i in range(20)])
    functions = [
        js(f"f{i}{long}", i % 50 + 1, 900, file=file) for i, file in enumerate([*files] * 9)
    ]
    for index in range(600):
        callers = chance.sample(functions[:30], 8)
        made.run_for(40 if index < 12 else 1, *callers, functions[(index + 12 * seed) % 360])
    return made


def test_the_size_does_not_follow_the_profiles(tmp_path):
    one, other = (large(seed).save(tmp_path / f"{seed}") for seed in (0, 1))
    for command in (["report", one], ["diff", one, other]):
        assert 2500 < len(truestack(*command, "--markdown").stdout.encode()) < 7000
    assert truestack("report", one, "--markdown", "--limit", "2").stdout.count("####") == 2


def test_what_a_program_names_stays_text(tmp_path):
    file = f"/app/{HOSTILE}.js"
    made = Sketch({file: f"```\n````{HOSTILE}"}, command=[HOSTILE], warnings=[HOSTILE])
    frame = js(HOSTILE, 2, 1, file=file, tier="turbofan")
    made.builder.shapes[Spot(file, 2, 1)] = SeenShapes(
        HOSTILE, 5, (Shape(HOSTILE, (HOSTILE,)),), True
    )
    made.run_for(300, js(f"- {HOSTILE}"), frame, LOOKUP).run_for(
        200, frame, TEST, pattern("(<i>|<i>)+`")
    )
    for _ in range(5):
        made.compiled(frame).deopt(frame, reason=HOSTILE)
    path, other = made.save(tmp_path / "<u>"), healthy().save(tmp_path / "healthy")
    for command in (["report", path], ["diff", other, path, "--fail-above", "1000"]):
        text = truestack(*command, "--markdown").stdout
        assert all(f"**{name}**" in text for name in ("megamorphic", "regexp", "deopt-loop"))
        assert_only_our_markup(text)


def test_no_file_of_this_machine_is_quoted(tmp_path):
    (secret := tmp_path / "secret.js").write_text("the key\n")
    assert "the key" not in markdown(Sketch().run_for(9, js("f", 1, file=str(secret))))


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_reads_back(text):
    for written in (f"- x: {prose(text)}", f"x: {code(text)}", table(["x:"], 0, [[code(text)]])):
        assert_only_our_markup(written)
        read = "".join(each.content for each in inlines(written))
        assert read.replace(" ", "") == "x:" + text.replace("\n", "\\n").replace(" ", "")


def test_an_empty_profile_says_so():
    assert "No samples" in markdown(Sketch())


@pytest.mark.parametrize("other", ["--json", "--top-down"])
def test_markdown_goes_with_no_other_view(tmp_path, other):
    path = healthy().save(tmp_path / "saved")
    assert "--markdown" in truestack("report", path, "--markdown", other, status=2).stderr
