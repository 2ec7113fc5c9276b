"""One gRPC call. The library is large, so it is optional, and is loaded for the first call."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from truestack.errors import TruestackError
from truestack.fleet.destination import Rejected, Unavailable
from truestack.fleet.push.over_http import tls_context
from truestack.fleet.push.replies import quoted
from truestack.fleet.push.settings import Settings

_RETRIED = {"ABORTED", "CANCELLED", "DATA_LOSS", "DEADLINE_EXCEEDED", "OUT_OF_RANGE", "UNAVAILABLE"}


class Caller:
    def __init__(self, settings: Settings, method: str) -> None:
        if find_spec("grpc") is None:
            raise TruestackError(
                "OTLP over gRPC needs `pip install grpcio`; "
                "or set OTEL_EXPORTER_OTLP_PROFILES_PROTOCOL=http/protobuf"
            )
        self._settings, self._method = settings, method
        self._pems: list[bytes | None] | None = None
        if settings.url.startswith("https:"):
            tls_context(settings)
            key = settings.client_certificate and (
                settings.client_key or settings.client_certificate
            )
            files = settings.certificate, key, settings.client_certificate
            self._pems = [Path(file).read_bytes() if file else None for file in files]

    def call(self, body: bytes) -> bytes:
        import grpc

        settings = self._settings
        target = urlsplit(settings.url).netloc
        if self._pems is None:
            channel = grpc.insecure_channel(target)
        else:
            channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(*self._pems))
        try:
            with channel:
                reply: bytes = channel.unary_unary(self._method)(
                    body,
                    timeout=settings.timeout_s,
                    metadata=list(settings.headers.items()),
                    compression=grpc.Compression.Gzip if settings.compress else None,
                )
        except grpc.RpcError as error:
            raise self._failure(error) from None
        except (TypeError, ValueError):
            raise Rejected("a header has a name that gRPC forbids") from None
        return reply

    def _failure(self, error: Any) -> Unavailable | Rejected:
        code = error.code().name
        if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
            return Rejected(f"it answered {code}: check the credentials")
        message = f"the call ended in {code}{quoted(error.details() or '', self._settings.secrets)}"
        # The same code stands for a message that is too large, and for a request to slow down.
        details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
        is_throttled = code == "RESOURCE_EXHAUSTED" and b"google.rpc.RetryInfo" in details
        return Unavailable(message) if code in _RETRIED or is_throttled else Rejected(message)
