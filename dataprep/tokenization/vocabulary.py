"""The reference tokenizer, and what its tokens are made of."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import AddedToken, Tokenizer

from dataprep.core.aliases import Json
from dataprep.core.ragged import Ints, Mask
from dataprep.tokenization.heap import release_freed_memory
from dataprep.tokenization.serialized import with_joined_merges

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# A noncharacter, which Unicode reserves for a program's own use.
_ALIAS_MARK = "\ufdd0"
_FIRST_SURROGATE = 0xD800


def _byte_spellings() -> list[int]:
    """The character by which byte-level BPE spells each byte."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    shifted = [byte for byte in range(256) if byte not in visible]
    return [byte if byte in visible else 256 + shifted.index(byte) for byte in range(256)]


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    """Matches the longest of the words, or nothing if there are none."""
    return re.compile("|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)")


def steps(component: Json | None) -> list[Json]:
    """A normalizer or pre-tokenizer as a flat list."""
    if component is None:
        return []
    nested = component.get("normalizers", component.get("pretokenizers"))
    return [component] if nested is None else [step for item in nested for step in steps(item)]


class Vocabulary:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.described = with_joined_merges(file.read_bytes())
        self.tokenizer = Tokenizer.from_buffer(self.described)
        release_freed_memory()
        # We add the special tokens ourselves, and need offsets that aren't trimmed.
        self.tokenizer.post_processor = None
        self.added: dict[int, AddedToken] = self.tokenizer.get_added_tokens_decoder()
        self.normalizers, self.pre_tokenizers = (
            steps(None if part is None else json.loads(part.__getstate__()))
            for part in (self.tokenizer.normalizer, self.tokenizer.pre_tokenizer)
        )
        self.model = type(self.tokenizer.model).__name__
        self.is_byte_level = any(step["type"] == "ByteLevel" for step in self.pre_tokenizers)
        self.composes = any(step["type"] == "NFC" for step in self.normalizers)
        self.size = max(self.tokenizer.get_vocab_size(), max(self.added, default=0) + 1)

    @cached_property
    def _makeup(self) -> tuple[Ints, Mask]:
        tokens = [self.tokenizer.id_to_token(id_) or "?" for id_ in range(self.size)]
        if self.is_byte_level:
            chars = np.frombuffer("".join(tokens).encode("utf-32-le"), np.uint32)
            continuing = np.isin(chars, _byte_spellings()[0x80:0xC0])
            starts = np.cumsum([0, *map(len, tokens[:-1])])
            widths = np.add.reduceat(~continuing, starts, dtype=np.int32)
            continues = continuing[starts]
        else:
            widths = np.array([len(token) for token in tokens], np.int32)
            continues = np.zeros(self.size, bool)
            for id_, token in enumerate(tokens):
                if byte := _BYTE_TOKEN.fullmatch(token):
                    continues[id_] = 0x80 <= int(byte[1], 16) < 0xC0
                    widths[id_] = not continues[id_]
        for id_, added in self.added.items():
            widths[id_], continues[id_] = 1 if added.special else len(added.content), False
        return widths, continues

    @property
    def widths(self) -> Ints:
        """How many characters start in each token. A special token counts as one, so that a row
        which spells one in its text comes out short, and is noticed."""
        return self._makeup[0]

    @property
    def continues(self) -> Mask:
        """Whether each token starts in the middle of a character."""
        return self._makeup[1]

    @cached_property
    def lacks_byte(self) -> Mask:
        """Which bytes a byte-level vocabulary has no token for. SmolLM2's lacks 21."""
        return np.array([self.tokenizer.token_to_id(chr(c)) is None for c in _byte_spellings()])


class Guard:
    """Keeps a special token's spelling in the user's text from becoming that token.

    `hide` swaps the spelling's first character for a surrogate, which no valid row holds.
    `encode` then renames the template's own special tokens, puts the user's spellings back, and
    tokenizes with the real names off. No step changes a length, so positions stay valid.
    """

    def __init__(self, vocabulary: Vocabulary, protect: bool, exempt: Sequence[str] = ()) -> None:
        self._vocabulary = vocabulary
        self._specials = {
            token.content: id_
            for id_, token in vocabulary.added.items()
            if token.special and len(token.content) > 1
        }
        guarded = [spelling for spelling in self._specials if protect and spelling not in exempt]
        self.spellings = guarded
        firsts = sorted({spelling[0] for spelling in guarded})
        self._hidden = {char: chr(_FIRST_SURROGATE + i) for i, char in enumerate(firsts)}
        self._shown = str.maketrans({mark: char for char, mark in self._hidden.items()})
        self._guarded, self._any_special = any_of(guarded), any_of(self._specials)

    def finds(self, text: str) -> bool:
        return any(char in text for char in self._hidden) and bool(self._guarded.search(text))

    def hide(self, value: Any) -> Any:
        """A text, or JSON that holds texts, with its spellings hidden."""
        if isinstance(value, str) and self.finds(value):
            return self._guarded.sub(lambda m: self._hidden[m[0][0]] + m[0][1:], value)
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        return [self.hide(item) for item in value] if isinstance(value, list) else value

    def has_hidden(self, text: str) -> bool:
        return any(mark in text for mark in self._hidden.values())

    def encode(self, texts: list[str]) -> list[tuple[Ints, Ints]]:
        """Each text's ids, and the character range of each id."""
        hidden = [self.has_hidden(text) for text in texts]
        usual = [text for text, hides in zip(texts, hidden, strict=True) if not hides]
        encoded = iter(self._vocabulary.tokenizer.encode_batch(usual, add_special_tokens=False))
        results: list[tuple[Ints, Ints]] = []
        for text, hides in zip(texts, hidden, strict=True):
            if hides:
                ids, offsets = self._encode_hidden(text)
            else:
                encoding = next(encoded)
                ids, offsets = encoding.ids, encoding.offsets
            results.append((np.array(ids, np.int32), np.array(offsets, np.int64).reshape(-1, 2)))
        return results

    @cached_property
    def _aliased(self) -> tuple[Tokenizer, dict[int, int]]:
        tokenizer = Tokenizer.from_file(str(self._vocabulary.file))
        tokenizer.post_processor = None
        tokenizer.encode_special_tokens = True
        aliases = {}
        for spelling, id_ in self._specials.items():
            real = self._vocabulary.added[id_]
            flags = {k: getattr(real, k) for k in ("single_word", "lstrip", "rstrip", "normalized")}
            aliases[id_] = AddedToken(_ALIAS_MARK + spelling[1:], special=False, **flags)
        tokenizer.add_tokens(list(aliases.values()))
        return tokenizer, {tokenizer.token_to_id(a.content): id_ for id_, a in aliases.items()}

    def _encode_hidden(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        tokenizer, real_ids = self._aliased
        text = self._any_special.sub(lambda m: _ALIAS_MARK + m[0][1:], text).translate(self._shown)
        encoding = tokenizer.encode(text, add_special_tokens=False)
        ids, offsets = [], []
        for id_, token, span in zip(encoding.ids, encoding.tokens, encoding.offsets, strict=True):
            pieces = [real_ids.get(id_, id_)]
            # A Unigram model has its special tokens among its pieces, and finds them anyway.
            if self._specials.get(token) == id_ and token in text[span[0] : span[1]]:
                parts = (token[0], token[1:])
                pieces = [piece.id for part in parts for piece in tokenizer.model.tokenize(part)]
            ids += pieces
            offsets += [span] * len(pieces)
        return ids, offsets
