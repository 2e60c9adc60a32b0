"""Each tool's way to write a conversation gives the same messages."""

import json
from pathlib import Path

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep import DataprepError
from tests.helpers import dialog, read, read_texts, write_csv, write_jsonl

PORT, SCHEMA = {"port": "Hull"}, {"type": "object"}
FUNCTION = {"name": "tide", "arguments": PORT}
CALL = {"type": "function", "function": FUNCTION}
ASKED, ANSWERED = dialog("Tide?", "At six.")
RESULT = {"role": "tool", "content": '{"at": 6}'}
AGENT = {
    "messages": [
        ASKED,
        {"role": "assistant", "content": "", "tool_calls": [CALL], "reasoning_content": "Look."},
        RESULT,
        ANSWERED,
    ],
    "tools": [{"type": "function", "function": {"name": "tide", "parameters": SCHEMA}}],
}


def turn(role, *parts, key="content"):
    return {"role": role, key: list(parts)}


AGENT_DIALECTS = {
    "Anthropic": {
        "tools": [{"name": "tide", "input_schema": SCHEMA}],
        "messages": [
            ASKED,
            turn(
                "assistant",
                {"type": "thinking", "thinking": "Look.", "signature": "x"},
                {"type": "tool_use", "name": "tide", "input": PORT},
            ),
            turn(
                "user", {"type": "tool_result", "content": [{"type": "text", "text": '{"at": 6}'}]}
            ),
            turn("assistant", {"type": "text", "text": "At six."}),
        ],
    },
    "Gemini": {
        "tools": [{"functionDeclarations": [{"name": "tide", "parameters": SCHEMA}]}],
        "contents": [
            {"parts": [{"text": "Tide?"}]},
            turn(
                "model",
                {"text": "Look.", "thought": True},
                {"functionCall": {"name": "tide", "args": PORT}},
                key="parts",
            ),
            turn("function", {"functionResponse": {"response": {"at": 6}}}, key="parts"),
            turn("model", {"text": "At "}, {"text": "six."}, key="parts"),
        ],
    },
    "Bedrock": {
        "toolConfig": {"tools": [{"toolSpec": {"name": "tide", "inputSchema": {"json": SCHEMA}}}]},
        "messages": [
            turn("user", {"text": "Tide?"}),
            turn(
                "assistant",
                {"reasoningContent": {"reasoningText": {"text": "Look."}}},
                {"toolUse": {"name": "tide", "input": PORT}},
            ),
            turn("user", {"toolResult": {"content": [{"json": {"at": 6}}]}}),
            ANSWERED,
        ],
    },
    "Responses API": {
        "tools": AGENT["tools"],
        "messages": [
            turn("user", {"type": "input_text", "text": "Tide?"}),
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]},
            {"type": "function_call", "name": "tide", "arguments": json.dumps(PORT)},
            {"type": "function_call_output", "output": '{"at": 6}'},
            turn("assistant", {"type": "output_text", "text": "At six."}),
        ],
    },
    "LangChain": {
        "tools": [json.dumps(AGENT["tools"][0])],
        "messages": [
            {"type": "human", "data": {"content": "Tide?"}},
            {"type": "ai", "reasoning": "Look.", "tool_calls": [{"name": "tide", "args": PORT}]},
            {"type": "tool", "content": {"at": 6}},
            {"type": "ai", "content": "At six."},
        ],
    },
}


@pytest.mark.parametrize("name", AGENT_DIALECTS)
@pytest.mark.parametrize("count", [1, 2])
def test_an_agents_turn(name, count):
    assert read(write_jsonl(Path("data"), [AGENT_DIALECTS[name]] * count)) == ([AGENT] * count, [])


@pytest.mark.parametrize("record", [AGENT, {"q": "c", "a": "d", "history": [["a", "b"]]}])
def test_what_pandas_saves_of_a_parquet_file(record):
    odd = {"messages": dialog('it\'s }\n{ "so"', "array([1], dtype=x)"), "tools": None}
    records = [record, odd if "messages" in record else record]
    pq.write_table(pa.Table.from_pylist(records), "data.parquet")
    pandas.read_parquet("data.parquet").to_csv("data.csv")
    assert "array(" in Path("data.csv").read_text()
    assert read("data.csv") == read(records) == (read(records)[0], [])


def messages_of(record, **options):
    rows, rejected = read([record], **options)
    return rows[0]["messages"] if rows else rejected[0][1]


@pytest.mark.parametrize("call", [{"content": json.dumps(FUNCTION)}, FUNCTION])
def test_a_call_of_its_own_joins_the_text_before_it(call):
    said = {"role": "assistant", "content": "I will look."}
    items = [ASKED, said, {"role": "tool_call", **call}]
    assert messages_of({"messages": items}) == [ASKED, {**said, "tool_calls": [CALL]}]


