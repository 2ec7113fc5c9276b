"""The locations of frames that a sampler has read from an interpreter's memory."""

from collections.abc import Callable

from truestack.model.frames import Frame
from truestack.pipeline.naming import marker_location
from truestack.pipeline.pipeline_reasons import UNPLACED
from truestack.unwind.walk import Location


class DescribedLocations:
    """A description says all of its frame, so no change of code can outdate one."""

    def __init__(self, frame_of: Callable[[bytes], Frame]) -> None:
        self._frame_of = frame_of
        self._locations: dict[tuple[bytes, bool], Location] = {}

    def locate(self, description: bytes, is_placed: bool) -> Location:
        if (location := self._locations.get((description, is_placed))) is None:
            frame = self._frame_of(description)
            location = marker_location(frame if is_placed else frame._replace(unsure=UNPLACED))
            self._locations[description, is_placed] = location
        return location

    def keep_at_most(self, count: int) -> None:
        if len(self._locations) > count:
            self._locations = {}
