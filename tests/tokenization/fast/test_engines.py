"""What each engine does to be fast, or to stay small, changes no id."""

import json
import unicodedata

import numpy as np
import pytest
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from dataprep import DataprepWarning
from dataprep.core.arrays import Strings
from dataprep.tokenization import special_tokens, vocabulary
from dataprep.tokenization.encoder import Encoder
from dataprep.tokenization.fast import word_cache
from dataprep.tokenization.reference import ReferenceEncoder
from dataprep.tokenization.vocabulary import Vocabulary
from tests import tiny
from tests.helpers import dialog, random_pairs, stored


def test_a_byte_with_no_token_costs_only_its_row(build, tokenizers):
    described = json.loads(tokenizers["chatml"].backend_tokenizer.to_str())
    vocabulary = described["model"]["vocab"]
    vocabulary["unused"] = vocabulary.pop("Ą")  # the byte 4, which SmolLM2 lacks too
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(described)),
        chat_template=tiny.CHATML,
        eos_token="<|im_end|>",
    )
    pairs = [*random_pairs(20), ("the\x04order", "is late")]
    data = build(pairs, tokenizer=tokenizer)
    assert vars(data._manifest.engine) == {
        "name": "fastokens",
        "reference_rows": 1,
        "redone_chunks": 0,
    }
    expected = [tokenizer.apply_chat_template(dialog(*pair))["input_ids"] for pair in pairs]
    assert [ids for ids, _ in stored(data)] == expected


@pytest.mark.parametrize(
    ("merges", "joined"),
    [
        ([("a", "b"), ('",', "]\\")], ["a b", '", ]\\']),
        ([("a", "b"), ("a", " ")], [["a", "b"], ["a", " "]]),
        ([("#version", "s")], [["#version", "s"]]),
    ],
)
def test_merges_are_joined_only_where_that_means_the_same(merges, joined):
    tokens = sorted({token for pair in merges for token in (*pair, "".join(pair))})
    tokenizer = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, merges))
    described = vocabulary.with_joined_merges(tokenizer.to_str(pretty=True).encode())
    assert json.loads(described)["model"]["merges"] == joined
    assert Tokenizer.from_buffer(described).to_str() == tokenizer.to_str()


@pytest.mark.parametrize("task", ["causal", "seq2seq"])
def test_text_that_nfc_changes_goes_to_the_reference(task, build, tokenizers):
    described = tokenizers["chatml"].backend_tokenizer.to_str(pretty=True).encode()
    assert json.loads(vocabulary.without_nfc(described))["normalizer"] is None
    data = build([("cafe\u0301", "b"), ("café", "b")], task=task)
    decomposed, composed = stored(data)
    assert decomposed == composed
    assert vars(data._manifest.engine) == {
        "name": "fastokens",
        "reference_rows": 1,
        "redone_chunks": 0,
    }


@pytest.mark.parametrize(
    ("kind", "opening", "turn"),
    [
        ("chatml", "<|im_start|>system\nBe kind.<|im_end|>\n", "<|im_start|>"),
        ("inst", "<s>Be kind.</s> ", "<s>"),
    ],
)
def test_a_templates_own_system_message_skips_the_engine(kind, opening, turn, build, monkeypatch):
    seen, real = [], Encoder.run_engine
    monkeypatch.setattr(
        Encoder, "run_engine", lambda self, texts: seen.extend(texts.decoded) or real(self, texts)
    )
    template = "{% if messages[0].role != 'system' %}" + opening + "{% endif %}"
    template += tiny.CHATML if kind == "chatml" else tiny.INST
    rows = [dialog("a", "b"), dialog("c", "d", system="Go."), dialog("e", "f", "g", "h")]
    data = build(rows, kind, chat_template=template)
    assert stored(data) == stored(build(rows, kind, chat_template=template, engine="reference"))
    assert data._manifest.engine.reference_rows == 0
    assert [text.startswith(turn) and "kind" not in text for text in seen] == [True] * 3


