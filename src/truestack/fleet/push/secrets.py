"""Keeps a receiver's credentials out of all that is printed, stored or sent as data."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

from truestack.model.profile import Profile
from truestack.model.reasons import Reason

# The header that names a tenant, which is no secret.
TENANT = "x-scope-orgid"

_MASK = "***"
# A shorter text occurs by chance, so it is known only by where it stands.
_SHORTEST = 4
_TOKEN_LENGTH = 16
_TELLING_NAME = re.compile("auth|cookie|cred|key|pass|secret|sig|token", re.IGNORECASE)
# Whatever follows these in a command line is a credential, though perhaps another receiver's.
_BY_PLACE = re.compile(
    r"(?<=://)[^\s/]+(?=@)|((?:OTLP_\w*HEADERS|PYROSCOPE_\w*(?:TOKEN|PASSWORD))=).+", re.DOTALL
)


def secret_parts(named: Mapping[str, str]) -> list[str]:
    """Of headers or a query. Masking a value such as "production" would spoil source text."""
    return [
        part
        for name, value in named.items()
        if _TELLING_NAME.search(name) or len(value) >= _TOKEN_LENGTH
        if name.lower() != TENANT
        # Without its scheme, as in "Bearer TOKEN".
        for part in (value, value.rpartition(" ")[2])
    ]


class Secrets:
    def __init__(self, texts: Iterable[str] = ()) -> None:
        spellings = {
            spelling
            for text in texts
            if len(text) >= _SHORTEST
            for raw in [text.encode(errors="surrogateescape")]
            for spelling in (text, quote(raw), quote(raw, safe=""), quote_plus(raw))
        }
        # One may hold another.
        self._spellings = sorted(spellings, key=len, reverse=True)

    def masked(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, _MASK)
        return text

    def removed_from(self, profile: Profile) -> Profile:
        """A program's command line, its title or its source may hold the same credentials."""
        run = profile.run
        return replace(
            profile,
            run=replace(
                run,
                command=self.cleaned(run.command),
                warnings=self.cleaned(run.warnings),
                notes=self.cleaned(run.notes),
            ),
            processes=self.cleaned(profile.processes),
            threads=self.cleaned(profile.threads),
            label_sets=self.cleaned(list(profile.label_sets)),
            sources={file: self.masked(text) for file, text in profile.sources.items()},
        )

    def cleaned(self, value: Any) -> Any:
        """A text or a reason, or lists and tuples that hold them."""
        if isinstance(value, Reason):
            arguments = {name: self.cleaned(each) for name, each in value.arguments.items()}
            return Reason(self.cleaned(str(value)), value.code, arguments)
        if type(value) is str:
            return _BY_PLACE.sub(lambda found: (found[1] or "") + _MASK, self.masked(value))
        if isinstance(value, list | tuple):
            return getattr(value, "_make", type(value))(map(self.cleaned, value))
        return value
