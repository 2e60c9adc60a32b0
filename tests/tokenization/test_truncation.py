import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dataprep
from dataprep import DataprepError
from dataprep.tokenization import causal
from dataprep.tokenization.encoder import Encoder
from tests.helpers import WORDS, dialog, random_pairs, stored, trained_texts

SAID = st.lists(st.sampled_from(WORDS), min_size=1, max_size=40).map(" ".join)
DIALOGS = st.lists(
    st.builds(
        lambda pairs, system: dialog(*(text for pair in pairs for text in pair), system=system),
        st.lists(st.tuples(SAID, SAID), min_size=1, max_size=4),
        st.none() | SAID,
    ),
    min_size=3,
    max_size=8,
)
LONG = "start " + "the order " * 200 + "finish"


@pytest.mark.parametrize("kind", ["chatml", "plain", "inst", "mbart"])
@settings(max_examples=20)
@given(
    dialogs=DIALOGS,
    max_len=st.integers(40, 160),
    overflow=st.sampled_from(["trim", "drop", "split"]),
)
def test_every_stored_row_is_fit_to_train_on(kind, dialogs, max_len, overflow, build, tokenizers):
    rows = [dialog("a", "b"), *dialogs, dialog("a", "")]
    with pytest.warns(dataprep.DataprepWarning) as warned:
        data = build(rows, kind, max_len=max_len, overflow=overflow)
    assert len(warned) == 1 + ((kind, overflow) == ("mbart", "split"))
    tokenizer, examples = tokenizers[kind], stored(data)
    for ids, labels in examples:
        assert max(len(ids), len(labels)) <= max_len
        assert any(label != -100 for label in labels[1:])
        assert "\ufffd" not in tokenizer.decode(ids) + tokenizer.decode(
            [i for i in labels if i >= 0]
        )
    counts = data.report().to_dict()["rows"]
    assert counts["read"] == len(rows) == counts["kept"] + counts["dropped"] + counts["rejected"]
    assert counts["rejected"] == 1
    assert (
        counts["kept"] <= len(examples) if overflow == "split" else counts["kept"] == len(examples)
    )
    assert counts["truncated" if overflow == "drop" else "dropped"] == 0 or max_len < 64


def test_the_oldest_exchanges_go_first_and_the_system_stays(build, tokenizers):
    for kind in ("chatml", "inst"):
        expected = tokenizers[kind].apply_chat_template(
            dialog("c", "d", "e", "f", system="Be kind.")
        )
        rows = [dialog(LONG, "b", "c", "d", "e", "f", system="Be kind.")]
        assert stored(build(rows, kind, max_len=100))[0][0] == expected["input_ids"]


@pytest.mark.parametrize("overflow", ["trim", "split"])
def test_long_dialogs_share_the_engine_and_come_out_as_alone(overflow, build, monkeypatch):
    texts = [text for pair in random_pairs(120) for text in pair]
    rows = [dialog(*texts[start : start + 14]) for start in range(0, 220, 2)]
    calls, real = [], Encoder.run_engine
    monkeypatch.setattr(Encoder, "run_engine", lambda *both: calls.append(1) or real(*both))
    together = stored(build(rows, max_len=120, overflow=overflow))
    assert len(calls) < len(rows) / 3
    monkeypatch.setattr(causal, "_SEARCHES_AT_ONCE", 1)
    assert stored(build(rows, max_len=120, overflow=overflow)) == together


def test_then_the_middle_of_the_prompt(build, tokenizers):
    [(ids, labels)] = stored(build([dialog(LONG, "Fine.", system="Be kind.")], max_len=100))
    text = tokenizers["chatml"].decode(ids)
    assert len(ids) == 100
    assert text.startswith("<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user\nstart the")
    assert text.endswith("order finish<|im_end|>\n<|im_start|>assistant\nFine.<|im_end|>\n")
    assert trained_texts(tokenizers["chatml"], ids, labels) == ["Fine.<|im_end|>"]


