"""Seeded calls, sound and wrong, made on truestack.emit and listed for programs/calls.c."""

import copy
import random
from collections import Counter

from truestack.emit import Cfi, Code, EmitError, Function, JitDump, Position, Script
from truestack.emit.source_positions import check_function
from truestack.emit.targets import target

_LETTERS = 'ab_ /"\\\n\t\b\f\r\x01\x7f\x80\u07ff\u0800\ud7ff\ufffd\uffff\U00010000\U0010ffff'
_KINDS = ("jit", "jit", "js", "python", "wasm", "regexp", "builtin", "native")
# Around each boundary between two forms of a CFI advance.
_STEPS = (0, 1, 1, 1, 2, 3, 5, 63, 64, 255, 256)
_LONG_STEPS = (65535, 65536)
_SIZES = (8, 16, 16, 32, 120, 128, 512, 520, 1024, 2**20)


class Calls:
    """`script` is the C program's input, and `answers` the lines that it must print."""

    def __init__(self, architecture):
        self.script, self.answers, self.counts = bytearray(), [], Counter()
        self._architecture, self._target = architecture, target(architecture)
        self._numbers = self._target.registers

    def add_dump(self, seed, python_folder, c_folder):
        self._random = random.Random(seed)
        unwinding = self._chance(0.8)
        for _ in range(1 + self._chance(0.2)):
            self._call("open", str(c_folder), unwinding)
            options = {"unwinding": unwinding, "architecture": self._architecture}
            with JitDump(python_folder, **options) as self._dump:
                self._define()
                self._loaded, self._has_refused = {}, False
                steps = [self._load] * 4 + [self._move] * 2 + [self._unload, self._deopt]
                for _ in range(self._random.randrange(40)):
                    (self._warn if self._chance(0.03) else self._pick(steps))()
            self._call("close")

    def _chance(self, share):
        return self._random.random() < share

    def _pick(self, choices):
        return self._random.choice([*choices])

    def _call(self, name, *arguments, making=lambda: None):
        """Returns whether emit accepted it."""
        self.script += name.encode()
        for each in arguments:
            if isinstance(each, int):
                self.script += b" %d" % each
            else:
                data = each.encode() if isinstance(each, str) else each
                self.script += b" -1:" if data is None else b" %d:%s" % (len(data), data)
        self.script += b"\n"
        try:
            answer = making()
        except EmitError:
            answer = "refused"
        self.answers.append(answer if isinstance(answer, str) else "")
        self.counts[name, answer != "refused"] += 1
        return answer != "refused"

    def _text(self, least=0):
        length = self._pick((least, 1, 2, 5, 5, 20, 300))
        return "".join(self._random.choices(_LETTERS, k=length))

    def _optional_text(self):
        return self._text() if self._chance(0.6) else None

    def _place(self):
        return self._pick((None, 1, 1, 2, 3, 70000, 2**31 - 1))

    def _define(self):
        scripts = [Script(self._text(), self._optional_text()) for _ in range(2)]
        scripts += scripts[0], Script(scripts[0].name, "")
        for slot, script in enumerate(scripts):
            self._call("script", slot, *script)
        self._functions = []
        while len(self._functions) < 8:
            script = self._random.randrange(-2, len(scripts))
            function = Function(self._text(1))
            if self._functions and self._chance(0.3):
                function = self._pick(self._functions)
                script = scripts.index(function.script) if function.script else -1
            elif self._chance(0.8):
                places = self._place(), self._place()
                details = *places, self._pick(_KINDS), self._chance(0.3)
                function = Function(function.name, None, *details)
            function = function._replace(script=scripts[script] if script >= 0 else None)
            if self._chance(0.05):
                function = function._replace(
                    **self._pick(({"name": ""}, {"kind": "kernel"}, {"column": 2**31}))
                )
            name, _, line, column, kind, internal = function
            numbers = len(self._functions), script, internal, line or 0, column or 0
            making = lambda: check_function(function)  # noqa: B023, E731
            if self._call("function", *numbers, name, kind, making=making):
                self._functions.append(function)

    def _position(self, function):
        if self._chance(0.005):
            function = self._pick(self._functions)
        position = Position(function, self._pick((1, 2, None)), self._place())
        is_deep = self._chance(0.002)
        for _ in range(self._pick((999, 1000) if is_deep else (0, 0, 1, 1, 2, 4))):
            callee = self._pick(self._functions[:3])
            position = Position(callee, self._pick((1, 2)), self._pick((None, 7)), position)
        return position

    def _listed(self, position):
        chain = []
        while position:
            function, line, column, position = position
            chain += self._functions.index(function), line or 0, column or 0
        return len(chain) // 3, *chain

    def _address(self, *, is_loaded):
        if is_loaded and self._loaded and self._chance(0.95):
            return self._pick(self._loaded)
        if self._loaded and self._chance(0.5):
            start = self._pick(self._loaded)
            near = self._pick((-1, 0, self._loaded[start].size - 1, self._loaded[start].size))
            return max(0, start + self._pick((near, -8 * self._random.randrange(60))))
        if self._chance(0.03):
            return self._pick((0, 2**63 - 16, 2**63))
        return self._random.randrange(1, 2 ** self._pick((20, 47)))

    def _load(self):
        cfi, last_offset = self._cfi() if self._chance(0.8) else (None, 0)
        if cfi is None:
            self._call("new", 0, 0)
        size = max(0, last_offset + self._pick((-1, 0, *range(1, 30))))
        function, address = self._pick(self._functions), self._address(is_loaded=False)
        offsets = [self._random.randint(0, size) for _ in range(self._pick((0, 0, 1, 3, 12)))]
        offsets = sorted(offsets) + [self._pick((0, size + 1))] * self._chance(0.03)
        rows = [(offset, self._position(function)) for offset in offsets]
        instructions, tier = self._random.randbytes(size), self._optional_text()
        metadata = b"\xee" * self._pick((0, 0, 3, 24))

        def making():
            if cfi is False:
                raise EmitError("its CFI was refused")
            code = Code(function, instructions, cfi, metadata=metadata, positions=rows, tier=tier)
            self._dump.load(code, address)
            self._loaded[address] = code
            return f"{code.unwinding_offset} {code.to_bytes()[size:].hex()}"

        listed = [number for at, position in rows for number in (at, *self._listed(position))]
        head = address, self._functions.index(function), instructions, len(metadata), tier
        if not self._call("load", *head, len(rows), *listed, making=making):
            self._refuse(address, size)

    def _move(self):
        old, new = self._address(is_loaded=True), self._address(is_loaded=False)
        instructions = self._loaded[old].instructions(new) if old in self._loaded else b""
        if self._call("move", old, new, instructions, making=lambda: self._dump.move(old, new)):
            self._loaded[new] = self._loaded.pop(old)
        else:
            self._refuse(new, len(instructions) or 1, moving=old)

    def _refuse(self, address, size, moving=None):
        """What the header does where emit raises, since a JIT in C goes on."""
        if not self._has_refused:
            self._dump.warn("Some code has no name, since tsj_load or tsj_move refused it.")
        self._has_refused = True
        for start, code in sorted(self._loaded.items()):
            if start != moving and max(start, address) < min(start + code.size, address + size):
                self._dump.free(start)
                del self._loaded[start]

    def _unload(self):
        address = self._address(is_loaded=True)
        if self._call("unload", address, making=lambda: self._dump.free(address)):
            del self._loaded[address]

    def _deopt(self):
        address = self._address(is_loaded=True)
        code = self._loaded.get(address)
        position = self._position(code.function if code else self._functions[0])
        reason, kind, explanation = self._text(), self._optional_text(), self._optional_text()
        words = {"explanation": explanation} | ({} if kind is None else {"kind": kind})
        self._call(
            "deopt",
            *(address, *self._listed(position), reason, kind, explanation),
            making=lambda: self._dump.deopt(address, position, reason, **words),
        )

    def _warn(self):
        text = self._text()
        self._call("warn", text, making=lambda: self._dump.warn(text))

    def _cfi(self):
        """Gives False for a builder that was refused. Most wrong steps are passed over."""
        cfi, offset, undoing = Cfi(self._architecture), 0, []
        self._call("new", 1, 0)
        alignment = self._target.architecture.code_alignment
        ahead = self._random.randrange(12)
        while ahead or undoing:
            steps = self._pick(_LONG_STEPS if self._chance(0.002) else _STEPS)
            offset += alignment * steps - self._chance(0.02)
            if not self._report(cfi, "at", offset):
                return False, offset
            step, undo = self._cfi_step() if ahead else (undoing.pop(), None)
            if self._chance(0.06) or _accepts(cfi, step):
                if not self._report(cfi, *step):
                    return False, offset
                undoing += [undo] * bool(undo)
            if ahead == 1 and self._chance(0.2):
                # An early exit, after which the frame is still there at the code's end.
                undoing = [("restore_state",), *undoing, ("remember_state",)]
            elif ahead == 1 and self._chance(0.05):
                undoing = []
            ahead = max(0, ahead - 1)
        return cfi, offset

    def _cfi_step(self):
        preserved = [name for name, n in self._numbers.items() if n in self._target.preserved]
        first, second = (self._pick(self._pick((preserved, self._numbers))) for _ in range(2))
        size = self._pick(_SIZES) + 4 * self._chance(0.05)
        slot = self._pick((-16, -8, 0, 0, 4, 8, 16, 24, 600))
        return self._pick(
            (
                (("push", first), ("pop", first)),
                (("push", first, second), ("pop", first, second)),
                (("adjust_stack", size), ("adjust_stack", -size)),
                (("set_frame", first, slot), ("leave_frame", slot)),
                (("save", first, slot), ("restore", first)),
                (("save_in", first, second), ("restore", first)),
                (("remember_state",), ("restore_state",)),
                (self._pick((("pop", first), ("pop", first, second), ("restore", first))), None),
                (self._pick((("ret",), ("never_returns",), ("restore_state",))), None),
                (self._pick((("adjust_stack", -size), ("leave_frame", slot))), None),
            )
        )

    def _report(self, cfi, method, *arguments):
        is_pair = method in ("push", "pop") and len(arguments) == 2
        numbers = [self._numbers.get(each, each) for each in (*arguments, 0, 0)][:2]
        name = method + "_pair" * is_pair
        return self._call(name, *numbers, making=lambda: getattr(cfi, method)(*arguments))


def _accepts(cfi, step):
    trial = copy.copy(cfi)
    trial._slots, trial._writer = dict(cfi._slots), type(cfi._writer)(1, -8)
    trial._remembered = [(height, frame, dict(slots)) for height, frame, slots in cfi._remembered]
    try:
        getattr(trial, step[0])(*step[1:])
    except EmitError:
        return False
    return True
