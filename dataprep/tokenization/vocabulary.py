"""Load a saved tokenizer.json, and make tables of its tokens, such as their widths.

The file is edited as text, since parsing Qwen's would take 100 MB. The edits expect the indentation
that `tokenizers` writes. Any other file is left as it is, and only loads slower.
"""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
from tokenizers import AddedToken, Tokenizer
from tokenizers.normalizers import NFC

from dataprep.core.ragged import Ints, Mask
from dataprep.support.aliases import Json
from dataprep.support.processes import release_freed_memory

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


def with_joined_merges(data: bytes) -> bytes:
    """Write each merge as "a b", the older spelling of ["a", "b"], if no token holds a space.
    Qwen's tokenizer then loads a third faster, and peaks 100 MB lower."""
    head, mark, merges = data.rpartition(b'"merges": [')
    between = b'",\n        "'
    joined = merges.replace(between, b" ").replace(b"\n      [\n        ", b"")
    joined = joined.replace(b"\n      ]", b"").replace(b"\n    ]\n  }", b"]}")
    is_same = joined.count(b" ") == merges.count(between) and b'"#version' not in joined
    return head + mark + joined if mark and is_same else data


def without_nfc(data: bytes) -> bytes:
    """Remove NFC if it is the only normalizer. Use the result only on text that is in NFC."""
    return data.replace(
        b'\n  "normalizer": {\n    "type": "NFC"\n  }', b'\n  "normalizer": null', 1
    )


def _byte_spellings() -> list[int]:
    """The character by which byte-level BPE spells each byte."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    shifted = [byte for byte in range(256) if byte not in visible]
    return [byte if byte in visible else 256 + shifted.index(byte) for byte in range(256)]


def any_of(words: Iterable[str], any_case: bool = False) -> re.Pattern[str]:
    """Matches the longest of the words, or nothing if there are none."""
    longest_first = sorted(words, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)", re.I if any_case else 0)


def _flattened(component: Json | None) -> list[Json]:
    """The steps of a normalizer or pre-tokenizer, which may be nested."""
    if component is None:
        return []
    nested = component.get("normalizers", component.get("pretokenizers"))
    return [component] if nested is None else [step for item in nested for step in _flattened(item)]


class Vocabulary:
    """A saved tokenizer, loaded with `tokenizers`, and tables of how its tokens spell text."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.serialized = with_joined_merges(file.read_bytes())
        self.tokenizer = Tokenizer.from_buffer(self.serialized)
        release_freed_memory()
        # We add the special tokens ourselves, and need offsets that aren't trimmed.
        self.tokenizer.post_processor = None
        self.added: dict[int, AddedToken] = self.tokenizer.get_added_tokens_decoder()
        self.normalizers, self.pre_tokenizers = (
            _flattened(None if part is None else json.loads(part.__getstate__()))
            for part in (self.tokenizer.normalizer, self.tokenizer.pre_tokenizer)
        )
        self.model = type(self.tokenizer.model).__name__
        self.is_byte_level = any(step["type"] == "ByteLevel" for step in self.pre_tokenizers)
        self.applies_nfc = any(step["type"] == "NFC" for step in self.normalizers)

    @cached_property
    def _tables(self) -> tuple[Ints, Mask]:
        # With the added tokens, older releases of `tokenizers` count a repeated token only once.
        size = self.tokenizer.get_vocab_size(with_added_tokens=False)
        size = max(size, max(self.added, default=0) + 1)
        by_id = list(map(self.tokenizer.id_to_token, range(size)))
        if None in by_id:  # the ids have gaps, so the highest lies beyond their count
            highest = max(self.tokenizer.get_vocab().values())
            by_id += map(self.tokenizer.id_to_token, range(len(by_id), highest + 1))
        tokens = [token or "?" for token in by_id]
        if self.is_byte_level:
            chars = np.frombuffer("".join(tokens).encode("utf-32-le"), np.uint32)
            continuing = np.isin(chars, _byte_spellings()[0x80:0xC0])
            starts = np.cumsum([0, *map(len, tokens[:-1])])
            widths = np.add.reduceat(~continuing, starts, dtype=np.int32)
            starts_mid_char = continuing[starts]
        else:
            widths = np.array([len(token) for token in tokens], np.int32)
            starts_mid_char = np.zeros(len(tokens), bool)
            for id_, token in enumerate(tokens):
                if byte := _BYTE_TOKEN.fullmatch(token):
                    starts_mid_char[id_] = 0x80 <= int(byte[1], 16) < 0xC0
                    widths[id_] = not starts_mid_char[id_]
        for id_, added in self.added.items():
            widths[id_], starts_mid_char[id_] = 1 if added.special else len(added.content), False
        return widths, starts_mid_char

    @property
    def widths(self) -> Ints:
        """How many characters start in each token. A special token counts as one, so a row whose
        text spells one adds up to too few characters, and the fast path notices it."""
        return self._tables[0]

    def composed(self, text: str) -> str:
        """In NFC by the tokenizer's own tables, a line at a time to save memory. A text with
        U+0338 stays as it is, since that would join the ">" of an added token."""
        if unicodedata.is_normalized("NFC", text) or "\u0338" in text:
            return text
        return "\n".join(
            line if unicodedata.is_normalized("NFC", line) else NFC().normalize_str(line)
            for line in text.split("\n")
        )

    @cached_property
    def _special(self) -> re.Pattern[str]:
        return any_of(token.content for token in self.added.values() if token.special)

    def width_of(self, text: str) -> int:
        """A text's length, with each special token counted as one."""
        return len(text) - sum(len(token) - 1 for token in self._special.findall(text))

    @cached_property
    def _adds_a_space(self) -> bool:
        return bool(self.widths[self.tokenizer.encode("a", add_special_tokens=False).ids].sum() > 1)

    @cached_property
    def can_place_characters(self) -> bool:
        """False where a space that is added may make up for one that a token strips. A wrong
        `placer` would then give the right total."""
        strips = any(token.lstrip or token.rstrip for token in self.added.values())
        return not (strips and self._adds_a_space)

    def placer(self, text: str) -> Callable[[int], int]:
        """A function from a position in a text to the width of the tokens before it."""
        ends, lost = [], [0]
        for token in self._special.finditer(text):
            ends.append(token.end())
            lost.append(lost[-1] + len(token[0]) - 1)
        added = self._adds_a_space and text[:1] != " " and not self._special.match(text)
        return lambda at: at - lost[bisect_right(ends, at)] + (added and at > 0)

    @property
    def starts_mid_char(self) -> Mask:
        """Whether each token starts in the middle of a character."""
        return self._tables[1]

    @cached_property
    def lacks_byte(self) -> Mask:
        """Which bytes a byte-level vocabulary has no token for. SmolLM2's lacks 21."""
        return np.array([self.tokenizer.token_to_id(chr(c)) is None for c in _byte_spellings()])
