"""Group an export of one message a row into dialogs. SQLite does it on disk, so the dialogs may
interleave in a file of any size."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from dataprep.core.conversation import Rejection
from dataprep.core.wording import counted, preview, quoted
from dataprep.options import ReadOptions
from dataprep.sources.chunks import OpenedInput
from dataprep.sources.mapping.by_row import BadRow, MessageReader
from dataprep.sources.mapping.columns import Columns
from dataprep.sources.parts import Part, in_parts, too_large
from dataprep.sources.scratch import scratch_database

_IN_DIALOG_ORDER = """
    SELECT start, message.rowid, line, last_line, orphans, speaker, text, fault FROM message
    JOIN (SELECT dialog, min(rowid) AS start FROM message GROUP BY dialog) USING (dialog)
    ORDER BY start, message.rowid
"""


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
            database.execute(
                "CREATE TABLE message (dialog, line, last_line, orphans, speaker, text, fault)"
            )
            insert = "INSERT INTO message VALUES (?, ?, ?, ?, ?, ?, ?)"
            database.executemany(insert, _messages(opened, reader))
            empty = "SELECT count(*), min(line) FROM message WHERE text = '' AND fault IS NULL"
            count, line = database.execute(empty).fetchone()
            if count:
                warn(f"left out {counted(count, 'empty message')}, from {opened.unit} {line}.")
            if shared := _record_files(database, dialog_files, opened.name):
                warn(
                    f"dialog {quoted(shared[:1])} is also in {shared[1]}. Each file's dialogs are "
                    "read as its own; if they continue across files, join the files."
                )
            rows = groupby(database.execute(_IN_DIALOG_ORDER), key=itemgetter(0))
            dialogs = (_dialog(messages, reader, options) for _, messages in rows)
            yield from in_parts(dialogs, options)

    return replace(
        opened,
        format=f"{opened.format}, one message a row ({opened.columns.describe()})",
        columns=Columns(messages="messages"),
        parts=parts,
        keys_vary=False,
    )


def _messages(opened: OpenedInput, reader: MessageReader) -> Iterator[tuple[Any, ...]]:
    """A row of the table `message` for each input row. An orphan is a row whose dialog can't be
    read: it becomes a dialog of its own, named by a number, and is rejected as such."""
    columns, orphans = opened.columns, 0
    for part in opened.parts():
        parsed = part.parse()
        for index, place in enumerate(zip(parsed.lines, parsed.last_lines, strict=True)):
            record, dialog = parsed.records[index], ""
            try:
                if not isinstance(record, dict):
                    raise BadRow(getattr(record, "reason", "not a JSON object"))
                if not (dialog := reader.text(record.get(columns.dialog)).strip()):
                    raise BadRow("the message names no dialog")
                cells = (reader.text(record.get(name)) for name in (columns.role, columns.text))
                yield dialog, *place, orphans, *cells, None
            except BadRow as error:
                orphans += not dialog
                start = record.preview if isinstance(record, Rejection) else preview(str(record))
                yield dialog or orphans, *place, orphans, "", start, str(error)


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
    turns: list[tuple[str, list[str]]] = []
    rejection, first, last, size, before = None, 0, 0, 0, (0, 0)
    for _, number, line, last_line, orphans, speaker, text, fault in rows:
        role = reader.roles.get(speaker.strip().casefold(), speaker)
        same_speaker = bool(turns) and turns[-1][0] == role
        # An orphan probably belongs here if only orphans lie between two of the dialog's messages,
        # or if one speaker would follow itself. An answer would then follow the wrong prompt.
        missed, between = orphans - before[1], number - before[0] - 1
        if first and missed and (same_speaker or missed == between):
            fault = fault or f"a message between lines {last} and {line} can't be read"
        first, last, size = first or line, last_line, size + len(text.encode())
        before = number, orphans
        if fault:
            rejection = rejection or Rejection(fault, preview(text))
        elif size > options.max_row_bytes:
            rejection = rejection or too_large(text.encode(), options.max_row_bytes)
        elif same_speaker:
            turns[-1][1].append(text)
        else:
            turns.append((role, [text]))
    # Empty turns are left out at both ends. One in the middle gets the dialog rejected later.
    filled = [index for index, (_, texts) in enumerate(turns) if any(texts)] or [0]
    messages = [
        {"role": role, "content": "\n".join(filter(None, texts))}
        for role, texts in turns[filled[0] : filled[-1] + 1]
    ]
    return first, last, rejection or {"messages": messages}
