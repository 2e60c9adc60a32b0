"""How lengths are padded, and what a batch costs."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from dataprep.core.ragged import Ints
from dataprep.errors import DataprepError


def ceil_div(dividend: Any, divisor: int) -> Any:
    return -(-dividend // divisor)


def batch_cost(rows: Any, length: Any, target_length: Any = 0) -> Any:
    """The tokens that a batch takes from the budget. Takes padded lengths, or arrays of them."""
    return rows * (length + target_length)


def padded(length: Any, multiple: int, limit: int | None) -> Any:
    """A length, or an array of them, rounded up to the multiple but never past the limit."""
    rounded = ceil_div(length, multiple) * multiple
    return rounded if limit is None else np.maximum(length, np.minimum(rounded, limit))


@dataclass(frozen=True)
class BatchShape:
    """A batch's rows, and its padded length. `target_length` is 0 except in seq2seq."""

    rows: int
    length: int
    target_length: int = 0

    @property
    def tokens(self) -> int:
        return int(batch_cost(self.rows, self.length, self.target_length))

    def to_dict(self) -> dict[str, int]:
        target = {"target_length": self.target_length} if self.target_length else {}
        return {"rows": self.rows, "length": self.length, **target, "tokens": self.tokens}

    def __str__(self) -> str:
        if self.target_length:
            return f"{self.rows:,} × ({self.length:,} + {self.target_length:,})"
        return f"{self.rows:,} × {self.length:,}"


@dataclass(frozen=True)
class Shapes:
    """The shapes of many batches."""

    rows: Ints
    lengths: Ints
    target_lengths: Ints

    @classmethod
    def of(cls, shapes: list[BatchShape]) -> "Shapes":
        return cls(*np.array([astuple(shape) for shape in shapes], np.int64).T)

    @classmethod
    def of_runs(cls, starts: Ints, lengths: Ints, target_lengths: Ints) -> "Shapes":
        """The shapes of batches that begin at `starts` in rows of these padded lengths."""
        longest = (np.maximum.reduceat(side, starts) for side in (lengths, target_lengths))
        rows = np.diff(starts, append=len(lengths))
        return cls(rows, *(side.astype(np.int64) for side in longest))

    @classmethod
    def joined(cls, parts: list["Shapes"]) -> "Shapes":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> BatchShape:
        return BatchShape(*(int(side[index]) for side in vars(self).values()))

    @property
    def tokens(self) -> Ints:
        return np.asarray(batch_cost(self.rows, self.lengths, self.target_lengths))

    @property
    def worst(self) -> BatchShape:
        """The costliest batch; among equals, the longest."""
        return self[self.heaviest(1)[0]]

    def heaviest(self, count: int) -> Ints:
        return _top(self.tokens, self.lengths, count)

    def longest(self, count: int) -> Ints:
        return _top(self.lengths, self.tokens, count)

    def distinct(self) -> Ints:
        """Each (rows, length, target length) that occurs."""
        return distinct_rows(*vars(self).values())


def distinct_rows(*columns: Ints) -> Ints:
    """As `np.unique(..., axis=0)`, which takes seconds for millions of rows."""
    spans = [int(column.max()) + 1 for column in columns]
    keys = np.unique(np.ravel_multi_index(columns, spans))
    return np.column_stack(np.unravel_index(keys, spans))


def outermost_rows(lengths: Ints, targets: Ints) -> list[BatchShape]:
    """As batches of one, the rows that no other row passes in both length and target length. The
    costliest comes first."""
    found: list[BatchShape] = []
    for length, target in distinct_rows(lengths, targets)[::-1].tolist():
        if not found or target > found[-1].target_length:
            found.append(BatchShape(1, length, target))
    return sorted(found, key=lambda shape: -shape.tokens)


def _top(first: Ints, second: Ints, count: int) -> Ints:
    """The indexes with the highest `first`, and among equals the highest `second`."""
    count = min(count, len(first))
    candidates = np.flatnonzero(first >= np.partition(first, -count)[-count])
    return candidates[np.lexsort((-second[candidates], -first[candidates]))[:count]]


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The limits on a batch, and how its lengths are padded."""

    max_tokens: int
    max_rows: int | None = None
    multiple: int = 8
    max_len: int | None = None
    max_target_len: int | None = None

    def pad(self, lengths: Any, target_lengths: Any) -> tuple[Any, Any]:
        return (
            padded(lengths, self.multiple, self.max_len),
            padded(target_lengths, self.multiple, self.max_target_len),
        )

    def rows_that_fit(self, length: int, target_length: int) -> int:
        """How many rows of these padded lengths a batch may hold."""
        rows = int(self.max_tokens // batch_cost(1, length, target_length))
        return min(rows, self.max_rows or rows)

    @property
    def packing_capacity(self) -> int:
        """The most tokens in a packed row."""
        if (self.max_len or self.max_tokens) > self.max_tokens:
            return self.max_tokens // self.multiple * self.multiple
        return self.max_len or self.max_tokens

    def row_costs(self, lengths: Ints, targets: Ints) -> Ints:
        return np.asarray(batch_cost(1, *self.pad(lengths, targets.astype(np.int32))))

    def costliest_row(self, lengths: Ints, targets: Ints | None) -> int:
        targets = np.zeros_like(lengths) if targets is None else targets
        return int(self.row_costs(lengths, targets).max())

    def check_rows_fit(self, lengths: Ints, targets: Ints) -> None:
        costs = self.row_costs(lengths, targets)
        if (needed := int(costs.max())) > self.max_tokens:
            raise DataprepError(
                f"--max-tokens {self.max_tokens} is below one row: row {int(costs.argmax())} costs "
                f"{needed} tokens when padded. Raise --max-tokens to at least {needed}, or build "
                "with a lower --max-len."
            )
