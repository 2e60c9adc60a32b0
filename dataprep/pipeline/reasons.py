"""Count why rows were set aside, for the messages that come before there is a ledger to ask."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from dataprep.core.reasons import without_place
from dataprep.core.rows import Rows

# A reason may quote the row, so that every row has its own.
_MOST_IN_CHUNK = 20


class ReasonCount(TypedDict):
    reason: str
    outcome: str
    count: int
    # The place of the first row that has this reason.
    first: str


def count_reasons(rows: Rows, reasons: dict[int, str]) -> list[ReasonCount]:
    by_kind = {reason: without_place(reason) for reason in set(reasons.values())}
    reasons = {row: by_kind[reason] for row, reason in reasons.items()}
    firsts = {reasons[row]: row for row in sorted(reasons, reverse=True)}
    return [
        ReasonCount(
            reason=reason,
            outcome="rejected" if firsts[reason] in rows.rejected else "dropped",
            count=count,
            first=rows.place(firsts[reason]),
        )
        for reason, count in Counter(reasons.values()).most_common(_MOST_IN_CHUNK)
    ]


def commonest(counts: Sequence[ReasonCount]) -> ReasonCount | None:
    """The first count of the reason that is the commonest over all chunks."""
    totals: Counter[str] = Counter()
    for counted in counts:
        totals[counted["reason"]] += counted["count"]
    return max(counts, key=lambda counted: totals[counted["reason"]], default=None)
