"""What a code source has to tell besides its code."""

from collections import Counter
from collections.abc import Callable, Set

from truestack.model.profile import Compilation, Deopt, Profile
from truestack.model.reasons import Argument, Reason, Wording
from truestack.model.shapes import SeenShapes, Spot
from truestack.model.source_versions import SourceTexts

# For the `process` of a deopt or a compilation. Only a window knows the index of a process.
THIS_PROCESS = 0

# Adds a warning that depends on the share of the whole profile that some pids have.
Review = Callable[[Profile, Set[int]], None]
Tally = tuple[Wording[...], tuple[tuple[str, Argument], ...]]


class Reports:
    """The events of one process that no window has taken yet.

    Sources add to it, while they read and while their code is named, and never see a profile.
    Times are on the samples' clock. A warning or a note is kept once, however often it is given.
    """

    def __init__(self, texts: SourceTexts) -> None:
        # Shared by all processes, and longer-lived than any window.
        self.texts = texts
        self.deopts: list[Deopt] = []
        self.compilations: list[Compilation] = []
        # They hold for later windows too.
        self.shapes: dict[Spot, SeenShapes] = {}
        # Without this, a lack of deopts proves nothing.
        self.logs_deopts = False
        self.warnings: dict[Reason, None] = {}
        self.notes: dict[Reason, None] = {}
        self.tallies: Counter[Tally] = Counter()
        self.reviews: list[Review] = []

    def warn(self, reason: Reason) -> None:
        self.warnings[reason] = None

    def note(self, reason: Reason) -> None:
        self.notes[reason] = None

    def tally(self, wording: Wording[...], **arguments: Argument) -> None:
        """One warning for all equal calls, whose number is its argument `count`."""
        self.tallies[wording, tuple(arguments.items())] += 1

    def review_later(self, review: Review) -> None:
        """Equal reviews are made once for a window, with the pids of all who asked."""
        self.reviews.append(review)