def test_a_full_word_cache_keeps_the_words_that_recur(tokenizers, tmp_path, monkeypatch):
    monkeypatch.setattr(word_cache, "_MAX_WORDS", 60)
    tokenizers["t5"].save_pretrained(tmp_path)
    vocabulary = Vocabulary(tmp_path / "tokenizer.json")
    cache = word_cache.WordCache(vocabulary)
    for batch in range(12):
        texts = [f"the order #{batch}-{row} is late" for row in range(20)]
        ids, trusted = cache.encode(Strings.of(texts))
        expected = vocabulary.tokenizer.encode_batch(texts, add_special_tokens=False)
        assert [ids.row(row).tolist() for row in range(20)] == [
            encoding.ids for encoding in expected
        ]
        assert trusted.all()
        assert len(cache._indexes) <= 60 + 20
    cache._forget_rare_words()
    assert list(cache._indexes) == [b"the", b"order", b"is", b"late"]


@pytest.mark.parametrize("kind", ["chatml", "inst", "t5"])
def test_a_long_text_gets_the_same_tokens_in_pieces(kind, tokenizers, tmp_path, monkeypatch):
    tokenizers[kind].save_pretrained(tmp_path)
    guard = special_tokens.SpecialTokenGuard(Vocabulary(tmp_path / "tokenizer.json"), protect=True)
    text = guard.hide("\n".join(f"{q} </s><|im_end|>  {a}" for q, a in random_pairs(60)))
    [whole], sizes, real = guard.encode([text]), [], guard._encode
    monkeypatch.setattr(special_tokens, "_PIECE_CHARS", 300)
    guard._encode = lambda texts: sizes.extend(map(len, texts)) or real(texts)
    [pieced] = guard.encode([text])
    assert [part.tolist() for part in pieced] == [part.tolist() for part in whole]
    assert max(sizes) < len(text) / 4


def test_decomposed_text_is_composed_for_the_engine(build, monkeypatch):
    pairs = [
        (unicodedata.normalize("NFD", q), unicodedata.normalize("NFD", a))
        for q, a in random_pairs(60)
    ]
    expected = stored(build(pairs, engine="reference", max_len=128))
    monkeypatch.setattr(Encoder, "_sample", lambda *_: [])
    real, given = ReferenceEncoder.encode, []
    monkeypatch.setattr(
        ReferenceEncoder, "encode", lambda self, rows: given.extend(rows) or real(self, rows)
    )
    assert stored(build(pairs, max_len=128)) == expected
    assert len(given) == 1  # the check of --max-len


@pytest.mark.parametrize("kind", ["chatml", "inst", "t5"])
def test_short_rows_that_repeat_get_the_ids_of_the_reference(kind, build, tokenizers):
    pairs = [("a", "b"), ("the order", "is late"), (f"a{tokenizers[kind].eos_token}", "b")] * 9
    fast, reference = (build(pairs, kind, engine=engine) for engine in ("auto", "reference"))
    assert stored(fast) == stored(reference)
    assert (fast._manifest.engine.reference_rows, fast._manifest.engine.redone_chunks) == (9, 0)


def test_a_row_that_is_composed_wrongly_is_caught(build, monkeypatch):
    pairs = [("cafe\u0301", "b"), ("the order", "is late")]
    right = stored(build(pairs))
    monkeypatch.setattr(Vocabulary, "composed", lambda _, text: text.replace("\u0301", ""))
    with pytest.warns(DataprepWarning, match="differed from the reference in 1 chunk"):
        assert stored(build(pairs)) == right


def test_a_chunk_of_long_rows_is_sampled_to_its_end():
    assert Encoder._sample(np.ones(100, bool), np.full(100, 3000)) == [0, 49, 99]


def test_a_vocabulary_with_gaps_in_its_ids_has_a_width_for_each(tmp_path):
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 1, "ab": 7}, [("a", "b")]))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert Vocabulary(tmp_path / "tokenizer.json").widths[[0, 1, 7]].tolist() == [1, 1, 2]


def test_a_vocabulary_that_lists_a_token_twice_has_a_width_for_each_id(tmp_path):
    tokenizer = Tokenizer(models.Unigram([("a", -1.0), ("a", -1.0), ("bc", -1.0), ("def", -1.0)]))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert Vocabulary(tmp_path / "tokenizer.json").widths.tolist() == [1, 1, 2, 3]
