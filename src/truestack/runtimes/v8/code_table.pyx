# cython: wraparound=False, auto_pickle=False
"""What one isolate's log says is alive: code, functions and scripts, as rows of a few numbers.

Most code is never sampled, so a row holds no text. It has a `source`: the block of the log that
holds its line, with the line's offset; or else the record, if V8LogReader had to parse the line.
Rows refer to nothing but sources and other rows, so the garbage collector need not know them.

V8 logs no deaths. They follow from three facts: two objects never overlap, a page that is freed or
newly allocated holds none, and a function needs its bytecode to run or to be inlined.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, strlen

from collections import deque

include "span_index.pxi"
include "log_lines.pxi"

cpdef enum Tier:
    UNKNOWN, INTERPRETER, SPARKPLUG, MAGLEV, TURBOFAN

cpdef enum:
    # kPageSizeBits, in V8's src/base/build_config.h. Pages are aligned to their size.
    PAGE_BYTES = 1 << 18

cdef enum:
    LARGEST_OBJECT = 1 << 28
    # Samples see new bytecode up to this early, so that a step of the replay serves many lines.
    EARLY_NS = 5_000_000
    # And this early where it replaces other bytecode, which takes a full collection in between.
    EARLY_REPLACEMENT_NS = 200_000
    # Bytecode outlasts its death by this much, which covers any error in the log's clock.
    GRACE_NS = 250_000_000
    NEVER = -1

cdef uint64_t ADDRESS_LIMIT = 1ULL << 63


@cython.final
@cython.no_gc
cdef class ScriptRow:
    """`source` is None if the log lacks its text."""

    cdef readonly object source
    # Those that are alive, and at most as many that are not. None if there are none.
    cdef list _functions
    # The line of the function that starts first, which stays known after its death.
    cdef readonly object first_source
    cdef readonly int64_t id
    cdef readonly uint32_t line, first_line
    cdef readonly int32_t first_start
    cdef int32_t living
    # Its text will be logged again before any new code of it is.
    cdef uint8_t is_repeated
    cdef readonly uint8_t is_dead

    @property
    def functions(self):
        return [each for each in self._functions or () if not (<FunctionRow>each).is_dead]

    def function_at(self, int64_t offset):
        """The innermost living function around a place."""
        cdef FunctionRow each, best = None
        for each in self._functions or ():
            if not each.is_dead and each.source_start <= offset <= each.source_end:
                if best is None or _length(each) < _length(best):
                    best = each
        return best


@cython.final
@cython.no_gc
cdef class FunctionRow(Span):
    """A SharedFunctionInfo. Its source is the line of its first code."""

    cdef readonly object source
    cdef readonly ScriptRow script
    # Its compilations until it is reported. These two spare most functions a list.
    cdef int64_t interpreted_at, baseline_at
    cdef list later_history
    cdef readonly uint32_t line
    cdef uint32_t label_hash
    cdef readonly int32_t source_start, source_end
    cdef int32_t living
    cdef uint8_t had_bytecode, is_reported
    cdef readonly uint8_t is_dead

    def report(self):
        """Its (time, tier) so far. Later ones go to the table's `compiled`."""
        history = [(self.interpreted_at, <int>INTERPRETER), (self.baseline_at, <int>SPARKPLUG)]
        history += self.later_history or ()
        self.interpreted_at = self.baseline_at = NEVER
        self.later_history, self.is_reported = None, True
        return [each for each in history if each[0] != NEVER]


@cython.final
@cython.no_gc
cdef class CodeRow(Span):
    """Code at one address: a move makes a new row. `function` is None for stubs and regexps."""

    cdef readonly object source
    cdef readonly FunctionRow function
    # None, the source of its code-source-info line, or a tuple of that and the inlined functions.
    cdef object info
    # For bytecode, the step of the replay from which it is here.
    cdef readonly int64_t time
    cdef readonly uint32_t line, info_line
    cdef readonly uint8_t tier, is_bytecode
    # It is known to have died before the first sample.
    cdef readonly uint8_t died_unsampled

    @property
    def info_source(self):
        return self.info[0] if type(self.info) is tuple else self.info

    @property
    def inlined(self):
        """What the addresses in its line held when that was written."""
        return self.info[1] if type(self.info) is tuple else ()


