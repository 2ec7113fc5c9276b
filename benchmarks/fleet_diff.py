"""How often `diff` finds a regression among noisy hosts, and how often one that is not there.

    python -m benchmarks.fleet_diff [SEEDS]

It counts outcomes on simulated fleets, so the machine's speed does not matter.
"""

import sys

from tests.support.fleet_model import Model, changes_of, flagged

_SLOWDOWN = 1.05
_FLEETS = {
    "40 hosts, two hours before and after a deploy": Model(hosts=40, windows=240),
    "20 hosts, an hour before and after a deploy": Model(),
    "40 hosts, half on each version for an hour": Model(hosts=40, canaries=20, windows=60),
    "40 hosts, 4 of them canaries for an hour": Model(hosts=40, canaries=4, windows=60),
    "6 hosts, an hour before and after": Model(hosts=6),
    "1 host, an hour before and after": Model(hosts=1),
}


def main(seeds: int) -> None:
    print(f"{'':46}{'false alarm':>12}{'5% found':>10}{'others blamed':>15}{'error':>8}")
    for title, model in _FLEETS.items():
        alarms = found = others = error = 0
        for seed in range(seeds):
            alarms += bool(flagged(changes_of(*model.draw(seed))))
            changes = changes_of(*model.draw(seeds + seed, _SLOWDOWN))
            verdicts = flagged(changes)
            found += verdicts.pop(model.planted, None) == "slower"
            others += bool(verdicts)
            own = changes.functions[model.planted][0]
            error += own.error / own.before
        figures = zip((alarms, found, others, error), (12, 10, 15, 8), strict=True)
        print(f"{title:46}" + "".join(f"{n / seeds:{width}.1%}" for n, width in figures))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
