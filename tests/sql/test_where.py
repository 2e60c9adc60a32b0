"""--where, and --role NAME=skip."""

from pathlib import Path

import polars as pl
import pytest

import dataprep
from dataprep import DataprepError
from tests.helpers import converted, dialog, write_csv, write_jsonl

HEADER = ("question", "answer", "score", "Is Open", "sent", "limit", "code")
CELLS = [
    ("a", "x", "10", "TRUE", "2026-01-31", "9", "007"),
    ("b", "x", "4.0", "false", "2026-03-01", "10", "7"),
    ("c", "xyz", "3", "true", "2025-12-31", "3", ""),
    ("d", "x", "", "", "2026-02-01T09:30:00Z", "1", "it's"),
    ("e", "x", "n/a", "no", "2026-02-01 09:30", "", "B"),
]


def kept(inputs, **options):
    return "".join(row["messages"][0]["content"] for row in converted(inputs, **options))


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def table(request):
    records = [dict(zip(HEADER, row, strict=True)) for row in CELLS]
    if request.param == "parquet":
        pl.DataFrame(records).write_parquet("t.parquet")
        return "t.parquet"
    is_csv = request.param == "csv"
    return write_csv(Path("t.csv"), CELLS, HEADER) if is_csv else write_jsonl(Path("t"), records)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("score >= 4", "ab"),
        ("4 = score OR score IN (3, 11)", "bc"),
        ("score * 2 BETWEEN 7 AND 9", "b"),
        ("score > \"limit\" AND score <> 'n/a'", "a"),
        ("coalesce(score, 0) < 4", "cde"),
        ("score IS NULL", "d"),
        ("\"Is Open\" = 'true' AND score >= 4", "a"),
        ("is_open = true", "ac"),
        ("NOT `Is Open`", "be"),
        ("sent >= '2026-02'", "bde"),
        ("CAST(sent AS DATE) < DATE '2026-01-01'", "c"),
        ("sent > DATE '2026-01-31'", "bde"),
        ("sent = TIMESTAMP '2026-02-01 09:30:00' OR EXTRACT(year FROM sent) = 2025", "cde"),
        ("code > '2026-01' OR score = 3", "c"),
        ("sent >= '2026-02-01T09:00' AND sent < '2026-02-01 09:31'", "de"),
        ('score = "limit"', "c"),
        ("code = '007'", "a"),
        ("code = 7", "ab"),
        ("code != 'B'", "abcd"),
        ("code = 'it''s' OR lower(code) LIKE 'b%'", "de"),
        ("length(answer) > 1", "c"),
    ],
)
def test_a_cell_is_compared_as_what_stands_beside_it(table, expression, expected):
    assert kept(table, where=expression) == expected


@pytest.mark.parametrize(
    ("term", "joint", "frame", "expected"),
    [
        ("score = {} OR score = 4", " OR ", "{}", "ab"),
        ("score <> {}", " AND ", "{} -- a comment", "bc"),
        ("score BETWEEN 4 AND {} AND NOT is_open", " OR ", "score = 3 OR {}", "bc"),
        ("code = 'x OR {})'", " or ", "NOT ({} OR code IN ('7', 'B')) AND answer = 'x'", "ad"),
        ("score = {}", " OR ", "CASE WHEN {} THEN false ELSE true END", "bcde"),
        ("score = {}", " OR ", "CAST({} AS INT) = 1", "a"),
        ("{}", ", ", "score IN ({})", "a"),
    ],
)
def test_a_long_chain_keeps_its_meaning(term, joint, frame, expected):
    expression = frame.format(joint.join(term.format(number) for number in range(10, 210)))
    assert kept(write_csv(Path("t.csv"), CELLS, HEADER), where=expression) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "(" * 500 + "score > 1" + ")" * 500,
        "score" + " + 1" * 500 + " > 1",
        "CASE " + "WHEN score = 1 THEN true " * 500 + "END",
    ],
    ids=["brackets", "sum", "case"],
)
def test_an_expression_that_is_too_deep_is_refused(expression):
    with pytest.raises(DataprepError, match="nested too deeply"):
        kept(write_csv(Path("t.csv"), CELLS, HEADER), where=expression)


