"""The order of a dialog's messages, by --order-column or by a column of dates."""

import warnings

import pytest

import dataprep
from dataprep import DataprepError, DataprepWarning
from tests.helpers import read, read_texts, write_csv

TURNS = [("user", "Q1"), ("assistant", "A1"), ("user", "Q2"), ("assistant", "A2")]
IN_ORDER = ([("Q1", "A1", "Q2", "A2")], [])
OPTIONS = {"dialog_column": "ticket", "order_column": "when"}


def export(times, order=(3, 2, 1, 0)):
    rows = [(1, *TURNS[index], times[index]) for index in order]
    return write_csv("data", rows, ("ticket", "role", "text", "when"))


@pytest.mark.parametrize(
    "times",
    [
        ["8", "9", "10", "10.5"],
        [str(1790000000000000000 + step) for step in range(4)],
        ["2026-01-02T10:00+03:00", "2026-01-02T08:00Z", "2026-01-02 09:00", "2026-01-03"],
        ["31.12.2025 9:05", "31.12.2025 10:00", "02.01.2026 8:00", "01.02.2026 8:00"],
        ["12/31/25 11:00 AM", "12/31/25 1:00 PM", "1/2/26 8:00 AM", "2/1/26 8:00 AM"],
        ["31/12/2025", "02/01/2026", "01/02/2026", "02/02/2026"],
        ["03/01/2026 09:00", "03/01/2026 10:00", "04/01/2026 09:00", "04/01/2026 10:00"],
        ["Jan 9, 2026 9:00", "Jan 10, 2026 9:00", "Feb 1, 2026 9:00", "Apr 1, 2026 9:00"],
        ["998", "999", "1,000", "1,001"],
        ["9-Jan-26", "30-Jan-26", "1-Feb-26", "1-Apr-26"],
        [
            f"2026. 1. {time}:00:00"
            for time in ("9. 오전 11", "9. 오후 1", "10. 오전 9", "10. 오전 10")
        ],
        ["a", "b", "c", "d"],
    ],
)
def test_any_order_of_rows_gives_the_same_dialog(times):
    for order in ((3, 2, 1, 0), (2, 0, 3, 1)):
        assert read_texts(export(times, order), **OPTIONS) == IN_ORDER


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0)])
def test_messages_of_one_minute_follow_the_direction_of_the_file(order):
    assert read_texts(export(["9:00", "9:00", "9:01", "9:01"], order), **OPTIONS) == IN_ORDER


def test_dialogs_of_one_day_each_follow_the_direction_of_the_file():
    rows = [(day, *turn, f"2026-01-0{day}") for day in (2, 1) for turn in TURNS[::-1]]
    path = write_csv("data", rows, ("ticket", "role", "text", "when"))
    assert read_texts(path, **OPTIONS) == (IN_ORDER[0] * 2, [])
    assert read_texts(path, dialog_column="ticket") == (IN_ORDER[0] * 2, [])


@pytest.mark.parametrize("options", [OPTIONS, {"dialog_column": "ticket"}])
def test_newest_ticket_first_is_not_yet_newest_message_first(options):
    rows = [(day, *turn, f"2026-01-0{day}") for day in (2, 1) for turn in TURNS]
    path = write_csv("data", rows, ("ticket", "role", "text", "when"))
    assert read_texts(path, **options) == (IN_ORDER[0] * 2, [])


def test_a_falling_score_is_no_date():
    rows = [(1, *turn, 9 - index) for index, turn in enumerate(TURNS)]
    path = write_csv("data", rows, ("ticket", "role", "text", "sentiment"))
    with warnings.catch_warnings(action="error"):
        assert dataprep.convert(path, out="out.jsonl", dialog_column="ticket")["rows"]["kept"] == 1


def test_dates_whose_order_depends_on_their_reading_are_refused():
    with pytest.raises(DataprepError, match=r"data, line 2: .* whether the day or the month"):
        read(export(["01/01/2026", "02/01/2026", "01/02/2026", "03/01/2026"]), **OPTIONS)


