"""All steps together, on the help-desk sample."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep.curation.rewriting import personal
from dataprep.pipeline import dispatch, survey, workers
from tests.helpers import ROOT, SAMPLES, converted, dialog, random_pairs, stored, write_csv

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
        ("--role", 11, 23),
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


def test_a_later_pass_looks_only_at_the_rows_that_the_first_one_changed(build, monkeypatch):
    parts = [{"type": "text", "text": text} for text in ("One", "Two")]
    test_prompt = "Where is the parcel that I ordered on Monday?"
    prompts = ["Order 12345678", "Mail jo@example.com", "<p>Hello</p>", parts, test_prompt]
    rows = [{"messages": dialog(prompt, "Yes")} for prompt in prompts]
    options = {"clean": ["html"], "redact": ["email", "phone"], "max_len": 256}
    options["exclude"] = write_csv("test.csv", [(test_prompt, "Here")])
    in_one_pass = stored(build(rows, **options))
    seen, real = Counter(), personal.redacted
    monkeypatch.setattr(personal, "redacted", lambda t, *a: seen.update([t]) or real(t, *a))
    assert stored(build(rows, dedupe=True, **options)) == in_one_pass
    assert (len(in_one_pass), seen[prompts[0]]) == (4, 1)


def test_renewing_the_workers_between_passes_changes_no_row(build, small_chunks, monkeypatch):
    path = write_csv("pairs.csv", random_pairs(200) * 2)
    right = stored(build(path, dedupe=True))
    monkeypatch.setattr(survey, "_MANY_ROWS", 10)
    pools, real = [], workers.local_pool
    monkeypatch.setattr(workers, "local_pool", lambda n: pools.append(n) or real(n))
    assert stored(build(path, dedupe=True, workers=2)) == right
    assert pools == [2, 2]
