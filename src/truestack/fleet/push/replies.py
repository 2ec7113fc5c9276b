"""A receiver's words, made fit for our log."""

import re

from truestack.fleet.push.secrets import Secrets

_LONGEST = 200


def quoted(text: str, secrets: Secrets) -> str:
    """To follow a message. A server may repeat what it was sent, so mask first and cut after."""
    words = re.sub(r"[^ -~]+", " ", secrets.masked(text)).strip()[:_LONGEST]
    return f": {words}" if words else ""
