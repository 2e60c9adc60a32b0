"""Percentiles and histograms of lengths. Counts keep them exact, in constant memory."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from dataprep.core.ragged import Ints
from dataprep.reporting.ledger_view import collect
from dataprep.support.aliases import Json

PERCENTILES = (50, 90, 95, 99)
# Powers of two and the halfway points: the limits that people set.
CANDIDATE_LIMITS = sorted(size * 2**power for power in range(4, 27) for size in (2, 3))


@dataclass(frozen=True)
class Distribution:
    """Each length that occurs, in rising order, and how many rows have it."""

    values: Ints
    counts: Ints

    @classmethod
    def of(cls, rows: pl.LazyFrame, length: pl.Expr) -> "Distribution":
        counted = collect(rows.group_by(length.alias("value")).len()).sort("value")
        return cls(*(counted[name].to_numpy().astype(np.int64) for name in ("value", "len")))

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def max(self) -> int:
        return int(self.values[-1])

    def summary(self) -> dict[str, int]:
        """A percentile is the least length that this share of the rows doesn't exceed."""
        ranks = [-(-self.rows * percentile // 100) for percentile in PERCENTILES]
        found = self.values[np.searchsorted(np.cumsum(self.counts), ranks)].tolist()
        named = {f"p{share}": value for share, value in zip(PERCENTILES, found, strict=True)}
        return {"min": int(self.values[0]), **named, "max": self.max}

    def rows_over(self, limit: int) -> int:
        return int(self.counts[self.values > limit].sum())

    def tokens_over(self, limit: int) -> int:
        return int((np.maximum(self.values - limit, 0) * self.counts).sum())

    def histogram(self, edges: list[int]) -> list[Json]:
        """Each bin holds the lengths above one edge, up to and with the next."""
        return [
            {"from": low + 1, "to": high, "rows": self.rows_over(low) - self.rows_over(high)}
            for low, high in pairwise(edges)
        ]


def log_edges(longest: int, limits: list[int]) -> list[int]:
    """Edges a quarter of a doubling apart, which show the bulk and the tail alike. The limits
    are edges too, so no bin straddles one."""
    top = max(longest, *limits)
    steps = {round(2 ** (quarter / 4)) for quarter in range(128)}
    last = min(edge for edge in steps | set(limits) if edge >= top)
    return [-1, *sorted(edge for edge in steps | set(limits) if edge <= last)]
