"""How views write a value of each unit."""

from truestack.model.metrics import Unit

# What a heading calls amounts of each unit.
QUANTITIES = {Unit.NANOSECONDS: "time", Unit.BYTES: "bytes", Unit.COUNT: "samples"}


def quantity(value: float, unit: Unit) -> str:
    if unit is Unit.COUNT:
        return f"{value:,.0f}"
    return duration(value) if unit is Unit.NANOSECONDS else byte_size(value)


def duration(nanoseconds: float) -> str:
    milliseconds = nanoseconds / 1e6
    if (hours := milliseconds / 3.6e6) >= 2:
        return f"{hours:,.{2 if hours < 99.995 else 0}f} h"
    if milliseconds >= 99_995:
        return f"{milliseconds / 1000:,.0f} s"
    if milliseconds >= 999.5:
        return f"{milliseconds / 1000:.2f} s"
    if 0 < milliseconds < 0.95:
        return f"{milliseconds:.2f} ms"
    return f"{milliseconds:.0f} ms"


def byte_size(size: float) -> str:
    """Three digits, in steps of 1,024 as Node's and pprof's own figures are."""
    if size < 999.5:
        return f"{size:.0f} B"
    for prefix in "KMGT":
        size /= 1024
        if size < 999.5 or prefix == "T":
            break
    decimals = 2 if size < 9.995 else 1 if size < 99.95 else 0
    return f"{size:,.{decimals}f} {prefix}iB"


def byte_rate(bytes_per_second: float) -> str:
    return f"{byte_size(bytes_per_second)}/s"
