"""Columns, dialogs, refusals and limits."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pytest

import dataprep
from dataprep import DataprepError, DataprepWarning
from tests.helpers import ROOT, dialog, read, read_texts, write_jsonl


def file(content, name="data"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("Q,A,label\nhi,ho,0\n", {}, ("hi", "ho")),
        ("question,A,B,answer\nhi,x,y,ho\n", {}, ("hi", "ho")),
        ("id,source,instruction,answer\n1,web,hi,ho\n", {}, ("hi", "ho")),
        ("user,question,reply\nsomeone,hi,ho\n", {}, ("hi", "ho")),
        ("system,prompt,response\nBe kind.,hi,ho\n", {}, ("Be kind.", "hi", "ho")),
        ("q,a\nhi,ho\n", {"system": "Be kind."}, ("Be kind.", "hi", "ho")),
        ("x,y,z\nhi,no,ho\n", {"prompt_column": "X", "response_column": "z"}, ("hi", "ho")),
        ("id,english,french\n1,Hi there,Salut toi\n", {}, ("Hi there", "Salut toi")),
        ("answer,ticket text\nho,hi there\n", {"response_column": "answer"}, ("hi there", "ho")),
        ("7,Where is it?,On its way.\n", {"no_header": True}, ("Where is it?", "On its way.")),
        ('question, answer\nhi, "ho, ho"\n', {}, ("hi", "ho, ho")),
        ("q,a\n hi , ho \n", {"keep_whitespace": True}, (" hi ", " ho ")),
        ('q,a\n"hi","ho"\n', {"quoting": "none"}, ('"hi"', '"ho"')),
        ("q,context,a\nhi,there,ho\n", {"input_column": "context"}, ("hi\n\nthere", "ho")),
        (
            "system,q,a,tools\nLinux,hi,ho,saw\n",
            {"system_column": "none", "tools_column": "none"},
            ("hi", "ho"),
        ),
        ("persona,q,a\nBe kind.,hi,ho\n", {"system_column": "persona"}, ("Be kind.", "hi", "ho")),
        ('{"billing": {"question": "hi", "answer": "ho"}}', {}, ("hi", "ho")),
        (json.dumps({"prompt": "hi", "completion": dialog("", "ho")[1:]}), {}, ("hi", "ho")),
        ("ho,hi\n", {"no_header": True, "prompt_column": 2, "response_column": 1}, ("hi", "ho")),
        ("text\nOne, two; three.\n", {}, ("One, two; three.",)),
        ('{"id": 1, "text": "All of it."}', {}, ("All of it.",)),
        ('{"prompt": "Price?", "completion": 1.50}', {}, ("Price?", "1.50")),
        (
            '{"prompt": "Id?", "completion": 123456789012345678901234567890}',
            {},
            ("Id?", "123456789012345678901234567890"),
        ),
        (
            json.dumps({"prompt": dialog("hi"), "completion": dialog("", "ho")[1:]}),
            {},
            ("hi", "ho"),
        ),
        (json.dumps(dialog("hi", "ho")), {}, ("hi", "ho")),
        ('{"instruction": "c", "output": "d", "history": [["a", "b"]]}', {}, ("a", "b", "c", "d")),
        (
            '{"a": [{"q": "no", "a": "no"}], "b": [{"q": "hi", "a": "ho"}]}',
            {"records_key": "b"},
            ("hi", "ho"),
        ),
        (
            "q,a\nVoilà où ça mène,Déjà vu – à bientôt\n".encode("cp1252"),
            {},
            ("Voilà où ça mène", "Déjà vu – à bientôt"),
        ),
        ("q,a\nGröße?,Schön süß\n".encode("cp1252"), {}, ("Größe?", "Schön süß")),
        ("q,a\nДа?,Нет\n".encode("cp1251"), {}, ("Да?", "Нет")),
        ("q,a\n안녕,네\n".encode("cp949"), {}, ("안녕", "네")),
        ("q,a\n你好,再见\n".encode("gbk"), {"encoding": "gbk"}, ("你好", "再见")),
    ],
)
def test_one_row(content, options, expected):
    assert read_texts(file(content), **options) == ([expected], [])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (
            "alpha,beta,gamma\nred,green,blue\n",
            'no prompt column among "alpha", "beta", "gamma". Name it with --prompt-column',
        ),
        ("question,answer,prompt,completion\na,b,c,d\n", "prompt column is ambiguous"),
        ("Where is my parcel?,It left today.\nAnd mine?,Also.\n", "--no-header"),
        ("ticket,role,text\n1,user,hi\n", "--dialog-column"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (gzip.compress(b"q,a\n" + b"hi,ho\n" * 999)[:-9], "gzip archive is cut off"),
        (
            pa.compress(b"q,a\n" + b"hi,ho\n" * 999, "zstd", asbytes=True)[:-5],
            "zstd archive is cut off",
        ),
        (
            (ROOT / "tests/cases/parquet_messages/data.parquet").read_bytes()[:-20],
            "Parquet file is cut off",
        ),
        (
            (ROOT / "tests/cases/xlsx_cell_types/data.xlsx").read_bytes()[:-99],
            "not a readable Excel",
        ),
        ('{"data": [{"q": "hi", "a": "ho"}, {"q": "h', "cut off"),
        (
            '[\n{"q": "27" wide", "a": "ho"},\n{"q": "hi", "a": "ho"}\n]',
            "line 2: a JSON string is not closed",
        ),
        ('```json\n[{"q": "hi", "a": "ho"}]\n```', "line 1: a comment or a Markdown fence"),
        ('// exported\n{"q": "hi", "a": "ho"}\n', "line 1: a comment or a Markdown fence"),
        ('[{"q": "hi", "a": "ho"}] and more', "text follows the end"),
        ('{"train": [{"q": "a", "a": "b"}], "test": [{"q": "c", "a": "d"}]}', "--records-key"),
        ("q,a\nhi,\nho,\n", "no usable row among 2 rows. data, line 2: empty answer"),
        (("q,a\n" + "Привет как дела,У нас всё хорошо\n" * 9).encode("cp949"), "--encoding"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_refusal(content, said):
    with pytest.raises(DataprepError, match="data") as refusal:
        dataprep.convert(file(content), out="out.jsonl")
    assert said in str(refusal.value)
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("english,french\nHi?,Oui.\n", 'took "english" as the prompt and "french" as the answer'),
        ('{"messages": [["hi", "ho"]], "reasoning": "Hm."}', '"reasoning" is not read'),
        ("prompt,response,chosen,rejected\na,b,c,d\n", "this is preference data"),
        ("Export\nq,a\nhi,ho\n", "skipped 1 title row"),
        ("q,a\nhi,ho\nhi,\n", r"50.0% OF THE ROWS WERE REJECTED"),
        (
            'q,a\nLabel?,"Keep dry\nWarranty?,Two years\nSize?,Big"\n',
            "line 2: a cell looks like rows",
        ),
    ],
)
def test_warning(content, said):
    with pytest.warns(DataprepWarning, match=said):
        dataprep.convert(file(content), out="out.jsonl")


@pytest.mark.parametrize(
    ("encoding", "pair"),
    [
        ("koi8-r", ("Где мой заказ?", "Он уже в пути и придёт завтра утром.")),
        ("cp866", ("Где мой заказ?", "Он уже в пути и придёт завтра утром.")),
        ("iso8859-7", ("Πού είναι η παραγγελία μου;", "Θα φτάσει αύριο το πρωί.")),
        ("cp1254", ("Siparişim ne zaman gelir?", "Yarın öğleden sonra kapınızda olacak.")),
        ("iso8859-8", ("איפה ההזמנה שלי?", "היא תגיע מחר בבוקר.")),
        ("big5hkscs", ("我的包裹什麼時候到？", "通常兩到三個工作天內送達。")),
    ],
)
def test_a_code_page_is_detected_and_printed(encoding, pair, cli):
    run = cli("convert", file(f"q,a\n{','.join(pair)}\n".encode(encoding)))
    assert tuple(message["content"] for message in json.loads(run.out)["messages"]) == pair
    assert f"data: {encoding}, comma-separated" in run.err


@pytest.mark.parametrize("encoding", ["cp949", "cp932", "gb18030", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("shift", range(2))
def test_the_sample_may_end_inside_a_character(encoding, shift):
    text = {"cp949": "배송은얼마나걸리나요", "cp932": "ご注文の商品は明日の午前中に届きます。"}.get(
        encoding, "我的订单在哪里"
    )
    content = "q,a\n" + "x" * shift + f"{text * 50},{text * 50}\n" * 100
    texts, rejected = read_texts(file(content.encode(encoding)))
    assert (texts[1:], rejected) == ([(text * 50, text * 50)] * 99, [])


def test_a_few_accents_are_read_as_cp1252():
    texts, _ = read_texts(file("q,a\nIs it naïve?,Ask Zoë.\n".encode("cp1252")))
    assert texts == [("Is it naïve?", "Ask Zoë.")]


def test_strict_stops_at_the_first_bad_row():
    with pytest.raises(DataprepError, match="data, line 4: empty prompt"):
        read(file('q,a\n"one\ntwo",ho\n,ho\n'), strict=True)


def test_keys_may_appear_late(tmp_path, small_chunks):
    records = [{"instruction": "a", "output": "b"}] * 2000
    records += [{"instruction": "a", "input": "c", "output": "b"}, {"messages": dialog("d", "e")}]
    texts, _ = read_texts(write_jsonl(tmp_path / "data", records))
    assert texts[-3:] == [("a", "b"), ("a\n\nc", "b"), ("d", "e")]


def test_a_bad_utf16_unit_costs_one_row():
    data = "q,a\nhi,ho\nx,\ud83d!\nyo,ya\n".encode("utf-16", "surrogatepass")
    texts, rejected = read_texts(file(data))
    assert (texts, [line for line, _ in rejected]) == ([("hi", "ho"), ("yo", "ya")], [3])


CALL = {"type": "function", "function": {"name": "track", "arguments": {"id": 7, "weight": 1.5}}}
TOOL = {"name": "track", "parameters": {"type": "object"}}
WITH_TOOLS = {
    "messages": [
        {"role": "user", "content": "Where?"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": '{"at": "depot"}'},
        {"role": "assistant", "content": "At the depot."},
    ],
    "tools": [{"type": "function", "function": TOOL}],
}


def test_tool_calls_come_out_as_transformers_expects():
    speakers = ("human", "function_call", "observation", "gpt")
    said = ("Where?", json.dumps(CALL["function"]), '{"at": "depot"}', "At the depot.")
    turns = [
        {"from": speaker, "value": value} for speaker, value in zip(speakers, said, strict=True)
    ]
    openai = json.loads(json.dumps(WITH_TOOLS))
    openai["messages"][1]["content"] = None
    openai["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"id": 7, "weight": 1.5}'
    openai["functions"] = [openai.pop("tools")[0]["function"]]
    records = [{"conversations": turns, "tools": json.dumps([TOOL])}, openai, WITH_TOOLS]
    assert read(records) == ([WITH_TOOLS] * 3, [])


HELP_DESK = """ticket,author,body
1,client,Hello
2,client,Hi
1,client,My order is late
2,agent,How can I help?
1,agent,It ships today
3,client,Anyone?
4,client,Hey
4,auditor,Noted
,client,Lost
"""


def test_interleaved_messages_are_grouped_and_merged(small_chunks):
    options = {"dialog_column": "ticket", "role": {"agent": "assistant"}}
    texts, rejected = read_texts(file(HELP_DESK), **options)
    assert texts == [("Hello\nMy order is late", "It ships today"), ("Hi", "How can I help?")]
    assert rejected == [
        (7, "no assistant message"),
        (8, 'unknown role "auditor"'),
        (10, "the message names no dialog"),
    ]


@pytest.mark.parametrize(
    "middle",
    [
        "1,user,Q2, with a comma\n",
        "2,user,Hi\n1,user,Q2, so\n2,bot,Ho\n",
        "1,user,\n",
        ",user,Q2\n,bot,A\n1,user,Q3\n",
    ],
)
def test_a_dialog_that_lost_a_message_is_rejected_and_not_merged(middle):
    rows = f"id,role,text\n1,user,Q1\n1,bot,A1\n{middle}1,bot,A2\n3,user,Q\n3,bot,A\n3,user,\n"
    texts, rejected = read_texts(file(rows), dialog_column="id")
    assert (texts[-1], rejected[0][0]) == (("Q", "A"), 2)
    assert "Q1" not in str(texts)


@pytest.mark.parametrize(
    "template",
    [
        "q,a\nhi,ho\nbig,%s\nyo,ya\n",
        '{"q":"hi","a":"ho"}\n\n{"q":"big","a":"%s"}\n{"q":"yo","a":"ya"}',
        '[{"q":"hi","a":"ho"},\n\n{"q":"big","a":"%s"},\n{"q":"yo","a":"ya"}]',
    ],
)
@pytest.mark.parametrize("size", [1500, 30_000])
def test_a_row_over_the_limit_is_set_aside(template, size, small_chunks):
    name = file(template % ("x" * size))
    texts, [(line, reason)] = read_texts(name, max_row_mib=0.001)
    assert (texts, line) == ([("hi", "ho"), ("yo", "ya")], 3)
    assert reason.startswith("larger than")
    assert len(read_texts(name)[0]) == 3


@pytest.mark.parametrize("start", [b"", b"q,a\n", b'{"q": "', b'[{"q": "', b'q,a\nhi,"'])
def test_memory_stays_bounded_with_no_line_end(start):
    with open("data", "wb") as sink:
        sink.writelines([start, *[b"word " * 2**18] * 60])
    tracemalloc.start()
    with pytest.raises(DataprepError, match="--max-row-mib"):
        dataprep.convert("data", out="out.jsonl", max_row_mib=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45 * 2**20  # of 75 MiB


def test_deep_nesting_costs_one_row():
    deep = '{"q": "hi", "a": ' + "[" * 50_000 + "]" * 50_000 + "}"
    texts, rejected = read_texts(file('{"q": "hi", "a": "ho"}\n' + deep))
    assert (texts, rejected) == ([("hi", "ho")], [(2, "nested more than 100 levels deep")])
