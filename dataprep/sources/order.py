"""Put the messages of a dialog in order by a column of numbers, dates or text."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from dateutil import parser

_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-])(\d\d?)\2\s?(\d{4}|\d\d)(?!\d)(.*)", re.S)
_MAY_BE_A_DATE = re.compile(r"\b(19|20)\d\d\b|\d:\d\d|\d-[A-Za-z]{3}-\d")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+")
# Korean, Chinese and Japanese put AM or PM before the time.
_HALF_OF_DAY = re.compile(r"(?:(오전|上午|午前)|오후|下午|午後)\s*([\d:]+)")
_DATE_NAME = re.compile(r"date|time|created|sent|posted|^ts$", re.I)
# Seconds since 1970 passed this in 2001. A smaller number is a score or a duration.
_LEAST_TIMESTAMP = 10**9
# What a date leaves out is taken from this, so that the order never depends on today.
_DEFAULT = datetime(2000, 1, 1)


class OrderKey(NamedTuple):
    """What a cell sorts by. 03/01/2026 has two readings; one that can't be is None."""

    kind: str
    day_first: float | str | None
    month_first: float | str | None


def order_key(cell: str) -> OrderKey:
    cell = cell.replace(",", "") if _THOUSANDS.fullmatch(cell) else cell
    cell = _HALF_OF_DAY.sub(lambda time: f"{time[2]} {'AM' if time[1] else 'PM'}", cell)
    with suppress(ValueError):
        number = (
            int(cell) if cell.isdigit() and int(cell) < 2**63 else float(cell.replace(",", "."))
        )
        if math.isfinite(number):
            return OrderKey("number", number, number)
    if date := _DAY_AND_MONTH.fullmatch(cell):
        first, joint, second, year, time = date.groups()
        year = year if len(year) == 4 else f"20{year}"
        day_first = _seconds(f"{year}-{second:0>2}-{first:0>2}{time}")
        month_first = _seconds(f"{year}-{first:0>2}-{second:0>2}{time}")
        if day_first is not None or month_first is not None:
            # Nobody writes the month first with dots.
            return OrderKey("date", day_first, day_first if joint == "." else month_first)
    elif _MAY_BE_A_DATE.search(cell) and (seconds := _seconds(cell)) is not None:
        return OrderKey("date", seconds, seconds)
    return OrderKey("text" if cell else "nothing", cell, cell)


def _seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        # dateutil would swap the day and a month that is over 12.
        if (start := re.match(r"\d{4}-(\d\d)", text)) and int(start[1]) > 12:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # of a time zone's unknown name
                moment = parser.parse(text, default=_DEFAULT)
        except (ValueError, OverflowError):
            return None
    try:
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        return None


def backward_date_column(
    names: Sequence[str], sample: Sequence[Mapping[str, Any]], dialog_column: str
) -> str | None:
    """A column whose dates mostly fall from one message of a dialog to its next. Where no dialog's
    dates differ, neighbouring rows stand in for its messages."""
    dialogs = [str(record.get(dialog_column)) for record in sample]
    across = []
    for name in names:
        keys = [order_key(str(record.get(name) or "").strip()[:64]) for record in sample]
        dates = (key[1:] if _is_date(key, name) else (None, None) for key in keys)
        for values in zip(*dates, strict=True):
            if trend := _trend(dialogs, values):
                return name if trend < 0 else None
            across += [name] if _trend([""] * len(dialogs), values) < 0 else []
    return across[0] if across else None


def _is_date(key: OrderKey, column: str) -> bool:
    is_large = key.kind == "number" and float(key.day_first or 0) >= _LEAST_TIMESTAMP
    return key.kind == "date" or (is_large and bool(_DATE_NAME.search(column)))


def _trend(dialogs: list[str], values: Sequence[Any]) -> int:
    latest: dict[str, float] = {}
    trend = 0
    for dialog, value in zip(dialogs, values, strict=True):
        if value is not None:
            before = latest.get(dialog, value)
            trend += (value > before) - (value < before)
            latest[dialog] = value
    return trend
