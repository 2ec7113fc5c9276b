"""Scripts: the file that each stands for, its source map, and the text that a profile keeps."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from truestack.errors import FormatError
from truestack.formats import v8_log
from truestack.model.frames import Owner
from truestack.model.reports import Reports
from truestack.model.source_versions import checksum
from truestack.runtimes.v8 import deno_cache, v8_reasons
from truestack.runtimes.v8.owners import script_owner
from truestack.runtimes.v8.placement import Fit, Placement, place_script, share_a_line
from truestack.runtimes.v8.script_text import ScriptText, as_units
from truestack.symbols import source_map_reasons
from truestack.symbols.source_comments import map_url, source_url
from truestack.symbols.source_map_file import ReadFile, file_url_path

if TYPE_CHECKING:
    from truestack.runtimes.v8.functions import JsFunction
    from truestack.symbols.source_maps import SourceMap


_PLACE = re.compile(r":(-?\d{1,10})(?::(-?\d{1,10}))?\Z")
# Both a function's name and its file's may hold spaces.
_FILE_STARTS = re.compile(r" (?=/|[a-z][\w+.-]*:|native \w+\.js|\[|\Z)")
_PIECE = 1 << 20
_NAMELESS = ("", "<unknown>", "undefined")
_SERVED, _LOCAL_LINK = re.compile(r"https?://"), re.compile(r"data:|file:")
_COMPILED_BY_DENO = re.compile(r"(?:file|https?)://.*\.(?:[cm]?ts|[jt]sx)(?:[?#]|\Z)")


def file_name(url: str) -> str:
    return file_url_path(url) if url.startswith("file://") else url


def existing_place(line: int, column: int) -> tuple[int | None, int | None]:
    """Under negative offsets, V8 gives places that lie before the start of a file or a line."""
    return (line, column if column > 0 else None) if line > 0 else (None, None)


def split_label(label: str, url: str | None = None) -> tuple[str, str, int | None, int | None]:
    """The name, script, line and column in V8's "name script:line:column"."""
    line = column = None
    if place := _PLACE.search(label):
        label = label[: place.start()]
        line, column = existing_place(int(place[1]), int(place[2] or 0))
    if url and label.endswith(f" {url}"):
        return label[: -len(url) - 1], url, line, column
    if place is None:
        return label, "", None, None
    if start := _FILE_STARTS.search(label):
        return label[: start.start()], label[start.end() :], line, column
    name, _, script = label.rpartition(" ")
    return name, script, line, column


def _is_ascii_of(data: bytes, units: str) -> bool:
    """Compares in pieces, which spares a large script a third copy."""
    if len(data) != len(units) or not units.isascii():
        return False
    pieces = range(0, len(units), _PIECE)
    return all(data.startswith(units[at : at + _PIECE].encode(), at) for at in pieces)


class Scripts:
    """What all the scripts of one process share."""

    def __init__(
        self,
        reports: Reports,
        read_file: ReadFile,
        environment: Callable[[], Mapping[str, str]] = lambda: os.environ,
    ) -> None:
        """`environment` gives the process's, which says where Deno keeps its cache."""
        self.reports, self.read_file, self.environment = reports, read_file, environment
        # The cause for each file, by whether its functions have lines.
        self._faults: dict[bool, dict[str, str]] = defaultdict(dict)

    def not_mapped(self, script: "Script", cause: str, *, has_lines: bool) -> None:
        # Many packages are published without the maps that they link, which no user can mend.
        if script.owner_of(script.file) is Owner.OWN:
            self._faults[has_lines][script.file or "a script"] = cause

    def report(self) -> None:
        for has_lines, faults in self._faults.items():
            (file, cause), *others = faults.items()
            self.reports.warn(
                v8_reasons.script_not_mapped(
                    file=file, cause=cause, others=len(others), has_lines=has_lines
                )
            )


