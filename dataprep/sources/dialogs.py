"""Group an export of one message a row into dialogs. SQLite does it on disk, so the dialogs may
interleave in a file of any size."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from dataprep.core.conversation import AS_CONTEXT, Rejection
from dataprep.core.reasons import FILTERED
from dataprep.core.wording import counted, preview, quoted
from dataprep.errors import DataprepError
from dataprep.options import SKIP, ReadOptions
from dataprep.sources.chunks import OpenedInput
from dataprep.sources.mapping.cells import BadRow
from dataprep.sources.mapping.columns import Columns
from dataprep.sources.mapping.messages import MessageReader
from dataprep.sources.mapping.weights import truth
from dataprep.sources.order import OrderKey, order_key
from dataprep.sources.parts import ParsedPart, Part, in_parts, too_large
from dataprep.sources.scratch import scratch_database
from dataprep.sources.side_columns import SideColumns

_IN_FILE_ORDER = OrderKey("", None, None)
_IN_DIALOG_ORDER = """
    SELECT start, message.rowid, message.*
    FROM message
    JOIN (SELECT dialog, min(rowid) AS start FROM message GROUP BY dialog) USING (dialog)
    ORDER BY start, {order}
"""
# Below zero if the file mostly lists later messages first: those of a dialog, or of any.
_TREND = """
    SELECT total((now > before) - (now < before)) FROM (
        SELECT {0} AS now, lag({0}) OVER ({1} ORDER BY rowid) AS before FROM message
    )
"""
# What is warned of: its condition, its noun, and the words after that.
_LEFT_OUT = (
    ("text = '' AND fault IS NULL AND left_out IS NULL", "empty message", ""),
    (f"left_out LIKE '{FILTERED}:%'", "message", " whose cell --where can't compare"),
)
_TWO_GROUPS = """
    SELECT min(first) FROM (
        SELECT min(line) AS first FROM message WHERE split_group != '' AND left_out IS NULL
        GROUP BY dialog HAVING count(DISTINCT split_group) > 1
    )
"""
# The first message whose place in its dialog depends on whether the day or the month comes first.
_AMBIGUOUS = """
    SELECT min(line) FROM (
        SELECT line, rank() OVER (PARTITION BY dialog ORDER BY day_first)
            != rank() OVER (PARTITION BY dialog ORDER BY month_first) AS differs FROM message
    ) WHERE differs
