"""The saved profile: one SQLite file, laid out as docs/profile-format.md describes."""

from truestack.store.reading import is_profile, load, parse
from truestack.store.writing import check_writable, save

__all__ = ["check_writable", "is_profile", "load", "parse", "save"]
