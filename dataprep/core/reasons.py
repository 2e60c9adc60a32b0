"""Why a row is set aside. Each reason is written where its row is judged, with its remedy."""

import json
from functools import lru_cache
from typing import NamedTuple

from dataprep.support.wording import percent, shell_word

# The lines of the report that no flag turns on.
READING, MARKS, TOKENIZING = "reading", "the data's marks", "tokenizing"
MEND = "Mend these rows in the input."
# Matches the end of a reason in the ledger that points to another row.
SEE = r" \(see .*\)$"
_ALARMING_SHARE = 0.05


class Reason(NamedTuple):
    """Programs go by `code`, so `text` and `remedy` can be reworded freely."""

    code: str
    text: str
    remedy: str = MEND
    # Flags that make the row usable. `advice` appends the flags to the remedy.
    way_out: tuple[str, ...] = ()
    # The line of the report that counts the row.
    step: str = READING
    # Whether a flag asks for such rows to go. No number of them is then alarming.
    asked_for: bool = False
    # The place of a related row, such as the original of a near-duplicate.
    see: str = ""

    @classmethod
    def of_step(cls, step: str, code: str, text: str, remedy: str = "") -> "Reason":
        """For the rows that a curation step is there to drop."""
        return cls(code, text, remedy, step=step, asked_for=True)

    def __str__(self) -> str:
        return f"{self.text} (see {self.see})" if self.see else self.text

    @property
    def advice(self) -> str:
        if not self.way_out:
            return self.remedy
        return f"{self.remedy} {' '.join(map(shell_word, self.way_out))}."

    @property
    def explained(self) -> str:
        return f"{self.text}. {self.advice}".rstrip()

    def to_json(self) -> str:
        return json.dumps(self)

    @staticmethod
    @lru_cache(maxsize=1024)
    def from_json(stored: str) -> "Reason":
        reason = Reason(*json.loads(stored))
        return reason._replace(way_out=tuple(reason.way_out))


class BadRow(Exception):
    """Raised for a record that can't be read as a conversation."""

    def __init__(
        self, code: str, text: str, remedy: str = MEND, way_out: tuple[str, ...] = ()
    ) -> None:
        super().__init__(text)
        self.reason = Reason(code, text, remedy, way_out)


def alarm(outcome: str, count: int, read: int, commonest: Reason | None) -> list[str]:
    """A warning, if so many rows were set aside that the user can hardly have meant it."""
    if count <= read * _ALARMING_SHARE:
        return []
    why = f"The commonest reason: {commonest.explained}" if commonest else "The report says why."
    return [
        f"{percent(count / read)} OF THE ROWS WERE {outcome.upper()} ({count:,} of {read:,}). {why}"
    ]
