"""Causal rows under a tokenizer that splits at spaces."""

import random

import pytest
from tokenizers import Tokenizer, normalizers
from transformers import AutoTokenizer

from dataprep import DataprepWarning
from dataprep.core.arrays import Strings
from dataprep.tokenization import slow_lane
from dataprep.tokenization.fast.word_cache import WordCache
from dataprep.tokenization.vocabulary import Vocabulary
from tests.helpers import dialog, random_pairs, stored
from tests.tokenization.test_exactness import PIECES, expected_ids, sample_dialogs

CAUSAL = {"task": "causal", "max_unknown": 1}


def both(build, rows, kind, **options):
    """The fast path's folder, after a check that the reference stores the same."""
    fast, reference = (
        build(rows, kind, engine=e, **CAUSAL, **options) for e in ("auto", "reference")
    )
    assert stored(fast) == stored(reference)
    assert fast._manifest.engine.redone_chunks == 0
    return fast


@pytest.mark.parametrize("kind", ["xglm", "t5"])
@pytest.mark.parametrize("prompt_format", ["{prompt} ", "Q: {prompt} A: "])
def test_plain_rows_are_spliced(kind, prompt_format, build):
    pairs = random_pairs(40)
    rows = [dialog(*pair) for pair in pairs] + [dialog(*pair, *pair) for pair in pairs]
    data = both(build, rows, kind, prompt_format=prompt_format)
    assert data._manifest.engine.reference_rows == 0


@pytest.mark.parametrize("prompt_format", ["{prompt}? ", "'{prompt} ", "{prompt} A:"])
def test_a_format_that_touches_the_text_is_left_to_the_reference(prompt_format, build):
    data = both(build, [("Why?", "So")] * 20, "t5", prompt_format=prompt_format)
    assert data._manifest.slow_rows == {slow_lane.NO_LAYOUT: 20}


@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
@pytest.mark.parametrize("kind", ["xglm", "t5"])
@pytest.mark.parametrize("options", [{}, {"keep_whitespace": True, "train_on": "last"}])
def test_odd_texts_and_trimmed_rows(kind, options, build):
    choose = random.Random(0).choices
    texts = ["".join(choose([*PIECES, *"abcdefgh" * 5], k=4)) for _ in range(1200)]
    rows = [dialog(*texts[start : start + 4]) for start in range(0, 1200, 4)]
    data = both(build, rows, kind, max_len=24, prompt_format="{prompt} ", **options)
    assert data._manifest.engine.reference_rows < data._manifest.rows.kept


def test_xlm_roberta(build, hub):
    tokenizer, rows = AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base"), sample_dialogs()
    with pytest.warns(DataprepWarning, match="positions"):
        data = build(rows, tokenizer=tokenizer, max_len=20_000, **CAUSAL)
    assert [ids for ids, _ in stored(data)] == [expected_ids(tokenizer, row)[:-1] for row in rows]
    assert data._manifest.engine.reference_rows < len(rows) / 10


def test_a_word_that_is_normalized_to_end_in_a_space_is_not_trusted(tmp_path, tokenizers):
    backend = Tokenizer.from_str(tokenizers["xglm"].backend_tokenizer.to_str())
    backend.normalizer = normalizers.Sequence([normalizers.Replace("éx", " "), backend.normalizer])
    backend.save("tokenizer.json")
    _, trusted = WordCache(Vocabulary(tmp_path / "tokenizer.json")).encode(
        Strings.of(["aéx", "aé"])
    )
    assert trusted.tolist() == [False, True]
