"""The outcome of one trial."""

from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    OK = "ok"
    LIMITED = "limited"
    FAILED = "no"
    ABSENT = "-"


class Finding(NamedTuple):
    subject: str
    verdict: Verdict
    # What was seen, then the remedy if there is something to mend.
    detail: str
