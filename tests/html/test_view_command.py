"""`truestack view`, without a real browser."""

import os

import pytest

from tests.support.command import truestack
from tests.support.profiles import APP, Sketch, js
from truestack.views.html.report import render

HEADLESS = {
    name: value
    for name, value in os.environ.items()
    if name not in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
}


@pytest.fixture
def made(tmp_path):
    made = Sketch({APP: "secret()"}).run_for(3, js("main", 1))
    made.save(tmp_path / "profile.truestack")
    return made


def test_without_a_display_it_prints_the_path(made, tmp_path):
    result = truestack("view", cwd=tmp_path, env=HEADLESS)
    page = tmp_path / "profile.truestack.html"
    assert result.stdout == f"{page}\n"
    assert page.read_text() == render(made.build())


def test_no_source_gives_the_page_of_a_profile_that_has_none(made, tmp_path):
    expected = render(Sketch().run_for(3, js("main", 1)).build())
    for command in (["view"], ["export", "-f", "html"]):
        truestack(*command, "--no-source", "-o", "out.html", cwd=tmp_path, env=HEADLESS)
        assert (tmp_path / "out.html").read_text() == expected != render(made.build())


def test_it_opens_the_browser_that_the_user_chose(made, tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    os.mkfifo(opened)
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    truestack("view", "-o", "a #1.html", cwd=tmp_path, env={**HEADLESS, "BROWSER": str(browser)})
    assert opened.read_text() == f"{(tmp_path / 'a #1.html').as_uri()}\n"


def test_it_does_not_write_over_the_profile(made, tmp_path):
    result = truestack("view", "-o", "profile.truestack", cwd=tmp_path, env=HEADLESS, status=1)
    assert "it is the profile being read" in result.stderr
