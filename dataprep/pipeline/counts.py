"""Count what became of the rows, by step and by reason, for a build and for `convert` alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from dataprep.core.reasons import TOKENIZING, Reason, alarm
from dataprep.core.rows import Rows
from dataprep.errors import DataprepError
from dataprep.support.wording import counted

# A reason may quote the row, so that every row has its own.
_MOST_REASONS_IN_CHUNK = 20


class RowTally(TypedDict):
    """Of one chunk."""

    # The rows of the chunk's input, and of each input that follows that one in the chunk.
    input_rows: list[int]
    rejected: int
    # The rows that tokenizing dropped, though no flag asks for that.
    unusable: int
    # By the name of each step.
    set_aside: dict[str, int]
    changed: dict[str, int]
    # The commonest reasons: (reason as JSON, is a rejection, rows, the first row's place).
    reasons: list[tuple[str, bool, int, str]]


def tally_rows(rows: Rows, reasons: Mapping[int, Reason], changed: dict[str, int]) -> RowTally:
    rows_by_text: dict[str, list[int]] = {}
    for row in sorted(reasons):
        rows_by_text.setdefault(reasons[row].text, []).append(row)
    set_aside, unusable = Counter[str](), 0
    commonest: list[tuple[str, bool, int, str]] = []
    for first, *others in sorted(rows_by_text.values(), key=len, reverse=True):
        reason, count = reasons[first]._replace(see=""), 1 + len(others)
        set_aside[reason.step] += count
        if reason.step == TOKENIZING and not reason.asked_for:
            unusable += count
        if len(commonest) < _MOST_REASONS_IN_CHUNK:
            commonest.append((reason.to_json(), first in rows.rejected, count, rows.place(first)))
    return RowTally(
        input_rows=[count for _, count in rows.files],
        rejected=len(rows.rejected),
        unusable=unusable,
        set_aside=set_aside,
        changed=changed,
        reasons=commonest,
    )


class ReasonCount(NamedTuple):
    reason: Reason
    is_rejection: bool
    rows: int
    first_place: str


class Totals:
    """The tallies of all chunks, added up."""

    def __init__(self, tallies: Sequence[RowTally]) -> None:
        self.read = sum(sum(tally["input_rows"]) for tally in tallies)
        self.rejected = sum(tally["rejected"] for tally in tallies)
        self.unusable = sum(tally["unusable"] for tally in tallies)
        self.set_aside, self.changed = Counter[str](), Counter[str]()
        found: dict[str, ReasonCount] = {}
        for tally in tallies:
            self.set_aside.update(tally["set_aside"])
            self.changed.update(tally["changed"])
            for stored, is_rejection, rows, place in tally["reasons"]:
                known = found.get(
                    stored, ReasonCount(Reason.from_json(stored), is_rejection, 0, place)
                )
                found[stored] = known._replace(rows=known.rows + rows)
        # The commonest first.
        self.reasons = sorted(found.values(), key=lambda count: -count.rows)
        self.kept = self.read - self.set_aside.total()
        self.dropped = self.set_aside.total() - self.rejected

    @property
    def commonest_rejection(self) -> Reason | None:
        return next((count.reason for count in self.reasons if count.is_rejection), None)

    @property
    def alarms(self) -> list[str]:
        drops = (count.reason for count in self.reasons if count.reason.step == TOKENIZING)
        commonest_drop = next((reason for reason in drops if not reason.asked_for), None)
        return [
            *alarm("rejected", self.rejected, self.read, self.commonest_rejection),
            *alarm("dropped", self.unusable, self.read, commonest_drop),
        ]

    def no_usable_row(self, names: list[str], noun: str = "row") -> DataprepError:
        if not self.reasons:
            return DataprepError(
                f"{', '.join(names[:3])}: no rows. Check that the export finished."
            )
        reason, _, _, place = self.reasons[0]
        return DataprepError(
            f"There is no usable {noun} among {counted(self.read, 'row')}. "
            f"{place}: {reason.explained}",
            ways_out=[reason.way_out] if reason.way_out else [],
        )
