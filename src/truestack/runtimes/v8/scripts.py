"""Scripts and their functions: from V8's offsets, through source maps, to lines and columns."""

import re
import zlib
from bisect import bisect_right
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

from truestack.errors import FormatError
from truestack.formats import v8_log
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import ANONYMOUS, Function, Kind, Owner
from truestack.runtimes.v8.owners import script_owner
from truestack.symbols.source_map_file import ReadFile, file_url_path, map_url

if TYPE_CHECKING:
    from truestack.symbols.source_maps import SourceMap


_PLACE = re.compile(r":(\d+)(?::(\d+))?\Z")
# Both a function's name and its file's may hold spaces.
_FILE_STARTS = re.compile(r" (?=/|[a-z][\w+.-]*:|native \w+\.js|\[|\Z)")
_SOURCE_URL = re.compile(r"//[#@] sourceURL=(\S+)\s*\Z")
_NAMELESS = ("", "<unknown>", "undefined")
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


def file_name(url: str) -> str:
    return file_url_path(url) if url.startswith("file://") else url


def split_label(label: str, url: str | None = None) -> tuple[str, str, int | None, int | None]:
    """The name, script, line and column in V8's "name script:line:column"."""
    line = column = None
    if place := _PLACE.search(label):
        label, line, column = label[: place.start()], int(place[1]), int(place[2] or 0) or None
    if url and label.endswith(f" {url}"):
        return label[: -len(url) - 1], url, line, column
    if place is None:
        return label, "", None, None
    if start := _FILE_STARTS.search(label):
        return label[: start.start()], label[start.end() :], line, column
    name, _, script = label.rpartition(" ")
    return name, script, line, column


class Scripts:
    """What all the scripts of one process share."""

    def __init__(self, builder: ProfileBuilder, read_file: ReadFile) -> None:
        self.builder, self.read_file = builder, read_file
        self.members: WeakSet[Script] = WeakSet()
        self._map_faults: list[str] = []

    def map_failed(self, file: str, error: FormatError) -> None:
        # Many packages are published without the maps that they link, which no user can mend.
        if script_owner(file) is Owner.OWN:
            self._map_faults.append(f"{file}: {error}")

    def finish(self) -> None:
        # A script and its functions form a cycle, which would keep its text for a long time.
        for script in list(self.members):
            script.functions.clear()
        if self._map_faults:
            first, *others = self._map_faults
            more = f" (and likewise for {len(others)} more)" if others else ""
            self.builder.warn(f"{first}{more}. Positions are those of the generated code.")


class Script:
    def __init__(self, scripts: Scripts, escaped_url: str, escaped_text: bytes | None) -> None:
        self.escaped_url = "" if escaped_url in _NAMELESS else escaped_url
        self.url = v8_log.unescape(self.escaped_url.encode())
        self.functions: list[JsFunction] = []
        self._scripts, self._escaped_text = scripts, escaped_text
        scripts.members.add(self)

    @cached_property
    def file(self) -> str | None:
        if self.url or not self._units:
            return file_name(self.url) if self.url else None
        if named := _SOURCE_URL.search(self._units[-4096:]):
            return file_name(named[1])
        # By content, so that it has the same name in every run.
        return f"<eval {zlib.crc32(self._units.encode(errors='replace')):08x}>"

    @cached_property
    def length(self) -> int:
        """Without the link to a source map, which may hold the whole map."""
        units = self._units or ""
        link = units.rfind("sourceMappingURL=")
        return link if link > 0 else len(units)

    def owner_of(self, original: str) -> Owner:
        """A bundle of one's own may hold dependencies, but not the other way round."""
        owner = script_owner(self.file)
        return script_owner(original) if owner is Owner.OWN else owner

    def place(self, offset: int) -> tuple[int, int] | None:
        """The line and column in the text that V8 ran."""
        if self._units is None or not 0 <= offset <= len(self._units):
            return None
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def function_at(self, line: int, column: int) -> "JsFunction | None":
        """The innermost known function around a place."""
        if self._units is None or not 0 < line <= len(self._line_starts):
            return None
        offset = self._line_starts[line - 1] + column - 1
        around = [each for each in self.functions if each.start <= offset <= each.end]
        return min(around, key=lambda each: each.end - each.start, default=None)

    def name_from_text(self, start: int, end: int, logged: str) -> str:
        """From Node 22 on, the log names field initializers as their class; and no computed key."""
        text = self._units or ""
        if start and (initializer := _INITIALIZER.match(text, start, end)):
            return _INITIALIZER_NAMES[initializer.lastgroup]
        if not logged and (key := _COMPUTED_KEY.search(text, max(start - _LONGEST_KEY, 0), start)):
            # A variable's name means nothing in generated code.
            is_method = text.startswith("(", start)
            if is_method and (key[1].startswith("[Symbol.") or not self.source_map):
                return key[1]
        return logged

    def keep_text(self, file: str) -> None:
        """Saves the text of the script, or of one of its originals, in the profile."""
        sources = self._scripts.builder.sources
        if file in sources:
            return
        # A loader's output has the name of its original, and it is the original that lines are in.
        text = self.source_map.text(file) if self.source_map else None
        if text is None and file == self.file and self._units is not None:
            text = self._with_types(file, v8_log.join_surrogates(self._units))
        if text is not None:
            sources[file] = text

    def _with_types(self, file: str, ran: str) -> str:
        """Node runs TypeScript by blanking its types, so the file has the same positions."""
        data = self._scripts.read_file(file) if file.endswith((".ts", ".mts", ".cts")) else None
        written = (data or b"").decode("utf-8-sig", "replace")
        pairs = zip(written, ran, strict=False)
        is_same = all(old == new or new.isspace() or new in ";)" for old, new in pairs)
        rest = ran[len(written) :].strip()
        return written if written and is_same and (not rest or _SOURCE_URL.match(rest)) else ran

    @cached_property
    def source_map(self) -> "SourceMap | None":
        if not self._units or script_owner(self.url) is Owner.RUNTIME or not map_url(self._units):
            return None
        from truestack.symbols.source_maps import load_source_map

        path = self.file if self.file and self.file.startswith("/") else None
        try:
            return load_source_map(
                path, v8_log.join_surrogates(self._units), self._scripts.read_file
            )
        except FormatError as error:
            self._scripts.map_failed(self.file or "a script", error)
            return None

    @cached_property
    def _units(self) -> str | None:
        if self._escaped_text is not None:
            escaped, self._escaped_text = self._escaped_text, None
            return v8_log.code_units(escaped)
        return self._read_from_disk()

    def _read_from_disk(self) -> str | None:
        """For a log without script text. The file must agree with what the log says of it."""
        path = file_name(self.url)
        data = self._scripts.read_file(path) if path.startswith("/") else None
        if data is None or not self.functions:
            return None
        # CommonJS keeps a byte-order mark, and ES modules drop it.
        text = data.decode("utf-8" if path == self.url else "utf-8-sig", "replace")
        units = "".join(map(chr, memoryview(text.encode("utf-16-le")).cast("H")))
        for function in self.functions[-3:]:
            _, _, line, column = function.parts
            start = units.rfind("\n", 0, function.start) + 1
            if (line, column) != (units.count("\n", 0, start) + 1, function.start - start + 1):
                return None
        return units

    @cached_property
    def _line_starts(self) -> memoryview:
        units = self._units or ""
        if units.isascii():
            codes = np.frombuffer(units.encode(), np.uint8)
            ends = codes == 0x0A
        else:
            codes = np.frombuffer(units.encode("utf-16-le", "surrogatepass"), np.uint16)
            ends = (codes == 0x0A) | (codes == 0x2028) | (codes == 0x2029)
        if "\r" in units:
            ends |= (codes == 0x0D) & np.append(codes[1:] != 0x0A, True)
        return np.append(0, np.flatnonzero(ends) + 1).data


