"""--map and --filter."""

import json
import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

import dataprep
from dataprep import DataprepError
from tests.helpers import (
    converted,
    dialog,
    folder_bytes,
    python,
    random_pairs,
    stored,
    write_csv,
    write_jsonl,
)

PAIRS = random_pairs(120)
HEADER = "n", "left", "right", "extra"
STEPS = """
import os, signal

def log(kind, n):
    with open("calls", "a") as file:
        file.write(f"{kind} {n}\\n")

def pair(record):
    if os.environ.get("DIE_AT") == record["n"]:
        os.kill(os.getpid(), signal.SIGKILL)
    log("map", record["n"])
    print("working")
    return {"prompt": record["left"], "response": record["right"]}

def even(row):
    log("filter", row["n"])
    return int(row["n"]) % 2 == 0

def broken(record):
    return 1 / (int(record["n"]) - 1) and pair(record)
"""
FLAGS = "--map steps.py:pair --filter steps.py:even --tokenizer bytes"


@pytest.fixture
def odd_table(small_chunks):
    Path("steps.py").write_text(STEPS)
    return write_csv("data.csv", [(n, *pair, "x") for n, pair in enumerate(PAIRS)], HEADER)


def as_pair(record):
    return {"prompt": record["left"], "response": record["right"]}


def calls():
    return Counter(Path("calls").read_text().splitlines())


def texts(rows):
    return [tuple(message["content"] for message in row["messages"]) for row in rows]


@pytest.mark.parametrize("more", ["--workers 1", "--workers 2 --dedupe --val-size 0.2"])
def test_each_function_meets_each_row_once(more, odd_table, cli):
    run = cli("build", odd_table, *FLAGS.split(), *more.split(), "--json")
    steps = {step["name"]: step["set_aside"] for step in json.loads(run.out)["steps"]}
    assert (steps["--map"], steps["--filter"]) == (0, 60)
    once = {f"{kind} {n}": 1 for kind in ("map", "filter") for n in range(120)}
    assert calls() == once
    assert "up to date" in cli("build", odd_table, *FLAGS.split(), *more.split()).err
    assert cli("show", "data.prepared", "--dropped").out.count("left out by --filter") == 60
    assert calls() == once


@pytest.mark.parametrize("name", ["data.csv", "data.jsonl", "data.parquet", "data.xlsx"])
def test_a_function_sees_every_column_of_every_format(name):
    frame = pd.DataFrame([("1", "Hi", "Ho", "x")], columns=HEADER)
    writers = {
        ".csv": lambda: frame.to_csv(name, index=False),
        ".jsonl": lambda: frame.to_json(name, orient="records", lines=True),
        ".parquet": lambda: frame.to_parquet(name),
        ".xlsx": lambda: frame.to_excel(name, index=False),
    }
    writers[Path(name).suffix]()
    seen = []
    converted(name, map=lambda record: seen.append(record) or as_pair(record))
    columns = {"prompt_column": "left", "response_column": "right"}
    converted(name, filter=lambda row: seen.append(row) or True, **columns)
    row = {"messages": dialog("Hi", "Ho"), "tools": None, "source": name, "n": "1", "extra": "x"}
    assert seen == [{"n": "1", "left": "Hi", "right": "Ho", "extra": "x"}, row]


@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
def test_a_record_becomes_one_several_or_none_and_keeps_its_line(build):
    results = [
        {"q": "a", "a": "b"},
        [{"q": "c", "a": "d"}, {"messages": tuple(dialog("e", "f"))}],
        None,
        dialog("g", "h"),
        {"alpha": "i"},
        [],
    ]
    path = write_jsonl(Path("data.jsonl"), [{"n": n} for n in range(6)])
    data = build(path, map=lambda record: results[record["n"]])
    assert stored(data) == stored(build([tuple(pair) for pair in ("ab", "cd", "ef", "gh")]))
    assert [row["line"] for row in dataprep.show(data.path, count=9)] == [1, 2, 2, 4]
    dropped = dataprep.show(data.path, dropped=True)
    assert [(row["line"], row["reason_code"]) for row in dropped] == [(3, "map"), (6, "map")]
    [rejected] = dataprep.show(data.path, rejected=True)
    assert (rejected["line"], '"alpha"' in rejected["reason"]) == (5, True)


def test_many_small_files_keep_their_names(build):
    paths = [write_jsonl(Path(f"{n:02}.jsonl"), [{"n": n}]) for n in range(20)]
    data = build(paths, map=lambda r: [{"q": "a", "a": "b"}] * (1 + r["n"] % 2))
    assert [one["rows"] for one in data.report().to_dict()["inputs"]] == [1, 2] * 10


