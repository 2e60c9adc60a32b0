"""Texts and ids in Arrow buffers. Making and freeing a `str` for each message at each stage would
cost more than tokenizing it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep.core.ragged import Ints, Mask, Ragged

# What `str.strip` removes.
_WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


def as_binary(rows: Ragged) -> pa.LargeBinaryArray:
    """The bytes of each row as one Arrow value, without copying them."""
    edges = np.multiply(rows.offsets, rows.values.itemsize, dtype=np.int64)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(rows.values)]
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


def as_ids(rows: pa.LargeBinaryArray) -> Ragged:
    """The reverse of `as_binary`, for an array of int32 bytes that is no slice of another."""
    _, edges, data = rows.buffers()
    offsets = np.frombuffer(edges, np.int64, len(rows) + 1) // 4
    return Ragged(np.frombuffer(data or b"", np.int32, offsets[-1]), offsets)


def surround(ids: Ragged, before: pa.Array | bytes, after: bytes = b"") -> Ragged:
    """Add a prefix and a suffix, given as int32 bytes, to each row of ids. `before` may be an array
    with a prefix for each row. Joining them as bytes copies the ids only once."""
    parts = (before, as_binary(ids), after, b"")
    joined = pc.binary_join_element_wise(
        *(pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else part for part in parts)
    )
    return as_ids(joined)


def sparse(values: Mapping[int, str], count: int) -> pa.Array:
    """A column of texts that is null but for these rows."""
    places = np.full(count, len(values), np.int32)
    places[list(values)] = np.arange(len(values))
    return pa.array([*values.values(), None], pa.string()).take(places)


class Strings:
    """Many texts as UTF-8 in one buffer. Text i is `data[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, array: pa.LargeStringArray) -> None:
        """`array` must have no nulls."""
        self.array = array
        _, edges, data = array.buffers()
        offsets = np.frombuffer(edges, np.int64)[array.offset : array.offset + len(array) + 1]
        self.data = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
        self.offsets = offsets - offsets[0]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Strings":
        return cls(pa.array(texts, pa.large_string()))

    @classmethod
    def from_bytes(cls, rows: Ragged) -> "Strings":
        return cls(as_binary(rows).view(pa.large_string()))

    @classmethod
    def cut(cls, data: bytes, starts: Ints, ends: Ints, omitted: Ints) -> "Strings":
        """The ranges of `data`, which must be in order and not overlap, without the bytes at the
        `omitted` positions. Raises ValueError if a range isn't UTF-8."""
        opened, closed = (np.searchsorted(bounds, omitted, "right") for bounds in (starts, ends))
        inside = omitted[opened > closed]
        edges = np.sort(np.concatenate([starts, ends, inside, inside + 1]))
        firsts = np.arange(len(starts)) + np.searchsorted(inside, starts)
        pieces = Ragged(np.arange(0, len(edges), 2), np.r_[firsts, len(edges) // 2])
        wanted = cls.from_bytes(Ragged(np.frombuffer(data, np.uint8), edges)).joined(pieces)
        wanted.array.validate(full=True)
        return wanted

    @classmethod
    def chained(cls, parts: Iterable["Strings"]) -> "Strings":
        return cls(pa.concat_arrays([part.array for part in parts]))

    def __reduce__(self) -> tuple[Any, ...]:
        return _strings_of, (self.data, self.offsets)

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
    def byte_counts(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def char_counts(self) -> Ints:
        return np.asarray(pc.utf8_length(self.array))

    def take(self, indices: Ints) -> "Strings":
        return Strings(self.array.take(indices))

    def joined(self, groups: Ragged) -> "Strings":
        """For each group of indices, its texts joined into one."""
        pieces = self.take(groups.values)
        return Strings.from_bytes(Ragged(pieces.data, pieces.offsets[groups.offsets]))

    def surrounded(self, before: str, after: str) -> "Strings":
        first, last, joint = (pa.scalar(text, pa.large_string()) for text in (before, after, ""))
        return Strings(pc.binary_join_element_wise(first, self.array, last, joint))

    def stripped(self) -> "Strings":
        return Strings(pc.utf8_trim(self.array, _WHITE_SPACE))

    def replace(self, old: str, new: str) -> "Strings":
        if not self._may_hold(old):
            return self
        return Strings(pc.replace_substring(self.array, old, new))

    def without(self, pattern: str) -> "Strings":
        """With each match of a regular expression in RE2's syntax removed."""
        return Strings(pc.replace_substring_regex(self.array, pattern, ""))

    def holds_byte(self, marked: Mask) -> Mask:
        """Which texts have a marked byte. `marked` has an entry for each byte of `data`."""
        return Ragged(marked.view(np.int8), self.offsets).occurrences(1) > 0

    def holds_any(self, words: Sequence[str], any_case: bool = False) -> Mask:
        firsts = {word[0] for word in words}
        held = {c for c in firsts if self._may_hold(c) or (any_case and c.swapcase() != c)}
        escaped = ["".join(rf"\x{{{ord(c):X}}}" for c in word) for word in words if word[0] in held]
        if not escaped:
            return np.zeros(len(self), bool)
        return self.matches(("(?i)" if any_case else "") + "|".join(escaped))

    def matches(self, pattern: str) -> Mask:
        """Which texts hold a match of a regular expression in RE2's syntax."""
        return np.asarray(pc.match_substring_regex(self.array, pattern))

    def _may_hold(self, word: str) -> bool:
        """A quick test by the word's first byte, which spares most chunks a full search."""
        return bool((self.data == word.encode()[0]).any())


def _strings_of(data: Ints, offsets: Ints) -> Strings:
    return Strings.from_bytes(Ragged(data, offsets))