@pytest.mark.parametrize("odd", ["", "soon"])
def test_a_dialog_with_a_message_that_has_no_place_is_rejected(odd):
    texts, [(line, reason)] = read_texts(export(["1", odd, "3", "4"]), **OPTIONS)
    assert (texts, line, "--order-column" in reason) == ([], 2, True)


@pytest.mark.parametrize("order", [(3, 2, 1, 0), (2, 0, 3, 1), (0, 2, 1, 3)])
@pytest.mark.parametrize(
    "form",
    [
        "2026-01-0{} 09:00",
        "Jan {}, 2026 9:00",
        "179000000{}",
        "46086.{}",
        "2026年3月{}日 9:05",
        "2026년 3월 {}일 오후 1:05",
        "2026年3月{}日",
        "{} марта 2026 г., 9:05",
        "5 сент. 2026 в 9:0{}",
    ],
)
def test_dates_give_the_order_with_no_flag(form, order):
    rows = [(1, *TURNS[index], form.format(index + 1)) for index in order]
    path = write_csv("data", rows, ("ticket", "role", "text", "sent"))
    assert read_texts(path, dialog_column="ticket") == IN_ORDER
    with pytest.warns(DataprepWarning, match="To keep the order of the file, add --ignore-column"):
        dataprep.convert(path, out="out.jsonl", dialog_column="ticket")
    assert read_texts(path, dialog_column="ticket", ignore_column="sent") != IN_ORDER


@pytest.mark.parametrize(
    ("column", "times"),
    [
        ("sent", ["23:58", "23:59", "00:01", "00:02"]),
        ("sent", ["2026-01-01", "", "2026-01-02", "2026-01-02"]),
        ("sent", ["01/01/2026", "02/01/2026", "01/02/2026", "03/02/2026"]),
        ("updated_at", ["2026-01-04", "2026-01-03", "2026-01-02", "2026-01-01"]),
    ],
)
def test_a_file_that_is_in_order_stays_so_without_a_word(column, times):
    rows = [(1, *turn, time) for turn, time in zip(TURNS, times, strict=True)]
    path = write_csv("data", rows, ("ticket", "role", "text", column))
    assert read_texts(path, dialog_column="ticket") == IN_ORDER
    with warnings.catch_warnings(action="error"):
        dataprep.convert(path, out="out.jsonl", dialog_column="ticket")


@pytest.mark.parametrize(
    "times", [["m8", "m9", "m10", "m11"], ["5 мая", "6 мая", "1 июн", "2 июн"]]
)
def test_text_that_would_sort_wrongly_is_refused(times):
    with pytest.raises(DataprepError, match="neither numbers, nor dates that can be read"):
        read(export(times), **OPTIONS)


@pytest.mark.parametrize(
    ("name", "numbers", "order"),
    [
        ("message_id", (7, 9, 10, 31), (3, 2, 1, 0)),
        ("turn", (0, 0, 1, 1), (3, 2, 1, 0)),
        ("turn", (0, 1, 2, 3), (2, 0, 3, 1)),
        ("message_id", (90, 40, 70, 10), (0, 1, 2, 3)),
        ("turn", (1, 2, 1, 2), (0, 1, 2, 3)),
        ("score", (4, 3, 2, 1), (0, 1, 2, 3)),
    ],
)
def test_numbered_messages_need_no_dates(name, numbers, order):
    rows = [(1, *TURNS[index], numbers[index]) for index in order]
    path = write_csv("data", rows, ("ticket", "role", "text", name))
    assert read_texts(path, dialog_column="ticket") == IN_ORDER


def test_a_list_of_messages_whose_dates_fall_is_read_from_its_end():
    def record(turns, days):
        dated = zip(turns, days, strict=True)
        return {
            "messages": [
                {"role": r, "content": c, "created_at": f"2026-01-0{d}"} for (r, c), d in dated
            ]
        }

    backward = record(TURNS[::-1], (4, 3, 3, 1))
    assert read_texts([backward]) == IN_ORDER
    assert read_texts([backward], ignore_column=["created_at"])[0] == [("A2", "Q2", "A1", "Q1")]
    assert read_texts([record(TURNS, (1, 2, 3, 4))]) == IN_ORDER
    assert read_texts([record(TURNS, (2, 1, 1, 1))]) == IN_ORDER
