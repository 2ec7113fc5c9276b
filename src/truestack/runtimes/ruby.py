"""Ruby's YJIT, whose perf map has a line for each basic block. Its calls make no native frame."""

import re

from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.runtimes import guest_reasons
from truestack.runtimes.guest import Guest

# yjit/src/codegen.rs
_BLOCK = re.compile(r"\[JIT\] (?P<name>.+?)@(?P<file>.*):(?P<line>\d{1,9})")


class Ruby(Guest):
    name = "ruby"
    why_nameless = guest_reasons.RUBY_NAMELESS
    own_names = _BLOCK

    def frame(self, found: re.Match[str]) -> Frame:
        file = found["file"]
        function = Function(found["name"], Kind.JIT, _owner(file), file, int(found["line"]) or None)
        return Frame(function, unsure=guest_reasons.RUBY_CALLERS)


def _owner(file: str) -> Owner:
    if "/gems/" in file:
        return Owner.DEPENDENCY
    return Owner.RUNTIME if file.startswith("<internal:") or "/lib/ruby/" in file else Owner.OWN


SUPPORT = Ruby.support(r"ruby[.\d]*|libruby[-.\d]*\.so[.\d]*")
