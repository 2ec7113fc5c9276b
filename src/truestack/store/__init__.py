"""The saved profile: one SQLite file, laid out as docs/profile-format.md describes."""

import truestack.runtimes  # noqa: F401, which declares what the names in a saved profile mean
from truestack.store.reading import is_profile, load, parse
from truestack.store.writing import check_writable, save

__all__ = ["check_writable", "is_profile", "load", "parse", "save"]