def test_long_ids_are_compared_exactly():
    rows = [{"q": q, "a": "x", "id": 1234567890123456788 + n} for n, q in enumerate("ab")]
    assert kept(rows, where="id = 1234567890123456789") == "b"


def test_json_values_are_read_by_key_whatever_their_type():
    rows = [
        {"q": "a", "a": "x"},
        {"q": "b", "a": "x", "meta": {"lang": "en", "score": 5}, "ok": True},
        {"q": "c", "a": "x", "meta": {"lang": "ru", "score": 4.5}, "ok": False},
    ]
    assert kept(rows, where="meta.lang = 'ru' AND meta.score > 4") == "c"
    with pytest.raises(DataprepError, match=r'"meta" has no key "lnag", only "lang", "score"'):
        kept(rows, where="meta.lnag != 'en'")
    assert kept(rows, where="ok") == kept(rows, where="ok = 'True'") == "b"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("scor > 4", 'no column "scor" among "question", "answer", "score"'),
        ("code = B", "single quotes"),
        ("score >>> ", 'is not SQL.*The columns are "question"'),
        ("score + 1", "neither true nor false"),
        ("nonesuch(code)", "can't be evaluated|not one condition"),
        ("code IN (SELECT * FROM read_csv('t.csv'))", "only the row at hand"),
        ("score > avg(score)", "only the row at hand"),
        ("row_number() OVER () < 3", "only the row at hand"),
        ("'a' = ANY(code)", "LIKE"),
        ("code.key = 'a'", '"code" has no key "key"'),
        ("code IN (" + "score, " * 200 + "score)", "columns in one list"),
        ("random() < 0.5", "same rows in every run"),
        ("score > 1; DROP TABLE t", "only the row|not one condition"),
    ],
)
def test_a_bad_expression_is_refused(expression, message):
    with pytest.raises(DataprepError, match=message):
        kept(write_csv(Path("t.csv"), CELLS, HEADER), where=expression)


def test_filtered_rows_are_in_the_ledger_whatever_else_is_wrong_with_them(build):
    path = write_csv(Path("t.csv"), [*CELLS, ("f", "", "1", "", "", "", "")], HEADER)
    data = build(path, where="score >= 4", strict=True)
    assert [(row["line"], row["reason"]) for row in dataprep.show(data.path, dropped=True)] == [
        (4, "left out by --where"),
        (5, "left out by --where"),
        (6, 'left out by --where: "score" is not a number'),
        (7, "left out by --where"),
    ]


def test_with_one_message_a_row_it_chooses_messages(build):
    said = [
        (1, "user", "a", "true"),
        (2, "user", "spam", "false"),
        (1, "assistant", "b", "true"),
        (1, "assistant", "internal", "false"),
        (1, "Bot", "queued", "true"),
        (1, "assistant", "c", "true"),
    ]
    path = write_csv(Path("t.csv"), said, ("ticket", "role", "text", "public"))
    options = {"dialog_column": "ticket", "where": "public", "role": {"bot": "skip"}}
    assert converted(path, **options) == [{"messages": dialog("a", "b\nc")}]
    data = build(path, **options)
    assert [row["line"] for row in dataprep.show(data.path, note="messages-left-out")] == [2]
    assert [row["line"] for row in dataprep.show(data.path, reason="--where")] == [3]


def test_a_speaker_is_skipped_in_a_list_of_messages(build):
    bot = {"role": "bot", "content": "queued"}
    rows = [
        {"messages": [*dialog("a"), bot, *dialog("b", "c"), bot]},
        {"messages": dialog("d", "e")},
    ]
    assert converted(rows, role="bot=skip") == [{"messages": dialog("a\nb", "c")}, rows[1]]
    data = build(rows, role="bot=skip")
    assert [row["line"] for row in dataprep.show(data.path, note="messages-left-out")] == [1]
