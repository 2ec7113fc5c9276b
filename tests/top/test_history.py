from dataclasses import replace

from tests.support.profiles import MS, Sketch, js, named_stacks
from truestack import store
from truestack.analysis.history import History
from truestack.cli import saving

BEGAN = 1.9e9


def window(second, *frames, samples=100, sources=None):
    made = Sketch(sources, started=BEGAN + second, wall_ns=1000 * MS)
    return made.run_for(samples, *frames).deopt(*frames).build()


def history_of(windows, **options):
    history = History(3, **options)
    for each in windows:
        history = history.adding(each)
    return history


def test_a_session_is_one_recording_with_every_sample():
    history = history_of(window(second, "main", f"f{second // 20}") for second in range(45))
    whole = history.whole()
    assert named_stacks(whole) == {"main;f0": 2000, "main;f1": 2000, "main;f2": 500}
    assert named_stacks(history.totals()) == named_stacks(whole)
    assert named_stacks(history.recent()) == {"main;f2": 300}
    assert (len(whole.processes), len(whole.threads), len(whole.deopts)) == (1, 1, 45)
    assert {deopt.process for deopt in whole.deopts} == {0}
    assert whole.samples["time_ns"][-1] // (1000 * MS) == 44
    assert round(whole.run.wall_ns / MS) == 45_000
    assert whole.run.warnings == []


def test_threads_keep_their_samples_in_whatever_order_windows_list_them():
    first, second = Sketch(started=BEGAN), Sketch(started=BEGAN + 1)
    first.run_for(1, "a").run_for(2, "b", thread=first.thread(200, 201, "old name"))
    second.thread(300, 300, "other")
    second.run_for(4, "b", thread=second.thread(200, 201, "new name"))
    whole = history_of([first.build(), second.build()]).whole()
    threads = [whole.threads[index] for index in whole.samples["thread"]]
    found = [(whole.processes[each.process].pid, each.name) for each in threads]
    assert found == [(100, "node")] + [(200, "new name")] * 6


def test_ever_new_code_is_kept_within_the_bound_and_the_profile_says_so():
    history = history_of(
        (
            window(
                second, js("f", file=f"/{second}.js"), sources={f"/{second}.js": f"{second:9999}"}
            )
            for second in range(400)
        ),
        most_bytes=500_000,
    )
    whole = history.whole()
    assert 20 < len(whole.sources) == len(whole.frames) < 50 + 13
    [warning] = whole.run.warnings
    assert warning.arguments == {"seconds": 400 - len(whole.frames)}
    assert "/399.js" in whole.sources


def test_a_script_larger_than_the_bound_costs_no_history():
    sources = {"/app/app.js": "x" * 1_000_000}
    windows = (replace(window(second, "f"), sources=sources) for second in range(40))
    assert named_stacks(history_of(windows, most_bytes=500_000).whole()) == {"f": 4000}


def test_saving_never_replaces_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(saving.time, "strftime", lambda _: "-now")
    (tmp_path / "top-now.truestack").write_text("precious")
    (tmp_path / "top-now-2.truestack").symlink_to("nowhere")
    saved = saving.save_as_new(window(0, "f"), "top")
    assert saved.name == "top-now-3.truestack"
    assert named_stacks(store.load(saved)) == {"f": 100}
    assert (tmp_path / "top-now.truestack").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 3
