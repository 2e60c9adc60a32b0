"""Reading by column gives what reading each record does, and takes the usual layouts."""

import json
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep import DataprepError
from dataprep.sources.mapping import by_column
from dataprep.sources.mapping.by_column import BulkRows
from dataprep.sources.mapping.by_row import RecordReader
from dataprep.sources.mapping.records import RecordMapper
from tests.helpers import dialog, read, read_texts, write_csv, write_jsonl

TEXT = st.sampled_from(["a", "я 한", " b\r\nc\r", "\u3000d\x1f", "2024-01-02", "007", "", " "])
ODD = st.sampled_from([None, 1, 1.5, True, [], ["a"], {}, "[]", "\ud800"])
SPEAKER = st.sampled_from(["user", "assistant"] * 4 + ["system", " GPT", "human", "tool", "text"])
MESSAGE = st.one_of(
    st.fixed_dictionaries({"role": SPEAKER, "content": TEXT}),
    st.fixed_dictionaries({"from": SPEAKER, "value": TEXT}, optional={"role": st.none() | SPEAKER}),
    st.fixed_dictionaries(
        {"role": SPEAKER}, optional={"content": ODD, "text": TEXT, "weight": st.just(0)}
    ),
    st.none(),
)
EXCHANGE = st.tuples(TEXT, TEXT).map(lambda pair: dialog(*pair))
MESSAGES = st.tuples(st.lists(MESSAGE, max_size=1), EXCHANGE, st.lists(MESSAGE, max_size=1)).map(
    lambda parts: [message for part in parts for message in part]
)
VALUE = st.sampled_from(
    [0, 1.5, 1e19, 2**70, -(2**63) - 1, float("nan"), None, "я", [{"a": []}], "\ud800"]
)
ARGUMENTS = st.dictionaries(st.sampled_from("ab"), VALUE, max_size=2)
FUNCTION = st.fixed_dictionaries(
    {"name": TEXT, "arguments": st.one_of(ARGUMENTS, ARGUMENTS.map(json.dumps), ODD)}
)
CALL = st.fixed_dictionaries({"function": FUNCTION}, optional={"id": TEXT | ODD, "call_id": TEXT})
FIELDS = {
    "tool_calls": st.lists(CALL, max_size=2) | ODD,
    "reasoning_content": TEXT | ODD,
    "name": TEXT | ODD,
    "tool_call_id": TEXT,
    "weight": st.sampled_from([0, 1, True, 0.0, 0.5, "0", None]),
    "content": TEXT | ODD,
}
RICH_MESSAGE = st.builds(
    lambda role, fields: {"role": role, "content": "a", **dict(fields)},
    st.sampled_from(["assistant", "assistant", "tool", "user"]),
    st.lists(
        st.one_of(*(st.tuples(st.just(key), kind) for key, kind in FIELDS.items())), max_size=3
    ),
)
TOOLS = st.lists(st.fixed_dictionaries({"name": TEXT, "parameters": ARGUMENTS}), max_size=2)
RICH = {
    "messages": st.lists(RICH_MESSAGE, min_size=1, max_size=2).map(lambda m: dialog("q", "a") + m),
    "tools": st.one_of(TOOLS, TOOLS.map(json.dumps), ODD),
}
LAYOUTS = [
    *[RICH] * 5,
    {"q": TEXT, "a": TEXT | st.just("a</think>"), "cot": TEXT | st.just("High"), "system": TEXT},
    {"question": TEXT, "answer": TEXT},
    {"instruction": TEXT, "input": TEXT, "output": TEXT, "system": TEXT, "id": st.integers(0, 9)},
    {"query": TEXT, "response": TEXT, "history": st.sampled_from([None, [], [["a", "b"]]])},
    {"messages": MESSAGES},
    {"conversations": MESSAGES, "system": TEXT, "tools": st.sampled_from(["", '[{"name": "f"}]'])},
    {"text": TEXT},
    {"q": TEXT, "a": TEXT, "label": st.sampled_from([True, False, None])},
    {"q": TEXT, "a": TEXT, "label": st.sampled_from(["FALSE", " false", "0"]), "reasoning": TEXT},
    {"prompt": TEXT | st.just(json.dumps(dialog("a"))), "completion": TEXT, "images": TEXT},
    {"q": TEXT, "a": TEXT, "weight": st.sampled_from([0, 1, 0.5, None])},
    {"messages": MESSAGES, "chosen": TEXT, "rejected": TEXT},
]


@st.composite
def records(draw):
    layout = draw(st.sampled_from(LAYOUTS))
    made = draw(st.lists(st.fixed_dictionaries(layout), min_size=2, max_size=5))
    keys = st.sampled_from([*layout, "system", "input", "context", "question", "messages", "note"])
    for key in draw(st.lists(keys, max_size=2)):
        record = draw(st.sampled_from(made))
        if draw(st.booleans()):
            record.pop(key, None)
        else:
            record[key] = draw(TEXT | ODD)
    return made


def spelled_out(value):
    """With the types, the order of keys and the arguments' spelling, which `==` passes over."""
    if isinstance(value, dict):
        return type(value), getattr(value, "spelling", ""), spelled_out(list(value.items()))
    is_list = isinstance(value, list | tuple)
    return (type(value), *map(spelled_out, value)) if is_list else repr(value)


