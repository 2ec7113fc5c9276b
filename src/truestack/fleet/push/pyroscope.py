"""Pyroscope's ingest API: a request of gzipped pprof for each metric."""

import gzip
import re
from typing import Any
from urllib.parse import urlencode

from truestack.fleet.destination import Origin, Window
from truestack.fleet.push.contents import fit_to_send, messages, valid_text
from truestack.fleet.push.over_http import Poster
from truestack.fleet.push.settings import Settings
from truestack.fleet.push.variables import HOST, SERVICE, VERSION

_RETRIED = frozenset({408, 429, *range(500, 600)} - {501})
# Each set of labels is a series there, and a tenant may have only so many.
_ALWAYS_NEW = (b"pid", b"tid")
_LONGEST_VALUE = 2048


class Pyroscope:
    def __init__(self, settings: Settings) -> None:
        self.name, self.secrets = settings.name, settings.secrets
        self._settings = settings
        self._poster = Poster(settings, _RETRIED)

    def pack(self, window: Window) -> list[bytes]:
        """A parcel is the query, a newline, and the body."""
        profile = fit_to_send(window, self.secrets).profile
        start = profile.run.started or 0
        query = {
            "name": self._series(window.origin),
            "from": int(start),
            "until": max(int(start + (profile.run.wall_ns or 0) / 1e9), int(start) + 1),
            "format": "pprof",
            "spyName": "truestack",
        }
        if profile.run.rate_hz:
            query["sampleRate"] = max(round(profile.run.rate_hz), 1)
        head = f"{urlencode(query)}\n".encode()
        return [
            head + gzip.compress(_with_fit_labels(each).SerializeToString(), 6, mtime=0)
            for each in messages(profile)
        ]

    def send(self, parcel: bytes) -> None:
        query, _, body = parcel.partition(b"\n")
        headers = {"content-type": "application/octet-stream"}
        self._poster.post(body, headers, query.decode(errors="replace"))

    def _series(self, origin: Origin) -> str:
        """As in `shop{host=a,version=1}`. That syntax has no escapes."""
        others = {
            key: value
            for key, value in self._settings.attributes.items()
            if key not in (SERVICE, HOST, VERSION)
        }
        own = {"host": origin.host, "version": origin.version}
        labels = {
            _label_name(key): re.sub("[{},=]", "_", _label_value(value))
            for key, value in {**others, **origin.labels, **own}.items()
            if value.strip()
        }
        service = re.sub(r"[^\w./-]", "_", origin.service, flags=re.ASCII)
        return f"{service}{{{','.join(map('='.join, sorted(labels.items())))}}}"


def _with_fit_labels(message: Any) -> Any:
    """One label that the server dislikes makes it refuse the whole profile."""
    strings = message.string_table
    labels = {(each.key, each.str) for sample in message.sample for each in sample.label}
    places = {text: place for place, text in enumerate(strings)}

    def place_of(text: str) -> int:
        place = places.setdefault(text.encode(), len(strings))
        if place == len(strings):
            strings.append(text.encode())
        return place

    fit = {
        (key, value): (
            place_of(_label_name(strings[key].decode())),
            place_of(_label_value(strings[value].decode())),
        )
        for key, value in sorted(labels)
        if strings[key] not in _ALWAYS_NEW and value
    }
    for sample in message.sample:
        kept = dict(fit[pair] for each in sample.label if (pair := (each.key, each.str)) in fit)
        del sample.label[:]
        for key, value in kept.items():
            sample.label.add(key=key, str=value)
    return message


def _label_name(key: str) -> str:
    name = re.sub(r"\W", "_", key, flags=re.ASCII)
    is_reserved = name.startswith("__") or name in ("service_name", "pyroscope_spy")
    return f"label_{name}" if is_reserved or not re.match(r"\D", name) else name


def _label_value(text: str) -> str:
    return valid_text(text).encode()[:_LONGEST_VALUE].decode(errors="ignore")
