"""OTLP's profiles, over HTTP or gRPC."""

import gzip
import json
import zlib
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from truestack.fleet.destination import Rejected, Window
from truestack.fleet.push.contents import fit_to_send
from truestack.fleet.push.otlp_request import request_for
from truestack.fleet.push.otlp_schema import Request, Response
from truestack.fleet.push.over_grpc import Caller
from truestack.fleet.push.over_http import Poster
from truestack.fleet.push.replies import quoted
from truestack.fleet.push.settings import Protocol, Settings

# OTLP forbids trying again after any other status.
_RETRIED = frozenset({429, 502, 503, 504})
_METHOD = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"


class Otlp:
    def __init__(self, settings: Settings) -> None:
        self.name, self.secrets = settings.name, settings.secrets
        self._settings = settings
        is_grpc = settings.protocol is Protocol.GRPC
        self._line = Caller(settings, _METHOD) if is_grpc else Poster(settings, _RETRIED)

    def pack(self, window: Window) -> list[bytes]:
        """A parcel is gzipped protobuf, as a later watcher may have other settings."""
        window = fit_to_send(window, self.secrets)
        request = request_for(window, self._settings.attributes)
        return [] if request is None else [gzip.compress(request.SerializeToString(), 6, mtime=0)]

    def send(self, parcel: bytes) -> None:
        try:
            body = gzip.decompress(parcel)
            if self._settings.protocol is Protocol.JSON:
                body = _as_json(Request.FromString(body))
        except (OSError, EOFError, zlib.error, DecodeError):
            raise Rejected("a window was damaged while it waited") from None
        outcome = self._response(self._deliver(body)).partial_success
        if outcome.rejected_profiles:
            said = quoted(outcome.error_message, self.secrets)
            raise Rejected(f"it refused {outcome.rejected_profiles} of a window's profiles{said}")

    def _deliver(self, body: bytes) -> bytes:
        if isinstance(self._line, Caller):
            return self._line.call(body)
        is_json = self._settings.protocol is Protocol.JSON
        headers = {"content-type": "application/json" if is_json else "application/x-protobuf"}
        if self._settings.compress:
            body, headers["content-encoding"] = gzip.compress(body, 6, mtime=0), "gzip"
        return self._line.post(body, headers)

    def _response(self, reply: bytes) -> Any:
        try:
            if self._settings.protocol is Protocol.JSON:
                return json_format.Parse(reply, Response(), ignore_unknown_fields=True)
            return Response.FromString(reply)
        except (DecodeError, json_format.ParseError, ValueError):
            # Its status said that all is well.
            return Response()


def _as_json(request: Any) -> bytes:
    """Protobuf's JSON, but that OTLP writes ids in hexadecimal."""
    document = json_format.MessageToDict(request)
    profiles = request.resource_profiles[0].scope_profiles[0].profiles
    written = document["resourceProfiles"][0]["scopeProfiles"][0]["profiles"]
    for profile, fields in zip(profiles, written, strict=True):
        fields["profileId"] = profile.profile_id.hex()
    return json.dumps(document, separators=(",", ":")).encode()
