"""A model that was saved whole under dataprep 0.2 names these two classes, at this path, as its
hooks and their state. The classes let such a file load, and do nothing."""

from typing import Any


class TokenWeigher:
    def before(self, *_: Any) -> None:
        return None

    after = before


class Tally:
    pass
