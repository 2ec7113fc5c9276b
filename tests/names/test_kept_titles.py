"""A title is worked out once, and stays with its function."""

from tests.support.profiles import APP, Sketch, js
from truestack import store
from truestack.analysis.merge import merge
from truestack.model.frames import ANONYMOUS, Frame, Function, Kind, Owner
from truestack.pipeline.titles import Titles

# JavaScript counts the emoji as two columns.
TEXT = "function dedupe(a) {\n  /*😀*/ return a.filter(x => x);\n}\n"
CALLBACK = Frame(Function(ANONYMOUS, Kind.JS, Owner.OWN, APP, 2, 26), 2, 31)
TITLE = "filter callback in dedupe"


def window(text=None):
    made = Sketch({APP: text} if text else None).run_for(2, "dedupe", CALLBACK)
    return made.deopt(CALLBACK).compiled(CALLBACK).build()


def test_it_is_on_frames_deopts_and_compilations_and_is_saved(tmp_path):
    store.save(Titles().added(window(TEXT)), tmp_path / "p")
    profile = store.load(tmp_path / "p")
    (deopt,), (compilation,) = profile.deopts, profile.compilations
    holders = [profile.frames[-1], deopt, *deopt.stack, compilation]
    assert {each.function for each in holders} == {CALLBACK.function._replace(title=TITLE)}


def test_a_later_window_has_it_without_the_text_but_not_for_another_text():
    titles = Titles()
    windows = map(window, [TEXT, None, TEXT.replace("filter", "reduce")])
    found = [titles.added(each).functions[-1].title for each in windows]
    assert found == [TITLE, TITLE, "reduce callback in dedupe"]
    titles.keep_only(set())
    assert titles.added(window()).functions[-1].title is None


def test_a_merge_joins_a_function_with_its_untitled_self():
    merged = merge([window(), Titles().added(window(TEXT))])
    assert [each.label for each in merged.functions] == ["dedupe", TITLE]


def test_a_lambda_goes_by_the_function_around_it():
    names = ["Table.rank.<locals>.<lambda>", "f.<locals>.g.<locals>.<lambda>", "<lambda>"]
    names.append("f.<locals>.<genexpr>")
    made = Sketch().run_for(1, *(js(name, kind=Kind.PYTHON) for name in names))
    labels = [each.label for each in Titles().added(made.build()).functions]
    assert labels == ["lambda in Table.rank", "lambda in g", "<lambda>", "generator in f"]