def test_chatglm_holds_a_call_and_its_result_in_one_turn():
    both = {"role": "tool", "name": "tide", "parameters": PORT, "observation": {"at": 6}}
    _, call, result, _ = messages_of({"conversations": [ASKED, both, ANSWERED]})
    assert (call["tool_calls"], result) == ([CALL], {**RESULT, "name": "tide"})


@pytest.mark.parametrize("data", [[], [{"text": "Hello", "id": 7}], [{"type": "file", "size": 1}]])
def test_a_tools_own_list_is_not_taken_for_parts(data):
    messages = messages_of({"messages": [ASKED, {"role": "tool", "content": data}, ANSWERED]})
    assert json.loads(messages[1]["content"]) == data


@pytest.mark.parametrize(
    "mark",
    [
        *({key: False} for key in ("train", "training", "loss", "loss_mask")),
        *({"weight": 0}, {"weight": 0.0}, {"loss_weight": 0}, {"train": "false"}, {"masked": True}),
    ],
)
def test_a_mark_makes_an_answer_context(mark):
    messages = [{**ASKED, **mark}, {**ANSWERED, **mark}, ASKED, {**ANSWERED, "weight": 1}]
    assert messages_of({"messages": messages}) == [
        ASKED,
        {**ANSWERED, "weight": 0},
        ASKED,
        ANSWERED,
    ]


@pytest.mark.parametrize(
    ("asked", "answered", "said"),
    [
        ({}, {"weight": 0.2}, "weight is 0.2"),
        ({}, {"loss_mask": [0, 1]}, "loss_mask is a list"),
        ({}, {"train_detail": [{"begin_offset": 0}]}, "train_detail names parts"),
        ({}, {"content": [{"type": "text", "text": "a", "train": False}]}, "a part of a message"),
        ({"train": True}, {}, "train asks to train a user message"),
        ({"content": [{"type": "image"}]}, {}, 'not text: "image"'),
        ({"content": [{"inlineData": {}}]}, {}, 'not text: "inlineData"'),
        ({}, {"function_calls": "tide()"}, 'a message has "function_calls"'),
        ({"images": ["a.png"]}, {}, 'a message has "images"'),
        ({}, {"tool_calls": [{"name": "tide", "kwargs": PORT}]}, 'but a key "kwargs"'),
    ],
)
def test_what_cannot_be_honoured_is_rejected_by_name(asked, answered, said):
    assert said in messages_of({"messages": [ASKED | asked, ANSWERED | answered]})


EARLIER = dialog("Before?", "Yes.")
PREFERENCES = [
    {"prompt": "Tide?", "chosen": "At six."},
    {"prompt": [ASKED], "chosen": [ANSWERED]},
    {"prompt": "Tide?", "chosen": [ASKED, ANSWERED]},
    {"chosen": [ASKED, ANSWERED]},
    {"context": [ASKED], "chosen": "At six."},
    {"input": {"messages": [ASKED]}, "chosen": [ANSWERED]},
    {"conversations": [{"from": "human", "value": "Tide?"}], "chosen": ANSWERED},
    {"chosen": "\n\nHuman: Tide?\n\nAssistant: At six."},
]


@pytest.mark.parametrize("record", PREFERENCES)
@pytest.mark.parametrize("as_table", [False, True])
def test_preference_pairs_are_refused_with_a_flag_that_reads_them(record, as_table):
    record = {**record, "rejected": "Never."}
    cells = [cell if isinstance(cell, str) else json.dumps(cell) for cell in record.values()]
    path = write_csv("data", [cells], record) if as_table else write_jsonl(Path("data"), [record])
    with pytest.raises(DataprepError, match=r"preference.*--response-column chosen"):
        dataprep.convert(path, out="out.jsonl")
    assert read(path, response_column="chosen") == ([{"messages": [ASKED, ANSWERED]}], [])


def test_a_prompt_that_is_the_last_question_of_the_chosen_dialog():
    record = {"prompt": "Tide?", "chosen": [*EARLIER, ASKED, ANSWERED], "rejected": "No."}
    expected = [EARLIER[0], EARLIER[1] | {"weight": 0}, ASKED, ANSWERED]
    assert messages_of(record, response_column="chosen") == expected


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "Tide?", "completion": [ANSWERED]},
        {"prompt": [{"name": "x", **ASKED}], "completion": [{"type": "text", "text": "At six."}]},
        {"system": [{"type": "text", "text": "Be brief."}], "messages": [ASKED, ANSWERED]},
        {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [ASKED, ANSWERED]},
    ],
)
def test_lists_that_pandas_wrote_into_cells(record):
    pandas.DataFrame([record]).to_csv("data.csv")
    [texts], _ = read_texts("data.csv")
    assert texts in (("Tide?", "At six."), ("Be brief.", "Tide?", "At six."))
    assert read("data.csv") == read([record])


