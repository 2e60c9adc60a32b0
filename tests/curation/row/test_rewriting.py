"""--clean and --redact on whole rows, and what they leave in the folder."""

import json
import unicodedata
from pathlib import Path

import ftfy.bad_codecs  # noqa: F401 (it registers the code page that keeps unassigned bytes)
import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep import DataprepError
from tests.helpers import converted, dialog, folder_bytes, stored, write_csv, write_jsonl

EVERY_KIND = {"clean": "html,quotes,signatures,mojibake", "redact": "email,phone,card"}


def records(text):
    def call(arguments):
        function = {"name": "send", "arguments": arguments}
        return {"role": "assistant", "content": "", "tool_calls": [{"function": function}]}

    result = {"role": "tool", "content": json.dumps({"said": [text], "n": 1.50})}
    thinking = {"role": "assistant", "content": text, "reasoning_content": text}
    return [
        {"messages": dialog(text, text, system=text)},
        {"messages": [*dialog(text), call({"to": {"all": [text]}, "n": 7}), result, thinking]},
        {"messages": [*dialog(text), call(json.dumps({"to": text}))]},
        {"messages": [{"role": "text", "content": text}]},
    ]


def test_every_part_of_every_kind_of_row_is_reached(build):
    messy, tidy = '<p>Ask "care@example.com"</p>', 'Ask "[email]"'
    assert converted(records(messy), **EVERY_KIND) == converted(records(tidy))
    data = build(records(messy), tokenizer="bytes", **EVERY_KIND)
    assert stored(data) == stored(build(records(tidy), tokenizer="bytes"))


@pytest.mark.parametrize("number", [2025550143, 2025550143.0])
def test_a_number_in_json_goes_by_its_key(number):
    def holding(phone):
        return {
            "phone": phone,
            "homePhones": [phone],
            "fax": {"value": phone},
            "call_id": 2025550143,
        }

    result = {"role": "tool", "content": json.dumps(holding(number))}
    call = {"role": "assistant", "tool_calls": [{"name": "f", "arguments": holding(number)}]}
    [row] = converted([{"messages": [*dialog("a"), call, result]}], redact="phone")
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == holding("[phone]")
    assert json.loads(row["messages"][2]["content"]) == holding("[phone]")


def test_keys_that_are_redacted_stay_apart():
    roles = {"a@example.com": "admin", "b@example.com": "user"}
    call = {"role": "assistant", "tool_calls": [{"name": "f", "arguments": roles}]}
    result = {"role": "tool", "content": json.dumps(roles)}
    [row] = converted([{"messages": [*dialog("a"), call, result]}], redact="email")
    expected = {"[email]": "admin", "[email] 2": "user"}
    assert row["messages"][1]["tool_calls"][0]["function"]["arguments"] == expected
    assert json.loads(row["messages"][2]["content"]) == expected


def test_the_users_own_system_message_stays():
    system = "Send them to <b>care@example.com</b>."
    [row] = converted([{"q": "<b>a</b>", "a": "care@example.com"}], system=system, **EVERY_KIND)
    assert row["messages"] == dialog("a", "[email]", system=system)


def test_a_message_that_ends_up_empty_is_handled_as_any_empty_one(build):
    rows = [
        {"messages": dialog("a", "<p>&nbsp;</p>")},
        {"messages": dialog("b", "c", system="<p> </p>")},
        {"messages": dialog("d", "e", "<br>", "f")},
    ]
    data = build(rows, clean="html")
    assert stored(data) == stored(build([("b", "c")]))
    assert [(row["line"], row["reason"]) for row in dataprep.show(data.path, rejected=True)] == [
        (1, "empty assistant message after --clean"),
        (3, "empty user message after --clean"),
    ]
    with pytest.raises(DataprepError, match="row 1: empty assistant message"):
        build(rows, clean="html", strict=True)


