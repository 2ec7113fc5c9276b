"""Finds the commands and options that an output suggests, and runs each."""

import json
import re
import shlex

from click.testing import CliRunner

from truestack.cli.main import truestack as commands

VIEWS = (
    "report",
    "report --stalls",
    "report --findings",
    "report --markdown",
    "report --by package",
    "report --by route",
    "report --lines (anonymous)",
    "report --lines index.js:1",
    "deopts",
)
_WORD = r"""(?:'[^']*'|"'"|[^\s'"`|),;])+"""
_VALUED = "lines|focus|exclude|thread|time|metric|by|label|process"
_OPTION = rf"--(?:(?:{_VALUED}) {_WORD}|(?:limit|request) \d+|top-down|bottom-up|stalls|findings)"
_SUGGESTION = re.compile(rf"(?:truestack (report|deopts|view) {_WORD})?((?: ?{_OPTION})*)")


def run(path, command, *options):
    """The output, with that of an error."""
    result = CliRunner().invoke(commands, [command, str(path), *options])
    return result.exit_code, result.output + str(result.exception or "")


def suggested(text):
    """As a command and its options, without the file."""
    found = (match.groups() for match in _SUGGESTION.finditer(text) if match[0])
    return {(name or "report", *shlex.split(options.rstrip("."))) for name, options in found}


def of_every_view(path):
    """Of refusals, only those of --lines list options."""
    outputs = ((view, *run(path, *view.split())) for view in VIEWS)
    texts = (text for view, status, text in outputs if status == 0 or "--lines" in view)
    return {each for text in texts for each in suggested(text)}


def follow(path, suggestion):
    """Fails unless it shows something. For --lines, gives the one function that it opens."""
    command, *options = suggestion
    if command == "view":
        options += ["--no-open", "-o", f"{path}.html"]
    status, output = run(path, command, *options)
    assert status == 0, (suggestion, output)
    assert not re.match(r"No |no ", output), (suggestion, output)
    if "--lines" not in options:
        return None
    document = json.loads(run(path, command, *options, "--json")[1])
    assert document["other_matches"] == [], suggestion
    return document["function"]
