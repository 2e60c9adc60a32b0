"""Many texts as UTF-8 in one buffer. Making and freeing a `str` for each message at each stage
costs more than tokenizing it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep.core.ragged import Ints, Mask, Ragged

# What `str.strip` removes.
_WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


def _over(data: object, offsets: Ints) -> pa.LargeStringArray:
    edges = pa.py_buffer(np.ascontiguousarray(offsets, np.int64))
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, edges, pa.py_buffer(data))


class Strings:
    """Text i is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, array: pa.LargeStringArray) -> None:
        """The array may have no nulls."""
        self.array = array
        _, edges, data = array.buffers()
        offsets = np.frombuffer(edges, np.int64)[array.offset : array.offset + len(array) + 1]
        self.data = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
        self.offsets = offsets - offsets[0]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Strings":
        return cls(pa.array(texts, pa.large_string()))

    @classmethod
    def cut(cls, data: bytes, starts: Ints, ends: Ints, omitted: Ints) -> "Strings":
        """Ranges of `data`, in order and apart, less the bytes at the `omitted` places.
        Raises ValueError if one isn't UTF-8."""
        opened, closed = (np.searchsorted(own, omitted, "right") for own in (starts, ends))
        inside = omitted[opened > closed]
        edges = np.sort(np.concatenate([starts, ends, inside, inside + 1]))
        firsts = np.arange(len(starts)) + np.searchsorted(inside, starts)
        pieces = Ragged(np.arange(0, len(edges), 2), np.r_[firsts, len(edges) // 2])
        wanted = cls(_over(data, edges)).joined(pieces)
        wanted.array.validate(full=True)
        return wanted

    @classmethod
    def chained(cls, parts: Iterable["Strings"]) -> "Strings":
        return cls(pa.concat_arrays([part.array for part in parts]))

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode()

    @cached_property
    def decoded(self) -> list[str]:
        return list(self.array.to_pylist())

    def encoded(self) -> list[bytes]:
        return list(self.array.view(pa.large_binary()).to_pylist())

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def chars(self) -> Ints:
        return np.asarray(pc.utf8_length(self.array))

    def take(self, indices: Ints) -> "Strings":
        return Strings(self.array.take(indices))

    def joined(self, groups: Ragged) -> "Strings":
        """A text for each group of indices."""
        pieces = self.take(groups.values)
        return Strings(_over(pieces.data, pieces.offsets[groups.offsets]))

    def between(self, before: str, after: str) -> "Strings":
        first, last, joint = (pa.scalar(text, pa.large_string()) for text in (before, after, ""))
        return Strings(pc.binary_join_element_wise(first, self.array, last, joint))

    def stripped(self) -> "Strings":
        return Strings(pc.utf8_trim(self.array, _WHITE_SPACE))

    def replace(self, old: str, new: str) -> "Strings":
        if not self._may_hold(old):
            return self
        return Strings(pc.replace_substring(self.array, old, new))

    def holds_byte(self, marked: Mask) -> Mask:
        """Which texts have a byte that is marked."""
        return np.diff(np.searchsorted(np.flatnonzero(marked), self.offsets)) > 0

    def holds_any(self, words: Sequence[str]) -> Mask:
        openings = set(filter(self._may_hold, {word[0] for word in words}))
        escaped = ["".join(rf"\x{{{ord(c):X}}}" for c in w) for w in words if w[0] in openings]
        return self.matches("|".join(escaped)) if escaped else np.zeros(len(self), bool)

    def matches(self, pattern: str) -> Mask:
        """Which texts hold a match of a regular expression in RE2's syntax."""
        return np.asarray(pc.match_substring_regex(self.array, pattern))

    def _may_hold(self, word: str) -> bool:
        return bool((self.data == word.encode()[0]).any())
