"""One POST, which ends in time and follows no redirect."""

import contextlib
import http.client
import os
import socket
import ssl
import threading
import urllib.request
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from truestack import __version__
from truestack.errors import TruestackError
from truestack.fleet.destination import Rejected, Unavailable, retry_after_seconds
from truestack.fleet.push.replies import quoted
from truestack.fleet.push.settings import Settings

_LONGEST_REPLY = 64 * 1024
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# Those of Debian, Alpine and Arch; of Red Hat's systems; and of SUSE.
_AUTHORITIES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
)


class Poster:
    def __init__(self, settings: Settings, retried: frozenset[int]) -> None:
        self._settings = settings
        self._retried = retried
        self._tls = tls_context(settings) if settings.url.startswith("https:") else None

    def post(self, body: bytes, headers: Mapping[str, str], query: str = "") -> bytes:
        """Returns the body of a good reply."""
        settings = self._settings
        query = "&".join(filter(None, [query, settings.query]))
        request = urllib.request.Request(
            f"{settings.url}?{query}" if query else settings.url,
            body,
            {"user-agent": f"truestack/{__version__}", **settings.headers, **headers},
        )
        # With only these handlers, a redirect cannot take the headers to another server.
        opener, attempt = urllib.request.OpenerDirector(), _Attempt(self._tls, settings.timeout_s)
        opener.add_handler(attempt)
        if urlsplit(settings.url).hostname not in _THIS_MACHINE:
            opener.add_handler(urllib.request.ProxyHandler())
        try:
            with (
                contextlib.closing(attempt),
                opener.open(request, timeout=settings.timeout_s) as reply,
            ):
                said = b""
                with contextlib.suppress(OSError, http.client.HTTPException):
                    said = reply.read(_LONGEST_REPLY)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if attempt.is_overdue or isinstance(cause, TimeoutError):
                raise Unavailable(f"it gave no answer in {settings.timeout_s:g} s") from None
            raise Unavailable(
                f"it cannot be reached{quoted(str(cause), settings.secrets)}"
            ) from None
        if 200 <= reply.status < 300:
            return said
        message = f"it answered {reply.status}{self._explanation(reply.status, said)}"
        if reply.status in self._retried:
            raise Unavailable(message, retry_after_seconds(reply.headers["retry-after"]))
        raise Rejected(message)

    def _explanation(self, status: int, said: bytes) -> str:
        if status in (401, 403, 407):
            # Such a reply may quote a part of the credentials, which no mask would match.
            return ": check the credentials"
        if 300 <= status < 400:
            return ": redirects are not followed, so give the final URL"
        return quoted(said.decode(errors="replace"), self._settings.secrets)


def _trust_the_system(context: ssl.SSLContext) -> None:
    """The bundle's OpenSSL looks where Debian keeps its authorities, which others do not."""
    own = ssl.get_default_verify_paths()
    is_chosen = own.openssl_cafile_env in os.environ or own.openssl_capath_env in os.environ
    if not (is_chosen or own.cafile or own.capath):
        for path in filter(os.path.isfile, _AUTHORITIES):
            with contextlib.suppress(OSError):
                context.load_verify_locations(path)


def tls_context(settings: Settings) -> ssl.SSLContext:
    option = "CERTIFICATE"
    try:
        context = ssl.create_default_context(cafile=settings.certificate)
        if not settings.certificate:
            _trust_the_system(context)
        if settings.client_certificate:
            option = "CLIENT_CERTIFICATE or _CLIENT_KEY"
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(settings.client_certificate, settings.client_key, password="")
    except OSError as error:
        cause = "it is not in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise TruestackError(
            f"cannot use the file in OTEL_EXPORTER_OTLP_{option}: {cause}"
        ) from None
    return context


class _Attempt(urllib.request.AbstractHTTPHandler):
    """A socket's timeout starts anew with each byte, so a timer cuts off a server that drips."""

    def __init__(self, tls: ssl.SSLContext | None, timeout_s: float) -> None:
        super().__init__()
        self.is_overdue = False
        self._tls = tls
        self._sockets: list[socket.socket] = []
        self._timer = threading.Timer(timeout_s, self._cut)
        self._timer.daemon = True
        self._timer.start()

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(partial(self._connection, request.type == "https"), request)

    https_open = http_open
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        for each in self._sockets:
            each.close()

    def _connection(self, is_secure: bool, host: str, **options: Any) -> Any:
        connection: Any
        if is_secure:
            connection = http.client.HTTPSConnection(host, context=self._tls, **options)
        else:
            connection = http.client.HTTPConnection(host, **options)
        connection._create_connection = self._connect
        return connection

    def _connect(self, *arguments: Any) -> socket.socket:
        connected = socket.create_connection(*arguments)
        # TLS takes the descriptor from the socket that it wraps.
        self._sockets.append(connected.dup())
        if self.is_overdue:
            self._cut()
        return connected

    def _cut(self) -> None:
        self.is_overdue = True
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
