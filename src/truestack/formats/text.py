"""Words for the terminal."""


def printable(text: str) -> str:
    """A profiled program chooses its names, so none of their characters may act on the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