@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
def test_the_marks_and_columns_of_the_input_hold_for_what_the_map_returns():
    rows = [
        ("a", "b", "no", 5),
        ("c", "secret", "yes", 5),
        ("e", "f", "no", 1),
        ("gg", "h", "no", 5),
    ]
    path = write_csv("data.csv", rows, ("left", "right", "private", "score"))
    found = converted(
        path, map=lambda r: as_pair(r) | {"size": len(r["left"])}, where="score > 2 AND size = 1"
    )
    assert texts(found) == [("a", "b")]


def test_a_filter_gets_the_cleaned_row_and_filters_add_up():
    rows = [("<p>Mail jo@example.com</p>", "Yes", "web"), ("a", "b", "mail"), ("c", "d", "web")]
    path, seen = write_csv("data.csv", rows, ("q", "a", "source")), []
    filters = [lambda row: row["source"] == "web", lambda row: seen.append(row) or len(seen) == 1]
    found = converted(path, filter=filters, clean="html", redact="email")
    assert texts(found) == [("Mail [email]", "Yes")]
    assert texts(seen) == [("Mail [email]", "Yes"), ("c", "d")]
    assert "example.com" not in str(seen)


def test_an_export_is_mapped_by_message_and_only_once_even_if_the_build_fails(build, small_chunks):
    lines = [f"{n // 2}|{('user', 'assistant')[n % 2]}|word{n} a@example.com" for n in range(200)]
    path, met = write_csv("data.csv", [(line, "en") for line in lines], ("line", "lang")), []

    def message(record):
        met.append(record["line"])
        return dict(zip(("ticket", "role", "text"), record["line"].split("|"), strict=True))

    def keep(row):
        assert Path("ready").exists()
        return row["lang"] == "en" and row["ticket"] != "0"

    options = {"map": message, "filter": keep, "dialog_column": "ticket", "redact": "email"}
    with pytest.raises(DataprepError, match="AssertionError"):
        build(path, out="out", **options)
    assert b"example.com" not in b"".join(folder_bytes("out.partial").values())
    Path("ready").touch()
    expected = [(f"word{n} [email]", f"word{n + 1} [email]") for n in range(2, 200, 2)]
    assert stored(build(path, out="out", **options)) == stored(build(expected))
    assert met == lines


@pytest.mark.parametrize("more", ["", "--dedupe"])
def test_a_rerun_after_a_kill_calls_nothing_for_finished_chunks(more, odd_table):
    script = (
        "import dataprep.sources.parts as p, dataprep.cli.main as m; p.CHUNK_BYTES = 2048; m.main()"
    )
    command = "-c", script, "build", odd_table, *FLAGS.split(), *more.split(), "--workers", 1
    killed = python(*command, env={"DIE_AT": "100", "TMPDIR": os.getcwd()})
    assert killed.returncode == -signal.SIGKILL
    finished = [line for line in calls() if line.startswith("filter")]
    assert python(*command).returncode == 0
    assert len(finished) > 50
    for line in finished:
        assert (calls()[line], calls()[line.replace("filter", "map")]) == (1, 1)
    assert python(*command, "--out", "clean").returncode == 0
    assert folder_bytes("data.prepared") == folder_bytes("clean")


def test_lambdas_and_notebook_functions_run_on_every_executor(odd_table, build):
    notebook = {"__name__": "__main__"}
    cell = (
        "def long(row):\n    import pandas\n    return pandas.notna(row['n']) and int(row['n']) > 9"
    )
    exec(compile(cell, "<cell 1>", "exec"), notebook)
    options = {"map": lambda record: as_pair(record), "filter": notebook["long"]}
    right = folder_bytes(build(odd_table, **options).path)
    assert json.loads(right["manifest.json"])["rows"]["kept"] == 110
    assert folder_bytes(build(odd_table, workers=2, **options).path) == right
    with ThreadPoolExecutor(2) as threads:
        assert folder_bytes(build(odd_table, executor=threads, **options).path) == right
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with LocalCluster(n_workers=1, host="127.0.0.1", silence_logs=50, **loopback) as cluster:
        data = build(odd_table, scheduler=cluster.scheduler_address, **options)
    assert folder_bytes(data.path) == right


def test_a_function_that_cannot_leave_this_process_runs_in_it(odd_table, build):
    lock = threading.Lock()
    options = {"map": lambda record: None if lock.locked() else as_pair(record)}
    assert len(stored(build(odd_table, workers=None, **options))) == 120
    with pytest.raises(DataprepError, match="can't be sent to a worker"):
        build(odd_table, workers=2, **options)


