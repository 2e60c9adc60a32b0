"""The one family of errors. Each message names the cause and the remedy."""

from collections.abc import Sequence


class DataprepError(Exception):
    """Something that the user can put right: bad input, a bad option, a damaged folder."""

    def __init__(self, message: str = "", ways_out: Sequence[Sequence[str]] = ()) -> None:
        """Each of `ways_out` is a list of flags that makes the same command work. The message
        names them too, and the command line prints each as a whole command."""
        super().__init__(message)
        self.ways_out = ways_out


class UsageError(DataprepError):
    """An option's value, or a combination of options, makes no sense for any input."""


class ResumableError(DataprepError):
    """A disk or a worker failed, not the input. The same command reuses the finished chunks."""


class FunctionError(ResumableError):
    """The function of --map or --filter failed. Its traceback follows the message's first line."""


class DataprepWarning(UserWarning):
    """Something that dataprep changed or doubts, and went on with."""