def outcome(path, **options):
    try:
        return spelled_out(read(path, **options))
    except DataprepError as error:
        return str(error)


def one_by_one(path, **options):
    with patch.object(
        RecordMapper, "_in_bulk", lambda _, part: BulkRows.none_of(len(part.records))
    ):
        return outcome(path, **options)


@settings(max_examples=300)
@given(made=records(), system=st.sampled_from([None, "Be brief."]))
def test_any_records_read_the_same(made, system, tmp_path):
    lines, table = tmp_path / "data.jsonl", tmp_path / "data.parquet"
    lines.write_text("\n".join(map(json.dumps, made)))
    assert outcome(lines, system=system) == one_by_one(lines, system=system)
    try:
        pq.write_table(pa.Table.from_struct_array(pa.array(made)), table)
    except (pa.ArrowException, UnicodeError, OverflowError):
        return  # Parquet can't hold these
    assert outcome(table, system=system) == one_by_one(table, system=system)


@pytest.mark.parametrize(
    "line",
    [
        b'{"q": "a", "a": "b", "n": Inf}',
        b'{"q": "a", "a": "b", "n": -NaN}',
        b'{"q": "a", "a": "b", "n": NaN}',
        b'{"q": "a", "a": "b", "n": 01}',
        b'{"q": "a", "a": "b",}',
        b'{"q": "a", "a": 1.50}',
        b'{"q": "a", "a": "b", "a": "c"}',
        b'{"q": "a", "a": "\\udc00"}',
        b'{"q": "a", "a": "\xff"}',
        b'{"q": "a", "a": "b\tc"}',
        b'{"q": "a", "a": "b\\u0000c"}',
        b'{"q": "a", "a": "b"}\0{}',
        b'{"q": "a", "a": "b"} {"q": "c", "a": "d"}',
        b'{"q": "a", "a": "b"} {"q": "c",\n"a": "d"}',
        b'{"q": "a", "a": "b", "system": "c"}',
        pytest.param(b'{"q": "a", "a": "b", "n": ' + b"9" * 5000 + b"}", id="a long number"),
        pytest.param(b'{"q": "a", "n": ' + b"[" * 10**5 + b"]" * 10**5 + b"}", id="deep nesting"),
    ],
)
def test_json_on_which_parsers_differ(line, tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_bytes(b'{"q": "a", "a": "b", "n": 0.5}\n' * 40 + line)
    assert outcome(path) == one_by_one(path)


@pytest.mark.parametrize(
    ("record", "prompt"),
    [
        ({"instruction": "d", "context": "e", "output": "f"}, "d\n\ne"),
        ({"question": "d", "context": "e", "output": "f"}, "d\n\ne"),
        ({"question": "d e", "input": "e", "output": "f"}, "d e"),
        ({"instruction": "d", "output": "f"}, "d"),
    ],
)
def test_a_record_that_lacks_a_column_is_read_by_its_own_keys(record, prompt, tmp_path):
    usual = {"instruction": "a", "input": "b", "output": "c"}
    path = write_jsonl(tmp_path / "data.jsonl", [usual, usual, record])
    assert read_texts(path) == ([("a\n\nb", "c")] * 2 + [(prompt, "f")], [])


@pytest.mark.parametrize(
    ("record", "texts"),
    [
        ({"question": "a", "answer": "2024-01-02", "id": 1}, ("a", "2024-01-02")),
        ({"instruction": "a", "input": "b", "output": "c", "system": "d"}, ("d", "a\n\nb", "c")),
        ({"messages": dialog("a", "b", system="c"), "meta": {"n": [0.5]}}, ("c", "a", "b")),
        (
            {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]},
            ("a", "b"),
        ),
        ({"text": " a "}, ("a",)),
        ({"q": "a", "a": "b", "label": 0}, ("a", "b")),
    ],
)
def test_usual_layouts_are_read_by_column(record, texts, tmp_path, monkeypatch):
    monkeypatch.setattr(RecordReader, "conversation", None)
    paths = [write_jsonl(tmp_path / "data.jsonl", [record] * 2), tmp_path / "data.parquet"]
    pq.write_table(pa.Table.from_pylist([record] * 2), paths[1])
    if not any(isinstance(value, list) for value in record.values()):
        paths.append(write_csv(tmp_path / "data.csv", [record.values()] * 2, list(record)))
    with patch.object(by_column, "as_table", None):
        assert read_texts(paths) == ([texts] * 2 * len(paths), [])
    paths[0].write_text(paths[0].read_text() + "{broken\n")
    found, [(line, _)] = read_texts(paths[0])
    assert (found, line) == ([texts] * 2, 3)


def test_reasoning_and_calls_in_their_usual_form_are_read_in_bulk(tmp_path, monkeypatch):
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    steps = [
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "Hm."},
        {"role": "tool", "content": "", "tool_call_id": "c1"},
    ]
    records = [
        {"messages": [*dialog("a"), *steps], "tools": [{"name": "f"}]},
        {"question": "a", "answer": "b", "reasoning": "Hm."},
    ]
    paths = [write_jsonl(tmp_path / f"{n}.jsonl", [record] * 2) for n, record in enumerate(records)]
    expected = one_by_one(paths)
    monkeypatch.setattr(RecordReader, "conversation", None)
    assert outcome(paths) == expected
    first, second = read(paths[0])[0]
    assert first["tools"] is second["tools"]
