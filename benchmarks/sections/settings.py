"""What the command line chooses for every section."""

from typing import NamedTuple


class Settings(NamedTuple):
    # Paths by major version.
    nodes: dict[int, str]
    # The one that is used where a section needs only one.
    node: str
    repeats: int
    # Short runs, which show that the benchmarks work and little more.
    quick: bool
    # For the section `targets`: which, in how much time, and beside which other truestack.
    targets: tuple[str, ...] = ()
    minutes: float = 0
    against: str | None = None
    # For the section `slowdown`: how many times each program does its usual work.
    work: int = 1

    @property
    def seeds(self) -> range:
        return range(1, 2 if self.quick else 3)

    @property
    def truth_seconds(self) -> float:
        return 0.5 if self.quick else 2
