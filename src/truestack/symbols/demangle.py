"""Turns C++ and Rust symbols into qualified names without parameters, return type or hash."""

import re

import pycxxfilt

_RUST_HASH = re.compile(r"::h[0-9a-f]{16}(?:\.llvm\.\w+)?$")
_RUST_ESCAPE = re.compile(r"(?:^|(?<=::))_(?=\$)|\$(\w+)\$|\.\.")
_RUST_CHARACTERS = dict(
    zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True)
)
_LENGTH = re.compile(r"\d{1,6}")
_QUALIFIERS = re.compile(r"(?<=\))(?: const| volatile| restrict| &&?| \[clone [^]]*\])+$")
# Spaces and brackets that are part of a name, and so must not be taken for its structure.
_NAME_PARTS = re.compile(
    r"\boperator(?:\(\)|<=>|<<=?(?=[<( ]|$)|>>=?|->\*?|[<>]=?|\"\")? ?|(?: const| volatile| &&?)+::"
)
_STRUCTURE = re.compile(r"[ <>()]")
_CXX_SIGNATURE = re.compile(r"(?=.*::)(?=.*[\w>]\().*\)(?: const)?")
# Most names are no operator or template, and are not declared inside a function.
_PLAIN_NAME = re.compile(r"(?:[\w~:]++|\(anonymous namespace\))++(?<!operator)(?<!decltype)(?=\()")
_LOCAL_NAME = re.compile(r"\)(?<!namespace\))(?: const| volatile| &&?)*::")
_THUNK = re.compile(r"(?:non-virtual|virtual|covariant return) thunk to ")


def demangle(symbol: str) -> str:
    """A symbol that is not mangled, or is mangled wrongly, comes back as it is."""
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    if "17h" in symbol:
        path, rest = _leading_path(symbol)
        if _RUST_HASH.search(path) and rest.partition(".")[0] == "E":
            return _unescape_rust(_RUST_HASH.sub("", path))
    try:
        # What follows a dot was added by the optimizer to tell its copies of a function apart.
        text = pycxxfilt.demangle(symbol.partition(".")[0])
    except ValueError:
        # LLVM rejects some of GCC's template arguments, which leaves the name itself readable.
        path, rest = _leading_path(symbol)
        return f"{path}<...>" if path and rest.startswith("I") else symbol
    if text is None:
        return symbol
    return text if symbol.startswith("_R") else without_signature(text)


def tidy(name: str) -> str:
    """As `demangle`, for a name that another tool may have demangled in part or in whole."""
    path, hashed = _RUST_HASH.subn("", name)
    if hashed or "$LT$" in name or "$u7b$" in name:
        return _unescape_rust(path)
    return without_signature(name) if _CXX_SIGNATURE.fullmatch(name) else demangle(name)


def without_signature(text: str) -> str:
    """`void a::f<int>(int) const` becomes `a::f<int>`."""
    if (plain := _PLAIN_NAME.match(text)) and not _LOCAL_NAME.search(text, plain.end()):
        return plain[0]
    prefix = thunk[0] if (thunk := _THUNK.match(text)) else ""
    text = _QUALIFIERS.sub("", text[len(prefix) :])
    shape = _NAME_PARTS.sub(lambda part: "_" * len(part[0]), text)
    end = _before_parameters(shape, len(shape))
    # A function that returns a function pointer sits inside its return type: void (*f<T>(T))(int).
    while shape.endswith("))", 0, end):
        end = _before_parameters(shape, end - 1)
    # Only the instances of templates have their return type spelled out.
    start = _name_start(shape, end) if text.endswith(">", 0, end) else 0
    if text.endswith("operator ", 0, start) or "::operator " in text[start:end].partition("<")[0]:
        start = 0
    return prefix + text[start:end].lstrip("*&")


def _before_parameters(shape: str, end: int) -> int:
    depth = 0
    if shape.endswith(")", 0, end):
        for mark in _STRUCTURE.finditer(shape[:end][::-1]):
            depth += (mark[0] == ")") - (mark[0] == "(")
            if not depth:
                return end - mark.end()
    return end


def _name_start(shape: str, end: int) -> int:
    parentheses = angles = 0
    for mark in _STRUCTURE.finditer(shape[:end][::-1]):
        parentheses += (mark[0] == ")") - (mark[0] == "(")
        if not parentheses:
            angles += (mark[0] == ">") - (mark[0] == "<")
        if parentheses < 0 or (mark[0] == " " and not parentheses and not angles):
            return end - mark.start()
    return 0


def _leading_path(encoded: str) -> tuple[str, str]:
    """The identifiers with which a nested name starts, each after its length, and the rest."""
    parts = []
    position = len("_ZN") if encoded.startswith("_ZN") else len(encoded)
    while length := _LENGTH.match(encoded, position):
        position = length.end() + int(length[0])
        parts.append(encoded[length.end() : position])
    return "::".join(parts), encoded[position:]


def _unescape_rust(path: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if code is None:
            return "::" if escape[0] == ".." else ""
        if re.fullmatch(r"u(?!d[89a-f]..$)[0-9a-f]{1,5}", code):
            return chr(int(code[1:], 16))
        return _RUST_CHARACTERS.get(code, escape[0])

    return _RUST_ESCAPE.sub(character, path)
