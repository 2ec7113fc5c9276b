from collections.abc import Iterable, Sequence
from enum import IntEnum

from truestack.runtimes.v8.log_store import Source

PAGE_BYTES: int

class Tier(IntEnum):
    UNKNOWN = 0
    INTERPRETER = 1
    SPARKPLUG = 2
    MAGLEV = 3
    TURBOFAN = 4

class ScriptRow:
    id: int
    source: Source | None
    line: int
    first_source: Source | None
    first_line: int
    first_start: int
    is_dead: int
    functions: list[FunctionRow]
    def function_at(self, offset: int) -> FunctionRow | None: ...

class FunctionRow:
    source: Source
    line: int
    script: ScriptRow | None
    source_start: int
    source_end: int
    is_dead: int
    def report(self) -> list[tuple[int, int]]: ...

class CodeRow:
    start: int
    size: int
    time: int
    source: Source
    line: int
    info_source: Source | None
    info_line: int
    inlined: Sequence[FunctionRow | None]
    function: FunctionRow | None
    tier: int
    is_bytecode: int
    died_unsampled: int

class CodeTable:
    time: int
    moves_after: int
    suspended_at: int
    sampled_since: int
    builtin_kind: int
    bytecode_kind: int
    builtins_start: int
    builtins_end: int
    knows_version: bool
    logs_pages: bool
    announces_bytecode: bool
    has_code: bool
    has_positions: bool
    unknown_moves: int
    news: list[CodeRow | tuple[int, int, int]]
    compiled: list[tuple[int, FunctionRow, int]]
    loaded: list[tuple[int, ScriptRow]]
    steps: list[int]
    unplaced: list[FunctionRow]
    named_scripts: list[tuple[bytes | None, ScriptRow]]
    counts: tuple[int, int, int]
    def scan(self, block: Source, text: bytes, at: int) -> tuple[int, int]: ...
    def saw_time(self, time: int) -> None: ...
    def add_function_code(
        self,
        record: Source,
        start: int,
        size: int,
        function: int,
        label: bytes,
        kind: int,
        tier: Tier,
    ) -> None: ...
    def add_other_code(self, start: int, size: int) -> None: ...
    def describe(
        self, record: Source, start: int, script: int, first: int, last: int, inlined: Iterable[int]
    ) -> None: ...
    def add_script(self, number: int, name: bytes, source: Source) -> None: ...
    def move_code(self, start: int, destination: int) -> None: ...
    def move_function(self, start: int, destination: int) -> None: ...
    def delete_code(self, start: int) -> None: ...
    def clear_page(self, start: int) -> None: ...
    def watch_pages(self) -> set[int]: ...
    def forget_scripts(self, large: int) -> None: ...
    def function_spanning(self, script: int, start: int, end: int) -> FunctionRow | None: ...
    def code_at(self, start: int) -> CodeRow | None: ...
    def bytecode_at(self, start: int) -> CodeRow | None: ...
    def advance(self, time: int) -> list[int]: ...
