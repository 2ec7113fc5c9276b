"""A function's lines, and what is said of those that cannot be shown."""

from tests.support.command import truestack
from tests.support.profiles import Sketch, js


def lines_report(tmp_path, sketch):
    sketch.save(tmp_path / "made.truestack")
    return truestack("report", tmp_path / "made.truestack", "--lines", "work").stdout


def test_a_file_on_disk_that_lacks_the_lines_is_not_shown(tmp_path):
    (tmp_path / "a.js").write_text("something else\n")
    output = lines_report(tmp_path, Sketch().run_for(2, js("work", 9, file=str(tmp_path / "a.js"))))
    assert "something else" not in output
    assert "the file on disk lacks these lines" in output


def test_a_tier_that_has_lines_is_not_said_to_have_none(tmp_path):
    sketch = Sketch().run_for(2, js("work", 2, tier="turbofan"))
    output = lines_report(tmp_path, sketch.run_for(1, js("work", tier="turbofan")))
    assert "nothing ties their code to one in this file" in output
