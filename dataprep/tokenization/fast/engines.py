"""Bulk tokenizer engines. Each gives the ids of `tokenizers`, several times faster."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from dataprep.core.arrays import Strings
from dataprep.core.ragged import Mask, Ragged
from dataprep.support.processes import release_freed_memory
from dataprep.tokenization.fast.word_cache import WordCache
from dataprep.tokenization.vocabulary import Vocabulary, without_nfc

REFERENCE_ENGINE = "tokenizers"
_TEST_TEXTS = [
    "It's 2024: we've shipped 1,234.50 units  (see\n\n\t#7)…  OK?!",
    "Где мой заказ № 15? Ёлка, «ёж» — 3шт.",
    "배송은 얼마나 걸리나요? ㅠㅠ 注文は？ สวัสดี مرحبا",
    "👩‍👩‍👧 café naïve x²",
    "    def f():\n        return 1  \n",
]


class Engine(Protocol):
    """Tokenizes many texts at once."""

    name: str

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        """The ids of each text with no special tokens added, and which of them can be trusted."""
        ...


class _Fastokens:
    """For byte-level BPE, such as Qwen's."""

    name = "fastokens"

    def __init__(self, vocabulary: Vocabulary) -> None:
        import fastokens

        # `Encoder.run_engine` distrusts any text that NFC would change, so NFC can be skipped here.
        serialized = without_nfc(vocabulary.serialized).decode()
        self._tokenizer = fastokens.Tokenizer.from_json_str(serialized)
        self._vocabulary = vocabulary

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        trusted = np.ones(len(texts), bool)
        try:
            ids, offsets = self._tokenizer.encode_batch_flat(texts.decoded)
        except ValueError:  # some byte has no token; `tokenizers` would skip it
            trusted = ~texts.holds_byte(self._vocabulary.lacks_byte[texts.data])
            others = [text if ok else "" for text, ok in zip(texts.decoded, trusted, strict=True)]
            ids, offsets = self._tokenizer.encode_batch_flat(others)
        return Ragged(np.frombuffer(ids, np.int32), np.frombuffer(offsets, np.int64)), trusted


class _Gigatoken:
    """For SentencePiece BPE, such as Mistral's."""

    name = "gigatoken"

    def __init__(self, vocabulary: Vocabulary) -> None:
        import gigatoken

        self._tokenizer = gigatoken.Tokenizer.from_json(vocabulary.file.read_bytes())

    def encode(self, texts: Strings) -> tuple[Ragged, Mask]:
        layout = self._tokenizer.encode_batch(texts.encoded(), parallel=False).layout
        ragged = Ragged(np.asarray(layout.content.data).view(np.int32), np.asarray(layout.offsets))
        return ragged, np.ones(len(texts), bool)


def choose_engine(vocabulary: Vocabulary) -> Engine | None:
    """The engine for this family of tokenizer, if it loads and agrees with the reference."""
    make: Callable[[Vocabulary], Engine] = WordCache
    if vocabulary.model == "BPE":
        make = _Fastokens if vocabulary.is_byte_level else _Gigatoken
    added = [token.content for token in list(vocabulary.added.values())[:8]]
    texts = _TEST_TEXTS
    if make is not WordCache:
        texts = _TEST_TEXTS + [f"{token}a{token} b {token}\nc" for token in added]
    try:
        engine = make(vocabulary)
        release_freed_memory()
        ids, trusted = engine.encode(Strings.of(texts))
    except Exception:  # each engine raises its own errors for a tokenizer that it can't run
        return None
    expected = vocabulary.tokenizer.encode_batch(texts, add_special_tokens=False)
    agrees = all(ids.row(i).tolist() == expected[i].ids for i in np.flatnonzero(trusted).tolist())
    return engine if agrees else None
