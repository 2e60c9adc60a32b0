"""Help-desk exports: one message a row, grouped into dialogs on disk, however they interleave."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from dataprep.core.conversation import Rejection
from dataprep.core.wording import counted, preview, quoted
from dataprep.options import ReadOptions
from dataprep.sources.chunks import OpenedInput, Part, in_parts, too_large
from dataprep.sources.mapping.by_row import BadRow, MessageReader
from dataprep.sources.mapping.columns import Columns
from dataprep.sources.scratch import scratch_database

_IN_DIALOG_ORDER = """
    SELECT start, message.rowid, line, last_line, lost, speaker, text, fault FROM message
    JOIN (SELECT dialog, min(rowid) AS start FROM message GROUP BY dialog) USING (dialog)
    ORDER BY start, message.rowid
"""


def grouped(source: OpenedInput, options: ReadOptions, owners: sqlite3.Connection) -> OpenedInput:
    """`source` with a record for each dialog. `owners` remembers which file each dialog was in."""
    reader = MessageReader(options)
    owners.execute("CREATE TABLE IF NOT EXISTS owner (dialog PRIMARY KEY, file)")
    warnings = source.warnings

    def warn(text: str) -> None:
        if text not in warnings:
            warnings.append(text)

    def parts() -> Iterator[Part]:
        with scratch_database() as database:
            database.execute(
                "CREATE TABLE message (dialog, line, last_line, lost, speaker, text, fault)"
            )
            insert = "INSERT INTO message VALUES (?, ?, ?, ?, ?, ?, ?)"
            database.executemany(insert, _messages(source, reader))
            empty = "SELECT count(*), min(line) FROM message WHERE text = '' AND fault IS NULL"
            count, line = database.execute(empty).fetchone()
            if count:
                warn(f"left out {counted(count, 'empty message')}, from {source.unit} {line}.")
            if shared := _claim(database, owners, source.name):
                warn(
                    f"dialog {quoted(shared[:1])} is also in {shared[1]}. Each file's dialogs are "
                    "read as its own; if they continue across files, join the files."
                )
            rows = groupby(database.execute(_IN_DIALOG_ORDER), key=itemgetter(0))
            dialogs = (_dialog(messages, reader, options) for _, messages in rows)
            yield from in_parts(dialogs, options)

    return replace(
        source,
        format=f"{source.format}, one message a row ({source.columns.describe()})",
        columns=Columns(messages="messages"),
        parts=parts,
        keys_vary=False,
    )


def _messages(source: OpenedInput, reader: MessageReader) -> Iterator[tuple[Any, ...]]:
    """Rows for the database. One whose dialog is unknown gets a number as a dialog of its own,
    and each row has the count of such rows so far."""
    columns, orphans = source.columns, 0
    for part in source.parts():
        parsed = part.parse()
        for index, place in enumerate(zip(parsed.lines, parsed.last_lines, strict=True)):
            record, dialog = parsed.records[index], ""
            try:
                if not isinstance(record, dict):
                    raise BadRow(getattr(record, "reason", "not a JSON object"))
                if not (dialog := reader.text(record.get(columns.dialog)).strip()):
                    raise BadRow("the message names no dialog")
                said = (reader.text(record.get(name)) for name in (columns.role, columns.text))
                yield dialog, *place, orphans, *said, None
            except BadRow as error:
                orphans += not dialog
                start = record.preview if isinstance(record, Rejection) else preview(str(record))
                yield dialog or orphans, *place, orphans, "", start, str(error)


def _claim(
    database: sqlite3.Connection, owners: sqlite3.Connection, file: str
) -> tuple[str, str] | None:
    """Record this file's dialogs, and give the first that another file has too."""
    shared = None
    for (dialog,) in database.execute(
        "SELECT DISTINCT dialog FROM message WHERE typeof(dialog) = 'text'"
    ):
        owners.execute("INSERT OR IGNORE INTO owner VALUES (?, ?)", (dialog, file))
        (owner,) = owners.execute("SELECT file FROM owner WHERE dialog = ?", (dialog,)).fetchone()
        if owner != file and shared is None:
            shared = dialog, owner
    return shared


def _dialog(
    rows: Iterator[tuple[Any, ...]], reader: MessageReader, options: ReadOptions
) -> tuple[int, int, Any]:
    turns: list[tuple[str, list[str]]] = []
    rejection, first, last, size, before = None, 0, 0, 0, (0, 0)
    for _, number, line, last_line, lost, speaker, text, fault in rows:
        role = reader.roles.get(speaker.strip().casefold(), speaker)
        continues = bool(turns) and turns[-1][0] == role
        # An unreadable row is taken for this dialog's if its messages enclose it, or if two of one
        # speaker would meet across it. Either way an answer would follow the wrong question.
        missed, between = lost - before[1], number - before[0] - 1
        if first and missed and (continues or missed == between):
            fault = fault or f"a message between lines {last} and {line} can't be read"
        first, last, size = first or line, last_line, size + len(text.encode())
        before = number, lost
        if fault:
            rejection = rejection or Rejection(fault, preview(text))
        elif size > options.max_row_bytes:
            rejection = rejection or too_large(text.encode(), options.max_row_bytes)
        elif continues:
            turns[-1][1].append(text)
        else:
            turns.append((role, [text]))
    # A wholly empty turn means nothing at either end. In the middle it rejects the dialog.
    said = [index for index, (_, texts) in enumerate(turns) if any(texts)] or [0]
    messages = [
        {"role": role, "content": "\n".join(filter(None, texts))}
        for role, texts in turns[said[0] : said[-1] + 1]
    ]
    return first, last, rejection or {"messages": messages}
