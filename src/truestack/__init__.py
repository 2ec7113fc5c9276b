"""A profiler for JIT-compiled programs: every stack is true, or says where it stops being sure."""

__version__ = "0.1.0"
__all__ = ["Profile", "TruestackError", "load", "record", "stacks"]


# A JIT that imports truestack.emit comes through here, and must not pay for NumPy.
def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    home = "errors" if name == "TruestackError" else "api"
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
