"""Folders of format 1 open whole. Each fixture was written once, by its release."""

import hashlib
import json
import shutil

import pytest

import dataprep
from tests.helpers import FIXTURES, SAMPLES, folder_bytes

FIRST, MIX = FIXTURES / "format1.prepared", FIXTURES / "format1-mix.prepared"
# What the release that wrote the mix said of it.
SAID = json.loads((FIXTURES / "format1-mix.json").read_text("utf-8"))


def test_a_mix_has_the_rows_and_the_figures_that_its_release_gave():
    data = dataprep.load(MIX)
    figures = data.report().to_dict()
    for key in ("rows", "examples", "lengths", "sources", "steps", "warnings"):
        assert figures[key] == SAID[key], key
    assert figures["plan"]["worst_batch"] == SAID["worst_batch"]
    reasons = [reason for finding in figures["findings"] for reason in finding.get("reasons", [])]
    assert [[r["reason"], r["count"], r["remedy"]] for r in reasons] == SAID["reasons"]
    for split, digest in SAID["row_digests"].items():
        rows = json.dumps(data.dataset(split).to_dict())
        assert hashlib.sha256(rows.encode()).hexdigest() == digest
    assert "--config sample_data/mix.toml" in figures["recommendation"]["command"]
    assert all(row["changes"] for row in dataprep.show(MIX, note="cleaned"))


def test_the_first_release_lacks_only_what_it_never_recorded():
    figures = dataprep.report(FIRST).to_dict()
    assert (figures["sources"], figures["steps"]) == ([], [])
    assert figures["recommendation"]["command"].split()[2] == figures["inputs"][0]["name"]
    assert "WERE REJECTED" in figures["warnings"][-1]
    [row] = dataprep.show(FIRST, rejected=True)
    assert (row["reason_code"], row["changes"]) == (None, [])
    assert row["remedy"].startswith("Fill")


@pytest.mark.parametrize("folder", [FIRST, MIX], ids=["first", "mix"])
def test_every_command_reads_it_and_none_writes_to_it(folder, cli):
    before = folder_bytes(folder)
    for command in ("verify", "report --details --html page.html", "show --longest"):
        assert cli(*command.split(), folder).code == 0
    assert folder_bytes(folder) == before


def test_a_build_over_it_makes_todays_format(cli):
    shutil.copytree(MIX, "mix.prepared")
    shutil.copytree(SAMPLES, "sample_data")
    flags = "--config sample_data/mix.toml --tokenizer bytes --max-len 256 --overwrite"
    assert cli("build", *flags.split()).code == 0
    assert all(row["reason_code"] for row in dataprep.show("mix.prepared", dropped=True))
