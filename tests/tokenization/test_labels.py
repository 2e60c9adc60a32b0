"""Labels follow the data, and cover all that the model must write."""

import json
import re

import jinja2
import pytest
import transformers

import dataprep
from dataprep import DataprepError, DataprepWarning
from tests import tiny
from tests.helpers import ROOT, dialog, stored, trained_texts
from tests.tokenization.test_templates import FOLDER

CASES = json.loads((ROOT / "tests/cases/labels.json").read_text("utf-8"))
pytestmark = pytest.mark.filterwarnings("ignore:.*OF THE ROWS")


@pytest.fixture
def under(tokenizers):
    """A tokenizer that adds BOS, with this template and a token for each of its tags."""

    def under(template):
        backend = tokenizers["plain"].backend_tokenizer
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend.from_str(backend.to_str()),
            bos_token="<s>",
            eos_token="</s>",
            add_bos_token=True,
            chat_template=template,
        )
        tokenizer.add_tokens(sorted(set(re.findall(r"<[|｜][^<>\s]+>", template))), True)
        return tokenizer

    return under


@pytest.mark.parametrize("name", CASES)
def test_case(name, build, under):
    case, tokenizer = CASES[name], under(CASES[name]["template"])
    rows = [case["row"], {"messages": dialog("Hello", "Good day")}]
    data = build(rows, tokenizer=tokenizer, **case.get("options", {}))
    if "dropped" in case:
        assert case["dropped"] in dataprep.show(data.path, line=1)[0]["reason"]
        return
    ids, labels = stored(data)[0]
    text, trained = tokenizer.decode(ids), "".join(trained_texts(tokenizer, ids, labels))
    assert (text, trained) == (case.get("text", text), case.get("trained", trained))
    assert all(part in trained for part in case.get("trained_has", []))
    assert not any(part in trained for part in case.get("trained_lacks", []))


def weighted(*weights, words=1):
    """A dialog whose answers are "A0", "A1", …"""
    messages = dialog(
        *(f"{side}{n}" + " the" * words for n in range(len(weights)) for side in "QA")
    )
    for answer, weight in zip(messages[1::2], weights, strict=True):
        answer["weight"] = weight
    return {"messages": messages}


def trained_answers(tokenizer, data):
    rows = ("".join(trained_texts(tokenizer, *row)) for row in stored(data))
    return [re.findall(r"A(\d+)", row) for row in rows]


@pytest.mark.parametrize("engine", ["auto", "reference"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [["0", "2"], ["1"]]),
        ({"train_on": "all"}, [["0", "2"], ["1"]]),
        ({"train_on": "last"}, [["2"]]),
    ],
)
def test_context_gets_no_labels(options, expected, engine, build, tokenizers):
    rows = [weighted(1, 0, 1), weighted(0, 1, 0), weighted(0, 0)]
    data = build(rows, engine=engine, **options)
    assert trained_answers(tokenizers["chatml"], data) == expected
    assert stored(data)[0][0] == stored(build([weighted(1, 1, 1)]))[0][0]
    assert all(
        "nothing to learn" in row["reason"] for row in dataprep.show(data.path, dropped=True)
    )
    assert data._manifest.engine.reference_rows == (3 if engine == "reference" else 0)


@pytest.mark.parametrize("engine", ["auto", "reference"])
@pytest.mark.parametrize("max_len", [30, 70, 120])
def test_context_gets_no_labels_in_a_long_row(max_len, engine, build, tokenizers):
    row = weighted(0, 1, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, words=8)
    options = {"max_len": max_len, "engine": engine}
    parts = trained_answers(tokenizers["chatml"], build([row], overflow="split", **options))
    assert all(parts)
    assert [answer for part in parts for answer in part] == ["1", "2", "7", "9"]
    assert trained_answers(tokenizers["chatml"], build([row], **options)) in ([["9"]], [["7", "9"]])


def test_a_split_that_leaves_context_out_counts_as_truncation(build):
    data = build(
        [weighted(1, 0, 1, words=8), weighted(1, 1, words=8)], max_len=50, overflow="split"
    )
    assert [row["outcome"] for row in dataprep.show(data.path)] == ["truncated", "kept"]


def test_seq2seq_drops_a_row_whose_target_is_context(build):
    data = build([weighted(0, 1), weighted(1, 0)], kind="t5")
    assert [row["line"] for row in dataprep.show(data.path, dropped=True)] == [2]


SWITCHED = "{{ effort }},{{ 'on' if thinks else 'off' }}" + tiny.CHATML


