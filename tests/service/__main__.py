"""python -m tests.service: records the shop under load, as docs/slow-endpoint.md shows it."""

import click

from tests.service.stage import FAULTS, VISITORS, Shop, backends
from tests.support import machine
from tests.support.command import TRUESTACK


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--fixed", type=click.Choice(FAULTS), multiple=True, help="Leave this fault out.")
@click.option("--node", "major", type=int, help="A major version in TRUESTACK_TOOLS.")
@click.argument("options", nargs=-1)
def main(fixed, major, options):
    """Run the shop under `truestack record OPTIONS`, and send it a few seconds of load."""
    faults = [fault for fault in FAULTS if fault not in fixed]
    launcher = [*TRUESTACK, "record", *options, "--"]
    with backends() as found, Shop(found, machine.node(major), ".", faults, launcher) as shop:
        journal = shop.serve(VISITORS)
    click.echo(f"{shop.said}\nBy the shop's own clock:")
    for name, lengths in sorted(journal.lengths.items()):
        total, longest = sum(lengths), max(lengths)
        click.echo(f"{name:20}{len(lengths):6} times{total:8.0f} ms{longest:7.0f} ms at most")


if __name__ == "__main__":
    main()