@pytest.mark.parametrize("text", [json.dumps(EARLIER), '{"from": "Hull", "to": "Leith"}'])
def test_json_that_is_meant_as_text_stays_text(text):
    pairs = [(text, "Fine."), ("Write one.", text)]
    assert read_texts(write_csv("data", pairs, ("instruction", "output"))) == (pairs, [])
    assert read_texts([{"prompt": q, "response": a} for q, a in pairs]) == (pairs, [])


def test_pairs_under_one_key_of_a_file_stay_apart():
    Path("data").write_text(
        json.dumps({"name": "faq", "dialog": [{"question": "a", "answer": "b"}] * 2})
    )
    assert read_texts("data") == ([("a", "b")] * 2, [])


def test_a_weight_in_a_column_of_its_own():
    assert messages_of({"q": "Tide?", "a": "At six.", "train": False})[1]["weight"] == 0
    assert "is false" in messages_of({"text": "Spam.", "weight": 0})
    turns = [(1, "user", "a", 0), (1, "assistant", "b", 0), (1, "assistant", "c", 1)]
    [row], _ = read(write_csv("data", turns, ("id", "role", "text", "weight")), dialog_column="id")
    assert [message.get("weight") for message in row["messages"]] == [None, 0, None]


@pytest.mark.parametrize(
    "extra", [{"history": [{"by": "me"}]}, {"reasoning": "off"}, {"images": 0}]
)
def test_a_known_name_with_another_meaning(extra):
    assert messages_of({"question": "Tide?", "answer": "At six.", **extra}) == [ASKED, ANSWERED]


def test_a_label_rejects_only_where_it_is_false():
    path = write_csv(
        "data", [("a", "b", label) for label in ("TRUE", "FALSE", "0")], ("q", "a", "label")
    )
    assert read_texts(path) == (
        [("a", "b")] * 2,
        [(3, '"label" is false, which marks a bad answer')],
    )
    assert read_texts(path, prompt_column="q", response_column="label")[1] == []


@pytest.mark.parametrize("name", ["name", "id", "Task name", "userId", "category", "created_at"])
def test_metadata_is_never_guessed_to_be_the_answer(name):
    for header in (("instruction", name), (name, "instruction")):
        with pytest.raises(DataprepError, match="no answer column"):
            read(write_csv("data", [("Some words", "More words")], header))


@pytest.mark.parametrize("names", ["问题 答案", "質問 回答", "Pregunta Respuesta", "Frage Antwort"])
def test_pairs_in_other_languages(names):
    question, answer = names.split()
    path = write_csv("data", [("ho", "a note", "hi")], (answer, "note", question))
    assert read_texts(path) == ([("hi", "ho")], [])


def test_each_instance_is_a_row():
    instances = [{"input": "tall", "output": "short"}, {"input": "", "output": "None."}]
    texts, _ = read_texts([{"name": "x", "instruction": "Opposite?", "instances": instances}])
    assert texts == [("Opposite?\n\ntall", "short"), ("Opposite?", "None.")]


def test_the_instances_of_a_row_that_swallowed_others_are_all_reported(build):
    two = json.dumps([{"input": "", "output": "one"}, {"input": "", "output": "two"}])
    rows = [("Whole?", two), ("Stray?\nnext,row\nlast,row", two)]
    path = write_csv("tasks.csv", rows, header=("instruction", "instances"))
    findings = {found["kind"]: found for found in build(path).report().to_dict()["findings"]}
    assert [row["record"] for row in findings["swallowed_rows"]["examples"]] == [3, 4]


def test_a_reasoning_column_may_be_named_or_left_out():
    record = {"question": "Tide?", "answer": "At six.", "reasoning": "One.", "why": "Two."}
    for column, expected in ((None, "One."), ("why", "Two."), ("none", None)):
        assert messages_of(record, reasoning_column=column)[1].get("reasoning_content") == expected


def test_a_record_that_lacks_its_answer_is_not_taken_for_text():
    records = [{"question": "a", "answer": "b"}] * 2 + [{"question": "c", "text": "d"}]
    assert read_texts(records)[1] == [(3, "empty answer")]


def test_convert_reads_back_what_it_wrote():
    masked = {"prompt": [*EARLIER, ASKED], "completion": [ANSWERED]}
    records = [{**masked, "chat_template_kwargs": {"brief": True}}, AGENT_DIALECTS["Anthropic"]]
    dataprep.convert(records, out="out.jsonl")
    rows, _ = read("out.jsonl")
    assert rows == read(records)[0]
    assert (rows[0]["messages"][1]["weight"], rows[0]["chat_template_kwargs"]) == (
        0,
        {"brief": True},
    )
