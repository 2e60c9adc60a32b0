"""Duplicate removal, and what any step may rely on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep.core.codes import Note
from dataprep.core.reasons import Reason
from dataprep.pipeline import steps
from tests.helpers import dialog, random_pairs, stored, write_csv


def test_dedupe_works_across_chunks_and_files(build, table, tmp_path):
    pairs = random_pairs(200)
    again = write_csv(
        tmp_path / "again.csv",
        [pairs[150], ("new", "row"), pairs[0], ("row", "new"), ("new", "row")],
    )
    data = build([table, again], dedupe=True)
    dropped = dataprep.show(data.path, dropped=True)
    assert [(Path(row["file"]).name, row["line"]) for row in dropped] == [
        ("again.csv", n) for n in (2, 4, 6)
    ]
    assert stored(data) == stored(build([*pairs, ("new", "row"), ("row", "new")]))


@dataclass(frozen=True)
class Shout:
    """A step that rewrites every text, notes it, and drops the first row."""

    name: str = "shout"

    def __call__(self, rows):
        turns = replace(rows.turns, texts=rows.turns.texts.replace("quiet", "LOUD"))
        rows = replace(rows, turns=turns, notes=rows.notes | Note.MOJIBAKE)
        return rows.drop(np.array([0]), Reason.of_step(self.name, "first", "the first row"))


@pytest.mark.parametrize("engine", ["auto", "reference"])
def test_a_step_reaches_every_kind_of_row(engine, build, monkeypatch):
    def records(text):
        call = {"role": "assistant", "content": text, "tool_calls": [{"name": "track"}]}
        thinking = {"role": "assistant", "content": text, "reasoning_content": "Weigh it."}
        return [
            {"messages": dialog(text, text, system=text)},
            {"messages": dialog(text, text), "tools": [{"name": "track"}]},
            {"messages": [*dialog(text), call, {"role": "tool", "content": text}, thinking]},
            {"messages": [{"role": "text", "content": text}]},
            {"messages": dialog(text * 99, text, text, text)},
        ]

    options = {"tokenizer": "bytes", "max_len": 256, "engine": engine}
    expected = stored(build(records("LOUD"), **options))
    monkeypatch.setattr(steps, "_row_steps", lambda _: (Shout(),))
    data = build([{"messages": dialog("a", "b")}, *records("quiet")], **options)
    assert len(expected) == 5
    assert stored(data) == expected
    ledger = pq.read_table(data.path / "ledger").to_pydict()
    assert ledger["reason"] == ["the first row", *[None] * 5]
    assert all(notes & Note.MOJIBAKE for notes in ledger["notes"])
