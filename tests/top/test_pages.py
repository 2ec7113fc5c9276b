"""The table's figures and keys, on profiles made by hand."""

import re

from hypothesis import given
from hypothesis import strategies as st

from tests.support.profiles import MS, Sketch, doubtful_stacks, js, profile_of
from truestack.analysis.history import History
from truestack.views.live.board import Board
from truestack.views.live.pages import draw

KEYS = [*"psaiocdtjk?", "enter", "escape", "end", "home", "pagedown"]


def board_of(stacks, **run):
    return Board(History(1).adding(profile_of(stacks, wall_ns=200 * MS, **run)))


def seen(board, *keys, width=100, height=30):
    for key in keys:
        draw(board, width, height)
        board.press(key)
    lines = draw(board, width, height).lines
    return "\n".join("".join(span.text for span in line) for line in lines)


def names(text):
    return re.findall(r"(\w+) +/app/app.js", text)


def test_columns_and_orders():
    doubted = ("main", js("cold", unsure="it may be wrong"))
    board = board_of({"main;hot": 60, "main;cold": 20, doubted: 20}, lost=25, warnings=["Mind!"])
    text = seen(board)
    assert "50.0% CPU · 100 samples" in text
    assert "100% whole · 80.0% sure · 25 samples lost (20.0%)" in text
    assert re.search(r"20.0% +40.0% +40.0% +50% +cold", text)
    assert "warning: Mind!" in text
    assert names(text) == ["hot", "cold", "main"]
    assert names(seen(board, "s")) == ["main", "hot", "cold"]
    assert names(seen(board, "s")) == ["cold", "hot", "main"]
    assert "20.0% unsure: it may be wrong" in seen(board, "d")


def test_callers_count_what_a_function_called_and_recursion_once():
    board = board_of({"a;f;leaf": 30, "a;f;f": 40, "b;f": 10, "other": 20})
    text = seen(board, "enter")
    assert re.search(r"80 ms +80.0%  f .*\n +70 ms +70.0%  ├ a .*\n +10 ms +10.0%  └ b ", text)


def test_a_pause_holds_the_figures_and_the_cursor_follows_its_function():
    board = board_of({"a": 3, "b": 2, "c": 1})
    before = seen(board, "down", "p")
    board.history = board.history.adding(profile_of({"c": 3, "a": 2, "b": 1}))
    assert seen(board) == before
    assert names(seen(board, "p")) == ["c", "a", "b"]
    assert names(seen(board, "enter")) == ["b"]


def test_a_chosen_process_that_stops_running():
    made = Sketch().run_for(5, "a")
    board = Board(History(1).adding(made.run_for(3, "b", thread=made.thread(7, 8, "w")).build()))
    assert names(seen(board, "t", "down", "down", "down", "enter")) == ["b"]
    board.history = board.history.adding(profile_of({"a": 1}))
    assert "No samples" in seen(board)
    assert names(seen(board, "escape")) == ["a"]


@given(
    st.lists(doubtful_stacks(), max_size=4),
    st.lists(st.sampled_from(KEYS), max_size=8),
    st.integers(1, 90),
    st.integers(1, 25),
)
def test_any_keys_at_any_size_give_inert_lines_that_fill_the_height(stacks, keys, width, height):
    hostile = "\x1b[2J\n\x9b"
    board = board_of(dict.fromkeys([*stacks, (js(hostile),)], 1), warnings=[hostile])
    board.title, board.output = hostile, lambda count: [hostile] * count
    lines = seen(board, *keys, width=width, height=height).split("\n")
    assert len(lines) == height
    assert all(line.isprintable() for line in lines)


@given(st.lists(st.sampled_from(KEYS), max_size=8), st.booleans())
def test_any_keys_without_samples(keys, has_window):
    assert "q quit" in seen(board_of({}) if has_window else Board(History(1)), *keys)


def test_a_long_warning_is_cut_below_the_table_and_whole_among_the_details():
    board = board_of({"a": 1}, warnings=["word " * 100 + "end", "Another."])
    assert re.search(r"\nwarning 1 of 2: word .*\n +word .*\n +word .*…\nq quit", seen(board))
    assert re.search(r"end\nwarning: Another.", seen(board, "d"))
