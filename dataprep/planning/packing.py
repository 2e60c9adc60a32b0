"""Pack whole examples into rows. Works on the histogram of lengths, so millions take no longer
than thousands."""

from bisect import bisect_right
from collections import Counter

import numpy as np

from dataprep.core.ragged import Ints, Ragged


def pack(lengths: Ints, counts: Ints, capacity: int) -> Ragged:
    """Pack `counts[i]` examples of length `lengths[i]`. Returns the lengths in each packed row."""
    left = dict(zip(lengths.tolist(), counts.tolist(), strict=True))
    available = sorted(left)
    values, sizes = [], []
    while available:
        row = _fill(available, left, capacity)
        uses = Counter(row)
        times = min(left[length] // used for length, used in uses.items())
        for length, used in uses.items():
            left[length] -= used * times
            if not left[length]:
                available.remove(length)
        values.append(np.tile(np.array(row, np.int32), times))
        sizes.append(np.full(times, len(row)))
    return Ragged.from_lengths(np.concatenate(values), np.concatenate(sizes))


def _fill(available: list[int], left: dict[int, int], room: int) -> list[int]:
    """Fill one row with the longest examples that fit. Where one would leave a gap too small for
    any other, two shorter ones are taken if they fill more of the room."""
    row: list[int] = []
    used: Counter[int] = Counter()

    def longest(limit: int, besides: int = 0) -> int:
        for index in range(bisect_right(available, limit) - 1, -1, -1):
            length = available[index]
            if left[length] > used[length] + (length == besides):
                return length
        return 0

    while length := longest(room):
        chosen = [length]
        if row and 0 < room - length < available[0]:
            first = longest(room - available[0])
            while first * 2 >= room - 1 and sum(chosen) < room:
                if first + (second := longest(room - first, first)) > sum(chosen):
                    chosen = [first, second]
                first = longest(first - 1)
        row += chosen
        used.update(chosen)
        room -= sum(chosen)
    return row
