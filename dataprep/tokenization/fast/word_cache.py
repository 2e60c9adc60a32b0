"""An engine for tokenizers that split at spaces: each word goes through `tokenizers` once."""

import unicodedata
from itertools import compress, count, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep.core.arrays import Strings
from dataprep.core.ragged import Ints, Mask, Ragged
from dataprep.tokenization.vocabulary import Vocabulary

_MAX_WORDS = 400_000
# Unicode categories that combine with the space before them, which a word alone doesn't have.
_ATTACHING = ("Mn", "Mc", "Me", "Cf", "Sk", "Lm")
_UNSEEN = -1
_ASCII = "".join(map(chr, range(ord("!"), ord("~") + 1)))


class WordCache:
    """For Unigram tokenizers, such as T5's. Raises ValueError for one that it can't serve."""

    name = "word cache"

    def __init__(self, vocabulary: Vocabulary) -> None:
        kinds = [step["type"] for step in vocabulary.pre_tokenizers]
        last = vocabulary.pre_tokenizers[-1] if kinds else {}
        if kinds not in (["WhitespaceSplit", "Metaspace"], ["Metaspace"]):
            raise ValueError("it doesn't split at spaces")
        if last.get("prepend_scheme") != "always" or not last.get("split"):
            raise ValueError("a word's ids depend on its place")
        if any(" " in token.content for token in vocabulary.added.values()):
            raise ValueError("a token spans words")
        self._tokenizer = vocabulary.tokenizer
        self._keeps_spaces = kinds == ["Metaspace"]
        self._word_mark, normalizer = last["replacement"], self._tokenizer.normalizer
        self._added = [token.content for token in vocabulary.added.values()]
        # A replacement may look for several characters, so only one of white space is let pass.
        patterns = (
            text for step in vocabulary.normalizers for text in step.get("pattern", {}).values()
        )
        is_by_character = all(pattern in (" ", " {2,}") for pattern in patterns)
        self._keeps_ascii = is_by_character and (
            not normalizer or normalizer.normalize_str(_ASCII) == _ASCII
        )
        self._indexes: dict[bytes, int] = {}
        # By a word's index: its ids, whether they can be trusted, and whether it was seen again.
        self._ids = pa.array([], pa.large_list(pa.int32()))
        self._trusted, self._recurs = np.empty(0, bool), np.empty(0, bool)

    def _stands_alone(self, word: str) -> bool:
        """Whether a word has the same ids alone as inside a text."""
        if word.isascii() and word.isprintable():
            return bool(word) or not self._keeps_spaces
        if unicodedata.category(word[0]) in _ATTACHING:
            return False
        normalizer = self._tokenizer.normalizer
        if not self._keeps_spaces or normalizer is None:
            return True
        # White space at a word's edge would join the space beside it.
        normalized = (normalizer.normalize_str(part) for part in (word, word[0], word[-1]))
        return all(text and text == text.strip(" ▁") for text in normalized)

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        if len(self._indexes) > _MAX_WORDS:
            self._forget_rare_words()
        split = pc.split_pattern(texts.array, " ")
        coded = split.values.dictionary_encode()
        used = self._find(Strings(coded.dictionary))[coded.indices.to_numpy()]
        gathered, edges = self._ids.take(used), split.offsets.to_numpy()
        ragged = Ragged(gathered.values.to_numpy(), gathered.offsets.to_numpy()[edges])
        return ragged, Ragged(self._trusted[used].view(np.int8), edges).occurrences(0) == 0

    def _find(self, words: Strings) -> Ints:
        """The index of each of these distinct words. New words are tokenized and added."""
        keys, known = words.encoded(), len(self._indexes)
        indexes = np.fromiter(map(self._indexes.get, keys, repeat(_UNSEEN)), np.int64, len(keys))
        self._recurs[indexes[indexes != _UNSEEN]] = True
        if len(unseen := np.flatnonzero(indexes == _UNSEEN)):
            new = words.take(unseen)
            ids, trusted = self._tokenized(new)
            self._ids = pa.concat_arrays([self._ids, pa.array(ids, self._ids.type)])
            self._trusted = np.r_[self._trusted, trusted]
            self._recurs = np.r_[self._recurs, np.zeros(len(new), bool)]
            self._indexes.update(zip(new.encoded(), count(known)))
            indexes[unseen] = known + np.arange(len(new))
        return indexes

    def _tokenized(self, words: Strings) -> tuple[list[list[int]], Mask]:
        """Most new words are numbers and ids, which the model alone tokenizes in half the time."""
        is_plain = words.matches("^[!-~]+$") & ~words.holds_any(self._added) & self._keeps_ascii
        others = words.take(np.flatnonzero(~is_plain)).decoded
        encoded = iter(self._tokenizer.encode_batch_fast(others, add_special_tokens=False))
        tokenize, mark = self._tokenizer.model.tokenize, self._word_mark
        ids = [
            [token.id for token in tokenize(mark + word)] if plain else next(encoded).ids
            for word, plain in zip(words.decoded, is_plain.tolist(), strict=True)
        ]
        trusted = is_plain.copy()
        trusted[~is_plain] = list(map(self._stands_alone, others))
        return ids, trusted

    def _forget_rare_words(self) -> None:
        """Keep only the words that recurred. Most are numbers and names that come once."""
        kept = self._recurs & (np.cumsum(self._recurs) <= _MAX_WORDS // 2)
        self._indexes = dict(zip(compress(self._indexes, kept.tolist()), count()))
        self._ids, self._trusted = self._ids.filter(kept), self._trusted[kept]
        self._recurs = np.zeros(len(self._indexes), bool)