"""


class _Row(NamedTuple):
    """An input row, as the table `message` holds it."""

    dialog: str | int
    line: int
    last_line: int
    # How many rows so far have no readable dialog.
    orphans: int
    speaker: str = ""
    text: str = ""
    fault: str | None = None
    weight: int = 1
    # The reason for which --where leaves it out, or `SKIP`.
    left_out: str | None = None
    split_group: str = ""
    # The fields of `OrderKey`.
    kind: str = ""
    day_first: Any = None
    month_first: Any = None


def group_into_dialogs(
    opened: OpenedInput, options: ReadOptions, dialog_files: sqlite3.Connection
) -> OpenedInput:
    """The input with one record for each dialog. `dialog_files` is shared by all inputs, and notes
    which file each dialog was first seen in."""
    reader = MessageReader(options)
    dialog_files.execute("CREATE TABLE IF NOT EXISTS dialog_file (dialog PRIMARY KEY, file)")
    warnings = opened.warnings

    def warn(text: str) -> None:
        if text not in warnings:
            warnings.append(text)

    def parts() -> Iterator[Part]:
        with scratch_database() as database:
            database.execute(f"CREATE TABLE message ({', '.join(_Row._fields)})")
            insert = f"INSERT INTO message VALUES ({', '.join('?' * len(_Row._fields))})"
            database.executemany(insert, _messages(opened, reader))
            for condition, noun, flag in _LEFT_OUT:
                query = f"SELECT count(*), min(line) FROM message WHERE {condition}"
                count, line = database.execute(query).fetchone()
                if count:
                    warn(f"left out {counted(count, noun)}{flag}, from {opened.unit} {line}.")
            if opened.side.group and (line := database.execute(_TWO_GROUPS).fetchone()[0]):
                warn(
                    f"the dialog at {opened.unit} {line} has more than one value for --split-by. "
                    "A dialog goes by its first."
                )
            if shared := _record_files(database, dialog_files, opened.name):
                warn(
                    f"dialog {quoted(shared[:1])} is also in {shared[1]}. Each file's dialogs are "
                    "read as its own; if they continue across files, join the files."
                )
            order = _order(database, opened, warn) if opened.columns.order else "message.rowid"
            rows = groupby(database.execute(_IN_DIALOG_ORDER.format(order=order)), itemgetter(0))
            dialogs = (_dialog(messages, reader, options) for _, messages in rows)
            yield from map(_with_losses, in_parts(dialogs, options))

    return replace(
        opened,
        format=f"{opened.format}, one message a row ({opened.columns.describe()})",
        columns=Columns(messages="messages"),
        parts=parts,
        keys_vary=False,
        side=SideColumns(group=opened.side.group and ("group",)),
    )


def _with_losses(part: ParsedPart) -> ParsedPart:
    for index, record in enumerate(part.records):
        if isinstance(record, dict) and record["filtered"]:
            part.filtered[index] = record["filtered"]
        elif isinstance(record, dict) and record["thinned"]:
            part.thinned.append(index)
    return part


def _messages(opened: OpenedInput, reader: MessageReader) -> Iterator[_Row]:
    """A row of the table `message` for each input row. An orphan is a row whose dialog can't be
    read: it becomes a dialog of its own, named by a number, and is rejected as such."""
    columns, orphans = opened.columns, 0
    for part in opened.parts():
        parsed = part.parse()
        filtered, groups = opened.side.filtered(parsed), opened.side.groups(parsed)
        for index, place in enumerate(zip(parsed.lines, parsed.last_lines, strict=True)):
            record, dialog = parsed.records[index], ""
            try:
                if not isinstance(record, dict):
                    raise BadRow(getattr(record, "reason", "not a JSON object"))
                dialog = reader.text(record.get(columns.dialog)).strip()
                speaker, group = (
                    reader.text(record.get(columns.role)),
                    groups[index] if groups else "",
                )
                is_skipped = reader.roles.get(speaker.strip().casefold()) == SKIP
                if left_out := filtered.get(index, SKIP if is_skipped else None):
                    # One with no dialog is a row of its own, so that the ledger has it.
                    name = dialog or -place[0]
                    yield _Row(name, *place, orphans, left_out=left_out, split_group=group)
                    continue
                if not dialog:
                    raise BadRow("the message names no dialog")
                text = reader.text(record.get(columns.text))
                weight = int(truth(record.get(columns.weight)) is not False)
                order = _IN_FILE_ORDER
                if columns.order:
                    order = order_key(reader.text(record.get(columns.order)).strip())
                message = speaker, text, None, weight, None, group
                yield _Row._make((dialog, *place, orphans, *message, *order))
            except BadRow as error:
                orphans += not dialog
                start = record.preview if isinstance(record, Rejection) else preview(str(record))
                yield _Row(dialog or orphans, *place, orphans, text=start, fault=str(error))


def _order(database: sqlite3.Connection, opened: OpenedInput, warn: Callable[[str], None]) -> str:
    """The SQL that sorts a dialog's messages by --order-column."""

    def value(query: str) -> Any:
        return database.execute(query).fetchone()[0]

    name = quoted([opened.columns.order])
    readings = [
        reading
        for reading in ("day_first", "month_first")
        if not value(f"SELECT count(*) FROM message WHERE kind = 'date' AND {reading} IS NULL")
    ]
    differ = value("SELECT count(*) FROM message WHERE day_first IS NOT month_first")
    line = value(_AMBIGUOUS) if differ and len(readings) == 2 else None
    if line or not readings:
        raise DataprepError(
            f"{f'{opened.unit} {line}: ' if line else ''}the dates in {name} don't say whether the "
            "day or the month comes first. Export them as 2026-01-31, or order by a number."
        )
    if line := value("SELECT min(line) FROM message WHERE kind = 'text'"):
        warn(f"{name} is no number or date at {opened.unit} {line}, so it is sorted as text.")
    # Messages of the same minute keep their order, which in a backward file is backwards too.
    trends = (value(_TREND.format(readings[0], among)) for among in ("PARTITION BY dialog", ""))
    is_backward = next(filter(None, trends), 0) < 0
    return f"{readings[0]}, message.rowid {'DESC' if is_backward else 'ASC'}"


