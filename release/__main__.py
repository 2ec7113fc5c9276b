import argparse
import sys
import time
from collections.abc import Callable, Sequence

from release import bundle, wheels
from release.workshop import DIST, MACHINES, ReleaseError

# In order: a part may take what an earlier one left in dist/.
PARTS: dict[str, Callable[[Sequence[str]], None]] = {
    "wheels": wheels.build,
    "bundles": bundle.build,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m release", description="Builds a release in dist/.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; or all")
    parser.add_argument("--machine", action="append", choices=MACHINES, help="default: both")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    DIST.mkdir(exist_ok=True)
    for name, build in PARTS.items():
        if name in (options.parts or PARTS):
            start = time.monotonic()
            try:
                build(list(dict.fromkeys(options.machine or MACHINES)))
            except ReleaseError as error:
                sys.exit(f"Cannot build the {name}: {error}")
            print(f"Built the {name} in {time.monotonic() - start:.0f} s", flush=True)
    for path in sorted(filter(lambda path: path.is_file(), DIST.rglob("*"))):
        print(f"{path.stat().st_size / 1e6:7.1f} MB  {path.relative_to(DIST.parent)}")


main()
