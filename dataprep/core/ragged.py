"""NumPy arrays of rows of unequal length, such as the token ids of a chunk."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
# An example's input_ids and labels.
Example = tuple[Ints, Ints]


def as_sequence(values: Ints) -> Sequence[int]:
    """Like `tolist`, but it makes an `int` only for an item that is read."""
    return array("q", values.astype(np.int64).tobytes())


class Ragged(NamedTuple):
    """Rows of unequal length in one buffer: row i is values[offsets[i]:offsets[i + 1]]."""

    values: Ints
    offsets: Ints

    @classmethod
    def from_lengths(cls, values: Ints, lengths: Ints | Sequence[int]) -> "Ragged":
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def of(cls, rows: Sequence[Ints]) -> "Ragged":
        values = np.concatenate(rows, dtype=np.int32) if rows else np.empty(0, np.int32)
        return cls.from_lengths(values, [len(row) for row in rows])

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def row(self, index: int) -> Ints:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def take(self, rows: Ints) -> "Ragged":
        """Gather rows. Neighbours move as one slice, so taking nearly all costs one copy."""
        starts, ends = self.offsets[rows], self.offsets[rows + 1]
        lengths = ends - starts
        breaks = np.flatnonzero(starts[1:] != ends[:-1]) + 1
        if not len(rows):
            return Ragged.of([])
        if len(breaks) * 64 > lengths.sum():  # runs this short are cheaper by index than by slice
            taken = Ragged.from_lengths(self.values, lengths)
            index = np.repeat(starts - taken.offsets[:-1], lengths) + np.arange(taken.offsets[-1])
            return Ragged(self.values[index], taken.offsets)
        runs = zip(
            starts[np.r_[0, breaks]].tolist(), ends[np.r_[breaks - 1, -1]].tolist(), strict=True
        )
        slices = [self.values[start:end] for start, end in runs]
        return Ragged.from_lengths(np.concatenate(slices) if len(breaks) else slices[0], lengths)

    def occurrences(self, value: int) -> Ints:
        """How often a value occurs in each row."""
        return np.diff(np.searchsorted(np.flatnonzero(self.values == value), self.offsets))