def test_a_rows_template_arguments_win_over_the_flags(cli, chatml, tokenizers, tmp_path):
    rows = [
        {"q": "a", "a": "b"},
        {"q": "a", "a": "b", "chat_template_kwargs": '{"effort": 3, "thinks": null}'},
    ]
    (tmp_path / "data").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--template-arg", "thinks=False", "--template-arg", "effort=low", "--dedupe"]
    cli("build", "data", "--tokenizer", chatml, "--chat-template", SWITCHED, *flags)
    texts = [tokenizers["chatml"].decode(ids) for ids, _ in stored(dataprep.load("data.prepared"))]
    assert [text.partition("<")[0] for text in texts] == ["low,off", "3,off"]
    options = {"tokenizer": chatml, "chat_template": SWITCHED, "dedupe": True}
    dataprep.build("data", template_arg={"effort": "low", "thinks": False}, **options)  # up to date
    with pytest.raises(DataprepError, match="options differed"):
        dataprep.build("data", template_arg={"effort": "high"}, **options)


def test_a_template_argument_that_does_nothing_is_named(build):
    with pytest.warns(DataprepWarning, match="colour changes nothing"):
        build([("a", "b")], chat_template=SWITCHED, template_arg="colour=true")
    for options in ({"template_arg": "messages=1"}, {"template_arg": "a"}, {"kind": "t5"}):
        with pytest.raises(DataprepError, match="--template-arg"):
            build([("a", "b")], **{"template_arg": "a=1", **options})


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("bos", {"text": "<s>the order</s>"}),
        ("bos", {"text": "the order</s>"}),
        ("bos", {"q": "<s>the order", "a": "is late</s>"}),
        ("t5", {"q": "the order</s>", "a": "is late </s>"}),
    ],
)
def test_text_with_its_own_bos_and_eos_gets_no_second_pair(kind, record, build, tokenizers):
    [(ids, labels)] = stored(build([record], kind=kind, allow_special=True))
    bos, eos = tokenizers[kind].bos_token_id, tokenizers[kind].eos_token_id
    assert (ids.count(bos), ids.count(eos), labels.count(eos)) == (kind == "bos", 1, 1)
    assert bos not in labels


@pytest.mark.parametrize(("name", "content"), [("deepseekv3", ""), ("deepseek_r1_distill", None)])
def test_a_call_in_openais_form_is_rendered_as_given(name, content, build, under):
    tokenizer = under((FOLDER / f"{name}.jinja").read_text("utf-8"))
    call = {"type": "function", "function": {"name": "tide", "arguments": '{"port":"Hull"}'}}
    messages = [
        *dialog("Tide?"),
        {"role": "assistant", "content": content, "tool_calls": [call] * 2},
    ]
    [(ids, labels)] = stored(build([{"messages": messages}], tokenizer=tokenizer))
    expected = jinja2.Template(tokenizer.chat_template).render(messages=messages, bos_token="<s>")
    assert tokenizer.decode(ids) == expected
    assert "".join(trained_texts(tokenizer, ids, labels)).count('{"port":"Hull"}') == 2


def turns(header="", call="{{ c.function | tojson }}", end="<|end|>"):
    return (
        f"{{% for m in messages %}}<|open|>{{{{ m.role }}}}{header}:{{{{ m.content }}}}"
        f"{{% for c in m.tool_calls or [] %}}{call}{{% endfor %}}{end}{{% endfor %}}"
    )


ASKED, ANSWERED = dialog("Tide?", "Six.")
CALLING = {"role": "assistant", "tool_calls": [{"name": "tide", "arguments": {"port": "Hull"}}]}
WRITTEN = '{"name": "tide", "arguments": {"port": "Hull"}}'


@pytest.mark.parametrize(
    ("template", "call", "end"),
    [
        (
            turns(call="{{ c.function.name }} {{ c.function.arguments.port }}"),
            "tide Hull",
            "<|end|>",
        ),
        (
            turns(call="{{ c.function.arguments.values() | join }}{{ c.function.name }}"),
            "Hulltide",
            "<|end|>",
        ),
        (turns(header="[{{ loop.index }}]"), WRITTEN, "<|end|>"),
        (turns(end=" END</s>"), WRITTEN, " END</s>"),
    ],
    ids=["looks an argument up", "prints only values", "numbers turns", "ends in words"],
)
def test_an_unusual_template(template, call, end, build, under):
    tokenizer, result = under(template), {"role": "tool", "content": "18:05"}
    messages = [ASKED, CALLING, result, CALLING, result, ANSWERED] * 2
    [row] = stored(build([{"messages": messages}], tokenizer=tokenizer))
    assert trained_texts(tokenizer, *row) == [call + end, call + end, "Six." + end] * 2


def test_a_call_that_is_context_gets_no_label_where_turns_are_joined(build, under):
    tokenizer = under((FOLDER / "mistral_large_4.jinja").read_text("utf-8"))
    [row] = stored(
        build([{"messages": [ASKED, ANSWERED, CALLING | {"weight": 0}]}], tokenizer=tokenizer)
    )
    assert trained_texts(tokenizer, *row) == ["Six."]


def test_a_template_that_looks_at_how_a_message_starts(build, tokenizers):
    template = "{% if messages[0].content[0] == '/' %}Command{% endif %}" + tiny.CHATML
    [row] = stored(build([("/help me now", "Yes.")], chat_template=template))
    assert trained_texts(tokenizers["chatml"], *row) == ["Yes.<|im_end|>"]
