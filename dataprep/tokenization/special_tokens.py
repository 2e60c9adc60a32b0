"""Keep a special token's spelling in the user's text from becoming that token."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from tokenizers import AddedToken, Tokenizer

from dataprep.core.ragged import Ints
from dataprep.tokenization.vocabulary import Vocabulary, any_of

# A noncharacter, which Unicode reserves for a program's own use.
_ALIAS_MARK = "\ufdd0"
_FIRST_SURROGATE = 0xD800
_PIECE_CHARS, _AROUND_A_CUT = 2**17, 100
_BETWEEN_WORDS = re.compile(r"(?<=\w) (?=\w)")


class SpecialTokenGuard:
    """Tokenizes rendered text, in which the template's special tokens count and the user's don't.

    Before rendering, `hide` swaps the first character of each spelling in the user's text for a
    surrogate, which no valid row holds. `encode` then gives the template's special tokens aliases,
    restores the user's spellings, and tokenizes with only the aliases on. No step changes the
    text's length, so positions in it stay valid.
    """

    def __init__(self, vocabulary: Vocabulary, protect: bool, exempt: Sequence[str] = ()) -> None:
        self._vocabulary = vocabulary
        self._specials = {
            token.content: id_
            for id_, token in vocabulary.added.items()
            if token.special and len(token.content) > 1
        }
        self.spellings = [text for text in self._specials if protect and text not in exempt]
        firsts = sorted({spelling[0] for spelling in self.spellings})
        self._hidden = {char: chr(_FIRST_SURROGATE + i) for i, char in enumerate(firsts)}
        self._shown = str.maketrans({mark: char for char, mark in self._hidden.items()})
        self._guarded, self._any_special = any_of(self.spellings), any_of(self._specials)
        in_json = (orjson.dumps(spelling)[1:-1].decode() for spelling in self.spellings)
        self._guarded_json = re.compile(any_of(in_json).pattern.encode())

    def finds(self, text: str) -> bool:
        """Whether a text spells a guarded token."""
        return any(char in text for char in self._hidden) and bool(self._guarded.search(text))

    def may_find(self, value: Any) -> bool:
        """A quick look at JSON, which is never wrong where it says no."""
        try:
            return bool(self._guarded_json.search(orjson.dumps(value, default=list)))
        except TypeError:
            return True

    def hide(self, value: Any) -> Any:
        """A text, or JSON that holds texts, with its spellings hidden."""
        if isinstance(value, str) and self.finds(value):
            return self._guarded.sub(lambda m: self._hidden[m[0][0]] + m[0][1:], value)
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        return [self.hide(item) for item in value] if isinstance(value, list) else value

    def shown(self, text: str) -> str:
        return text.translate(self._shown)

    def has_hidden(self, text: str) -> bool:
        return any(mark in text for mark in self._hidden.values())

    def encode(self, texts: list[str]) -> list[tuple[Ints, Ints]]:
        """Each text's ids, and the character range of each id."""
        short = iter(self._encode([text for text in texts if len(text) <= _PIECE_CHARS]))
        return [
            next(short) if len(text) <= _PIECE_CHARS else self._in_pieces(text) for text in texts
        ]

    def _in_pieces(self, text: str) -> tuple[Ints, Ints]:
        """`tokenizers` needs 200 bytes a character, so a long text is cut between words, where
        the words around the cut get the same tokens apart as together."""
        edges = [0]
        for near in range(_PIECE_CHARS, len(text), _PIECE_CHARS):
            if gap := _BETWEEN_WORDS.search(text, near, near + _PIECE_CHARS // 2):
                at = gap.start()
                sides = text[at - _AROUND_A_CUT : at], text[at : at + _AROUND_A_CUT]
                left, right, both = (ids for ids, _ in self._encode([*sides, "".join(sides)]))
                if np.array_equal(np.r_[left, right], both):
                    edges.append(at)
        ids, offsets = [], []
        for start, end in pairwise([*edges, len(text)]):
            [(own_ids, own_offsets)] = self._encode([text[start:end]])
            ids.append(own_ids)
            offsets.append((own_offsets + start).astype(np.int32))
        return np.concatenate(ids), np.concatenate(offsets)

    def _encode(self, texts: list[str]) -> list[tuple[Ints, Ints]]:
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
            # A Unigram model matches special tokens even when they are off, so one is cut in two.
            if self._specials.get(token) == id_ and token in text[span[0] : span[1]]:
                parts = (token[0], token[1:])
                pieces = [piece.id for part in parts for piece in tokenizer.model.tokenize(part)]
            ids += pieces
            offsets += [span] * len(pieces)
        return ids, offsets
