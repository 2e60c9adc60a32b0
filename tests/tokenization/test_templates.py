"""Every chat template that trl ships."""

import json
import os
import re
from datetime import datetime
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import jinja2
import pytest
import transformers
from transformers.utils.chat_template_utils import render_jinja_template

import dataprep
from dataprep import DataprepError
from dataprep.core.conversation import Conversation
from dataprep.options.declarations import ContentOptions
from dataprep.tokenization import loading, slow_lane
from dataprep.tokenization.causal import CausalEncoder
from dataprep.tokenization.spec import TokenizationSpec
from tests import tiny
from tests.helpers import dialog, rows_of, stored, trained_texts
from tests.sources.test_reading import WITH_TOOLS

# `make test-oldest` names the newest trl's folder, since the oldest ships no templates.
FOLDER = Path(
    os.environ.get("TRL_FOLDER") or Path(find_spec("trl").origin).parent, "chat_templates"
)
TEMPLATES = sorted(FOLDER.glob("*.jinja"))
THINKING = "<think>\nWeigh it.\n</think>\n\nAnswer nine."
DIALOGS = [
    dialog("Question one?", "Answer one."),
    dialog("Question two?", "Answer two.", "Question three?", "48 is Answer three."),
    dialog("Вопрос four?", "Answer 😀 four.", system="Be brief."),
    dialog("Question nine?", THINKING),
    dialog("Question eight?", THINKING.replace("nine", "eight"), "Question nine?", THINKING),
]


def calling(*ports, said="", **more):
    """A turn that calls one tool for each port, and the results."""
    calls = [
        {
            "id": f"call{port:0>5}",
            "type": "function",
            "function": {"name": "track", "arguments": {"port": port}},
        }
        for port in ports
    ]
    results = [
        {
            "role": "tool",
            "content": "Result" * (port != "Rye"),
            "name": "track",
            "tool_call_id": call["id"],
        }
        for port, call in zip(ports, calls, strict=True)
    ]
    return [{"role": "assistant", "content": said, "tool_calls": calls, **more}, *results]


ASKED, ANSWERED = dialog("Question?", "Answer.")
REASONED = {"reasoning_content": "Weigh it."}
RICH = [
    Conversation([ASKED, ANSWERED | REASONED] * 2),
    *(
        Conversation([ASKED, *steps], WITH_TOOLS["tools"])
        for steps in (
            [*calling("Hull"), ANSWERED],
            [*calling("Hull", "Leith"), ANSWERED],
            calling("Hull", "Leith")[:1],
            # The first result is empty.
            [*calling("Rye"), *calling("Hull"), ANSWERED, ASKED, ANSWERED],
            [*calling("Hull", said="Answer soon.", **REASONED), ANSWERED | REASONED],
        )
    ),
]
# Where we differ from the {% generation %} blocks on purpose. docs/tokens.md gives the reasons.
ONLY_THEIRS = re.compile(
    r"(<assistant>|<\|start\|>assistant)?\s*(<think>|<\|channel>thought)?\s*(</think>)?\s*(<eos>)?"
)
ONLY_OURS = re.compile(r" |(<think>\n?)?(Weigh it\.\n</think>\s*)?")
TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
PORT = re.compile(r"\b(?:Hull|Leith|Rye)\b")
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
    tokenizer.chat_template = facts.templates["default"]  # with any end token that it lacked
    spec = TokenizationSpec(
        folder / "tokenizer.json", facts, loading.with_model_defaults(options, facts), DATE
    )
    return tokenizer, spec


@pytest.fixture(autouse=True)
def _fixed_date(monkeypatch):
    frozen = type("Frozen", (), {"now": staticmethod(lambda: datetime.fromisoformat(DATE))})
    monkeypatch.setattr(transformers.utils.chat_template_utils, "datetime", frozen)


def encode(encoder, conversations):
    encoded = encoder.encode(rows_of(*conversations))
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