class ScriptOrigin(Protocol):
    """What V8 has told of a script. Functions are given by their label and their start."""

    def escaped_url(self) -> str: ...

    def units(self) -> str | None:
        """Its text, with a character for each UTF-16 unit. Each call reads it anew."""

    def offsets(self) -> tuple[int, int] | None:
        """Those of its first line and column, if they are told apart from any label."""

    def first_function(self) -> tuple[bytes, int] | None: ...

    def last_functions(self, count: int) -> list[tuple[bytes, int]]: ...

    def function_at(self, offset: int) -> "JsFunction | None":
        """The innermost known function around a place."""


class Script:
    """Places pass from V8's offsets to the body, and from there by a map or a shift to a file."""

    def __init__(self, scripts: Scripts, origin: ScriptOrigin) -> None:
        escaped_url = origin.escaped_url()
        self.escaped_url = "" if escaped_url in _NAMELESS else escaped_url
        self.url = v8_log.unescape(self.escaped_url.encode())
        self.origin, self._scripts = origin, scripts
        self._kept_originals: dict[str, str] = {}
        self._owners: dict[str | None, Owner] = {}
        self._map_fault: str | None = None

    @cached_property
    def text(self) -> ScriptText | None:
        units = self.origin.units()
        return self._text_from_disk() if units is None else ScriptText(units)

    @cached_property
    def file(self) -> str | None:
        if url := self._source_url or self.url:
            return file_name(url)
        # By content, so that it has the same name in every run.
        return f"<eval {checksum(self._units)}>" if self._units else None

    @cached_property
    def length(self) -> int:
        """Without the link to a source map, which may hold the whole map."""
        return len(self._units) - len(map_url(self._units) or "")

    def owner_of(self, original: str | None) -> Owner:
        """A bundle of one's own may hold dependencies, but not the other way round."""
        if original not in self._owners:
            owners = map(script_owner, (file_name(self.url), self.file, original))
            self._owners[original] = next((x for x in owners if x is not Owner.OWN), Owner.OWN)
        return self._owners[original]

    def in_body(self, offset: int) -> tuple[int, int] | None:
        return self.placement.in_body(self.text, offset) if self.text else None

    def offset_of(self, line: int, column: int) -> int | None:
        """For a place as the log writes it, with the script's line and column offsets."""
        line -= self._offsets[0]
        column -= self._offsets[1] if line == 1 else 0
        return self.text.offset(line, column) if self.text else None

    @cached_property
    def placement(self) -> Placement:
        placement = self._placement_on_disk
        if self.is_own_original:
            return placement._replace(fit=Fit.COMPILED)
        if placement.fit is Fit.COMPILED and not self.source_map:
            cause = self._map_fault or v8_reasons.COMPILED_WITHOUT_MAP
            self._scripts.not_mapped(self, cause, has_lines=False)
        elif self._map_fault:
            self._scripts.not_mapped(self, self._map_fault, has_lines=True)
        return placement

    @cached_property
    def is_own_original(self) -> bool:
        """A loader's output has the name of its original, and it is that which lines are in."""
        return bool(self.source_map and self.file and self.source_map.has_source(self.file))

    @cached_property
    def source_map(self) -> "SourceMap | None":
        if script_owner(self.url) is Owner.RUNTIME:
            return None
        read_file = self._scripts.read_file
        code = v8_log.join_surrogates(self._units[self._placement_on_disk.start :])
        if (link := map_url(code)) is None:
            if not _COMPILED_BY_DENO.match(self.url):
                return None
            cached = deno_cache.compiled_with_map(
                self.url, code, self._scripts.environment(), read_file
            )
            if cached is None:
                return None
            code = cached
        elif not link.startswith("data:") and self._was_rebuilt():
            self._map_fault = v8_reasons.FILE_WAS_REBUILT
            return None
        from truestack.symbols.source_maps import load_source_map

        path = next((x for x in (file_name(self.url), self.file or "") if x[:1] == "/"), None)
        if link and not path and _SERVED.match(self.url) and not _LOCAL_LINK.match(link):
            # It is relative to the server, so a file of that name here is another's map.
            self._map_fault = source_map_reasons.NOT_LOCAL(url=link)
            return None
        try:
            return load_source_map(path, code, read_file)
        except FormatError as error:
            self._map_fault = error.args[0]
            return None

    def keep_original(self, file: str) -> str:
        """Saves the text of a file that the map names, and gives its name in the profile."""
        if file not in self._kept_originals:
            text = self.source_map.text(file) if self.source_map else None
            keep = self._scripts.reports.texts.keep
            self._kept_originals[file] = file if text is None else keep(file, text, self)
        return self._kept_originals[file]

    @cached_property
    def kept_file(self) -> str | None:
        """As `keep_original`, for the script's own file."""
        file, written, texts = self.file, self._written, self._scripts.reports.texts
        if file is None:
            return None
        if self.is_own_original:
            return self.keep_original(file)
        fit, start, end, down, right = self.placement
        if written and fit is not Fit.UNRELATED:
            return texts.keep(file, v8_log.join_surrogates(written), self)
        if fit is Fit.STAND_IN:
            return file
        # The name stays with the file, if a loader has only borrowed it for code of its own.
        if written and not share_a_line(self._units, written):
            texts.keep(file, v8_log.join_surrogates(written), self)
        body = v8_log.join_surrogates(self._units[start:end])
        if down or right:
            return texts.keep_piece(file, body, down, right, may_join=not written, holder=self)
        return texts.keep(file, body, self)

    @property
    def _units(self) -> str:
        return self.text.units if self.text else ""

    @cached_property
    def _source_url(self) -> str | None:
        if script_owner(self.url) is Owner.RUNTIME or not (url := source_url(self._units)):
            return None
        return v8_log.join_surrogates(url)

    @cached_property
    def _written(self) -> str | None:
        """The file as it is on disk, in UTF-16 units."""
        path = self.file or ""
        data = self._scripts.read_file(path) if path.startswith("/") else None
        if data is None:
            return None
        if _is_ascii_of(data, self._units):
            return self._units
        written = as_units(data.decode("utf-8-sig", "replace"))
        return self._units if written == self._units else written

    @cached_property
    def _placement_on_disk(self) -> Placement:
        down, right = self._offsets
        # As in V8's stack traces, a script with a sourceURL is not a piece of a larger file.
        if self._source_url:
            down, right = min(down, 0), min(right, 0)
        text = self.text or ScriptText("")
        return place_script(text, (down, right), self.file or "", self._written)

    @cached_property
    def _offsets(self) -> tuple[int, int]:
        """The log has no record of them, but adds them to the place in each function's label."""
        if (told := self.origin.offsets()) is not None:
            return told
        first = self.origin.first_function()
        if first is None or self.text is None:
            return 0, 0
        label, start = first
        logged = _PLACE.search(label.decode(errors="replace"))
        if logged is None or (place := self.text.place(start)) is None:
            return 0, 0
        line, column = place
        return int(logged[1]) - line, int(logged[2]) - column if line == 1 and logged[2] else 0

    def _was_rebuilt(self) -> bool:
        """Then the map on disk is that of the file on disk."""
        written = self._written
        is_other = self._placement_on_disk.fit is Fit.UNRELATED
        return bool(is_other and written and written not in self._units and map_url(written))

    def _text_from_disk(self) -> ScriptText | None:
        """For a log without script text. The file must agree with what the log says of it."""
        path = file_name(self.url)
        data = self._scripts.read_file(path) if path.startswith("/") else None
        first = self.origin.first_function()
        if data is None or first is None:
            return None
        # CommonJS keeps a byte-order mark, and ES modules drop it.
        encoding = "utf-8" if path == self.url else "utf-8-sig"
        text = ScriptText(as_units(data.decode(encoding, "replace")))
        agrees = all(
            split_label(label.decode(errors="replace"))[2:] == text.place(start)
            for label, start in self.origin.last_functions(3) or [first]
        )
        return text if agrees else None
