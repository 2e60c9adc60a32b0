"""Give an export of one message a row the form of any other input: a record for each dialog."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataprep.core.reasons import Reason
from dataprep.errors import DataprepError
from dataprep.options.declarations import ReadOptions
from dataprep.sources.chunks import OpenedInput, Splits, errors_naming
from dataprep.sources.dialogs.message_table import NO_DIALOG, message_tables
from dataprep.sources.dialogs.ordering import Order, find_order, in_order
from dataprep.sources.dialogs.records import dialog_parts
from dataprep.sources.dialogs.regrouping import Regrouped
from dataprep.sources.mapping.columns import Columns
from dataprep.sources.marks import PRIVATE
from dataprep.sources.parts import Part
from dataprep.sources.scratch import scratch_database, scratch_file
from dataprep.sources.side_columns import SideColumns
from dataprep.sql.condition import UNCOMPARED
from dataprep.support.wording import counted, quoted


def group_into_dialogs(
    inputs: Sequence[OpenedInput], options: ReadOptions, splits: Splits, cleanup: ExitStack
) -> list[OpenedInput]:
    """`inputs` are the files of one split. `cleanup` gets the temporary files."""
    if options.dialog_ids == "global":
        export = cleanup.enter_context(_Export(inputs, options, splits))
        readers = [partial(export.parts, file) for file in range(len(inputs))]
    else:
        known_ids = None
        if options.dialog_ids is None and len(inputs) > 1:
            known_ids = _KnownIds(cleanup.enter_context(scratch_database()))
        readers = [partial(_parts, opened, options, splits, known_ids) for opened in inputs]
    return [
        replace(
            opened,
            format=f"{opened.format}, one message a row ({opened.columns.describe()})",
            columns=Columns(messages="messages"),
            parts=parts,
            keys_vary=False,
            side=SideColumns(
                group=("group",) if options.split_by else None, marks=opened.side.marks
            ),
        )
        for opened, parts in zip(inputs, readers, strict=True)
    ]


def _parts(
    opened: OpenedInput, options: ReadOptions, splits: Splits, known_ids: "_KnownIds | None"
) -> Iterator[Part]:
    with _Export([opened], options, splits, known_ids) as export:
        yield from export.parts(0)


class _KnownIds:
    """The file that each dialog's id was first seen in."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE known (dialog INTEGER PRIMARY KEY, file, place)")
        database.execute("CREATE TABLE new (dialog, line)")

    def add(self, bucket: pa.Table, opened: OpenedInput) -> None:
        """Refuses an id that another file has too."""
        is_first = bucket["row"].to_numpy() == bucket["start"].to_numpy()
        firsts = bucket.select(["dialog", "line"]).filter(is_first)
        dialogs = firsts["dialog"].to_numpy().view(np.int64).tolist()
        rows = zip(dialogs, firsts["line"].to_pylist(), strict=True)
        execute = self._database.execute
        execute("DELETE FROM new")
        self._database.executemany("INSERT INTO new VALUES (?, ?)", rows)
        execute("DELETE FROM new WHERE dialog = ?", (NO_DIALOG,))
        query = "SELECT line, file, place FROM new CROSS JOIN known USING (dialog) WHERE file != ?"
        if shared := execute(query, (opened.name,)).fetchone():
            line, other_file, place = shared
            raise DataprepError(
                f"{opened.unit} {line}: this {quoted([opened.columns.dialog])} is also in "
                f"{other_file}, {place}. If a dialog goes on in another file, add --dialog-ids "
                "global. If each file numbers its own dialogs, add --dialog-ids per-file.",
                ways_out=[["--dialog-ids", "global"], ["--dialog-ids", "per-file"]],
            )
        insert = "INSERT OR IGNORE INTO known SELECT dialog, ?, ? || ' ' || line FROM new"
        execute(insert, (opened.name, opened.unit))