def differences_from_trl(path, tokenizer, conversation, text, labels):
    """The stretches that only we train, and those that only trl's twin of this template marks."""
    twin = path.with_stem(path.stem + "_training")
    template = (twin if twin.exists() else path).read_text("utf-8")
    if "endgeneration" not in template:
        return [], []
    try:
        [theirs], [spans] = render_jinja_template(
            [conversation.messages],
            conversation.tools,
            chat_template=template,
            return_assistant_tokens_mask=True,
            **tokenizer.special_tokens_map,
        )
    except jinja2.TemplateError:
        return [], []
    if theirs != text:  # the twin renders otherwise, and is compared in its own test
        return [], []
    offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True).offset_mapping
    ours = [span for span, label in zip(offsets, labels, strict=True) if label != -100]
    ours, theirs = ({at for span in side for at in range(*span)} for side in (ours, spans))
    return [
        [
            "".join(text[at] for at in run)
            for on, run in groupby(range(len(text)), only.__contains__)
            if on
        ]
        for only in (ours - theirs, theirs - ours)
    ]


def with_thinking_key(conversation):
    """gpt-oss's template reads reasoning under this name."""
    messages = conversation.messages
    named = [m | {"thinking": "Weigh it."} if "reasoning_content" in m else m for m in messages]
    return conversation._replace(messages=named)


def with_string_arguments(conversation):
    messages = json.loads(json.dumps(conversation.messages))
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return conversation._replace(messages=messages)


def check_plain(tokenizer, messages, text, runs):
    answers = [m["content"] for m in messages if m["role"] == "assistant"]
    prompt = tokenizer.apply_chat_template([ASKED], tokenize=False, add_generation_prompt=True)
    own_header = rendered(tokenizer, [ASKED, ANSWERED]).removeprefix(prompt).partition("Answer.")[0]
    for run, answer in zip(runs, answers, strict=True):
        before, said, after = run.partition(answer.rpartition("\n")[2])
        assert said
        if "</think>" not in answer:
            is_given = "Question?" in own_header or "think" in own_header
            assert before in (("", " ") if is_given else (own_header,))
        else:
            assert (
                re.sub(rf"{TAG}|Weigh it\.|thought|\s", "", before.replace(own_header.strip(), ""))
                == ""
            )
        is_open_ended = run is runs[-1] and text.endswith(said)
        assert is_open_ended or re.fullmatch(rf"(\s*({TAG}))+", after)


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_template(path, tmp_path):
    tokenizer, spec = with_template(path, tmp_path)
    if "Answer one." not in (rendered(tokenizer, DIALOGS[0]) or ""):  # it takes only lists of parts
        with pytest.raises(DataprepError, match=f"Can't mask the chat template of {path.stem}"):
            CausalEncoder(spec)
        return
    conversations = [*map(Conversation, DIALOGS), *RICH]
    encoder = CausalEncoder(spec)
    found, _ = encode(encoder, conversations)
    assert set(encode(encoder, conversations[:5])[1].slow_rows.values()) <= {slow_lane.REFUSED}
    for row, conversation in enumerate(conversations):
        conversation = with_thinking_key(conversation)
        if rendered(tokenizer, *conversation[:2]) is None:
            conversation = with_string_arguments(conversation)
        messages, tools, _ = conversation
        text, ports = rendered(tokenizer, messages, tools), PORT.findall(str(messages))
        if text is None or not set(ports) <= set(PORT.findall(text)):
            assert row not in found
            continue
        ids, labels = found[row]
        assert ids == tokenizer.apply_chat_template(messages, tools=tools)["input_ids"]
        runs = trained_texts(tokenizer, ids, labels)
        trained = "".join(runs)
        assert PORT.findall(trained) == ports
        assert not re.search("Question|Result", trained)
        assert all(trained.count(said) == text.count(said) for said in ("Weigh it.", "Answer "))
        if conversation.is_plain:
            check_plain(tokenizer, messages, text, runs)
        ours, theirs = differences_from_trl(path, tokenizer, conversation, text, labels)
        assert [part for part in ours if not ONLY_OURS.fullmatch(part)] == []
        assert [part for part in theirs if not ONLY_THEIRS.fullmatch(part)] == []
    encoder.engine = None
    assert encode(encoder, conversations)[0] == found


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


@pytest.mark.parametrize(
    "reach",
    [
        "messages.__class__.__mro__",
        "messages[0].__class__.__mro__",
        "messages[0].clear()",
        "messages[0].content.split.__self__.upper()",
        "namespace(a=1).__class__.__mro__",
    ],
)
def test_a_template_cannot_leave_its_sandbox(reach, build):
    with pytest.raises(DataprepError, match=r"unsafe|no attribute '__class__'"):
        build(DIALOGS[:1], chat_template="{{ " + reach + " }}")