def test_joined_messages_are_cleaned_one_by_one():
    said = [("user", "a\n\nSent from my iPhone"), ("user", "<br>"), ("user", "b")]
    said += [("assistant", "c"), ("user", "<p></p><br>")]
    path = write_csv(Path("t.csv"), [(1, *row) for row in said], ("ticket", "role", "text"))
    [row] = converted(path, dialog_column="ticket", **EVERY_KIND)
    assert row["messages"] == dialog("a\nb", "c")


def test_show_gives_a_rows_changes(build, cli):
    pairs = [("a", "b"), ("<b>c</b>", "Try +1 202-555-0143.\n\nRegards,\nCare")]
    data = build(write_csv(Path("t.csv"), pairs, header=None), no_header=True, **EVERY_KIND)
    [row] = dataprep.show(data.path, note="cleaned")
    assert (row["line"], row["notes"]) == (2, ["cleaned", "redacted"])
    assert row["changes"] == [
        "message 1: took out HTML: <b>",
        "message 2: took out a signature: Regards, Care",
        "message 2: put in [phone]",
    ]
    assert "took out a signature" in cli("show", data.path, "--note", "redacted").out


def test_nothing_redacted_stands_in_the_folder_or_the_page(build, cli, tokenizers):
    def secrets(number):
        return f"secret{number}@example.com 4111 1111 1111 1111 or +44 20 7946 0958"

    kinds = [
        {"q": secrets(0), "a": "kept"},
        {"q": secrets(0), "a": "kept"},
        {"q": secrets(1), "a": ""},
        {"q": secrets(2), "a": "filtered", "spam": "yes"},
        {"q": f"{secrets(3)} {'long ' * 200}", "a": "cut"},
        {"q": f"{'x' * 110} {secrets(4)}", "a": "a preview ends inside the address"},
        {"q": f"a\n\nOn 2 March 2026, {secrets(5)} wrote:\n> {secrets(6)}", "a": "quoted"},
        {"q": "b\n\n> It is 4111\n> 1111 1111 1111 and +44 20\n> 7946 0958", "a": "wrapped"},
        {"q": f"> {secrets(7)}\n> more", "a": "empty after cleaning"},
        {"messages": [{"role": secrets(8), "content": "a"}]},
        {"q": "secret9&#64;example.com", "a": "hidden by HTML"},
    ]
    path = write_jsonl(Path("data.jsonl"), [{"spam": "no", **row} for row in kinds])
    path.write_text(f'{path.read_text()}{{"q": "{secrets(10)}", broken\n')
    options = {"where": "NOT spam", "dedupe": True, "max_len": 128, "html": "page.html"}
    data = build(path, **options, **EVERY_KIND)
    counts = data.report().to_dict()["rows"]
    assert (counts["kept"], counts["dropped"], counts["rejected"]) == (6, 2, 4)
    written = [
        Path("page.html").read_text("utf-8"),
        folder_bytes(data.path)["manifest.json"].decode(),
        str(pq.read_table(data.path / "ledger").to_pylist()),
        *(tokenizers["chatml"].decode(ids) for ids, _ in stored(data)),
    ]
    assert "[email] [card] or [phone]" in written[2]
    for secret in ("secret", "1111 1111", "7946 0958"):
        assert not [text for text in written if secret in text]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    "clean", ["Привет, как дела?", "Ele disse “AMANHÃ” e saiu", "Từ “ĐÃ” là gì?", "ÓTIMO AVÔ"]
)
def test_mojibake_is_mended_whole_and_a_quoted_capital_is_none(clean, form):
    garbled = clean.encode().decode("sloppy-windows-1252")
    texts = [unicodedata.normalize(form, text) for text in (garbled, clean)]
    [row] = converted([{"messages": dialog(*texts)}], clean="mojibake")
    assert row["messages"] == dialog(clean, texts[1])


def test_a_number_that_pandas_wrote_as_a_float_is_redacted():
    others = "4155552671.0 and phone 4155552671.05 and 4111111111111111.01"
    texts = dialog("phone: 4155552671.0, 4111111111111111.0.", others)
    [row] = converted([{"messages": texts}], redact="phone,card")
    assert row["messages"] == dialog("phone: [phone], [card].", others)
