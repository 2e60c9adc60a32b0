"""Bulk tokenizer engines. Each gives the ids of `tokenizers`, several times faster."""

import unicodedata
from collections.abc import Callable
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep.encoding.vocabulary import Vocabulary
from dataprep.records import Mask, Ragged
from dataprep.strings import Strings

REFERENCE = "tokenizers"
_PROBES = [
    "It's 2024: we've shipped 1,234.50 units  (see\n\n\t#7)…  OK?!",
    "Где мой заказ № 15? Ёлка, «ёж» — 3шт.",
    "배송은 얼마나 걸리나요? ㅠㅠ 注文は？ สวัสดี مرحبا",
    "👩‍👩‍👧 café naïve x²",
    "    def f():\n        return 1  \n",
]


class Engine(Protocol):
    name: str

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        """The ids of each text with no special tokens added, and which of them are sure."""
        ...


class _Fastokens:
    name = "fastokens"

    def __init__(self, vocabulary: Vocabulary) -> None:
        import fastokens

        self._tokenizer = fastokens.Tokenizer.from_file(str(vocabulary.file))
        self._vocabulary = vocabulary

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        sure = np.ones(len(texts), bool)
        try:
            ids, offsets = self._tokenizer.encode_batch_flat(texts.decoded)
        except ValueError:  # at a byte that has no token, which the reference passes over
            sure = ~texts.holds_byte(self._vocabulary.lacks_byte[texts.data])
            others = [text if own else "" for text, own in zip(texts.decoded, sure, strict=True)]
            ids, offsets = self._tokenizer.encode_batch_flat(others)
        return Ragged(np.frombuffer(ids, np.int32), np.frombuffer(offsets, np.int64)), sure


class _Gigatoken:
    name = "gigatoken"

    def __init__(self, vocabulary: Vocabulary) -> None:
        import gigatoken

        self._tokenizer = gigatoken.Tokenizer.from_json(vocabulary.file.read_bytes())

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        layout = self._tokenizer.encode_batch(texts.encoded(), parallel=False).layout
        ragged = Ragged(np.asarray(layout.content.data).view(np.int32), np.asarray(layout.offsets))
        return ragged, np.ones(len(texts), bool)


class _WordCache:
    """For tokenizers that split at spaces: each distinct word goes through `tokenizers` once."""

    name = "word cache"
    _MAX_WORDS = 400_000
    # Marks and joiners attach to the space before them, which a word alone doesn't have.
    _ATTACHING = ("Mn", "Mc", "Me", "Cf", "Sk", "Lm")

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
        self._forget()

    def _forget(self) -> None:
        self._places: dict[str, int] = {}
        self._ids = pa.array([], pa.large_list(pa.int32()))
        self._sure = np.empty(0, bool)

    def _stands_alone(self, word: str) -> bool:
        if word.isascii() and word.isprintable():
            return bool(word) or not self._keeps_spaces
        if unicodedata.category(word[0]) in self._ATTACHING:
            return False
        normalizer = self._tokenizer.normalizer
        if not self._keeps_spaces or normalizer is None:
            return True
        # White space at a word's edge would join the space beside it.
        return bool(
            normalizer.normalize_str(f"a {word} a").replace("▁", " ").count("  ") == 0
        ) and all(normalizer.normalize_str(edge).strip(" ▁") for edge in (word[0], word[-1]))

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        if len(self._places) > self._MAX_WORDS:
            self._forget()
        split = pc.split_pattern(texts.array, " ")
        coded = split.values.dictionary_encode()
        words, places = coded.dictionary.to_pylist(), self._places
        if new := [word for word in words if word not in places]:
            places.update(zip(new, range(len(places), len(places) + len(new)), strict=True))
            encoded = self._tokenizer.encode_batch_fast(new, add_special_tokens=False)
            ids = pa.array([encoding.ids for encoding in encoded], self._ids.type)
            self._ids = pa.concat_arrays([self._ids, ids])
            self._sure = np.r_[self._sure, [self._stands_alone(word) for word in new]]
        used = np.array([places[word] for word in words], np.int64)[coded.indices.to_numpy()]
        gathered, edges = self._ids.take(used), split.offsets.to_numpy()
        ragged = Ragged(gathered.values.to_numpy(), gathered.offsets.to_numpy()[edges])
        return ragged, Ragged(self._sure[used].view(np.int8), edges).occurrences(0) == 0


def choose_engine(vocabulary: Vocabulary) -> Engine | None:
    """The engine for this family of tokenizer, if it loads and agrees with the reference."""
    make: Callable[[Vocabulary], Engine] = _WordCache
    if vocabulary.model == "BPE":
        make = _Fastokens if vocabulary.is_byte_level else _Gigatoken
    added = [token.content for token in list(vocabulary.added.values())[:8]]
    probes = _PROBES
    if make is not _WordCache:
        probes = _PROBES + [f"{token}a{token} b {token}\nc" for token in added]
    try:
        engine = make(vocabulary)
        ids, sure = engine.encode(Strings.of(probes))
    except Exception:  # an engine says in its own way that it lacks something
        return None
    expected = vocabulary.tokenizer.encode_batch(probes, add_special_tokens=False)
    agrees = all(ids.row(i).tolist() == expected[i].ids for i in np.flatnonzero(sure).tolist())
    return engine if agrees else None
