import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support.command import truestack
from truestack.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("name", main.COMMANDS)
def test_the_reference_has_every_option(name):
    reference = (ROOT / "docs" / "commands.md").read_text()
    filters = re.search(r"\| Filter .*?\n\n", reference, re.DOTALL)[0]
    section = re.search(rf"### {name}\n.*?(?=\n##|\Z)", reference, re.DOTALL)[0]
    for parameter in main.truestack.get_command(None, name).params:
        for option in parameter.opts if isinstance(parameter, click.Option) else ():
            assert re.search(rf"(?<![\w-]){option}(?![\w-])", section + filters), option


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_manual_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["record", "report"]),
        ("report --top", ["--top-down"]),
        ("record --sampler pt", ["ptrace"]),
        ("record -- node ap", ["ap"]),
        ("run -- node ap", ["ap"]),
    ],
)
def test_completion(typed, offered):
    words = {"COMP_WORDS": f"truestack {typed}", "COMP_CWORD": str(len(typed.split()))}
    done = truestack(env={**os.environ, **words, "_TRUESTACK_COMPLETE": "bash_complete"})
    assert [line.partition(",")[2] for line in done.stdout.split()] == offered


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "truestack", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imported
    assert not re.search(r"\b(numpy|rich|capstone|symbolic|msgspec)\b", imported)