@cython.final
@cython.no_gc_clear
cdef class CodeTable:
    """Times are nanoseconds since the log began, and never go back.

    The table is as of the last line read, which is ahead of the samples. Machine code is left in
    `news`, for the code map. Bytecode stays here, so what has died is kept until `advance` has
    passed its death, and `bytecode_at` answers for the time given to `advance`.
    """

    cdef readonly int64_t time
    # A move has no time of its own, but is known to be later than this.
    cdef public int64_t moves_after
    # When V8 stopped logging for a while, if no line since then has been read; or else -1.
    cdef public int64_t suspended_at
    # No sample precedes this. Earlier compilations are reported only for sampled functions.
    cdef public int64_t sampled_since
    # The numbers of code kinds differ between versions, so they are learned.
    cdef public int64_t builtin_kind, bytecode_kind
    cdef public uint64_t builtins_start, builtins_end
    cdef public bint knows_version, logs_pages, announces_bytecode
    cdef readonly bint has_code, has_positions
    cdef public Py_ssize_t unknown_moves
    # Whoever takes from these lists puts an empty one in its place.
    # Rows of new code, and (time, start, destination) for moves.
    cdef public list news
    # (time, function, tier) for optimized code, and for any code of a reported function.
    cdef public list compiled
    # (time, script) for each script whose top level was compiled.
    cdef public list loaded
    # The times at which to call `advance`.
    cdef public list steps
    # New functions, for as long as the log has shown no positions.
    cdef public list unplaced
    # (name, script) for new scripts that may have one. The name is None if the log lacks the text.
    cdef public list named_scripts

    cdef SpanIndex _code, _functions
    cdef dict _scripts
    # Dead bytecode by start, oldest first; and the same rows in order of death.
    cdef dict _departed
    cdef list _undated, _freed_lately
    cdef object _dated
    cdef set _untouched
    cdef object _arrivals
    cdef int64_t _step, _replayed

    def __cinit__(self):
        self.suspended_at = self.builtin_kind = self.bytecode_kind = self._replayed = NEVER
        self.news, self.compiled, self.steps, self.unplaced = [], [], [], []
        self.named_scripts, self.loaded, self._freed_lately = [], [], []
        self._code, self._functions = SpanIndex(), SpanIndex()
        self._scripts, self._departed = {}, {}
        self._undated, self._dated, self._arrivals = [], deque(), deque()

    def __dealloc__(self):
        # A script and its functions are the only cycle among rows.
        if self._scripts is not None:
            for script in self._scripts.values():
                (<ScriptRow>script)._functions = None

    @property
    def counts(self):
        """Of the rows that are held: code, functions and scripts."""
        departed = len(self._undated) + len(self._dated)
        return self._code.count + departed, self._functions.count, len(self._scripts)

    def scan(self, block, bytes text not None, Py_ssize_t at):
        """Takes lines from `at` on. Gives the bounds of the first run that it leaves to the caller.

        `text` is that of `block`, and ends with a newline.
        """
        cdef Text first = text, end = first + len(text), start
        cdef Text line_start = first + min(max(at, 0), len(text)), left_from = NULL
        cdef Line line
        while line_start != end:
            line = Line(line_start, <Text>memchr(line_start, c'\n', end - line_start), False)
            if line.end == NULL or line_start - first > INT32_MAX:
                return (line_start if left_from == NULL else left_from) - first, len(text)
            if left_from == NULL:
                if not self._take_line(&line, block, line_start - first):
                    left_from = line_start
            elif self._may_take(&line):
                break
            line_start = line.end + 1
        start = line_start if left_from == NULL else left_from
        return start - first, line_start - first

    def saw_time(self, int64_t time):
        self._saw_time(time)

    def add_function_code(
        self, record, uint64_t start, size, uint64_t function, bytes label not None, int64_t kind,
        Tier tier,
    ):
        cdef Text text = label
        cdef uint32_t label_hash = hash_of(text, text + len(label))
        self._add_function_code(
            record, 0, start, _clamped(size), function, label_hash, kind, tier
        )

    def add_other_code(self, uint64_t start, size):
        """Only takes its place: the caller announces it."""
        self.has_code = True
        if start < ADDRESS_LIMIT:
            self._place(_code_row(None, 0, start, _clamped(size)))

    def describe(self, record, uint64_t start, script, int32_t first, int32_t last, inlined):
        cdef CodeRow code = self._described(start, script % ADDRESS_LIMIT, first, last)
        if code is not None:
            functions = tuple([self._functions.at(each) for each in inlined])
            code.info = (record, functions)

    def add_script(self, number, bytes name not None, source):
        self._add_script(number % ADDRESS_LIMIT, name, source, 0)

    def move_code(self, uint64_t start, uint64_t destination):
        self._move_code(start, destination)

    def move_function(self, uint64_t start, uint64_t destination):
        self._move_function(start, destination)

    def delete_code(self, uint64_t start):
        cdef CodeRow code = <CodeRow>self._code.at(start)
        if code is not None:
            self._kill(code)

    def clear_page(self, uint64_t start):
        if start < ADDRESS_LIMIT:
            self._clear(start, start + PAGE_BYTES)

    def watch_pages(self):
        """Gives the starts of all that hold rows. A page leaves that set when it gets a new one."""
        cdef uint64_t bucket
        self._untouched = set()
        for bucket in list(self._code.buckets) + list(self._functions.buckets):
            self._untouched.add((bucket << BUCKET_BITS) // PAGE_BYTES * PAGE_BYTES)
        return self._untouched

    def forget_scripts(self, large):
        """The log will repeat a script's text before using it, unless its source is this `large`."""
        cdef ScriptRow script
        for script in list(self._scripts.values()):
            if not script.is_repeated and getattr(script.source, "size", 0) < large:
                script.is_repeated = True
                self._drop_if_unused(script)

    def function_spanning(self, script, int64_t start, int64_t end):
        cdef ScriptRow row = self._scripts.get(script)
        cdef FunctionRow each
        for each in reversed(row._functions or []) if row is not None else ():
            if each.source_start == start and each.source_end == end and not each.is_dead:
                return each
        return None

    def code_at(self, uint64_t start):
        return self._code.at(start)

    def bytecode_at(self, start):
        if not 0 <= start < ADDRESS_LIMIT:
            return None
        cdef CodeRow code = <CodeRow>self._code.at(start)
        if code is not None and code.is_bytecode and code.time <= self._replayed:
            return code
        for code in reversed(self._departed.get(start, ())):
            if code.time <= self._replayed:
                return code
        return None

    def advance(self, int64_t time):
        """Gives the starts at which bytecode has come or gone since the last call."""
        cdef list changed = [], rows
        self._replayed = max(self._replayed, time)
        while self._arrivals and self._arrivals[0][0] <= time:
            changed.append(self._arrivals.popleft()[1])
        while self._dated and self._dated[0][0] + GRACE_NS <= time:
            start = self._dated.popleft()[1]
            rows = self._departed[start]
            del rows[0]
            if not rows:
                del self._departed[start]
                changed.append(start)
        return changed

    cdef bint _may_take(self, Line* line) noexcept:
        """Whether a line is worth ending a run for, such as one of builtins or of ticks."""
        cdef Creation creation
        if not self.knows_version:
            return take(line, b"code-creation,")
        if take(line, b"code-creation,"):
            return read_creation(line, &creation)
        return (
            take(line, b"code-source-info,") or take(line, b"script-source,")
            or take(line, b"code-move,") or take(line, b"sfi-move,")
            or take(line, b"new,MemoryChunk,") or take(line, b"delete,MemoryChunk,")
        )

    cdef int _take_line(self, Line* line, block, uint32_t offset) except -1:
        cdef uint64_t start, destination
        cdef int64_t number
        cdef bint is_code
        cdef Text name
        if not self.knows_version:
            return False
        if take(line, b"code-creation,"):
            return self._take_creation(line, block, offset)
        if take(line, b"code-source-info,"):
            return self._take_source_info(line, block, offset)
        if take(line, b"script-source,"):
            number = decimal_field(line)
            name = line.at
            skip_field(line)
            if not line.is_irregular:
                self._add_script(number, name[: line.at - 1 - name], block, offset)
            return not line.is_irregular
        is_code = take(line, b"code-move,")
        if is_code or take(line, b"sfi-move,"):
            start = address_field(line)
            destination = address(line)
            if has_ended(line) and is_code:
                self._move_code(start, destination)
            elif has_ended(line):
                self._move_function(start, destination)
            return has_ended(line)
        # From V8 12.4 on, a deletion gives an address in malloc's memory, and so clears nothing.
        if take(line, b"new,MemoryChunk,") or take(line, b"delete,MemoryChunk,"):
            start = address(line)
            if self.logs_pages and not line.is_irregular and start % PAGE_BYTES == 0:
                self._clear(start, start + PAGE_BYTES)
            return not line.is_irregular
        return False

    cdef int _take_creation(self, Line* line, block, uint32_t offset) except -1:
        cdef Creation new
        cdef CodeRow code
        if not read_creation(line, &new):
            return False
        self._saw_time(1000 * new.time_us)
        # A function that has no code of its own, as an asm.js module, is logged at a builtin.
        if self.builtins_start <= new.start < self.builtins_end:
            return True
        if new.is_regexp:
            self.has_code = True
            code = _code_row(block, offset, new.start, new.size)
            self._place(code, 0, self.time < self.sampled_since)
            self._announce(code, new.size)
            return True
        if new.mark == c'~' and new.kind != self.builtin_kind:
            self.bytecode_kind = new.kind
        self._add_function_code(
            block, offset, new.start, new.size, new.function, new.label_hash, new.kind,
            _tier_of(new.mark),
        )
        return True

    cdef int _take_source_info(self, Line* line, block, uint32_t offset) except -1:
        cdef SourceInfo info
        if not read_source_info(line, &info):
            return False
        cdef CodeRow code = self._described(
            info.start, info.script, info.function_start, info.function_end
        )
        if code is None:
            return True
        code.info, code.info_line = block, offset
        if info.inlined != line.end:
            line.at, functions = info.inlined, []
            while take(line, b"S"):
                functions.append(self._functions.at(address(line)))
            code.info = (block, tuple(functions))
        return True

    cdef int _saw_time(self, int64_t time) except -1:
        self.time = max(self.time, time)
        if NEVER != self.suspended_at < self.time:
            # They may have moved meanwhile.
            self.suspended_at, self._functions = NEVER, SpanIndex()
        # What a collection has moved or freed is surely gone by the next line that has a time.
        if self._freed_lately:
            for code in self._freed_lately:
                (<CodeRow>code).died_unsampled = self.time < self.sampled_since
            self._freed_lately = []
        if self._undated:
            # What died before the first sample needs no grace.
            time = self.time - GRACE_NS if self.time < self.sampled_since else self.time
            self._dated.extend([(time, start) for start in self._undated])
            self._undated = []
        return 0

    cdef int _add_function_code(
        self, source, uint32_t line, uint64_t start, int64_t size, uint64_t function_address,
        uint32_t label_hash, int64_t kind, Tier tier,
    ) except -1:
        self.has_code = True
        if start >= ADDRESS_LIMIT:
            return 0
        cdef FunctionRow function = <FunctionRow>self._functions.at(function_address)
        # New bytecode at a known function's address is that of another one.
        if function is None or kind == self.bytecode_kind or function.label_hash != label_hash:
            function = self._new_function(source, line, function_address, label_hash)
        cdef CodeRow code = _code_row(source, line, start, size)
        code.function, code.tier = function, tier
        # With --interpreted-frames-native-stack, a function's copy of the interpreter is a builtin.
        code.is_bytecode = tier == INTERPRETER and kind != self.builtin_kind
        function.living += 1
        function.had_bytecode |= code.is_bytecode
        self._note_compilation(function, tier)
        self._place(code, 0, self.time < self.sampled_since)
        if self.announces_bytecode or not code.is_bytecode:
            self._announce(code, size)
        return 0

    cdef FunctionRow _new_function(self, source, uint32_t line, uint64_t start, uint32_t label_hash):
        cdef FunctionRow function = FunctionRow.__new__(FunctionRow)
        function.source, function.line, function.label_hash = source, line, label_hash
        function.interpreted_at = function.baseline_at = NEVER
        function.size = 1
        self._place_function(function, start)
        if not self.has_positions:
            self.unplaced.append(function)
        return function

    cdef int _place_function(self, FunctionRow function, uint64_t start) except -1:
        function.start = start
        if 0 < start < ADDRESS_LIMIT:
            earlier = self._functions.at(start)
            if earlier is not None:
                self._functions.remove(earlier)
            self._functions.add(function)
            self._touch(start)
        return 0

    cdef int _note_compilation(self, FunctionRow function, Tier tier) except -1:
        if tier == UNKNOWN:
            return 0
        if function.is_reported or (tier >= MAGLEV and self.time >= self.sampled_since):
            self.compiled.append((self.time, function, <int>tier))
        elif tier == INTERPRETER and function.interpreted_at == NEVER:
            function.interpreted_at = self.time
        elif tier == SPARKPLUG and function.baseline_at == NEVER:
            function.baseline_at = self.time
        elif function.later_history is None:
            function.later_history = [(self.time, <int>tier)]
        else:
            function.later_history.append((self.time, <int>tier))
        return 0

    cdef int _announce(self, CodeRow code, int64_t size) except -1:
        if code.size == size:
            self.news.append(code)
        return 0

    cdef int _place(self, CodeRow code, int64_t not_before=0, bint is_history=False) except -1:
        """With `is_history` this is known to precede every sample, so none needs what it replaces."""
        self._clear_code(code.start, code.start + code.size, is_history)
        self._code.add(code)
        self._touch(code.start)
        code.time = max(self.time, not_before)
        if not code.is_bytecode or self.announces_bytecode:
            return 0
        if is_history:
            code.time = NEVER
            return 0
        cdef bint replaces = bool(self._departed) and code.start in self._departed
        if not self.steps or code.time > self._step + (EARLY_REPLACEMENT_NS if replaces else EARLY_NS):
            self._step = max(self._step, code.time)
            self.steps.append(self._step)
        code.time = self._step
        self._arrivals.append((self._step, code.start))
        return 0

    cdef int _touch(self, uint64_t start) except -1:
        if self._untouched:
            self._untouched.discard(start - start % PAGE_BYTES)
        return 0

    cdef int _clear_code(self, uint64_t start, uint64_t end, bint is_history=False) except -1:
        cdef Span found = self._code.first_within(start, end)
        while found is not None:
            self._kill(<CodeRow>found, is_history)
            found = self._code.first_within(found.start, end)
        return 0

    cdef int _clear(self, uint64_t start, uint64_t end) except -1:
        self._clear_code(start, end)
        cdef Span found = self._functions.first_within(start, end)
        while found is not None:
            self._functions.remove(found)
            found = self._functions.first_within(found.start, end)
        return 0

    cdef int _kill(self, CodeRow code, bint is_history=False) except -1:
        code.died_unsampled = is_history
        if is_history:
            self._code.remove(code)
        else:
            self._vacate(code)
            if not code.is_bytecode and self.time < self.sampled_since:
                self._freed_lately.append(code)
        cdef FunctionRow function = code.function
        if function is None:
            return 0
        function.living -= 1
        # Bytecode from a snapshot is never logged, so such a function may live on without code.
        if function.living == 0 and function.had_bytecode:
            if self._functions.at(function.start) is function:
                self._functions.remove(function)
            function.is_dead = True
            if function.script is not None:
                self._lose_function(function.script)
        return 0

    cdef int _vacate(self, CodeRow code) except -1:
        self._code.remove(code)
        if code.is_bytecode and not self.announces_bytecode:
            start = code.start
            self._departed.setdefault(start, []).append(code)
            self._undated.append(start)
        return 0

    cdef int _lose_function(self, ScriptRow script) except -1:
        script.living -= 1
        if script._functions is not None and len(script._functions) > 2 * script.living:
            script._functions = script.functions or None
        return self._drop_if_unused(script)

    cdef int _drop_if_unused(self, ScriptRow script) except -1:
        """A script without code may still have functions that V8 has yet to compile."""
        if script.living == 0 and script.is_repeated and self._scripts.get(script.id) is script:
            script.is_dead = True
            del self._scripts[script.id]
        return 0

    cdef int _move_code(self, uint64_t start, uint64_t destination) except -1:
        cdef CodeRow old = <CodeRow>self._code.at(start), new
        if old is None or destination >= ADDRESS_LIMIT:
            self.unknown_moves += 1
            return 0
        new = _code_row(old.source, old.line, destination, old.size)
        new.function, new.tier, new.is_bytecode = old.function, old.tier, old.is_bytecode
        new.info, new.info_line = old.info, old.info_line
        self._vacate(old)
        self._place(new, self.moves_after)
        if self.announces_bytecode or not new.is_bytecode:
            self.news.append((self.time, start, destination))
        return 0

    cdef int _move_function(self, uint64_t start, uint64_t destination) except -1:
        cdef FunctionRow function = <FunctionRow>self._functions.at(start)
        if function is not None:
            self._functions.remove(function)
            self._place_function(function, destination)
        return 0

    cdef ScriptRow _add_script(self, int64_t number, bytes name, source, uint32_t line):
        cdef ScriptRow script = self._scripts.get(number)
        if script is not None and script.is_repeated:
            script.is_repeated = False
            return script
        if script is not None:
            script._functions, script.is_dead = None, True
        script = self._scripts[number] = ScriptRow.__new__(ScriptRow)
        script.id, script.source, script.line = number, source, line
        if name != b"<unknown>":
            self.named_scripts.append((name, script))
        return script

    cdef CodeRow _described(self, uint64_t start, int64_t number, int32_t first, int32_t last):
        """The code that a code-source-info line is about, whose function now has its script."""
        cdef CodeRow code = <CodeRow>self._code.at(start)
        if code is None or code.function is None:
            return None
        self.has_positions = True
        cdef FunctionRow function = code.function
        if function.script is not None:
            return code
        cdef ScriptRow script = self._scripts.get(number)
        if script is None:
            script = self._add_script(number, None, None, 0)
        function.script, function.source_start, function.source_end = script, first, last
        script.living += 1
        if script._functions is None:
            script._functions = [function]
        else:
            script._functions.append(function)
        if script.first_source is None and first == 0 and self.time >= self.sampled_since:
            self.loaded.append((self.time, script))
        if script.first_source is None or script.first_start < 0 or 0 <= first < script.first_start:
            script.first_source, script.first_line = function.source, function.line
            script.first_start = first
        return code


cdef inline int64_t _length(FunctionRow function) noexcept:
    return <int64_t>function.source_end - function.source_start


cdef inline int64_t _clamped(size) except? -1:
    return min(max(size, 0), LARGEST_OBJECT + 1)


cdef CodeRow _code_row(source, uint32_t line, uint64_t start, int64_t size):
    cdef CodeRow code = CodeRow.__new__(CodeRow)
    code.source, code.line, code.start = source, line, start
    code.size = size if 0 < size <= LARGEST_OBJECT else 1
    return code


cdef inline Tier _tier_of(unsigned char mark) noexcept:
    """Bytecode loses its mark when optimization is disabled for the function."""
    if mark == c'^':
        return SPARKPLUG
    if mark == c'+':
        return MAGLEV
    return TURBOFAN if mark == c'*' else INTERPRETER
