"""The data inside a page: JSON and columns of integers, read by web/src/data/payload.ts."""

import base64
import json
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Payload:
    def __init__(self) -> None:
        self._planes: list[bytes] = []
        self._size = 0

    def column(self, values: ArrayLike) -> dict[str, int]:
        """Stores integers, and returns what stands for them in the JSON.

        All lowest bytes come first, then all second bytes, as the higher ones are mostly alike.
        """
        numbers = np.asarray(values, np.int64)
        base = int(numbers.min()) if len(numbers) else 0
        offsets = (numbers - base).astype("<u8")
        width = (int(offsets.max(initial=0)).bit_length() + 7) // 8
        planes = offsets.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
        place = {"at": self._size, "length": len(numbers), "width": width, "base": base}
        self._planes.append(planes)
        self._size += len(planes)
        return place

    def encode(self, document: dict[str, Any]) -> str:
        """Base64 has no character that means anything in HTML, whatever the names are."""
        text = json.dumps(document, separators=(",", ":")).encode()
        whole = b"".join([len(text).to_bytes(4, "little"), text, *self._planes])
        return base64.b64encode(zlib.compress(whole)).decode()
