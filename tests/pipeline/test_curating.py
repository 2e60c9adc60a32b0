"""All steps together, on the help-desk sample."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep.pipeline import dispatch
from tests.helpers import ROOT, SAMPLES, converted, random_pairs, stored, write_csv

LAYOUT = {
    "dialog_column": "ticket",
    "role_column": "author",
    "text_column": "body",
    "order_column": "sent",
    "role": {"customer": "user", "agent": "assistant", "bot": "skip"},
}


@pytest.fixture
def documented(cli):
    """Runs the nth build command of the manual's page, and gives its report."""
    shutil.copytree(SAMPLES, "sample_data")
    page = (ROOT / "docs/curation.md").read_text("utf-8").replace("\\\n", "")
    commands = re.findall(r"(?m)^dataprep (build .*)", page)

    def run(number, *flags):
        result = cli(*shlex.split(commands[number]), "--tokenizer", "bytes", *flags)
        assert result.code == 0, result.err
        return result.out

    return run


def test_one_command_cleans_the_help_desk_export(documented):
    report = json.loads(documented(0, "--json"))
    assert report["rows"] == {"read": 24, "kept": 22, "truncated": 0, "dropped": 1, "rejected": 1}
    assert [(step["name"], step["changed"], step["rows_left"]) for step in report["steps"]] == [
        ("reading", 0, 23),
        ("--where", 11, 23),
        ("--clean", 18, 23),
        ("--redact", 6, 23),
        ("--near-duplicates", 0, 22),
    ]
    data = dataprep.load("helpdesk.prepared")
    decode = data.tokenizer().decode
    sides = [" ".join(decode(ids) for ids, _ in stored(data, s)) for s in ("train", "validation")]
    text = " ".join(sides)
    mess = r"</?(p|b|div)>|&\w+;|wrote:|Original|egards|уважением|iPhone|â€|@|555|4111|queue|Waive"
    assert not re.search(mess, text)
    for kept in ("List<String>", "a < b && b > 0", "48213", "2026-03-09", "3 * 12.50 = 37.50"):
        assert kept in text
    for one, other in (("order 48213", "the lid rattles"), ("charged twice", "The hold is gone")):
        assert [one in side for side in sides] == [other in side for side in sides]
    assert all(sides)


def test_one_file_mixes_it_with_a_second_source(documented):
    screen = documented(1, "--html", "page.html")
    report = dataprep.report("mix.prepared").to_dict()
    assert [source["share"] for source in report["sources"]] == pytest.approx([0.3, 0.7], abs=0.01)
    assert report["steps"][-1]["rows_left"] == report["rows"]["kept"]
    for view in (screen, Path("page.html").read_text("utf-8")):
        assert re.search(r"(?s)Rows left.*--exclude.*Trained tokens.*support_en\.csv.*70\.0%", view)
    ledger = pq.read_table("mix.prepared/ledger").to_pylist()
    assert all(row["reason"] for row in ledger if row["outcome"] in ("dropped", "rejected"))


def sightings(report):
    found = report.to_dict()["findings"]
    return {f["kind"]: f["summary"] for f in found if "(see --" in f["summary"]}


def test_an_audit_says_what_the_flags_would_find():
    options = {"tokenizer": "bytes", "where": "public", **LAYOUT}
    assert sightings(dataprep.audit(SAMPLES / "helpdesk.csv", **options)) == {
        "html": "4 rows with HTML (see --clean html)",
        "quoted_mail": "3 rows with quoted mail (see --clean quotes)",
        "signatures": "15 rows with a signature (see --clean signatures)",
        "personal_details": "15 rows with an email address, phone or card "
        "(see --redact email,phone,card)",
        "near_duplicates": "1 row nearly repeating an earlier row (see --near-duplicates)",
    }
    options |= {"clean": "html,quotes,signatures", "redact": "email,phone,card"}
    assert not sightings(dataprep.audit(SAMPLES / "helpdesk.csv", near_duplicates=True, **options))


def test_a_large_audit_says_that_it_looked_at_a_sample(small_chunks, monkeypatch):
    monkeypatch.setattr(dispatch, "PROBED_BYTES", 8192)
    path = write_csv(Path("t.csv"), [(q, f"<p>{a}</p>") for q, a in random_pairs(400)])
    summary = sightings(dataprep.audit(path, tokenizer="bytes", workers=1))["html"]
    count, tried = map(int, re.findall(r"\d+", summary))
    assert "in a sample of" in summary
    assert 0 < count == tried < 200


@pytest.mark.parametrize(
    "option",
    [
        {"where": "answer != ''"},
        {"clean": "html"},
        {"redact": "card"},
        {"near_duplicates": True},
        {"sample": 5},
        {"val_file": [{"q": "a", "a": "b"}]},
    ],
)
def test_each_step_enters_the_identity(option, build):
    build(random_pairs(9), out="out")
    with pytest.raises(dataprep.DataprepError, match="options differed"):
        build(random_pairs(9), out="out", **option)


def test_convert_keeps_the_rows_that_build_does(build):
    options = {"where": "public", "clean": "html", "near_duplicates": True, "sample": 9, **LAYOUT}
    rows = converted(SAMPLES / "helpdesk.csv", **options)
    assert len(rows) == 9
    assert stored(build(rows)) == stored(build(SAMPLES / "helpdesk.csv", **options))