def test_only_then_the_answer_which_gets_no_end_token(build, tokenizers):
    tokenizer = tokenizers["chatml"]
    [(ids, labels)] = stored(build([(LONG, LONG)], max_len=100))
    [answer] = trained_texts(tokenizer, ids, labels)
    template = len(
        tokenizer.apply_chat_template(dialog(""), add_generation_prompt=True)["input_ids"]
    )
    assert (len(ids), labels.count(-100) - template) == (100, 25)
    assert LONG.startswith(answer)


def test_a_row_one_token_over_loses_text_and_no_template_token(build, tokenizers):
    whole = tokenizers["chatml"].apply_chat_template(dialog("a", LONG))["input_ids"]
    assert stored(build([("a", LONG)], max_len=len(whole)))[0][0] == whole
    assert stored(build([("a", LONG)], max_len=len(whole) - 1))[0][0] == whole[:-3]


def test_split_trains_each_answer_once(build, tokenizers):
    answers = [f"Answer {n}" for n in range(30)]
    rows = [dialog(*(text for answer in answers for text in ("And?", answer)), system="Be kind.")]
    data = build(rows, max_len=120, overflow="split")
    runs = [run for row in stored(data) for run in trained_texts(tokenizers["chatml"], *row)]
    assert runs == [answer + "<|im_end|>" for answer in answers]
    assert all("Be kind." in tokenizers["chatml"].decode(ids) for ids, _ in stored(data))
    assert data.report().to_dict()["rows"] == {
        "read": 1,
        "kept": 1,
        "truncated": 0,
        "dropped": 0,
        "rejected": 0,
    }


def test_split_repeats_no_context_when_all_is_trained(build, tokenizers):
    rows = [dialog(*(f"{side}{n}!" for n in range(7) for side in "qa"))]
    examples = stored(build(rows, max_len=80, overflow="split", train_on="all"))
    text = "".join(tokenizers["chatml"].decode(labels) for _, labels in examples)
    assert len(examples) > 1
    assert text == tokenizers["chatml"].apply_chat_template(rows[0], tokenize=False)


def test_split_trains_all_of_a_long_text(build, tokenizers):
    text = "배송 😀 the order " * 40 + "end"
    examples = stored(build([{"text": text}], max_len=50, overflow="split"))
    runs = [run for row in examples for run in trained_texts(tokenizers["chatml"], *row)]
    assert "".join(runs) == text + "<|im_end|>"
    assert max(len(ids) for ids, _ in examples) <= 50


def test_seq2seq_keeps_its_language_codes_and_prefix(build, tokenizers):
    options = {"max_len": 40, "max_target_len": 20, "prompt_format": "answer this: {prompt}"}
    [(ids, labels)] = stored(build([(LONG, LONG)], "mbart", **options))
    source, target = map(tokenizers["mbart"].decode, (ids, labels))
    assert (len(ids), len(labels)) == (40, 20)
    assert source.startswith("ru_RU answer this: start")
    assert source.endswith("finish</s>")
    assert f"en_XX {LONG}".startswith(target)


def test_overflow_error_names_the_row(build):
    with pytest.raises(DataprepError, match=r"row 2: \d+ tokens, over --max-len 64"):
        build([("a", "b"), (LONG, "b")], max_len=64, overflow="error")


def test_long_plain_text_is_split_unless_told_otherwise(build):
    rows = [
        {"text": " ".join(f"word {n}" for n in range(300))},
        {"messages": dialog("a " * 99, "b")},
    ]
    [(whole, _), (pair, _)] = stored(build(rows, max_len=4096))
    data = build(rows, max_len=64)
    *windows, cut = stored(data)
    assert [id_ for _, labels in windows for id_ in labels if id_ != -100] == whole
    lost = {None: len(pair) - len(cut[0]), "trim": len(pair) + len(whole) - len(cut[0]) - 64}
    for overflow, tokens in lost.items():
        findings = build(rows, max_len=64, overflow=overflow).report().to_dict()["findings"]
        assert f"which loses {tokens:,} tokens" in findings[0]["summary"]
