"""JavaScript functions, with the names and places that they have in the user's files."""

import re
from collections.abc import Callable, Container

from truestack.formats import v8_log
from truestack.model.frames import ANONYMOUS, Function, Kind
from truestack.model.retitling import top_level_title
from truestack.runtimes.v8.owners import script_owner
from truestack.runtimes.v8.scripts import Script, file_name, split_label

# Other functions start with their parameters. These start with a class's body, or a field in it.
_INITIALIZER = re.compile(
    r"(?P<body>\{)|(?P<static>static\s*[{#\[]|static\s+[\w$'\"])"
    r"|[#'\"\[]|[\w$]+[ \t]*(?:=(?!>)|[;\r\n]|\Z)"
)
_INITIALIZER_NAMES = {
    "body": "<members_initializer>",
    "static": "<static_initializer>",
    None: "<instance_members_initializer>",
}
_COMPUTED_KEY = re.compile(r"(\[[\w$.]+\])\s*\Z")
_LONGEST_KEY = 100

Located = tuple[Function, int | None, int | None]


class JsFunction:
    """One SharedFunctionInfo. Most are never sampled, so its label is parsed only on demand."""

    __slots__ = ("_named", "_original_file", "end", "label", "on_named", "script", "start")

    def __init__(self, label: bytes) -> None:
        self.label = label
        self.script: Script | None = None
        self.start = self.end = 0
        # Is called once, when a frame first shows it.
        self.on_named: Callable[[], None] | None = None
        self._named: Function | None = None
        # None also for a function that the compiler made up, which stays in the generated file.
        self._original_file: str | None = None

    @property
    def parts(self) -> tuple[str, str, int | None, int | None]:
        """In the log the name is as it is, and the script's name escaped."""
        url = self.script.escaped_url if self.script else None
        return split_label(self.label.decode(errors="replace"), url)

    @property
    def identity(self) -> Function:
        if self._named is None:
            self._named = self._name()
        return self._named

    def is_among(self, identities: Container[Function]) -> bool:
        """Without naming it: one that has no name yet is in no frame."""
        return self._named in identities

    @property
    def named(self) -> Function:
        """Its `identity`, for a frame."""
        if self.on_named is not None:
            self.on_named()
            self.on_named = None
        return self._named or self.identity

    def locate(self, offset: int | None) -> Located:
        function, script = self.named, self.script
        if script is None or offset is None:
            return function, None, None
        # Maglev gives offset 0 to the code that resumes a generator.
        if (place := script.in_body(offset or self.start)) is None:
            return function, None, None
        original = script.source_map.existing_position(*place) if script.source_map else None
        if original and original.file == self._original_file:
            return function, original.line, original.column
        if original and self._is_top_level(script):
            file, owner = script.keep_original(original.file), script.owner_of(original.file)
            return Function(ANONYMOUS, Kind.JS, owner, file, 1, 1), original.line, original.column
        if self._original_file is None:
            return function, *script.placement.in_file(*place)
        return function, None, None

    def _is_top_level(self, bundle: Script) -> bool:
        """That runs the top level of every file, perhaps in a function that is called at once."""
        return self.named.name == ANONYMOUS and self.end - self.start > 0.9 * bundle.length

    def _name(self) -> Function:
        name, url, line, column = self.parts
        script = self.script
        if script is None or script.text is None:
            file = script.file if script else file_name(v8_log.unescape(url.encode())) or None
            return Function(name or ANONYMOUS, Kind.JS, script_owner(file), file, line, column)
        name = self._name_from_text(script, script.text.units, name)
        # A loader's wrapper is the top level of the file that it holds.
        wraps = self.start < script.placement.start <= self.end
        place = (1, 1) if wraps else script.in_body(self.start)
        if place and script.source_map:
            name, original = script.source_map.function(*place, name)
            if original is not None:
                self._original_file = original.file
                file, owner = script.keep_original(original.file), script.owner_of(original.file)
                # In the original, nothing need show that a script starts at this place.
                is_script = place == (1, 1) and not name and original[1:] != place
                title = top_level_title(file) if is_script else None
                return Function(name or ANONYMOUS, Kind.JS, owner, file, *original[1:], title=title)
        line, column = script.placement.in_file(*place) if place else (None, None)
        if script.is_own_original:
            self._original_file = script.file
        if place == (1, 1) and line is None:
            line, column = place
        owner, file = script.owner_of(script.file), script.kept_file
        # Nothing in a page's text shows that one of its scripts starts at this place.
        is_piece = not (self.start or name) and line is not None and (line, column) != (1, 1)
        title = top_level_title(file) if file and is_piece else None
        return Function(name or ANONYMOUS, Kind.JS, owner, file, line, column, title=title)

    def _name_from_text(self, script: Script, text: str, logged: str) -> str:
        """From Node 22 on, the log names field initializers as their class; and no computed key."""
        start = self.start
        if start and (initializer := _INITIALIZER.match(text, start, self.end)):
            return _INITIALIZER_NAMES[initializer.lastgroup]
        if not logged and (key := _COMPUTED_KEY.search(text, max(start - _LONGEST_KEY, 0), start)):
            # A variable's name means nothing in generated code.
            is_method = text.startswith("(", start)
            if is_method and (key[1].startswith("[Symbol.") or not script.source_map):
                return key[1]
        return logged
