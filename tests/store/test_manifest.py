"""The typed manifest, and the JSON that it is stored as."""

import json
import shutil
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError
from dataprep.store.manifest import Manifest
from tests.helpers import FIXTURES

FORMAT_1 = FIXTURES / "format1.prepared"


def edited(edit):
    """A copy of the format 1 folder, with its manifest changed."""
    folder = Path(shutil.copytree(FORMAT_1, "copy"))
    stored = json.loads((folder / "manifest.json").read_text())
    edit(stored)
    (folder / "manifest.json").write_text(json.dumps(stored))
    return folder


def test_only_the_batching_options_that_were_given_are_stored(build):
    path = build([("a", "b")], max_tokens=4096).path / "manifest.json"
    assert json.loads(path.read_text())["batching"] == {"max_tokens": 4096}


def test_stored_options_that_would_now_be_refused_still_open():
    def edit(stored):
        stored["reading"] |= {"encoding": "only-on-windows", "strict": "yes"}
        stored["batching"] |= {"pack": "false"}  # which turned packing on

    assert dataprep.report(edited(edit)).to_dict()["plan"]["pack"] is True


def test_keys_of_a_later_release_are_passed_over():
    def edit(stored):
        for part in (stored, stored["tokenizer"], stored["encoding"], stored["inputs"][0]):
            part["later"] = 1

    assert Manifest.read(edited(edit)) == Manifest.read(FORMAT_1)


@pytest.mark.parametrize(
    "edit",
    [
        lambda stored: stored["tokenizer"].pop("pad_id"),
        lambda stored: stored["encoding"].pop("max_len"),
        lambda stored: stored.update(rows=None),
        lambda stored: stored.update(inputs=[{}]),
    ],
)
def test_a_missing_field_is_damage(edit):
    with pytest.raises(DataprepError, match=r"manifest\.json is damaged.*--overwrite"):
        dataprep.load(edited(edit))
