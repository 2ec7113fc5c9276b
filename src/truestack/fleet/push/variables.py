"""OpenTelemetry's environment variables. An empty one counts as unset."""

from collections.abc import Mapping
from urllib.parse import unquote

from truestack.errors import TruestackError

SERVICE, VERSION, HOST = "service.name", "service.version", "host.name"


def exporter_option(environ: Mapping[str, str], option: str) -> tuple[str, str]:
    """The name and the value of the variable that decides: that for profiles, if it is set."""
    for name in f"OTEL_EXPORTER_OTLP_PROFILES_{option}", f"OTEL_EXPORTER_OTLP_{option}":
        if value := environ.get(name, "").strip():
            break
    return name, value


def pairs(name: str, text: str) -> dict[str, str]:
    """Of "key=value,key=value", percent-encoded."""
    found = {}
    for place, item in enumerate(text.split(","), 1):
        key, equals, value = item.partition("=")
        if equals and key.strip():
            found[unquote(key.strip())] = unquote(value.strip())
        elif item.strip():
            # The item itself may be a secret.
            raise TruestackError(f"item {place} of {name} is not KEY=VALUE")
    return found


def resource_attributes(environ: Mapping[str, str]) -> dict[str, str]:
    found = pairs("OTEL_RESOURCE_ATTRIBUTES", environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    if service := environ.get("OTEL_SERVICE_NAME", "").strip():
        found[SERVICE] = service
    return found