class JsFunction:
    """One SharedFunctionInfo. Most are never sampled, so its label is parsed only on demand."""

    __slots__ = ("_is_mapped", "_named", "end", "label", "script", "start")

    def __init__(self, label: bytes) -> None:
        self.label = label
        self.script: Script | None = None
        self.start = self.end = 0
        self._named: Function | None = None
        # False also for a function that the compiler made up, which stays in the generated file.
        self._is_mapped = False

    @property
    def parts(self) -> tuple[str, str, int | None, int | None]:
        """In the log the name is as it is, and the script's name escaped."""
        url = self.script.escaped_url if self.script else None
        return split_label(self.label.decode(errors="replace"), url)

    @property
    def is_named(self) -> bool:
        return self._named is not None

    @property
    def named(self) -> Function:
        if self._named is None:
            self._named = self._name()
            if self.script and self._named.file:
                self.script.keep_text(self._named.file)
        return self._named

    def locate(self, offset: int | None) -> tuple[Function, int | None, int | None]:
        if self.script is None or offset is None:
            return self.named, None, None
        # Maglev gives offset 0 to the code that resumes a generator.
        place = self.script.place(offset or self.start)
        return self.at(*place) if place else (self.named, None, None)

    def at(self, line: int, column: int | None) -> tuple[Function, int | None, int | None]:
        """As `locate`, for a line and column in the text that V8 ran."""
        function, script = self.named, self.script
        source_map = script.source_map if script else None
        original = source_map.position(line, column or 1) if source_map else None
        if original and original.file != function.file and script and self._is_top_level(script):
            script.keep_text(original.file)
            owner = script.owner_of(original.file)
            function = Function(ANONYMOUS, Kind.JS, owner, original.file, 1, 1)
        elif not self._is_mapped:
            return function, line, column
        if original is None or original.file != function.file:
            return function, None, None
        return function, original.line, original.column

    def _is_top_level(self, bundle: Script) -> bool:
        """That runs the top level of every file, perhaps in a function that is called at once."""
        return self.named.name == ANONYMOUS and self.end - self.start > 0.9 * bundle.length

    def _name(self) -> Function:
        name, url, line, column = self.parts
        script = self.script
        file = script.file if script else file_name(v8_log.unescape(url.encode())) or None
        owner = script_owner(file)
        if script and (place := script.place(self.start)):
            line, column = place
            name = script.name_from_text(self.start, self.end, name)
            if script.source_map:
                name, original = script.source_map.function(line, column, name)
                if original is not None:
                    file, line, column = original
                    self._is_mapped = True
                    owner = script.owner_of(file)
        return Function(name or ANONYMOUS, Kind.JS, owner, file, line, column)
