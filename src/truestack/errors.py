"""Failures that a user can act on. Each message names the cause, and the remedy if any."""


class TruestackError(Exception):
    """The root of every error that truestack raises on purpose."""


class FormatError(TruestackError):
    """Input is of another kind, damaged beyond use, or past a stated limit."""


class OutputError(TruestackError):
    """A file cannot be written."""


class SamplerError(TruestackError):
    """The kernel refuses a way of sampling."""


class LaunchError(TruestackError):
    """A command cannot be started. `exit_status` is 126 or 127, as in a shell."""

    def __init__(self, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.exit_status = exit_status
