"""Stored ids are those of transformers, on the fast path and on the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.tokenization.fast import engines
from tests.helpers import SAMPLES, dialog, random_pairs, read, stored, trained_texts, write_csv

ENGINES = {
    "chatml": "fastokens",
    "plain": "fastokens",
    "inst": "gigatoken",
    "bos": "gigatoken",
    "t5": "word cache",
    "mbart": "word cache",
}


def expected_ids(tokenizer, messages):
    if tokenizer.chat_template:
        return tokenizer.apply_chat_template(messages)["input_ids"]
    endings = {"system": "\n\n", "user": "\n", "assistant": tokenizer.eos_token}
    return tokenizer("".join(m["content"] + endings[m["role"]] for m in messages))["input_ids"]


def check(data, tokenizer, dialogs):
    for messages, (ids, labels) in zip(dialogs, stored(data), strict=True):
        if data._manifest.task.name == "seq2seq":
            source = "\n".join(message["content"] for message in messages[:-1])
            expected = tokenizer(source, text_target=messages[-1]["content"])
            assert (ids, labels) == (expected["input_ids"], expected["labels"])
        else:
            assert ids == expected_ids(tokenizer, messages)
            answers = [
                m["content"] + tokenizer.eos_token for m in messages if m["role"] == "assistant"
            ]
            assert trained_texts(tokenizer, ids, labels) == answers


def sample_dialogs():
    names = ("dialogs.jsonl", "support_en.csv", "support_ru.csv", "tasks.json")
    return [row["messages"] for row in read([SAMPLES / name for name in names])[0]]


@pytest.mark.parametrize("engine", ["auto", "reference"])
@pytest.mark.parametrize("kind", ENGINES)
def test_ids_and_labels(kind, engine, build, small_chunks):
    dialogs = sample_dialogs() + [dialog(*pair) for pair in random_pairs(60)]
    data = build(dialogs, kind, max_len=20_000, engine=engine)
    check(data, data.tokenizer(), dialogs)
    used = data.report().to_dict()["engine"]
    if engine == "auto":
        assert used == {
            "name": ENGINES[kind],
            "reference_rows": pytest.approx(0, abs=8),
            "redone_chunks": 0,
        }
    else:
        assert used == {"name": "tokenizers", "reference_rows": len(dialogs), "redone_chunks": 0}


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "fastokens"),
        ("openai-community/gpt2", "fastokens"),
        ("google-t5/t5-small", "word cache"),
    ],
)
@pytest.mark.filterwarnings("ignore:The model has")
def test_real_tokenizers(name, engine, hub):
    dialogs = sample_dialogs()
    data = dataprep.build(dialogs, model=name, max_len=20_000)
    check(data, AutoTokenizer.from_pretrained(name), dialogs)
    assert data.report().to_dict()["engine"]["name"] == engine


PIECES = [
    "<|im_end|>",
    "</s>",
    "<s>",
    "<unk>",
    " ",
    "  ",
    "\n",
    "\t",
    "▁",
    "e\u0301",
    "\u0301",
    "\u0958",
    "😀",
    "я",
    "48",
    "{0}",
    "\0",
    "\u200d",
    "\xa0",
    "…",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=12).map("".join)
SAID = st.tuples(TEXT, TEXT).map("x".join)


@pytest.mark.parametrize("kind", ENGINES)
@settings(max_examples=12)
@given(
    turns=st.lists(
        st.lists(st.tuples(SAID, SAID), min_size=1, max_size=3), min_size=8, max_size=12
    ),
    keep=st.booleans(),
    train_on=st.sampled_from(["answers", "last"]),
)
def test_both_paths_agree_on_any_text(kind, turns, keep, train_on, build):
    dialogs = [dialog(*(text for pair in pairs for text in pair)) for pairs in turns]
    options = {"max_len": 72, "keep_whitespace": keep, "train_on": train_on}
    fast, reference = (build(dialogs, kind, engine=e, **options) for e in ("auto", "reference"))
    assert stored(fast) == stored(reference)
    assert fast._manifest.engine.redone_chunks == 0


@pytest.mark.parametrize("kind", ["chatml", "t5"])
def test_a_wrong_engine_is_caught_and_its_chunk_redone(kind, build, monkeypatch):
    pairs = random_pairs(30)
    right = stored(build(pairs, kind))
    engine = engines._Fastokens if kind == "chatml" else engines.WordCache
    real = engine.encode

    def wrong(self, texts):
        ids, sure = real(self, texts)
        if len(texts) >= len(pairs):  # and so not the probes at start-up
            values = np.array(ids.values)
            values[ids.offsets[:-1]], values[ids.offsets[:-1] + 1] = (
                ids.values[ids.offsets[:-1] + k] for k in (1, 0)
            )
            ids = ids._replace(values=values)
        return ids, sure

    monkeypatch.setattr(engine, "encode", wrong)
    with pytest.warns(DataprepWarning, match="differed from the reference in 1 chunk"):
        assert stored(build(pairs, kind)) == right


@pytest.mark.parametrize("kind", ["chatml", "plain", "inst", "t5"])
def test_a_spelled_special_token_stays_text(kind, build, tokenizers):
    tokenizer = tokenizers[kind]
    eos, pair = tokenizer.eos_token_id, (f"a {tokenizer.eos_token} b", f"c{tokenizer.eos_token}d")
    data = build([pair], kind)
    [(ids, labels)], [(plain_ids, _)] = stored(data), stored(build([("a b", "c d")], kind))
    assert (ids.count(eos), labels.count(eos)) == (plain_ids.count(eos), 1)
    assert pair[0] in tokenizer.decode(ids)
    assert [f["kind"] for f in data.report().to_dict()["findings"]] == ["special_text"]
    [(_, allowed)] = stored(build([pair], kind, allow_special=True))
    assert allowed.count(eos) == 2


@pytest.mark.parametrize("kind", ENGINES)
def test_a_chunk_of_blank_rows_adds_nothing(kind, build, tmp_path):
    paths = [write_csv(tmp_path / n, [pair]) for n, pair in (("a", ("a", "b")), ("b", ("", "")))]
    assert stored(build(paths, kind)) == stored(build(paths[0], kind))


def test_an_answer_that_the_question_holds_is_trained_once(build, tokenizers):
    [row] = stored(build([("Say assistant", "assistant")]))
    assert trained_texts(tokenizers["chatml"], *row) == ["assistant<|im_end|>"]


def test_train_on(build, tokenizers):
    rows = [dialog("a", "b", "c", "d")]
    [last], [(ids, labels)] = (stored(build(rows, train_on=mode)) for mode in ("last", "all"))
    assert trained_texts(tokenizers["chatml"], *last) == ["d<|im_end|>"]
    assert labels == ids


def test_a_prompt_format_is_tokenized_with_its_answer(build, tokenizers):
    tokenizer = tokenizers["plain"]
    [(ids, labels)] = stored(
        build([("Why?", "the order")], "plain", prompt_format="Q: {prompt}\nA: ")
    )
    assert ids == tokenizer("Q: Why?\nA: the order<|endoftext|>")["input_ids"]
    assert trained_texts(tokenizer, ids, labels) == [" the order<|endoftext|>"]


def test_bos_comes_once(build):
    for prompt_format in ("{prompt}\n", "<s>{prompt}\n"):
        [(ids, _)] = stored(build([("a", "b")], "bos", prompt_format=prompt_format))
        assert (ids[0], ids.count(1)) == (1, 1)


def test_plain_text_is_trained_in_full_with_no_template(build, tokenizers):
    [(ids, labels)] = stored(build([{"text": "the order is late"}], "inst"))
    assert ids == tokenizers["inst"]("the order is late</s>")["input_ids"]
    assert labels == [-100, *ids[1:]]


def test_language_codes_are_required_and_used(build, tokenizers):
    with pytest.raises(DataprepError, match='--target-lang a code such as "en_XX"'):
        build([("a", "b")], "mbart", target_lang="en")
    [(ids, labels)] = stored(build([("a", "b")], "mbart"))
    assert tokenizers["mbart"].convert_ids_to_tokens([ids[0], labels[0]]) == ["ru_RU", "en_XX"]
