"""The one family of errors. Each message names the cause and the remedy."""


class DataprepError(Exception):
    """Something that the user can put right: bad input, a bad option, a damaged folder."""


class UsageError(DataprepError):
    """An option's value, or a combination of options, makes no sense for any input."""


class ResumableError(DataprepError):
    """A disk or a worker failed, not the input. The same command reuses the finished chunks."""


class DataprepWarning(UserWarning):
    """Something that dataprep changed or doubts, and went on with."""
