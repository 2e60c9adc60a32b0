"""--config, and the mix of its sources."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep import DataprepError, DataprepWarning
from tests.helpers import converted, random_pairs, stored, write_csv

TWO_SOURCES = """
tokenizer = "bytes"
max_len = 256
{top}
[[source]]
input = "short.csv"
{first}
[[source]]
input = "long.csv"
{second}
"""


def config(top="", first="", second=""):
    """Two sources in a folder. Only the trained tokens tell how unequal they are."""
    folder = Path("recipe")
    folder.mkdir(exist_ok=True)
    write_csv(folder / "short.csv", [(q, f"S{a[:9]}") for q, a in random_pairs(300, 1)])
    write_csv(folder / "long.csv", [(q, f"L{a * 3}") for q, a in random_pairs(400, 2)])
    path = folder / "mix.toml"
    path.write_text(TWO_SOURCES.format(top=top, first=first, second=second), "utf-8")
    return path


def trained_by_source(data):
    counts = [0, 0]
    for _, labels in stored(data):
        trained = [label for label in labels if label != -100]
        counts[data.tokenizer().decode(trained[:1]) == "L"] += len(trained)
    return counts


@pytest.mark.parametrize("shares", [("share = 0.3", "share = 0.7"), ("", "share = 0.7")])
def test_shares_are_of_the_stored_labels(shares, small_chunks, monkeypatch):
    data = dataprep.build(config=config("val_size = 0.2", *shares), workers=1)
    assert data.path.name == "mix.prepared"
    tokenizer = data.tokenizer()
    monkeypatch.setattr(type(data), "tokenizer", lambda _: tokenizer)
    counts, sources = trained_by_source(data), data.report().to_dict()["sources"]
    assert counts[0] / sum(counts) == pytest.approx(0.3, abs=0.002)
    assert [(s["name"], s["trained_tokens"]) for s in sources] == [
        ("short.csv", counts[0]),
        ("long.csv", counts[1]),
    ]
    assert sources[0]["repeats"] > 2 > 1 > sources[1]["repeats"]
    assert sum(s["rows"] for s in sources) == len(stored(data))
    train, held_out = ([tuple(ids) for ids, _ in stored(data, s)] for s in ("train", "validation"))
    assert len(set(held_out)) == len(held_out)
    assert not set(train) & set(held_out)
    rows = data.report().to_dict()["rows"]
    assert rows["kept"] + rows["dropped"] == rows["read"] == 700
    assert sum(len(batch) for batch in data.plan().rows("train", 0)) == len(train)
    [repeated] = dataprep.show(data.path, note="repeated", count=1)
    assert len(repeated["examples"]) > 1


def test_a_row_that_two_sources_share_is_not_on_both_sides():
    path = config("val_size = 0.3", 'split_by = "customer"')
    pairs = random_pairs(100)
    rows = [(*pair, number % 20) for number, pair in enumerate(pairs)]
    write_csv(Path("recipe/short.csv"), rows, ("question", "answer", "customer"))
    write_csv(Path("recipe/long.csv"), pairs)
    data = dataprep.build(config=path)
    train, held_out = ({tuple(ids) for ids, _ in stored(data, s)} for s in ("train", "validation"))
    assert (len(train | held_out), train & held_out) == (100, set())
    assert dataprep.show(data.path, reason="a copy of a validation row")


def test_a_sources_keys_are_its_own_and_flags_win(cli):
    path = config('system = "Top"\nout = "made"', 'system = "Own"\nwhere = "length(answer) > 5"')

    def systems(*flags):
        lines = cli("convert", "--config", path, *flags).out.split("\n")[:-1]
        return list(dict.fromkeys(json.loads(line)["messages"][0]["content"] for line in lines))

    assert (systems(), systems("--system", "Flag")) == (["Own", "Top"], ["Flag"])
    assert cli("build", "--config", path, "--max-len", 128).code == 0
    manifest = json.loads(Path("recipe/made/manifest.json").read_bytes())
    assert manifest["encoding"]["max_len"] == 128
    assert [bool(s["reading"]["where"]) for s in manifest["sources"]] == [True, False]
    filtered = pq.read_table("recipe/made/ledger").filter(
        pq.filters_to_expression([("outcome", "=", "dropped")])
    )
    assert set(filtered["file"].to_pylist()) == {str(Path("recipe/short.csv"))}
    advised = dataprep.report("recipe/made").to_dict()["recommendation"]["command"]
    assert re.fullmatch(r"dataprep build --config \S+mix\.toml'? --max-len \d+", advised)


def test_another_share_makes_the_folder_stale():
    dataprep.build(config=config(first="share = 0.2"))
    with pytest.raises(DataprepError, match="options differed"):
        dataprep.build(config=config(first="share = 0.25"))


def test_many_repeats_get_a_warning():
    with pytest.warns(DataprepWarning, match=r"short\.csv is repeated \d+\.\d times"):
        dataprep.build(config=config(first="share = 0.9"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"top": "val-size = 0.1"}, 'line 4: there is no key "val-size". Did you mean val_size?'),
        ({"second": "shar = 0.5"}, 'line 10: there is no key "shar". Did you mean share?'),
        ({"first": "max_len = 9"}, "line 7: .* Move it above"),
        ({"top": "share = 1"}, "line 4: .* Move it below"),
        ({"top": 'dedupe = "no"'}, "line 4: .*dedupe"),
        ({"first": 'clean = ["htm"]'}, "line 7: --clean has 'htm'"),
        ({"top": 'exclude = "a\\u0000.txt"'}, "line 4: exclude holds a NUL"),
        ({"top": 'out = "s3://bucket/x"'}, "line 4: out s3://bucket/x is an address"),
        ({"first": "share = 70"}, "line 7: give a share above 0 and up to 1"),
        ({"first": "share = 0.7", "second": "share = 0.7"}, "add up to 1.4"),
        ({"first": "share = "}, "is not TOML.*line 7"),
        ({"first": "share = 0.5\nwhere = \"answer = ''\""}, "no training row is left"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(keys, message):
    with pytest.raises(DataprepError, match=message):
        dataprep.build(config=config(**keys))


def test_a_file_saved_on_windows_reads_the_same():
    path = config()
    expected = stored(dataprep.build(config=path, out="plain"))
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert stored(dataprep.build(config=path)) == expected


def test_a_validation_file_of_all_sources_is_redacted_as_any_of_them_is():
    path = config('val_file = "val.csv"', 'redact = "email"')
    write_csv(Path("recipe/val.csv"), [("Mail care@example.com", "a")])
    data = dataprep.build(config=path)
    assert "Mail [email]" in data.tokenizer().decode(stored(data, "validation")[0][0])


def test_filters_and_redactions_add_up_wherever_they_are_given():
    text = "<p>ana@example.com, +44 20 7946 0123, 4111 1111 1111 1111</p>"
    rows = [(text, "a", name) for name in ("ana", "tom", "eve", "joe", "max")]
    rows += [(f"The question of test set {n}", "a", "ana") for n in (1, 2)]
    write_csv("data.csv", rows, ("question", "answer", "customer"))
    for n in (1, 2):
        Path(f"{n}.txt").write_text(f"The question of test set {n}")
    Path("mix.toml").write_text(
        """where = "customer <> 'tom'"\nredact = "email"\nclean = "html"\nexclude = "1.txt"\n"""
        """[[source]]\ninput = "data.csv"\nwhere = "customer <> 'eve'"\nredact = "phone"\n"""
        """clean = "quotes"\n"""
    )
    filters = ["customer = 'ana' OR customer <> 'joe' -- gone", "customer <> 'max'"]
    [row] = converted(None, config="mix.toml", where=filters, redact="card", exclude="2.txt")
    assert row["messages"][0]["content"] == "[email], [phone], [card]"


@pytest.mark.parametrize("sources", [1, 2])
def test_every_validation_file_is_held_out(sources, cli):
    for name in ("a", "b", "own", "top", "second"):
        write_csv(f"{name}.csv", [(name, name)])
    tables = ['[[source]]\ninput = "a.csv"\nval_file = "own.csv"', '[[source]]\ninput = "b.csv"']
    text = "\n".join(['tokenizer = "bytes"', 'val_file = "top.csv"', *tables[:sources]])
    Path("mix.toml").write_text(text)
    assert len(stored(dataprep.build(config="mix.toml"), "validation")) == 2
    flags = ["--val-file", "top.csv", "--val-file", "second.csv", "--overwrite"]
    assert cli("build", "--config", "mix.toml", *flags).code == 0
    shown = dataprep.show("mix.prepared", split="validation", count=9)
    assert [row["file"] for row in shown] == ["own.csv", "top.csv", "second.csv"]


def test_a_model_beside_the_files_tokenizer_brings_its_own(chatml):
    data = dataprep.build(config=config(), model=chatml)
    assert data.report().to_dict()["tokenizer"]["name"] == chatml


def test_a_nul_in_a_path_is_refused():
    for call in ({"config": "a\0.toml"}, {"inputs": "*\0/*.csv"}, {"inputs": "a", "out": "\0"}):
        with pytest.raises(DataprepError, match="holds a NUL"):
            dataprep.build(**call, tokenizer="bytes")