CELL = """
import functools, re
BANNED, PATTERN = {"spam", "junk"}, re.compile("x+")
class Judge:
    def __init__(self, least): self.least = least
    def __call__(self, text): return len(text) >= self.least
judge = Judge(1)
@functools.cache
def is_fine(text): return text not in BANNED and not PATTERN.search(text)
def keep(row, side=0):
    text = row["messages"][side]["content"]
    return is_fine(text) and judge(text)
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("junk", "scrap"),
        ("x+", "y+"),
        ("Judge(1)", "Judge(0)"),
        (">=", "=="),
        ("side=0", "side=1"),
        ("not PATTERN.search", "not PATTERN.match"),
        ("and judge", "or judge"),
    ],
)
def test_an_edit_makes_the_folder_out_of_date_and_running_a_cell_again_does_not(old, new, build):
    def keep(cell, name):
        notebook = {"__name__": "__main__"}
        exec(compile(cell, name, "exec"), notebook)
        return notebook["keep"]

    build([("a", "b")], out="out", filter=keep(CELL, "<cell 1>"))
    build([("a", "b")], out="out", filter=keep("\n\n# Again." + CELL, "<cell 2>"))
    with pytest.raises(DataprepError, match="options differed"):
        build([("a", "b")], out="out", filter=keep(CELL.replace(old, new), "<cell 3>"))


def test_an_edit_to_a_file_or_to_its_neighbour_is_noticed():
    Path("steps.py").write_text("import words\ndef keep(row): return words.fine(row)")
    Path("words.py").write_text("KINDS = {'a', 'b', 'c'}\ndef fine(row): return 'a' in KINDS")
    command = "-B -m dataprep build data.csv --tokenizer bytes --filter steps.py:keep"
    write_csv("data.csv", PAIRS[:3])
    assert "Wrote" in python(*command.split()).stderr
    assert "up to date" in python(*command.split()).stderr
    Path("words.py").write_text(Path("words.py").read_text().replace("'c'", "'d'"))
    assert "Add --overwrite" in python(*command.split()).stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_an_exception_names_the_line_and_has_the_users_traceback(workers, odd_table, cli):
    flags = "--map steps.py:broken --tokenizer bytes --workers"
    run = cli("build", odd_table, *flags.split(), workers)
    assert run.code == 1
    assert "error: data.csv, line 3: --map steps.py:broken raised ZeroDivisionError" in run.err
    frames = [line for line in run.err.splitlines() if line.startswith("  File")]
    assert frames == [f'  File "{Path("steps.py").absolute()}", line 20, in broken']
    assert run.err.endswith("ZeroDivisionError: division by zero\n")


def test_a_map_that_gives_nothing_readable_is_stopped_early(build):
    met = []
    with pytest.raises(DataprepError, match=r'row 100: .*no prompt column among "alpha"'):
        build(random_pairs(500), map=lambda record: met.append(1) or {"alpha": "a"})
    assert len(met) == 100
    with pytest.raises(DataprepError, match=r"row 1: --map returned 'text'\. Return a dict"):
        build(PAIRS, map=lambda record: "text")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("steps.py", "that is no function. Write FILE.py:NAME"),
        ("other.py:pair", "there is no file other.py"),
        ("steps.py:pairs", "which names no function"),
        ("bad.py:f", "bad.py: --map bad.py:f raised SyntaxError"),
        ("slow.py:f", "is async"),
    ],
)
def test_a_function_that_cannot_be_loaded(given, message, odd_table, cli):
    Path("bad.py").write_text("def f(:")
    Path("slow.py").write_text("async def f(record): pass")
    run = cli("convert", odd_table, "--map", given)
    assert (run.code > 0, message in run.err) == (True, True), run.err


def test_neither_a_config_nor_a_folder_names_a_function(odd_table, cli):
    Path("mix.toml").write_text('input = "data.csv"\nmap = "steps.py:pair"')
    assert "line 2: a config never runs code" in cli("build", "--config", "mix.toml").err
    Path("mix.toml").write_text('input = "data.csv"')
    for inputs in (["data.csv"], ["--config", "mix.toml"]):
        flags = *FLAGS.split(), "--out", "out", "--overwrite", "--details", "--html", "out.html"
        run = cli("build", *inputs, *flags)
        assert "--map steps.py:pair --filter steps.py:even" in run.out
        assert b"steps.py" not in b"".join(
            [*folder_bytes("out").values(), Path("out.html").read_bytes()]
        )
