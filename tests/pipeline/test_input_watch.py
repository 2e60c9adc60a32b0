"""An input that changes while it is read ends in one clear error."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError
from dataprep.pipeline import job
from dataprep.pipeline.corpus import Corpus
from tests.helpers import random_pairs, write_csv


def grow(path):
    with path.open("a", encoding="utf-8") as file:
        file.write("one more question,one more answer\n" * 500)


def shrink(path):
    os.truncate(path, 3000)


def replace_by_a_twin(path):
    """Of the same size and time, as a copy that keeps times is."""
    twin, status = Path("twin"), path.stat()
    twin.write_bytes(path.read_bytes().replace(b"order", b"ORDER"))
    os.utime(twin, ns=(status.st_atime_ns, status.st_mtime_ns))
    twin.replace(path)


@pytest.mark.parametrize(
    ("command", "dedupe", "change"),
    [
        (dataprep.build, True, grow),
        (dataprep.build, True, shrink),
        (dataprep.build, False, replace_by_a_twin),
        (dataprep.build, False, Path.unlink),
        (dataprep.audit, True, grow),
    ],
)
def test_a_change_after_opening(command, dedupe, change, tokenizers, small_chunks, monkeypatch):
    path, real = write_csv(Path("data.csv"), random_pairs(100)), Corpus.chunks

    def chunks(corpus):
        change(path)
        return real(corpus)

    monkeypatch.setattr(Corpus, "chunks", chunks)
    with pytest.raises(DataprepError, match=r"^data\.csv changed while it was read"):
        command(path, tokenizer=tokenizers["chatml"], dedupe=dedupe, workers=1)
    assert not Path("data.prepared").exists()


def test_a_change_while_a_help_desk_export_is_grouped(build, monkeypatch):
    rows = [(1, "user", "a"), (1, "assistant", "b")]
    path, real = write_csv(Path("data.csv"), rows, ("id", "role", "text")), job.open_corpus

    @contextmanager
    def open_corpus(*arguments):
        with real(*arguments) as corpus:
            time.sleep(0.05)  # files are stamped by a coarse clock
            write_csv(path, rows * 2, ("id", "role", "text"))
            yield corpus

    monkeypatch.setattr(job, "open_corpus", open_corpus)
    with pytest.raises(DataprepError, match="changed while it was read"):
        build(path, dialog_column="id")


def test_a_file_from_a_machine_whose_clock_is_ahead_is_read(build):
    path = write_csv(Path("data.csv"), random_pairs(3))
    os.utime(path, (time.time() + 3600,) * 2)
    assert len(build(path).dataset("train")) == 3
