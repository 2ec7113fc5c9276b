"""`--push`: windows for Pyroscope, or as OpenTelemetry's profiles."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truestack.fleet.push.otlp import Otlp
    from truestack.fleet.push.pyroscope import Pyroscope


def open_receiver(url: str, environ: Mapping[str, str]) -> "Otlp | Pyroscope":
    """A `Destination` with its `secrets`. Checks the URL and the variables, and contacts nobody."""
    # A watcher that does not push needs only `variables` from this package.
    from truestack.fleet.push.otlp import Otlp
    from truestack.fleet.push.pyroscope import Pyroscope
    from truestack.fleet.push.settings import Protocol, settings_for

    settings = settings_for(url, environ)
    return Pyroscope(settings) if settings.protocol is Protocol.PYROSCOPE else Otlp(settings)
