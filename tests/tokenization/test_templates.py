"""Every chat template that trl ships."""

import re
from dataclasses import replace
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
import transformers
from transformers.utils.chat_template_utils import render_jinja_template

import dataprep
from dataprep import DataprepError
from dataprep.core.conversation import Conversation
from dataprep.options import ContentOptions
from dataprep.tokenization import loading
from dataprep.tokenization.causal import CausalEncoder
from dataprep.tokenization.spec import TokenizationSpec
from tests import tiny
from tests.helpers import dialog, rows_of, stored, trained_texts
from tests.sources.test_reading import WITH_TOOLS

FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = sorted(FOLDER.glob("*.jinja"))
THINKING = "<think>\nWeigh it.\n</think>\n\nAnswer nine."
DIALOGS = [
    dialog("Question one?", "Answer one."),
    dialog("Question two?", "Answer two.", "Question three?", "48 is Answer three."),
    dialog("Вопрос four?", "Answer 😀 four.", system="Be brief."),
    dialog("Question nine?", THINKING),
    dialog("Question eight?", THINKING.replace("nine", "eight"), "Question nine?", THINKING),
]
TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
DATE = "2024-07-26"
BACKEND = tiny.byte_level().backend_tokenizer


def with_template(path, folder):
    """A tiny tokenizer in which the template's tags are tokens, and an encoder for it."""
    text = path.read_text("utf-8")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=BACKEND.from_str(BACKEND.to_str()),
        bos_token="<bos>",
        eos_token="<eos>",
        chat_template=text,
    )
    tags = set(re.findall(r"<[|｜/]?[\w▁]+[|｜]?>|\[/?[A-Z_]+\]", text))
    tokenizer.add_tokens(sorted(tag for tag in tags if "think" not in tag), special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    options = ContentOptions(tokenizer=path.stem, max_len=20_000)
    facts = loading.load_tokenizer(options, folder, tokenizer)
    spec = TokenizationSpec(
        folder / "tokenizer.json", facts, loading.with_model_defaults(options, facts), DATE
    )
    return tokenizer, spec


@pytest.fixture(autouse=True)
def _fixed_date(monkeypatch):
    frozen = type("Frozen", (), {"now": staticmethod(lambda: datetime.fromisoformat(DATE))})
    monkeypatch.setattr(transformers.utils.chat_template_utils, "datetime", frozen)


def encode(spec, conversations):
    encoded = CausalEncoder(spec).encode(rows_of(*conversations))
    assert not encoded.redone
    found = {
        row: (encoded.input_ids.row(index).tolist(), encoded.labels.row(index).tolist())
        for index, row in enumerate(encoded.input_rows.tolist())
    }
    return found, encoded


def rendered(tokenizer, messages, tools=None):
    try:
        return tokenizer.apply_chat_template(messages, tools=tools, tokenize=False)
    except Exception:
        return None


def marked_by_trl(tokenizer, messages):
    """The text of the template's own {% generation %} blocks."""
    [text], [spans] = render_jinja_template(
        [messages],
        chat_template=tokenizer.chat_template,
        return_assistant_tokens_mask=True,
        **tokenizer.special_tokens_map,
    )
    return "".join(text[start:end] for start, end in spans)


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_template(path, tmp_path):
    tokenizer, spec = with_template(path, tmp_path)
    if "Answer one." not in (rendered(tokenizer, DIALOGS[0]) or ""):  # it takes only lists of parts
        with pytest.raises(DataprepError, match=f"Can't mask the chat template of {path.stem}"):
            CausalEncoder(spec)
        return
    conversations = [*map(Conversation, DIALOGS), Conversation(**WITH_TOOLS)]
    found, encoded = encode(spec, conversations)
    assert encoded.reference_rows <= 4  # the rows that think or call, and one that loses its system
    for row, (messages, tools) in enumerate(conversations):
        text = rendered(tokenizer, messages, tools)
        if text is None or (
            tools and not re.search("track.*depot", text.partition("Where?")[2], re.S)
        ):
            assert row not in found or "track" in "".join(trained_texts(tokenizer, *found[row]))
            continue
        ids, labels = found[row]
        assert ids == tokenizer.apply_chat_template(messages, tools=tools)["input_ids"]
        runs = trained_texts(tokenizer, ids, labels)
        answers = [m["content"] for m in messages if m["role"] == "assistant"]
        assert len(runs) == len(answers)
        if tools:
            assert "track" in runs[0]
            assert "1.5" in runs[0]
            assert '"at"' not in "".join(runs)
            runs, answers = runs[1:], answers[1:]
        for run, answer in zip(runs, answers, strict=True):
            before, said, after = run.partition(answer.rpartition("\n")[2])
            assert said
            if "</think>" not in answer:
                assert before in ("", " ")
            else:
                assert re.sub(rf"{TAG}|Weigh it\.|thought|\s", "", before) == ""
            is_open_ended = run is runs[-1] and text.endswith(said)
            assert is_open_ended or re.fullmatch(rf"(\s*({TAG}))+", after)
        assert "".join(runs).count("Weigh it.") == text.count("Weigh it.")
        if "generation %}" in tokenizer.chat_template and not tools:
            theirs = marked_by_trl(tokenizer, messages)
            assert all(run.strip()[run.strip().rfind("Answer") :] in theirs for run in runs)
    assert encode(replace(spec, use_fast_path=False), conversations)[0] == found


def test_trl_ships_many_templates():
    assert len(TEMPLATES) > 100


def test_reasoning_is_trained_with_its_tags_and_counted_where_stripped(build, tokenizers):
    data = build(DIALOGS[-1:], chat_template=str(FOLDER / "qwen3.jinja"))
    assert trained_texts(tokenizers["chatml"], *stored(data)[0]) == [
        "Answer eight.<|im_end|>",
        THINKING + "<|im_end|>",
    ]
    assert [f["kind"] for f in data.report().to_dict()["findings"]] == ["discarded_content"]


def test_tool_calls_are_trained_and_their_results_are_not(build, tokenizers):
    [row] = stored(build([WITH_TOOLS], chat_template=str(FOLDER / "qwen2_5.jinja")))
    assert trained_texts(tokenizers["chatml"], *row) == [
        '<tool_call>\n{"name": "track", "arguments": {"id": 7, "weight": 1.5}}'
        "\n</tool_call><|im_end|>",
        "At the depot.<|im_end|>",
    ]


def test_a_row_whose_tool_call_vanishes_is_dropped(build):
    data = build(
        [WITH_TOOLS, {"messages": DIALOGS[0]}], chat_template=str(FOLDER / "smollm2.jinja")
    )
    [dropped] = dataprep.show(data.path, dropped=True)
    assert (dropped["line"], dropped["reason"]) == (1, "the chat template leaves out its tool call")


def test_the_date_is_fixed_in_the_manifest(build, tokenizers):
    data = build(DIALOGS[:1], chat_template="{{ strftime_now('%Y-%m-%d') }}" + tiny.CHATML)
    assert tokenizers["chatml"].decode(stored(data)[0][0]).startswith(data._manifest.date)


def test_a_template_cannot_leave_its_sandbox(build):
    with pytest.raises(DataprepError, match="unsafe"):
        build(DIALOGS[:1], chat_template="{{ messages.__class__.__mro__ }}")