def _record_files(
    database: sqlite3.Connection, dialog_files: sqlite3.Connection, file: str
) -> tuple[str, str] | None:
    """Record this file's dialogs, and give the first that another file has too."""
    shared = None
    for (dialog,) in database.execute(
        "SELECT DISTINCT dialog FROM message WHERE typeof(dialog) = 'text'"
    ):
        dialog_files.execute("INSERT OR IGNORE INTO dialog_file VALUES (?, ?)", (dialog, file))
        query = "SELECT file FROM dialog_file WHERE dialog = ?"
        (first_file,) = dialog_files.execute(query, (dialog,)).fetchone()
        if first_file != file and shared is None:
            shared = dialog, first_file
    return shared


def _dialog(
    rows: Iterator[tuple[Any, ...]], reader: MessageReader, options: ReadOptions
) -> tuple[int, int, Any]:
    turns: list[tuple[str, list[str], int]] = []
    rejection, first, last, size, before = None, 0, 0, 0, (0, 0)
    kinds, lost, group = set(), [], ""
    for _, number, *cells in rows:
        row = _Row(*cells)
        _, line, last_line, orphans, speaker, text, fault, weight, left_out, _, kind, _, _ = row
        if left_out:
            lost.append(row)
            continue
        group = group or row.split_group
        kinds.add(kind)
        if not fault and (kind == "nothing" or len(kinds) > 1):
            fault = "a message's --order-column is empty, or unlike the others'"
        role = reader.roles.get(speaker.strip().casefold(), speaker)
        same_speaker = bool(turns) and turns[-1][0] == role
        # An orphan probably belongs here if only orphans lie between two of the dialog's messages,
        # or if one speaker would follow itself. An answer would then follow the wrong prompt.
        missed, between = abs(orphans - before[1]), abs(number - before[0]) - 1
        if first and missed and (same_speaker or missed == between):
            fault = fault or f"a message between lines {last} and {line} can't be read"
        first, last = min(first or line, line), max(last, last_line)
        size += len(text.encode())
        before = number, orphans
        if fault:
            rejection = rejection or Rejection(fault, preview(text))
        elif size > options.max_row_bytes:
            rejection = rejection or too_large(text.encode(), options.max_row_bytes)
        elif same_speaker and (role != "assistant" or turns[-1][2] == weight):
            turns[-1][1].append(text)
        else:
            turns.append((role, [text], weight))
    # Empty turns are left out at both ends. One in the middle gets the dialog rejected later.
    filled = [index for index, (_, texts, _) in enumerate(turns) if any(texts)] or [0]
    messages = [
        {"role": role, "content": reader.joint.join(filter(None, texts))}
        | ({} if weight else AS_CONTEXT)
        for role, texts, weight in turns[filled[0] : filled[-1] + 1]
    ]
    # Where nothing is left, the dialog is dropped if --where had a part in that.
    reasons = (row.left_out for row in lost if not first and row.left_out != SKIP)
    record = {
        "messages": messages,
        "group": group or next((row.split_group for row in lost if row.split_group), ""),
        "filtered": next(reasons, None),
        "thinned": bool(lost),
    }
    lines = [*filter(None, (first, last)), *(n for row in lost for n in (row.line, row.last_line))]
    return min(lines), max(lines), rejection or record