class _Export(ExitStack):
    """Files that share dialog ids. The files are read when the first part is asked for."""

    def __init__(
        self,
        inputs: Sequence[OpenedInput],
        options: ReadOptions,
        splits: Splits,
        known_ids: _KnownIds | None = None,
    ) -> None:
        super().__init__()
        self._inputs, self._options, self._splits = inputs, options, splits
        self._known_ids = known_ids
        self._read: tuple[Regrouped, Order] | None = None

    def parts(self, file: int) -> Iterator[Part]:
        if self._read is None:
            self._read = self._regroup()
        regrouped, order = self._read
        for bucket in regrouped.buckets(file):
            yield from dialog_parts(in_order(bucket, order), self._options)

    def _regroup(self) -> tuple[Regrouped, Order]:
        losses = _Losses()
        tables = map(losses.count, message_tables(self._inputs, self._options, self._splits))
        file = self.enter_context(scratch_file())
        regrouped = Regrouped(tables, file, self._options.max_row_bytes)
        for (index, noun, words), (count, line) in losses.found.items():
            opened = self._inputs[index]
            _warn(opened, f"left out {counted(count, noun)}{words}, from {opened.unit} {line}.")
        first = self._inputs[0]
        if self._known_ids or first.side.group:
            for bucket in regrouped.buckets():
                if self._known_ids:
                    self._known_ids.add(bucket, first)
                if first.side.group:
                    self._warn_of_two_groups(bucket)
        dated = (opened.columns.order or opened.columns.dates for opened in self._inputs)
        if not (column := next(filter(None, dated), None)):
            return regrouped, Order()
        is_asked_for = bool(first.columns.order)
        with errors_naming(first.name):
            order, warnings = find_order(regrouped.buckets(), column, is_asked_for, first.unit)
        for warning in warnings:
            _warn(first, warning)
        return regrouped, order

    def _warn_of_two_groups(self, bucket: pa.Table) -> None:
        is_named = pc.and_(pc.not_equal(bucket["group"], ""), bucket["left_out"].is_null())
        named = bucket.select(["start", "group", "file", "line"]).filter(is_named)
        if len(named) < 2:
            return
        changes = np.asarray(pc.not_equal(named["group"][1:], named["group"][:-1]))
        starts = named["start"].to_numpy()
        if len(places := np.flatnonzero(changes & (np.diff(starts) == 0))):
            [row] = named.slice(int(np.searchsorted(starts, starts[places[0]])), 1).to_pylist()
            opened = self._inputs[row["file"]]
            if not any("--split-by" in warning for warning in opened.warnings):
                _warn(
                    opened,
                    f"the dialog at {opened.unit} {row['line']} has more than one value for "
                    "--split-by. A dialog goes by its first.",
                )


def _warn(opened: OpenedInput, text: str) -> None:
    """Once, though a build may read the input several times."""
    if text not in opened.warnings:
        opened.warnings.append(text)


class _Losses:
    """Counts the messages that are left out though no flag asks for it."""

    def __init__(self) -> None:
        # By the file, and the words before and after the count: how many, and the first one's line.
        self.found: dict[tuple[int, str, str], tuple[int, int]] = {}

    def count(self, table: pa.Table) -> pa.Table:
        left_out = table["left_out"]
        is_empty = pc.and_(pc.equal(table["text"], ""), table["fault"].is_null())
        kinds = {("empty message", ""): pc.and_(is_empty, left_out.is_null())}
        uncompared = []
        for stored in pc.unique(left_out.drop_null()).to_pylist():
            reason = Reason.from_json(stored)
            if reason.code == PRIVATE:
                kinds["message", f" {reason}"] = pc.equal(left_out, stored)
            elif reason.code == UNCOMPARED.code:
                uncompared.append(stored)
                is_uncompared = pc.is_in(left_out, pa.array(uncompared))
                kinds["message", " whose cell --where can't compare"] = is_uncompared
        for words, is_lost in kinds.items():
            if len(lines := table["line"].filter(is_lost)):
                key = (table["file"][0].as_py(), *words)
                count, line = self.found.get(key, (0, lines[0].as_py()))
                self.found[key] = count + len(lines), line
        return table
