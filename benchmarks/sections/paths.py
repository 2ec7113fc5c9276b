"""truestack's true paths on each version of Node, in each tier."""

from benchmarks.profilers import Truestack
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table
from benchmarks.truth.scoring import MODES, SCORE_HEADER, score, score_cells

# The only version on which --precise has something to change.
_NEEDS_PRECISE = 24


def run(settings: Settings) -> None:
    rows = []
    for major, node in settings.nodes.items():
        precise = ["precise"] if major == _NEEDS_PRECISE else []
        for mode in ("default", "attached", *precise, "max-opt=0", "max-opt=1"):
            result = score(Truestack(), node, MODES[mode], settings.seeds, settings.truth_seconds)
            rows.append([major, mode, *score_cells(result)])
    print_table("True paths", ["Node", "Mode", *SCORE_HEADER], rows)
