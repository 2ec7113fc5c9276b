"""Where a URL and the environment say to push, and how. No error here quotes either of them."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from truestack.errors import TruestackError
from truestack.fleet.push.secrets import TENANT, Secrets, secret_parts
from truestack.fleet.push.variables import exporter_option, pairs, resource_attributes

# In place of a URL: the variables name the endpoint.
FROM_VARIABLES = "otlp"

_GRPC_PORT, _HTTP_PORT = 4317, 4318
_PROFILES_PATH = "/v1development/profiles"
_DEFAULT_TIMEOUT_MS = 10_000
# A timeout of 0 means none, but an attempt must end.
_LONGEST_TIMEOUT_MS = 600_000
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")


class Protocol(StrEnum):
    PYROSCOPE = "pyroscope"
    PROTOBUF = "http/protobuf"
    JSON = "http/json"
    GRPC = "grpc"


@dataclass(frozen=True)
class Settings:
    """Credentials are only in `query`, `headers` and `secrets`, which no repr shows."""

    protocol: Protocol
    url: str
    query: str = field(repr=False)
    # By lower-case name.
    headers: Mapping[str, str] = field(repr=False)
    secrets: Secrets = field(repr=False)
    compress: bool
    timeout_s: float
    # Paths of PEM files.
    certificate: str | None
    client_certificate: str | None
    client_key: str | None
    attributes: Mapping[str, str]

    @property
    def name(self) -> str:
        """It also names a spool, and what waits for one tenant must not go to another."""
        tenant = self.headers.get(TENANT)
        return f"{self.url} (tenant {tenant})" if tenant else self.url


def settings_for(url: str, environ: Mapping[str, str]) -> Settings:
    variable, named = exporter_option(environ, "ENDPOINT")
    if url == FROM_VARIABLES:
        is_grpc = exporter_option(environ, "PROTOCOL")[1].lower() == Protocol.GRPC
        if named and is_grpc and "://" not in named:
            is_plain = exporter_option(environ, "INSECURE")[1].lower() == "true"
            named = f"{'http' if is_plain else 'https'}://{named}"
        named = named or f"http://localhost:{_GRPC_PORT if is_grpc else _HTTP_PORT}"
        address = _parsed(named, variable)
    else:
        address = _parsed(url, "--push")
    is_named = url == FROM_VARIABLES or url.rstrip("/") == named.rstrip("/")
    protocol, path = _route(
        address, environ, is_named, is_whole=is_named and "PROFILES" in variable
    )

    # Headers that were meant for one server are not shown to another.
    given = _headers(environ)
    headers = dict(given) if is_named or not named or _is_same_server(address, named) else {}
    passwords = []
    if protocol is Protocol.PYROSCOPE:
        headers |= _pyroscope_headers(environ)
        passwords.append(environ.get("PYROSCOPE_BASIC_AUTH_PASSWORD", "").strip())
    if address.username or address.password:
        user, password = address.username or "", address.password or ""
        headers["authorization"] = _basic(unquote(user), unquote(password))
        passwords += [password or user, unquote(password or user)]
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise TruestackError("a header or token for --push has a character that HTTP forbids")
    query = dict(parse_qsl(address.query))
    return Settings(
        protocol=protocol,
        url=f"{address.scheme}://{address.netloc.rpartition('@')[2]}{path}",
        query=address.query,
        headers=headers,
        secrets=Secrets(
            [*passwords, *secret_parts(given), *secret_parts(headers), *secret_parts(query)]
        ),
        compress=_choice(environ, "COMPRESSION", ["none", "gzip"]) == "gzip",
        timeout_s=_timeout_ms(environ) / 1000,
        certificate=exporter_option(environ, "CERTIFICATE")[1] or None,
        client_certificate=exporter_option(environ, "CLIENT_CERTIFICATE")[1] or None,
        client_key=exporter_option(environ, "CLIENT_KEY")[1] or None,
        attributes=resource_attributes(environ),
    )


def _parsed(url: str, source: str) -> SplitResult:
    try:
        address = urlsplit(url)
        is_sound = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch("[!-~]+", url):
        other = f", or the word {FROM_VARIABLES}" if source == "--push" else ""
        raise TruestackError(f"{source} takes a URL such as https://host:port/path{other}")
    if "@" in address.path + address.query + address.fragment:
        # The password had a "/", "?" or "#", so a part of it would be taken for the host.
        raise TruestackError(f"the URL of {source} has an @ after its host: percent-encode it")
    return address


def _route(
    address: SplitResult, environ: Mapping[str, str], is_named: bool, is_whole: bool
) -> tuple[Protocol, str]:
    base = address.path.rstrip("/")
    if base.endswith("/ingest") and not is_named:
        return Protocol.PYROSCOPE, base
    has_path = base.endswith("/profiles")
    if not (has_path or is_named or address.port in (_GRPC_PORT, _HTTP_PORT)):
        return Protocol.PYROSCOPE, f"{base}/ingest"
    chosen = _choice(environ, "PROTOCOL", [Protocol.PROTOBUF, Protocol.JSON, Protocol.GRPC])
    if not has_path and (chosen == Protocol.GRPC or (not chosen and address.port == _GRPC_PORT)):
        return Protocol.GRPC, ""
    protocol = Protocol.JSON if chosen == Protocol.JSON else Protocol.PROTOBUF
    return protocol, (address.path or "/") if has_path or is_whole else base + _PROFILES_PATH


def _is_same_server(address: SplitResult, url: str) -> bool:
    """Ports may differ, as one collector has one for each protocol."""
    try:
        other = urlsplit(url if "://" in url else f"{address.scheme}://{url}")
    except ValueError:
        return False
    return (address.scheme, address.hostname) == (other.scheme, other.hostname)


def _headers(environ: Mapping[str, str]) -> dict[str, str]:
    found = pairs(*exporter_option(environ, "HEADERS"))
    return {name.lower(): value.strip() for name, value in found.items()}


def _pyroscope_headers(environ: Mapping[str, str]) -> dict[str, str]:
    token, user, password, tenant = (
        environ.get(f"PYROSCOPE_{name}", "").strip()
        for name in ("AUTH_TOKEN", "BASIC_AUTH_USER", "BASIC_AUTH_PASSWORD", "TENANT_ID")
    )
    headers = {TENANT: tenant} if tenant else {}
    if token or user or password:
        headers["authorization"] = f"Bearer {token}" if token else _basic(user, password)
    return headers


def _basic(user: str, password: str) -> str:
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(pair).decode()}"


def _choice(environ: Mapping[str, str], option: str, choices: list[str]) -> str:
    name, value = exporter_option(environ, option)
    if value and value.lower() not in choices:
        raise TruestackError(f"{name} is one of {', '.join(choices)}")
    return value.lower()


def _timeout_ms(environ: Mapping[str, str]) -> int:
    name, value = exporter_option(environ, "TIMEOUT")
    if not re.fullmatch("[0-9]{0,18}", value):
        raise TruestackError(f"{name} is a whole number of milliseconds")
    return min(int(value or _DEFAULT_TIMEOUT_MS) or _LONGEST_TIMEOUT_MS, _LONGEST_TIMEOUT_MS)
