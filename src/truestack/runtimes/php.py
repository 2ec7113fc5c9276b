"""PHP's opcache JIT, whose code runs in the interpreter's one native frame."""

import re

from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.runtimes import guest_reasons
from truestack.runtimes.guest import Guest

# ext/opcache/jit/: a stub, a trace with the line where it starts, or a whole function.
_NAME = re.compile(r"JIT\$\$(?P<stub>\w+)|TRACE-\d+\$(?P<trace>.+)\$\d+|JIT\$(?P<whole>.+)")


class Php(Guest):
    name = "php"
    why_nameless = guest_reasons.PHP_NAMELESS
    own_names = _NAME
    longest_dump_lag_ns = 0

    def frame(self, found: re.Match[str]) -> Frame:
        if found["stub"]:
            return Frame(Function(found["stub"], Kind.BUILTIN, Owner.RUNTIME))
        function = Function(found["trace"] or found["whole"], Kind.JIT, Owner.OWN)
        return Frame(function, unsure=guest_reasons.PHP_CALLERS)


SUPPORT = Php.support(r"php(?:-fpm|-cgi)?[.\d]*|libphp[.\d]*\.so")
